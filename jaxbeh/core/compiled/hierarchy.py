"""A likelihood with group effects, each written through a normal guess at its own posterior.

Centred effects suit many trials per person, and non-centred ones suit few. This form moves between
the two with the data and the SDs, so it suits both. It serves sampling and quadrature alike.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbeh.design.effects import Layer
from jaxbeh.numerics.gaussian import Conditional, dense

Effects = tuple[Float[Any, "q levels"], ...]  # One array for each layer.

_MOST_STEPS = 20
_DAMPING = 0.7  # A guess may understate the curvature, and so overshoot.


class Guess(Protocol):
    """The log likelihood of one layer's effects, as a quadratic."""

    def given(self, hierarchy: "Hierarchy", layer: Layer, theta: Float[Array, " theta"]) -> Any:
        """The effects' approximate posterior, as a `Conditional` or anything with its `at`."""
        ...


class Hierarchy(eqx.Module):
    """`log_prob(hierarchy, theta, effects)` scores each row of `data`. People are layer 0.

    `approximate(hierarchy, theta, effects)` gives each layer's guess about that point.
    """

    log_prob: Callable[..., Float[Array, " rows"]] = eqx.field(static=True)
    approximate: Callable[..., tuple[Guess, ...]] = eqx.field(static=True)
    data: Any
    layers: tuple[Layer, ...]
    guesses: tuple[Guess, ...] = ()

    def conditionals(self, theta: Float[Array, " theta"]) -> list[Conditional]:
        return [
            guess.given(self, layer, theta)
            for layer, guess in zip(self.layers, self.guesses, strict=True)
        ]

    def settled(self, theta: Float[np.ndarray, " theta"]) -> Self:
        """With guesses made at the effects' mode for this `theta`, by Newton's method."""
        if not self.layers:
            return self
        origin = tuple(np.zeros(layer.shape) for layer in self.layers)
        effects = jax.device_get(effects_at(self, theta, origin)) if self.guesses else origin
        bare = result = replace(self, guesses=())
        for _ in range(_MOST_STEPS):
            result = replace(self, guesses=self.approximate(bare, theta, effects))
            modes = jax.device_get(effects_at(result, theta, origin))
            # Crossed layers each try to explain the same misfit, so they share the step.
            share = _DAMPING / len(origin)
            steps = [(new - old) * share for new, old in zip(modes, effects, strict=True)]
            if max(np.abs(step).max() for step in steps) < 2e-3:
                break
            effects = tuple(
                old + step / np.maximum(1, np.abs(step).max(0))
                for old, step in zip(effects, steps, strict=True)
            )
        return result


def likeliest(
    hierarchy: Hierarchy, candidates: Float[np.ndarray, "candidates theta"]
) -> Float[np.ndarray, " theta"]:
    """With every effect at 0."""
    if len(candidates) == 1:
        return candidates[0]
    zeros = tuple(np.zeros(layer.shape) for layer in hierarchy.layers)
    everyone = np.ones(hierarchy.layers[0].levels)
    heights = [np.sum(np.asarray(slopes(hierarchy, x, zeros, everyone)[0])) for x in candidates]
    return candidates[np.nan_to_num(heights, nan=-np.inf).argmax()]


@jax.jit
def slopes(
    hierarchy: Hierarchy,
    theta: Float[Any, " theta"],
    effects: Effects,
    weights: Float[Any, " people"],
) -> tuple[Float[Array, " people"], Float[Array, " theta"], Effects]:
    """Each person's log likelihood, and the gradients of their weighted sum."""
    people = hierarchy.layers[0]
    rows, back = jax.vjp(partial(hierarchy.log_prob, hierarchy), theta, effects)
    return people.per_level(rows), *back(people.per_row(jnp.asarray(weights)))


@jax.jit
def effect_scale(layer: Layer, theta: Float[Any, " theta"]) -> Float[Array, "q q"]:
    return dense(layer.scale(theta))


@jax.jit
def effects_at(hierarchy: Hierarchy, theta: Float[Any, " theta"], noise: Effects) -> Effects:
    pairs = zip(hierarchy.conditionals(theta), noise, strict=True)
    return tuple(conditional.at(own)[0] for conditional, own in pairs)


@jax.jit
def draw_effects(
    hierarchy: Hierarchy, theta: Float[Any, "draws theta"], noise: Float[Any, "draws q people"]
) -> Float[Array, "draws q people"]:
    """For a hierarchy of people alone."""

    def one(pair: tuple[Array, Array]) -> Float[Array, "q people"]:
        return effects_at(hierarchy, pair[0], (pair[1].astype(float),))[0].astype(noise.dtype)

    return jax.lax.map(one, (theta, noise))


@jax.jit
def row_log_prob(
    hierarchy: Hierarchy, theta: Float[Any, "draws theta"], effects: Effects
) -> Float[Array, "draws rows"]:
    """The effects have a first axis of draws too."""
    return jax.lax.map(lambda pair: hierarchy.log_prob(hierarchy, *pair), (theta, effects))
