"""PLUS's named transforms, the graph that they form, and the configuration file that holds the fixed ones."""

import re
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.layout import SMALLEST_CROP_PX, Box
from USQualityGuidanceLib.core.types import AnyPath, Matrix
from USQualityGuidanceLib.io.problems import ProblemKind

MAX_CONFIGURATION_BYTES = 4 << 20

_NAME = re.compile(r"(.+?)To([^a-z].*)")
_SINGULAR = 1e-15
_NEAR_MM, _NEAR_ROTATION = 20.0, 0.3


def split_name(name: str) -> tuple[str, str] | None:
    """ "ToolToTracker" gives ("Tool", "Tracker"); None if the name is not a transform's."""
    match = _NAME.fullmatch(name)
    return (match[1], match[2]) if match else None


def format_matrix(matrix: Matrix) -> str:
    """16 numbers, row by row."""
    return " ".join(f"{value:.10g}" for value in np.asarray(matrix).reshape(16).tolist())


def parse_matrix(text: str) -> Matrix:
    """16 numbers, row by row, with decimal points or commas. Raises ValueError with the cause."""
    words = [word.strip(",") for word in text.replace(";", " ").split()]
    words = (
        [word.replace(",", ".") for word in words] if len(words) == 16 else " ".join(words).replace(",", " ").split()
    )
    if len(words) != 16:
        raise ValueError(f"a matrix needs 16 numbers, not {len(words)}")
    matrix = np.array([float(word) for word in words]).reshape(4, 4)
    if not is_affine(matrix):
        raise ValueError("a matrix needs finite numbers, row by row, ending in 0 0 0 1")
    return matrix


def is_affine(matrices: Matrix) -> np.ndarray:
    """For each matrix of shape (..., 4, 4): whether it is finite and ends in the row 0 0 0 1."""
    last_row = (np.abs(matrices[..., 3, :] - (0, 0, 0, 1)) < 1e-4).all(axis=-1)
    return np.asarray(np.isfinite(matrices).all(axis=(-2, -1)) & last_row)


def is_identity(matrices: Matrix) -> np.ndarray:
    """For each matrix of shape (..., 4, 4)."""
    return np.asarray(np.abs(matrices - np.eye(4)).max(axis=(-2, -1)) < 1e-6)


def placeholders(matrices: Matrix) -> np.ndarray:
    """Which of one tool's matrices, of shape (n, 4, 4), are the identity that PLUS writes while the tool is lost.

    None is if the tool never leaves the identity, or passes through it.
    """
    identities = is_identity(matrices)
    away = np.abs(matrices[~identities & is_affine(matrices)] - np.eye(4))
    is_near = (away[:, :3, 3].max(axis=1) < _NEAR_MM) & (away[:, :3, :3].max(axis=(1, 2)) < _NEAR_ROTATION)
    return identities & (len(away) > 0 and not is_near.any())


def is_tracker(frame: str) -> bool:
    """By its name alone, such as Tracker or PolarisTracker."""
    return "tracker" in frame.lower()


