"""The one button that installs the light dependencies. It shows only while some are missing."""

import subprocess

from USQualityGuidanceLib.ui.common.widgets import Notice, button, column
from USQualityGuidanceLib.ui.hosts.dependencies import missing_requirements, pinned_in_place
from USQualityGuidanceLib.ui.hosts.host import Host


class InstallBanner:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.notice = Notice()
        tip = "Downloads them from PyPI. Slicer's NumPy and VTK stay as they are."
        self.button = button("Install the packages", self._install, tip, primary=True)
        self.widget = column(self.notice.widget, self.button)
        self._refresh()

    def _refresh(self) -> None:
        names = [line.partition(">=")[0] for line in missing_requirements()]
        if names:
            self.notice.warn(f"Opening files and running models need these Python packages: {', '.join(names)}.")
        else:
            self.widget.setVisible(False)

    def _install(self) -> None:
        self.button.setEnabled(False)
        try:
            self._host.install([*missing_requirements(), *pinned_in_place()])
        except (subprocess.CalledProcessError, OSError):
            self.notice.warn("The packages could not be installed. Check the connection; the log has pip's reason.")
        else:
            self._refresh()
        finally:
            self.button.setEnabled(True)
