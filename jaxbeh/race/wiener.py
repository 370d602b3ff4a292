"""The Wiener diffusion between two bounds, with a drift that varies from trial to trial."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbeh.numerics.arrays import as_floats
from jaxbeh.numerics.fusion import in_one_pass, shared
from jaxbeh.numerics.logarithm import log
from jaxbeh.numerics.normal import tail
from jaxbeh.numerics.peaked import log_integral
from jaxbeh.numerics.polynomial import polynomial
from jaxbeh.numerics.slopes import Slopes, Values, on_support
from jaxbeh.race.accumulators import of_a_choice

# In units of a². On either side, the terms that are left out are under 1e-15 of the sum.
_SHORT, _WAVES = 0.25, 5
_EARLIEST, _LATEST, _HALVINGS, _NEWTON_STEPS = 1e-20, 9.0, 11, 3  # For the sampler.


def wiener_log_prob(
    rt: ArrayLike,
    choice: ArrayLike,
    v: ArrayLike,
    a: ArrayLike,
    z: ArrayLike,
    ndt: ArrayLike,
    sv: ArrayLike = 0.0,
) -> Values:
    """Log density of a choice and its response time.

    Evidence starts at `z a`, and moves with unit noise and a drift that is `N(v, sv²)` until it
    reaches 0 or `a`. The start and the non-decision time do not vary between trials.

    Parameters
    ----------
    rt, ndt
        Response time and non-decision time, in seconds.
    choice
        1 for the upper bound, and 0 for the lower.
    v, sv
        The drift's mean and SD. A positive drift points to the upper bound.
    a, z
        The distance between the bounds, and the start as a fraction of it.

    References
    ----------
    Navarro and Fuss (2009), Journal of Mathematical Psychology 53, 222-230.
    """
    choice, (rt, v, a, z, ndt, sv) = jnp.asarray(choice), as_floats(rt, v, a, z, ndt, sv)
    # The upper bound is the lower one of the mirrored process.
    upper = choice == 1
    v, w, rest = jnp.where(upper, -v, v), jnp.where(upper, 1 - z, z), jnp.where(upper, z, 1 - z)
    return of_a_choice(_log_lower(*jnp.broadcast_arrays(rt - ndt, v, a, w, rest, sv)), choice, 2)


def wiener_log_interval(
    lower: Values, upper: Values, choice: Array, v: Array, a: Array, z: Array, ndt: Array, sv: Array
) -> Values:
    """Log probability of reaching the bound `choice` between two times."""
    distance = a * jnp.where(choice == 1, 1 - z, z)
    peak = 1 / (1 / distance**2 + jnp.hypot(v, sv) / distance + 2 / a**2)
    # The density falls as exp(-distance² / 2t) before the peak, and exp(-π² t / 2a²) after it.
    latest = jax.lax.stop_gradient(jnp.maximum(lower - ndt, 0) + 6 * a**2)
    last = jnp.minimum(upper - ndt, latest)
    first = jnp.maximum(lower - ndt, jax.lax.stop_gradient(jnp.clip(last, 0, peak) / 60))
    return log_integral(lambda t: wiener_log_prob(t, choice, v, a, z, 0.0, sv), first, last, peak)


def _out_of_range(v: Values, a: Values, w: Values, rest: Values, sv: Values) -> Array:
    return (a <= 0) | (w <= 0) | (rest <= 0) | (sv < 0) | jnp.isinf(v + a + sv)


def _lower(
    t: Values, v: Values, a: Values, w: Values, rest: Values, sv: Values
) -> tuple[Values, Slopes]:
    """At the lower bound. `rest` is `1 - w`, with its own digits, and the slope in `w` is whole."""
    per_a, per_spread = shared(1 / a), shared(1 / (1 + sv * sv * t))
    time, start = t * per_a * per_a, a * w
    short = time < _SHORT
    early, late = jnp.where(short, time, _SHORT), jnp.where(short, _SHORT, time)
    both = zip(_images(early, w, rest), _waves(late, w, rest), strict=True)
    exponent, series, by_time, by_w = (jnp.where(short, *pair) for pair in both)
    tilt = ((sv * start) ** 2 - v * (2 * start + v * t)) * per_spread / 2

    def slopes() -> tuple[Values, ...]:
        per_series = shared(1 / series)
        in_time, in_w = by_time * per_series, by_w * per_series
        # The mean drift of the trials that end here, and how far `v` alone would overshoot.
        drift, excess = (v - sv * sv * start) * per_spread, (start + v * t) * per_spread
        return (
            in_time * per_a * per_a - (drift * drift + sv * sv * per_spread) / 2,
            -excess,
            -2 * (1 + time * in_time) * per_a - w * drift,
            in_w - a * drift,
            jnp.zeros_like(rest),
            sv * (excess * excess - t * per_spread),
        )

    return tilt + exponent + log(series * per_a * per_a * shared(jnp.sqrt(per_spread))), slopes


def _images(time: Values, w: Values, rest: Values) -> tuple[Values, ...]:
    """With no drift and bounds 1 apart: an exponent, its factor, and the slopes in its units."""
    far, per = w > 0.5, shared(1 / time)
    # Images of the start are paired about the nearer bound, where they all but cancel.
    d, alone = jnp.where(far, rest, w), jnp.where(far, 0, jnp.ones_like(w))
    first, cubes, in_w = alone * w, alone * w**3, alone * (1 - w * w * per)
    for i in 2, 4:
        n, sign = i - 1 + alone, 2 * alone - 1
        height = shared(jnp.exp(jnp.where(far, (1 - n) * (n - d + w), n * (2 * d - n)) * per / 2))
        less = _expm1(-2 * n * d * per)
        first += sign * height * ((n + d) * less + 2 * d)
        cubes += sign * height * ((n + d) ** 3 * less + d * (6 * n * n + 2 * d * d))
        in_w += height * ((1 - (n + d) ** 2 * per) * (1 + less) + 1 - (n - d) ** 2 * per)
    unit = per * shared(jnp.sqrt(per * (0.5 / math.pi)))
    return -w * w * per / 2, unit * first, unit * per * (cubes * per - 3 * first) / 2, unit * in_w


def _waves(time: Values, w: Values, rest: Values) -> tuple[Values, ...]:
    """As `_images`, for long times."""
    exponent = -(math.pi**2) / 2 * time
    decay, turn = shared(jnp.exp(exponent)), 2 * sin_pi(0.5 - w)
    # Each sin(k π w) over the first, and each cos(k π w), by Chebyshev's recurrence.
    sines, cosines = [0 * turn, 0 * turn + 1], [0 * turn + 1, turn / 2]
    first, cubes, in_w = 1.0, 1.0, turn / 2
    for k in range(2, _WAVES + 1):
        for series in sines, cosines:
            series.append(turn * series[-1] - series[-2])
        weight = k * decay ** (k * k - 1)
        first, cubes = first + weight * sines[k], cubes + k * k * weight * sines[k]
        in_w += k * weight * cosines[k]
    unit = math.pi * sin_pi(jnp.where(w > 0.5, rest, w))
    return exponent, unit * first, -(math.pi**2) / 2 * unit * cubes, math.pi**2 * in_w


# XLA would take these two from the C library, one element at a time.
def sin_pi(x: Values) -> Values:
    """For `|x| <= 1/2`."""
    terms = [(-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(11)]
    return x * polynomial(terms, x * x)


def _expm1(x: Values) -> Values:
    """For `x <= 0`."""
    small = jnp.where(x > -0.1, x, 0)
    series = small * polynomial([1 / math.factorial(n) for n in range(1, 11)], small)
    return jnp.where(x > -0.1, series, shared(jnp.exp(x)) - 1)


_log_lower = on_support(_lower, _out_of_range, at_start=-math.inf)


def wiener_sample(
    key: PRNGKeyArray,
    v: ArrayLike,
    a: ArrayLike,
    z: ArrayLike,
    ndt: ArrayLike,
    sv: ArrayLike = 0.0,
    shape: tuple[int, ...] | None = None,
) -> tuple[Int[Array, "*shape"], Float[Array, "*shape"]]:
    """Draw `(choice, rt)` from `wiener_log_prob`, by inverting its distribution function.

    There are no time steps. `rt` is NaN where a parameter is out of range.
    """
    given = as_floats(v, a, z, ndt, sv)
    shape = jnp.broadcast_shapes(shape or (), *(x.shape for x in given))
    (v, a, z, ndt, sv), keys = (jnp.broadcast_to(x, shape) for x in given), jax.random.split(key)
    pull = a * (v + sv * jax.random.normal(keys[0], shape, v.dtype))
    side, share = jax.random.uniform(keys[1], (2, *shape), v.dtype)
    toward = jnp.where(pull < 0, z, 1 - z)
    upper = (side < _ever(jnp.abs(pull), toward)) == (pull >= 0)
    # Given its bound, a time does not depend on the drift's sign. One towards it loses no digits.
    pull, w = jnp.abs(pull), jnp.where(upper, 1 - z, z)
    time = _quantile(share, pull, w)
    rt = jnp.where(_out_of_range(v, a, z, 1 - z, sv), jnp.nan, ndt + a * a * time)
    return upper.astype(int), rt


# Below, the bounds are 1 apart, and the drift `pull` is towards one that is `w` away.
def _ever(pull: Values, w: Values) -> Values:
    """The probability of ending there."""
    pull = jnp.maximum(pull, 1e-12)
    return jnp.expm1(-2 * pull * (1 - w)) / jnp.expm1(-2 * pull)


def _quantile(share: Values, pull: Values, w: Values) -> Values:
    """By halving a bracket on the log of the time, and then by Newton's method."""
    whole, span = _ever(pull, w), math.log(_LATEST / _EARLIEST)

    def step(i: Array, x: Values) -> Values:
        by_then, slope = _reached(jnp.exp(x), pull, w, whole)
        most = span * 0.5 ** (jnp.minimum(i, _HALVINGS) + 2).astype(x.dtype)
        gap = share * whole - by_then
        newton = jnp.clip(gap / jnp.maximum(slope, 1e-30), -2 * most, 2 * most)
        return x + jnp.where(i < _HALVINGS, jnp.where(gap > 0, most, -most), newton)

    middle = jnp.full_like(w, math.log(_EARLIEST) + span / 2)
    return jnp.exp(jax.lax.fori_loop(jnp.int32(0), _HALVINGS + _NEWTON_STEPS, step, middle))


