"""One BFGS search, as a compiled loop.

The same loop finds a maximum, gives a gradient (with a budget of one evaluation) and traces a
profile (with a spring), so a whole fit compiles the likelihood's gradient once.
"""

from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxbeh.core.compiled.objective import Objective
from jaxbeh.inference.mle.quantity import Quantity

# A maximum at a bound lies at infinity on the link scale. A pull of this strength towards typical
# values keeps it finite, and costs this much log likelihood for each parameter at a bound.
ANCHOR = 1e-4
_MOST_BACKTRACKS = 12
_SUFFICIENT_DECREASE = 1e-4  # Armijo's constant.
_SINGLE_ROUNDING = 2e-6  # The relative error of a loss in single precision.

_Tree = TypeVar("_Tree")


class Search(NamedTuple):
    """One search to run: minimise `loss + stiffness (quantity - target)² / 2` from `theta`."""

    theta: Float[Any, " theta"]
    whitener: Float[Any, "theta theta"]  # W, where W Wᵀ estimates the loss's inverse Hessian.
    span: Int[Any, " 2"]  # The group's first chunk, and one past its last.
    centre: Float[Any, " theta"]  # Where the anchor pulls.
    pull: Float[Any, ""]  # How hard.
    budget: Int[Any, ""]  # Evaluations.
    tolerance: Float[Any, ""]  # On twice the loss still to be gained.
    longest_step: Float[Any, ""]  # In any element of theta.
    growth: Float[Any, ""]  # See `_updated`.
    quantity: Quantity
    target: Float[Any, ""]
    stiffness: Float[Any, ""]
    home: Float[Any, "2 theta"]  # The corners of a box, in which its outcome is known and it stops.


class Point(NamedTuple):
    """A value of `theta`, and what was evaluated there. The spring is no part of it."""

    theta: Float[Any, " theta"]
    loss: Float[Any, ""]  # Minus the log density, plus `anchor`.
    gradient: Float[Any, " theta"]  # Of `loss`.
    anchor: Float[Any, ""]  # The anchor's penalty.
    quantity: Float[Any, ""]  # The value of the search's quantity.


class SearchResult(NamedTuple):
    point: Point
    whitener: Float[Any, "theta theta"]  # The search's own, with what it learned on the way.
    force: Float[Any, ""]  # The spring's at rest, which is the slope of the quantity's profile.
    settled: Bool[Any, ""]  # Whether it met its tolerance, or came home.
    evaluations: Int[Any, ""]


class _Iterate(NamedTuple):
    """The last accepted point. All but `point` include the spring."""

    point: Point
    value: Float[Array, ""]
    gradient: Float[Array, " theta"]
    whitener: Float[Array, "theta theta"]
    slope: Float[Array, " theta"]  # The gradient, in whitened coordinates.
    direction: Float[Array, " theta"]  # Newton's step.


class _Loop(NamedTuple):
    iterate: _Iterate
    step: Float[Array, ""]
    backtracks: Int[Array, ""]
    evaluations: Int[Array, ""]
    settled: Bool[Array, ""]


def minimise(objective: Objective, search: Search) -> SearchResult:
    """Run one search. A start with no finite loss comes back as it is, with an infinite loss."""
    along = jax.grad(search.quantity.at)(search.theta)
    variance = ((along @ search.whitener) ** 2).sum()
    stiffened = _with_variance(search.whitener, along, variance / (1 + search.stiffness * variance))

    def is_going(loop: _Loop) -> Bool[Array, ""]:
        alive = jnp.isfinite(loop.iterate.value) | (loop.evaluations == 0)
        in_budget = (loop.evaluations < search.budget) & (loop.backtracks < _MOST_BACKTRACKS)
        return alive & in_budget & ~loop.settled

    try_step = partial(_try_step, objective, search, stiffened)
    end = jax.lax.while_loop(is_going, try_step, _before_first_step(search.theta, stiffened))
    whitener = _with_variance(end.iterate.whitener, along, variance)
    point = end.iterate.point
    # The spring is so stiff that the last step, which is too short to take, changes its force.
    last_step = jax.grad(search.quantity.at)(point.theta) @ end.iterate.direction
    at_rest = point.quantity + jnp.where(end.settled, last_step, 0)
    force = search.stiffness * (search.target - at_rest)
    return SearchResult(point, whitener, force, end.settled, end.evaluations)


def is_in(box: Float[Any, "*n 2 theta"], theta: Float[Any, "*n theta"]) -> Bool[Any, "*n"]:
    return ((theta >= box[..., 0, :]) & (theta <= box[..., 1, :])).all(-1)


