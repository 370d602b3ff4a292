"""Rows that the file marks as practice. They are asked about, never dropped."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbeh.arguments import fold_name, words_of
from jaxbeh.data import labels, selection
from jaxbeh.data.marks import PRACTICE, Rows, is_named_like_a_kind
from jaxbeh.data.table import Table
from jaxbeh.errors import count

# Beside one of these labels, practice is what the experiment is about.
_AS_A_CONDITION = re.compile(r"\b(no|non|not|un|without) ?prac|(retrieval|mental) ?prac|restud")
_FLAG = re.compile(r"(is )?(prac|practi[cs]e|warm ?up)( (trials?|block|phase|mode))?")
_LOOP = re.compile(r"\.thisrepn$")  # PsychoPy fills it only inside that loop.
_YES = (1, True, "yes", "y", "t", "practice")
_CONDITION = re.compile(r"cond(ition)?")
_MOST_OF_CONDITIONS = 0.25  # Of the rows. A label that has more is a condition like the others.
_MOST_LABELS = 60
_MOST_LISTED = 12


class Practice(NamedTuple):
    column: str
    rows: Rows


def question(table: Table) -> str | None:
    """With the `where` that leaves those rows out, and the one that keeps them."""
    practice = _most_practice(table)
    if practice is None:
        return None
    where = table.wanted.where
    column = practice.column
    every = _plain_labels((table.as_read or table).frame[column])
    keeping = selection.phrase({**where, column: every})
    if len(every) > _MOST_LISTED:
        keeping = f"every value of {column!r} in `where`"
    return (
        f"{_evidence(table, practice)} To leave them out, give "
        f"{selection.phrase({**where, **_without(table, practice)})}. To fit them too, give "
        f"{keeping}."
    )


def advice(table: Table) -> str | None:
    """For a user who has no model yet."""
    practice = _most_practice(table)
    if practice is None:
        return None
    flags = selection.flags(_without(table, practice))
    return f"{_evidence(table, practice)} To leave them out: {flags}"


def _most_practice(table: Table) -> Practice | None:
    found = (x for x in _marked(table) if x.rows.any() and not x.rows.all())
    return max(found, key=lambda practice: practice.rows.sum(), default=None)


def _marked(table: Table) -> Iterator[Practice]:
    for name in table.frame.columns:
        if _is_settled(table, name):
            continue
        column = table.frame[name]
        words = words_of(name).strip()
        if _FLAG.fullmatch(words):
            if column.nunique() <= 2:
                yield Practice(name, labels.positions(column, _YES) >= 0)
        elif _LOOP.search(fold_name(name)):
            if PRACTICE.search(words):
                yield Practice(name, column.notna().to_numpy())
        elif is_named_like_a_kind(name):
            yield Practice(name, _labelled(column))
        elif _CONDITION.fullmatch(words):
            rows = _labelled(column)
            if rows.mean() < _MOST_OF_CONDITIONS:
                yield Practice(name, rows)


def _is_settled(table: Table, name: str) -> bool:
    """A `where` that only leaves out other values has not chosen these rows."""
    where = table.wanted.where
    if name in where:
        _, is_negated = selection.listed(where[name])
        return not is_negated
    return name in table.wanted.columns


def _labelled(column: pd.Series) -> Rows:
    if pd.api.types.is_numeric_dtype(column) or column.nunique() > _MOST_LABELS:
        return np.zeros(len(column), dtype=bool)
    words = {label: words_of(label) for label in labels.levels(column)}
    if any(map(_AS_A_CONDITION.search, words.values())):
        return np.zeros(len(column), dtype=bool)
    return column.isin([label for label in words if PRACTICE.search(words[label])]).to_numpy()


def _without(table: Table, practice: Practice) -> dict[str, Any]:
    """The column's entry in `where`. It lists what is kept, unless that is long or has gaps."""
    column = practice.column
    marked = _plain_labels(table.frame[column][practice.rows])
    others = [x for x in _plain_labels((table.as_read or table).frame[column]) if x not in marked]
    if others == [None] or (None not in others and len(others) <= _MOST_LISTED):
        return {column: others}
    already, _ = selection.listed(table.wanted.where.get(column, {selection.NOT: []}))
    return {column: {selection.NOT: [*already, *marked]}}


def _plain_labels(column: pd.Series) -> list[Any]:
    return [*labels.levels(column), None] if column.hasnans else labels.levels(column)


def _evidence(table: Table, practice: Practice) -> str:
    either = selection.either(table.frame[practice.column][practice.rows].unique())
    return (
        f"{count(int(practice.rows.sum()), 'row')} ({table.rows(practice.rows)}) may be practice: "
        f"{practice.column!r} is {either} there."
    )
