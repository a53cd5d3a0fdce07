"""Writes a live run to its folder as it goes, on a thread of its own, so that the disk never holds up a result."""

import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.files import sync
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import LIVE_RUN
from USQualityGuidanceLib.core.results import ClipScore, PoseEstimate
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.live_summary import (
    DIRECTIONS,
    POSES,
    SCORES,
    LiveSummary,
    Part,
    read_summary,
    recording_name,
    write_summary,
)
from USQualityGuidanceLib.io.plus_writer import PlusWriter
from USQualityGuidanceLib.io.poses import PosesWriter
from USQualityGuidanceLib.io.scores import ScoresWriter
from USQualityGuidanceLib.io.tables import Cells, TableWriter
from USQualityGuidanceLib.pipeline.guidance.direction_table import DIRECTION_COLUMNS
from USQualityGuidanceLib.pipeline.live.types import LiveFrame

MAX_UNWRITTEN_BYTES = 128 * 2**20
RESERVED_BYTES = 256 * 2**20
"""Images stop short of filling the disk, which leaves room for the results."""
SYNC_S = 2.0


@dataclass(eq=False)
class RecordedFrame:
    live: LiveFrame
    """Its frame is numbered as in the recording."""
    part: Part
    dropped: bool = False
    path_mm: float | None = None
    """How far the tracked probe has gone, up to this frame."""

    @property
    def in_part(self) -> Frame:
        """The frame as reading the recorded file gives it."""
        frame = self.live.frame
        time_s = round((frame.time_s or 0.0) - self.part.start_s, 6)
        return replace(frame, index=frame.index - self.part.first_frame, time_s=time_s)


def check_folder(folder: Path) -> None:
    """Refuses a folder that holds anything, but for a run that ended without a single frame."""
    if not any(folder.glob("recording*.igs.*")):
        with suppress(InputError):
            summary = read_summary(folder)
            if summary.finished and not summary.frames_received:
                return
    Output(folder, LIVE_RUN, None)


class Recorder:
    def __init__(self, folder: AnyPath, *, simulated_poses: bool = False) -> None:
        self.folder = Path(folder).absolute()
        check_folder(self.folder)
        write_summary(self.folder, LiveSummary())
        self._scores = ScoresWriter(self.folder / SCORES)
        self._poses = PosesWriter(self.folder / POSES, simulated=simulated_poses)
        self._directions = TableWriter(self.folder / DIRECTIONS, (*DIRECTION_COLUMNS, "time_s", "target", "shown"))
        self._writer: PlusWriter | None = None
        self._thread = ThreadPoolExecutor(1)
        self._closed = threading.Event()
        self._syncing = threading.Thread(target=self._sync_until_closed, daemon=True)
        self._lock = threading.Lock()
        self._unwritten_bytes = self._accepted = 0
        self._kind: object = None
        self.parts: list[Part] = []
        self.frames_written = 0
        self.failure = ""
        """Why images are no longer recorded, or results are missing."""
        self._syncing.start()

    def path_of(self, part: Part) -> str:
        return str(self.folder / part.file)

    def add_frame(self, live: LiveFrame) -> RecordedFrame | None:
        """None while the disk is far behind. Such a frame gets no number, so numbers always match the recording."""
        with self._lock:
            if self._unwritten_bytes > MAX_UNWRITTEN_BYTES:
                return None
            self._unwritten_bytes += live.original.nbytes
        if (kind := (live.original.shape, live.original.dtype, live.simulated)) != self._kind:
            self._kind = kind
            self.parts.append(Part(recording_name(len(self.parts) + 1), self._accepted, live.frame.time_s or 0.0))
        recorded = RecordedFrame(replace(live, frame=replace(live.frame, index=self._accepted)), self.parts[-1])
        self._accepted += 1
        self._submit(lambda: self._write_frame(recorded))
        return recorded

    def add_clip(self, clip: ClipScore) -> None:
        def write() -> None:
            self._scores.write(clip)
            self._scores.flush()

        self._submit(write)

    def add_pose(self, pose: PoseEstimate, simulated: bool) -> None:
        def write() -> None:
            self._poses.simulated |= simulated
            self._poses.write(pose)
            self._poses.flush()

        self._submit(write)

    def add_directions(self, row: Cells) -> None:
        def write() -> None:
            self._directions.write_cells(row)
            self._directions.flush()

        self._submit(write)

    def add_summary(self, summary: Callable[[], LiveSummary]) -> None:
        def write() -> None:
            with suppress(PermissionError):  # Windows cannot replace a file that is being read. The next one will do.
                write_summary(self.folder, summary())

        self._submit(write)

    def close(self) -> None:
        self._submit(self._close_part)
        self._submit(self._scores.close)
        self._submit(self._poses.close)
        self._submit(self._directions.close)
        self._thread.shutdown()
        self._closed.set()
        self._syncing.join()

    def _sync_until_closed(self) -> None:
        """Bounds what a power cut can lose. It has its own thread, since the disk may take seconds to answer."""
        is_last = False
        while not is_last:
            is_last = self._closed.wait(SYNC_S)
            # Pixels go before the header that counts them.
            patterns = ("recording*.raw", "recording*.mhd", SCORES, POSES, DIRECTIONS)
            for path in (path for pattern in patterns for path in self.folder.glob(pattern)):
                with suppress(OSError):  # A failing disk shows in the writing itself.
                    sync(path)

    def _submit(self, write: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                write()
            except Exception as error:  # The executor would keep it to itself.
                self.failure = self.failure or f"recording stopped after {self.frames_written} frames: {error}"

        self._thread.submit(guarded)

    def _write_frame(self, recorded: RecordedFrame) -> None:
        live, frame = recorded.live, recorded.in_part
        with self._lock:
            self._unwritten_bytes -= live.original.nbytes
        if self.failure:
            return
        if frame.index % 16 == 0 and shutil.disk_usage(self.folder).free < RESERVED_BYTES:
            raise OSError("the disk is nearly full")
        if self._writer is None or frame.index == 0:
            self._close_part()
            self._writer = PlusWriter(self.path_of(recorded.part), simulated=live.simulated)
        self._writer.append(live.original, frame.time_s or 0.0, live.transforms)
        self._writer.flush()
        self.frames_written += 1

    def _close_part(self) -> None:
        if self._writer is not None:
            self._writer.close()
