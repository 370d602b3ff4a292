"""Estimates with their intervals, one panel per parameter."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbeh.data.groups import group_labels, split
from jaxbeh.results import style
from jaxbeh.results.labelled import Labelled, cell_name

_MOST_SERIES = 8
_MOST_TICKS, _MOST_NAMED = 30, 60


def plot_intervals(cells: Labelled, titles: Mapping[str, str]) -> Figure:
    """Plot the parameters in `titles`. A column `true`, if there is one, is drawn as crosses."""
    by = [str(name) for name in cells.keys]
    groups = group_labels(split(cells.keys, by).keys) or [""]
    figure, axes = style.panels(len(titles), 1, height=1.35, below=0.75, right=1.9)
    for ax, (name, title) in zip(axes, titles.items(), strict=True):
        _, conditions, part = cells.rows((cells.values["parameter"] == name).to_numpy())
        n = len(part) // len(groups)
        conditions = conditions[:n].dropna(axis=1, how="all")
        group, cell = np.divmod(np.arange(len(part)), n)
        if len(groups) > _MOST_NAMED and n <= _MOST_SERIES:
            rank = part["estimate"].groupby(cell).rank(method="first", na_option="bottom")
            _draw(ax, part, rank.to_numpy() + cell / n, cell, _names(conditions), faint=True)
            ax.set_xlabel(style.text(f"{'/'.join(by)}, in order of estimate"), fontsize=9)
        elif len(groups) > 1 and n <= _MOST_SERIES:
            _draw(ax, part, group + (cell - (n - 1) / 2) * 0.6 / n, cell, _names(conditions))
            _label(ax, groups)
        else:
            x, series, names, gap = _along_predictor(ax, conditions)
            spread = (group - group.mean()) * 0.2 * gap / len(groups)
            _draw(ax, part, x[cell] + spread, series[cell], names)
        style.title(ax, f"{name}: {title}")
    return figure


def _names(conditions: pd.DataFrame) -> list[str]:
    return [cell_name(row) for _, row in conditions.astype(object).iterrows()]


def _along_predictor(
    ax: Axes, conditions: pd.DataFrame
) -> tuple[Float[np.ndarray, " cells"], Int[np.ndarray, " cells"], list[str], float]:
    """Put the predictor with most levels on the x axis, and tell the others apart by colour."""
    across = (
        [max(conditions.columns, key=lambda c: conditions[c].nunique())] if conditions.size else []
    )
    series = split(conditions, conditions.columns.drop(across).tolist())
    if len(series) > _MOST_SERIES:
        across, series = conditions.columns.tolist(), split(conditions, [])
    if len(across) == 1 and conditions[across[0]].dtype == float:
        x = conditions[across[0]].to_numpy()
        gap = np.ptp(x) / len(np.unique(x))
    else:
        places = split(conditions, across)
        x, gap = places.codes, 1.0
        _label(ax, group_labels(places.keys) or [""])
    ax.set_xlabel(style.text("/".join(across)), fontsize=9)
    dodge = (series.codes - series.codes.mean()) * 0.5 * gap / len(series)
    return x + dodge, series.codes, _names(series.keys), gap


def _draw(
    ax: Axes,
    part: pd.DataFrame,
    x: Float[np.ndarray, " rows"],
    series: Int[np.ndarray, " rows"],
    names: list[str],
    *,
    faint: bool = False,
) -> None:
    estimate, lower, upper = part[["estimate", "lower", "upper"]].to_numpy().T
    # A wild estimate or limit ends in an arrow at the top, so that it does not flatten the rest.
    top, bottom = _reach(estimate, upper), -_reach(-estimate, -lower)
    bottom = bottom if (lower < 0).any() or (estimate < 0).any() else 0
    handles = []
    for i in np.unique(series):
        own, colour = series == i, style.colour(i)
        line = {"color": colour, "linewidth": 1, "alpha": 0.2 if faint else 1}
        ax.vlines(x[own], np.maximum(lower[own], bottom), np.minimum(upper[own], top), **line)
        shown, beyond = own & (estimate <= top) & (estimate >= bottom), own & (upper > top)
        marks = {"color": colour, "markersize": 1.5 if faint else 3.5, "clip_on": False}
        handles += ax.plot(x[shown], estimate[shown], style.marker(i), **marks)
        if beyond.any():
            ax.plot(x[beyond], np.full(beyond.sum(), top), "^", fillstyle="none", **marks)
    entries = {name: handle for name, handle in zip(names, handles, strict=True) if name}
    if "true" in part:
        entries["true value"] = ax.plot(x, part["true"], "kx", markersize=5)[0]
    if entries:
        labels = [style.text(name, 30) for name in entries]
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1.1)}
        ax.legend(list(entries.values()), labels, fontsize=8, frameon=False, **place)
    ax.set_ylim(bottom, top)


def _reach(estimate: Float[np.ndarray, " rows"], limit: Float[np.ndarray, " rows"]) -> float:
    tame = estimate[np.isfinite(limit)] if np.isfinite(limit).any() else np.nan_to_num(estimate)
    return 1.05 * max([*tame, *limit[limit < 10 * np.abs(tame).max() + 1], 1e-3])


def _label(ax: Axes, names: list[str]) -> None:
    places = range(0, len(names), math.ceil(len(names) / _MOST_TICKS))
    crowded = sum(len(names[i]) + 2 for i in places) > 90
    ax.set_xticks(
        places,
        [style.text(names[i], 18 if crowded else 60) for i in places],
        rotation=30 if crowded else 0,
        ha="right" if crowded else "center",
    )
    ax.set_xlim(-0.6, len(names) - 0.4)
