"""A user's columns beside the package's own, in one table.

Ours keep their documented names. One of theirs that would repeat such a name gains underscores, in
that table only. So inside the package the two kinds stay in separate frames until `beside` joins
them, and a finished table is taken apart by position, never by a user's name.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd


def make_room(theirs: pd.DataFrame, ours: Iterable[Any]) -> pd.DataFrame:
    """The user's columns, under names that are not among `ours`."""
    ours = set(ours)
    taken = {*theirs.columns, *ours}
    headings = [unused(name, taken) if name in ours else name for name in theirs.columns]
    return theirs.set_axis(headings, axis=1)


def unused(name: Any, taken: Collection[Any]) -> str:
    while name in taken:
        name = f"{name}_"
    return name


def beside(theirs: pd.DataFrame, ours: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
    """The user's columns and then ours. A frame of ours is matched row for row."""
    if isinstance(ours, pd.DataFrame):
        return pd.concat([make_room(theirs, ours), ours.set_axis(theirs.index)], axis=1)
    return assigned(make_room(theirs, ours), ours)


def apart(table: pd.DataFrame, first: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Undo `beside`, for a table that begins with the user's columns `first`."""
    theirs = table.iloc[:, : len(first)].set_axis(list(first), axis=1)
    return theirs, table.iloc[:, len(first) :]


def restored(theirs: pd.DataFrame, known: Collection[str]) -> pd.DataFrame:
    """Undo `make_room`, for some of the `known` columns."""
    names = [x if x in known else str(x).rstrip("_") for x in theirs.columns]
    return theirs.set_axis(names, axis=1)


def assigned(frame: pd.DataFrame, columns: Mapping[Any, Any]) -> pd.DataFrame:
    """As `DataFrame.assign`, which cannot take a column called `self`."""
    frame = frame.copy()
    for name, values in columns.items():
        frame[name] = values
    return frame
