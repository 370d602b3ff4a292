"""One L-BFGS search, as a compiled loop.

The same loop finds a maximum, gives a gradient (with a budget of one evaluation) and traces a
profile (with a spring), so a whole fit compiles the likelihood's gradient once.
"""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxbeh.core.compiled.objective import Objective
from jaxbeh.inference.mle.quantity import Quantity

if TYPE_CHECKING:
    import optax

# A maximum at a bound lies at infinity on the link scale. A pull of this strength towards typical
# values keeps it finite, and costs this much log likelihood for each parameter at a bound.
ANCHOR = 1e-4
_LONGEST_STEP = 3.0  # In any element of theta.
_MOST_BACKTRACKS = 12
_MEMORY = 12  # How many steps L-BFGS remembers.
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
    quantity: Quantity
    target: Float[Any, ""]
    stiffness: Float[Any, ""]


class Point(NamedTuple):
    """A value of `theta`, and what was evaluated there. The spring is no part of it."""

    theta: Float[Any, " theta"]
    loss: Float[Any, ""]  # Minus the log density, plus `anchor`.
    gradient: Float[Any, " theta"]  # Of `loss`.
    anchor: Float[Any, ""]  # The anchor's penalty.
    quantity: Float[Any, ""]  # The value of the search's quantity.


class SearchResult(NamedTuple):
    point: Point
    settled: Bool[Any, ""]  # Whether it met its tolerance.
    evaluations: Int[Any, ""]


class _Iterate(NamedTuple):
    """The last accepted point, in whitened coordinates and with the spring."""

    point: Point
    position: Float[Array, " theta"]
    value: Float[Array, ""]
    slope: Float[Array, " theta"]
    direction: Float[Array, " theta"]
    memory: "optax.ScaleByLBFGSState"


class _Loop(NamedTuple):
    iterate: _Iterate
    step: Float[Array, ""]
    backtracks: Int[Array, ""]
    evaluations: Int[Array, ""]
    settled: Bool[Array, ""]


def minimise(objective: Objective, search: Search) -> SearchResult:
    """Run one search. A start with no finite loss comes back as it is, with an infinite loss."""
    import optax  # Here, since a program from the disk needs none of it.

    whitener = _stiffened(search)
    lbfgs = optax.scale_by_lbfgs(_MEMORY, scale_init_precond=False)

    def is_going(loop: _Loop) -> Bool[Array, ""]:
        alive = jnp.isfinite(loop.iterate.value) | (loop.evaluations == 0)
        in_budget = (loop.evaluations < search.budget) & (loop.backtracks < _MOST_BACKTRACKS)
        return alive & in_budget & ~loop.settled

    try_step = partial(_try_step, objective, search, whitener, lbfgs)
    end = jax.lax.while_loop(is_going, try_step, _before_first_step(search.theta, lbfgs))
    return SearchResult(end.iterate.point, end.settled, end.evaluations)


def _before_first_step(
    theta: Float[Array, " theta"], lbfgs: "optax.GradientTransformation"
) -> _Loop:
    """The first step has no length, and any finite loss improves on this one."""
    zeros = jnp.zeros_like(theta)
    zero = jnp.zeros((), theta.dtype)
    infinity = zero + jnp.inf  # Not weakly typed, or the loop would be traced twice.
    point = Point(theta, loss=infinity, gradient=zeros, anchor=zero, quantity=zero)
    memory: Any = lbfgs.init(zeros)
    iterate = _Iterate(
        point, position=zeros, value=infinity, slope=zeros, direction=zeros, memory=memory
    )
    none = jnp.zeros((), int)
    return _Loop(iterate, step=zero, backtracks=none, evaluations=none, settled=jnp.array(False))


def _try_step(
    objective: Objective,
    search: Search,
    whitener: Float[Array, "theta theta"],
    lbfgs: "optax.GradientTransformation",
    loop: _Loop,
) -> _Loop:
    """Evaluate one step, and either accept it or shorten it.

    optax's own line searches evaluate in several places, each of which compiles the likelihood
    again. This one backtracks through its one evaluation instead.
    """
    last = loop.iterate
    step = loop.step
    position = last.position + step * last.direction
    point, value, gradient = _evaluate(objective, search, search.theta + whitener @ position)
    slope = gradient @ whitener

    descent = step * (last.slope @ last.direction)
    enough = value <= last.value + _SUFFICIENT_DECREASE * descent + 1e-14 * jnp.abs(value)
    if value.dtype == jnp.float32:
        # Near a peak the gain is lost in the value's rounding, but the slope still shows it.
        level = value <= last.value + _SINGLE_ROUNDING * (jnp.abs(value) + 1000)
        enough |= level & (step * (slope @ last.direction) < -0.8 * descent)
    accepted = enough & jnp.isfinite(value + slope.sum())

    # Where the loss curves downwards, as on the way out from a bound, L-BFGS must learn
    # nothing from the step, and the next one is longer.
    convex = (slope - last.slope) @ last.direction > 0
    without_step = last.memory._replace(params=position, updates=slope)
    newton: Any
    memory: Any
    newton, memory = lbfgs.update(slope, _choose(convex, last.memory, without_step), position)
    next_step = jnp.where(convex, 1.0, jnp.maximum(3 * step, 1.0))
    next_step = jnp.minimum(next_step, _LONGEST_STEP / jnp.abs(whitener @ newton).max())

    parabola_minimum = descent / (2 * (descent - (value - last.value)))
    shorter_step = step * jnp.clip(jnp.nan_to_num(parabola_minimum), 0.1, 0.5)

    still_to_gain = jnp.maximum(slope @ newton, 0.1 * slope @ slope)
    return _Loop(
        iterate=_choose(accepted, _Iterate(point, position, value, slope, -newton, memory), last),
        step=jnp.where(accepted, next_step, shorter_step),
        backtracks=jnp.where(accepted, 0, loop.backtracks + 1),
        evaluations=loop.evaluations + 1,
        settled=accepted & (still_to_gain < search.tolerance),
    )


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


def _stiffened(search: Search) -> Float[Array, "theta theta"]:
    """The whitener, shrunk in the one direction where the spring adds curvature."""
    direction = jax.grad(search.quantity.at)(search.theta) @ search.whitener
    root = jnp.sqrt(1 + search.stiffness * (direction @ direction))
    shrink = search.stiffness / (root * (1 + root))
    return search.whitener - shrink * jnp.outer(search.whitener @ direction, direction)


def _choose(condition: Bool[Array, ""], if_true: _Tree, if_false: _Tree) -> _Tree:
    return jax.tree.map(lambda a, b: jax.lax.select(condition, a, b), if_true, if_false)
