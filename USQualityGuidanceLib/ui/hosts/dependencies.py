"""Which of the light dependencies this Python lacks."""

import importlib.metadata
import re

from USQualityGuidanceLib.core.resources import resource_path

_SLICERS_OWN = ("numpy", "scipy", "pillow", "pydicom", "vtk")
"""Slicer's own code is built against these, so they are never replaced."""
_STAND_INS = {"opencv-python-headless": ("opencv-python", "opencv-contrib-python", "opencv-contrib-python-headless")}
"""Other extensions install these. They provide the same module, and two of them at once break each other."""


def _version(name: str) -> str | None:
    for candidate in (name, *_STAND_INS.get(name, ())):
        try:
            return importlib.metadata.version(candidate)
        except importlib.metadata.PackageNotFoundError:
            continue
    return None


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def missing_requirements() -> list[str]:
    """The lines of requirements.txt, each `name` or `name>=version`, that are not met."""
    importlib.invalidate_caches()
    missing = []
    for line in resource_path("requirements.txt").read_text(encoding="utf-8").split():
        name, _, least = line.partition(">=")
        version = _version(name)
        if version is None or (name not in _SLICERS_OWN and _numbers(version) < _numbers(least)):
            missing.append(line)
    return missing


def pinned_in_place() -> list[str]:
    """Asking pip for these as well keeps it from replacing them."""
    return [f"{name}=={version}" for name in _SLICERS_OWN if (version := _version(name))]
