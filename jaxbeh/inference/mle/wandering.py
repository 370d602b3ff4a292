"""Draws about a maximum that follow its likelihood, for predictions with the fit's uncertainty.

A normal approximation would leave the curved ridges that these likelihoods have. So short chains
start at the maximum and take Langevin steps with Metropolis's correction, on the link scale.
"""

import math

import numpy as np
from jaxtyping import Float, Int

from jaxbeh.core.problem import Problem
from jaxbeh.inference.mle.compressed import searcher_of
from jaxbeh.inference.mle.peaks import polish
from jaxbeh.numerics.trees import put, take

_CHAINS = 16
_WARMUP = 40
_THINNING = 3
_ACCEPTANCE = 0.6


def about_maxima(
    problem: Problem,
    groups: Int[np.ndarray, " some"],
    maxima: Float[np.ndarray, "some theta"],
    count: int,
    generator: np.random.Generator,
) -> Float[np.ndarray, "some count theta"]:
    searcher = searcher_of(problem)
    whitener = polish(searcher, groups, maxima).whitener
    # The way to a bound has no end, and no step along it changes a prediction.
    whitener = whitener / np.linalg.norm(whitener, axis=1, keepdims=True).clip(1)
    whitener = whitener.repeat(_CHAINS, axis=0)
    group = groups.repeat(_CHAINS)
    point = searcher.run(group, maxima.repeat(_CHAINS, axis=0)).point
    step = np.full((len(group), 1), 0.7)
    kept = []
    for iteration in range(_WARMUP + _THINNING * math.ceil(count / _CHAINS)):
        noise = generator.normal(size=point.theta.shape)
        momentum = noise - step / 2 * np.einsum("np,npq->nq", point.gradient, whitener)
        move = step * np.einsum("npq,nq->np", whitener, momentum)
        proposal = searcher.run(group, point.theta + move).point
        momentum -= step / 2 * np.einsum("np,npq->nq", proposal.gradient, whitener)
        gain = point.loss - proposal.loss + (noise**2 - momentum**2).sum(1) / 2
        is_accepted = gain > -generator.exponential(size=len(group))
        put(point, is_accepted, take(proposal, is_accepted))
        if iteration < _WARMUP:
            acceptance = is_accepted.reshape(-1, _CHAINS).mean(1).repeat(_CHAINS)
            step *= np.exp((acceptance[:, None] - _ACCEPTANCE) / 2)
        elif (iteration - _WARMUP + 1) % _THINNING == 0:
            kept.append(point.theta.reshape(len(groups), _CHAINS, -1).copy())
    return np.concatenate(kept, axis=1)[:, :count]
