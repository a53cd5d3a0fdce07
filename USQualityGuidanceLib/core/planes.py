"""The names of planes, and of the criteria that a clip is judged by."""

HEAD_PLANES = ("transventricular", "transthalamic", "transcerebellar")
STANDARD_PLANES = (*HEAD_PLANES, "abdomen", "femur", "thorax")
OTHER = "other"
"""The plane of a view that is none of a protocol's."""
OFF_PLANE = "off_plane"
"""A cross-section of the head that is none of its planes."""
VIEWS = (*HEAD_PLANES, OFF_PLANE, "abdomen", "femur", "thorax", OTHER)
"""What the backbone tells apart. The first four are heads."""
STRUCTURES = ("cavum", "ventricle", "thalami", "cerebellum", "stomach", "heart", "femur")
"""What the backbone finds."""

CRITERIA = {
    "size": "the anatomy is too small in the image",
    "gain": "the image is too dark or too bright",
    "angle": "the anatomy is not level",
    "complete": "part of the anatomy is outside the image",
    "structures": "the plane's structures do not show",
    "shadow": "a shadow hides part of the anatomy",
    "motion": "the probe is not steady",
    "appearance": "it looks unlike the good clips",
}
"""What can stand in `ClipScore.failed`, and what missing each one means."""


def shortfall_in_words(shortfall: float) -> str:
    """For a flagged clip's `ClipScore.shortfall`."""
    if shortfall < 0.3:
        return "a near miss"
    return "clearly short" if shortfall < 1 else "far off"