def _reached(time: Values, pull: Values, w: Values, ever: Values) -> tuple[Values, ...]:
    """The probability of having ended there, and its slope in the log of the time."""
    per_root, early, early_slope = shared(1 / jnp.sqrt(time)), 0 * w, 0 * w
    for sign, r in (1, w), (-1, 2 - w), (1, 2 + w), (-1, 4 - w):
        x, y = (r - pull * time) * per_root, (r + pull * time) * per_root
        behind = sign * shared(jnp.exp(pull * (w - r)))
        height = behind * shared(jnp.exp(-x * x / 2)) * (1 / math.sqrt(2 * math.pi))
        near = height * tail(jnp.abs(x)).M
        early += jnp.where(x > 0, near, behind - near) + height * tail(y).M
        early_slope += height * r * per_root
    later = jnp.maximum(time, _SHORT)
    decay, turn = shared(jnp.exp(-(math.pi**2) / 2 * later)), 2 * sin_pi(0.5 - w)
    tilt = math.pi * shared(jnp.exp(pull * (w - pull * later / 2)))
    before, sine, late, late_slope = 0 * w, sin_pi(jnp.minimum(w, 1 - w)), ever, 0 * w
    for k in range(1, _WAVES + 1):
        density = tilt * k * sine * decay ** (k * k)
        late, late_slope = late - 2 * density / (pull**2 + (k * math.pi) ** 2), late_slope + density
        before, sine = sine, turn * sine - before
    short = time < _SHORT
    return in_one_pass(
        jnp.where(short, early, late), jnp.where(short, early_slope, late_slope * time)
    )
