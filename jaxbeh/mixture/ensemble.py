"""The posterior of a truncated mixture, by differential evolution (ter Braak 2006).

Where much of a component may be missing, its weight, mean and SD lie along a ridge. Gibbs sampling
would creep along it, and resamples seldom reach its far end. Here each of many walkers proposes a
move by the difference between two others. The priors are those of `gibbs`.
"""

import math
from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array, Float

from jaxbeh import programs
from jaxbeh.design.priors import CONTAMINANT
from jaxbeh.inference.compression import agrees_at_draws
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.expectation import Windows
from jaxbeh.mixture.maxima import held, padded_points, padded_sizes
from jaxbeh.mixture.model import Mixture
from jaxbeh.mixture.nodes import gauss_points
from jaxbeh.mixture.samples import Points, Sample
from jaxbeh.mixture.windows import padded
from jaxbeh.numerics import precision
from jaxbeh.numerics.logarithm import log

_HALF = 125  # Of the walkers. One half moves while the other stands still.
_ROUNDS = 8  # Of which the later half each give one draw from every walker.
_MOVES = 64  # In a round.
_NODES = 32
_CHECKED_ONE_IN = 4  # Of the draws.
_FAR = 30  # On a logit scale.
_ASTRAY = 10  # In log density under the median, at which a walker starts again.

Theta = Float[
    Any, "theta walkers"
]  # Logits of the splits, means, log SDs, the contaminant's logit.


class _Target(NamedTuple):
    points: Points
    windows: Windows
    median: Any
    spread: Any
    least_sds: Float[Any, " components"]
    is_ordered: Any


