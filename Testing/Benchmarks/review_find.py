"""Times `usqg review find` on archives of 1,000 and 10,000 small files, in place and after a move."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from USQualityGuidanceLib import review_find, review_queue
from USQualityGuidanceLib.core.files import content_hash
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.audit_record import SCORES, Audit, AuditedFile, write_audit
from USQualityGuidanceLib.io.scores import write_scores


def write_archive(folder: Path, count: int) -> None:
    """Stills of noise, and an audit of them with invented scores."""
    random, files, clips = np.random.default_rng(0), [], []
    for number in range(count):
        path = folder / "scans" / f"exam{number // 10}" / f"{number}.pgm"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (128, 128), np.uint8)).save(path)
        files.append(AuditedFile(str(path), str(path), content_hash(path), clips=1))
        clips.append(ClipScore(str(path), 0, 0, None, None, State.OK, "abdomen", 1.0, 50.0, number % 10 == 0))
    write_scores(folder / "audit" / SCORES, clips)
    write_audit(Audit(folder / "audit", "abdomen", "abdomen", "", tuple(files)))


def seconds_to_find(folder: Path, scans: Path) -> float:
    start = time.process_time()
    if missing := review_find(folder / "audit", scans):
        sys.exit(f"{missing} files were not found")
    return time.process_time() - start


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (1000, 10_000)):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_archive(folder, count)
            review_queue(folder / "audit")
            in_place = seconds_to_find(folder, folder / "scans")
            moved = seconds_to_find(folder, (folder / "scans").rename(folder / "moved"))
            print(f"{count:,} files: {in_place:.2f} s in place, {moved:.2f} s after a move (processor time)")
