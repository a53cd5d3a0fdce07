"""Simulated pictures to learn from: slices of the real head volumes, the phantom, and things that are no plane."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.planes import HEAD_PLANES, OFF_PLANE, OTHER
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.core.types import Matrix, Points
from USQualityGuidanceLib.picture.finder import RoiFinder
from USQualityGuidanceLib.picture.region import fit_ellipse
from USQualityGuidanceLib.simulation.anatomy import AGES_WEEKS, PLANES, Fetus
from USQualityGuidanceLib.simulation.paths import offset_poses
from USQualityGuidanceLib.simulation.phantom import Phantom
from USQualityGuidanceLib.simulation.scanner import random_look
from USQualityGuidanceTraining.quality import augment
from USQualityGuidanceTraining.quality.head_slices import HeadVolume
from USQualityGuidanceTraining.quality.sources import HEAD_PARTS, Source, make_source
from USQualityGuidanceTraining.quality.stills import Still

SHAPE = (240, 320)
_ON_PLANE_MM, _OFF_PLANE_MM = 2.2, 4.5
"""A slice between the two may be called either."""
_OFF_HEAD_MM = 17.0
_RIM_MM = np.array([[-25, 0], [25, 0], [0, -15], [0, 15]])
_PHANTOM_STRUCTURES = {
    "transventricular": {"cavum": ("cavum", 5.0), "ventricle": ("right ventricle", 6.0)},
    "transthalamic": {"cavum": ("cavum", 5.0), "thalami": ("thalami", 9.0)},
    "transcerebellar": {"cerebellum": ("cerebellum", 10.0)},
    "abdomen": {"stomach": ("stomach", 7.0)},
    "heart": {"heart": ("heart", 13.0)},
}
"""For each part: the phantom's name for it, and its radius in mm."""
_TRUNK_RADII_MM = {"abdomen": 30.5, "heart": 27.5}
_FEMUR_HALF_LENGTH_MM = 22.0


def volume_sources(head: HeadVolume, finder: RoiFinder, count: int, rng: Generator) -> Iterator[Source]:
    """The skull is outlined where `finder` sees it in a plain rendering of the slice."""
    planes = {plane: head.pose(plane, SHAPE) for plane in HEAD_PLANES}
    for _ in range(count):
        pose = _near(head.pose(rng.choice(HEAD_PLANES), SHAPE, rng.uniform(100, 150)), rng)
        views = _head_views({plane: _distance_mm(pose, target) for plane, target in planes.items()})
        skull = finder(head.volume.render(pose, SHAPE))
        outlines = {"skull": skull} if skull and skull.anatomy == "skull" else {}
        # The volumes are paler than scanners' stills. Spanning both keeps the two from being told apart.
        look = replace(random_look(rng, 120.0, linear_share=0.35), gamma=rng.uniform(0.85, 2.0))
        yield make_source(head.volume.render(pose, SHAPE, look, rng), finder, "volume", views, outlines, HEAD_PARTS)


def phantom_sources(seed: int, finder: RoiFinder, count: int, rng: Generator) -> Iterator[Source]:
    phantom = Phantom(seed, rng.uniform(*AGES_WEEKS))
    fetus = phantom.fetus
    for _ in range(count):
        aim = str(rng.choice([*PLANES, *PLANES[:6]]))
        width_mm = fetus.scale * rng.uniform(105, 150)
        pose = _near(fetus.plane(aim, SHAPE, width_mm), rng)
        pixels = phantom.render(pose, SHAPE, random_look(rng, width_mm), rng)
        if aim in HEAD_PLANES:
            yield make_source(pixels, finder, "phantom", *_phantom_head(fetus, pose))
        elif aim in ("spine", "profile"):
            yield make_source(pixels, finder, "phantom", (OTHER,), may_show=("skull",))
        else:
            yield make_source(pixels, finder, "phantom", *_phantom_body(fetus, pose, aim))


def no_plane_sources(stills: Sequence[Still], finder: RoiFinder, count: int, rng: Generator) -> Iterator[Source]:
    """Test objects and menus, patchworks of real tissue, and trunks drawn out as a lengthwise cut shows them."""
    trunks = [still for still in stills if still.plane == "abdomen" and "trunk" in still.outlines]
    for _ in range(count):
        kind = rng.random()
        if kind < 0.3:
            yield make_source(augment.not_anatomy(rng, SHAPE), finder, "not anatomy", (OTHER,))
        elif kind < 0.85 or not trunks:
            scraps = [stills[row].pixels for row in rng.integers(len(stills), size=rng.integers(2, 5))]
            yield make_source(augment.other_tissue(rng, scraps, SHAPE[::-1]), finder, "tissue", (OTHER,))
        else:
            still = trunks[rng.integers(len(trunks))]
            trunk = still.outlines["trunk"]
            size = round(2 * trunk.half_width * rng.uniform(0.6, 0.85)), round(trunk.half_height * rng.uniform(3, 4))
            strip = cv2.getRectSubPix(still.pixels, size, (trunk.centre_x, trunk.centre_y))
            yield make_source(cv2.resize(strip, SHAPE[::-1]), finder, "tissue", (OTHER,))


