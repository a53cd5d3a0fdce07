"""A recording's poses as a node, so that they are saved with the scene."""

from dataclasses import dataclass
from typing import Any

import slicer.util

from USQualityGuidanceLib.pipeline.guidance.pose_table import PoseTable
from USQualityGuidanceLib.scene.nodes import remove_nodes
from USQualityGuidanceLib.scene.storage.catalogue import record_of
from USQualityGuidanceLib.scene.storage.settings import read_value, write_value


@dataclass(frozen=True, eq=False)
class Located:
    poses: PoseTable
    landmarks: str
    """The set's name or folder."""
    digest: str
    """That of the set's overview."""


def store_poses(sequence: Any, located: Located) -> None:
    """Replaces those of an image sequence. A volume holds them, since a table node would save them as rounded text."""
    record = record_of(sequence)
    remove_nodes(record.GetNodeReference("estimates"))
    numbers = sequence.GetScene().AddNewNodeByClass("vtkMRMLScalarVolumeNode", f"{sequence.GetName()} poses")
    slicer.util.updateVolumeFromArray(numbers, located.poses.rows[None])
    record.SetNodeReferenceID("estimates", numbers.GetID())
    write_value(record, "located", [located.poses.states, located.landmarks, located.digest])


def load_poses(sequence: Any) -> Located | None:
    record = record_of(sequence)
    stored, numbers = read_value(record, "located"), record.GetNodeReference("estimates")
    if stored is None or numbers is None or numbers.GetImageData() is None:
        return None
    states, landmarks, digest = stored
    return Located(PoseTable(slicer.util.arrayFromVolume(numbers)[0].copy(), tuple(states)), landmarks, digest)
