"""Small reviews, made from invented scores."""

import functools

import numpy as np

from support.pictures import marked_image
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.audit_record import Audit, AuditedFile, write_audit
from USQualityGuidanceLib.io.plus_writer import PlusWriter
from USQualityGuidanceLib.io.readers import recording_hash
from USQualityGuidanceLib.io.scores import write_scores
from USQualityGuidanceLib.review.actions import Role
from USQualityGuidanceLib.review.folder import ReviewFolder
from USQualityGuidanceLib.review.queue import QueuedRecording, build_queue
from USQualityGuidanceLib.review.sitting import Sitting
from USQualityGuidanceLib.simulation.anatomy import Fetus
from USQualityGuidanceLib.simulation.paths import wandering_path
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.scan import SimulatedScan
from USQualityGuidanceLib.simulation.scanner import CURVILINEAR, Look


def windows(flags, source="scan", fps=10):
    """A 2 s window every 0.5 s for each character of `flags`: "x" is flagged, "." is not, and "-" is frozen."""
    scores = []
    for number, flag in enumerate(flags):
        first = number * fps // 2
        last = first + 2 * fps - 1
        place = (str(source), first, last, first / fps, last / fps)
        if flag == "-":
            scores.append(ClipScore(*place, State.FROZEN, "transventricular"))
        else:
            anomaly, quality = (1.0 + number, 1.0) if flag == "x" else (0.25, 60.0)
            scores.append(ClipScore(*place, State.OK, "transventricular", anomaly, quality, flag == "x"))
    return scores


def queue_of(flags_by_recording, model="transventricular", **options):
    """Recording n has the content hash n, and is subject n."""
    digests = [f"{number:064x}" for number in range(len(flags_by_recording))]
    scores = dict(zip(digests, map(windows, flags_by_recording), strict=True))
    recordings = {digest: QueuedRecording(number) for number, digest in enumerate(digests)}
    return build_queue(scores, recordings, model, **options)


def review_of(path, flags_by_recording="xxx...", **options):
    folder = ReviewFolder(path)
    folder.set_queue(queue_of(flags_by_recording, **options))
    return folder


def rate(folder, rater, *verdicts, role=Role.RATER):
    sitting = Sitting(folder, rater, role)
    for verdict in verdicts:
        sitting.give_verdict(verdict)
    return sitting


def write_scan(path, frames, level=20, fps=10):
    """Frame n is the grey `level + n`, with a white block at its top left."""
    with PlusWriter(path) as writer:
        for number in range(frames):
            writer.append(marked_image(level + number), number / fps, {})
    return path


def audit_of(folder, flags_by_path):
    """An audit's folder, as if a model had given these flags. The scans that do not exist yet are written."""
    files, scores = [], []
    for number, (path, flags) in enumerate(flags_by_path.items()):
        own = windows(flags, path)
        if not path.exists():
            write_scan(path, own[-1].last_frame + 1, level=20 + 30 * number)
        files.append(AuditedFile(str(path), str(path.absolute()), recording_hash(path), clips=len(own)))
        scores += own
    write_scores(folder / "scores.csv", scores)
    write_audit(Audit(folder, "transventricular", "transventricular", "", tuple(files)))
    return folder


def write_simulated_archive(folder, heads=8, abdomens=2):
    """A sub-folder for each subject, with one small 6 s scan. They share a phantom, which is slow to make."""
    phantom, shape = _phantom(), (120, 160)
    for seed in range(heads + abdomens):
        plane = "transventricular" if seed < heads else "abdomen"
        path = wandering_path(Fetus(0, 24).plane(plane, shape, 120), shape, 6, np.random.default_rng(seed), fps=5)
        with PlusWriter(folder / f"subject{seed}" / f"{plane}.mha", simulated=True) as writer:
            for frame in SimulatedScan(phantom, path, shape, Look(CURVILINEAR, noise=0.04, texture_seed=seed)).frames():
                writer.append(frame.pixels, frame.time_s, {})
    return folder


@functools.cache
def _phantom():
    return Phantom(0, 24)
