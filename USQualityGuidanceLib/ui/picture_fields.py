"""Where the user corrects the crop and the flip that were found."""

import numpy as np

from USQualityGuidanceLib.core.layout import Box, Flip, Stated
from USQualityGuidanceLib.core.roi import Roi
from USQualityGuidanceLib.scene.slice_view.roi_outline import RoiOutline
from USQualityGuidanceLib.ui.common.qt import connect, get, qt
from USQualityGuidanceLib.ui.common.widgets import combo, row
from USQualityGuidanceLib.ui.workspace import Workspace

_FLIPS: dict[str, Flip | None] = {
    "as found": None,
    "none": "none",
    "upside down": "ud",
    "left to right": "lr",
    "both ways": "both",
}


class PictureFields:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._in_use: Box | None = None
        self.outline = RoiOutline(workspace.stage, "crop", "Crop")
        self.crop = qt.QLineEdit()
        self.crop.setToolTip("Left, top, width and height of the ultrasound, in pixels. Empty: it is found")
        self.drag = qt.QPushButton("Drag")
        self.drag.setCheckable(True)
        self.drag.setToolTip("Shows the crop in the slice view, with corners to drag")
        connect(self.drag.toggled, self._show_outline)
        self.flip = combo(list(_FLIPS))
        self.flip.setToolTip("The flip that puts the probe at the top")
        self.rows = (("Crop", row(self.crop, self.drag)), ("Flip", self.flip))

    def show(self, stated: Stated) -> None:
        self.drag.setChecked(False)
        self.crop.setText("" if stated.crop is None else str(stated.crop))
        self.flip.setCurrentIndex(list(_FLIPS.values()).index(stated.flip))

    def show_box(self, in_use: Box | None) -> None:
        self._in_use = in_use
        self.crop.setPlaceholderText("as found" if in_use is None else f"as found: {in_use}")

    def chosen(self) -> tuple[str | None, Flip | None]:
        """Raises UsageError for a crop that is none."""
        if get(self.drag, "checked") and self.outline.node is not None:
            self.crop.setText(str(self._dragged()))
        text = get(self.crop, "text").strip()
        return str(Box.parse(text)) if text else None, _FLIPS[get(self.flip, "currentText")]

    def _start(self) -> Box:
        return self._in_use or Box.whole(self._workspace.display.follower.shape or (1, 1))

    def _show_outline(self) -> None:
        if not (get(self.drag, "checked") and self._workspace.showing):
            self.outline.forget()
            return
        box = self._start()
        centre = box.left + (box.width - 1) / 2, box.top + (box.height - 1) / 2
        rectangle = Roi(*centre, box.width / 2, box.height / 2, shape="sector")
        self.outline.show(rectangle, self._workspace.display.follower.pixel_frame)

    def _dragged(self) -> Box:
        """Each side follows whichever of its two corners has moved further."""
        start = self._start()
        top_left, top_right, bottom_right, bottom_left = np.array(self.outline.points()) + 0.5

        def side(before: int, *corners: float) -> float:
            return max(corners, key=lambda now: abs(now - before))

        dragged = Box.between(
            side(start.left, top_left[0], bottom_left[0]),
            side(start.top, top_left[1], top_right[1]),
            side(start.right, top_right[0], bottom_right[0]),
            side(start.bottom, bottom_left[1], bottom_right[1]),
        )
        return dragged.within(Box.whole(self._workspace.display.follower.shape or (1, 1)))
