"""One formula's design matrix, with a row per distinct combination of its predictors."""

import contextlib
import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import formulae
import numpy as np
import pandas as pd
from formulae.environment import Environment
from formulae.matrices import DesignMatrices
from jaxtyping import Bool, Float, Int

from jaxbeh.data import labels, numbers
from jaxbeh.data.groups import first_rows, split
from jaxbeh.data.table import Table
from jaxbeh.design.formula import Formula, description, spelled
from jaxbeh.errors import DataError, ModelError, listing, quote, suggest

MOST_COEFFICIENTS = 300
MOST_ENTRIES = 500_000_000  # Trials × accumulators × coefficients.
_MOST_REPORTED = 100
_FUNCTIONS = Environment([{"log": np.log, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}])


@dataclass(frozen=True)
class Matrix:
    """A cell is one combination of the predictors. An offset has a column, like any other term."""

    formula: Formula
    cells: pd.DataFrame
    index: Int[np.ndarray, "trials width"]  # Each trial's cell, per accumulator if it varies.
    values: Float[np.ndarray, "cells coefficients"]
    columns: list[str]
    terms: list[str]  # The term that each column belongs to.
    encoder: Any = None  # formulae's, which can evaluate the terms on other rows.

    @cached_property
    def names(self) -> list[str]:
        """For each column: `k` for a constant, or else `k_Intercept`, `k_E[speed]` and so on."""
        parameter = self.formula.parameter
        if not self.formula.variables:
            return [parameter]
        return [f"{parameter}_{column}" for column in self.columns]

    @cached_property
    def offsets(self) -> list[int]:
        """The columns that are offsets."""
        return [i for i, term in enumerate(self.terms) if term in self.formula.offsets]

    @property
    def coefficients(self) -> list[str]:
        """The `names` of the other columns, which are those that a user can refer to."""
        return [name for i, name in enumerate(self.names) if i not in self.offsets]

    def reported(self) -> tuple[pd.DataFrame, Float[np.ndarray, "reported coefficients"]]:
        """The cells to report. Where numbers make too many, three values of each stand for it."""
        numeric = [name for name in self.cells if self.cells[name].dtype != "category"]
        if len(self.cells) <= _MOST_REPORTED or not numeric:
            return self.cells, self.values
        on_trials = self.cells[numeric].iloc[self.index.ravel()]
        quantiles = on_trials.quantile([0.1, 0.5, 0.9], interpolation="nearest")
        medians = quantiles.iloc[1]
        one_at_a_time = [{**medians, name: value} for name in numeric for value in quantiles[name]]
        points = pd.DataFrame(one_at_a_time).drop_duplicates()
        factors = self.cells.drop(columns=numeric)
        if not factors.columns.empty:
            points = factors.drop_duplicates().merge(points, how="cross")
        points = points[self.cells.columns].reset_index(drop=True)
        return points, self.at(points)

    def at(self, points: pd.DataFrame) -> Float[np.ndarray, "points coefficients"]:
        """The design at other values of the predictors, typed as in `cells`."""
        if not self.formula.variables:
            return np.ones((len(points), 1))
        points = points[self.cells.columns].astype(self.cells.dtypes.to_dict())
        # formulae refuses rows that lack a level of C(x), so it is given every level too.
        factors = self.cells.select_dtypes("category")
        has_new_level = np.any([~factors[name].duplicated() for name in factors], axis=0)
        rows = pd.concat(
            [points, self.cells.iloc[np.flatnonzero(has_new_level)]], ignore_index=True
        )
        with _as_model_error(self.formula, self.cells):
            design = self.encoder.evaluate_new_data(rows).design_matrix
        return np.asarray(design, dtype=float)[: len(points)]

    def has_levels_of(self, frame: pd.DataFrame) -> Bool[np.ndarray, " rows"]:
        is_known = np.ones(len(frame), dtype=bool)
        for name in self.cells.select_dtypes("category"):
            is_known &= labels.positions(frame[name], labels.levels(self.cells[name])) >= 0
        return is_known

    def on(self, frame: pd.DataFrame, trials: int) -> "Matrix":
        """The same columns for other rows, which are as `build` takes them."""
        if not self.formula.variables:
            return replace(self, index=np.zeros((trials, 1), dtype=int))
        typed = {name: typed_like(self.cells[name], frame[name]) for name in self.cells}
        distinct = split(pd.DataFrame(typed), list(typed))
        index = distinct.codes.reshape(trials, -1)
        matrix = replace(self, cells=distinct.keys, index=index, values=self.at(distinct.keys))
        _check_finite(matrix)
        return matrix


def typed_like(fitted: pd.Series, column: pd.Series) -> pd.Series:
    """New values of a predictor: numbers, or the levels that it was `fitted` with."""
    if fitted.dtype != "category":
        values = pd.to_numeric(column.astype(object), errors="coerce").astype(float)
        if not np.isfinite(values).all():
            wrong = quote(column[~np.isfinite(values)].iloc[0])
            raise DataError(f"{fitted.name!r} was fitted as a number, and cannot be {wrong}.")
        return values
    known = fitted.cat.categories.tolist()
    codes = labels.positions(column, known)
    if (codes < 0).any():
        wrong = column[codes < 0].iloc[0]
        raise DataError(
            f"{fitted.name!r} was never {quote(wrong)} in the fit. {suggest(wrong, known)}"
        )
    return pd.Series(pd.Categorical.from_codes(codes, dtype=fitted.dtype), column.index)  # pyright: ignore


