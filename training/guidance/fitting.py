"""`usqg train guidance`: from tracked sweeps to a bundle."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import GUIDANCE_MODEL
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress
from USQualityGuidanceLib.guidance.descriptor import DEFAULT_MODEL, GuidanceModel
from USQualityGuidanceLib.io.bundle import Bundle
from USQualityGuidanceLib.networks.transformer_vlad import settings_for
from USQualityGuidanceTraining import loop, processes
from USQualityGuidanceTraining.guidance import adaptation, vlad_training
from USQualityGuidanceTraining.guidance.bundles import read_compact, write_adapted, write_vlad
from USQualityGuidanceTraining.guidance.sweeps import Sweep, TrackedImages, read_sweeps
from USQualityGuidanceTraining.reconstruction.runs import checkpoint_path

DEFAULT_MINUTES = {"compact": 8.0, "reduced": 20.0, "paper": 600.0}


@dataclass(frozen=True)
class Job:
    method: str = "compact"
    """Or one of `transformer_vlad.VARIANTS`."""
    preset: str = "reduced"
    loss: str = "triplet"
    base: str = DEFAULT_MODEL
    """The compact bundle to start from."""
    schedule: loop.Schedule = field(default_factory=loop.Schedule)
    """Its budget, seed and device. The method sets the learning rate, and the budget if there is none."""


def train_guidance(
    sweeps: Sequence[Sweep], out: AnyPath, job: Job, progress: Progress = no_progress, *, overwrite: bool = False
) -> Bundle | None:
    """The same call after a kill goes on from the last checkpoint. Under `torchrun`, only the first process answers."""
    folder = Path(out).resolve()
    # No run counts as a repeat: it gives other weights, and landmark sets may depend on those that are there.
    output = Output(out, GUIDANCE_MODEL, None, overwrite=overwrite)
    budgeted = job.schedule.minutes or job.schedule.steps
    minutes = (
        job.schedule.minutes if budgeted else DEFAULT_MINUTES["compact" if job.method == "compact" else job.preset]
    )
    if job.method == "compact":
        base = GuidanceModel.load(job.base)
        network, data = read_compact(base.bundle), read_sweeps(sweeps, base.input_shape, progress)
        steps = job.schedule.steps if budgeted else adaptation.enough_steps(data)
        schedule = replace(job.schedule, steps=steps, minutes=minutes, learning_rate=adaptation.LEARNING_RATE)
        checkpoint = _checkpoint(folder, job, data)
        budget = adaptation.adapt(network, base, data, schedule, checkpoint, progress)
        write, facts = partial(write_adapted, network, base.bundle), {"adapted_from": base.stamp}
    else:
        settings = settings_for(job.method, job.preset)
        data = read_sweeps(sweeps, settings.input_shape, progress)
        schedule = replace(job.schedule, minutes=minutes)
        vlad, checkpoint = vlad_training.new_network(settings, job.schedule.seed), _checkpoint(folder, job, data)
        budget = vlad_training.train_vlad(vlad, data, job.loss, schedule, checkpoint=checkpoint, progress=progress)
        write, facts = partial(write_vlad, vlad), {"method": job.method, "loss": job.loss}
    if processes.rank():
        return None
    with output.writing() as new:
        bundle = write(new, {**facts, **_facts(sweeps, data, job, budget)})
    checkpoint.unlink()
    return replace(bundle, folder=folder)


def _checkpoint(folder: Path, job: Job, data: TrackedImages) -> Path:
    settings = (job.method, job.preset, job.loss, job.base)
    return checkpoint_path(folder, job.method, settings, job.schedule, (data.images, data.planes, data.subjects))


def _facts(sweeps: Sequence[Sweep], data: TrackedImages, job: Job, budget: loop.Budget) -> dict[str, Any]:
    sizes = {"frames": len(data.images), "subjects": len(set(data.subjects.tolist()))}
    simulated = any(sweep.recording.info.simulated for sweep in sweeps)
    return {"training": {**sizes, **asdict(budget), "seed": job.schedule.seed, "simulated": simulated}}
