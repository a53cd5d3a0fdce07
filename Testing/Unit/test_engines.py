import os
import shutil
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import onnxruntime
import pytest

torch = pytest.importorskip("torch")

from safetensors.torch import save_file

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.resources import resource_path
from USQualityGuidanceLib.guidance.descriptor import NETWORK_FILE, GuidanceModel
from USQualityGuidanceLib.io.bundle import open_bundle
from USQualityGuidanceLib.networks import engine, torch_engine, transformer_vlad
from USQualityGuidanceLib.networks.onnx_engine import OnnxNetwork
from USQualityGuidanceLib.networks.quality_backbone import QualityBackbone
from USQualityGuidanceLib.networks.reconstruction.export import build_network, export_network
from USQualityGuidanceLib.networks.reconstruction.settings import PRESETS, VARIANTS
from USQualityGuidanceLib.networks.torch_engine import TorchNetwork, stored_module
from USQualityGuidanceLib.networks.transformer_vlad import TransformerVlad, settings_for
from USQualityGuidanceLib.picture.finder import RoiFinder
from USQualityGuidanceLib.picture.region import backbone_input, crop_to_image, cut_out
from USQualityGuidanceLib.quality import backbone
from USQualityGuidanceLib.simulation.scan import ScanSettings, simulated_scan
from USQualityGuidanceTraining.guidance.bundles import write_vlad

IN_8_BITS = resource_path("Models", "backbone", "models", "backbone.onnx")
FINDER = resource_path("Models", "backbone", "models", "roi.onnx")
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def inputs_for(path):
    ports = onnxruntime.InferenceSession(path).get_inputs()
    return [np.random.default_rng(0).random((2, *port.shape[1:]), np.float32) for port in ports]


def assert_alike(found, expected, share=1e-4):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.asarray(ours), theirs, atol=share * np.abs(theirs).max(), rtol=0)


def write_small_vlad(folder, variant="transformer-vlad"):
    small = {"input_shape": (32, 64), "clusters": 4, "outputs": 8, "feed_forward": 8, "vit_layers": 1, "vit_width": 64}
    settings = replace(settings_for(variant, "paper"), **small)
    torch.manual_seed(0)
    network = TransformerVlad(replace(settings, encoders=min(settings.encoders, 1)))
    return write_vlad(network, folder, {"method": variant})


@pytest.fixture(scope="module")
def vlad(tmp_path_factory):
    return write_small_vlad(tmp_path_factory.mktemp("vlad"), "vit-vlad")


def load(bundle):
    return engine.load_network(bundle.model_path(NETWORK_FILE), 1, bundle.metadata)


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


@pytest.mark.parametrize("device", DEVICES)
def test_the_settings_that_release_0_1_0_stored_build_the_same_vlad_module(device, tmp_path):
    bundle = write_small_vlad(tmp_path)
    stored = {"input_shape": [32, 64], "backbone": "vgg16", "frozen_backbone": True, "encoders": 1, "heads": 8}
    stored |= {"feed_forward": 8, "pooling": "vlad", "clusters": 4, "outputs": 8, "vit_layers": 1, "vit_width": 64}
    module = stored_module({"method": "transformer-vlad", "settings": stored}, bundle.model_path("weights.safetensors"))
    inputs = inputs_for(path := bundle.model_path(NETWORK_FILE))
    assert_alike(TorchNetwork(module, device)(*inputs), OnnxNetwork(path)(*inputs), share=2e-3)


@pytest.mark.parametrize("changes", [{}, {"score": "video", "flow": False}, VARIANTS["stae"], VARIANTS["mnad"]])
def test_both_engines_give_the_numbers_of_the_reconstruction_network_that_was_trained(changes, tmp_path):
    settings = PRESETS["reduced"].changed({"size": 32, "widths": "4 4 8 8", "score": "feature+memory", **changes})
    torch.manual_seed(0)
    network = build_network(settings).half().float().eval()
    export_network(network, settings, path := tmp_path / "network.onnx")
    save_file(network.state_dict(), weights := tmp_path / "weights.safetensors")
    module = stored_module({"method": "reconstruction", "settings": asdict(settings)}, weights)
    inputs = inputs_for(path)
    for device in DEVICES:
        assert_alike(TorchNetwork(module, device)(*inputs), OnnxNetwork(path)(*inputs), share=2e-3)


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
    monkeypatch.setattr(torch_engine, "TorchNetwork", lambda net, on: used.append(on) or TorchNetwork(net, "cpu"))
    return used


def test_a_gpu_is_used_without_being_asked_for_unless_the_user_says_otherwise(vlad, devices_used, monkeypatch, caplog):
    inputs = inputs_for(vlad.model_path(NETWORK_FILE))
    module = stored_module(vlad.metadata, vlad.model_path("weights.safetensors"))
    assert_alike(load(vlad)(*inputs), TorchNetwork(module, "cpu")(*inputs), share=0)
    assert devices_used == ["cuda"]
    assert not caplog.text
    monkeypatch.setenv(engine.VARIABLE, "ONNX")
    assert isinstance(load(vlad), OnnxNetwork)
    monkeypatch.setenv(engine.VARIABLE, "gpu")
    with pytest.raises(UsageError, match="auto, onnx or torch"):
        load(vlad)


def test_a_bundle_without_a_torch_module_stays_on_the_cpu(vlad, devices_used, tmp_path, caplog):
    shutil.copy(vlad.model_path(NETWORK_FILE), tmp_path)
    assert isinstance(engine.load_network(tmp_path / NETWORK_FILE, 1, vlad.metadata), OnnxNetwork)
    GuidanceModel.load()
    assert devices_used == []
    assert not caplog.text
    assert set(engine.TORCH_METHODS) == {"reconstruction", *transformer_vlad.VARIANTS}


def test_macos_uses_torch_only_in_a_process_that_will_never_load_faiss(vlad, devices_used, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(engine, "_faiss_may_load", True)
    monkeypatch.delitem(sys.modules, "faiss", raising=False)
    load(vlad)
    assert devices_used == []
    engine.promise_no_faiss()
    load(vlad)
    monkeypatch.setitem(sys.modules, "faiss", None)
    load(vlad)
    assert devices_used == ["mps"]


def clashing_with_numpy(*_):
    raise RuntimeError("Numpy is not available")


@pytest.mark.parametrize(
    ("broken", "advice"),
    [(clashing_with_numpy, "install torch 2.6 or newer"), (lambda x: [np.zeros_like(x)], "numbers differ")],
)
def test_a_torch_that_fails_or_disagrees_gives_way_to_the_cpu_and_says_why(
    broken, advice, vlad, devices_used, monkeypatch, caplog
):
    monkeypatch.setattr(torch_engine, "TorchNetwork", lambda *_: broken)
    network, inputs = load(vlad), inputs_for(path := vlad.model_path(NETWORK_FILE))
    for _ in range(2):
        assert_alike(network(*inputs), OnnxNetwork(path)(*inputs))
    assert len(caplog.records) == 1 and advice in caplog.text
