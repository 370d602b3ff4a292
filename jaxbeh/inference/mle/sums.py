"""Profile limits and likelihood-ratio tests for quantities that are asked about after a fit."""

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbeh.core.estimate import Intervals
from jaxbeh.core.problem import Problem
from jaxbeh.inference.mle import maxima
from jaxbeh.inference.mle.branches import with_terms_lifted
from jaxbeh.inference.mle.compressed import searcher_of, solved
from jaxbeh.inference.mle.limits import Z
from jaxbeh.inference.mle.peaks import Maximum, polish
from jaxbeh.inference.mle.quantity import Quantity
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.numerics.trees import take

_STAGES = 4  # On the way to 0. In one leap, a search could land on a lower branch.
_MOST_RETRIES = 3
_STIFFNESS = 400  # Per squared distance to the limit, where a quadratic profile has 3.84.
_BUDGET = 60
_TOLERANCE = 1e-4


def profiled(
    problem: Problem,
    peaks: Float[np.ndarray, "groups peaks theta"],
    quantities: Quantity,
    wanted: Bool[np.ndarray, "groups sums"],
    *,
    tested: bool,
) -> Float[np.ndarray, "groups sums 4"]:
    """The estimate, its limits, and if `tested` the signed root of the likelihood ratio at 0."""

    def solve(
        stand_in: Problem, chosen: Bool[np.ndarray, " groups"]
    ) -> tuple[Float[np.ndarray, "groups sums 4"], np.ndarray, np.ndarray]:
        of_chosen = wanted & chosen[:, None]
        searcher = searcher_of(stand_in)
        intervals, ends = maxima.intervals_at(searcher, peaks, quantities, of_chosen)
        z = np.full(wanted.shape, np.nan)
        has_limits = ~np.isnan(intervals.lower)
        if tested and has_limits.any():
            group, column = np.nonzero(has_limits)
            fitted, place = np.unique(group, return_inverse=True)
            maximum = take(polish(searcher, fitted, peaks[fitted, 1]), place)
            of_each = take(quantities, column), take(intervals, has_limits), ends[has_limits]
            z[has_limits] = _z_at_zero(searcher, group, maximum, *of_each)
        # A search can only come near a 0 that is a bound.
        reaches_zero = np.abs(z) < Z
        lower = np.where(reaches_zero, np.minimum(intervals.lower, 0), intervals.lower)
        upper = np.where(reaches_zero, np.maximum(intervals.upper, 0), intervals.upper)
        return np.stack([intervals.estimate, lower, upper, z], -1), peaks, ends

    return solved(problem, np.any(wanted, axis=1), solve)


def _z_at_zero(
    searcher: Searcher,
    group: Int[np.ndarray, " n"],
    maximum: Maximum,
    quantity: Quantity,
    intervals: Intervals,
    ends: Float[np.ndarray, "n 2 theta"],
) -> Float[np.ndarray, " n"]:
    """A spring draws each quantity to 0: from its limit if 0 lies beyond, or else from the peak."""
    estimate = intervals.estimate
    is_positive = estimate > 0
    distance = np.abs(estimate).clip(1e-12)
    to_limit = np.where(is_positive, estimate - intervals.lower, intervals.upper - estimate)
    is_beyond = to_limit < distance
    stride = np.fmin(to_limit, np.where(is_beyond, np.inf, Z * intervals.se)).clip(1e-6 * distance)
    stiffness = _STIFFNESS / np.where(np.isfinite(stride), stride, distance) ** 2
    at_limit = np.where(is_positive[:, None], ends[:, 0], ends[:, 1])
    theta = np.where(is_beyond[:, None], at_limit, maximum.point.theta)
    # Along a way to a bound the standard error is vast, and would take up the whole of each step.
    whitener = maximum.whitener / np.linalg.norm(maximum.whitener, axis=1, keepdims=True).clip(1)

    share_at_start = np.where(is_beyond, stride / distance, 0.25)
    drop = np.zeros(len(group))
    active = np.arange(len(group))
    for stage in range(1, _STAGES + _MOST_RETRIES + 1):
        share = share_at_start[active] ** max(0, 1 - stage / _STAGES)
        spring = take(quantity, active), estimate[active] * (1 - share), stiffness[active]
        result = with_terms_lifted(
            searcher,
            group[active],
            theta[active],
            whitener[active],
            spring,
            budget=_BUDGET,
            tolerance=_TOLERANCE,
        )
        theta[active] = result.point.theta
        whitener[active[result.settled]] = result.whitener[result.settled]
        # The spring stops a little short, where its force is the profile's slope.
        at_zero = result.point.loss - result.force * result.point.quantity
        drop[active] = at_zero - maximum.point.loss[active]
        if stage >= _STAGES:
            active = active[~result.settled]
        if not len(active):
            break
    z = np.sqrt(2 * drop.clip(0))
    return np.sign(estimate) * np.where(is_beyond, z, np.minimum(z, Z))
