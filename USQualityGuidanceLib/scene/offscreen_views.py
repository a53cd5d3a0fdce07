"""Slicer's slice and 3D views, drawn off screen. They need no Qt and no display."""

import sys
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import NDArray
from PIL import Image
from vtk.util.numpy_support import vtk_to_numpy

from USQualityGuidanceLib.core.files import replacing
from USQualityGuidanceLib.core.types import AnyPath
from USQualityGuidanceLib.scene.events import Observers, Signal


def _keep_triton_out() -> None:
    """Makes a later `import triton` fail, which torch takes to mean that it is not installed.

    Mesa and Triton each bring an LLVM, and loading Triton's after Mesa's ends the process. torch imports Triton
    wherever it finds it, but only `torch.compile` needs it.
    """
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]


class OffscreenView:
    """Mouse and key events given to `interactor` act as they do in desktop Slicer."""

    def __init__(self, app_logic: Any, factory: Any, managers: tuple[str, ...], style: Any) -> None:
        _keep_triton_out()
        self.needs_render = Signal()
        self.renderer = vtk.vtkRenderer()
        self.window = vtk.vtkRenderWindow()
        self.window.SetOffScreenRendering(True)
        self.window.SetMultiSamples(0)
        self.window.AddRenderer(self.renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        self.interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self.interactor.EnableRenderOff()  # drawing is slow, so its owner decides when
        self.interactor.Initialize()

        factory.SetMRMLApplicationLogic(app_logic)
        for manager in (f"vtkMRML{name}DisplayableManager" for name in managers):
            if not factory.IsDisplayableManagerRegistered(manager):
                factory.RegisterDisplayableManager(manager)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(factory, self.renderer)
        self._style = style
        style.SetDisplayableManagers(self._managers)
        style.SetInteractor(self.interactor)
        self._observers = Observers()
        self._observers.add(self._managers, vtk.vtkCommand.UpdateEvent, self.needs_render.emit)
        self._observers.add(self.interactor, vtk.vtkCommand.RenderEvent, self.needs_render.emit)

    def resize(self, width: int, height: int) -> None:
        self.interactor.UpdateSize(width, height)
        self.needs_render.emit()

    def capture(self) -> NDArray[np.uint8]:
        """Draws the view: (rows, columns, RGB), with row 0 on top."""
        self.window.Render()
        width, height = self.window.GetSize()
        pixels = vtk.vtkUnsignedCharArray()
        self.window.GetPixelData(0, 0, width - 1, height - 1, True, pixels, 0)
        return vtk_to_numpy(pixels).reshape(height, width, 3)[::-1].copy()

    def save_png(self, path: AnyPath) -> None:
        with replacing(path) as temporary:
            Image.fromarray(self.capture()).save(temporary, "PNG")

    def close(self) -> None:
        self._observers.clear()
        self._style.SetInteractor(None)
        self._managers.SetMRMLDisplayableNode(None)
        self.window.Finalize()


class SliceView(OffscreenView):
    def __init__(self, app_logic: Any, name: str = "Red") -> None:
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        style = slicer.vtkMRMLSliceViewInteractorStyle()
        super().__init__(app_logic, factory, ("Crosshair", "ModelSlice", "Markups"), style)
        self.renderer.GetActiveCamera().ParallelProjectionOn()
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(app_logic)
        self.logic.SetMRMLScene(app_logic.GetMRMLScene())
        app_logic.GetSliceLogics().AddItem(self.logic)
        self.node = self.logic.AddSliceNode(name)
        self.node.SetOrientationToAxial()
        style.SetSliceLogic(self.logic)
        self._managers.SetMRMLDisplayableNode(self.node)
        self._mapper = vtk.vtkImageMapper()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        self._actor = vtk.vtkActor2D()
        self._actor.SetMapper(self._mapper)
        self._actor.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(self._actor)
        self._observers.add(self.logic, vtk.vtkCommand.ModifiedEvent, self.needs_render.emit)
        # A closed or loaded scene brings its own idea of the view's size.
        for event in (slicer.vtkMRMLScene.EndCloseEvent, slicer.vtkMRMLScene.EndImportEvent):
            self._observers.add(app_logic.GetMRMLScene(), event, lambda: self.resize(*self.window.GetSize()))

    def resize(self, width: int, height: int) -> None:
        super().resize(width, height)
        self.logic.ResizeSliceNode(width, height)

    def capture(self) -> NDArray[np.uint8]:
        connection = self.logic.GetImageDataConnection()
        self._mapper.SetInputConnection(connection)
        self._actor.SetVisibility(connection is not None)
        return super().capture()


class ThreeDView(OffscreenView):
    def __init__(self, app_logic: Any, name: str = "1") -> None:
        factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
        managers = ("Camera", "View", "Model", "Markups", "OrientationMarker")
        super().__init__(app_logic, factory, managers, slicer.vtkMRMLThreeDViewInteractorStyle())
        self.logic = slicer.vtkMRMLViewLogic()
        self.logic.SetMRMLApplicationLogic(app_logic)
        self.logic.SetMRMLScene(app_logic.GetMRMLScene())
        app_logic.GetViewLogics().AddItem(self.logic)
        self.node = self.logic.AddViewNode(name)
        self._managers.SetMRMLDisplayableNode(self.node)

    def capture(self) -> NDArray[np.uint8]:
        self.renderer.ResetCameraClippingRange()
        return super().capture()
