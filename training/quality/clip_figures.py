"""Accuracy on simulated clips: slices of a real volume along a hand's path, and moved stills."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.core.types import GreyImage
from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.pipeline.quality.scoring import score
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.simulation.paths import Timing, hand_path
from USQualityGuidanceLib.simulation.scanner import random_look
from USQualityGuidanceTraining.evaluation.metrics import auc
from USQualityGuidanceTraining.quality.augment import to_grey
from USQualityGuidanceTraining.quality.head_slices import HeadVolume
from USQualityGuidanceTraining.quality.moved_stills import moved_frames
from USQualityGuidanceTraining.quality.still_figures import anomalies
from USQualityGuidanceTraining.quality.stills import Still

_SHAPE = (240, 320)
_FPS = 16
_TIMING = Timing(search_s=0, approach_s=4, settled_s=2, frozen_s=0)
_STARTS_S = {"approaching, 3.5-1.5 s before it settles": 0.5, "arriving, the last 2 s": 2.0, "settled": 4.0}


def resliced_clips(head: HeadVolume, plane: str, seed: int) -> dict[str, list[GreyImage]]:
    """Two seconds from each part of one approach to a plane."""
    rng = np.random.default_rng(seed)
    path = hand_path(head.pose(plane, _SHAPE), _SHAPE, rng, _TIMING, fps=_FPS)
    look = random_look(rng, 115.0)
    frames = [head.volume.render(pose, _SHAPE, look, rng) for pose in path.image_to_model]
    return {name: frames[int(start_s * _FPS) :][: 2 * _FPS] for name, start_s in _STARTS_S.items()}


def settling(models: Mapping[str, QualityModel], head: HeadVolume, paths: int = 24) -> Iterator[str]:
    """Also for each clip's middle frame alone, which shows what appearance tells without motion."""
    earlier = list(_STARTS_S)[:-1]
    yield f"| Settled on ({paths} paths) | {' | '.join(f'AUC against {name}' for name in earlier)} | Settled flagged |"
    yield "|---|---|---|---|"
    for plane, model in models.items():
        clips = [resliced_clips(head, plane, seed) for seed in range(paths)]
        whole = {name: [score(clip[name], model, fps=_FPS)[0] for clip in clips] for name in _STARTS_S}
        alone = {name: [score(clip[name][_FPS], model)[0] for clip in clips] for name in _STARTS_S}
        bad = np.arange(2 * paths) >= paths
        pairs = ([auc(bad, anomalies(rows["settled"] + rows[name])) for rows in (whole, alone)] for name in earlier)
        cells = " | ".join("{:.3f} (one frame: {:.3f})".format(*pair) for pair in pairs)
        yield f"| {plane} | {cells} | {sum(bool(clip.flagged) for clip in whole['settled'])} |"


def degraded(models: Mapping[str, QualityModel], stills: Sequence[Still]) -> Iterator[str]:
    """The shadow is a plain dark band, simpler than those that pretraining drew."""
    rows = []
    for seed, still in enumerate(still for still in stills if still.plane in models):
        steady = moved_frames(still.pixels, seed, fps=_FPS)
        across = np.linspace(0, 1, still.pixels.shape[1]) - np.random.default_rng(seed).uniform(0.35, 0.65)
        kept = np.where(np.abs(across) < 0.1, 0.2, 1.0).astype(np.float32)
        clips = steady, moved_frames(still.pixels, seed, unsteadiness=10, fps=_FPS), [to_grey(f * kept) for f in steady]
        rows.append([score(ArrayRecording(clip, fps=_FPS), models[still.plane])[0] for clip in clips])
    values, flags = np.array([anomalies(row) for row in rows]), np.array([[c.flagged for c in row] for row in rows])
    yield f"| Clips of {len(rows)} good stills | Score worse than when steady | Flagged |\n|---|---|---|"
    for column, name in enumerate(("steady", "shaken", "shadowed")):
        worse = f"{np.mean(values[:, column] > values[:, 0]):.0%}" if column else ""
        yield f"| {name} | {worse} | {np.mean(flags[:, column].astype(bool)):.0%} |"


def not_fetal(models: Mapping[str, QualityModel], folders: Sequence[Path]) -> Iterator[str]:
    clips = [clip for model in models.values() for clip in score(folders, model, fps=5)]
    scored = [clip for clip in clips if clip.state is State.OK]
    yield (
        f"Phantoms and other anatomy, all four models: {len(clips) - len(scored)} rows have a named state, and "
        f"{sum(bool(clip.flagged) for clip in scored)} of the other {len(scored)} are flagged."
    )
