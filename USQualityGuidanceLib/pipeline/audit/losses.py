"""Whether an audit only brings an earlier one up to date, or would lose some of it."""

import os
from collections.abc import Iterable, Sequence

from USQualityGuidanceLib.io.audit_record import Audit
from USQualityGuidanceLib.pipeline.audit.inputs import Entry
from USQualityGuidanceLib.pipeline.audit.journal import Scored
from USQualityGuidanceLib.pipeline.audit.labels import has_labels
from USQualityGuidanceLib.quality.model import QualityModel


def what_is_lost(
    finished: Audit | None, journalled: Iterable[Scored], entries: Sequence[Entry], model: QualityModel
) -> str | None:
    """Words to follow "an audit", or None. `journalled` are the files that this run would not take from the journal."""
    files = [file for file in finished.files if file.error is None] if finished else []
    scored = list(journalled)
    if finished:
        # Lines of another model beside a finished audit are those of a replacement that was stopped.
        scored = [one for one in scored if one.model_digest in (None, finished.model_digest)]
        scored += [Scored(file.path, finished.model_digest, finished.model) for file in files]
    for one in scored:
        if one.model_digest not in (None, model.digest) or (
            not one.model_digest and one.model not in (None, model.name)
        ):
            other = f"an earlier version of {one.model}" if one.model == model.name else one.model
            return f"made with another model ({other})"

    # Links are followed only for the few paths that differ, since that is slow on a network drive.
    rows = {os.path.abspath(entry.row.path): entry.row for entry in entries if entry.stamps}
    gone = sorted({one.path for one in scored} - rows.keys())
    reached = {os.path.realpath(path) for path in rows} if gone else set()
    if gone := [path for path in gone if os.path.realpath(path) not in reached]:
        return f"that would lose the scores of {len(gone):,} file(s) not found this time, such as {gone[0]}"

    for file in files:
        if row := rows.get(file.path):
            if file.fps not in (None, row.fps):
                return f"that timed {file.source} at {file.fps:g} frames a second"
            if file.in_manifest and not has_labels(row):
                return f"that would lose what a manifest said of {file.source}"
    return None
