"""Images that are stamped on arrival, some time after the scanner made them."""

import numpy as np
import pytest
from PIL import Image
from support.streams import EPOCH_S, speckle

from USQualityGuidanceLib.core.layout import NOTHING_STATED
from USQualityGuidanceLib.pipeline.live.clock import RunClock
from USQualityGuidanceLib.pipeline.live.connection import Connection
from USQualityGuidanceLib.pipeline.live.types import ImageArrival, PoseArrival

RATE = 20
TISSUE = Image.fromarray(speckle(0, (10, 30))).resize((240, 48), Image.BICUBIC)


def to_and_fro(time_s):
    return 60 + 20 * np.sin(2.1 * time_s)


def by_hand(time_s):
    return 60 + 18 * np.sin(1.3 * time_s) + 7 * np.sin(3.7 * time_s + 1) + 2 * np.sin(8.3 * time_s)


def scan(motion, lag_s, picture_at=None):
    """The probe slides along its own row of pixels, 1 mm to each. Gives the connection and the last pose's error."""
    connection, clock = Connection({"ImageToProbe": np.eye(4)}, None, NOTHING_STATED), RunClock()
    for index in range(12 * RATE):
        time_s = index / RATE
        pose = np.eye(4) + np.outer([motion(time_s), 0, 50, 0], [0, 0, 0, 1])
        connection.add_pose(PoseArrival("ProbeToReference", EPOCH_S + time_s, time_s, pose, "OK"))
        left = (picture_at or motion)(time_s - lag_s)
        pixels = np.asarray(TISSUE.resize((64, 48), Image.BILINEAR, (left, 0, left + 64, 48))) // 2
        image = ImageArrival("Image_Image", EPOCH_S + time_s, time_s, pixels + speckle(index) // 16, np.eye(4))
        connection.add_image(image)
        clock.advance(image, reconnected=False)
        picture, _ = connection.picture_of(image, index, clock)
    return connection, abs(picture.source.image_to_reference[0, 3] - left)


@pytest.mark.parametrize(("motion", "lag_s"), [(to_and_fro, 0.15), (by_hand, 0.3), (by_hand, 2.0)])
def test_a_lag_is_measured_reported_and_taken_out_of_the_poses(motion, lag_s):
    connection, error_mm = scan(motion, lag_s)
    report = connection.preflight(12.0)
    assert report.image_lag_s == pytest.approx(lag_s, abs=0.03)
    assert f"lag the tracker by {report.image_lag_s:.2f} s" in report.lines()[-1]
    assert error_mm < 1.5


@pytest.mark.parametrize(("motion", "picture_at"), [(to_and_fro, None), (by_hand, None), (by_hand, lambda _: 60)])
def test_no_lag_is_found_in_a_timely_stream_or_in_pictures_that_ignore_the_probe(motion, picture_at):
    assert scan(motion, 0, picture_at)[0].lag_s == 0
