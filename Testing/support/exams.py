"""Audits of whole exams, made from invented scores."""

import re

import numpy as np
from PIL import Image

from USQualityGuidanceLib.core.files import content_hash
from USQualityGuidanceLib.core.planes import STANDARD_PLANES
from USQualityGuidanceLib.core.results import ClipScore
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.io.audit_record import Audit, AuditedFile, write_audit
from USQualityGuidanceLib.io.captures import best_captures
from USQualityGuidanceLib.io.exams import list_exams, write_exams
from USQualityGuidanceLib.io.scores import write_scores
from USQualityGuidanceLib.pipeline.audit.report.page import Report

_STILL = re.compile(r"(?P<plane>\w*)(~(?P<between>\w+))?(!(?P<failed>\w+))?(:(?P<quality>\d+))?")


def still_score(text, source="scan", model="auto"):
    """Such as "femur", "femur:80" for its quality, "femur!size" if flagged, or "femur~abdomen" if it may be that."""
    still = _STILL.fullmatch(text)
    if still["plane"] == "other":
        return ClipScore(source, 0, 0, None, None, State.OTHER_VIEW, model, plane="other")
    failed = (still["failed"],) if still["failed"] else ()
    quality = float(still["quality"] or (1 if failed else 60))
    verdict = {"anomaly": 1 - quality / 100, "quality": quality, "flagged": bool(failed), "failed": failed}
    names = {"plane": still["plane"], "between": still["between"] or ""}
    return ClipScore(source, 0, 0, None, None, State.OK, model, **verdict, **names)


def audited_still(text, source, exam, model="auto", **fields):
    score = still_score(text, source, model)
    counts = {"frames": 1, "clips": 1, "scored": int(score.state == State.OK), "flagged": int(bool(score.flagged))}
    captures = best_captures([score])
    return AuditedFile(source, source, exam=exam, captures=captures, median_quality=score.quality, **counts, **fields)


def audit_of_stills(folder, exams, labels=None, planes=STANDARD_PLANES, model="auto", frames=False, draw=None):
    """Writes `folder/audit`, and in `folder/scans` a picture for each of an exam's `still_score` texts.

    The pictures are noise, or `draw(text, seed)`.
    """
    random, out, files, scores = np.random.default_rng(0), folder / "audit", [], []
    report = Report(out, with_frames=frames)
    for exam, stills in exams.items():
        (folder / "scans" / exam).mkdir(parents=True, exist_ok=True)
        for number, text in enumerate(stills):
            path = folder / "scans" / exam / f"{number}.png"
            pixels = draw(text, len(files)) if draw else random.integers(0, 256, (24, 32), np.uint8)
            Image.fromarray(pixels).save(path)
            own = (labels or {}).get(exam, {})
            files.append(audited_still(text, str(path), exam, model, content_hash=content_hash(path), **own))
            scores.append(still_score(text, str(path), model))
            report.add(files[-1], scores[-1:])
    audit = Audit(out, model, model, "", tuple(files), planes)
    write_scores(out / "scores.csv", scores)
    write_audit(audit)
    write_exams(out / "exams.csv", list_exams(files, planes))
    report.write(audit, list_exams(files, planes))
    return out
