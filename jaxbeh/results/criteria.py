"""Predictive accuracy from the log likelihood of each observation at each posterior draw.

The formulas are those of Vehtari, Gelman and Gabry (2017), Statistics and Computing 27, 1413-1432.
They work on many observations at once, where ArviZ takes one at a time.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float, Int, UInt64

_LEAST_DRAWS = 1000
_MOST_EVALUATIONS = 10**8


class Observations(NamedTuple):
    """What a fit predicts. Equal observations have equal `signatures`, in any fit."""

    unit: str  # "person" or "trial".
    meaning: str  # Follows "One observation is".
    signatures: UInt64[np.ndarray, " n"]
    weights: Float[np.ndarray, " n"]  # How many each stands for.
    parameters: int
    # Computed only when read: some observations' positions, and their log likelihoods.
    pieces: Iterable[tuple[Int[np.ndarray, " some"], Float[np.ndarray, "some draws"]]]
    at_estimate: float  # The log likelihood of them all.
    objection: str = ""  # Why the fit cannot be ranked by these observations, if it cannot.
    unscored: int = 0  # How many of them the likelihood takes as given.

    @property
    def scored(self) -> int:
        return int(self.weights.sum()) - self.unscored


class Pointwise(NamedTuple):
    """Each observation's log predictive density by several estimates, and LOO's diagnostic."""

    loo: Float[np.ndarray, " n"]
    waic: Float[np.ndarray, " n"]
    fitted: Float[np.ndarray, " n"]  # The log of the mean likelihood.
    mean: Float[np.ndarray, " n"]  # The mean of the log likelihood.
    pareto_k: Float[np.ndarray, " n"]


def evenly(draws: int, cost: int) -> slice:
    """The draws to score, where each costs `cost` evaluations: fewer if that is many."""
    thinning = min(draws // _LEAST_DRAWS, draws * cost // _MOST_EVALUATIONS)
    return slice(None, None, max(1, thinning))


def pointwise(log_likelihood: Float[np.ndarray, "n draws"]) -> Pointwise:
    descending = -np.sort(-log_likelihood)
    fitted = _log_sum_exp(descending) - np.log(descending.shape[1])
    # Leaving an observation out weights each draw by its inverse likelihood.
    log_weights = descending[:, -1:] - descending
    pareto_k = _smooth_tail(log_weights)
    return Pointwise(
        loo=_log_sum_exp(log_weights + descending) - _log_sum_exp(log_weights),
        waic=fitted - descending.var(1, ddof=1),
        fitted=fitted,
        mean=descending.mean(1),
        pareto_k=pareto_k,
    )


def _smooth_tail(log_weights: Float[np.ndarray, "n draws"]) -> Float[np.ndarray, " n"]:
    """Pareto smoothing, in place, of log weights that ascend to 0. Returns the Pareto k."""
    draws = log_weights.shape[1]
    tail = int(np.ceil(min(draws / 5, 3 * np.sqrt(draws))))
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


def _log_sum_exp(values: Float[np.ndarray, "n draws"]) -> Float[np.ndarray, " n"]:
    top = values.max(1)
    return top + np.log(np.exp(values - top[:, None]).sum(1))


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
