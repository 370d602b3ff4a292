"""From files or a table to the rows and columns that the caller asked for."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.arguments import checked, fold_name, names
from jaxbeh.data import cells, folders, labels, marks, numbers, rows, selection, values
from jaxbeh.data.headers import name_columns
from jaxbeh.data.table import Table
from jaxbeh.data.times import in_seconds
from jaxbeh.data.wanted import Options, Wanted
from jaxbeh.errors import DataError


class OtherTable(Protocol):
    """A table of polars or Arrow."""

    def to_pandas(self) -> pd.DataFrame: ...


Source = pd.DataFrame | OtherTable | str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_ID = re.compile(r"(^|_)(id|sub|subj|subject|participant|item)($|_)")
_DEFAULTS = Options()


@checked
def read(
    source: Source,
    *,
    rt: str | None = None,
    columns: str | Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    rt_unit: str | None = None,
    names: Sequence[str] | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
    recode: Mapping[str, Mapping[Any, Any]] | None = None,
    negative_rt: Literal["signed", "missing", "early"] | None = None,
) -> pd.DataFrame:
    """Read trials as `jb.fit` would.

    Parameters
    ----------
    source
        A file, a folder or a list of files; or a table of pandas, polars or Arrow, which is left
        unchanged. Several files get a column `file`.
    rt
        The column of response times. It comes back in seconds, NaN where there was no response.
    columns
        Other columns that must exist. They, and `rt`, come back under this spelling.
    where
        Maps a column to the value, or list of values, of the rows to keep; or to `{"not": ...}`,
        with those of the rows to leave out. None stands for an empty cell.
    rt_unit
        `"s"` or `"ms"`. By default the median decides.
    names
        The columns' names, in order, for files with no header.
    encoding
        Of text files, such as `"shift_jis"`. By default it is detected.
    decimal
        The decimal mark, for numbers such as `1,250`. The other mark then separates thousands.
    recode
        Changes to each column's values, such as `{"rt": {9999: None}, "id": {"007": "7"}}`. The
        column's other labels are then taken exactly as they are spelt.
    negative_rt
        What a negative time means. `"signed"`: its sign is the response, which goes to a new
        column `positive`. `"missing"`: no response. `"early"`: a response before the stimulus.

    Returns
    -------
    Every column of the rows kept. `attrs["notes"]` states the unit and counts the other rows.
    """
    options = Options(where, rt_unit, names, encoding, decimal, recode, negative_rt)
    columns = name_list(columns)
    ids = [name for name in columns if _ID.search(fold_name(name))]
    table = read_table(source, options, rt=rt, columns=columns, label_columns=ids)
    frame = table.frame.reset_index(drop=True) if paths(source) else table.frame
    frame.attrs["notes"] = list(table.notes)
    return frame


name_list = names  # For `read` and `jb.fit`, whose argument `names` hides it.


def paths(source: Any) -> list[Path]:
    """The files and folders that a source names: none, if it is a table."""
    listed = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(listed, list | tuple) and all(isinstance(x, str | os.PathLike) for x in listed):
        return [path for x in listed for path in _matches(Path(x).expanduser())]
    return []


def _matches(path: Path) -> list[Path]:
    """Neither Python nor a Windows shell expands `data/*.csv` for the user."""
    pattern = "*" in str(path) and not path.exists()
    found = Path(path.anchor).glob(str(path.relative_to(path.anchor))) if pattern else ()
    return sorted(found) or [path]


def read_table(
    source: Source,
    options: Options = _DEFAULTS,
    *,
    rt: str | None = None,
    outcomes: Sequence[str] = (),
    columns: Sequence[str] = (),
    label_columns: Sequence[str] = (),
    other_times: Sequence[str] = (),
    optional: Sequence[str] = (),
    sequences: Sequence[str] | None = None,
    is_design: bool = False,
    errors_may_be_timeouts: bool = False,
) -> Table:
    """`read`, with the rows' origins.

    Parameters
    ----------
    outcomes
        Those of the columns that the model explains.
    label_columns
        Columns of labels, in which `1.10` stays apart from `1.1`.
    other_times
        Columns in the unit of `rt`.
    optional
        Those of the columns that are added, empty, if they are absent.
    sequences
        Asks for each row's place among those with the same labels in these columns.
    is_design
        Every row of a table is then a trial to simulate, whatever it holds.
    errors_may_be_timeouts
        For a model of accuracy with a deadline, whose unanswered trials may be scored as wrong.
    """
    times = names([*names(rt), *other_times])
    used = names([*columns, *label_columns])
    if options.negative_rt == "signed":
        optional = [*optional, *{"positive"}.intersection(used)]
    asked = names([*times, *used, *(options.where or ()), *(options.recode or ())])
    wanted = Wanted(asked, rt, tuple(outcomes), options, is_design)
    files = paths(source)
    table = folders.read_paths(files, wanted, optional) if files else _from_table(source, wanted)
    for name in optional:
        if fold_name(name) not in map(fold_name, table.frame):
            table = table.assign(name, pd.Series(None, table.frame.index, object))
    table = replace(table, frame=name_columns(table.frame, asked), wanted=wanted)
    for name in names([*times, *wanted.where, *wanted.recode]):
        table = table.assign(name, labels.uncoded(table.frame[name]))
    for name in names([*used, *wanted.where]):
        table = table.assign(name, values.unlisted(table.frame[name]))
    for name in wanted.recode:
        table = values.recoded(table, name)
    table = _selected(table, sequences)
    table = values.without_blank_spaces(table, list(table.frame.columns) if files else used)
    if files:
        table = _typed(table, times, used, label_columns)
    for name in used:
        if not (table.origins and name == table.frame.columns[0]):  # The files' names.
            table = labels.tidy(table, name)
        if name not in label_columns:
            numbers.require_plain_marks(table, name)
    if rt:
        table = in_seconds(table, rt, other_times, errors_may_be_timeouts)
    return replace(table, as_read=table, kept=np.arange(len(table.frame)))


def _from_table(source: Any, wanted: Wanted) -> Table:
    frame = _as_pandas(source)
    if len(frame) == 0:
        raise DataError("The DataFrame has no rows.")
    cells.require_size("The DataFrame", *frame.shape)
    if header := wanted.options.names:
        if list(frame) != list(range(len(header))):
            raise DataError(f"`names` is for data with no header and {len(header)} columns.")
        frame = frame.set_axis(list(header), axis=1)
    in_index = [x for x in frame.index.names if x and wanted.found_in([x]) and x not in frame]
    frame = frame.reset_index(in_index) if in_index else frame
    table = Table(cells.hashable(frame), wanted=wanted)
    if wanted.is_design:
        return table
    if wanted.responses:
        table = rows.without_empty_rows(table)
    return rows.without_headers_and_totals(table, "The DataFrame")


def _as_pandas(source: Any) -> pd.DataFrame:
    if type(source).__module__.startswith("polars") and hasattr(source, "lazy"):
        # Its own `to_pandas` needs pyarrow.
        source = pd.DataFrame(
            {
                x.name: pd.Categorical(x.to_numpy(), x.dtype.categories.to_list())
                if type(x.dtype).__name__ == "Enum"
                else x.to_numpy()
                for x in source.lazy().collect()
            }
        )
    frame = source.to_pandas() if hasattr(source, "to_pandas") else source
    if not isinstance(frame, pd.DataFrame):
        given = "an empty list" if isinstance(source, list) and not source else type(source)
        raise DataError(
            "Expected a file, a folder, a list of files, or a table of pandas, polars or Arrow, "
            f"not {given}."
        )
    return frame


def _selected(table: Table, sequences: Sequence[str] | None) -> Table:
    whole = table
    table = replace(table, places=np.arange(len(table.frame)))
    for column in table.wanted.where:
        table = selection.select(table, column)
    places = None if sequences is None else _places(whole, table.places, sequences)
    return replace(table, places=places)


def _places(whole: Table, kept: Any, sequences: Sequence[str]) -> Int[np.ndarray, " kept"]:
    """A trial that `where` left out makes a gap in its sequence, but another screen does not."""
    size = len(whole.frame)
    counts = ~marks.labelled(whole.frame) if len(kept) < size else np.ones(size, bool)
    counts[kept] = True
    keys = [labels.folded_codes(whole.frame[name]) for name in sequences]
    steps = pd.Series(counts)
    return (steps.groupby(keys).cumsum() if keys else steps.cumsum()).to_numpy()[kept] - 1


def _typed(
    table: Table, times: Sequence[str], used: Sequence[str], label_columns: Sequence[str]
) -> Table:
    for name in used:
        values.require_plain_gaps(table, name)
    for name in table.frame.columns.difference(list(times)):
        table = table.assign(name, values.typed(table, name, is_label=name in label_columns))
    return table
