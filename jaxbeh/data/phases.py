"""Phases of a task, such as acquisition and reversal, that the user has not named."""

import re
from collections.abc import Collection, Iterator, Sequence

import pandas as pd

from jaxbeh.arguments import fold_name
from jaxbeh.data import numbers
from jaxbeh.data.groups import split
from jaxbeh.data.people import is_named_like_a_counter
from jaxbeh.errors import DataError

_PHASE = re.compile(r"(^|[_.])(phase|stage|reversal)")
_SITTING = re.compile(r"day|date|time|sess|block|file")  # Learning goes on from one to the next.
_MOST_PHASES = 6


def is_named_like_a_phase(name: object) -> bool:
    return bool(_PHASE.search(fold_name(name)))


def require_one_phase(
    frame: pd.DataFrame,
    trial: Sequence[str],
    runs: Sequence[str],
    used: Collection[str],
    options: str,
) -> None:
    """Refuse a run whose trial numbers start again where a column of phases changes.

    `trial` are any columns that order the trials, and those in `used` have another meaning.
    `options` are those with which a user names runs.
    """
    free = [str(name) for name in frame if name not in (*runs, *trial, *used)]
    orders = _by_repeats(frame, trial, runs, free) if trial else _by_counter(frame, runs, free)
    for order in orders:
        raise DataError(
            f"The trial numbers in {order[-1]!r} start again where {order[0]!r} changes, so it may "
            f"hold phases, such as acquisition and reversal. To fit each apart, add {order[0]!r} "
            f"to {options}. If one learner goes on through them, name the columns that order the "
            f"trials, as in trial={order!r}."
        )


def _by_repeats(
    frame: pd.DataFrame, trial: Sequence[str], runs: Sequence[str], free: Sequence[str]
) -> Iterator[list[str]]:
    """Each column of phases that it takes to tell the trials apart, followed by `trial`."""
    for name in filter(is_named_like_a_phase, free):
        columns = [*runs, *trial]
        if frame.duplicated(columns).any() and not frame.duplicated([*columns, name]).any():
            yield [name, *trial]


def _by_counter(
    frame: pd.DataFrame, runs: Sequence[str], free: Sequence[str]
) -> Iterator[list[str]]:
    """Each column of phases that changes only where a counter falls, any days, and the counter."""
    run = split(frame, runs).codes
    sittings = [name for name in free if fold_name(name) in ("day", "session", "block")]
    for counter in filter(is_named_like_a_counter, free):
        number = pd.Series(numbers.parse(frame[counter])[0]).groupby(run).ffill()
        starts_again = (number.groupby(run).diff() < 0).to_numpy()
        if not starts_again.any():
            continue
        for name in sorted(free, key=is_named_like_a_phase, reverse=True):
            if name == counter or not _may_be_phases(frame[name]):
                continue
            codes = pd.Series(pd.factorize(frame[name])[0])
            changes = (codes.groupby(run).diff().fillna(0) != 0).to_numpy()
            if changes.any() and starts_again[changes].all():
                yield [name, *sittings, counter]


def _may_be_phases(column: pd.Series) -> bool:
    if is_named_like_a_phase(column.name):
        return True
    return not _SITTING.search(fold_name(column.name)) and column.nunique() <= _MOST_PHASES
