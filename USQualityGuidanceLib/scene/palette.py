"""Okabe and Ito's colours, which stay apart under every common colour blindness. Words always go with them."""

from USQualityGuidanceLib.core.planes import shortfall_in_words
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State

Colour = tuple[int, int, int]

BLUE: Colour = (0, 114, 178)
ORANGE: Colour = (230, 159, 0)
SKY: Colour = (86, 180, 233)
PURPLE: Colour = (204, 121, 167)
GREEN: Colour = (0, 158, 115)
YELLOW: Colour = (240, 228, 66)
GREY: Colour = (96, 101, 108)
BLACK: Colour = (0, 0, 0)
WHITE: Colour = (255, 255, 255)


def unit(colour: Colour) -> tuple[float, float, float]:
    """From 0-255 to VTK's 0-1."""
    return colour[0] / 255, colour[1] / 255, colour[2] / 255


def ink_on(background: Colour) -> Colour:
    return BLACK if sum(background) > 380 else WHITE


def colour_of(clip: ClipScore) -> Colour:
    return GREY if clip.state is not State.OK else ORANGE if clip.flagged else BLUE


def verdict_of(clip: ClipScore) -> str:
    if clip.state is not State.OK:
        return clip.state.replace("_", " ").capitalize()
    return "Flagged" if clip.flagged else "Not flagged"


def plane_of(clip: ClipScore) -> str:
    """Empty for a clip that was not judged as any plane."""
    if clip.state is not State.OK:
        return ""
    return (f"{clip.plane} or {clip.between}" if clip.between else clip.plane).capitalize()


def full_verdict_of(clip: ClipScore) -> str:
    """With how far a flagged clip falls short."""
    return verdict_of(clip) if clip.shortfall is None else f"Flagged: {shortfall_in_words(clip.shortfall)}"
