"""Which plots a fit has, and the choice among them."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.arguments import fold_name, names
from jaxbeh.columns import apart
from jaxbeh.data import groups
from jaxbeh.data.people import Name, kind_of
from jaxbeh.errors import ModelError, described, listing, suggest
from jaxbeh.results.conditions import MOST_NUMBERS, is_number, levels_of
from jaxbeh.results.view import View, outcome_error

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jaxbeh.results.fit import Fit

_SAMPLER_CAPTIONS = {
    "pairs": (
        "Posterior draws of up to six rows of the summary, in pairs. Crosses mark divergent draws. "
        "With several groups, this is the one that mixed worst."
    ),
    "trace": (
        "Each chain in its own colour. They should overlap, with no trend. Ticks below mark "
        "divergent draws. With several groups, this is the one that mixed worst."
    ),
}
_ALONG_A_COLUMN = ("delta", "qp", "psychometric", "chronometric")


def captions(fit: "Fit") -> dict[str, str]:
    of_model = fit._captions()
    is_sampled = fit.method == "nuts" and len(fit._tables["summary"])
    return of_model | (_SAMPLER_CAPTIONS if of_model and is_sampled else {})


def figure(
    fit: "Fit", kind: str | None, group: Any, split: str | Sequence[str] | None, along: str | None
) -> "Figure":
    """See `Fit.plot`."""
    kind = kind or fit._main_plot
    usual = fit.captions()
    kinds = names([*usual, *(fit._plots_on_request if usual else ())])
    if kind not in kinds:
        raise ModelError(f"This fit has no plot {kind!r}. {suggest(kind, kinds)}")
    if along is not None and kind not in _ALONG_A_COLUMN:
        others = listing([x for x in _ALONG_A_COLUMN if x in kinds], last="or")
        remedy = f" That is for {others}." if others else ""
        raise ModelError(f"The plot {kind!r} takes no `along`.{remedy} To divide it, use `split`.")
    view = _view(fit, kind, group, split, along)
    if kind in _SAMPLER_CAPTIONS:
        return _plot_sampler(fit, view)
    if kind == "estimates":
        return _plot_estimates(fit, view)
    return fit._plot(view)


def _view(fit: "Fit", kind: str, group: Any, split: Any, along: Any) -> View:
    data = fit._tables["data"]
    asked = list(split) if isinstance(split, list | tuple) else [] if split is None else [split]
    factors = pd.DataFrame(index=range(len(data)))
    for name in (_column(fit, "split", name) for name in asked):
        is_label = name in (*fit.by, *fit.model.grouping_columns) or kind_of(name) == Name.PEOPLE
        factors[name] = levels_of(data[name], math.inf if is_label else MOST_NUMBERS, 3)
    along = None if along is None else _column(fit, "along", along)
    if along in factors:
        raise ModelError(f"{along!r} cannot be both `split` and `along`. Give it as one of them.")
    return View(kind, group, factors, along)


def _column(fit: "Fit", argument: str, name: Any) -> str:
    """As the data spell it."""
    if not isinstance(name, str):
        raise ModelError(f"`{argument}` must be a column's name, not {described(name)}.")
    columns = fit._tables["data"].columns
    matches = [name] if name in columns else [x for x in columns if fold_name(x) == fold_name(name)]
    if len(matches) != 1:
        raise ModelError(f"The fitted data have no column {name!r}. {suggest(name, columns)}")
    if matches[0] in fit.model.response.outcomes:
        raise outcome_error(name)
    return matches[0]


def _plot_estimates(fit: "Fit", view: View) -> "Figure":
    from jaxbeh.results.interval_plot import plot_intervals  # Plotting is slow to import.

    view.refuse_group()
    cells = fit._labelled_cells
    data = fit._tables["data"]
    traits = fit._traits() if view.columns else fit._keys
    view.require_estimates_for([*traits, *cells.conditions])
    levels = pd.DataFrame(index=cells.values.index)
    for name in view.columns:
        factor = pd.Categorical(view.split[name])
        if name in traits:
            first_of_group = groups.split(data, fit.by).first
            levels[name] = factor[first_of_group[fit._group_numbers(cells.keys)]]
        else:
            levels[name] = factor.take(
                _rows_like(cells.conditions[name], data[name]), allow_fill=True
            )
    titles = {x.name: x.meaning for x in fit.model.parameters if x.fixed is None}
    return plot_intervals(cells, titles, levels)


def _rows_like(values: pd.Series, column: pd.Series) -> Int[np.ndarray, " values"]:
    """A row of the column with each value, or with the nearest number. It is -1 for a gap."""
    rows = pd.Series(np.arange(len(column)), column.to_numpy())
    rows = rows[~rows.index.duplicated()]
    if is_number(values) and is_number(column):
        rows = rows.sort_index()
        places = rows.index.get_indexer(pd.Index(values.fillna(0)), method="nearest")
    else:
        places = rows.index.get_indexer(pd.Index(values.astype(object)))
    return np.where(values.isna() | (places < 0), -1, rows.to_numpy()[places])


def _plot_sampler(fit: "Fit", view: View) -> "Figure":
    """Of one group: by default, the one with the highest R-hat among any that failed."""
    from jaxbeh.results import sampler_plots  # Here, since plotting is slow to import.

    view.refuse_split("the sampler's draws and no trials", "For one `by` group, use `group`.")
    keys, summary = apart(fit._tables["summary"], fit.by)
    numbers = fit._group_numbers(keys)
    failed = ~fit._tables["overview"]["converged"].to_numpy()[numbers]
    worst = numbers[(summary["r_hat"] + failed).idxmax()]
    i = worst if view.group is None else fit._group_number(view.group)
    draws, label = fit._draws[i], "/".join(map(str, fit._keys.iloc[i]))
    shown = [
        name for name in summary["parameter"][numbers == i] if not name.endswith("_if_correlated")
    ]
    plot = sampler_plots.plot_trace if view.kind == "trace" else sampler_plots.plot_pairs
    return plot(
        {name: draws.population[name] for name in shown}, draws.statistics["diverging"], label
    )
