"""The demo's results as a Slicer scene, and pictures of its views."""

from pathlib import Path

import vtk

from USQualityGuidanceLib.io.readers import open_recording
from USQualityGuidanceLib.pipeline.demo.result import DemoResult
from USQualityGuidanceLib.pipeline.guidance.pose_table import PoseTable
from USQualityGuidanceLib.pipeline.worker.source import FileSource
from USQualityGuidanceLib.scene.offscreen_stage import OffscreenStage
from USQualityGuidanceLib.scene.slice_view.display import SliceDisplay
from USQualityGuidanceLib.scene.storage.loaded_recording import LoadedRecording
from USQualityGuidanceLib.scene.storage.settings import Settings
from USQualityGuidanceLib.scene.storage.stored_poses import Located, store_poses
from USQualityGuidanceLib.scene.storage.stored_scores import Provenance, store_scores
from USQualityGuidanceLib.scene.three_d.display import GuidanceDisplay
from USQualityGuidanceLib.simulation.paths import Phase

_SIZE = (720, 540)


def save_views(result: DemoResult) -> list[Path]:
    """Writes `scene.mrb`, and the two views at a moment when the probe is settled. Returns the pictures."""
    # VTK warns that there is no display before it falls back to drawing without one.
    vtk.vtkLogger.SetStderrVerbosity(vtk.vtkLogger.VERBOSITY_ERROR)
    stage, pictures = OffscreenStage(_SIZE), [result.folder / "slice_view.png", result.folder / "3d_view.png"]
    try:
        recording = LoadedRecording.add(stage, open_recording(result.recording), FileSource(str(result.recording)))
        recording.note_move(str(result.at_home(result.recording)))
        model = str(result.at_home(result.model))
        store_scores(recording.sequence, result.clips, Provenance(model, result.model_digest))
        store_poses(
            recording.sequence, Located(PoseTable.of(result.poses), result.landmarks.name, result.landmarks.digest)
        )
        Settings(stage.scene).set("model", model)

        clip, slices, guidance = result.moment(Phase.SETTLED), SliceDisplay(stage), GuidanceDisplay(stage)
        frame = next(recording.frames(clip.gaze[-1].frame))
        slices.show(recording.volume, simulated=True)
        recording.seek(frame.index)
        slices.show_gaze(clip.gaze[-1])
        slices.show_score(clip)
        guidance.show_set(result.landmarks)
        guidance.show_target(result.target)
        guidance.show_pose(
            result.poses[frame.index], result.shape, frame.pixels, result.directions(frame.index), simulated=True
        )
        guidance.reset_view()
        stage.save(result.folder / "scene.mrb")
        stage.slice_view.save_png(pictures[0])
        stage.three_d_view.save_png(pictures[1])
    finally:
        stage.close()
    return pictures
