"""The batches that the shipped `compact` network is trained on."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceTraining.guidance.appearance import filler, probe_window, restyled, smooth_noise
from USQualityGuidanceTraining.guidance.phantom_views import PhantomViews
from USQualityGuidanceTraining.guidance.views import HeadViews, StillViews, TissueViews, View


def head_field_mm(rng: Generator) -> Numbers:
    """Half the width and half the depth of an image of the head."""
    width = np.clip(rng.lognormal(np.log(104), 0.15), 70, 150)
    return np.array([width, width * np.clip(rng.normal(0.76, 0.09), 0.58, 1.05)]) / 2


def _dressed_as_a_head(rng: Generator, view: View) -> View:
    """Other anatomy with the fill and the fan that slices of heads get, so that neither is taken for a head."""
    kept = np.clip(2 * smooth_noise(rng, view.image.shape, 3) + rng.uniform(0, 2.5), 0, 1)
    image = view.image * kept + filler(rng, kept.shape) * (1 - kept) * (rng.random() < 0.7)
    return replace(view, image=restyled(rng, image) * probe_window(rng, kept.shape), world=None)


class Mixture:
    def __init__(self, data: Path, volumes: list[Path], seed: int) -> None:
        self._heads, self._tissue, self._stills = HeadViews(volumes), TissueViews(96, seed), StillViews(data)
        self._phantoms = PhantomViews(range(6))

    def batch(self, rng: Generator) -> list[View]:
        views = []
        for _ in range(7):
            views += self._heads.group(rng, 4, head_field_mm(rng))
        for _ in range(2):
            (view,) = self._heads.group(rng, 1, head_field_mm(rng))
            views.append(replace(view, image=view.image[:, ::-1], kind="mirrored head", world=None, known_axes=0))
        views += [self._stills.head(rng, head_field_mm(rng)) for _ in range(3)]
        views += self._tissue.group(rng, 8, world=2) + self._stills.body_group(rng, 5, world=3)
        for _ in range(2):
            (view,) = self._tissue.group(rng, 1, 2) if rng.random() < 0.6 else self._stills.body_group(rng, 1, 3)
            views.append(_dressed_as_a_head(rng, view))
        for _ in range(4):
            views += self._phantoms.group(rng, 2)
        return views
