"""The papers' full-size models in eager torch, against the same in ONNX Runtime, and against the defaults.

Their weights are random, since speed does not depend on them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from USQualityGuidanceLib.benchmarking.inputs import FPS
from USQualityGuidanceLib.benchmarking.timing import Table, duration, side_by_side
from USQualityGuidanceLib.core.frame import Frame
from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.guidance.confidence import ALL_FAMILIAR
from USQualityGuidanceLib.guidance.descriptor import shrink
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.networks.engine import Network
from USQualityGuidanceLib.networks.export import export_onnx
from USQualityGuidanceLib.networks.onnx_engine import OnnxNetwork
from USQualityGuidanceLib.networks.reconstruction.export import build_network, export_network
from USQualityGuidanceLib.networks.reconstruction.roi import RoiTransformer
from USQualityGuidanceLib.networks.reconstruction.settings import PRESETS
from USQualityGuidanceLib.networks.transformer_vlad import TransformerVlad, settings_for
from USQualityGuidanceLib.picture.finder import RoiFinder
from USQualityGuidanceLib.picture.region import FINDER_SIZE
from USQualityGuidanceLib.pipeline.guidance.locating import open_locator
from USQualityGuidanceLib.quality.clip import CLIP_S, Sample
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.quality.reconstruction_input import InputModule, network_input

_EAGER, _ENGINE = "in eager torch", "in ONNX Runtime"


def _as_exported(network: torch.nn.Module) -> None:
    """An exported file holds half-precision weights, so eager torch gets the same ones."""
    for weight in network.eval().parameters():
        weight.data = weight.data.half().float()


def _compare(
    title: str,
    name: str,
    network: torch.nn.Module,
    engine: Network,
    prepare: Callable[[], Floats],
    default: tuple[str, Callable[[], object]],
    rounds: int,
) -> Table:
    @torch.inference_mode()
    def eager(values: Floats) -> list[Floats]:
        outputs = network(torch.from_numpy(values))
        return [output.numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]

    given = prepare()
    apart = max(
        np.abs(ours - theirs).max() / np.abs(theirs).max()
        for ours, theirs in zip(engine(given), eager(given), strict=True)
    )
    jobs = {_EAGER: lambda: eager(given), _ENGINE: lambda: engine(given), "input": prepare, "default": default[1]}
    taken = side_by_side(jobs, rounds)
    slowest = taken[_EAGER] + taken["input"]
    rows = []
    for way in (_EAGER, _ENGINE):
        alone, whole = taken[way], taken[way] + taken["input"]
        ratios = f"{taken[_EAGER] / alone:.1f}x", f"{slowest / whole:.1f}x"
        rows.append([f"{name} {way}", duration(alone), ratios[0], duration(whole), ratios[1]])
    rows.append([default[0], "", "", duration(taken["default"]), f"{slowest / taken['default']:.0f}x"])
    note = f"ONNX Runtime's outputs differ from eager torch's by at most {apart:.0e} of their largest value."
    return Table(title, ("Model", "Network alone", "Faster by", "In all", "Faster by"), rows, note)


def clip_table(frames: Sequence[Frame], folder: Path, rounds: int) -> Table:
    clip, settings, default = frames[: round(CLIP_S * FPS)], PRESETS["paper"], QualityModel.load()
    torch.manual_seed(0)
    _as_exported(network := build_network(settings))
    export_network(network, settings, folder / "reconstruction.onnx")
    export_onnx(RoiTransformer(FINDER_SIZE), [torch.zeros(1, 1, *FINDER_SIZE[::-1])], ["region"], folder / "roi.onnx")
    cut = InputModule(settings, RoiFinder(folder / "roi.onnx"))

    def prepare() -> Floats:
        pictures = cut([Sample(frame) for frame in clip], CLIP_S)
        assert pictures is not None
        return network_input(pictures.pixels, settings)

    ours = "`memory`, the default", lambda: default.assess([Sample(frame) for frame in clip], CLIP_S)
    title = "A fresh {1}x{0} clip, with its region and gaze".format(*clip[0].pixels.shape)
    engine = OnnxNetwork(folder / "reconstruction.onnx")
    return _compare(title, "`reconstruction`", network, engine, prepare, ours, rounds)


def pose_table(frames: Sequence[Frame], folder: Path, rounds: int) -> Table:
    torch.manual_seed(0)
    _as_exported(network := TransformerVlad(settings_for("transformer-vlad", "paper")))
    network.export(folder / "vlad.onnx")
    shipped = open_locator()
    # The head set would call the phantom unknown, and skip the blending that is to be timed.
    locator, stream = Locator(shipped.landmarks, shipped.model, calibration=ALL_FAMILIAR), enumerate(cycle(frames))

    def prepare() -> Floats:
        return shrink(frames[0].pixels, network.settings.input_shape)[None, None] * np.float32(1 / 255)

    def locate() -> None:
        index, frame = next(stream)
        locator.push(replace(frame, index=index, time_s=index / FPS))

    ours = f"`compact`, the default, with its search of {len(shipped.landmarks):,} landmarks and a tracker", locate
    title = "The pose of a {1}x{0} frame".format(*frames[0].pixels.shape)
    return _compare(title, "`transformer-vlad`", network, OnnxNetwork(folder / "vlad.onnx"), prepare, ours, rounds)
