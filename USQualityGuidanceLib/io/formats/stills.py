"""Picture files. A TIFF of several pages, or an animated PNG, is a stack without timing."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import Stated, stated_aspect
from USQualityGuidanceLib.io.formats.jpeg import has_hole
from USQualityGuidanceLib.io.pixels import Pixels, Window, check_size, frame_of, window_of
from USQualityGuidanceLib.io.recording import Recording, RecordingInfo
from USQualityGuidanceLib.io.timing import make_timeline

_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP", "JPEG2000")
_SIDEWAYS = (5, 6, 7, 8)


class StillRecording(Recording):
    def __init__(self, path: Path, fps: float | None) -> None:
        self._path = path
        with self._opened() as image:
            width, height = image.size
            check_size(path, width, height, 1)
            # The further pictures of a JPEG are previews.
            count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
            check_size(path, width, height, count)
            across, down = map(float, image.info.get("dpi") or image.info.get("aspect") or (1, 1))
            if "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS:
                width, height, across, down = height, width, down, across
        self._stated = Stated(pixel_aspect=stated_aspect(down, across))
        self._timeline = make_timeline(count, None, fps)
        self.info = RecordingInfo(
            str(path), count, width, height, self._timeline.duration_s, problems=self._timeline.problems
        )

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        times_s = self._timeline.between(start, stop)
        for pixels, (index, time_s) in zip(self._pages(list(times_s)), times_s.items(), strict=True):
            yield frame_of(index, time_s, pixels, lambda: self._window, stated=self._stated)

    @cached_property
    def _window(self) -> Window:
        return window_of(self._pages(self._timeline.indices.tolist()))

    def _pages(self, indices: list[int]) -> Iterator[Pixels]:
        with self._opened() as image:
            if image.format in ("JPEG", "MPO") and has_hole(self._path.read_bytes()):
                raise InputError(self._path, "is damaged: part of it is zeroed")
            for index in indices:
                image.seek(index)
                check_size(self._path, *image.size, 1)
                page = ImageOps.exif_transpose(image)
                yield np.array(page if page.mode in ("L", "RGB", "F") or page.mode[0] == "I" else page.convert("RGBA"))

    @contextmanager
    def _opened(self) -> Iterator[Image.Image]:
        try:
            with warnings.catch_warnings(action="ignore"):  # Of large sizes, which check_size refuses.
                image = Image.open(self._path, formats=_FORMATS)
            with image:
                yield image
        except UnidentifiedImageError:
            raise InputError(self._path, "is not a picture, or its header is damaged") from None
        except (OSError, ValueError, TypeError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
            raise InputError(self._path, f"cannot be decoded: {error}") from error
