"""Runs the chosen parts of the benchmark."""

import importlib.util
import os
import platform
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

from USQualityGuidanceLib import __version__
from USQualityGuidanceLib.benchmarking import inputs
from USQualityGuidanceLib.benchmarking.interfaces import SIZES, interface_table
from USQualityGuidanceLib.benchmarking.timing import Table
from USQualityGuidanceLib.core import documents
from USQualityGuidanceLib.core.errors import MissingExtraError, UsageError
from USQualityGuidanceLib.core.output import Output
from USQualityGuidanceLib.core.output_kinds import PEERS
from USQualityGuidanceLib.core.types import AnyPath, Progress, no_progress

PARTS = (*SIZES, "papers", "peers")
_ROUNDS = 7


def machine() -> str:
    system = f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores"
    return f"USQualityGuidance {__version__}, Python {platform.python_version()}, {system}"


def benchmark(
    parts: Sequence[str] = (),
    *,
    peers: AnyPath | None = None,
    data: AnyPath | None = None,
    work: AnyPath | None = None,
    progress: Progress = no_progress,
) -> Iterator[Table]:
    """Yields each table once it is measured: by default all that the installed extras and the arguments allow.

    `peers` is the Python of an environment that holds the peers, and `data` the folder of the public data sets. Their
    fitted models are kept in `work`, if that is given, and a later run only times them again.
    """
    if unknown := set(parts) - set(PARTS):
        raise UsageError(f"the parts of the benchmark are {', '.join(PARTS)}, not {', '.join(sorted(unknown))}")
    if ("peers" in parts or peers or data) and not (peers and data):
        raise UsageError("the peers need both their Python (--peers) and the public data (--data)")
    parts = parts or [*SIZES, *["papers"] * bool(importlib.util.find_spec("monai")), *["peers"] * bool(peers)]
    if work and "peers" in parts:
        # The folder is a cache that fills as the peers are fitted, so only its mark is written in one step.
        with Output(work, PEERS, {}).writing() as folder:
            documents.PEERS.write(folder / "peers.json", {})
    for part in parts:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if part in SIZES:
                yield interface_table(part, folder, progress)
            elif part == "papers":
                papers, frames = _needing_torch(part), inputs.there_and_back(1008, 784)
                for number, measure in enumerate((papers.clip_table, papers.pose_table)):
                    progress(number / 2, "the papers' models")
                    yield measure(frames, folder, _ROUNDS)
            elif peers and data:
                yield from _needing_torch(part).peer_tables(Path(peers), Path(data), Path(work or folder), progress)


def _needing_torch(part: str) -> ModuleType:
    try:
        return importlib.import_module(f"{__package__}.{part}")
    except ModuleNotFoundError as error:
        raise MissingExtraError(f"The benchmark's part {part}", "train") from error
