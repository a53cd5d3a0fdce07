import os
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

torch = pytest.importorskip("torch")

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.io.bundle import open_bundle
from USQualityGuidanceLib.networks import engine, torch_engine
from USQualityGuidanceLib.networks.export import export_onnx
from USQualityGuidanceLib.networks.onnx_engine import OnnxNetwork
from USQualityGuidanceLib.networks.quality_backbone import QualityBackbone
from USQualityGuidanceLib.networks.reconstruction.export import build_network, export_network
from USQualityGuidanceLib.networks.reconstruction.roi import RoiTransformer
from USQualityGuidanceLib.networks.reconstruction.settings import PRESETS, VARIANTS
from USQualityGuidanceLib.networks.torch_engine import TorchNetwork
from USQualityGuidanceLib.networks.winograd import WinogradStack
from USQualityGuidanceLib.picture.finder import RoiFinder
from USQualityGuidanceLib.picture.region import backbone_input, crop_to_image, cut_out
from USQualityGuidanceLib.quality import backbone
from USQualityGuidanceLib.simulation.scan import ScanSettings, simulated_scan

SHIPPED = sorted(resource_path("Models").rglob("*.onnx"))
SHIPPED.remove(IN_8_BITS := resource_path("Models", "backbone", "models", "backbone.onnx"))
FINDER = resource_path("Models", "backbone", "models", "roi.onnx")
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def inputs_for(path):
    ports = onnxruntime.InferenceSession(path).get_inputs()
    return [np.random.default_rng(0).random((2, *port.shape[1:]), np.float32) for port in ports]


def assert_alike(found, expected, share=1e-4):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.asarray(ours), theirs, atol=share * np.abs(theirs).max(), rtol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
def test_both_engines_give_a_shipped_networks_numbers(path, device):
    inputs = inputs_for(path)
    assert_alike(TorchNetwork(path, device)(*inputs), OnnxNetwork(path)(*inputs))


def test_the_8_bit_backbone_sees_what_its_torch_weights_see():
    network, stored = QualityBackbone().eval(), open_bundle("backbone", backbone.TASK).arrays("model")
    network.load_state_dict({name: torch.from_numpy(stored[f"backbone.{name}"]) for name in network.state_dict()})
    pixels = next(simulated_scan(ScanSettings(duration_s=1, motion="wander")).frames()).pixels
    roi = RoiFinder(FINDER)(pixels)
    crop = backbone_input(cut_out(pixels, crop_to_image(roi)), roi.shape)[None, None]
    with torch.no_grad():
        expected = network(torch.from_numpy(crop)).coarse.numpy()
    found = OnnxNetwork(IN_8_BITS)(crop)[-1] + stored["late.mean"][:, None, None]
    assert np.linalg.norm(found - expected) < 0.15 * np.linalg.norm(expected)


@pytest.mark.parametrize("shape", [(9, 14), (16, 16), (23, 10)])
def test_winograds_tiles_give_the_numbers_of_plain_convolutions_on_both_engines(shape, tmp_path):
    torch.manual_seed(0)
    convolutions = [torch.nn.Conv2d(*widths, 3, padding=1) for widths in ((3, 128), (128, 16), (16, 8), (8, 8))]
    relu, pool = torch.nn.ReLU(), torch.nn.MaxPool2d(2)
    plain = torch.nn.Sequential(*convolutions[:2], relu, convolutions[2], pool, convolutions[3], pool).half().float()
    images = torch.rand(2, 1, *shape)
    export_onnx(WinogradStack(plain, shape), [images[:1]], ["pixels"], path := tmp_path / "tiled.onnx", fold=False)
    expected = plain(images.expand(-1, 3, -1, -1)).flatten(2).transpose(1, 2).detach().numpy()
    for network in (OnnxNetwork(path), TorchNetwork(path, "cpu")):
        assert_alike(network(images.numpy()), [expected])


