"""Equations 1 to 12 of Zhao et al. (2023) against values worked by hand, and the full-size shapes."""

import math
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from monai.losses import SSIMLoss
from torch import nn

from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.networks.reconstruction.export import blank_clip, in_two_dimensions
from USQualityGuidanceLib.networks.reconstruction.network import Bidirectional
from USQualityGuidanceLib.networks.reconstruction.parts import Discriminators, KeyQueryMemory, ssim
from USQualityGuidanceLib.networks.reconstruction.roi import RoiTransformer, sample_region
from USQualityGuidanceLib.networks.reconstruction.settings import PRESETS, VARIANTS, Settings
from USQualityGuidanceTraining.loop import Schedule
from USQualityGuidanceTraining.reconstruction import losses
from USQualityGuidanceTraining.reconstruction.clips import Pictures, draw_batch
from USQualityGuidanceTraining.reconstruction.network_training import paper_schedule, train_network
from USQualityGuidanceTraining.reconstruction.recipe import ROWS

TINY = PRESETS["reduced"].changed({"size": 32, "widths": "4 4 4 4", "code": 4, "batch": 2, "median_px": 3})


def two_item_memory(scale=0.0):
    memory = KeyQueryMemory(2, 4, scale)
    memory.keys.data = torch.tensor([[5.0, 0, 0, 0], [0, 2.0, 0, 0]])
    memory.values.data = torch.tensor([[1.0, 0, 0, 0], [0, 10.0, 0, 0]])
    return memory


def test_equations_1_to_3_read_the_memory_by_a_softmax_of_cosines_over_root_c():
    # The cosines are 0.6 and 0.8, and C is 4: the first weight is 1 / (1 + e^0.1).
    query = torch.tensor([[3.0, 4.0, 0, 0]])
    assert two_item_memory().weights(query)[0].tolist() == pytest.approx([0.475021, 0.524979], abs=1e-6)
    assert two_item_memory()(query)[0].tolist() == pytest.approx([0.475021, 5.24979, 0, 0], abs=1e-5)
    assert two_item_memory(scale=10).weights(query)[0, 0].item() == pytest.approx(0.119203, abs=1e-6)


def test_equations_5_and_6_push_generated_to_0_and_real_to_1():
    judges = SimpleNamespace(video=lambda x: x, feature=lambda x: x)
    real, generated, sampled, encoded = (torch.tensor(v) for v in ([0.8, 0.6], [0.2, 0.4], [0.5, 0.5], [1.0, 3.0]))
    terms = losses.discriminator_losses(judges, losses.Contest(real, generated, sampled, encoded))
    assert terms["video discriminator"].item() == pytest.approx(0.1 / 2 + 0.1 / 2)
    assert terms["feature discriminator"].item() == pytest.approx(5 / 2 + 0.25 / 2)


def test_equation_7_halves_only_the_feature_term():
    assert losses.adversarial_loss(torch.tensor([0.5]), torch.tensor([0.2])).item() == pytest.approx(0.125 + 0.64)


def test_equations_8_and_9_average_each_frames_ssim():
    # On 0-1, the first frames have means 0.5 and 0.25, variances 0.25 and 0.0625, and covariance 0.125:
    # (0.25 + 0.01)(0.25 + 0.03) / ((0.3125 + 0.01)(0.3125 + 0.03)) = 0.659085. The second frames are equal.
    first = torch.tensor([[-1.0, 1], [-1, 1]]).expand(1, 1, 2, 2, 2)
    second = first.clone()
    second[0, 0, 0, :, 1] = 0
    assert ssim(first, second, 0, 0.01, 0.03).item() == pytest.approx((0.659085 + 1) / 2, abs=1e-5)
    network = Bidirectional(TINY.changed({"ssim_window": 0}))
    assert network.video_error(first, second).item() == pytest.approx(0.170457, abs=1e-5)


def test_windowed_ssim_equals_monais():
    first, second = torch.rand(2, 3, 1, 1, 24, 24, generator=torch.Generator().manual_seed(0))
    expected = 1 - SSIMLoss(2, k1=math.sqrt(0.01), k2=math.sqrt(0.03))(first[:, 0], second[:, 0])
    assert ssim(2 * first - 1, 2 * second - 1, 11, 0.01, 0.03).mean().item() == pytest.approx(expected.item(), abs=1e-5)


