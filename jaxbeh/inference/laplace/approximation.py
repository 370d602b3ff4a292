"""The mode and curvature of a hierarchy's marginal posterior, checked by importance sampling."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float

from jaxbeh.core.compiled.hierarchy import Hierarchy
from jaxbeh.core.compiled.quadratic import expand
from jaxbeh.design.sampled_priors import SampledPriors
from jaxbeh.errors import ModelError
from jaxbeh.inference.laplace.marginal import (
    LEAST_CURVATURE,
    Evaluation,
    Marginal,
    Vectors,
)
from jaxbeh.inference.progress import Advance

_MOST_STEPS = 80
_MOST_BACKTRACKS = 5
# Squared distances to the mode, in posterior SDs.
_ARRIVED = 1e-3
_NEAR = 0.1
_FAR = 3
_DIFFERENCE = 0.1  # In posterior SDs.
_LEAST_PEAKED = 0.02  # The curvature in every direction, as a share of what was expected.
_SPIKED = 4.0  # A curvature that is so many times what was expected is measured again,
_ACROSS = 2.0  # over so many expected SDs to each side.

_IMPORTANCE_SAMPLES = 512
_DEGREES_OF_FREEDOM = 7  # Of the t that they are drawn from.
_MOST_SHIFT = 1.0  # In posterior SDs.
_LEAST_EFFECTIVE_SIZE = 20
_MOST_SCARCE = 0.1  # The share of people who may fall short of that.


class Laplace(NamedTuple):
    """A normal approximation to the marginal posterior, about its `mode`."""

    marginal: Marginal
    mode: Evaluation
    whitener: Float[np.ndarray, "size size"]  # W Wᵀ is the covariance of the position.
    peaked: bool  # Whether the search ended at a clear maximum.

    @property
    def hierarchy(self) -> Hierarchy:
        """With guesses made at people's modes."""
        hierarchy = self.marginal.hierarchy
        population = self.mode.population
        of_people = population.scale @ self.mode.modes.T
        of_others = (np.zeros(layer.shape) for layer in hierarchy.layers[1:])
        guesses = expand(hierarchy, population.theta, (of_people, *of_others))
        return replace(hierarchy, guesses=guesses)


def maximise(
    hierarchy: Hierarchy,
    priors: SampledPriors,
    theta: Float[np.ndarray, " theta"],
    effects: Vectors,
    advance: Advance,
) -> Laplace:
    """From this `theta` and these effects, at which the data must be possible."""
    marginal = Marginal(hierarchy, priors)
    position = np.concatenate(list(priors.unconstrained(theta).values()))
    start = marginal.start(position, effects)
    if start is None:
        raise ModelError(
            "No starting values make the data possible. Check the fixed values and priors."
        )
    mode, precision = _climb(marginal, start, advance)
    whitener, peaked = _curvature(marginal, mode, np.linalg.cholesky(np.linalg.inv(precision)))
    near = ((mode.gradient @ whitener) ** 2).sum() < _NEAR
    if peaked:
        whitener = _without_spikes(marginal, mode, whitener)
    return Laplace(marginal, mode, whitener, bool(peaked and near and mode.settled.all()))


def _climb(
    marginal: Marginal, here: Evaluation, advance: Advance
) -> tuple[Evaluation, Float[np.ndarray, "size size"]]:
    """The mode and a rough precision, by BFGS.

    It restarts from the expected precision after a failed step, and every third step while far off.
    """
    precision = marginal.expected_precision(here)
    restarted = True
    for i in range(_MOST_STEPS):
        step = np.linalg.solve(precision, here.gradient)
        distance = step @ here.gradient
        higher = None if distance < _ARRIVED else uphill(marginal, here, step)
        advance(0.15 * 0.8**i)
        if higher is None and (restarted or distance < _NEAR):
            break
        if higher is not None:
            moved = higher.population.position - here.population.position
            precision = updated_by_bfgs(precision, moved, here.gradient - higher.gradient)
            here = higher
        restarted = higher is None or (distance > _FAR and i % 3 == 2)
        if restarted:
            precision = marginal.expected_precision(here)
    return here, precision


def uphill(
    marginal: Marginal, here: Evaluation, step: Float[np.ndarray, " size"]
) -> Evaluation | None:
    """A higher point along `step`, if backtracking finds one. Theta moves by at most 1."""
    step = step / max(1, np.abs(step @ here.population.theta_slopes).max())
    for _ in range(_MOST_BACKTRACKS):
        there = marginal.integral(here, here.population.position + step)
        is_higher = there is not None and there.log_density > here.log_density
        higher = marginal.with_gradient(there) if is_higher else None
        if higher is not None:
            return higher
        step = step / 3
    return None


def updated_by_bfgs(
    precision: Float[np.ndarray, "n n"],
    step: Float[np.ndarray, " n"],
    change: Float[np.ndarray, " n"],
) -> Float[np.ndarray, "n n"]:
    """From the `change` in minus the gradient over a `step`."""
    expected_change = precision @ step
    if change @ step > LEAST_CURVATURE * (expected_change @ step):
        precision = precision + np.outer(change, change) / (change @ step)
        precision -= np.outer(expected_change, expected_change) / (expected_change @ step)
    return precision


