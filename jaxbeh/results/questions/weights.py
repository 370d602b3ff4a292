"""Means, differences, slopes and their interactions, as weighted sums of cells."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from jaxbeh.data.groups import split
from jaxbeh.data.labels import levels
from jaxbeh.errors import ModelError, listing
from jaxbeh.numerics.gauss_rule import gauss_rules
from jaxbeh.results.questions.grid import FEW_VALUES

_MOST_COMPARISONS = 200_000
_NODES = 8
_STEP = 0.01  # For the slope at one value, in the predictor's SDs.


class Sums(NamedTuple):
    cells: pd.DataFrame
    weights: csr_array  # A row for each sum, and a column for each cell.

    @classmethod
    def each_of(cls, cells: pd.DataFrame) -> "Sums":
        count = len(cells)
        return cls(cells, csr_array((np.ones(count), (np.arange(count), np.arange(count)))))

    @property
    def size(self) -> int:
        return len(self.weights.indptr) - 1


class Slope(NamedTuple):
    """`weights @ f(values)` is the slope of the line that fits `f` best."""

    values: Float[np.ndarray, " nodes"]
    weights: Float[np.ndarray, " nodes"]

    @classmethod
    def over(cls, observed: Float[np.ndarray, " trials"]) -> "Slope":
        values, counts = np.unique(observed, return_counts=True)
        if len(values) > FEW_VALUES:
            (values,), (counts,) = gauss_rules(
                values, 1.0 * counts, np.array([len(values)]), _NODES
            )
        centred = values - np.average(values, weights=counts)
        return cls(values, counts * centred / (counts @ centred**2))

    @classmethod
    def at(cls, value: float, observed: Float[np.ndarray, " trials"]) -> "Slope":
        return cls.over(value + _STEP * observed.std() * np.array([-1, 1]))


class Comparison(NamedTuple):
    """Some sets of rows, and the weight of each set's mean."""

    names: tuple[str, ...]  # One for each variable that it involves.
    sets: Int[np.ndarray, " rows"]  # -1 for a row in none.
    weights: Float[np.ndarray, " sets"]

    def crossed(self, other: "Comparison") -> "Comparison":
        in_both = (self.sets >= 0) & (other.sets >= 0)
        sets = np.where(in_both, self.sets * len(other.weights) + other.sets, -1)
        return Comparison(self.names + other.names, sets, np.kron(self.weights, other.weights))


def comparisons(
    rows: pd.DataFrame, between: Sequence[str], slopes: Mapping[str, Slope]
) -> Iterator[Comparison]:
    """Each pair of each factor's levels, crossed with any slopes. With nothing, the mean."""
    count = math.prod(math.comb(rows[x].nunique(), 2) for x in between if x not in slopes)
    if count > _MOST_COMPARISONS:
        raise ModelError(
            f"{listing(between)} make {count:,} comparisons, and the limit is "
            f"{_MOST_COMPARISONS:,}. Choose some levels with `at`."
        )
    if not between:
        yield Comparison((), np.zeros(len(rows), dtype=int), np.ones(1))
        return
    *earlier, name = between
    for comparison in comparisons(rows, earlier, slopes):
        for last in _of_one(rows[name], slopes.get(name)):
            yield comparison.crossed(last)


def _of_one(column: pd.Series, slope: Slope | None) -> Iterator[Comparison]:
    if slope is not None:
        sets = pd.Index(slope.values).get_indexer(pd.Index(column))
        yield Comparison((slope_name(column.name),), sets, slope.weights)
        return
    labels = levels(column)
    codes = pd.Index(labels, dtype=object).get_indexer(pd.Index(column, dtype=object))
    for first, second in itertools.combinations(range(len(labels)), 2):
        sets = np.where(codes == first, 0, np.where(codes == second, 1, -1))
        yield Comparison((difference_name(labels[first], labels[second]),), sets, np.array([-1, 1]))


def difference_name(first: Any, second: Any) -> str:
    return " - ".join(f"{x:g}" if isinstance(x, float) else str(x) for x in (second, first))


def slope_name(variable: Any) -> str:
    return f"slope of {variable}"


def joint_name(parts: Sequence[str]) -> str:
    if len(parts) > 1:
        return " × ".join(f"({part})" for part in parts)
    return parts[0] if parts else "against 0"


class Contrasts(NamedTuple):
    sums: Sums
    strata: pd.DataFrame  # Each sum's levels of `within`.
    names: list[tuple[str, ...]]


def contrasts_of(
    cells: pd.DataFrame,
    between: Sequence[str] = (),
    within: Sequence[str] = (),
    slopes: Mapping[str, Slope] | None = None,
) -> Contrasts:
    """In each stratum of `within`, every comparison that it has the cells for."""
    strata = split(cells, within)
    conditions = split(cells, [name for name in cells if name not in between])
    stratum_of_sum = []
    names = []
    entries = [(np.empty(0), np.empty(0, dtype=int), np.empty(0, dtype=int))]
    for comparison in comparisons(cells, between, slopes or {}):
        used, weights = _weighted_cells(comparison, strata.codes, conditions.codes)
        compared, place = np.unique(strata.codes[used], return_inverse=True)
        entries.append((weights, len(names) + place, used))
        stratum_of_sum += compared.tolist()
        names += [comparison.names] * len(compared)
    weights, sums, used = map(np.concatenate, zip(*entries, strict=True))
    order = np.argsort(stratum_of_sum, kind="stable")
    matrix = csr_array((weights, (np.argsort(order)[sums], used)), (len(names), len(cells)))
    keys = strata.keys.iloc[np.array(stratum_of_sum, dtype=int)[order]].reset_index(drop=True)
    return Contrasts(Sums(cells, matrix), keys, [names[i] for i in order])


def _weighted_cells(
    comparison: Comparison, stratum: Int[np.ndarray, " cells"], condition: Int[np.ndarray, " cells"]
) -> tuple[Int[np.ndarray, " used"], Float[np.ndarray, " used"]]:
    count = len(comparison.weights)
    used = np.flatnonzero(comparison.sets >= 0)
    # Where it can, it averages only conditions that occur in every set, so that like meets like.
    is_complete = np.bincount(condition[used])[condition[used]] == count
    has_complete = np.bincount(stratum[used], is_complete)[stratum[used]] > 0
    used = used[is_complete | ~has_complete]
    place = stratum[used] * count + comparison.sets[used]
    sizes = np.bincount(place, minlength=(stratum.max() + 1) * count)
    has_every_set = np.all(sizes.reshape(-1, count), axis=1)[stratum[used]]
    weights = comparison.weights[comparison.sets[used]] / sizes[place]
    return used[has_every_set], weights[has_every_set]
