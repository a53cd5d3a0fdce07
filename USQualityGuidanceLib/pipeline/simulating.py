"""Writes a simulated scan as PLUS would have recorded it, with its configuration, its gaze and its true poses."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.output import NamedOutput
from USQualityGuidanceLib.core.output_kinds import SCAN, starts_like
from USQualityGuidanceLib.core.types import AnyPath, Matrix, Progress, no_progress
from USQualityGuidanceLib.io.plus_writer import SIMULATED_FIELD, PlusWriter
from USQualityGuidanceLib.io.readers import recording_hash
from USQualityGuidanceLib.io.tables import write_table
from USQualityGuidanceLib.io.transforms import format_matrix
from USQualityGuidanceLib.simulation.scan import ScanSettings, SimulatedScan, simulated_scan

_REFERENCE_TO_TRACKER = geometry.rigid(np.eye(3), (0, 150, -1200)) @ geometry.rotation_about((1, 1, 0), 40)
_TRUTH_HEADER = "frame,time_s,phase,image_to_model,simulated"
_MARKER_MM = 60.0
"""How far up the probe's handle its marker sits."""


@dataclass(frozen=True)
class SimulatedFiles:
    recording: Path
    configuration: Path
    gaze: Path
    truth: Path

    @property
    def is_detached(self) -> bool:
        """Whether the pixels are in a file of their own."""
        return self.recording.suffix.lower() == ".mhd"

    @classmethod
    def at(cls, out: AnyPath) -> "SimulatedFiles":
        """`out` is the recording's name, or a folder for `scan.mha`."""
        path = Path(out)
        if path.suffix.lower() in (".nrrd", ".nhdr"):
            raise UsageError(f"{out}: a simulated scan is written as .mha or .mhd")
        if path.suffix.lower() not in (".mha", ".mhd"):
            path /= "scan.mha"
        return cls(path, *(path.with_name(f"{path.stem}_{end}") for end in ("config.xml", "gaze.csv", "truth.csv")))


def simulate(
    out: AnyPath, *, overwrite: bool = False, progress: Progress = no_progress, **settings: Any
) -> SimulatedFiles:
    """Scans the phantom or a volume, and writes the files. `settings` are the fields of `ScanSettings`."""
    chosen, files = ScanSettings(**settings), SimulatedFiles.at(out)
    paths = [*vars(files).values(), *([files.recording.with_suffix(".raw")] if files.is_detached else [])]
    if chosen.volume is not None and Path(chosen.volume).resolve() in {path.resolve() for path in paths}:
        raise UsageError(f"{chosen.volume} is the volume to scan: choose another name for the recording")
    scan = simulated_scan(chosen)
    origin = {"settings": asdict(chosen) | {"volume": chosen.volume and recording_hash(chosen.volume)}}
    # A live run of a simulated stream is marked as simulated too, but has no table of true poses.
    ours = starts_like(files.recording, f"{SIMULATED_FIELD} = True") and starts_like(files.truth, _TRUTH_HEADER)
    alone = files.recording != Path(out)
    output = NamedOutput(paths, SCAN, origin, recognised=ours, alone=alone, overwrite=overwrite)
    with output.writing() as folder:
        for frame in write_scan(scan, SimulatedFiles.at(folder / files.recording.name)):
            progress(frame.index / scan.info.frames, "rendering frames")
    return files


def write_scan(scan: SimulatedScan, files: SimulatedFiles) -> Iterator[Frame]:
    """Yields each frame once it is written. The files are complete when it ends."""
    shape = (scan.info.height, scan.info.width)
    spacing_mm = geometry.pixel_spacing_mm(scan.image_to_reference[0])
    image_to_probe = geometry.image_pose((0, _MARKER_MM, 0), np.eye(3), spacing_mm, shape)
    probe_to_tracker = _REFERENCE_TO_TRACKER @ scan.image_to_reference @ np.linalg.inv(image_to_probe)
    _write_configuration(files.configuration, image_to_probe)
    times_s = scan.path.times_s.round(6)
    rows = zip(range(len(times_s)), times_s, scan.path.phases, scan.path.image_to_model, strict=True)
    write_table(files.truth, _TRUTH_HEADER.split(","), ((*r, True) for r in rows))
    if scan.gaze is not None:
        samples = zip(times_s, *scan.gaze.round(1).T, strict=True)
        write_table(files.gaze, ("time_s", "x", "y", "simulated"), ((*sample, True) for sample in samples))
    # ImageToReference is left out: with the chain it would close a loop, which PLUS refuses.
    fixed = {"ImageToProbe": image_to_probe, "ReferenceToTracker": _REFERENCE_TO_TRACKER}
    with PlusWriter(files.recording, simulated=True) as writer:
        for frame, time_s, probe in zip(scan.frames(), times_s, probe_to_tracker, strict=True):
            writer.append(frame.pixels, time_s, {**fixed, "ProbeToTracker": probe})
            yield frame


def _write_configuration(path: Path, image_to_probe: Matrix) -> None:
    root = ElementTree.Element("PlusConfiguration", version="2.1")
    collection = ElementTree.SubElement(root, "DataCollection")
    ElementTree.SubElement(collection, "DeviceSet", Name="USQualityGuidance", Description="A simulated scan")
    definitions = ElementTree.SubElement(root, "CoordinateDefinitions")
    ElementTree.SubElement(definitions, "Transform", From="Image", To="Probe", Matrix=format_matrix(image_to_probe))
    ElementTree.indent(root)
    with replacing(path) as temporary:
        ElementTree.ElementTree(root).write(temporary, "utf-8", xml_declaration=True)
