"""Several files as one table. Each is read, named in the notes, or asked about."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from jaxbeh.arguments import fold_name
from jaxbeh.data import cells, copies, files, numbers, selection, walking
from jaxbeh.data.headers import name_columns
from jaxbeh.data.table import Table, stack
from jaxbeh.data.wanted import Wanted
from jaxbeh.errors import DataError, count, listing

_LABELS = ("file", "source_file", *walking.ENTITIES)  # Columns that come from a file's name.
MOST_FILES = 100_000
_MOST_NAMED = 50

LeaveOut = Callable[[list[str]], str]  # A sentence on how to leave out the files of these names.


@dataclass
class _File:
    path: Path
    folder: Path | None  # The one that the user gave, or None for a file that the user named.
    skipped: str | None = None  # Why it is not in the table.
    name: str = ""
    table: Table | None = None
    error: DataError | None = None

    @property
    def header(self) -> set[str]:
        return {fold_name(name) for name in self.columns if name}

    @property
    def columns(self) -> Sequence[str]:
        return list(self.table.frame.columns) if self.table else getattr(self.error, "header", ())

    @property
    def failure(self) -> str:
        """The `reason` of its `FileError`."""
        return getattr(self.error, "reason", "")

    @property
    def has_usual_suffix(self) -> bool:
        return files.suffix(self.path) in files.SUFFIXES

    @property
    def shown(self) -> str:
        return self.path.relative_to(self.folder).as_posix() if self.folder else self.name


def read_paths(given: Sequence[Path], wanted: Wanted, optional: Sequence[str]) -> Table:
    """Files that were named must all hold trials. A folder may hold other things too."""
    is_one_file = len(given) == 1 and not given[0].is_dir()
    if is_one_file and wanted.folded.isdisjoint(_LABELS):
        return files.read_file(given[0], wanted, is_alone=True)
    entries = _listed(given)
    inside = [name for name in wanted.columns if fold_name(name) not in _LABELS]
    for entry in entries:
        _open(entry, wanted if inside else replace(wanted, columns=()))
    _name(entries)
    column = _column_of_names(entries)
    passed_over = _exclude(entries, wanted)
    needed = {fold_name(name) for name in inside if name not in optional}
    _pass_over_other_things([x for x in entries if not x.skipped], needed)
    chosen = [x for x in entries if not x.skipped]
    if not chosen:
        raise DataError(_on_no_trials(given, entries))

    def leave_out(names: list[str]) -> str:
        if len(names) > _MOST_NAMED:
            return " Or name only the files to read, as in data/*.csv."
        return f" Or leave that out with {selection.leaving_out(wanted, column, names)}."

    _require_whole(chosen, entries, wanted, leave_out)
    _pass_over_copies(chosen, leave_out)
    tables = {x.name: _spelt(x.table, x.path) for x in chosen if x.table and not x.skipped}
    notes = copies.check(tables, {x.name for x in chosen if not x.folder}, leave_out)
    table = stack(tables, column)
    table = replace(table, passed_over=(*table.passed_over, *passed_over))
    if is_one_file:
        return table
    read = f"Read {count(len(tables), 'file')} ({listing(tables, most=3)}) as one table."
    notes = [f"{read} The column {column!r} names each row's file.", *_on_skipped(entries), *notes]
    return replace(table, notes=(*notes, *table.notes))


def _listed(given: Sequence[Path]) -> list[_File]:
    """Each file once, however often it is named or linked."""
    entries: dict[Path, _File] = {}
    seen = {path.resolve() for path in given}
    for path in given:
        if not path.is_dir():
            entries[path.resolve()] = _File(path, None)
            continue
        for inner, reason in walking.walk(path, seen):
            first = entries.setdefault(inner.resolve(), _File(inner, path, reason))
            if first.path != inner and first.folder:
                # Under a key that no file has, since its target's is taken.
                entries[inner.absolute() / "link"] = _File(inner, path, "linking to another")
            if len(entries) > MOST_FILES:
                raise DataError(f"There are too many files: the limit is {MOST_FILES:,}.")
    for entry in entries.values():
        is_known = entry.has_usual_suffix or files.suffix(entry.path) in files.CLOSED
        is_known |= not entry.path.exists()  # As a link to a drive that is not there.
        if entry.folder and not entry.skipped and not is_known and not files.is_text(entry.path):
            entry.skipped = cells.NO_TABLE
    opened = [x.path for x in entries.values() if not x.skipped and x.path.exists()]
    files.require_bytes("The data", sum(path.stat().st_size for path in opened))
    return list(entries.values())


def _open(entry: _File, wanted: Wanted) -> None:
    try:
        entry.table = None if entry.skipped else files.read_file(entry.path, wanted)
    except DataError as error:
        entry.error = error.with_traceback(None)


def _name(entries: Sequence[_File]) -> None:
    """By each file's own name, with its folders if two tables have the same."""
    tables = [x.path for x in entries if x.table or (x.has_usual_suffix and not x.skipped)]
    if len({path.name for path in tables}) == len(tables):
        for entry in entries:
            entry.name = entry.path.name
        return
    root = os.path.commonpath([os.path.normpath(path.absolute()) for path in tables])
    for entry in entries:
        entry.name = Path(os.path.relpath(entry.path, root)).as_posix()


