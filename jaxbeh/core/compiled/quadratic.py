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
