"""Scores one file of an audit, in whichever process or on whichever computer it is run."""

import json
import threading
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from USQualityGuidanceLib.core.errors import Cancelled, InputError, UsqgError
from USQualityGuidanceLib.core.layout import Flip
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import Progress, no_progress
from USQualityGuidanceLib.io.overruled import overruled
from USQualityGuidanceLib.io.read_ahead import ReadAhead
from USQualityGuidanceLib.io.readers import open_recording, recording_hash
from USQualityGuidanceLib.io.recording import RecordingInfo
from USQualityGuidanceLib.io.scores import COLUMNS
from USQualityGuidanceLib.pipeline.audit.inputs import WHOLE, Stretch
from USQualityGuidanceLib.pipeline.quality.scoring import score_recording
from USQualityGuidanceLib.quality.model import QualityModel

_loaded = threading.local()


@dataclass(frozen=True)
class Job:
    path: str
    """Absolute."""
    fps: float | None
    model_location: str
    model_digest: str
    stretches: tuple[Stretch, ...] = WHOLE
    crop: str | None = None
    flip: Flip | None = None


@dataclass(frozen=True)
class Outcome:
    """Either `error`, or all the rest."""

    error: str | None = None
    info: RecordingInfo | None = None
    content_hash: str | None = None
    clips: list[ClipScore] = field(default_factory=list)
    patient: str | None = None
    """`Recording.subject`, which must not be stored."""

    def to_json(self) -> str:
        clips = [[getattr(clip, column) for column in COLUMNS[1:]] for clip in self.clips]
        info = self.info and asdict(self.info)
        return json.dumps({**vars(self), "info": info, "clips": clips}, default=lambda number: number.item())

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        plain = json.loads(text)
        info = plain["info"] and RecordingInfo(**plain["info"] | {"problems": tuple(plain["info"]["problems"])})
        rows: list[dict[str, Any]] = [dict(zip(COLUMNS, ["", *values], strict=True)) for values in plain["clips"]]
        clips = [ClipScore(state=State(row.pop("state")), failed=tuple(row.pop("failed")), **row) for row in rows]
        return cls(**plain | {"info": info, "clips": clips})


def score_job(job: Job, model: QualityModel, threads: int = 0, progress: Progress = no_progress) -> Outcome:
    """A file that fails halfway keeps none of its clips: the damage may reach back before where it showed."""
    try:
        recording = overruled(open_recording(job.path, fps=job.fps, threads=threads), job.crop, job.flip)
        if threads != 1 and recording.info.frames > 1:
            recording = ReadAhead(recording)
        clips = [
            replace(clip, gaze=())
            for start, stop in job.stretches
            for clip in score_recording(recording, model, start=start, stop=stop, progress=progress)
        ]
        info = replace(recording.info, problems=(*recording.info.problems, *_range_notes(job, recording.info.frames)))
        return Outcome(None, info, recording_hash(job.path), clips, recording.subject)
    except Cancelled:
        raise
    except InputError as error:
        return Outcome(error.cause)
    except Exception as error:  # Whatever one file does, the rest of the archive goes on.
        return Outcome(f"could not be scored ({type(error).__name__}: {error})")


def _range_notes(job: Job, frames: int) -> list[str]:
    if tuple(map(tuple, job.stretches)) == WHOLE:
        return []
    ranges = ", ".join(f"{start}-{'end' if stop is None else stop - 1}" for start, stop in job.stretches)
    return [f"scored only in the manifest's frames: {ranges}, of {frames}"]


def run_job(job: Job, threads: int = 1, progress: Progress = no_progress) -> str:
    """For a worker, which loads the model once. Returns the outcome as JSON."""
    if getattr(_loaded, "key", None) != (key := (job.model_location, job.model_digest, threads)):
        model = QualityModel.load(job.model_location, threads)
        if model.digest != job.model_digest:
            raise UsqgError(f"a worker has another model than this computer under the name {job.model_location}")
        _loaded.key, _loaded.model = key, model
    return score_job(job, _loaded.model, threads, progress).to_json()
