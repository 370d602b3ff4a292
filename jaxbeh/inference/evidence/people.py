"""Each person's likelihood with their effects integrated out, by importance sampling.

People are independent given `theta` and any items' effects, so each has samples of their own. The
product of their estimates is unbiased, and so can stand for the likelihood in a larger integral.

The samples are of the noise that a hierarchy's guesses turn into effects, so they follow `theta`.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.special
from jaxtyping import Array, Float

from jaxbeh import programs
from jaxbeh.core import ridges
from jaxbeh.core.compiled.bent import noise_of, with_bends
from jaxbeh.core.compiled.hierarchy import Hierarchy, LayerEffects, draw_effects
from jaxbeh.core.estimate import Estimate
from jaxbeh.inference.threads import in_threads
from jaxbeh.numerics import devices
from jaxbeh.numerics.batches import in_batches

_BLOCK = 16  # Samples at one `theta`, in compiled code.
_TRIALS_PER_CALL = 2**19
_MOST_BLOCKS = 64
_NUMBERS_PER_JOB = 2**18
_DRAWS_PER_CALL = 64
# Some samples are drawn wider, in case of a long tail.
_SHARE_WIDE = 0.125
_WIDER = 1.6
_FIRST_SAMPLES = 32
_MOST_SAMPLES = 1024
_VARIANCE = 1.0  # That which the samples are to leave in the log likelihood of everyone.
_LEAST_SD = 1e-2

Noise = Float[np.ndarray, "points people q"]


class Integrals(NamedTuple):
    """Estimates of each person's log likelihood, and the variance of each."""

    log_likelihood: Float[np.ndarray, "points people"]
    variance: Float[np.ndarray, "points people"]


class _Samples(NamedTuple):
    standard: Float[np.ndarray, "points people samples q"]  # Opposite ones are neighbours.
    log_weights: Float[np.ndarray, "points people samples"]

    @property
    def weights(self) -> Float[np.ndarray, "points people samples"]:
        """They sum to 1, or to 0 where every sample is impossible."""
        return np.nan_to_num(scipy.special.softmax(self.log_weights, axis=2))

    def integrals(self) -> Integrals:
        *shape, count = self.log_weights.shape
        of_pairs = self.weights.reshape(*shape, -1, 2).sum(3)
        variance = ((of_pairs**2).sum(2) - 2 / count).clip(0) / (1 - 2 / count)
        log_total = np.asarray(scipy.special.logsumexp(self.log_weights, axis=2))
        return Integrals(log_total - math.log(count), variance)


