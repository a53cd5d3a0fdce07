import numpy as np
import pytest

pytest.importorskip("monai")

from support.shown_scans import head

from USQualityGuidanceLib.core.layout import Box
from USQualityGuidanceLib.core.types import no_progress
from USQualityGuidanceLib.picture.survey import SURVEY_FILE, Content, Surveyor, shipped_surveyor
from USQualityGuidanceTraining.loop import Schedule
from USQualityGuidanceTraining.picture.recipe import build_survey
from USQualityGuidanceTraining.picture.scans import Scan, Scans, stored
from USQualityGuidanceTraining.picture.screens import ScreenMaker


@pytest.fixture(scope="module")
def maker():
    return ScreenMaker(Scans([stored(head())], [Scan(stored(head()))]))


def test_generated_screens_are_what_their_labels_say(maker):
    screens = [maker.any(np.random.default_rng(seed)) for seed in range(80)]
    assert {screen.content for screen in screens} == set(Content)
    greys = [screen.pixels[..., 1].copy() for screen in screens]
    surveys = [shipped_surveyor()(grey, None, None, Box.whole(grey.shape)) for grey in greys]
    pairs = list(zip(screens, surveys, strict=True))
    assert np.mean([survey.content.argmax() == screen.content for screen, survey in pairs]) > 0.85
    assert np.median([survey.box.overlap(screen.box) for screen, survey in pairs if not screen.content]) > 0.85


def test_the_recipe_writes_a_network_that_the_surveyor_runs(maker, tmp_path):
    bundle = build_survey(maker, Schedule(steps=2), tmp_path, tmp_path / "screen", no_progress, batch=4)
    survey = Surveyor(bundle.model_path(SURVEY_FILE))(head(), None, None, Box.whole(head().shape))
    assert bundle.metadata["training"] == {"steps": 2, "batch": 4}
    assert survey.box.fits(head().shape)
    assert np.isfinite([*survey.content, *survey.side, survey.flow]).all()