def _curvature(
    marginal: Marginal, mode: Evaluation, rough: Float[np.ndarray, "size size"]
) -> tuple[Float[np.ndarray, "size size"], bool]:
    """A whitener from differences of the gradient, and whether this is a peak.

    If it is not, the `rough` whitener comes back.
    """
    position = mode.population.position
    nearby = [marginal.move(mode, position + _DIFFERENCE * axis) for axis in rough.T]
    changes = [mode.gradient - there.gradient for there in nearby if there is not None]
    if len(changes) < len(nearby):
        return rough, False
    whitened = np.array(changes) @ rough / _DIFFERENCE
    curvatures, axes = np.linalg.eigh((whitened + whitened.T) / 2)
    if curvatures[0] > _LEAST_PEAKED:
        return rough @ axes / np.sqrt(curvatures), True
    return rough, False


def _without_spikes(
    marginal: Marginal, mode: Evaluation, whitener: Float[np.ndarray, "size size"]
) -> Float[np.ndarray, "size size"]:
    """A whitener that is as wide as the posterior, where the mode's own curvature is far greater.

    A person whose curvature all but vanishes puts a narrow spike on the approximation, which the
    exact posterior lacks. It draws the search, so the mode often lies on one.
    """
    expected = whitener.T @ marginal.expected_precision(mode) @ whitener
    shares, axes = np.linalg.eigh(expected)  # The expected curvatures, over the measured.
    spiked = np.flatnonzero(shares < 1 / _SPIKED)
    if not len(spiked):
        return whitener
    whitener = whitener @ axes
    position = mode.population.position
    for i in spiked:
        distance = _ACROSS / np.sqrt(shares[i])
        sides = [
            marginal.integral(mode, position + x * whitener[:, i]) for x in (-distance, distance)
        ]
        falls = [np.inf if x is None else mode.log_density - x.log_density for x in sides]
        whitener[:, i] /= np.sqrt(np.clip(sum(falls) / distance**2, shares[i], 1))
    return whitener


class ImportanceCheck(NamedTuple):
    """Importance samples of each person's effects, and the error of Laplace that they show."""

    shift: Float[np.ndarray, " size"]  # Of the mode's position, to where exact integrals put it.
    moved: float  # The largest shift of an element of theta, in posterior SDs.
    effective: Float[np.ndarray, " people"]  # Sample sizes.
    samples: Float[np.ndarray, "samples people q"]  # Of the standardised effects.
    weights: Float[np.ndarray, "samples people"]

    @property
    def scarce(self) -> int:
        """How many people's effective sample size is too small."""
        return int((self.effective < _LEAST_EFFECTIVE_SIZE).sum())

    @property
    def passed(self) -> bool:
        return self.moved < _MOST_SHIFT and self.scarce <= _MOST_SCARCE * len(self.effective)


def check(laplace: Laplace, generator: np.random.Generator) -> ImportanceCheck:
    """Measure how far one Newton step on the exact marginal posterior would move the mode."""
    marginal, mode, whitener, _ = laplace
    samples, weights = _importance_samples(marginal, mode, generator)
    shift = whitener @ (_exact_gradient(marginal, mode, samples, weights) @ whitener)
    theta_slopes = mode.population.theta_slopes
    theta_sds = np.linalg.norm(whitener.T @ theta_slopes, axis=0)
    moved = np.abs(shift @ theta_slopes) / theta_sds
    return ImportanceCheck(shift, float(moved.max()), 1 / (weights**2).sum(0), samples, weights)


def _importance_samples(
    marginal: Marginal, mode: Evaluation, generator: np.random.Generator
) -> tuple[Float[np.ndarray, "samples people q"], Float[np.ndarray, "samples people"]]:
    """Antithetic draws from a t about each person's mode, and their normalised weights."""
    people, q = mode.modes.shape
    freedom = _DEGREES_OF_FREEDOM
    t = generator.normal(size=(_IMPORTANCE_SAMPLES // 2, people, q))
    t /= np.sqrt(generator.chisquare(freedom, (len(t), people, 1)) / freedom)
    t = np.concatenate([t, -t])
    samples = mode.modes + np.einsum("nij,snj->sni", mode.root, t)
    log_joint = marginal.joint(mode.population, samples).log_density
    log_proposal = -(freedom + q) / 2 * np.log1p((t * t).sum(2) / freedom)
    return samples, scipy.special.softmax(log_joint - log_proposal, axis=0)


def _exact_gradient(
    marginal: Marginal,
    mode: Evaluation,
    samples: Float[np.ndarray, "samples people q"],
    weights: Float[np.ndarray, "samples people"],
) -> Float[np.ndarray, " size"]:
    """The slope of a log integral is the posterior mean of the log integrand's."""
    population = mode.population
    _, in_position, in_standard, _ = marginal.joint(population, samples, weights)
    # By parts, `in_standard` has a mean of 0, and its product with the samples one of -I. How far
    # the samples miss those cancels most of their noise in `in_position`.
    missed_mean = in_standard.sum(0)
    control = marginal.through_modes(mode, missed_mean)
    gradient = in_position.sum(0) + control

    missed_product = np.einsum("sni,snj->nij", in_standard, samples - mode.modes)
    missed_product = missed_product + np.eye(samples.shape[2])
    missed_product = (missed_product - mode.root @ mode.root.mT @ missed_product).sum(0)
    relative_scale_slopes = np.linalg.pinv(population.scale) @ population.scale_slopes
    gradient -= np.tensordot(relative_scale_slopes, missed_product)

    _, potential_gradient = marginal.prior_potential(population.position)
    return gradient - potential_gradient
