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
from jaxtyping import Array, Float, Int

from jaxbeh import programs
from jaxbeh.design.effects import Layer
from jaxbeh.numerics import devices
from jaxbeh.numerics.gaussian import Conditional

LayerEffects = tuple[Float[Any, "q levels"], ...]  # One array for each layer.
# Each person's log likelihood, and gradients in `theta` and in the effects.
Slopes = tuple[
    Float[np.ndarray, "*points people"], Float[np.ndarray, "*points theta"], LayerEffects
]

_MOST_STEPS = 20
_DAMPING = 0.7  # A guess may understate the curvature, and so overshoot.
_SETTLED = 2e-3  # The longest step of any effect, on the link scale.
_TRIALS_PER_CALL = 2**15  # Beside scoring these, calling a compiled program costs little.
_LARGEST_BATCH = 64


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

    @property
    def trials(self) -> int:
        """Roughly: the size of the data's largest array."""
        return max(getattr(leaf, "size", 1) for leaf in jax.tree.leaves(self.data))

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
    heights = [slopes(hierarchy, x, zeros, everyone)[0].sum() for x in candidates]
    return candidates[np.nan_to_num(heights, nan=-np.inf).argmax()]


def slopes(
    hierarchy: Hierarchy,
    theta: Float[np.ndarray, " theta"],
    effects: LayerEffects,
    weights: Float[np.ndarray, " people"],
) -> Slopes:
    """Each person's log likelihood, and the gradients of their weighted sum."""
    points = jax.tree.map(lambda x: np.asarray(x)[None], (theta, effects, weights))
    return jax.tree.map(lambda x: x[0], BatchSlopes(hierarchy).at(*points))


class BatchSlopes:
    """A hierarchy's `slopes` at up to `size` points in a call, all by one compiled program."""

    def __init__(self, hierarchy: Hierarchy) -> None:
        self.size = max(1, min(_TRIALS_PER_CALL // hierarchy.trials, _LARGEST_BATCH))
        self._packed = programs.with_first(packed_slopes, hierarchy)

    def at(
        self,
        theta: Float[np.ndarray, "points theta"],
        effects: LayerEffects,
        weights: Float[np.ndarray, "points people"],
    ) -> Slopes:
        count = len(theta)
        parts = [x.reshape(count, -1) for x in (theta, *effects, weights)]
        sizes = [part.shape[1] for part in parts]
        points = np.zeros((self.size, sum(sizes)))
        points[:count] = np.hstack(parts)
        results = np.asarray(self._packed(points, np.array(count, np.int32)), float)[:count]
        in_theta, *in_effects, per_person = np.split(results, np.cumsum(sizes[:-1]), axis=1)
        shaped = (x.reshape(like.shape) for x, like in zip(in_effects, effects, strict=True))
        return per_person, in_theta, tuple(shaped)


def packed_slopes(
    hierarchy: Hierarchy, points: Float[Any, "batch size"], count: Int[Any, ""]
) -> Float[Array, "batch size"]:
    """Of the first `count` points. Each array costs time to pass, so they are packed in one."""
    people = hierarchy.layers[0]
    shapes = [layer.shape for layer in hierarchy.layers]
    sizes = [*(q * levels for q, levels in shapes), people.levels]
    ends = np.cumsum([points.shape[1] - sum(sizes), *sizes[:-1]])

    def score(i: Int[Array, ""], results: Float[Array, "batch size"]) -> Float[Array, "batch size"]:
        theta, *flat_effects, weights = jnp.split(points[i], ends)
        effects = tuple(map(jnp.reshape, flat_effects, shapes))
        per_row, pull_back = jax.vjp(partial(hierarchy.log_prob, hierarchy), theta, effects)
        in_theta, in_effects = pull_back(people.per_row(weights))
        parts = [in_theta, *map(jnp.ravel, in_effects), people.per_level(per_row)]
        return results.at[i].set(jnp.concatenate(parts))

    return jax.lax.fori_loop(0, count, score, jnp.zeros_like(points))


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

    return devices.mapped(at_draw, (theta, noise), trials=hierarchy.trials)


@partial(programs.jit, one_core=True)
def row_log_prob(
    hierarchy: Hierarchy, theta: Float[Any, "draws theta"], effects: LayerEffects
) -> Float[Array, "draws rows"]:
    """Each row's log likelihood at each draw. The effects have a first axis of draws too."""
    log_prob = partial(hierarchy.log_prob, hierarchy)
    return devices.mapped(lambda draw: log_prob(*draw), (theta, effects), trials=hierarchy.trials)
