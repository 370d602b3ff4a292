"""Differences between conditions, or between groups that were fitted apart."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.arguments import fold_name
from jaxbeh.columns import assigned, beside, make_room, unused
from jaxbeh.core.draws import Draws
from jaxbeh.data.groups import split
from jaxbeh.data.labels import levels
from jaxbeh.errors import ModelError, listing, suggest
from jaxbeh.results.intervals import difference, t_interval
from jaxbeh.results.labelled import Labelled, in_order

COLUMNS = ["estimate", "lower", "upper"]
# Weights over cells, to each group's weighted sum with its limits, and then any draws of it.
Combine = Callable[[Float[np.ndarray, "sums cells"]], Float[np.ndarray, "groups sums n"]]


class Compared(NamedTuple):
    """A quantity, the predictors of its cells, and how to sum those."""

    name: str
    cells: pd.DataFrame
    combine: Combine


def from_draws(
    name: str,
    found: Mapping[int, tuple[pd.DataFrame, Float[np.ndarray, "cells draws"]]],
    draws: Sequence[Draws],
    data: pd.DataFrame,
) -> Compared:
    """From some groups' cells, and the quantity's draws in each."""
    every = in_order(pd.concat([cells for cells, _ in found.values()]), data)
    cells = split(every, list(every))
    places = np.split(cells.codes, np.cumsum([len(own) for own, _ in found.values()]))

    def combine(weights: Float[np.ndarray, "sums cells"]) -> Float[np.ndarray, "groups sums n"]:
        size = next(iter(found.values()))[1].shape[1]
        result = np.full((len(draws), len(weights), 3 + size), np.nan)
        for (i, (_, values)), own in zip(found.items(), places, strict=False):
            whole = (weights[:, own] != 0).sum(1) == (weights != 0).sum(1)
            sums = weights[whole][:, own] @ values
            result[i, whole] = np.hstack([draws[i].intervals(sums), sums])
        return result

    return Compared(name, cells.keys, combine)


def contrast(
    compared: Compared,
    traits: pd.DataFrame,
    by: Sequence[str],
    predictors: Sequence[str],
    between: str,
    within: Sequence[str],
    *,
    average: bool,
) -> pd.DataFrame:
    """See `Fit.contrast`.

    `traits` has a row per group, with the `by` columns and every other column that is constant
    within each group. Columns of the cells that are not `predictors` are the model's own variables.
    """
    cells, combine = compared.cells, compared.combine
    variables = [str(name) for name in cells if name not in predictors]
    headings = dict(zip(traits, make_room(traits, variables), strict=True))
    between, *within = (_meant(name, variables, headings) for name in (between, *within))
    traits = traits.rename(columns=headings)
    by = [str(headings[name]) for name in by]
    known = list(dict.fromkeys([*cells.columns, *traits.columns]))
    spelled = {fold_name(name): name for name in known}
    between, *within = (
        n if n in known else spelled.get(fold_name(n), n) for n in (between, *within)
    )
    for name in (between, *within):
        if name not in known:
            raise ModelError(
                f"Cannot compare by {name!r}: it is neither in this parameter's formula nor "
                f"constant within each group. {suggest(name, known)}"
            )
    if between in within:
        raise ModelError(f"{between!r} cannot be both `between` and `within`.")
    conditions = [name for name in within if name in cells]
    kept = [name for name in within if name not in cells]
    if between in cells:
        rows = _between_cells(
            cells, traits[list(dict.fromkeys([*by, *kept]))], combine, between, conditions
        )
        units = [name for name in by if name not in within]
    else:
        _require_one_fit_each(traits, by, [between, *kept])
        rows = _between_groups(cells, traits, combine, between, conditions, kept)
        units = [name for name in by if name in kept]
    if rows.values.empty:
        raise ModelError(f"No two levels of {between!r} can be compared within {list(within)}.")
    if average:
        rows = _averaged(rows, units)
    rows.values.insert(0, "parameter", compared.name)
    return rows.table()


def _meant(name: str, variables: Sequence[str], headings: Mapping[Any, Any]) -> str:
    """A model's own variable can share its name with a column, as a race's `match` does."""
    if name in variables and name in headings:
        raise ModelError(
            f"{name!r} is both the model's own variable and a column of the data. Write "
            f"'{name}()' for the variable, or {headings[name]!r} for your column."
        )
    bare = str(name).removesuffix("()")
    return bare if bare in variables else name


def _between_cells(
    cells: pd.DataFrame, keys: pd.DataFrame, combine: Combine, between: str, within: list[str]
) -> Labelled:
    strata, rows, weights = split(cells, within), [], []
    others = [name for name in cells if name != between]
    for stratum, members in enumerate(strata.members()):
        part = cells.iloc[members]
        for pair in itertools.combinations(levels(part[between]), 2):
            sides = [(part[between] == level).to_numpy() for level in pair]
            # Only conditions that occur at both levels are averaged, so that like meets like.
            condition = split(part, others).codes
            shared = np.isin(condition, np.intersect1d(condition[sides[0]], condition[sides[1]]))
            first, second = (side & shared if shared.any() else side for side in sides)
            weights.append(np.zeros(len(cells)))
            weights[-1][members] = second / second.sum() - first / first.sum()
            rows.append((stratum, difference_name(*pair)))
    if not rows:
        return Labelled.of(pd.DataFrame())
    stratum, names = map(np.array, zip(*rows, strict=True))
    group, row = np.indices((len(keys), len(rows))).reshape(2, -1)
    values = pd.DataFrame({"contrast": names[row]})
    values[COLUMNS] = combine(np.array(weights))[..., :3].reshape(-1, 3)
    groups = keys.iloc[group]
    levels_kept = strata.keys.iloc[stratum[row]]
    # Where a `by` column is a predictor too, each group has only its own level.
    shared = [name for name in within if name in keys]
    real = (groups[shared].to_numpy() == levels_kept[shared].to_numpy()).all(axis=1)
    labels = beside(groups, levels_kept.drop(columns=shared))
    return Labelled.of(values, keys=labels).rows(real)


def _between_groups(
    cells: pd.DataFrame,
    traits: pd.DataFrame,
    combine: Combine,
    between: str,
    conditions: list[str],
    kept: list[str],
) -> Labelled:
    strata, sets = split(cells, conditions), split(traits, kept)
    values = combine((strata.codes == np.arange(len(strata))[:, None]) / strata.sizes[:, None])
    rows = []
    for (i, members), j in itertools.product(enumerate(sets.members()), range(len(strata))):
        level = traits[between].iloc[members]
        side = {x: values[members[(level == x).to_numpy()], j] for x in levels(level)}
        rows += [
            (i, j, difference_name(a, b), *_difference(side[a], side[b]))
            for a, b in itertools.combinations(side, 2)
        ]
    table = pd.DataFrame(rows, columns=["set", "stratum", "contrast", *COLUMNS])
    groups = sets.keys.iloc[table.pop("set")]
    stratum = table.pop("stratum")
    return Labelled.of(table, keys=beside(groups, strata.keys.iloc[stratum]))


def difference_name(first: Any, second: Any) -> str:
    return " - ".join(f"{x:g}" if isinstance(x, float) else str(x) for x in (second, first))


def _difference(
    first: Float[np.ndarray, "fits n"], second: Float[np.ndarray, "fits n"]
) -> tuple[float, float, float]:
    if len(first) == len(second) == 1 and first.shape[1] > 3:
        drawn = (second - first)[0]
        return drawn[0], *np.quantile(drawn[3:], [0.025, 0.975])
    if len(first) == len(second) == 1:
        return tuple(difference(first[0], second[0]))
    return tuple(t_interval([-first[:, 0], second[:, 0]]))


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


def _averaged(rows: Labelled, units: list[str]) -> Labelled:
    if not units:
        raise ModelError(
            "There is nothing to average over. `average` needs a difference for each of several "
            "`by` groups; name the column that pairs them in `within`."
        )
    others = [str(name) for name in rows.keys if name not in units]
    pair = unused("contrast", rows.keys.columns)
    labels = assigned(rows.keys, {pair: rows.values["contrast"]})
    _require_one_fit_each(labels, units, [*others, pair])
    sets = split(labels, [*others, pair])
    samples = [rows.values["estimate"].to_numpy()[members] for members in sets.members()]
    sizes = [np.isfinite(sample).sum() for sample in samples]
    values = pd.DataFrame({"contrast": sets.keys[pair], "n": sizes})
    values[COLUMNS] = np.reshape([t_interval([sample]) for sample in samples], (-1, 3))
    return Labelled.of(values, keys=sets.keys[others])
