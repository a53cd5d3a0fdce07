"""Each frame's pose, from the tracking transforms in the header of a PLUS sequence."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from USQualityGuidanceLib.core.types import Matrix
from USQualityGuidanceLib.io.formats.sequence_header import SequenceHeader
from USQualityGuidanceLib.io.problems import ProblemKind
from USQualityGuidanceLib.io.transforms import find_image_chain, missing_link, parse_matrix, placeholders, split_name


def read_poses(header: SequenceHeader, count: int, configured: Mapping[str, Matrix], problems: list[str]) -> Matrix:
    """`image_to_reference` for each frame, NaN where there is none. Says why under `problems`."""
    names = [key.removesuffix("Transform") for key in header.frame_fields if key.endswith("Transform")]
    statuses = {name: header.is_ok(f"{name}TransformStatus", count, absent=False) for name in names if split_name(name)}
    valid = [name for name, is_ok in statuses.items() if is_ok.any()]
    chain = find_image_chain(valid, configured)
    if chain is None:
        if statuses or count > 1:
            problems.append(_why_no_chain(list(statuses), valid, configured))
        return np.full((count, 4, 4), np.nan)
    links = {
        name: configured[name] if name in configured else _matrices(header, name, statuses[name])
        for name in chain.names
    }
    poses = np.broadcast_to(chain.apply_to_stacks(links), (count, 4, 4))
    if np.isnan(poses[:, 0, 0]).all():
        problems.append(ProblemKind.NO_POSES.saying(f"in no frame is all of {chain} valid"))
    return poses


def _why_no_chain(recorded: list[str], valid: list[str], configured: Mapping[str, Matrix]) -> str:
    if not recorded:
        cause = "the file has no PLUS tracking transforms, so guidance cannot take landmarks from it"
    elif (needed := find_image_chain(recorded, configured)) is None:
        return missing_link([*configured, *recorded])
    else:
        never = [name for name in needed.names if name not in valid and name not in configured]
        cause = f"the status of {' and '.join(never)} is never OK"
    return ProblemKind.NO_POSES.saying(cause)


def _matrices(header: SequenceHeader, name: str, is_ok: NDArray[np.bool_]) -> Matrix:
    matrices = np.full((len(is_ok), 16), np.nan)
    texts = header.frame_fields[f"{name}Transform"]
    for index in np.flatnonzero(is_ok).tolist():
        with suppress(KeyError, ValueError):
            text = texts[index]
            words = text.split()
            # The plain form is by far the commonest, and the chain checks all matrices at once.
            matrices[index] = words if len(words) == 16 and "," not in text else parse_matrix(text).ravel()
    stack = matrices.reshape(-1, 4, 4)
    stack[placeholders(stack)] = np.nan  # Slicer saves a sequence with every status OK.
    return stack
