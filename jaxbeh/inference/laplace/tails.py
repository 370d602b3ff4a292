"""Tails of the population's posterior that its curvature at the mode does not show.

Where data limit a value on one side only, a narrow peak can stand on a plateau that holds most of
the mass. Importance sampling of people's effects cannot see that, so the posterior itself is
followed outwards, along each element of `theta` with the others held.
"""

import numpy as np
from jaxtyping import Float

from jaxbeh.inference.laplace.approximation import Laplace
from jaxbeh.inference.laplace.marginal import Integral

_DISTANCES = (4.0, 8.0, 16.0, 32.0, 64.0)  # In SDs of the normal approximation.
_NEGLIGIBLE = 6.0  # A log density this far below the mode's ends the walk.
_STEEPEST = 50.0  # Stands for any greater fall.
_LIMIT = 1.96
_GRID = np.linspace(0, _DISTANCES[-1], 1281)


def shares_beyond(laplace: Laplace) -> dict[int, float]:
    """The larger share of the mass past a 95% limit, where a normal curve has 0.025.

    It is given for each element of `theta` but the SDs and correlations.
    """
    population = laplace.mode.population
    directions = np.linalg.inv(population.theta_slopes)  # In the position.
    shares = {}
    for i, direction in enumerate(directions):
        if not population.is_spread[np.abs(direction).argmax()]:
            step = direction / np.linalg.norm(np.linalg.solve(laplace.whitener, direction))
            sides = np.array([_density_along(laplace, sign * step) for sign in (-1, 1)])
            shares[i] = float(sides[:, _GRID > _LIMIT].sum(1).max() / sides.sum())
    return shares


def _density_along(
    laplace: Laplace, step: Float[np.ndarray, " size"]
) -> Float[np.ndarray, " grid"]:
    """Over that at the mode. The root of its fall is interpolated, which is exact for a normal."""
    mode = laplace.mode
    last: Integral | None = mode
    falls = [0.0]
    for distance in _DISTANCES:
        last = laplace.marginal.integral(last, mode.population.position + distance * step)
        falls.append(_STEEPEST if last is None else mode.log_density - last.log_density)
        if last is None or falls[-1] > _NEGLIGIBLE:
            break
    distances = [0, *_DISTANCES][: len(falls)]
    roots = np.interp(_GRID, distances, np.sqrt(np.maximum(falls, 0)), right=np.inf)
    return np.exp(-(roots**2))
