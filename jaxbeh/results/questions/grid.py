"""The conditions in which a quantity is worked out: those of the data, or the user's own."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxbeh.arguments import fold_name, names
from jaxbeh.columns import assigned
from jaxbeh.data.groups import split
from jaxbeh.data.labels import as_factor, rows_among
from jaxbeh.design import matrix
from jaxbeh.design.formula import Formula
from jaxbeh.design.rows import Design
from jaxbeh.errors import ModelError, described, listing, suggest

At = Mapping[str, Any] | pd.DataFrame

MOST_CONDITIONS = 1_000_000
FEW_VALUES = 12  # A number with no more is shown at each of them.


@dataclass(frozen=True)
class Grid:
    design: Design
    variables: tuple[str, ...] = ()  # Those on which the population's value depends.
    factors: frozenset[str] = frozenset()  # Those that a formula makes categorical.
    # The columns that name each kind of person or item, and the variables of its effects.
    groupings: tuple[tuple[tuple[str, ...], tuple[str, ...]], ...] = ()
    by: tuple[str, ...] = ()

    @property
    def grouping_columns(self) -> tuple[str, ...]:
        return names(name for columns, _ in self.groupings for name in columns)

    @property
    def known(self) -> tuple[str, ...]:
        of_effects = (name for _, variables in self.groupings for name in variables)
        return names([*self.variables, *of_effects, *self.grouping_columns])

    def with_whole_groupings(self, columns: Sequence[str]) -> list[str]:
        """An id stands for all the columns that name a person."""
        whole = []
        for name in columns:
            first = next((x for x, _ in self.groupings if name in x), [name])
            whole += [name] if name in self.variables else first
        return list(names(whole))

    def column(self, name: str) -> pd.Series:
        """On every row of the design, as a factor or as numbers."""
        column = self._rows([name])[name]
        is_factor = matrix.is_factor(column, name in self.factors)
        return as_factor(column) if is_factor else column.astype(float)

    def is_number(self, name: str) -> bool:
        return self.column(name).dtype != "category"

    def is_continuous(self, name: str) -> bool:
        return self.is_number(name) and self.column(name).nunique() > FEW_VALUES

    def _rows(self, variables: Sequence[str]) -> pd.DataFrame:
        is_by_row = self.groupings or self.design.tells_options_apart(variables)
        return (self.design.by_row if is_by_row else self.design.by_trial)(variables)

    def typed(self, at: pd.DataFrame) -> pd.DataFrame:
        """Those of the user's columns that matter here. People may be new, but no level may."""
        columns = {}
        for name in (str(name) for name in at if name in self.known):
            is_label = name in self.grouping_columns and name not in self.variables
            columns[name] = at[name] if is_label else matrix.typed_like(self.column(name), at[name])
        if not columns:
            return pd.DataFrame(index=range(1))
        return pd.DataFrame(columns).drop_duplicates(ignore_index=True)

    def conditions(
        self, listed: Sequence[str], given: pd.DataFrame, *, to_average: bool = True
    ) -> pd.DataFrame:
        """Each row that is `given`, in each condition of the other variables.

        People and items have rows of their own only if they are `listed` or given. Where the
        rest are `to_average` over, each condition has the same values of every other number.
        """
        asked = {*listed, *given.columns}
        kinds = [(x, variables) for x, variables in self.groupings if asked >= set(x)]
        groupings = names(name for columns, _ in kinds for name in columns)
        variables = names([*self.variables, *(name for _, each in kinds for name in each)])
        for name in sorted(asked - {*variables, *groupings}):
            needed = next(x for x, of_effects in self.groupings if name in (*x, *of_effects))
            raise ModelError(f"{name!r} matters here only together with {listing(needed)}.")
        if groupings:
            given = self._with_traits(groupings, variables, given)
        others = [name for name in variables if name not in given]
        numbers = [x for x in others if to_average and x not in listed and self.is_number(x)]
        cells = crossed(given, self._observed([x for x in others if x not in numbers], listed))
        means = {x: self.column(x).mean() for x in numbers if self.is_continuous(x)}
        if few := [name for name in numbers if name not in means]:
            cells = crossed(cells, split(self._rows(few).astype(float), few).keys)
        cells = assigned(cells, means)
        return cells[list(names([*groupings, *variables]))]

    def _observed(self, variables: Sequence[str], listed: Sequence[str]) -> pd.DataFrame:
        rows = self._rows(variables)
        are_few = [x for x in listed if x in variables and rows[x].nunique() <= FEW_VALUES]
        formula = Formula("cells", "1", tuple(variables), self.factors.union(are_few))
        cells, _ = matrix.build(formula, rows, self.design.trials).reported()
        numbers = [x for x in are_few if not matrix.is_factor(rows[x], x in self.factors)]
        return cells.astype(dict.fromkeys(numbers, float))

    def _with_traits(
        self, groupings: Sequence[str], variables: Sequence[str], given: pd.DataFrame
    ) -> pd.DataFrame:
        """With each person, and with those variables of which they have only one value."""
        others = [name for name in variables if name not in (*given.columns, *groupings)]
        rows = self._rows(names([*self.by, *groupings, *others]))
        if missing := [name for name in groupings if name not in given]:
            given = crossed(split(rows, missing).keys, given)
        traits = constant_within(rows, groupings, others)
        if self.by and traits != constant_within(rows, names([*self.by, *groupings]), others):
            raise ModelError(
                f"A label in {listing(groupings)} has other predictors in each of the fits by "
                f"{listing(self.by)}. Give different people different labels."
            )
        place = rows_among(given, rows[list(groupings)])
        if traits and (place < 0).any():
            raise ModelError(f"For a new {listing(groupings)}, give {listing(traits)} in `at` too.")
        given = given.copy()
        for name in traits:
            given[name] = self.column(name).array[place]
        return given


