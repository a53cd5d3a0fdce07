from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from USQualityGuidanceLib.core.errors import UsageError, UsqgError
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.picture import region
from USQualityGuidanceLib.pipeline.quality import subjects
from USQualityGuidanceLib.quality import motion
from USQualityGuidanceLib.quality.calibration import calibrate, clips_needed
from USQualityGuidanceLib.quality.gaze import HEAT_SIZE, frame_heat
from USQualityGuidanceLib.quality.memory import fit_memory

ellipses = st.builds(
    Roi, st.floats(250, 390), st.floats(200, 280), st.floats(130, 160), st.floats(90, 110), st.floats(-80, 80)
)


@given(ellipses)
def test_an_ellipse_is_recovered_from_its_outline(roi):
    found = region.fit_ellipse(roi.outline(8))
    assert np.allclose(found.unit_to_image(), roi.unit_to_image(), atol=0.1)


@given(ellipses)
def test_the_head_is_found_in_the_frames_own_pixels(roi):
    mask = cv2.fillConvexPoly(np.zeros((480, 640), np.uint8), roi.outline(64).round().astype(np.int32), 255)
    found = region.head_ellipse(region.shrink(mask, region.FINDER_SIZE) - 127.5, mask.shape)
    assert np.allclose(found.unit_to_image(), roi.unit_to_image(), atol=6)


@given(ellipses, st.integers(50, 110), st.integers(40, 90))
def test_a_spot_in_the_crop_maps_back_to_where_it_was_in_the_frame(roi, column, row):
    to_image = region.crop_to_image(roi)
    x, y = to_image @ (column, row, 1)
    rows, columns = np.ogrid[:480, :640]
    frame = (255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 200)).astype(np.uint8)
    crop = region.cut_out(frame, to_image)
    assert np.unravel_index(crop.argmax(), crop.shape) == (row, column)
    heat = frame_heat(crop.astype(np.float32), to_image, frame.shape)
    peak = np.unravel_index(heat.argmax(), heat.shape)[::-1]
    assert np.allclose((np.array(peak) + 0.5) * (640, 480) / HEAT_SIZE - 0.5, (x, y), atol=3)


def test_the_sector_leaves_out_burned_in_text():
    frame = np.zeros((480, 640), np.uint8)
    frame[100:400, 200:500] = np.random.default_rng(0).integers(20, 200, (300, 300))
    cv2.putText(frame, "24Hz", (5, 30), cv2.FONT_HERSHEY_PLAIN, 1.5, 255)
    sector = region.imaged_sector(region.shrink(frame, region.FINDER_SIZE), frame.shape)
    assert np.allclose(sector.outline()[[0, 2]], [[200, 100], [500, 400]], atol=5)
    frame[100:400] = 0
    assert region.is_blank(frame)
    assert region.is_blank(np.full((480, 640), 128, np.uint8))


def test_flow_measures_a_shift_in_the_frames_pixels():
    texture = cv2.resize(np.random.default_rng(0).integers(0, 255, (24, 32), dtype=np.uint8), (640, 480))
    thumbnails = [motion.thumbnail(np.roll(texture, shift, axis=1)) for shift in (0, 12)]
    assert np.median(motion.flow_px(*thumbnails, texture.shape)) == pytest.approx(12, abs=1.5)


def test_the_threshold_flags_the_asked_share_of_new_good_clips():
    rng = np.random.default_rng(0)
    for count in (19, 39, 199):
        flags = [calibrate(rng.normal(size=count), 0.05).flags(rng.normal()) for _ in range(3000)]
        assert np.mean(flags) == pytest.approx(0.05, abs=0.012)


def test_quality_is_the_percentile_among_held_out_clips():
    calibration = calibrate(np.arange(20), 0.05)
    assert [calibration.quality(anomaly) for anomaly in (-1, 4.5, 19, 28.5)] == pytest.approx([100, 75, 5, 1.25])
    assert [calibration.shortfall(anomaly) for anomaly in (4.5, 28.5)] == [0, 1]


def test_too_few_clips_and_impossible_rates_are_refused():
    assert [clips_needed(rate) for rate in (0.05, 0.1, 0.01)] == [19, 9, 99]
    with pytest.raises(UsqgError, match="at least 19"):
        calibrate(np.arange(18), 0.05)
    with pytest.raises(UsageError, match=r"such as 0\.05"):
        clips_needed(5)


def test_a_subjects_own_clips_never_calibrate_each_other():
    rng = np.random.default_rng(0)
    people = rng.normal(size=(60, 16)).astype(np.float32)
    owners = np.repeat(np.arange(30), 12)
    cues = np.zeros(3, np.float32)
    memory, held_out = fit_memory(people[owners], np.tile(cues, (360, 1)), owners, np.ones(360, bool))
    strangers = [memory.compare(person, cues)[0].sum() for person in people[30:]]
    assert np.median(strangers) == pytest.approx(np.median(held_out), abs=1)
    remembered = np.array([memory.compare(person, cues)[0].sum() for person in people[:30]])
    assert (remembered < np.array(held_out[::12]) - 0.5).all()


def bases(paths, stated=None, patients=None):
    nothing = [None] * len(paths)
    found = subjects.assign_subjects([Path(path) for path in paths], stated or nothing, patients or nothing)
    return len({subject.key for subject in found}), {subject.basis for subject in found}


def test_subjects_come_from_the_manifest_then_the_patient_then_folders_then_files():
    nested = ["good/site/a/1.dcm", "good/site/a/more/2.dcm", "good/site/b/3.dcm"]
    assert bases(nested, ["x", "x", "x"], ["p", "q", "r"]) == (1, {subjects.MANIFEST})
    assert bases(nested, None, ["p", "q", "r"]) == (3, {subjects.DICOM})
    assert bases(nested) == (2, {subjects.FOLDER})
    assert bases(["good/1.png", "good/2.png"]) == (2, {subjects.FILE})


def test_one_anonymised_patient_id_gives_way_to_folders():
    assert bases(["good/a/1.dcm", "good/b/2.dcm"], None, ["anon", "anon"]) == (2, {subjects.FOLDER})
    assert bases(["good/1.dcm", "good/2.dcm"], None, ["p", "p"]) == (1, {subjects.DICOM})
