"""One L-BFGS search, as a compiled loop.

The same loop finds a maximum, gives a gradient (with a budget of one evaluation) and traces a
profile (with a spring), so a whole fit compiles the likelihood's gradient once.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from jaxbeh.core.compiled.objective import Objective
from jaxbeh.inference.mle.quantity import Quantity

# A maximum at a bound lies at infinity on the link scale. A pull of this strength towards typical
# values keeps it finite, and costs this much log likelihood for each parameter at a bound.
ANCHOR = 1e-4
_LONGEST_STEP = 3.0  # In any element of theta.
_MOST_BACKTRACKS = 12
_MEMORY = 12
_ROUNDING = 2e-6


class Search(NamedTuple):
    """Minimise `loss + stiffness (quantity - target)² / 2`, starting at `theta`."""

    theta: Float[Any, " theta"]
    whitener: Float[Any, "theta theta"]  # W, where W Wᵀ estimates the loss's inverse Hessian.
    span: Int[Any, " 2"]
    centre: Float[Any, " theta"]  # Where the anchor pulls.
    pull: Float[Any, ""]  # How hard.
    budget: Int[Any, ""]  # Evaluations.
    tolerance: Float[Any, ""]  # On twice the loss still to be gained.
    quantity: Quantity
    target: Float[Any, ""]
    stiffness: Float[Any, ""]


class Point(NamedTuple):
    theta: Float[Any, " theta"]
    loss: Float[Any, ""]  # Minus the log density, plus `anchor`.
    gradient: Float[Any, " theta"]  # Of `loss`.
    anchor: Float[Any, ""]
    quantity: Float[Any, ""]


class Found(NamedTuple):
    point: Point
    settled: Bool[Any, ""]
    evaluations: Int[Any, ""]


class _Iterate(NamedTuple):
    """The last accepted point, in whitened coordinates and with the spring."""

    point: Point
    position: Float[Array, " theta"]
    value: Float[Array, ""]
    slope: Float[Array, " theta"]
    direction: Float[Array, " theta"]
    memory: Any


class _State(NamedTuple):
    iterate: _Iterate
    step: Float[Array, ""]
    backtracks: Int[Array, ""]
    evaluations: Int[Array, ""]
    settled: Bool[Array, ""]


def minimise(objective: Objective, search: Search) -> Found:
    """Run one search. A start with no finite loss comes back as it is, with an infinite loss."""
    whitener = _stiffened(search)
    lbfgs = optax.scale_by_lbfgs(_MEMORY, scale_init_precond=False)

    def going(state: _State) -> Bool[Array, ""]:
        alive = jnp.isfinite(state.iterate.value) | (state.evaluations == 0)
        in_budget = (state.evaluations < search.budget) & (state.backtracks < _MOST_BACKTRACKS)
        return alive & in_budget & ~state.settled

    # optax's own line searches evaluate in several places, each of which compiles the
    # likelihood again. This loop backtracks through its one evaluation instead.
    def advance(state: _State) -> _State:
        last, step = state.iterate, state.step
        position = last.position + step * last.direction
        point, value, gradient = _evaluate(objective, search, search.theta + whitener @ position)
        slope = gradient @ whitener
        descent = step * (last.slope @ last.direction)
        enough = value <= last.value + 1e-4 * descent + 1e-14 * jnp.abs(value)
        if value.dtype == jnp.float32:
            # Near a peak the gain is lost in the value's rounding, but the slope still shows it.
            level = value <= last.value + _ROUNDING * (jnp.abs(value) + 1000)
            enough |= level & (step * (slope @ last.direction) < -0.8 * descent)
        accepted = enough & jnp.isfinite(value + slope.sum())

        # Where the loss curves downwards, as on the way out from a bound, L-BFGS must learn
        # nothing from the step, and the next one is longer.
        convex = (slope - last.slope) @ last.direction > 0
        skipped = last.memory._replace(params=position, updates=slope)
        newton: Any
        newton, memory = lbfgs.update(slope, _choose(convex, last.memory, skipped), position)
        longer = jnp.where(convex, 1.0, jnp.maximum(3 * step, 1.0))
        longer = jnp.minimum(longer, _LONGEST_STEP / jnp.abs(whitener @ newton).max())
        parabola = descent / (2 * (descent - (value - last.value)))
        shorter = step * jnp.clip(jnp.nan_to_num(parabola), 0.1, 0.5)

        remaining = jnp.maximum(slope @ newton, 0.1 * slope @ slope)
        return _State(
            _choose(accepted, _Iterate(point, position, value, slope, -newton, memory), last),
            jnp.where(accepted, longer, shorter),
            jnp.where(accepted, 0, state.backtracks + 1),
            state.evaluations + 1,
            accepted & (remaining < search.tolerance),
        )

    zeros, zero = jnp.zeros_like(search.theta), jnp.zeros((), search.theta.dtype)
    infinity = zero + jnp.inf  # Not weakly typed, or the loop would be traced twice.
    start = Point(search.theta, infinity, zeros, zero, zero)
    first = _Iterate(start, zeros, infinity, zeros, zeros, lbfgs.init(zeros))
    none = jnp.zeros((), int)
    end = jax.lax.while_loop(going, advance, _State(first, zero, none, none, jnp.array(False)))
    return Found(end.iterate.point, end.settled, end.evaluations)


def _evaluate(
    objective: Objective, search: Search, theta: Float[Array, " theta"]
) -> tuple[Point, Float[Array, ""], Float[Array, " theta"]]:
    """The point, and the value and gradient with the spring."""
    log_density, score = objective.value_and_grad(theta, search.span)
    distance = jnp.sqrt(1 + (theta - search.centre) ** 2)
    anchor = search.pull * distance.sum()
    gradient = search.pull * (theta - search.centre) / distance - score
    quantity, along = jax.value_and_grad(search.quantity.at)(theta)
    stretch = quantity - search.target
    point = Point(theta, anchor - log_density, gradient, anchor, quantity)
    force = search.stiffness * stretch
    return point, point.loss + force * stretch / 2, gradient + force * along


def _stiffened(search: Search) -> Float[Array, "theta theta"]:
    """The whitener, shrunk in the one direction where the spring adds curvature."""
    along = jax.grad(search.quantity.at)(search.theta) @ search.whitener
    root = jnp.sqrt(1 + search.stiffness * (along @ along))
    shrink = search.stiffness / (root * (1 + root))
    return search.whitener - shrink * jnp.outer(search.whitener @ along, along)


def _choose(condition: Bool[Array, ""], yes: Any, no: Any) -> Any:
    return jax.tree.map(lambda a, b: jax.lax.select(condition, a, b), yes, no)
