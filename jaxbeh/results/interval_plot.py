"""Estimates with their intervals, one panel per parameter."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbeh.data.groups import group_labels, split
from jaxbeh.results import style
from jaxbeh.results.conditions import joined, names_of
from jaxbeh.results.labelled import Labelled
from jaxbeh.results.sheet import Sheet

_MOST_SERIES = 8
_MOST_NAMED_GROUPS = 60
_MOST_COLUMNS = 3


def plot_intervals(cells: Labelled, titles: Mapping[str, str], levels: pd.DataFrame) -> Figure:
    """Plot the parameters in `titles`. A column `true`, if there is one, is drawn as crosses.

    `levels` split the cells into panels. A cell with a gap there belongs to each of them.
    """
    is_complete = levels.notna().all(axis=1)
    parts = split(levels[is_complete] if is_complete.any() else levels, list(levels)).keys
    panels = [(name, i) for name in titles for i in range(len(parts))]
    columns = len(parts) if len(parts) <= _MOST_COLUMNS + 1 else _MOST_COLUMNS
    sheet = Sheet(len(panels), columns, height=1.35)
    part_names = names_of(parts)
    by_parameter: dict[str, list[Axes]] = {}
    for ax, (name, i) in zip(sheet.axes, panels, strict=False):
        is_shown = (cells.values["parameter"] == name).to_numpy()
        for column, level in levels.items():
            is_shown = is_shown & (level.isna() | (level == parts[column][i])).to_numpy()
        sheet.title(ax, joined(f"{name}: {titles[name]}", part_names[i]))
        if is_shown.any():
            _draw_parameter(sheet, ax, cells.rows(is_shown))
            by_parameter.setdefault(name, []).append(ax)
    for axes in by_parameter.values():
        style.same_limits(axes, "y")
    return sheet.figure()


def _draw_parameter(sheet: Sheet, ax: Axes, cells: Labelled) -> None:
    """Groups go along the x axis, unless there is only one or each has too many cells to colour."""
    rows = cells.values
    groups = split(cells.keys, list(cells.keys))
    conditions = split(cells.conditions, list(cells.conditions.dropna(axis=1, how="all")))
    group = groups.codes
    cell = conditions.codes
    per_group = len(conditions)
    if len(groups) == 1 or per_group > _MOST_SERIES:
        x, series, names, gap = _along_predictor(sheet, ax, conditions.keys)
        dodge = (group - group.mean()) * 0.2 * gap / len(groups)
        _draw(sheet, ax, rows, x[cell] + dodge, series[cell], names)
    elif len(groups) <= _MOST_NAMED_GROUPS:
        dodge = (cell - (per_group - 1) / 2) * 0.6 / per_group
        _draw(sheet, ax, rows, group + dodge, cell, names_of(conditions.keys))
        _label_ticks(sheet, ax, group_labels(groups.keys))
    else:
        rank = rows["estimate"].groupby(cell).rank(method="first", na_option="bottom")
        x = rank.to_numpy() + cell / per_group
        _draw(sheet, ax, rows, x, cell, names_of(conditions.keys), faint=True)
        ax.set_xlabel(f"{'/'.join(groups.by)}, in order of estimate")


def _along_predictor(
    sheet: Sheet, ax: Axes, conditions: pd.DataFrame
) -> tuple[Float[np.ndarray, " cells"], Int[np.ndarray, " cells"], list[str], float]:
    """Put the predictor with most levels on the x axis, and tell the others apart by colour.

    Returns each cell's x and series, the series' names, and the usual gap between values of x.
    """
    across = []
    if conditions.size:
        across = [max(conditions.columns, key=lambda name: conditions[name].nunique())]
    series = split(conditions, conditions.columns.drop(across).tolist())
    if len(series) > _MOST_SERIES:
        across = conditions.columns.tolist()
        series = split(conditions, [])
    if len(across) == 1 and conditions[across[0]].dtype == float:
        x = conditions[across[0]].to_numpy()
        gap = np.ptp(x) / len(np.unique(x))
    else:
        ticks = split(conditions, across)
        x = ticks.codes
        gap = 1.0
        _label_ticks(sheet, ax, group_labels(ticks.keys) or [""])
    ax.set_xlabel("/".join(across))
    dodge = (series.codes - series.codes.mean()) * 0.5 * gap / len(series)
    return x + dodge, series.codes, names_of(series.keys), gap


def _draw(
    sheet: Sheet,
    ax: Axes,
    rows: pd.DataFrame,
    x: Float[np.ndarray, " rows"],
    series: Int[np.ndarray, " rows"],
    names: list[str],
    *,
    faint: bool = False,
) -> None:
    estimate, lower, upper = rows[["estimate", "lower", "upper"]].to_numpy().T
    # A wild estimate or limit ends in an arrow at the top, so that it does not flatten the rest.
    top = _axis_end(estimate, upper)
    bottom = -_axis_end(-estimate, -lower) if (lower < 0).any() or (estimate < 0).any() else 0
    handles = []
    for i in np.unique(series):
        members = series == i
        line = {"color": style.colour(i), "linewidth": 1, "alpha": 0.2 if faint else 1}
        marks = {"color": style.colour(i), "markersize": 1.5 if faint else 3.5, "clip_on": False}
        ax.vlines(
            x[members], np.maximum(lower[members], bottom), np.minimum(upper[members], top), **line
        )
        shown = members & (estimate <= top) & (estimate >= bottom)
        handles += ax.plot(x[shown], estimate[shown], style.marker(i), **marks)
        beyond = members & (upper > top)
        if beyond.any():
            ax.plot(x[beyond], np.full(beyond.sum(), top), "^", fillstyle="none", **marks)
    legend = list(zip(names, handles, strict=True))
    if "true" in rows:
        legend.append(("true value", ax.plot(x, rows["true"], "kx", markersize=5)[0]))
    sheet.key(legend, ax)
    ax.set_ylim(bottom, top)


def _axis_end(estimate: Float[np.ndarray, " rows"], limit: Float[np.ndarray, " rows"]) -> float:
    """Just above the estimates that have a limit, and the limits that are not far beyond those."""
    has_limit = np.isfinite(limit)
    estimate = estimate[has_limit] if has_limit.any() else np.nan_to_num(estimate)
    near_limits = limit[limit < 10 * np.abs(estimate).max() + 1]
    return 1.05 * max([*estimate, *near_limits, 1e-3])


def _label_ticks(sheet: Sheet, ax: Axes, names: list[str]) -> None:
    sheet.name_ticks(ax.xaxis, names)
    ax.set_xlim(-0.6, len(names) - 0.4)
