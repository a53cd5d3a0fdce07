"""A generated screen as the network sees it, after a grabber or a phone, with the answers it should give."""

import cv2
import numpy as np
from numpy.random import Generator

from USQualityGuidanceLib.core.layout import Box
from USQualityGuidanceLib.core.types import Floats, GreyImage
from USQualityGuidanceLib.picture.survey import SURVEY_SIZE, Content, survey_planes
from USQualityGuidanceTraining.picture.drawing import as_bytes, log_uniform, pick, random_box, smooth_noise
from USQualityGuidanceTraining.picture.screens import Screen


def example(rng: Generator, screen: Screen) -> tuple[GreyImage, Floats]:
    """The planes, and the answers: the picture's left, top, right and bottom (0 to 1), content, side and flow."""
    grey, cr, cb = cv2.split(cv2.cvtColor(screen.pixels, cv2.COLOR_RGB2YCrCb))
    seen = Box.whole(grey.shape)
    if screen.content is Content.SCAN and screen.box.area < 0.7 * seen.area and rng.random() < 0.35:
        seen = _closer(rng, screen.box).within(seen)
    planes = survey_planes(grey, np.stack([cb, cr]), None, seen)
    box = screen.box.within(seen)
    edges = np.array([box.left - seen.left, box.top - seen.top, box.right - seen.left, box.bottom - seen.top])
    edges = edges / (seen.width, seen.height, seen.width, seen.height)
    if rng.random() < 0.04:
        planes[:3] = _filmed(rng, planes[:3])
    planes[:3] = _grabbed(rng, planes[:3])
    if screen.needs_motion or rng.random() < 0.35:
        live = Box.between(*(edges * (*SURVEY_SIZE, *SURVEY_SIZE)))
        planes[3] = _change(rng, planes[0], live, screen)
    return planes, np.array([*edges, screen.content, screen.side, screen.flow], np.float32)


def _closer(rng: Generator, box: Box) -> Box:
    """About where the surveyor takes its second look."""
    left, top, right, bottom = rng.uniform(-0.02, 0.22, 4) * (box.width, box.height, box.width, box.height)
    return Box.between(box.left - left, box.top - top, box.right + right, box.bottom + bottom)


def _filmed(rng: Generator, planes: GreyImage) -> GreyImage:
    """A monitor through a phone's camera: askew, soft, with glare and a colour cast."""
    turn = cv2.getRotationMatrix2D((SURVEY_SIZE[0] / 2, SURVEY_SIZE[1] / 2), rng.uniform(-5, 5), 1)
    moved = np.stack([cv2.warpAffine(plane, turn, SURVEY_SIZE, borderMode=cv2.BORDER_REPLICATE) for plane in planes])
    light = rng.uniform(5, 35) * (1 + 0.5 * smooth_noise(rng, planes.shape[1:], 3, 3))
    cast = rng.normal(0, 5, (2, 1, 1)) + 2 * smooth_noise(rng, planes.shape[1:], 4, 4)
    return as_bytes(moved + np.concatenate([light[None], cast]))


def _grabbed(rng: Generator, planes: GreyImage) -> GreyImage:
    values = planes.astype(np.float32)
    if rng.random() < 0.2:
        black = pick(rng, (16, 16, rng.uniform(2, 35)))
        values[0] = black + values[0] * (pick(rng, (235, 255)) - black) / 255
    if rng.random() < 0.15:
        values[0] = cv2.GaussianBlur(values[0], (0, 0), rng.uniform(0.4, 0.9))
    if rng.random() < 0.4:
        values += rng.uniform(0, 2.5) * rng.standard_normal(values.shape, np.float32)
    return as_bytes(values)


def _change(rng: Generator, grey: GreyImage, live: Box, screen: Screen) -> GreyImage:
    """What differs from a moment earlier: the live picture, a clock or a cursor, noise, or everything."""
    whole = Box.whole(grey.shape)
    shift = np.array([[1, 0, 0], [0, 1, 0]], np.float32)
    shift[:, 2] = rng.normal(0, log_uniform(rng, 0.15, 8), 2)
    moved = cv2.warpAffine(grey, shift, SURVEY_SIZE, borderMode=cv2.BORDER_REPLICATE)
    speckle = grey * rng.uniform(0, 0.06) * rng.standard_normal(grey.shape, np.float32)
    differences = np.abs(moved - speckle - grey)
    change = pick(rng, (0, 0, 1)) * np.abs(rng.standard_normal(grey.shape, np.float32))
    if not screen.needs_motion and rng.random() < 0.15:
        return as_bytes(differences)
    if screen.content is not Content.MENU and (screen.needs_motion or rng.random() < 0.85):
        change[live.slices] += differences[live.slices]
    if rng.random() < 0.4:
        change[random_box(rng, whole, rng.uniform(1, 14), rng.uniform(1, 4)).slices] += rng.uniform(10, 120)
    return as_bytes(change)
