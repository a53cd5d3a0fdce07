"""How often the checklist is right about what is missing, in exams that each lack one plane.

Each is drawn from the public stills of several patients, of whom the network that names planes has seen none.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from USQualityGuidanceLib import audit
from USQualityGuidanceLib.core.files import content_hash
from USQualityGuidanceLib.core.planes import OTHER, STANDARD_PLANES
from USQualityGuidanceLib.io.audit_record import AuditedFile
from USQualityGuidanceLib.io.exams import Status, list_exams
from USQualityGuidanceLib.io.protocol import AUTO
from USQualityGuidanceLib.quality.backbone import shipped_backbone
from USQualityGuidanceTraining.quality.stills import fetal_planes

EXAMS = 3000

type Stills = Mapping[str, Sequence[AuditedFile]]
"""By their true plane."""


def cells(stills: Stills, captures: int, others: int) -> Iterator[tuple[str, bool, Status]]:
    """Each cell's plane, whether its exam truly lacks that, and its status."""
    random = np.random.default_rng(0)
    for number in range(EXAMS):
        lacking = STANDARD_PLANES[number % len(STANDARD_PLANES)]
        counts = {plane: captures for plane in STANDARD_PLANES if plane != lacking} | {OTHER: others}
        files = [
            replace(stills[plane][place], exam="drawn")
            for plane, count in counts.items()
            for place in random.choice(len(stills[plane]), count, replace=False)
        ]
        (exam,) = list_exams(files, STANDARD_PLANES)
        yield from ((plane, plane == lacking, cell.status) for plane, cell in exam.planes.items())


def table_row(stills: Stills, captures: int, others: int) -> str:
    planes, lacking, statuses = map(np.array, zip(*cells(stills, captures, others), strict=True))
    right = (statuses == Status.MISSING) == lacking
    shares = [right, right[lacking], (statuses == Status.GOOD)[lacking], ~right[~lacking]]
    worst = min(STANDARD_PLANES, key=lambda plane: right[planes == plane].mean())
    figures = [*(f"{share.mean():.1%}" for share in shares), f"{worst}, {right[planes == worst].mean():.1%}"]
    return f"| {captures} | {others} | {' | '.join(figures)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds fetal_planes")
    args = parser.parse_args()
    backbone, public = shipped_backbone(), fetal_planes(args.data)
    seen = {still.subject for still in public if backbone.was_pretrained_on(content_hash(still.path))}
    held_out = [still for still in public if still.subject not in seen]
    with tempfile.TemporaryDirectory() as scratch:
        files = audit([still.path for still in held_out], Path(scratch, "audit"), model=AUTO, jobs=1).files
    stills = defaultdict(list)
    for still, file in zip(held_out, files, strict=True):
        stills[still.plane].append(file)
    counts = ", ".join(f"{len(own)} {plane}" for plane, own in stills.items())
    print(f"{len({still.subject for still in held_out})} patients: {counts}\n")
    print("| Stills of each plane | Other views | Cells right | Absent, called missing | Absent, called good ", end="")
    print("| Present, called missing | Worst plane |\n|---|---|---|---|---|---|---|")
    for captures, others in ((1, 0), (1, 1), (2, 1)):
        print(table_row(stills, captures, others))


if __name__ == "__main__":
    main()
