"""What release 0.1.0 stored, from simulated scans. `Testing/Data/make_0_1_0.py` made it."""

import shutil
from pathlib import Path

OLD = Path(__file__).resolve().parents[1] / "Data" / "0.1.0"


def copy_old(target, *names):
    """Tests work on copies, since opening a review may write to it."""
    for name in names:
        shutil.copytree(OLD / name, target / name)
    return [target / name for name in names]


def contents(folder):
    """Every file's bytes, and None for each folder."""
    paths = sorted(folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None for path in paths}
