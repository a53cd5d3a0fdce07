"""`usqg view`: the panel and its views, without desktop Slicer."""

import argparse
import os
import signal
import sys
from pathlib import Path

from USQualityGuidanceLib.cli.common.viewer_setup import has_viewer, how_to_view
from USQualityGuidanceLib.core.errors import InputError, UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", type=Path, metavar="PATH", help="a recording, or a saved scene (.mrb)")
    parser.add_argument("--model", help="the quality model: a bundle's folder or a shipped name")
    parser.add_argument("--fps", type=float, help="the frame rate of a recording that has no timing")
    parser.add_argument("--config", type=Path, metavar="XML", help="the PLUS configuration of a tracked recording")


def run(args: argparse.Namespace) -> int:
    if args.path is not None and not args.path.is_file():
        raise InputError(args.path, "is a folder: use the Audit tab" if args.path.is_dir() else "no such file")
    if not has_viewer():
        raise UsageError(f'usqg view needs the "viewer" extra. {how_to_view(_words(args))}')
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise UsageError("there is no screen to open a window on; `usqg demo` draws the views into files")
    from PySide6.QtWidgets import QApplication

    from USQualityGuidanceLib.scene.offscreen_stage import OffscreenStage
    from USQualityGuidanceLib.ui.viewer.window import ViewerWindow

    application = QApplication.instance() or QApplication(["usqg"])
    stage = OffscreenStage()
    window = ViewerWindow(stage)
    window.show()
    if args.path is not None:
        window.open(args.path, fps=args.fps, config=args.config)
    if args.model:
        window.panel.workspace.set_model(_model(args.model))
    # Qt's loop would swallow the KeyboardInterrupt.
    earlier = signal.signal(signal.SIGINT, lambda *_: window.close())
    try:
        return int(application.exec())
    finally:
        signal.signal(signal.SIGINT, earlier)
        stage.close()


def _words(args: argparse.Namespace) -> list[str]:
    """This command again, with paths that hold in any folder."""
    words = ["view"]
    if args.path is not None:
        words.append(str(args.path.resolve()))
    if args.model:
        words += ["--model", str(_model(args.model))]
    if args.fps:
        words += ["--fps", str(args.fps)]
    if args.config:
        words += ["--config", str(args.config.resolve())]
    return words


def _model(name_or_folder: str) -> Path | str:
    return Path(name_or_folder).resolve() if Path(name_or_folder).is_dir() else name_or_folder
