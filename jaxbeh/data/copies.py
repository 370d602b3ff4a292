"""Checks across files, so that nobody counts twice and no label splits in two."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from jaxbeh.data import numbers, selection
from jaxbeh.data.headers import fold_name
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError, listing

_SUMMARY = re.compile(r"summar|mean|average|aggregat|overview", re.IGNORECASE)
_LEAST_ROWS = 20


def trials(table: Table) -> bytes:
    """A digest of the wanted columns, which is the same in whatever format they were saved."""
    frame = table.frame
    names = [name for name in frame if table.wanted.found_in([name])] or list(frame)
    hashes = _row_hashes(frame, sorted(set(map(fold_name, names))))
    return hashes.to_numpy().tobytes()


def _row_hashes(frame: pd.DataFrame, folded_names: list[str]) -> pd.Series:
    columns = {}
    for name, column in frame.items():
        if fold_name(name) in folded_names:
            values, problems = numbers.parse(column)
            words = column.astype(str).str.casefold().where((problems == "text").to_numpy(), "")
            columns[fold_name(name), 0] = np.round(values, 6)
            columns[fold_name(name), 1] = words.to_numpy(object)
    return pd.util.hash_pandas_object(pd.DataFrame(dict(sorted(columns.items()))), index=False)  # pyright: ignore


def check(tables: Mapping[str, Table], named: Collection[str], column: str) -> list[str]:
    """Returns notes. Files that the user `named` one by one are taken to hold trials."""
    _require_one_encoding(tables)
    if len(tables) > 2:
        _require_no_merger(tables, column)
        usual = np.median([len(table.frame) for table in tables.values()])
        for name in filter(_SUMMARY.search, tables):
            if len(tables[name].frame) < usual / 2 and name not in named:
                raise DataError(
                    f"{name!r} is far shorter than the other files, and may sum them up. Leave it "
                    f"out with {selection.phrase({column: {'not': [name]}})}; or, if it holds "
                    "trials, name it beside its folder."
                )
    alike = defaultdict(list)
    for name, table in tables.items():
        sample = table.frame.iloc[:: max(1, len(table.frame) // 100)]
        alike[len(table.frame), hash(tuple(sample.to_numpy().ravel()))].append(name)
    copied = [names for names in alike.values() if len(names) > 1]
    return [
        f"Read all of {listing(names)}, which look like copies of one file." for names in copied
    ]


def _require_no_merger(tables: Mapping[str, Table], column: str) -> None:
    sizes = {name: len(table.frame) for name, table in tables.items()}
    largest = max(tables, key=lambda name: sizes[name])
    smaller = [x for x in tables if _LEAST_ROWS <= sizes[x] <= 0.9 * sizes[largest]][:10]
    if len(smaller) < 2:
        return
    headers = (set(map(fold_name, tables[name].frame)) for name in (largest, *smaller))
    shared = sorted(set.intersection(*headers))
    whole = _row_hashes(tables[largest].frame, shared) if shared else None
    parts = [
        name
        for name in smaller
        if whole is not None
        and (rows := _row_hashes(tables[name].frame, shared)).nunique() >= _LEAST_ROWS
        and rows.isin(whole).all()
    ]
    if len(parts) > 1:
        raise DataError(
            f"{largest!r} has all the rows of {listing(parts, most=3)}, so they would count twice. "
            f"Give that file alone, or leave it out with "
            f"{selection.phrase({column: {'not': [largest]}})}."
        )


def _require_one_encoding(tables: Mapping[str, Table]) -> None:
    """A wrong guess at one file's encoding would make new labels of the usual ones."""
    if not any(table.encoding for table in tables.values()):
        return
    accented = defaultdict(set)
    for table in tables.values():
        for column in (x for name, x in table.frame.items() if table.wanted.found_in([name])):
            accented[table.encoding or "Unicode"] |= {
                x for x in map(str, column.unique()) if not x.isascii()
            }
    everywhere = (
        set.intersection(*filter(None, accented.values())) if any(accented.values()) else set()
    )
    own = {
        encoding: min(labels - everywhere)
        for encoding, labels in accented.items()
        if labels - everywhere
    }
    if len(own) > 1:
        shown = listing(
            (f"{label!r} as {encoding}" for encoding, label in own.items()), quoted=False
        )
        raise DataError(
            f"The files seem to differ in their encoding, and give {shown}. Name the one that they "
            "share with `encoding`, such as encoding='cp1252', or save them all as UTF-8."
        )
