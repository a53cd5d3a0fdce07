"""The ways in which users bring a clean picture, for measuring and testing. The network never learns from these."""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import Box, Layout, Stated
from USQualityGuidanceLib.core.types import GreyImage, Matrix
from USQualityGuidanceLib.io.pixels import Pixels, frame_of, window_of

BLUE_MAP = ((0, 0, 0), (20, 80, 170), (110, 190, 245), (255, 255, 255))
AMBER_MAP = ((0, 0, 0), (255, 185, 70))
SEPIA_MAP = ((0, 0, 0), (150, 105, 60), (255, 235, 190))
_FONT = cv2.FONT_HERSHEY_DUPLEX


@dataclass(frozen=True, eq=False)
class Shown:
    pixels: Pixels
    layout: Layout
    """Where the clean picture lies, and which way round."""
    clean_shape: tuple[int, ...]

    def frame(self, index: int = 0, time_s: float | None = None) -> Frame:
        stated = Stated(pixel_aspect=self.layout.pixel_aspect)
        return frame_of(index, time_s, self.pixels, lambda: window_of([self.pixels]), stated=stated)

    @property
    def clean_to_frame(self) -> Matrix:
        scale = np.array(self.layout.shape[::-1]) / self.clean_shape[::-1]
        resize = np.diag([*scale, 1.0, 1.0])
        resize[:2, 3] = (scale - 1) / 2
        return self.layout.picture_to_frame @ resize


def in_place(grey: GreyImage, pixels: Pixels) -> Shown:
    """Other values for the same pixels."""
    return Shown(pixels, Layout.plain(grey.shape), grey.shape)


def placed(grey: GreyImage, screen: Pixels, area: Box) -> Shown:
    """As large as fits `area` of an RGB screen, in its middle."""
    scale = min(area.width / grey.shape[1], area.height / grey.shape[0])
    width, height = int(grey.shape[1] * scale), int(grey.shape[0] * scale)
    box = Box(area.left + (area.width - width) // 2, area.top + (area.height - height) // 2, width, height)
    pixels = screen.copy()
    pixels[area.slices] = 0
    pixels[box.slices] = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)[..., None]
    return Shown(pixels, Layout((screen.shape[0], screen.shape[1]), box), grey.shape)


def monitor_margins(grey: GreyImage, rng: Generator) -> Shown:
    height = int(rng.integers(560, 900))
    return placed(grey, np.zeros((1080, 1920, 3), np.uint8), Box(240, int(rng.integers(1080 - height)), 1440, height))


def phone(grey: GreyImage, rng: Generator) -> Shown:
    screen = np.zeros((1280, 720, 3), np.uint8)
    screen[:70], screen[1150:] = (245, 245, 245), (30, 34, 44)
    cv2.putText(screen, "09:41   Scan 12", (20, 48), _FONT, 1.2, (0, 0, 0), 2)
    for column in range(90, 720, 180):
        cv2.circle(screen, (column, 1215), 40, (40, 140, 250), -1)
    return placed(grey, screen, Box(0, int(rng.integers(90, 560)), 720, 560))


def scanner_screen(grey: GreyImage, rng: Generator) -> Shown:
    """A banner, settings, soft keys, and a rack of earlier captures, one of them with flow."""
    screen = np.full((768, 1280, 3), (24, 30, 42), np.uint8)
    screen[:52] = (20, 60, 120)
    cv2.putText(screen, "OB  2nd trimester   MI 1.0  TIb 0.2   12:04:31", (20, 36), _FONT, 0.9, (255, 255, 255))
    for line, setting in enumerate(("2D", "C5-1", "38 Hz", "Gn 54", "DR 60", "Pers 2", "13 cm")):
        cv2.putText(screen, setting, (14, 110 + 34 * line), _FONT, 0.7, (250, 220, 90))
    for left in range(150, 1000, 140):
        cv2.rectangle(screen, (left, 700), (left + 126, 755), (90, 96, 110), -1)
        cv2.putText(screen, "Freq", (left + 30, 736), _FONT, 0.7, (255, 255, 255))
    for top in range(70, 620, 150):
        screen[top : top + 138, 1080:1270] = cv2.resize(grey[:, ::-1], (190, 138))[..., None]
    cv2.ellipse(screen, (1170, 140), (26, 12), 30, 0, 360, (230, 30, 10), -1)
    return placed(grey, screen, Box(150, 64, int(rng.integers(700, 910)), 620))


