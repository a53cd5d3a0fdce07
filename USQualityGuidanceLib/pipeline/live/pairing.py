"""Finds each image's pose: the chain from Image to Reference, with every link taken at the image's timestamp."""

import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.io.igtl.framing import NAME_BYTES
from USQualityGuidanceLib.io.transforms import (
    Chain,
    find_chain,
    find_image_chain,
    is_identity,
    missing_link,
    split_name,
)
from USQualityGuidanceLib.pipeline.live.tools import Tool, bears_on_the_image, is_calibration
from USQualityGuidanceLib.pipeline.live.types import ImageArrival, PoseArrival

MAX_TOOLS = 64
_USUAL_FRAMES = ("Reference", "Tracker", "Transducer", "Probe", "Image")
_INSTRUMENTS = ("Stylus", "Needle")


@dataclass(frozen=True, eq=False)
class Pairing:
    image_to_reference: Matrix | None
    transforms: Mapping[str, Matrix | None]
    """To record: the chain's links, and each other tool that closes no loop, which PLUS would refuse."""
    lost: str = ""
    """Why a stream that has a chain gave this image no pose."""


class Pairer:
    """For one connection."""

    def __init__(self, configured: Mapping[str, Matrix]) -> None:
        self._configured = configured
        self._frames = [*_USUAL_FRAMES, *(frame for name in configured for frame in split_name(name) or ())]
        self._tools: dict[str, Tool] = {}
        self._previous: ImageArrival | None = None
        self._embedded = ""
        self._resolve()

    @property
    def described(self) -> str:
        """The chain in words; empty if there is none."""
        if self.chain is None or self._embedded not in self.chain.names:
            return str(self.chain or "")
        return str(self.chain).replace(self._embedded, f"{self._embedded} (embedded in the image)")

    @property
    def missing(self) -> str:
        """Why there is no chain."""
        if self.chain is not None:
            return ""
        if not self._tools:
            return "No tracker: guidance goes by the images alone."
        return f"Guidance goes by the images alone, since the tracker gives {missing_link(self._names)}."

    def add_pose(self, pose: PoseArrival) -> None:
        name = self._full_name(pose.device)
        if name not in self._tools:
            if len(self._tools) >= MAX_TOOLS or not split_name(name):
                return
            self._tools[name] = Tool(name)
            self._resolve()
        tool = self._tools[name]
        was_a_marker = tool.is_a_marker
        tool.add(pose)
        if tool.is_a_marker and not was_a_marker:
            self._resolve()

    def add_image(self, image: ImageArrival) -> None:
        """Takes the matrix that the image embeds as one more tool, so that it is applied once, as a link."""
        prefix, _, suffix = image.device.rpartition("_")
        frame = suffix if suffix and (suffix in self._frames or prefix == "Image") else "Reference"
        name = f"ImageTo{frame}"
        status = image.metadata.get(f"{name}TransformStatus", "")
        if frame != "Image" and (name in self._tools or status or self._is_a_pose(name, image.image_to_world)):
            self._embedded = name
            self.add_pose(PoseArrival(name, image.timestamp_s, image.arrived_s, image.image_to_world, status))

    def is_waiting(self, image: ImageArrival, lag_s: float) -> bool:
        """Whether poses for this image may still come. Before the first image, nothing is known of the tools."""
        previous = self._previous
        return previous is None or any(
            tool.is_due(image.timestamp_s - lag_s, image.arrived_s)
            and (name in self._needed or tool.was_stamped(previous.timestamp_s))
            for name, tool in self._tools.items()
        )

    def pair(self, image: ImageArrival, moved_s: float, lag_s: float) -> Pairing:
        """`moved_s` is the time since the last image, or 0 if this one repeats it.

        `lag_s` is how much later the images are than their timestamps say.
        """
        previous_s = self._previous.timestamp_s - lag_s if self._previous else -np.inf
        self._previous = image
        found = {
            name: tool.pose_for(image.timestamp_s - lag_s, previous_s, image.arrived_s, moved_s)
            for name, tool in self._tools.items()
        }
        links: dict[str, Matrix | None] = {n: None if isinstance(pose, str) else pose for n, pose in found.items()}
        links.update(self._configured)
        if self.chain is None:
            return Pairing(None, {name: links[name] for name in self._recorded})
        faults = [*self._faults_in(image.metadata), *(p for name in self._needed if isinstance(p := found[name], str))]
        pose = None if faults else self.chain.apply(links)
        if pose is None and self.chain.apply(links) is not None:
            links.update({name: None for name in self.chain.names if name not in self._configured})
        lost = "" if pose is not None else next(iter(faults), f"{self.chain} is no usable matrix")
        return Pairing(pose, {name: links[name] for name in self._recorded}, lost)

    def _faults_in(self, metadata: Mapping[str, str]) -> list[str]:
        """PLUS lists every tool's status with the image, even that of a tool that it leaves unsent."""
        lost = {
            name: status
            for key, status in metadata.items()
            if (name := key.removesuffix("TransformStatus")) != key and status.upper() != "OK"
        }
        trackers = self._trackers | self._trackers_of(lost) if lost else self._trackers
        return [f"{name} has the status {status}" for name, status in lost.items() if self._is_needed(name, trackers)]

    def _trackers_of(self, markers: Iterable[str]) -> set[str]:
        """The frames that the probe and the reference are measured in, unless those are tools, such as a stylus."""
        tools = {frames[0] for frames in map(split_name, self._names) if frames}
        return {
            target
            for source, target in filter(None, map(split_name, markers))
            if source in ("Probe", "Reference") and target not in tools and not target.startswith(_INSTRUMENTS)
        }

    def _is_a_pose(self, name: str, matrix: Matrix) -> bool:
        """A stream without a tracker embeds a constant matrix that only scales and flips the image."""
        if is_identity(matrix):
            return False
        step = matrix - (matrix if self._previous is None else self._previous.image_to_world)
        slid = np.abs(step[:, 3]).max() > 1e-3 and not step[:, :3].any()
        oblique = np.count_nonzero(np.abs(matrix[:3, :2]) > 1e-7) > 2
        return bool(is_calibration(name) or oblique or slid)

    def _is_needed(self, name: str, trackers: Container[str]) -> bool:
        """PLUS embeds a pose in the image even when a tool behind it is lost, so those tools are needed too."""
        if self.chain is None or name in self._configured:
            return False
        return name in self.chain.names or (bears_on_the_image(name, trackers) and not is_calibration(name))

    def _resolve(self) -> None:
        self._names = list(dict.fromkeys([*self._configured, *self._tools]))
        self.chain: Chain | None = find_image_chain(self._tools, self._configured)
        self._trackers = self._trackers_of(name for name, tool in self._tools.items() if tool.is_a_marker)
        needed = [name for name in self._tools if self._is_needed(name, self._trackers)]
        # Tools come before the embedded pose, so that a fault is put down to the marker that caused it.
        self._needed = sorted(needed, key=lambda name: name.startswith("Image"))
        self._recorded = list(self.chain.names if self.chain else ())
        for name in self._tools:
            if not find_chain(self._recorded, *(split_name(name) or ())):
                self._recorded.append(name)

    def _full_name(self, device: str) -> str:
        """A bare tool name is relative to its tracker, as PLUS takes it. A name cut at 20 letters is completed."""
        name = re.sub(r"[^A-Za-z0-9_]", "", device)[:80]
        source, target = split_name(name) or (name, "Tracker")
        if len(device) == NAME_BYTES and target not in self._frames:
            # One tracker's name is cut at another letter in each tool's, as in ReferenceToPolarisTr.
            unfinished = re.sub(r"T(r(a(c(ke?)?)?)?)?$", "Tracker", target)
            target = next((frame for frame in self._frames if frame.startswith(target)), unfinished)
        return f"{source}To{target}"
