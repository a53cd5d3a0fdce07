"""The head at 24 weeks, in millimetres from the centre of the skull: x to the right, y to the face, z to the crown."""

import numpy as np

from USQualityGuidanceLib.core.types import Floats, Points
from USQualityGuidanceLib.simulation.solids import (
    BONE,
    FLUID,
    MEMBRANE,
    Bulge,
    Part,
    Solid,
    Tissue,
    ellipsoid,
    rod,
    tube,
    union,
    walled,
)

SKULL_RADII_MM = (29.5, 37.5, 32.0)
STRUCTURES_MM = {
    "cavum": (0.0, 15.0, 1.0),
    "thalami": (0.0, 0.0, -3.0),
    "right ventricle": (13.0, -16.0, 4.0),
    "left ventricle": (-13.0, -16.0, 4.0),
    "cerebellum": (0.0, -20.0, -16.0),
    "cisterna magna": (0.0, -28.0, -19.0),
    "nose": (0.0, 42.0, -23.0),
}
SKIN_POINTS_MM = {
    "nose": STRUCTURES_MM["nose"],
    "crown": (0.0, 0.0, 33.5),
    "left ear": (-29.0, -1.0, -18.5),
    "right ear": (29.0, -1.0, -18.5),
}

_BRAIN = Tissue(0.16)
_CISTERN = Tissue(0.42, 0.25)
_VAULT = Tissue(0.6, 1.0, 0.42)
_SIDES = (np.array([1.0, 1.0, 1.0]), np.array([-1.0, 1.0, 1.0]))


def _cranium() -> Solid:
    """The skull's outer surface: an egg, narrower at the brow, with the hollow that holds the cerebellum."""
    vault = ellipsoid((0, 0, 0), SKULL_RADII_MM)
    egg = Solid(lambda x, y, z: vault.distance(x * (1 + y / 420), y, z), vault.low_mm - 1, vault.high_mm + 1)
    return union([egg, ellipsoid((0, -14, -14), (21, 21.5, 16))], 2.0)


def surface() -> list[Bulge]:
    bulges = [
        (_cranium().grown(1.5), 1.0),
        (ellipsoid((0, 17, -24), (21, 19, 21)), 5.0),
        (ellipsoid((0, 28, -42), (8, 6.5, 5.5)), 5.0),
        (rod((0, 34.5, -15), (0, 39, -23), 2.0, 3.3), 3.0),
    ]
    for side in _SIDES:
        ear = ellipsoid(side * (28.5, -2, -18), (3, 5.5, 8.5))
        bulges += [
            (ellipsoid(side * (11.5, 25, -31), 9.0), 4.0),
            (ellipsoid(side * (11.5, 29.5, -18), (6.5, 5, 4)), 1.5),
            (ellipsoid(side * (3.2, 37, -24.5), 2.4), 1.2),
            (rod((0, 36.2, -31.3), side * (6, 33.5, -33), 2.1, 1.2), 1.2),
            (rod((0, 34.8, -35.6), side * (5.5, 32.7, -34.6), 2.1, 1.2), 0.8),
            (ear.without(ellipsoid(side * (31.5, -1, -18.5), (2.6, 3.2, 5.5))), 1.5),
        ]
    return bulges


def parts(rng: np.random.Generator, maturity: float) -> list[Part]:
    """`maturity` runs from 0 at 20 weeks to 1 at 28: the fissures deepen, and the brain outgrows its ventricles."""
    cranium = _cranium()
    inside = cranium.grown(-1.5).where(lambda x, y, z: (-21 + 0.42 * y - z) * 0.9)
    falx = inside.within(Solid(lambda x, y, z: np.abs(x) - 0.5, np.array([-1.0, -40, -14]), np.array([1.0, 40, 40])))
    falx = falx.where(lambda x, y, z: -9 - 0.1 * y - z).without(ellipsoid((0, 3, -3), (9, 17, 12)))
    result: list[Part] = [(inside, Tissue(0.05)), *walled(inside.grown(-2.8), _BRAIN, Tissue(0.17, 0.25), 0.7)]
    for side in _SIDES:
        result += _hemisphere(side, rng, maturity)
    result += [
        (falx, Tissue(0.26, 1.0)),
        (ellipsoid((0, 0, -2), (0.6, 10, 8)), Tissue(0.26, 0.8)),
        *walled(_cavum(rng), FLUID, Tissue(0.36, 0.8)),
        *_hindbrain(rng),
        (cranium.grown(-1.0).shell(2.0).where(_vault_outline), _VAULT),
    ]
    for side in _SIDES:
        result += _face(side)
    return result


