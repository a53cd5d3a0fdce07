"""Loads the entry file as a fresh desktop Slicer would, in a process of its own. Prints what it saw, as JSON.

The scene, logic and views are real. Only the application around them, which no package has, is stood in for.
Usage: desktop_slicer.py MODULE_FOLDER bare|installed
"""

import contextlib
import importlib
import importlib.metadata
import json
import sys
import types
import unittest
from pathlib import Path
from types import SimpleNamespace

SLICERS_OWN = {"numpy": "numpy", "scipy": "scipy", "vtk": "vtk", "pydicom": "pydicom", "PIL": "pillow"}
HARNESS = {"slicer", "slicer_core", "vtkmodules", "PySide6", "shiboken6", "shibokensupport", "support"}


class BareSlicer:
    """Hides every installed package that Slicer does not bring."""

    def __init__(self):
        self.version = importlib.metadata.version
        self.hidden = set(importlib.metadata.packages_distributions()) - set(SLICERS_OWN) - HARNESS
        self.hidden -= {"USQualityGuidanceLib", *sys.stdlib_module_names}
        sys.meta_path.insert(0, self)
        importlib.metadata.version = self.visible_version

    def find_spec(self, name, *_):
        if name in self.hidden:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

    def visible_version(self, name):
        if name not in SLICERS_OWN.values():
            raise importlib.metadata.PackageNotFoundError(name)
        return self.version(name)


def stand_in_for_the_application(slicer, stage, seen):
    def view_widget(view):
        drawn = SimpleNamespace(renderWindow=lambda: view.window, scheduleRender=lambda: None)
        return SimpleNamespace(
            sliceLogic=lambda: view.logic,
            sliceView=lambda: drawn,
            threeDView=lambda: drawn,
            mrmlViewNode=lambda: view.node,
        )

    layouts = slicer.vtkMRMLLayoutLogic()
    layouts.SetMRMLScene(stage.scene)
    manager = SimpleNamespace(
        layoutLogic=lambda: layouts,
        setLayout=layouts.GetLayoutNode().SetViewArrangement,
        sliceWidget=lambda name: view_widget(stage.slice_view),
        threeDWidget=lambda index: view_widget(stage.three_d_view),
        threeDViewCount=1,
    )
    slicer.mrmlScene = stage.scene
    slicer.app = SimpleNamespace(
        applicationLogic=lambda: stage.app_logic, layoutManager=lambda: manager, connect=lambda signal, slot: slot()
    )
    slicer.modules = SimpleNamespace(sequences=SimpleNamespace(showSequenceBrowser=lambda browser: True))
    slicer.util.WaitCursor = contextlib.nullcontext
    slicer.util.pip_install = seen["pip"].append
    bases = sys.modules["slicer.ScriptedLoadableModule"] = types.ModuleType("ScriptedLoadableModule")
    bases.ScriptedLoadableModule = type("Module", (), {"__init__": lambda self, parent: None})
    bases.ScriptedLoadableModuleLogic = object
    bases.ScriptedLoadableModuleWidget = type("Widget", (), {"setup": lambda self: None})
    bases.ScriptedLoadableModuleTest = type(
        "Test", (unittest.TestCase,), {"delayDisplay": lambda self, text: seen.update(self_test=text)}
    )
    return layouts


def main(folder, mode):
    sys.path[:1] = [folder, str(Path(__file__).parents[1])]
    if mode == "bare":
        BareSlicer()
    errors, seen = [], {"pip": []}
    sys.excepthook = lambda *error: (errors.append(repr(error[1])), sys.__excepthook__(*error))
    import slicer
    from PySide6.QtWidgets import QApplication, QVBoxLayout, QWidget

    from support import strict_qt

    strict_qt.install()
    from USQualityGuidanceLib.scene.offscreen_stage import OffscreenStage

    application, stage, parent = QApplication([]), OffscreenStage((320, 240)), QWidget()
    layouts = stand_in_for_the_application(slicer, stage, seen)
    entry, about = importlib.import_module("USQualityGuidance"), SimpleNamespace()
    entry.USQualityGuidance(about)
    widget = entry.USQualityGuidanceWidget()
    widget.layout = QVBoxLayout(parent)
    widget.setup()
    widget.enter()
    parent.show()
    slicer.util.getModuleWidget = lambda name: widget
    seen["pip_before_click"] = list(seen["pip"])
    for title in widget.panel.tabs:
        widget.panel.show_tab(title)
        application.processEvents()
    seen["banner"] = widget.panel.install_banner.button.isVisible()
    entry.USQualityGuidanceTest().test_the_panel_scores_a_sequence_in_its_worker()
    if mode == "bare":
        widget.panel.install_banner.button.click()
    else:
        from support.pictures import marked_image
        from USQualityGuidanceLib.io.arrays import ArrayRecording
        from USQualityGuidanceLib.scene.storage.loaded_recording import LoadedRecording

        cine = LoadedRecording.add(stage, ArrayRecording([marked_image()] * 3))
        seen["scripted"] = [clip.state for clip in widget.logic.score(cine.sequence)]
    widget.panel.show_tab("Guidance")
    seen["views"] = [node.GetLayoutName() for node in layouts.GetViewNodes()]
    stage.scene.Clear(0)
    widget.exit()
    slicer.app.layoutManager = lambda: None  # the main window goes before the modules do
    widget.cleanup()
    heavy = {"onnxruntime", "cv2", "faiss", "torch", "av"} & set(sys.modules)
    seen.update(
        errors=errors, icon=not about.icon.isNull(), heavy=sorted(heavy), worker=widget.panel.workspace.worker.pid
    )
    print(json.dumps(seen))
    stage.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
