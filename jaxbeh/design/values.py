"""The design and the parameter values that a user states for a simulation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.columns import beside
from jaxbeh.data.labels import positions
from jaxbeh.data.reading import Source, read_table
from jaxbeh.data.table import Table
from jaxbeh.design import ties
from jaxbeh.design.coefficients import Part, null_space, require_known
from jaxbeh.design.formula import Formula
from jaxbeh.design.matrix import Matrix, check_predictors
from jaxbeh.design.parameter import LinkedParameter
from jaxbeh.errors import DataError, ModelError, listing, suggest

_TOLERANCE = 1e-6  # On the link scale.


def numbered(trials: int | np.integer, trial: Sequence[str] = ()) -> pd.DataFrame:
    """A design of only so many trials. They are counted in the last of the `trial` columns."""
    return pd.DataFrame({name: np.arange(trials) + 1 for name in trial[-1:]}, index=range(trials))


def with_repeats(table: pd.DataFrame, repeats: int) -> pd.DataFrame:
    """A design that stands end to end several times gets a column `repeat`."""
    numbers = np.arange(repeats).repeat(len(table) // repeats)
    return beside(table, {"repeat": numbers}) if repeats > 1 else table


def read_design(
    design: Source | int,
    formulas: Sequence[Formula],
    columns: Sequence[str],
    labels: Sequence[str],
    others: Sequence[str] = (),
) -> Table:
    """A table or a number of trials, with no gap in these `columns` and columns of `labels`."""
    if isinstance(design, int | np.integer):
        design = numbered(design)
    table = read_table(design, columns=[*columns, *others], label_columns=labels, is_design=True)
    table = check_predictors(table, formulas)
    for name in (*labels, *columns):
        gaps = table.frame[name].isna().to_numpy()
        if gaps.any():
            raise DataError(f"The design has no value for {name!r} in {table.rows(gaps)}.")
    return table


def cell_values(
    parts: Sequence[Part],
    given: Mapping[str, Any],
    fixed: Mapping[str, float],
    tied: ties.Ties | None = None,
) -> dict[str, Float[np.ndarray, " cells"]]:
    """Each parameter's natural value in each of its cells. See `jb.simulate` for the forms."""
    _check_names(parts, given, fixed)
    require_known(parts, {}, tied or {})
    given = {**given, **fixed}
    coefficients = _StatedCoefficients(tied or {})
    values = {}
    for parameter, matrix in parts:
        if parameter.name in given:
            values[parameter.name] = _by_values(parameter, matrix, given, coefficients)
            continue
        for name in matrix.coefficients:
            if name in given:
                coefficients.add(name, _one_number(name, given[name]))
    for parameter, matrix in parts:
        if parameter.name not in values:
            values[parameter.name] = _by_coefficients(parameter, matrix, coefficients)
    return {parameter.name: values[parameter.name] for parameter, _ in parts}


def _check_names(
    parts: Sequence[Part], given: Mapping[str, Any], fixed: Mapping[str, float]
) -> None:
    known = [name for parameter, matrix in parts for name in (parameter.name, *matrix.coefficients)]
    for name, value in [*given.items(), *fixed.items()]:
        if name not in known:
            raise ModelError(f"The model has no {name!r}. {suggest(name, dict.fromkeys(known))}")
        if name in fixed and not np.array_equal(value, fixed[name]):
            raise ModelError(f"The model fixes {name!r} at {fixed[name]:g}, not {value}.")


class _StatedCoefficients:
    """Link-scale values. What is stated for one coefficient holds for all that are tied with it."""

    def __init__(self, tied: ties.Ties) -> None:
        self.tied = tied
        self._by_root: dict[str, tuple[str, float]] = {}

    def __contains__(self, name: str) -> bool:
        return ties.root(name, self.tied) in self._by_root

    def __getitem__(self, name: str) -> float:
        return self._by_root[ties.root(name, self.tied)][1]

    def add(self, name: str, value: float) -> None:
        first, earlier = self._by_root.setdefault(ties.root(name, self.tied), (name, value))
        if not np.isclose(value, earlier, atol=_TOLERANCE):
            raise ModelError(
                f"The model ties {first!r} and {name!r}, but the values given make them differ "
                f"({earlier:.3g} and {value:.3g} on the link scale). One of them is enough."
            )


def _by_coefficients(
    parameter: LinkedParameter, matrix: Matrix, stated: _StatedCoefficients
) -> Float[np.ndarray, " cells"]:
    missing = [ties.root(name, stated.tied) for name in matrix.coefficients if name not in stated]
    if missing:
        alternative = f", or for {listing(dict.fromkeys(missing))}"
        if missing == [parameter.name]:
            alternative = ""
        raise ModelError(f"Give a value for {parameter.name!r}{alternative}.")
    coefficients = [1.0 if i in matrix.offsets else stated[x] for i, x in enumerate(matrix.names)]
    return parameter.link.inverse(matrix.values @ coefficients)


