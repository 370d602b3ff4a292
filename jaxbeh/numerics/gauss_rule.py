"""A few weighted points that stand for many, in sums of a smooth function.

The Gauss rule of a set of points has m nodes, and gives the same sum as the set for every
polynomial of degree under 2m. The nodes lie within the set's range, and no weight is negative.
See Golub and Welsch (1969), Mathematics of Computation 23, 221-230.
"""

import numpy as np
from jaxtyping import Float, Int

_IN_CACHE = 2**13  # About so many points go through the recurrence together.
_EXHAUSTED = 1e-12  # A Lanczos vector this short is rounding: the set has no more different points.


def gauss_rules(
    points: Float[np.ndarray, " points"],
    weights: Float[np.ndarray, " points"],
    sizes: Int[np.ndarray, " sets"],
    nodes: int,
) -> tuple[Float[np.ndarray, "sets nodes"], Float[np.ndarray, "sets nodes"]]:
    """The nodes and weights for each of several sets, which lie end to end in `points`."""
    ends = np.cumsum(sizes)
    first_sets = np.flatnonzero(np.diff(ends // _IN_CACHE)) + 1
    first_points = ends[first_sets - 1]
    blocks = (
        np.split(points, first_points),
        np.split(weights, first_points),
        np.split(sizes, first_sets),
    )
    rules = [_rules(*block, nodes) for block in zip(*blocks, strict=True)]
    values, sums = map(np.concatenate, zip(*rules, strict=True))
    return values, sums


def _rules(
    points: Float[np.ndarray, " points"],
    weights: Float[np.ndarray, " points"],
    sizes: Int[np.ndarray, " sets"],
    nodes: int,
) -> tuple[Float[np.ndarray, "sets nodes"], Float[np.ndarray, "sets nodes"]]:
    firsts = np.cumsum(sizes) - sizes
    least = np.minimum.reduceat(points, firsts)
    width = np.maximum.reduceat(points, firsts) - least
    scaled = (points - least.repeat(sizes)) / np.where(width > 0, width, 1).repeat(sizes)
    totals = np.add.reduceat(weights, firsts)

    # Lanczos's recurrence, for all the sets at once.
    jacobi = np.zeros((len(sizes), nodes, nodes))
    vector = np.sqrt(weights / totals.repeat(sizes))
    along_last = np.zeros_like(vector)
    for i in range(nodes):
        following = scaled * vector - along_last
        jacobi[:, i, i] = np.add.reduceat(following * vector, firsts)
        if i + 1 == nodes:
            break
        following -= jacobi[:, i, i].repeat(sizes) * vector
        length = np.sqrt(np.add.reduceat(following * following, firsts))
        jacobi[:, i + 1, i] = np.where(length > _EXHAUSTED, length, 0)
        lengths = np.maximum(length, _EXHAUSTED).repeat(sizes)
        along_last = lengths * vector
        vector = following / lengths

    values, vectors = np.linalg.eigh(jacobi)
    return least[:, None] + width[:, None] * values.clip(0, 1), totals[:, None] * vectors[:, 0] ** 2
