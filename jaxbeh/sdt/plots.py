"""ROCs, people and the predictive check. Each function takes fitted groups by their labels."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtr, ndtri

from jaxbeh.data.groups import split
from jaxbeh.results import style
from jaxbeh.results.labelled import cell_name
from jaxbeh.sdt import simulation
from jaxbeh.sdt.quantities import Fitted

_MOST_PANELS, _MOST_SERIES, _MOST_POINTS = 18, 8, 400
_REPLICATES = 200
_Z = np.linspace(-3.5, 3.5, 71)


class _Series(NamedTuple):
    """Some people in one condition."""

    name: str
    colour: str
    marker: str
    counts: Float[np.ndarray, "units 2 categories"]
    values: dict[str, Float[np.ndarray, "units draws"]]


def _series(fitted: Fitted) -> Iterator[_Series]:
    keys, counts = fitted.people.keys, fitted.study.tally(fitted.people.codes)
    conditions = split(keys, fitted.conditions)
    conditions = conditions if len(conditions) <= _MOST_SERIES else split(keys, ())
    step = -(-len(keys) // _MOST_POINTS)
    for i, (name, units) in enumerate(
        zip(_names(conditions.keys), conditions.members(), strict=True)
    ):
        shown = units[::step]
        (values,) = fitted.personal(fitted.people, list(fitted.study.blocks), [shown])
        yield _Series(name, style.colour(i), style.marker(i), counts[shown], values)


def _names(cells: pd.DataFrame) -> list[str]:
    return [cell_name(row) for _, row in cells.astype(object).iterrows()]


def _panels(
    groups: Mapping[str, Fitted], x: str, y: str
) -> tuple[Figure, list[tuple[Axes, Fitted]]]:
    shown = list(groups.items())[:_MOST_PANELS]
    size = {1: (4.4, 3.9), 2: (3.6, 0.4)}.get(len(shown), (2.25, 0.15))
    figure, axes = style.panels(len(shown), 3, height=size[0], right=size[1])
    for ax, (label, fitted) in zip(axes, shown, strict=True):
        remarks = [label, f"a sample of {_MOST_POINTS}" * (len(fitted.people) > _MOST_POINTS)]
        remarks.append(f"first {len(shown)} groups" * (len(groups) > len(shown) and ax is axes[0]))
        style.title(ax, style.text("; ".join(filter(None, remarks))))
        ax.set_xlabel(x, fontsize=9)
        ax.set_ylabel(y, fontsize=9)
    return figure, [(ax, fitted) for ax, (_, fitted) in zip(axes, shown, strict=True)]


def _legend(ax: Axes, entries: Mapping[str, Any], *, outside: bool) -> None:
    named = {style.text(name, 40): handle for name, handle in entries.items() if name}
    place: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if outside else {"loc": "best"}
    if named:
        ax.legend(list(named.values()), list(named), fontsize=8, frameon=False, **place)


def _curves(ax: Axes, fitted: Fitted, series: list[_Series], scale: Any) -> dict[str, Any]:
    """The median person's ROC in each condition, after `scale` is applied to both z's."""
    cells, values = fitted.jointly(("d", "sigma_s"))
    colours, entries = {own.name: own.colour for own in series}, {}
    for i, name in list(enumerate(_names(cells)))[:_MOST_SERIES]:
        z = (values["d"][i] + _Z[:, None]) / values["sigma_s"][i]
        estimate, lower, upper = fitted.draws.intervals(scale(z)).T
        colour = "0.2" if len(cells) == 1 else colours.get(name, style.colour(i))
        ax.fill_between(scale(_Z), lower, upper, color=colour, alpha=0.2, linewidth=0)
        entries[name] = ax.plot(scale(_Z), estimate, color=colour, linewidth=1.5)[0]
    return entries


def _rates(
    counts: Float[np.ndarray, "units 2 categories"], added: float
) -> Float[np.ndarray, "2 units thresholds"]:
    """The share of noise and of signal trials above each threshold; NaN where there are none."""
    total = counts.sum(2, keepdims=True)
    above = total - counts.cumsum(2)[..., :-1]
    return ((above + added) / np.where(total > 0, total + 2 * added, np.nan)).swapaxes(0, 1)


def plot_roc(groups: Mapping[str, Fitted]) -> Figure:
    figure, panels = _panels(groups, "False-alarm rate", "Hit rate")
    for ax, fitted in panels:
        series = list(_series(fitted))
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
        _legend(ax, entries | _curves(ax, fitted, series, ndtr), outside=len(panels) == 1)
        ax.set(xlim=(0, 1), ylim=(0, 1))
    return figure


def plot_zroc(groups: Mapping[str, Fitted]) -> Figure:
    figure, panels = _panels(groups, "z(false-alarm rate)", "z(hit rate)")
    for ax, fitted in panels:
        series, entries = list(_series(fitted)), {}
        for x in series:
            every = ndtri(_rates(x.counts, 0.5))
            # With ratings, a person's point is that of the middle threshold, which is c.
            observed = every[..., [(every.shape[2] - 1) // 2, every.shape[2] // 2]].mean(2)
            d, c, sigma_s = x.values.values()
            shrunken = fitted.draws.intervals(np.array([-d / 2 - c, (d / 2 - c) / sigma_s]))[..., 0]
            path = np.stack([observed, shrunken, shrunken * np.nan], axis=2).reshape(2, -1)
            ax.plot(*path, color=x.colour, linewidth=0.5, alpha=0.5)
            marks = {"color": x.colour, "markersize": 3.5, "markeredgewidth": 0.6}
            ax.plot(*observed, x.marker, fillstyle="none", alpha=0.6, **marks)
            entries[x.name] = ax.plot(*shrunken, x.marker, **marks)[0]
        limits = np.array([ax.get_xlim(), ax.get_ylim()])
        across, up = limits.mean(1, keepdims=True) + np.ptp(limits, axis=1).max() * np.array(
            [-0.5, 0.5]
        )
        ax.set(xlim=across, ylim=up)  # One span for both, so that the slope can be read.
        _legend(ax, entries | _curves(ax, fitted, series, np.asarray), outside=len(panels) == 1)
    return figure


def plot_people(groups: Mapping[str, Fitted]) -> Figure:
    figure, panels = _panels(groups, "d (SDs of the noise)", "c (SDs of the noise)")
    for ax, fitted in panels:
        entries = {}
        ax.axhline(0, color="0.8", linewidth=0.8)
        for x in _series(fitted):
            d, c = (fitted.draws.intervals(x.values[name]).T for name in "dc")
            bars = {"color": x.colour, "linewidth": 0.5, "alpha": 0.25}
            ax.hlines(c[0], d[1], d[2], **bars)
            ax.vlines(d[0], c[1], c[2], **bars)
            entries[x.name] = ax.plot(d[0], c[0], x.marker, color=x.colour, markersize=3.5)[0]
        _legend(ax, entries, outside=len(panels) == 1)
    return figure


def plot_check(groups: Mapping[str, Fitted], generator: np.random.Generator) -> Figure:
    shown = list(groups.items())[:_MOST_PANELS]
    columns = 2 + any(fitted.study.widths for _, fitted in shown)
    figure, axes = style.panels(
        columns * len(shown), columns, height=2.4 if len(shown) < 3 else 1.5
    )
    for i, (label, fitted) in enumerate(shown):
        own, observed = axes[i * columns :], fitted.study.tally()
        pairs = (_summarised(x) for x in [observed, *_replicates(fitted, generator)])
        for j, (seen, *simulated) in enumerate(zip(*pairs, strict=True)):
            ax, stimulus, rated = own[min(j, columns - 1)], j % 2, j > 1
            if rated and columns == 2:
                break
            x, colour = np.arange(1, len(seen) + 1), style.colour(1 - stimulus)
            lower, upper = np.quantile(simulated, [0.025, 0.975], axis=0)
            ax.fill_between(x, lower, upper, color=colour, alpha=0.25, linewidth=0)
            ax.plot(x, seen, color=colour, linewidth=1.2, label=("noise", "signal")[stimulus])
            what = "Share of trials" if rated else ("False-alarm rate", "Hit rate")[stimulus]
            ax.set_xlabel("Rating, from surest noise" if rated else "People, in order", fontsize=9)
            ax.set_ylabel(what, fontsize=9)
            ax.xaxis.get_major_locator().set_params(integer=True)  # pyright: ignore
            if j == 3:
                ax.legend(fontsize=8, frameon=False)
        style.title(own[0], style.text(label))
    return figure


def _summarised(counts: Float[np.ndarray, "people 2 categories"]) -> list[Float[np.ndarray, " n"]]:
    """For noise and signal: people's sorted rates at the middle threshold, then rating shares."""
    middle = _rates(counts, 0)[..., (counts.shape[2] - 1) // 2]
    pooled = counts.sum(0)
    return [*(np.sort(x[~np.isnan(x)]) for x in middle), *(pooled / pooled.sum(1, keepdims=True))]


def _replicates(
    fitted: Fitted, generator: np.random.Generator
) -> Iterator[Float[np.ndarray, "people 2 categories"]]:
    study = fitted.study
    kinds: Int[np.ndarray, " n"]
    kinds, place = np.unique(
        2 * study.cell[study.row] + study.signal, return_index=True, return_inverse=True
    )[1:]
    trials, row, signal = (
        np.bincount(place, study.count).astype(int),
        study.row[kinds],
        study.signal[kinds],
    )
    for theta in fitted.theta[fitted.pick(generator, _REPLICATES)]:
        effects = study.new_effects(theta, generator)
        drawn = generator.multinomial(
            trials, simulation.probabilities(study, theta, effects, row, signal)
        )
        bins = 2 * study.people.codes[row] + signal
        sums = [np.bincount(bins, x, 2 * len(study.people)) for x in drawn.T]
        yield np.transpose(sums).reshape(len(study.people), 2, -1)
