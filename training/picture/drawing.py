"""What scanners and other programs draw: lettering, panels, buttons, bars and charts. Canvases are RGB bytes."""

import string
from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from USQualityGuidanceLib.core.layout import Box
from USQualityGuidanceLib.core.types import Floats, GreyImage

type Canvas = NDArray[np.uint8]
type Colour = tuple[int, ...]

BLACK: Colour = (0, 0, 0)
_FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSansMono-Bold", "DejaVuSerif-Bold", "STIXGeneral")
_VIVID = ((255, 0, 0), (0, 255, 0), (0, 80, 255), (255, 255, 0), (0, 255, 255), (255, 140, 0), (255, 0, 255))


def pick[T](rng: Generator, options: tuple[T, ...] | list[T]) -> T:
    return options[rng.integers(len(options))]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_noise(rng: Generator, shape: tuple[int, ...], cells_down: float, cells_across: float) -> Floats:
    """Of about unit deviation."""
    coarse = rng.standard_normal((max(round(cells_down), 1), max(round(cells_across), 1)), np.float32)
    return np.asarray(cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC), np.float32)


def as_bytes(values: NDArray[np.floating]) -> NDArray[np.uint8]:
    return (values + 0.5).clip(0, 255).astype(np.uint8)


def vivid(rng: Generator) -> Colour:
    if rng.random() < 0.6:
        return tuple(as_bytes(np.array(pick(rng, _VIVID)) * rng.uniform(0.7, 1) + rng.uniform(0, 50, 3)).tolist())
    return tuple(rng.integers(256, size=3).tolist())


def ink(rng: Generator) -> Colour:
    return vivid(rng) if rng.random() < 0.3 else (int(rng.integers(130, 256)),) * 3


def panel_colour(rng: Generator) -> Colour:
    if rng.random() < 0.15:
        return vivid(rng)
    grey = rng.uniform(5, 80) if rng.random() < 0.75 else rng.uniform(80, 255)
    return tuple(as_bytes(grey * rng.normal(1, pick(rng, (0.0, 0.2)), 3)).tolist())


def random_box(rng: Generator, within: Box, width: float, height: float) -> Box:
    width, height = max(min(round(width), within.width), 1), max(min(round(height), within.height), 1)
    left, top = rng.integers(within.width - width + 1), rng.integers(within.height - height + 1)
    return Box(within.left + int(left), within.top + int(top), width, height)


