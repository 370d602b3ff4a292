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
from jaxbeh.design.coefficients import coefficient_names
from jaxbeh.design.formula import Formula
from jaxbeh.design.matrix import Matrix, check_predictors
from jaxbeh.design.parameter import LinkedParameter
from jaxbeh.errors import DataError, ModelError, listing, suggest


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
    parts: Sequence[tuple[LinkedParameter, Matrix]],
    given: Mapping[str, Any],
    fixed: Mapping[str, float],
) -> dict[str, Float[np.ndarray, " cells"]]:
    """Each parameter's natural value in each of its cells. See `jb.simulate` for the forms."""
    known = [name for p, matrix in parts for name in (p.name, *coefficient_names(matrix))]
    for name, value in [*given.items(), *fixed.items()]:
        if name not in known:
            raise ModelError(f"The model has no {name!r}. {suggest(name, dict.fromkeys(known))}")
        if name in fixed and not np.array_equal(value, fixed[name]):
            raise ModelError(f"The model fixes {name!r} at {fixed[name]:g}, not {value}.")
    return {p.name: _values(p, matrix, {**given, **fixed}) for p, matrix in parts}


def _values(
    parameter: LinkedParameter, matrix: Matrix, given: Mapping[str, Any]
) -> Float[np.ndarray, " cells"]:
    name, link, names = parameter.name, parameter.link, coefficient_names(matrix)
    if name not in given:
        missing = [coefficient for coefficient in names if coefficient not in given]
        if missing:
            other = f", or for {listing(missing)}" if missing != [name] else ""
            raise ModelError(f"Give a value for {name!r}{other}.")
        return link.inverse(matrix.values @ _numbers(name, [given[n] for n in names]))
    if names != [name] and any(coefficient in given for coefficient in names):
        raise ModelError(f"Give {name!r} either by its coefficients or by its values, not both.")
    values = spread(name, matrix.cells, given[name])
    if not ((values >= link.floor) & (values < link.ceiling)).all():
        limits = f"at least {link.floor:g}" + f" and under {link.ceiling:g}" * int(link.bounded)
        raise ModelError(f"{name} must be {limits}, but is given as {given[name]}.")
    positive = values > link.floor
    linear, rows = link.forward(values[positive]), matrix.values[positive]
    if not np.allclose(rows @ np.linalg.lstsq(rows, linear)[0], linear, atol=1e-6):
        raise ModelError(
            f"'{matrix.formula}' cannot produce the values given for {name}, since its effects "
            f"add on the {link.name} scale. Give the coefficients {listing(names)} instead."
        )
    return values


def spread(name: str, cells: pd.DataFrame, value: Any) -> Float[np.ndarray, " cells"]:
    """One number, a list or a dict by level, as a value for each cell."""
    described = [tuple(row) if len(row) > 1 else row[0] for row in cells.to_numpy().tolist() if row]
    expected = f"one for each of {listing(described)}" if described else "one, as it has no formula"
    if isinstance(value, Mapping):
        values = np.full(len(cells), np.nan)
        for key, number in value.items():
            key = key if isinstance(key, tuple) else (key,)
            if len(key) == len(cells.columns):
                same = [positions(cells[c], [k]) == 0 for c, k in zip(cells, key, strict=True)]
                values[np.all(same, axis=0)] = _numbers(name, number)
        if np.isnan(values).any():
            raise ModelError(f"{name} has values for {listing(value)}, but needs {expected}.")
        return values
    values = _numbers(name, value)
    if values.shape not in ((), (len(cells),)):
        raise ModelError(f"{name} has {values.size} values, but needs {expected}.")
    return np.broadcast_to(values, len(cells))


def _numbers(name: str, value: Any) -> Float[np.ndarray, "..."]:
    try:
        return np.asarray_chkfinite(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{name} needs finite numbers, but is given {value!r}.") from error