class People:
    """The people of an estimate. Its draws only show where to look.

    `others` are the noise of every other layer, end to end.
    """

    def __init__(self, estimate: Estimate) -> None:
        self._estimate = estimate
        self._hierarchy = jax.device_put(_with_guesses(estimate))
        factors = estimate.problem.structure.factors
        self._shapes = [(len(factor.levels), len(factor.effects)) for factor in factors]
        people, q = self._shapes[0]
        self._centre = np.zeros((people, q))
        self._root = np.tile(np.eye(q), (people, 1, 1))
        self.samples = _FIRST_SAMPLES

    @property
    def cost(self) -> int:
        """Of one point, in trials."""
        people, q = self._shapes[0]
        return self.samples * (self._hierarchy.trials + 2 * people * q)

    def noise_at(
        self, chosen: Any, generator: np.random.Generator
    ) -> tuple[Noise, Float[np.ndarray, "points others"]]:
        """That of the people and of the others, at the `chosen` draws."""
        effects = tuple(x.astype(float) for x in self._estimate.laid_out(chosen))
        spare = tuple(generator.normal(size=x.shape) for x in effects)
        draws = self._estimate.theta[chosen], effects, spare
        layers = in_batches(partial(_noise_of, self._hierarchy), draws, _DRAWS_PER_CALL)
        real = (x.mT[:, :levels] for x, (levels, _) in zip(layers, self._shapes, strict=True))
        of_people, *of_others = real
        flat = [x.reshape(len(x), -1) for x in (of_people[:, :0], *of_others)]
        return of_people, np.hstack(flat)

    def integrate(
        self,
        theta: Float[np.ndarray, "points theta"],
        others: Float[np.ndarray, "points others"],
        generator: np.random.Generator,
        kept: Noise | None = None,
    ) -> tuple[Integrals, Float[np.ndarray, " points"]]:
        """With the log prior density of the `others`.

        At a posterior draw, its own noise must be `kept` as one of the samples. The estimate then
        has the distribution that it would have in a chain which used such estimates.
        """

        def of_job(job: tuple[slice, np.random.Generator]) -> tuple[Integrals, np.ndarray]:
            some, stream = job
            of_draws = None if kept is None else kept[some]
            samples, of_others = self._sample(theta[some], others[some], stream, of_draws)
            return samples.integrals(), of_others

        parts = in_threads(of_job, self._jobs(len(theta), generator))
        return jax.tree.map(lambda *each: np.concatenate(each), *parts)

    def draw(
        self, theta: Float[np.ndarray, "points theta"], generator: np.random.Generator
    ) -> Float[np.ndarray, "points q people"]:
        """Each person's effects given `theta`, picked from their samples. There are no others."""

        def pick(some: slice, stream: np.random.Generator, kept: Noise | None) -> Noise:
            samples, _ = self._sample(theta[some], theta[some, :0], stream, kept)
            picked = (samples.log_weights + stream.gumbel(size=samples.log_weights.shape)).argmax(2)
            standard = np.take_along_axis(samples.standard, picked[..., None, None], 2)
            return self._centre + (standard @ self._root.mT)[:, :, 0]

        def of_job(job: tuple[slice, np.random.Generator]) -> Noise:
            """One pick among few samples leans to their proposal. A second all but cures that."""
            return pick(*job, kept=pick(*job, kept=None))

        noise = np.concatenate(in_threads(of_job, self._jobs(len(theta), generator)))
        padded = _padded(noise.mT, self._hierarchy.layers[0].levels)
        effects = in_batches(
            lambda draws: draw_effects(self._hierarchy, *draws), (theta, padded), _DRAWS_PER_CALL
        )
        return effects[..., : noise.shape[1]]

    def adapt(
        self,
        theta: Float[np.ndarray, "points theta"],
        others: Float[np.ndarray, "points others"],
        generator: np.random.Generator,
    ) -> float:
        """Give each person's samples the mean and covariance of their noise at these points.

        Returns the most by which a mean moved or an SD grew, in the old SDs.
        """

        def of_job(job: tuple[slice, np.random.Generator]) -> tuple[np.ndarray, ...]:
            some, stream = job
            samples, _ = self._sample(theta[some], others[some], stream, None)
            with np.errstate(invalid="ignore"):
                weights = samples.weights[..., None]
            weighted = weights * samples.standard
            products = (weighted.mT @ samples.standard).sum(0)
            return weights.sum((0, 2)), (weights**2).sum((0, 2)), weighted.sum((0, 2)), products

        parts = in_threads(of_job, self._jobs(len(theta), generator))
        total, squares, sums, products = (sum(each) for each in zip(*parts, strict=True))
        q = self._shapes[0][1]
        # The old ones count as a few samples, which steadies a person who has hardly any.
        effective = total**2 / np.maximum(squares, 1e-300)
        scale = effective / (effective + 2 * q) / np.maximum(total, 1e-300)
        mean = sums * scale
        second = products * scale[..., None] + (1 - total * scale)[..., None] * np.eye(q)
        covariance = second - mean[:, :, None] * mean[:, None] + _LEAST_SD**2 * np.eye(q)
        self._centre = self._centre + (self._root @ mean[..., None])[..., 0]
        self._root = self._root @ np.linalg.cholesky(covariance)
        return max(np.abs(mean).max(), np.sqrt(covariance.diagonal(0, 1, 2).max()) - 1)

    def take_enough(self, seen: Integrals) -> None:
        """As many samples as the variances that were `seen` call for."""
        needed = self.samples * np.median(seen.variance.sum(1)) / _VARIANCE
        self.samples = int(np.clip(_BLOCK * np.ceil(needed / _BLOCK), _BLOCK, _MOST_SAMPLES))

    def _jobs(
        self, points: int, generator: np.random.Generator
    ) -> list[tuple[slice, np.random.Generator]]:
        """Each has its own stream, so the result does not depend on the number of threads."""
        wanted = max(1, _NUMBERS_PER_JOB // (self.samples * self._centre.size))
        size = min(wanted, -(-points // 4))
        size += -size % (self._blocks // math.gcd(self._blocks, self.samples // _BLOCK))
        slices = [slice(first, first + size) for first in range(0, points, size)]
        return list(zip(slices, generator.spawn(len(slices)), strict=True))

    @property
    def _blocks(self) -> int:
        """In one call."""
        fitting = _TRIALS_PER_CALL // (_BLOCK * self._hierarchy.trials)
        return min(2 ** max(fitting.bit_length() - 1, 0), _MOST_BLOCKS)

    def _sample(
        self,
        theta: Float[np.ndarray, "points theta"],
        others: Float[np.ndarray, "points others"],
        generator: np.random.Generator,
        kept: Noise | None,
    ) -> tuple[_Samples, Float[np.ndarray, " points"]]:
        people, q = self._shapes[0]
        halves = len(theta), people, self.samples // 2
        half = generator.normal(size=(*halves, q))
        half[generator.random(halves) < _SHARE_WIDE] *= _WIDER
        if kept is not None:
            half[:, :, 0] = np.linalg.solve(self._root, (kept - self._centre)[..., None])[..., 0]
        standard = np.stack([half, -half], axis=3).reshape(len(theta), people, -1, q)
        noise = self._centre[:, None] + standard @ self._root.mT
        log_proposal = _log_mixture(_squares(half), q).repeat(2, axis=2)
        log_proposal -= np.log(self._root.diagonal(0, 1, 2)).sum(1, keepdims=True)
        of_people, of_others = self._log_ratios(theta, others, noise)
        log_weights = of_people - _squares(noise) / 2 - log_proposal
        of_others -= (_squares(others) + others.shape[1] * math.log(2 * math.pi)) / 2
        return _Samples(standard, np.where(log_weights < np.inf, log_weights, -np.inf)), of_others

    def _log_ratios(
        self,
        theta: Float[np.ndarray, "points theta"],
        others: Float[np.ndarray, "points others"],
        noise: Float[np.ndarray, "points people samples q"],
    ) -> tuple[Float[np.ndarray, "points people samples"], Float[np.ndarray, " points"]]:
        """Of the joint density to that of standard normal noise."""
        points, people, samples, q = noise.shape
        blocks = samples // _BLOCK
        ends = np.cumsum([math.prod(shape) for shape in self._shapes[1:]], dtype=int)
        pairs = zip(np.split(others, ends, axis=1), self._shapes[1:], strict=False)
        layers = [
            noise.transpose(0, 2, 3, 1).reshape(-1, _BLOCK, q, people),
            *(x.reshape(points, *shape).mT.repeat(blocks, axis=0) for x, shape in pairs),
        ]
        padded = tuple(map(_padded, layers, (x.levels for x in self._hierarchy.layers)))
        items = theta.repeat(blocks, axis=0), padded
        of_people, of_others = in_batches(partial(_score, self._hierarchy), items, self._blocks)
        return of_people.reshape(points, samples, -1).mT[:, :people], of_others[::blocks]


def _with_guesses(estimate: Estimate) -> Hierarchy:
    """Made at the means of the draws."""
    problem = estimate.problem
    theta = np.median(estimate.theta, axis=0)
    layers = estimate.laid_out(np.s_[:])
    effects = tuple(x.mean(0, dtype=float) for x in layers)
    hierarchy = jax.device_put(problem.hierarchy)
    hierarchy = replace(hierarchy, guesses=hierarchy.approximate(hierarchy, theta, effects))
    variances = layers[0].var(0).sum(1)
    return with_bends(hierarchy, ridges.straight(problem), theta, effects[0], variances)


def _squares(x: Float[np.ndarray, "*n q"]) -> Float[np.ndarray, "*n"]:
    return np.einsum("...i,...i->...", x, x)


def _log_mixture(squares: Float[np.ndarray, "*n"], q: int) -> Float[np.ndarray, "*n"]:
    """The density of standard samples, but for the powers of 2 pi."""
    of_wide = math.log(_SHARE_WIDE) - q * math.log(_WIDER) - squares / (2 * _WIDER**2)
    return np.logaddexp(math.log1p(-_SHARE_WIDE) - squares / 2, of_wide)


def _padded(noise: Float[np.ndarray, "*n real"], levels: int) -> Float[np.ndarray, "*n levels"]:
    spare = np.zeros((*noise.shape[:-1], levels - noise.shape[-1]))
    return np.concatenate([noise, spare], axis=-1)


@partial(programs.jit, one_core=True)
def _score(
    hierarchy: Hierarchy, blocks: tuple[Float[Any, "blocks theta"], LayerEffects]
) -> tuple[Float[Array, "blocks samples people"], Float[Array, " blocks"]]:
    def of_block(block: tuple[Array, LayerEffects]) -> tuple[Array, Array]:
        theta, (of_people, *of_others) = block
        given_theta, *others_given_theta = hierarchy.conditionals(theta)
        others = [x.at(noise) for x, noise in zip(others_given_theta, of_others, strict=True)]

        def of_sample(noise: Float[Array, "q people"]) -> Float[Array, " people"]:
            effects, log_weight = given_theta.at(noise)
            rows = hierarchy.log_prob(hierarchy, theta, (effects, *(x for x, _ in others)))
            return log_weight + hierarchy.layers[0].per_level(rows)

        of_samples = devices.mapped(of_sample, of_people, trials=hierarchy.trials)
        return of_samples, sum((x.sum() for _, x in others), 0 * theta[0])

    return devices.mapped(of_block, blocks, trials=_BLOCK * hierarchy.trials)


@partial(programs.jit, one_core=True)
def _noise_of(
    hierarchy: Hierarchy, draws: tuple[Float[Any, "draws theta"], LayerEffects, LayerEffects]
) -> LayerEffects:
    def at_draw(draw: tuple[Array, LayerEffects, LayerEffects]) -> LayerEffects:
        theta, effects, spare = draw
        return tuple(map(noise_of, hierarchy.conditionals(theta), effects, spare))

    return devices.mapped(at_draw, draws, trials=hierarchy.trials)
