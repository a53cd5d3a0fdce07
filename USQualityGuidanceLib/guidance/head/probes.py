"""Reads heads with the main network.

The main network gives a plane in the volumes' shared grid, for a head that faces left. Two linear probes on its
descriptor name the body part and the plane.
"""

from collections.abc import Callable, Mapping, Sequence

import cv2
import numpy as np
from scipy.special import softmax

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.guidance.head.atlas import PARTS

_GRID_TO_ATLAS = geometry.rigid(
    [[0.996, 0.045, -0.005], [-0.04, 0.987, 0.038], [-0.02, 0.073, -1.02]], [-0.01, 0.75, -2.0]
)
"""The inverse of the mean registration of the volumes that the main network learned from."""
_FACING_LEFT, _FACING_RIGHT = 0, 2
"""Among the main network's kinds of image."""
_AS_IF_FACING_LEFT = np.outer((1, -1, 1), (-1, 1, 1))
"""Times the plane of a flipped image, it gives that of the image itself, as if its face were on the left."""


def probe_features(appearance: Floats, errors_mm: Floats) -> Floats:
    return np.concatenate([appearance, 0.3 * np.log(errors_mm), np.ones(1)], dtype=np.float32)


class ProbedNetwork:
    """For one image: its plane as if the face were on the left, errors, facing, parts, names and appearance."""

    def __init__(
        self, network: Callable[[Floats], list[Floats]], input_shape: Sequence[int], probes: Mapping[str, Floats]
    ) -> None:
        self._network, self._size, self._probes = network, tuple(input_shape[::-1]), probes

    def __call__(self, images: Floats) -> list[Floats]:
        small = np.asarray(cv2.resize(images[0, 0], self._size, interpolation=cv2.INTER_AREA), np.float32)[None, None]
        appearance, planes, kinds, _, cell_errors = (output[0] for output in self._network(small))
        face_left = kinds[_FACING_LEFT] - kinds[_FACING_RIGHT]
        if flipped := face_left < 0:
            appearance, planes, kinds, _, cell_errors = (output[0] for output in self._network(small[..., ::-1].copy()))
            face_left = (face_left - kinds[_FACING_LEFT] + kinds[_FACING_RIGHT]) / 2
        plane = planes[0] @ _GRID_TO_ATLAS[:3, :3].T + np.outer((1, 0, 0), _GRID_TO_ATLAS[:3, 3])
        errors_mm = (cell_errors[0] ** -2).mean(axis=0) ** -0.5
        features = probe_features(appearance, errors_mm)
        parts = softmax(self._probes["parts"] @ features)
        # The probe has seen only fetuses. The network itself knows what is no head at all.
        doubt = parts[PARTS.index("head")] * (1 - softmax(kinds)[[_FACING_LEFT, _FACING_RIGHT]].sum())
        parts[[PARTS.index("head"), PARTS.index("other")]] += (-doubt, doubt)
        plane = plane * _AS_IF_FACING_LEFT if flipped else plane
        outputs = (plane, errors_mm, face_left, np.log(parts.clip(1e-9)), self._probes["names"] @ features, appearance)
        return [np.asarray(output, np.float32)[None] for output in outputs]
