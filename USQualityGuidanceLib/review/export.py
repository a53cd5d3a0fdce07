"""A review as tables that can be shared: no names, paths, hashes, UIDs, dates or free text."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.errors import UsageError
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import EXPORT
from USQualityGuidanceLib.core.planes import STANDARD_PLANES
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.protocol import AUTO
from USQualityGuidanceLib.io.tables import write_table
from USQualityGuidanceLib.review.accuracy import ModelAccuracy
from USQualityGuidanceLib.review.actions import Role
from USQualityGuidanceLib.review.agreement import Agreement, measure_agreement
from USQualityGuidanceLib.review.checklist import is_default
from USQualityGuidanceLib.review.dictionary import TABLES
from USQualityGuidanceLib.review.folder import ReviewFolder
from USQualityGuidanceLib.review.key import ClipKey
from USQualityGuidanceLib.review.pairs import PairAgreement
from USQualityGuidanceLib.review.queue import Queue
from USQualityGuidanceLib.review.ratings import ClipRatings, ratings_by_clip
from USQualityGuidanceLib.review.reference import final_reference

type Row = dict[str, Any]
type Ratings = Mapping[ClipKey, ClipRatings]

KEY_FILENAME = "export_key.json"


class _Pseudonyms:
    """Numbers in order of first use. The key stays in the review folder, so later exports use the same ones."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._given: dict[str, dict[str, str]] = (
            documents.REVIEW.read(path, lambda fields: dict(fields["pseudonyms"])) if path.exists() else {}
        )

    def __call__(self, kind: str, real: object) -> str:
        own = self._given.setdefault(kind, {})
        return own.setdefault(str(real), f"{kind}_{len(own) + 1}")

    def clip(self, key: ClipKey) -> str:
        """Release 0.1.0 named a clip by its frames alone. That pseudonym goes to the first plane that asks for it."""
        own, name = self._given.setdefault("clip", {}), f"{key} {key.plane}"
        if str(key) in own:
            own[name] = own.pop(str(key))
        return self("clip", name)

    def plane(self, plane: str) -> str:
        return plane if plane in ("", *STANDARD_PLANES) else self("plane", plane)

    def criterion(self, wording: str, free_text: bool) -> str:
        return wording if free_text or is_default(wording) else self("criterion", wording)

    def first(self, kind: str) -> str | None:
        return next(iter(self._given.get(kind, {})), None)

    def save(self) -> None:
        documents.REVIEW.write(self._path, {"pseudonyms": self._given})


def export_tables(
    folder: ReviewFolder, out: AnyPath, *, free_text: bool = False, overwrite: bool = False
) -> list[Path]:
    """Writes each table as CSV, their dictionary, and all of it as `review.json`. Returns the files."""
    target = Path(out).resolve()
    if folder.path.resolve().is_relative_to(target):
        raise UsageError(f"{out}: this folder holds the review's names and paths. Export to a folder of its own")
    queue, ratings = folder.queue(), ratings_by_clip(folder.log().actions)
    alias = _Pseudonyms(folder.path / KEY_FILENAME)
    rows: dict[str, list[Row]] = {name: [] for name in TABLES}
    rows["clips"] = list(_clip_rows(queue, ratings, alias))
    for name, row in _rating_rows(ratings, alias, free_text):
        rows[name].append(row)
    agreement = measure_agreement(queue, ratings)
    rows["agreement"] = list(_agreement_rows(agreement, alias))
    rows["plane_agreement"] = list(_plane_agreement_rows(agreement, alias, free_text))
    tables = {name: [{column: row.get(column) for column in TABLES[name]} for row in rows[name]] for name in TABLES}
    tables["dictionary"] = [
        {"table": name, "column": column, "type": kind, "meaning": meaning}
        for name, columns in TABLES.items()
        for column, (kind, meaning) in columns.items()
    ]
    # The recording's hash keeps anyone who is given the export from testing guesses at the path against its digest.
    origin = {"review": [folder.path.resolve(), alias.first("recording")]}
    with Output(out, EXPORT, origin, overwrite=overwrite).writing() as new:
        alias.save()
        for name, table in tables.items():
            write_table(new / f"{name}.csv", list(TABLES.get(name) or table[0]), table)
        documents.REVIEW.write(new / "review.json", {"has_free_text": free_text, **tables})
    return [*(target / f"{name}.csv" for name in tables), target / "review.json"]


