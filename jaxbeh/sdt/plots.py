"""ROCs, people and the predictive check."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.special import ndtr, ndtri

from jaxbeh.core.estimate import Estimate
from jaxbeh.data.groups import Groups, split
from jaxbeh.results import style
from jaxbeh.results.conditions import is_number, joined, names_of
from jaxbeh.results.sheet import Sheet
from jaxbeh.results.tables import people_in_conditions, personal_values
from jaxbeh.results.view import View
from jaxbeh.sdt.model import MEANS
from jaxbeh.sdt.observers import ObserverProblem
from jaxbeh.sdt.problem import problem_of
from jaxbeh.sdt.trials import Answers, probabilities

_MOST_GROUPS = 18
_MOST_SERIES = 8
_MOST_POINTS = 400
_REPLICATES = 200
_Z = np.linspace(-3.5, 3.5, 71)


class _Part(NamedTuple):
    """Some of one group's trials."""

    title: str
    estimate: Estimate
    rows: Int[np.ndarray, " some"]  # Of its problem.

    def tally(self, units: Groups) -> Float[np.ndarray, "units 2 categories"]:
        trials = problem_of(self.estimate).trials.subset(self.rows)
        return trials.tally(Groups(units.keys, units.codes[self.rows]))


class _Series(NamedTuple):
    """Some people in one condition. A single observer has no `values`."""

    name: str
    colour: str
    marker: str
    counts: Float[np.ndarray, "units 2 categories"]
    values: dict[str, Float[np.ndarray, "units draws"]]


def plot(groups: Mapping[str, Estimate], view: View, generator: np.random.Generator) -> Figure:
    """From the groups' estimates, under their labels."""
    parts = [
        _Part(joined(label, name), estimate, estimate.problem.members[estimate.group][places])
        for label, estimate in list(groups.items())[:_MOST_GROUPS]
        for name, places in view.parts(estimate.rows)
    ]
    if view.kind == "check":
        sheet = _plot_check(parts, generator)
    else:
        sheet = {"roc": _plot_roc, "zroc": _plot_zroc, "people": _plot_people}[view.kind](parts)
    sheet.say_first(_MOST_GROUPS, len(groups), "groups")
    return sheet.figure()


def _units(estimate: Estimate) -> tuple[pd.DataFrame, Groups]:
    """Each person in each of their conditions: the keys of this group's, and all of them."""
    problem = problem_of(estimate)
    if isinstance(problem, ObserverProblem):
        units = problem.conditions
        return units.keys[problem.groups.codes[units.first] == estimate.group], units
    units = people_in_conditions(estimate, problem.model.predictors)
    return units.keys, units