def constant_within(rows: pd.DataFrame, by: Sequence[str], columns: Sequence[str]) -> list[str]:
    codes = split(rows, by).codes
    return [name for name in columns if rows[name].groupby(codes).nunique().max() == 1]


def crossed(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Each row of the first beside each row of the second."""
    _require_few(len(first) * len(second))
    rows = np.indices((len(first), len(second))).reshape(2, -1)
    parts = (x.iloc[i].reset_index(drop=True) for x, i in zip((first, second), rows, strict=True))
    return pd.concat(parts, axis=1)


def _require_few(conditions: int) -> None:
    if conditions > MOST_CONDITIONS:
        raise ModelError(
            f"That is {conditions:,} conditions, and the limit is {MOST_CONDITIONS:,}. Choose "
            "fewer values with `at`."
        )


def stated_rows(at: At | None, known: Sequence[str]) -> pd.DataFrame:
    """A table's rows as they are, or every combination of a dict's values."""
    if at is None:
        return pd.DataFrame(index=range(1))
    if not isinstance(at, Mapping | pd.DataFrame):
        raise ModelError(
            f"`at` must be a dict such as {{'coherence': [0.1, 0.2]}}, or a table, not "
            f"{described(at)}."
        )
    if isinstance(at, Mapping):
        values = [list(x) if pd.api.types.is_list_like(x) else [x] for x in at.values()]
        _require_few(int(np.prod([len(x) for x in values], dtype=float)))
        at = pd.DataFrame(list(itertools.product(*values)), columns=list(at), dtype=object)
    if not len(at) or at.isna().any(axis=None):
        raise ModelError("`at` needs a value for each column that it names, and has a gap.")
    reason = "which is no predictor of the model and names no person or item"
    headings = [spelled_as_known(name, known, f"`at` has {name!r}, {reason}") for name in at]
    return at.set_axis(headings, axis=1).reset_index(drop=True).infer_objects()


def spelled_as_known(name: Any, known: Sequence[str], complaint: str) -> str:
    if name in known:
        return name
    spellings = {fold_name(column): column for column in known}
    if fold_name(name) not in spellings:
        raise ModelError(f"{complaint}. {suggest(name, known)}")
    return spellings[fold_name(name)]
