"""Measures the picture layer: real heads of unseen patients, presented in many ways, against their clean twins.

python -m USQualityGuidanceTraining.picture.figures DATA [--part validation] [--most N]
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.layout import Box
from USQualityGuidanceLib.core.planes import HEAD_PLANES
from USQualityGuidanceLib.core.types import GreyImage, Matrix
from USQualityGuidanceLib.picture.reader import read_picture
from USQualityGuidanceLib.pipeline.guidance.locating import open_locator
from USQualityGuidanceLib.pipeline.quality.clips import ClipScorer
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceTraining.picture.presentations import PRESENTATIONS, Shown, placed
from USQualityGuidanceTraining.quality.stills import fetal_planes

SAME_PLANE_MM = 3.0
_VOLUSON_IMAGE_AREA = Box(170, 0, 590, 386)


@dataclass(frozen=True, eq=False)
class Answer:
    verdict: tuple[object, ...]
    image_to_model: Matrix | None


class Judge:
    """The default model and landmark set."""

    def __init__(self) -> None:
        self._model, self._locator = QualityModel.load(threads=1), open_locator(threads=1)

    def __call__(self, frame: Frame) -> Answer:
        picture = read_picture(frame)
        (clip,) = ClipScorer(self._model, "").push(picture)
        self._locator.reset()
        return Answer((clip.state, clip.flagged), self._locator.push(picture).image_to_model)


def on_a_real_screen(screens: Sequence[Path], grey: GreyImage, rng: Generator) -> Shown:
    screen = Image.open(screens[int(rng.integers(len(screens)))])
    return placed(grey, np.array(screen.convert("RGB")), _VOLUSON_IMAGE_AREA)


def off_plane_mm(clean: Matrix, other: Matrix | None, shape: tuple[int, ...]) -> tuple[float, float]:
    """How far the other image lies from the clean plane: at its centre, and at most in its middle half.

    Both are infinite where it has no pose, or has its probe on the other side.
    """
    if other is None or clean[:3, 1] @ other[:3, 1] <= 0:
        return np.inf, np.inf
    middle = np.array([(x * shape[1], y * shape[0], 0) for x in (0.25, 0.75) for y in (0.25, 0.75)])
    normal = np.cross(clean[:3, 0], clean[:3, 1])
    apart_mm = (geometry.transform_points(other, middle) - clean[:3, 3]) @ normal / np.linalg.norm(normal)
    return abs(float(apart_mm.mean())), float(np.abs(apart_mm).max())


def agreement(
    judge: Judge, heads: Sequence[tuple[GreyImage, Answer]], present: Callable[[GreyImage, Generator], Shown]
) -> list[float]:
    """The share with their twin's verdict and, of those located when clean, the shares on their twin's plane."""
    rng, verdicts, distances_mm = np.random.default_rng(0), [], []
    for grey, clean in heads:
        shown = present(grey, rng)
        answer = judge(shown.frame())
        verdicts.append(answer.verdict == clean.verdict)
        if clean.image_to_model is not None:
            pose = None if answer.image_to_model is None else answer.image_to_model @ shown.clean_to_frame
            distances_mm.append(off_plane_mm(clean.image_to_model, pose, grey.shape))
    return [float(np.mean(verdicts)), *np.mean(np.array(distances_mm) <= SAME_PLANE_MM, axis=0).tolist()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", default="test", choices=("validation", "test"))
    parser.add_argument("--most", type=int, help="an even sample of this many heads")
    args = parser.parse_args()
    stills = [still for still in fetal_planes(args.data) if still.part == args.part and still.plane in HEAD_PLANES]
    stills = [stills[row] for row in np.linspace(0, len(stills) - 1, args.most or len(stills)).astype(int)]
    judge = Judge()
    heads = [(still.pixels, judge(Frame(0, None, still.pixels))) for still in stills]
    located = sum(answer.image_to_model is not None for _, answer in heads)
    print(f"{len(heads)} heads of {len({still.subject for still in stills})} patients; {located} located when clean\n")
    print("| Presentation | Same verdict | Same plane: centre | Same plane: middle half |\n|---|---|---|---|")
    real = partial(on_a_real_screen, sorted((args.data / "screens").glob("*.png")))
    for name, present in {"a real Voluson's screen": real, **PRESENTATIONS}.items():
        shares = " | ".join(f"{share:.0%}" for share in agreement(judge, heads, present))
        print(f"| {name[0].upper()}{name[1:]} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