@cache
def _words() -> list[GreyImage]:
    rng, masks = np.random.default_rng(0), []
    fonts = [ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf"), 40) for name in _FONTS]
    alphabets = (string.ascii_uppercase + " " * 4, string.ascii_lowercase + " " * 5, string.digits + ".:/ cmHz")
    for _ in range(400):
        text = "A" + "".join(rng.choice(list(pick(rng, alphabets)), rng.integers(1, 18)))
        page = Image.new("L", (800, 60))
        ImageDraw.Draw(page).text((4, 4), text, 255, pick(rng, fonts), stroke_width=pick(rng, (0, 0, 0, 1, 2)))
        masks.append(np.array(page.crop(page.getbbox())))
    return masks


def write(rng: Generator, canvas: Canvas, line: Box, colour: Colour) -> None:
    """One line of made-up words, as high as `line` and cut off at its end."""
    line = line.within(Box.whole(canvas.shape))
    word = pick(rng, _words())
    if line.height < 2 or line.width < 2:
        return
    width = max(round(word.shape[1] * line.height / word.shape[0]), 1)
    cover = cv2.resize(word, (width, line.height), interpolation=cv2.INTER_AREA)[:, : line.width]
    blend(canvas[line.top : line.bottom, line.left : line.left + cover.shape[1]], colour, cover / np.float32(255))


def blend(under: Canvas, colour: Colour | Canvas, cover: Floats) -> None:
    under[:] = under + (np.asarray(colour, np.float32) - under) * cover[..., None]


def paragraph(rng: Generator, canvas: Canvas, box: Box, colour: Colour) -> None:
    height = round(max(canvas.shape) * rng.uniform(0.008, 0.025))
    for top in range(box.top, box.bottom - height, round(height * rng.uniform(1.3, 2.6)) + 1)[:14]:
        write(rng, canvas, Box(box.left, top, box.width, height), colour)


def buttons(rng: Generator, canvas: Canvas, box: Box) -> None:
    """A grid of controls, or the cells of a table."""
    face, colour, is_round = panel_colour(rng), ink(rng), rng.random() < 0.25
    thickness, gap = pick(rng, (-1, -1, 1)), int(rng.integers(0, 5))
    height = min(round(max(canvas.shape) * rng.uniform(0.025, 0.08)), box.height)
    width = min(height if is_round else round(height * rng.uniform(1, 5)), box.width)
    tops, lefts = range(box.top, box.bottom - height + 1, height + gap), range(box.left, box.right, width + gap)
    for top in tops[:8]:
        for left in lefts[: min(box.width // (width + gap), 8)]:
            fill = vivid(rng) if rng.random() < 0.05 else face
            if is_round:
                cv2.circle(canvas, (left + width // 2, top + height // 2), height // 2, fill, thickness)
            else:
                cv2.rectangle(canvas, (left, top), (left + width - 1, top + height - 1), fill, thickness)
            if rng.random() < 0.5:
                write(rng, canvas, Box(left + 2, top + height // 3, width - 4, height // 3), colour)


def form(rng: Generator, canvas: Canvas, box: Box, colour: Colour) -> None:
    """Rows of a label and a field, or of a label and its values."""
    height = round(max(canvas.shape) * rng.uniform(0.02, 0.06))
    field, split, ragged = panel_colour(rng), box.left + round(box.width * rng.uniform(0.2, 0.5)), rng.random() < 0.5
    thickness = pick(rng, (-1, -1, 1))
    for top in range(box.top, box.bottom - height, round(height * rng.uniform(1.15, 2.2))):
        write(rng, canvas, Box(box.left, top + height // 5, split - box.left, height * 2 // 3), colour)
        right = split + round((box.right - split) * (rng.uniform(0.4, 1) if ragged else 1))
        cv2.rectangle(canvas, (split, top), (right, top + height), field, thickness)
        if rng.random() < 0.4:
            write(rng, canvas, Box(split + 2, top + height // 5, right - split, height * 2 // 3), colour)


def scale_bar(rng: Generator, canvas: Canvas, within: Box) -> None:
    """The grey map, or the colour map of Doppler, with the ticks of the depth scale."""
    bar = random_box(rng, within, max(canvas.shape) * rng.uniform(0.008, 0.03), within.height * rng.uniform(0.15, 0.6))
    stops = pick(rng, ([(255,) * 3, BLACK], [(255, 255, 0), (255, 0, 0), BLACK, (0, 0, 255), (0, 255, 255)]))
    canvas[bar.slices] = cv2.resize(np.array(stops, np.uint8)[:, None], (bar.width, bar.height))
    column = int(rng.integers(within.left, within.right))
    canvas[within.top : within.bottom : int(rng.integers(5, 30)), column : column + 2] = ink(rng)


def curve(rng: Generator, canvas: Canvas, box: Box) -> None:
    """An ECG, or a growth chart's line."""
    rise = np.cumsum(rng.normal(0, 1, 40)) if rng.random() < 0.5 else (np.arange(40) % 9 == 0) + rng.normal(0, 0.1, 40)
    rows = box.bottom - box.height * (rise - rise.min()) / np.ptp(rise)
    points = np.stack([np.linspace(box.left, box.right, 40), rows], axis=1)
    cv2.polylines(canvas, [points.astype(np.int32)], False, ink(rng))


def photograph(rng: Generator, shape: tuple[int, ...]) -> Canvas:
    """A desktop's wallpaper, or the room around a filmed monitor."""
    cells = rng.uniform(2, 12)
    light = rng.uniform(20, 170) + rng.uniform(5, 50) * smooth_noise(rng, shape, cells, cells)
    return as_bytes(np.dstack([light + rng.uniform(0, 25) * smooth_noise(rng, shape, 3, 3) for _ in range(3)]))


def annotate(rng: Generator, canvas: Canvas, area: Box) -> None:
    """One mark over the picture, none of which is flow: a caption, a banner, callipers, an outline or a logo."""
    colour = vivid(rng) if rng.random() < 0.8 else ink(rng)
    spot = random_box(rng, area, area.width * rng.uniform(0.15, 0.6), area.height * rng.uniform(0.15, 0.6))
    corners = (spot.left, spot.top), (spot.right, spot.bottom)
    match pick(rng, ("caption", "caption", "caption", "banner", "arrow", "outline", "box", "logo")):
        case "caption":
            height = area.height * log_uniform(rng, 0.025, 0.2)
            write(rng, canvas, random_box(rng, area, area.width * rng.uniform(0.3, 1), height), colour)
        case "banner":
            banner = random_box(rng, area, area.width * rng.uniform(0.15, 1), area.height * rng.uniform(0.04, 0.14))
            blend(canvas[banner.slices], colour, np.full((1, 1), rng.uniform(0.5, 1), np.float32))
            write(rng, canvas, Box(banner.left + 2, banner.top + 2, banner.width - 4, banner.height - 4), ink(rng))
        case "arrow":
            cv2.arrowedLine(canvas, *corners, colour, int(rng.integers(1, 4)))
        case "outline":
            centre = spot.left + spot.width // 2, spot.top + spot.height // 2
            radii = spot.width // 2, spot.height // 2
            cv2.ellipse(canvas, centre, radii, rng.uniform(0, 180), 0, 360, colour, int(rng.integers(1, 3)))
        case "box":
            cv2.rectangle(canvas, *corners, colour, 1)
        case "logo":
            side = max(area.height * rng.uniform(0.03, 0.1), 1)
            edge = Box(area.left, pick(rng, (area.top, area.bottom - round(side))), area.width, round(side))
            logo = random_box(rng, edge, side, side)
            if rng.random() < 0.5:
                canvas[logo.slices] = colour
            else:
                cv2.circle(
                    canvas, (logo.left + logo.width // 2, logo.top + logo.height // 2), logo.width // 2, colour, -1
                )
