"""Which recordings a scene holds, and the record that each has."""

from dataclasses import replace
from typing import Any

from USQualityGuidanceLib.core.layout import Box, Flip
from USQualityGuidanceLib.scene.nodes import find_nodes, in_scene
from USQualityGuidanceLib.scene.stage import Stage
from USQualityGuidanceLib.scene.storage.loaded_recording import LoadedRecording, new_record
from USQualityGuidanceLib.scene.storage.sequence_recording import SequenceRecording
from USQualityGuidanceLib.scene.storage.settings import PARAMETER_NODE, read_value, write_value
from USQualityGuidanceLib.scene.storage.stored_picture import load_stated, store_stated


def records(scene: Any) -> list[Any]:
    """Of the sequences that are still there, oldest first."""
    found = find_nodes(scene, PARAMETER_NODE, "recording")
    return [record for record in found if in_scene(record.GetNodeReference("images"))]


def record_of(sequence: Any) -> Any:
    scene = sequence.GetScene()
    known = (record for record in records(scene) if record.GetNodeReference("images") is sequence)
    return next(known, None) or new_record(scene, sequence)


def loaded_recordings(stage: Stage) -> list[LoadedRecording]:
    return [LoadedRecording(stage, record) for record in records(stage.scene) if _describes_its_sequence(record)]


def recording_of(stage: Stage, sequence: Any, fps: float | None = None) -> SequenceRecording:
    """Any image sequence as a recording. It is given a browser if it has none. `fps` is remembered."""
    record = record_of(sequence)
    if _describes_its_sequence(record):
        return LoadedRecording(stage, record)
    logic = stage.logic("Sequences")
    browser = logic.GetFirstBrowserNodeForSequenceNode(sequence)
    if browser is None:
        browser = stage.scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", f"{sequence.GetName()} browser")
        logic.AddSynchronizedNode(sequence, None, browser)
    if browser.GetSelectedItemNumber() < 0:
        browser.SetSelectedItemNumber(0)
    logic.UpdateProxyNodesFromSequences(browser)
    if fps:
        write_value(record, "fps", fps)
    recording = SequenceRecording(sequence, browser, read_value(record, "fps"))
    recording.stated = load_stated(record)
    return recording


def overrule(sequence: Any, crop: str | None, flip: Flip | None) -> None:
    """Remembers the user's crop and flip for a sequence, which takes them when it is next opened."""
    record = record_of(sequence)
    store_stated(record, replace(load_stated(record), crop=Box.parse(crop) if crop else None, flip=flip))


def mark_open(sequence: Any) -> None:
    """Notes in the scene which recording the panel has open."""
    chosen = record_of(sequence)
    for record in records(sequence.GetScene()):
        write_value(record, "open", record is chosen)


def open_sequence(scene: Any) -> Any:
    """The one marked open; failing that, the last that has a record; or None."""
    found = sorted(records(scene), key=lambda record: bool(read_value(record, "open")))
    return found[-1].GetNodeReference("images") if found else None


def users_work(scene: Any) -> list[Any]:
    """What could not be computed again: the marks and the corrected outlines. For telling whether it has changed."""
    corrections = (read_value(record, "provenance") for record in records(scene))
    marks = (read_value(record, "marks") for record in records(scene))
    return [work for work in (*marks, *(made["corrections"] for made in corrections if made)) if work]


def _describes_its_sequence(record: Any) -> bool:
    """False for the user's own sequences, and for one of ours that the user has since cut or taken apart."""
    held = read_value(record, "held")
    count = record.GetNodeReference("images").GetNumberOfDataNodes()
    return held is not None and len(held[0]) == count and in_scene(record.GetNodeReference("browser"))
