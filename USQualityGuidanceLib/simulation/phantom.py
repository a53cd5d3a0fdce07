"""The procedural fetus in its womb, ready to scan."""

import cv2
import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.types import Floats, GreyImage, Matrix
from USQualityGuidanceLib.simulation import bmode
from USQualityGuidanceLib.simulation.anatomy import DEFAULT_AGE_WEEKS, Fetus
from USQualityGuidanceLib.simulation.grid import Grid, tissue_noise
from USQualityGuidanceLib.simulation.scanner import PLAIN, Look, Shape, display
from USQualityGuidanceLib.simulation.solids import Lattice, ellipsoid, union

_VOXEL_MM = 0.6
_FINEST_STEP_MM = 0.42
_SOFT_TISSUE = 0.3
_POCKETS_MM = (((3, 12, -10), (34, 60, 50)), ((5, 42, -112), (43, 86, 94)))
"""The centre and radii of the sac around the head, and around the body."""

# The echo against the distance outside the sac: fluid, membranes, the womb's muscle, fascia, muscle and fat.
_WALL_MM = (-0.6, 0.4, 1.6, 6.0, 7.2, 8.4, 12.0, 13.2, 14.4, 19.0, 20.5, 22.0, 30.0, 45.0)
_WALL_ECHO = (0.015, 0.55, 0.36, 0.3, 0.62, 0.24, 0.22, 0.62, 0.34, 0.3, 0.55, 0.36, 0.42, 0.36)
_WALL_TABLE = np.interp(np.arange(-2, 50, 0.1), _WALL_MM, _WALL_ECHO).astype(np.float32)


class Phantom:
    def __init__(self, seed: int = 0, age_weeks: float = DEFAULT_AGE_WEEKS) -> None:
        self.fetus = Fetus(seed, age_weeks)
        voxels, lattice = _paint(self.fetus)
        self._tissue = Grid(voxels)
        self._mm_to_index = np.linalg.inv(lattice.index_to_mm)
        rng = np.random.default_rng([seed, 2])
        pockets = [ellipsoid(centre, radii * rng.uniform(0.97, 1.08, 3)) for centre, radii in _POCKETS_MM]
        self._sac = union(pockets, 30.0)
        self._placenta = ellipsoid((62, *rng.uniform((0, -110), (50, -50))), (28, 70, 90))

    def render(
        self, image_to_model: Matrix, shape: Shape, look: Look = PLAIN, rng: np.random.Generator | None = None
    ) -> GreyImage:
        """The B-mode frame at this pose. `rng` draws the frame's own noise; without it there is none."""
        column_mm, row_mm = geometry.pixel_spacing_mm(image_to_model).tolist()
        spacing_mm = (column_mm, row_mm)
        step_mm = max(_FINEST_STEP_MM, 0.85 * min(spacing_mm))
        beams, samples = (max(2, round(length / step_mm)) for length in look.probe.extent_mm(shape, spacing_mm))
        across, down = np.linspace(-1, 1, beams, dtype=np.float32), np.linspace(0, 1, samples, dtype=np.float32)
        x, y = look.probe.pixels(across[None], down[:, None], shape, spacing_mm)

        image_to_solids = geometry.rigid(np.eye(3) / self.fetus.scale) @ image_to_model
        grain, patches = tissue_noise(image_to_model, x, y, 0.6, look.texture_seed + self.fetus.seed)
        # No organ is as regular as its solid: the patches bend its outline and vary its brightness.
        echo, specular, bone, is_fetus = (
            self._tissue.sample(self._mm_to_index @ image_to_solids, x, y, 0.3 * patches) / 255
        )
        strands = np.maximum(patches + 0.35 * grain - 0.7, 0) * np.minimum(4 * echo, 1) * (0.25 + specular)
        echo += (1 - is_fetus) * self._womb(image_to_solids, x, y, patches)
        echo += patches * np.minimum(0.2 * echo, 0.04) + 0.4 * strands * np.maximum(0.55 - echo, 0)
        specular *= np.clip(0.85 + 0.25 * patches + bone, 0, 1)
        lines = bmode.echoes(echo, specular, bone, grain, step_mm)

        beam, depth = look.probe.beams(shape, spacing_mm)
        picture = cv2.remap(lines, (beam + 1) * ((beams - 1) / 2), depth * (samples - 1), cv2.INTER_LINEAR)
        return display(picture, beam, depth, look, rng)

    def _womb(self, image_to_solids: Matrix, x: Floats, y: Floats, patches: Floats) -> Floats:
        point = [a * x + b * y + start for a, b, _, start in image_to_solids[:3].tolist()]
        outside_mm = self._sac.distance(*point)
        outside_mm += patches * np.clip(0.2 + 0.03 * outside_mm, 0.2, 2.0)
        wall = _WALL_TABLE.take(((outside_mm + 2) * 10).astype(np.intp), mode="clip")
        placenta = np.clip(0.5 - np.maximum(self._placenta.distance(*point) + 0.4 * patches, outside_mm), 0, 1)
        return wall + (0.48 - wall) * placenta


def _paint(fetus: Fetus) -> tuple[NDArray[np.uint8], Lattice]:
    """Voxels of (echo, specular, bone, share of the voxel that is fetus)."""
    bulges = fetus.surface()
    lattice = Lattice.around([solid for solid, _ in bulges], _VOXEL_MM)
    distance = lattice.surface(bulges)
    voxels = np.zeros((*lattice.shape, 4), np.uint8)
    near = distance < _VOXEL_MM
    inside, skin = _coverage(distance[near]), _coverage(-distance[near] - 1.0)
    echo = inside * (_SOFT_TISSUE + 0.15 * skin)
    voxels[near] = np.stack([echo, 0.5 * inside * skin, 0 * echo, inside], axis=1) * 255
    for solid, tissue in fetus.parts():
        block, distance = lattice.evaluate(solid, _VOXEL_MM)
        touched = distance < _VOXEL_MM / 2
        old = voxels[block][touched].astype(np.float32)
        new = np.array([tissue.echo, tissue.specular, tissue.bone, 1.0], np.float32) * 255
        voxels[block][touched] = old + (new - old) * _coverage(distance[touched])[:, None] + 0.5
    return voxels, lattice


def _coverage(distance_mm: Floats) -> Floats:
    """The share of each voxel that lies inside a surface."""
    return np.clip(0.5 - distance_mm / _VOXEL_MM, 0, 1)
