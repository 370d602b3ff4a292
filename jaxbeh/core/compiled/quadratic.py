"""A guess at the likelihood of group effects that suits any model: its Taylor expansion."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbeh.core.compiled.hierarchy import Hierarchy, LayerEffects, slopes
from jaxbeh.design.effects import Layer
from jaxbeh.numerics.gaussian import Conditional, condition
from jaxbeh.numerics.precision import fetch, pick

_DIFFERENCE = (1e-5, 1e-3)  # For double and for single precision.


class Quadratic(NamedTuple):
    """A normal approximation to the likelihood of each level's effects `u`.

    The log likelihood is `(shift + theta @ response) @ u - u @ precision @ u / 2`, so `response` is
    how its slope in the effects changes with the population's parameters.
    """

    precision: Float[Any, "q q levels"]
    shift: Float[Any, "q levels"]
    response: Float[Any, "theta q levels"]

    def given(
        self, hierarchy: Hierarchy, layer: Layer, theta: Float[Array, " theta"]
    ) -> Conditional:
        shift = self.shift + jnp.tensordot(theta, self.response, 1)
        return condition(layer.scale(theta), self.precision, shift, layer.nonzero)

    def loosened(self, layer: Layer, theta: Float[np.ndarray, " theta"]) -> "Loose":
        """The cheaper form. At `theta` it has the same mode, which moves with `theta` alike."""
        q = layer.shape[0]
        tied = q - layer.loose
        precision = np.moveaxis(self.precision, 2, 0)
        is_kept = np.eye(q, dtype=bool)
        is_kept[:tied, :tied] = True
        correction = np.eye(q) - (precision * ~is_kept) @ _covariance(layer, theta, precision)
        return Loose(
            precision=self.precision[:tied, :tied].copy(),
            diagonal=np.einsum("iin->in", self.precision)[tied:].copy(),
            shift=np.einsum("nij,...jn->...in", correction, self.shift),
            response=np.einsum("nij,...jn->...in", correction, self.response),
        )


class Loose(NamedTuple):
    """A `Quadratic` whose cost is linear in a layer's loose effects, which correlate with nothing.

    `precision` is that of the other effects, and `diagonal` that of each loose one.
    """

    precision: Float[Any, "tied tied levels"]
    diagonal: Float[Any, "loose levels"]
    shift: Float[Any, "q levels"]
    response: Float[Any, "theta q levels"]

    def given(
        self, hierarchy: Hierarchy, layer: Layer, theta: Float[Array, " theta"]
    ) -> "_TiedAndLoose":
        tied = len(self.precision)
        shift = self.shift + jnp.tensordot(theta, self.response, 1)
        tied_shift, loose_shift = jnp.split(shift, [tied])
        scale = layer.scale(theta)[:tied, :tied]
        sd = jnp.exp(layer.log_sd.at(theta))[tied:, None]  # pyright: ignore[reportArgumentType]
        return _TiedAndLoose(
            condition(scale, self.precision, tied_shift, layer.nonzero),
            condition([[sd]], [[self.diagonal]], [loose_shift]),
        )


class _TiedAndLoose(NamedTuple):
    tied: Conditional
    loose: Conditional

    def at(self, noise: Float[Array, "q n"]) -> tuple[Float[Array, "q n"], Float[Array, " n"]]:
        tied_noise, loose_noise = jnp.split(noise, [len(self.tied.mean)])
        tied_effects, tied_log_weight = self.tied.at(tied_noise)
        loose_effects, loose_log_weights = self.loose.at(loose_noise[None])
        effects = jnp.concatenate([tied_effects, loose_effects[0]])
        return effects, tied_log_weight + loose_log_weights.sum(0)


def expand(
    hierarchy: Hierarchy, theta: Float[np.ndarray, " theta"], effects: LayerEffects
) -> tuple[Quadratic, ...]:
    """Each layer's `Quadratic`, from differences of exact gradients.

    Levels of one layer do not interact, so one difference serves them all.
    """
    gradients = _gradients(hierarchy, theta, effects)
    step = pick(*_DIFFERENCE)

    def derivative(i: int, of_theta: np.ndarray, of_effects: list[np.ndarray]) -> np.ndarray:
        """Of layer `i`'s gradient, along these directions."""
        moved = tuple(old + step * move for old, move in zip(effects, of_effects, strict=True))
        nearby = _gradients(hierarchy, theta + step * of_theta, moved)[i]
        return (nearby - gradients[i]) / step

    still = [np.zeros(values.shape) for values in effects]
    # How the effects move with each element of theta. Earlier layers absorb what they can, and
    # later ones respond only to the rest.
    following = [list(still) for _ in theta]
    guesses = []
    for i, layer in enumerate(hierarchy.layers):
        axes = np.eye(layer.shape[0])[:, :, None]
        rows = [derivative(i, 0 * theta, [*still[:i], axis, *still[i + 1 :]]) for axis in axes]
        precision = _precision(np.moveaxis(np.array(rows), 2, 0))
        directions = zip(np.eye(len(theta)), following, strict=True)
        response = np.array([derivative(i, axis, moves) for axis, moves in directions])
        shift = gradients[i] + np.einsum("nij,jn->in", precision, effects[i])
        shift -= np.tensordot(theta, response, 1)
        guesses.append(Quadratic(np.moveaxis(precision, 0, 2), shift, response))
        if i + 1 < len(effects):
            absorbed = _covariance(layer, theta, precision) @ response.T
            for moves, move in zip(following, absorbed.T, strict=True):
                moves[i] = move
    return tuple(guesses)


def _precision(hessian: Float[np.ndarray, "levels q q"]) -> Float[np.ndarray, "levels q q"]:
    """Minus the Hessian, with every eigenvalue made positive."""
    values, vectors = np.linalg.eigh(-(hessian + hessian.mT) / 2)
    return (vectors * np.abs(values)[:, None]) @ vectors.mT


def _covariance(
    layer: Layer, theta: Float[np.ndarray, " theta"], precision: Float[np.ndarray, "levels q q"]
) -> Float[np.ndarray, "levels q q"]:
    """Of the effects' posterior, where their likelihood has this `precision`."""
    scale = fetch(layer).scale(theta)
    return scale @ np.linalg.inv(np.eye(len(scale)) + scale.T @ precision @ scale) @ scale.T


def _gradients(
    hierarchy: Hierarchy, theta: Float[Any, " theta"], effects: LayerEffects
) -> LayerEffects:
    _, _, in_effects = slopes(hierarchy, theta, effects, np.ones(hierarchy.layers[0].levels))
    return in_effects
