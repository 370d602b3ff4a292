"""One trajectory of the No-U-Turn Sampler, and the point that is drawn from it.

It doubles in a random direction until its ends turn towards each other (Hoffman and Gelman 2014).
Points are drawn in proportion to their density, in favour of the newest half (Betancourt 2017).
Its random numbers are all made beforehand, since making one costs as much as a small gradient.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxbeh.inference.nuts.integrator import Point, PotentialAndGradient, refined_step
from jaxbeh.numerics.trees import where

MOST_DOUBLINGS = 10
_DIVERGENCE = 1000.0  # An error in the energy.


class Luck(NamedTuple):
    """Uniform random numbers."""

    of_direction: Float[Array, " doublings"]
    of_half: Float[Array, " doublings"]
    of_point: Float[Array, " points"]


LUCK_SIZES = (MOST_DOUBLINGS, MOST_DOUBLINGS, 2**MOST_DOUBLINGS)


class Tally(NamedTuple):
    steps: Int[Array, ""]
    gradients: Int[Array, ""]
    acceptance: Float[Array, ""]  # A sum over the steps. One that had to be refined adds nothing.
    diverging: Bool[Array, ""]


class Trajectory(NamedTuple):
    """The momentum of each end points away from the other."""

    front: Point
    back: Point
    drawn: Point
    log_weight: Float[Array, ""]  # Of all its points, beside that of the first.
    doublings: Int[Array, ""]
    has_ended: Bool[Array, ""]
    tally: Tally


class _Half(NamedTuple):
    """The points that one doubling adds."""

    front: Point
    drawn: Point
    log_weight: Float[Array, ""]
    points: Int[Array, ""]
    is_void: Bool[Array, ""]  # It has turned, diverged, or taken a step that cannot be reversed.
    # The position and the momentum at which each unfinished stretch of 2, 4, 8... points began.
    firsts: Float[Array, "doublings 2 size"]
    tally: Tally


def trajectory(
    potential: PotentialAndGradient,
    start: Point,
    step: Float[Array, ""],
    most_doublings: Int[Array, ""],
    luck: Luck,
) -> Trajectory:
    energy = start.energy
    zero = jnp.zeros((), int)
    no = jnp.array(False)

    def add_point(half: _Half) -> _Half:
        end, is_reversible, gradients = refined_step(potential, half.front, step)
        gain = energy - end.energy
        gain = jnp.where(jnp.isnan(gain), -jnp.inf, gain)
        log_weight = jnp.logaddexp(half.log_weight, gain)
        is_drawn = jnp.log(luck.of_point[half.tally.steps]) < gain - log_weight
        firsts = half.firsts.at[_ones(half.points)].set(jnp.stack([end.y, end.momentum]))
        tally = Tally(
            steps=half.tally.steps + 1,
            gradients=half.tally.gradients + gradients,
            acceptance=half.tally.acceptance + (gradients == 1) * jnp.exp(jnp.minimum(gain, 0)),
            diverging=gain < -_DIVERGENCE,
        )
        is_void = tally.diverging | ~is_reversible | _any_stretch_turns(firsts, half.points, end)
        drawn = where(is_drawn, end, half.drawn)
        return _Half(end, drawn, log_weight, half.points + 1, is_void, firsts, tally)

    def double(whole: Trajectory) -> Trajectory:
        i = whole.doublings
        ends = whole.front, whole.back
        front, back = where(luck.of_direction[i] < 0.5, ends, ends[::-1])
        firsts = jnp.zeros((MOST_DOUBLINGS, 2, len(start.y)))
        half = _Half(front, front, jnp.full_like(energy, -jnp.inf), zero, no, firsts, whole.tally)
        half = jax.lax.while_loop(lambda x: (x.points < 1 << i) & ~x.is_void, add_point, half)
        is_drawn = ~half.is_void & (jnp.log(luck.of_half[i]) < half.log_weight - whole.log_weight)
        return Trajectory(
            front=half.front,
            back=back,
            drawn=where(is_drawn, half.drawn, whole.drawn),
            log_weight=jnp.logaddexp(whole.log_weight, half.log_weight),
            doublings=i + 1,
            has_ended=half.is_void | _turns(back.y, -back.momentum, half.front),
            tally=half.tally,
        )

    nothing = jnp.zeros_like(energy)
    tally = Tally(zero, zero, nothing, no)
    first = Trajectory(start, start.reversed(), start, nothing, zero, no, tally)
    return jax.lax.while_loop(
        lambda x: (x.doublings < most_doublings) & ~x.has_ended, double, first
    )


def _ones(number: Int[Array, ""]) -> Int[Array, ""]:
    """In binary. For a point's number in its half, that is how many stretches are unfinished."""
    return jax.lax.population_count(number)


def _any_stretch_turns(
    firsts: Float[Array, "doublings 2 size"], number: Int[Array, ""], last: Point
) -> Bool[Array, ""]:
    """Of those that the point with this `number` finishes."""

    def check(i: Int[Array, ""], has_turned: Bool[Array, ""]) -> Bool[Array, ""]:
        y, momentum = firsts[i]
        return has_turned | _turns(y, momentum, last)

    return jax.lax.fori_loop(_ones(number + 1) - 1, _ones(number), check, jnp.array(False))


def _turns(y: Float[Array, " size"], momentum: Float[Array, " size"], last: Point) -> Array:
    """Whether a stretch would get shorter by going on at either end."""
    span = last.y - y
    return ((span * momentum).sum() <= 0) | ((span * last.momentum).sum() <= 0)
