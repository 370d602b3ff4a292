"""NUTS chains as a compiled loop that can be stopped and resumed.

The metric and the step size are arguments, so warm-up, sampling and every chain share the program.
A call takes one chain on a CPU, and all of them in step on an accelerator.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32
from numpyro.infer import hmc_util

from jaxbeh import programs
from jaxbeh.core.request import Sampling
from jaxbeh.inference.nuts.integrator import Point
from jaxbeh.inference.nuts.trajectory import LUCK_SIZES, MOST_DOUBLINGS, Luck, trajectory
from jaxbeh.inference.target import Target
from jaxbeh.numerics import devices, precision
from jaxbeh.numerics.trees import take

LONGEST_STEP = 1.0  # In radians of a standard normal's orbit.
_JITTER = 0.2  # Of the step size, as a share of it.
_VAST_POTENTIAL = 1e30
_MOST_NUMBERS_PER_CALL = 2**18
_, _dual_averaging = hmc_util.dual_averaging()


class Metric(NamedTuple):
    """A map from the whitened coordinates `y`, in which a chain moves, to those of its target.

    It is `centre + whitener @ y` for dense coordinates, and `centre + scales * y` for local ones.
    """

    centre: Float[Any, " size"]
    whitener: Float[Any, "dense dense"]
    scales: Float[Any, " local"]

    def position(self, y: Float[Array, " size"]) -> Float[Array, " size"]:
        dense = len(self.whitener)
        return self.centre + jnp.concatenate([self.whitener @ y[:dense], self.scales * y[dense:]])


class ChainState(NamedTuple):
    """All that a chain needs in order to go on."""

    key: UInt32[Any, " 2"]
    y: Float[Any, " size"]
    potential: Float[Any, ""]
    gradient: Float[Any, " size"]  # Of the potential, in `y`.
    step: Float[Any, ""]
    tuning: tuple[Any, ...]  # Of dual averaging. It begins with the log step, and then its average.


class Transition(NamedTuple):
    """One draw, or a stack of them. After the sites' `values` come statistics, by ArviZ's names."""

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


class Effort(NamedTuple):
    """How much work a transition may take."""

    acceptance: Float[Any, ""] = 0.0  # If positive, the step size is tuned towards this rate.
    doublings: Int[Any, ""] = MOST_DOUBLINGS  # The greatest depth of a tree.


def capacity(target: Target) -> int:
    """The most transitions of a chain in one call."""
    return max(4, min(_MOST_NUMBERS_PER_CALL // target.size, 128))


def tuning_from(step: float) -> tuple[Any, ...]:
    """Dual averaging at its start, drawn towards twice this step size."""
    zero = np.float64(0)
    return zero, zero, zero, np.int64(0), np.log(2 * np.float64(step))


def advance(
    target: Target, metric: Metric, effort: Effort, states: Sequence[ChainState], count: int
) -> tuple[list[ChainState], Transition]:
    """Make `count` transitions of each chain. The draws have shape `(chains, count, ...)`."""
    return _call(target, metric, effort, states, count, None)


def probe(target: Target, metric: Metric, y: Float[np.ndarray, "points size"]) -> Transition:
    """The log density, gradient and values at each point. Where any fails, `lp` is -inf.

    A transition of no length from a point of vast energy does just that, and spares compiling
    the gradient a second time.
    """
    zero = np.float64(0)
    key = np.zeros(2, np.uint32)
    state = ChainState(key, y[0], zero, gradient=0 * y[0], step=zero, tuning=tuning_from(1))
    lanes = Sampling().chains if devices.in_step() else 1  # As the usual chains' program has.
    most = lanes * capacity(target)
    batches = []
    for start in range(0, len(y), most):
        points = y[start : start + most]
        count = math.ceil(len(points) / lanes)
        in_lanes = np.resize(points, (lanes, count, target.size))
        _, batch = _call(target, metric, Effort(doublings=1), [state] * lanes, count, in_lanes)
        end_to_end = jax.tree.map(np.concatenate, batch)
        batches.append(take(end_to_end, np.s_[: len(points)]))
    probed: Transition = precision.fetch(jax.tree.map(lambda *x: np.concatenate(x), *batches))
    return probed._replace(lp=np.where(probed.lp > -_VAST_POTENTIAL / 2, probed.lp, -np.inf))


def _call(
    target: Target,
    metric: Metric,
    effort: Effort,
    states: Sequence[ChainState],
    count: int,
    points: Float[np.ndarray, "chains count size"] | None,
) -> tuple[list[ChainState], Transition]:
    """`transitions`, with the same shapes and types in every call."""
    probing = np.bool_(points is not None)
    probes = np.zeros((len(states), capacity(target), target.size))
    if points is not None:
        probes[:, :count] = points
    effort = Effort(np.float64(effort.acceptance), np.int64(effort.doublings))
    before = jax.tree.map(_stacked, *states)
    with precision.scope():
        result = transitions(target, metric, effort, before, np.int64(count), probing, probes)
        after, draws = jax.device_get(result)
    return [take(after, i) for i in range(len(states))], take(draws, np.s_[:, :count])


def _stacked(*arrays: np.ndarray) -> np.ndarray:
    """In the widest type. A state that came back in single precision would compile again."""
    stacked = np.array(arrays)
    return stacked.astype({"f": np.float64, "i": np.int64}.get(stacked.dtype.kind, stacked.dtype))


def _half_orbit(step: Float[Array, ""]) -> Int[Array, ""]:
    """The doublings at which a trajectory ends just short of half an orbit, if any does.

    On a normal target one more would close the orbit, and miss every U-turn for a long way.
    """
    doublings = np.arange(2, 7)
    share = step * (2.0**doublings - 1) / np.pi
    near = (share > 1 - 0.5**doublings) & (share < 1 + 0.5 ** (doublings + 2))
    near = near.at[0].set(share[0] > 0.75)
    return jnp.where(near, doublings, MOST_DOUBLINGS).min()


def _random_numbers(
    key: UInt32[Array, " 2"], size: int
) -> tuple[UInt32[Array, " 2"], Float[Array, " size"], Luck]:
    """The next key, standard normal numbers, and the luck of a trajectory."""
    next_key, own_key = jax.random.split(jax.random.wrap_key_data(key, impl="threefry2x32"))
    sizes = (*LUCK_SIZES, size)
    half_a_gap = jnp.finfo(float).eps / 2  # So that none is 0.
    uniform = jax.random.uniform(own_key, (sum(sizes),)) + half_a_gap
    *luck, of_normal = jnp.split(uniform, np.cumsum(sizes[:-1]))
    normal = math.sqrt(2) * jax.lax.erf_inv(2 * of_normal - 1)
    return jax.random.key_data(next_key), normal, Luck(*luck)


@partial(programs.jit, one_core=True)
def transitions(
    target: Target,
    metric: Metric,
    effort: Effort,
    states: ChainState,
    count: Int[Any, ""],
    probing: Bool[Any, ""],
    probes: Float[Any, "chains capacity size"],
) -> tuple[ChainState, Transition]:
    """`_of_one_chain` for each of the stacked `states`."""
    of_one_chain = partial(_of_one_chain, target, metric, effort, count, probing)
    return devices.mapped(lambda pair: of_one_chain(*pair), (states, probes))


def _of_one_chain(
    target: Target,
    metric: Metric,
    effort: Effort,
    count: Int[Array, ""],
    probing: Bool[Array, ""],
    state: ChainState,
    probes: Float[Array, "capacity size"],
) -> tuple[ChainState, Transition]:
    """The new state, and `count` draws in arrays that are as long as `probes`."""
    # Under jit, each is traced once however often it is called.
    potential = jax.jit(jax.value_and_grad(lambda y: target.potential(metric.position(y))))
    values = jax.jit(lambda y: target.values(metric.position(y)))

    def transition(
        i: Int[Array, ""], carry: tuple[ChainState, Transition]
    ) -> tuple[ChainState, Transition]:
        state, draws = carry
        key, normal, luck = _random_numbers(state.key, len(state.y) + 1)
        step = state.step * (1 + _JITTER * jnp.tanh(normal[0]))
        start = Point(
            y=jnp.where(probing, probes[i], state.y),
            momentum=normal[1:],
            potential=jnp.where(probing, _VAST_POTENTIAL, state.potential),
            gradient=state.gradient,
        )
        most_doublings = jnp.minimum(_half_orbit(step), effort.doublings)
        path = trajectory(potential, start, step, most_doublings, luck)
        drawn = path.drawn

        acceptance_rate = path.tally.acceptance / path.tally.steps
        tuning = _dual_averaging(effort.acceptance - acceptance_rate, state.tuning)
        is_tuning = effort.acceptance > 0
        next_step = jnp.where(is_tuning, jnp.minimum(jnp.exp(tuning[0]), LONGEST_STEP), state.step)

        draw = Transition(
            y=drawn.y,
            gradient=drawn.gradient,
            values=values(drawn.y),
            diverging=path.tally.diverging,
            acceptance_rate=acceptance_rate,
            n_steps=path.tally.gradients,
            tree_depth=path.doublings,
            energy=drawn.energy,
            lp=-drawn.potential,
            step_size=state.step,
        )
        state = ChainState(key, drawn.y, drawn.potential, drawn.gradient, next_step, tuning)
        return state, jax.tree.map(lambda stack, one: stack.at[i].set(one), draws, draw)

    empty = _empty_draws(state.y, values.eval_shape(state.y), len(probes))
    return jax.lax.fori_loop(0, count, transition, (state, empty))


def _empty_draws(
    y: Float[Array, " size"], values: dict[str, jax.ShapeDtypeStruct], count: int
) -> Transition:
    number = jnp.zeros(())
    integer = jnp.zeros((), int)
    one = Transition(
        y=y,
        gradient=y,
        values=values,
        diverging=jnp.array(False),
        acceptance_rate=number,
        n_steps=integer,
        tree_depth=integer,
        energy=number,
        lp=number,
        step_size=number,
    )
    return jax.tree.map(lambda like: jnp.zeros((count, *like.shape), like.dtype), one)
