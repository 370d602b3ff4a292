"""The linear ballistic accumulator, with drifts that are normal and truncated to be positive.

In SDs from the mean drift, 0 is at `-v / sv`. The drifts that finish at `t` begin `k / (t sv)`
above that and span `A / (t sv)`. Every integral over those two stretches has positive terms.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbeh.numerics.fusion import shared
from jaxbeh.numerics.logarithm import log
from jaxbeh.numerics.normal import Tail, log_tails, tail
from jaxbeh.numerics.peaked import earliest_node, log_integral
from jaxbeh.numerics.slopes import Slopes, Values
from jaxbeh.race.accumulators import accumulator, line_up

_SQRT_2PI = math.sqrt(2 * math.pi)
# Below this width, on the normal's own scale there, the two ends cancel and a series takes over.
_THIN, _TERMS = {"float64": 0.04, "float32": 0.4}, 8


def lba_log_prob(
    rt: ArrayLike,
    choice: ArrayLike,
    v: ArrayLike,
    A: ArrayLike,
    k: ArrayLike,
    ndt: ArrayLike,
    sv: ArrayLike = 1.0,
) -> Values:
    """Log density of a choice and its response time.

    Each accumulator starts uniformly in `(0, A)` and rises in a straight line to `A + k`. Its drift
    is `N(v, sv²)`, truncated to be positive, so that some accumulator always finishes.

    Parameters
    ----------
    rt, choice, A, k, ndt
        As in `rdm_log_prob`.
    v, sv
        The mean and SD of the drifts before truncation, shape `(..., n)`. `v` may be negative.

    References
    ----------
    Brown and Heathcote (2008), Cognitive Psychology 57, 153-178.
    """
    choice = jnp.asarray(choice)
    t, race = line_up(rt, ndt, (v, A, k, sv), choice.shape)
    return BALLISTIC.log_prob(t, choice, race)


def lba_log_survival(
    rt: ArrayLike, v: ArrayLike, A: ArrayLike, k: ArrayLike, ndt: ArrayLike, sv: ArrayLike = 1.0
) -> Values:
    """Log probability of no response by `rt`."""
    return BALLISTIC.log_none_finished(*line_up(rt, ndt, (v, A, k, sv)))


def lba_log_interval(
    lower: Values, upper: Values, choice: Array, v: Array, A: Array, k: Array, ndt: Array, sv: Array
) -> Values:
    """Log probability of `choice` between two times. The parameters have one batch axis."""
    peak = ((k + A / 2) / (jnp.maximum(v, 0) + sv)).min(-1)
    turns = corners(v.T, A.T, k.T, sv.T).reshape(-1, *[1] * (lower.ndim - 1), len(peak))
    log_p = log_integral(
        lambda t: lba_log_prob(t, choice, v, A, k, 0.0, sv),
        lower - ndt,
        upper - ndt,
        peak,
        jnp.broadcast_to(turns, (len(turns), *lower.shape)),
    )
    # As k nears 0, the highest starts finish before the first node. They have next to no mass, but
    # raising k takes them away. This adds that slope, and leaves the value as it is.
    is_winner = jnp.arange(v.shape[-1]) == jnp.asarray(choice)[..., None]
    v, A, k, sv = (jnp.where(is_winner, x, 0).sum(-1) for x in (v, A, k, sv))
    is_from_start = (lower <= ndt) & (log_p > -jnp.inf) & (A > 0)
    first_time = earliest_node(jnp.where(is_from_start, upper - ndt, 1), peak)
    log_share = _log_faster(k / first_time, v, sv) - log_p
    rate = jax.lax.stop_gradient(jnp.where(is_from_start, jnp.exp(log_share) / A, 0))
    return log_p - rate * (k - jax.lax.stop_gradient(k))


def _log_faster(drift: Values, v: Values, sv: Values) -> Values:
    """The log share of drifts that exceed this one."""
    _, above = log_tails((drift - v) / sv)
    _, positive = log_tails(-v / sv)
    return above - positive


def lba_sample(
    key: PRNGKeyArray,
    v: ArrayLike,
    A: ArrayLike,
    k: ArrayLike,
    ndt: ArrayLike,
    sv: ArrayLike = 1.0,
    shape: tuple[int, ...] | None = None,
) -> tuple[Int[Array, "*shape"], Float[Array, "*shape"]]:
    """Draw `(choice, rt)` from `lba_log_prob`. `rt` is NaN where a parameter is out of range."""
    minus_ndt, (v, A, k, sv) = line_up(0.0, ndt, (v, A, k, sv), shape or ())
    start, above = 1 - jax.random.uniform(key, (2, *v.shape), v.dtype)
    times = (k + A * start) / (sv * _drift(above, -v / sv))
    rt = jnp.where(_out_of_range(v, A, k, sv).any(0), jnp.nan, times.min(0) - minus_ndt)
    return times.argmin(0), rt


def _drift(above: Values, zero: Values) -> Values:
    """In SDs, the positive drift that a share `above` of them exceed."""
    near, far, drop = jnp.minimum(zero, 2), jnp.maximum(zero, 2), -log(above)
    # Where the mass above 0 would underflow, Newton's method works on its logarithm.
    x = 2 * drop / (jnp.sqrt(far * far + 2 * drop) + far)
    for _ in range(4):
        mills = tail(far + x).M
        x += (drop - x * (far + x / 2) + log(mills / tail(far).M)) * mills
    return jnp.maximum(jnp.where(zero > 2, x, -near - ndtri(above * ndtr(-near))), 1e-30)


def corners(v: Values, A: Values, k: Values, sv: Values) -> Float[Array, "corners *batch"]:
    """Times about which an accumulator's density can turn sharply, and between which it cannot."""
    zero = -v / sv
    # The fastest and the slowest drifts of any weight, and two more either side of the bulk.
    fastest, fast = (jnp.hypot(jnp.maximum(zero, 0), z) - zero for z in (6, 2))
    slow = jnp.maximum(-zero - 2, fast / 4)
    drifts = sv * jnp.stack([fastest, fast, slow, jnp.maximum(-zero - 6, slow / 5)])
    return jnp.concatenate([k / drifts, (k + A) / drifts])


