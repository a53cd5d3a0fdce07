"""The trunk and limbs at 24 weeks, in millimetres from the centre of the abdomen, with the head's axes."""

from dataclasses import dataclass

import numpy as np

from USQualityGuidanceLib.core.types import Points
from USQualityGuidanceLib.simulation.solids import (
    BONE,
    FLUID,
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

NECK_MM = (0.0, 2.0, 80.0)
STRUCTURES_MM = {
    "heart": (-4.0, 8.0, 33.0),
    "stomach": (-14.0, 0.0, 0.0),
    "umbilical vein": (0.0, 12.0, 0.0),
    "spine": (0.0, -20.0, 0.0),
    "bladder": (0.0, 14.0, -38.0),
}

_RIB = Tissue(0.62, 0.9, 0.55)
_CARTILAGE = Tissue(0.1)
_VESSEL_WALL = Tissue(0.42, 0.45)


@dataclass(frozen=True, eq=False)
class Limb:
    """Shoulder, elbow, wrist and fingertips; or hip, knee, ankle and toes."""

    root: Points
    joint: Points
    end: Points
    tip: Points
    is_leg: bool


def pose_limbs(rng: np.random.Generator) -> dict[str, Limb]:
    """Curled up, with the hands near the face. The seed turns the bones and leaves their lengths alone."""
    limbs = {}
    for side_name, side in (("right", np.array([1.0, 1, 1])), ("left", np.array([-1.0, 1, 1]))):
        for name, root, directions, lengths_mm in (
            ("arm", (25, 3, 54), [(0.28, 0.55, -0.8), (-0.25, 0.8, 0.6), (-0.35, 0.4, 0.85)], (47, 40, 29)),
            ("leg", (15, 8, -43), [(0.26, 0.9, 0.3), (-0.3, 0.1, -0.95), (-0.05, 0.95, -0.15)], (54, 48, 32)),
        ):
            bones = np.array(directions) + rng.normal(0, 0.07, (3, 3))
            bones *= (np.array(lengths_mm) / np.linalg.norm(bones, axis=1))[:, None]
            root_mm, joint_mm, end_mm, tip_mm = np.cumsum([root, *bones], axis=0) * side
            limbs[f"{side_name} {name}"] = Limb(root_mm, joint_mm, end_mm, tip_mm, name == "leg")
    return limbs


def spine_mm(z_mm: float) -> Points:
    """The middle of the spinal canal at this height."""
    return np.array([0.0, -22.5 + 0.0034 * (z_mm - 10) ** 2, z_mm])


def surface(limbs: dict[str, Limb]) -> list[Bulge]:
    bulges = [
        (rod((0, 2, 82), (0, -1, 60), 15.0, 16.0), 6.0),
        (ellipsoid((0, -1, 36), (27.5, 27, 32)), 8.0),
        (ellipsoid((0, 0.5, -2), (30.5, 30.5, 36)), 6.0),
        (ellipsoid((0, 4, -35), (24, 24, 24)), 7.0),
        (ellipsoid((0, -5, 12), (25, 25.5, 52)), 4.0),
        (rod((-20, 1, 54), (20, 1, 54), 11.0), 7.0),
        (ellipsoid((-10, 4, -48), 14.0), 4.0),
        (ellipsoid((10, 4, -48), 14.0), 3.0),
        (rod((0, 26, -17), (0, 35, -17), 4.5), 3.0),
    ]
    for limb in limbs.values():
        upper, middle, lower = (14.5, 9.5, 5.8) if limb.is_leg else (9.5, 7.3, 5.0)
        bulges += [
            (rod(limb.root, limb.joint, upper, middle), 4.0),
            (rod(limb.joint, limb.end, middle, lower), 2.0),
            *((solid, 2.0) for solid in _palm(limb)),
            *((rod(base, tip, 2.1, 1.8), 0.6) for base, tip in _digits(limb)),
        ]
    return bulges


def _spread(limb: Limb) -> tuple[Points, Points, Points]:
    """From wrist to fingertips, then unit vectors across the hand towards the thumb and out of its palm."""
    along = limb.tip - limb.end
    inward = np.array([-np.sign(limb.root[0]), 0.0, 0.0])
    across = inward if limb.is_leg else np.array([0.0, -1.0, 0.0]) - 0.5 * inward
    across = across - along * (across @ along) / (along @ along)
    across /= np.linalg.norm(across)
    return along, across, np.cross(along, across) / np.linalg.norm(along) * -inward[0] * (-1 if limb.is_leg else 1)


def _palm(limb: Limb) -> list[Solid]:
    along, across, _ = _spread(limb)
    heel, reach = (limb.end - 0.1 * along + (0, 0, -4), 0.78) if limb.is_leg else (limb.end, 0.5)
    return [rod(heel, limb.end + reach * along + k * across, 5.2 if limb.is_leg else 4.0, 3.0) for k in (-4.2, 0, 4.2)]


def _digits(limb: Limb) -> list[tuple[Points, Points]]:
    along, across, out = _spread(limb)
    if limb.is_leg:
        bases = [limb.end + (0.82 + 0.02 * k) * along + 3.2 * k * across for k in range(-2, 3)]
        return [(base, base + 0.17 * along) for base in bases]
    knuckles = [(limb.end + 0.55 * along + 3.7 * k * across, k) for k in (-1.5, -0.5, 0.5, 1.5)]
    fingers = [(base, base + (0.47 - 0.05 * abs(k)) * along + k * across + 4 * out) for base, k in knuckles]
    return [*fingers, (limb.end + 0.2 * along + 4 * across, limb.end + 0.5 * along + 12 * across + 3 * out)]


def parts(limbs: dict[str, Limb], rng: np.random.Generator) -> list[Part]:
    result = [*_abdomen(rng), *_chest(), *_skeleton()]
    for limb in limbs.values():
        result += _limb_bones(limb)
    return result


def _abdomen(rng: np.random.Generator) -> list[Part]:
    stomach, filling = np.array(STRUCTURES_MM["stomach"]), rng.uniform(0.8, 1.2)
    vein = [(0, 33, -17), (0, 22, -6), (0, 15, 0), (0.5, 7, 0), (4, 3, 0), (11, 2, 0.5)]
    loops = rng.uniform((-15, -3, -31), (15, 19, -15), (26, 3))
    result: list[Part] = [
        *walled(ellipsoid((0, 1, -4), (27, 27, 42)), Tissue(0.42), Tissue(0.14), 1.4),
        *(
            part
            for loop in loops
            for part in walled(rod(loop, loop + rng.normal(0, 3, 3), 1.6), Tissue(0.25), Tissue(0.55))
        ),
        (ellipsoid((4, 5, 5), (23, 22, 17)), Tissue(0.34)),
        (ellipsoid((-17, -11, 2), (7, 7, 10)), Tissue(0.3)),
        *walled(
            rod(np.add(stomach, (-1, -4, 2)), np.add(stomach, (2, 5, -2)), 5.0 * filling, 3.8 * filling),
            FLUID,
            _VESSEL_WALL,
        ),
        *walled(union(tube(vein, 1.8), 0.5), FLUID, _VESSEL_WALL, 0.7),
        *walled(rod((9, 12, -9), (13, 20, -11), 1.8, 2.8), FLUID, _VESSEL_WALL),
        *walled(ellipsoid(STRUCTURES_MM["bladder"], np.array([7, 7, 8]) * rng.uniform(0.7, 1.2)), FLUID, _VESSEL_WALL),
        *walled(
            union(tube([np.add(spine_mm(z), (-3.5, 10.5, 0)) for z in (45, 22, 0, -30)], 2.0)), FLUID, _VESSEL_WALL
        ),
        *walled(rod((6, -5, -25), (5, -3, 26), 1.9), FLUID, _VESSEL_WALL, 0.5),
    ]
    for side in (-1, 1):
        result += walled(ellipsoid((13 * side, -13, -19), (6.5, 7, 12)), Tissue(0.27), Tissue(0.5, 0.3))
        result += walled(ellipsoid((11.5 * side, -12, -19), (1.5, 1.8, 3.5)), FLUID, Tissue(0.55))
    return result


def _chest() -> list[Part]:
    heart = np.array(STRUCTURES_MM["heart"])
    apex, right = np.array([-0.707, 0.707, 0.0]), np.array([0.707, 0.707, 0.0])
    dome = ellipsoid((0, 2, 0), (29, 29, 21))
    result: list[Part] = [
        (ellipsoid((0, -1, 30), (23, 22, 30)).without(dome), Tissue(0.47)),
        (dome.shell(1.2).within(ellipsoid((0, -1, 30), (24, 23, 30))), Tissue(0.14)),
        *walled(rod(heart - 4 * apex, heart + 6 * apex, 10.8, 8.5), Tissue(0.33, 0.2), Tissue(0.5, 0.5), 0.7),
        *walled(
            union(
                tube([np.add(heart, (2, 0, 5)), (1, 3, 48), (-2, -3, 51), np.add(spine_mm(45), (-3.5, 10.5, 0))], 2.1)
            ),
            FLUID,
        ),
    ]
    for side in (-1, 1):
        ventricle = rod(heart + 3.5 * apex + 4.5 * side * right, heart + 10 * apex + 2.8 * side * right, 3.4, 1.8)
        result += [(ventricle, FLUID), (ellipsoid(heart - 6 * apex + 4.7 * side * right, (4.4, 4.4, 5.5)), FLUID)]
    return result


def _skeleton() -> list[Part]:
    heights_mm = 4.7 * np.arange(17, -12, -1)
    result: list[Part] = [(solid, Tissue(0.09)) for solid in tube([spine_mm(z) for z in heights_mm[::2]], 2.6)]
    for number, z_mm in enumerate(heights_mm):
        centre, size = spine_mm(z_mm), min(1.0, 0.5 + (28 - number) / 10)
        result.append((ellipsoid(np.add(centre, (0, 4.8 * size, 0)), (3.0 * size, 2.2 * size, 1.5)), BONE))
        for side in (-size, size):
            result.append(
                (rod(np.add(centre, (4.2 * side, 0, 0)), np.add(centre, (2.6 * side, -2.8 * size, 0)), 1.3), BONE)
            )
    for number, z_mm in enumerate(np.linspace(57, 4, 12)):
        radius_mm = 27.5 - 0.0048 * (z_mm - 5) ** 2
        turn = np.linspace(0.35, 2.35 - 0.012 * number**2 / 2, 8)
        centre_y = spine_mm(z_mm)[1] - 2.5 + radius_mm
        arc = np.stack([radius_mm * np.sin(turn), centre_y - radius_mm * np.cos(turn), z_mm - 3.2 * turn], axis=1)
        result += [(solid, _RIB) for side in (-1, 1) for solid in tube(arc * (side, 1, 1), 1.05)]
    for side in (-1, 1):
        result += [
            (rod((3 * side, 12, 58), (21 * side, 5, 60), 1.2), BONE),
            (ellipsoid((16 * side, -16, 49), (6, 1.2, 7)), BONE),
            (ellipsoid((14 * side, -4, -36), (1.5, 7, 6)), BONE),
        ]
    return result


def _limb_bones(limb: Limb) -> list[Part]:
    def shaft(start: Points, end: Points, radius_mm: float) -> list[Part]:
        """Only the middle four fifths has turned to bone, and it flares towards the cartilage."""
        first, middle, last = (start + share * (end - start) for share in (0.13, 0.5, 0.87))
        return [(rod(middle, tip, radius_mm, 1.35 * radius_mm), BONE) for tip in (first, last)]

    size = 1.0 if limb.is_leg else 0.8
    _, across, _ = _spread(limb)
    return [
        (rod(limb.root, limb.joint, 9 * size, 6 * size), Tissue(0.22)),
        *((ellipsoid(centre, 4.5 * size), _CARTILAGE) for centre in (limb.root, limb.joint)),
        *shaft(limb.root, limb.joint, 2.1 * size),
        *shaft(limb.joint + 2.4 * across, limb.end + 2.0 * across, 1.5 * size),
        *shaft(limb.joint - 3.0 * across, limb.end - 2.4 * across, 1.1 * size),
        *((rod(base, tip, 0.7), _RIB) for base, tip in _digits(limb)),
        *((rod((limb.end + base) / 2, base + 0.15 * (limb.end - base), 0.8), _RIB) for base, _ in _digits(limb)),
    ]
