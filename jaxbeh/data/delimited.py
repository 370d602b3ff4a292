"""CSV and its kin. The wanted column names fix the header row and the separator."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbeh.data import cells, compact, labels, rows
from jaxbeh.data.numbers import factorized
from jaxbeh.data.table import Table
from jaxbeh.data.wanted import Wanted
from jaxbeh.errors import DataError, count

_SEPARATORS = ",\t;| "
_SPARE_COLUMNS = 4  # Room for separators that trail the last value of a row.
_LONGEST_HEADER = 1_000_000
_HEAD = re.compile(rf"(?:.*\n?){{{cells.HEADER_WITHIN}}}")
_COUNTERS = re.compile(r"trial|index|row|num|^[nx#]$", re.IGNORECASE)


class TextLayout(NamedTuple):
    above: int  # Lines before the first trial, the header among them.
    separator: str
    header: Sequence[str]


def read_delimited(text: str, path: Path, wanted: Wanted, *, is_alone: bool) -> Table:
    """Read every cell as stripped text. Rows are numbered as a spreadsheet shows them.

    A long file that is joined to no other gets `compact` columns.
    """
    head = next(_HEAD.finditer(text, 0, 10 * _LONGEST_HEADER))[0]
    lines = head.split("\n")[: cells.HEADER_WITHIN]
    names = wanted.options.names
    layout = _fit_names(lines, names, path) if names else _find_header(lines, wanted)
    below = [_fields(line, layout.separator) for line in lines[layout.above :]]
    cells.require_header(path, layout.header, below, wanted)
    try:
        return _table(text, lines, layout, path, wanted, is_alone)
    except cells.FileError:
        raise
    except DataError as error:
        raise cells.FileError(str(error), header=layout.header) from error


def _table(
    text: str, lines: Sequence[str], layout: TextLayout, path: Path, wanted: Wanted, is_alone: bool
) -> Table:
    above, separator, header = layout
    first_lines = lines[max(above - 1, 0) : above + 1]
    width = max(len(header), *(len(_fields(line, separator)) for line in first_lines))
    line_ends = text.count("\n")
    cells.require_size(path, line_ends - above, width)
    body = text[sum(map(len, lines[:above])) + above :].encode()
    # Elsewhere, a lone space between separators may be the space bar.
    padded = re.compile(rf"[{separator}] +[^ {separator}]")
    is_padded = any(padded.search(re.sub('"[^"]*"', "x", line)) for line in first_lines)
    has_comments = above and first_lines[0].startswith("# ") and not header[0].startswith("#")
    read = partial(_grid, body, layout, width, is_padded, path)
    if is_alone and line_ends >= compact.LEAST_ROWS:
        fits_header = len(_fields(first_lines[-1], separator)) == len(header) == width
        is_regular = fits_header and separator != " " and not has_comments
        may_be_numbers = is_regular and wanted.options.decimal != ","
        grid = compact.grid(read, body, separator, header if may_be_numbers else (), wanted)
    else:
        grid = read(dtype=object, na_filter=False)
    grid = grid.set_axis(range(above + 1, above + 1 + len(grid)))
    # A quotation mark that is only text, as in a sentence read word by word, swallows rows.
    if len(grid) < line_ends - above:
        _require_own_rows(grid, separator, len(header), path)
    columns = {i: _stripped(column) for i, column in grid.items()}
    table = Table(pd.DataFrame(columns, copy=False), wanted=wanted)
    if rows.has_only_responses(header, wanted):
        table = _without_blank_lines(table, body.split(b"\n"))
    if has_comments:
        table = table.drop(table.frame[0].str.match("#( |$)").to_numpy(bool), "of comments")
    is_quoted = all(line.startswith('"') for line in first_lines)
    if above and _has_row_names(table.frame, layout, lines, is_quoted):
        header = ["row name", *header]
    if separator == " ":
        _require_full_rows(table, len(header), path)
    return cells.under_header(table, header, above, path)


def _grid(
    body: bytes,
    layout: TextLayout,
    width: int,
    is_padded: bool,
    path: Path,
    zeros: Sequence[int] = (),
    **options: Any,
) -> pd.DataFrame:
    above, separator, _ = layout
    # One line of empty cells fixes the width for pandas, and each stands for a line above. It also
    # keeps pandas from making numbers of a categorical's labels.
    filler = separator.join("0" if i in zeros else '""' for i in range(width + _SPARE_COLUMNS))
    fillers = max(above, 1)
    try:
        grid = pd.read_csv(
            io.BytesIO(f"{filler}\n".encode() * fillers + body),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            skip_blank_lines=False,
            skipinitialspace=is_padded,
            **options,
        )
    except pd.errors.ParserError as error:
        place = re.search(r"(line|row) \d+", str(error))
        raise DataError(
            f"{path} has a row that does not fit its header{f' at {place[0]}' if place else ''}. "
            "Look there for a stray quote or separator."
        ) from error
    return grid.iloc[fillers:]


def _stripped(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return compact.stripped(column).set_axis(column.index)
    if column.dtype != object:
        return column
    codes, distinct = factorized(column)
    texts = labels.unpadded(distinct)
    if texts == distinct and codes.min(initial=0) >= 0:
        return column
    return pd.Series(np.array([*texts, ""], dtype=object)[codes], column.index, object)


def _without_blank_lines(table: Table, lines: Sequence[bytes]) -> Table:
    """Unlike a row of empty cells, a line with nothing on it is never a trial."""
    blank = np.array([not line for line in lines[: len(table.frame)]])
    if len(lines) - len(table.frame) not in (0, 1) or blank.all():
        return table
    return table.drop(blank, "with nothing in them")


def _require_own_rows(grid: pd.DataFrame, separator: str, width: int, path: Path) -> None:
    for i, (_, column) in enumerate(grid.iloc[:, :width].items()):
        for cell in () if pd.api.types.is_numeric_dtype(column) else column.unique():
            counts = [x.count(separator) for x in cell.split("\n")] if "\n" in cell else None
            if counts and counts == [width - 1 - i, *[width - 1] * (len(counts) - 2), i]:
                raise DataError(
                    f"{path} has a quotation mark in row {grid.index[column == cell][0]} that "
                    "runs on into the rows below. Remove such marks, or save the file from a "
                    "program that quotes them."
                )


def _require_full_rows(table: Table, width: int, path: Path) -> None:
    short = ((table.frame[0] != "") & (table.frame[width - 1] == "")).to_numpy()
    if short.any():
        raise DataError(
            f"{path} has too few values in {table.rows(short)}, and with spaces between "
            "them there is no telling which is missing. Write NA for it."
        )


def _fields(line: str, separator: str) -> list[str]:
    line = line[:_LONGEST_HEADER].strip(" ")
    if separator == " ":
        line = line.replace("\t", " ").strip()
    try:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # One field is longer than any name.
        return []
    return [field.strip() for field in fields]


def _find_header(lines: Sequence[str], wanted: Wanted) -> TextLayout:
    """The first line with the most wanted names, or failing that with the most words."""
    best, best_score = TextLayout(1, ",", ()), (-1, 0)
    for above in range(1, len(lines) + 1):
        for layout in _layouts(lines, above):
            score = cells.header_score(layout.header, wanted)
            is_tied = score == best_score and best.above == above and not _fits(lines, best)
            if score > best_score or (is_tied and _fits(lines, layout)):
                best, best_score = layout, score
        if best_score[0] == len(wanted.folded) > 1 and _fits(lines, best):
            break
    return best


def _layouts(lines: Sequence[str], above: int) -> Iterator[TextLayout]:
    """The ways in which one line could be the header."""
    line = lines[above - 1]
    # NumPy and fast-dm put the names in a comment, whose separator need not be that of the rows.
    is_comment = line.startswith("#") and line[1:2] not in ",;|"
    names = re.split(r"\s*[,;|]\s*|\s+", line[1:].strip()) if is_comment else []
    for separator in _SEPARATORS:
        if names and _fits(lines, comment := TextLayout(above, separator, names)):
            yield comment
        if separator not in line and separator not in ",\t":
            continue
        layout = TextLayout(above, separator, _fields(line, separator))
        is_spaced = set(line).isdisjoint(",\t;|") and _fits(lines, layout, spare=1)
        if separator != " " or is_spaced:
            yield layout


def _fits(lines: Sequence[str], layout: TextLayout, spare: int = 0) -> bool:
    """Whether most of the next lines have as many values as the header, or `spare` more."""
    below = [x for x in lines[layout.above : layout.above + 5] if x.strip()]
    below = [x for x in below if not x.startswith("# ")] or below
    excess = [len(_fields(line, layout.separator)) - len(layout.header) for line in below]
    return 2 * sum(0 <= more <= spare for more in excess) > len(excess)


def _fit_names(lines: Sequence[str], names: Sequence[str], path: Path) -> TextLayout:
    """With no header, the trials start at the first line that is no comment or lone title."""
    for above, line in enumerate(lines):
        numeric_cells = sum(map(cells.is_number, re.split(r"[\s,;|]+", line)))
        if not line.strip() or (line.startswith("#") and not numeric_cells):
            continue
        for separator in "\t;|, ":
            fields = _fields(line, separator)
            layout = TextLayout(above, separator, names)
            is_row = len(fields) >= min(len(names), 2) and not any(fields[len(names) :])
            if separator == " " or len(names) == 1:
                is_row &= len(_fields(line, " ")) == len(names)
            if is_row and _fits(lines, layout, spare=max(0, len(fields) - len(names))):
                return layout
        if numeric_cells > 1 and not line.startswith("# "):
            raise DataError(f"{path} does not have the {count(len(names), 'column')} of `names`.")
    message = f"{path} has no rows of {count(len(names), 'value')}, as `names` says."
    raise cells.FileError(message, cells.NO_TABLE)


def _has_row_names(
    grid: pd.DataFrame, layout: TextLayout, lines: Sequence[str], quoted: bool
) -> bool:
    """R's `write.table` puts one more value in every row than it has names in the header."""
    above, separator, header = layout
    if grid.empty or not cells.is_filled(grid[len(header)]).any():
        return False
    widths = {len(_fields(line, separator)) for line in lines[above:-1] if line}
    if not widths <= {len(header) + 1}:
        return False
    names = grid[0][grid[0] != ""].astype(object)
    if names.empty or not names.is_unique:
        return False
    counts_up = names.str.isdigit().all() and names.map(int).is_monotonic_increasing
    return quoted or bool(counts_up and separator != "," and not _COUNTERS.search(header[0]))
