"""Observed against predicted choices and response times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jaxbeh.arguments import names
from jaxbeh.data.groups import group_labels
from jaxbeh.responses.times.checks import LEAST_FOR_QUANTILES, MOST_PANELS, PredictiveCheck
from jaxbeh.responses.times.trials import TimedTrials
from jaxbeh.results import style
from jaxbeh.results.conditions import conditions_of
from jaxbeh.results.labelled import cell_name

_MOST_CONDITIONS = 18
_MOST_NUMBERS = 6  # A numeric predictor with more values is shown in thirds.
_MOST_OBSERVED_TRIALS = 60_000
_SIMULATED_TRIALS = 640_000
_BINS = 36
_PERCENTILES = np.array([0.1, 0.5, 0.9])
_MILLISECOND = 1e-3


class Comparison(NamedTuple):
    """Observed trials, and simulations of them one after another.

    Both tables have `rt`, and the codes `group`, `condition`, `choice` and `right`, which is the
    correct choice. `people`, `conditions` and `choices` are the labels for those codes.
    """

    observed: pd.DataFrame
    predicted: pd.DataFrame
    conditions: list[str]
    choices: list[str]
    people: list[str]
    without_stimulus: tuple[Int[np.ndarray, " trials"], list[str]]  # Conditions and their labels.


def to_simulate(
    rows: Int[np.ndarray, " trials"], generator: np.random.Generator
) -> tuple[Int[np.ndarray, " some"], int]:
    """The rows to show, which are a sample if there are very many, and how often to repeat them."""
    if len(rows) > _MOST_OBSERVED_TRIALS:
        rows = np.sort(generator.choice(rows, _MOST_OBSERVED_TRIALS, replace=False))
    return rows, int(np.clip(_SIMULATED_TRIALS // len(rows), 40, 400))


def compare(
    trials: TimedTrials,
    rows: Int[np.ndarray, " rows"],
    choice: Int[np.ndarray, " trials"],
    rt: Float[np.ndarray, " trials"],
) -> Comparison:
    """The observed `rows` against simulated choices and times, which repeat those rows."""
    predictors = trials.model.predictors
    people = trials.people
    frame = trials.frame.iloc[rows]
    condition, titles = _conditions(frame, names([*predictors, *trials.stimulus_columns]))
    design = {"group": people.codes[rows], "condition": condition, "right": trials.right[rows]}

    def table(choice: np.ndarray, rt: np.ndarray) -> pd.DataFrame:
        repeated = {name: np.resize(codes, len(rt)) for name, codes in design.items()}
        return pd.DataFrame({**repeated, "choice": choice, "rt": rt}, copy=False)

    without_stimulus = (condition, titles)
    if trials.silent is None:
        without_stimulus = _conditions(frame, predictors)
    return Comparison(
        observed=table(trials.won[rows], _observed_times(trials, rows, choice, rt)),
        predicted=table(choice, rt),
        conditions=titles,
        choices=[str(label) for label in trials.labels],
        people=group_labels(people.keys),
        without_stimulus=without_stimulus,
    )


def _observed_times(
    trials: TimedTrials,
    rows: Int[np.ndarray, " rows"],
    choice: Int[np.ndarray, " trials"],
    rt: Float[np.ndarray, " trials"],
) -> Float[np.ndarray, " rows"]:
    """A time that is known only to lie between bounds takes a simulated one that does."""
    choice = choice.reshape(-1, len(rows))
    rt = rt.reshape(-1, len(rows))
    in_bounds = (rt > trials.timing.lower[rows]) & (rt < trials.timing.upper[rows])
    agrees = (choice == trials.won[rows]) & in_bounds
    first_to_agree = rt[agrees.argmax(0), np.arange(len(rows))]
    return np.where(agrees.any(0), first_to_agree, trials.rt[rows])


def _conditions(
    frame: pd.DataFrame, columns: Sequence[str]
) -> tuple[Int[np.ndarray, " trials"], list[str]]:
    """Each trial's condition, and their labels. A column that would make too many is ignored."""
    conditions = conditions_of(
        frame[list(columns)], most=_MOST_CONDITIONS, most_numbers=_MOST_NUMBERS, parts=3
    )
    keys = conditions.keys.astype(object).iterrows()
    return conditions.codes, [cell_name(key) or "all trials" for _, key in keys]


def check(comparison: Comparison, *, by_person: bool) -> PredictiveCheck:
    """As correct and error where every trial has a right answer, and otherwise by choice."""
    observed = comparison.observed
    choice, rt = (
        np.concatenate([observed[name], comparison.predicted[name]]).reshape(-1, len(observed))
        for name in ("choice", "rt")
    )
    right = observed["right"].to_numpy()
    if (right >= 0).all():
        choice = np.where(choice < 0, -1, choice != right)
        choices = ["correct", "error"]
        panel, titles = comparison.without_stimulus
    else:
        choices = comparison.choices
        panel = observed["condition"].to_numpy()
        titles = comparison.conditions
    if by_person:
        people, panel = np.unique(observed["group"], return_inverse=True)
        titles = [comparison.people[i] for i in people[:MOST_PANELS]]
    return PredictiveCheck(choice, rt, choices, panel, titles)


