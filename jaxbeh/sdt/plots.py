"""ROCs, people and the predictive check. Each function takes groups' estimates by their labels."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtr, ndtri

from jaxbeh.core.estimate import Estimate
from jaxbeh.data.groups import Groups, split
from jaxbeh.results import style
from jaxbeh.results.labelled import cell_name
from jaxbeh.results.tables import people_in_conditions, personal_values
from jaxbeh.sdt.model import MEANS
from jaxbeh.sdt.observers import ObserverProblem
from jaxbeh.sdt.problem import problem_of
from jaxbeh.sdt.trials import probabilities

_MOST_PANELS = 18
_MOST_SERIES = 8
_MOST_POINTS = 400
_REPLICATES = 200
_Z = np.linspace(-3.5, 3.5, 71)


class _Series(NamedTuple):
    """Some people in one condition. A single observer has no `values`."""

    name: str
    colour: str
    marker: str
    counts: Float[np.ndarray, "units 2 categories"]
    values: dict[str, Float[np.ndarray, "units draws"]]


def _units(estimate: Estimate) -> tuple[pd.DataFrame, Groups]:
    """Each person in each of their conditions: the keys of this group's, and all of them."""
    problem = problem_of(estimate)
    if isinstance(problem, ObserverProblem):
        units = problem.conditions
        return units.keys[problem.groups.codes[units.first] == estimate.group], units
    units = people_in_conditions(estimate, problem.model.predictors)
    return units.keys, units