def _out_of_range(v: Values, A: Values, k: Values, sv: Values) -> Array:
    return (A < 0) | (k < 0) | (A + k <= 0) | (sv <= 0) | jnp.isinf(v + A + k + sv)


class _Point(NamedTuple):
    x: Values
    height: Values  # exp(-x² / 2), over its value at the peak.
    tail: Tail  # At |x|


class _Means(NamedTuple):
    """Of the height over a stretch: plain, and weighted by `s` and `1 - s` as `s` goes 0 to 1."""

    plain: Values
    rising: Values
    falling: Values
    slopes: Sequence[Values]  # Of the height's slope, weighted by 1, s and s².


def _point(x: Values, past_peak: Values, peak: Values) -> _Point:
    """`past_peak` is exact, where a difference of two squares would not be."""
    height = shared(jnp.exp(-past_peak * (peak + past_peak / 2)))
    return _Point(x, height, tail(jnp.where(x > 0, x, -x)))


def _means(low: _Point, high: _Point, width: Values) -> _Means:
    limit = _THIN[width.dtype.name]
    thin = (width < limit) & (width * jnp.abs(low.x) < limit)
    per, step = shared(1 / jnp.where(thin, 1, width)), jnp.where(thin, width, 0)
    across = jnp.where((low.x <= 0) & (high.x > 0), _SQRT_2PI, jnp.zeros_like(width))
    first, last = (p.height * jnp.where(p.x > 0, p.tail.M, -p.tail.M) for p in (low, high))
    drop = low.height * low.tail.R - high.height * high.tail.R
    plain = (across + (first - last)) * per
    rising = ((drop - across * low.x) * per - last) * per
    falling = ((across * high.x - drop) * per + first) * per
    slopes = [(high.height - x) * per for x in (low.height, plain, 2 * rising)]
    # Taylor's series about the low end, by the recurrence of Hermite's polynomials.
    terms, of_slope = [jnp.zeros_like(width), low.height], []
    for n in range(1, _TERMS):
        of_slope.append(-(low.x * terms[-1] + step * terms[-2]))
        terms.append(of_slope[-1] * step * (1 / n))

    def mean(series: Sequence[Values], power: int) -> Values:
        first, *rest = (term * (1 / n) for n, term in enumerate(series, power + 1))
        return sum(rest, first)

    near = mean(terms[1:], 0), mean(terms[1:], 1)
    return _Means(
        jnp.where(thin, near[0], plain),
        jnp.where(thin, near[1], rising),
        jnp.where(thin, near[0] - near[1], falling),
        [jnp.where(thin, mean(of_slope, power), x) for power, x in enumerate(slopes)],
    )


