"""Laplace's approximation to the posterior of `theta`, with each person integrated out.

A person's effects are `scale @ standard`, where `standard` is standard normal, so an SD may be 0.
Only the likelihood's gradient is compiled. People do not interact, so one difference of it gives a
higher derivative for all of them at once, and the time is linear in their number.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxbeh import programs
from jaxbeh.core.compiled.hierarchy import BatchSlopes, Hierarchy
from jaxbeh.design.effects import Layer
from jaxbeh.design.sampled_priors import SampledPriors
from jaxbeh.inference.target import Target
from jaxbeh.inference.threads import in_threads
from jaxbeh.numerics.precision import fetch, pick

Vectors = Float[np.ndarray, "*points people q"]
Matrices = Float[np.ndarray, "people q q"]

# Pairs are for double and for single precision.
# Steps of finite differences: in posterior SDs, or on the link scale where no SD is known.
_FIRST_DIFFERENCE = (1e-4, 3e-2)
_SECOND_DIFFERENCE = (0.03, 0.2)
_LINK_DIFFERENCE = (1e-7, 1e-3)
# Limits on the squared distance to a person's mode, in posterior SDs. That on the mean keeps the
# slowest of a thousand people from setting the pace.
_SETTLED = 1e-3
_SETTLED_MEAN = (1e-6, 2e-5)
_ROUNDING = (1e-9, 2e-3)  # Of a person's log density.
_MOST_STEPS = 60
_STEPS_PER_HESSIAN = 8
LEAST_CURVATURE = 0.05  # BFGS learns from a step only if it shows this share of what was expected.


class Population(NamedTuple):
    """The population's parameters, at one `position` in the priors' unconstrained coordinates.

    `scale` is a square root of the effects' covariance. The slopes are derivatives in `position`,
    which is their first axis.
    """

    position: Float[np.ndarray, " size"]
    theta: Float[np.ndarray, " size"]
    scale: Float[np.ndarray, "q q"]
    theta_slopes: Float[np.ndarray, "size size"]
    scale_slopes: Float[np.ndarray, "size q q"]

    @property
    def is_spread(self) -> Bool[np.ndarray, " size"]:
        """Which coordinates are those of SDs and correlations."""
        return np.abs(self.scale_slopes).sum((1, 2)) > 0


class JointDensity(NamedTuple):
    """The log joint density of each person's data and standardised effects, with its gradients."""

    log_density: Float[np.ndarray, "*points people"]
    in_position: Float[np.ndarray, "*points size"]  # Summed over people.
    in_standard: Vectors
    in_effects: Vectors  # Of the likelihood alone.


@dataclass(frozen=True)
class Integral:
    """The approximate log marginal posterior at one `population`, and people's modes there."""

    population: Population
    modes: Vectors  # Of each person's standardised effects.
    joint: JointDensity  # At those modes.
    information: Matrices  # Minus the likelihood's Hessian in the effects.
    root: Matrices  # C, where C Cᵀ is the covariance of the standardised effects.
    damping: Vectors  # The share of a change in curvature that counts, along each column of C.
    log_density: float
    settled: Bool[np.ndarray, " people"]

    @property
    def effects(self) -> Vectors:
        """At the modes."""
        return self.modes @ self.population.scale.T


@dataclass(frozen=True)
class Evaluation(Integral):
    """With its gradient in the position, which costs more than all the rest."""

    gradient: Float[np.ndarray, " size"]


class _LogLikelihood(NamedTuple):
    per_person: Float[np.ndarray, "*points people"]
    in_theta: Float[np.ndarray, "*points size"]
    in_effects: Vectors


class _Search(NamedTuple):
    """Where the search for people's modes ended."""

    modes: Vectors
    joint: JointDensity
    information: Matrices  # The latest that it used.
    settled: Bool[np.ndarray, " people"]


