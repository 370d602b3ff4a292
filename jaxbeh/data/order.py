"""The order of trials in their runs, from the columns that number them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.data import numbers
from jaxbeh.data.groups import split
from jaxbeh.data.labels import as_factor
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError, listing

MOST_STEPS = 50_000
MOST_IN_ALL = 20_000_000


def in_runs(table: Table, trial: Sequence[str], runs: Sequence[str], options: str) -> Table:
    """With each run's rows together and in order, and their `places` in it from 1.

    `options` are those with which a user names runs.
    """
    groups = split(table.frame, runs)
    keys = [groups.codes]
    number = np.arange(len(groups.codes))
    for name in trial[:-1]:
        table, codes = _days(table, name)
        keys.append(codes)
    if trial:
        number = numbers.numbers(table, trial[-1])
        if (number % 1 != 0).any():
            raise DataError(
                f"The column {trial[-1]!r} must number the trials, but is not a whole number "
                f"in {table.rows(number % 1 != 0)}."
            )
    order = np.lexsort([number, *keys[::-1]])
    continues = (np.diff(np.array(keys)[:, order]) == 0).all(0) & bool(trial)
    moves = np.append(0, np.where(continues, np.diff(number[order]), 1))
    repeated = np.isin(np.arange(len(order)), order[1:][moves[1:] == 0])
    if repeated.any():
        raise DataError(
            f"The trial number in {trial[-1]!r} repeats in {table.rows(repeated)}. If those "
            f"are separate learners or problems, name their column in {options}. If one learner "
            "goes on over days or blocks, put that column first, as in "
            f"trial=['day', {trial[-1]!r}]."
        )
    lengths = np.bincount(groups.codes[order], np.maximum(moves, 1))
    if lengths.max() > MOST_STEPS or lengths.sum() > MOST_IN_ALL:
        raise DataError(
            f"A learner has {lengths.max():,.0f} trials, counting gaps, of {lengths.sum():,.0f} in "
            f"all. The limits are {MOST_STEPS:,} and {MOST_IN_ALL:,}. Name the learners with `by`, "
            "check the trial numbers, or count right answers in blocks."
        )
    if (order != np.argsort(groups.codes, kind="stable")).any():
        table = table.note(f"Sorted the rows by {listing(trial)}.")
    steps = np.cumsum(moves).astype(int)
    first_steps = steps[np.cumsum(groups.sizes) - groups.sizes].repeat(groups.sizes)
    return replace(table.only(order), places=steps - first_steps + 1)


def _days(table: Table, name: str) -> tuple[Table, Int[np.ndarray, " rows"]]:
    """Each row's day, in order. Only labels whose sorting is sure to be in time are sorted."""
    column = table.frame[name]
    texts = pd.Series(column.unique()).astype(str)
    numbered = texts.str.replace(r"\d+", "0", n=1, regex=True).nunique() == 1
    dated = texts.str.match(r"\d{4}-\d\d-\d\d").all() or (
        numbered and texts.str.count(r"\d+").max() == 1
    )
    if column.dtype == "category" or column.dtype.kind in "iufM" or dated:
        return table, as_factor(column).cat.codes.to_numpy()
    return table.note(f"Took {name!r} in the order {listing(column.unique())}."), pd.factorize(
        column
    )[0]