def _near(target: Matrix, rng: Generator) -> Matrix:
    reach = rng.choice([0.07, 0.07, 0.15, 0.45, 1.0, 2.0])
    return offset_poses(target, SHAPE, rng.normal(0, 1, 6) * (5, 3, 11 * reach, 18 * reach, 18 * reach, 8))


def _distance_mm(pose: Matrix, target: Matrix) -> float:
    """The root mean square height above a slice of four points around the middle of the `target` plane."""
    rim_mm = geometry.image_centre(target, SHAPE) + _RIM_MM @ geometry.image_axes(target)[:, :2].T
    return float(np.sqrt(np.mean(((rim_mm - pose[:3, 3]) @ geometry.image_axes(pose)[:, 2]) ** 2)))


def _head_views(distances_mm: dict[str, float]) -> tuple[str, ...]:
    nearest = min(distances_mm, key=distances_mm.__getitem__)
    if distances_mm[nearest] < _ON_PLANE_MM:
        return (nearest,)
    if distances_mm[nearest] < _OFF_HEAD_MM - 4:
        return (OFF_PLANE, *(plane for plane, distance_mm in distances_mm.items() if distance_mm < _OFF_PLANE_MM))
    return (OFF_PLANE, OTHER) if distances_mm[nearest] < _OFF_HEAD_MM else (OTHER,)


type _Known = tuple[tuple[str, ...], dict[str, Roi], Sequence[str]]
"""A source's views, its outlines, and the parts that it may show."""


def _phantom_head(fetus: Fetus, pose: Matrix) -> _Known:
    views = _head_views({plane: _distance_mm(pose, fetus.plane(plane, SHAPE)) / fetus.scale for plane in HEAD_PLANES})
    outlines = _phantom_structures(fetus, pose, views[0])
    if skull := _ellipsoid_cut(fetus.head_radii_mm, pose):
        outlines["skull"] = skull
    return views, outlines, ("cavum",) if views[0] in HEAD_PLANES else HEAD_PARTS


def _phantom_body(fetus: Fetus, pose: Matrix, aim: str) -> _Known:
    target = fetus.plane(aim, SHAPE)
    view = "thorax" if aim == "heart" else aim
    distance_mm = _distance_mm(pose, target) / fetus.scale
    if distance_mm > (_ON_PLANE_MM if aim == "femur" else _OFF_PLANE_MM):
        # A slice far from one plane of the trunk can be near the other.
        near = [name for name in _TRUNK_RADII_MM if _distance_mm(pose, fetus.plane(name, SHAPE)) < 9 * fetus.scale]
        views = ["thorax" if name == "heart" else name for name in near]
        if aim == "femur" and distance_mm < 7:
            views.append(view)
        return (OTHER, *views), {}, ("trunk", "femur", "stomach", "heart")
    outlines = _phantom_structures(fetus, pose, aim)
    centre_mm = geometry.image_centre(target, SHAPE)
    if aim == "femur":
        bone = _circle(centre_mm, _FEMUR_HALF_LENGTH_MM * fetus.scale, pose)
        across, down, _ = geometry.image_axes(target)[:, 0] @ geometry.image_axes(pose)
        angle_deg = float(np.degrees(np.arctan2(down, across)))
        outlines["femur"] = replace(bone, half_height=bone.half_width / 4, angle_deg=angle_deg)
    else:
        outlines["trunk"] = _circle(centre_mm, _TRUNK_RADII_MM[aim] * fetus.scale, pose)
    return (view,), outlines, ()


def _phantom_structures(fetus: Fetus, pose: Matrix, plane: str) -> dict[str, Roi]:
    return {
        part: _circle(fetus.structures_mm[name], radius_mm * fetus.scale, pose)
        for part, (name, radius_mm) in _PHANTOM_STRUCTURES.get(plane, {}).items()
    }


def _circle(centre_mm: Points, radius_mm: float, pose: Matrix) -> Roi:
    x, y, _ = geometry.transform_points(np.linalg.inv(pose), [centre_mm])[0]
    radius = radius_mm / float(geometry.pixel_spacing_mm(pose)[0])
    return Roi(float(x), float(y), radius, radius)


def _ellipsoid_cut(radii_mm: Points, pose: Matrix) -> Roi | None:
    """Where a slice cuts the ellipsoid around the origin, unless it only grazes it."""
    steps, start = pose[:3, :2] / radii_mm[:, None], pose[:3, 3] / radii_mm
    centre = np.linalg.lstsq(steps, -start)[0]
    left = 1 - np.sum((steps @ centre + start) ** 2)
    if left < 0.25:
        return None
    directions = Roi(0, 0, 1, 1).outline(16)
    return fit_ellipse(centre + directions * np.sqrt(left) / np.linalg.norm(directions @ steps.T, axis=1)[:, None])
