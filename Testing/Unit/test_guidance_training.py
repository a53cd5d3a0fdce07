import csv
import math
from dataclasses import replace

import numpy as np
import pytest
from support.sweeps import sweep, write_sweep

torch = pytest.importorskip("torch")

from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.cli.train_guidance import METHODS
from USQualityGuidanceLib.core.errors import Cancelled
from USQualityGuidanceLib.guidance import descriptor
from USQualityGuidanceLib.guidance.descriptor import GuidanceModel, shrink
from USQualityGuidanceLib.guidance.storage import load_set
from USQualityGuidanceLib.networks.aggregation import NetVlad
from USQualityGuidanceLib.networks.compact_descriptor import KINDS
from USQualityGuidanceLib.networks.transformer_vlad import VARIANTS, Encoder, TransformerVlad, settings_for
from USQualityGuidanceTraining.guidance.bundles import read_compact, write_vlad
from USQualityGuidanceTraining.guidance.fitting import Job, train_guidance
from USQualityGuidanceTraining.guidance.measures import found_by_rank
from USQualityGuidanceTraining.guidance.muon import orthogonalised
from USQualityGuidanceTraining.guidance.sweeps import find_sweeps, read_sweeps
from USQualityGuidanceTraining.guidance.triplets import TripletSampler, infonce_loss, triplet_loss
from USQualityGuidanceTraining.guidance.vlad_training import as_batch, train_vlad
from USQualityGuidanceTraining.loop import Schedule


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    return write_sweep(tmp_path_factory.mktemp("sweeps") / "sweep.mha", sweep(1, 150, 0.5)[:60])


def test_the_paper_preset_has_the_published_sizes():
    with torch.device("meta"):
        network = TransformerVlad(settings_for("transformer-vlad", "paper"))
        tokens = network.local_features(torch.zeros(2, 1, 274, 400))
        assert (tokens.shape, network.aggregate(tokens).shape) == ((2, 8 * 12, 512), (2, 4096))
    assert network.compress.weight.shape == (4096, 64 * 512)
    assert [encoder.heads for encoder in network.encoders] == [8, 8, 8]
    assert sum(weight.numel() for weight in network.backbone.parameters()) == 14_714_688
    assert set(METHODS) == {"compact", *VARIANTS}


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
    anchor, positive, negative = torch.tensor([[[1.0, 0]], [[0.6, 0.8]], [[0.8, 0.6]]])
    assert triplet_loss(anchor, positive, negative).item() == pytest.approx(0.8**0.5 - 0.4**0.5 + 0.3, abs=1e-5)
    assert triplet_loss(anchor, anchor, negative).item() == 0
    assert infonce_loss(anchor, positive, negative).item() == pytest.approx(math.log(1 + math.exp(0.4)), abs=1e-5)


def test_triplets_split_at_15_mm_within_one_subject():
    rng = np.random.default_rng(0)
    positions, subjects = rng.uniform(0, 50, (300, 3)), rng.integers(2, size=300)
    anchor, positive, negative = TripletSampler(positions, subjects).draw(200, rng)
    near, far = (np.linalg.norm(positions[anchor] - positions[other], axis=1) for other in (positive, negative))
    assert 0 < near.min() < near.max() <= 15 < far.min()
    assert (subjects[anchor] == subjects[[positive, negative]]).all()


def test_a_query_counts_from_its_first_near_landmark_on():
    positions = np.array([[40.0, 0, 0], [14, 0, 0], [16, 0, 0]])
    assert found_by_rank([2, 1, 0], positions, np.zeros(3)).tolist() == [False] + [True] * 19


def test_muon_evens_out_the_singular_values():
    matrix = torch.diag(torch.tensor([5.0, 2, 1])) @ torch.linalg.qr(torch.randn(8, 3))[0].T
    assert torch.linalg.svdvals(orthogonalised(matrix)).tolist() == pytest.approx([1, 1, 1], abs=0.01)


