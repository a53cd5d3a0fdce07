"""What a landmark set learns about its own anatomy, in closed form."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.guidance.planes import half_size_mm

_COMPONENTS = 256
_SHRINKAGE = 0.2
_NEIGHBOURS = 8
_TOLERANT_SHARE, _TOLERANT_SHRINKAGE = 0.06, 2.0


@dataclass(frozen=True, eq=False)
class Metric:
    """Plays down the ways in which descriptors differ between images of nearly the same pose."""

    mean: Floats
    basis: Floats
    """(descriptor, component), orthonormal."""
    whitening: Floats
    """(component, size)."""

    @classmethod
    def fit(cls, vectors: Floats, planes: Numbers, size: int, *, tolerant: bool = False) -> "Metric":
        """A `tolerant` one also counts poses a little farther apart as the same, which suits tissue that is pressed."""
        # Few images would span a space of their own, where every other image looks like one of them.
        mean = vectors.mean(axis=0) * np.float32(len(vectors) / (len(vectors) + 20))
        centred = vectors - mean
        basis = _main_axes(centred, _COMPONENTS)
        reduced = centred @ basis
        points = planes.reshape(len(planes), -1)
        farthest = np.clip(_TOLERANT_SHARE * len(points), _NEIGHBOURS, 150)
        ranks = np.geomspace(2, farthest, _NEIGHBOURS) if tolerant else np.arange(1, _NEIGHBOURS + 1)
        _, neighbours = KDTree(points).query(points, np.unique(np.minimum(ranks, len(points)).astype(int)).tolist())
        differences = (reduced[:, None] - reduced[neighbours]).reshape(-1, basis.shape[1])
        variances, axes = np.linalg.eigh(differences.T @ differences / len(differences))
        floor = (_TOLERANT_SHRINKAGE if tolerant else _SHRINKAGE) * variances.mean() + 1e-6
        whitening = axes / np.sqrt(np.maximum(variances, 0) + floor)
        return cls(mean, basis, (whitening @ _main_axes(reduced @ whitening, size)).astype(np.float32))

    def apply(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Unit vectors to search with, and the share of each descriptor's length that the set's images can express."""
        centred = vectors - self.mean
        reduced = centred @ self.basis
        whitened = reduced @ self.whitening
        whitened /= np.linalg.norm(whitened, axis=1, keepdims=True) + 1e-9
        expressed = np.linalg.norm(reduced, axis=1) / (np.linalg.norm(centred, axis=1) + 1e-9)
        return whitened, expressed.astype(np.float32)


def _main_axes(rows: Floats, count: int) -> Floats:
    if min(rows.shape) > 3 * count:
        # Subspace iteration finds the largest of many axes at a fraction of the cost of finding them all.
        span = np.random.default_rng(0).standard_normal((len(rows), count + 32), np.float32)
        for _ in range(3):
            span = np.linalg.qr(rows @ (rows.T @ span))[0]
        rows = span.T @ rows
    if len(rows) < rows.shape[1]:
        return np.ascontiguousarray(np.linalg.svd(rows, full_matrices=False)[2][:count].T)
    return np.ascontiguousarray(np.linalg.eigh(rows.T @ rows)[1][:, : -count - 1 : -1])


def with_size(planes: Numbers | Floats) -> Numbers:
    """(..., 11): a flattened plane and its half size, which averaging turned planes would shrink."""
    exact = np.asarray(planes, dtype=float)
    return np.concatenate([exact.reshape(*exact.shape[:-2], 9), half_size_mm(exact)], axis=-1)
