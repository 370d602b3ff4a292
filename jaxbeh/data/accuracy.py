"""Columns that say whether each answer was right."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.arguments import words_of
from jaxbeh.data.labels import levels, positions, recoding, text
from jaxbeh.data.numbers import numbers
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError, listing

_RIGHT = (1, True, "correct", "right", "yes", "t", "y")
_WRONG = (0, False, "error", "incorrect", "wrong", "no", "f", "n")
_WORDS = ("correct", "error")  # Unlike 1 and 0, these mean the same in a column of any name.
_PLAIN_WORDS = (*_WORDS, "right", "incorrect", "wrong")
_NAMED_FOR_ERRORS = re.compile(
    r"error|in ?corr|(not|non|un) ?corr|inacc|wrong|mistake|fehler|falsch|erreur"
    r"|\b(is)?(errs?|miss(es|ed)?|fail(s|ed|ures?)?|fout)\b"
)
_NAMED_FOR_ACCURACY = re.compile(r"corr|acc|right|success|richtig|korrekt|\b(cor|hits?)\b")
_FEWEST_ANSWERS = 30  # That can show accuracy to be far below chance.


class Accuracy(NamedTuple):
    """A column of right answers. If it counts them, `totals` is the column of all answers."""

    column: str
    chance: float = 0.5
    totals: str | None = None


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


def written_as(name: str) -> tuple[int, int] | tuple[str, str]:
    """How a right and a wrong answer are simulated in this column."""
    return _WORDS if _is_named_for_errors(name) else (1, 0)


def _is_named_for_errors(name: str) -> bool:
    return bool(_NAMED_FOR_ERRORS.search(words_of(name)))


def require_accuracy(table: Table, accuracy: Accuracy) -> None:
    """Ask about a column that may mark the errors, which would turn every effect around.

    Accuracy may well be below chance, as after a reversal, so a column named for it is believed.
    """
    name = accuracy.column
    if _NAMED_FOR_ACCURACY.search(words_of(name)) and not _is_named_for_errors(name):
        return
    column = table.frame[name].dropna()
    if accuracy.totals:
        marked = np.nansum(numbers(table, name))
        answers = np.nansum(numbers(table, accuracy.totals))
    elif np.isnan(scores(column)).any() or (positions(column, _PLAIN_WORDS) >= 0).all():
        return  # Words say what they mean, and `checked_scores` asks about other labels.
    else:
        marked = scores(column).sum()
        answers = len(column)
    if _is_named_for_errors(name):
        said = f"The column {name!r} is named for errors, but `correct` takes accuracy."
    elif answers >= _FEWEST_ANSWERS and marked < answers * accuracy.chance / 2:
        said = f"By the column {name!r}, only {marked / answers:.0%} of the answers are right."
    else:
        return
    if accuracy.totals:
        raise DataError(
            f"{said} If it counts the errors, give a column of {accuracy.totals!r} minus {name!r}. "
            "If it counts the right answers, rename it 'correct'."
        )
    raise DataError(f"{said} {_on_recoding(table, name)}")


def _on_recoding(table: Table, name: str) -> str:
    labels = levels(table.frame[name].astype(object))
    is_marked = scores(pd.Series(labels, dtype=object)) == 1
    options = []
    for marks_errors in True, False:
        words = [_WORDS[int(marked == marks_errors)] for marked in is_marked]
        options.append(recoding(name, dict(zip(map(text, labels), words, strict=True))))
    return (
        f"If it marks the errors, give {options[0]}. If it marks the right answers, give "
        f"{options[1]}."
    )
