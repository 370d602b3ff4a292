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

from jaxbeh import programs
from jaxbeh.design.effects import Layer
from jaxbeh.numerics.gaussian import Conditional, dense

LayerEffects = tuple[Float[Any, "q levels"], ...]  # One array for each layer.

_MOST_STEPS = 20
_DAMPING = 0.7  # A guess may understate the curvature, and so overshoot.
_SETTLED = 2e-3  # The longest step of any effect, on the link scale.


class Guess(Protocol):
    """A normal approximation to the likelihood of one layer's effects."""

    def given(self, hierarchy: "Hierarchy", layer: Layer, theta: Float[Array, " theta"]) -> Any:
        """The effects' approximate posterior, as a `Conditional` or anything with its `at`."""
        ...


class Hierarchy(eqx.Module):
    """A log likelihood with group effects. It has a layer for each grouping, with people first.

    `log_prob(hierarchy, theta, effects)` scores each row of `data`.
    `approximate(hierarchy, theta, effects)` makes each layer's guess about that point.
    """

    log_prob: Callable[..., Float[Array, " rows"]] = eqx.field(static=True)
    approximate: Callable[..., tuple[Guess, ...]] = eqx.field(static=True)
    data: Any
    layers: tuple[Layer, ...]
    guesses: tuple[Guess, ...] = ()

    def conditionals(self, theta: Float[Array, " theta"]) -> list[Conditional]:
        """The approximate posterior of each layer's effects, given `theta`."""
        return [
            guess.given(self, layer, theta)
            for layer, guess in zip(self.layers, self.guesses, strict=True)
        ]

    def settled(self, theta: Float[np.ndarray, " theta"]) -> Self:
        """With guesses made at the effects' mode for this `theta`, by Newton's method."""
        if not self.layers:
            return self
        zeros = tuple(np.zeros(layer.shape) for layer in self.layers)
        effects = jax.device_get(effects_at(self, theta, zeros)) if self.guesses else zeros
        # Crossed layers each try to explain the same misfit, so they share the step.
        share = _DAMPING / len(self.layers)
        without_guesses = replace(self, guesses=())
        result = self
        for _ in range(_MOST_STEPS):
            result = replace(self, guesses=self.approximate(without_guesses, theta, effects))
            modes = jax.device_get(effects_at(result, theta, zeros))
            steps = [(new - old) * share for new, old in zip(modes, effects, strict=True)]
            if max(np.abs(step).max() for step in steps) < _SETTLED:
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


@partial(programs.jit, one_core=True)
def slopes(
    hierarchy: Hierarchy,
    theta: Float[Any, " theta"],
    effects: LayerEffects,
    weights: Float[Any, " people"],
) -> tuple[Float[Array, " people"], Float[Array, " theta"], LayerEffects]:
    """Each person's log likelihood, and the gradients of their weighted sum."""
    people = hierarchy.layers[0]
    per_row, pull_back = jax.vjp(partial(hierarchy.log_prob, hierarchy), theta, effects)
    per_person = people.per_level(per_row)
    in_theta, in_effects = pull_back(people.per_row(jnp.asarray(weights)))
    return per_person, in_theta, in_effects


@programs.jit
def effect_scale(layer: Layer, theta: Float[Any, " theta"]) -> Float[Array, "q q"]:
    """A square root of the effects' covariance."""
    return dense(layer.scale(theta))


@programs.jit
def effects_at(
    hierarchy: Hierarchy, theta: Float[Any, " theta"], noise: LayerEffects
) -> LayerEffects:
    """The effects that this standard normal `noise` stands for. At 0 they are at their modes."""
    pairs = zip(hierarchy.conditionals(theta), noise, strict=True)
    return tuple(conditional.at(layer_noise)[0] for conditional, layer_noise in pairs)


@partial(programs.jit, one_core=True)
def draw_effects(
    hierarchy: Hierarchy, theta: Float[Any, "draws theta"], noise: Float[Any, "draws q people"]
) -> Float[Array, "draws q people"]:
    """`effects_at` each draw, for a hierarchy of people alone."""

    def at_draw(draw: tuple[Array, Array]) -> Float[Array, "q people"]:
        one_theta, one_noise = draw
        (effects,) = effects_at(hierarchy, one_theta, (one_noise.astype(float),))
        return effects.astype(noise.dtype)

    return jax.lax.map(at_draw, (theta, noise))


@partial(programs.jit, one_core=True)
def row_log_prob(
    hierarchy: Hierarchy, theta: Float[Any, "draws theta"], effects: LayerEffects
) -> Float[Array, "draws rows"]:
    """Each row's log likelihood at each draw. The effects have a first axis of draws too."""
    return jax.lax.map(lambda draw: hierarchy.log_prob(hierarchy, *draw), (theta, effects))
