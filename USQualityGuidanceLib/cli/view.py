"""`usqg view`: the panel and its views, without desktop Slicer."""

import argparse
import os
import signal
import sys
from pathlib import Path

from USQualityGuidanceLib.core.errors import InputError, MissingExtraError, UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", type=Path, metavar="PATH", help="a recording, or a saved scene (.mrb)")
    parser.add_argument("--model", help="the quality model: a bundle's folder or a shipped name")
    parser.add_argument("--fps", type=float, help="the frame rate of a recording that has no timing")
    parser.add_argument("--config", type=Path, metavar="XML", help="the PLUS configuration of a tracked recording")


def run(args: argparse.Namespace) -> int:
    if args.path is not None and not args.path.is_file():
        raise InputError(args.path, "is a folder: use the Audit tab" if args.path.is_dir() else "no such file")
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise UsageError("there is no screen to open a window on; `usqg demo` draws the views into files")
    try:
        from PySide6.QtWidgets import QApplication

        from USQualityGuidanceLib.scene.offscreen_stage import OffscreenStage
        from USQualityGuidanceLib.ui.viewer.window import ViewerWindow
    except ModuleNotFoundError as error:
        raise MissingExtraError("usqg view", "viewer") from error

    application = QApplication.instance() or QApplication(["usqg"])
    stage = OffscreenStage()
    window = ViewerWindow(stage)
    window.show()
    if args.path is not None:
        window.open(args.path, fps=args.fps, config=args.config)
    if args.model:
        window.panel.workspace.set_model(Path(args.model).resolve() if Path(args.model).is_dir() else args.model)
    # Qt's loop would swallow the KeyboardInterrupt.
    earlier = signal.signal(signal.SIGINT, lambda *_: window.close())
    try:
        return int(application.exec())
    finally:
        signal.signal(signal.SIGINT, earlier)
        stage.close()
