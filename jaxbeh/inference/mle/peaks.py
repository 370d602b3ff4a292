"""The maximum of each group's log density, from several starts, with its curvature."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbeh.inference.mle.search import ANCHOR, Point
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.numerics import precision
from jaxbeh.numerics.trees import put, take

# Pairs are for double and for single precision.
_ROUGH, _FINE = 1e-3, (1e-8, 2e-6)  # Tolerances: to get near a peak, and for the estimate.
_FIRM = 0.3
_SAME = 0.1
_BUDGET = 60  # Evaluations, after which a search has left its whitener behind.
_MOST_ROUNDS = 8
_DIFFERENCE = 1e-5, 1e-2  # In standard errors.


class Maximum(NamedTuple):
    """One entry per group. Where no start had a finite loss, `point.loss` is infinite."""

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
    group = np.repeat(group, tries)
    theta = _approach(searcher, group, starts.reshape(-1, size))
    # Starts that have met go on as one.
    paths = theta.reshape(groups, tries, size)
    met = np.abs(paths[:, :, None] - paths[:, None]).max(-1) < _SAME
    leader = (met.argmax(-1) + tries * np.arange(groups)[:, None]).ravel()
    leaders, follows = np.unique(leader, return_inverse=True)
    return take(polish(searcher, group[leaders], theta[leaders]), follows.reshape(groups, tries))


def _approach(
    searcher: Searcher, group: Int[np.ndarray, " n"], theta: Float[np.ndarray, "n theta"]
) -> Float[np.ndarray, "n theta"]:
    """Get near a peak, anchored to the start firmly enough to keep away from the bounds.

    Near a bound the link flattens the likelihood, and a search that strays there early stalls.
    """
    point = searcher.run(group, theta, anchor=(_FIRM, theta)).point
    whitener = np.tile(np.eye(theta.shape[1]) / 10, (len(group), 1, 1))
    active = np.flatnonzero(np.isfinite(point.loss))
    for _ in range(3):
        if not len(active):
            break
        anchor = _FIRM, theta[active]
        whitener[active], _ = curvature(
            searcher, group[active], take(point, active), whitener[active], floor=1.0, anchor=anchor
        )
        found = searcher.run(
            group[active],
            point.theta[active],
            whitener[active],
            budget=_BUDGET,
            tolerance=_ROUGH,
            anchor=anchor,
        )
        put(point, active, found.point)
        active = active[~found.settled]
    return point.theta


def polish(
    searcher: Searcher, group: Int[np.ndarray, " groups"], theta: Float[np.ndarray, "groups theta"]
) -> Maximum:
    """Climb until the curvature, measured afresh, shows a maximum with nothing left to gain."""
    point, fine = searcher.run(group, theta).point, precision.pick(*_FINE)
    whitener = np.tile(np.eye(theta.shape[1]) / 10, (len(group), 1, 1))
    converged = np.zeros(len(group), dtype=bool)
    active = np.flatnonzero(np.isfinite(point.loss))
    for round_ in range(_MOST_ROUNDS + 1):
        if not len(active):
            break
        whitener[active], peaked = curvature(
            searcher, group[active], take(point, active), whitener[active], floor=ANCHOR / 10
        )
        slope = np.einsum("np,npq->nq", point.gradient[active], whitener[active])
        # The first differences are taken before the scale is known, so they only guide.
        converged[active] = peaked & ((slope**2).sum(1) < 100 * fine) & (round_ > 0)
        active = active[~converged[active]]
        if len(active) and round_ < _MOST_ROUNDS:
            found = searcher.run(
                group[active],
                point.theta[active],
                whitener[active],
                budget=_BUDGET,
                tolerance=fine,
            )
            put(point, active, found.point)
    return Maximum(point, whitener, converged)


def release(
    searcher: Searcher, group: Int[np.ndarray, " groups"], maximum: Maximum
) -> Float[np.ndarray, "groups theta"]:
    """Slacken the anchor at each peak, so that an estimate at a bound goes all but onto it."""
    theta, whitener = maximum.point.theta, maximum.whitener
    budget = _BUDGET * maximum.converged + 1
    slack = ANCHOR * 1e-4, theta
    return searcher.run(
        group, theta, whitener, budget=budget, tolerance=precision.pick(1e-11, 1e-7), anchor=slack
    ).point.theta


def curvature(
    searcher: Searcher,
    group: Int[np.ndarray, " n"],
    point: Point,
    whitener: Float[np.ndarray, "n theta theta"],
    *,
    floor: float,
    anchor: tuple[float, Float[np.ndarray, "n theta"]] | None = None,
) -> tuple[Float[np.ndarray, "n theta theta"], Bool[np.ndarray, " n"]]:
    """A new whitener at each point, and whether the loss curves upwards there.

    The Hessian comes from differences of exact gradients. Taking them along the old whitener's
    columns makes each error relative to that direction's own curvature.
    """
    n, size = point.theta.shape
    # Along a flat direction, a standard error is far too long a step.
    lengths = precision.pick(1, np.maximum(1, np.abs(whitener.mT).max(2, keepdims=True) / 10))
    step = precision.pick(*_DIFFERENCE) / lengths
    moved = point.theta[:, None] + step * whitener.mT
    anchor = anchor and (anchor[0], np.repeat(anchor[1], size, axis=0))
    nearby = searcher.run(np.repeat(group, size), moved.reshape(-1, size), anchor=anchor).point
    change = (nearby.gradient.reshape(n, size, size) - point.gradient[:, None]) / step
    whitened = change @ whitener
    inverse = np.linalg.inv(whitener)
    values, vectors = np.linalg.eigh(inverse.mT @ (whitened + whitened.mT) @ inverse / 2)
    measured = np.isfinite(nearby.loss).reshape(n, size).all(1)
    new = vectors / np.sqrt(np.maximum(np.abs(values), floor))[:, None]
    peaked = values[:, 0] > -precision.pick(ANCHOR, 100 * ANCHOR)
    return np.where(measured[:, None, None], new, whitener), measured & peaked
