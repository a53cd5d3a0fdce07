"""Compares recorded runs, as `usqg compare` does."""

from pathlib import Path

from USQualityGuidanceLib.ui.common.job_bar import JobBar
from USQualityGuidanceLib.ui.common.widgets import PathField, button, form, group, row
from USQualityGuidanceLib.ui.workspace import Workspace


class RunComparer:
    def __init__(self, workspace: Workspace, recorded_in: PathField) -> None:
        self._workspace, self._recorded_in = workspace, recorded_in
        self.bar = JobBar(workspace.worker)
        self.runs = PathField("A folder of runs", "folder", hint="All in the folder to record in")
        self.expert = PathField("An expert's run, or a folder of them", "folder", hint="Optional: runs for the band")
        self.out = PathField("A folder for the comparison", "folder", hint='"comparison", beside the runs')
        self.compare_button = button("Compare", self._compare, "Learning curves, and a table for statistics")
        fields = form(("Runs", self.runs.widget), ("Expert", self.expert.widget), ("Save in", self.out.widget))
        self.widget = group("Compare runs", fields, row(self.compare_button, None), self.bar.widget)

    def _compare(self) -> None:
        runs = self.runs.path or self._recorded_in.path
        if runs is None:
            self.bar.notice.warn("Choose the folder that holds the runs.")
            return
        arguments = {
            "runs": str(runs.absolute()),
            "expert": [str(self.expert.path.absolute())] if self.expert.path else [],
            "out": str((self.out.path or runs / "comparison").absolute()),
        }
        self.bar.start("live.compare", arguments, on_done=self._open)

    def _open(self, report: Path) -> None:
        self.bar.notice.say(f"Saved in {report.parent}")
        self._workspace.host.open_file(report)