def draw(
    model: Mixture,
    sample: Sample,
    points: Points,
    starts: Components,
    generator: np.random.Generator,
    *,
    is_compressed: bool,
) -> Components:
    """The first of the `starts`, and then 1,000 draws from walkers that set out from the others.

    What is fixed is the same in every walker, so no move changes it. If `is_compressed`, they
    first walk on a Gauss rule, whose draws are kept if all the points score them alike.
    """
    is_held = held(model)
    windows = sample.penalised(cast(Windows, sample.windows))
    size, window_size = padded_sizes(points, windows)
    x, counts, of_contaminant = padded_points(points, size)
    target = _Target(
        Points(np.where(counts > 0, x, x[0]), counts, of_contaminant),
        padded(windows, window_size),
        np.median(sample.x),
        sample.spread,
        np.where(is_held[2], 0, 0.999 * sample.least_sd),
        not is_held.any(),
    )
    natural = starts.take(1 + np.arange(2 * _HALF)).parameters(model)
    theta = np.array(list(natural.values()))
    k = model.components
    logits = [*range(k - 1), -1]
    theta[logits] = scipy.special.logit(theta[logits]).clip(-_FAR, _FAR)
    theta[-k - 1 : -1] = np.log(theta[-k - 1 : -1])

    shape = _ROUNDS, _MOVES, _HALF
    first = generator.integers(_HALF, size=shape)
    second = (first + generator.integers(1, _HALF, size=shape)) % _HALF
    # Short moves follow a ridge that bends.
    lengths = 2.38 / np.sqrt(2 * len(theta)) * generator.uniform(0.1, 1.1, shape)
    noise = first, second, lengths, -generator.exponential(size=shape)

    def walked(target: _Target) -> Components:
        with precision.scope():
            rounds = np.asarray(_walk(target, theta, noise), dtype=float)
        kept = np.concatenate(rounds[_ROUNDS // 2 :], axis=1)
        kept[logits] = scipy.special.expit(kept[logits])
        kept[-k - 1 : -1] = np.exp(kept[-k - 1 : -1])
        values = dict(zip(natural, kept, strict=True))
        return Components.from_parameters(model, {**values, **model.fixed})

    drawn = None
    if is_compressed:
        nodes = gauss_points(sample, points, _NODES)
        drawn = walked(target._replace(points=nodes))
        some = drawn.take(slice(None, None, _CHECKED_ONE_IN))
        is_alike = agrees_at_draws(_log_likelihood(nodes, some), _log_likelihood(points, some))
        drawn = drawn if is_alike else None
    drawn = drawn or walked(target)
    return Components.end_to_end([starts.take([0]), drawn])


def _log_likelihood(points: Points, draws: Components) -> Float[np.ndarray, " draws"]:
    """But for the windows."""
    x, counts, of_contaminant = points
    return counts @ draws.shares(draws.log_terms(x[:, None]), of_contaminant[:, None])[0]


@partial(programs.jit, one_core=True)
def _walk(target: _Target, theta: Theta, noise: Any) -> Float[Array, "rounds theta walkers"]:
    def move(halves: Any, noise: Any) -> tuple[Any, None]:
        (theta, height), (others, other_heights) = halves
        first, second, lengths, thresholds = noise
        tried = theta + lengths * (others[:, first] - others[:, second])
        tried_height = _log_density(target, tried)
        is_better = tried_height - height > thresholds
        moved = jnp.where(is_better, tried, theta), jnp.where(is_better, tried_height, height)
        return ((others, other_heights), moved), None

    def one_round(walkers: Any, given: Any) -> tuple[Any, Theta]:
        number, noise = given
        theta, height = walkers
        order = jnp.argsort(-height)
        everyone = jnp.arange(2 * _HALF)
        is_astray = (number < _ROUNDS // 4) & ~(height > height[order[_HALF]] - _ASTRAY)
        source = jnp.where(is_astray, order[everyone % _HALF], everyone)
        halves = tuple((theta[:, half], height[half]) for half in jnp.split(source, 2))
        halves, _ = jax.lax.scan(move, halves, noise)
        theta, height = jax.tree.map(lambda *x: jnp.concatenate(x, axis=-1), *halves)
        return (theta, height), theta

    walkers = theta, _log_density(target, theta)
    return jax.lax.scan(one_round, walkers, (jnp.arange(_ROUNDS), noise))[1]


def _log_density(target: _Target, theta: Theta) -> Float[Array, " walkers"]:
    k = len(theta) // 3
    splits, means, log_sds, (odds,) = jnp.split(theta, [k - 1, 2 * k - 1, 3 * k - 1])
    sds = jnp.exp(log_sds)
    log_share = jax.nn.log_sigmoid(odds)
    log_left = jnp.cumsum(jax.nn.log_sigmoid(-splits), axis=0)
    log_weights = jnp.pad(jax.nn.log_sigmoid(splits), ((0, 1), (0, 0)))
    log_weights += jnp.pad(log_left, ((1, 0), (0, 0)))
    weights = jnp.exp(log_weights + log_share - odds)

    heights = weights / (sds * math.sqrt(2 * math.pi))
    per_sd = 1 / sds
    share = jnp.exp(log_share)
    x, counts, of_contaminant = target.points
    total = jnp.exp(of_contaminant)[:, None] * share
    for height, mean, scale in zip(heights, means, per_sd, strict=True):
        total += height * jnp.exp(-(((x[:, None] - mean) * scale) ** 2) / 2)
    of_times = counts @ log(total)

    low, high, seen, contaminant_kept = target.windows
    distances = (means - jnp.stack([low, high])[..., None, None]) * per_sd
    below = jax.lax.erfc(distances / math.sqrt(2)) / 2
    kept = (weights * (below[1] - below[0])).sum(1)
    kept += contaminant_kept[:, None] * share
    of_windows = seen @ jnp.log(jnp.maximum(kept, jnp.finfo(kept.dtype).eps))

    of_means = -(((means - target.median) / (2 * target.spread)) ** 2) / 2
    of_sds = -((log_sds - jnp.log(target.spread / 2)) ** 2) / 2
    log_prior = (2 * log_weights + of_means + of_sds).sum(0)
    log_prior += CONTAMINANT.a * log_share + CONTAMINANT.b * (log_share - odds)

    is_allowed = (sds >= target.least_sds[:, None]).all(0)
    is_allowed &= (jnp.diff(means, axis=0) > 0).all(0) | ~target.is_ordered
    return jnp.where(is_allowed, of_times - of_windows + log_prior, -jnp.inf)
