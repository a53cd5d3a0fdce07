"""Draws recorded gaze over its recording, so that the clock offset and the rectangle can be checked by eye."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import GAZE_CHECK
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress
from USQualityGuidanceLib.io.fingerprints import file_fingerprint, fingerprint
from USQualityGuidanceLib.io.gaze import RecordedGaze, ScreenRect, load_gaze
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.io.recording import Recording
from USQualityGuidanceLib.io.tables import write_table

POINTS, SHEET, VIDEO = "gaze_points.csv", "gaze_overlay.png", "gaze_overlay.mp4"

_WIDTH = 640
_CAPTION_HEIGHT = 24
_SHEET_COLUMNS, _SHEET_FRAMES = 3, 9
_ORANGE, _SKY_BLUE = (230, 159, 0), (86, 180, 233)
_TICK_S = Fraction(1, 1000)


@dataclass(frozen=True)
class GazeCheck:
    gaze: RecordedGaze
    frames: int
    frames_with_gaze: int
    files: tuple[Path, ...]


def overlay_gaze(
    recording: AnyPath,
    export: AnyPath,
    out: AnyPath,
    *,
    offset_s: float | None = None,
    rect: ScreenRect | str | None = None,
    fps: float | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> GazeCheck:
    """Writes each frame's gaze point, a sheet of frames and, unless the recording is a still, a video."""
    opened = open_recording(recording, fps=fps)
    gaze = load_gaze(export, opened.info, offset_s=offset_s, rect=rect)
    count = opened.info.frames
    files = tuple(Path(out, name) for name in (POINTS, SHEET, VIDEO)[: 2 + (count > 1)])
    if {Path(export).resolve(), Path(recording).resolve()} & {file.resolve() for file in files}:
        raise UsageError(f"the results in {out} would replace an input: choose another folder")
    # Trying another offset or rectangle is what the overlay is for, so they are no part of its origin.
    origin = {"recording": fingerprint(opened), "gaze export": file_fingerprint(export)}
    with Output(out, GAZE_CHECK, origin, overwrite=overwrite).writing() as folder:
        drawn, with_gaze = _write(opened, gaze, folder, progress)
    return GazeCheck(gaze, drawn, with_gaze, files)


def _write(opened: Recording, gaze: RecordedGaze, folder: Path, progress: Progress) -> tuple[int, int]:
    """Returns how many frames there are, and how many have gaze."""
    count = opened.info.frames
    chosen = np.linspace(0, count - 1, _SHEET_FRAMES).round()
    rows, tiles = [], []
    for place, (frame, picture) in enumerate(_drawn(opened, gaze, folder / VIDEO if count > 1 else None)):
        progress(place / count, "drawing gaze")
        point = gaze.point_at(frame.time_s)
        time_s = frame.time_s and round(frame.time_s, 6)
        rows.append((frame.index, time_s, *(np.round(point, 2) if point else (None, None))))
        if place in chosen:
            tiles.append(picture)
    write_table(folder / POINTS, ("frame", "time_s", "x", "y"), rows)
    columns = min(_SHEET_COLUMNS, len(tiles))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    sheet = np.vstack([np.hstack(tiles[first : first + columns]) for first in range(0, len(tiles), columns)])
    Image.fromarray(sheet).save(folder / SHEET)
    return len(rows), sum(row[2] is not None for row in rows)


def _drawn(recording: Recording, gaze: RecordedGaze, video: Path | None) -> Iterator[tuple[Frame, NDArray[np.uint8]]]:
    """Each frame with its picture, which also goes into `video` at the frame's own time."""
    size = (_WIDTH, 2 * int(np.clip(round(_WIDTH * gaze.height / gaze.width / 2), 1, _WIDTH)))
    if video is None:
        yield from ((frame, _draw(frame, gaze, size)) for frame in recording.frames())
        return
    with av.open(str(video.absolute()), "w") as container:
        stream = container.add_stream("mpeg4", rate=30, options={"qmax": "4"})
        codec = stream.codec_context
        codec.width, codec.height, codec.time_base = size[0], size[1] + _CAPTION_HEIGHT, _TICK_S
        tick = -1
        for frame in recording.frames():
            picture = _draw(frame, gaze, size)
            encoded = av.VideoFrame.from_ndarray(picture, "rgb24")
            tick = max(tick + 1, round((frame.time_s or 0) / _TICK_S))
            encoded.pts, encoded.time_base = tick, _TICK_S
            container.mux(stream.encode(encoded))
            yield frame, picture
        container.mux(stream.encode())


def _draw(frame: Frame, gaze: RecordedGaze, size: tuple[int, int]) -> NDArray[np.uint8]:
    picture = cv2.cvtColor(cv2.resize(frame.pixels, size, interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2RGB)
    if (heat := gaze.heat_at(frame.time_s)) is not None:
        weight = cv2.resize(heat, size).astype(np.float32) * (0.6 / 255)
        picture = cv2.blendLinear(picture, np.full_like(picture, _ORANGE), 1 - weight, weight)
    if point := gaze.point_at(frame.time_s):
        centre = (np.add(point, 0.5) * size / (gaze.width, gaze.height)).astype(int)
        cv2.circle(picture, centre.tolist(), 9, _SKY_BLUE, 2, cv2.LINE_AA)
    caption = np.zeros((_CAPTION_HEIGHT, size[0], 3), np.uint8)
    when = "" if frame.time_s is None else f", {frame.time_s:.2f} s"
    words = f"frame {frame.index}{when}: {gaze.label if point else 'no gaze'}"
    cv2.putText(caption, words, (6, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
    return np.vstack([picture, caption])
