"""One step of a trajectory, in coordinates in which the posterior is close to a standard normal.

A step that loses too much energy is taken again in smaller ones, so a rare steep place costs a few
gradients and not a divergence. The idea is that of WALNUTS (arXiv:2506.18746).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxbeh.numerics.trees import where

_TOLERANCE = 6.0  # Of the change in energy over one step.
_MOST_SUBSTEPS = 16

PotentialAndGradient = Callable[[Float[Array, " size"]], tuple[Array, Array]]


class Point(NamedTuple):
    y: Float[Array, " size"]
    momentum: Float[Array, " size"]
    potential: Float[Array, ""]
    gradient: Float[Array, " size"]

    @property
    def energy(self) -> Float[Array, ""]:
        return self.potential + (self.momentum * self.momentum).sum() / 2

    def reversed(self) -> "Point":
        return self._replace(momentum=-self.momentum)


class Step(NamedTuple):
    end: Point
    is_reversible: Bool[Array, ""]  # If not, a trajectory must not use it.
    gradients: Int[Array, ""]  # How many it took.


class _Search(NamedTuple):
    """For the fewest substeps that will do: first forwards, and then back from the end."""

    step: Step
    substeps: Int[Array, ""]  # To try next.
    needed: Int[Array, ""]  # Going forwards. It is 0 until that is known.


def refined_step(potential: PotentialAndGradient, start: Point, length: Float[Array, ""]) -> Step:
    """It is reversible if the way back would need as many substeps, and so return to the start.

    One loop serves both directions, so that the gradient is compiled once.
    """

    def is_unfinished(search: _Search) -> Bool[Array, ""]:
        return search.step.is_reversible & (search.substeps != search.needed)

    def attempt(search: _Search) -> _Search:
        step, substeps, needed = search
        is_forwards = needed == 0
        origin = where(is_forwards, start, step.end.reversed())
        end = jax.lax.fori_loop(
            0, substeps, lambda _, point: _rotate(potential, point, length / substeps), origin
        )
        is_accurate = jnp.abs(end.energy - origin.energy) < _TOLERANCE
        is_finest = (substeps == _MOST_SUBSTEPS) | (length == 0)
        has_arrived = is_forwards & (is_accurate | is_finest)
        step = Step(
            end=where(is_forwards, end, step.end),
            is_reversible=is_forwards | ~is_accurate,
            gradients=step.gradients + substeps,
        )
        return _Search(
            step,
            substeps=jnp.where(has_arrived, 1, 2 * substeps),
            needed=jnp.where(has_arrived, substeps, needed),
        )

    zero = jnp.zeros((), int)
    first = _Search(Step(start, jnp.array(True), zero), substeps=zero + 1, needed=zero)
    return jax.lax.while_loop(is_unfinished, attempt, first).step


def _rotate(potential: PotentialAndGradient, start: Point, angle: Float[Array, ""]) -> Point:
    """A leapfrog step that follows a standard normal's orbit exactly, and kicks by the remainder.

    This is split HMC. Its error comes only from how far the whitened target is from normal, so
    thousands of nearly normal effects do not shorten the step.
    """
    y, momentum, _, gradient = start
    momentum = momentum - angle / 2 * (gradient - y)
    cos = jnp.cos(angle)
    sin = jnp.sin(angle)
    y, momentum = cos * y + sin * momentum, cos * momentum - sin * y
    height, gradient = potential(y)
    momentum = momentum - angle / 2 * (gradient - y)
    return Point(y, momentum, height, gradient)
