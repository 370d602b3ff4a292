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
from jaxbeh.learning.bands import Observed, OfResponses, by_run
from jaxbeh.learning.events import EVENTS
from jaxbeh.learning.model import Learning
from jaxbeh.learning.responses_plot import Sessions, mark_responses
from jaxbeh.learning.strata import kept_apart, learner_columns
from jaxbeh.results import style
from jaxbeh.results.conditions import joined, names_of
from jaxbeh.results.sheet import Sheet
from jaxbeh.results.view import View

_TITLES = {"accuracy": "Probability correct", "rt": "Time (s)", "state": "State"}
_GUIDE_LINE: Any = {"color": "0.6", "linewidth": 0.8, "linestyle": ":"}
_EVENT_LINES = {"above_chance": "-", "improved": "--"}
_MOST_RUNS = 6
_MOST_STACKED = 2  # Long runs that have the whole width.
_TRIALS_ACROSS = 400  # So many can be told apart across the whole figure.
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
    rows: Int[np.ndarray, " steps"]  # Of the data, or -1 where a step has none.

    def only(self, steps: Int[np.ndarray, " some"]) -> "PlottedRun":
        """With the responses of these steps alone, beside its whole curves."""
        is_kept = np.zeros(len(self.rows), dtype=bool)
        is_kept[steps] = True
        blanks = {"n_correct": 0, "n_answered": 0, "observed_rt": np.nan}
        kept = {name: self.curves[name].where(is_kept, x) for name, x in blanks.items()}
        return self._replace(curves=self.curves.assign(**kept))


class _Piece(NamedTuple):
    """What one run has in one part of a split."""

    number: int  # Of the run.
    steps: Int[np.ndarray, " some"]


def _pieces(runs: Sequence[PlottedRun], view: View) -> dict[str, list[_Piece]]:
    """Under the name of each part."""
    rows = np.concatenate([run.rows for run in runs])
    number = np.repeat(np.arange(len(runs)), [len(run.rows) for run in runs])
    step = np.concatenate([np.arange(len(run.rows)) for run in runs])
    real = np.flatnonzero(rows >= 0)
    pieces = {}
    for name, members in view.parts(rows[real]):
        places = real[members]
        of_runs = np.split(places, np.flatnonzero(np.diff(number[places])) + 1)
        pieces[name] = [_Piece(int(number[x[0]]), step[x]) for x in of_runs]
    return pieces


def _trial_axis(model: Learning, run: PlottedRun) -> tuple[Int[np.ndarray, " trials"], str]:
    """Its values and its title."""
    if len(model.trial) == 1:
        return run.trials[model.trial[0]].to_numpy(), model.trial[0]
    return np.arange(len(run.trials)) + 1, "Trial"


def _band(ax: Axes, x: Any, values: pd.DataFrame, colour: str) -> Line2D:
    middle, lower, upper = values.to_numpy(dtype=float).T
    ax.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0)
    return ax.plot(x, middle, color=colour, linewidth=1.4)[0]


