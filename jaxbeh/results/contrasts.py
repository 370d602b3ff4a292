"""Differences between conditions, or between groups that were fitted apart."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.arguments import fold_name
from jaxbeh.columns import assigned, beside, make_room, unused
from jaxbeh.core.estimate import Estimate
from jaxbeh.data.groups import group_label, group_labels, split
from jaxbeh.data.labels import levels, positions
from jaxbeh.errors import ModelError, listing, suggest
from jaxbeh.results.intervals import difference, t_interval
from jaxbeh.results.labelled import Labelled, in_order

COLUMNS = ["estimate", "lower", "upper"]
AVERAGE = "average"
# From weights over cells to each group's weighted sums: the `COLUMNS`, and then any draws.
Combine = Callable[[Float[np.ndarray, "sums cells"]], Float[np.ndarray, "groups sums n"]]


class Compared(NamedTuple):
    """A quantity to compare: its name, the predictors of its cells, and how to sum those."""

    name: str
    cells: pd.DataFrame
    combine: Combine


def from_draws(
    name: str,
    by_group: Mapping[int, tuple[pd.DataFrame, Float[np.ndarray, "cells draws"]]],
    estimates: Sequence[Estimate],
    data: pd.DataFrame,
) -> Compared:
    """From some groups' cells, and the quantity's draws in each."""
    cells_by_group = [cells for cells, _ in by_group.values()]
    values_by_group = [values for _, values in by_group.values()]
    stacked = in_order(pd.concat(cells_by_group), data)
    distinct = split(stacked, list(stacked))
    ends = np.cumsum([len(cells) for cells in cells_by_group])
    columns_by_group = np.split(distinct.codes, ends[:-1])

    def combine(weights: Float[np.ndarray, "sums cells"]) -> Float[np.ndarray, "groups sums n"]:
        width = len(COLUMNS) + values_by_group[0].shape[1]
        result = np.full((len(estimates), len(weights), width), np.nan)
        for group, values, columns in zip(by_group, values_by_group, columns_by_group, strict=True):
            has_every_cell = (weights[:, columns] != 0).sum(1) == (weights != 0).sum(1)
            sums = weights[has_every_cell][:, columns] @ values
            estimate = estimates[group]
            # The draws are for comparing fits, which compares people.
            widened = sums if estimate.problem.is_as_written(name) else estimate.draws.widened(sums)
            own = estimate.draws.intervals(widened if estimate.problem.compares_people else sums)
            result[group, has_every_cell] = np.hstack([own, widened])
        return result

    return Compared(name, distinct.keys, combine)


def contrast(
    compared: Compared,
    traits: pd.DataFrame,
    by: Sequence[str],
    predictors: Sequence[str],
    between: str,
    within: Sequence[str],
    *,
    average: bool,
    accumulator: Any = None,
) -> pd.DataFrame:
    """See `Fit.contrast`.

    `traits` has a row per group, with the `by` columns and every other column that is constant
    within each group. Columns of the cells that are not `predictors` are the model's own variables.
    """
    quantity, cells, combine = compared
    variables = [str(name) for name in cells if name not in predictors]
    headings = dict(zip(traits, make_room(traits, variables), strict=True))
    traits = traits.rename(columns=headings)
    by = [str(headings[name]) for name in by]

    known = list(dict.fromkeys([*cells.columns, *traits.columns]))
    asked = [_meant(name, variables, headings) for name in (between, *within)]
    between, *within = (_spelled_as_known(name, known) for name in asked)
    if between in within:
        raise ModelError(f"{between!r} cannot be both `between` and `within`.")
    of_accumulators = [name for name in variables if name not in (between, *within)]
    if accumulator != AVERAGE:
        within += of_accumulators
    within_cells = [name for name in within if name in cells]
    within_traits = [name for name in within if name not in cells]

    if between in cells:
        keys = traits[list(dict.fromkeys([*by, *within_traits]))]
        rows = _between_cells(cells, keys, combine, between, within_cells)
        averaged_over = [name for name in by if name not in within]
    else:
        _require_one_fit_each(traits, by, [between, *within_traits])
        rows = _between_groups(cells, traits, combine, between, within_cells, within_traits)
        averaged_over = [name for name in by if name in within_traits]
    if rows.values.empty:
        raise ModelError(f"No two levels of {between!r} can be compared within {list(within)}.")
    if accumulator not in (None, AVERAGE):
        rows = _of_accumulator(rows, quantity, of_accumulators, accumulator)
    if average:
        rows = _averaged(rows, averaged_over)
    rows.values.insert(0, "parameter", quantity)
    return rows.table()


def _of_accumulator(
    rows: Labelled, quantity: str, variables: Sequence[str], accumulator: Any
) -> Labelled:
    """The rows at one level of the model's own `variables`, or at a tuple of levels."""
    if not variables:
        raise ModelError(f"This contrast of {quantity!r} is the same for every accumulator.")
    labels = pd.Series(group_labels(rows.keys[list(variables)]))
    is_chosen = positions(labels, [group_label(accumulator)]) == 0
    if not is_chosen.any():
        known = suggest(group_label(accumulator), [*labels.unique(), AVERAGE])
        raise ModelError(f"No accumulator has {'/'.join(variables)} {accumulator!r}. {known}")
    return rows.rows(is_chosen)


