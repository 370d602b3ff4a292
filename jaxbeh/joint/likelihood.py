"""A race between the right and the wrong response, whose drifts follow a random walk."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbeh.dynamics.filtering import Runs, run_filter
from jaxbeh.numerics.arrays import as_floats
from jaxbeh.race.likelihood import rdm_sample
from jaxbeh.race.wald import wald_log_prob, wald_log_survival

_MOST_LOG_GAIN = 12.0  # A faster drift would respond at once, and could overflow.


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
    is_seen = ~jnp.isnan(correct + rt)
    t = jnp.where(is_seen, jnp.where(is_seen, rt, 0) - ndt, 1)
    is_error = jnp.where(correct > 0, 0, 1)
    runs = Runs((is_seen, is_error), (t, v, A, k, share), jnp.maximum(q, 0))
    log_prob = run_filter(_observe, runs, x0[0], None).log_prob.sum(0)
    is_outside = (q < 0) | (is_seen & (correct != 0) & (correct != 1))
    return jnp.where(is_outside.any(0), -jnp.inf, log_prob)


def _observe(data: Any, parameters: Any, x: Float[Array, "*batch nodes"], _: None) -> Array:
    is_seen, is_error = (each[..., None] for each in data)
    t, v, A, k, share = parameters
    of_winner = wald_log_prob(t, drift(x, v, share, is_error), A, k)
    of_loser = wald_log_survival(t, drift(x, v, share, 1 - is_error), A, k)
    return jnp.where(is_seen, of_winner + of_loser, 0)


def drift(x: Any, v: Any, share: Any, is_error: Any) -> Array:
    """At the state `x`, of the right response or of the wrong one."""
    return v * jnp.exp(jnp.minimum((share - is_error) * x, _MOST_LOG_GAIN))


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
    v, A, k, ndt, q, x0, share = given
    step_key, race_key = jax.random.split(key)
    x = x0[..., :1] + (jnp.sqrt(q) * jax.random.normal(step_key, shape, q.dtype)).cumsum(-1)
    drifts = jnp.stack([drift(x, v, share, is_error) for is_error in (1, 0)], axis=-1)
    correct, rt = rdm_sample(race_key, drifts, A[..., None], k[..., None], ndt)
    return correct, rt, x
