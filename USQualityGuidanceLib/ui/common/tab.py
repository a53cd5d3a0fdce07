"""What the panel expects of a tab."""

from typing import Any

from USQualityGuidanceLib.ui.workspace import Workspace


class Tab:
    """Builds `widget` in its constructor. It is not itself a Qt object, so it may hold any attribute."""

    widget: Any

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def enter(self) -> None:
        """The tab has come into view."""

    def leave(self) -> None:
        """Another tab, or another Slicer module, has taken its place."""

    def reset(self) -> None:
        """The scene is about to close, or the panel is: stop timers, remove observers and forget nodes.

        The worker is stopped just after this, which cancels every job.
        """

    def restore(self) -> None:
        """A scene has been loaded: find what was stored in it."""