def test_equation_10_adds_the_error_of_the_features_and_of_what_they_read():
    # Swapping 3 and 4 swaps the two weights, which differ by 0.049958: the reads differ by (1 + 10) times that.
    network = Bidirectional(TINY)
    network.memory = two_item_memory()
    features, again = torch.tensor([[3.0, 4, 0, 0]]), torch.tensor([[4.0, 3, 0, 0]])
    assert network.feature_error(features, again, with_memory=False).item() == pytest.approx(0.5)
    assert network.feature_error(features, again).item() == pytest.approx(0.5 + 11 * 0.049958 / 4, abs=1e-5)


def test_equation_12_leaves_out_frames_without_gaze():
    predicted = torch.tensor([0.5, -0.1, 0.9]).reshape(1, 1, 3, 1, 1).requires_grad_()
    recorded = torch.zeros(1, 1, 3, 1, 1)
    loss = losses.gaze_loss(predicted, recorded, torch.tensor([[1.0, 1, 0]]))
    loss.backward()
    assert loss.item() == pytest.approx(0.3)
    assert predicted.grad.flatten().tolist() == [0.5, -0.5, 0]
    assert losses.gaze_loss(predicted, recorded, torch.zeros(1, 3)).item() == 0


def test_equations_4_and_11_weigh_the_terms_1_10_and_10():
    network = Bidirectional(TINY.changed({"memory_size": 0, "gaze_loss": "l1"}))
    for weight in network.parameters():
        weight.data.zero_()  # Every feature is then 0, and every picture mid-grey.
    judges = SimpleNamespace(video=lambda x: torch.tensor([0.2]), feature=lambda x: torch.tensor([0.5]))
    white = torch.ones(1, 1, 4, 32, 32)
    batch = losses.Batch(white, white, -0.3 * white, torch.ones(1, 4))
    terms, _ = losses.generator_losses(network, judges, batch, torch.tensor([[1.0, -2, 0, 3]]))
    expected = {"video": 10 * (1 - 1.01 / 1.26), "feature": 10 * 1.5, "adversarial": 0.765, "gaze": 10 * 0.3}
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected, abs=1e-3)


def test_the_schedule_is_200_epochs_and_falls_to_0_over_the_last_100():
    schedule = paper_schedule(Schedule(), Settings(), clips=300)
    assert (schedule.steps, schedule.betas, schedule.weight_decay) == (200 * 38, (0.5, 0.999), 0)
    assert [schedule.rate_at(done) for done in (0, 0.5, 0.75, 1)] == pytest.approx([2e-4, 2e-4, 1e-4, 0])


def test_the_full_size_networks_have_the_papers_shapes():
    def shapes(stack, values):
        return [tuple((values := layer(values)).shape[1:]) for layer in stack]

    with torch.device("meta"):
        network, judges, clip = Bidirectional(Settings()), Discriminators(Settings()), blank_clip(Settings())
        encoded = shapes(network.encoder, clip)
        assert encoded == [
            *[(32, 8, 128, 128), (64, 8, 64, 64), (128, 8, 32, 32), (256, 8, 16, 16), (256, 8, 8, 8)],
            *[(256, 4, 4, 4), (256, 2, 2, 2), (1024, 1, 1, 1)],
        ]
        assert [layer.conv.kernel_size for layer in network.encoder] == 5 * [(1, 4, 4)] + 3 * [(4, 4, 4)]
        for decoder, length in ((network.decoder, 2048), (network.gaze_decoder, 1024)):
            assert shapes(decoder, torch.zeros(1, length, 1, 1, 1))[:8] == [*encoded[-2::-1], (1, 8, 256, 256)]
        assert network.memory.keys.shape == network.memory.values.shape == (15, 1024)
        patches = [(64, 8, 128, 128), (128, 4, 64, 64), (256, 2, 32, 32), (512, 1, 16, 16), (1, 1, 16, 16)]
        assert shapes(judges.video, clip[:, :1]) == patches
        neurons = [layer.out_features for layer in judges.feature.modules() if isinstance(layer, nn.Linear)]
        assert neurons == [512, 256, 128, 64, 32, 1]
        unit = RoiTransformer((224, 224))
        assert unit.inception(torch.zeros(2, 1, 224, 224)).shape == (2, 1024, 7, 7)
        assert unit(torch.zeros(2, 1, 224, 224)).shape == (2, 2, 3)


