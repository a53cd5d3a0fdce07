"""Text in a view. It is an actor of its own, since Slicer's DataProbe rewrites all four corner annotations."""

from typing import Any

import vtk

from USQualityGuidanceLib.scene.palette import BLACK, Colour, ink_on, unit
from USQualityGuidanceLib.scene.stage import Stage

_MARGIN_PX = 12


class Caption:
    def __init__(self, stage: Stage, anchor: tuple[float, float], size: int = 14, *, in_3d: bool = False) -> None:
        """`anchor` is (x, y) from the view's bottom left, each 0, 0.5 or 1."""
        self._stage = stage
        self._in_3d = in_3d
        self._renderer: Any = None
        self._shown: tuple[str, Colour] = ("", BLACK)
        self.actor = vtk.vtkTextActor()
        corner = vtk.vtkCoordinate()
        corner.SetCoordinateSystemToNormalizedViewport()
        corner.SetValue(*anchor)
        position = self.actor.GetPositionCoordinate()
        position.SetCoordinateSystemToViewport()
        position.SetReferenceCoordinate(corner)
        position.SetValue(*(_MARGIN_PX * (1 - 2 * side) for side in anchor))
        style = self.actor.GetTextProperty()
        style.SetJustification(round(2 * anchor[0]))
        style.SetVerticalJustification(round(2 * anchor[1]))
        style.SetFontSize(size)
        style.SetBold(size >= 16)
        style.SetLineSpacing(1.15)
        style.SetFrame(True)  # in the background's colour, as padding
        style.SetFrameWidth(max(3, size // 4))
        style.SetBackgroundOpacity(1)

    @property
    def text(self) -> str:
        return self._shown[0]

    def show(self, text: str, background: Colour = BLACK) -> None:
        """Empty text hides it."""
        if (text, background) == self._shown:
            return
        self._shown = (text, background)
        if self._renderer is not None:
            self._renderer.RemoveViewProp(self.actor)
            self._renderer = None
        if text:
            style = self.actor.GetTextProperty()
            style.SetColor(unit(ink_on(background)))
            style.SetBackgroundColor(unit(background))
            style.SetFrameColor(unit(background))
            # VTK hands text to Matplotlib, where that is installed, if it holds a pair of "$" or a "|".
            self.actor.SetInput(text.replace("$", "\\$").replace("|", "\\|"))
            self._renderer = self._stage.three_d_renderer if self._in_3d else self._stage.slice_renderer
            self._renderer.AddViewProp(self.actor)
        self._stage.request_render()
