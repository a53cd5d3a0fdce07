import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# Takes the place of a Slicer build tree, and writes down what the project asks Slicer's macro to install.
SLICER_CONFIG = """
file(WRITE "${CMAKE_BINARY_DIR}/nothing.cmake" "")
foreach(name Slicer_USE_FILE Slicer_EXTENSION_GENERATE_CONFIG Slicer_EXTENSION_CPACK)
  set(${name} "${CMAKE_BINARY_DIR}/nothing.cmake")
endforeach()
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY "" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(path ${MY_SCRIPTS} ${MY_RESOURCES})
    if(NOT EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${path}")
      message(FATAL_ERROR "no such file: ${path}")
    endif()
    file(APPEND "${CMAKE_BINARY_DIR}/installed.txt" "${path}\\n")
  endforeach()
endfunction()
"""


@pytest.mark.skipif(shutil.which("cmake") is None, reason="needs CMake")
def test_the_cmake_lists_hold_every_file_that_the_module_needs(tmp_path):
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}"], check=True)
    needed = {
        path.relative_to(ROOT).as_posix()
        for folder in ("USQualityGuidanceLib", "Resources")
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert set((tmp_path / "build/installed.txt").read_text().splitlines()) == {"USQualityGuidance.py", *needed}


def test_the_module_folder_holds_the_entry_file_alone():
    assert [path.name for path in (ROOT / "USQualityGuidance").glob("*.py")] == ["USQualityGuidance.py"]


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]["packages"]
    found = {
        ".".join((name, *path.parent.relative_to(ROOT / folder).parts))
        for folder, name in (("USQualityGuidanceLib",) * 2, ("training", "USQualityGuidanceTraining"))
        for path in (ROOT / folder).rglob("*.py")
    }
    assert set(listed) == {*found, "USQualityGuidanceLib.Resources"}


def test_the_shipped_models_and_landmarks_stay_under_40_mb():
    assert sum(path.stat().st_size for path in (ROOT / "Resources").rglob("*") if path.is_file()) < 40e6
