"""The groups of trials that `by` fits apart."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jaxbeh.errors import listing


@dataclass(frozen=True)
class Groups:
    """One row of `keys` per group, and each trial's group. Without `by` there is one group."""

    keys: pd.DataFrame
    codes: Int[np.ndarray, " trials"]

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def by(self) -> tuple[str, ...]:
        return tuple(map(str, self.keys.columns))

    @property
    def first(self) -> Int[np.ndarray, " groups"]:
        """The position of each group's first trial."""
        return first_rows(self.codes)

    @property
    def sizes(self) -> Int[np.ndarray, " groups"]:
        return np.bincount(self.codes, minlength=len(self))

    def members(self) -> list[Int[np.ndarray, " size"]]:
        """The positions of each group's trials."""
        return np.split(sorted_by(self.codes), np.cumsum(self.sizes)[:-1])

    def phrase(self, which: Bool[np.ndarray, " groups"]) -> str:
        """` for subject 'a' and 'b'`, to follow a statement; nothing if there is no `by`."""
        if self.keys.columns.empty:
            return ""
        by = "/".join(self.keys.columns)
        if which.all() and len(self) > 1:
            return f" for every {by}"
        return f" for {by} {listing(group_labels(self.keys[which]), most=20, quoted=False)}"


def split(frame: pd.DataFrame, by: Sequence[Any]) -> Groups:
    """Group in a categorical's own order, and otherwise in order of first appearance."""
    if not by:
        return Groups(pd.DataFrame(index=range(1)), np.zeros(len(frame), dtype=int))
    codes = joint_codes(frame[name] for name in by)
    return Groups(frame[list(by)].iloc[first_rows(codes)].reset_index(drop=True), codes)


def joint_codes(columns: Iterable[pd.Series | np.ndarray]) -> Int[np.ndarray, " rows"]:
    """Each row's group, as `split` numbers them. There must be a column."""
    codes = None
    for column in columns:
        if codes is not None and _is_constant(column):
            continue
        own, labels = pd.factorize(column, sort=isinstance(column.dtype, pd.CategoricalDtype))
        if codes is None:
            codes = own if own.min(initial=0) == 0 else ranks(own)
        else:
            codes = ranks(codes * (len(labels) + 1) + own)
    assert codes is not None
    return codes


def _is_constant(column: pd.Series | np.ndarray) -> bool:
    """Only of plain numbers, for which it is quick to tell."""
    if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"):
        return False
    values = np.asarray(column)
    return bool((values == values[:1]).all())


def ranks(numbers: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """Each one's place among the different numbers, in order."""
    above_least = numbers - numbers.min(initial=0)
    greatest = above_least.max(initial=0)
    if greatest > 4 * len(numbers):
        return pd.factorize(numbers, sort=True)[0]
    occurs = np.zeros(greatest + 1, dtype=bool)
    occurs[above_least] = True
    return (np.cumsum(occurs) - 1)[above_least]


def first_rows(codes: Int[np.ndarray, " trials"]) -> Int[np.ndarray, " groups"]:
    first = np.full(codes.max(initial=-1) + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first[first < len(codes)]


def sorted_within(codes: Int[np.ndarray, " n"], values: np.ndarray) -> Int[np.ndarray, " n"]:
    """The order by code, and then by value with NaN last. It is quicker than `np.lexsort`."""
    by_value = np.argsort(values)
    return by_value[sorted_by(codes[by_value])]


def sorted_by(codes: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """The stable order of codes from 0 up."""
    narrowest = np.min_scalar_type(codes.max(initial=0))  # NumPy sorts those in linear time.
    return np.argsort(codes.astype(narrowest), kind="stable")


def group_labels(keys: pd.DataFrame) -> list[str]:
    """Each row's labels as one text."""
    return ["/".join(map(str, row)) for row in keys.itertuples(index=False)]


def group_label(group: Any) -> str:
    """From a user's label, or tuple of them."""
    return "/".join(map(str, group)) if isinstance(group, tuple) else str(group)
