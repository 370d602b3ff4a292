"""The state-space model of learning, by the mixed filter of Prerau et al. (2009).

    x_t = rho x_{t-1} + N(0, q)
    log rt_t = alpha + beta x_t + N(0, r)
    correct_t ~ Binomial(count_t, S(logit(chance) + x_t))

S is the logistic function. NaN marks a missing answer or time, and None a measure that was not
taken. Each answer's update is a Laplace approximation; with times alone, all of this is exact.

Letters are those of docs/learning-mathematics.md. The state's mean and variance are `g` and `G` as
predicted, `h` and `V` after the time, and `f` and `F` after the answer too.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Float

from jaxbeh.numerics.arrays import as_floats


class Parameters(NamedTuple):
    """`x_t = rho x_{t-1} + N(0, q)` from `x0`, and `log rt = alpha + beta x + N(0, r)`."""

    rho: Any = 1.0
    q: Any = 0.1
    x0: Any = 0.0
    alpha: Any = 0.0
    beta: Any = 0.0
    r: Any = 1.0


class Run(NamedTuple):
    """A learner's trials with no NaN: what is missing has a `total` or a `timed` of 0."""

    correct: Float[Any, " trials"]
    total: Float[Any, " trials"]
    offset: Float[Any, " trials"]  # The logit of chance.
    y: Float[Any, " trials"]  # The logarithm of the time.
    timed: Float[Any, " trials"]


class Filtered(NamedTuple):
    """The state before and after each trial's observations, and their log probability."""

    predicted_mean: Float[Array, " trials"]
    predicted_variance: Float[Array, " trials"]
    mean: Float[Array, " trials"]
    variance: Float[Array, " trials"]
    log_prob: Float[Array, " trials"]


class Smoothed(NamedTuple):
    """The state given all trials. `Cov(x_i, x_j)` is `gain[i] ... gain[j-1] variance[j]`."""

    mean: Float[Array, " trials"]
    variance: Float[Array, " trials"]
    lag_one: Float[Array, " trials"]  # Each state's covariance with the one before.
    gain: Float[Array, " trials"]


def log_likelihood(
    correct: ArrayLike | None,
    rt: ArrayLike | None,
    chance: ArrayLike,
    parameters: Parameters,
    count: ArrayLike = 1,
) -> Float[Array, ""]:
    """The log probability of a run of answers and times, with its Jacobian. See `filter`."""
    return filter(correct, rt, chance, parameters, count).log_prob.sum()


def filter(
    correct: ArrayLike | None,
    rt: ArrayLike | None,
    chance: ArrayLike,
    parameters: Parameters,
    count: ArrayLike = 1,
) -> Filtered:
    """Each trial's predicted and filtered state. What is impossible has a `log_prob` of -inf.

    Parameters
    ----------
    correct, rt
        The right answers and the time in each trial. NaN is missing, and None a measure not taken.
    chance
        The probability of a right guess.
    parameters
        Those of the state and of the times.
    count
        How many answers each trial stands for.
    """
    run, p, is_possible = as_run(correct, rt, chance, parameters, count)
    filtered = filter_run(run, p)
    return filtered._replace(log_prob=jnp.where(is_possible, filtered.log_prob, -jnp.inf))


def smooth(
    correct: ArrayLike | None,
    rt: ArrayLike | None,
    chance: ArrayLike,
    parameters: Parameters,
    count: ArrayLike = 1,
) -> Smoothed:
    """The fixed-interval smoother, with the lag-one covariance. See `filter`."""
    run, p, _ = as_run(correct, rt, chance, parameters, count)
    return smooth_filtered(filter_run(run, p), p)


def as_run(
    correct: ArrayLike | None,
    rt: ArrayLike | None,
    chance: ArrayLike,
    parameters: Parameters,
    count: ArrayLike,
) -> tuple[Run, Parameters, Array]:
    """With harmless values in place of any that are impossible, and whether there were none."""
    measures = (math.nan if x is None else x for x in (correct, rt))
    right, time, chance, count, *values = as_floats(*measures, chance, count, *parameters)
    right, time, chance, count = jnp.broadcast_arrays(right, time, chance, count)
    p = Parameters(*values)
    has_answer = (right >= 0) & (right <= count) & (chance > 0) & (chance < 1)
    has_time = time > 0
    are_variances = (p.q >= 0) & (p.r > 0)
    is_possible = (
        are_variances & (has_answer | jnp.isnan(right)).all() & (has_time | jnp.isnan(time)).all()
    )
    chance = jnp.where(has_answer, chance, 0.5)
    run = Run(
        correct=jnp.where(has_answer, right, 0),
        total=jnp.where(has_answer, count, 0),
        offset=jnp.log(chance / (1 - chance)),
        y=jnp.log(jnp.where(has_time, time, 1)),
        timed=has_time.astype(time.dtype),
    )
    p = p._replace(q=jnp.where(are_variances, p.q, 1), r=jnp.where(are_variances, p.r, 1))
    return run, p, is_possible


