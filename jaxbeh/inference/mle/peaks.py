"""The maximum of each group's log density, from several starts, with its curvature."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbeh.inference.mle.search import ANCHOR, Point, SearchResult, is_in
from jaxbeh.inference.mle.searcher import Anchor, Searcher
from jaxbeh.numerics import precision
from jaxbeh.numerics.trees import put, take

# Pairs are for double and for single precision.
_ROUGH_TOLERANCE = 1e-3  # To get near a peak.
_FINE_TOLERANCE = (1e-8, 2e-6)  # For the maximum.
_RELEASED_TOLERANCE = (1e-11, 1e-7)
_DIFFERENCE = (1e-5, 1e-2)  # The step of a finite difference, in standard errors.
_FIRM_ANCHOR = 0.3
_LONGEST_APPROACH_STEP = 1.0  # With longer steps, where a start leads depends more on rounding.
_SLACK_ANCHOR = ANCHOR * 1e-4
_SAME_POINT = 0.1  # In every element of theta.
_HOME = 0.25  # In standard errors. A search that comes this near a known peak will end there.
_WIDEST_HOME = 5.0  # On the link scale, as along the way to a bound.
_GROWTH = 1.5  # Of a search's variances at each step. Towards a bound, they grow without end.
_BUDGET = 60  # Evaluations, after which a search has left its whitener behind.
_MOST_APPROACHES = 3
_MOST_ROUNDS = 8


class Maximum(NamedTuple):
    """Each group's local maximum. Where no start had a finite loss, `point.loss` is infinite."""

    point: Point
    whitener: Float[np.ndarray, "groups theta theta"]  # W Wᵀ is the covariance.
    converged: Bool[np.ndarray, " groups"]


def find_peaks(
    searcher: Searcher,
    group: Int[np.ndarray, " groups"],
    starts: Float[np.ndarray, "groups starts theta"],
) -> Maximum:
    """The peak that each start leads to, with shape `(groups, starts, ...)`."""
    groups, tries, size = starts.shape
    each = np.repeat(group, tries)
    near, whitener = _approach(searcher, each, starts.reshape(-1, size))
    likeliest = (near.loss - near.anchor).reshape(groups, tries).argmin(1)
    likeliest += tries * np.arange(groups)
    first = polish(searcher, group, near.theta[likeliest])
    peaks: Maximum = take(first, np.arange(groups).repeat(tries))

    # Most of the other starts lead there too, and need be followed only until that is plain.
    reach = np.minimum(_HOME * np.linalg.norm(peaks.whitener, axis=2), _WIDEST_HOME)
    reach[~peaks.converged] = 0
    home = np.stack([peaks.point.theta - reach, peaks.point.theta + reach], axis=1)
    theta = near.theta.copy()
    theta[likeliest] = first.point.theta
    theta = _climb(searcher, each, theta, whitener, home).point.theta
    is_elsewhere = ~is_in(home, theta)
    is_elsewhere[likeliest] = False
    if is_elsewhere.any():
        put(peaks, is_elsewhere, _polish_once_each(searcher, each, theta, is_elsewhere, tries))
    return take(peaks, np.arange(len(each)).reshape(groups, tries))


def _polish_once_each(
    searcher: Searcher,
    group: Int[np.ndarray, " n"],
    theta: Float[np.ndarray, "n theta"],
    chosen: Bool[np.ndarray, " n"],
    tries: int,
) -> Maximum:
    """The peaks of the chosen points. Of a group's `tries`, those that have met go on as one."""
    by_group = theta.reshape(-1, tries, theta.shape[1])
    have_met = np.abs(by_group[:, :, None] - by_group[:, None]).max(-1) < _SAME_POINT
    have_met = (have_met & chosen.reshape(-1, 1, tries)) | np.eye(tries, dtype=bool)
    first_met = (have_met.argmax(-1) + tries * np.arange(len(by_group))[:, None]).ravel()
    distinct, peak_of_start = np.unique(first_met[chosen], return_inverse=True)
    return take(polish(searcher, group[distinct], theta[distinct]), peak_of_start)


def _climb(
    searcher: Searcher,
    group: Int[np.ndarray, " n"],
    theta: Float[np.ndarray, "n theta"],
    whitener: Float[np.ndarray, "n theta theta"],
    home: Float[np.ndarray, "n 2 theta"] | None = None,
) -> SearchResult:
    tolerance = precision.pick(*_FINE_TOLERANCE)
    return searcher.run(
        group, theta, whitener, budget=_BUDGET, tolerance=tolerance, home=home, growth=_GROWTH
    )


