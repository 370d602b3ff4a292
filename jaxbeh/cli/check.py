"""How files are read, shown before anything is fitted to them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxbeh.arguments import fold_name
from jaxbeh.cli.terminal import show, show_notes
from jaxbeh.data import numbers, practice, screens
from jaxbeh.data.labels import levels
from jaxbeh.data.reading import read_table
from jaxbeh.data.table import Table
from jaxbeh.data.wanted import Options
from jaxbeh.errors import count, listing

_TIME = re.compile(r"(^|[_.])rts?($|[_.\[])|(response|reaction)_?time|latency|\.time$")
_NO_TIME = re.compile(r"avg|average|mean|total|onset|start|stop")
_MOST_COLUMNS, _FEW, _WIDEST = 40, 6, 30


def run_check(
    files: Sequence[Path], rt: str | None, columns: Sequence[str], reading: Mapping[str, Any]
) -> int:
    options = Options(**reading)
    if rt is None:
        table = read_table(files, options, label_columns=columns)
        rt = "rt" if "rt" in map(fold_name, table.frame) else None
        if rt is None:
            _show(table, None, columns, _advice(table, None))
            return 0
    table = read_table(files, options, rt=rt, label_columns=columns)
    times = table.frame[rt].to_numpy()
    table = table.drop(np.isnan(times), f"with no time in {rt!r}").drop_gaps(columns)
    _show(table, rt, columns, _advice(table, rt))
    return 0


def _show(table: Table, rt: str | None, named: Sequence[str], advice: Sequence[str]) -> None:
    frame = table.frame
    show(f"Kept {count(len(frame), 'row')}, with {count(frame.shape[1], 'column')}.\n")
    if rt:
        low, fast, median, slow, high = frame[rt].quantile([0, 0.05, 0.5, 0.95, 1])
        show(
            f"Times in {rt!r}, in seconds: median {median:.4g}; 90% from {fast:.4g} to {slow:.4g}; "
            f"all from {low:.4g} to {high:.4g}.\n"
        )
    sizes = {name: frame[name].nunique() for name in frame.columns}
    first = [*([rt] if rt else []), *named]
    varying = [name for name in sizes if sizes[name] > 1 and name not in first]
    # Labels matter most, if not every column fits.
    shown = {*sorted(varying, key=lambda name: sizes[name])[:_MOST_COLUMNS]}
    order = [*first, *(name for name in varying if name in shown)]
    width = min(_WIDEST, max(map(len, order), default=0))
    show(f"{'Column':{width}}  {'Filled':>9}  Values")
    for name in order:
        values = _values(frame[name], 30 if name in named else _FEW)
        show(f"{name:{width}}  {frame[name].count():9,}  {values}")
    rest = {
        "Other columns": [name for name in varying if name not in shown],
        "Columns with one value": [
            f"{x} ({_short(frame[x].dropna().iloc[0])})"
            for x in sizes
            if sizes[x] == 1 and x not in first
        ],
        "Empty columns": [x for x in sizes if sizes[x] == 0 and x not in first],
    }
    show("")
    others = [f"{kind}: {listing(x, most=200, quoted=False)}." for kind, x in rest.items() if x]
    show_notes("Notes", [*table.notes, *others])
    show_notes("\nBefore you fit", advice)


def _values(column: pd.Series, most: int) -> str:
    if column.nunique() > most and pd.api.types.is_numeric_dtype(column):
        return f"numbers from {column.min():.6g} to {column.max():.6g}"
    sizes = column.value_counts()[lambda x: x > 0].to_dict()
    labels = levels(column) if len(sizes) <= most else list(sizes)[:2]
    shown = ", ".join(f"{_short(label)} ({sizes[label]:,})" for label in labels)
    return shown if len(sizes) <= most else f"{len(sizes):,} labels, such as {shown}"


def _short(label: object) -> str:
    text = f"{label:.6g}" if isinstance(label, float) else " ".join(str(label).split())
    return text if len(text) <= _WIDEST else text[: _WIDEST - 3] + "..."


def _advice(table: Table, rt: str | None) -> list[str]:
    on_rows = practice.advice(table), screens.question(table, only_flags=True)
    advice = [said for said in on_rows if said]
    if rt and (negative := (table.frame[rt] < 0).to_numpy()).any():
        advice.append(
            f"{count(int(negative.sum()), 'time')} ({table.rows(negative)}) are negative. "
            "--negative-rt says what that means."
        )
    times = [
        str(name)
        for name, column in table.frame.items()
        if name != rt
        and _TIME.search(fold_name(name))
        and not _NO_TIME.search(fold_name(name))
        and (numbers.parse(column)[0] > 0).any()
    ]
    sizes = table.frame[times].count().sort_values(ascending=False, kind="stable")
    listed = listing((f"{x!r} ({count(n, 'row')})" for x, n in sizes.items()), quoted=False)
    if times and rt is None:
        advice.append(f"Name the column of times with --rt. These may be times: {listed}.")
    elif times:
        advice.append(f"These may be times too: {listed}.")
    return advice
