"""One NUTS chain as a compiled loop that can be stopped and resumed.

The metric and the step size are arguments, so warm-up, sampling and every chain share the program.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32
from numpyro.infer import hmc_util

from jaxbeh.inference.target import Target
from jaxbeh.numerics import precision

MOST_DOUBLINGS = 10
LONGEST_STEP = 1.0  # In radians of a standard normal's orbit.
_JITTER = 0.2
_VAST = 1e30
_, _tune = hmc_util.dual_averaging()


class Metric(NamedTuple):
    """The chain moves `y`, and the target sees `centre + whitener @ y`, or `scales * y`."""

    centre: Float[Any, " size"]
    whitener: Float[Any, "dense dense"]
    scales: Float[Any, " local"]

    def position(self, y: Float[Array, " size"]) -> Float[Array, " size"]:
        dense = len(self.whitener)
        return self.centre + jnp.concatenate([self.whitener @ y[:dense], self.scales * y[dense:]])


class State(NamedTuple):
    key: UInt32[Any, " 2"]
    y: Float[Any, " size"]
    potential: Float[Any, ""]
    gradient: Float[Any, " size"]  # With respect to `y`.
    step: Float[Any, ""]
    tuning: tuple[Any, ...]  # Of dual averaging. Its second element is the settled log step.


class Transition(NamedTuple):
    y: Float[Any, " size"]
    gradient: Float[Any, " size"]
    values: dict[str, Any]
    diverging: Bool[Any, ""]
    acceptance_rate: Float[Any, ""]
    n_steps: Int[Any, ""]
    tree_depth: Int[Any, ""]
    energy: Float[Any, ""]
    lp: Float[Any, ""]
    step_size: Float[Any, ""]


def capacity(target: Target) -> int:
    """The most transitions in one call."""
    return max(4, min(2**18 // target.size, 128))


def tuning_from(step: float) -> tuple[Any, ...]:
    zero = np.float64(0)
    return zero, zero, zero, np.int64(0), np.log(2 * np.float64(step))


class Effort(NamedTuple):
    acceptance: Any = 0.0  # If positive, the step size is tuned towards it.
    doublings: Any = MOST_DOUBLINGS


def advance(
    target: Target, metric: Metric, effort: Effort, state: State, count: int
) -> tuple[State, Transition]:
    """Make `count` transitions."""
    return _call(target, metric, effort, state, count, None)


def probe(target: Target, metric: Metric, y: Float[np.ndarray, "points size"]) -> Transition:
    """The log density, gradient and values at each point. Where any fails, `lp` is -inf.

    A transition of no length from a point of vast energy does just that, and spares compiling
    the gradient a second time.
    """
    most, zero = capacity(target), np.float64(0)
    state = State(np.zeros(2, np.uint32), y[0], zero, 0 * y[0], zero, tuning_from(1))
    pieces = (y[start : start + most] for start in range(0, len(y), most))
    parts = [_call(target, metric, Effort(0.0, 1), state, len(piece), piece)[1] for piece in pieces]
    made: Transition = precision.fetch(jax.tree.map(lambda *x: np.concatenate(x), *parts))
    return made._replace(lp=np.where(made.lp > -_VAST / 2, made.lp, -np.inf))


def _call(
    target: Target,
    metric: Metric,
    effort: Effort,
    state: State,
    count: int,
    points: Float[np.ndarray, "count size"] | None,
) -> tuple[State, Transition]:
    probes = np.zeros((capacity(target), target.size))
    if points is not None:
        probes[:count] = points
    effort = Effort(np.float64(effort.acceptance), np.int64(effort.doublings))
    options = effort, state, np.int64(count), np.bool_(points is not None), probes
    with precision.scope():
        state, made = jax.tree.map(np.asarray, transitions(target, metric, *options))
    return state, jax.tree.map(lambda array: array[:count], made)


def _half_orbit(step: Float[Array, ""]) -> Int[Array, ""]:
    """The doublings at which a trajectory ends just short of half an orbit, if any does.

    On a normal target one more would close the orbit, and miss every U-turn for a long way.
    """
    doublings = np.arange(2, 7)
    share = step * (2.0**doublings - 1) / np.pi
    near = (share > 1 - 0.5**doublings) & (share < 1 + 0.5 ** (doublings + 2))
    return jnp.where(near.at[0].set(share[0] > 0.75), doublings, MOST_DOUBLINGS).min()


def _rotate(
    potential: Callable[[Array], tuple[Array, Array]], step: Float[Array, ""], _: Any, state: Any
) -> hmc_util.IntegratorState:
    """A leapfrog step that follows a standard normal's orbit exactly, and kicks by the remainder.

    This is split HMC. Its error comes only from how far the
    whitened target is from normal, so thousands of nearly normal effects do not shorten the step.
    """
    y, momentum, _, gradient = state
    momentum = momentum - step / 2 * (gradient - y)
    cos, sin = jnp.cos(step), jnp.sin(step)
    y, momentum = cos * y + sin * momentum, cos * momentum - sin * y
    height, gradient = potential(y)
    return hmc_util.IntegratorState(y, momentum - step / 2 * (gradient - y), height, gradient)


@jax.jit
def transitions(
    target: Target,
    metric: Metric,
    effort: Effort,
    state: State,
    count: Int[Any, ""],
    probing: Bool[Any, ""],
    probes: Float[Any, "capacity size"],
) -> tuple[State, Transition]:
    def kinetic(_: Any, momentum: Float[Array, " size"]) -> Float[Array, ""]:
        return (momentum * momentum).sum() / 2

    # Under jit, each is traced once however often it is called.
    potential = jax.jit(jax.value_and_grad(lambda y: target.potential(metric.position(y))))
    values = jax.jit(lambda y: target.values(metric.position(y)))
    leapfrog = partial(_rotate, potential)

    def transition(i: Int[Array, ""], carry: tuple[State, Transition]) -> tuple[State, Transition]:
        state, made = carry
        key, *keys = jax.random.split(jax.random.wrap_key_data(state.key, impl="threefry2x32"), 3)
        normal = jax.random.normal(keys[0], (len(state.y) + 1,))
        momentum, jittered = normal[1:], state.step * (1 + _JITTER * jnp.tanh(normal[0]))
        doublings: Any = jnp.minimum(_half_orbit(jittered), effort.doublings), MOST_DOUBLINGS
        here = hmc_util.IntegratorState(
            jnp.where(probing, probes[i], state.y),
            momentum,
            jnp.where(probing, _VAST, state.potential),
            state.gradient,
        )
        tree: Any = hmc_util.build_tree(
            leapfrog, kinetic, here, jnp.ones_like(momentum), jittered, keys[1], 1000.0, doublings
        )
        rate = tree.sum_accept_probs / tree.num_proposals
        tuning = _tune(effort.acceptance - rate, state.tuning)
        step = jnp.where(
            effort.acceptance > 0, jnp.minimum(jnp.exp(tuning[0]), LONGEST_STEP), state.step
        )
        y, height, gradient = tree.z_proposal, tree.z_proposal_pe, tree.z_proposal_grad
        statistics = tree.diverging, rate, tree.num_proposals, tree.depth, tree.z_proposal_energy
        new = Transition(y, gradient, values(y), *statistics, -height, state.step)
        state = State(jax.random.key_data(key), y, height, gradient, step, tuning)
        return state, jax.tree.map(lambda whole, one: whole.at[i].set(one), made, new)

    flag, number, whole = jnp.array(False), jnp.zeros(()), jnp.zeros((), int)
    statistics = flag, number, whole, whole, number, number, number
    one = Transition(state.y, state.y, values.eval_shape(state.y), *statistics)
    blank = jax.tree.map(lambda x: jnp.zeros((len(probes), *x.shape), x.dtype), one)
    return jax.lax.fori_loop(0, count, transition, (state, blank))
