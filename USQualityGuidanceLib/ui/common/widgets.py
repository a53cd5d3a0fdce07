"""The small parts that every tab is made of."""

import html
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from USQualityGuidanceLib.ui.common.qt import choose_path, connect, get, qt

_QUIET = "color: #7a7f87;"


def label(text: str = "", *, quiet: bool = False) -> Any:
    """Wraps, and never reads its text as HTML, since file names and comments end up here."""
    result = qt.QLabel()
    result.setTextFormat(qt.Qt.PlainText)
    result.setWordWrap(True)
    # A long path must not widen the panel.
    result.setMinimumWidth(1)
    result.setText(text)
    if quiet:
        result.setStyleSheet(_QUIET)
    return result


def button(text: str, slot: Callable[[], Any], tip: str = "", *, primary: bool = False) -> Any:
    result = qt.QPushButton(text)
    result.setToolTip(tip)
    if primary:
        result.setStyleSheet(
            "QPushButton { background: #0072b2; color: white; font-weight: bold; border: none;"
            " border-radius: 3px; padding: 6px 14px; }"
            "QPushButton:hover { background: #0a83c7; } QPushButton:disabled { background: #9aa7b0; }"
        )
    connect(result.clicked, slot)
    return result


def check_box(text: str, checked: bool = False, slot: Callable[[], Any] | None = None) -> Any:
    result = qt.QCheckBox(text)
    result.setChecked(checked)
    if slot is not None:
        connect(result.toggled, slot)
    return result


def combo(items: Sequence[str] = ()) -> Any:
    """Its longest item does not set the panel's width."""
    result = qt.QComboBox()
    result.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
    result.setMinimumContentsLength(8)
    result.setSizePolicy(qt.QSizePolicy.Expanding, qt.QSizePolicy.Fixed)
    for item in items:
        result.addItem(item)
    return result


def rate_field() -> Any:
    """For recordings that have no timing. Its value is 0 while the user has given none."""
    result = qt.QDoubleSpinBox()
    result.setRange(0, 1000)
    result.setSpecialValueText("from the recording")
    result.setSuffix(" frames/s")
    result.setToolTip("Used only where a recording has no timing of its own")
    return result


def _fill(widget: Any, layout: Any, parts: Sequence[Any]) -> Any:
    for part in parts:
        if part is None:
            layout.addStretch(1)
        else:
            layout.addWidget(part)
    widget.setLayout(layout)
    return widget


def _bare(layout: Any) -> Any:
    layout.setContentsMargins(0, 0, 0, 0)
    return layout


def row(*parts: Any) -> Any:
    """Widgets side by side. None is a stretch."""
    return _fill(qt.QWidget(), _bare(qt.QHBoxLayout()), parts)


def column(*parts: Any) -> Any:
    """Widgets one above the other. None is a stretch."""
    return _fill(qt.QWidget(), _bare(qt.QVBoxLayout()), parts)


def group(title: str, *parts: Any) -> Any:
    return _fill(qt.QGroupBox(title), qt.QVBoxLayout(), parts)


def form(*rows: tuple[str, Any]) -> Any:
    widget, layout = qt.QWidget(), _bare(qt.QFormLayout())
    layout.setFieldGrowthPolicy(qt.QFormLayout.AllNonFixedFieldsGrow)
    for title, field in rows:
        layout.addRow(title, field)
    widget.setLayout(layout)
    return widget


def table(*headers: str, like: Sequence[str] = ()) -> Any:
    """Read-only, with one row selected at a time. The first columns are as wide as the texts in `like`."""
    result = qt.QTableWidget()
    result.setColumnCount(len(headers))
    result.setHorizontalHeaderLabels(list(headers))
    result.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
    result.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
    result.setSelectionMode(qt.QAbstractItemView.SingleSelection)
    result.setAlternatingRowColors(True)
    result.setShowGrid(False)
    result.setWordWrap(False)
    result.verticalHeader().setVisible(False)
    metrics = qt.QFontMetrics(get(result, "font"))
    result.verticalHeader().setDefaultSectionSize(metrics.height() + 7)
    for position, text in enumerate(like):
        result.setColumnWidth(position, metrics.boundingRect(text).width() + 18)
    result.horizontalHeader().setHighlightSections(False)
    result.setMinimumHeight(120)
    result.horizontalHeader().setStretchLastSection(True)
    result.horizontalHeader().setDefaultAlignment(qt.Qt.AlignLeft)
    return result


def append_row(target: Any, *cells: str) -> None:
    index = get(target, "rowCount")
    target.setRowCount(index + 1)
    for position, text in enumerate(cells):
        item = qt.QTableWidgetItem(text)
        item.setToolTip(f"<qt>{html.escape(text)}</qt>" if len(text) > 16 else "")
        target.setItem(index, position, item)


class PathField:
    """A path to type, paste or browse for. `kind` is "file", "save" or "folder"."""

    def __init__(self, title: str, kind: str = "file", pattern: str = "", hint: str = "") -> None:
        self._question = (title, kind, pattern)
        self._listeners: list[Callable[[], Any]] = []
        self.edit = qt.QLineEdit()
        self.edit.setPlaceholderText(hint)
        connect(self.edit.returnPressed, self._chosen)
        browse = qt.QToolButton()
        browse.setText("…")
        browse.setToolTip(title)
        connect(browse.clicked, self._browse)
        self.widget = row(self.edit, browse)

    @property
    def path(self) -> Path | None:
        text = get(self.edit, "text").strip().strip('"')  # Windows copies a path with its quotes
        return Path(text).expanduser() if text else None

    def set(self, path: Path | str | None) -> None:
        self.edit.setText(str(path or ""))

    def on_chosen(self, listener: Callable[[], Any]) -> None:
        """`listener` is called after browsing, and on Return."""
        self._listeners.append(listener)

    def _browse(self) -> None:
        if path := choose_path(self.widget, *self._question, str(self.path or "")):
            self.set(path)
            self._chosen()

    def _chosen(self) -> None:
        for listener in self._listeners:
            listener()


class Notice:
    """A line of news, hidden while there is none."""

    def __init__(self) -> None:
        self.widget = label()
        self.widget.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
        self.say("")

    @property
    def text(self) -> str:
        return str(get(self.widget, "text"))

    def say(self, text: str) -> None:
        self._show(text, "")

    def hint(self, text: str) -> None:
        self._show(text, _QUIET)

    def warn(self, text: str) -> None:
        self._show(text, "background: #fdf0d5; color: #4d3200; border-left: 3px solid #e69f00; padding: 5px;")

    def _show(self, text: str, style: str) -> None:
        if style != get(self.widget, "styleSheet"):
            self.widget.setStyleSheet(style)
        self.widget.setText(text)
        self.widget.setVisible(bool(text))
