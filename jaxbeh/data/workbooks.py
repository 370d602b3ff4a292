"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from functools import reduce
from pathlib import Path

import python_calamine as calamine

from jaxbeh.data import cells
from jaxbeh.data.labels import text
from jaxbeh.data.table import Table
from jaxbeh.data.wanted import Wanted
from jaxbeh.errors import DataError

_MOST_UNPACKED = 2 * 10**9
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')


def read_workbook(data: bytes, path: Path, wanted: Wanted) -> Table:
    try:
        _require_size(data, path)
        with calamine.CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            sheets = {
                about.name: _rows(book, about.name, merged=path.suffix.casefold() != ".ods")
                for about in book.sheets_metadata
                if about.typ == calamine.SheetTypeEnum.WorkSheet
            }
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise DataError(
            f"{path} cannot be opened as a workbook ({error}). If it is an archive, unpack it."
        ) from error
    sheets = {name: rows for name, rows in sheets.items() if rows}
    headers = {name: cells.find_header(rows, wanted)[1] for name, rows in sheets.items()}
    return cells.choose(
        headers, lambda name: cells.from_grid(sheets[name], path, wanted), path, wanted
    )


def _require_size(data: bytes, path: Path) -> None:
    """A sheet is unpacked as one rectangle, out to its farthest cell."""
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED:
            raise DataError(
                f"{path} unpacks to over {_MOST_UNPACKED / 1e9:g} GB, the limit. Save it as CSV."
            )
        for name in archive.namelist():
            with archive.open(name) as member:
                for letters, rows in _LAST_CELL.findall(member.read(4096)):
                    columns = reduce(lambda n, letter: 26 * n + letter - 64, letters, 0)
                    cells.require_size(f"A sheet of {path}", int(rows), columns)


def _rows(book: calamine.CalamineWorkbook, name: str, *, merged: bool) -> list[list[str]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=merged)
    rows = [list(map(text, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A label merged down several rows belongs to each.
    for (top, left), (bottom, _) in (sheet.merged_cell_ranges or ()) if merged else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows
