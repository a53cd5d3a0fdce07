"""Whether an audit only brings an earlier one up to date, or would lose some of it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.io.audit_record import Audit
from USQualityGuidanceLib.io.readers import recording_hash
from USQualityGuidanceLib.pipeline.audit.inputs import Entry, Stretch
from USQualityGuidanceLib.pipeline.audit.journal import Scored
from USQualityGuidanceLib.pipeline.audit.labels import has_labels
from USQualityGuidanceLib.quality.model import QualityModel


def what_is_lost(
    finished: Audit | None,
    journalled: Iterable[Scored],
    entries: Sequence[Entry],
    model: QualityModel,
    crop: str | None,
    flip: str | None,
) -> str | None:
    """Words to follow "an audit", or None. `journalled` are the files that this run would not take from the journal."""
    files = [file for file in finished.files if file.error is None] if finished else []
    scored = list(journalled)
    if finished:
        # Lines of another model beside a finished audit are those of a replacement that was stopped.
        scored = [one for one in scored if one.model_digest in (None, finished.model_digest)]
        scored += [Scored(file.path, finished.model_digest, finished.model, file.content_hash) for file in files]
    if other := next((one for one in scored if _is_of_another_model(one, model)), None):
        return f"made with another model ({'another version of ' if other.model == model.name else ''}{other.model})"

    now = _entries_now(scored, entries)
    if gone := sorted({one.path for one in scored} - now.keys()):
        return f"that would lose the scores of {len(gone):,} file(s) not found this time, such as {gone[0]}"
    for one in scored:
        if not all(_is_within(clip, now[one.path].stretches) for clip in one.clips):
            return f"that would lose the scores of {one.path} outside the manifest's frame ranges"

    rows = {path: entry.row for path, entry in now.items()}
    for file in files:
        if row := rows.get(file.path):
            if file.fps not in (None, row.fps):
                return f"that timed {file.source} at {file.fps:g} frames a second"
            if file.crop not in (None, crop):
                return f"made with --crop {file.crop}"
            if file.flip not in (None, flip):
                return f"made with --flip {file.flip}"
            if (file.crop, file.flip) != (crop, flip):
                return f"made without {'--crop' if file.crop != crop else '--flip'}"
            if file.in_manifest and not has_labels(row):
                return f"that would lose what a manifest said of {file.source}"
    return None


def _is_of_another_model(scored: Scored, model: QualityModel) -> bool:
    return scored.model_digest != model.digest if scored.model_digest else scored.model not in (None, model.name)


def _is_within(clip: tuple[int, int], stretches: Iterable[Stretch]) -> bool:
    return any(start <= clip[0] and (stop is None or clip[1] < stop) for start, stop in stretches)


def _entries_now(scored: Sequence[Scored], entries: Sequence[Entry]) -> dict[str, Entry]:
    """Each file that is still there, by its earlier path. One that has moved is known by its name and content."""
    present = {os.path.abspath(entry.row.path): entry for entry in entries if entry.stamps}
    by_name = defaultdict(list)
    for path in present:
        by_name[Path(path).name].append(path)

    @cache
    def by_content(name: str) -> dict[str | None, Entry]:
        found: dict[str | None, Entry] = {}
        for path in by_name[name]:
            with suppress(OSError, InputError):
                found[recording_hash(path)] = present[path]
        return found

    # A Windows path splits at either kind of slash, so the audit may have been made on any system.
    now = {
        one.path: present.get(one.path) or by_content(PureWindowsPath(one.path).name).get(one.content_hash)
        for one in scored
    }
    return {path: entry for path, entry in now.items() if entry}
