"""A mixture's components, its log ratios and people's scores."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from jaxbeh.arguments import names
from jaxbeh.columns import assigned
from jaxbeh.data.groups import split
from jaxbeh.mixture import scores
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.classification import p_kept
from jaxbeh.mixture.trials import MixtureTrials
from jaxbeh.results import style
from jaxbeh.results.conditions import joined, names_of
from jaxbeh.results.labelled import Labelled
from jaxbeh.results.sheet import Sheet

_MOST_PANELS = 18
_MOST_LEVELS = 6
_MOST_MARKS = 3000
_MOST_LINES = 200
_MOST_UNITS = 5000


class _Panel(NamedTuple):
    ax: Axes
    rows: Int[np.ndarray, " size"]
    times: Float[np.ndarray, " size"]  # NaN where no response was seen.


class Panels:
    """One for each group, part of a split and condition, with its boundaries and the cutoff."""

    def __init__(self, trials: MixtureTrials, boundaries: Labelled, parts: pd.DataFrame) -> None:
        """`parts` has the columns to split these trials by."""
        self.trials = trials
        self.model = trials.mixture
        self._boundaries = boundaries.values
        self._labels = pd.concat([boundaries.keys, boundaries.conditions], axis=1)
        frame = trials.frame
        few = [name for name in self.model.predictors if frame[name].nunique() <= _MOST_LEVELS]
        known = frame[list(names([*trials.by, *few]))].reset_index(drop=True)
        self._known = known
        labels = assigned(known, {name: x.array for name, x in parts.items() if name not in known})
        self._groups = split(labels, names([*trials.by, *map(str, parts), *few]))
        self.times = np.where(np.isinf(trials.timing.upper), np.nan, trials.rt)
        low, high = np.nanquantile(self.times, [0.002, 0.995])
        self.limits = low - 0.05 * (high - low), high + 0.05 * (high - low)
        shown = len(self._groups) if len(parts.columns) else min(len(self._groups), _MOST_PANELS)
        self.sheet = Sheet(shown, height=3.2 if shown == 1 else 1.7)
        self.sheet.say_first(shown, len(self._groups), "panels")

    def each(self, label: str) -> Iterator[_Panel]:
        axes = self.sheet.axes
        titles = names_of(self._groups.keys[: len(axes)])
        for ax, title, rows in zip(axes, titles, self._groups.members(), strict=False):
            yield _Panel(ax, rows, self.times[rows])
            key = self._known.iloc[rows[:1]].astype(object).iloc[0]
            # A predictor that is only in a group effect does not move the median boundary.
            known = key[key.index.isin(self._labels.columns)]
            self._mark(ax, self._boundaries[(self._labels[known.index] == known).all(axis=1)])
            self.sheet.title(ax, title)
            ax.set_xlim(*self.limits)
        time = "time since the display" if self.model.cycle else "response time"
        self.sheet.label(f"{time} (s)", label)
        entries = {}
        for ax in axes:
            handles, labels = ax.get_legend_handles_labels()
            entries |= dict(zip(labels, handles, strict=True))
        self.sheet.key(entries.items())

    def _mark(self, ax: Axes, boundaries: pd.DataFrame) -> None:
        # With a numeric predictor, no one boundary belongs to the panel.
        if len(boundaries) < self.model.components:
            for estimate, lower, upper in boundaries[["estimate", "lower", "upper"]].to_numpy():
                ax.axvline(estimate, color="black", linewidth=1, label="boundary")
                ax.axvspan(lower, upper, color="black", alpha=0.1, linewidth=0)
        ax.axvline(self.model.cutoff, color="0.35", linewidth=1, linestyle="--", label="cutoff")


def _name(k: int, components: int) -> str:
    return ("rapid", "slow")[k] if components == 2 else f"component {k + 1}"


def _thinned(n: int, most: int) -> Int[np.ndarray, " some"]:
    return np.linspace(0, n - 1, min(n, most)).astype(int)


def plot_fit(panels: Panels, components: Components, unit: Int[np.ndarray, " trials"]) -> Figure:
    """The bars and the curves are shares of all the trials, including those with no response."""
    model = panels.model
    low, high = panels.limits
    grid = np.linspace(max(low, high * 1e-4) if model.is_logged else low, high, 300)
    for ax, rows, times in panels.each("density (1/s)"):
        times = times[~np.isnan(times)]
        edges = _edges(times, low, high)
        seen = np.histogram(times, edges)[0] / len(rows) / np.diff(edges)
        ax.stairs(seen, edges, fill=True, color="0.82", label="observed")
        some = rows[_thinned(len(rows), _MOST_UNITS)]
        each = _densities(panels.trials, some, components, unit, grid)
        for k, density in enumerate(each):
            ax.plot(grid, density, color=style.colour(k), label=_name(k, len(each)))
        total = each.sum(0)
        ax.plot(grid, total, color="black", linewidth=1, linestyle=":", label="sum")
        ax.set_ylim(0, 1.08 * (max(seen.max(), min(total.max(), 2 * seen.max())) or 1))
    return panels.sheet.figure()


def _densities(
    trials: MixtureTrials,
    rows: Int[np.ndarray, " some"],
    components: Components,
    unit: Int[np.ndarray, " trials"],
    grid: Float[np.ndarray, " times"],
) -> Float[np.ndarray, "components times"]:
    """Of a response that is seen, averaged over these trials.

    Beyond a cut they go on, and so show the trials that the fit takes to be missing.
    """
    deadline = trials.timing.deadline
    low, high = trials.window
    keys = pd.DataFrame({"unit": unit, "deadline": deadline, "low": low, "high": high}).iloc[rows]
    kinds = split(keys, list(keys))
    first = rows[kinds.first]
    each = components.take(unit[first])
    scored = np.bincount(kinds.codes, trials.is_scored[rows])
    weights = scored / len(rows) * (1 - each.share) / p_kept(trials, first, each)
    least, most = trials.stated_limits
    times = grid[:, None]
    is_seen = (times >= least) & (times <= np.minimum(most, deadline[first]))
    if trials.mixture.is_logged:
        return (np.exp(each.log_terms(np.log(times))) * is_seen) @ weights / grid
    return (np.exp(each.log_terms(times)) * is_seen) @ weights


def _edges(times: Float[np.ndarray, " size"], low: float, high: float) -> Float[np.ndarray, " n"]:
    """Bins of whole ticks of the clock, which hold rounded times evenly."""
    width = (high - low) / np.clip(2 * np.sqrt(len(times)), 20, 90)
    distinct = np.unique(times) if len(times) else np.array([low])
    gaps = np.diff(distinct)
    tick = gaps[gaps < 1.5 * np.median(gaps)].mean() if len(gaps) else width
    width = tick * max(1, round(width / tick))
    origin = distinct[len(distinct) // 2] + tick / 2
    return origin + width * np.arange((low - origin) // width, (high - origin) // width + 2)


def plot_ratio(panels: Panels, classified: pd.DataFrame) -> Figure:
    low, high = panels.limits
    for ax, rows, times in panels.each("log probability ratio"):
        inside = np.flatnonzero((times >= low) & (times <= high))
        chosen = inside[np.argsort(times[inside])][_thinned(len(inside), _MOST_MARKS)]
        shown = classified.iloc[rows[chosen]]
        times = times[chosen]
        ratio = shown["log_ratio"].to_numpy()
        is_contaminant = shown["is_contaminant"].to_numpy()
        for k in range(panels.model.components):
            which = (shown["component"].to_numpy() == k + 1) & ~is_contaminant
            look: Any = {"color": style.colour(k), "label": _name(k, panels.model.components)}
            ax.plot(
                times[which], ratio[which], style.marker(k), markersize=2, rasterized=True, **look
            )
        if is_contaminant.any():
            look = {"color": "0.4", "markersize": 4, "label": "contaminant"}
            ax.plot(times[is_contaminant], ratio[is_contaminant], "x", **look)
        ax.axhline(0, color="0.6", linewidth=0.8, zorder=0)
        if np.abs(ratio).max(initial=0) > 50:
            ax.set_yscale("symlog", linthresh=10)
    return panels.sheet.figure()


def plot_sums(parts: Sequence[tuple[str, pd.DataFrame, Int[np.ndarray, " trials"]]]) -> Figure:
    """Each part has a name, its trials in the order in which they were done, and their people."""
    sheet = Sheet(
        4 * len(parts), 2 if len(parts) == 1 else 4, height=2.0 if len(parts) == 1 else 1.5
    )
    for i, part in enumerate(parts[: len(sheet.axes) // 4]):
        _draw_sums(sheet, sheet.axes[4 * i : 4 * i + 4], *part)
    for i in range(4):
        style.same_limits(sheet.axes[i::4], "y")
    sheet.label("trials", "sum of log ratios")
    return sheet.figure()


def _draw_sums(
    sheet: Sheet,
    axes: Sequence[Axes],
    name: str,
    trials: pd.DataFrame,
    person: Int[np.ndarray, " trials"],
) -> None:
    runs = np.split(
        np.argsort(person, kind="stable"), np.cumsum(np.unique(person, return_counts=True)[1])[:-1]
    )
    some = f" ({_MOST_LINES} of {len(runs):,} people)" if len(runs) > _MOST_LINES else ""
    runs = [runs[i] for i in _thinned(len(runs), _MOST_LINES)]
    titles = ("Signed", "Absolute", "Absolute, rapid trials", "Absolute, slow trials")
    for ax, title, (x, mask) in zip(
        axes, titles, scores.contributions(trials).values(), strict=True
    ):
        sums = [np.append(0, np.where(mask[run], x[run], 0).cumsum()) for run in runs]
        steps = [_thinned(len(line), 300) for line in sums]
        lines = [np.column_stack([at, line[at]]) for at, line in zip(steps, sums, strict=True)]
        alpha = float(np.clip(4 / np.sqrt(len(runs)), 0.2, 1))
        ax.add_collection(
            LineCollection(lines, colors=style.colour(0), linewidths=0.8, alpha=alpha)
        )
        ax.autoscale()
        sheet.title(ax, joined(name if ax is axes[0] else "", title + some))


def plot_scores(parts: Sequence[tuple[str, pd.DataFrame]], cutoff: float) -> Figure:
    """Each part has a name, and people's scores on its trials."""
    side = 3.6 if len(parts) < 3 else 2.25
    sheet = Sheet(len(parts), 3, height=side, widest=side)
    look = {"color": style.colour(0), "markersize": 4, "alpha": 0.7, "clip_on": False}
    for ax, (name, people) in zip(sheet.axes, parts, strict=False):
        ax.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
        ax.plot(people["rr_basic"], people["rr_model"], "o", rasterized=len(people) > 2000, **look)
        ax.set(xlim=(0, 1), ylim=(0, 1))
        sheet.title(ax, name)
    sheet.label(f"RR-Basic: share under {cutoff:g} s", "RR-Model: share classed as rapid")
    return sheet.figure()