def _column_of_names(entries: Sequence[_File]) -> str:
    """`file`, unless the data have their own. If only a few tables do, theirs gives way."""
    tables = [x for x in entries if x.table]
    owners = [x for x in tables if "file" in x.header]
    if 2 * len(owners) > len(tables):
        return "source_file"
    for entry in owners:
        if entry.table:
            frame = entry.table.frame.rename(
                columns=lambda x: f"{x}." if fold_name(x) == "file" else x
            )
            entry.table = replace(entry.table, frame=frame)
    return "file"


def _exclude(entries: Sequence[_File], wanted: Wanted) -> list[str]:
    """A file that `where` leaves out by its name need not be sound. Returns those files' labels."""
    excluded = []
    for entry in entries:
        known = {"file": entry.name, "source_file": entry.name, **walking.entities(entry.path)}
        header = entry.header
        labels = {key: label for key, label in known.items() if key not in header}
        if not entry.skipped and (reason := selection.excludes(wanted, labels)):
            excluded.append((entry, reason, labels.values()))
    # If none would be left, the message about the rows says what there is to choose from.
    if sum(bool(x.table) for x, _, _ in excluded) == sum(bool(x.table) for x in entries):
        return []
    for entry, reason, _ in excluded:
        entry.skipped = reason
    return [label for _, _, labels in excluded for label in labels]


def _pass_over_other_things(entries: Sequence[_File], needed: set[str]) -> None:
    """Skip a file only if its content is unlike that of the files that surely hold trials."""
    sure = _surely_trials(entries, needed)
    columns = set().union(*(x.header for x in sure))
    widths = {len(x.columns) for x in sure}
    suffixes = {files.suffix(x.path) for x in sure}
    sure_paths = {x.path for x in sure}
    patterns = set(map(_pattern, sure_paths))
    for entry in entries:
        header = entry.header
        kind = files.suffix(entry.path)
        is_alike = len(header & columns) > max(1, min(len(header), len(columns)) / 2)
        is_alike |= _pattern(entry.path) in patterns
        if entry.failure == cells.NO_ROWS and len(entries) > 1:
            entry.skipped = entry.failure
        elif entry.path in sure_paths or not entry.folder or is_alike or not entry.path.exists():
            continue
        elif entry.failure == cells.NO_HEADER:
            entry.skipped = None if len(entry.columns) in widths else entry.failure
        elif entry.failure == cells.NO_TABLE:
            entry.skipped = None if kind in suffixes - {".txt"} else entry.failure
        elif header and entry.failure != cells.ROW_PER_CONDITION:
            entry.skipped = None if _may_be_a_person(entry, needed) else "with other columns"
        elif kind not in (*files.SUFFIXES, *files.CLOSED, *suffixes):
            entry.skipped = entry.failure or cells.NO_TABLE


def _pattern(path: Path) -> str:
    """`s1.csv` and `s20.csv` have the same."""
    return re.sub(r"\d+", "0", path.name)


def _surely_trials(entries: Sequence[_File], needed: set[str]) -> list[_File]:
    """Those with every needed column; or else those with the commonest header."""
    tables = [x for x in entries if x.table and not _has_words_for_times(x.table)]
    if needed and (complete := [x for x in tables if needed <= x.header]):
        return complete
    alike = defaultdict(list)
    for entry in [x for x in tables if x.has_usual_suffix] or tables:
        alike[frozenset(entry.header)].append(entry)
    return max(alike.values(), key=lambda same: (len(same), same[0].table.frame.size), default=[])


def _may_be_a_person(entry: _File, needed: set[str]) -> bool:
    """Whether it has every needed column, or is a table that starts with some of them."""
    if entry.table is None:
        return bool(needed) and needed <= entry.header
    has_some = not needed.isdisjoint(entry.header) and not _has_words_for_times(entry.table)
    return has_some and entry.has_usual_suffix and entry.table.frame.index[0] <= 2


def _has_words_for_times(table: Table) -> bool:
    """As a README or a codebook has, under a line that names the column."""
    rt = table.wanted.rt
    for name, column in table.frame.items():
        if rt and fold_name(name) == fold_name(rt) and len(column) < 1000:
            times, problems = numbers.parse(column)
            return bool(np.isnan(times).all() and (problems == "text").any())
    return False


