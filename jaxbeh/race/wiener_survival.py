"""The probability that the Wiener diffusion has reached neither bound.

It is the mass of the evidence that is still between them. Below, the bounds are 1 apart, `time` is
in units of a², and the drift is `N(pull, spread²)`. With a drift, the density of the evidence is
that with none times `exp(drift d - drift² time / 2)`, where `d` is the distance from the start. The
mean of that factor over the drifts is normal in `d`.
"""

import math
import operator
from collections.abc import Iterable
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxbeh.numerics.arrays import as_floats, sum_of
from jaxbeh.numerics.fusion import shared
from jaxbeh.numerics.logarithm import log
from jaxbeh.numerics.normal import tail
from jaxbeh.numerics.slopes import Slopes, Values, on_support
from jaxbeh.race.wiener import sin_pi

# On either side of this time, the terms that are left out are under 1e-10 of the sum.
_SHORT = 0.08
_IMAGES = (1, 0), (-1, 0), (-1, 2), (1, 2), (1, -2)  # Each one's sign and shift.
_WAVES = range(1, 9)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_PLACES = (_NODES + 1) / 2
_SHAPES = _WEIGHTS[:, None] * np.sin(math.pi * np.outer(_PLACES, _WAVES))
_LEAST = 1e-30  # Rounding may leave nothing of terms that cancel.

# The log of a scale. Then, in its units, the mass and its slopes in each argument.
_Mass = tuple[Values, Values, Slopes]


def wiener_log_survival(
    rt: ArrayLike, v: ArrayLike, a: ArrayLike, z: ArrayLike, ndt: ArrayLike, sv: ArrayLike = 0.0
) -> Values:
    """Log probability of no response by `rt`. The parameters are those of `wiener_log_prob`."""
    rt, v, a, z, ndt, sv = as_floats(rt, v, a, z, ndt, sv)
    return _log_survival(*jnp.broadcast_arrays(rt - ndt, v, a, z, sv))


def _out_of_range(v: Values, a: Values, z: Values, sv: Values) -> Array:
    return (a <= 0) | (z <= 0) | (z >= 1) | (sv < 0) | jnp.isinf(v + a + sv)


def _survival(t: Values, v: Values, a: Values, z: Values, sv: Values) -> tuple[Values, Slopes]:
    per_a = shared(1 / a)
    time = t * per_a * per_a
    pull = v * a
    variance = (sv * a) ** 2
    is_short = time < _SHORT
    early = _by_images(jnp.where(is_short, time, _SHORT), pull, variance, z)
    late = _by_waves(jnp.where(is_short, _SHORT, time), pull, variance, z)
    log_scale = jnp.where(is_short, early[0], late[0])
    mass = jnp.where(is_short, early[1], late[1])
    is_lost = mass < _LEAST
    mass = jnp.where(is_lost, _LEAST, mass)

    def slopes() -> tuple[Values, ...]:
        per_mass = jnp.where(is_lost, 0, shared(1 / mass))
        both = zip(early[2](), late[2](), strict=True)
        in_time, in_pull, in_variance, in_z = (jnp.where(is_short, *x) * per_mass for x in both)
        in_a = (pull * in_pull + 2 * (variance * in_variance - time * in_time)) * per_a
        return in_time * per_a * per_a, a * in_pull, in_a, in_z, 2 * sv * a * a * in_variance

    log_survival = log_scale + log(mass)
    return jnp.where(log_survival > 0, 0, log_survival), slopes


