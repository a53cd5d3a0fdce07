"""The defaults against anomalib's PatchCore and PaDiM and against DINOv2 with VLAD, on one split and one machine."""

import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from statistics import median
from subprocess import PIPE

import cv2
import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.benchmarking.timing import Table, duration, side_by_side
from USQualityGuidanceLib.core.errors import InputError, UsqgError
from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.types import GreyImage, Progress
from USQualityGuidanceLib.guidance.building import choose_landmarks
from USQualityGuidanceLib.guidance.descriptor import GuidanceModel
from USQualityGuidanceLib.guidance.locator import Locator
from USQualityGuidanceLib.picture.region import backbone_input, crop_to_image, cut_out
from USQualityGuidanceLib.pipeline.guidance.landmarks import set_from
from USQualityGuidanceLib.pipeline.guidance.surveying import survey
from USQualityGuidanceLib.pipeline.quality.scoring import score
from USQualityGuidanceLib.quality.backbone import Backbone
from USQualityGuidanceLib.simulation.reslice import Volume
from USQualityGuidanceTraining.evaluation.guidance import LOCATE, PLAIN, evaluate
from USQualityGuidanceTraining.guidance import scans
from USQualityGuidanceTraining.guidance.measures import Outcomes, plain_retrieval
from USQualityGuidanceTraining.guidance.shipped_sets import VOXEL_TO_MODEL
from USQualityGuidanceTraining.quality.figures import fit_planes
from USQualityGuidanceTraining.quality.still_figures import anomalies, mean_auc
from USQualityGuidanceTraining.quality.stills import PLANES, Still, fetal_planes

QUALITY_PEERS = {
    "padim-resnet18": "PaDiM, ResNet-18",
    "patchcore-resnet18": "PatchCore, ResNet-18",
    "patchcore-wide_resnet50_2": "PatchCore, Wide ResNet-50",
}
TASKS = ("transventricular", "transcerebellar")
_ANOMALIB_SIZE, _DINO_SIZE = (256, 256), (224, 168)
_LANDMARKS, _EVERY = 400, 3
_ROUNDS = 11


@dataclass(frozen=True)
class Trial:
    """The images that the peers get for one task. What they make of them is kept beside them."""

    python: Path
    folder: Path

    def hand_over(self, learned: Iterable[GreyImage], asked: Iterable[GreyImage], size: tuple[int, int]) -> None:
        path = self.folder / "images.npz"
        images = {
            name: np.stack([cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in group])
            for name, group in (("learned", learned), ("asked", asked))
        }
        if path.is_file():
            with np.load(path) as kept:
                if all(np.array_equal(kept[name], images[name]) for name in images):
                    return
        for stale in self.folder.glob("*.npy"):
            stale.unlink()
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.savez(file, learned=images["learned"], asked=images["asked"])

    def answer(self, peer: str, export: bool) -> NDArray[np.float32]:
        if not (path := self.folder / f"{peer}.npy").is_file():
            done = subprocess.run(self._command("fit", peer) + ["--export"] * export, capture_output=True, text=True)
            if done.returncode:
                raise UsqgError(f"{peer} failed in {self.python}: {done.stderr.strip().rpartition(chr(10))[2]}")
        return np.load(path)

    def race(self, ours: Callable[[], object], peers: Iterable[str]) -> tuple[float, dict[str, tuple[float, str]]]:
        """Our median seconds, and each peer's with its fastest engine. All take turns."""
        with ExitStack() as stack:
            running, engines = {}, {}
            for peer in peers:
                process = subprocess.Popen(self._command("time", peer), stdin=PIPE, stdout=PIPE, text=True)
                running[peer] = stack.enter_context(process)
                engines[peer] = self._heard(process)
            own_s, times_s = [], defaultdict(list)
            for _ in range(_ROUNDS):
                own_s.append(side_by_side({"": ours}, 1)[""])
                for peer, process in running.items():
                    print(file=process.stdin, flush=True)
                    times_s[peer].append(float(self._heard(process)))
        return median(own_s), {peer: (median(times_s[peer]), engine) for peer, engine in engines.items()}

    def _heard(self, process: "subprocess.Popen[str]") -> str:
        if process.stdout is None or not (line := process.stdout.readline().strip()):
            raise UsqgError(f"a peer could not be timed in {self.python}")
        return line

    def _command(self, job: str, peer: str) -> list[str]:
        # -P keeps this package's modules from hiding the peers' own.
        return [str(self.python), "-P", str(Path(__file__).with_name("peer_script.py")), job, peer, str(self.folder)]


