import functools
import re
from pathlib import Path

import pytest
from support.strict_qt import PythonQtError

import USQualityGuidanceLib
from USQualityGuidanceLib.ui.common.qt import connect, get, qt


def run_as_product(code):
    names = {"__name__": "USQualityGuidanceLib.ui.example", "qt": qt, "get": get, "connect": connect}
    exec(code, names)
    return names


@pytest.mark.parametrize(
    "code",
    [
        "qt.QLabel().text()",
        "qt.QComboBox().count()",
        "qt.QWidget().width()",
        "qt.QLabel().text = 'b'",
        "qt.QWidget().mine = 1",
        "qt.QLabel(text='a')",
        "qt.QComboBox().addItem('a', userData=1)",
        "qt.Qt.AlignmentFlag.AlignLeft",
        "b = qt.QPushButton(); b.clicked.connect(print)",
        "qt.QCheckBox().checkState() == 2",
        "qt.QLabel().setText(None)",
        "qt.QComboBox().addItem('a', [1])",
        "qt.QTabWidget().setTabVisible(0, False)",
        "qt.QComboBox().setPlaceholderText('a')",
        "t = qt.QTableWidget(); t.horizontalHeader().defaultSectionSize()",
        "get(qt.QTableWidget(), 'currentRow')",
    ],
)
def test_what_pythonqt_takes_differently_raises(qt_application, code):
    with pytest.raises(PythonQtError):
        run_as_product(code)


def test_the_adapter_reads_properties_and_calls_any_kind_of_slot(qt_application):
    assert run_as_product("label = qt.QLabel(); label.setText('b'); text = get(label, 'text')")["text"] == "b"
    calls, button = [], qt.QPushButton()
    connect(button.clicked, functools.partial(calls.append, "clicked"))
    button.click()
    assert calls == ["clicked"]


def test_an_exception_in_a_slot_or_an_observer_is_caught_for_the_test(qt_application, stage, swallowed):
    button = qt.QPushButton()
    connect(button.clicked, lambda: 1 / 0)
    button.click()
    node = stage.scene.AddNewNodeByClass("vtkMRMLTextNode")
    tag = node.AddObserver("ModifiedEvent", lambda *_: [][0])
    node.Modified()
    node.RemoveObserver(tag)
    assert [type(error) for error in swallowed] == [ZeroDivisionError, IndexError]
    swallowed.clear()


def test_the_panel_uses_no_long_enum_name_and_only_the_viewer_imports_pyside():
    for path in (Path(USQualityGuidanceLib.__file__).parent / "ui").rglob("*.py"):
        if "viewer" not in (path.parent.name, path.stem):
            assert not re.search(r"qt\.Q\w+\.[A-Z]\w+\.[A-Z]|(from|import) PySide6", path.read_text("utf-8")), path