@pytest.mark.parametrize(("variant", "loss"), list(zip(VARIANTS, ["triplet", "infonce"] * 3, strict=False)))
def test_each_of_the_papers_methods_trains_and_exports_to_the_same_numbers(tracked, tmp_path, variant, loss):
    small = {"input_shape": (32, 64), "clusters": 4, "outputs": 8, "feed_forward": 8, "vit_layers": 1, "vit_width": 64}
    settings = settings_for(variant, "reduced")
    torch.manual_seed(0)
    network = TransformerVlad(replace(settings, encoders=min(settings.encoders, 1), **small))
    data, before = read_sweeps(find_sweeps([tracked]), (32, 64)), network.compress.weight.clone()
    features = torch.rand(len(data.images), 2, 512) if settings.frozen_backbone else None
    train_vlad(network, data, loss, Schedule(2), features=features)
    assert not torch.equal(network.compress.weight, before)
    exported = GuidanceModel(write_vlad(network, tmp_path, {"method": variant}), threads=1)
    expected = network(as_batch(data.images[:3])).detach()
    np.testing.assert_allclose(exported.describe(list(data.images[:3])).vectors, expected, atol=0.01)


def test_the_shipped_network_gives_the_same_numbers_in_torch():
    model = GuidanceModel.load(threads=1)
    images = np.array([shrink(frame.pixels, model.input_shape) for frame in sweep(2)[:3]])
    expected, found = read_compact(model.bundle).eval()(as_batch(images)), model.describe(list(images))
    np.testing.assert_allclose(found.vectors, expected.layout.detach(), atol=1e-3)
    np.testing.assert_allclose(found.atlas_planes, expected.planes.detach(), atol=0.3)
    numbers = (descriptor.HEAD, descriptor.PHANTOM, descriptor.MIRRORED_HEAD, descriptor.OTHER)
    assert [KINDS[number] for number in numbers] == ["head", "phantom", "mirrored head", "other"]


def test_a_stopped_adaptation_resumes_to_the_weights_of_an_unbroken_one(tracked, tmp_path, capsys):
    def stop(_, message):
        if message.startswith("step 1"):
            raise Cancelled

    job, steps = Job(schedule=Schedule(2, device="cpu")), []
    with pytest.raises(Cancelled):
        train_guidance(find_sweeps([tracked]), tmp_path / "stopped", job, stop)
    resumed = train_guidance(find_sweeps([tracked]), tmp_path / "stopped", job, lambda _, text: steps.append(text))
    assert [text[:6] for text in steps if text.startswith("step")] == ["step 2"]
    command = ["train", "guidance", tracked, "--out", str(tmp_path / "whole"), "--steps", "2", "--device", "cpu"]
    assert main(command) == 0
    assert GuidanceModel(resumed).stamp == GuidanceModel.load(tmp_path / "whole").stamp != GuidanceModel.load().stamp
    assert main(command) == 2
    assert "holds a guidance model already" in capsys.readouterr().err

    main(["landmarks", tracked, "--model", str(tmp_path / "whole"), "--count", "5", "--out", str(tmp_path / "set")])
    assert load_set(tmp_path / "set").model == str((tmp_path / "whole").resolve())
    assert (
        main(["locate", tracked, "--landmarks", str(tmp_path / "set"), "--model", "compact", "--out", str(tmp_path)])
        == 2
    )


def test_evaluation_reports_both_searches_and_refuses_to_test_on_its_landmarks(tracked, tmp_path):
    queries, out = write_sweep(tmp_path / "queries.mha", sweep(2)), tmp_path / "out"
    assert main(["evaluate", "guidance", tracked, "--queries", tracked, "--out", str(out)]) == 2
    assert main(["evaluate", "guidance", tracked, "--queries", queries, "--count", "30", "--out", str(out)]) == 0
    with open(out / "summary.csv", newline="") as file:
        plain, located = csv.DictReader(file)
    assert (plain["search"], located["search"], located["simulated"]) == ("plain retrieval", "locate", "true")
    assert float(located["median_corner_mm"]) < float(plain["median_corner_mm"])
    assert (out / "recall.png").stat().st_size > 5000
