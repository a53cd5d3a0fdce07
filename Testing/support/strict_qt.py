"""PySide6 dressed as Slicer's `qt` module, raising wherever the panel writes what PythonQt would take differently.

The rules bind the product's code alone, so tests may use PySide6 in its own way: `label.text()`.
"""

import enum
import functools
import importlib
import sys
import types
from pathlib import PurePath

ADAPTER = "USQualityGuidanceLib.ui.common.qt"
MISSING_IN_SLICER = {"setTabVisible", "isTabVisible", "takeRow", "setRowVisible", "exec", "position", "toTuple"}
MISSING_BY_CLASS = {"QComboBox": {"setPlaceholderText"}}
PARTS_THAT_QT_MAKES = {"QHeaderView", "QScrollBar", "QTabBar"}
CALLED_BY_QT = {"sizeHint", "minimumSizeHint"}


class PythonQtError(TypeError):
    """This would fail, or silently do something else, in desktop Slicer."""


def _caller():
    return sys._getframe(2).f_globals.get("__name__", "")


def _bound(module):
    return module.startswith("USQualityGuidance") and ".viewer" not in module


def _check_arguments(name, arguments, keywords):
    if keywords:
        raise PythonQtError(f"{name}: PythonQt takes no keyword arguments")
    if name in ("setText", "setToolTip", "setPlainText") and None in arguments:
        raise PythonQtError(f'{name}(None) shows "None" in PythonQt')
    if name in ("addItem", "setData", "setItemData") and any(isinstance(value, list) for value in arguments):
        raise PythonQtError(f"{name}: a list comes back as a tuple in PythonQt")
    if any(type(value).__module__ == "numpy" or isinstance(value, PurePath) for value in arguments):
        raise PythonQtError(f"{name}: pass plain str, int and float")


class _Signal:
    def __init__(self, signal):
        self._signal = signal

    def connect(self, slot):
        if _caller() != ADAPTER:
            raise PythonQtError("the bindings pass slots different arguments: use ui.common.qt.connect")
        return self._signal.connect(slot)


class _CheckState:
    """An int in PythonQt and an enum in PySide6, so it compares safely with Qt.Checked and the like alone."""

    def __init__(self, state):
        self._state = state

    def __eq__(self, other):
        if not isinstance(other, enum.Enum):
            raise PythonQtError("compare a check state with qt.Qt.Checked")
        return self._state == other

    def __bool__(self):
        raise PythonQtError("compare a check state with qt.Qt.Checked")


def _method(name, method):
    def call(*arguments, **keywords):
        _check_arguments(name, arguments, keywords)
        result = method(*(value._state if isinstance(value, _CheckState) else value for value in arguments))
        if name == "checkState":
            return _CheckState(result)
        return _Part(result) if type(result).__name__ in PARTS_THAT_QT_MAKES else result

    return call


@functools.cache
def _properties(base):
    meta = getattr(base, "staticMetaObject", None)
    return {meta.property(n).name() for n in range(meta.propertyCount())} - CALLED_BY_QT if meta else set()


def _guarded(base, name, value):
    if name in _properties(base):
        raise PythonQtError(f'{base.__name__}.{name} is a value in PythonQt: use get(widget, "{name}")')
    if name in MISSING_IN_SLICER | MISSING_BY_CLASS.get(base.__name__, set()):
        raise PythonQtError(f"{base.__name__}.{name} is missing in Slicer's PythonQt")
    if isinstance(value, _find("SignalInstance")):
        return _Signal(value)
    if name == "property":
        return functools.partial(_read_property, value, _properties(base))
    return _method(name, value) if isinstance(value, types.BuiltinMethodType) else value


class _Part:
    """The same rules for a widget that Qt made, such as a table's header."""

    __slots__ = ("_widget",)

    def __init__(self, widget):
        self._widget = widget

    def __getattr__(self, name):
        return _guarded(type(self._widget), name, getattr(self._widget, name))


@functools.cache
def _strict(base):
    properties = _properties(base)

    class Strict(base):
        def __init__(self, *arguments, **keywords):
            if _bound(_caller()):
                _check_arguments(base.__name__, arguments, keywords)
            base.__init__(self, *arguments, **keywords)

        def __getattribute__(self, name):
            value = base.__getattribute__(self, name)
            return value if name.startswith("_") or not _bound(_caller()) else _guarded(base, name, value)

        def __setattr__(self, name, value):
            if _bound(_caller()) and (name in properties or type(self) is Strict):
                raise PythonQtError(f"{base.__name__}.{name} = ...: use a setter, and keep your own state elsewhere")
            base.__setattr__(self, name, value)

    Strict.__name__ = Strict.__qualname__ = base.__name__
    return Strict


def _read_property(read, properties, name):
    if name not in properties:
        raise PythonQtError(f"{name} is no Qt property, so both bindings have it as a method: call it")
    return read(name)


class _ShortEnums:
    def __getattr__(self, name):
        value = getattr(_find("Qt"), name)
        if isinstance(value, type):
            raise PythonQtError(f"Qt.{name}: PythonQt has only the short enum names, such as Qt.AlignLeft")
        return value


@functools.cache
def _find(name):
    for part in ("QtWidgets", "QtGui", "QtCore"):
        if found := getattr(importlib.import_module(f"PySide6.{part}"), name, None):
            return found
    raise AttributeError(name)


def _module_attribute(name):
    if not name.startswith("Q"):
        raise AttributeError(name)
    if name == "Qt":
        return _ShortEnums()
    found = _find(name)
    has_rules = issubclass(found, (_find("QObject"), _find("QTableWidgetItem"), _find("QListWidgetItem")))
    return _strict(found) if has_rules else found


def install():
    """Must come before the first import of the panel. PySide6 itself is imported only when a class is asked for."""
    module = sys.modules["qt"] = types.ModuleType("qt")
    module.__getattr__ = _module_attribute