def quality_table(python: Path, data: Path, work: Path, progress: Progress) -> Table:
    stills, backbone = [still for still in fetal_planes(data) if still.plane in PLANES], Backbone()
    learned, test = [s for s in stills if s.part != "test"], [s for s in stills if s.part == "test"]
    models, planes = fit_planes(backbone, learned, work / "ours", TASKS), np.array([still.plane for still in test])
    ours = [mean_auc(task, planes, anomalies([score(s.pixels, models[task])[0] for s in test])) for task in TASKS]

    def region(still: Still) -> GreyImage:
        roi = backbone.find_roi(still.pixels)
        assert roi is not None
        return cv2.convertScaleAbs(backbone_input(cut_out(still.pixels, crop_to_image(roi)), roi.shape), alpha=200)

    cuts: Mapping[str, Callable[[Still], GreyImage]] = {"whole frame": lambda still: still.pixels, "our region": region}
    timed = Trial(python, work / f"{TASKS[0]} whole frame")
    areas: dict[tuple[str, str], list[float]] = {}
    for number, (task, cut) in enumerate((task, cut) for task in TASKS for cut in cuts):
        trial = Trial(python, work / f"{task} {cut}")
        trial.hand_over((cuts[cut](s) for s in learned if s.plane == task), map(cuts[cut], test), _ANOMALIB_SIZE)
        for peer in QUALITY_PEERS:
            progress(number / 5, f"{peer}: {task}, {cut}")
            areas.setdefault((peer, cut), []).append(mean_auc(task, planes, trial.answer(peer, trial == timed)))
    turns = cycle(test)
    ours_s, theirs = timed.race(lambda: score(next(turns).pixels, models[TASKS[0]]), QUALITY_PEERS)
    rows = [["`memory`, the default", *(f"{area:.3f}" for area in ours), duration(ours_s), "ONNX Runtime"]]
    for (peer, cut), found in sorted(areas.items()):
        taken_s, engine = theirs[peer]
        rows.append([f"{QUALITY_PEERS[peer]}, {cut}", *(f"{area:.3f}" for area in found), duration(taken_s), engine])
    shares = (1 - np.array(ours)) / (1 - np.max(list(areas.values()), axis=0))
    note = (
        f"The default is {min(theirs.values())[0] / ours_s:.1f}x as fast as the fastest peer. Its error (1 - AUC) is "
        f"{' and '.join(f'{share:.2f}' for share in shares)} of the most accurate peer's."
    )
    columns = ("Method", *(f"AUC, {task}" for task in TASKS), "A still", "Fastest engine")
    return Table(f"Quality against peers, on {len(test)} real stills of unseen patients", columns, rows, note)


def guidance_table(python: Path, data: Path, work: Path, progress: Progress) -> Table:
    progress(0.8, "dinov2-vlad")
    sweeps, queries = scans.left_out_split(
        Volume.load(scans.volume_path(data, scans.LEFT_OUT_VOLUME)).placed(VOXEL_TO_MODEL)
    )
    known, asked, model = survey(sweeps), survey(queries), GuidanceModel.load()
    chosen, counted = choose_landmarks(known.planes, _LANDMARKS), range(0, len(asked.places), _EVERY)
    trial = Trial(python, work / "guidance")
    trial.hand_over((p for p, _ in known.images(chosen)), (p for p, _ in asked.images(counted)), _DINO_SIZE)
    vectors = trial.answer("dinov2-vlad", export=True)
    peer = plain_retrieval(vectors[: len(chosen)], known.planes[chosen], vectors[len(chosen) :], asked.planes[counted])
    ours = {
        search: Outcomes(outcome.found[counted], outcome.errors[counted])
        for (_, search), outcome in evaluate({"": model}, sweeps, queries, _LANDMARKS).items()
    }
    locator = Locator(set_from(known, model, _LANDMARKS), model)
    frames = cycle([replace(frame, image_to_reference=None) for scan in queries for frame in scan.frames()])
    ours_s, theirs = trial.race(lambda: locator.push(next(frames)), ["dinov2-vlad"])
    peer_s, engine = theirs["dinov2-vlad"]
    rows = [
        [*_cells("`compact`, the default", ours[LOCATE]), duration(ours_s), "ONNX Runtime"],
        [*_cells("`compact`, its descriptor alone", ours[PLAIN]), "", ""],
        [*_cells("DINOv2-small with VLAD", peer), duration(peer_s), engine],
    ]
    share = (100 - ours[LOCATE].recall[0]) / (100 - peer.recall[0])
    note = f"The default is {peer_s / ours_s:.1f}x as fast as the peer, with {share:.2f} of its misses at rank 1."
    columns = ("Method", "Recall at 1, %", "Within 15 mm, %", "Median corner error, mm", "A frame", "Fastest engine")
    title = (
        f"Guidance against a peer, on {len(counted)} resliced frames of an unseen head, with {len(chosen)} landmarks"
    )
    return Table(title, columns, rows, note)


def _cells(name: str, outcomes: Outcomes) -> list[str]:
    return [name, *(str(outcomes.summary()[key]) for key in ("recall_at_1", "within_15_mm", "median_corner_mm"))]


def peer_tables(python: Path, data: Path, work: Path, progress: Progress) -> Iterator[Table]:
    for path in (python, data / "fetal_planes" / "index.csv", scans.volume_path(data, scans.LEFT_OUT_VOLUME)):
        if not path.is_file():
            raise InputError(path, "no such file")
    for measure in (quality_table, guidance_table):
        yield measure(python, data, work, progress)
