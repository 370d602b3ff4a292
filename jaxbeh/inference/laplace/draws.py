"""Draws from Laplace's approximation, with each of its corrections."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from jaxtyping import Float

from jaxbeh.core.compiled.hierarchy import draw_effects
from jaxbeh.core.compiled.quadratic import Quadratic
from jaxbeh.inference.laplace.approximation import ImportanceCheck, Laplace
from jaxbeh.inference.laplace.marginal import Evaluation, Matrices, standard_precision
from jaxbeh.inference.laplace.profiles import Profile
from jaxbeh.inference.laplace.skew import skewed


def draw(
    laplace: Laplace,
    checked: ImportanceCheck,
    profiles: Sequence[Profile],
    count: int,
    generator: np.random.Generator,
) -> tuple[Float[np.ndarray, "count theta"], Float[np.ndarray, "count q people"]]:
    """The corrected estimate, and then draws about it."""
    hierarchy = laplace.hierarchy
    guess = cast(Quadratic, hierarchy.guesses[0])
    centre = laplace.mode.population.position
    if checked.passed:
        centre = centre + checked.shift
    deviations = _population_deviations(laplace, guess, profiles, count, generator)
    theta = laplace.marginal.priors.constrained(centre + deviations)
    # People keep the shape of their importance samples, and move with theta as their guesses do.
    noise = _people_noise(laplace.mode, guess, checked, count, generator)
    return theta, np.asarray(draw_effects(hierarchy, theta, noise))


def _population_deviations(
    laplace: Laplace,
    guess: Quadratic,
    profiles: Sequence[Profile],
    count: int,
    generator: np.random.Generator,
) -> Float[np.ndarray, "count size"]:
    """From the mode. The first is the estimate: a median, but a mean for an SD or a correlation."""
    marginal, mode, whitener, _ = laplace
    # Few people leave their SDs uncertain. That makes a t of the means' posterior, as far as it
    # comes from how people differ.
    shares, axes = np.linalg.eigh(_variance_from_people(laplace, guess))
    freedom = max(len(mode.modes) - 2, 3)
    extra_variance = (freedom + 2) / generator.chisquare(freedom, (count, 1)) - 1
    normal = generator.normal(size=(count, len(whitener)))
    normal[0] = 0
    widened = normal * np.sqrt(1 + shares.clip(0, 1) * extra_variance) @ axes.T
    normal = normal @ axes.T
    deviations = widened @ whitener.T
    for profile in profiles:  # The SDs move along a profile, so it is a t already.
        deviations -= np.outer(widened @ profile.axis, whitener @ profile.axis)
        deviations += profile.deviations(normal @ profile.axis)

    for i in np.flatnonzero(mode.population.is_spread).tolist():
        sd = float(np.linalg.norm(whitener[i]))
        deviations[:, i] = sd * skewed(marginal, mode, i, sd, normal @ whitener[i] / sd)
        deviations[0, i] = deviations[1:, i].mean()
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