def _vault_outline(x: Floats, y: Floats, z: Floats) -> Floats:
    """Negative where the vault is bone: not at the base, nor at the coronal and lambdoid sutures."""
    sutures = 0.3 - np.minimum(np.abs(y - 19 + 0.15 * z), np.abs(y + 27 + 0.2 * z))
    return np.maximum(np.maximum(-23 + 0.33 * y - z, -27 - z), sutures)


def _cavum(rng: np.random.Generator) -> Solid:
    x, y, z = STRUCTURES_MM["cavum"]
    return union([ellipsoid((x, y + step, z), (rng.uniform(2.0, 2.5), 3, 4.8)) for step in (-2.0, 2.0)], 2.0)


def _hemisphere(side: Points, rng: np.random.Generator, maturity: float) -> list[Part]:
    def at(*point: float) -> Points:
        return side * point + rng.normal(0, 0.4, 3)

    width = rng.uniform(0.88, 1.12) * (1.15 - 0.3 * maturity)
    atrium = at(13, -13, 4.5)
    ventricle = union(
        [
            rod(at(8, 23, 3), at(5, 15, 5), 1.5 * width, 1.1),
            rod(at(5, 14, 8), at(8, -3, 11), 1.2, 2.2 * width),
            rod(at(8, -3, 11), atrium, 2.2 * width, 3.6 * width),
            rod(atrium, at(10.5, -27, 3.5), 3.9 * width, 2.2 * width),
            rod(atrium, at(17, 0, -10), 2.4 * width, 0.8),
        ],
        2.0,
    )
    insula = ellipsoid(at(28, 7, -2), (6 + 3 * maturity, 9.5, 12)).shell(1.1)
    occipital_fissure = ellipsoid(at(0, -22, 11), (3 + 5 * maturity, 2.5, 7)).shell(0.8)
    return [
        (ellipsoid(at(10, 6, 0), (9, 14, 10)), Tissue(0.24)),
        (insula.where(lambda x, y, z: np.abs(x) - 25.5), Tissue(0.36, 0.6)),
        (occipital_fissure, MEMBRANE),
        (ellipsoid(at(5, -10, -6), (7.5, 5.5, 7)), _CISTERN),
        (rod(at(1, -17, 0), at(8, -10, 0), 1.3), _CISTERN),
        (ellipsoid(at(4, 7, -12), (7, 4, 3)), _CISTERN),
        *walled(ellipsoid(at(3.8, -7.5, -9), (4, 5.5, 6)), Tissue(0.12), _CISTERN),
        *walled(ellipsoid(at(5.5, -1, -3), (5.8, 8.5, 5.5)), Tissue(0.12), Tissue(0.25, 0.15), 0.7),
        *walled(ventricle, FLUID, Tissue(0.28, 0.75)),
        (rod(at(11, -5, 6.5), atrium + np.array([0, 0.5, 0]), 2.0, 3.3 * width), Tissue(0.58)),
    ]


def _hindbrain(rng: np.random.Generator) -> list[Part]:
    centre = np.array(STRUCTURES_MM["cerebellum"])
    lobes = [
        ellipsoid(centre + side * (6.8, 0, 0), np.array([6.2, 5.3, 5.5]) * rng.uniform(0.95, 1.05)) for side in _SIDES
    ]
    return [
        *walled(ellipsoid(np.add(STRUCTURES_MM["cisterna magna"], (0, 2, 0)), (11, 5.8, 5)), FLUID),
        (rod((0, -8, -14), (0, -10, -30), 4.5, 3.0), Tissue(0.14)),
        *walled(union(lobes, 2.0), Tissue(0.19), Tissue(0.55, 0.4), 1.1),
        (ellipsoid(centre, (2.8, 4.3, 5)), Tissue(0.52)),
        (ellipsoid(centre + np.array([0, 5, 0]), (2, 1.2, 2)), FLUID),
    ]


def _face(side: Points) -> list[Part]:
    bones = [
        rod(side * (8, -4, -24), side * (20, -9, -21), 2.0),
        rod(side * (4, 11, -17), side * (20, 17, -13), 1.1),
        rod(side * (0.8, 35, -15), side * (0.8, 37.5, -19.5), 0.8),
        *tube(side * np.array([(0, 32, -29), (7, 28, -29), (11, 17, -29)]), 1.7),
        *tube(side * np.array([(0, 30, -41), (8, 25, -40), (15, 10, -36), (18, 6, -27)]), 1.5),
    ]
    eye = side * (11.5, 26.5, -18.5)
    return [
        *((bone, BONE) for bone in bones),
        *walled(ellipsoid(eye, 5.2), FLUID, Tissue(0.55, 0.6, 0.15), 1.3),
        *walled(ellipsoid(eye + np.array([0, 3, 0]), (1.8, 1.1, 1.8)), FLUID, wall_mm=0.6),
    ]
