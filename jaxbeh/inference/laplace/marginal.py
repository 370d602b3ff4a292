"""Laplace's approximation to the posterior of `theta`, with each person integrated out.

People's effects are `scale @ e`, where `e` is standard normal, so an SD may be 0. Only the
likelihood's gradient is compiled. People do not interact, so one difference of it gives a higher
derivative for all of them at once, and the time is linear in their number.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxbeh.core.compiled.hierarchy import Hierarchy, effect_scale, slopes
from jaxbeh.design.sampled_priors import SampledPriors
from jaxbeh.inference.target import Target
from jaxbeh.inference.threads import in_threads
from jaxbeh.numerics.precision import fetch, pick

People = Float[np.ndarray, "people q"]
Matrices = Float[np.ndarray, "people q q"]

# Pairs are for double and for single precision.
_FIRST, _SECOND = (1e-4, 3e-2), (0.03, 0.2)  # Steps of the differences, in posterior SDs.
_TINY = 1e-7, 1e-3  # The same on the link scale, where no SD is known.
_MOST_STEPS, _REMEASURE = 60, 8
_SETTLED, _SETTLED_MEAN = 1e-3, (1e-6, 2e-5)  # Of the squared distance to a mode, in posterior SDs.


class Place(NamedTuple):
    """A point `x` in the priors' unconstrained coordinates, and what follows from it alone."""

    x: Float[np.ndarray, " size"]
    theta: Float[np.ndarray, " size"]
    scale: Float[np.ndarray, "q q"]
    theta_slopes: Float[np.ndarray, "size size"]  # The first axis is that of `x`.
    scale_slopes: Float[np.ndarray, "size q q"]


class Slopes(NamedTuple):
    """Of the log likelihood, and of each person's log joint density."""

    joint: Float[np.ndarray, " people"]
    in_x: Float[np.ndarray, " size"]
    in_e: People
    in_effects: People  # Of the likelihood alone.


class State(NamedTuple):
    place: Place
    e: People  # Each person's mode.
    at_mode: Slopes
    information: Matrices  # Minus the likelihood's Hessian in the effects.
    root: Matrices  # C, where C Cᵀ is the covariance of `e`.
    value: float
    gradient: Float[np.ndarray, " size"]
    settled: Bool[np.ndarray, " people"]


