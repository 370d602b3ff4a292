"""Predictive checks with a panel for each condition: distribution functions and accuracy."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxbeh.columns import assigned
from jaxbeh.data.groups import Groups, split
from jaxbeh.responses.times.predictions import (
    LEAST_FOR_QUANTILES,
    Choices,
    Predictions,
    ResponseTimes,
)
from jaxbeh.results import style
from jaxbeh.results.conditions import names_of
from jaxbeh.results.sheet import Sheet
from jaxbeh.results.view import View

_MOST_PEOPLE = 24
_ACCURACY_BINS = 5


def plot_distributions(predictions: Predictions, view: View) -> Sheet:
    predictions = predictions.marked()
    conditions = predictions.conditions(view)
    return _distributions(predictions, conditions, len(conditions))


def plot_people(predictions: Predictions, people: Sequence[str], view: View) -> Sheet:
    labels = predictions.columns(people).reset_index(drop=True)
    parts = view.split.iloc[predictions.rows].reset_index(drop=True)
    labels = assigned(labels, {name: parts[name] for name in parts})
    panels = split(labels, list(labels))
    person = pd.factorize(split(panels.keys, people).codes)[0]
    sheet = _distributions(predictions.marked(), panels, int((person < _MOST_PEOPLE).sum()))
    if len(sheet.axes) == (person < _MOST_PEOPLE).sum():
        sheet.say_first(_MOST_PEOPLE, person.max() + 1, "people")
    return sheet


def _distributions(predictions: Predictions, panels: Groups, count: int) -> Sheet:
    """The cumulative distribution of each response, which rises to that response's probability."""

    def draw(ax: Axes, choice: Choices, rt: ResponseTimes) -> None:
        observed = rt[0] if np.isfinite(rt[0]).any() else predictions.rt[0]
        low, high = np.nanquantile(observed, [0.002, 0.99])
        grid = np.linspace(0.85 * low, high, 61)
        for j in predictions.seen:
            ordered = np.sort(np.where(choice == j, rt, np.inf))
            shares = (
                np.array([np.searchsorted(row, grid, "right") for row in ordered]) / rt.shape[1]
            )
            lower, median, upper = style.band(shares)
            colour = style.colour(j)
            ax.fill_between(grid, lower, upper, color=colour, alpha=0.3, linewidth=0)
            ax.plot(grid, median, color=colour, linewidth=0.6)
            ax.plot(grid[::3], shares[0, ::3], style.marker(j), color=colour, markersize=2.5)
        ax.set_ylim(0, 1)

    sheet = _panels(predictions, panels, count, draw)
    sheet.label("response time (s)", "share so far")
    sheet.key([*choices_in_key(predictions), *style.observed_and_predicted()])
    return sheet


def choices_in_key(predictions: Predictions) -> list[tuple[str, Line2D]]:
    """A model of times alone has one, which needs no name."""
    shown = predictions.seen if len(predictions.choices) > 1 else []
    return [(predictions.choices[j], style.mark(style.marker(j), style.colour(j))) for j in shown]


def plot_accuracy(predictions: Predictions, view: View) -> Sheet:
    """The conditional accuracy function."""

    def draw(ax: Axes, choice: Choices, rt: ResponseTimes) -> None:
        style.marks_and_band(ax, *_conditional_accuracy(choice == 0, rt), style.colour(0))
        style.say_if_empty(ax)

    predictions = predictions.marked()
    conditions = predictions.conditions(view)
    sheet = _panels(predictions, conditions, len(conditions), draw)
    style.same_limits(sheet.axes, "y")
    share = "accuracy" if predictions.is_marked else f"share of {predictions.choices[0]}"
    sheet.label("response time (s)", share)
    sheet.key(style.observed_and_predicted())
    return sheet


def _conditional_accuracy(
    correct: Bool[np.ndarray, "rows trials"], rt: ResponseTimes
) -> tuple[Float[np.ndarray, "rows bins"], Float[np.ndarray, "rows bins"]]:
    """The median time and the accuracy in bins of equally many responses, from fast to slow."""
    times, accuracy = np.full((2, len(rt), _ACCURACY_BINS), np.nan)
    for row in range(len(rt)):
        responses = np.argsort(rt[row])[: np.isfinite(rt[row]).sum()]
        if len(responses) >= LEAST_FOR_QUANTILES:
            bins = np.array_split(responses, _ACCURACY_BINS)
            times[row] = [rt[row, trials[len(trials) // 2]] for trials in bins]
            accuracy[row] = [correct[row, trials].mean() for trials in bins]
    return times, accuracy


def _panels(
    predictions: Predictions,
    panels: Groups,
    count: int,
    draw: Callable[[Axes, Choices, ResponseTimes], None],
) -> Sheet:
    sheet = Sheet(count, widest=5.5)
    titles = names_of(panels.keys[: len(sheet.axes)])
    for ax, title, trials in zip(sheet.axes, titles, panels.members(), strict=False):
        draw(ax, predictions.choice[:, trials], predictions.rt[:, trials])
        sheet.title(ax, title or "all trials")
    return sheet