def check_predictors(table: Table, formulas: Sequence[Formula]) -> Table:
    """Read as numbers each predictor that is mostly numbers, so a typo cannot make it a factor."""
    for formula in (part for whole in formulas for part in whole.parts):
        for name in table.frame.columns.intersection(list(formula.variables)):
            column = table.frame[name]
            if name in formula.factors or _is_categorical(column):
                continue
            if _is_mostly_numbers(column):
                table = table.assign(name, _numbers_or_advice(table, name))
    return table


def _is_mostly_numbers(column: pd.Series) -> bool:
    """A zero in front, as in 007, marks a label."""
    distinct = pd.Series(column.dropna().unique())
    is_padded = distinct.map(lambda x: isinstance(x, str) and x[0] == "0" and x[1:].isdigit())
    values, _ = numbers.parse(distinct)
    is_number = ~np.isnan(values)
    return not is_padded.any() and bool(
        is_number.all() or is_number.sum() > max(2, len(values) / 2)
    )


def _numbers_or_advice(table: Table, name: str) -> Any:
    column = table.frame[name]
    if pd.api.types.is_integer_dtype(column):
        return column
    try:
        return numbers.numbers(table, name)
    except ValueError as error:
        advice = f"If they are labels, write C({spelled(name)}) in the formula."
        raise type(error)(f"{error} {advice}") from error


def _is_categorical(column: pd.Series) -> bool:
    return column.dtype == "category" or pd.api.types.infer_dtype(column) == "boolean"


def build(formula: Formula, frame: pd.DataFrame, trials: int) -> Matrix:
    """Evaluate `formula` on `frame`, which has one or more consecutive rows for each trial."""
    if not formula.variables:
        index = np.zeros((trials, 1), dtype=int)
        one = pd.DataFrame(index=range(1))
        return Matrix(formula, one, index, np.ones((1, 1)), ["Intercept"], ["Intercept"])
    frame = pd.DataFrame(
        {name: _typed(frame[name], name in formula.factors) for name in formula.variables}
    )
    index = frame.groupby([frame[name] for name in frame], observed=True).ngroup().to_numpy()
    first = first_rows(index)
    cells = frame.iloc[first].reset_index(drop=True)
    _check_size(formula, cells, len(frame))
    with _as_model_error(formula, cells):
        rows = frame if formula.stateful else cells
        encoder: Any = DesignMatrices(description(formula.terms), rows, _FUNCTIONS).common
        columns = [
            term.name if label == "Intercept" else label
            for term in encoder.terms.values()
            for label in term.labels
        ]
    _check_offsets(formula, encoder)
    values = np.asarray(encoder.design_matrix, dtype=float)
    if formula.stateful:
        values = values[first]
    terms = [name for name, span in encoder.slices.items() for _ in range(span.start, span.stop)]
    matrix = Matrix(formula, cells, index.reshape(trials, -1), values, columns, terms, encoder)
    _check_finite(matrix)
    return matrix


def _check_offsets(formula: Formula, encoder: Any) -> None:
    for name in formula.offsets:
        span = encoder.slices[name]
        if encoder.terms[name].kind != "numeric" or span.stop - span.start != 1:
            raise ModelError(
                f"In '{formula}', {name} must be one number on each trial, and not a factor or "
                "several columns. To hold a level's effect at a number, use `fixed`."
            )


def _check_finite(matrix: Matrix) -> None:
    if np.isfinite(matrix.values).all():
        return
    row, column = np.argwhere(~np.isfinite(matrix.values))[0]
    cell = matrix.cells.iloc[row]
    place = listing((f"{name} is {quote(x)}" for name, x in cell.items()), quoted=False)
    raise ModelError(
        f"In '{matrix.formula}', {matrix.terms[column]} is not a finite number where {place}."
    )


def is_factor(column: pd.Series, declared: bool) -> bool:
    return declared or _is_categorical(column) or not pd.api.types.is_numeric_dtype(column)


def _typed(column: pd.Series, declared: bool) -> pd.Series:
    return labels.as_factor(column) if is_factor(column, declared) else column.astype(float)


def _check_size(formula: Formula, cells: pd.DataFrame, rows: int) -> None:
    """Refuse a factor with one level, or a design too large, before any of it is built."""
    sizes = {name: len(cells[name].cat.categories) for name in cells.select_dtypes("category")}
    for name, size in sizes.items():
        if size == 1:
            raise ModelError(
                f"The effect of {name!r} in '{formula}' cannot be estimated: it is "
                f"{quote(cells[name].iloc[0])} on every trial. Take it out of the formula."
            )
    width = sum(
        math.prod(max(sizes.get(name, 1) - 1, 1) for name in getattr(term, "var_names", ()))
        for term in formulae.model_description(formula.terms).common_terms
    )
    if width > MOST_COEFFICIENTS or width * rows > MOST_ENTRIES:
        described = listing((f"{n} has {size:,} levels" for n, size in sizes.items()), quoted=False)
        raise ModelError(
            f"'{formula}' needs {width:,} coefficients on {rows:,} rows ({described}). The limits "
            f"are {MOST_COEFFICIENTS} coefficients, and {MOST_ENTRIES:,} for their product. "
            "Use fewer terms, or `by` to fit groups apart."
        )


@contextlib.contextmanager
def _as_model_error(formula: Formula, cells: pd.DataFrame) -> Iterator[None]:
    # formulae prints a line of its own before it raises, and raises many unrelated types.
    try:
        with contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
            yield
    except Exception as error:
        levels = [f"{name} has {listing(labels.levels(cells[name]))}." for name in cells.columns]
        raise ModelError(f"Cannot evaluate '{formula}': {error}. {' '.join(levels)}") from error
