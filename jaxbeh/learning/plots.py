"""Learning curves with the raw responses, trial against trial, all learners, and groups."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxbeh.columns import restored
from jaxbeh.data.groups import split
from jaxbeh.learning.bands import Observed, OfResponses
from jaxbeh.learning.events import EVENTS
from jaxbeh.learning.model import Learning
from jaxbeh.learning.strata import kept_apart, learner_columns
from jaxbeh.results import style
from jaxbeh.results.labelled import cell_name

_TITLES = {"accuracy": "Probability correct", "rt": "Time (s)", "state": "State"}
_GUIDE_LINE: Any = {"color": "0.6", "linewidth": 0.8, "linestyle": ":"}
_EVENT_LINES = {"above_chance": "-", "improved": "--"}
_MOST_VECTOR_MARKS = 1000
_MOST_LINES = 100
_MOST_DOTS = 40
_MOST_LABELS = 25
_MOST_STRATA = 6


class PlottedRun(NamedTuple):
    label: str
    trials: pd.DataFrame  # Has the model's trial columns.
    curves: pd.DataFrame
    above_chance: int  # Places from 0, or -1.
    improved: int


def _trial_axis(model: Learning, run: PlottedRun) -> tuple[Int[np.ndarray, " trials"], str]:
    """Its values and its title."""
    if len(model.trial) == 1:
        return run.trials[model.trial[0]].to_numpy(), style.text(model.trial[0])
    return np.arange(len(run.trials)) + 1, "Trial"


def _band(ax: Axes, x: Any, values: pd.DataFrame, colour: str) -> Line2D:
    middle, lower, upper = values.to_numpy(dtype=float).T
    ax.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0)
    return ax.plot(x, middle, color=colour, linewidth=1.4)[0]


def plot_curves(model: Learning, runs: Sequence[PlottedRun]) -> Figure:
    """A row of panels for each run, or a column for the only one."""
    measures = {"accuracy": model.correct, "rt": model.rt}
    kinds = [*(kind for kind, column in measures.items() if column), "state", "ideal"]
    columns = 1 if len(runs) == 1 else len(kinds)
    figure, axes = style.panels(len(kinds) * len(runs), columns, height=1.5)
    for i, run in enumerate(runs):
        panels = dict(zip(kinds, axes[i * len(kinds) :], strict=False))
        trials, trial_title = _trial_axis(model, run)
        for kind in kinds[:-1]:
            band = run.curves[[kind, f"{kind}_lower", f"{kind}_upper"]]
            _band(panels[kind], trials, band, style.colour(0))
        _mark_responses(panels, model, trials, run.curves)
        _mark_events(panels, model, trials, run)
        for kind, ax in panels.items():
            ax.set_xlabel(trial_title, fontsize=9)
            ax.set_ylabel(_TITLES.get(kind, "Ideal observer"), fontsize=9)
        style.title(panels[kinds[0]], style.text(run.label))
    return figure


def _mark_responses(
    panels: dict[str, Axes],
    model: Learning,
    trials: Int[np.ndarray, " trials"],
    curves: pd.DataFrame,
) -> None:
    look: Any = {"color": "0.15", "rasterized": len(trials) > _MOST_VECTOR_MARKS}
    if model.correct:
        shares = curves["n_correct"] / curves["n_answered"].where(curves["n_answered"] > 0)
        marker, size = ("o", 3) if model.count else ("|", 6)
        panels["accuracy"].plot(trials, shares, marker, markersize=size, **look)
        panels["accuracy"].plot(trials, curves["chance"], **_GUIDE_LINE)
        panels["accuracy"].set_ylim(-0.06, 1.06)
    if model.rt:
        panels["rt"].plot(trials, curves["observed_rt"], ".", markersize=3, **look)


def _mark_events(
    panels: dict[str, Axes], model: Learning, trials: Int[np.ndarray, " trials"], run: PlottedRun
) -> None:
    """Each event's probability in the last panel, and its learning trial in all."""
    ideal = panels["ideal"]
    ideal.axhline(model.certainty, **_GUIDE_LINE)
    for i, event in enumerate(EVENTS, 1):
        look: Any = {"color": style.colour(i), "linestyle": _EVENT_LINES[event], "linewidth": 1.2}
        probabilities = run.curves[f"p_{event}"]
        if probabilities.notna().any():
            ideal.plot(trials, probabilities, label=event.replace("_", " "), **look)
        place = getattr(run, event)
        if place >= 0:
            for ax in panels.values():
                ax.axvline(float(trials[place]), alpha=0.7, **look)
    ideal.set_ylim(-0.03, 1.03)
    ideal.legend(fontsize=7, frameon=False)


