"""Trials divided into few enough conditions to set their data against a fit's predictions."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.columns import assigned, beside
from jaxbeh.data.groups import Groups, split
from jaxbeh.data.labels import as_factor
from jaxbeh.results.labelled import cell_name

MOST_NUMBERS = 12  # A column with more is cut into ranges, if a user names it.
_MOST_PLOTTED = 18
_STRETCHES = 5
_MISSING = "missing"
_DIGITS = 12  # Numbers that agree so far differ only by rounding.


def conditions_of(
    predictors: pd.DataFrame,
    *,
    most: int = _MOST_PLOTTED,
    most_numbers: int = 6,
    parts: int = 3,
    within: pd.DataFrame | None = None,
) -> Groups:
    """A column that would make over `most` conditions is ignored.

    One with over `most_numbers` numbers is cut into equal `parts`. The factors `within` come first,
    however many conditions they make.
    """
    shown = pd.DataFrame(index=range(len(predictors)))
    if within is not None:
        shown = within.reset_index(drop=True)
    conditions = split(shown, list(shown))
    for name, column in predictors.items():
        if name in shown:
            continue
        wider = assigned(shown, {name: levels_of(column, most_numbers, parts)})
        finer = split(wider, list(wider))
        if len(finer) <= most:
            shown = wider
            conditions = finer
    return conditions


def levels_of(column: pd.Series, most_numbers: float, parts: int) -> pd.Categorical:
    """As a factor, with a last level for any gaps. See `conditions_of`."""
    factor: pd.Categorical[Any]
    if is_number(column) and column.nunique() > most_numbers:
        factor = _ranges(column, parts, "{:.4g}")
    else:
        factor = pd.Categorical(as_factor(_without_noise(column)))
    if not factor.isna().any():
        return factor
    if _MISSING not in factor.categories:
        factor = factor.set_categories(pd.Index([*factor.categories, _MISSING], dtype=object))
    return factor.fillna(_MISSING)


def is_number(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def _without_noise(column: pd.Series) -> pd.Series:
    """So that 0.1 + 0.2 and 0.3 are one level."""
    if not pd.api.types.is_float_dtype(column):
        return column
    rounded = {x: float(f"{x:.{_DIGITS}g}") for x in column.dropna().unique()}
    return column.map(rounded) if len(set(rounded.values())) < len(rounded) else column


def names_of(conditions: pd.DataFrame) -> list[str]:
    """Such as `E=speed, S=left`, for each row."""
    return [cell_name(row) for _, row in conditions.astype(object).iterrows()]


def joined(*names: str) -> str:
    return ", ".join(filter(None, names))


def with_stretches(predictors: pd.DataFrame, places: Int[np.ndarray, " trials"]) -> pd.DataFrame:
    """With a column `trials`, such as `1 to 20`, for the fifth of the runs that each lies in."""
    return beside(predictors, {"trials": _ranges(pd.Series(places), _STRETCHES, "{}")})


def equal_parts(values: pd.Series, parts: int) -> Int[np.ndarray, " rows"]:
    """Each value's part, from 0 up, or -1 for a gap. Equal values stay together."""
    codes = np.full(len(values), -1)
    is_known = values.notna().to_numpy()
    known = values[is_known].to_numpy(dtype=float)
    edges = np.quantile(known, np.arange(1, parts) / parts, method="lower")
    codes[is_known] = np.unique(np.searchsorted(edges, known), return_inverse=True)[1]
    return codes


def _ranges(column: pd.Series, parts: int, form: str) -> pd.Categorical:
    part = equal_parts(column, parts)
    ends = column[part >= 0].groupby(part[part >= 0]).agg(["min", "max"])
    ranges = [f"{form} to {form}".format(*pair) for pair in ends.to_numpy().tolist()]
    if len(set(ranges)) < len(ranges) or any("e+" in text for text in ranges):
        ranges = [f"{low:.{_DIGITS}g} to {high:.{_DIGITS}g}" for low, high in ends.to_numpy()]
    codes, labels = pd.factorize(pd.Series(ranges))
    return pd.Categorical.from_codes(np.append(codes, -1)[part], labels, ordered=True)