def test_the_grid_generator_samples_the_region_that_theta_names():
    frame = torch.arange(32.0).reshape(1, 1, 4, 8)
    top_right = torch.tensor([[[0.25, 0, 0.75], [0, 0.5, -0.5]]])
    torch.testing.assert_close(sample_region(frame, top_right, 2), frame[..., :2, 6:])


@pytest.mark.parametrize("frames", [1, 2, 8])
def test_the_exported_form_gives_the_3d_networks_numbers(frames):
    settings = TINY.changed({"frames": frames, "flow": frames > 1, "widths": "3 4 5 6"})
    torch.manual_seed(0)
    network, clips = Bidirectional(settings), torch.rand(2, *blank_clip(settings).shape[1:])
    for weight in network.parameters():
        nn.init.normal_(weight, std=0.2)
    torch.testing.assert_close(in_two_dimensions(network)(clips), network(clips), atol=2e-4, rtol=1e-3)


def some_clips():
    pixels = np.random.default_rng(0).integers(256, size=(3, 3, 4, 32, 32), dtype=np.uint8)
    return [Pictures(clip, np.array([True, False, True, True]), still=False) for clip in pixels]


@pytest.mark.parametrize("row", ROWS)
def test_every_ablation_and_baseline_trains_all_of_its_weights(row):
    settings = TINY.changed(ROWS[row])
    before, after = (
        train_network(some_clips(), settings, Schedule(steps), None, lambda *_: None)[0] for steps in (1, 2)
    )
    pairs = zip(before.named_parameters(), after.parameters(), strict=True)
    assert [name for (name, old), new in pairs if old.ndim > 1 and torch.equal(old, new)] == []
    assert after(blank_clip(settings))[0].isfinite().all()


@pytest.mark.parametrize("row", ["full", "stae", "mnad"])
def test_each_network_trains_in_mixed_precision(row):
    settings = TINY.changed(ROWS[row])
    network, _ = train_network(some_clips(), settings, Schedule(2, precision="mixed"), None, lambda *_: None)
    assert {values.dtype for values in network.state_dict().values()} <= {torch.float32, torch.int64}
    assert network(blank_clip(settings))[0].isfinite().all()


def test_a_flip_takes_the_flow_and_gaze_along_and_contrast_changes_only_the_video():
    pixels = np.zeros((3, 4, 32, 32), np.uint8)
    pixels[..., 0] = 128
    batch = draw_batch(
        [Pictures(pixels, np.ones(4, bool), False)], TINY.changed({"batch": 16}), np.random.default_rng(0)
    )
    sides = [pictures[:, 0, 0, 0].argmax(dim=1).tolist() for pictures in batch[:3]]
    assert sides[0] == sides[1] == sides[2] and set(sides[0]) == {0, 31}
    assert [len(pictures.amax(dim=(1, 2, 3, 4)).unique()) for pictures in batch[:3]] == [16, 1, 1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"memory": 3}, "no setting memory"),
        ({"flow": "maybe"}, "flow takes"),
        ({"size": 128}, "takes 6 widths"),
        ({"gaze_weight": "nan"}, "0 or more"),
        ({"roi": "skull"}, "one of transformer"),
        ({**VARIANTS["stae"], "flow": True}, "take no flow"),
    ],
)
def test_a_wrong_setting_is_named(changes, message):
    with pytest.raises(UsageError, match=message):
        PRESETS["reduced"].changed(changes)


def test_every_setting_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "reconstruction.md").read_text(encoding="utf-8")
    assert [field.name for field in fields(Settings) if f"`{field.name}`" not in manual] == []
