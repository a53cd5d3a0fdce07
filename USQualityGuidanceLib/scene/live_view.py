"""The bedside views: the stream's image with its gaze map, and state, quality and directions in large letters."""

import textwrap
from typing import Any

import numpy as np

from USQualityGuidanceLib.core import geometry
from USQualityGuidanceLib.core.results import GazeMap, PoseEstimate
from USQualityGuidanceLib.core.states import State
from USQualityGuidanceLib.guidance.target import Target
from USQualityGuidanceLib.pipeline.guidance.set_overview import SetOverview
from USQualityGuidanceLib.pipeline.live.board import LiveBoard, age_words
from USQualityGuidanceLib.pipeline.live.types import LiveChecklist, LivePose
from USQualityGuidanceLib.scene import palette
from USQualityGuidanceLib.scene.caption import Caption
from USQualityGuidanceLib.scene.live_words import STATE_COLOURS, mend_words, quality_words, row_words
from USQualityGuidanceLib.scene.nodes import (
    UPRIGHT,
    ensure_node,
    in_scene,
    remove_nodes,
    set_pixels,
    show_as_grey,
    to_vtk,
)
from USQualityGuidanceLib.scene.slice_view.display import SliceDisplay
from USQualityGuidanceLib.scene.stage import Layout, Stage
from USQualityGuidanceLib.scene.three_d.display import GuidanceDisplay

_MOST_ROWS = 8
_LETTERS_A_LINE = 30


