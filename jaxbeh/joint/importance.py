"""Draws from a posterior of a few dimensions, by importance sampling from a t that adapts to it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float

from jaxbeh.inference.nuts.mode import Mode

_SAMPLES_PER_ROUND = 400
_MOST_ROUNDS = 12
_DEGREES_OF_FREEDOM = 5
# Effective sample sizes.
_ENOUGH = 120
_LEAST_TO_ADAPT = 40


class _Proposal(NamedTuple):
    """A multivariate t, whose scale matrix is `root @ root.T`."""

    centre: Float[np.ndarray, " size"]
    root: Float[np.ndarray, "size size"]

    def draw(self, generator: np.random.Generator) -> Float[np.ndarray, "n size"]:
        t = generator.normal(size=(_SAMPLES_PER_ROUND, len(self.centre)))
        t /= np.sqrt(generator.chisquare(_DEGREES_OF_FREEDOM, (len(t), 1)) / _DEGREES_OF_FREEDOM)
        return self.centre + t @ self.root.T

    def log_density(self, points: Float[np.ndarray, "n size"]) -> Float[np.ndarray, " n"]:
        """Up to a constant that all proposals share."""
        squares = (np.linalg.solve(self.root, (points - self.centre).T) ** 2).sum(0)
        power = -(_DEGREES_OF_FREEDOM + len(self.centre)) / 2
        return power * np.log1p(squares / _DEGREES_OF_FREEDOM) - np.linalg.slogdet(self.root)[1]

    def adapted(
        self, points: Float[np.ndarray, "n size"], weights: Float[np.ndarray, " n"]
    ) -> "_Proposal":
        centre = weights @ points
        covariance = (points - centre).T * weights @ (points - centre)
        return _Proposal(centre, np.linalg.cholesky(covariance + 0.01 * self.root @ self.root.T))


def resample(
    log_density: Callable[[Float[np.ndarray, "n size"]], Float[np.ndarray, " n"]],
    mode: Mode,
    count: int,
    generator: np.random.Generator,
) -> tuple[Float[np.ndarray, "count size"], float]:
    """`count` draws, with their effective sample size."""
    proposals = [_Proposal(mode.position, mode.whitener)]
    points = np.empty((0, len(mode.position)))
    log_posterior = np.empty(0)
    weights = np.empty(0)
    for _ in range(_MOST_ROUNDS):
        new = proposals[-1].draw(generator)
        points = np.vstack([points, new])
        log_posterior = np.append(log_posterior, log_density(new))
        # Every draw is weighted as if from the mixture of all the proposals.
        log_proposals = [proposal.log_density(points) for proposal in proposals]
        log_weights = log_posterior - np.logaddexp.reduce(log_proposals, axis=0)
        weights = scipy.special.softmax(log_weights)
        if _effective_size(weights) > _ENOUGH:
            break
        proposals.append(proposals[-1].adapted(points, _tempered(log_weights)))

    systematic = (np.arange(count) + generator.random()) / count
    chosen = np.searchsorted(np.cumsum(weights), systematic).clip(0, len(weights) - 1)
    return points[chosen], _effective_size(weights)


def _tempered(log_weights: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
    """Weights that are flattened until a proposal can be fitted to them, if that is possible."""
    for i in range(30):
        weights = scipy.special.softmax(log_weights * 0.7**i)
        if _effective_size(weights) > _LEAST_TO_ADAPT:
            return weights
    return scipy.special.softmax(log_weights)


def _effective_size(weights: Float[np.ndarray, " n"]) -> float:
    return float(1 / (weights @ weights))
