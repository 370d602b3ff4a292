"""How far people pull on the population's coefficients, beside how far the model expects them to.

Real people differ along a likelihood's ridges more than normal effects allow for, and no model of
times fits them exactly. Where several parameters are compared at once, the posterior is then too
sure. The sandwich estimate, with each person as a cluster, shows by how much.
"""

from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.special
from jaxtyping import Float

from jaxbeh.core.draws import Z
from jaxbeh.inference.laplace.approximation import Laplace

_DIFFERENCE = 1e-3  # In posterior SDs.
_MOST_CODES = 4  # So few different numbers stand for groups.
_FEWEST = 3  # A smaller group counts as this many people.
_LEAST_RATIO = 1e-3  # Of two SDs. An axis of no length would have no direction.


def axes(
    laplace: Laplace, traits: pd.DataFrame, theta: Float[np.ndarray, "chains draws theta"]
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
        pulls = (above - below) / (2 * _DIFFERENCE) * _for_small_groups(traits)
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


def _for_small_groups(traits: pd.DataFrame) -> Float[np.ndarray, " people"]:
    """A small group's scatter is understated and uncertain, so it gets a t of its own.

    A person's group has as many people as 1 over their leverage. The posterior already has the t of
    all the groups pooled.
    """
    people = len(traits)
    columns = [np.ones((people, 1))]
    for _, trait in traits.items():
        is_number = trait.dtype.kind in "iuf" and trait.nunique() > _MOST_CODES
        of_trait = (trait - trait.mean()) / trait.std() if is_number else pd.get_dummies(trait)
        columns.append(np.asarray(of_trait))
    basis = scipy.linalg.orth(np.column_stack(columns).astype(float))
    sizes = np.maximum(1 / (basis**2).sum(1), _FEWEST)
    pooled = max(people, basis.shape[1] + _FEWEST - 1)
    return _t_over_z(sizes, sizes - 1) / _t_over_z(pooled, pooled - basis.shape[1])


def _t_over_z(size: Any, freedom: Any) -> Float[np.ndarray, "..."]:
    """How much wider a t interval is than a normal one with the variance of maximum likelihood."""
    return np.sqrt(size / freedom) * scipy.special.stdtrit(freedom, 0.975) / Z


def _root_given_spreads(laplace: Laplace) -> Float[np.ndarray, "means means"]:
    """Of the coefficients' covariance, with the SDs and correlations held at the mode."""
    population = laplace.mode.population
    is_mean = ~population.is_spread
    whitening = np.linalg.inv(population.theta_slopes.T @ laplace.whitener)[:, is_mean]
    return np.linalg.inv(np.linalg.qr(whitening, mode="r"))
