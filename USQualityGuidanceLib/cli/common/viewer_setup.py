"""Whether this Python can draw Slicer's views, and the one command that sets up one that can."""

import importlib.metadata
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence

_NEWEST_WITH_SLICER_CORE = (3, 13)


def has_viewer() -> bool:
    """Goes by distribution, since PyPI's `slicer` is an unrelated package with the same import name."""
    return all(any(importlib.metadata.distributions(name=name)) for name in ("slicer-core", "PySide6-Essentials"))


def how_to_view(words: Sequence[str]) -> str:
    """Tells the user how to install the viewer and then run `usqg` with these words."""
    on_windows = os.name == "nt"
    arguments = subprocess.list2cmdline(words) if on_windows else shlex.join(words)
    if sys.version_info[:2] <= _NEWEST_WITH_SLICER_CORE:
        return f'In the project folder, run:\npip install ".[viewer]" && usqg {arguments}'
    python, scripts = ("py -3.12", ".venv-viewer\\Scripts\\") if on_windows else ("python3.12", ".venv-viewer/bin/")
    return (
        "It runs on Slicer's Python, 3.12. In the project folder, run:\n"
        f'{python} -m venv .venv-viewer && {scripts}pip install -e ".[viewer]" && {scripts}usqg {arguments}'
    )
