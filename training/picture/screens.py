"""Generated screens: a scan among a scanner's controls and thumbnails, or a screen that shows none."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from USQualityGuidanceLib.core.layout import Box
from USQualityGuidanceLib.picture.survey import Content, ProbeSide
from USQualityGuidanceTraining.picture import drawing, modes
from USQualityGuidanceTraining.picture.drawing import BLACK, Canvas, log_uniform, pick, random_box
from USQualityGuidanceTraining.picture.scans import Scans

_ASPECTS = (
    4 / 3,
    4 / 3,
    5 / 4,
    16 / 10,
    16 / 10,
    16 / 9,
    16 / 9,
    16 / 9,
    1.0,
    9 / 16,
    9 / 16,
    9 / 19.5,
    3 / 4,
    19.5 / 9,
)
_THINNEST_STRIP = 8


@dataclass(frozen=True, eq=False)
class Screen:
    pixels: Canvas
    box: Box
    """The live picture's rectangle."""
    content: Content = Content.SCAN
    side: ProbeSide = ProbeSide.TOP
    flow: bool = False
    needs_motion: bool = False
    """Whether only what moves tells the live picture from one beside it."""


class ScreenMaker:
    """`pixel_count` is the size of the screens, whatever their proportions."""

    def __init__(self, scans: Scans, pixel_count: int = 400 * 280) -> None:
        self._scans, self._pixel_count = scans, pixel_count

    def any(self, rng: Generator) -> Screen:
        tint = modes.random_tint(rng)
        content = Content(rng.choice(4, p=(0.74, 0.12, 0.06, 0.08)))
        if content is Content.MENU:
            return self.menu(rng, tint)
        picture = self._picture(rng, content, tint)
        return picture if rng.random() < 0.33 else self.around(rng, picture, tint)

    def _picture(self, rng: Generator, content: Content, tint: Canvas) -> Screen:
        """A scanner's image area alone."""
        side, flow = ProbeSide.TOP, False
        if content is Content.TRACE:
            pixels = self.trace(rng, tint)
        elif content is Content.LIFTED_PROBE:
            pixels = modes.tinted(self._scans.lifted(rng), tint)
        else:
            scan = self._scans.any(rng)
            pixels = modes.tinted(scan.pixels, tint)
            if flow := rng.random() < 0.15:
                modes.add_flow(rng, pixels)
            if scan.shows_top:
                side = ProbeSide(rng.choice(4, p=(0.6, 0.3, 0.05, 0.05)))
            pixels = np.ascontiguousarray(np.rot90(pixels, (0, 2, 1, 3)[side]))
        box = Box.whole(pixels.shape)
        if rng.random() < (0.7 if content is Content.LIFTED_PROBE else 0.2):
            edge = Box(pick(rng, (0, box.width - box.width // 8)), 0, box.width // 8, box.height)
            drawing.paragraph(rng, pixels, edge._replace(height=box.height // 3), drawing.ink(rng))
            drawing.scale_bar(rng, pixels, edge._replace(left=pick(rng, (0, box.width - edge.width))))
        for _ in range(pick(rng, (0, 0, 0, 0, 1, 1, 2, 4))):
            drawing.annotate(rng, pixels, box)
        return Screen(pixels, box, content, side, flow)

    def around(self, rng: Generator, picture: Screen, tint: Canvas) -> Screen:
        """The picture on a whole screen, or between plain margins."""
        canvas = self._background(rng, black_share=0.55)
        whole = Box.whole(canvas.shape)
        stretch = 1 if rng.random() < 0.85 else log_uniform(rng, 0.7, 1.4)
        width, height = picture.box.width * stretch, picture.box.height
        scale = min(whole.width / width, whole.height / height) * min(rng.uniform(0.36, 1.1), 1)
        box = random_box(rng, whole, width * scale, height * scale)
        if whole.width < whole.height and height < width and rng.random() < 0.5:  # A phone shows it from edge to edge.
            box = random_box(rng, whole, whole.width, whole.width * height / width)
        elif rng.random() < 0.3:
            box = box._replace(left=(whole.width - box.width) // 2)
        needs_motion = False
        if rng.random() < 0.8:
            area = box
            if rng.random() < 0.55:  # A scanner's or a player's black area is larger than its picture.
                black = self._grown(rng, box).within(whole)
                canvas[black.slices] = BLACK
                area = pick(rng, (box, black, black))
            for strip in _strips_around(area, whole):
                needs_motion |= self._furnish(rng, canvas, strip, box, tint)
        canvas[box.slices] = cv2.resize(picture.pixels, (box.width, box.height), interpolation=cv2.INTER_AREA)
        if rng.random() < 0.15:
            drawing.annotate(rng, canvas, whole)
        return Screen(canvas, box, picture.content, picture.side, picture.flow, needs_motion)

    def menu(self, rng: Generator, tint: Canvas) -> Screen:
        """A patient form, a report, a gallery of earlier captures, a dialog over a scan, or another program."""
        canvas = self._background(rng, black_share=0.3)
        whole = page = Box.whole(canvas.shape)
        if rng.random() < 0.6:
            page = random_box(rng, whole, whole.width * rng.uniform(0.6, 1), whole.height * rng.uniform(0.65, 1))
            for strip in _strips_around(page, whole):
                self._furnish(rng, canvas, strip, page, tint)
            canvas[page.slices] = drawing.panel_colour(rng)
        if rng.random() < 0.15:
            self._thumbnails(rng, canvas, page, min(page.width, page.height * 1.3) / rng.uniform(3.1, 6), tint)
            return Screen(canvas, whole, Content.MENU)
        colour = BLACK if canvas[page.slices].mean() > 140 else drawing.ink(rng)
        is_form = rng.random() < 0.4
        if is_form:
            fields = random_box(rng, page, page.width * rng.uniform(0.5, 0.95), page.height * rng.uniform(0.5, 0.9))
            drawing.form(rng, canvas, fields, colour)
        for _ in range(rng.integers(0, 3) if is_form else rng.integers(1, 9)):
            part = random_box(rng, page, page.width * rng.uniform(0.15, 0.95), page.height * rng.uniform(0.1, 0.95))
            match pick(rng, ("text", "text", "text", "buttons", "buttons", "panel", "chart", "title", "thumbnails")):
                case "text":
                    drawing.paragraph(rng, canvas, part, colour)
                case "buttons":
                    drawing.buttons(rng, canvas, part)
                case "panel":
                    canvas[part.slices] = drawing.panel_colour(rng)
                case "chart":
                    drawing.curve(rng, canvas, part)
                case "title":
                    drawing.annotate(rng, canvas, part)
                case "thumbnails":
                    side = min(whole.width, whole.height) * rng.uniform(0.1, 0.22)
                    self._thumbnails(rng, canvas, part._replace(height=min(part.height, round(side))), side, tint)
        return Screen(canvas, whole, Content.MENU)

    def trace(self, rng: Generator, tint: Canvas) -> Canvas:
        """A spectral trace or M-mode, most often with a smaller B-mode picture above or beside it."""
        canvas = np.zeros((210, round(210 * rng.uniform(1.15, 2)), 3), np.uint8)
        rows, columns = canvas.shape[:2]
        share = pick(rng, (0, rng.uniform(0.25, 0.6), rng.uniform(0.25, 0.6), rng.uniform(0.25, 0.6)))
        if rng.random() < 0.8:
            small, strip = Box.between(0, 0, columns, rows * share), Box.between(0, rows * share, columns, rows)
        else:
            small, strip = Box.between(0, 0, columns * share, rows), Box.between(columns * share, 0, columns, rows)
        strip = random_box(rng, strip, strip.width * rng.uniform(0.85, 1), strip.height * rng.uniform(0.8, 1))
        shape = (strip.height, strip.width)
        still = self._scans.thumbnail(rng)
        echoes = modes.spectral_trace(rng, shape) if rng.random() < 0.55 else modes.m_mode(rng, still, shape)
        canvas[strip.slices] = modes.tinted(echoes, tint if rng.random() < 0.7 else modes.random_tint(rng))
        if small.area:
            width = min(small.width, small.height * 1.4)
            self._capture(rng, canvas, random_box(rng, small, width, width / 1.4), tint)
        return canvas

    def _background(self, rng: Generator, black_share: float) -> Canvas:
        aspect = pick(rng, _ASPECTS)
        shape = round((self._pixel_count / aspect) ** 0.5), round((self._pixel_count * aspect) ** 0.5), 3
        if rng.random() < black_share:
            return np.zeros(shape, np.uint8)
        if rng.random() < 0.2:
            return drawing.photograph(rng, shape)
        return np.full(shape, drawing.panel_colour(rng), np.uint8)

    def _furnish(self, rng: Generator, canvas: Canvas, strip: Box, picture: Box, tint: Canvas) -> bool:
        """Fills a strip beside the picture. Returns whether it now holds a capture about as large as the picture."""
        if rng.random() < 0.3:
            across = rng.uniform(0.4, 1) if strip.width < strip.height else 1
            down = 1 if strip.width < strip.height else rng.uniform(0.4, 1)
            canvas[random_box(rng, strip, strip.width * across, strip.height * down).slices] = drawing.panel_colour(rng)
        for _ in range(rng.integers(0, 4)):
            part = random_box(rng, strip, strip.width * rng.uniform(0.3, 1), strip.height * rng.uniform(0.3, 1))
            match pick(rng, ("text", "text", "text", "buttons", "buttons", "bar", "curve", "mark")):
                case "text":
                    drawing.paragraph(rng, canvas, part, drawing.ink(rng))
                case "buttons":
                    drawing.buttons(rng, canvas, part)
                case "bar":
                    drawing.scale_bar(rng, canvas, part)
                case "curve":
                    drawing.curve(rng, canvas, part)
                case "mark":
                    drawing.annotate(rng, canvas, part)
        room = min(strip.width / picture.width, strip.height / picture.height)
        if room > 0.3 and rng.random() < 0.3:
            scale = min(room, rng.uniform(0.3, 1.2))
            self._capture(rng, canvas, random_box(rng, strip, picture.width * scale, picture.height * scale), tint)
            return scale > 0.75
        if rng.random() < 0.4:
            width = min(
                strip.width / pick(rng, (1, 1, 2)), strip.height * 1.35, picture.width * rng.uniform(0.15, 0.45)
            )
            rack = random_box(rng, strip, min(strip.width, width * pick(rng, (1.1, 2.2, 9))), strip.height)
            self._thumbnails(rng, canvas, rack, width * rng.uniform(0.8, 1), tint)
        return False

    def _thumbnails(self, rng: Generator, canvas: Canvas, rack: Box, width: float, tint: Canvas) -> None:
        width = max(round(width), _THINNEST_STRIP)
        height, gap = round(width * rng.uniform(0.62, 0.85)), int(rng.integers(0, 5))
        tops, lefts = (
            range(rack.top, rack.bottom - height + 1, height + gap),
            range(rack.left, rack.right - width + 1, width + gap),
        )
        cells = [Box(left, top, width, height) for top in tops for left in lefts]
        for cell in cells[: rng.integers(4, 17)]:
            self._capture(rng, canvas, cell, tint)

    def _capture(self, rng: Generator, canvas: Canvas, cell: Box, tint: Canvas) -> None:
        """An earlier picture, which may show flow while the live one does not."""
        size = (cell.width, cell.height)
        grey = cv2.resize(self._scans.thumbnail(rng), size, interpolation=cv2.INTER_LINEAR)
        capture = modes.tinted(cv2.convertScaleAbs(grey, alpha=rng.uniform(0.9, 1.9)), tint)
        if min(size) > 14 and rng.random() < 0.2:
            modes.add_flow(rng, capture)
        canvas[cell.slices] = capture

    @staticmethod
    def _grown(rng: Generator, box: Box) -> Box:
        left, top, right, bottom = rng.uniform(0, pick(rng, (0.15, 0.3, 1.2)), 4) * (*box[2:], *box[2:])
        return Box.between(box.left - left, box.top - top, box.right + right, box.bottom + bottom)


def _strips_around(box: Box, whole: Box) -> list[Box]:
    strips = (
        Box.between(0, 0, whole.width, box.top),
        Box.between(0, box.bottom, whole.width, whole.height),
        Box.between(0, 0, box.left, whole.height),
        Box.between(box.right, 0, whole.width, whole.height),
    )
    return [strip for strip in strips if min(strip.width, strip.height) >= _THINNEST_STRIP]
