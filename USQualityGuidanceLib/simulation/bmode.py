"""From tissue to echoes, along the beams. Arrays are (samples along a beam, beams), in displayed brightness."""

import cv2
import numpy as np

from USQualityGuidanceLib.simulation.solids import Field

_BONE_LOSS_PER_MM = 0.26
_TISSUE_LOSS_PER_MM = 0.022
"""At an echo of 1. Fluid loses nothing, so the tissue behind it looks brighter."""
_COMPENSATION_PER_MM = 0.007
"""The machine's gain with depth."""
_BEAM_WIDTH_MM = 0.6
_PULSE_MM = 0.25


def echoes(echo: Field, specular: Field, bone: Field, grain: Field, step_mm: float) -> Field:
    """`echo`, `specular` and `bone` are as in `Tissue`; `grain` is unit noise that stays with the tissue."""
    loss = np.cumsum(bone * _BONE_LOSS_PER_MM + echo * _TISSUE_LOSS_PER_MM - _COMPENSATION_PER_MM, axis=0) * step_mm
    reaching = np.exp(-np.maximum(_blur(loss, 1.2 / step_mm, 0.1), -0.25))
    reflected = _blur(
        echo + 0.75 * specular * _facing(specular, step_mm), _BEAM_WIDTH_MM / step_mm, _PULSE_MM / step_mm
    )
    grain = _blur(grain, _BEAM_WIDTH_MM / step_mm, 0.1)
    # Log compression turns speckle's dark nulls into a long lower tail, and flattens it on strong reflectors.
    speckle = 0.3 * grain - 0.03 * grain * grain
    return (reflected * (1 + speckle * (1 - 0.6 * specular)) + 0.02 * speckle) * reaching + 0.012


def _facing(specular: Field, step_mm: float) -> Field:
    """The squared cosine between the beam and a reflector's normal, from the structure tensor."""
    down, across = (cv2.Sobel(specular, cv2.CV_32F, dx, 1 - dx) ** 2 for dx in (0, 1))
    down, across = (_blur(energy, 0.8 / step_mm, 0.8 / step_mm) for energy in (down, across))
    return down / (down + 2 * across + 1e-3)


def _blur(field: Field, across_px: float, down_px: float) -> Field:
    return cv2.GaussianBlur(field, (0, 0), across_px, sigmaY=down_px)