@pytest.mark.parametrize("changes", [{}, {"score": "video", "flow": False}, VARIANTS["stae"], VARIANTS["mnad"]])
def test_both_engines_give_the_numbers_of_the_reconstruction_network_that_was_trained(changes, tmp_path):
    settings = PRESETS["reduced"].changed({"size": 32, "widths": "4 4 8 8", "score": "feature+memory", **changes})
    torch.manual_seed(0)
    network = build_network(settings).half().float().eval()
    export_network(network, settings, path := tmp_path / "network.onnx")
    inputs = inputs_for(path)
    expected = OnnxNetwork(path)(*inputs)
    with torch.no_grad():
        assert_alike(network(torch.from_numpy(inputs[0])), expected, share=2e-3)
    for device in DEVICES:
        assert_alike(TorchNetwork(path, device)(*inputs), expected)


def test_both_engines_run_the_spatial_transformer(tmp_path):
    network = RoiTransformer((64, 32), width=0.1)
    torch.nn.init.normal_(network.theta.weight)
    export_onnx(network, [torch.zeros(1, 1, 32, 64)], ["region"], path := tmp_path / "roi.onnx")
    assert_alike(TorchNetwork(path, "cpu")(*inputs_for(path)), OnnxNetwork(path)(*inputs_for(path)))


@pytest.mark.skipif(engine.gpu_is_possible(), reason="this computer may have a GPU")
def test_a_computer_without_a_gpu_never_imports_torch_to_score():
    code = (
        "import sys, numpy, USQualityGuidanceLib as usqg;"
        "image = numpy.random.default_rng(0).integers(255, size=(96, 128), dtype='uint8');"
        "usqg.score(image); usqg.locate(image);"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], env=os.environ | {engine.VARIABLE: ""}).returncode == 0


@pytest.fixture
def devices_used(monkeypatch):
    """A computer that says it has CUDA, where the torch engine runs on the CPU in its place."""
    used = []
    monkeypatch.delenv(engine.VARIABLE, raising=False)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(engine, "gpu_is_possible", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch_engine, "TorchNetwork", lambda path, on: used.append(on) or TorchNetwork(path, "cpu"))
    return used


def test_a_gpu_is_used_without_being_asked_for_unless_the_user_says_otherwise(devices_used, monkeypatch, caplog):
    inputs = inputs_for(FINDER)
    assert_alike(engine.load_network(FINDER)(*inputs), TorchNetwork(FINDER, "cpu")(*inputs), share=0)
    assert devices_used == ["cuda"] and not caplog.text
    monkeypatch.setenv(engine.VARIABLE, "ONNX")
    assert isinstance(engine.load_network(FINDER), OnnxNetwork)
    monkeypatch.setenv(engine.VARIABLE, "gpu")
    with pytest.raises(UsageError, match="auto, onnx or torch"):
        engine.load_network(FINDER)


def test_macos_uses_torch_only_in_a_process_that_will_never_load_faiss(devices_used, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(engine, "_faiss_may_load", True)
    monkeypatch.delitem(sys.modules, "faiss", raising=False)
    engine.load_network(FINDER)
    assert devices_used == []
    engine.promise_no_faiss()
    engine.load_network(FINDER)
    monkeypatch.setitem(sys.modules, "faiss", None)
    engine.load_network(FINDER)
    assert devices_used == ["mps"]


def clashing_with_numpy(*_):
    raise RuntimeError("Numpy is not available")


@pytest.mark.parametrize(
    ("broken", "advice"),
    [(clashing_with_numpy, "install torch 2.6 or newer"), (lambda x: [np.zeros_like(x)], "numbers differ")],
)
def test_a_torch_that_fails_or_disagrees_gives_way_to_the_cpu_and_says_why(
    broken, advice, devices_used, monkeypatch, caplog
):
    monkeypatch.setattr(torch_engine, "TorchNetwork", lambda *_: broken)
    network, inputs = engine.load_network(FINDER), inputs_for(FINDER)
    for _ in range(2):
        assert_alike(network(*inputs), OnnxNetwork(FINDER)(*inputs))
    assert len(caplog.records) == 1 and advice in caplog.text
