"""From a description to the nearest landmarks, and to a pose between them."""

from dataclasses import dataclass

import faiss
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.core.types import Floats, Matrix
from USQualityGuidanceLib.guidance.atlas_maps import AtlasMap, HeadMap
from USQualityGuidanceLib.guidance.descriptor import HEAD, PHANTOM, Descriptions, Reads
from USQualityGuidanceLib.guidance.landmarks import LandmarkSet
from USQualityGuidanceLib.guidance.metric import with_size
from USQualityGuidanceLib.guidance.planes import half_size_mm, top_centre

_CANDIDATES = {Reads.PICTURE: 64, Reads.HEAD: 64, Reads.TISSUE: 160}
_FEWEST_FOR_ATLAS = 30
_WORST_ATLAS = 0.15
"""In image widths: an atlas that fits the set no better, as with sagittal views of a head, would only mislead."""
_WORST_HEAD_MAP = 0.08
_ATLAS_SCALE = 5.0
"""How many of its own errors away the atlas's guess must be to count as much as a wholly different look."""
_LEAST_ATLAS_ERROR_MM = 5.0
_KERNEL_WIDTH = 3.0
_NOISE = {Reads.PICTURE: 0.03, Reads.HEAD: 0.03, Reads.TISSUE: 0.01}
_CORNER_WEIGHT = 0.5
_MODE_WIDTH = 0.3
"""In image widths: candidates much farther than this from the likeliest pose are lookalikes, and not blended."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """The views nearest to one image, nearest first. Poses are laid out as `with_size` does."""

    views: NDArray[np.int64]
    distances: Floats
    """Squared, between search keys."""
    poses: Numbers
    guess: Numbers | None
    """The pose by the atlas alone, where the set has one."""
    similarity: float
    """Up to 1: how much the image looks like the most alike of them."""


def _nearest(index: faiss.Index, key: Floats, count: int) -> tuple[Floats, NDArray[np.int64]]:
    """On one thread: faiss's others would go on spinning afterwards, and starve the network's."""
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        (distances,), (rows,) = index.search(key, count)
    finally:
        faiss.omp_set_num_threads(threads)
    return distances, rows


def fits_head_atlas(landmarks: LandmarkSet) -> bool:
    """Whether the planes read from a set's heads agree with their tracked poses, as those of lookalikes do not."""
    planes = landmarks.views.moves @ landmarks.planes[landmarks.views.landmark]
    width_mm = 2 * np.median(half_size_mm(planes)[:, 0])
    return bool(HeadMap.fit(landmarks.views.atlas_planes, planes).error_mm <= _WORST_HEAD_MAP * width_mm)


class LandmarkSearch:
    def __init__(self, landmarks: LandmarkSet) -> None:
        self._landmarks = landmarks
        views = landmarks.views
        planes = views.moves @ landmarks.planes[views.landmark]
        self._poses = with_size(planes)
        self.width_mm = 2 * float(np.median(self._poses[:, 9]))
        self.atlas: int | None = None
        """The kind whose atlas helps to place images."""
        self.head_to_set: Matrix | None = None
        """From the head's atlas, for a set that reads heads."""
        self._map: AtlasMap | HeadMap
        known = [kind for kind in (HEAD, PHANTOM) if landmarks.kinds[kind] > 0.5]
        if landmarks.reads is Reads.HEAD:
            self._map = HeadMap.fit(views.atlas_planes, planes)
            self.atlas, self.head_to_set = HEAD, self._map.atlas_to_set
        elif known and len(landmarks) >= _FEWEST_FOR_ATLAS:
            self._map = AtlasMap.fit(views.atlas_planes, planes)
            self.atlas = known[0] if self._map.error_mm <= _WORST_ATLAS * self.width_mm else None
        self._keys = views.vectors
        if self.atlas is not None:
            self._guesses = self._map(views.atlas_planes)
            self._keys = self._with_guess(views.vectors, self._guesses)
        self._index = faiss.IndexFlatL2(self._keys.shape[1])
        self._index.add(self._keys)
        self._origin = landmarks.planes.mean(axis=0)
        self._places = faiss.IndexFlatL2(12)
        self._places.add(self._place_keys(landmarks.planes))

    def _place_keys(self, planes: Numbers) -> Floats:
        near = planes - self._origin
        return np.hstack([top_centre(near), _CORNER_WEIGHT * near.reshape(-1, 9)], dtype=np.float32)

    def _with_guess(self, vectors: Floats, guesses: Numbers) -> Floats:
        scale_mm = _ATLAS_SCALE * max(self._map.error_mm, _LEAST_ATLAS_ERROR_MM)
        return np.hstack([vectors, (guesses - self._map.set_mean)[:, :9] / scale_mm], dtype=np.float32)

    def candidates(self, description: Descriptions) -> Candidates:
        vector, expressed = self._landmarks.metric.apply(description.vectors)
        guess = None if self.atlas is None else self._map(description.atlas_planes[:, self.atlas])
        key = vector if guess is None else self._with_guess(vector, guess)
        distances, views = _nearest(self._index, key, min(_CANDIDATES[self._landmarks.reads], len(self._keys)))
        similarity = float((self._landmarks.views.vectors[views] @ vector[0]).max() * expressed[0])
        return Candidates(views, distances, self._poses[views], None if guess is None else guess[0], similarity)

    def blend(self, found: Candidates, belief: Numbers) -> tuple[Numbers, float]:
        """The pose, by Gaussian-process regression among the candidates near the likeliest, and their spread in mm.

        It corrects the atlas's guess where there is one, and the candidates' mean otherwise. So the less an image looks
        like the landmarks, as on another fetus, the more the guess stands.
        """
        apart = cdist(found.poses[:, :9], found.poses[:, :9])
        closeness = np.exp(-((apart / (_MODE_WIDTH * self.width_mm)) ** 2))
        mode = (belief * (closeness @ belief)).argmax()
        share = belief * closeness[mode]
        mean = share @ found.poses / share.sum()
        if found.guess is None:
            start, offsets = mean, found.poses - mean
        else:
            start, offsets = found.guess, found.poses - self._guesses[found.views]
        keys = self._keys[found.views]
        products = (keys @ keys.T).astype(float)
        squared = np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
        kernel = np.exp(-squared / _KERNEL_WIDTH) + np.diag(_NOISE[self._landmarks.reads] / (closeness[mode] + 1e-9))
        pose = start + np.linalg.solve(kernel, np.exp(-found.distances / _KERNEL_WIDTH)) @ offsets
        pose[9:] = np.clip(pose[9:], found.poses[:, 9:].min(axis=0), found.poses[:, 9:].max(axis=0))
        return pose, float(belief @ np.linalg.norm(found.poses[:, :9] - pose[:9], axis=1))

    def landmarks_of(self, found: Candidates) -> list[int]:
        """The candidates' ids in their order, each once."""
        return list(dict.fromkeys(self._landmarks.views.landmark[found.views].tolist()))

    def nearest_to(self, plane: Numbers, count: int) -> tuple[int, ...]:
        """The ids nearest to a pose, by the distance between the probes and, less, between the corners."""
        return tuple(_nearest(self._places, self._place_keys(plane[None]), count)[1].tolist())