def plot_pairwise(
    model: Learning,
    run: PlottedRun,
    chosen: Int[np.ndarray, " some"],
    p_higher: Float[np.ndarray, "some some"],
) -> Figure:
    figure, (ax,) = style.panels(1, 1, height=4.6, right=3.0)
    trials, trial_title = _trial_axis(model, run)
    trials = trials[chosen]
    values = np.ma.masked_array(p_higher, np.tri(len(chosen), dtype=bool))
    image = ax.pcolormesh(trials, trials, values, cmap="RdBu_r", vmin=0, vmax=1, rasterized=True)
    if len(chosen) > 2:
        crossed = [level for level in (0.05, 0.95) if values.min() < level < values.max()]
        if crossed:
            ax.contour(trials, trials, values, crossed, colors="k", linewidths=0.7)
    figure.colorbar(image, ax=ax, label="P(later state > earlier state)")
    ax.set(xlabel=f"{trial_title} (later)", ylabel=f"{trial_title} (earlier)")
    style.title(ax, style.text(run.label))
    return figure


def plot_overview(
    model: Learning, runs: Sequence[PlottedRun], traits: pd.DataFrame, by: Sequence[str]
) -> Figure:
    """`traits` has each run's constant columns, of which `by` tell the runs apart."""
    figure, (left, right) = style.panels(2, 2, height=3.6)
    kind, event = ("accuracy", "above_chance") if model.correct else ("rt", "improved")
    _draw_phases(left, runs, traits, by, kind)
    # Those who never have the event come last.
    runs = sorted(runs, key=lambda run: (getattr(run, event) < 0, getattr(run, event)))
    trials = max(len(run.curves) for run in runs)
    image = right.imshow(
        pd.DataFrame([run.curves[f"p_{event}"].to_numpy() for run in runs]),
        cmap="viridis",
        vmin=0,
        vmax=1,
        aspect="auto",
        extent=(0.5, trials + 0.5, len(runs) + 0.5, 0.5),
        interpolation="nearest",
    )
    places = np.array([getattr(run, event) for run in runs])
    rows = np.flatnonzero(places >= 0)
    right.plot(places[rows] + 1, rows + 1, "k.", markersize=4 if len(runs) <= _MOST_LINES else 1)
    if len(runs) <= _MOST_LABELS:
        right.set_yticks(np.arange(len(runs)) + 1, [style.text(run.label, 9) for run in runs])
    right.set_xlabel("Trial")
    figure.colorbar(image, ax=right, label=f"P({event.replace('_', ' ')})", fraction=0.2)
    return figure


