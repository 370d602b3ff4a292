"""How far people pull on the population's coefficients, beside how far the model expects them to.

Real people differ along a likelihood's ridges more than normal effects allow for, and no model of
times fits them exactly. Where several parameters are compared at once, the posterior is then too
sure. The sandwich estimate, with each person as a cluster, shows by how much.
"""

import numpy as np
from jaxtyping import Float

from jaxbeh.inference.laplace.approximation import Laplace

_DIFFERENCE = 1e-3  # In posterior SDs.
_LEAST_RATIO = 1e-3  # Of two SDs. An axis of no length would have no direction.


def axes(
    laplace: Laplace, theta: Float[np.ndarray, "chains draws theta"]
) -> dict[str, Float[np.ndarray, "chains draws"]]:
    """See `Draws.scatter`. There are none if someone's pull cannot be measured."""
    population = laplace.mode.population
    is_mean = ~population.is_spread
    root = _root_given_spreads(laplace)
    steps = np.zeros((len(root), len(is_mean)))
    steps[:, is_mean] = _DIFFERENCE * root.T
    above, below = (
        laplace.marginal.per_person(population.theta + side * steps, laplace.mode.effects)
        for side in (1, -1)
    )
    with np.errstate(invalid="ignore"):
        pulls = (above - below) / (2 * _DIFFERENCE)
    coefficients = theta.reshape(-1, len(is_mean))[:, is_mean]
    whitened = np.linalg.solve(root, (coefficients - coefficients.mean(0)).T)
    if not (np.isfinite(pulls).all() and np.isfinite(whitened).all()):
        return {}
    # The nearest series that have exactly unit variance and no correlation.
    left, _, right = np.linalg.svd(whitened, full_matrices=False)
    standard = left @ right * np.sqrt(len(coefficients))
    variances, directions = np.linalg.eigh(pulls @ pulls.T)
    ratios = np.sqrt(variances.clip(_LEAST_RATIO**2))
    scaled = (directions * ratios).T @ standard
    return {f"axis {i}": x.reshape(theta.shape[:2]) for i, x in enumerate(scaled)}


def _root_given_spreads(laplace: Laplace) -> Float[np.ndarray, "means means"]:
    """Of the coefficients' covariance, with the SDs and correlations held at the mode."""
    population = laplace.mode.population
    is_mean = ~population.is_spread
    whitening = np.linalg.inv(population.theta_slopes.T @ laplace.whitener)[:, is_mean]
    return np.linalg.inv(np.linalg.qr(whitening, mode="r"))
