"""Transformer-VLAD against Zhao et al. (2021), and its training."""

import math
from dataclasses import replace

import nrrd
import numpy as np
import pytest

torch = pytest.importorskip("torch")

from USQualityGuidanceLib.cli.train_guidance import METHODS
from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.guidance.descriptor import GuidanceModel
from USQualityGuidanceLib.networks.aggregation import NetVlad
from USQualityGuidanceLib.networks.transformer_vlad import VARIANTS, Encoder, TransformerVlad, settings_for
from USQualityGuidanceLib.simulation.paths import random_poses
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceTraining.guidance import vlad_slices
from USQualityGuidanceTraining.guidance.bundles import write_vlad
from USQualityGuidanceTraining.guidance.sweeps import TrackedImages
from USQualityGuidanceTraining.guidance.triplets import PairSampler, infonce_loss, mined_loss, triplet_loss
from USQualityGuidanceTraining.guidance.vlad_slices import SHAPE, HeadSlices
from USQualityGuidanceTraining.guidance.vlad_training import as_batch, train_vlad
from USQualityGuidanceTraining.loop import Schedule


def test_the_paper_preset_has_the_published_sizes():
    with torch.device("meta"):
        network = TransformerVlad(settings_for("transformer-vlad", "paper"))
        tokens = network.tokens(network.fixed_features(torch.zeros(2, 1, 274, 400)))
        assert (tokens.shape, network.compress(network.pooling(tokens)).shape) == ((2, 8 * 12, 512), (2, 4096))
    assert network.compress.weight.shape == (4096, 64 * 512)
    assert [encoder.heads for encoder in network.encoders] == [8, 8, 8]
    assert sum(weight.numel() for weight in network.backbone.parameters()) == 14_714_688
    assert set(VARIANTS) < set(METHODS)


def test_position_reaches_the_queries_and_keys_but_not_the_values():
    torch.manual_seed(0)
    encoder, position = Encoder(16, 2, 8), torch.randn(1, 5, 16)
    alike, varied = torch.randn(1, 1, 16).expand(1, 5, 16), torch.randn(1, 5, 16)
    assert torch.allclose(encoder(alike, position), encoder(alike, 0 * position), atol=1e-5)
    assert not torch.allclose(encoder(varied, position), encoder(varied, 0 * position), atol=1e-3)


def test_netvlad_sums_the_residuals_of_each_cluster():
    pooling = NetVlad(2, 2)
    pooling.start_from(torch.eye(2), sharpness=100)
    found = pooling(torch.tensor([[[0.8, 0.6], [0.8, -0.6], [0.6, 0.8]]]))[0]
    by_hand = np.array([-1, 0, 0.6 / math.sqrt(0.4), -0.2 / math.sqrt(0.4)]) / math.sqrt(2)
    assert found.tolist() == pytest.approx(by_hand, abs=1e-5)


def test_both_losses_match_values_worked_by_hand():
    positive, negative = torch.tensor(0.6), torch.tensor(0.8)
    assert triplet_loss(positive, negative).item() == pytest.approx(0.8**0.5 - 0.4**0.5 + 0.3, abs=1e-5)
    assert triplet_loss(torch.tensor(1.0), negative).item() == 0
    assert infonce_loss(positive, negative).item() == pytest.approx(math.log(1 + math.exp(0.4)), abs=1e-5)


def test_triplets_split_at_15_mm_and_the_hard_negative_is_the_most_alike():
    # Only the first two frames are within 15 mm. The third looks like the first, and the fourth like neither.
    positions_mm = torch.tensor([[0.0, 0, 0], [14, 0, 0], [30, 0, 0], [0, 16, 0]])
    descriptors = torch.tensor([[1.0, 0, 0], [0.6, 0.8, 0], [0.8, 0, 0.6], [0, 0, 1]])
    hard, easy = infonce_loss(torch.tensor(0.6), torch.tensor([[0.8, 0.48], [0, 0]])).mean(dim=1).tolist()
    assert mined_loss(descriptors, positions_mm, "infonce", 1).item() == pytest.approx(hard)
    for every in (0, 9):
        assert mined_loss(descriptors, positions_mm, "infonce", every).item() == pytest.approx((hard + easy) / 2)


def test_a_batch_holds_one_subjects_anchors_and_a_positive_for_each():
    rng = np.random.default_rng(0)
    positions, subjects = rng.uniform(0, 50, (300, 3)), rng.integers(2, size=300)
    batches = np.array([PairSampler(positions, subjects).draw(20, rng) for _ in range(10)])
    apart_mm = np.linalg.norm(positions[batches[:, 0]] - positions[batches[:, 1]], axis=2)
    assert 0 < apart_mm.min() < apart_mm.max() <= 15
    assert {tuple(np.unique(subjects[batch])) for batch in batches} == {(0,), (1,)}


@pytest.mark.parametrize(("variant", "loss"), list(zip(VARIANTS, ["triplet", "infonce"] * 3, strict=False)))
def test_each_of_the_papers_methods_trains_and_exports_to_the_same_numbers(tmp_path, variant, loss):
    small = {"input_shape": (32, 64), "clusters": 4, "outputs": 8, "feed_forward": 8, "vit_layers": 1, "vit_width": 64}
    settings, rng = settings_for(variant, "reduced"), np.random.default_rng(0)
    torch.manual_seed(0)
    network = TransformerVlad(replace(settings, encoders=min(settings.encoders, 1), batch=6, **small))
    planes = np.zeros((8, 3, 3))
    planes[:, 0, 0] = 10 * np.arange(8)
    data = TrackedImages(rng.integers(256, size=(8, 32, 64), dtype=np.uint8), planes, np.zeros(8, np.int64))
    before = network.compress.weight.clone()
    train_vlad(network, data, loss, Schedule(2, weight_decay=0))
    assert not torch.equal(network.compress.weight, before)
    network.half().float()  # As the bundle stores it.
    exported = GuidanceModel(write_vlad(network, tmp_path, {"method": variant}), threads=1)
    expected = network(as_batch(data.images[:3])).detach()
    np.testing.assert_allclose(exported.describe(list(data.images[:3])).vectors, expected, atol=0.002)


def test_slices_cut_in_torch_show_what_the_volume_renders_at_their_poses(tmp_path, monkeypatch):
    for name in ("_STRETCH", "_TURN_DEG", "_SHIFT_MM", "_BEND"):
        monkeypatch.setattr(vlad_slices, name, 0.0)
    monkeypatch.setattr(HeadSlices, "_displayed", lambda _, echoes: echoes)
    i, j, k = np.indices((40, 60, 50))
    header = {"space": "RAS", "space directions": [[0, 3.0, 0], [3.0, 0, 0], [0, 0, 3.0]], "space origin": [5.0, 0, 9]}
    nrrd.write(str(path := tmp_path / "ramps.nrrd"), (1 + i + 2 * j + 1.5 * k).astype(np.uint8), header)
    volume, rng = Volume.load(path), np.random.default_rng(0)
    images, positions_mm = HeadSlices([path], SHAPE, torch.device("cpu"))(3, np.random.default_rng(0))
    poses = random_poses(volume.central_plane(SHAPE), SHAPE, 3, rng)
    middle = (slice(70, 120), slice(100, 150))
    for image, position_mm, pose in zip(images, positions_mm, poses, strict=True):
        np.testing.assert_allclose(255 * image[0][middle], volume.render(pose, SHAPE)[middle], rtol=0.01, atol=1.5)
        np.testing.assert_allclose(position_mm, geometry.probe_position(pose, SHAPE), atol=0.5)
