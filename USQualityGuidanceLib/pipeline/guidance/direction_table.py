"""The rows of `directions.csv`."""

from USQualityGuidanceLib.core.results import PoseEstimate
from USQualityGuidanceLib.guidance.directions import Directions

DIRECTION_COLUMNS = ("frame", "distance_mm", "angle_deg", "directions", "simulated", "confidence", "source", "side")


def direction_row(pose: PoseEstimate, way: Directions) -> dict[str, object]:
    """All but `simulated`, which the recording knows."""
    row: dict[str, object] = {"frame": pose.frame, "directions": way.words, "confidence": round(pose.confidence, 4)}
    if way.distance_mm is not None and way.angle_deg is not None:
        row |= {"distance_mm": round(way.distance_mm, 1), "angle_deg": round(way.angle_deg, 1)}
    if (bearing := way.bearing) is not None:
        row |= {"confidence": round(bearing.confidence, 4), "source": bearing.speaker}
        if bearing.crown is not None:
            row["side"] = "open" if bearing.side_open else "settled"
    return row