@dataclass(frozen=True)
class Chain:
    """The transforms that lead from one frame to another, the first to apply first."""

    steps: tuple[tuple[str, bool], ...]
    """Each one's name, and whether it is inverted."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.steps)

    def __str__(self) -> str:
        return " x ".join(f"inverse({name})" if inverted else name for name, inverted in reversed(self.steps))

    def apply(self, transforms: Mapping[str, Matrix | None]) -> Matrix | None:
        """The product; None if a link is absent, None or unusable."""
        links = {name: link for name in self.names if (link := transforms.get(name)) is not None}
        if len(links) < len(self.steps):
            return None
        product = self.apply_to_stacks(links)
        return product if np.isfinite(product).all() else None

    def apply_to_stacks(self, transforms: Mapping[str, Matrix]) -> Matrix:
        """The product of links of shape (4, 4) or (n, 4, 4); NaN wherever a link is NaN or flat."""
        product, usable = np.eye(4), np.array(True)
        for name, inverted in self.steps:
            link = np.asarray(transforms[name], np.float64)
            sound = is_affine(link)
            link = np.where(sound[..., None, None], link, np.eye(4))
            if inverted:
                sound = sound & (np.abs(np.linalg.det(link)) > _SINGULAR)
                link = np.linalg.inv(np.where(sound[..., None, None], link, np.eye(4)))
            product, usable = link @ product, usable & sound
        # A calibration may leave its third column zero, but the image must still span a plane.
        usable = usable & (np.linalg.norm(np.cross(product[..., :3, 0], product[..., :3, 1]), axis=-1) > _SINGULAR)
        return np.where(usable[..., None, None], product, np.nan)


def find_chain(names: Iterable[str], source: str = "Image", target: str = "Reference") -> Chain | None:
    """The shortest chain among the transforms `names`; of equals, the one named first."""
    return _reachable(names, source).get(target)


def find_image_chain(recorded: Iterable[str], configured: Iterable[str]) -> Chain | None:
    """From Image to Reference. A calibration in the configuration outranks one that came with the images."""
    recorded, configured = list(recorded), list(configured)
    tracking = [name for name in recorded if "Image" not in (split_name(name) or ())]
    return find_chain([*configured, *tracking]) or find_chain([*configured, *recorded])


def missing_link(names: Iterable[str]) -> str:
    """Says what would join Image to Reference, where `find_chain` finds nothing."""
    names = [name for name in names if split_name(name)]
    if not names:
        return "no tracking transforms, so no poses"
    from_image, from_reference = _reachable(names, "Image"), _reachable(names, "Reference")
    frames = list(dict.fromkeys(frame for name in names for frame in split_name(name) or ()))
    tracker = next(filter(is_tracker, frames), "Tracker")
    tools = [frame for frame in frames if frame not in ("Image", tracker, "Reference")]
    if tracker in from_image:
        missing = []
    elif "Probe" in from_image:
        missing = [f"ProbeTo{tracker}"]
    else:
        moving = [tool for tool in tools if tool not in from_image]
        probe = "Probe" if "Probe" in moving or len(moving) != 1 else moving[0]
        missing = [f"ImageTo{probe}"]
        if probe in from_reference:
            return _says_missing(missing, names)
        if probe not in _reachable(names, tracker):
            missing.append(f"{probe}To{tracker}")
    if tracker not in from_reference:
        missing.append(f"ReferenceTo{tracker}")
    return _says_missing(missing, names)


def _says_missing(missing: list[str], names: list[str]) -> str:
    return ProblemKind.NO_POSES.saying(
        f"missing {' and '.join(missing)} (found {', '.join(names)}); "
        "a fixed transform can come from a PLUS configuration, with --config"
    )


class Configuration(dict[str, Matrix]):
    """The `CoordinateDefinitions` of a PLUS configuration, by name, such as "ImageToProbe"."""

    clip_rectangle: Box | None = None
    """The part of each image that holds the ultrasound."""


def read_configuration(path: AnyPath) -> Configuration:
    try:
        if Path(path).stat().st_size > MAX_CONFIGURATION_BYTES:
            raise InputError(path, f"is over {MAX_CONFIGURATION_BYTES >> 20} MB, too large for a PLUS configuration")
        root = ElementTree.fromstring(Path(path).read_bytes().lstrip())
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from error
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(path, f"is not valid XML: {error}") from error
    if root.tag.rpartition("}")[2] != "PlusConfiguration":
        raise InputError(path, f"is not a PLUS configuration: its root element is <{root.tag}>")
    transforms = Configuration()
    transforms.clip_rectangle = _clip_rectangle(root)
    for element in root.iterfind("{*}CoordinateDefinitions/{*}Transform"):
        fields = {key.lower(): value.strip() for key, value in element.attrib.items()}
        source, target = (_capitalised(fields.get(key, "")) for key in ("from", "to"))
        name = f"{source}To{target}"
        if split_name(name) != (source, target):
            raise InputError(path, f'the transform From="{source}" To="{target}" needs two frame names without "To"')
        if find_chain(transforms, source, target):
            raise InputError(path, f"{name} closes a loop: other transforms already join {source} and {target}")
        try:
            transforms[name] = parse_matrix(fields.get("matrix", ""))
        except ValueError as error:
            raise InputError(path, f"{name}: {error}") from error
    return transforms


def _clip_rectangle(root: ElementTree.Element) -> Box | None:
    """Not a data source's, which PLUS has applied before it saves or sends an image."""
    for tag in ("VolumeReconstruction", "Segmentation"):
        for element in root.iterfind(f".//{{*}}{tag}"):
            origin, size = (element.get(f"ClipRectangle{part}", "").split()[:2] for part in ("Origin", "Size"))
            if len(origin) == len(size) == 2 and all(word.isdecimal() and len(word) < 9 for word in origin + size):
                box = Box(*map(int, origin + size))
                if min(box.width, box.height) >= SMALLEST_CROP_PX:
                    return box
    return None


def _capitalised(frame: str) -> str:
    """PLUS capitalises frame names too."""
    return frame[:1].upper() + frame[1:]


def _reachable(names: Iterable[str], source: str) -> dict[str, Chain]:
    links: dict[str, list[tuple[str, str, bool]]] = {}
    for name in names:
        if frames := split_name(name):
            links.setdefault(frames[0], []).append((frames[1], name, False))
            links.setdefault(frames[1], []).append((frames[0], name, True))
    chains = {source: Chain(())}
    waiting = deque([source])
    while waiting:
        here = waiting.popleft()
        for there, name, inverted in links.get(here, ()):
            if there not in chains:
                chains[there] = Chain((*chains[here].steps, (name, inverted)))
                waiting.append(there)
    return chains