class Marginal:
    """The marginal posterior of a hierarchy's population parameters.

    People are layer 0. The effects of any other layer are held at 0.
    """

    def __init__(self, hierarchy: Hierarchy, priors: SampledPriors) -> None:
        self.hierarchy = jax.device_put(hierarchy)
        self.priors = priors
        self._potential = programs.with_first(_potential, Target.of(type(priors).sample, priors))
        self._others = tuple(np.zeros(layer.shape) for layer in hierarchy.layers[1:])
        self._people: Layer = fetch(hierarchy.layers[0])
        self._slopes = BatchSlopes(self.hierarchy)
        self._first_step = pick(*_FIRST_DIFFERENCE)
        self._second_step = pick(*_SECOND_DIFFERENCE)
        self._link_step = pick(*_LINK_DIFFERENCE)

    def start(self, position: Float[np.ndarray, " size"], effects: Vectors) -> Evaluation | None:
        """Evaluate with a guess at people's `effects`. None, if the data are impossible there."""
        population = self._population(position)
        standard = effects @ np.linalg.pinv(population.scale).T
        return self.with_gradient(self._integrate(population, standard, None))

    def move(self, last: Integral, position: Float[np.ndarray, " size"]) -> Evaluation | None:
        """Evaluate near the `last`."""
        return self.with_gradient(self.integral(last, position))

    def integral(self, last: Integral, position: Float[np.ndarray, " size"]) -> Integral | None:
        """The same with no gradient. Each mode is begun where a quadratic would put it."""
        population = self._population(position)
        effects = last.effects
        old_theta = last.population.theta
        nearby = self._likelihood(
            old_theta + self._link_step * (population.theta - old_theta), effects
        )
        response = (nearby.in_effects - last.joint.in_effects) / self._link_step
        # The modes solve an equation in which only the prior and this response change.
        precision = _newton_precision(population.scale, last.information)
        unmoved = effects @ np.linalg.pinv(population.scale).T
        gradient = (last.joint.in_effects + response) @ population.scale - unmoved
        standard = unmoved + np.linalg.solve(precision, gradient[..., None])[..., 0]
        return self._integrate(population, standard, last.information)

    def scale(self, position: Float[np.ndarray, "*n size"]) -> Float[np.ndarray, "*n q q"]:
        return self._people.scale(self.priors.constrained(position))

    def prior_potential(
        self, position: Float[np.ndarray, " size"]
    ) -> tuple[float, Float[np.ndarray, " size"]]:
        """Minus the log prior, and its gradient."""
        return fetch(self._potential(position))

    def per_person(
        self, theta: Float[np.ndarray, "points size"], effects: Vectors
    ) -> Float[np.ndarray, "points people"]:
        """Each one's log likelihood."""
        return self._likelihood(theta, effects).per_person

    def joint(
        self,
        population: Population,
        standard: Vectors,
        weights: Float[np.ndarray, "*points people"] | None = None,
    ) -> JointDensity:
        """`weights` multiply each person's part in the gradients."""
        likelihood = self._likelihood(population.theta, standard @ population.scale.T, weights)
        through_theta = likelihood.in_theta @ population.theta_slopes.T
        in_scale = likelihood.in_effects.mT @ standard
        through_scale = np.einsum("pij,...ij->...p", population.scale_slopes, in_scale)
        shrinkage = standard if weights is None else standard * weights[..., None]
        return JointDensity(
            log_density=likelihood.per_person - (standard * standard).sum(-1) / 2,
            in_position=through_theta + through_scale,
            in_standard=likelihood.in_effects @ population.scale - shrinkage,
            in_effects=likelihood.in_effects,
        )

    def through_modes(self, at: Integral, in_modes: Vectors) -> Float[np.ndarray, " size"]:
        """Turn a gradient in the modes into one in the position, which the modes follow."""
        whitened = np.einsum("nij,ni->nj", at.root, in_modes)
        step = self._first_step / max(np.abs(whitened).max(), self._first_step)
        direction = np.einsum("nij,nj->ni", at.root, whitened)
        nearby = self.joint(at.population, at.modes + step * direction)
        return (nearby.in_position - at.joint.in_position) / step

    def expected_precision(self, at: Evaluation) -> Float[np.ndarray, "size size"]:
        """As in a linear mixed model: rough, but cheap and good far from the mode."""
        root = at.population.scale @ at.root
        of_means = positive_definite(self._precision_of_means(at, root), 1e-2)
        of_spreads = positive_definite(_precision_of_spreads(at, root), 1e-2)
        of_prior = positive_definite(self._precision_of_prior(at.population.position), 1e-2)
        return of_means + of_spreads + of_prior

    def _precision_of_means(self, at: Evaluation, root: Matrices) -> Float[np.ndarray, "size size"]:
        """The likelihood's curvature, less what people's effects can absorb."""
        theta = at.population.theta
        theta_slopes = at.population.theta_slopes
        steps = np.vstack([0 * theta, self._link_step * theta_slopes])
        _, in_theta, in_effects = self._likelihood(theta + steps, at.effects)
        direct = (in_theta[1:] - in_theta[0]) / self._link_step
        response = (in_effects[1:] - in_effects[0]) / self._link_step
        absorbed = np.einsum("pni,nij->pnj", response, root).reshape(len(response), -1)
        return -direct @ theta_slopes.T - absorbed @ absorbed.T

    def _precision_of_prior(
        self, position: Float[np.ndarray, " size"]
    ) -> Float[np.ndarray, "size size"]:
        _, gradient = self.prior_potential(position)
        nearby = position + self._first_step * np.eye(len(position))
        changes = [self.prior_potential(there)[1] - gradient for there in nearby]
        return np.array(changes) / self._first_step

    def _population(self, position: Float[np.ndarray, " size"]) -> Population:
        nearby = position + self._link_step * np.eye(len(position))
        thetas = self.priors.constrained(np.vstack([position, nearby]))
        scales = self._people.scale(thetas)
        return Population(
            position,
            theta=thetas[0],
            scale=scales[0],
            theta_slopes=(thetas[1:] - thetas[0]) / self._link_step,
            scale_slopes=(scales[1:] - scales[0]) / self._link_step,
        )

    def _likelihood(
        self,
        theta: Float[np.ndarray, "*#points size"],
        effects: Vectors,
        weights: Float[np.ndarray, "*points people"] | None = None,
    ) -> _LogLikelihood:
        """At one point or at several, which are scored in batches."""
        points = np.broadcast_shapes(theta.shape[:-1], effects.shape[:-2])
        count = math.prod(points)
        people, q = effects.shape[-2:]
        thetas = np.broadcast_to(theta, (count, theta.shape[-1]))
        layers = [np.broadcast_to(x, (count, *x.shape[-2:])) for x in (effects.mT, *self._others)]
        all_weights = np.ones((count, people)) if weights is None else weights.reshape(count, -1)

        def of_batch(first: int) -> _LogLikelihood:
            some = slice(first, first + self._slopes.size)
            per_person, in_theta, in_layers = self._slopes.at(
                thetas[some], tuple(x[some] for x in layers), all_weights[some]
            )
            return _LogLikelihood(per_person, in_theta, in_layers[0].mT)

        firsts = range(0, count, self._slopes.size)
        batches = in_threads(of_batch, firsts) if len(firsts) > 1 else [of_batch(0)]
        per_person, in_theta, in_effects = map(np.concatenate, zip(*batches, strict=True))
        return _LogLikelihood(
            per_person.reshape(*points, people),
            in_theta.reshape(*points, -1),
            in_effects.reshape(*points, people, q),
        )

    def _information(
        self, population: Population, standard: Vectors, joint: JointDensity, last: Matrices | None
    ) -> Matrices:
        """By differences of the gradient, along the axes of any `last` information."""
        people, q = standard.shape
        effects = standard @ population.scale.T
        if last is None:
            steps = np.tile(self._link_step * np.eye(q), (people, 1, 1))
        else:
            curvatures, axes = np.linalg.eigh(last)
            steps = self._first_step * axes / np.sqrt(1 + np.abs(curvatures))[:, None]
        nearby = self._likelihood(population.theta, effects + np.moveaxis(steps, 2, 0)).in_effects
        information = np.linalg.solve(steps.mT, (joint.in_effects - nearby).swapaxes(0, 1))
        return (information + information.mT) / 2

    def _find_modes(
        self, population: Population, standard: Vectors, information: Matrices | None
    ) -> _Search | None:
        """By BFGS for each person. None, if someone's start is impossible."""
        here = self.joint(population, standard)
        is_stale = False  # Whether `in_position` is of other points, since it sums over people.
        if not np.isfinite(here.log_density).all():
            return None
        if information is None:
            information = self._information(population, standard, here, None)
        precision = _newton_precision(population.scale, information)
        lengths = np.ones((len(standard), 1))
        settled = np.zeros(len(standard), dtype=bool)
        for i in range(_MOST_STEPS):
            if i > 0 and i % _STEPS_PER_HESSIAN == 0:
                information = self._information(population, standard, here, information)
                precision = _newton_precision(population.scale, information)
            step = np.linalg.solve(precision, here.in_standard[..., None])[..., 0]
            distance = (step * here.in_standard).sum(1)
            settled = distance < _SETTLED
            if settled.all() and distance.mean() < pick(*_SETTLED_MEAN):
                break
            largest_move = np.abs(step @ population.scale.T).max(1, keepdims=True)
            step *= lengths / np.maximum(1, largest_move)
            there = self.joint(population, standard + step)
            better = there.log_density > here.log_density - pick(*_ROUNDING)
            change = here.in_standard - there.in_standard
            _update_by_bfgs(precision, step, change, better & (distance > 1e-12))

            accepted = better[:, None]
            standard = standard + step * accepted
            lengths = np.where(accepted, np.minimum(1, 3 * lengths), lengths / 4)
            is_stale = not better.all()
            here = there._replace(
                log_density=np.where(better, there.log_density, here.log_density),
                in_standard=np.where(accepted, there.in_standard, here.in_standard),
                in_effects=np.where(accepted, there.in_effects, here.in_effects),
            )
        if is_stale:
            here = self.joint(population, standard)
        return _Search(standard, here, information, settled)

    def _integrate(
        self, population: Population, standard: Vectors, information: Matrices | None
    ) -> Integral | None:
        search = self._find_modes(population, standard, information)
        if search is None:
            return None
        modes, joint, information, settled = search
        information = self._information(population, modes, joint, information)
        curvatures, axes = np.linalg.eigh(standard_precision(population.scale, information))
        # Near a fork between two modes the curvature vanishes, and the approximation would soar.
        damping = np.exp(2 * np.minimum(curvatures - 1, 0))
        curvatures = np.where(curvatures < 1, (1 + damping) / 2, curvatures)
        root = axes / np.sqrt(curvatures)[:, None]
        potential, _ = self.prior_potential(population.position)
        log_density = joint.log_density.sum() - np.log(curvatures).sum() / 2 - potential
        if not np.isfinite(log_density):
            return None
        return Integral(population, modes, joint, information, root, damping, log_density, settled)

    def with_gradient(self, at: Integral | None) -> Evaluation | None:
        if at is None:
            return None
        in_position, in_standard = self._log_volume_gradients(at)
        indirect = self.through_modes(at, in_standard + at.joint.in_standard)
        _, potential_gradient = self.prior_potential(at.population.position)
        gradient = at.joint.in_position + in_position + indirect - potential_gradient
        return Evaluation(**vars(at), gradient=gradient) if np.isfinite(gradient).all() else None

    def _log_volume_gradients(self, at: Integral) -> tuple[Float[np.ndarray, " size"], Vectors]:
        """Of minus half the log determinant of people's precisions, in the position and the modes.

        That is a third derivative, and so a second difference of the gradient.
        """
        q = at.modes.shape[1]
        steps = self._second_step * np.moveaxis(at.root * np.sqrt(at.damping)[:, None], 2, 0)
        around = self.joint(at.population, at.modes + np.concatenate([steps, -steps]))
        in_position = around.in_position.sum(0) - 2 * q * at.joint.in_position
        in_standard = around.in_standard.sum(0) - 2 * q * at.joint.in_standard
        divisor = 2 * self._second_step**2
        return in_position / divisor, in_standard / divisor


