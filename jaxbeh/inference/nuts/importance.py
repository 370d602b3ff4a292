"""Draws from a posterior of a few dimensions, by importance sampling from a t that adapts to it."""

from typing import Any

import numpy as np
import scipy.special

from jaxbeh.inference.nuts.chain import Metric, probe
from jaxbeh.inference.nuts.mode import Mode
from jaxbeh.inference.target import Target
from jaxbeh.numerics.trees import take

_SAMPLES, _FREEDOM, _MOST_ROUNDS = 400, 5, 12
_ENOUGH, _LEAST_TO_ADAPT = 120, 40  # Effective sample sizes.


def resample(
    target: Target, mode: Mode, count: int, generator: np.random.Generator
) -> tuple[dict[str, Any], float]:
    """The sites' values at `count` draws, and how many independent ones they are worth."""
    size, centre, root = target.size, mode.position, mode.whitener
    plain, rounds = Metric(np.zeros(size), np.eye(size), np.ones(0)), []
    weights: Any = None
    for _ in range(_MOST_ROUNDS):
        z = generator.normal(size=(_SAMPLES, size))
        z /= np.sqrt(generator.chisquare(_FREEDOM, (_SAMPLES, 1)) / _FREEDOM)
        rounds.append((centre, root, probe(target, plain, centre + z @ root.T)))
        x, lp = (np.concatenate([getattr(r[2], name) for r in rounds]) for name in ("y", "lp"))
        # Every draw is weighted as if from the mixture of all the proposals.
        proposals = [_log_t(x, centre, root) for centre, root, _ in rounds]
        log_weights = lp - scipy.special.logsumexp(proposals, axis=0)
        weights = scipy.special.softmax(log_weights)
        if 1 / (weights @ weights) > _ENOUGH:
            break
        tempered = (scipy.special.softmax(log_weights * 0.7**i) for i in range(30))
        soft = next((w for w in tempered if 1 / (w @ w) > _LEAST_TO_ADAPT), weights)
        centre = soft @ x
        root = np.linalg.cholesky((x - centre).T * soft @ (x - centre) + 0.01 * root @ root.T)
    values = {
        name: np.concatenate([r[2].values[name] for r in rounds]) for name in rounds[0][2].values
    }
    evenly = (np.arange(count) + generator.random()) / count
    chosen = np.searchsorted(np.cumsum(weights), evenly).clip(0, len(weights) - 1)
    return take(values, chosen), float(1 / (weights @ weights))


def _log_t(x: np.ndarray, centre: np.ndarray, root: np.ndarray) -> np.ndarray:
    squares = (np.linalg.solve(root, (x - centre).T) ** 2).sum(0)
    return -(_FREEDOM + len(centre)) / 2 * np.log1p(squares / _FREEDOM) - np.linalg.slogdet(root)[1]
