"""A picture of where a set's landmarks are, and where they are sparse."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from USQualityGuidanceLib.core.geometry import Numbers
from USQualityGuidanceLib.guidance.landmarks import LandmarkSet
from USQualityGuidanceLib.guidance.planes import plane_of, top_centre

_SIDE, _MARGIN = 420, 40
_WIDEST_GAP_MM = 20.0
_INK, _BEAM, _TARGET = (30, 30, 30), (228, 228, 228), (0, 94, 213)


def gaps_mm(landmarks: LandmarkSet) -> Numbers:
    """The distance from each landmark's corners to those of the nearest other; 0 for a lone landmark."""
    points = landmarks.planes.reshape(-1, 9)
    return KDTree(points).query(points, [min(2, len(points))])[0][:, 0]


def coverage_picture(landmarks: LandmarkSet) -> NDArray[np.uint8]:
    """BGR: the probe positions and their beams from three sides, coloured by the gap to the next landmark."""
    probes, centres, gaps = landmarks.positions_mm, landmarks.planes[:, 0], gaps_mm(landmarks)
    low, high = np.minimum(probes, centres).min(axis=0), np.maximum(probes, centres).max(axis=0)
    scale = (_SIDE - 2 * _MARGIN) / max((high - low).max(), 40.0)
    ramp = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_VIRIDIS)
    colours = ramp[0, np.minimum(gaps * 255 / _WIDEST_GAP_MM, 255).astype(int)].tolist()
    picture = np.full((_SIDE + 60, 3 * _SIDE, 3), 255, np.uint8)

    def write(text: str, x: int, y: int, colour: tuple[int, int, int] = _INK) -> None:
        cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA)

    def project(points_mm: Numbers, panel: int, axes: list[int]) -> list[list[int]]:
        flat = (points_mm - (low + high) / 2)[:, axes] * (scale, -scale) + ((panel + 0.5) * _SIDE, _SIDE / 2)
        return np.rint(flat).astype(int).tolist()

    for panel, axes in enumerate(([0, 1], [0, 2], [1, 2])):
        tops = project(probes, panel, axes)
        for top, centre in zip(tops, project(centres, panel, axes), strict=True):
            cv2.line(picture, top, centre, _BEAM)
        for number in gaps.argsort():
            cv2.circle(picture, tops[number], 2, colours[number], -1, cv2.LINE_AA)
        for number, target in enumerate(landmarks.targets.values(), 1):
            ((x, y),) = project(top_centre(plane_of(target.image_to_model, target.shape))[None], panel, axes)
            cv2.circle(picture, (x, y), 4, _TARGET, -1, cv2.LINE_AA)
            write(str(number), x + 6, y + 4, _TARGET)
        write(f"{'xyz'[axes[0]]} to the right, {'xyz'[axes[1]]} up", panel * _SIDE + _MARGIN, 22)
    picture[_SIDE : _SIDE + 12, _MARGIN : _MARGIN + 256] = ramp
    write(f"gap to the next landmark, 0 to {_WIDEST_GAP_MM:.0f} mm (median {np.median(gaps):.1f})", 310, _SIDE + 11)
    cv2.line(picture, (2 * _SIDE + 70, _SIDE + 6), (2 * _SIDE + 70 + round(20 * scale), _SIDE + 6), _INK, 2)
    write("20 mm", 2 * _SIDE + 10, _SIDE + 11)
    names = "".join(f"   {number} {name}" for number, name in enumerate(landmarks.targets, 1))
    write(f"{len(landmarks)} {'simulated ' * landmarks.simulated}landmarks{names}", _MARGIN, _SIDE + 42)
    return picture
