"""What the commands that train a network share."""

import argparse
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from USQualityGuidanceLib.core.errors import MissingExtraError, UsageError

if TYPE_CHECKING:
    from USQualityGuidanceTraining.loop import Schedule

OPTIONS = ("steps", "minutes", "seed", "device", "precision")


def add_training_options(group: argparse._ActionsContainer) -> None:
    group.add_argument("--steps", type=int, metavar="N", help="train for this many steps, which repeats exactly")
    group.add_argument("--minutes", type=float, metavar="N", help="train for this long")
    group.add_argument("--seed", type=int, metavar="N", help="of the split, the weights and the batches (default: 0)")
    group.add_argument("--device", choices=["auto", "cpu", "cuda", "mps"], type=str.lower, help="(default: auto)")
    group.add_argument(
        "--precision", choices=["auto", "mixed", "single"], type=str.lower, help="(default: mixed on CUDA, else single)"
    )


def schedule_of(args: argparse.Namespace) -> "Schedule":
    if (
        not all(budget is None or 0 < budget < math.inf for budget in (args.steps, args.minutes))
        or (args.seed or 0) < 0
    ):
        raise UsageError("--steps and --minutes must be above 0, and --seed 0 or more")
    from USQualityGuidanceTraining.loop import Schedule

    return Schedule(
        args.steps, args.minutes, seed=args.seed or 0, device=args.device or "auto", precision=args.precision or "auto"
    )


@contextmanager
def needing_train_extra(feature: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(feature, "train") from error
