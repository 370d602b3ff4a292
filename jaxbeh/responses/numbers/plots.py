"""Predictive checks that suit any outcome."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxbeh.core.model import Model
from jaxbeh.data.groups import Groups
from jaxbeh.results import style
from jaxbeh.results.conditions import conditions_of, names_of
from jaxbeh.results.psychometric import Points
from jaxbeh.results.psychometric_plot import plot_points
from jaxbeh.results.sheet import Sheet
from jaxbeh.results.view import View

_MOST_CONDITIONS = 6

# Under each one's label: observed in row 0, and simulated in the rest.
Outcomes = Mapping[str, Float[np.ndarray, "rows trials"]]


def plot_check(
    model: Model,
    data: pd.DataFrame,
    rows: Int[np.ndarray, " trials"],
    outcomes: Outcomes,
    view: View,
) -> Sheet:
    predictors = data[[x for x in model.predictors if x not in view.split]].iloc[rows]
    conditions = conditions_of(predictors, most=_MOST_CONDITIONS)
    panels = [(*part, label) for part in view.parts(rows) for label in outcomes]
    sheet = Sheet(len(panels), min(len(outcomes), 4) if len(outcomes) > 1 else None, widest=5.5)
    for ax, (title, members, label) in zip(sheet.axes, panels, strict=False):
        values = outcomes[label]
        points = _points(values[0])
        for i, places in enumerate(Groups(conditions.keys, conditions.codes[members]).members()):
            if len(places):
                _draw_distribution(ax, points, values[:, members[places]], style.colour(i))
        ax.set(xlabel=label, ylabel="share so far")
        sheet.title(ax, title)
    names = names_of(conditions.keys)
    sheet.key((name, Line2D([], [], color=style.colour(i))) for i, name in enumerate(names))
    return sheet


def _points(observed: Float[np.ndarray, " trials"]) -> Float[np.ndarray, " points"]:
    points = np.unique(np.nanquantile(observed, np.linspace(0.005, 0.995, 100), method="nearest"))
    points = np.append(points[0] - 0.05 * (np.ptp(points) or 1), points)
    return np.append(points, points[-1] + 0.05 * np.ptp(points))


def _draw_distribution(
    ax: Axes,
    points: Float[np.ndarray, " points"],
    values: Float[np.ndarray, "rows trials"],
    colour: str,
) -> None:
    counts = np.array([np.searchsorted(x, points, "right") for x in np.sort(values)])
    shares = counts / values.shape[1]
    low, _, high = style.band(shares)
    ax.fill_between(points, low, high, step="post", color=colour, alpha=0.3, linewidth=0)
    ax.step(points, shares[0], where="post", color=colour, linewidth=1)


def plot_means(
    model: Model,
    data: pd.DataFrame,
    rows: Int[np.ndarray, " trials"],
    outcomes: Outcomes,
    view: View,
) -> Sheet:
    points = Points.of(data, model.predictors, rows, view)
    means = [
        (f"mean {label}", points.shares(np.nan_to_num(values), ~np.isnan(values)))
        for label, values in outcomes.items()
    ]
    return plot_points(points, means)
