"""A state that follows a random walk, integrated out trial by trial.

Each trial's likelihood is evaluated at nodes about the predicted state, which is then taken to be
normal again.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxbeh.dynamics.table import Table
from jaxbeh.numerics.logarithm import log

# A trial's likelihood can be far narrower than the state, and would fall between Gauss-Hermite
# nodes. These are even steps of asinh(z / 2.5), twice as close at the centre, with a variance of 1.
NODES = 2.5 * np.sinh(np.linspace(-1.53, 1.53, 24))
WEIGHTS = np.hypot(2.5, NODES) * np.exp(-(NODES**2) / 2)
NODES /= np.sqrt(np.average(NODES**2, weights=WEIGHTS))

_IMPOSSIBLE = -1e30
_TINY = 1e-20  # A variance for a state that is known.

States = Float[Array, "*trials_and_runs"]
AtNodes = Float[Array, "*trials_and_runs nodes"]
# From one step's data, parameters, states and any table's values at them, to log likelihoods. All
# but the data have a last axis of nodes, which is the one that the compiler vectorises.
Observe = Callable[[Any, Any, AtNodes, AtNodes | None], AtNodes]


class Runs(NamedTuple):
    """Every array has trials on its first axis. All but the data end with any axes of runs."""

    data: Any
    parameters: Any  # These are differentiated, and the data are not.
    step_variance: States  # That which the state gains before each trial.
    cell: Int[Array, "*trials_and_runs"] | None = None  # Of the table, if there is one.


class FilteredState(NamedTuple):
    log_prob: States  # Given the trials before.
    mean: States
    variance: States


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def run_filter(
    observe: Observe, runs: Runs, x0: Float[Array, "*runs"], table: Table | None
) -> FilteredState:
    return _filtered(observe, runs, x0, table, with_slopes=False)[0]


def _filtered(
    observe: Observe, runs: Runs, x0: Array, table: Table | None, *, with_slopes: bool
) -> Any:
    """With what each step was given, and any slopes of its heights in what `observe` takes."""

    def step(before: tuple[Array, Array], trial: Runs) -> tuple[tuple[Array, Array], Any]:
        mean, variance = before
        variance += trial.step_variance + _TINY
        heights_at = partial(_heights, observe, trial, table)
        arguments = _at_nodes(trial.parameters, mean, variance)
        if with_slopes:
            heights, pull_back = jax.vjp(heights_at, *arguments, jnp.zeros_like(arguments[1]))
            slopes = pull_back(jnp.ones_like(heights))
        else:
            heights = heights_at(*arguments)
            slopes = None
        now = _updated(heights, mean, variance)
        return (now.mean, now.variance), (now, (heights, mean, variance), slopes)

    return jax.lax.scan(step, (x0, jnp.zeros_like(x0)), runs)[1]


@run_filter.defjvp
def _run_filter_jvp(
    observe: Observe, primals: tuple[Any, ...], tangents: tuple[Any, ...]
) -> tuple[FilteredState, FilteredState]:
    """The likelihood gives its slopes along with its value, and then only a linear loop remains."""
    runs, _, table = primals
    d_runs, d_x0, d_table = tangents
    filtered, given, slopes = _filtered(observe, *primals, with_slopes=True)
    in_parameters, in_x, in_tabulated = slopes
    heights, mean, variance = given
    _, linear = jax.linearize(_updated, *given)

    def change(slope: Array, d_parameter: Array) -> AtNodes:
        own_axes = range(1, slope.ndim - heights.ndim + 1)
        return (slope * d_parameter[..., None]).sum(tuple(own_axes))

    zero = jnp.zeros_like(variance)
    one = jnp.ones_like(variance)
    changes = jax.tree.leaves(jax.tree.map(change, in_parameters, d_runs.parameters))
    if table is not None:
        changes.append(in_tabulated * d_table.at(runs.cell, _nodes(mean, variance)))
    direct = linear(sum(changes), zero, zero)
    per_mean = linear(in_x, one, zero)
    x_per_variance = NODES.astype(variance.dtype) * (0.5 / jnp.sqrt(variance))[..., None]
    per_variance = linear(in_x * x_per_variance, zero, one)

    def step(before: tuple[Array, Array], given: Any) -> tuple[tuple[Array, Array], FilteredState]:
        d_mean, d_variance = before
        d_step, *slopes = given
        now = jax.tree.map(lambda a, b, c: a + b * d_mean + c * (d_variance + d_step), *slopes)
        return (now.mean, now.variance), now

    steps = d_runs.step_variance, direct, per_mean, per_variance
    return filtered, jax.lax.scan(step, (d_x0, zero[0]), steps)[1]


def _heights(
    observe: Observe,
    trial: Runs,
    table: Table | None,
    parameters: Any,
    x: AtNodes,
    nudge: AtNodes | float = 0.0,
) -> AtNodes:
    """`nudge` is added to the table's values, so that there is a slope in them."""
    if table is None or trial.cell is None:
        return observe(trial.data, parameters, x, None)
    return observe(trial.data, parameters, x, table.at(trial.cell, x) + nudge)


