"""Any quantity's estimates or draws, as a table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy.special
from jaxtyping import Int

from jaxbeh.arguments import names
from jaxbeh.columns import apart
from jaxbeh.errors import ModelError
from jaxbeh.results.labelled import Labelled, stack_cells
from jaxbeh.results.questions.grid import At, spelled_as_known, stated_rows
from jaxbeh.results.questions.measure import LIMITS, Measure
from jaxbeh.results.questions.weights import Sums

if TYPE_CHECKING:
    from jaxbeh.results.fit import Fit

_WITH_POSTERIORS = ("nuts", "laplace", "grid")
_MOST_ROWS = 50_000_000


def known_columns(fit: "Fit") -> tuple[str, ...]:
    """Those that `at` may name."""
    return names([*fit.model.variables, *fit.model.groupings])


def with_test(values: pd.DataFrame, method: str) -> pd.DataFrame:
    """In place of the column `z`: a posterior's probability of direction, or a p value."""
    z = values["z"].to_numpy(dtype=float)
    values = values.drop(columns="z")
    if method in _WITH_POSTERIORS:
        return values.assign(p_positive=scipy.special.ndtr(z))
    return values.assign(p_value=2 * scipy.special.ndtr(-np.abs(z)))


def in_each_group(
    keys: pd.DataFrame, conditions: pd.DataFrame
) -> tuple[Int[np.ndarray, " rows"], Int[np.ndarray, " rows"], pd.DataFrame]:
    """Each group with each of the conditions: their positions, and the conditions' columns.

    Where a `by` column is a predictor too, a group has only its own level.
    """
    group, row = np.indices((len(keys), len(conditions))).reshape(2, -1)
    shared = [name for name in conditions if name in keys]
    occurs = (keys[shared].to_numpy()[group] == conditions[shared].to_numpy()[row]).all(axis=1)
    return group[occurs], row[occurs], conditions.drop(columns=shared).iloc[row[occurs]]


def cells(
    fit: "Fit", quantity: str | None, at: At | None, within: str | Sequence[str] | None
) -> pd.DataFrame:
    """See `FormulaFit.cells`."""
    given = stated_rows(at, known_columns(fit))
    stored = fit._labelled_cells
    parameters = stored.values["parameter"]
    parts = {}
    for name in parameters.unique() if quantity is None else [quantity]:
        measure = fit._measure(name)
        is_stored = (parameters == measure.name).to_numpy()
        if is_stored.any() and not within and set(given).isdisjoint(measure.grid.known):
            keys, conditions, values = stored.rows(is_stored)
            rows = Labelled(keys, conditions.dropna(axis=1, how="all"), values[LIMITS])
        else:
            conditions = _conditions(measure, given, within)
            limits = measure.intervals(Sums.each_of(conditions), tested=False)
            group, row, shown = in_each_group(fit._keys, conditions)
            values = pd.DataFrame(limits[group, row, :3], columns=LIMITS)
            rows = Labelled.of(values, keys=fit._keys.iloc[group], conditions=shown)
            if set(conditions) & set(measure.grid.grouping_columns):
                rows = rows.rows(values["estimate"].notna().to_numpy())
        parts[measure.name] = rows
    rows = stack_cells(parts)
    return rows.rows(np.argsort(fit._group_numbers(rows.keys), kind="stable")).table()


def _conditions(
    measure: Measure, given: pd.DataFrame, within: str | Sequence[str] | None
) -> pd.DataFrame:
    grid = measure.grid
    listed = []
    for name in names(within):
        if name not in grid.by:
            complaint = f"`within` has {name!r}, which names no person or item with group effects"
            listed.append(spelled_as_known(name, grid.grouping_columns, complaint))
    return grid.conditions(grid.with_whole_groupings(listed), grid.typed(given), to_average=False)


def draws(
    fit: "Fit", quantity: str | None, at: At | None, within: str | Sequence[str] | None
) -> pd.DataFrame:
    """See `Fit.draws`."""
    shapes = [x.shape for of_group in fit._draws for x in of_group.population.values()]
    if not shapes:
        raise ModelError(
            f"A fit by {fit.method!r} has no draws. Use cells() or contrast(), or fit it with "
            "method='nuts'."
        )
    chains, length = shapes[0]
    given = stated_rows(at, known_columns(fit))
    if quantity is None and (at is not None or within):
        raise ModelError("With `at` or `within`, name the quantity, as in draws('k', ...).")
    _, summary = apart(fit._tables["summary"], fit.by)
    parts = {}
    size = 0
    for name in summary["parameter"].unique() if quantity is None else [quantity]:
        measure = fit._measure(name) if quantity else fit._row_of_summary(name)
        conditions = _conditions(measure, given, within)
        size += len(fit._keys) * len(conditions) * chains * length
        if size > _MOST_ROWS:
            raise ModelError(
                f"That is over {_MOST_ROWS:,} rows, which is the limit. Name one quantity, or "
                "choose some people or conditions with `at`."
            )
        values = np.full((len(fit._keys), len(conditions), chains * length), np.nan)
        for group, of_group in measure.draws(Sums.each_of(conditions)):
            values[group] = of_group
        group, row, shown = in_each_group(fit._keys, conditions)
        kept = np.flatnonzero(~np.isnan(values[group, row, 0]))
        _, chain, draw = np.indices((len(kept), chains, length)).reshape(3, -1)
        numbers = {"chain": chain, "draw": draw, "value": values[group[kept], row[kept]].ravel()}
        each = kept.repeat(chains * length)
        parts[measure.name] = Labelled.of(
            pd.DataFrame(numbers), keys=fit._keys.iloc[group[each]], conditions=shown.iloc[each]
        )
    return stack_cells(parts).table()
