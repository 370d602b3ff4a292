"""What `sigma_s` would be if `d` and `c` correlated across people, which yes and no cannot show.

docs/sdt-mathematics.md derives it.
"""

import numpy as np
import scipy.special
from jaxtyping import Float

from jaxbeh.design.structure import Structure

PRIOR_SD = 0.3  # Of the correlation.


def possible(draws: int, counts: Float[np.ndarray, "..."]) -> Float[np.ndarray, " draws"]:
    """Quantiles of the correlation's prior, shuffled. The first is 0, for an estimate.

    The `counts` of answers seed the order, so that a fit repeats and two groups are independent.
    """
    generator = np.random.default_rng(counts.astype(int).ravel())
    shares = (generator.permutation(draws) + 0.5) / draws
    edge = scipy.special.ndtr(-1 / PRIOR_SD)
    correlations = PRIOR_SD * scipy.special.ndtri(edge + (1 - 2 * edge) * shares)
    correlations[0] = 0
    return correlations


def average(
    structure: Structure, parameter: str, theta: Float[np.ndarray, "draws theta"]
) -> Float[np.ndarray, " draws"]:
    """Over a parameter's cells, on its link scale."""
    block = structure.blocks[parameter]
    mean = structure.coefficients.linear(block, block.matrix.values.mean(0, keepdims=True))
    return mean.at(theta)[:, 0]


def factor_on_sigma_s(
    structure: Structure,
    theta: Float[np.ndarray, "draws theta"],
    correlation: Float[np.ndarray, " draws"] | float,
) -> Float[np.ndarray, " draws"]:
    variance_d, variance_c = (_variance(structure, name, theta) for name in ("d", "c"))
    of_z_rates = (variance_c - variance_d / 4) / np.maximum(variance_c + variance_d / 4, 1e-300)
    b = correlation * np.sqrt((1 - of_z_rates**2) / (1 - correlation**2))
    return np.sqrt(b**2 + 1) - b


def _variance(
    structure: Structure, parameter: str, theta: Float[np.ndarray, "draws theta"]
) -> Float[np.ndarray, " draws"]:
    """Between people, at the mean design. Under a curved link it is that of the tangent."""
    people = structure.factors[0]
    sd, root = people.covariance(structure.coefficients, theta)
    means = np.array([1 if x.values is None else x.values.mean() for x in people.effects])
    is_on_it = [effect.parameter == parameter for effect in people.effects]
    loads = ((sd * means)[:, :, None] * root)[:, is_on_it].sum(1)
    slope = structure.blocks[parameter].parameter.link.slope(average(structure, parameter, theta))
    return (loads**2).sum(1) * slope**2


def in_cells(
    sigma_s: Float[np.ndarray, "cells draws"],
    average_if_correlated: Float[np.ndarray, " draws"],
    average_sigma_s: Float[np.ndarray, " draws"],
) -> Float[np.ndarray, "cells draws"]:
    """Every condition gets the factor that their average does."""
    return sigma_s * (average_if_correlated / average_sigma_s)
