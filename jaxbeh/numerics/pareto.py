"""Pareto smoothing of importance weights, many sets at once."""

import numpy as np
import scipy.special
from jaxtyping import Float

WORST_K = 0.7


def smooth_tail(
    log_weights: Float[np.ndarray, "n draws"], efficiency: float = 1.0
) -> Float[np.ndarray, " n"]:
    """Pareto smoothing, in place, of log weights that ascend to 0. Returns the Pareto k.

    `efficiency` is the draws' effective sample size over their number.
    """
    draws = log_weights.shape[1]
    tail = int(np.ceil(min(draws / 5, 3 * np.sqrt(draws / efficiency))))
    cutoff = np.exp(log_weights[:, -tail - 1 : -tail])
    with np.errstate(all="ignore"):
        k, scale = _fit_pareto(np.exp(log_weights[:, -tail:]) - cutoff)
        probabilities = (np.arange(tail) + 0.5) / tail
        excess = scale[:, None] * np.expm1(-k[:, None] * np.log1p(-probabilities)) / k[:, None]
        smoothed = np.minimum(np.log(cutoff + excess), 0)
    usable = np.isfinite(smoothed).all(1)
    log_weights[usable, -tail:] = smoothed[usable]
    # A tail that cannot be fitted is harmless if its weights are much alike.
    is_flat = log_weights[:, -tail - 1] > -1
    return np.where(usable, k, np.where(is_flat, 0, np.inf))


def _fit_pareto(
    excess: Float[np.ndarray, "n tail"],
) -> tuple[Float[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """The shape and scale for each sorted row (Zhang and Stephens 2009), with a weak prior.

    Their parameter `b` is minus the shape over the scale. It is averaged over a grid.
    """
    n = excess.shape[1]
    points = 30 + int(np.sqrt(n))
    steps = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    lower_quartile = excess[:, [int(n / 4 + 0.5) - 1]]
    grid = 1 / excess[:, -1:] + steps / (3 * lower_quartile)
    shapes = np.stack([np.log(1 - b[:, None] * excess).mean(1) for b in grid.T], axis=1)
    log_likelihood = n * (np.log(-grid / shapes) - shapes - 1)
    b = (grid * scipy.special.softmax(log_likelihood, axis=1)).sum(1)
    shape = np.log1p(-b[:, None] * excess).mean(1)
    return (n * shape + 5) / (n + 10), -shape / b