def _meant(name: str, variables: Sequence[str], headings: Mapping[Any, Any]) -> str:
    """A model's own variable can share its name with a column, as a race's `match` does."""
    if name in variables and name in headings:
        raise ModelError(
            f"{name!r} is both the model's own variable and a column of the data. Write "
            f"'{name}()' for the variable, or {headings[name]!r} for your column."
        )
    bare = str(name).removesuffix("()")
    return bare if bare in variables else name


def _spelled_as_known(name: str, known: Sequence[str]) -> str:
    if name in known:
        return name
    spellings = {fold_name(column): column for column in known}
    if fold_name(name) not in spellings:
        raise ModelError(
            f"Cannot compare by {name!r}: it is neither in this parameter's formula nor "
            f"constant within each group. {suggest(name, known)}"
        )
    return spellings[fold_name(name)]


def _between_cells(
    cells: pd.DataFrame, keys: pd.DataFrame, combine: Combine, between: str, within: list[str]
) -> Labelled:
    """For each group and stratum of `within`, the difference between each pair of levels."""
    strata = split(cells, within)
    stratum_of_pair = []
    names = []
    weights = []
    for stratum, members in enumerate(strata.members()):
        stratum_cells = cells.iloc[members]
        for first, second in itertools.combinations(levels(stratum_cells[between]), 2):
            pair_weights = np.zeros(len(cells))
            pair_weights[members] = _difference_weights(stratum_cells, between, first, second)
            stratum_of_pair.append(stratum)
            names.append(difference_name(first, second))
            weights.append(pair_weights)
    if not names:
        return Labelled.of(pd.DataFrame())

    group, pair = np.indices((len(keys), len(names))).reshape(2, -1)
    values = pd.DataFrame({"contrast": np.array(names)[pair]})
    values[COLUMNS] = combine(np.array(weights))[..., :3].reshape(-1, 3)
    group_keys = keys.iloc[group]
    stratum_keys = strata.keys.iloc[np.array(stratum_of_pair)[pair]]
    # Where a `by` column is a predictor too, each group has only its own level.
    shared = [name for name in within if name in keys]
    occurs = (group_keys[shared].to_numpy() == stratum_keys[shared].to_numpy()).all(axis=1)
    labels = beside(group_keys, stratum_keys.drop(columns=shared))
    return Labelled.of(values, keys=labels).rows(occurs)


def _difference_weights(
    cells: pd.DataFrame, between: str, first: Any, second: Any
) -> Float[np.ndarray, " cells"]:
    """The mean of the cells at the `second` level, minus that of those at the `first`."""
    is_first = (cells[between] == first).to_numpy()
    is_second = (cells[between] == second).to_numpy()
    # Only conditions that occur at both levels are averaged, so that like meets like.
    condition = split(cells, [name for name in cells if name != between]).codes
    at_both = np.isin(condition, np.intersect1d(condition[is_first], condition[is_second]))
    if at_both.any():
        is_first = is_first & at_both
        is_second = is_second & at_both
    return is_second / is_second.sum() - is_first / is_first.sum()


