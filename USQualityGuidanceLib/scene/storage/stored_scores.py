"""A recording's scores and gaze maps as nodes, so that they are saved with the scene."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer.util
import vtk

from USQualityGuidanceLib.core.results import ClipScore, GazeMap
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.pipeline.quality.corrections import Correction
from USQualityGuidanceLib.scene.nodes import remove_nodes
from USQualityGuidanceLib.scene.storage.catalogue import record_of
from USQualityGuidanceLib.scene.storage.settings import read_value, write_value

_FIELDS = [field.name for field in dataclasses.fields(ClipScore) if field.name not in ("gaze", "source")]
_NUMBER_COLUMNS = ("first_frame", "last_frame", "start_s", "end_s", "anomaly", "quality")
_TEXT_COLUMNS = ("state", "flagged", "simulated")


@dataclasses.dataclass(frozen=True)
class Provenance:
    """How a recording's scores were made."""

    model: str
    """A shipped name, or the bundle's folder."""
    digest: str
    corrections: tuple[Correction, ...] = ()


def store_scores(sequence: Any, clips: Sequence[ClipScore], provenance: Provenance | None = None) -> None:
    """Replaces the results of an image sequence. The table node is a copy, for Slicer's tables and plots."""
    record, scene = record_of(sequence), sequence.GetScene()
    remove_nodes(record.GetNodeReference("table"), record.GetNodeReference("gaze"))
    maps = {(gaze.frame, gaze.roi): gaze for clip in clips for gaze in clip.gaze}  # overlapping clips share theirs
    places = {key: place for place, key in enumerate(maps)}
    stored = {
        "source": clips[0].source if clips else "",
        "fields": _FIELDS,
        "clips": [[_plain(getattr(clip, name)) for name in _FIELDS] for clip in clips],
        "clip_maps": [[places[gaze.frame, gaze.roi] for gaze in clip.gaze] for clip in clips],
        "maps": [[int(gaze.frame), list(map(_plain, vars(gaze.roi).values())), gaze.label] for gaze in maps.values()],
    }
    write_value(record, "scores", stored)
    write_value(record, "provenance", provenance and dataclasses.asdict(provenance))
    if clips:
        table = scene.AddNewNodeByClass("vtkMRMLTableNode", f"{sequence.GetName()} scores")
        table.SetAndObserveTable(_table(clips))
        table.SetLocked(True)
        record.SetNodeReferenceID("table", table.GetID())
    if maps:
        stack = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", f"{sequence.GetName()} gaze maps")
        slicer.util.updateVolumeFromArray(stack, np.stack([gaze.heat for gaze in maps.values()]))
        record.SetNodeReferenceID("gaze", stack.GetID())


def load_scores(sequence: Any) -> list[ClipScore]:
    record = record_of(sequence)
    stored, stack = read_value(record, "scores"), record.GetNodeReference("gaze")
    if stored is None:
        return []
    heats = slicer.util.arrayFromVolume(stack).copy() if stack is not None and stack.GetImageData() else []
    pairs = zip(stored["maps"], heats, strict=False)  # none, if the user has deleted the stack
    maps = [GazeMap(frame, Roi(*roi), heat, label) for (frame, roi, label), heat in pairs]
    clips = []
    for values, places in zip(stored["clips"], stored["clip_maps"], strict=True):
        fields = dict(zip(stored["fields"], values, strict=True))
        fields.update(state=State(fields["state"]), gaze=tuple(maps[place] for place in places if place < len(maps)))
        fields["failed"] = tuple(fields.get("failed", ()))
        clips.append(ClipScore(source=stored["source"], **fields))
    return clips


def load_provenance(sequence: Any) -> Provenance | None:
    stored = read_value(record_of(sequence), "provenance")
    if stored is None:
        return None
    corrections = (Correction(**{**one, "outline": tuple(map(tuple, one["outline"]))}) for one in stored["corrections"])
    return Provenance(stored["model"], stored["digest"], tuple(corrections))


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _table(clips: Sequence[ClipScore]) -> Any:
    table = vtk.vtkTable()
    for name in (*_NUMBER_COLUMNS, *_TEXT_COLUMNS):
        column = vtk.vtkDoubleArray() if name in _NUMBER_COLUMNS else vtk.vtkStringArray()
        column.SetName(name)
        for value in (getattr(clip, name) for clip in clips):
            if name in _NUMBER_COLUMNS:
                column.InsertNextValue(np.nan if value is None else float(value))
            else:
                column.InsertNextValue("" if value is None else str(value).lower())
        table.AddColumn(column)
    return table