def _draw_phases(
    ax: Axes, runs: Sequence[PlottedRun], traits: pd.DataFrame, by: Sequence[str], kind: str
) -> None:
    """Every run's curve, and each phase's group curve if it is clear what the phases are."""
    learner = learner_columns(traits, by, [])
    strata = split(traits, kept_apart(traits, by, learner, [], []) if learner is not None else [])
    has_groups = learner is not None and len(strata) <= _MOST_STRATA
    thinning = -(-len(runs) // _MOST_LINES)
    for run, stratum in zip(runs[::thinning], strata.codes[::thinning], strict=True):
        colour = style.colour(stratum if has_groups else 0)
        trials = np.arange(len(run.curves)) + 1
        ax.plot(trials, run.curves[kind], color=colour, linewidth=0.6, alpha=0.2, rasterized=True)
    ax.set(xlabel="Trial", ylabel=_TITLES[kind])
    style.title(ax, f"The thin lines are one run in {thinning}" if thinning > 1 else "")
    if not has_groups:
        return
    curves = pd.concat([run.curves for run in runs], ignore_index=True)
    rows = np.split(np.arange(len(curves)), np.cumsum([len(run.curves) for run in runs])[:-1])
    learners = split(traits, learner or []).codes
    lines = {}
    for i, members in enumerate(strata.members()):
        observed = Observed.of(curves, [rows[member] for member in members], kind)
        if np.isnan(observed.values).all():
            continue
        band = runs[members[0]].curves[[kind, f"{kind}_lower", f"{kind}_upper"]]
        if len(members) > 1:
            band = pd.DataFrame(OfResponses.of(observed, learners[members], kind).band().limits.T)
        trials = np.arange(len(band)) + 1
        name = style.text(cell_name(strata.keys.astype(object).iloc[i]), 24)
        lines[name] = _band(ax, trials, band, style.colour(i))
        lines[name].set(linewidth=2.4, zorder=3)
        _dots(ax, trials, observed.mean(learners[members], kind), style.colour(i))
    if len(strata) > 1:
        ax.legend(list(lines.values()), list(lines), fontsize=8, frameon=False)


def _dots(ax: Axes, trials: Any, observed: Any, colour: str) -> None:
    """The observed means, averaged over neighbouring trials if there are many."""
    points = pd.DataFrame({"trial": np.asarray(trials), "observed": np.asarray(observed)})
    trials_per_dot = -(-len(points) // _MOST_DOTS)
    points = points.dropna().groupby(lambda place: place // trials_per_dot).mean()
    look: Any = {"markersize": 3, "markeredgecolor": "w", "markeredgewidth": 0.3, "zorder": 4}
    ax.plot(points["trial"], points["observed"], "o", color=colour, **look)


def plot_groups(contrast: pd.DataFrame, known: Sequence[str]) -> Figure:
    """From `LearningFit.contrast`. `known` are the columns of the data."""
    table = contrast.loc[:, "parameter":]
    within = restored(contrast.drop(columns=table.columns), known)
    strata = split(within, list(within))
    shown = strata.members()[:_MOST_STRATA]
    quantity = table["parameter"].iloc[0]
    titles = [_TITLES.get(quantity, quantity), "Difference"]
    if "above_chance" in table:
        titles.append("Share above chance")
    figure, axes = style.panels(len(titles) * len(shown), len(titles), height=2.4)
    for i, members in enumerate(shown):
        panels = axes[i * len(titles) : (i + 1) * len(titles)]
        _draw_stratum(panels, table.iloc[members])
        for ax, title in zip(panels, titles, strict=True):
            ax.set(xlabel="Trial", ylabel=title)
        style.title(panels[0], style.text(cell_name(strata.keys.astype(object).iloc[i])))
    if len(shown) < len(strata):
        style.title(axes[1], f"The first {len(shown)} of {len(strata)} are shown")
    return figure


def _draw_stratum(panels: Sequence[Axes], table: pd.DataFrame) -> None:
    """The levels' curves, their differences, and in any third panel the shares above chance."""
    contrasts = list(table.groupby("contrast", sort=False))
    # With n levels, which come first, there are n (n + 1) / 2 levels and differences.
    levels = int((np.sqrt(8 * len(contrasts) + 1) - 1) / 2)
    legends: dict[Axes, dict[str, Line2D]] = {}
    for i, (name, rows) in enumerate(contrasts):
        is_level = i < levels
        ax = panels[0] if is_level else panels[1]
        line = _band(ax, rows["trial"], rows[["estimate", "lower", "upper"]], style.colour(i))
        if "observed" in rows:
            _dots(ax, rows["trial"], rows["observed"], style.colour(i))
        legends.setdefault(ax, {})[style.text(name, 24)] = line
        if is_level and len(panels) == 3:
            _band(panels[2], rows["trial"], rows.filter(like="above_chance"), style.colour(i))
    panels[1].axhline(0, color="0.6", linewidth=0.8)
    for ax, lines in legends.items():
        ax.legend(list(lines.values()), list(lines), fontsize=8, frameon=False)