def _by_images(time: Values, pull: Values, variance: Values, z: Values) -> _Mass:
    """Each image of the start is a normal density, whose mass between the bounds is exact."""
    widening = 1 + variance * time
    per_sd = shared(1 / jnp.sqrt(time * widening))
    images = []
    log_terms = []
    for sign, shift in _IMAGES:
        offset = shift + (sign - 1) * z
        centre = z + offset * widening + pull * time
        log_size = offset * (pull + offset * variance / 2)
        bounds = -centre * per_sd, (1 - centre) * per_sd  # In standard units.
        log_whole = jnp.where((bounds[0] < 0) & (bounds[1] >= 0), log_size, -jnp.inf)
        log_heights = [log_size - bound * bound / 2 for bound in bounds]
        images.append((sign, offset, bounds, log_whole, log_heights))
        log_terms += [log_whole, *log_heights]
    top = reduce(lambda x, y: jnp.where(x > y, x, y), log_terms)

    masses = []
    terms = []
    for sign, offset, bounds, log_whole, log_heights in images:
        heights = [shared(jnp.exp(x - top)) * (sign / math.sqrt(2 * math.pi)) for x in log_heights]
        beyond = list(map(_beyond, bounds, heights))
        mass = sign * shared(jnp.exp(log_whole - top)) + beyond[0] - beyond[1]
        masses.append(mass)
        terms.append((sign - 1, offset, mass, bounds, heights))

    def slopes() -> list[Values]:
        per_widening = shared(1 / widening)
        each = []
        for turn, offset, mass, (low, high), (at_low, at_high) in terms:
            in_centre = (at_low - at_high) * per_sd
            in_log_variance = (at_low * low - at_high * high) / 2
            drift = pull + offset * variance
            in_time = in_centre * drift + in_log_variance * (2 * widening - 1) * per_sd * per_sd
            in_pull = mass * offset + in_centre * time
            in_variance = (
                offset * (in_pull - mass * offset / 2) + in_log_variance * time * per_widening
            )
            in_z = mass * turn * drift + in_centre * (1 + turn * widening)
            each.append((in_time, in_pull, in_variance, in_z))
        return list(map(sum_of, zip(*each, strict=True)))

    return top, sum_of(masses), slopes


def _beyond(bound: Values, height: Values) -> Values:
    """The mass on the side of a bound that is away from the centre. Under it, that is negative."""
    mills = tail(jnp.where(bound < 0, -bound, bound)).M
    return height * jnp.where(bound < 0, -mills, mills)


def _by_waves(time: Values, pull: Values, variance: Values, z: Values) -> _Mass:
    """The sine series of the density, integrated between the bounds by Gauss-Legendre."""
    log_decay = -(math.pi**2) / 2 * time
    decay = shared(jnp.exp(log_decay))
    # Each sin(k π z) and cos(k π z), by Chebyshev's recurrence.
    sines = [jnp.zeros_like(z), sin_pi(jnp.where(z > 0.5, 1 - z, z))]
    cosines = [jnp.ones_like(z), sin_pi(0.5 - z)]
    for _ in _WAVES[1:]:
        for series in sines, cosines:
            series.append(2 * cosines[1] * series[-1] - series[-2])
    sizes = [decay ** (k * k - 1) for k in _WAVES]
    amplitudes = [size * sines[k] for k, size in zip(_WAVES, sizes, strict=True)]

    widening = 1 + variance * time
    per_widening = shared(1 / widening)
    distances = [place - z for place in _PLACES.tolist()]
    tilts = [d * (pull + variance * d / 2) * per_widening for d in distances]
    top = jnp.where(tilts[0] > tilts[-1], tilts[0], tilts[-1])
    factors = [shared(jnp.exp(tilt - top)) for tilt in tilts]
    integrals = [_dot(shape, factors) for shape in _SHAPES.T.tolist()]
    mass = _dot(amplitudes, integrals)

    def slopes() -> list[Values]:
        densities = [
            _dot(x, amplitudes) * y for x, y in zip(_SHAPES.tolist(), factors, strict=True)
        ]
        first = _dot(densities, distances)
        second = _dot(densities, [d * d for d in distances])
        tilt = pull * first + variance * second / 2
        in_widening = (
            (mass * pull * pull * time / 2 - tilt) * per_widening - mass / 2
        ) * per_widening
        fading = _dot([k * k * x for k, x in zip(_WAVES, amplitudes, strict=True)], integrals)
        turning = _dot([k * x * cosines[k] for k, x in zip(_WAVES, sizes, strict=True)], integrals)
        return [
            in_widening * variance - (math.pi**2 * fading + mass * pull * pull * per_widening) / 2,
            (first - mass * pull * time) * per_widening,
            in_widening * time + second * per_widening / 2,
            math.pi * turning - (mass * pull + variance * first) * per_widening,
        ]

    return log_decay - (pull * pull * time * per_widening + log(widening)) / 2 + top, mass, slopes


def _dot(weights: Iterable[Values | float], terms: Iterable[Values]) -> Values:
    return sum_of(map(operator.mul, weights, terms))


_log_survival = on_support(_survival, _out_of_range, at_start=0.0)
