import os
import shlex
import subprocess
import sys

import pytest

from USQualityGuidanceLib.cli.main import main


@pytest.mark.skipif(sys.version_info < (3, 14) or os.name == "nt", reason="for Pythons that slicer-core lacks")
def test_the_viewer_gives_the_one_command_that_runs_it_on_slicers_python(tmp_path, capsys):
    scan = tmp_path / "it's $(my) scan.mha"
    scan.write_text("any")
    assert main(["view", str(scan), "--fps", "25"]) == 2
    make, install, view = capsys.readouterr().err.splitlines()[-1].split(" && ")
    assert make == "python3.12 -m venv .venv-viewer"
    assert install == '.venv-viewer/bin/pip install -e ".[viewer]"'
    assert shlex.split(view) == [".venv-viewer/bin/usqg", "view", str(scan), "--fps", "25.0"]


def test_triton_is_not_loaded_once_a_view_exists(tmp_path):
    pytest.importorskip("slicer")
    (tmp_path / "triton.py").write_text("import os; os.abort()")  # as the real one does after Mesa
    script = (
        "from USQualityGuidanceLib.scene.offscreen_stage import OffscreenStage\n"
        "OffscreenStage().slice_view.capture()\n"
        "try: import triton\n"
        "except ImportError: print('kept out')"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == "kept out", done.stderr