def _between_groups(
    cells: pd.DataFrame,
    traits: pd.DataFrame,
    combine: Combine,
    between: str,
    within_cells: list[str],
    within_traits: list[str],
) -> Labelled:
    """For each set of groups and stratum of cells, the difference between each pair of levels."""
    strata = split(cells, within_cells)
    in_stratum = strata.codes == np.arange(len(strata))[:, None]
    means = combine(in_stratum / strata.sizes[:, None])
    sets = split(traits, within_traits)
    rows = []
    for i, groups in enumerate(sets.members()):
        column = traits[between].iloc[groups]
        at_level = {level: groups[(column == level).to_numpy()] for level in levels(column)}
        for stratum in range(len(strata)):
            for first, second in itertools.combinations(at_level, 2):
                interval = _difference(
                    means[at_level[first], stratum], means[at_level[second], stratum]
                )
                rows.append((i, stratum, difference_name(first, second), *interval))
    table = pd.DataFrame(rows, columns=["set", "stratum", "contrast", *COLUMNS])
    set_keys = sets.keys.iloc[table.pop("set")]
    stratum_keys = strata.keys.iloc[table.pop("stratum")]
    return Labelled.of(table, keys=beside(set_keys, stratum_keys))


def difference_name(first: Any, second: Any) -> str:
    return " - ".join(f"{x:g}" if isinstance(x, float) else str(x) for x in (second, first))


def _difference(
    first: Float[np.ndarray, "fits n"], second: Float[np.ndarray, "fits n"]
) -> tuple[float, float, float]:
    """With several fits on a side, a t interval. Otherwise from the draws, or else the limits."""
    if not len(first) == len(second) == 1:
        return tuple(t_interval([-first[:, 0], second[:, 0]]))
    if first.shape[1] == len(COLUMNS):
        return tuple(difference(first[0], second[0]))
    differences = second[0] - first[0]
    lower, upper = np.quantile(differences[len(COLUMNS) :], [0.025, 0.975])
    return differences[0], lower, upper


def crossed_columns(fits: pd.DataFrame, by: Sequence[str], apart: Sequence[str]) -> list[str]:
    """The `by` columns outside `apart`, if none could name people who have one fit each.

    A t interval needs independent fits, which a person's several sessions are not.
    """
    crossed = [name for name in by if name not in apart]
    repeated = len(crossed) > 1 and all(fits.duplicated([name, *apart]).any() for name in crossed)
    return crossed if repeated else []


def _require_one_fit_each(fits: pd.DataFrame, by: Sequence[str], apart: list[str]) -> None:
    if crossed := crossed_columns(fits, by, apart):
        raise ModelError(
            f"The fits are by {listing(crossed)}, so this would count someone more than once. "
            "Put all of those but the column of people in `within`."
        )


def _averaged(rows: Labelled, over: list[str]) -> Labelled:
    """The mean of each difference `over` these keys, with a t interval."""
    if not over:
        raise ModelError(
            "There is nothing to average over. `average` needs a difference for each of several "
            "`by` groups; name the column that pairs them in `within`."
        )
    others = [str(name) for name in rows.keys if name not in over]
    pair = unused("contrast", rows.keys.columns)
    labels = assigned(rows.keys, {pair: rows.values["contrast"]})
    _require_one_fit_each(labels, over, [*others, pair])
    sets = split(labels, [*others, pair])
    samples = [rows.values["estimate"].to_numpy()[members] for members in sets.members()]
    sizes = [np.isfinite(sample).sum() for sample in samples]
    values = pd.DataFrame({"contrast": sets.keys[pair], "n": sizes})
    values[COLUMNS] = np.reshape([t_interval([sample]) for sample in samples], (-1, 3))
    return Labelled.of(values, keys=sets.keys[others])