def plot_densities(comparison: Comparison) -> Figure:
    conditions = comparison.conditions
    columns = 2 if len(conditions) % 2 == 0 and len(conditions) <= 8 else 3
    figure, axes = style.panels(len(conditions), columns, height=1.6, right=1.2)
    edges = _bin_edges(comparison.observed["rt"])
    middles = (edges[1:] + edges[:-1]) / 2

    def density(trials: pd.DataFrame) -> Float[np.ndarray, "conditions choices bins"]:
        shape = len(conditions), len(comparison.choices), _BINS
        bins = np.floor((trials["rt"].to_numpy() - edges[0]) / (edges[1] - edges[0]))
        is_shown = (trials["choice"].to_numpy() >= 0) & (bins >= 0) & (bins < _BINS)
        kinds = (trials["condition"] * shape[1] + trials["choice"]).to_numpy()
        places = (kinds * _BINS + bins)[is_shown].astype(int)
        counts = np.bincount(places, minlength=np.prod(shape)).reshape(shape)
        return counts / np.bincount(trials["condition"])[:, None, None] / np.diff(edges)

    observed = density(comparison.observed)
    predicted = density(comparison.predicted)
    for i, ax in enumerate(axes):
        for j in range(len(comparison.choices)):
            colour = style.colour(j)
            heights = [*observed[i, j], 0]
            ax.fill_between(edges, heights, step="post", color=colour, alpha=0.3, linewidth=0)
            ax.plot(middles, predicted[i, j], color=colour)
        style.title(ax, style.text(conditions[i], 110 // min(columns, len(axes))))
        ax.set_xlim(edges[0], edges[-1])
        ax.set_ylim(0, 1.05 * max(observed.max(), predicted.max()))
        if i >= len(axes) - columns:
            ax.set_xlabel("response time (s)", fontsize=9)
        if i % columns == 0:
            ax.set_ylabel("density (1/s)", fontsize=9)
    handles = [*axes[-1].get_lines(), Patch(color="0.75"), Line2D([], [], color="0.3")]
    labels = [*(style.text(choice, 12) for choice in comparison.choices), "observed", "predicted"]
    first = 1 if len(comparison.choices) == 1 else 0  # A lone response needs no name.
    figure.legend(handles[first:], labels[first:], fontsize=8, frameon=False)
    return figure


def _bin_edges(rt: pd.Series) -> Float[np.ndarray, " edges"]:
    """Times are often rounded to milliseconds, and bins of whole milliseconds hold them evenly."""
    low, high = np.nanquantile(rt, [0.002, 0.99])
    first, second, *_ = np.linspace(max(0, low - 0.08 * (high - low)), high, _BINS + 1)
    width = max(np.round(second - first, 3), _MILLISECOND)
    return np.round(first, 3) + _MILLISECOND / 2 + width * np.arange(_BINS + 1)


def plot_quantiles(comparison: Comparison) -> Figure:
    """Predicted against observed, with a point for each person, condition and choice."""
    times, shares = _quantiles_and_shares(comparison)
    has_choices = len(comparison.choices) > 1
    panels = {"10th, 50th, 90th percentile (s)": times}
    if has_choices:
        panels["share of responses"] = shares
    figure, axes = style.panels(len(panels), 2, height=3.2, right=1.2)
    handles = {}
    for ax, (unit, table) in zip(axes, panels.items(), strict=True):
        for j in range(len(comparison.choices)):
            x, y = table[table.index.get_level_values("choice") == j].to_numpy().T
            (handles[j],) = ax.plot(
                x, y, style.marker(j), color=style.colour(j), markersize=3, alpha=0.6
            )
        middle = np.nan_to_num(table.to_numpy()).mean() if len(table) else 0
        ax.axline((middle, middle), slope=1, color="#777777", linewidth=0.8, zorder=0)
        ax.set_xlabel(f"observed {unit}", fontsize=9)
        ax.set_ylabel(f"predicted {unit}", fontsize=9)
    if has_choices:
        labels = [style.text(choice, 12) for choice in comparison.choices]
        figure.legend(
            handles.values(), labels, title="choice", fontsize=8, frameon=False, loc="upper right"
        )
    return figure


def _quantiles_and_shares(comparison: Comparison) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each has an observed and a predicted column."""
    keys = ["group", "condition", "choice"]
    observed = comparison.observed.groupby(keys)["rt"]
    predicted = comparison.predicted.groupby(keys)["rt"]
    enough = observed.size()[observed.size() >= LEAST_FOR_QUANTILES].index
    quantiles = [
        rt.quantile(_PERCENTILES).unstack().reindex(enough).stack() for rt in (observed, predicted)
    ]
    counts = pd.concat([observed.size(), predicted.size()], axis=1).fillna(0)
    shares = counts / counts.groupby(["group", "condition"]).transform("sum")
    return pd.concat(quantiles, axis=1), shares