def _potential(
    target: Target, position: Float[np.ndarray, " size"]
) -> tuple[Float[Array, ""], Float[Array, " size"]]:
    return jax.value_and_grad(target.potential)(position)


def _precision_of_spreads(at: Evaluation, root: Matrices) -> Float[np.ndarray, "size size"]:
    """Fisher's information about the SDs and correlations."""
    information = at.information
    marginal_precision = information - information @ root @ root.mT @ information
    half_slopes = at.population.scale_slopes @ at.population.scale.T
    covariance_slopes = half_slopes + half_slopes.mT
    products = np.einsum("nij,pjk->pnik", marginal_precision, covariance_slopes)
    return np.einsum("pnij,rnji->pr", products, products, optimize=True) / 2


def _update_by_bfgs(
    precision: Matrices, step: Vectors, change: Vectors, usable: Bool[np.ndarray, " people"]
) -> None:
    """In place, from the `change` in minus the gradient over each `usable` step."""
    expected_change = np.einsum("nij,nj->ni", precision, step)
    curvature = (change * step).sum(1)
    expected_curvature = (expected_change * step).sum(1)
    learns = usable & (curvature > LEAST_CURVATURE * expected_curvature)
    precision[learns] += _outer(change[learns]) / curvature[learns, None, None]
    precision[learns] -= _outer(expected_change[learns]) / expected_curvature[learns, None, None]


def _outer(vectors: Vectors) -> Matrices:
    return vectors[:, :, None] * vectors[:, None]


def standard_precision(scale: Float[np.ndarray, "q q"], information: Matrices) -> Matrices:
    """The posterior precision of each person's standardised effects."""
    return np.eye(len(scale)) + scale.T @ information @ scale


def _newton_precision(scale: Float[np.ndarray, "q q"], information: Matrices) -> Matrices:
    return positive_definite(standard_precision(scale, information), 0.5)


def positive_definite(
    matrix: Float[np.ndarray, "*n q q"], least: float
) -> Float[np.ndarray, "*n q q"]:
    """With each eigenvalue made positive, and at `least` so large."""
    values, vectors = np.linalg.eigh((matrix + matrix.mT) / 2)
    return (vectors * np.maximum(np.abs(values), least)[..., None, :]) @ vectors.mT