def plot_curves(
    model: Learning, runs: Sequence[PlottedRun], data: pd.DataFrame, view: View
) -> Figure:
    """A row of panels for each run in each part of a split, or a column if there is room."""
    parts = _pieces(runs, view)
    in_part = max(1, _MOST_RUNS // len(parts))
    shown = [(name, piece) for name, pieces in parts.items() for piece in pieces[:in_part]]
    measures = {"accuracy": model.correct, "rt": model.rt}
    kinds = [*(kind for kind, column in measures.items() if column), "state", "ideal"]
    is_long = len(shown) <= _MOST_STACKED and all(len(x.steps) > _TRIALS_ACROSS for _, x in shown)
    columns = 1 if len(shown) == 1 or is_long else len(kinds)
    sheet = Sheet(len(kinds) * len(shown), columns, height=1.5)
    things = "runs of each part" if len(parts) > 1 else "runs"
    sheet.say_first(in_part, max(map(len, parts.values())), things)
    key = {}
    for i, (name, (number, steps)) in enumerate(shown[: len(sheet.axes) // len(kinds)]):
        run = runs[number].only(steps)
        panels = dict(zip(kinds, sheet.axes[i * len(kinds) :], strict=False))
        key |= _draw_run(sheet, panels, model, run, Sessions(model, data, run.rows))
        if name:
            first, last = _trial_axis(model, run)[0][steps[[0, -1]]]
            margin = 0.5 + 0.03 * (last - first)
            for ax in panels.values():
                ax.set_xlim(first - margin, last + margin)
        sheet.title(panels[kinds[0]], joined(run.label, name))
    sheet.key(key.items())
    return sheet.figure()


def _draw_run(
    sheet: Sheet, panels: dict[str, Axes], model: Learning, run: PlottedRun, sessions: Sessions
) -> dict[str, Line2D]:
    """Returns its entries in the key."""
    trials, trial_title = _trial_axis(model, run)
    room = _TRIALS_ACROSS // sheet.columns
    for kind, ax in panels.items():
        ax.set(xlabel=trial_title, ylabel=_TITLES.get(kind, "Ideal observer"))
        ax.margins(x=0.02)
        sessions.draw(sheet, ax, trials, room)
        if kind != "ideal":
            band = run.curves[[kind, f"{kind}_lower", f"{kind}_upper"]]
            _band(ax, trials, band, style.colour(0))
    if model.correct:
        panels["accuracy"].plot(trials, run.curves["chance"], **_GUIDE_LINE)
    key = _mark_events(panels, model, trials, run)
    if mark_responses(panels, model, trials, run.curves, sessions, room):
        key["observed means of neighbouring trials"] = style.mark("o")
    elif model.correct:
        panels["accuracy"].set_ylim(-0.06, 1.06)
    return key


def _mark_events(
    panels: dict[str, Axes], model: Learning, trials: Int[np.ndarray, " trials"], run: PlottedRun
) -> dict[str, Line2D]:
    """Each event's probability in the last panel, and its learning trial in all."""
    lines = {}
    ideal = panels["ideal"]
    ideal.axhline(model.certainty, **_GUIDE_LINE)
    for i, event in enumerate(EVENTS, 1):
        look: Any = {"color": style.colour(i), "linestyle": _EVENT_LINES[event], "linewidth": 1.2}
        probabilities = run.curves[f"p_{event}"]
        if probabilities.notna().any():
            (lines[event.replace("_", " ")],) = ideal.plot(trials, probabilities, **look)
        place = getattr(run, event)
        if place >= 0:
            for ax in panels.values():
                ax.axvline(float(trials[place]), alpha=0.7, **look)
    ideal.set_ylim(-0.03, 1.03)
    return lines


def plot_pairwise(
    model: Learning,
    run: PlottedRun,
    chosen: Int[np.ndarray, " some"],
    p_higher: Float[np.ndarray, "some some"],
) -> Figure:
    sheet = Sheet(1, height=4.6, widest=4.6)
    (ax,) = sheet.axes
    trials, trial_title = _trial_axis(model, run)
    trials = trials[chosen]
    values = np.ma.masked_array(p_higher, np.tri(len(chosen), dtype=bool))
    image = ax.pcolormesh(trials, trials, values, cmap="RdBu_r", vmin=0, vmax=1, rasterized=True)
    if len(chosen) > 2:
        crossed = [level for level in (0.05, 0.95) if values.min() < level < values.max()]
        if crossed:
            ax.contour(trials, trials, values, crossed, colors="k", linewidths=0.7)
    sheet.colour_bar(ax, image, "P(later state > earlier state)")
    ax.set(xlabel=f"{trial_title} (later)", ylabel=f"{trial_title} (earlier)")
    sheet.title(ax, run.label)
    return sheet.figure()


def plot_overview(
    model: Learning, runs: Sequence[PlottedRun], traits: pd.DataFrame, by: Sequence[str], view: View
) -> Figure:
    """`traits` has each run's constant columns, of which `by` tell the runs apart."""
    parts = _pieces(runs, view)
    sheet = Sheet(2 * len(parts), 2, height=3.6 if len(parts) == 1 else 2.6)
    kind, event = ("accuracy", "above_chance") if model.correct else ("rt", "improved")
    for (left, right), (name, pieces) in zip(sheet.rows, parts.items(), strict=False):
        shown = [runs[number].only(steps) if name else runs[number] for number, steps in pieces]
        _draw_phases(sheet, left, shown, traits.iloc[[x.number for x in pieces]], by, kind)
        _draw_certainties(sheet, right, shown, event)
        thinning = _thinning(shown)
        remark = f"the thin lines are one run in {thinning}" if thinning > 1 else ""
        sheet.title(left, joined(name, remark))
    style.same_limits(sheet.axes[::2], "y")
    return sheet.figure()


def _rows_of(runs: Sequence[PlottedRun]) -> list[Int[np.ndarray, " steps"]]:
    """When their curves are put end to end."""
    ends = np.cumsum([len(run.curves) for run in runs])
    return np.split(np.arange(ends[-1]), ends[:-1])


def _thinning(runs: Sequence[PlottedRun]) -> int:
    return -(-len(runs) // _MOST_LINES)


def _draw_certainties(sheet: Sheet, ax: Axes, runs: Sequence[PlottedRun], event: str) -> None:
    # Those who never have the event come last.
    runs = sorted(runs, key=lambda run: (getattr(run, event) < 0, getattr(run, event)))
    trials = max(len(run.curves) for run in runs)
    certainties = np.concatenate([run.curves[f"p_{event}"].to_numpy(dtype=float) for run in runs])
    image = ax.imshow(
        by_run(certainties, _rows_of(runs)),
        cmap="viridis",
        vmin=0,
        vmax=1,
        aspect="auto",
        extent=(0.5, trials + 0.5, len(runs) + 0.5, 0.5),
        interpolation="nearest",
    )
    places = np.array([getattr(run, event) for run in runs])
    rows = np.flatnonzero(places >= 0)
    ax.plot(places[rows] + 1, rows + 1, "k.", markersize=4 if len(runs) <= _MOST_LINES else 1)
    if len(runs) <= _MOST_LABELS:
        sheet.name_ticks(ax.yaxis, [run.label for run in runs], np.arange(len(runs)) + 1.0)
    ax.set_xlabel("Trial")
    sheet.colour_bar(ax, image, f"P({event.replace('_', ' ')})")


def _draw_phases(
    sheet: Sheet,
    ax: Axes,
    runs: Sequence[PlottedRun],
    traits: pd.DataFrame,
    by: Sequence[str],
    kind: str,
) -> None:
    """Every run's curve, and each phase's group curve if it is clear what the phases are."""
    learner = learner_columns(traits, by, [])
    strata = split(traits, kept_apart(traits, by, learner, [], []) if learner is not None else [])
    has_groups = learner is not None and len(strata) <= _MOST_STRATA
    thinning = _thinning(runs)
    for run, stratum in zip(runs[::thinning], strata.codes[::thinning], strict=True):
        colour = style.colour(stratum if has_groups else 0)
        trials = np.arange(len(run.curves)) + 1
        ax.plot(trials, run.curves[kind], color=colour, linewidth=0.6, alpha=0.2, rasterized=True)
    ax.set(xlabel="Trial", ylabel=_TITLES[kind])
    if not has_groups:
        return
    curves = pd.concat([run.curves for run in runs], ignore_index=True)
    rows = _rows_of(runs)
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
        name = names_of(strata.keys)[i]
        lines[name] = _band(ax, trials, band, style.colour(i))
        lines[name].set(linewidth=2.4, zorder=3)
        _dots(ax, trials, observed.mean(learners[members], kind), style.colour(i))
    if len(strata) > 1:
        sheet.key(lines.items(), ax)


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
    sheet = Sheet(len(titles) * len(shown), len(titles), height=2.4)
    sheet.say_first(len(shown), len(strata), "comparisons")
    for panels, members, name in zip(sheet.rows, shown, names_of(strata.keys), strict=False):
        _draw_stratum(sheet, panels, table.iloc[members])
        for ax, title in zip(panels, titles, strict=True):
            ax.set(xlabel="Trial", ylabel=title)
        sheet.title(panels[0], name)
    return sheet.figure()


def _draw_stratum(sheet: Sheet, panels: Sequence[Axes], table: pd.DataFrame) -> None:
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
        legends.setdefault(ax, {})[str(name)] = line
        if is_level and len(panels) == 3:
            _band(panels[2], rows["trial"], rows.filter(like="above_chance"), style.colour(i))
    panels[1].axhline(0, color="0.6", linewidth=0.8)
    for ax, lines in legends.items():
        sheet.key(lines.items(), ax)
