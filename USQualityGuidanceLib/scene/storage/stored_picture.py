"""What is stated of a recording's picture, and where it was found, as kept in the recording's record."""

from dataclasses import asdict
from typing import Any

from USQualityGuidanceLib.core.layout import Box, Layout, Stated
from USQualityGuidanceLib.scene.storage.settings import read_value, write_value


def store_stated(record: Any, stated: Stated) -> None:
    write_value(record, "stated", asdict(stated))


def load_stated(record: Any) -> Stated:
    stored = read_value(record, "stated", {})
    region, crop = (Box(*stored[name]) if stored.get(name) else None for name in ("region", "crop"))
    return Stated(region, stored.get("pixel_aspect", 1.0), crop, stored.get("flip"))


def store_layout(record: Any, layout: Layout) -> None:
    write_value(record, "layout", asdict(layout))


def load_layout(record: Any) -> Layout | None:
    """That of the first scan in a file that the panel opened."""
    stored = read_value(record, "layout")
    if stored is None:
        return None
    return Layout(**stored | {"frame_shape": tuple(stored["frame_shape"]), "box": Box(*stored["box"])})
