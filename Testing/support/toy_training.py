"""A tiny training run, as a function and as a script for `torchrun`."""

import sys
from pathlib import Path

import torch
from torch import nn

from USQualityGuidanceTraining import processes
from USQualityGuidanceTraining.loop import Adversary, Schedule, train


def toy_run(schedule, checkpoint=None, progress=lambda *_: None, first_seed=0):
    """Both networks' weights and running statistics, after a contest with dropout and batch norm."""
    torch.manual_seed(first_seed)
    network, judge = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.3)), nn.Linear(4, 1)

    def batch_loss(rng):
        made = network(torch.as_tensor(rng.random((8, 3), "float32")))
        return {"size": made.square().mean(), "fooling": (judge(made) - 1).square().mean()}

    adversary = Adversary(judge, lambda rng: {"judging": judge(torch.randn(8, 4)).square().mean()})
    train(network, batch_loss, schedule, checkpoint, progress, adversary)
    return [*network.state_dict().values(), *judge.state_dict().values()]


class Stopped(Exception):
    pass


def stop_at(step):
    def progress(_, message):
        if message.startswith(f"step {step},"):
            raise Stopped

    return progress


if __name__ == "__main__":
    folder, rank = Path(sys.argv[1]), processes.rank()
    contest = toy_run(Schedule(5), folder / "contest.pt", first_seed=rank)
    timed = toy_run(Schedule(minutes=0.002), first_seed=rank)
    line, drawn = nn.Linear(1, 1, bias=False), []

    def slope_loss(rng):
        drawn.append(rng.random())
        return line.weight.sum() * (1, 3)[rank]

    train(line, slope_loss, Schedule(1))
    results = {"contest": contest, "timed": timed, "drawn": drawn, "gradient": line.weight.grad.item()}
    torch.save(results, folder / f"rank-{rank}.pt")