def filter_run(run: Run, p: Parameters) -> Filtered:
    def step(
        before: tuple[Array, Array], trial: Run
    ) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
        f, F = before
        g = p.rho * f
        G = p.rho**2 * F + p.q
        V = G / (1 + G * trial.timed * p.beta**2 / p.r)
        h = g + trial.timed * V * p.beta * (trial.y - p.alpha - p.beta * g) / p.r
        f = _mode(h + trial.offset, V, trial.correct, trial.total) - trial.offset
        accuracy = jax.nn.sigmoid(trial.offset + f)
        F = V / (1 + V * trial.total * accuracy * (1 - accuracy))
        return (f, F), (g, G, V, f, F)

    start = jnp.asarray(p.x0, run.y.dtype), jnp.zeros((), run.y.dtype)
    _, (g, G, V, f, F) = jax.lax.scan(step, start, run)

    variance_of_y = p.r + p.beta**2 * G
    residual = run.y - p.alpha - p.beta * g
    of_times = -(jnp.log(2 * jnp.pi * variance_of_y) + residual**2 / variance_of_y) / 2 - run.y

    log_odds = run.offset + f
    accuracy = jax.nn.sigmoid(log_odds)
    at_mode = log_binomial(run.total, run.correct) + run.correct * log_odds
    at_mode -= run.total * jax.nn.softplus(log_odds)
    # The mode is V × residual from its prior mean, which leaves no division by V.
    laplace = V * (run.correct - run.total * accuracy) ** 2
    laplace += jnp.log1p(V * run.total * accuracy * (1 - accuracy))
    of_answers = at_mode - laplace / 2
    return Filtered(g, G, f, F, run.timed * of_times + of_answers)


def log_binomial(total: Any, correct: Any) -> Float[Array, " trials"]:
    """The logarithm of each binomial coefficient."""
    return gammaln(total + 1) - gammaln(correct + 1) - gammaln(total - correct + 1)


def smooth_filtered(filtered: Filtered, p: Parameters) -> Smoothed:
    def step(after: tuple[Array, Array], trial: tuple[Array, ...]) -> tuple[Any, Any]:
        mean_after, variance_after = after
        constant, noise, gain = trial
        now = constant + gain * mean_after, noise + gain**2 * variance_after
        return now, now

    f, F = filtered.mean, filtered.variance
    G = p.rho**2 * F + p.q
    G = jnp.where(G > 0, G, 1)
    gain = (p.rho * F / G).at[-1].set(0)
    noise = (F * p.q / G).at[-1].set(F[-1])
    constant = f * (1 - gain * p.rho)
    _, (mean, variance) = jax.lax.scan(step, (f[-1], F[-1]), (constant, noise, gain), reverse=True)
    return Smoothed(mean, variance, jnp.roll(gain, 1) * variance, gain)


@jax.custom_jvp
def _mode(h: Array, V: Array, correct: Array, total: Array) -> Array:
    """The root of `z = h + V (correct - total S(z))`.

    Plain Newton steps can cycle for ever. From between 0 and the root they cannot, since the
    equation bends the same way on all of that side.
    """
    tolerance = jnp.finfo(h.dtype).eps ** 0.5

    def newton(z: Array) -> Array:
        accuracy = jax.nn.sigmoid(z)
        slope = 1 + V * total * accuracy * (1 - accuracy)
        return z - (z - h - V * (correct - total * accuracy)) / slope

    def is_moving(loop: tuple[Array, Array, Array]) -> Array:
        before, z, steps = loop
        return (jnp.abs(z - before) > tolerance) & (steps < 100)

    def advance(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        _, z, steps = loop
        return z, newton(z), steps + 1

    side = h + V * (correct - total / 2)  # It has the root's sign.
    # One step from anywhere on the root's side of 0 falls short of the root.
    near = newton(jnp.where(side * h > 0, h, 0))
    start = jnp.where(side * near > 0, near, 0)
    _, root, _ = jax.lax.while_loop(is_moving, advance, (start, newton(start), jnp.zeros((), int)))
    return root


@_mode.defjvp
def _mode_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    _, V, correct, total = primals
    dh, dV, dcorrect, dtotal = tangents
    z = _mode(*primals)
    accuracy = jax.nn.sigmoid(z)
    change = dh + dV * (correct - total * accuracy) + V * (dcorrect - dtotal * accuracy)
    return z, change / (1 + V * total * accuracy * (1 - accuracy))
