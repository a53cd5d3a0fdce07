"""Scores the open recording."""

from USQualityGuidanceLib.ui.tab import Tab
from USQualityGuidanceLib.ui.widgets import column
from USQualityGuidanceLib.ui.workspace import Workspace


class QualityTab(Tab):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.widget = column(None)