def _approach(
    searcher: Searcher, group: Int[np.ndarray, " n"], theta: Float[np.ndarray, "n theta"]
) -> tuple[Point, Float[np.ndarray, "n theta theta"]]:
    """Get near a peak, anchored to the start firmly enough to keep away from the bounds.

    Near a bound the link flattens the likelihood, and a search that gets there early stalls.
    """
    point = searcher.run(group, theta, anchor=(_FIRM_ANCHOR, theta)).point
    whitener = _first_whitener(theta)
    active = np.flatnonzero(np.isfinite(point.loss))
    for _ in range(_MOST_APPROACHES):
        if not len(active):
            break
        anchor = (_FIRM_ANCHOR, theta[active])
        whitener[active], _ = curvature(
            searcher, group[active], take(point, active), whitener[active], floor=1.0, anchor=anchor
        )
        result = searcher.run(
            group[active],
            point.theta[active],
            whitener[active],
            budget=_BUDGET,
            tolerance=_ROUGH_TOLERANCE,
            anchor=anchor,
            longest_step=_LONGEST_APPROACH_STEP,
        )
        put(point, active, result.point)
        whitener[active[result.settled]] = result.whitener[result.settled]
        active = active[~result.settled]
    return point, whitener


def polish(
    searcher: Searcher, group: Int[np.ndarray, " groups"], theta: Float[np.ndarray, "groups theta"]
) -> Maximum:
    """Climb until the curvature, measured afresh, shows a maximum with nothing left to gain."""
    tolerance = precision.pick(*_FINE_TOLERANCE)
    point = searcher.run(group, theta).point
    whitener = _first_whitener(theta)
    converged = np.zeros(len(group), dtype=bool)
    active = np.flatnonzero(np.isfinite(point.loss))
    for round_ in range(_MOST_ROUNDS + 1):
        if not len(active):
            break
        whitener[active], peaked = curvature(
            searcher, group[active], take(point, active), whitener[active], floor=ANCHOR / 10
        )
        # The first differences are taken before the scale is known, so they only guide.
        if round_ > 0:
            slope = np.einsum("np,npq->nq", point.gradient[active], whitener[active])
            converged[active] = peaked & ((slope**2).sum(1) < 100 * tolerance)
        active = active[~converged[active]]
        if len(active) and round_ < _MOST_ROUNDS:
            result = _climb(searcher, group[active], point.theta[active], whitener[active])
            put(point, active, result.point)
    return Maximum(point, whitener, converged)


def release(
    searcher: Searcher, group: Int[np.ndarray, " groups"], maximum: Maximum
) -> Float[np.ndarray, "groups theta"]:
    """Slacken the anchor at each peak, so that an estimate at a bound goes all but onto it."""
    theta = maximum.point.theta
    result = searcher.run(
        group,
        theta,
        maximum.whitener,
        budget=np.where(maximum.converged, _BUDGET + 1, 1),
        tolerance=precision.pick(*_RELEASED_TOLERANCE),
        anchor=(_SLACK_ANCHOR, theta),
    )
    return result.point.theta


def curvature(
    searcher: Searcher,
    group: Int[np.ndarray, " n"],
    point: Point,
    whitener: Float[np.ndarray, "n theta theta"],
    *,
    floor: float,
    anchor: Anchor | None = None,
) -> tuple[Float[np.ndarray, "n theta theta"], Bool[np.ndarray, " n"]]:
    """A new whitener at each point, and whether the loss curves upwards there.

    The Hessian comes from differences of exact gradients. Taking them along the old whitener's
    columns makes each error relative to that direction's own curvature. No eigenvalue counts as
    smaller than `floor`.
    """
    n, size = point.theta.shape
    step = precision.pick(*_DIFFERENCE)
    if precision.current() == "float32":
        # Along a flat direction, a standard error is far too long a step.
        step = step / np.maximum(1, np.abs(whitener.mT).max(2, keepdims=True) / 10)
    moved = point.theta[:, None] + step * whitener.mT
    if anchor is not None:
        pull, centre = anchor
        anchor = (pull, np.repeat(centre, size, axis=0))
    nearby = searcher.run(np.repeat(group, size), moved.reshape(-1, size), anchor=anchor).point
    measured = np.isfinite(nearby.loss).reshape(n, size).all(1)

    change = (nearby.gradient.reshape(n, size, size) - point.gradient[:, None]) / step
    whitened = change @ whitener
    inverse = np.linalg.inv(whitener)
    hessian = inverse.mT @ (whitened + whitened.mT) @ inverse / 2
    curvatures, axes = np.linalg.eigh(hessian)
    new_whitener = axes / np.sqrt(np.maximum(np.abs(curvatures), floor))[:, None]
    peaked = curvatures[:, 0] > -precision.pick(ANCHOR, 100 * ANCHOR)
    return np.where(measured[:, None, None], new_whitener, whitener), measured & peaked


def _first_whitener(theta: Float[np.ndarray, "n theta"]) -> Float[np.ndarray, "n theta theta"]:
    """Before any curvature is known: a standard error of 0.1 in every direction."""
    n, size = theta.shape
    return np.tile(np.eye(size) / 10, (n, 1, 1))