def _series(part: _Part) -> Iterator[_Series]:
    estimate = part.estimate
    problem = problem_of(estimate)
    keys, units = _units(estimate)
    counts = part.tally(units)
    is_in_part = counts[keys.index].sum((1, 2)) > 0
    conditions = split(keys, [name for name in problem.model.predictors if name in keys])
    if len(conditions) > _MOST_SERIES:
        conditions = split(keys, ())
    step = -(-is_in_part.sum() // _MOST_POINTS)
    names = names_of(conditions.keys)
    for i, members in enumerate(conditions.members()):
        shown = keys.index.to_numpy()[members[is_in_part[members]][::step]]
        if not len(shown):
            continue
        values = {}
        if problem.model.subject:
            (values,) = personal_values(estimate, units, list(MEANS), [shown])
        yield _Series(names[i], style.colour(i), style.marker(i), counts[shown], values)


def _panels(parts: Sequence[_Part], x: str, y: str) -> tuple[Sheet, list[tuple[Axes, _Part]]]:
    side = {1: 4.4, 2: 3.6}.get(len(parts), 2.25)
    sheet = Sheet(len(parts), 3, height=side, widest=side)
    panels = list(zip(sheet.axes, parts, strict=False))
    for ax, part in panels:
        units = _units(part.estimate)[1]
        is_sample = len(np.unique(units.codes[part.rows])) > _MOST_POINTS
        sheet.title(ax, joined(part.title, f"a sample of {_MOST_POINTS}" if is_sample else ""))
    sheet.label(x, y)
    return sheet, panels


def _keys(sheet: Sheet, entries: Sequence[Mapping[str, Any]]) -> None:
    """One for the figure, unless a name has different colours in different panels."""
    if len({tuple(of_panel) for of_panel in entries}) == 1:
        sheet.key(entries[0].items())
        return
    for ax, of_panel in zip(sheet.axes, entries, strict=True):
        sheet.key(of_panel.items(), ax)


def _curves(ax: Axes, part: _Part, series: list[_Series], scale: Any) -> dict[str, Any]:
    """The median person's ROC in the part's conditions, with `scale` applied to both z's."""
    estimate = part.estimate
    cells, values = estimate.jointly(("d", "sigma_s"))
    frame = estimate.problem.trials.frame.iloc[part.rows]
    occurs = np.ones(len(cells), dtype=bool)
    for name, levels in cells.items():
        seen = frame[name]
        are_numbers = is_number(levels) and is_number(seen)
        occurs &= levels.between(seen.min(), seen.max()) if are_numbers else levels.isin(seen)
    colours = {x.name: x.colour for x in series}
    entries = {}
    for i in np.flatnonzero(occurs)[:_MOST_SERIES]:
        (name,) = names_of(cells.iloc[[i]])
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


def _plot_roc(parts: Sequence[_Part]) -> Sheet:
    sheet, panels = _panels(parts, "False-alarm rate", "Hit rate")
    keys = []
    for ax, part in panels:
        series = list(_series(part))
        ax.plot([0, 1], [0, 1], color="0.8", linewidth=0.8)
        entries = {}
        for x in series:
            points, shared = np.unique(
                _rates(x.counts, 0).reshape(2, -1), axis=1, return_counts=True
            )
            marks = {"alpha": 0.5, "linewidths": 0, "clip_on": False}
            entries[x.name] = ax.scatter(
                points[0],
                points[1],
                (10 if x.values else 30) * shared,
                x.colour,
                marker=x.marker,
                **marks,
            )
        keys.append(entries | _curves(ax, part, series, ndtr))
        ax.set(xlim=(0, 1), ylim=(0, 1))
    _keys(sheet, keys)
    return sheet


def _plot_zroc(parts: Sequence[_Part]) -> Sheet:
    sheet, panels = _panels(parts, "z(false-alarm rate)", "z(hit rate)")
    keys = []
    for ax, part in panels:
        series = list(_series(part))
        entries = {x.name: _z_points(ax, part.estimate, x) for x in series}
        limits = np.array([ax.get_xlim(), ax.get_ylim()])
        half = max(np.ptp(limits, axis=1).max(), 1) / 2
        across, up = limits.mean(1, keepdims=True) + np.array([-half, half])
        ax.set(xlim=across, ylim=up)  # One span for both, so that the slope can be read.
        keys.append(entries | _curves(ax, part, series, np.asarray))
    _keys(sheet, keys)
    return sheet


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


def _plot_people(parts: Sequence[_Part]) -> Sheet:
    sheet, panels = _panels(parts, "d (SDs of the noise)", "c (SDs of the noise)")
    keys = []
    for ax, part in panels:
        entries = {}
        ax.axhline(0, color="0.8", linewidth=0.8)
        for x in _series(part):
            d, c = (part.estimate.draws.intervals(x.values[name]).T for name in "dc")
            bars = {"color": x.colour, "linewidth": 0.5, "alpha": 0.25}
            ax.hlines(c[0], d[1], d[2], **bars)
            ax.vlines(d[0], c[1], c[2], **bars)
            entries[x.name] = ax.plot(d[0], c[0], x.marker, color=x.colour, markersize=3.5)[0]
        keys.append(entries)
    _keys(sheet, keys)
    return sheet


def _plot_check(parts: Sequence[_Part], generator: np.random.Generator) -> Sheet:
    has_ratings = any(problem_of(part.estimate).trials.widths for part in parts)
    columns = 3 if has_ratings else 2
    sheet = Sheet(columns * len(parts), columns, height=2.4 if len(parts) < 3 else 1.5)
    for row, part in zip(sheet.rows, parts, strict=False):
        observed = part.tally(part.estimate.problem.structure.factors[0].levels)
        summaries = map(_summarised, [observed, *_replicates(part, generator)])
        for j, (seen, *simulated) in enumerate(zip(*summaries, strict=True)):
            stimulus = j % 2
            if j < 2:
                ax = row[j]
                ax.set_xlabel("People, in order")
                ax.set_ylabel(("False-alarm rate", "Hit rate")[stimulus])
            elif has_ratings:
                ax = row[2]
                ax.set_xlabel("Rating, from surest noise")
                ax.set_ylabel("Share of trials")
            else:
                break
            x = np.arange(1, len(seen) + 1)
            colour = style.colour(1 - stimulus)
            lower, upper = np.quantile(simulated, [0.025, 0.975], axis=0)
            ax.fill_between(x, lower, upper, color=colour, alpha=0.25, linewidth=0)
            ax.plot(x, seen, color=colour, linewidth=1.2)
            ax.xaxis.get_major_locator().set_params(integer=True)  # pyright: ignore
        sheet.title(row[0], part.title)
    stimuli = {"noise": style.colour(1), "signal": style.colour(0)}
    sheet.key((name, Line2D([], [], color=colour)) for name, colour in stimuli.items())
    return sheet


def _summarised(counts: Float[np.ndarray, "people 2 categories"]) -> list[Float[np.ndarray, " n"]]:
    """For noise and signal: people's sorted rates at the middle threshold, then rating shares."""
    middle = _rates(counts, 0)[..., (counts.shape[2] - 1) // 2]
    pooled = counts.sum(0)
    totals = pooled.sum(1, keepdims=True)
    shares = pooled / np.where(totals > 0, totals, np.nan)
    return [*(np.sort(x[~np.isnan(x)]) for x in middle), *shares]


def _replicates(
    part: _Part, generator: np.random.Generator
) -> Iterator[Float[np.ndarray, "people 2 categories"]]:
    """Studies of new people, each from one posterior draw or else from the estimate."""
    estimate = part.estimate
    problem = problem_of(estimate)
    structure = problem.structure
    people = structure.factors[0].levels
    is_in_part = np.isin(problem.trials.answers.row, part.rows)
    answers = Answers(*(x[is_in_part] for x in problem.trials.answers))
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
