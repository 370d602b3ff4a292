"""Response times, in seconds."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.arguments import words_of
from jaxbeh.data import numbers, unanswered
from jaxbeh.data.labels import LEAST_LEVEL, positions
from jaxbeh.data.people import Name, kind_of
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError, listing

_UNITS = {"s": "seconds", "ms": "milliseconds"}
_UNCLEAR = (30, 100)  # Medians that are slow in seconds and fast in milliseconds.
_FAST, _BRISK = 200, 1000  # Medians in milliseconds: that of saccades, and that of key presses.
_LEAST_FLOOR = 0.6  # Of the median. A non-decision time keeps the fastest tenth above this.
_LONGEST_TASK = 600  # Seconds.
_FEW = 20  # Trials of each person, as a task of minutes has.
_OF_PEOPLE = (Name.PEOPLE, Name.ANIMALS, Name.LIKELY)
_MILLISECONDS = re.compile(r"ms\b|msec|milli")
_SECONDS = re.compile(r"\b(s|secs?|seconds?)\b")
_LONG_TASK = re.compile(r"\b(run|running|escape|maze|solv|solution|complet|immobil)")
_RUN, _LEAST_TIME = 10, 0.05
_MICROSECONDS = 150_000


def in_seconds(table: Table, rt: str, others: Sequence[str], errors_may_be_timeouts: bool) -> Table:
    """Convert the column `rt`, with NaN where there was no response, and note the unit.

    The `others` are limits in the same unit, of which an infinite one becomes NaN.
    """
    unit = table.wanted.options.rt_unit
    unit = next((short for short, word in _UNITS.items() if word == unit), unit)
    if pd.api.types.is_timedelta64_dtype(table.frame[rt]):
        table, unit = table.assign(rt, table.frame[rt].dt.total_seconds()), "s"
    table = table.assign(rt, _times(table, rt))
    table = unanswered.emptied(table, rt, errors_may_be_timeouts)
    times = table.frame[rt].to_numpy()
    _require_one_unit_of_files(table, rt, times)
    limits = {name: _limits(table, name) for name in others}
    known = times if (times > 0).any() else np.concatenate([times, *limits.values()])
    if not (known > 0).any():
        raise DataError(f"The column {rt!r} holds no positive response time.")
    median = float(np.median(known[known > 0]))
    _require_one_scale(table, rt, times)
    if unit is None and _may_be_either(table, rt, known[known > 0]):
        raise DataError(
            f"The median of {rt!r} is {median:.4g}, which could be seconds or milliseconds. "
            "Say which with rt_unit='s' or rt_unit='ms'."
        )
    if unit == "ms" and median < 5:
        raise DataError(f"The median of {rt!r} is {median:.4g}, too short to be milliseconds.")
    if unit is None and median > _MICROSECONDS:
        raise DataError(
            f"The median of {rt!r} is {median:.4g}, which as milliseconds is minutes. If that is "
            "right, give rt_unit='ms'. If they are microseconds or clock times, convert them."
        )
    reason = "as given" if unit else f"since their median is {median:.4g}"
    unit = unit or ("s" if median < _UNCLEAR[0] else "ms")
    other = " If they are seconds, give rt_unit='s'." * (unit == "ms" and reason != "as given")
    table = table.note(
        f"Read the times in {rt!r} as {_UNITS[unit]}, {reason}. Results are in seconds.{other}"
    )
    for name, values in {rt: times, **limits}.items():
        table = table.assign(name, values / 1000 if unit == "ms" else values)
    return table


def _may_be_either(table: Table, rt: str, times: Float[np.ndarray, " positive"]) -> bool:
    """A rat may run a maze in 150 s, and the eyes may move in 150 ms."""
    fastest_tenth, median = np.quantile(times, [0.1, 0.5])
    if median <= _UNCLEAR[1]:
        return bool(median >= _UNCLEAR[0])
    name = words_of(rt)
    if _MILLISECONDS.search(name):
        return False
    if median < _FAST or _SECONDS.search(name):
        return True
    if median >= _BRISK:
        return False
    if fastest_tenth < _UNCLEAR[1] or _LONG_TASK.search(name):
        return True
    # Milliseconds have fractions too, so those only count beside another sign.
    has_fractions = np.mean(np.abs(times - times.round()) > 1e-3) > 0.5
    is_jspsych = "time_elapsed" in table.frame  # Its times are in milliseconds.
    if not has_fractions or is_jspsych or len(times) < LEAST_LEVEL:
        return False
    has_no_floor = fastest_tenth < min(_FAST, _LEAST_FLOOR * median)
    are_few = median < _LONGEST_TASK and len(times) <= _FEW * _people(table)
    return bool(has_no_floor or are_few)


def _people(table: Table) -> int:
    """How many there seem to be."""
    columns = [table.frame[name] for name in table.frame if kind_of(name) in _OF_PEOPLE]
    return max([1, *(column.nunique() for column in columns if column.duplicated().any())])


def _times(table: Table, rt: str) -> Float[np.ndarray, " rows"]:
    """Among times, the sizes of the others can tell what the mark in 1,250 is."""
    decimal = table.wanted.options.decimal
    times, problems = numbers.parse(table.frame[rt], decimal)
    marked = problems.notna().to_numpy()
    if not (marked | (times > _UNCLEAR[1])).any():
        return times
    plain = times[(times > 0) & ~marked]
    median = np.median(plain) if len(plain) else 0
    if set(problems[marked]) == {"mark"} and median < _UNCLEAR[0]:
        return times
    has_commas = all("," in str(cell) for cell in table.frame[rt][marked].unique())
    if set(problems[marked]) == {"mark"} and median > _UNCLEAR[1] and has_commas:
        return np.where(marked, np.round(1000 * times), times)
    if marked.any():
        return numbers.numbers(table, rt)
    if decimal is None and median > _UNCLEAR[1]:
        _require_no_thousands(table, rt, times)
    return times


def _require_no_thousands(table: Table, rt: str, times: Float[np.ndarray, " rows"]) -> None:
    """1.234 among milliseconds that never reach 1000, and have no such decimals themselves."""
    thousandths = np.abs(times.round(3) - times) < 1e-9
    doubtful = (times > 1) & (times < 10) & thousandths & (times % 1 > 0)
    others = times[(times > 0) & ~doubtful]
    if doubtful.any() and others.max() < 1000 and np.allclose(others.round(1), others, rtol=1e-12):
        raise DataError(
            f"The column {rt!r} has {listing(times[doubtful], most=3)} in {table.rows(doubtful)}, "
            "among hundreds. If the point separates thousands, read the file with decimal=','. "
            "If not, give decimal='.'."
        )


def _require_one_unit_of_files(table: Table, rt: str, times: Float[np.ndarray, " rows"]) -> None:
    if len(table.origins) > 1:
        medians = pd.Series(times).groupby(table.files()).median()
        medians.index = [table.origins[i][1] for i in medians.index]
        _require_alike(medians[medians > 0], rt, "the file")


def _require_one_scale(table: Table, rt: str, times: Float[np.ndarray, " rows"]) -> None:
    """Ten rows running that are hundreds of times off the median are in another unit."""
    timed = times > 0
    if timed.sum() < 2 * _RUN:
        return
    ratio = times[timed] / np.quantile(times[timed], 0.5, method="lower")
    for far in ratio > 200, ratio < 1 / 200:
        runs = np.convolve(far, np.ones(_RUN), "valid") == _RUN if far.sum() >= _RUN else far[:0]
        # One value again and again is a code, and very short times are a key held down.
        own = times[timed][runs.argmax() :][:_RUN] if runs.any() else far[:0]
        if len(np.unique(own)) > _RUN / 2 and own.min() > _LEAST_TIME:
            timed[timed] = far
            raise DataError(
                f"The times in {rt!r} are hundreds of times off the others in "
                f"{table.rows(timed)}. Convert them all to one unit."
            )


def _limits(table: Table, name: str) -> Float[np.ndarray, " rows"]:
    column = table.frame[name]
    if pd.api.types.is_timedelta64_dtype(column):
        return column.dt.total_seconds().to_numpy()
    endless = positions(column, ["inf", "-inf", "+inf", "infinity", "-infinity"]) >= 0
    return numbers.numbers(table.assign(name, column.mask(endless)), name)


def require_one_unit(table: Table, rt: str, by: Sequence[str]) -> None:
    """Refuse groups whose times are so far apart that some must be in another unit."""
    if not by:
        return
    times = table.frame.groupby(list(by), observed=True)[rt]
    _require_alike(times.median()[times.size() >= 10], rt, ", ".join(by))


def _require_alike(medians: pd.Series, rt: str, noun: str) -> None:
    medians = medians[medians > 0]  # Others are no times, and say nothing of the unit.
    if len(medians) and medians.max() > 300 * medians.min():
        slow = medians.index[medians > np.sqrt(medians.max() * medians.min())]
        raise DataError(
            f"The times in {rt!r} are hundreds of times longer for {noun} "
            f"{listing(slow)} than for the others. Convert them all to one unit."
        )
