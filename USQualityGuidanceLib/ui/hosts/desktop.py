"""Desktop Slicer as the host. Every call that only the application can serve is in this file or the entry file."""

import shutil
import sys
from collections.abc import Sequence
from typing import Any

import slicer

from USQualityGuidanceLib.scene.stage import Layout, Stage
from USQualityGuidanceLib.ui.hosts.host import Host

_SLICE_AND_3D = 5817
_DESCRIPTION = """
<layout type="horizontal" split="true">
  <item splitSize="550">
    <view class="vtkMRMLSliceNode" singletontag="Red">
      <property name="orientation" action="default">Axial</property>
      <property name="viewlabel" action="default">R</property>
      <property name="viewcolor" action="default">#F34A33</property>
    </view>
  </item>
  <item splitSize="450">
    <view class="vtkMRMLViewNode" singletontag="1">
      <property name="viewlabel" action="default">1</property>
    </view>
  </item>
</layout>
"""


def register_layout() -> None:
    manager = slicer.app.layoutManager()  # None without a main window
    node = manager.layoutLogic().GetLayoutNode() if manager else None
    if node is not None and not node.IsLayoutDescription(_SLICE_AND_3D):
        node.AddLayoutDescription(_SLICE_AND_3D, _DESCRIPTION)


class DesktopStage(Stage):
    """The Red slice view and the first 3D view."""

    def __init__(self) -> None:
        self.scene = slicer.mrmlScene
        self.app_logic = slicer.app.applicationLogic()

    @property
    def slice_logic(self) -> Any:
        return self._slice_widget().sliceLogic()

    @property
    def slice_renderer(self) -> Any:
        return self._slice_widget().sliceView().renderWindow().GetRenderers().GetFirstRenderer()

    @property
    def three_d_node(self) -> Any:
        return self._three_d_widget().mrmlViewNode()

    @property
    def three_d_renderer(self) -> Any:
        return self._three_d_widget().threeDView().renderWindow().GetRenderers().GetFirstRenderer()

    def request_render(self) -> None:
        manager = slicer.app.layoutManager()  # None while the application quits
        if manager and manager.sliceWidget("Red"):
            manager.sliceWidget("Red").sliceView().scheduleRender()
        if manager and manager.threeDViewCount:
            manager.threeDWidget(0).threeDView().scheduleRender()

    def set_layout(self, layout: Layout) -> None:
        register_layout()
        if manager := slicer.app.layoutManager():
            slice_alone = slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView
            manager.setLayout(slice_alone if layout is Layout.SLICE else _SLICE_AND_3D)

    # Slicer makes a view's widget only once a layout has shown that view.
    def _slice_widget(self) -> Any:
        if not slicer.app.layoutManager().sliceWidget("Red"):
            self.set_layout(Layout.SLICE)
        return slicer.app.layoutManager().sliceWidget("Red")

    def _three_d_widget(self) -> Any:
        if not slicer.app.layoutManager().threeDViewCount:
            self.set_layout(Layout.SLICE_AND_3D)
        return slicer.app.layoutManager().threeDWidget(0)


class DesktopHost(Host):
    def __init__(self) -> None:
        self.stage = DesktopStage()
        self.python = shutil.which("PythonSlicer") or sys.executable

    def install(self, requirements: Sequence[str]) -> None:
        with slicer.util.WaitCursor():
            slicer.util.pip_install(list(requirements))

    def show_playback(self, browser: object) -> None:
        slicer.modules.sequences.showSequenceBrowser(browser)
