"""A cell's many times, replaced by a few weighted ones that give the same log likelihood.

The trials of a cell differ only in their time, and the log density is smooth in that. So the Gauss
rule of their own times sums it almost exactly. It is least smooth at the fast edge, where the
density rises from nothing. The rules are therefore made on a scale that stretches the edge, and
the very fastest times are kept as they are. `inference/compression.py` checks the result.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbeh.data.groups import sorted_within
from jaxbeh.numerics.gauss_rule import gauss_rules
from jaxbeh.responses.times.timing import Seconds

# These sizes passed the check for nearly everyone in three real experiments, under four models.
_KEPT = 8  # Of a cell's different times, so many of the fastest stay as they are.
_NODES = 24  # For each piece of the rest.
_TRIALS_OF_ONE_PIECE = 400
_GROWTH = 0.4  # The pieces grow in number as this power of the trials,
_FINER = 4  # and by this factor with each step of fineness.
# In distances from a cell's lower quartile to its median:
_EDGE = 1.7  # how far under that quartile responses begin,
_EDGE_WIDTH = 0.3  # and how far from there the scale turns from linear to logarithmic.


class Weighted(NamedTuple):
    """Times that stand for others. They are in order of cell, and then of time."""

    trials: Int[np.ndarray, " some"]  # A different one for each, from its own cell.
    times: Float[np.ndarray, " some"]
    weights: Float[np.ndarray, " some"]


def without_ties(
    trials: Int[np.ndarray, " some"], times: Seconds, cells: Int[np.ndarray, " trials"]
) -> Weighted:
    """Each different time of each cell of these `trials`, with how often it occurs."""
    trials = trials[sorted_within(cells[trials], times[trials])]
    firsts, counts = _runs(cells[trials], times[trials])
    return Weighted(trials[firsts], times[trials[firsts]], counts.astype(float))


def compressed(
    exact: Weighted,
    cells: Int[np.ndarray, " trials"],
    is_timed: Bool[np.ndarray, " trials"],
    fineness: int,
) -> Weighted:
    """Each cell is cut into pieces, and a piece with enough different times gets a rule."""
    firsts, sizes = _runs(cells[exact.trials])
    edge, width = _edge_and_width(exact, firsts, sizes)
    edge = edge.repeat(sizes)
    width = width.repeat(sizes)
    stretched = np.arcsinh((exact.times - edge) / width)

    trials_in_cell = np.add.reduceat(exact.weights, firsts)
    pieces = np.ceil((trials_in_cell / _TRIALS_OF_ONE_PIECE) ** _GROWTH * _FINER**fineness)
    piece = _piece_of_each(stretched, firsts, sizes, pieces)
    piece_firsts, piece_sizes = _runs(cells[exact.trials], piece)
    has_rule = (piece_sizes > _NODES) & (piece[piece_firsts] >= 0)
    has_rule &= is_timed[exact.trials[piece_firsts]]
    if not has_rule.any():
        return exact
    is_replaced = has_rule.repeat(piece_sizes)
    nodes, node_weights = gauss_rules(
        stretched[is_replaced], exact.weights[is_replaced], piece_sizes[has_rule], _NODES
    )

    places = piece_firsts[has_rule, None] + np.arange(_NODES)
    times = exact.times.copy()
    times[places] = edge[places] + width[places] * np.sinh(nodes)
    weights = np.where(is_replaced, 0, exact.weights)
    weights[places] = node_weights
    is_used = weights > 0
    return Weighted(exact.trials[is_used], times[is_used], weights[is_used])


def _runs(*keys: np.ndarray) -> tuple[Int[np.ndarray, " runs"], Int[np.ndarray, " runs"]]:
    """The first place and the length of each run in which no key changes."""
    changes = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    firsts = np.flatnonzero(np.append(True, changes))
    return firsts, np.diff(firsts, append=len(keys[0]))


def _edge_and_width(
    exact: Weighted, firsts: Int[np.ndarray, " cells"], sizes: Int[np.ndarray, " cells"]
) -> tuple[Float[np.ndarray, " cells"], Float[np.ndarray, " cells"]]:
    """About where each cell's responses begin, from quantiles that strays hardly move."""
    so_far = np.cumsum(exact.weights)
    before = so_far[firsts] - exact.weights[firsts]
    totals = so_far[firsts + sizes - 1] - before
    quartile = exact.times[np.searchsorted(so_far, before + totals / 4)]
    median = exact.times[np.searchsorted(so_far, before + totals / 2)]
    whole_range = exact.times[firsts + sizes - 1] - exact.times[firsts]
    gap = np.where(median > quartile, median - quartile, whole_range / 10)
    return quartile - _EDGE * gap, np.where(gap > 0, _EDGE_WIDTH * gap, 1)


def _piece_of_each(
    stretched: Float[np.ndarray, " some"],
    firsts: Int[np.ndarray, " cells"],
    sizes: Int[np.ndarray, " cells"],
    pieces: Float[np.ndarray, " cells"],
) -> Int[np.ndarray, " some"]:
    """A cell's pieces are equally wide. The times that are kept are in piece -1."""
    lasts = firsts + sizes - 1
    least = stretched[np.minimum(firsts + _KEPT, lasts)]
    span = stretched[lasts] - least
    per_unit = pieces / np.where(span > 0, span, 1)
    piece = (stretched - least.repeat(sizes)) * per_unit.repeat(sizes)
    return np.floor(piece).clip(-1, pieces.repeat(sizes) - 1).astype(int)
