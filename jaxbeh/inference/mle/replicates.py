"""Draws from a normal approximation about a maximum, for what has no profile limits."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float

from jaxbeh.core.draws import Z
from jaxbeh.core.estimate import Intervals
from jaxbeh.design.links import Link

REPLICATES = 2000
# How much farther than a normal approximation's a profile limit may lie, for that to stand in.
_NEARLY_QUADRATIC = 1.35


def about_maximum(
    theta: Float[np.ndarray, " theta"],
    whitener: Float[np.ndarray, "theta theta"],
    limits: Intervals,
    spreads: Mapping[int, Link],
    generator: np.random.Generator,
) -> Float[np.ndarray, "replicates theta"]:
    """The estimate, and then draws; or NaN for those, where they would mislead.

    `whitener @ whitener.T` is the covariance, and `limits` are those of the elements of theta.
    `spreads` are elements such as SDs, which may reach a bound without spoiling the rest. Those
    that do are drawn between their own limits.
    """
    noise = generator.normal(size=(REPLICATES, len(theta)))
    noise[0] = 0
    reach = np.maximum(limits.upper - theta, theta - limits.lower)
    is_regular = np.isfinite(limits.se) & (reach < _NEARLY_QUADRATIC * Z * limits.se)
    irregular = np.flatnonzero(~is_regular).tolist()
    draws = np.tile(theta, (REPLICATES, 1))
    if not set(irregular) <= set(spreads):
        draws[1:] = np.nan
        return draws
    is_curved = np.linalg.norm(whitener, axis=1) < 2 * np.nan_to_num(limits.se, posinf=0)
    is_curved |= is_regular
    root = np.linalg.inv(whitener).T[is_curved]
    draws[:, is_curved] += noise[:, is_curved] @ np.linalg.inv(np.linalg.cholesky(root @ root.T))
    for i in irregular:
        z = (draws[1:, i] - theta[i]) / limits.se[i] if is_curved[i] else noise[1:, i]
        draws[1:, i] = _between(z, spreads[i], [limits.lower[i], theta[i], limits.upper[i]])
    return draws


def _between(
    z: Float[np.ndarray, " draws"], link: Link, landmarks: list[float]
) -> Float[np.ndarray, " draws"]:
    """Standard normal draws, stretched in natural units to a lower limit, estimate and upper."""
    lower, estimate, upper = link.inverse(np.clip(landmarks, -20, 5))
    natural = estimate + z / Z * np.where(z > 0, upper - estimate, estimate - lower)
    return link.forward(np.clip(natural, *link.inverse([-20, 20])))
