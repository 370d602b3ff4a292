"""A figure of panels, with room made for every title, label and key. Lengths are in inches.

matplotlib's automatic layout would triple the time, and does not wrap text.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import FixedFormatter, FixedLocator, MaxNLocator, StrMethodFormatter

from jaxbeh.results import lettering

_MOST_PANELS = 36
_WIDTH = 9.0
_LARGE = 9  # Points, for titles and the labels of axes.
_SMALL = 8  # For ticks and keys.
_EM = _SMALL / 72
_GAP = 0.08
_STEPS = [1, 2, 5, 10]
_TICK = 0.1  # With the space between it and its label.
_COLOUR_BAR = 0.8
_MOST_NAMES = 60
_SHORT_NAME = 3  # Letters. Many such are numbers, and some can be skipped.
_LONGEST_NAME = 2.2
_MOST_LINES_IN_NAME = 4
_HANDLE = 2.1 * _EM
_BETWEEN_ENTRIES = 1.5 * _EM
_KEY_LOOK: Any = {
    "fontsize": _SMALL,
    "frameon": False,
    "handlelength": 1.6,
    "handletextpad": 0.5,
    "columnspacing": 1.5,
    "labelspacing": 0.2,
    "borderpad": 0,
    "borderaxespad": 0,
}

Entries = Iterable[tuple[str, Artist]]


class _Key(NamedTuple):
    handles: list[Artist]
    labels: list[str]
    columns: int
    height: float


class _Names(NamedTuple):
    places: Float[np.ndarray, " names"]
    names: list[str]

    def in_view(self, axis: Axis) -> "_Names":
        low, high = sorted(axis.get_view_interval())
        shown = np.flatnonzero((self.places >= low) & (self.places <= high))
        return _Names(self.places[shown], [self.names[i] for i in shown])

    def every(self, step: int) -> "_Names":
        return _Names(self.places[::step], self.names[::step])

    def slot(self, axis: Axis, length: float) -> float:
        """The least distance between two of them."""
        span = np.ptp(axis.get_view_interval())
        return length * np.diff(self.places).min(initial=span) / span


class Sheet:
    """Draw on the `axes` and label them with plain text, and then ask for the `figure`."""

    def __init__(
        self,
        count: int,
        columns: int | None = None,
        *,
        height: float | None = None,
        widest: float = _WIDTH,
        only: Sequence[bool] | None = None,
    ) -> None:
        """`height` and `widest` are of one panel. `only` picks some places of the grid."""
        self.columns = min(columns or _usual_columns(count), count)
        self._height = height or (3.2, 2.4, 2.0, 1.3)[self.columns - 1]
        self._widest = widest
        self._figure = Figure(figsize=(_WIDTH, 1))
        self._remarks: list[str] = []
        self._titles: dict[Axes, str] = {}
        self._keys: dict[Axes | None, list[tuple[str, Artist]]] = {}
        self._names: dict[Axis, _Names] = {}
        shown = min(count, _MOST_PANELS - _MOST_PANELS % self.columns)
        places = [i for i in range(shown) if only is None or only[i]]
        self.axes = [self._panel() for _ in places]
        self._places = {
            ax: divmod(i, self.columns) for ax, i in zip(self.axes, places, strict=True)
        }
        self.say_first(shown, count, "panels")

    def _panel(self) -> Axes:
        ax = self._figure.add_axes((0, 0, 1, 1))
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=_SMALL)
        ax.xaxis.set_major_locator(MaxNLocator(7 if self.columns < 3 else 5, steps=_STEPS))
        bins = 6 if self._height > 2 else 5
        ax.yaxis.set_major_locator(MaxNLocator(bins, steps=_STEPS, min_n_ticks=3))
        return ax

    @property
    def rows(self) -> list[list[Axes]]:
        return self._lines(0)

    def _lines(self, direction: int) -> list[list[Axes]]:
        """The panels of each row, or of each column."""
        numbers = sorted({place[direction] for place in self._places.values()})
        return [[ax for ax in self.axes if self._places[ax][direction] == i] for i in numbers]

    def title(self, ax: Axes, text: str) -> None:
        self._titles[ax] = text

    def label(self, x: str, y: str) -> None:
        """The axes of the panels at the bottom and on the left."""
        for ax in self.axes[-self.columns :]:
            ax.set_xlabel(x)
        for ax in self.axes[:: self.columns]:
            ax.set_ylabel(y)

    def key(self, entries: Entries, ax: Axes | None = None) -> None:
        """Above one panel, or above them all. An entry with no name is left out."""
        self._keys[ax] = [(name, handle) for name, handle in entries if name]

    def say(self, remark: str) -> None:
        """At the top of the figure."""
        if remark:
            self._remarks.append(remark)

    def say_first(self, shown: int, count: int, things: str) -> None:
        if shown < count:
            self.say(f"The first {shown} of {count:,} {things}.")

    def name_ticks(
        self, axis: Axis, names: Sequence[str], places: Float[np.ndarray, " names"] | None = None
    ) -> None:
        """By default at 0, 1, 2 and so on. Where there is no room for all, some are skipped."""
        self._names[axis] = _Names(np.arange(len(names)) if places is None else places, list(names))

    def colour_bar(self, ax: Axes, image: ScalarMappable, label: str) -> None:
        bar = self._figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
        bar.ax.tick_params(labelsize=_SMALL)
        bar.set_label(label, fontsize=_LARGE)

    def figure(self) -> Figure:
        """Call it once, when all is drawn."""
        lefts, width = self._across()
        above = {ax: self._above(ax, width) for ax in self.axes}
        below = {ax: self._below(ax, width) for ax in self.axes}

        remarks = lettering.wrapped(" ".join(self._remarks), _WIDTH - lefts[0] - _GAP, _LARGE)
        key = _arranged(self._keys.get(None, []), _WIDTH - lefts[0] - _GAP)
        key_top = _GAP + lettering.height(remarks, _LARGE) + (_GAP if remarks else 0)
        depth = key_top + key.height
        bottoms = []
        for row in self.rows:
            bottoms.append(depth + max(above[ax] for ax in row) + self._height)
            depth = bottoms[-1] + max(below[ax] for ax in row)

        figure = self._figure
        figure.set_size_inches(_WIDTH, depth)
        for row, bottom in zip(self.rows, bottoms, strict=True):
            for ax, left in zip(row, lefts, strict=False):
                box = left / _WIDTH, 1 - bottom / depth, width / _WIDTH, self._height / depth
                ax.set_position(box)
        if remarks:
            place = lefts[0] / _WIDTH, 1 - _GAP / depth
            figure.text(*place, lettering.escaped(remarks), fontsize=_LARGE, va="top")
        _draw_key(figure, key, "upper left", (lefts[0] / _WIDTH, 1 - key_top / depth))
        return figure

    def _across(self) -> tuple[list[float], float]:
        """Where each column of panels begins, and the width of a panel."""
        columns = self._lines(1)
        before = np.array([max(map(self._beside, column)) for column in columns])
        after = np.array([max(map(self._after, column)) for column in columns])
        width = min((_WIDTH - before.sum() - after.sum()) / self.columns, self._widest)
        ends = np.cumsum(before + width + after)
        return (ends - after - width).tolist(), width

    def _beside(self, ax: Axes) -> float:
        """The room on the left of a panel."""
        if ax.yaxis in self._names:
            ticks = _stack_names(ax.yaxis, self._names[ax.yaxis].in_view(ax.yaxis), self._height)
        else:
            ticks = _widest(_numbers(ax.yaxis))
        return _GAP + _wrap_label(ax.yaxis, self._height) + ticks + _TICK

    def _after(self, ax: Axes) -> float:
        if ax.child_axes:
            return _COLOUR_BAR + _GAP
        return _GAP + (_GAP if ax.xaxis in self._names else _widest(_numbers(ax.xaxis)) / 2)

    def _above(self, ax: Axes, width: float) -> float:
        key = _arranged(self._keys.get(ax, []), width)
        _draw_key(ax, key, "lower left", (0, 1 + _GAP / self._height))
        title = lettering.wrapped(self._titles.get(ax, ""), width, _LARGE)
        pad = _GAP + key.height + 0.03
        ax.set_title(lettering.escaped(title), fontsize=_LARGE, loc="left", y=1, pad=72 * pad)
        return pad + lettering.height(title, _LARGE) + _GAP

    def _below(self, ax: Axes, width: float) -> float:
        if ax.xaxis in self._names:
            ticks = _names_below(ax.xaxis, self._names[ax.xaxis].in_view(ax.xaxis), width)
        else:
            ticks = _space_numbers(ax.xaxis, width)
        return _TICK + ticks + _wrap_label(ax.xaxis, width) + _GAP


def _names_below(axis: Axis, ticks: _Names, length: float) -> float:
    """Level if no word need be broken, and otherwise upright. Returns their depth."""
    if all(len(name) <= _SHORT_NAME for name in ticks.names) and len(ticks.names) > _MOST_NAMES / 2:
        needed = _widest(ticks.names) + _GAP
        steps = range(1, len(ticks.names) + 1)
        ticks = ticks.every(next(x for x in steps if ticks.every(x).slot(axis, length) >= needed))
    if 0 < len(ticks.names) <= _MOST_NAMES:
        low, high = axis.get_view_interval()
        to_an_end = length * min(ticks.places[0] - low, high - ticks.places[-1]) / (high - low)
        room = min(ticks.slot(axis, length), 2 * (to_an_end + 2 * _GAP)) - _GAP
        labels = [lettering.wrapped(name, room, _SMALL) for name in ticks.names]
        words = [word for name in ticks.names for word in lettering.tidied(name).split()]
        if _widest(words) <= room and all(x.count("\n") < _MOST_LINES_IN_NAME for x in labels):
            _set_names(axis, ticks.places, labels)
            return max(lettering.height(label, _SMALL) for label in labels)
    axis.set_tick_params(labelrotation=90)
    return _stack_names(axis, ticks, length)


def _stack_names(axis: Axis, ticks: _Names, length: float) -> float:
    """At right angles to the axis. Returns how far they reach from it."""
    count = len(ticks.names)
    for step in range(max(1, math.ceil(count / _MOST_NAMES)), count + 1):
        shown = ticks.every(step)
        labels = [lettering.wrapped(name, _LONGEST_NAME, _SMALL) for name in shown.names]
        if max(lettering.height(label, _SMALL) for label in labels) <= shown.slot(axis, length):
            _set_names(axis, shown.places, labels)
            return _widest(labels)
    _set_names(axis, [], [])
    return 0.0


def _usual_columns(panels: int) -> int:
    if panels in (2, 4):
        return 2
    return 4 if panels == 8 or (panels > 12 and panels not in (15, 18)) else 3


def _widest(labels: Iterable[str]) -> float:
    return max((lettering.width(label, _SMALL) for label in labels), default=0.0)


def _wrap_label(axis: Axis, length: float) -> float:
    """Returns the room that it takes."""
    label = lettering.wrapped(axis.get_label_text(), length, _LARGE)
    axis.set_label_text(lettering.escaped(label), fontsize=_LARGE)
    return lettering.height(label, _LARGE) + (_GAP if label else 0)


def _numbers(axis: Axis) -> list[str]:
    """The labels of its ticks. A common factor in the corner would run into the title."""
    places = list(axis.get_majorticklocs())
    labels = axis.get_major_formatter().format_ticks(places)
    if axis.get_major_formatter().get_offset():
        axis.set_major_formatter(StrMethodFormatter("{x:.9g}"))
        labels = axis.get_major_formatter().format_ticks(places)
    return [label.replace(r"\mathdefault", "") for label in labels]


def _space_numbers(axis: Axis, length: float) -> float:
    """With fewer ticks, if their labels would touch. Returns their depth."""
    for bins in (4, 3, 2, 1, None):
        places = axis.get_majorticklocs()
        if len(places) < 2:
            break
        room = length * np.diff(places).min() / np.ptp(axis.get_view_interval())
        if bins is None or _widest(_numbers(axis)) + _GAP <= room:
            break
        axis.set_major_locator(MaxNLocator(bins, steps=_STEPS, min_n_ticks=1))
    return lettering.height("0", _SMALL) if len(axis.get_majorticklocs()) else 0.0


def _set_names(axis: Axis, places: Iterable[float], labels: Sequence[str]) -> None:
    """`set_ticks` would build every tick at once."""
    axis.set_major_locator(FixedLocator(list(places)))
    axis.set_major_formatter(FixedFormatter([lettering.escaped(label) for label in labels]))


def _arranged(entries: Sequence[tuple[str, Artist]], room: float) -> _Key:
    """In as many columns as fit."""
    labels = [lettering.wrapped(name, room - _HANDLE, _SMALL) for name, _ in entries]
    handles = [handle for _, handle in entries]
    widths = np.array([lettering.width(label, _SMALL) + _HANDLE for label in labels])
    heights = np.array([lettering.height(label, _SMALL) + 0.2 * _EM for label in labels])
    for rows in range(1, len(labels) + 1):
        columns = np.array_split(np.arange(len(labels)), math.ceil(len(labels) / rows))
        needed = sum(widths[column].max() + _BETWEEN_ENTRIES for column in columns)
        if needed - _BETWEEN_ENTRIES <= room or len(columns) == 1:
            return _Key(handles, labels, len(columns), max(heights[x].sum() for x in columns))
    return _Key([], [], 0, 0.0)


def _draw_key(parent: Axes | Figure, key: _Key, corner: Any, place: tuple[float, float]) -> None:
    if key.labels:
        # matplotlib would skip a label that begins with an underscore.
        blanks = [" "] * len(key.labels)
        legend = parent.legend(
            key.handles, blanks, ncols=key.columns, loc=corner, bbox_to_anchor=place, **_KEY_LOOK
        )
        for text, label in zip(legend.get_texts(), key.labels, strict=True):
            text.set_text(lettering.escaped(label))
