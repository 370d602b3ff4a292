"""Rows that may be instructions, feedback or other screens. They are asked about, never dropped."""

from typing import Any

import numpy as np
import pandas as pd

from jaxbeh.data import practice, selection
from jaxbeh.data.marks import (
    Rows,
    are_like_trials,
    find,
    has_unknown_screens,
    kinds,
    union,
)
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError, count, listing, quote


def require_trials_only(table: Table) -> Table:
    """Refuse to fit rows that the file itself calls something else, until the user has chosen."""
    if message := question(table) or practice.question(table):
        raise DataError(message)
    return table


def question(table: Table, *, only_flags: bool = False) -> str | None:
    """A `where` is suggested only if it keeps every trial, answered or not, and nothing else."""
    whole = table.as_read or table
    kept = np.arange(len(table.frame)) if table.kept is None else table.kept
    marks = find(whole)
    met = [mark for mark in marks if mark.rows[kept].any()]
    if not met:
        return None
    first = max(met, key=lambda mark: mark.rows[kept].sum())
    said = _sentence(table, first.column, first.rows[kept])
    others = union(whole, [mark for mark in marks if mark.is_sure])
    doubted = [
        mark.column
        for mark in marks
        if (mark.rows & ~others).any() or has_unknown_screens(whole, mark.column, others)
    ]
    if are_like_trials(whole, others):
        doubted.append(first.column)
    where = None if doubted else _separating(whole, others, [mark.column for mark in marks])
    if where and only_flags:
        return f"{said} To keep only the trials, add: {selection.flags(where)}"
    if where:
        gaps = ", and None for its empty cells" if whole.frame[first.column].hasnans else ""
        return (
            f"{said} Keep the trials with {selection.phrase({**whole.wanted.where, **where})}. If "
            f"all are trials, list every value of {first.column!r} in `where`{gaps}."
        )
    column = doubted[0] if doubted else first.column
    sizes = whole.frame[column].value_counts(dropna=False)
    each = (f"{_shown(label)} ({size:,})" for label, size in sizes.items() if size)
    return (
        f"{said} The file does not say which are the trials, so name them in `where`, timeouts "
        f"included. {column!r} has {listing(each, most=20, quoted=False)}."
    )


def _separating(table: Table, others: Rows, columns: list[str]) -> dict[str, Any] | None:
    """A `where` that leaves out the `others` and no more, if these or like columns allow one."""
    frame = table.frame
    kind_columns = dict(kinds(table))
    trials = {name: frame[name][~others].unique() for name in (*columns, *kind_columns)}
    apart = {name: ~frame[name].isin(labels).to_numpy() for name, labels in trials.items()}
    where = {}
    left = others.copy()
    while left.any() and not others.all():
        name = max(apart, key=lambda x: ((apart[x] & left).sum(), -len(trials[x])))
        screens = frame[name][apart[name] & left].unique()
        if not len(screens):
            return None
        is_brief = not pd.isna(trials[name]).any() and len(trials[name]) <= max(len(screens), 8)
        # For a column that only trials fill, "not empty" says it best.
        is_brief &= name in kind_columns or not pd.isna(screens).all()
        chosen = [_plain(label) for label in (trials[name] if is_brief else screens)]
        where[name] = chosen if is_brief else {"not": chosen}
        left &= ~apart[name]
    return where


def _plain(label: Any) -> Any:
    return None if pd.isna(label) else label.item() if isinstance(label, np.generic) else label


def _shown(label: Any) -> str:
    return "empty" if pd.isna(label) else quote(label)


def _sentence(table: Table, column: str, marked: Rows) -> str:
    either = selection.either(table.frame[column][marked].unique())
    return (
        f"{count(int(marked.sum()), 'row')} ({table.rows(marked)}) may be instructions, feedback "
        f"or other screens: {column!r} is {either} there."
    )
