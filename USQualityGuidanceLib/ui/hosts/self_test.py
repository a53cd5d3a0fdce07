"""The test that Slicer runs on the installed module. It leaves the user's recordings in the scene."""

import time

import numpy as np

from USQualityGuidanceLib.io.arrays import ArrayRecording
from USQualityGuidanceLib.scene.storage.loaded_recording import LoadedRecording
from USQualityGuidanceLib.scene.storage.stored_scores import store_scores
from USQualityGuidanceLib.ui.common.qt import qt
from USQualityGuidanceLib.ui.hosts.dependencies import missing_requirements
from USQualityGuidanceLib.ui.panel import Panel

_PATIENCE_S = 180


def check_panel(panel: Panel) -> str:
    """Says what it checked, or raises AssertionError."""
    workspace, tab = panel.workspace, panel.show_tab("Quality")
    earlier = workspace.recording
    rows, columns = np.mgrid[:240, :320]
    brightness = 30 + 150 * np.exp(-(((np.hypot((columns - 160) / 100, (rows - 125) / 75) - 1) / 0.07) ** 2))
    frames = (brightness * np.random.default_rng(0).rayleigh(1, (30, 240, 320))).clip(0, 255).astype(np.uint8)
    recording = LoadedRecording.add(workspace.stage, ArrayRecording(frames, fps=10, source="self-test", simulated=True))
    try:
        workspace.choose(recording.sequence, frame=19)
        assert workspace.showing and workspace.frame == 19, "the slice view does not show the sequence"
        if missing_requirements():
            assert not panel.install_banner.widget.isHidden(), "packages are missing, and no button installs them"
            return "The panel shows a sequence. Scoring was not tested: install the packages first."
        tab.score()
        deadline = time.monotonic() + _PATIENCE_S
        while tab.bar.running and time.monotonic() < deadline:
            qt.QApplication.processEvents()
            time.sleep(0.005)
        assert len(workspace.scores) == 3, (
            f"3 s should give 3 clips, not {len(workspace.scores)}. {tab.bar.notice.text}"
        )
        assert workspace.display.badge.text.startswith("Quality"), "the slice view shows no score"
        assert workspace.display.gaze_label.text, "the slice view shows no gaze map"
        return "The worker scored a sequence, and the slice view shows its results."
    finally:
        store_scores(recording.sequence, ())
        recording.remove()
        if earlier is not None:
            workspace.choose(earlier.sequence)
