"""EM for a normal mixture, row by row. `steps` has the M-step and the acceleration."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxbeh import programs
from jaxbeh.mixture.likelihood import apportion
from jaxbeh.mixture.steps import (
    FAR,
    Conditions,
    cycle,
    first_state,
    heights_of,
    parts,
    reachable,
    update,
)
from jaxbeh.numerics import devices
from jaxbeh.numerics.arrays import as_floats

_CHUNK = 4096  # Values at a time, so that a CPU keeps its work in cache.


class Contaminant(NamedTuple):
    """A further component whose density is known. Its share is estimated, unless it is `held`."""

    log_prob: Any  # At each `x`.
    share: Any = 0.01
    prior: tuple[Any, Any] = (1.0, 1.0)  # A beta distribution's two shapes, each at least 1.
    held: Any = False


class Windows(NamedTuple):
    """The limits between which values could be seen. Each field has the shape `(..., windows)`."""

    low: Any
    high: Any
    counts: Any  # How many of the values were seen through each window.
    contaminant: Any = 1.0  # The probability that a contaminant is kept.


class EMResult(NamedTuple):
    weights: Float[Array, "*batch components"]  # Among the values that are not contaminants.
    means: Float[Array, "*batch components"]
    sds: Float[Array, "*batch components"]
    contaminant: Float[Array, "*batch"]
    log_likelihood: Float[Array, "*batch"]
    steps: Int[Array, "*batch"]
    converged: Bool[Array, "*batch"]


class _Row(NamedTuple):
    x: Float[Array, "chunks length"]
    powers: Float[Array, "chunks 3 length"]  # The counts, times 1, x and x².
    contaminant: Float[Array, "chunks length"] | None  # Its log density.
    conditions: Conditions


def em(
    x: ArrayLike,
    weights: ArrayLike,
    means: ArrayLike,
    sds: ArrayLike,
    *,
    counts: ArrayLike = 1.0,
    least_sd: ArrayLike = 0.0,
    contaminant: Contaminant | None = None,
    windows: Windows | None = None,
    held: ArrayLike | None = None,
    tolerance: ArrayLike = 1e-10,
    max_steps: ArrayLike = 5000,
) -> EMResult:
    """Climb from a start to a maximum of the likelihood of `log_prob`.

    Parameters
    ----------
    x
        Shape `(..., n)`. Each row is fitted apart, and NaN marks a missing value.
    weights, means, sds
        The start, shape `(..., components)`.
    counts
        How many observations each `x` stands for.
    least_sd
        A floor on the SDs, without which a component can collapse on to tied values.
    contaminant
        A further component, for outliers.
    windows
        For truncated values. The weights are then those before any value was lost.
    held
        Shape `(3, components)`: true for each weight, mean and SD that keeps its start.
    tolerance
        It stops when the squared gradient, in units of the complete data's information, is less.
    max_steps
        It also stops after about this many passes over the data, with `converged` false.

    Returns
    -------
    An `EMResult`, with the components in order of their means unless any is `held`. Derivatives
    are those of the maximum, not of the path to it.
    """
    log_prob, share, prior, share_is_held = contaminant or Contaminant(0.0, 0.0)
    rows = as_floats(x, counts, log_prob, weights, means, sds)
    numbers = [
        jnp.asarray(value, rows[0].dtype)
        for value in (share, *prior, share_is_held, least_sd, tolerance, max_steps)
    ]
    held = None if held is None else jnp.asarray(held)
    limits = [jnp.atleast_1d(jnp.asarray(value, rows[0].dtype)) for value in windows or ()]
    return _em_batch(rows[:3], limits, rows[3:], numbers, held, contaminant is not None)


@partial(programs.jit, static_argnames=("contaminated",))
def _em_batch(
    data: list[Array],
    windows: list[Array],
    start: list[Array],
    numbers: list[Array],
    held: Any,
    contaminated: bool,
) -> EMResult:
    data = list(jnp.broadcast_arrays(*data))
    windows = list(jnp.broadcast_arrays(*windows)) if windows else []
    start = list(jnp.broadcast_arrays(*start))
    shapes = [x.shape[:-1] for x in (*data, *windows, *start)]
    batch = jnp.broadcast_shapes(*shapes, *(x.shape for x in numbers))

    def flat(x: Array, *axes: int) -> Array:
        return jnp.broadcast_to(x, (*batch, *axes)).reshape(-1, *axes)

    each = [[flat(x, x.shape[-1]) for x in part] for part in (data, windows, start)]

    # Only the climb runs row by row. On a CPU, XLA spreads a loop's body over threads, at a loss,
    # as soon as many of its operations could run at once.
    pose: Any = jax.vmap(partial(_pose, held=held, contaminated=contaminated))
    rows, centres = pose(*each, list(map(flat, numbers)))
    results = jax.vmap(_result)(rows.conditions.held, centres, *devices.mapped(_maximum, rows))
    return jax.tree.map(lambda x: x.reshape((*batch, *x.shape[1:])), results)


def _pose(
    data: list[Array],
    windows: list[Array],
    start: list[Array],
    numbers: list[Array],
    held: Any,
    contaminated: bool,
) -> tuple[_Row, Float[Array, ""]]:
    """One row, and the centre that is taken out of its values."""
    weights, means, sds = start
    share, a, b, share_held, least_sd, tolerance, max_steps = numbers
    weights = weights / weights.sum()
    missing = jnp.isnan(data[0])
    centre = jax.lax.stop_gradient(weights @ means)  # Raw moments about 0 could cancel.
    chunks = 1 if devices.in_step() else -(-len(missing) // _CHUNK)
    x, counts, contaminant = (
        jnp.pad(jnp.where(missing, 0, x), (0, -len(x) % chunks)).reshape(chunks, -1)
        for x in (data[0] - centre, *data[1:])
    )
    if held is not None or contaminated:
        held = jnp.zeros(3 * len(means)) if held is None else held
        held = jnp.append(held.ravel(), share_held).astype(x.dtype)
    ends = [jnp.clip(end - centre, -FAR, FAR) for end in windows[:2]]
    conditions = Conditions(
        jnp.stack([*ends, *windows[2:]]) if windows else None,
        jnp.concatenate([weights, means - centre, sds, share[None]]),
        held,
        jnp.stack([counts.sum(), a - 1, b - 1, least_sd, tolerance, max_steps]),
    )
    powers = jnp.stack([counts, counts * x, counts * x * x], axis=1)
    row = _Row(x, powers, contaminant if contaminated else None, conditions)
    return row, centre


def _result(held: Any, centre: Array, point: Array, status: Float[Array, " 3"]) -> EMResult:
    weights, means, sds, share = parts(point)
    log_likelihood, steps, converged = status
    order = jnp.argsort(means if held is None else jnp.where(held[:-1].any(), 0, means))
    weights, means, sds = weights[order], means[order] + centre, sds[order]
    return EMResult(weights, means, sds, share, log_likelihood, steps.astype(int), converged > 0)


def _step(row: _Row, point: Float[Array, " size"]) -> tuple[Array, Array]:
    """The next EM iterate, and the log likelihood at this one."""
    _, means, sds, share = parts(point)
    # As vectors, these take XLA two operations however many components there are.
    heights = jnp.log(heights_of(point))
    per_sd = 1 / sds

    def sums(chunk: Any) -> Float[Array, "1+components 3"]:
        x, powers, contaminant = chunk
        terms = [heights[k] - ((x - means[k]) * per_sd[k]) ** 2 / 2 for k in range(len(sds))]
        if contaminant is not None:
            terms.append(contaminant + jnp.log(share))
        values = apportion(*terms)
        return jnp.stack([jnp.dot(powers, v, precision="highest") for v in values[: len(sds) + 1]])

    if len(row.x) == 1:
        totals = sums(jax.tree.map(lambda x: x[0], row[:3]))
    else:
        totals = jax.lax.map(sums, row[:3]).sum(0)
    is_contaminated = row.contaminant is not None
    return update(row.conditions, point, totals[1:], totals[0, 0], is_contaminated=is_contaminated)


@jax.custom_jvp
def _maximum(row: _Row) -> tuple[Float[Array, " size"], Float[Array, " 3"]]:
    """The point, and then its log likelihood, the steps, and 1 if it converged."""
    conditions = row.conditions
    n, *_, tolerance, _ = conditions.settings
    is_contaminated = row.contaminant is not None
    one_cycle = partial(
        cycle, lambda point, _: _step(row, point), conditions, is_contaminated=is_contaminated
    )
    zero = jnp.zeros_like(n)
    end = jax.lax.while_loop(conditions.is_going, one_cycle, first_state(conditions.start, zero))
    converged = (end.slope <= reachable(tolerance, n)) & jnp.isfinite(end.log_likelihood) & (n > 0)
    return end.point, jnp.stack([end.log_likelihood, end.steps, converged + zero])


@_maximum.defjvp
def _maximum_jvp(primals: tuple[_Row], tangents: tuple[_Row]) -> tuple[Any, Any]:
    """A maximum is a fixed point of `_step`, which gives its derivative."""
    point, _ = value = _maximum(*primals)
    _, (push, rise) = jax.jvp(lambda row: _step(row, point), primals, tangents)
    feedback, slope = jax.jacfwd(partial(_step, *primals))(point)
    # With no contaminant the share maps to itself, and is no unknown.
    feedback = feedback if primals[0].contaminant is not None else feedback.at[-1].set(0)
    move = jnp.linalg.solve(jnp.eye(len(point), dtype=point.dtype) - feedback, push)
    return value, (move, jnp.pad((rise + slope @ move)[None], (0, 2)))
