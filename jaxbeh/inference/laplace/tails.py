"""Tails of the population's posterior that its curvature at the mode does not show.

Where data limit a value on one side only, a narrow peak can stand on a plateau that holds most of
the mass. Importance sampling of people's effects cannot see that, so the posterior itself is
followed outwards, along each element of `theta` with the others held.
"""

import numpy as np
from jaxtyping import Bool, Float

from jaxbeh.inference.laplace.approximation import Laplace

_DISTANCES = (4.0, 8.0, 16.0, 32.0, 64.0)  # In SDs of the normal approximation.
_NEGLIGIBLE = 6.0  # A log density this far below the mode's ends the walk.
_STEEPEST = 50.0  # Stands for any greater fall.
_LIMIT = 1.96
_MOST_BEYOND = 0.15  # The share of the mass past one limit, where a normal curve has 0.025.
_GRID = np.linspace(0, _DISTANCES[-1], 1281)


def has_long_tail(laplace: Laplace) -> Bool[np.ndarray, " theta"]:
    """False for the SDs and correlations, whose skew is allowed for."""
    population = laplace.mode.population
    directions = np.linalg.inv(population.theta_slopes)  # In the position.
    is_spread = np.abs(population.scale_slopes).sum((1, 2)) > 0
    verdicts = np.zeros(len(directions), dtype=bool)
    for i, direction in enumerate(directions):
        if not is_spread[np.abs(direction).argmax()]:
            step = direction / np.linalg.norm(np.linalg.solve(laplace.whitener, direction))
            sides = np.array([_density_along(laplace, sign * step) for sign in (-1, 1)])
            verdicts[i] = sides[:, _GRID > _LIMIT].sum(1).max() > _MOST_BEYOND * sides.sum()
    return verdicts


def _density_along(
    laplace: Laplace, step: Float[np.ndarray, " size"]
) -> Float[np.ndarray, " grid"]:
    """Over that at the mode. The root of its fall is interpolated, which is exact for a normal."""
    mode = laplace.mode
    last = mode
    falls = [0.0]
    for distance in _DISTANCES:
        last = laplace.marginal.move(last, mode.population.position + distance * step)
        falls.append(_STEEPEST if last is None else mode.log_density - last.log_density)
        if last is None or falls[-1] > _NEGLIGIBLE:
            break
    distances = [0, *_DISTANCES][: len(falls)]
    roots = np.interp(_GRID, distances, np.sqrt(np.maximum(falls, 0)), right=np.inf)
    return np.exp(-(roots**2))
