"""Predictive checks with bands: distribution functions, quantiles and conditional accuracy."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jaxbeh.results import style

MOST_PANELS = 24
_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_LEVELS = [0.025, 0.5, 0.975]
_LEAST_FOR_QUANTILES = 10


class Check(NamedTuple):
    """Row 0 is what was observed, and the others are predictions. With no response, -1 and NaN."""

    choice: Int[np.ndarray, "rows trials"]
    rt: Float[np.ndarray, "rows trials"]
    choices: list[str]  # The first is the correct one, where that is known.
    panel: Int[np.ndarray, " trials"]
    titles: list[str]

    def parts(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        for i, title in enumerate(self.titles):
            yield title, self.choice[:, self.panel == i], self.rt[:, self.panel == i]


def _band(values: Float[np.ndarray, "rows *n"]) -> Float[np.ndarray, "3 *n"]:
    if not np.isnan(values[1:]).any():  # Which is many times quicker.
        return np.quantile(values[1:], _LEVELS, axis=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # A rare response may never be predicted.
        return np.nanquantile(values[1:], _LEVELS, axis=0)


def _panels(check: Check, draw: Callable[..., None], x: str, y: str, named: list[str]) -> Figure:
    columns = 2 if len(check.titles) in (2, 4) else 3 if len(check.titles) <= 12 else 4
    figure, axes = style.panels(
        len(check.titles), columns, height=1.9 if columns < 4 else 1.2, right=1.3
    )
    for i, (ax, (title, choice, rt)) in enumerate(zip(axes, check.parts(), strict=True)):
        draw(ax, choice, rt)
        style.title(ax, style.text(title, 100 // min(columns, len(axes))))
        ax.set_xlabel(x * (i >= len(axes) - columns), fontsize=9)
        ax.set_ylabel(y * (i % columns == 0), fontsize=9)
    colours = [Patch(color=style.colour(j)) for j in range(len(named))]
    key = [Line2D([], [], color="0.2", marker="o", markersize=3, linestyle=""), Patch(color="0.8")]
    labels = [*(style.text(name, 12) for name in named), "observed", "predicted"]
    figure.legend([*colours, *key], labels, fontsize=8, frameon=False)
    return figure


def plot_distributions(check: Check) -> Figure:
    def draw(ax: Axes, choice: np.ndarray, rt: np.ndarray) -> None:
        seen = rt[0] if np.isfinite(rt[0]).any() else check.rt[0]
        low, high = np.nanquantile(seen, [0.002, 0.99])
        grid = np.linspace(0.85 * low, high, 61)
        for j in range(len(check.choices)):
            own = np.sort(np.where(choice == j, rt, np.inf))
            shares = np.array([np.searchsorted(row, grid, "right") for row in own]) / rt.shape[1]
            lower, middle, upper = _band(shares)
            ax.fill_between(grid, lower, upper, color=style.colour(j), alpha=0.3, linewidth=0)
            ax.plot(grid, middle, color=style.colour(j), linewidth=0.6)
            ax.plot(
                grid[::3], shares[0, ::3], style.marker(j), color=style.colour(j), markersize=2.5
            )
        ax.set_ylim(0, 1)

    return _panels(check, draw, "response time (s)", "share so far", check.choices)


def _quantiles(rt: Float[np.ndarray, "rows trials"], which: Bool[np.ndarray, "rows trials"]) -> Any:
    blank = np.full(len(_QUANTILES), np.nan)
    pairs = zip(rt, which, strict=True)
    return np.array([np.quantile(x[own], _QUANTILES) if own.any() else blank for x, own in pairs])


def plot_quantile_probability(check: Check) -> Figure:
    def draw(ax: Axes, choice: np.ndarray, rt: np.ndarray) -> None:
        for j in range(len(check.choices)):
            if (choice[0] == j).sum() >= _LEAST_FOR_QUANTILES:
                shares, times = (choice == j).mean(1), _quantiles(rt, choice == j)
                (left, _, right), (lower, _, upper) = _band(shares), _band(times)
                width = max(right - left, 0.02)
                look: Any = {"color": style.colour(j), "alpha": 0.3, "linewidth": 0}
                ax.bar((left + right) / 2, upper - lower, width, lower, **look)
                ax.plot(
                    np.full(len(lower), shares[0]),
                    times[0],
                    style.marker(j),
                    color=look["color"],
                    markersize=3,
                )
        ax.use_sticky_edges = False
        ax.autoscale_view()
        ax.set_xlim(-0.03, 1.03)

    return _panels(check, draw, "share of trials", "10th to 90th percentile (s)", check.choices)


def plot_accuracy(check: Check) -> Figure:
    def draw(ax: Axes, choice: np.ndarray, rt: np.ndarray) -> None:
        found = np.full((len(rt), 2, len(_QUANTILES)), np.nan)
        for own, times, right in zip(found, rt, choice == 0, strict=True):
            order = np.argsort(times)[: np.isfinite(times).sum()]
            if len(order) >= _LEAST_FOR_QUANTILES:
                fifths = np.array_split(order, len(_QUANTILES))
                own[:] = np.transpose([(times[x[len(x) // 2]], right[x].mean()) for x in fifths])
        lower, middle, upper = _band(found)
        ax.fill_between(
            middle[0], lower[1], upper[1], color=style.colour(0), alpha=0.3, linewidth=0
        )
        ax.plot(*middle, color=style.colour(0), linewidth=0.6)
        ax.plot(*found[0], "o", color=style.colour(0), markersize=3)

    return _panels(
        check, draw, "response time (s)", f"share {style.text(check.choices[0], 14)}", []
    )
