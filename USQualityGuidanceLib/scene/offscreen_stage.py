"""Slicer's scene and logic without the application, started in the order that the application starts them."""

import tempfile
import zipfile
from pathlib import Path
from typing import Any

import slicer
import vtk

from USQualityGuidanceLib.core.errors import InputError
from USQualityGuidanceLib.core.files import replacing, scratch_folder
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.scene.events import Signal
from USQualityGuidanceLib.scene.offscreen_views import SliceView, ThreeDView
from USQualityGuidanceLib.scene.stage import Layout, Stage

_LOGICS = {
    "Volumes": "vtkSlicerVolumesLogic",
    "Models": "vtkSlicerModelsLogic",
    "Sequences": "vtkSlicerSequencesLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Cameras": "vtkSlicerCamerasModuleLogic",
}


class OffscreenStage(Stage):
    def __init__(self, size: tuple[int, int] = (640, 480)) -> None:
        self.layout = Layout.SLICE
        self.layout_changed = Signal()
        self._folder = tempfile.TemporaryDirectory(prefix="usqg-", ignore_cleanup_errors=True)
        self._start_scene()
        self.slice_view, self.three_d_view = SliceView(self.app_logic), ThreeDView(self.app_logic)
        for view in (self.slice_view, self.three_d_view):
            view.resize(*size)

    @property
    def slice_logic(self) -> Any:
        return self.slice_view.logic

    @property
    def slice_renderer(self) -> Any:
        return self.slice_view.renderer

    @property
    def three_d_node(self) -> Any:
        return self.three_d_view.node

    @property
    def three_d_renderer(self) -> Any:
        return self.three_d_view.renderer

    def request_render(self) -> None:
        self.slice_view.needs_render.emit()
        self.three_d_view.needs_render.emit()

    def set_layout(self, layout: Layout) -> None:
        self.layout = layout
        self.layout_changed.emit()

    def save(self, path: AnyPath) -> None:
        """Writes the scene as an .mrb that desktop Slicer opens."""
        # Slicer names the folder inside the archive after the file, and builds it beside the file.
        target = Path(path)
        with replacing(target) as temporary, scratch_folder(target.parent) as folder:
            written = folder / "scene.mrb"
            if not self.scene.WriteToMRB(written.resolve().as_posix()):
                raise InputError(path, "the scene could not be written")
            written.replace(temporary)

    def load(self, path: AnyPath) -> None:
        """Replaces the scene by that of an .mrb."""
        # Slicer empties the scene before it looks at the file.
        if not (zipfile.is_zipfile(path) and self.scene.ReadFromMRB(Path(path).resolve().as_posix(), True)):
            raise InputError(path, "not a Slicer scene bundle (.mrb) that can be read")

    def close(self) -> None:
        self.scene.Clear(0)
        self.slice_view.close()
        self.three_d_view.close()
        self._folder.cleanup()

    def _start_scene(self) -> None:
        scene = self.scene = slicer.vtkMRMLScene()
        app = self.app_logic = slicer.vtkSlicerApplicationLogic()
        app.SetMRMLScene(scene)
        app.SetTemporaryPath(self._folder.name)
        app.SetSliceLogics(vtk.vtkCollection())
        app.SetViewLogics(vtk.vtkCollection())
        app.GetColorLogic().SetMRMLScene(scene)
        app.SetModuleLogic("Colors", app.GetColorLogic())
        scene.AddNode(slicer.vtkMRMLCrosshairNode())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
        # An .mrb cannot be read without these two managers.
        cache, files = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(str(Path(self._folder.name, "cache")))
        files.SetCacheManager(cache)
        scene.SetCacheManager(cache)
        scene.SetDataIOManager(files)
        self._logics = [getattr(slicer, name)() for name in _LOGICS.values()]  # the application logic does not own them
        for module, logic in zip(_LOGICS, self._logics, strict=True):
            logic.SetMRMLApplicationLogic(app)
            logic.SetMRMLScene(scene)
            app.SetModuleLogic(module, logic)
