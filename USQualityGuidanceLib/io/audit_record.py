"""`audit.json` and `files.csv`: what an audit knows of each file, beside its clips in `scores.csv`."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path

from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.layout import Flip
from USQualityGuidanceLib.core.staging import settle
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.io.captures import Capture
from USQualityGuidanceLib.io.tables import write_table

RECORD, FILES, SCORES, EXAMS, REPORT = "audit.json", "files.csv", "scores.csv", "exams.csv", "report.html"

_ONLY_IN_RECORD = ("path", "in_manifest", "unjudged", "captures")


@dataclass(frozen=True)
class AuditedFile:
    source: str
    """As in `scores.csv`."""
    path: str
    """Absolute."""
    content_hash: str | None = None
    """`recording_hash`; None for a file that could not be read."""
    subject: str | None = None
    """From the manifest, or "dicom-N", which numbers DICOM patients within this audit alone."""
    operator: str | None = None
    scanner: str | None = None
    frames: int = 0
    width: int = 0
    height: int = 0
    duration_s: float | None = None
    fps: float | None = None
    """The rate that was assumed, for a file without timing."""
    simulated: bool = False
    duplicate_of: str | None = None
    """The source of an earlier file with the same content."""
    clips: int = 0
    scored: int = 0
    flagged: int = 0
    median_quality: float | None = None
    error: str | None = None
    problems: tuple[str, ...] = ()
    exam: str | None = None
    """The manifest's; else "study-N", which numbers DICOM studies within this audit; else its folder's name."""
    site: str | None = None
    crop: str | None = None
    """The user's, as `L,T,W,H`. With `flip`, it must be given again to read the file as it was scored."""
    flip: Flip | None = None
    in_manifest: bool = False
    """Whether a manifest gave any of its labels."""
    unjudged: bool = False
    """Whether it could not be read or timed, so that what it shows is unknown."""
    captures: tuple[Capture, ...] = ()


@dataclass(frozen=True)
class Audit:
    folder: Path
    model: str
    """Its name, as in `scores.csv`."""
    model_location: str
    """What loads it: a shipped name, or the bundle's folder."""
    model_digest: str
    files: tuple[AuditedFile, ...]
    planes: tuple[str, ...] = ()
    """What an exam should hold, in order. A model that states no plane lends its own name."""

    @property
    def failed(self) -> tuple[AuditedFile, ...]:
        return tuple(file for file in self.files if file.error is not None)

    @property
    def distinct(self) -> tuple[AuditedFile, ...]:
        """Without the duplicates, which no total counts twice."""
        return tuple(file for file in self.files if file.duplicate_of is None)

    def summary(self) -> str:
        clips, scored, flagged = (
            sum(getattr(file, key) for file in self.distinct) for key in ("clips", "scored", "flagged")
        )
        counts = {
            "files": len(self.files),
            "unreadable": len(self.failed),
            "duplicates": len(self.files) - len(self.distinct),
            "clips scored": scored,
            "flagged": flagged,
            "not scored": clips - scored,
        }
        always = ("files", "clips scored", "flagged")
        return ", ".join(f"{label}: {count:,}" for label, count in counts.items() if count or label in always)


def write_audit(audit: Audit) -> None:
    files = [asdict(file) for file in audit.files]
    columns = [field.name for field in fields(AuditedFile) if field.name not in _ONLY_IN_RECORD]
    write_table(audit.folder / FILES, columns, (file | {"problems": " | ".join(file["problems"])} for file in files))
    about = {key: getattr(audit, key) for key in ("model", "model_location", "model_digest", "planes")}
    documents.AUDIT.write(audit.folder / RECORD, {**about, "files": files})


def is_audit(folder: AnyPath) -> bool:
    settle(folder)
    return Path(folder, RECORD).is_file()


def read_audit(folder: AnyPath) -> Audit:
    if not is_audit(folder):
        raise InputError(folder, f"is not a finished audit: it has no {RECORD}")

    def parse(record: documents.Fields) -> Audit:
        files, planes = tuple(map(_audited_file, record["files"])), tuple(record["planes"])
        return Audit(Path(folder), record["model"], record["model_location"], record["model_digest"], files, planes)

    return documents.AUDIT.read(Path(folder, RECORD), parse)


def _audited_file(stored: documents.Fields) -> AuditedFile:
    captures = tuple(Capture(**own | {"failed": tuple(own["failed"])}) for own in stored.get("captures", ()))
    as_tuples: documents.Fields = {"problems": tuple(stored["problems"]), "captures": captures}
    return AuditedFile(**stored | as_tuples)
