"""EM for a normal mixture, accelerated by SQUAREM (Varadhan and Roland 2008).

For truncated values, the E-step also fills in those that were lost (McLachlan and Jones 1988).
"""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxbeh import programs
from jaxbeh.mixture.likelihood import apportion
from jaxbeh.numerics.arrays import as_floats

_ROOT_2 = math.sqrt(2)
_ROOT_2PI = math.sqrt(2 * math.pi)
_CHUNK = 4096  # Values at a time, so that a CPU keeps its work in cache.
_FIRST_REACH = 16.0  # The limit on an extrapolation, in EM steps,
_GROWTH = 4.0  # and the factor by which it changes.
_FAR = 1e6  # Stands for an infinite end of a window, whose derivatives would be NaN.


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
    """The estimate is one vector: the weights, the means, the SDs and the contaminant's share."""

    x: Float[Array, "chunks length"]
    powers: Float[Array, "chunks 3 length"]  # The counts, times 1, x and x².
    contaminant: Float[Array, "chunks length"] | None  # Its log density.
    windows: Float[Array, "4 windows"] | None  # The fields of `Windows`.
    start: Float[Array, " size"]
    held: Float[Array, " size"] | None  # 1 or 0.
    # The total count; the contaminants and others that the prior adds; the least SD; the
    # tolerance; and the most steps.
    settings: Float[Array, " 6"]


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
    run = partial(jax.lax.map, _maximum) if jax.default_backend() == "cpu" else jax.vmap(_maximum)
    results = jax.vmap(_result)(rows.held, centres, *run(rows))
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
    chunks = -(-len(missing) // _CHUNK) if jax.default_backend() == "cpu" else 1
    x, counts, contaminant = (
        jnp.pad(jnp.where(missing, 0, x), (0, -len(x) % chunks)).reshape(chunks, -1)
        for x in (data[0] - centre, *data[1:])
    )
    if held is not None or contaminated:
        held = jnp.zeros(3 * len(means)) if held is None else held
        held = jnp.append(held.ravel(), share_held).astype(x.dtype)
    # Rounding alone leaves a gradient of this size.
    tolerance = jnp.maximum(tolerance, counts.sum() * (30 * jnp.finfo(x.dtype).eps) ** 2)
    ends = [jnp.clip(end - centre, -_FAR, _FAR) for end in windows[:2]]
    row = _Row(
        x,
        jnp.stack([counts, counts * x, counts * x * x], axis=1),
        contaminant if contaminated else None,
        jnp.stack([*ends, *windows[2:]]) if windows else None,
        jnp.concatenate([weights, means - centre, sds, share[None]]),
        held,
        jnp.stack([counts.sum(), a - 1, b - 1, least_sd, tolerance, max_steps]),
    )
    return row, centre


def _result(held: Any, centre: Array, point: Array, status: Float[Array, " 3"]) -> EMResult:
    weights, means, sds, share = _parts(point)
    log_likelihood, steps, converged = status
    order = jnp.argsort(means if held is None else jnp.where(held[:-1].any(), 0, means))
    weights, means, sds = weights[order], means[order] + centre, sds[order]
    return EMResult(weights, means, sds, share, log_likelihood, steps.astype(int), converged > 0)


def _parts(point: Float[Array, " size"]) -> tuple[Array, Array, Array, Array]:
    weights, means, sds = jnp.split(point[:-1], 3)
    return weights, means, sds, point[-1]


def _step(row: _Row, point: Float[Array, " size"]) -> tuple[Array, Array]:
    """The next EM iterate, and the log likelihood at this one."""
    weights, means, sds, share = _parts(point)
    n, a, b, least_sd, *_ = row.settings
    # As vectors, these take XLA two operations however many components there are.
    heights = jnp.log(weights * ((1 - share) / _ROOT_2PI) / sds)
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
    log_likelihood = totals[0, 0]
    moments = totals[1:]
    if row.windows is not None:
        of_lost, lost, log_kept = _lost(row.windows, point)
        moments += of_lost
        n += lost
        log_likelihood -= log_kept
    sizes, first, second = moments.T
    empty = sizes < jnp.finfo(sizes.dtype).eps
    first, second = (x / jnp.where(empty, 1, sizes) for x in (first, second))
    centres = first
    weights = sizes / sizes.sum()
    if row.held is not None:
        held = _parts(row.held)
        start = _parts(row.start)
        centres = jnp.where(held[1], start[1], first)
        weights = sizes * (1 - held[0] @ start[0]) / ((1 - held[0]) @ sizes + held[0].prod())
    variances = jnp.maximum(second - centres * (2 * first - centres), least_sd**2)
    if row.contaminant is not None:
        share = jnp.maximum(n - sizes.sum() + a, 0) / (n + a + b)
    sds = jnp.where(empty, sds, jnp.sqrt(jnp.where(empty, 1, variances)))
    point = jnp.concatenate([weights, jnp.where(empty, means, centres), sds, share[None]])
    if row.held is not None:
        point = jnp.where(row.held, row.start, point)
    return point, log_likelihood


def _lost(
    windows: Float[Array, "4 windows"], point: Float[Array, " size"]
) -> tuple[Float[Array, "components 3"], Float[Array, ""], Float[Array, ""]]:
    """What is expected of the values that fell outside their windows.

    That is each component's count, sum and sum of squares; the count with contaminants; and last
    the log probability that all the values that were seen would be.
    """
    weights, means, sds, share = _parts(point)
    low, high, counts, of_contaminant = windows
    weights = weights * (1 - share)
    below = (low - means[:, None]) / sds[:, None]
    above = (high - means[:, None]) / sds[:, None]
    outside = (jax.lax.erfc(-below / _ROOT_2) + jax.lax.erfc(above / _ROOT_2)) / 2
    at_low = jnp.exp(-(below**2) / 2) / _ROOT_2PI
    at_high = jnp.exp(-(above**2) / 2) / _ROOT_2PI
    kept = (weights[:, None] * (1 - outside)).sum(0) + share * of_contaminant
    kept = jnp.maximum(kept, jnp.finfo(kept.dtype).eps)
    drawn = counts / kept
    # The moments of a standard normal variable, over its two tails.
    tails = outside, at_high - at_low, outside + above * at_high - below * at_low
    count, first, second = (weights * (x * drawn).sum(1) for x in tails)
    total = means * count + sds * first
    squares = means * (total + sds * first) + sds**2 * second
    moments = jnp.stack([count, total, squares], axis=1)
    return moments, (drawn - counts).sum(), (counts * jnp.log(kept)).sum()


class _State(NamedTuple):
    point: Float[Array, " size"]
    after: Float[Array, " size"]  # One EM step on.
    log_likelihood: Float[Array, ""]
    slope: Float[Array, ""]
    reach: Float[Array, ""]
    steps: Float[Array, ""]


@jax.custom_jvp
def _maximum(row: _Row) -> tuple[Float[Array, " size"], Float[Array, " 3"]]:
    """The point, and then its log likelihood, the steps, and 1 if it converged."""
    n, *_, tolerance, max_steps = row.settings
    limits = jnp.finfo(row.x.dtype)

    def information(point: Array) -> Float[Array, " size"]:
        """An EM step is the gradient divided by this."""
        weights, _, sds, share = _parts(point)
        shares = 1 / (jnp.append(weights, share) + limits.eps)
        spreads = weights / sds**2
        return n * jnp.concatenate([shares[:-1], spreads, 2 * spreads, shares[-1:]])

    def log_prior(point: Array) -> Any:
        shares = jnp.stack([point[-1], 1 - point[-1]]) + limits.tiny
        return 0 if row.contaminant is None else row.settings[1:3] @ jnp.log(shares)

    def cycle(state: _State) -> _State:
        point, after, height, slope, reach, steps = state
        second, _ = _step(row, after)
        move = after - point
        bend = second - 2 * after + point
        length = jnp.sqrt(slope / ((information(point) * bend**2).sum() + limits.tiny))
        length = jnp.clip(length, 1, reach)
        weights, means, sds, share = _parts(point + length * (2 * move + length * bend))
        last = _parts(second)
        weights = jnp.maximum(weights, last[0] / 8)
        sds = jnp.maximum(sds, last[2] / 4)
        share = jnp.clip(share, last[3] / 8, (1 + last[3]) / 2)
        leap = jnp.concatenate([weights / weights.sum(), means, sds, share[None]])
        longer = jnp.where(length < reach, reach, reach * _GROWTH)
        landed, _ = _step(row, leap)
        onward, log_likelihood = _step(row, landed)
        slope = (information(landed) * (onward - landed) ** 2).sum()
        new = _State(landed, onward, log_likelihood, slope, longer, steps + 3)
        gain = new.log_likelihood + log_prior(new.point) - height - log_prior(point)
        # With a length of 1 these were plain EM steps, which cannot lose.
        kept = (gain > -8 * limits.eps * (n + jnp.abs(height))) | (length <= 1)
        old = state._replace(reach=jnp.maximum(length / _GROWTH, 1), steps=new.steps)
        return jax.tree.map(partial(jnp.where, kept), new, old)

    def going(state: _State) -> Bool[Array, ""]:
        return ((state.slope > tolerance) | (state.steps == 0)) & (state.steps < max_steps)

    # With no move to extrapolate, the first cycle takes plain steps.
    zero = jnp.zeros_like(n)
    first = _State(row.start, row.start, zero - jnp.inf, zero, zero + _FIRST_REACH, zero)
    end = jax.lax.while_loop(going, cycle, first)
    converged = (end.slope <= tolerance) & jnp.isfinite(end.log_likelihood) & (n > 0)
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
