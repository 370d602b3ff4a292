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
from jaxtyping import Array, Float

from jaxbeh.numerics.logarithm import log

# A trial's likelihood can be far narrower than the state, and would fall between Gauss-Hermite
# nodes. These are even steps of asinh(z / 2.5), twice as close at the centre, with a variance of 1.
NODES = 2.5 * np.sinh(np.linspace(-1.53, 1.53, 24))
WEIGHTS = np.hypot(2.5, NODES) * np.exp(-(NODES**2) / 2)
NODES /= np.sqrt(np.average(NODES**2, weights=WEIGHTS))

_IMPOSSIBLE = -1e30
_TINY = 1e-20  # A variance for a state that is known.

States = Float[Array, "*trials_and_runs"]
# From some trials' data and parameters, and states with a last axis of nodes, to log likelihoods.
Observe = Callable[[Any, Any, Float[Array, "*batch nodes"]], Float[Array, "*batch nodes"]]


class Runs(NamedTuple):
    """Every array has trials on its first axis, and any runs on the next ones."""

    data: Any
    parameters: Any  # These are differentiated, and the data are not.
    step_variance: States  # That which the state gains before each trial.


class FilteredState(NamedTuple):
    log_prob: States  # Given the trials before.
    mean: States
    variance: States


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def run_filter(observe: Observe, runs: Runs, x0: Float[Array, "*runs"]) -> FilteredState:
    def step(before: tuple[Array, Array], trial: Runs) -> tuple[tuple[Array, Array], FilteredState]:
        now = _next(observe, *trial, *before)
        return (now.mean, now.variance), now

    return jax.lax.scan(step, (x0, jnp.zeros_like(x0)), runs)[1]


@run_filter.defjvp
def _run_filter_jvp(
    observe: Observe, primals: tuple[Runs, Array], tangents: tuple[Runs, Array]
) -> tuple[FilteredState, FilteredState]:
    """Given the states, all trials are differentiated at once, and only a linear loop remains."""
    runs, x0 = primals
    d_runs, d_x0 = tangents
    filtered = run_filter(observe, runs, x0)
    no_variance = jnp.zeros_like(x0)
    mean_before = jnp.concatenate([x0[None], filtered.mean[:-1]])
    variance_before = jnp.concatenate([no_variance[None], filtered.variance[:-1]])
    given = runs.parameters, runs.step_variance
    _, linear = jax.linearize(
        partial(_next, observe, runs.data), *given, mean_before, variance_before
    )
    unchanged = jax.tree.map(jnp.zeros_like, given)
    zero = jnp.zeros_like(mean_before)
    one = jnp.ones_like(mean_before)
    direct = linear(d_runs.parameters, d_runs.step_variance, zero, zero)
    per_mean = linear(*unchanged, one, zero)
    per_variance = linear(*unchanged, zero, one)

    def step(before: tuple[Array, Array], slopes: Any) -> tuple[tuple[Array, Array], FilteredState]:
        d_mean, d_variance = before
        now = jax.tree.map(lambda a, b, c: a + b * d_mean + c * d_variance, *slopes)
        return (now.mean, now.variance), now

    return filtered, jax.lax.scan(step, (d_x0, no_variance), (direct, per_mean, per_variance))[1]


def _next(
    observe: Observe, data: Any, parameters: Any, step: States, mean: States, variance: States
) -> FilteredState:
    return _updated(partial(observe, data, parameters), mean, variance + step + _TINY)


def _updated(
    log_likelihood: Callable[[Array], Array], mean: States, variance: States
) -> FilteredState:
    """What one trial makes of a normal state."""
    z = jnp.asarray(NODES, mean.dtype)
    prior = jnp.asarray(WEIGHTS / WEIGHTS.sum(), mean.dtype)
    sd = jnp.sqrt(variance)
    # The nodes go on the last axis, which is the one that the compiler vectorises.
    heights = jnp.maximum(log_likelihood(mean[..., None] + sd[..., None] * z), _IMPOSSIBLE)
    top = jax.lax.stop_gradient(heights.max(-1))
    weights = prior * jnp.exp(heights - top[..., None])
    total, first, second = ((weights * z**power).sum(-1) for power in range(3))
    shift = first / total
    return FilteredState(
        jnp.where(top > _IMPOSSIBLE, top + log(total), -jnp.inf),
        mean + sd * shift,
        variance * jnp.maximum(second / total - shift**2, 1e-3),
    )


def smooth(observe: Observe, runs: Runs, x0: Float[Array, "*runs"]) -> tuple[States, States]:
    """The state's mean and variance given the whole run, by expectation propagation.

    The filter makes each trial normal about what came before it. A second pass does so about what
    comes after it too, which matters where the state moves fast.
    """
    first = run_filter(observe, runs, x0)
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
        both = _updated(partial(observe, trial.data, trial.parameters), pulled, with_later)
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
