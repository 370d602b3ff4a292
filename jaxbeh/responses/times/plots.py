"""Observed against predicted choices and response times."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jaxbeh.arguments import names
from jaxbeh.data.groups import Groups, joint_codes, split
from jaxbeh.responses.times import checks, condition_plots
from jaxbeh.responses.times.predictions import Predictions, quantiles
from jaxbeh.results import style
from jaxbeh.results.conditions import names_of
from jaxbeh.results.sheet import Sheet
from jaxbeh.results.view import View, outcome_error

_BINS = 36
_LEAST_TO_TELL = 50  # Responses. Fewer may follow a column by chance.
_PERCENTILES = np.array([0.1, 0.5, 0.9])
_MILLISECOND = 1e-3
_MOST_VECTOR_MARKS = 3000


def plot(predictions: Predictions, people: Sequence[str], view: View) -> Figure:
    """Any kind that sets the data against the predictions. `people` are columns that name them."""
    _require_design(predictions, view)
    of_people = {
        "quantiles": _plot_quantiles,
        "people": checks.plot_people,
        "delta": condition_plots.plot_delta,
    }
    pooled = {
        "fit": _plot_densities,
        "cdf": checks.plot_distributions,
        "caf": checks.plot_accuracy,
        "qp": condition_plots.plot_quantile_probability,
        "psychometric": condition_plots.plot_psychometric,
        "chronometric": condition_plots.plot_psychometric,
    }
    if view.kind in of_people:
        sheet = of_people[view.kind](predictions, people, view)
    else:
        sheet = pooled[view.kind](predictions, view)
    sheet.say(predictions.remark)
    return sheet.figure()


def _require_design(predictions: Predictions, view: View) -> None:
    """A column that only restates the responses, as one of accuracy does, is an outcome too."""
    for name in names([*view.columns, *names(view.along)]):
        if name in (*predictions.predictors, *predictions.trials.people.by):
            continue
        is_answered = predictions.choice[0] >= 0
        labels = pd.factorize(predictions.columns([name])[name])[0][is_answered]
        for choice in (
            predictions.choice[0, is_answered],
            predictions.marked().choice[0, is_answered],
        ):
            counts = {len(np.unique(x)) for x in (labels, choice, joint_codes([labels, choice]))}
            if len(counts) == 1 and counts != {1} and len(choice) >= _LEAST_TO_TELL:
                raise outcome_error(name)


def _plot_densities(predictions: Predictions, view: View) -> Sheet:
    conditions = predictions.conditions(view)
    sheet = Sheet(len(conditions), height=1.6 if 1 < len(conditions) <= 12 else None)
    edges = _bin_edges(predictions.rt[0])
    middles = (edges[1:] + edges[:-1]) / 2

    # Trials that only set a cut would be spikes in the predictions.
    low, high = (end[predictions.rows] for end in predictions.trials.window)
    is_scored = ~((predictions.rt < low) | (predictions.rt > high))

    def density(rows: slice) -> Float[np.ndarray, "conditions choices bins"]:
        choice = predictions.choice[rows]
        shape = len(conditions), len(predictions.choices), _BINS
        bins = np.floor((predictions.rt[rows] - edges[0]) / (edges[1] - edges[0]))
        is_shown = is_scored[rows] & (choice >= 0) & (bins >= 0) & (bins < _BINS)
        places = ((conditions.codes * shape[1] + choice) * _BINS + bins)[is_shown].astype(int)
        counts = np.bincount(places, minlength=np.prod(shape)).reshape(shape)
        sizes = np.bincount(conditions.codes, is_scored[rows].sum(0)).clip(1)
        return counts / sizes[:, None, None] / np.diff(edges)

    observed = density(np.s_[:1])
    predicted = density(np.s_[1:])
    titles = names_of(conditions.keys[: len(sheet.axes)])
    for i, ax in enumerate(sheet.axes):
        for j in predictions.seen:
            colour = style.colour(j)
            heights = [*observed[i, j], 0]
            ax.fill_between(edges, heights, step="post", color=colour, alpha=0.3, linewidth=0)
            ax.plot(middles, predicted[i, j], color=colour)
        sheet.title(ax, titles[i] or "all trials")
        ax.set_xlim(edges[0], edges[-1])
        ax.set_ylim(0, 1.05 * max(observed.max(), predicted.max()))
    sheet.label("response time (s)", "density (1/s)")
    choices = [(name, Patch(color=x.get_color())) for name, x in checks.choices_in_key(predictions)]
    sheet.key(
        [*choices, ("observed", Patch(color="0.75")), ("predicted", Line2D([], [], color="0.3"))]
    )
    return sheet


def _bin_edges(rt: Float[np.ndarray, " trials"]) -> Float[np.ndarray, " edges"]:
    """Times are often rounded to milliseconds, and bins of whole milliseconds hold them evenly."""
    low, high = np.nanquantile(rt, [0.002, 0.99])
    first, second, *_ = np.linspace(max(0, low - 0.08 * (high - low)), high, _BINS + 1)
    width = max(np.round(second - first, 3), _MILLISECOND)
    return np.round(first, 3) + _MILLISECOND / 2 + width * np.arange(_BINS + 1)


def _plot_quantiles(predictions: Predictions, people: Sequence[str], view: View) -> Sheet:
    """Predicted against observed, with a point for each person, condition and choice."""
    person = split(predictions.columns(people), people).codes
    cell = joint_codes([person, predictions.conditions(view).codes])
    parts = view.parts(predictions.rows)
    units = ["10th, 50th, 90th percentile (s)"]
    if len(predictions.choices) > 1:
        units.append("share of responses")
    sheet = Sheet(len(units) * len(parts), 2, height=3.2 if len(parts) == 1 else 2.6, widest=4)
    for i, (title, members) in enumerate(parts[: len(sheet.axes) // len(units)]):
        axes = sheet.axes[i * len(units) :][: len(units)]
        keys, codes = np.unique(cell[members], return_inverse=True)
        cells = [members[x] for x in Groups(pd.DataFrame(keys), codes).members()]
        for j in predictions.seen:
            for ax, (x, y) in zip(axes, _times_and_shares(predictions, cells, j), strict=False):
                look = {"markersize": 3, "alpha": 0.6, "rasterized": len(x) > _MOST_VECTOR_MARKS}
                ax.plot(x, y, style.marker(j), color=style.colour(j), **look)
        for ax, unit in zip(axes, units, strict=True):
            middle = sum(ax.get_xlim()) / 2
            ax.axline((middle, middle), slope=1, color="#777777", linewidth=0.8, zorder=0)
            ax.set(xlabel=f"observed {unit}", ylabel=f"predicted {unit}")
            sheet.title(ax, title)
    sheet.key(checks.choices_in_key(predictions))
    return sheet


def _times_and_shares(
    predictions: Predictions, cells: list[Int[np.ndarray, " some"]], j: int
) -> tuple[Float[np.ndarray, "2 percentiles"], Float[np.ndarray, "2 cells"]]:
    """Of one choice: observed, and then the median or the mean of the simulations."""
    times = []
    shares = []
    for members in cells:
        chosen = predictions.choice[:, members] == j
        shares.append([chosen[0].mean(), chosen[1:].mean()])
        times.append(quantiles(predictions.rt[:, members], chosen, _PERCENTILES))
    every = np.hstack(times)
    every = every[:, ~np.isnan(every[0])]
    return np.array([every[0], style.band(every)[1]]), np.transpose(shares)
