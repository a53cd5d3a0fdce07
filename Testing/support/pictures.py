"""Asymmetric images, and finding things in a rendered view."""

import numpy as np

from USQualityGuidanceLib.core.geometry import rotation_about

ROWS, COLUMNS = 90, 120


def marked_image(level=60):
    """Grey, with a white block in the top left corner."""
    image = np.full((ROWS, COLUMNS), level, np.uint8)
    image[:15, :30] = 255
    return image


def turned_pose(degrees):
    """0.3 mm pixels, far from the origin, turned about an oblique axis. Its third column is zero, as PLUS allows."""
    flat = np.diag([0.3, 0.3, 0.0, 1.0])
    flat[:3, 3] = (40, -70, 15)
    return rotation_about((1, 0.3, 0.2), degrees) @ flat


def centre_of(mask):
    """(x, y) from the top left, as fractions of the view."""
    rows, columns = np.nonzero(mask)
    assert len(rows), "nothing of the kind is in the picture"
    return (columns.mean() + 0.5) / mask.shape[1], (rows.mean() + 0.5) / mask.shape[0]


def white(picture):
    return (picture > 250).all(axis=2)


def warm(picture):
    return picture[..., 0].astype(int) - picture[..., 2] > 100


def coloured(picture, colour):
    return (np.abs(picture.astype(int) - colour) < 6).all(axis=2)