class _Drifts(NamedTuple):
    """The two stretches at one time."""

    zero: Values
    gap: Values
    width: Values
    per_t: Values
    per_sv: Values

    def ends(self, lowest: Values, below: Values | float) -> tuple[Values, _Point, _Point]:
        """The place from `lowest` up that is nearest to 0, and the second stretch's ends.

        `lowest` is `below` under that stretch.
        """
        low = self.zero + self.gap
        high = low + self.width
        peak = jnp.where(lowest > 0, lowest, jnp.where(high > 0, 0, high))
        past = jnp.where(lowest > 0, below, jnp.where(high > 0, low, -self.width))
        return peak, _point(low, past, peak), _point(high, past + self.width, peak)

    def positive(self, at_zero: Tail) -> tuple[Values, Values]:
        """One over the mass above 0, in units of the greatest height there, and the hazard at 0."""
        height = jnp.where(self.zero > 0, 1, shared(jnp.exp(-self.zero * self.zero / 2)))
        mass = jnp.where(self.zero > 0, at_zero.M, _SQRT_2PI - height * at_zero.M)
        return (per_mass := shared(1 / mass)), height * per_mass

    def chained(self, in_zero: Values, in_gap: Values, in_width: Values) -> list[Values]:
        """Slopes in `t`, `v`, `A`, `k` and `sv`."""
        both, per = self.gap * in_gap + self.width * in_width, self.per_t * self.per_sv
        in_sv = -(both + self.zero * in_zero) * self.per_sv
        return [-both * self.per_t, -in_zero * self.per_sv, in_width * per, in_gap * per, in_sv]


def _standardise(t: Values, v: Values, A: Values, k: Values, sv: Values) -> _Drifts:
    per_t, per_sv = shared(1 / t), shared(1 / sv)
    return _Drifts(-v * per_sv, k * per_t * per_sv, A * per_t * per_sv, per_t, per_sv)


def _density(*arguments: Values) -> tuple[Values, Slopes]:
    zero, gap, width, per_t, _ = drifts = _standardise(*arguments)
    peak, low, high = drifts.ends(zero + gap, 0.0)
    means = _means(low, high, width)
    per_mass, hazard = drifts.positive(tail(jnp.where(zero > 0, zero, -zero)))
    total = gap * means.plain + width * means.rising

    def slopes() -> list[Values]:
        per_total, (flat, linear, square) = shared(1 / total), means.slopes
        in_place = (gap * flat + width * linear) * per_total
        in_width = (means.rising + gap * linear + width * square) * per_total
        in_t, *rest = drifts.chained(
            in_place + hazard, in_place + means.plain * per_total, in_width
        )
        return [in_t - per_t, *rest]

    log_scale = jnp.where(zero > 0, -gap * (zero + gap / 2), -peak * peak / 2)
    return log_scale + log(total * per_t * per_mass), slopes


def _survival(*arguments: Values) -> tuple[Values, Slopes]:
    zero, gap, width, *_ = drifts = _standardise(*arguments)
    peak, low, high = drifts.ends(zero, gap)
    past = jnp.where(zero > 0, 0, jnp.where(high.x > 0, zero, -(gap + width)))
    start = _point(zero, past, peak)
    slower, finishing = _means(start, low, gap), _means(low, high, width)
    per_mass, hazard = drifts.positive(start.tail)
    total = gap * slower.plain + width * finishing.falling

    def slopes() -> list[Values]:
        per_total, (flat, linear, _) = shared(1 / total), finishing.slopes
        in_zero = (gap * slower.slopes[0] + width * (flat - linear)) * per_total + hazard
        return drifts.chained(in_zero, finishing.plain * per_total, finishing.rising * per_total)

    return jnp.where(zero > 0, 0, -peak * peak / 2) + log(total * per_mass), slopes


BALLISTIC = accumulator(_density, _survival, _out_of_range)
