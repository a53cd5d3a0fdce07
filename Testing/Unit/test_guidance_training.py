import csv
import shutil

import numpy as np
import pytest
from support.sweeps import sweep, write_sweep

torch = pytest.importorskip("torch")

from USQualityGuidanceLib.cli.main import main
from USQualityGuidanceLib.core.errors import Cancelled
from USQualityGuidanceLib.guidance import descriptor
from USQualityGuidanceLib.guidance.descriptor import GuidanceModel, shrink
from USQualityGuidanceLib.networks.compact_descriptor import KINDS
from USQualityGuidanceLib.pipeline.guidance.locating import open_locator
from USQualityGuidanceTraining.guidance.bundles import read_compact
from USQualityGuidanceTraining.guidance.fitting import Job, train_guidance
from USQualityGuidanceTraining.guidance.measures import found_by_rank
from USQualityGuidanceTraining.guidance.muon import orthogonalised
from USQualityGuidanceTraining.guidance.sweeps import find_sweeps
from USQualityGuidanceTraining.guidance.vlad_training import as_batch
from USQualityGuidanceTraining.loop import Schedule


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    return write_sweep(tmp_path_factory.mktemp("sweeps") / "sweep.mha", sweep(1, 150, 0.5)[:60])


def test_a_query_counts_from_its_first_near_landmark_on():
    positions = np.array([[40.0, 0, 0], [14, 0, 0], [16, 0, 0]])
    assert found_by_rank([2, 1, 0], positions, np.zeros(3)).tolist() == [False] + [True] * 19


def test_muon_evens_out_the_singular_values():
    matrix = torch.diag(torch.tensor([5.0, 2, 1])) @ torch.linalg.qr(torch.randn(8, 3))[0].T
    assert torch.linalg.svdvals(orthogonalised(matrix)).tolist() == pytest.approx([1, 1, 1], abs=0.01)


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
    shutil.rmtree(tmp_path / "whole")
    assert open_locator(tmp_path / "set").landmarks.model == "whole"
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