def _series(estimate: Estimate) -> Iterator[_Series]:
    problem = problem_of(estimate)
    keys, units = _units(estimate)
    counts = problem.trials.tally(units)
    conditions = split(keys, [name for name in problem.model.predictors if name in keys])
    if len(conditions) > _MOST_SERIES:
        conditions = split(keys, ())
    step = -(-len(keys) // _MOST_POINTS)
    names = _names(conditions.keys)
    for i, members in enumerate(conditions.members()):
        shown = keys.index.to_numpy()[members[::step]]
        values = {}
        if problem.model.subject:
            (values,) = personal_values(estimate, units, list(MEANS), [shown])
        yield _Series(names[i], style.colour(i), style.marker(i), counts[shown], values)


def _names(cells: pd.DataFrame) -> list[str]:
    return [cell_name(row) for _, row in cells.astype(object).iterrows()]


def _panels(
    groups: Mapping[str, Estimate], x: str, y: str
) -> tuple[Figure, list[tuple[Axes, Estimate]]]:
    shown = list(groups.items())[:_MOST_PANELS]
    height, right = {1: (4.4, 3.9), 2: (3.6, 0.4)}.get(len(shown), (2.25, 0.15))
    figure, axes = style.panels(len(shown), 3, height=height, right=right)
    for ax, (label, estimate) in zip(axes, shown, strict=True):
        remarks = [label] if label else []
        if len(_units(estimate)[0]) > _MOST_POINTS:
            remarks.append(f"a sample of {_MOST_POINTS}")
        if len(groups) > len(shown) and ax is axes[0]:
            remarks.append(f"first {len(shown)} groups")
        style.title(ax, style.text("; ".join(remarks)))
        ax.set_xlabel(x, fontsize=9)
        ax.set_ylabel(y, fontsize=9)
    return figure, [(ax, estimate) for ax, (_, estimate) in zip(axes, shown, strict=True)]


def _legend(ax: Axes, entries: Mapping[str, Any], *, outside: bool) -> None:
    named = {style.text(name, 40): handle for name, handle in entries.items() if name}
    place: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if outside else {"loc": "best"}
    if named:
        ax.legend(list(named.values()), list(named), fontsize=8, frameon=False, **place)


def _curves(ax: Axes, estimate: Estimate, series: list[_Series], scale: Any) -> dict[str, Any]:
    """The median person's ROC in each condition, after `scale` is applied to both z's."""
    cells, values = estimate.jointly(("d", "sigma_s"))
    colours = {x.name: x.colour for x in series}
    entries = {}
    for i, name in list(enumerate(_names(cells)))[:_MOST_SERIES]:
        z = (values["d"][i] + _Z[:, None]) / values["sigma_s"][i]
        middle, lower, upper = estimate.draws.intervals(scale(z)).T
        colour = "0.2" if len(cells) == 1 else colours.get(name, style.colour(i))
        ax.fill_between(scale(_Z), lower, upper, color=colour, alpha=0.2, linewidth=0)
        entries[name] = ax.plot(scale(_Z), middle, color=colour, linewidth=1.5)[0]
    return entries


def _rates(
    counts: Float[np.ndarray, "units 2 categories"], added: float
) -> Float[np.ndarray, "2 units thresholds"]:
    """The share of noise and of signal trials above each threshold; NaN where there are none."""
    total = counts.sum(2, keepdims=True)
    above = total - counts.cumsum(2)[..., :-1]
    return ((above + added) / np.where(total > 0, total + 2 * added, np.nan)).swapaxes(0, 1)


def plot_roc(groups: Mapping[str, Estimate]) -> Figure:
    figure, panels = _panels(groups, "False-alarm rate", "Hit rate")
    for ax, estimate in panels:
        series = list(_series(estimate))
        ax.plot([0, 1], [0, 1], color="0.8", linewidth=0.8)
        entries = {}
        for x in series:
            points, shared = np.unique(
                _rates(x.counts, 0).reshape(2, -1), axis=1, return_counts=True
            )
            marks = {"alpha": 0.5, "linewidths": 0, "clip_on": False}
            entries[x.name] = ax.scatter(
                points[0], points[1], 10 * shared, x.colour, marker=x.marker, **marks
            )
        _legend(ax, entries | _curves(ax, estimate, series, ndtr), outside=len(panels) == 1)
        ax.set(xlim=(0, 1), ylim=(0, 1))
    return figure


def plot_zroc(groups: Mapping[str, Estimate]) -> Figure:
    figure, panels = _panels(groups, "z(false-alarm rate)", "z(hit rate)")
    for ax, estimate in panels:
        series = list(_series(estimate))
        entries = {x.name: _z_points(ax, estimate, x) for x in series}
        limits = np.array([ax.get_xlim(), ax.get_ylim()])
        half = max(np.ptp(limits, axis=1).max(), 1) / 2
        across, up = limits.mean(1, keepdims=True) + np.array([-half, half])
        ax.set(xlim=across, ylim=up)  # One span for both, so that the slope can be read.
        _legend(ax, entries | _curves(ax, estimate, series, np.asarray), outside=len(panels) == 1)
    return figure


def _z_points(ax: Axes, estimate: Estimate, series: _Series) -> Any:
    """Returns their entry in the legend."""
    every = ndtri(_rates(series.counts, 0.5))
    marks = {"color": series.colour, "markersize": 3.5, "markeredgewidth": 0.6}
    if not series.values:
        return ax.plot(*every.reshape(2, -1), series.marker, **marks)[0]
    # With ratings, a person's point is that of the middle threshold, which is c.
    observed = every[..., [(every.shape[2] - 1) // 2, every.shape[2] // 2]].mean(2)
    d, c, sigma_s = series.values.values()
    shrunken = estimate.draws.intervals(np.array([-d / 2 - c, (d / 2 - c) / sigma_s]))[..., 0]
    path = np.stack([observed, shrunken, shrunken * np.nan], axis=2).reshape(2, -1)
    ax.plot(*path, color=series.colour, linewidth=0.5, alpha=0.5)
    ax.plot(*observed, series.marker, fillstyle="none", alpha=0.6, **marks)
    return ax.plot(*shrunken, series.marker, **marks)[0]


def plot_people(groups: Mapping[str, Estimate]) -> Figure:
    figure, panels = _panels(groups, "d (SDs of the noise)", "c (SDs of the noise)")
    for ax, estimate in panels:
        entries = {}
        ax.axhline(0, color="0.8", linewidth=0.8)
        for x in _series(estimate):
            d, c = (estimate.draws.intervals(x.values[name]).T for name in "dc")
            bars = {"color": x.colour, "linewidth": 0.5, "alpha": 0.25}
            ax.hlines(c[0], d[1], d[2], **bars)
            ax.vlines(d[0], c[1], c[2], **bars)
            entries[x.name] = ax.plot(d[0], c[0], x.marker, color=x.colour, markersize=3.5)[0]
        _legend(ax, entries, outside=len(panels) == 1)
    return figure


def plot_check(groups: Mapping[str, Estimate], generator: np.random.Generator) -> Figure:
    shown = list(groups.items())[:_MOST_PANELS]
    has_ratings = any(problem_of(estimate).trials.widths for _, estimate in shown)
    columns = 3 if has_ratings else 2
    height = 2.4 if len(shown) < 3 else 1.5
    figure, axes = style.panels(columns * len(shown), columns, height=height)
    for i, (label, estimate) in enumerate(shown):
        row = axes[i * columns :]
        problem = problem_of(estimate)
        observed = problem.trials.tally(problem.structure.factors[0].levels)
        summaries = map(_summarised, [observed, *_replicates(estimate, generator)])
        for j, (seen, *simulated) in enumerate(zip(*summaries, strict=True)):
            stimulus = j % 2
            if j < 2:
                ax = row[j]
                ax.set_xlabel("People, in order", fontsize=9)
                ax.set_ylabel(("False-alarm rate", "Hit rate")[stimulus], fontsize=9)
            elif has_ratings:
                ax = row[2]
                ax.set_xlabel("Rating, from surest noise", fontsize=9)
                ax.set_ylabel("Share of trials", fontsize=9)
            else:
                break
            x = np.arange(1, len(seen) + 1)
            colour = style.colour(1 - stimulus)
            lower, upper = np.quantile(simulated, [0.025, 0.975], axis=0)
            ax.fill_between(x, lower, upper, color=colour, alpha=0.25, linewidth=0)
            ax.plot(x, seen, color=colour, linewidth=1.2, label=("noise", "signal")[stimulus])
            ax.xaxis.get_major_locator().set_params(integer=True)  # pyright: ignore
        if has_ratings:
            row[2].legend(fontsize=8, frameon=False)
        style.title(row[0], style.text(label))
    return figure


def _summarised(counts: Float[np.ndarray, "people 2 categories"]) -> list[Float[np.ndarray, " n"]]:
    """For noise and signal: people's sorted rates at the middle threshold, then rating shares."""
    middle = _rates(counts, 0)[..., (counts.shape[2] - 1) // 2]
    pooled = counts.sum(0)
    return [*(np.sort(x[~np.isnan(x)]) for x in middle), *(pooled / pooled.sum(1, keepdims=True))]


def _replicates(
    estimate: Estimate, generator: np.random.Generator
) -> Iterator[Float[np.ndarray, "people 2 categories"]]:
    """Studies of new people, each from one posterior draw or else from the estimate."""
    problem = problem_of(estimate)
    structure = problem.structure
    people = structure.factors[0].levels
    answers = problem.trials.answers
    kind = 2 * problem.trials.cells.codes[answers.row] + answers.signal
    _, first, place = np.unique(kind, return_index=True, return_inverse=True)
    trials = np.bincount(place, answers.trials).astype(int)
    row = answers.row[first]
    signal = answers.signal[first]
    bins = 2 * people.codes[row] + signal
    draws = len(estimate.theta) if estimate.is_sampled else 1
    for theta in estimate.theta[generator.integers(draws, size=_REPLICATES)]:
        values = structure.at_draws([(theta, structure.new_effects(theta, generator))], row)
        shares = probabilities(
            {name: x[0] for name, x in values.items()}, problem.trials.widths, signal
        )
        sums = [
            np.bincount(bins, x, 2 * len(people)) for x in generator.multinomial(trials, shares).T
        ]
        yield np.transpose(sums).reshape(len(people), 2, -1)
