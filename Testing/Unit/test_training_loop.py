import os
import socket
import subprocess
import sys
import time

import pytest

torch = pytest.importorskip("torch")

from support import toy_training
from support.toy_training import Stopped, stop_at, toy_run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from USQualityGuidanceLib.core.errors import UsageError, UsqgError
from USQualityGuidanceTraining import loop
from USQualityGuidanceTraining.loop import Schedule, curves_folder, train


def same(first, second):
    return all(torch.equal(a, b) for a, b in zip(first, second, strict=True))


def test_a_stopped_run_goes_on_to_the_weights_and_curves_of_an_unbroken_one(tmp_path):
    checkpoint = tmp_path / "run.pt"
    with pytest.raises(Stopped):
        toy_run(Schedule(9), checkpoint, stop_at(4))
    time.sleep(1)  # TensorBoard orders its files by the second in their names.
    messages = []
    resumed = toy_run(Schedule(9), checkpoint, lambda _, message: messages.append(message), first_seed=1)
    assert same(resumed, toy_run(Schedule(9)))
    assert not same(resumed, toy_run(Schedule(9, seed=1)))
    assert messages[0].startswith("step 5,") and messages[-1].endswith("0.0 min left")
    curves = EventAccumulator(str(curves_folder(checkpoint))).Reload()
    assert set(curves.Tags()["scalars"]) == {"size", "fooling", "judging", "loss", "learning rate"}
    assert [point.step for point in curves.Scalars("loss")] == list(range(1, 10))


def test_a_run_that_is_killed_goes_on_from_its_last_timed_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_EVERY_S", -1.0)

    def keep_what_a_kill_would_leave(_, message):
        if message.startswith("step 3,"):
            (tmp_path / "left.pt").write_bytes((tmp_path / "run.pt").read_bytes())

    unbroken = toy_run(Schedule(6), tmp_path / "run.pt", keep_what_a_kill_would_leave)
    assert torch.load(tmp_path / "left.pt")["step"] == 3
    assert same(toy_run(Schedule(6), tmp_path / "left.pt", first_seed=1), unbroken)


def test_a_damaged_checkpoint_is_named_and_kept(tmp_path):
    (tmp_path / "run.pt").write_bytes(b"half a file")
    with pytest.raises(UsageError, match=r"run\.pt: training cannot go on"):
        toy_run(Schedule(2), tmp_path / "run.pt")
    assert (tmp_path / "run.pt").read_bytes() == b"half a file"


def test_mixed_precision_computes_in_16_bits_and_keeps_single_weights():
    line, kinds = torch.nn.Linear(2, 1), []

    def batch_loss(rng):
        kinds.append((output := line(torch.ones(1, 2))).dtype)
        return output.sum()

    for precision in ("mixed", "auto"):
        train(line, batch_loss, Schedule(1, precision=precision))
    assert kinds == [torch.bfloat16, torch.float32] and line.weight.dtype == torch.float32


def test_a_diverged_run_stops_before_it_spoils_the_weights():
    line = torch.nn.Linear(1, 1)
    with pytest.raises(UsqgError, match="diverged"):
        train(line, lambda rng: line.weight.sum() * torch.inf, Schedule(3))
    assert line.weight.isfinite().all()


@pytest.mark.skipif(sys.platform == "win32", reason="gloo's loopback interface is named only for Linux and macOS")
def test_two_torchrun_processes_average_their_own_batches_and_end_alike(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    script = [f"--master-port={port}", toy_training.__file__, tmp_path]
    subprocess.run([*command, *script], check=True, timeout=600, env=os.environ | loopback)
    first, second = (torch.load(tmp_path / f"rank-{rank}.pt") for rank in (0, 1))
    assert same(first["contest"], second["contest"]) and same(first["timed"], second["timed"])
    assert not same(first["contest"], toy_run(Schedule(5)))
    assert first["drawn"] != second["drawn"]
    assert first["gradient"] == second["gradient"] == 2
    assert len(list(curves_folder(tmp_path / "contest.pt").iterdir())) == 1
