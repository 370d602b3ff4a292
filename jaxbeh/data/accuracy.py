"""Columns that say whether each answer was right."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.data.labels import positions
from jaxbeh.data.numbers import numbers
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError, listing

_RIGHT = (1, True, "correct", "right", "yes", "t", "y")
_WRONG = (0, False, "error", "incorrect", "wrong", "no", "f", "n")


def scores(column: pd.Series) -> Float[np.ndarray, " rows"]:
    """1 or 0, and NaN for a gap or an unknown label."""
    found = positions(column, (*_RIGHT, *_WRONG))
    return np.where(found < 0, np.nan, found < len(_RIGHT))


def checked_scores(table: Table, name: str, remedy: str) -> Float[np.ndarray, " rows"]:
    column, found = table.frame[name], scores(table.frame[name])
    unknown = np.isnan(found) & column.notna().to_numpy()
    if unknown.any():
        raise DataError(
            f"The column {name!r} should hold 1 or 0, true or false, or correct or error, but has "
            f"{listing(column[unknown].unique())} in {table.rows(unknown)}. {remedy}"
        )
    return found


def scores_or_numbers(table: Table, column: str) -> Float[np.ndarray, " rows"]:
    """Words for right and wrong as 1 and 0, or else the column's numbers."""
    scored = scores(table.frame[column])
    are_words = (np.isnan(scored) == table.frame[column].isna()).all()
    return scored if are_words else numbers(table, column)
