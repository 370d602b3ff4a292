"""From what a file holds to a table: its header, its size, and which of several tables is meant."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jaxbeh.arguments import fold_name
from jaxbeh.data import rows, selection
from jaxbeh.data.headers import no_column
from jaxbeh.data.numbers import GAPS
from jaxbeh.data.table import Table, stack
from jaxbeh.data.wanted import Wanted
from jaxbeh.errors import DataError, count, listing

HEADER_WITHIN = 100  # Rows.
LIMITS = {"rows": 50_000_000, "columns": 20_000, "cells": 500_000_000}
SHEET = "sheet"
# Why a file gives no trials.
NO_ROWS = "with no rows"
NO_HEADER = "with no header"
NO_TABLE = "with no table"
NO_COLUMNS = "with none of the columns"
ROW_PER_CONDITION = "with a row per condition"
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")


class FileError(DataError):
    """A file that gives no trials. A `reason` is one for which a folder may pass over it."""

    def __init__(self, message: str, reason: str = "", header: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.reason = reason
        self.header = header


def require_size(what: Any, rows: int, columns: int) -> None:
    for noun, size in {"rows": rows, "columns": columns, "cells": rows * columns}.items():
        if size > LIMITS[noun]:
            raise DataError(
                f"{what} has {size:,} {noun}, and the limit is {LIMITS[noun]:,}. Fit the data in "
                "parts, or save only the rows and columns that you need."
            )


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_filled(column: pd.Series) -> Bool[np.ndarray, " rows"]:
    """Of a column of a file's texts, or of the numbers that they plainly are."""
    if column.dtype == object:
        return column.to_numpy() != ""
    return (column.notna() if pd.api.types.is_numeric_dtype(column) else column != "").to_numpy()


def header_score(fields: Sequence[str], wanted: Wanted) -> tuple[int, int]:
    """How many of the wanted columns, and how many different words, a row has."""
    words = {field for field in fields if field.strip() and not is_number(field)}
    # R and pandas leave the column of row names without a name.
    unnamed_first = len(words) == len(fields) - 1 > 0 and not fields[0]
    return wanted.found_in(fields), len(words) + unnamed_first


def require_header(
    what: Any, header: Sequence[str], below: Sequence[Sequence[str]], wanted: Wanted
) -> None:
    """Refuse a header that is really a trial, or that is not that of the trials."""
    is_complete = wanted.columns and wanted.found_in(header) == len(wanted.folded)
    if not is_complete and _is_a_trial(header, below, surely=not wanted.columns):
        raise FileError(
            f"{what} has no header: it starts with {listing(header)}. Name its "
            f"{count(len(header), 'column')} in order with `names` (--names a,b,c).",
            NO_HEADER,
            header,
        )
    require_columns(what, header, wanted)
    spills = any(name.endswith("_raw") and not after for name, after in pairwise(header))
    if spills and "order" in header:
        raise FileError(
            f"{what} is PsychoPy's summary, with a row per condition and its repeats side by side. "
            "Use the CSV file with a row per trial that PsychoPy saved beside it.",
            ROW_PER_CONDITION,
            header,
        )


def _is_a_trial(header: Sequence[str], below: Sequence[Sequence[str]], *, surely: bool) -> bool:
    """Whether it has numbers wherever the rows below do. It is sure if its words recur too."""
    columns = [{row[i] for row in below if i < len(row)} - GAPS for i in range(len(header))]
    pairs = [(name, cells) for name, cells in zip(header, columns, strict=True) if name not in GAPS]
    over_numbers = [name for name, cells in pairs if cells and all(map(is_number, cells))]
    recurs = [name in cells for name, cells in pairs if not is_number(name)]
    looks_so = bool(over_numbers) and all(map(is_number, over_numbers))
    return looks_so and (not surely or any(recurs) or not recurs)


def require_columns(what: Any, header: Sequence[str], wanted: Wanted) -> None:
    if not any(header):
        raise FileError(f"{what} is empty.", NO_ROWS)
    if wanted.columns and not wanted.found_in(header):
        message = no_column(wanted.columns[0], filter(None, header))
        raise FileError(message, NO_COLUMNS, header)


def find_header(grid: Sequence[Sequence[str]], wanted: Wanted) -> tuple[int, Sequence[str]]:
    """How many rows precede the trials, and the columns' names."""
    if wanted.options.names:
        return 0, wanted.options.names
    scores = [header_score(row, wanted) for row in grid[:HEADER_WITHIN]]
    place = scores.index(max(scores))
    return place + 1, grid[place]


def from_grid(grid: Sequence[Sequence[str]], what: Any, wanted: Wanted) -> Table:
    """From rows of text, such as a sheet's."""
    above, header = find_header(grid, wanted)
    require_header(what, header, grid[above : above + HEADER_WITHIN], wanted)
    cells = pd.DataFrame(grid[above:], index=range(above + 1, len(grid) + 1), dtype=object)
    return under_header(Table(cells, wanted=wanted), header, above, what)