class Marginal:
    """People are layer 0. The effects of any other layer are held at 0."""

    def __init__(self, hierarchy: Hierarchy, priors: SampledPriors) -> None:
        self.hierarchy, self.priors = jax.device_put(hierarchy), priors
        self._prior = Target.of(SampledPriors.sample, priors)
        self._others = tuple(np.zeros(layer.shape) for layer in hierarchy.layers[1:])
        self._first, self._second, self._tiny = (pick(*x) for x in (_FIRST, _SECOND, _TINY))
        self._everyone = np.ones(hierarchy.layers[0].levels)

    def place(self, x: Float[np.ndarray, " size"]) -> Place:
        nearby = self.priors.constrained(np.vstack([x, x + self._tiny * np.eye(len(x))]))
        scales = np.array(
            [effect_scale(self.hierarchy.layers[0], theta) for theta in nearby], float
        )
        return Place(
            x, nearby[0], scales[0], *((a[1:] - a[0]) / self._tiny for a in (nearby, scales))
        )

    def scale(self, x: Float[np.ndarray, " size"]) -> Float[np.ndarray, "q q"]:
        theta = self.priors.constrained(x[None])[0]
        return fetch(effect_scale(self.hierarchy.layers[0], theta))

    def _likelihood(self, theta: np.ndarray, effects: People, weights: Any = None) -> Any:
        weights = self._everyone if weights is None else weights
        found = fetch(slopes(self.hierarchy, theta, (effects.T, *self._others), weights))
        return found[0], found[1], found[2][0].T

    def slopes(self, place: Place, e: People, weights: Any = None) -> Slopes:
        """`weights` multiply each person's part in the gradients."""
        heights, in_theta, in_effects = self._likelihood(place.theta, e @ place.scale.T, weights)
        in_x = place.theta_slopes @ in_theta + np.tensordot(place.scale_slopes, in_effects.T @ e)
        in_e = in_effects @ place.scale - (e if weights is None else e * weights[:, None])
        return Slopes(heights - (e * e).sum(1) / 2, in_x, in_e, in_effects)

    def following(self, place: Place, e: People, here: Slopes, root: Matrices, pull: People) -> Any:
        """How `pull @ e` changes with `x`, as the modes follow it."""
        whitened = np.einsum("nij,ni->nj", root, pull)
        step = self._first / max(np.abs(whitened).max(), self._first)
        moved = self.slopes(place, e + step * np.einsum("nij,nj->ni", root, whitened))
        return (moved.in_x - here.in_x) / step

    def _information(
        self, place: Place, e: People, here: Slopes, last: Matrices | None
    ) -> Matrices:
        q, effects = e.shape[1], e @ place.scale.T
        if last is None:
            axes = np.tile(self._tiny * np.eye(q), (len(e), 1, 1))
        else:
            values, vectors = np.linalg.eigh(last)
            axes = self._first * vectors / np.sqrt(1 + np.abs(values))[:, None]
        moved = in_threads(
            lambda j: self._likelihood(place.theta, effects + axes[..., j])[2], range(q)
        )
        found = np.linalg.solve(axes.mT, here.in_effects[:, None] - np.stack(moved, axis=1))
        return (found + found.mT) / 2

    def _modes(self, place: Place, e: People, information: Matrices | None) -> Any:
        """By BFGS for each person, or None if someone's start is impossible."""
        here, lengths = self.slopes(place, e), np.ones((len(e), 1))
        if not np.isfinite(here.joint).all():
            return None
        precision: Any = None
        settled = np.zeros(len(e), dtype=bool)
        for i in range(_MOST_STEPS):
            if i % _REMEASURE == 0:
                if i or information is None:
                    information = self._information(place, e, here, information)
                precision = _positive(place.scale, information)
            step = np.linalg.solve(precision, here.in_e[..., None])[..., 0]
            distance = (step * here.in_e).sum(1)
            # A limit on the mean keeps the slowest of a thousand people from setting the pace.
            settled = distance < _SETTLED
            if settled.all() and distance.mean() < pick(*_SETTLED_MEAN):
                break
            step *= lengths / np.maximum(1, np.abs(step @ place.scale.T).max(1, keepdims=True))
            there = self.slopes(place, e + step)
            better = there.joint > here.joint - pick(1e-9, 2e-3)
            change, pushed = here.in_e - there.in_e, np.einsum("nij,nj->ni", precision, step)
            curved, expected = ((x * step).sum(1) for x in (change, pushed))
            learns = better & (distance > 1e-12) & (curved > 0.05 * expected)
            for x, size in (change, curved), (pushed, -expected):
                x = x[learns]
                precision[learns] += x[:, :, None] * x[:, None] / size[learns, None, None]
            keep = better[:, None]
            e, lengths = e + step * keep, np.where(keep, np.minimum(1, 3 * lengths), lengths / 4)
            here = Slopes(
                np.where(better, there.joint, here.joint),
                here.in_x,
                *(np.where(keep, new, old) for new, old in zip(there[2:], here[2:], strict=True)),
            )
        return e, information, settled

    def start(self, x: Float[np.ndarray, " size"], effects: People) -> State | None:
        place = self.place(x)
        return self._state(place, effects @ np.linalg.pinv(place.scale).T, None)

    def move(self, last: State, x: Float[np.ndarray, " size"]) -> State | None:
        """Each search for a mode starts where a quadratic likelihood would put it."""
        place, old = self.place(x), last.place
        effects, step = last.e @ old.scale.T, place.theta - old.theta
        moved = self._likelihood(old.theta + self._tiny * step, effects)[2]
        response = (moved - last.at_mode.in_effects) / self._tiny
        # The modes solve an equation in which only the prior and this response change.
        precision = _positive(place.scale, last.information)
        same = effects @ np.linalg.pinv(place.scale).T
        pull = (last.at_mode.in_effects + response) @ place.scale - same
        e = same + np.linalg.solve(precision, pull[..., None])[..., 0]
        return self._state(place, e, last.information)

    def _state(self, place: Place, e: People, information: Matrices | None) -> State | None:
        found = self._modes(place, e, information)
        if found is None:
            return None
        e, information, settled = found
        here, q = self.slopes(place, e), e.shape[1]
        information = self._information(place, e, here, information)
        values, vectors = np.linalg.eigh(np.eye(q) + place.scale.T @ information @ place.scale)
        # Near a fork between two modes the curvature vanishes, and the approximation would soar.
        share = np.exp(2 * np.minimum(values - 1, 0))
        values = np.where(values < 1, (1 + share) / 2, values)
        root = vectors / np.sqrt(values)[:, None]
        # The slope of a log determinant is a third derivative: a second difference of the gradient.
        axes = self._second * np.moveaxis(root * np.sqrt(share)[:, None], 2, 0)
        around = in_threads(lambda step: self.slopes(place, e + step), [*axes, *-axes])
        in_x, in_e = (
            (sum(x[i] for x in around) - 2 * q * here[i]) / (2 * self._second**2) for i in (1, 2)
        )
        potential, prior_slope = self.prior(place.x)
        gradient = here.in_x + in_x + self.following(place, e, here, root, in_e + here.in_e)
        value = here.joint.sum() - np.log(values).sum() / 2 - potential
        if not np.isfinite([value, *gradient, *prior_slope]).all():
            return None
        return State(place, e, here, information, root, value, gradient - prior_slope, settled)

    def prior(self, x: Float[np.ndarray, " size"]) -> tuple[float, Float[np.ndarray, " size"]]:
        """Minus the log prior, and its gradient."""
        return fetch(_potential(self._prior, x))

    def expected_precision(self, state: State) -> Float[np.ndarray, "size size"]:
        """Of `x`, as in a linear mixed model: rough, but cheap and good far from the maximum."""
        place, w, effects = state.place, state.information, state.e @ state.place.scale.T
        steps = [0 * place.theta, *(self._tiny * place.theta_slopes)]
        here, *moved = in_threads(lambda step: self._likelihood(place.theta + step, effects), steps)
        direct, response = (
            np.array([(x[i] - here[i]) / self._tiny for x in moved]) for i in (1, 2)
        )
        root = place.scale @ state.root
        taken = np.einsum("pni,nij->pnj", response, root).reshape(len(moved), -1)
        means = -direct @ place.theta_slopes.T - taken @ taken.T
        change = place.scale_slopes @ place.scale.T
        marginal = w - w @ root @ root.mT @ w
        halves = np.einsum("nij,pjk->pnik", marginal, change + change.mT)
        spreads = np.einsum("pnij,rnji->pr", halves, halves, optimize=True) / 2
        slope = self.prior(place.x)[1]
        prior = [
            (self.prior(x)[1] - slope) / self._first
            for x in place.x + self._first * np.eye(len(slope))
        ]
        return sum(absolute(np.array(part), 1e-2) for part in (means, spreads, prior))  # pyright: ignore


@jax.jit
def _potential(target: Target, x: Float[Any, " size"]) -> Any:
    return jax.value_and_grad(target.potential)(x)


def _positive(scale: Float[np.ndarray, "q q"], information: Matrices) -> Matrices:
    """The precision of `e`, made fit for Newton's method."""
    return absolute(np.eye(len(scale)) + scale.T @ information @ scale, 0.5)


def absolute(matrix: Float[np.ndarray, "*n q q"], least: float) -> Float[np.ndarray, "*n q q"]:
    """With each eigenvalue made positive, and at `least` so large."""
    values, vectors = np.linalg.eigh((matrix + matrix.mT) / 2)
    return (vectors * np.maximum(np.abs(values), least)[..., None, :]) @ vectors.mT
