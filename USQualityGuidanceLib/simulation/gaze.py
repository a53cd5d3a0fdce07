"""Simulated gaze: fixations that hop between the structures near the image plane."""

import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.types import Points
from USQualityGuidanceLib.simulation.paths import ProbePath
from USQualityGuidanceLib.simulation.scanner import Shape

_VISIBLE_MM = 4.0
_AIM_MM = 1.5
_BLINK_SHARE = 0.06


def simulate_gaze(path: ProbePath, shape: Shape, structures_mm: Points, rng: np.random.Generator) -> Points:
    """(column, row) for each frame; NaN during a blink. With no structure in view, the eye roams near the centre."""
    gaze = np.full((len(path), 2), np.nan)
    last = np.array([shape[1] - 1, shape[0] - 1])
    start = 0
    while start < len(path):
        blink = rng.random() < _BLINK_SHARE
        duration_s = 0.15 if blink else 0.12 + rng.gamma(2.0, 0.14)
        stop = max(start + 1, int(np.searchsorted(path.times_s, path.times_s[start] + duration_s)))
        if not blink:
            model_to_image = np.linalg.inv(path.image_to_model[start:stop]).astype(float)
            point_mm = _fixation(path.image_to_model[start], shape, structures_mm, rng)
            followed = geometry.transform_points(model_to_image, [point_mm])[:, 0, :2]
            gaze[start:stop] = np.clip(followed + rng.normal(0, 0.003 * shape[1], followed.shape), 0, last)
        start = stop
    return gaze


def _fixation(image_to_model: Points, shape: Shape, structures_mm: Points, rng: np.random.Generator) -> Points:
    centre_mm = geometry.image_centre(image_to_model, shape)
    local = (structures_mm - centre_mm) @ geometry.image_axes(image_to_model)
    half_size_mm = geometry.pixel_spacing_mm(image_to_model) * (shape[1], shape[0]) / 2
    in_view = np.all(np.abs(local[:, :2]) < half_size_mm, axis=1)
    weights = np.append(in_view * np.exp(-0.5 * (local[:, 2] / _VISIBLE_MM) ** 2), 0.1)
    choice = rng.choice(len(weights), p=weights / weights.sum())
    if choice == len(structures_mm):
        return centre_mm + rng.normal(0, half_size_mm.min() / 3, 3)
    return structures_mm[choice] + rng.normal(0, _AIM_MM, 3)
