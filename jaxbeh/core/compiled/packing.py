"""Trials cut into chunks of one length.

A group is a run of chunks, so groups of any sizes share one compiled program, and the working
memory is that of a chunk however many trials there are.
"""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from jaxbeh.data.groups import Groups


class Packing(NamedTuple):
    """Which trial stands where. Padding repeats a trial, so that it is harmless to evaluate."""

    trials: Int[np.ndarray, "chunks length"]
    real: Bool[np.ndarray, "chunks length"]
    spans: Int[np.ndarray, "groups 2"]  # Each group's first chunk, and one past its last.


def pack(groups: Groups, *, each: int = 1, longest: int = 1024, least: int = 32) -> Packing:
    """A member may stand for `each` trials. There are at `least` so many chunks."""
    sizes = groups.sizes
    if jax.default_backend() == "cpu":
        # These lengths stay in cache. Starting a chunk costs about as much as 100 trials.
        lengths = range(max(128 // each, 16), longest // each + 1, max(128 // each, 16))
        length = min(lengths, key=lambda n: (-(-sizes // n) * (n * each + 100)).sum())
    else:
        length = min(round_up(int(sizes.mean()), least=128), 2**17)
    ends = np.cumsum(-(-sizes // length))
    spans = np.column_stack([np.append(0, ends[:-1]), ends])
    trials = np.zeros((round_up(int(ends[-1]), least=least), length), dtype=int)
    real = np.zeros(trials.shape, dtype=bool)
    for members, (first, last) in zip(groups.members(), spans, strict=True):
        trials[first:last] = np.resize(members, (last - first, length))
        real[first:last].flat[: len(members)] = True
    return Packing(trials, real, spans)


def in_rows(groups: Groups, length: int) -> Int[np.ndarray, "rows length"]:
    """The trials in rows that each hold some of one group, with -1 in their spare places."""
    sizes, members = groups.sizes, np.argsort(groups.codes, kind="stable")
    spare = -sizes % length
    rows = np.full(len(members) + spare.sum(), -1)
    rows[np.arange(len(members)) + np.repeat(np.cumsum(spare) - spare, sizes)] = members
    return rows.reshape(-1, length)


def round_up(size: int, *, least: int) -> int:
    """Round up to one of four sizes per doubling, so that similar data compile alike."""
    step = 2 ** max(size.bit_length() - 3, 0)
    return max(least, -(-size // step) * step)