def _by_values(
    parameter: LinkedParameter,
    matrix: Matrix,
    given: Mapping[str, Any],
    stated: _StatedCoefficients,
) -> Float[np.ndarray, " cells"]:
    """The coefficients that these values determine are added to those that are `stated`."""
    name = parameter.name
    link = parameter.link
    if matrix.formula.variables and any(x in given for x in matrix.coefficients):
        raise ModelError(f"Give {name!r} either by its coefficients or by its values, not both.")
    values = spread(name, matrix.cells, given[name])
    if not ((values >= link.floor) & (values < link.ceiling)).all():
        ceiling = f" and under {link.ceiling:g}" if link.bounded else ""
        raise ModelError(
            f"{name} must be at least {link.floor:g}{ceiling}, but is given as {given[name]}."
        )
    if not matrix.formula.variables:
        stated.add(name, float(link.forward(values[0])))
        return values
    for coefficient, value in _coefficients_of(parameter, matrix, values, stated.tied).items():
        stated.add(coefficient, value)
    return values


def _coefficients_of(
    parameter: LinkedParameter, matrix: Matrix, values: Float[np.ndarray, " cells"], tied: ties.Ties
) -> dict[str, float]:
    """Those that the values determine. It is an error if no coefficients give these values."""
    link = parameter.link
    columns: dict[str, Float[np.ndarray, " cells"]] = {}
    first_of_root: dict[str, str] = {}
    for name in matrix.coefficients:
        first = first_of_root.setdefault(ties.root(name, tied), name)
        columns[first] = columns.get(first, 0) + matrix.values[:, matrix.names.index(name)]
    is_finite = values > link.floor
    design = np.reshape(list(columns.values()), (len(columns), len(values))).T[is_finite]
    linear = (link.forward(values) - matrix.values[:, matrix.offsets].sum(axis=1))[is_finite]
    solution = np.linalg.lstsq(design, linear)[0]
    if not np.allclose(design @ solution, linear, atol=_TOLERANCE):
        has_ties = len(columns) < len(matrix.coefficients)
        cause = " and some are tied" if has_ties else ""
        advice = (
            f"Give the coefficients {listing(columns)} instead." if columns else "Leave it out."
        )
        raise ModelError(
            f"'{matrix.formula}' cannot produce the values given for {parameter.name}, since its "
            f"effects add on the {link.name} scale{cause}. {advice}"
        )
    if not design.size:
        return {}
    is_determined = np.abs(null_space(design)).max(axis=1, initial=0) < _TOLERANCE
    return {name: float(solution[i]) for i, name in enumerate(columns) if is_determined[i]}


def spread(name: str, cells: pd.DataFrame, value: Any) -> Float[np.ndarray, " cells"]:
    """One number, a list or a dict by level, as a value for each cell."""
    if isinstance(value, Mapping):
        values = _by_level(name, cells, value)
        if np.isnan(values).any():
            raise ModelError(f"{name} has values for {listing(value)}, but needs {_needed(cells)}.")
        return values
    values = _numbers(name, value)
    if values.shape not in ((), (len(cells),)):
        raise ModelError(f"{name} has {values.size} values, but needs {_needed(cells)}.")
    return np.broadcast_to(values, len(cells))


def _by_level(
    name: str, cells: pd.DataFrame, given: Mapping[Any, Any]
) -> Float[np.ndarray, " cells"]:
    """NaN where a cell has no value."""
    values = np.full(len(cells), np.nan)
    for key, number in given.items():
        levels = key if isinstance(key, tuple) else (key,)
        if len(levels) == len(cells.columns):
            pairs = zip(cells.columns, levels, strict=True)
            matches = [positions(cells[column], [level]) == 0 for column, level in pairs]
            values[np.all(matches, axis=0)] = _numbers(name, number)
    return values


def _needed(cells: pd.DataFrame) -> str:
    if cells.columns.empty:
        return "one, as it has no formula"
    levels = [tuple(row) if len(row) > 1 else row[0] for row in cells.to_numpy().tolist()]
    return f"one for each of {listing(levels)}"


def _one_number(name: str, value: Any) -> float:
    numbers = _numbers(name, value)
    if numbers.size != 1:
        raise ModelError(f"{name} is a coefficient, and needs one number, not {value!r}.")
    return numbers.item()


def _numbers(name: str, value: Any) -> Float[np.ndarray, "..."]:
    try:
        return np.asarray_chkfinite(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{name} needs finite numbers, but is given {value!r}.") from error
