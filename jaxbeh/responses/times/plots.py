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
from jaxbeh.columns import assigned
from jaxbeh.data.groups import group_labels, split
from jaxbeh.data.labels import as_factor
from jaxbeh.responses.times.checks import MOST_PANELS, Check
from jaxbeh.responses.times.trials import TimedTrials
from jaxbeh.results import style
from jaxbeh.results.labelled import cell_name

_MOST_PANELS = 18
_MOST_NUMBERS = 6  # A numeric predictor with more values is shown in thirds.
_MOST_SHOWN, _PREDICTED = 60_000, 640_000  # Trials.
_BINS = 36
_LEAST_FOR_QUANTILES = 10


class Comparison(NamedTuple):
    """Both tables have `group`, `condition`, `choice`, `right` and `rt`, repeat after repeat."""

    observed: pd.DataFrame
    predicted: pd.DataFrame
    conditions: list[str]
    choices: list[str]
    people: list[str]
    general: tuple[Int[np.ndarray, " trials"], list[str]]  # Conditions without the stimulus.


def to_simulate(
    rows: Int[np.ndarray, " trials"], generator: np.random.Generator
) -> tuple[Int[np.ndarray, " some"], int]:
    """The rows to show, which are a sample if there are very many, and how often to repeat them."""
    if len(rows) > _MOST_SHOWN:
        rows = np.sort(generator.choice(rows, _MOST_SHOWN, replace=False))
    return rows, int(np.clip(_PREDICTED // len(rows), 40, 400))


def compare(
    trials: TimedTrials,
    rows: Int[np.ndarray, " rows"],
    choice: Int[np.ndarray, " trials"],
    rt: Float[np.ndarray, " trials"],
) -> Comparison:
    predictors = trials.model.predictors
    people = trials.people
    frame = trials.frame.iloc[rows]
    condition, titles = _conditions(frame, names([*predictors, *trials.stimulus_columns]))
    design = {"group": people.codes[rows], "condition": condition, "right": trials.right[rows]}

    def table(choice: np.ndarray, rt: np.ndarray) -> pd.DataFrame:
        repeated = {name: np.resize(x, len(rt)) for name, x in design.items()}
        return pd.DataFrame({**repeated, "choice": choice, "rt": rt})

    return Comparison(
        table(trials.won[rows], _filled(trials, rows, choice, rt)),
        table(choice, rt),
        titles,
        [str(label) for label in trials.labels],
        group_labels(people.keys),
        _conditions(frame, predictors) if trials.silent is None else (condition, titles),
    )


def _filled(
    trials: TimedTrials,
    rows: Int[np.ndarray, " rows"],
    choice: Int[np.ndarray, " trials"],
    rt: Float[np.ndarray, " trials"],
) -> Float[np.ndarray, " rows"]:
    """The observed times. One between bounds takes a prediction that agrees with them."""
    choice, rt = choice.reshape(-1, len(rows)), rt.reshape(-1, len(rows))
    lower, upper = trials.timing.lower[rows], trials.timing.upper[rows]
    agrees = (choice == trials.won[rows]) & (rt > lower) & (rt < upper)
    return np.where(agrees.any(0), rt[agrees.argmax(0), np.arange(len(rows))], trials.rt[rows])


def _conditions(frame: pd.DataFrame, columns: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    shown = pd.DataFrame(index=range(len(frame)))
    for name in columns:
        wider = assigned(shown, {name: _coarse(frame[name]).array})
        shown = wider if len(wider.drop_duplicates()) <= _MOST_PANELS else shown
    conditions = split(shown, list(shown))
    keys = conditions.keys.astype(object).iterrows()
    return conditions.codes, [cell_name(key) or "all trials" for _, key in keys]


def check(comparison: Comparison, *, by_person: bool) -> Check:
    """As correct and error where every trial has a right answer, and otherwise by choice."""
    both, trials = pd.concat([comparison.observed, comparison.predicted]), len(comparison.observed)
    choice, right, rt = (both[x].to_numpy().reshape(-1, trials) for x in ("choice", "right", "rt"))
    choices, (panel, titles) = comparison.choices, comparison.general
    if (right >= 0).all():
        choice, choices = np.where(choice < 0, -1, choice != right), ["correct", "error"]
    else:
        panel, titles = comparison.observed["condition"].to_numpy(), comparison.conditions
    if by_person:
        people, panel = np.unique(comparison.observed["group"], return_inverse=True)
        titles = [comparison.people[i] for i in people[:MOST_PANELS]]
    return Check(choice, rt, choices, panel, titles)


def _coarse(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > _MOST_NUMBERS:
        thirds = pd.qcut(column, 3, labels=False, duplicates="drop").fillna(0).to_numpy()
        ranges = column.groupby(thirds).agg(lambda x: f"{x.min():.4g} to {x.max():.4g}")
        ordered = pd.Categorical(ranges[thirds], categories=ranges.unique())
        return pd.Series(ordered)
    return as_factor(column)


def plot_densities(comparison: Comparison) -> Figure:
    observed, predicted, conditions, choices, *_ = comparison
    columns = 2 if len(conditions) % 2 == 0 and len(conditions) <= 8 else 3
    figure, axes = style.panels(len(conditions), columns, height=1.6, right=1.2)
    low, high = np.nanquantile(observed["rt"], [0.002, 0.99])
    edges = np.linspace(max(0, low - 0.08 * (high - low)), high, _BINS + 1)
    # Times are often rounded to milliseconds; bins of whole milliseconds hold them evenly.
    edges = (
        np.round(edges[0], 3)
        + 5e-4
        + max(np.round(edges[1] - edges[0], 3), 1e-3) * np.arange(_BINS + 1)
    )

    def density(trials: pd.DataFrame) -> np.ndarray:
        bins = [np.arange(len(conditions) + 1), np.arange(len(choices) + 1), edges]
        counts = np.histogramdd(trials[["condition", "choice", "rt"]].dropna().to_numpy(), bins)[0]
        return counts / np.bincount(trials["condition"])[:, None, None] / np.diff(edges)

    seen, expected, lines = density(observed), density(predicted), []
    for i, ax in enumerate(axes):
        lines = []
        for j in range(len(choices)):
            ax.fill_between(
                edges, [*seen[i, j], 0], step="post", color=style.colour(j), alpha=0.3, linewidth=0
            )
            lines += ax.plot((edges[1:] + edges[:-1]) / 2, expected[i, j], color=style.colour(j))
        style.title(ax, style.text(conditions[i], 110 // min(columns, len(axes))))
        ax.set_xlim(edges[0], edges[-1])
        ax.set_ylim(0, 1.05 * max(seen.max(), expected.max()))
        if i >= len(axes) - columns:
            ax.set_xlabel("response time (s)", fontsize=9)
        if i % columns == 0:
            ax.set_ylabel("density (1/s)", fontsize=9)
    labels = [style.text(choice, 12) for choice in choices]
    key = [Patch(color="0.75"), Line2D([], [], color="0.3")]
    figure.legend([*lines, *key], [*labels, "observed", "predicted"], fontsize=8, frameon=False)
    return figure


def plot_quantiles(comparison: Comparison) -> Figure:
    keys = ["group", "condition", "choice"]
    observed, predicted = (trials.groupby(keys)["rt"] for trials in comparison[:2])
    enough = observed.size()[observed.size() >= _LEAST_FOR_QUANTILES].index
    times = pd.concat(
        [
            rt.quantile(np.array([0.1, 0.5, 0.9])).unstack().reindex(enough).stack()
            for rt in (observed, predicted)
        ],
        axis=1,
    )
    counts = pd.concat([observed.size(), predicted.size()], axis=1).fillna(0)
    shares = counts / counts.groupby(keys[:2]).transform("sum")
    panels = {"10th, 50th, 90th percentile (s)": times}
    if len(comparison.choices) > 1:
        panels["share of responses"] = shares
    figure, axes = style.panels(len(panels), 2, height=3.2, right=1.2)
    points = []
    for ax, (unit, table) in zip(axes, panels.items(), strict=True):
        points = []
        for j in range(len(comparison.choices)):
            x, y = table[table.index.get_level_values("choice") == j].to_numpy().T
            points += ax.plot(x, y, style.marker(j), color=style.colour(j), markersize=3, alpha=0.6)
        middle = np.nan_to_num(table.to_numpy()).mean() if len(table) else 0
        ax.axline((middle, middle), slope=1, color="#777777", linewidth=0.8, zorder=0)
        ax.set_xlabel(f"observed {unit}", fontsize=9)
        ax.set_ylabel(f"predicted {unit}", fontsize=9)
    if len(comparison.choices) > 1:
        labels = [style.text(choice, 12) for choice in comparison.choices]
        figure.legend(points, labels, title="choice", fontsize=8, frameon=False, loc="upper right")
    return figure
