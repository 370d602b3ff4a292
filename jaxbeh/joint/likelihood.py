"""A race between the right and the wrong response, whose drifts follow a random walk."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbeh.numerics.arrays import as_floats
from jaxbeh.numerics.logarithm import log, log_add_exp
from jaxbeh.race.likelihood import rdm_sample
from jaxbeh.race.wald import wald_log_prob, wald_log_survival

# A trial's likelihood can be far narrower than the state, and would fall between Gauss-Hermite
# nodes. These are even steps of asinh(z / 2.5), twice as close at the centre, with a variance of 1.
NODES = 2.5 * np.sinh(np.linspace(-1.53, 1.53, 24))
_WEIGHTS = np.hypot(2.5, NODES) * np.exp(-(NODES**2) / 2)
NODES /= np.sqrt(np.average(NODES**2, weights=_WEIGHTS))
_MOST_LOG_GAIN = 12.0  # A faster drift would respond at once, and could overflow.
_IMPOSSIBLE = -1e30
_TINY = 1e-20  # A variance for a state that is known.


class Trials(NamedTuple):
    """Each has trials on its first axis, and any runs on the others."""

    correct: Any
    t: Any  # The decision time. NaN is a trial that was not observed.
    v: Any
    A: Any
    k: Any
    share: Any
    variance: Any  # That which the state gains before this trial.
    usual: Any = None  # The log probability of being no stray,
    stray: Any = None  # and the joint one of being a stray with this outcome.


class Filtered(NamedTuple):
    log_prob: Float[Array, "trials *runs"]  # Given the trials before.
    mean: Float[Array, "trials *runs"]
    variance: Float[Array, "trials *runs"]


def log_likelihood(
    correct: ArrayLike,
    rt: ArrayLike,
    v: ArrayLike,
    A: ArrayLike,
    k: ArrayLike,
    ndt: ArrayLike,
    q: ArrayLike,
    x0: ArrayLike = 0.0,
    share: ArrayLike = 0.5,
) -> Float[Array, "*runs"]:
    """Log density of a run of answers and times, with the learning state integrated out.

        x_t = x_{t-1} + N(0, q)    v_correct = v exp(share x_t)    v_error = v exp((share - 1) x_t)

    Each trial is then a racing diffusion. The state is filtered by quadrature, and taken
    to be normal again after each trial.

    Parameters
    ----------
    correct, rt
        1 or 0, and seconds, shape `(..., trials)`. A trial with NaN in either was not observed.
    v, A, k, ndt
        As in `race.rdm_log_prob`, but `v` is the one drift of both responses at chance.
    q, x0, share
        The variance of a step, the state before the first, and the part of learning that speeds
        the right response. Like the others, they broadcast against `rt`. The quadrature suits a
        `q` of up to 1.
    """
    given = jnp.broadcast_arrays(*as_floats(correct, rt, v, A, k, ndt, q, x0, share))
    correct, rt, v, A, k, ndt, q, x0, share = (jnp.moveaxis(x, -1, 0) for x in given)
    seen = ~jnp.isnan(correct + rt)
    t = jnp.where(seen, jnp.where(seen, rt, 0) - ndt, jnp.nan)
    found = run_filter(Trials(correct > 0, t, v, A, k, share, jnp.maximum(q, 0)), x0[0])
    outside = (q < 0) | (seen & (correct != 0) & (correct != 1))
    return jnp.where(outside.any(0), -jnp.inf, found.log_prob.sum(0))


def drifts(x: Any, v: Any, share: Any) -> tuple[Array, Array]:
    """Of the right and of the wrong response."""
    return _drift(v, share * x), _drift(v, (share - 1) * x)


def _drift(v: Any, log_gain: Any) -> Array:
    return v * jnp.exp(jnp.minimum(log_gain, _MOST_LOG_GAIN))


def run_filter(trials: Trials, x0: Float[Array, "*runs"]) -> Filtered:
    return _filter(trials._replace(correct=jnp.asarray(trials.correct, x0.dtype)), x0)


@jax.custom_jvp
def _filter(trials: Trials, x0: Float[Array, "*runs"]) -> Filtered:
    def step(before: tuple[Array, Array], trial: Trials) -> tuple[tuple[Array, Array], Filtered]:
        return (now := _next(trial, *before))[1:], now

    return jax.lax.scan(step, (x0, jnp.zeros_like(x0)), trials)[1]


@_filter.defjvp
def _filter_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Filtered, Filtered]:
    """Given the states, all trials are differentiated at once, and only a linear loop remains."""
    (trials, x0), (d_trials, d_x0) = primals, tangents
    found, known = _filter(trials, x0), jnp.zeros_like(x0)
    mean, variance = (
        jnp.concatenate([first[None], x[:-1]])
        for first, x in [(x0, found.mean), (known, found.variance)]
    )
    _, linear = jax.linearize(_next, trials, mean, variance)
    (held, zero), one = jax.tree.map(jnp.zeros_like, (trials, mean)), jnp.ones_like(mean)
    slopes = linear(d_trials, zero, zero), linear(held, one, zero), linear(held, zero, one)

    def step(before: tuple[Array, Array], own: Any) -> tuple[tuple[Array, Array], Filtered]:
        now = jax.tree.map(lambda a, b, c: a + b * before[0] + c * before[1], *own)
        return now[1:], now

    return found, jax.lax.scan(step, (d_x0, known), slopes)[1]


def _next(trial: Trials, mean: Array, variance: Array) -> Filtered:
    return _observed(trial, mean, variance + trial.variance + _TINY)


def smooth(trials: Trials, x0: Float[Array, "*runs"]) -> tuple[Float[Array, "trials *runs"], ...]:
    """The state's mean and variance given the whole run, by expectation propagation.

    The filter makes each trial normal about what came before it. A second pass does so about what
    comes after it too, which matters where the state moves fast.
    """
    first = run_filter(trials, x0)
    mean, variance = _backward(first.mean, first.variance, trials.variance)
    bends = jnp.maximum(1 / variance - 1 / first.variance, 0)
    later = first.mean, (mean - first.mean) / variance, bends

    def step(before: tuple[Array, Array], given: Any) -> tuple[Any, Any]:
        trial, (centre, slope, bend) = given
        predicted = before[1] + trial.variance + _TINY
        both = 1 / (1 / predicted + bend)
        _, m, own = _observed(trial, before[0] + both * (slope - bend * (before[0] - centre)), both)
        alone = 1 / jnp.maximum(1 / own - bend, 0.1 / predicted)
        now = m - alone * (slope - bend * (m - centre)), alone
        return now, now

    second = jax.lax.scan(step, (x0, jnp.zeros_like(x0)), (trials, later))[1]
    return _backward(second[0], second[1], trials.variance)


def _observed(trial: Trials, mean: Array, variance: Array) -> Filtered:
    """What one trial makes of a normal state."""
    z, prior = (jnp.asarray(x, mean.dtype) for x in (NODES, _WEIGHTS / _WEIGHTS.sum()))
    # The nodes go on the last axis, which is the one that the compiler vectorises.
    trial, sd = jax.tree.map(lambda x: x[..., None], trial), jnp.sqrt(variance)
    seen, sign = ~jnp.isnan(trial.t), jnp.where(trial.correct, 1, -1)
    t, x = jnp.where(seen, trial.t, 1), mean[..., None] + sd[..., None] * z
    won, lost = (_drift(trial.v, (trial.share - 0.5 + s * sign / 2) * x) for s in (1, -1))
    height = wald_log_prob(t, won, trial.A, trial.k)
    height += wald_log_survival(t, lost, trial.A, trial.k)
    if trial.stray is not None:
        height = log_add_exp(height + trial.usual, trial.stray + 0 * x)
    height = jnp.where(seen, jnp.maximum(height, _IMPOSSIBLE), 0)
    top = jax.lax.stop_gradient(height.max(-1))
    weights = prior * jnp.exp(height - top[..., None])
    total, first, second = ((weights * z**power).sum(-1) for power in range(3))
    shift = first / total
    now = mean + sd * shift, variance * jnp.maximum(second / total - shift**2, 1e-3)
    return Filtered(jnp.where(top > _IMPOSSIBLE, top + log(total), -jnp.inf), *now)


def _backward(mean: Array, variance: Array, steps: Array) -> tuple[Array, ...]:
    """Rauch, Tung and Striebel's pass over filtered states."""

    def step(after: tuple[Array, Array], given: Any) -> tuple[Any, Any]:
        m, own, gained = given
        gain = own / (own + gained + _TINY)
        now = m + gain * (after[0] - m), gain * (gained + _TINY + gain * after[1])
        return now, now

    given = mean, variance, jnp.concatenate([steps[1:], jnp.zeros_like(steps[:1])])
    return jax.lax.scan(step, (mean[-1], variance[-1]), given, reverse=True)[1]


def sample(
    key: PRNGKeyArray,
    v: ArrayLike,
    A: ArrayLike,
    k: ArrayLike,
    ndt: ArrayLike,
    q: ArrayLike,
    x0: ArrayLike = 0.0,
    share: ArrayLike = 0.5,
    *,
    shape: tuple[int, ...],
) -> tuple[Int[Array, "*shape"], Float[Array, "*shape"], Float[Array, "*shape"]]:
    """Draw `(correct, rt, state)` exactly. `shape` ends in the number of trials."""
    given = (jnp.broadcast_to(x, shape) for x in as_floats(v, A, k, ndt, q, x0, share))
    (v, A, k, ndt, q, x0, share), keys = given, jax.random.split(key)
    x = x0[..., :1] + (jnp.sqrt(q) * jax.random.normal(keys[0], shape, q.dtype)).cumsum(-1)
    both = jnp.stack(drifts(x, v, share)[::-1], axis=-1)
    return *rdm_sample(keys[1], both, A[..., None], k[..., None], ndt), x
