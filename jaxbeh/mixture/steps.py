"""The M-step for a normal mixture, and its acceleration by SQUAREM (Varadhan and Roland 2008).

For truncated values, it first fills in those that were lost (McLachlan and Jones 1988). Every
array may end in an axis of `lanes`, which are samples that are fitted side by side.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

FAR = 1e6  # Stands for an infinite end of a window, whose derivatives would be NaN.
_ROOT_2 = math.sqrt(2)
_ROOT_2PI = math.sqrt(2 * math.pi)
_FIRST_REACH = 16.0  # The limit on an extrapolation, in EM steps,
_GROWTH = 4.0  # and the factor by which it changes.

Point = Float[Any, "size *lanes"]  # The weights, the means, the SDs and the contaminant's share.
Number = Float[Any, "*lanes"]
# The next iterate, and this one's log likelihood, which need be right only if it is asked for.
Step = Callable[[Point, bool], tuple[Point, Number]]


class State(NamedTuple):
    point: Point
    after: Point  # One EM step on.
    log_likelihood: Number
    slope: Number
    reach: Number
    steps: Number


class Conditions(NamedTuple):
    """All of a climb but its values."""

    windows: Float[Any, "4 windows *lanes"] | None  # The fields of `Windows`.
    start: Point
    held: Point | None  # 1 or 0.
    # The total count; the contaminants and others that the prior adds; the least SD; the
    # tolerance; and the most steps.
    settings: Float[Any, "6 *lanes"]

    def is_going(self, state: State) -> Bool[Array, "*lanes"]:
        n, *_, tolerance, max_steps = self.settings
        is_steep = state.slope > reachable(tolerance, n)
        return (is_steep | (state.steps == 0)) & (state.steps < max_steps)


def reachable(tolerance: Number, n: Number) -> Number:
    """Rounding alone leaves some gradient."""
    return jnp.maximum(tolerance, n * (30 * jnp.finfo(n.dtype).eps) ** 2)


def first_state(start: Point, zero: Number) -> State:
    """With no move to extrapolate, the first cycle takes plain steps."""
    return State(start, start, zero - math.inf, zero, zero + _FIRST_REACH, zero)


def parts(point: Point) -> tuple[Array, Array, Array, Array]:
    weights, means, sds = jnp.split(point[:-1], 3)
    return weights, means, sds, point[-1]


def heights_of(point: Point) -> Float[Array, "components *lanes"]:
    """Each component's part of the density, at its mean."""
    weights, _, sds, share = parts(point)
    return weights * ((1 - share) / _ROOT_2PI) / sds


def update(
    conditions: Conditions,
    point: Point,
    moments: Float[Array, "components 3 *lanes"],
    log_likelihood: Number,
    *,
    is_contaminated: bool,
) -> tuple[Point, Number]:
    """A `Step`, from each component's count, sum and sum of squares among the values seen."""
    _, means, sds, share = parts(point)
    n, a, b, least_sd, *_ = conditions.settings
    if conditions.windows is not None:
        of_lost, lost, log_kept = _lost(conditions.windows, point)
        moments += of_lost
        n += lost
        log_likelihood -= log_kept
    sizes, first, second = moments.swapaxes(0, 1)
    empty = sizes < jnp.finfo(sizes.dtype).eps
    first, second = (x / jnp.where(empty, 1, sizes) for x in (first, second))
    centres = first
    weights = sizes / sizes.sum(0)
    if conditions.held is not None:
        held = parts(conditions.held)
        start = parts(conditions.start)
        centres = jnp.where(held[1], start[1], first)
        free_weight = 1 - (held[0] * start[0]).sum(0)
        weights = sizes * free_weight / (((1 - held[0]) * sizes).sum(0) + held[0].prod(0))
    variances = jnp.maximum(second - centres * (2 * first - centres), least_sd**2)
    if is_contaminated:
        share = jnp.maximum(n - sizes.sum(0) + a, 0) / (n + a + b)
    sds = jnp.where(empty, sds, jnp.sqrt(jnp.where(empty, 1, variances)))
    point = jnp.concatenate([weights, jnp.where(empty, means, centres), sds, share[None]])
    if conditions.held is not None:
        point = jnp.where(conditions.held, conditions.start, point)
    return point, log_likelihood