def _on_no_trials(given: Sequence[Path], entries: Sequence[_File]) -> str:
    said = f"No file in {listing(map(str, given))} holds trials."
    failed = sorted((x for x in entries if x.error), key=lambda x: not x.has_usual_suffix)
    if failed:
        return f"{said} In {failed[0].name}: {failed[0].error}"
    return " ".join([said, *_on_skipped(entries)])


def _require_whole(
    chosen: Sequence[_File], entries: Sequence[_File], wanted: Wanted, leave_out: LeaveOut
) -> None:
    """A file that cannot be read, or lacks a column, may be a person about to be lost."""
    stems = {_stem(x.path) for x in chosen if x.table}
    stems |= {_stem(x.path) for x in entries if x.skipped == cells.NO_ROWS}
    for entry in chosen:
        is_text = files.suffix(entry.path) in (".csv", ".tsv")
        if entry.error and entry.folder and not is_text and _stem(entry.path) in stems:
            entry.skipped = "that cannot be read, beside another of that name"
        elif entry.error and entry.failure != cells.NO_COLUMNS:
            place = "" if str(entry.path) in str(entry.error) else f"In {entry.path}: "
            remedy = leave_out([entry.name]) if entry.folder else ""
            raise DataError(f"{place}{entry.error}{remedy}")
    read = [x for x in chosen if not x.skipped]
    if not any(x.table for x in read):
        raise DataError(f"In {read[0].path}: {read[0].error}")
    for name in wanted.columns:
        key = fold_name(name)
        without = [x for x in read if key not in x.header and key not in walking.entities(x.path)]
        if 0 < len(without) < len(read):
            raise DataError(
                f"There is no column {name!r} in {listing(x.name for x in without)}, though the "
                f"other files have one. Rename it there.{leave_out([x.name for x in without])}"
            )


def _stem(path: Path) -> Path:
    """A suffix of digits, as in exp.003, is part of the name."""
    path = files.unpacked(path)
    return path if path.suffix[1:].isdigit() else path.with_suffix("")


def _pass_over_copies(chosen: Sequence[_File], leave_out: LeaveOut) -> None:
    """A second form of a file, or a subfolder beside the trials, is a copy or else a question."""
    tables = {x.path: x.table for x in chosen if x.table}
    trials = cache(lambda path: copies.trials(tables[path]))
    found = [x for x in chosen if x.table and x.folder]
    holders = {x.path.parent for x in found if not walking.entities(x.path)}
    deeper = {x.path: x for x in found if not holders.isdisjoint(_folders_above(x))}
    known = {trials(path) for path in tables if path not in deeper} if deeper else set()
    if new := [x for x in deeper.values() if trials(x.path) not in known]:
        raise DataError(
            f"{new[0].folder} has trials of its own, and more in subfolders: "
            f"{listing(x.shown for x in new)}. To read those too, name each subfolder beside it."
            + leave_out([x.name for x in new])
        )
    firsts: dict[Path, _File] = {}
    for entry in sorted(found, key=_preference):
        first = firsts.setdefault(_stem(entry.path), entry)
        is_copy = first is not entry and trials(first.path) == trials(entry.path)
        if is_copy or entry.path in deeper:
            entry.skipped = "with the same trials as another"
        elif first is not entry:
            raise DataError(
                f"{first.name!r} and {entry.name!r} have one name, but different trials. If both "
                f"count, name them beside their folder.{leave_out([entry.name])}"
            )


def _preference(entry: _File) -> int:
    """Its suffix's place in `files.SUFFIXES`. An unusual one comes last."""
    kind = files.suffix(entry.path)
    return files.SUFFIXES.index(kind) if kind in files.SUFFIXES else len(files.SUFFIXES)


def _folders_above(entry: _File) -> list[Path]:
    """Those above its own, up to the one that the user gave."""
    return [x for x in entry.path.parent.parents if entry.folder and x.is_relative_to(entry.folder)]


def _spelt(table: Table, path: Path) -> Table:
    """With the columns of its name in BIDS, and the caller's spelling of those that are wanted."""
    for key, value in walking.entities(path).items():
        if key not in map(fold_name, table.frame):
            table = table.assign(key, pd.Series(value, table.frame.index, object))
    own = set(map(fold_name, table.frame))
    present = [name for name in table.wanted.columns if fold_name(name) in own]
    return replace(table, frame=name_columns(table.frame, present))


def _on_skipped(entries: Iterable[_File]) -> list[str]:
    skipped = defaultdict(list)
    for entry in entries:
        if entry.skipped:
            skipped[entry.skipped].append(repr(entry.shown))
    notes = []
    for why, shown in skipped.items():
        named = listing(shown, most=_MOST_NAMED, quoted=False)
        notes.append(f"Skipped {count(len(shown), 'file')} {why}: {named}.")
    return notes
