"""95% profile-likelihood intervals, with standard errors and the estimates at a bound."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxbeh.core.estimate import Intervals
from jaxbeh.inference.mle.limits import LimitSearches
from jaxbeh.inference.mle.peaks import Maximum
from jaxbeh.inference.mle.quantity import Quantity, value_and_gradient
from jaxbeh.inference.mle.search import ANCHOR, Point
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.inference.progress import Advance, share_of
from jaxbeh.numerics.trees import take

_MOST_CROSS_CHECKS = 3
_SHARE_OF_CROSS_CHECKS = 0.3  # Of the progress bar.


class Profiles(NamedTuple):
    intervals: Intervals
    ends: Float[np.ndarray, "*n 2 theta"]  # Where the search for each limit ended.


def profile(
    searcher: Searcher,
    group: Int[np.ndarray, " n"],
    quantity: Quantity,
    maximum: Maximum,
    rivals: Point,
    advance: Advance,
) -> tuple[Profiles, Point]:
    """Profile each quantity about its own entry of `maximum`.

    `rivals`, with shape `(n, rivals, ...)`, are other local maxima: an interval covers each that is
    high enough. The best point seen on each profile comes back too, since it may beat the maximum.
    """
    n = len(group)
    estimate, gradient = value_and_gradient(quantity, maximum.point.theta)
    se = _standard_error(gradient, maximum.whitener)

    twice = np.tile(np.arange(n), 2)  # All the lower limits, and then all the upper ones.
    searches = LimitSearches(
        group[twice],
        take(quantity, twice),
        take(maximum, twice),
        sign=np.repeat([-1, 1], n),
        estimate=estimate[twice],
        se=se[twice],
        usual=searcher.centres[group[twice]],
    )
    searches.start_beyond(take(rivals, twice))
    advance_searches = share_of(advance, 1 - _SHARE_OF_CROSS_CHECKS)
    arrived = searches.finish(searcher, np.arange(2 * n), advance_searches)
    for _ in range(_MOST_CROSS_CHECKS):
        resumed = searches.cross_check(searcher, arrived)
        if not len(resumed):
            break
        arrived = searches.finish(searcher, resumed, share_of(advance, 0))
    advance(_SHARE_OF_CROSS_CHECKS)

    below, above = searches.limit.reshape(2, n)
    flat_below, flat_above = searches.flat.reshape(2, n)
    intervals = Intervals(
        estimate,
        se=np.where(flat_below | flat_above, np.inf, se),
        lower=estimate - below,
        upper=estimate + above,
        bound=flat_above.astype(int) - flat_below,
        located=searches.located[:n] & searches.located[n:],
    )
    better_side = searches.best.loss.reshape(2, n).argmin(0)
    ends = searches.start.reshape(2, n, -1).swapaxes(0, 1)
    return Profiles(intervals, ends), take(searches.best, better_side * n + np.arange(n))


def _standard_error(
    gradient: Float[np.ndarray, "n theta"], whitener: Float[np.ndarray, "n theta theta"]
) -> Float[np.ndarray, " n"]:
    """From the curvature, with any other parameter that is at a bound held there.

    The whitener's columns are the Hessian's eigenvectors. Along one that leads to a bound the
    curvature is the anchor's, and a slight lean towards it would swamp a true standard error.
    """
    components = np.einsum("np,npq->nq", gradient, whitener)
    lengths = np.linalg.norm(whitener, axis=1)
    slight = np.abs(components) < 0.1 * lengths * np.linalg.norm(gradient, axis=1, keepdims=True)
    leads_to_bound = lengths**-2 < 100 * ANCHOR
    return np.linalg.norm(np.where(slight & leads_to_bound, 0, components), axis=1)
