"""A table of trials that remembers where each row came from and what was done to it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jaxbeh.arguments import fold_name
from jaxbeh.data.groups import split
from jaxbeh.data.headers import name_columns
from jaxbeh.data.wanted import Wanted
from jaxbeh.errors import DataError, count, listing, quote

# Notes that say how rows were read, and the parts of one that counts rows left out.
ON_READING = re.compile(r"(Read|Left out|Skipped|Took|No usable trial|These data|In .*, read)\b")
LEFT_OUT = re.compile(r"Left out ([\d,]+) (rows?) (.*?) \((?:rows?|in) .*\)\.", re.DOTALL)


@dataclass(frozen=True)
class Table:
    """Rows, indexed by their row in the file or their label in the user's DataFrame."""

    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    places: Int[np.ndarray, " rows"] | None = None  # In a sequence, before any row was left out.
    # Of several files or sheets: the index counts on from one to the next, from these offsets.
    origins: tuple[tuple[int, str], ...] = ()
    wanted: Wanted = field(default_factory=Wanted)
    encoding: str | None = None  # Of a text file, if it had to be guessed.
    passed_over: tuple[str, ...] = ()  # The labels of files and sheets that `where` left out.
    # The table as it was read, and the positions in it of the rows that a model has kept since.
    as_read: "Table | None" = None
    kept: Int[np.ndarray, " rows"] | None = None

    def note(self, sentence: str) -> Self:
        return replace(self, notes=(*self.notes, sentence))

    def assign(self, column: str, values: Any) -> Self:
        frame = self.frame.copy(deep=False)
        frame[column] = values.set_axis(frame.index) if isinstance(values, pd.Series) else values
        return replace(self, frame=frame)

    def rows(self, mask: Bool[np.ndarray, " rows"]) -> str:
        """Name the rows where `mask` is true: `rows 3, 7 and 12`."""
        index = self.frame.index[mask]
        shown = [self._row(row) for row in index[:5]]
        if len(index) > 5:
            shown.append(f"{len(index) - 5:,} more")
        return f"row{'' if len(index) == 1 else 's'} {listing(shown, quoted=False)}"

    def _row(self, row: Any) -> str:
        if len(self.origins) < 2:
            return quote(row)
        offset, name = max(origin for origin in self.origins if origin[0] < row)
        return f"{row - offset} of {name}"

    def files(self) -> Int[np.ndarray, " rows"]:
        """Each row's file or sheet, as a position in `origins`."""
        if len(self.origins) < 2:
            return np.zeros(len(self.frame), dtype=int)
        return np.searchsorted([offset for offset, _ in self.origins], self.frame.index) - 1

    def only(self, rows: Any) -> Self:
        """Some rows, by mask or position."""
        places = None if self.places is None else self.places[rows]
        kept = None if self.kept is None else self.kept[rows]
        return replace(self, frame=self.frame.iloc[rows], places=places, kept=kept)

    def drop(self, mask: Bool[np.ndarray, " rows"], reason: str) -> Self:
        """Leave rows out and count them in the notes. `reason` follows "Left out 3 rows"."""
        if not mask.any():
            return self
        if mask.all():
            raise DataError(f"Nothing is left to use after leaving out the rows {reason}.")
        said = f"Left out {count(int(mask.sum()), 'row')} {reason} ({self.rows(mask)})."
        return self.only(~mask).note(said)

    def note_lost(self, labels: pd.DataFrame) -> Self:
        """Name the groups that were in these columns of `labels`, and have no row left."""
        if labels.columns.empty:
            return self
        everyone, left = split(labels, list(labels)), self.frame[labels.columns].drop_duplicates()
        gone = ~pd.MultiIndex.from_frame(everyone.keys).isin(pd.MultiIndex.from_frame(left))
        return self.note(f"No usable trial is left{everyone.phrase(gone)}.") if gone.any() else self

    def drop_gaps(self, columns: Iterable[str]) -> Self:
        table = self
        for column in columns:
            gaps = table.frame[column].isna().to_numpy()
            table = table.drop(gaps, f"with no value in {column!r}")
        return table


def stack(tables: Mapping[str, Table], column: str) -> Table:
    """Tables end to end, with their names in a new `column`."""
    frames, origins, offset, spellings = [], [], 0, {}
    for name, table in tables.items():
        frame = name_columns(table.frame, ())
        folded = [fold_name(own) for own in frame]
        aligned = [
            spellings.setdefault(fold, own) if folded.count(fold) == 1 else own
            for own, fold in zip(frame, folded, strict=True)
        ]
        frames.append(frame.set_axis(aligned, axis=1).set_axis(frame.index + offset))
        origins += [(offset + own, f"{name}, {part}") for own, part in table.origins] or [
            (offset, name)
        ]
        offset = int(frames[-1].index[-1])
    names = np.repeat(np.array(list(tables), dtype=object), [len(frame) for frame in frames])
    whole = pd.concat(frames)
    own = pd.Series(names, whole.index, object, name=column)
    passed_over = tuple(label for table in tables.values() for label in table.passed_over)
    frame = pd.concat([own, whole], axis=1)
    return Table(frame, _merged(tables), origins=tuple(origins), passed_over=passed_over)


def _merged(tables: Mapping[str, Table]) -> tuple[str, ...]:
    """Each kind of note once, with the tables that it is about."""
    kinds: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for name, table in tables.items():
        for note in table.notes:
            dropped = LEFT_OUT.fullmatch(note)
            size = int(dropped[1].replace(",", "")) if dropped else 0
            kinds[dropped[3] if dropped else note][name] = size
    return tuple(
        f"Left out {count(sum(sizes.values()), 'row')} {kind} (in {listing(sizes, most=3)})."
        if any(sizes.values())
        else f"{kind[:-1]} (in {listing(sizes, most=3)})."
        for kind, sizes in kinds.items()
    )
