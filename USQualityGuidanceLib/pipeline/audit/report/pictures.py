"""Frames for the report."""

from contextlib import suppress

import numpy as np
from PIL import Image

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.io.audit_record import AuditedFile
from USQualityGuidanceLib.io.pages import html
from USQualityGuidanceLib.io.readers import open_recording


def frame_picture(file: AuditedFile, index: int, *, width: int) -> html.Markup:
    """Empty if the file can no longer be read."""
    with suppress(InputError):
        for frame in open_recording(file.path, fps=file.fps).frames(index, index + 1):
            picture = Image.fromarray(frame.pixels)
            if frame.stated.pixel_aspect != 1:
                picture = picture.resize((round(picture.width * frame.stated.pixel_aspect), picture.height))
            return html.picture(np.asarray(picture), f"frame {frame.index}", width=width)
    return html.Markup()