def _clip_rows(queue: Queue, ratings: Ratings, alias: _Pseudonyms) -> Iterator[Row]:
    queued = {clip.key: clip for clip in queue.clips}
    weights = final_reference(queue, ratings).weights
    subjects: dict[int, str] = {}
    for digest in sorted(queue.recordings):
        # Subject numbers change with the queue, so a subject is named after one of its recordings.
        subjects.setdefault(queue.recordings[digest].subject, digest)
    for key in sorted({*queued, *ratings}, key=lambda key: (replace(key, plane=""), key not in ratings, key.plane)):
        recording, own = queue.recordings.get(key.recording), ratings.get(key, ClipRatings())
        row = {
            "clip": alias.clip(key),
            "recording": alias("recording", key.recording),
            "subject": alias("subject", subjects[recording.subject] if recording else key.recording),
            "first_frame": key.first_frame,
            "last_frame": key.last_frame,
            "simulated": recording.simulated if recording else None,
            "queued": key in queued,
            "raters": len(own.verdicts),
            "adjudicated": own.adjudicated is not None,
            "final_verdict": own.final,
            "plane": alias.plane(key.plane),
        }
        if clip := queued.get(key):
            row |= asdict(clip.segment) | {
                "model": queue.model if queue.model in (AUTO, *STANDARD_PLANES) else "user_model",
                "failed": " ".join(clip.segment.failed),
                "length": clip.segment.length,
                "sampling_weight": clip.sampling_weight,
                "analysis_weight": weights.get(key),
            }
        yield row


def _rating_rows(ratings: Ratings, alias: _Pseudonyms, free_text: bool) -> Iterator[tuple[str, Row]]:
    for key in sorted(ratings):
        for role, by_rater in ((Role.RATER, ratings[key].ratings), (Role.ADJUDICATOR, ratings[key].adjudications)):
            for rater, rating in by_rater.items():
                who = {"clip": alias.clip(key), "rater": alias("rater", rater), "role": role}
                text = {"has_comment": bool(rating.comment), "comment": rating.comment if free_text else None}
                yield "ratings", {**who, "verdict": rating.verdict, "blind": rating.blind, **text}
                for criterion, answer in rating.criteria.items():
                    yield "criteria", {**who, "criterion": alias.criterion(criterion, free_text), "answer": answer}
                for frame, points in sorted(rating.markups.items()):
                    for number, (column, row) in enumerate(points, 1):
                        yield "markups", {**who, "frame": frame, "point": number, "column": column, "row": row}


def _agreement_rows(agreement: Agreement, alias: _Pseudonyms) -> Iterator[Row]:
    yield from _kappa_rows(agreement.pairs, alias)
    yield from _model_rows(agreement.model, "final_verdict")
    for rater, accuracy in agreement.model_by_rater.items():
        yield from _model_rows(accuracy, alias("rater", rater))


def _plane_agreement_rows(agreement: Agreement, alias: _Pseudonyms, free_text: bool) -> Iterator[Row]:
    for name, plane in agreement.planes.items():
        rows = [*_kappa_rows(plane.pairs, alias), *_model_rows(plane.model, "final_verdict")]
        for own in plane.criteria:
            kappas = [*_kappa_rows(own.pairs, alias), *_kappa_rows(own.model, alias, of_model=True)]
            rows += [row | {"criterion": alias.criterion(own.criterion, free_text)} for row in kappas]
        yield from (row | {"plane": alias.plane(name)} for row in rows)


def _kappa_rows(pairs: Iterable[PairAgreement], alias: _Pseudonyms, *, of_model: bool = False) -> Iterator[Row]:
    for pair in pairs:
        if pair.kappa:
            one, other = "model" if of_model else alias("rater", pair.raters[0]), alias("rater", pair.raters[1])
            yield {"measure": "kappa", "of": one, "against": other, **asdict(pair.kappa)}


def _model_rows(accuracy: ModelAccuracy, against: str) -> Iterator[Row]:
    estimates = {
        "sensitivity": accuracy.sensitivity,
        "specificity": accuracy.specificity,
        "right_plane": accuracy.right_plane,
        "wrong_plane_flagged": accuracy.wrong_plane_flagged,
    }
    for measure, estimate in estimates.items():
        if estimate:
            yield {"measure": measure, "of": "model", "against": against, **asdict(estimate)}
