"""Any number of points through a compiled function that has one shape."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def in_batches(function: Callable[[Any], Any], points: Any, size: int) -> Any:
    """`points` and the result are trees of arrays with a first axis of points.

    The last batch is filled up with repeats.
    """
    count = len(jax.tree.leaves(points)[0])
    results = []
    for first in range(0, count, size):
        chosen = np.arange(first, first + size) % count
        results.append(function(jax.tree.map(lambda x, chosen=chosen: x[chosen], points)))
    return jax.tree.map(lambda *parts: np.concatenate(parts, dtype=float)[:count], *results)
