"""The mode and curvature of a hierarchy's marginal posterior, checked by importance sampling."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import scipy.special
from jaxtyping import Bool, Float

from jaxbeh.core.compiled.hierarchy import Hierarchy, draw_effects
from jaxbeh.core.compiled.quadratic import Quadratic, expand
from jaxbeh.design.sampled_priors import SampledPriors
from jaxbeh.errors import ModelError
from jaxbeh.inference.laplace.marginal import (
    LEAST_CURVATURE,
    Evaluation,
    Marginal,
    Matrices,
    Vectors,
    standard_precision,
)
from jaxbeh.inference.laplace.skew import skewed
from jaxbeh.inference.progress import Advance
from jaxbeh.inference.threads import in_threads

_MOST_STEPS = 80
_MOST_BACKTRACKS = 5
# Squared distances to the mode, in posterior SDs.
_ARRIVED = 1e-3
_NEAR = 0.1
_FAR = 3
_DIFFERENCE = 0.1  # In posterior SDs.
_LEAST_PEAKED = 0.02  # The curvature in every direction, as a share of what was expected.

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
        higher = None if distance < _ARRIVED else _uphill(marginal, here, step)
        advance(0.15 * 0.8**i)
        if higher is None and (restarted or distance < _NEAR):
            break
        if higher is not None:
            precision = _updated_by_bfgs(precision, here, higher)
            here = higher
        restarted = higher is None or (distance > _FAR and i % 3 == 2)
        if restarted:
            precision = marginal.expected_precision(here)
    return here, precision


def _uphill(
    marginal: Marginal, here: Evaluation, step: Float[np.ndarray, " size"]
) -> Evaluation | None:
    """A higher point along `step`, if backtracking finds one. Theta moves by at most 1."""
    step = step / max(1, np.abs(step @ here.population.theta_slopes).max())
    for _ in range(_MOST_BACKTRACKS):
        there = marginal.move(here, here.population.position + step)
        if there is not None and there.log_density > here.log_density:
            return there
        step = step / 3
    return None


def _updated_by_bfgs(
    precision: Float[np.ndarray, "size size"], old: Evaluation, new: Evaluation
) -> Float[np.ndarray, "size size"]:
    step = new.population.position - old.population.position
    change = old.gradient - new.gradient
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
    log_joint = in_threads(lambda one: marginal.joint(mode.population, one).log_density, samples)
    log_proposal = -(freedom + q) / 2 * np.log1p((t * t).sum(2) / freedom)
    return samples, scipy.special.softmax(np.array(log_joint) - log_proposal, axis=0)


def _exact_gradient(
    marginal: Marginal,
    mode: Evaluation,
    samples: Float[np.ndarray, "samples people q"],
    weights: Float[np.ndarray, "samples people"],
) -> Float[np.ndarray, " size"]:
    """The slope of a log integral is the posterior mean of the log integrand's."""
    population = mode.population

    def weighted_gradients(i: int) -> tuple[Float[np.ndarray, " size"], Vectors]:
        joint = marginal.joint(population, samples[i], weights[i])
        return joint.in_position, joint.in_standard

    gradients = in_threads(weighted_gradients, range(len(samples)))
    in_position, in_standard = map(np.array, zip(*gradients, strict=True))
    # By parts, `in_standard` has a mean of 0, and its product with the samples one of -I. How far
    # the samples miss those cancels most of their noise in `in_position`.
    missed_mean = in_standard.sum(0)
    control = marginal.through_modes(population, mode.modes, mode.joint, mode.root, missed_mean)
    gradient = in_position.sum(0) + control

    missed_product = np.einsum("sni,snj->nij", in_standard, samples - mode.modes)
    missed_product = missed_product + np.eye(samples.shape[2])
    missed_product = (missed_product - mode.root @ mode.root.mT @ missed_product).sum(0)
    relative_scale_slopes = np.linalg.pinv(population.scale) @ population.scale_slopes
    gradient -= np.tensordot(relative_scale_slopes, missed_product)

    _, potential_gradient = marginal.prior_potential(population.position)
    return gradient - potential_gradient


def draw(
    laplace: Laplace, checked: ImportanceCheck, count: int, generator: np.random.Generator
) -> tuple[Float[np.ndarray, "count theta"], Float[np.ndarray, "count q people"]]:
    """The corrected estimate, and then draws about it."""
    hierarchy = laplace.hierarchy
    guess = cast(Quadratic, hierarchy.guesses[0])
    centre = laplace.mode.population.position
    if checked.passed:
        centre = centre + checked.shift
    deviations = _population_deviations(laplace, guess, count, generator)
    theta = laplace.marginal.priors.constrained(centre + deviations)
    # People keep the shape of their importance samples, and move with theta as their guesses do.
    noise = _people_noise(laplace.mode, guess, checked, count, generator)
    return theta, np.asarray(draw_effects(hierarchy, theta, noise))


def _population_deviations(
    laplace: Laplace, guess: Quadratic, count: int, generator: np.random.Generator
) -> Float[np.ndarray, "count size"]:
    """From the mode. The first is for the estimate: 0, but the mean for an SD or a correlation."""
    marginal, mode, whitener, _ = laplace
    # Few people leave their SDs uncertain. That makes a t of the means' posterior, as far as it
    # comes from how people differ.
    shares, axes = np.linalg.eigh(_variance_from_people(laplace, guess))
    freedom = max(len(mode.modes) - 2, 3)
    extra_variance = (freedom + 2) / generator.chisquare(freedom, (count, 1)) - 1
    normal = generator.normal(size=(count, len(whitener)))
    deviations = normal * np.sqrt(1 + shares.clip(0, 1) * extra_variance) @ (whitener @ axes).T

    is_spread: Bool[np.ndarray, " size"] = np.abs(mode.population.scale_slopes).sum((1, 2)) > 0
    normal_deviations = normal @ (whitener @ axes).T
    for i in np.flatnonzero(is_spread).tolist():
        sd = float(np.linalg.norm(whitener[i]))
        deviations[:, i] = sd * skewed(marginal, mode, i, sd, normal_deviations[:, i] / sd)
    deviations[0] = deviations.mean(0) * is_spread
    return deviations


def _variance_from_people(laplace: Laplace, guess: Quadratic) -> Float[np.ndarray, "size size"]:
    """The part of the whitened posterior's covariance that comes from how people differ."""
    population = laplace.mode.population
    covariance = np.linalg.inv(standard_precision(population.scale, _information(guess)))
    whitened_slopes = laplace.whitener.T @ population.theta_slopes
    response = np.einsum("xt,tin->nxi", whitened_slopes, guess.response)
    influence = response @ population.scale @ covariance
    return (influence @ influence.mT).sum(0)


def _people_noise(
    mode: Evaluation,
    guess: Quadratic,
    checked: ImportanceCheck,
    count: int,
    generator: np.random.Generator,
) -> Float[np.ndarray, "count q people"]:
    """Importance samples, resampled and whitened for `draw_effects`. The first is their mean."""
    people, q = mode.modes.shape
    reversed_scale = mode.population.scale[:, ::-1]  # As `condition` has it.
    root = np.linalg.cholesky(standard_precision(reversed_scale, _information(guess)))
    noise = np.empty((count, q, people), np.float32)
    for person, weights in enumerate(checked.weights.T):
        whitened = (checked.samples[:, person] - mode.modes[person])[:, ::-1] @ root[person]
        noise[..., person] = generator.choice(whitened, count, p=weights)
        noise[0, :, person] = weights @ whitened
    return noise


def _information(guess: Quadratic) -> Matrices:
    return np.moveaxis(guess.precision, 2, 0)
