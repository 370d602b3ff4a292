"""95% profile-likelihood intervals, with standard errors and the estimates at a bound."""

import numpy as np
from jaxtyping import Float, Int

from jaxbeh.core.estimate import Intervals
from jaxbeh.inference.mle.limits import Walks
from jaxbeh.inference.mle.peaks import Maximum
from jaxbeh.inference.mle.quantity import Quantity, value_and_gradient
from jaxbeh.inference.mle.search import ANCHOR, Point
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.inference.progress import Advance, share_of
from jaxbeh.numerics.trees import take

_MOST_CROSS_CHECKS = 3


def profile(
    searcher: Searcher,
    group: Int[np.ndarray, " n"],
    quantity: Quantity,
    maximum: Maximum,
    rivals: Point,
    advance: Advance,
) -> tuple[Intervals, Point]:
    """Profile each quantity about its own entry of `maximum`.

    `rivals`, with shape `(n, rivals, ...)`, are other peaks: an interval covers each that is high
    enough. The best point seen on each profile comes back too, since it may beat the maximum.
    """
    n = len(group)
    estimate, gradient = value_and_gradient(quantity, maximum.point.theta)
    se = _standard_error(gradient, maximum.whitener)
    twice = np.tile(np.arange(n), 2)
    walks = Walks(
        group[twice],
        take(quantity, twice),
        take(maximum, twice),
        np.repeat([-1, 1], n),
        estimate[twice],
        se[twice],
    )
    walks.start_beyond(take(rivals, twice))
    active = walks.finish(searcher, np.arange(2 * n), share_of(advance, 0.7))
    for _ in range(_MOST_CROSS_CHECKS):
        active = walks.cross_check(searcher, active)
        if not len(active):
            break
        active = walks.finish(searcher, active, share_of(advance, 0))
    advance(0.3)
    located = walks.located[:n] & walks.located[n:]
    limit, flat = walks.limit.reshape(2, n), walks.flat.reshape(2, n)
    bound = flat[1].astype(int) - flat[0]
    intervals = Intervals(
        estimate,
        np.where(flat.any(0), np.inf, se),
        estimate - limit[0],
        estimate + limit[1],
        bound,
        located,
    )
    return intervals, take(walks.best, walks.best.loss.reshape(2, n).argmin(0) * n + np.arange(n))


def _standard_error(
    gradient: Float[np.ndarray, "n theta"], whitener: Float[np.ndarray, "n theta theta"]
) -> Float[np.ndarray, " n"]:
    """From the curvature, with any other parameter that is at a bound held there.

    The whitener's columns are the Hessian's eigenvectors. Along one that leads to a bound the
    curvature is the anchor's, and a slight lean towards it would swamp a true standard error.
    """
    parts, lengths = np.einsum("np,npq->nq", gradient, whitener), np.linalg.norm(whitener, axis=1)
    slight = np.abs(parts) < 0.1 * lengths * np.linalg.norm(gradient, axis=1, keepdims=True)
    return np.linalg.norm(np.where(slight & (lengths**-2 < 100 * ANCHOR), 0, parts), axis=1)
