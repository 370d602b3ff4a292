"""The full diffusion model, whose drift, start and non-decision time vary from trial to trial."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbeh.numerics.arrays import as_floats
from jaxbeh.numerics.slopes import Values
from jaxbeh.race import ndt_range, start_range
from jaxbeh.race.accumulators import of_a_choice
from jaxbeh.race.wiener import wiener_sample
from jaxbeh.race.wiener_survival import wiener_log_survival

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)  # For the survival's range of starts.
_INSTANT = 1e-12


def ddm_log_prob(
    rt: ArrayLike,
    choice: ArrayLike,
    v: ArrayLike,
    a: ArrayLike,
    z: ArrayLike,
    ndt: ArrayLike,
    sv: ArrayLike = 0.0,
    sz: ArrayLike = 0.0,
    st: ArrayLike = 0.0,
) -> Values:
    """Log density of a choice and its response time, in the full diffusion model.

    It is `wiener_log_prob`, averaged over the start and the non-decision time. It is minus
    infinity where a parameter is out of range, as `sz` is if a start can lie beyond a bound.

    Parameters
    ----------
    rt, choice, v, a, sv
        As in `wiener_log_prob`.
    z, sz
        The start is uniform from `z - sz / 2` to `z + sz / 2`, in shares of `a`.
    ndt, st
        The non-decision time is uniform from `ndt` to `ndt + st`, in seconds.

    References
    ----------
    Ratcliff and Rouder (1998), Psychological Science 9, 347-356.
    """
    choice = jnp.asarray(choice)
    rt, v, a, z, ndt, sv, sz, st = as_floats(rt, v, a, z, ndt, sv, sz, st)
    t, st, is_inside = _on_support(rt - ndt, st)
    is_upper = choice == 1
    rule, log_densities = _at_nodes(t, *_mirrored(is_upper, v, z), a, sv, sz, st)
    log_prob = ndt_range.log_sum(rule.weights, log_densities)
    return of_a_choice(jnp.where(is_inside, log_prob, -jnp.inf), choice, 2)


def ddm_log_survival(
    rt: ArrayLike,
    v: ArrayLike,
    a: ArrayLike,
    z: ArrayLike,
    ndt: ArrayLike,
    sv: ArrayLike = 0.0,
    sz: ArrayLike = 0.0,
    st: ArrayLike = 0.0,
) -> Values:
    """Log probability of no response by `rt`. The parameters are those of `ddm_log_prob`."""
    rt, v, a, z, ndt, sv, sz, st = jnp.broadcast_arrays(*as_floats(rt, v, a, z, ndt, sv, sz, st))
    is_possible = ~(start_range.out_of_range(v, a, z, sv, sz) | (st < 0) | (rt == jnp.inf))
    t, st, is_inside = _on_support(rt - ndt, st)
    shape = -1, *[1] * t.ndim

    # Either no decision was made by `t`,
    starts = z + sz * jnp.asarray(_NODES / 2, t.dtype).reshape(shape)
    log_undecided = wiener_log_survival(t, v, a, starts, 0.0, sv)
    shares = jnp.broadcast_to(jnp.asarray(_WEIGHTS / 2, t.dtype).reshape(shape), starts.shape)

    # or one was made within `st` of it, and its non-decision time is not over.
    is_upper = np.array([False, True]).reshape(shape)
    rule, log_decided = _at_nodes(t, *_mirrored(is_upper, v, z), a, sv, sz, st)
    pending = rule.weights * (st - (t - rule.times))

    flat = 2 * len(pending), *t.shape
    weights = jnp.concatenate([shares, pending.reshape(flat)])
    log_terms = jnp.concatenate([log_undecided, log_decided.reshape(flat)])
    log_survival = ndt_range.log_sum(weights, log_terms)
    log_survival = jnp.where(is_inside & ~(log_survival > 0), log_survival, 0)
    return jnp.where(is_possible, log_survival, -jnp.inf)


def ddm_sample(
    key: PRNGKeyArray,
    v: ArrayLike,
    a: ArrayLike,
    z: ArrayLike,
    ndt: ArrayLike,
    sv: ArrayLike = 0.0,
    sz: ArrayLike = 0.0,
    st: ArrayLike = 0.0,
    shape: tuple[int, ...] | None = None,
) -> tuple[Int[Array, "*shape"], Float[Array, "*shape"]]:
    """Draw `(choice, rt)` from `ddm_log_prob`. `rt` is NaN where a parameter is out of range."""
    v, a, z, ndt, sv, sz, st = given = as_floats(v, a, z, ndt, sv, sz, st)
    shape = jnp.broadcast_shapes(shape or (), *(x.shape for x in given))
    range_key, path_key = jax.random.split(key)
    place, delay = jax.random.uniform(range_key, (2, *shape), v.dtype)
    margin = jnp.finfo(v.dtype).eps  # Rounding must not put a start on a bound.
    start = jnp.clip(z + sz * (place - 0.5), margin, 1 - margin)
    choice, rt = wiener_sample(path_key, v, a, start, ndt + st * delay, sv)
    is_impossible = start_range.out_of_range(v, a, z, sv, sz) | (st < 0)
    return choice, jnp.where(is_impossible, jnp.nan, rt)


def _on_support(t: Values, st: Values) -> tuple[Values, Values, Array]:
    """The two, with harmless values where there is no density; and where there is some."""
    is_outside = (t < _INSTANT) | (t > 1 / _INSTANT) | (st < 0) | (st == jnp.inf)
    return jnp.where(is_outside, 1, t), jnp.where(is_outside, 0, st), ~is_outside


def _mirrored(is_upper: ArrayLike, v: Values, z: Values) -> tuple[Values, Values]:
    """The upper bound is the lower one of the mirrored process."""
    return jnp.where(is_upper, -v, v), jnp.where(is_upper, 1 - z, z)


def _at_nodes(
    t: Values, v: Values, z: Values, a: Values, sv: Values, sz: Values, st: Values
) -> tuple[ndt_range.Rule, ndt_range.AtNodes]:
    """The decision times that give a response at `t`, and their log density at the lower bound."""
    t, v, a, z, sv, sz, st = jnp.broadcast_arrays(t, v, a, z, sv, sz, st)
    is_impossible = start_range.out_of_range(v, a, z, sv, sz)
    passage = jnp.maximum(a * (z - sz / 2), 0), a * (z + sz / 2), v, a, sv
    passage = ndt_range.Passage(*(jnp.where(is_impossible, 1, x) for x in passage))
    rule = ndt_range.over_range(t, st, passage)
    return rule, start_range.log_lower(*jnp.broadcast_arrays(rule.times, v, a, z, sv, sz))
