"""Finds the clips of a folder of good ones that do not belong there."""

from collections import Counter

import numpy as np

from USQualityGuidanceLib.core.planes import OTHER
from USQualityGuidanceLib.core.types import Floats
from USQualityGuidanceLib.quality.memory import squared_distances
from USQualityGuidanceLib.quality.naming import NAMES, name_plane, plane_chances

_MAJORITY = 0.7
_RULED_OUT = 0.1
"""A clip's chance of being the majority's plane, below which it is a stray."""
_COMPARED = 200
_SPREADS = 4.0
_LEAST_SPREAD = 0.45
"""Of the log distance. Without it, one of a set of nearly identical clips could pass for a stray."""


def common_plane(views: Floats) -> str:
    """The name that the backbone gives to most of the clips, from (clips, `VIEWS`). Empty if they are mixed."""
    if not views.size:
        return ""
    plane, count = Counter(name_plane(row).plane for row in views).most_common(1)[0]
    return plane if count >= _MAJORITY * len(views) else ""


def find_strays(views: Floats, descriptors: Floats) -> dict[int, str]:
    """The row of each stray, and why it is one. They must be few: about a fifth at most."""
    strays = {}
    if (plane := common_plane(views)) not in ("", OTHER):
        for row, chances in enumerate(views):
            if plane_chances(chances)[NAMES.index(plane)] < _RULED_OUT:
                named = name_plane(chances).plane
                looks = "another view" if named == OTHER else f"the {named} plane"
                strays[row] = f"it looks like {looks}, and most of the others like the {plane} plane"
        return strays
    # The backbone has no name for this plane. The distance to the median clip is one that strays cannot shorten.
    sample = descriptors[:: max(len(descriptors) // _COMPARED, 1)]
    logs = np.log([np.median(squared_distances(sample, row)) + 1e-6 for row in descriptors])
    low, median = np.percentile(logs, [16, 50])
    far = logs > median + _SPREADS * max(median - low, _LEAST_SPREAD)
    return dict.fromkeys(map(int, np.flatnonzero(far)), "it looks unlike most of the others")
