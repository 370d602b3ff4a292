"""A guess at the likelihood of group effects that suits any model: its Taylor expansion."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbeh.core.compiled.hierarchy import Effects, Hierarchy, effect_scale, slopes
from jaxbeh.design.effects import Layer
from jaxbeh.numerics.gaussian import Conditional, condition
from jaxbeh.numerics.precision import fetch, pick

_DIFFERENCE = 1e-5, 1e-3  # For double and for single precision.


class Quadratic(NamedTuple):
    """The shift moves with `theta`, by `response`."""

    precision: Float[Any, "q q levels"]
    shift: Float[Any, "q levels"]
    response: Float[Any, "theta q levels"]

    def given(
        self, hierarchy: Hierarchy, layer: Layer, theta: Float[Array, " theta"]
    ) -> Conditional:
        shift = self.shift + jnp.tensordot(theta, self.response, 1)
        return condition(layer.scale(theta), self.precision, jnp.unstack(shift))

    def loosened(self, layer: Layer, theta: Float[np.ndarray, " theta"]) -> "Loose":
        """With the same mode at `theta`, and the same response of it."""
        q, precision = layer.shape[0], np.moveaxis(self.precision, 2, 0)
        head = q - layer.loose
        kept = np.eye(q, dtype=bool)
        kept[:head, :head] = True
        correction = np.eye(q) - (precision * ~kept) @ _covariance(layer, theta, precision)
        shift, response = (np.einsum("nij,...jn->...in", correction, x) for x in self[1:])
        diagonal = np.einsum("iin->in", self.precision)[head:].copy()
        return Loose(self.precision[:head, :head].copy(), diagonal, shift, response)


class Loose(NamedTuple):
    """A `Quadratic` that ties loose effects to no others, so that its cost is linear in them."""

    precision: Float[Any, "head head levels"]
    diagonal: Float[Any, "loose levels"]
    shift: Float[Any, "q levels"]
    response: Float[Any, "theta q levels"]

    def given(self, hierarchy: Hierarchy, layer: Layer, theta: Float[Array, " theta"]) -> "_Both":
        head = len(self.precision)
        first, rest = jnp.split(self.shift + jnp.tensordot(theta, self.response, 1), [head])
        scale = [row[:head] for row in layer.scale(theta)[:head]]
        sd = jnp.exp(layer.log_sd.at(theta))[head:, None]  # pyright: ignore[reportArgumentType]
        return _Both(
            condition(scale, self.precision, jnp.unstack(first)),
            condition([[sd]], [[self.diagonal]], [rest]),
        )


class _Both(NamedTuple):
    head: Conditional
    loose: Conditional

    def at(self, noise: Float[Array, "q n"]) -> tuple[Float[Array, "q n"], Float[Array, " n"]]:
        first, rest = jnp.split(noise, [len(self.head.mean)])
        (first, log_weight), (rest, log_weights) = self.head.at(first), self.loose.at(rest[None])
        return jnp.concatenate([first, rest[0]]), log_weight + log_weights.sum(0)


class Straightened(NamedTuple):
    """A `Quadratic` for a likelihood whose ridge is straight in one effect's exponential.

    The other effects then follow that exponential beyond its tangent at `origin`.
    """

    quadratic: Quadratic
    which: Float[Any, " q"]  # 1 for that effect.
    row: Float[Any, " theta"]  # The population's value, to which it adds.
    origin: Float[Any, " levels"]

    def given(
        self, hierarchy: Hierarchy, layer: Layer, theta: Float[Array, " theta"]
    ) -> "_Sheared":
        precision, shift, response = self.quadratic
        shift = shift + jnp.tensordot(theta, response, 1)
        plain = condition(layer.scale(theta), precision, jnp.unstack(shift), whole=True)
        own = (plain.root * (self.which @ plain.scale)[:, None]).sum(1)
        pull = -(plain.root * (plain.scale.T @ jnp.tensordot(self.which, precision, 1))).sum(1)
        slopes = pull - own * (own * pull).sum(0) / (own * own).sum(0)
        return _Sheared(plain, own, slopes, self.row @ theta - self.origin)


class _Sheared(NamedTuple):
    """`slopes` are at right angles to `own`, so the shear keeps that effect, and all volumes."""

    plain: Conditional
    own: Float[Array, "q n"]
    slopes: Float[Array, "q n"]
    offset: Float[Array, " n"]

    def at(self, noise: Float[Array, "q n"]) -> tuple[Float[Array, "q n"], Float[Array, " n"]]:
        away = self.offset + (self.own * (self.plain.mean + noise)).sum(0)
        moved = noise + self.slopes * (jnp.exp(away) - 1 - away)
        effects, log_weight = self.plain.at(moved)
        return effects, log_weight + (noise**2 - moved**2).sum(0) / 2


def expand(
    hierarchy: Hierarchy, theta: Float[np.ndarray, " theta"], effects: Effects
) -> tuple[Quadratic, ...]:
    """Each layer's `Quadratic`, from differences of exact gradients.

    Levels of one layer do not interact, so one difference serves them all.
    """
    here, step = fetch(_slopes(hierarchy, theta, effects)), pick(*_DIFFERENCE)

    def change(layer: int, along: np.ndarray, moves: list[np.ndarray]) -> np.ndarray:
        moved = tuple(x + step * move for x, move in zip(effects, moves, strict=True))
        there = _slopes(hierarchy, theta + step * along, moved)[layer]
        return (np.asarray(there) - here[layer]) / step

    still = [np.zeros(x.shape) for x in effects]
    # As theta moves, earlier layers take up what they can, and later ones answer only the rest.
    follows, guesses = [list(still) for _ in theta], []
    for i, layer in enumerate(hierarchy.layers):
        axes = np.eye(layer.shape[0])[:, :, None]
        hessian = [change(i, 0 * theta, [*still[:i], axis, *still[i + 1 :]]) for axis in axes]
        hessian = np.moveaxis(np.array(hessian), 2, 0)
        values, vectors = np.linalg.eigh(-(hessian + hessian.mT) / 2)
        precision = (vectors * np.abs(values)[:, None]) @ vectors.mT
        response = np.array([change(i, *x) for x in zip(np.eye(len(theta)), follows, strict=True)])
        shift = here[i] + np.einsum("nij,jn->in", precision, effects[i])
        shift -= np.tensordot(theta, response, 1)
        guesses.append(Quadratic(np.moveaxis(precision, 0, 2), shift, response))
        if i + 1 < len(effects):
            taken = _covariance(layer, theta, precision) @ response.T
            for moves, move in zip(follows, taken.T, strict=True):
                moves[i] = move
    return tuple(guesses)


def _covariance(
    layer: Layer, theta: Float[np.ndarray, " theta"], precision: Float[np.ndarray, "levels q q"]
) -> Float[np.ndarray, "levels q q"]:
    scale = np.asarray(effect_scale(layer, theta))
    return scale @ np.linalg.inv(np.eye(len(scale)) + scale.T @ precision @ scale) @ scale.T


def _slopes(hierarchy: Hierarchy, theta: Float[Any, " theta"], effects: Effects) -> Effects:
    return slopes(hierarchy, theta, effects, np.ones(hierarchy.layers[0].levels))[2]
