"""Reads the image and transform nodes that SlicerOpenIGTLink fills. It never writes to them."""

import time
from typing import Any

import slicer.util

from USQualityGuidanceLib.io.transforms import split_name
from USQualityGuidanceLib.pipeline.live.tools import is_calibration
from USQualityGuidanceLib.pipeline.live.types import ImageArrival, PoseArrival
from USQualityGuidanceLib.scene.nodes import ROLE, ijk_to_ras, nodes_of_class, to_parent

_METADATA = "OpenIGTLink."


def followable_volumes(scene: Any) -> list[Any]:
    """The volumes of one slice that are not ours, with those that came over OpenIGTLink first."""
    volumes = [
        volume
        for volume in nodes_of_class(scene, "vtkMRMLVolumeNode")
        if not volume.GetAttribute(ROLE) and volume.GetImageData() and volume.GetImageData().GetDimensions()[2] == 1
    ]
    return sorted(volumes, key=lambda volume: "OpenIGTLink" not in (volume.GetDescription() or ""))


class NodeFeed:
    """Polled, not observed: the connector sets a message's matrix, pixels and metadata one by one, with events between.

    Transform nodes are found by their names, such as ProbeToTracker. They carry no timestamp, so they take the time at
    which they changed, on the images' clock.
    """

    def __init__(self, scene: Any, volume: Any) -> None:
        self._scene, self.volume = scene, volume
        self._versions: dict[str, int] = {}
        self._items: dict[str, int] = {}
        self._stamp = ""
        self._to_stamp_s = time.time() - time.perf_counter()
        self._played_back()
        # What the nodes hold now may be hours old. Only a calibration stays true.
        self._has_changed(volume)
        for node in self._transforms():
            if not is_calibration(node.GetName()):
                self._has_changed(node)

    def poll(self) -> list[ImageArrival | PoseArrival]:
        """What has come since the last call."""
        now_s, played_back = time.perf_counter(), self._played_back()
        changed = [node for node in [self.volume, *self._transforms()] if self._has_changed(node)]
        changed = [node for node in changed if node.GetID() not in played_back]
        images = [self._image(now_s)] if self.volume in changed else []
        poses = [
            PoseArrival(
                node.GetName(),
                now_s + self._to_stamp_s,
                now_s,
                to_parent(node),
                node.GetAttribute("TransformStatus") or "",
            )
            for node in changed
            if node is not self.volume
        ]
        return [*poses, *images]

    def _transforms(self) -> list[Any]:
        nodes = nodes_of_class(self._scene, "vtkMRMLTransformNode")
        return [
            node for node in nodes if not node.GetAttribute(ROLE) and split_name(node.GetName()) and node.IsLinear()
        ]

    def _has_changed(self, node: Any) -> bool:
        if node is self.volume:
            image = node.GetImageData()
            if image is None or image.GetPointData().GetScalars() is None or image.GetDimensions()[2] != 1:
                return False
            version = image.GetMTime()
        else:
            version = max(node.GetMTime(), node.GetTransformToParent().GetMTime())
        changed = self._versions.get(node.GetID()) != version
        self._versions[node.GetID()] = version
        return changed

    def _played_back(self) -> set[str]:
        """The nodes that a sequence browser has just overwritten, as when the user scrubs what it recorded of them."""
        found = set()
        for browser in nodes_of_class(self._scene, "vtkMRMLSequenceBrowserNode"):
            item = browser.GetSelectedItemNumber()
            if self._items.get(browser.GetID(), item) != item and not browser.GetRecordingActive():
                found |= {
                    node.GetID() for node in [self.volume, *self._transforms()] if browser.IsProxyNodeID(node.GetID())
                }
            self._items[browser.GetID()] = item
        return found

    def _image(self, now_s: float) -> ImageArrival:
        volume = self.volume
        names = [name for name in volume.GetAttributeNames() if name.startswith(_METADATA)]
        metadata = {name.removeprefix(_METADATA): volume.GetAttribute(name) for name in names}
        # An attribute outlives the connection that set it, so a stamp counts only if it is new.
        stamp = metadata.get("Timestamp", "")
        if stamp != self._stamp and stamp.replace(".", "", 1).isdecimal():
            self._stamp, self._to_stamp_s = stamp, float(stamp) - now_s
        pixels = slicer.util.arrayFromVolume(volume)[0].copy()
        return ImageArrival(volume.GetName(), now_s + self._to_stamp_s, now_s, pixels, ijk_to_ras(volume), metadata)
