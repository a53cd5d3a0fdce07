"""`usqg demo`."""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from USQualityGuidanceLib.cli.common.viewer_setup import has_viewer, how_to_view
from USQualityGuidanceLib.io.progress import progress_bar
from USQualityGuidanceLib.pipeline.demo.result import DemoResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR", help="the folder (default: demo)")
    parser.add_argument("--overwrite", action="store_true", help="replace a demo whose files have been edited")
    parser.add_argument("--no-views", action="store_true", help="leave out the Slicer scene and its pictures")


def run(args: argparse.Namespace) -> int:
    from USQualityGuidanceLib.pipeline.demo.run import demo  # not at the top: the drawing process imports this module

    notes = []

    def draw_views(result: DemoResult) -> list[Path]:
        if args.no_views:
            return []
        if not has_viewer():
            again = how_to_view(["demo", "--out", str(args.out.resolve())])
            notes.append(f'A Slicer scene and pictures of its views need the "viewer" extra. {again}')
            return []
        # Where there is no OpenGL, VTK ends its process instead of raising.
        try:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                pictures = process.submit(_save_views, result).result()
        except (BrokenProcessPool, ImportError) as error:
            cause = str(error) if isinstance(error, ImportError) else "they need OpenGL"
            notes.append(f"The views were not drawn: {cause}. On Debian or Ubuntu, install libegl1 libgl1-mesa-dri.")
            return []
        notes.append(f"To explore the scene, run: usqg view {args.out / 'scene.mrb'}")
        return pictures

    with progress_bar() as progress:
        result = demo(args.out, draw_views=draw_views, overwrite=args.overwrite, progress=progress)
    print(result, f"Open {args.out / 'report.html'}", *notes, sep="\n")
    return 0


def _save_views(result: DemoResult) -> list[Path]:
    from USQualityGuidanceLib.scene.demo_scene import save_views

    return save_views(result)