def _before_first_step(
    theta: Float[Array, " theta"], whitener: Float[Array, "theta theta"]
) -> _Loop:
    """The first step has no length, and any finite loss improves on this one."""
    zeros = jnp.zeros_like(theta)
    zero = jnp.zeros((), theta.dtype)
    infinity = zero + jnp.inf  # Not weakly typed, or the loop would be traced twice.
    point = Point(theta, loss=infinity, gradient=zeros, anchor=zero, quantity=zero)
    iterate = _Iterate(point, infinity, zeros, whitener, slope=zeros, direction=zeros)
    none = jnp.zeros((), int)
    return _Loop(iterate, step=zero, backtracks=none, evaluations=none, settled=jnp.array(False))


def _try_step(
    objective: Objective, search: Search, first_whitener: Float[Array, "theta theta"], loop: _Loop
) -> _Loop:
    """Evaluate one step, and either accept it or shorten it.

    A library's line search evaluates in several places, each of which compiles the likelihood
    again. This one backtracks through its one evaluation instead.
    """
    last = loop.iterate
    step = loop.step
    point, value, gradient = _evaluate(objective, search, last.point.theta + step * last.direction)

    descent = -step * (last.slope @ last.slope)
    enough = value <= last.value + _SUFFICIENT_DECREASE * descent + 1e-14 * jnp.abs(value)
    if value.dtype == jnp.float32:
        # Near a peak the gain is lost in the value's rounding, but the slope still shows it.
        level = value <= last.value + _SINGLE_ROUNDING * (jnp.abs(value) + 1000)
        enough |= level & (step * (gradient @ last.direction) < -0.8 * descent)
    accepted = enough & jnp.isfinite(value + gradient.sum())

    # Where the loss curves downwards, as on the way out from a bound, BFGS must learn nothing
    # from the step, and the next one is longer.
    convex = (gradient - last.gradient) @ last.direction > 0
    whitener = jnp.where(convex, _updated(last, step, gradient, search.growth), last.whitener)
    slope = gradient @ whitener
    direction = -whitener @ slope
    next_step = jnp.where(convex, 1.0, jnp.maximum(3 * step, 1.0))
    next_step = jnp.minimum(next_step, search.longest_step / jnp.abs(direction).max())

    parabola_minimum = descent / (2 * (descent - (value - last.value)))
    shorter_step = step * jnp.clip(jnp.nan_to_num(parabola_minimum), 0.1, 0.5)

    # At a cliff the whitener collapses, and on its own it would show nothing left to gain.
    first_slope = gradient @ first_whitener
    still_to_gain = jnp.maximum(slope @ slope, 0.1 * first_slope @ first_slope)
    iterate = _Iterate(point, value, gradient, whitener, slope, direction)
    return _Loop(
        iterate=_choose(accepted, iterate, last),
        step=jnp.where(accepted, next_step, shorter_step),
        backtracks=jnp.where(accepted, 0, loop.backtracks + 1),
        evaluations=loop.evaluations + 1,
        settled=accepted & ((still_to_gain < search.tolerance) | is_in(search.home, point.theta)),
    )


def _updated(
    last: _Iterate,
    step: Float[Array, ""],
    gradient: Float[Array, " theta"],
    growth: Float[Array, ""],
) -> Float[Array, "theta theta"]:
    """The whitener after a step, by BFGS in product form.

    BFGS is slow to correct a variance that is too small. So where the step met less curvature than
    was expected, all the variances first grow by that factor, up to `growth`.
    """
    move = -step * last.slope
    change = gradient @ last.whitener - last.slope
    curvature = move @ change
    scale = jnp.sqrt(jnp.clip(move @ move / curvature, 1, growth))
    row = move / jnp.sqrt(curvature * (move @ move)) - scale * change / curvature
    return scale * last.whitener + jnp.outer(step * last.direction, row)


def _evaluate(
    objective: Objective, search: Search, theta: Float[Array, " theta"]
) -> tuple[Point, Float[Array, ""], Float[Array, " theta"]]:
    """The point, and the value and gradient with the spring."""
    log_density, score = objective.value_and_grad(theta, search.span)
    distance = jnp.sqrt(1 + (theta - search.centre) ** 2)
    anchor = search.pull * distance.sum()
    gradient = search.pull * (theta - search.centre) / distance - score
    quantity, quantity_gradient = jax.value_and_grad(search.quantity.at)(theta)
    stretch = quantity - search.target
    point = Point(theta, anchor - log_density, gradient, anchor, quantity)
    force = search.stiffness * stretch
    return point, point.loss + force * stretch / 2, gradient + force * quantity_gradient


def _with_variance(
    whitener: Float[Array, "theta theta"], along: Float[Array, " theta"], variance: Float[Array, ""]
) -> Float[Array, "theta theta"]:
    """The whitener that gives `along @ theta` this variance, and is the same given that value."""
    direction = along @ whitener
    before = direction @ direction
    stretch = jnp.where(before > 0, (jnp.sqrt(variance / before) - 1) / before, 0)
    return whitener + stretch * jnp.outer(whitener @ direction, direction)


def _choose(condition: Bool[Array, ""], if_true: _Tree, if_false: _Tree) -> _Tree:
    return jax.tree.map(lambda a, b: jax.lax.select(condition, a, b), if_true, if_false)