def _at_nodes(parameters: Any, mean: States, variance: States) -> tuple[Any, AtNodes]:
    """A copy of the parameters for each node, and the state there."""
    copies = jax.tree.map(
        lambda p: jnp.broadcast_to(p[..., None], (*p.shape, len(NODES))), parameters
    )
    return copies, _nodes(mean, variance)


def _nodes(mean: States, variance: States) -> AtNodes:
    return mean[..., None] + jnp.sqrt(variance)[..., None] * NODES.astype(mean.dtype)


def _updated(heights: AtNodes, mean: States, variance: States) -> FilteredState:
    """What one trial makes of a normal state, given its log likelihood at the nodes."""
    z = jnp.asarray(NODES, mean.dtype)
    prior = jnp.asarray(WEIGHTS / WEIGHTS.sum(), mean.dtype)
    sd = jnp.sqrt(variance)
    heights = jnp.maximum(heights, _IMPOSSIBLE)
    top = jax.lax.stop_gradient(heights.max(-1))
    weights = prior * jnp.exp(heights - top[..., None])
    total, first, second = ((weights * z**power).sum(-1) for power in range(3))
    shift = first / total
    return FilteredState(
        jnp.where(top > _IMPOSSIBLE, top + log(total), -jnp.inf),
        mean + sd * shift,
        variance * jnp.maximum(second / total - shift**2, 1e-3),
    )


def smooth(
    observe: Observe, runs: Runs, x0: Float[Array, "*runs"], table: Table | None
) -> tuple[States, States]:
    """The state's mean and variance given the whole run, by expectation propagation.

    The filter makes each trial normal about what came before it. A second pass does so about what
    comes after it too, which matters where the state moves fast.
    """
    first = run_filter(observe, runs, x0, table)
    mean, variance = _backward(first.mean, first.variance, runs.step_variance)
    # What the later trials say of each state, as a quadratic about the filter's mean.
    slopes = (mean - first.mean) / variance
    curvatures = jnp.maximum(1 / variance - 1 / first.variance, 0)

    def step(before: tuple[Array, Array], given: Any) -> tuple[Any, Any]:
        trial, centre, slope, curvature = given
        mean_before, variance_before = before
        predicted = variance_before + trial.step_variance + _TINY
        with_later = 1 / (1 / predicted + curvature)
        pulled = mean_before + with_later * (slope - curvature * (mean_before - centre))
        heights = _heights(observe, trial, table, *_at_nodes(trial.parameters, pulled, with_later))
        both = _updated(heights, pulled, with_later)
        without_later = 1 / jnp.maximum(1 / both.variance - curvature, 0.1 / predicted)
        now = both.mean - without_later * (slope - curvature * (both.mean - centre)), without_later
        return now, now

    start = x0, jnp.zeros_like(x0)
    mean, variance = jax.lax.scan(step, start, (runs, first.mean, slopes, curvatures))[1]
    return _backward(mean, variance, runs.step_variance)


def _backward(mean: States, variance: States, step_variance: States) -> tuple[States, States]:
    """Rauch, Tung and Striebel's pass over filtered states."""

    def step(after: tuple[Array, Array], given: Any) -> tuple[Any, Any]:
        mean, variance, gained = given
        mean_after, variance_after = after
        gain = variance / (variance + gained + _TINY)
        now = mean + gain * (mean_after - mean), gain * (gained + _TINY + gain * variance_after)
        return now, now

    gained = jnp.concatenate([step_variance[1:], jnp.zeros_like(step_variance[:1])])
    return jax.lax.scan(step, (mean[-1], variance[-1]), (mean, variance, gained), reverse=True)[1]
