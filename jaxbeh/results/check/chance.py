"""How far two samples of one distribution can differ by chance.

A share compares two counts. So does a percentile: the observed and the simulated values that lie
under it. Either way, Fisher's exact test of the two-by-two table holds for any number of trials
and of simulations. Its tail is approximated here by the likelihood ratio with Yates's correction,
which stays close even at one in a million.
"""

import numpy as np
from jaxtyping import Float, Int
from scipy.special import ndtri, xlogy

Counts = Int[np.ndarray, " cells"]


def most(count: Counts, total: Counts, other_total: Counts, tail: float) -> Counts:
    """With `count` of `total` in one sample, the other exceeds this with probability `tail`."""
    critical = ndtri(tail) ** 2
    low = count * other_total // total
    high = other_total.copy()
    while len(unsettled := np.flatnonzero(low < high)):
        middle = (low[unsettled] + high[unsettled] + 1) // 2
        deviance = _deviance(count[unsettled], total[unsettled], middle, other_total[unsettled])
        is_plausible = deviance <= critical
        low[unsettled[is_plausible]] = middle[is_plausible]
        high[unsettled[~is_plausible]] = middle[~is_plausible] - 1
    return low


def least(count: Counts, total: Counts, other_total: Counts, tail: float) -> Counts:
    return other_total - most(total - count, total, other_total, tail)


def _deviance(
    count: Counts, total: Counts, other_count: Counts, other_total: Counts
) -> Float[np.ndarray, " cells"]:
    """The evidence that the other sample's share is the higher, and 0 if it is not."""
    share = (count + other_count) / (total + other_total)
    excess = np.maximum(other_count - other_total * share - 0.5, 0)
    expected = np.outer([1, 0, 1, 0], share) + np.outer([0, 1, 0, 1], 1 - share)
    expected *= np.array([total, total, other_total, other_total])
    corrected = expected + np.outer([-1, 1, 1, -1], excess)
    return 2 * xlogy(corrected, corrected / expected).sum(0)