class LiveView:
    """The image has a node of its own and is drawn in its own plane, so it stays upright however the probe turns."""

    def __init__(self, stage: Stage, display: SliceDisplay) -> None:
        self._stage, self._display = stage, display
        self.volume: Any = None
        self.guidance = GuidanceDisplay(stage)
        self.headline, self.verdict = Caption(stage, (0, 1), 40), Caption(stage, (0, 1), 18)
        self.state, self.cause = Caption(stage, (0, 0), 30), Caption(stage, (0, 0), 14)
        self.mend = Caption(stage, (0, 1), 24)
        self.checklist = [Caption(stage, (1, 0), 22) for _ in range(_MOST_ROWS)]
        """From the bottom up."""
        self.pose_age = Caption(stage, (0, 0), in_3d=True)
        self.pose_age.actor.GetPositionCoordinate().SetValue(12, 40)
        self._gaze: GazeMap | None = None
        self._pose: LivePose | None = None
        self._prepared: SetOverview | None = None
        self._framed: Target | None = None
        self._sizes: tuple[int, ...] = ()
        display.changed.connect(self._note_owner)

    @property
    def showing(self) -> bool:
        """False while another tab has the slice view. The stream is then neither drawn nor disturbed."""
        return self.volume is not None and self._display.volume is self.volume

    @property
    def captions(self) -> tuple[Caption, ...]:
        return self.headline, self.verdict, self.mend, self.state, self.cause, self.pose_age, *self.checklist

    def take_over(self, overview: SetOverview | None, target: str, exam: bool) -> None:
        """Shows the stream, and sets up or hides the guidance."""
        if not in_scene(self.volume):
            self.volume = ensure_node(self._stage.scene, "vtkMRMLScalarVolumeNode", "live", "Live ultrasound")
            self.volume.SetIJKToRASMatrix(to_vtk(UPRIGHT))
            set_pixels(self.volume, np.zeros((3, 4), np.uint8))
            show_as_grey(self.volume)
            for node in (self.volume, self.volume.GetDisplayNode()):
                node.SetSaveWithScene(False)
        if not self.showing:
            self._display.show(self.volume)
            self._gaze = None
        self._pose = None
        self.pose_age.show("")
        self._stage.set_layout(Layout.SLICE if exam else Layout.SLICE_AND_3D)
        if exam or overview is None:
            self.guidance.hide()
        else:
            self.guidance.show_set(overview, landmarks=not overview.placed)
            self.guidance.show_target(overview.targets.get(target))
            self.guidance.show_pose(None)
            if overview is not self._prepared:
                self._prepare(overview)
            self._frame(overview.targets.get(target))

    def draw_image(self, board: LiveBoard) -> None:
        if self.showing and board.image is not None and in_scene(self.volume):
            set_pixels(self.volume, board.image.pixels)

    def draw_words(self, board: LiveBoard, now_s: float, *, gaze: bool, exam: bool) -> None:
        if not self.showing:
            return
        self._fit_letters(len(board.checklist.rows) if board.checklist else 0)
        headline, verdict, colour = quality_words(board, now_s)
        self.headline.show(headline, colour)
        self.verdict.show(verdict, colour)
        self.mend.show("" if exam else textwrap.fill(mend_words(board, now_s), _LETTERS_A_LINE), palette.YELLOW)
        self._draw_checklist(board.checklist)
        state, cause = board.state(now_s)
        self.state.show(state.words, STATE_COLOURS[state])
        self.cause.show(cause[:80])
        self._display.simulated_label.show("SIMULATED" * board.simulated, palette.PURPLE)
        if (newest := board.gaze(now_s) if gaze else None) is not self._gaze:
            self._gaze = newest
            self._display.show_gaze(newest)

    def draw_guidance(self, board: LiveBoard, now_s: float) -> None:
        if not self.showing:
            return
        live = board.fresh_pose(now_s)
        words = "" if board.pose is None else age_words(now_s - board.pose.arrived_s)
        self.pose_age.show(words if live or not words else f"No pose: the last was {words}", palette.GREY)
        if live is not self._pose:
            self._pose = live
            if live is None:
                self.guidance.show_pose(None)
            else:
                pixels = board.image.pixels if board.image and board.image.pixels.shape == live.shape else None
                self.guidance.show_pose(live.pose, live.shape, pixels, live.directions, simulated=board.simulated)

    def close(self) -> None:
        """Leaves no node or word of the stream."""
        if self.showing:
            self.guidance.show_pose(None)
            self._display.show(None)
        volume, self.volume = self.volume, None
        self._note_owner()
        remove_nodes(volume)

    def _draw_checklist(self, checklist: LiveChecklist | None) -> None:
        """Of a long one, the rows around the plane that is looked for."""
        lines: list[tuple[str, palette.Colour]] = []
        if checklist is not None:
            at = next((number for number, row in enumerate(checklist.rows) if row.plane == checklist.current), 0)
            first = max(min(at - _MOST_ROWS // 2, len(checklist.rows) - _MOST_ROWS), 0)
            for row in checklist.rows[first : first + _MOST_ROWS]:
                words, colour = row_words(row, checklist)
                lines.append((f"{row.plane.capitalize()}: {words.lower()}", colour))
        for caption in self.checklist:
            caption.show(*(lines.pop() if lines else ("", palette.BLACK)))

    def _frame(self, target: Target | None) -> None:
        """Looks at a new target from its side and a little above, so that a slide and a tilt from it both show."""
        camera = self._stage.camera_node
        if target is None or target is self._framed or camera is None:
            return
        self._framed = target
        lateral, depth, elevation = geometry.image_axes(target.image_to_model).T
        probe_mm = geometry.probe_position(target.image_to_model, target.shape)
        depth_mm = 2 * np.linalg.norm(geometry.image_centre(target.image_to_model, target.shape) - probe_mm)
        width, height = self._stage.three_d_renderer.GetSize()
        distance_mm = 3.4 * depth_mm * np.clip(0.9 * height / max(width, 1), 1.1, 2.5)
        centre_mm = probe_mm + 0.2 * depth_mm * depth
        camera.SetFocalPoint(*centre_mm)
        camera.SetPosition(*(centre_mm + distance_mm * (0.62 * elevation - 0.72 * lateral - 0.3 * depth)))
        camera.SetViewUp(*-depth)
        camera.ResetClippingRange()

    def _prepare(self, overview: SetOverview) -> None:
        """Makes every node now. A node's first showing takes longer than a frame may."""
        from USQualityGuidanceLib.guidance.directions import directions_to

        picture, pose = np.zeros((8, 8), np.uint8), np.eye(4)
        estimate = PoseEstimate(0, 0.0, State.OK, 1.0, (), pose, pose)
        way = next((directions_to(target, estimate, picture.shape) for target in overview.targets.values()), None)
        self.guidance.show_pose(estimate, picture.shape, picture, way)
        self.guidance.show_pose(None)
        self.guidance.reset_view()
        self._prepared = overview

    def _note_owner(self) -> None:
        if not self.showing:
            for caption in self.captions:
                caption.show("")
            self.guidance.forget()

    def _fit_letters(self, planes: int) -> None:
        """Letters grow with the views, so that a large screen can be read from further away."""
        sizes = (*self._stage.slice_renderer.GetSize(), self._stage.three_d_renderer.GetSize()[0], planes)
        if sizes == self._sizes:
            return
        self._sizes = sizes
        width, height, three_d_width, _ = sizes
        large, directions = max(min(width // 12, height // 17), 22), min(max(three_d_width // 23, 14), 48)
        row = large * (5 if planes <= 4 else 4) // 9  # A long list must not hide the anatomy.
        rows = ((caption, row, -14, 72 + number * row * 7 // 4) for number, caption in enumerate(self.checklist))
        for caption, size, x, y in (
            *rows,
            (self.mend, large * 5 // 8, 14, -40 - large * 7 // 4),
            (self.headline, large, 16, -16),
            (self.verdict, max(large * 2 // 5, 12), 12, -28 - large * 5 // 4),
            (self.state, large * 3 // 4, 16, 72),
            (self.cause, 14, 12, 44),
            (self.guidance.directions_label, directions, 12, -12),
            (self.guidance.simulated_label, 14, -12, -16 - 3 * directions),
        ):
            caption.actor.GetTextProperty().SetFontSize(size)
            caption.actor.GetPositionCoordinate().SetValue(x, y)
