"""Conditions against each other: delta, quantile-probability, psychometric and chronometric."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxbeh.data.groups import Groups, split
from jaxbeh.errors import ModelError
from jaxbeh.responses.times.delta import deltas
from jaxbeh.responses.times.predictions import Predictions, quantiles
from jaxbeh.results import style
from jaxbeh.results.conditions import MOST_NUMBERS, conditions_of, levels_of, names_of
from jaxbeh.results.psychometric import Points, usual_number
from jaxbeh.results.psychometric_plot import plot_points
from jaxbeh.results.sheet import Sheet
from jaxbeh.results.view import View

_MEDIAN = np.array([0.5])
_MOST_LEVELS = 40
_RANGES = 6  # Of a numeric predictor with many values, on one quantile-probability axis.

Measure = tuple[str, Float[np.ndarray, "rows points"]]


def plot_delta(predictions: Predictions, people: Sequence[str], view: View) -> Sheet:
    name, contrasts, panels = deltas(predictions, people, view)
    sheet = Sheet(len(panels), widest=5.5)
    for ax, (title, lines) in zip(sheet.axes, panels.items(), strict=False):
        for i, (mean, difference) in enumerate(lines):
            style.marks_and_band(ax, mean, difference, style.colour(i), style.marker(i))
        style.say_if_empty(ax)
        if ax.has_data():
            ax.axhline(0, color="0.6", linewidth=0.8, zorder=0)
        sheet.title(ax, title)
    style.same_limits(sheet.axes)
    sheet.label("mean response time (s)", "difference (s)")
    key = [
        (f"{name}: {contrast}", style.mark(style.marker(i), style.colour(i)))
        for i, contrast in enumerate(contrasts)
    ]
    sheet.key([*key, *style.observed_and_predicted()])
    return sheet


def plot_psychometric(predictions: Predictions, view: View) -> Sheet:
    """The times, after the shares of the responses unless the kind is chronometric."""
    frame = predictions.trials.frame
    left = [name for name in predictions.trials.model.predictors if name not in view.split]
    number = view.along or usual_number(frame[left])
    if number is not None and _sign_is_stimulus(predictions, frame[number]):
        predictors = predictions.trials.model.predictors
    else:
        predictions = predictions.marked()
        predictors = predictions.predictors
    points = Points.of(frame, predictors, predictions.rows, view._replace(along=number))
    choice = predictions.choice

    def median(label: str, chosen: Bool[np.ndarray, "rows trials"]) -> Measure:
        rt = predictions.rt
        return label, points.each(lambda x: quantiles(rt[:, x], chosen[:, x], _MEDIAN)[:, 0])

    measures = _shares(predictions, points) if view.kind == "psychometric" else []
    if not predictions.is_marked:
        return plot_points(points, [*measures, median("median time (s)", choice >= 0)])
    measures.append(median("median time, correct (s)", choice == 0))
    of_errors = median("median time, errors (s)", choice == 1)
    if np.isnan(of_errors[1][0]).all():
        return plot_points(points, measures)
    return plot_points(points, [*measures, of_errors], alike=2)


def _sign_is_stimulus(predictions: Predictions, column: pd.Series) -> bool:
    """As of a signed coherence, against which the field plots a choice and not accuracy."""
    if not pd.api.types.is_numeric_dtype(column) or len(predictions.choices) != 2:
        return False
    x = column.to_numpy(dtype=float, na_value=np.nan)
    below, above = (set(predictions.trials.right[side].tolist()) for side in (x < 0, x > 0))
    return len(below) == len(above) == 1 and below != above


def _shares(predictions: Predictions, points: Points) -> list[Measure]:
    """Of the responses that were made, where to withhold one is a response in a go/no-go task."""
    choice = predictions.choice
    is_counted = (choice >= 0) | (predictions.trials.silent is not None)
    if predictions.is_marked:
        return [("accuracy", points.shares(choice == 0, is_counted))]
    shown = predictions.seen[-1:] if len(predictions.choices) == 2 else predictions.seen
    return [
        (f"share of {predictions.choices[j]}", points.shares(choice == j, is_counted))
        for j in shown
    ]


def plot_quantile_probability(predictions: Predictions, view: View) -> Sheet:
    """All the conditions on one axis, in each part of any split."""
    predictions = predictions.marked()
    conditions, line = _joined_conditions(predictions, view)
    colours = style.colours(len(conditions))
    parts = view.parts(predictions.rows)
    sheet = Sheet(len(parts), height=4.2 if len(parts) == 1 else None, widest=7)
    for ax, (title, members) in zip(sheet.axes, parts, strict=False):
        cells = Groups(conditions.keys, conditions.codes[members]).members()
        for j in predictions.seen:
            centres = {
                i: _draw_stack(ax, predictions, members[places], j, colours[i])
                for i, places in enumerate(cells)
                if len(places)
            }
            for each in np.unique(line):
                _join(ax, [x for i, x in centres.items() if x is not None and line[i] == each])
        style.say_if_empty(ax)
        ax.set_xlim(-0.03, 1.03)
        sheet.title(ax, title)
    style.same_limits(sheet.axes, "y")
    sheet.label("share of trials", "10th to 90th percentile (s)")
    names = names_of(conditions.keys)
    key = [
        (name, Line2D([], [], color=x, linewidth=5)) for name, x in zip(names, colours, strict=True)
    ]
    key += [
        (f"{predictions.choices[j]}, observed", style.mark(style.marker(j), **_fill(j)))
        for j in predictions.seen
    ]
    key.append(("predicted (95%)", Line2D([], [], color="0.6", marker="+", markersize=9)))
    sheet.key(key)
    return sheet


def _joined_conditions(
    predictions: Predictions, view: View
) -> tuple[Groups, Int[np.ndarray, " conditions"]]:
    """With the line of each. Those on one line differ only in `along`, or the longest predictor."""
    columns = predictions.columns([x for x in predictions.predictors if x not in view.split])
    # A measure of each trial makes no conditions, unless there are no others.
    factors = columns.loc[:, columns.nunique() <= _MOST_LEVELS]
    columns = factors if view.along or len(factors.columns) else columns
    asked = None
    if view.along:
        levels = levels_of(predictions.columns([view.along])[view.along], MOST_NUMBERS, _RANGES)
        if len(levels.categories) > _MOST_LEVELS:
            raise ModelError(
                f"{view.along!r} has {len(levels.categories):,} labels, and one axis has room for "
                f"{_MOST_LEVELS}. Name another column with `along`."
            )
        asked = pd.DataFrame({view.along: levels})
    conditions = conditions_of(columns, most_numbers=MOST_NUMBERS, parts=_RANGES, within=asked)
    keys = conditions.keys
    along = view.along or max(keys, key=lambda name: keys[name].nunique(), default=None)
    return conditions, split(keys, [name for name in keys if name != along]).codes


def _draw_stack(
    ax: Axes, predictions: Predictions, members: Int[np.ndarray, " some"], j: int, colour: str
) -> Float[np.ndarray, "2 quantiles"] | None:
    """One response in one condition. Returns the predicted share and times, if there are enough."""
    chosen = predictions.choice[:, members] == j
    times = quantiles(predictions.rt[:, members], chosen)
    if np.isnan(times[0]).all():
        return None
    shares = chosen.mean(1)
    left, middle, right = style.band(shares)
    lower, median, upper = style.band(times)
    across = np.full(len(median), middle)
    gap = across * np.nan
    x = np.column_stack(
        [across, across, gap, np.full_like(gap, left), np.full_like(gap, right), gap]
    )
    y = np.column_stack([lower, upper, gap, median, median, gap])
    ax.plot(x.ravel(), y.ravel(), color=colour, linewidth=1.6, alpha=0.45)
    observed = np.full(len(median), shares[0])
    ax.plot(observed, times[0], style.marker(j), color=colour, markersize=4, zorder=3, **_fill(j))
    return np.array([across, median])


def _fill(j: int) -> dict[str, Any]:
    """Errors are open, since colour tells the conditions apart."""
    return {"fillstyle": "none" if j == 1 else "full"}


def _join(ax: Axes, centres: list[Float[np.ndarray, "2 quantiles"]]) -> None:
    if len(centres) > 1:
        x, y = np.stack(sorted(centres, key=lambda centre: centre[0, 0]), axis=1)
        ax.plot(x, y, color="0.7", linewidth=0.6, zorder=1)