def _lost(
    windows: Float[Array, "4 windows *lanes"], point: Point
) -> tuple[Float[Array, "components 3 *lanes"], Number, Number]:
    """What is expected of the values that fell outside their windows.

    That is each component's count, sum and sum of squares; the count with contaminants; and last
    the log probability that all the values that were seen would be.
    """
    weights, means, sds, share = parts(point)
    low, high, counts, of_contaminant = windows
    weights = weights * (1 - share)
    below = (low - means[:, None]) / sds[:, None]
    above = (high - means[:, None]) / sds[:, None]
    outside = (jax.lax.erfc(-below / _ROOT_2) + jax.lax.erfc(above / _ROOT_2)) / 2
    at_low = jnp.exp(-(below**2) / 2) / _ROOT_2PI
    at_high = jnp.exp(-(above**2) / 2) / _ROOT_2PI
    kept = (weights[:, None] * (1 - outside)).sum(0) + share * of_contaminant
    kept = jnp.maximum(kept, jnp.finfo(kept.dtype).eps)
    drawn = counts / kept
    # The moments of a standard normal variable, over its two tails.
    tails = outside, at_high - at_low, outside + above * at_high - below * at_low
    count, first, second = (weights * (x * drawn).sum(1) for x in tails)
    total = means * count + sds * first
    squares = means * (total + sds * first) + sds**2 * second
    moments = jnp.stack([count, total, squares], axis=1)
    return moments, (drawn - counts).sum(0), (counts * jnp.log(kept)).sum(0)


def information(conditions: Conditions, point: Point) -> Point:
    """An EM step is the gradient divided by this."""
    n = conditions.settings[0]
    weights, _, sds, share = parts(point)
    shares = 1 / (jnp.concatenate([weights, share[None]]) + jnp.finfo(n.dtype).eps)
    spreads = weights / sds**2
    return n * jnp.concatenate([shares[:-1], spreads, 2 * spreads, shares[-1:]])


def slope_at(conditions: Conditions, point: Point, after: Point) -> Number:
    """The squared gradient in units of that information, given the point one step on."""
    return (information(conditions, point) * (after - point) ** 2).sum(0)


def cycle(step: Step, conditions: Conditions, state: State, *, is_contaminated: bool) -> State:
    """Three steps, with a leap after the first. One that loses height is taken back."""
    n = conditions.settings[0]
    limits = jnp.finfo(n.dtype)

    def log_prior(point: Point) -> Any:
        shares = jnp.stack([point[-1], 1 - point[-1]]) + limits.tiny
        return (conditions.settings[1:3] * jnp.log(shares)).sum(0) if is_contaminated else 0

    point, after, height, slope, reach, steps = state
    second, _ = step(after, False)
    move = after - point
    bend = second - 2 * after + point
    length = jnp.sqrt(slope / ((information(conditions, point) * bend**2).sum(0) + limits.tiny))
    length = jnp.clip(length, 1, reach)
    weights, means, sds, share = parts(point + length * (2 * move + length * bend))
    last = parts(second)
    weights = jnp.maximum(weights, last[0] / 8)
    sds = jnp.maximum(sds, last[2] / 4)
    share = jnp.clip(share, last[3] / 8, (1 + last[3]) / 2)
    leap = jnp.concatenate([weights / weights.sum(0), means, sds, share[None]])
    longer = jnp.where(length < reach, reach, reach * _GROWTH)
    landed, _ = step(leap, False)
    onward, log_likelihood = step(landed, True)
    slope = slope_at(conditions, landed, onward)
    new = State(landed, onward, log_likelihood, slope, longer, steps + 3)
    gain = new.log_likelihood + log_prior(new.point) - height - log_prior(point)
    # With a length of 1 these were plain EM steps, which cannot lose.
    kept = (gain > -8 * limits.eps * (n + jnp.abs(height))) | (length <= 1)
    old = state._replace(reach=jnp.maximum(length / _GROWTH, 1), steps=new.steps)
    return jax.tree.map(partial(jnp.where, kept), new, old)