def menu(rng: Generator) -> Pixels:
    """A patient form."""
    screen = np.full((768, 1024, 3), rng.choice([25, 70, 215]), np.uint8)
    ink = (0, 0, 0) if screen.mean() > 128 else (235, 235, 235)
    screen[:56] = (30, 70, 140)
    for line, field in enumerate(("Patient ID", "Last name", "First name", "Birth date", "LMP", "Operator", "Exam")):
        top = 110 + 76 * line
        cv2.putText(screen, field, (60, top + 30), _FONT, 0.9, ink)
        cv2.rectangle(screen, (300, top), (int(rng.integers(600, 950)), top + 42), (150, 150, 150), -1)
    return screen


def upside_down(grey: GreyImage, rng: Generator) -> Shown:
    return Shown(grey[::-1], replace(Layout.plain(grey.shape), flip="ud"), grey.shape)


def upside_down_on_a_screen(grey: GreyImage, rng: Generator) -> Shown:
    shown = scanner_screen(np.ascontiguousarray(grey[::-1]), rng)
    return replace(shown, layout=replace(shown.layout, flip="ud"))


def sideways(grey: GreyImage, rng: Generator) -> Shown:
    pixels = np.rot90(grey)
    return Shown(pixels, replace(Layout.plain(pixels.shape), transposed=True, flip="lr"), grey.shape)


def narrow_pixels(grey: GreyImage, rng: Generator) -> Shown:
    width = round(grey.shape[1] / rng.choice([4 / 3, 1.42, 1.55]))
    pixels = cv2.resize(grey, (width, grey.shape[0]), interpolation=cv2.INTER_AREA)
    return Shown(pixels, replace(Layout.plain(pixels.shape), pixel_aspect=grey.shape[1] / width), grey.shape)


def tinted(stops: tuple[tuple[int, int, int], ...]) -> Callable[[GreyImage, Generator], Shown]:
    levels = np.linspace(0, 255, len(stops))
    table = np.rint([np.interp(np.arange(256), levels, channel) for channel in np.transpose(stops)]).astype(np.uint8)
    return lambda grey, rng: in_place(grey, table.T[grey])


def captioned(grey: GreyImage, rng: Generator) -> Shown:
    pixels = np.dstack([grey] * 3)
    colour = [(255, 230, 0), (255, 40, 30), (30, 140, 255), (60, 255, 60)][rng.integers(4)]
    corner = round(0.15 * grey.shape[1]), round(0.9 * grey.shape[0])
    cv2.putText(pixels, "FETAL HEAD 21w", corner, _FONT, grey.shape[1] / 480, colour, max(grey.shape[1] // 160, 1))
    return in_place(grey, pixels)


def limited_range(grey: GreyImage, rng: Generator) -> Shown:
    return in_place(grey, np.rint(16 + grey * (219 / 255)).astype(np.uint8))


def twelve_bits_with_overlay(grey: GreyImage, rng: Generator) -> Shown:
    pixels = np.rint(grey * (4095 / 255)).astype(np.uint16)
    pixels[4:14, 4:44] = 65535
    return in_place(grey, pixels)


def floats_with_a_stray(grey: GreyImage, rng: Generator) -> Shown:
    pixels = grey / np.float32(255)
    pixels[0, 0] = 1.02
    return in_place(grey, pixels)


def grabbed(grey: GreyImage, rng: Generator) -> Shown:
    """A whole screen in limited range, with a grabber's noise, as a JPEG."""
    shown = scanner_screen(grey, rng)
    noisy = 16 + shown.pixels * np.float32(219 / 255) + 1.5 * rng.standard_normal(shown.pixels.shape, np.float32)
    file = io.BytesIO()
    Image.fromarray(np.rint(noisy).clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=80)
    return replace(shown, pixels=np.array(Image.open(file)))


PRESENTATIONS: dict[str, Callable[[GreyImage, Generator], Shown]] = {
    "a scanner's screen": scanner_screen,
    "wide black margins": monitor_margins,
    "a phone's screen": phone,
    "a grabber's noisy JPEG of a screen": grabbed,
    "upside down": upside_down,
    "upside down on a screen": upside_down_on_a_screen,
    "on its side": sideways,
    "non-square pixels": narrow_pixels,
    "a blue tint": tinted(BLUE_MAP),
    "an amber tint": tinted(AMBER_MAP),
    "a sepia tint": tinted(SEPIA_MAP),
    "a large coloured caption": captioned,
    "black stored as 16": limited_range,
    "12 bits with a white overlay": twelve_bits_with_overlay,
    "floats with one pixel at 1.02": floats_with_a_stray,
}
