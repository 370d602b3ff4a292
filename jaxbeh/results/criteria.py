"""Predictive accuracy from the log likelihood of each observation at each posterior draw.

The formulas are those of Vehtari, Gelman and Gabry (2017), Statistics and Computing 27, 1413-1432.
They work on many observations at once, where ArviZ takes one at a time.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt64

from jaxbeh.core.draws import Draws
from jaxbeh.numerics.pareto import smooth_tail

_LEAST_DRAWS = 1000
_MOST_EVALUATIONS = 10**8
_MOST_FOR_EFFICIENCY = 512  # Quantities.

PERSON = "a person, with their effects integrated out, so the criteria predict new people"

_is_thinned = ContextVar("thinning", default=True)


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
    are_rows: bool = True  # Whether they are the rows of the fit's data, in order.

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
    return slice(None, None, max(1, thinning) if _is_thinned.get() else 1)


@contextlib.contextmanager
def at_every_draw() -> Iterator[None]:
    """`Observations.pieces` that are read within this are not thinned."""
    token = _is_thinned.set(False)
    try:
        yield
    finally:
        _is_thinned.reset(token)


def effective_draws(groups: Sequence[Draws]) -> float:
    """The mean effective sample size of a sampler's quantities. Other draws are independent."""
    from jaxbeh.inference.nuts.convergence import effective_size

    sampled = [draws for draws in groups if draws.statistics]
    if not sampled:
        return np.inf
    series = [x for draws in sampled for x in draws.population.values()]
    effects = (x.values for draws in sampled for x in draws.effects.values())
    series += [of_level for values in effects for of_level in np.moveaxis(values, 2, 0)]
    some = np.array(series[:: -(-len(series) // _MOST_FOR_EFFICIENCY)])
    half = some.shape[2] // 2
    split = np.concatenate([some[..., :half], some[..., -half:]], axis=1)
    return float(effective_size(split[np.ptp(split, axis=(1, 2)) > 0]).mean())


def pointwise(log_likelihood: Float[np.ndarray, "n draws"], efficiency: float = 1.0) -> Pointwise:
    descending = -np.sort(-log_likelihood)
    fitted = _log_sum_exp(descending) - np.log(descending.shape[1])
    # Leaving an observation out weights each draw by its inverse likelihood.
    log_weights = descending[:, -1:] - descending
    pareto_k = smooth_tail(log_weights, efficiency)
    return Pointwise(
        loo=_log_sum_exp(log_weights + descending) - _log_sum_exp(log_weights),
        waic=fitted - descending.var(1, ddof=1),
        fitted=fitted,
        mean=descending.mean(1),
        pareto_k=pareto_k,
    )


def weighted_pointwise(
    log_likelihood: Float[np.ndarray, "n draws"], log_weights: Float[np.ndarray, " draws"]
) -> Pointwise:
    """For independent draws, which these weights make a sample of the posterior."""
    log_weights = log_weights - np.logaddexp.reduce(log_weights)
    weights = np.exp(log_weights)
    fitted = _log_sum_exp(log_weights + log_likelihood)
    mean = log_likelihood @ weights
    variance = (log_likelihood - mean[:, None]) ** 2 @ weights

    order = np.argsort(log_weights - log_likelihood)
    left_out = np.take_along_axis(log_weights - log_likelihood, order, 1)
    largest = left_out[:, -1:].copy()
    left_out -= largest
    pareto_k = smooth_tail(left_out)
    # Weighted again by the likelihood, the draws give the whole posterior, whose weight is 1.
    return Pointwise(-_log_sum_exp(left_out + largest), fitted - variance, fitted, mean, pareto_k)


def _log_sum_exp(values: Float[np.ndarray, "n draws"]) -> Float[np.ndarray, " n"]:
    top = values.max(1)
    return top + np.log(np.exp(values - top[:, None]).sum(1))