def under_header(grid: Table, header: Sequence[str], above: int, what: Any) -> Table:
    """`grid` has the texts of the trials, which start after the first `above` rows of the file."""
    cells, names = grid.frame, grid.wanted.options.names
    if not any(is_filled(column).any() for _, column in cells.items()):
        raise FileError(f"{what} has a header but no rows.", NO_ROWS)
    spilled = np.zeros(len(cells), dtype=bool)
    for i in cells.columns[len(header) :]:
        spilled |= is_filled(cells[i])
    if names and (spilled.any() or cells.shape[1] < len(header)):
        raise DataError(f"{what} does not have the {count(len(header), 'column')} of `names`.")
    if spilled.any():
        raise DataError(
            f"{what} has more values than its header has names in {grid.rows(spilled)}. "
            "A decimal comma or a label with a separator in it does this, unless it is quoted; so "
            "does joining files with different columns."
        )
    used = [i for i, name in enumerate(header) if name.strip() or is_filled(cells[i]).any()]
    labels = [header[i].strip() or f"column {i + 1}" for i in used]
    table = replace(grid, frame=cells.reindex(columns=used).set_axis(labels, axis=1))
    titles = above if names else above - 1
    if titles:
        table = table.note(
            f"Skipped {count(titles, 'line')} above the {'trials' if names else 'header'}."
        )
    return rows.without_headers_and_totals(rows.without_empty_rows(table), what)


def from_frame(frame: pd.DataFrame, what: Any, wanted: Wanted) -> Table:
    """From a format that names its columns. Rows count from 1."""
    frame = frame.rename(columns=str).set_axis(range(1, len(frame) + 1))
    require_columns(what, list(frame.columns), wanted)
    require_size(what, *frame.shape)
    if frame.empty:
        raise FileError(f"{what} has a header but no rows.", NO_ROWS)
    table = Table(hashable(frame), wanted=wanted)
    return rows.without_headers_and_totals(rows.without_empty_rows(table), what)


def hashable(frame: pd.DataFrame) -> pd.DataFrame:
    """A list in a cell cannot be compared or saved, so it becomes its text."""

    def convert(cell: Any) -> Any:
        if pd.api.types.is_hashable(cell):
            return cell
        return str(cell.tolist() if isinstance(cell, np.ndarray) else cell)

    frame = frame.copy(deep=False)
    for i, (_, column) in enumerate(frame.items()):
        if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed"):
            frame.isetitem(i, column.map(convert).array)
    return frame


def choose(
    headers: Mapping[str, Sequence[str]], read: Callable[[str], Table], what: Any, wanted: Wanted
) -> Table:
    """Of a file's sheets or variables, the one with the wanted columns; or all, as `SHEET`."""
    if not headers:
        raise FileError(f"{what} holds no table.", NO_TABLE)
    scores = {name: wanted.found_in(header) for name, header in headers.items()}
    best = max(headers, key=lambda name: (scores[name], len(headers[name])))
    chosen = [name for name, score in scores.items() if score == scores[best] > 0] or [best]
    columns = set(map(fold_name, headers[best]))
    alike = [
        name
        for name, x in headers.items()
        if len(columns.intersection(map(fold_name, x))) > max(len(columns), len(x)) / 2
    ]
    if wanted.columns:
        chosen += [name for name in alike if name not in chosen]
    if SHEET in wanted.folded and SHEET not in map(fold_name, headers[best]):
        excluded = [name for name in headers if selection.excludes(wanted, {SHEET: name})]
        useful = [x for x in headers if scores[x] or x in alike or wanted.folded == {SHEET}]
        chosen = [name for name in useful if name not in excluded] or chosen
        if lacking := [name for name in chosen if scores[name] < scores[best]]:
            raise DataError(
                f"In {what}, {best!r} has a column that is not in {listing(lacking)}. Rename it "
                f"there, or leave that out with {selection.leaving_out(wanted, SHEET, lacking)}."
            )
        table = stack({name: read(name) for name in chosen}, SHEET)
        table = replace(table, wanted=wanted, passed_over=tuple(excluded))
    elif len(chosen) > 1:
        raise DataError(
            f"The sheets {listing(chosen)} of {what} have much the same columns. Choose, as "
            f"with {selection.phrase({SHEET: [best]})}; or, to fit them all, name the column "
            f"{SHEET!r} in `by` or `subject`."
        )
    else:
        table = read(best)
    others = [name for name in headers if name not in chosen]
    said = f"Read the sheet {listing(chosen)}, and not {listing(others, most=50)}."
    return table.note(said) if others else table
