import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

pytest.importorskip("slicer")
pytest.importorskip("PySide6")

ROOT = Path(__file__).resolve().parents[2]


def load_in_slicer(mode):
    command = [sys.executable, ROOT / "Testing/support/desktop_slicer.py", ROOT / "USQualityGuidance", mode]
    result = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stderr
    seen = json.loads(result.stdout.splitlines()[-1])
    assert seen["errors"] == [], result.stderr
    return seen


def test_every_tab_opens_with_nothing_installed_and_one_click_installs_all_but_slicers_own():
    seen = load_in_slicer("bare")
    assert seen["banner"] and seen["icon"] and seen["pip_before_click"] == []
    assert "Scoring was not tested" in seen["self_test"]
    (asked,) = seen["pip"]
    assert {"onnxruntime", "opencv-python-headless", "faiss-cpu", "av"} <= {line.split(">=")[0] for line in asked}
    for name in ("numpy", "vtk", "scipy", "pydicom"):
        assert [line for line in asked if line.startswith(name)] == [f"{name}=={version(name)}"]
    assert not any(line.startswith(("torch", "monai")) for line in asked)


def test_the_self_test_and_the_logic_score_with_no_model_in_slicers_own_process():
    seen = load_in_slicer("installed")
    assert "The worker scored" in seen["self_test"] and seen["scripted"] == ["untimed"]
    assert not seen["banner"] and seen["heavy"] == [] and seen["worker"] is None
    assert seen["views"] == ["Red", "1"]
