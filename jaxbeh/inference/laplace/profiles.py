"""The posterior of population values that a normal curve does not describe.

With few trials, parameters trade off along curved ridges, and some are limited on one side only.
Such a value is moved outwards while the others are maximised, and draws follow that path, with its
height as their density. Each profile holds the values that were profiled before it, so no part of
a ridge is counted twice.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.special
from jaxtyping import Float
from scipy.interpolate import PchipInterpolator

from jaxbeh.inference.laplace import tails
from jaxbeh.inference.laplace.approximation import Laplace, updated_by_bfgs, uphill
from jaxbeh.inference.laplace.marginal import Evaluation, Integral

# Distances from the mode, in SDs of the normal approximation.
_NEAR = 0.25  # Within this, the curvature at the mode holds.
_DISTANCES = (2.0, 3.5, 5.5, 8.0, 12.0, 18.0, 27.0, 40.0)
_FARTHEST_LIMIT = 6.0  # Of a 95% interval that can be trusted.
# Falls of the log density from the mode's.
_NORMAL_FALLS = (1.5, 2.6)  # At the first distance, where a normal curve has 2.
_NEGLIGIBLE = 5.0
_LEAST_FALL = -1.0  # Below it, the mode is not the highest peak.
_STEEPEST = 50.0  # Stands for any greater fall.

_SKEWED_SHARE = 0.05  # Of `tails.shares_beyond`.
_MOST_STEPS = 6
_ARRIVED = 0.3  # The squared distance to the ridge, in posterior SDs.
_GRID_POINTS = 801


class Profile(NamedTuple):
    """The ridge of the posterior along one `element` of theta, at some `distances`."""

    element: int
    axis: Float[np.ndarray, " size"]  # A unit vector, in whitened coordinates.
    distances: Float[np.ndarray, " knots"]  # Along it, in order.
    falls: Float[np.ndarray, " knots"]
    path: Float[np.ndarray, "knots size"]  # Positions, less the mode's.

    @property
    def is_too_long(self) -> bool:
        """Far out, or at a higher peak, the other values' spread is not what the mode shows."""
        limits = self._quantiles(np.array([0.025, 0.975]))
        return bool(np.abs(limits).max() > _FARTHEST_LIMIT or self.falls.min() < _LEAST_FALL)

    def deviations(self, normal: Float[np.ndarray, " count"]) -> Float[np.ndarray, "count size"]:
        """The points of the path that these standard normal draws stand for."""
        distances = self._quantiles(scipy.special.ndtr(normal))
        return PchipInterpolator(self.distances, self.path)(distances)

    def _quantiles(self, probabilities: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        """The signed root of the fall is interpolated, which is exact for a normal curve."""
        roots = np.sign(self.distances) * np.sqrt(self.falls.clip(0, _STEEPEST))
        grid = np.linspace(self.distances[0], self.distances[-1], _GRID_POINTS)
        density = np.exp(-(PchipInterpolator(self.distances, roots)(grid) ** 2))
        cumulative = (np.cumsum(density) - density / 2) / density.sum()
        return np.interp(probabilities, cumulative, grid)


class _Knot(NamedTuple):
    distance: float
    fall: float
    deviation: Float[np.ndarray, " size"]


def of_skewed_values(laplace: Laplace) -> list[Profile]:
    """The values with the longest tails of their own come first, since they bend the others."""
    marginal, mode, whitener, _ = laplace
    shares = tails.shares_beyond(laplace)
    whitened_slopes = whitener.T @ mode.population.theta_slopes
    free = np.eye(len(whitener))  # A basis of the whitened directions that are not yet held.
    profiles = []
    for element in sorted(shares, key=lambda x: -shares[x]):
        axis = free @ free.T @ whitened_slopes[:, element]
        axis /= np.linalg.norm(axis)
        lines = [side * whitener @ axis for side in (-1, 1)]
        starts = [
            marginal.integral(mode, mode.population.position + _DISTANCES[0] * line)
            for line in lines
        ]
        if shares[element] < _SKEWED_SHARE and all(_is_normal(mode, x) for x in starts):
            continue
        free = free @ scipy.linalg.null_space((axis @ free)[None])
        below, above = (
            _walk(laplace, line, start, whitener @ free)
            for line, start in zip(lines, starts, strict=True)
        )
        knots = [*(x._replace(distance=-x.distance) for x in reversed(below)), *above]
        profiles.append(Profile(element, axis, *map(np.array, zip(*knots, strict=True))))
    return profiles


def _is_normal(mode: Evaluation, start: Integral | None) -> bool:
    least, most = _NORMAL_FALLS
    return start is not None and least < mode.log_density - start.log_density < most


def _walk(
    laplace: Laplace,
    line: Float[np.ndarray, " size"],
    start: Integral | None,
    free: Float[np.ndarray, "size free"],
) -> list[_Knot]:
    """One side of a profile. It sets out along `line`, with `start` at the first distance."""
    marginal, mode, _, _ = laplace
    centre = mode.population.position
    knots = [_Knot(_NEAR, _NEAR**2 / 2, _NEAR * line)]
    precision = np.eye(free.shape[1])
    here = None
    for distance in _DISTANCES:
        last = knots[-1]
        ahead = last.deviation + (distance - last.distance) * line
        here = (
            marginal.with_gradient(start) if here is None else marginal.move(here, centre + ahead)
        )
        if here is None:
            return [*knots, _Knot(distance, _STEEPEST, ahead)]
        here, precision = _onto_ridge(laplace, here, free, precision)
        deviation = here.population.position - centre
        knots.append(_Knot(distance, mode.log_density - here.log_density, deviation))
        if knots[-1].fall > _NEGLIGIBLE:
            break
        line = (deviation - last.deviation) / (distance - last.distance)
    return knots


def _onto_ridge(
    laplace: Laplace,
    here: Evaluation,
    free: Float[np.ndarray, "size free"],
    precision: Float[np.ndarray, "free free"],
) -> tuple[Evaluation, Float[np.ndarray, "free free"]]:
    """The highest point in the `free` directions, by BFGS, and the precision that it learned."""
    for _ in range(_MOST_STEPS):
        gradient = here.gradient @ free
        step = np.linalg.solve(precision, gradient)
        higher = None if step @ gradient < _ARRIVED else uphill(laplace.marginal, here, free @ step)
        if higher is None:
            break
        moved = np.linalg.pinv(free) @ (higher.population.position - here.population.position)
        precision = updated_by_bfgs(precision, moved, gradient - higher.gradient @ free)
        here = higher
    return here, precision
