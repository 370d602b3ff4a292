"""Predictive checks with bands: distribution functions, quantiles and conditional accuracy."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jaxbeh.results import style

MOST_PANELS = 24
LEAST_FOR_QUANTILES = 10  # Trials.
_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_BAND = [0.025, 0.5, 0.975]
_ACCURACY_BINS = 5

Choices = Int[np.ndarray, "rows trials"]
ResponseTimes = Float[np.ndarray, "rows trials"]


class PredictiveCheck(NamedTuple):
    """Observed trials in row 0, and a simulation of them in each later row.

    A trial with no response has a choice of -1 and a time of NaN.
    """

    choice: Choices
    rt: ResponseTimes
    choices: list[str]  # The first is the correct one, where that is known.
    panel: Int[np.ndarray, " trials"]
    titles: list[str]  # Of the panels.


def plot_distributions(check: PredictiveCheck) -> Figure:
    """The cumulative distribution of each response, which rises to that response's probability."""

    def draw(ax: Axes, choice: Choices, rt: ResponseTimes) -> None:
        observed = rt[0] if np.isfinite(rt[0]).any() else check.rt[0]
        low, high = np.nanquantile(observed, [0.002, 0.99])
        grid = np.linspace(0.85 * low, high, 61)
        for j in range(len(check.choices)):
            ordered = np.sort(np.where(choice == j, rt, np.inf))
            shares = (
                np.array([np.searchsorted(row, grid, "right") for row in ordered]) / rt.shape[1]
            )
            lower, median, upper = _band(shares)
            colour = style.colour(j)
            ax.fill_between(grid, lower, upper, color=colour, alpha=0.3, linewidth=0)
            ax.plot(grid, median, color=colour, linewidth=0.6)
            ax.plot(grid[::3], shares[0, ::3], style.marker(j), color=colour, markersize=2.5)
        ax.set_ylim(0, 1)

    return _panels(check, draw, "response time (s)", "share so far", check.choices)


def plot_quantile_probability(check: PredictiveCheck) -> Figure:
    def draw(ax: Axes, choice: Choices, rt: ResponseTimes) -> None:
        for j in range(len(check.choices)):
            chosen = choice == j
            if chosen[0].sum() < LEAST_FOR_QUANTILES:
                continue
            shares = chosen.mean(1)
            quantiles = _quantiles(rt, chosen)
            left, _, right = _band(shares)
            lower, _, upper = _band(quantiles)
            width = max(right - left, 0.02)
            colour = style.colour(j)
            middle = (left + right) / 2
            ax.bar(middle, upper - lower, width, lower, color=colour, alpha=0.3, linewidth=0)
            observed_share = np.full(len(_QUANTILES), shares[0])
            ax.plot(observed_share, quantiles[0], style.marker(j), color=colour, markersize=3)
        ax.use_sticky_edges = False
        ax.autoscale_view()
        ax.set_xlim(-0.03, 1.03)

    return _panels(check, draw, "share of trials", "10th to 90th percentile (s)", check.choices)


def plot_accuracy(check: PredictiveCheck) -> Figure:
    """The conditional accuracy function."""

    def draw(ax: Axes, choice: Choices, rt: ResponseTimes) -> None:
        times, accuracy = _conditional_accuracy(choice == 0, rt)
        _, median_times, _ = _band(times)
        lower, median, upper = _band(accuracy)
        colour = style.colour(0)
        ax.fill_between(median_times, lower, upper, color=colour, alpha=0.3, linewidth=0)
        ax.plot(median_times, median, color=colour, linewidth=0.6)
        ax.plot(times[0], accuracy[0], "o", color=colour, markersize=3)

    y_label = f"share {style.text(check.choices[0], 14)}"
    return _panels(check, draw, "response time (s)", y_label, [])


def _quantiles(
    rt: ResponseTimes, chosen: Bool[np.ndarray, "rows trials"]
) -> Float[np.ndarray, "rows quantiles"]:
    """Of each row's chosen times, as `np.quantile` has them. NaN where there are none."""
    ordered = np.sort(np.where(chosen, rt, np.nan))
    places = (chosen.sum(1, keepdims=True) - 1).clip(0) * _QUANTILES
    below = np.take_along_axis(ordered, np.floor(places).astype(int), 1)
    above = np.take_along_axis(ordered, np.ceil(places).astype(int), 1)
    return below + (above - below) * (places % 1)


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


def _band(values: Float[np.ndarray, "rows *n"]) -> Float[np.ndarray, "3 *n"]:
    """The lower 95% limit, the median and the upper limit of the simulations."""
    simulated = values[1:]
    if not np.isnan(simulated).any():  # Which is many times quicker.
        return np.quantile(simulated, _BAND, axis=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # A rare response may never be predicted.
        return np.nanquantile(simulated, _BAND, axis=0)


def _panels(
    check: PredictiveCheck,
    draw: Callable[[Axes, Choices, ResponseTimes], None],
    x_label: str,
    y_label: str,
    series: list[str],
) -> Figure:
    columns = _columns(len(check.titles))
    height = 1.9 if columns < 4 else 1.2
    figure, axes = style.panels(len(check.titles), columns, height=height, right=1.3)
    for i, (ax, title) in enumerate(zip(axes, check.titles, strict=True)):
        trials = check.panel == i
        draw(ax, check.choice[:, trials], check.rt[:, trials])
        style.title(ax, style.text(title, 100 // min(columns, len(axes))))
        if i >= len(axes) - columns:
            ax.set_xlabel(x_label, fontsize=9)
        if i % columns == 0:
            ax.set_ylabel(y_label, fontsize=9)
    series = series if len(series) > 1 else []  # A lone response needs no name.
    colours = [Patch(color=style.colour(j)) for j in range(len(series))]
    key = [Line2D([], [], color="0.2", marker="o", markersize=3, linestyle=""), Patch(color="0.8")]
    labels = [*(style.text(name, 12) for name in series), "observed", "predicted"]
    figure.legend([*colours, *key], labels, fontsize=8, frameon=False)
    return figure


def _columns(panels: int) -> int:
    if panels in (2, 4):
        return 2
    return 3 if panels <= 12 else 4
