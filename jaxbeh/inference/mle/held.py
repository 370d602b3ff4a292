"""Which groups' estimates the weak prior holds back from far less plausible values."""

from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbeh.inference.mle.maxima import Maxima
from jaxbeh.inference.mle.peaks import polish
from jaxbeh.inference.mle.searcher import Searcher

_HELD = 1.0  # How much greater the penalty must be at the plain maximum than at the estimate.


def held_by_weak_prior(penalised: Searcher, best: Maxima) -> Bool[np.ndarray, " groups"]:
    """By a search without it, from each estimate that it penalises at all."""
    is_held = np.zeros(len(best.theta), dtype=bool)
    weak_prior = penalised.objective.weak_prior
    groups = np.flatnonzero(best.converged)
    if weak_prior is None or not len(groups):
        return is_held
    # With no weight in place of no prior, the search need not be compiled again.
    weightless = replace(weak_prior, weights=jax.device_put(0 * np.asarray(weak_prior.weights)))
    flat = penalised.of(replace(penalised.objective, weak_prior=weightless))

    def penalty(
        group: Int[np.ndarray, " n"], theta: Float[np.ndarray, "n theta"]
    ) -> Float[np.ndarray, " n"]:
        return penalised.run(group, theta).point.loss - flat.run(group, theta).point.loss

    at_estimate = penalty(groups, best.theta[groups])
    is_penalised = at_estimate > 0
    groups = groups[is_penalised]
    if len(groups):
        plain_maximum = polish(flat, groups, best.theta[groups]).point.theta
        is_held[groups] = penalty(groups, plain_maximum) - at_estimate[is_penalised] > _HELD
    return is_held
