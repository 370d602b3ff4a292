"""An integral from the ratios of its integrand to a proposal's density, with its error."""

from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.special
from jaxtyping import Float

from jaxbeh.inference.nuts.convergence import effective_size
from jaxbeh.numerics.pareto import smooth_tail

_FEWEST_EFFECTIVE = 25
_LARGEST_ERROR = 0.5
_LONGEST_TAIL = 0.8  # As a Pareto k.
_REACH = 50.0  # Of the search for a bridge's root, beyond the ratios.


class Integral(NamedTuple):
    log_value: float
    se: float
    is_reliable: bool
    # Those that make a posterior sample of the proposal's points, and then of any draws.
    log_weights: Float[np.ndarray, " n"]


class AtDraws(NamedTuple):
    """Log ratios at a chain's draws, in order, and the weights that make those a posterior's."""

    log_ratios: Float[np.ndarray, " n"]
    weights: Float[np.ndarray, " n"]


def effective_number(log_weights: Float[np.ndarray, " n"]) -> float:
    """Kish's."""
    if not np.isfinite(log_weights).any():
        return 0.0
    return float(1 / (scipy.special.softmax(log_weights) ** 2).sum())


def by_importance(log_ratios: Float[np.ndarray, " n"]) -> Integral:
    count = len(log_ratios)
    effective = effective_number(log_ratios)
    if not effective:
        return Integral(np.nan, np.nan, False, log_ratios)
    log_sum = float(np.logaddexp.reduce(log_ratios))
    (pareto_k,) = smooth_tail(np.sort(log_ratios)[None] - log_ratios.max())
    # The weights' own variance misses a tail that goes on beyond the largest of them.
    shape = np.clip(pareto_k, 0, _LONGEST_TAIL)
    unseen = np.exp(log_ratios.max() - log_sum) * shape / (1 - shape)
    se = float(np.sqrt(max(count / effective - 1, 0) / (count - 1) + unseen**2))
    is_reliable = effective >= _FEWEST_EFFECTIVE and se < _LARGEST_ERROR
    return Integral(float(log_sum - np.log(count)), se, is_reliable, log_ratios)


def by_bridge(log_ratios: Float[np.ndarray, " n"], draws: AtDraws) -> Integral:
    """The optimal bridge of Meng and Wong (1996), with the error of Frühwirth-Schnatter (2004)."""
    weights = draws.weights / draws.weights.mean()
    of_draws = _efficiency(draws.log_ratios) * len(weights) / np.mean(weights**2)
    log_odds = np.log(of_draws / len(log_ratios))

    def shares(log_value: float) -> tuple[np.ndarray, np.ndarray]:
        """For each point, the probability that it came from the other of the two samples."""
        from_posterior = scipy.special.expit(log_ratios - log_value + log_odds)
        return from_posterior, scipy.special.expit(log_value - log_odds - draws.log_ratios)

    def imbalance(log_value: float) -> float:
        from_posterior, from_proposal = shares(log_value)
        return from_posterior.sum() - of_draws * np.mean(weights * from_proposal)

    every = np.concatenate([log_ratios, draws.log_ratios])
    if not (np.isfinite(log_ratios).any() and np.isfinite(draws.log_ratios).all()):
        return Integral(np.nan, np.nan, False, every)
    low, high = np.quantile(every[np.isfinite(every)], [0, 1])
    log_value = float(scipy.optimize.brentq(imbalance, low - _REACH, high + _REACH))  # pyright: ignore
    from_posterior, from_proposal = shares(log_value)
    errors = weights * (from_proposal / np.mean(weights * from_proposal) - 1)
    variance = from_posterior.var() / from_posterior.mean() ** 2 / len(log_ratios)
    variance += errors.var() / (_efficiency(errors) * len(errors))
    log_weights = -np.logaddexp(0, log_value - log_odds - every)
    log_weights[len(log_ratios) :] += np.log(weights * of_draws / len(weights))
    is_reliable = bool(from_posterior.sum() >= _FEWEST_EFFECTIVE)
    return Integral(log_value, float(np.sqrt(variance)), is_reliable, log_weights)


def _efficiency(series: Float[np.ndarray, " n"]) -> float:
    """The effective sample size of its mean, as a share of its length."""
    if not np.isfinite(series).all() or np.ptp(series) == 0:
        return 1.0
    halves = series[len(series) % 2 :].reshape(1, 2, -1)
    return min(float(effective_size(halves)[0]) / halves.size, 1.0)
