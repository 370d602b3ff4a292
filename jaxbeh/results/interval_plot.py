"""Estimates with their intervals, one panel per parameter."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedFormatter, FixedLocator

from jaxbeh.data.groups import group_labels, split
from jaxbeh.results import style
from jaxbeh.results.labelled import Labelled, cell_name

_MOST_SERIES = 8
_MOST_TICKS = 30
_MOST_NAMED_GROUPS = 60
_CHARACTERS_ON_AXIS = 90  # With more, the labels are slanted.


def plot_intervals(cells: Labelled, titles: Mapping[str, str]) -> Figure:
    """Plot the parameters in `titles`. A column `true`, if there is one, is drawn as crosses."""
    by = [str(name) for name in cells.keys]
    groups = group_labels(split(cells.keys, by).keys) or [""]
    figure, axes = style.panels(len(titles), 1, height=1.35, below=0.75, right=1.9)
    for ax, (name, title) in zip(axes, titles.items(), strict=True):
        _draw_parameter(ax, cells.rows((cells.values["parameter"] == name).to_numpy()), groups, by)
        style.title(ax, f"{name}: {title}")
    return figure


def _draw_parameter(ax: Axes, cells: Labelled, groups: list[str], by: list[str]) -> None:
    """Groups go along the x axis, unless there is only one or each has too many cells to colour."""
    rows = cells.values
    per_group = len(rows) // len(groups)
    conditions = cells.conditions[:per_group].dropna(axis=1, how="all")
    group, cell = np.divmod(np.arange(len(rows)), per_group)
    if len(groups) == 1 or per_group > _MOST_SERIES:
        x, series, names, gap = _along_predictor(ax, conditions)
        dodge = (group - group.mean()) * 0.2 * gap / len(groups)
        _draw(ax, rows, x[cell] + dodge, series[cell], names)
    elif len(groups) <= _MOST_NAMED_GROUPS:
        dodge = (cell - (per_group - 1) / 2) * 0.6 / per_group
        _draw(ax, rows, group + dodge, cell, _names(conditions))
        _label_ticks(ax, groups)
    else:
        rank = rows["estimate"].groupby(cell).rank(method="first", na_option="bottom")
        _draw(ax, rows, rank.to_numpy() + cell / per_group, cell, _names(conditions), faint=True)
        ax.set_xlabel(style.text(f"{'/'.join(by)}, in order of estimate"), fontsize=9)


def _names(conditions: pd.DataFrame) -> list[str]:
    return [cell_name(row) for _, row in conditions.astype(object).iterrows()]


def _along_predictor(
    ax: Axes, conditions: pd.DataFrame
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
        _label_ticks(ax, group_labels(ticks.keys) or [""])
    ax.set_xlabel(style.text("/".join(across)), fontsize=9)
    dodge = (series.codes - series.codes.mean()) * 0.5 * gap / len(series)
    return x + dodge, series.codes, _names(series.keys), gap


def _draw(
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
    legend = {name: handle for name, handle in zip(names, handles, strict=True) if name}
    if "true" in rows:
        legend["true value"] = ax.plot(x, rows["true"], "kx", markersize=5)[0]
    if legend:
        labels = [style.text(name, 30) for name in legend]
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1.1)}
        ax.legend(list(legend.values()), labels, fontsize=8, frameon=False, **place)
    ax.set_ylim(bottom, top)


def _axis_end(estimate: Float[np.ndarray, " rows"], limit: Float[np.ndarray, " rows"]) -> float:
    """Just above the estimates that have a limit, and the limits that are not far beyond those."""
    has_limit = np.isfinite(limit)
    estimate = estimate[has_limit] if has_limit.any() else np.nan_to_num(estimate)
    near_limits = limit[limit < 10 * np.abs(estimate).max() + 1]
    return 1.05 * max([*estimate, *near_limits, 1e-3])


def _label_ticks(ax: Axes, names: list[str]) -> None:
    ticks = range(0, len(names), math.ceil(len(names) / _MOST_TICKS))
    crowded = sum(len(names[i]) + 2 for i in ticks) > _CHARACTERS_ON_AXIS
    labels = [style.text(names[i], 18 if crowded else 60) for i in ticks]
    # `set_xticks` would build every tick at once. Those that are built later copy the first.
    ax.xaxis.set_major_locator(FixedLocator(ticks))
    ax.xaxis.set_major_formatter(FixedFormatter(labels))
    if crowded:
        ax.xaxis.get_major_ticks(1)[0].label1.set(rotation=30, horizontalalignment="right")
    ax.set_xlim(-0.6, len(names) - 0.4)
