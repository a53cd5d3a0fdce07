"""The Review tab's work in the worker. Only retraining loads a model."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from USQualityGuidanceLib.core.errors import InputError, UsqgError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.pipeline.review import verbs as review_verbs
from USQualityGuidanceLib.pipeline.review.queueing import queue_recording, queue_results
from USQualityGuidanceLib.pipeline.worker.context import JobContext
from USQualityGuidanceLib.pipeline.worker.source import FileSource, Source
from USQualityGuidanceLib.review.folder import ReviewFolder
from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.queue import QueueSettings

LARGEST_CLIP_BYTES = 1 << 30


def clip(context: JobContext, review: str, key: ClipKey, fps: float | None) -> str:
    """Emits the clip's frames, and returns its file. Errors name no file, since a name can give a clip's class away."""
    path = ReviewFolder(review).locations().find(key.recording)
    if path is None:
        raise UsqgError("This clip's recording has moved or changed. Stop, and use “Find moved recordings”.")
    size = 0
    try:
        for frame in open_recording(path, fps=fps).frames(key.first_frame, key.last_frame + 1):
            if (size := size + frame.pixels.nbytes) > LARGEST_CLIP_BYTES:
                raise UsqgError(f"This clip is too large to show (over {LARGEST_CLIP_BYTES >> 30} GB).")
            context.emit(Frame(frame.index, frame.time_s, frame.pixels, stated=frame.stated))
    except InputError as error:
        raise UsqgError(f"This clip's recording {key.recording[:8]} cannot be read: {error.cause}") from error
    if not size:
        raise UsqgError(f"Recording {key.recording[:8]} has no frames {key.first_frame} to {key.last_frame}.")
    return str(path)


def queue_open_recording(
    context: JobContext, source: Source, scores: Sequence[ClipScore], model: str, out: str, settings: QueueSettings
) -> str:
    recording = source.path if isinstance(source, FileSource) else source.open(context)
    return str(queue_recording(recording, scores, model, out, settings, context.progress).path)


def queue(context: JobContext, results: str, out: str | None, settings: QueueSettings) -> str:
    return str(queue_results(results, out, settings, context.progress).path)


def find(context: JobContext, review: str, folder: str) -> str:
    missing = review_verbs.review_find(review, folder, progress=context.progress)
    return f"{missing} recording(s) are still missing." if missing else "Every recording is found."


def merge(context: JobContext, review: str, other: str) -> str:
    return str(review_verbs.review_merge(review, other))


def agreement(context: JobContext, review: str) -> str:
    return str(review_verbs.review_agreement(review))


def export(context: JobContext, review: str, out: str, free_text: bool, overwrite: bool = False) -> str:
    review_verbs.review_export(review, out, free_text=free_text, overwrite=overwrite)
    return f"Exported to {out}" + (", with free text: read it before you share it." if free_text else ".")


def retrain(context: JobContext, review: str, chosen_model: str) -> tuple[str, str]:
    """The report, and the new model if it is worth using. The panel's `chosen_model` stands in for a moved one."""
    from USQualityGuidanceLib.pipeline.review.retraining import review_retrain

    old = ReviewFolder.open(review).queue().model
    moved = not Path(old).exists() and PureWindowsPath(old).name in (Path(chosen_model).name, Path(chosen_model).stem)
    report = review_retrain(review, model=chosen_model if moved else None, progress=context.progress)
    return str(report), str(report.model) if report.worth_using else ""
