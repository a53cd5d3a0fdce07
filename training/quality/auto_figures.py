"""How well `auto` names planes and says what is wrong, on real stills of patients that it never saw."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import f1_score

from USQualityGuidanceLib.core.planes import CRITERIA, HEAD_PLANES, OTHER, STANDARD_PLANES
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.pipeline.quality.fitting import fit_quality
from USQualityGuidanceLib.pipeline.quality.scoring import score
from USQualityGuidanceLib.quality.model import QualityModel
from USQualityGuidanceLib.quality.naming import NAMES
from USQualityGuidanceTraining.evaluation.metrics import Estimate, interval
from USQualityGuidanceTraining.quality.faults import FAULTS
from USQualityGuidanceTraining.quality.stills import HEAD, Still, good_examples

_BODY_PARTS = (HEAD, "abdomen", "femur", "thorax")


def scores_of(stills: Sequence[Still], model: QualityModel) -> list[ClipScore]:
    return [score(still.pixels, model)[0] for still in stills]


def _macro_f1(stills: Sequence[Still], named: Sequence[str], classes: Sequence[str]) -> Estimate:
    """Over the stills of those classes, whatever they are named."""
    kept = np.array([still.plane in classes for still in stills])
    truth, given = np.array([still.plane for still in stills])[kept], np.array(named)[kept]

    def statistic(rows: NDArray[np.intp]) -> float:
        return float(f1_score(truth[rows], given[rows], labels=classes, average="macro", zero_division=np.nan))

    return interval(statistic, np.array([still.subject for still in stills])[kept], draws=300)


def naming(stills: Sequence[Still], clips: Sequence[ClipScore]) -> Iterator[str]:
    """A still with no score, for whatever cause, counts as named `other`."""
    named = [clip.plane or OTHER for clip in clips]
    counts = Counter(zip((still.plane for still in stills), named, strict=True))
    yield f"| Is \\ named | {' | '.join(NAMES)} |\n{'|---' * (len(NAMES) + 1)}|"
    for plane in NAMES:
        yield f"| {plane} | {' | '.join(str(counts[plane, name] or '') for name in NAMES)} |"
    yield f"\nMacro F1 over the seven classes: {_macro_f1(stills, named, NAMES)}."
    yield f"Over the three head planes: {_macro_f1(stills, named, HEAD_PLANES)}."
    wrong = [(s, c) for s, c in zip(stills, clips, strict=True) if s.plane in HEAD_PLANES and c.plane != s.plane]
    yield f"Of {len(wrong)} misnamed heads, `between` gives the plane of {sum(s.plane == c.between for s, c in wrong)}."


def flags(stills: Sequence[Still], clips: Sequence[ClipScore]) -> Iterator[str]:
    yield f"| Plane | Stills | Flagged | {' | '.join(CRITERIA)} |\n{'|---' * (len(CRITERIA) + 3)}|"
    for title, planes in {**{plane: [plane] for plane in STANDARD_PLANES}, "all": STANDARD_PLANES}.items():
        own = [clip for still, clip in zip(stills, clips, strict=True) if still.plane in planes]
        failed = Counter(criterion for clip in own for criterion in clip.failed)
        cells = " | ".join(str(failed[criterion] or "") for criterion in CRITERIA)
        yield f"| {title} | {len(own)} | {np.mean([bool(clip.flagged) for clip in own]):.1%} | {cells} |"
    yield "\n" + others_passed([clip for still, clip in zip(stills, clips, strict=True) if still.plane == OTHER])


def others_passed(clips: Sequence[ClipScore]) -> str:
    return f"Of {len(clips)} other views, {sum(clip.flagged is False for clip in clips)} pass as good."


def country(stills: Sequence[Still], model: QualityModel) -> Iterator[str]:
    clips = scores_of(stills, model)
    named = [HEAD if clip.plane in HEAD_PLANES else clip.plane or OTHER for clip in clips]
    failed = Counter(criterion for clip in clips for criterion in clip.failed)
    yield (
        f"{stills[0].country}, {len(stills)} stills: macro F1 {_macro_f1(stills, named, _BODY_PARTS)}; flagged "
        f"{np.mean([bool(clip.flagged) for clip in clips]):.0%}, for {dict(failed.most_common())}."
    )


def faults(stills: Sequence[Still], clips: Sequence[ClipScore], model: QualityModel) -> Iterator[str]:
    """Of the heads that pass as they are."""
    heads = [
        (still.pixels, clip.gaze[-1].roi)
        for still, clip in zip(stills, clips, strict=True)
        if still.plane in HEAD_PLANES and clip.flagged is False
    ]
    yield f"| {len(heads)} good heads | Flagged | For the right reason | No score |\n|---|---|---|---|"
    for title, (fault, criterion) in FAULTS.items():
        spoiled = [score(fault(pixels, skull), model)[0] for pixels, skull in heads]
        shares = np.mean([(bool(c.flagged), criterion in c.failed, c.flagged is None) for c in spoiled], axis=0)
        yield "| {} | {:.0%} | {:.0%} | {:.0%} |".format(title, *shares)


def strays(learned: Sequence[Still], test: Sequence[Still], plane: str, folder: Path) -> str:
    """One row: a fit on stills of which a tenth are of the other planes, in equal numbers."""
    rng = np.random.default_rng(0)
    good = [still for still in learned if still.plane == plane]
    others = [other for other in STANDARD_PLANES if other != plane]
    pools = [[still for still in learned if still.plane == other] for other in others]
    mixed_in = [pool[row] for pool in pools for row in rng.choice(len(pool), round(len(good) / 45), replace=False)]
    report = fit_quality(good_examples(good + mixed_in), folder, overwrite=True)
    found = sum(any(line.startswith(str(still.path)) for line in report.strays) for still in mixed_in)
    clips = scores_of(test, QualityModel.load(report.bundle))
    flagged = {
        name: np.mean([clip.flagged is not False for s, clip in zip(test, clips, strict=True) if s.plane == name])
        for name in STANDARD_PLANES
    }
    cells = " | ".join(f"{flagged[name]:.0%}" for name in STANDARD_PLANES)
    return f"| {plane} | {found} of {len(mixed_in)} | {len(report.strays) - found} of {len(good)} | {cells} |"
