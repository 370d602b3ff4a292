"""Files that name each value in place: JSON, JSON Lines and E-Prime's log."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from jaxbeh.data import cells
from jaxbeh.data.labels import text as as_text
from jaxbeh.data.table import Table
from jaxbeh.data.wanted import Wanted
from jaxbeh.errors import DataError

JSON = re.compile(r'\s*(\[\s*[{\[]\s*["{}]|\[\s*\]\s*\Z|\{\s*"[^"\n]*"\s*:)')
EPRIME = re.compile(r"\s*\*\*\* Header Start \*\*\*")
_BETWEEN = re.compile(r"[\s,]*")


def read_json(text: str, path: Path, wanted: Wanted) -> Table:
    """One value or many in a row, as JSON Lines and JATOS have them. Records count from 1."""
    decoder, values, place = json.JSONDecoder(parse_float=str, parse_int=str), [], 0
    try:
        while (place := _BETWEEN.match(text, place).end()) < len(text):  # pyright: ignore
            value, place = decoder.raw_decode(text, place)
            values.append(value)
        rows = list(_records(_by_rows(values[0]) if len(values) == 1 else values, wanted, {}))
    except (json.JSONDecodeError, RecursionError) as error:
        raise DataError(f"{path} is damaged or cut short, as JSON: {error}.") from error
    return _table(rows, path, wanted)


def _by_rows(value: Any) -> Any:
    """Records, from a table that R or pandas saved by column or as a grid."""
    if not isinstance(value, dict) or not value:
        return value
    if {"columns", "data"} <= set(value) <= {"columns", "data", "index"}:
        return [dict(zip(value["columns"], row, strict=False)) for row in value["data"]]
    columns = [
        list(x.values()) if isinstance(x, dict) and all(map(str.isdigit, x)) else x
        for x in value.values()
    ]
    listed = [x for x in columns if isinstance(x, list)]
    if len({len(x) for x in listed}) != 1 or any(isinstance(y, dict) for x in listed for y in x):
        return value
    columns = [x if isinstance(x, list) else [x] * len(listed[0]) for x in columns]
    return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]


def _records(value: Any, wanted: Wanted, outer: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """A record that holds a list of trials lends its other values to each of them."""
    if isinstance(value, list):
        for item in value:
            yield from _records(item, wanted, outer)
    elif isinstance(value, dict):
        # A trial may nest times of its own, as jsPsych does in `view_history`.
        is_trial = "trial_type" in value or any(
            wanted.is_outcome(key) and not isinstance(x, list | dict) for key, x in value.items()
        )
        lists = [key for key, x in value.items() if not is_trial and _holds_trials(key, x, wanted)]
        own = dict(outer) | dict(_flat({k: x for k, x in value.items() if k not in lists}, ""))
        if not lists:
            yield own
        for key in lists:
            yield from _records(value[key], wanted, own | ({"list": key} if lists[1:] else {}))
    else:
        yield {} if value is None else {"value": as_text(value)}


def _holds_trials(key: str, value: Any, wanted: Wanted) -> bool:
    inner = [x for x in value[:100] if x is not None] if isinstance(value, list) else [value]
    if not inner or not all(isinstance(x, dict) for x in inner):
        return False
    if key.casefold() in ("trials", "data", "results", "records", "rows", "trialdata"):
        return True
    return isinstance(value, list) and wanted.found_in({name for x in inner for name in x}) > 0


def _flat(record: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            yield prefix + key, json.dumps(value, ensure_ascii=False)
        else:
            yield prefix + key, as_text(value)


@dataclass
class _Frame:
    level: int
    values: dict[str, str] = field(default_factory=dict)
    inside: list["_Frame"] = field(default_factory=list)


def read_eprime(text: str, path: Path, wanted: Wanted) -> Table:
    """A row per innermost frame, with the values of the frames around it. Rows count from 1."""
    header, levels, frames = _Frame(0), [], list[_Frame]()
    frame = header
    for line in text.split("\n"):
        key, colon, value = (part.strip() for part in line.partition(":"))
        if key == "LevelName":
            levels.append(value)
        elif key == "Level" and value.isdigit() and frame is None:
            # A frame is written when it ends, and so after those inside it.
            frame = _Frame(int(value))
            while frames and frames[-1].level > frame.level:
                frame.inside.append(frames.pop())
            frame.inside.reverse()
            frames.append(frame)
        elif key.endswith("End ***"):
            frame = None
        elif colon and frame is not None:
            frame.values[key] = value

    def has_wanted(frame: _Frame) -> bool:
        return wanted.found_in(frame.values) > 0

    def holds_wanted(frame: _Frame) -> bool:
        return any(has_wanted(x) or holds_wanted(x) for x in frame.inside)

    def rows(frame: _Frame, outer: Mapping[str, str], level: int) -> Iterator[dict[str, str]]:
        # As in E-DataAid, a name that an inner frame uses again also appears with its level.
        name = levels[level - 1] if 1 < level <= len(levels) else None
        shadowed = {f"{k}[{name}]": outer[k] for k in frame.values if name and k in outer}
        values = {**outer, **shadowed, **frame.values}
        if not frame.inside or (has_wanted(frame) and not holds_wanted(frame)):
            yield values
        else:
            for inner in frame.inside:
                yield from rows(inner, values, frame.level)

    return _table([row for top in frames for row in rows(top, header.values, 0)], path, wanted)


def _table(rows: Sequence[Mapping[str, str]], path: Path, wanted: Wanted) -> Table:
    names = list({name: None for row in rows for name in row})
    cells.require_size(path, len(rows), len(names))
    columns = {name: [row.get(name, "") for row in rows] for name in names}
    return cells.from_frame(pd.DataFrame(columns, dtype=object), path, wanted)
