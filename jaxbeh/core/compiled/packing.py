"""Trials cut into chunks of one length.

A group is a run of chunks, so groups of any sizes share one compiled program, and the working
memory is that of a chunk however many trials there are.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from jaxbeh.data.groups import Groups, sorted_by
from jaxbeh.numerics import devices

_CPU_LENGTH_STEP = 128  # Trials.
_LEAST_ROWS = 8
_CHUNK_OVERHEAD = 100  # Starting a chunk on a CPU costs about as much as this many trials.
_LONGEST_IN_STEP = 2**17  # Trials.
_STEP_OVERHEAD = 2**16  # In step, padding of so many trials is accepted to save a turn of the loop.


class Packing(NamedTuple):
    """The place of each trial among the chunks.

    Padding is not `real`. It repeats a trial, so that it is harmless to evaluate.
    """

    trials: Int[np.ndarray, "chunks length"]
    real: Bool[np.ndarray, "chunks length"]
    spans: Int[np.ndarray, "groups 2"]  # Each group's first chunk, and one past its last.

    @property
    def groups(self) -> Int[np.ndarray, " chunks"]:
        """Each chunk's. Spare chunks are in no group, and are given the last."""
        groups = np.searchsorted(self.spans[:, 1], np.arange(len(self.trials)), side="right")
        return np.minimum(groups, len(self.spans) - 1)


def pack(
    groups: Groups, *, each: int = 1, longest: int = 1024, least: int = 32, length: int = 0
) -> Packing:
    """Cut each group into chunks, of which there are at `least` so many in all.

    One member of a group may stand for `each` trials. On a CPU a chunk has at most the `longest`
    number of trials that stays in cache. Its `length` in members is chosen, unless it is given.
    """
    sizes = groups.sizes
    length = length or _chunk_length(sizes, each, longest)
    if devices.in_step():  # Spare chunks may be long.
        least = min(least, max(1, _LONGEST_IN_STEP // (length * each)))
    ends = np.cumsum(_chunks_needed(sizes, length))
    spans = np.column_stack([np.append(0, ends[:-1]), ends])
    trials = np.zeros((round_up(int(ends[-1]), least=least), length), dtype=int)
    real = np.zeros(trials.shape, dtype=bool)
    for members, (first, last) in zip(groups.members(), spans, strict=True):
        trials[first:last] = np.resize(members, (last - first, length))
        real[first:last].flat[: len(members)] = True
    return Packing(trials, real, spans)


def _chunk_length(sizes: Int[np.ndarray, " groups"], each: int, longest: int) -> int:
    if devices.in_step():
        return _length_in_step(sizes, each)

    def cost(length: int) -> int:
        return (_chunks_needed(sizes, length) * (length * each + _CHUNK_OVERHEAD)).sum()

    step = max(_CPU_LENGTH_STEP // each, _LEAST_ROWS)
    return min(range(step, longest // each + 1, step), key=cost)


def _length_in_step(sizes: Int[np.ndarray, " groups"], each: int) -> int:
    """Groups go through their chunks together, so the largest sets the turns of the loop."""

    def cost(length: int) -> int:
        chunks = _chunks_needed(sizes, length)
        return chunks.sum() * length * each + chunks.max() * _STEP_OVERHEAD

    lengths = [_LEAST_ROWS]
    while lengths[-1] * each < _LONGEST_IN_STEP:
        lengths.append(round_up(lengths[-1] + 1, least=1))
    return min(lengths, key=cost)


def _chunks_needed(sizes: Int[np.ndarray, " groups"], length: int) -> Int[np.ndarray, " groups"]:
    return (sizes + length - 1) // length


def in_rows(groups: Groups, length: int) -> Int[np.ndarray, "rows length"]:
    """The trials in rows that each hold some of one group, with -1 in their spare places."""
    members = sorted_by(groups.codes)
    spare = -groups.sizes % length
    spare_before = np.repeat(np.cumsum(spare) - spare, groups.sizes)
    rows = np.full(len(members) + spare.sum(), -1)
    rows[np.arange(len(members)) + spare_before] = members
    return rows.reshape(-1, length)


def round_up(size: int, *, least: int) -> int:
    """Round up to one of four sizes per doubling, so that similar data compile alike."""
    step = 2 ** max(size.bit_length() - 3, 0)
    return max(least, math.ceil(size / step) * step)
