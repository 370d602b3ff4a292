"""The diffusion's density at its lower bound, averaged over a uniform range of starts.

Below, the bounds are 1 apart and `time` is in units of a². Averaged over its normal distribution,
the drift multiplies the driftless density of a start `w` by a constant and a `_Tilt`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxbeh.numerics.arrays import sum_of
from jaxbeh.numerics.fusion import shared
from jaxbeh.numerics.logarithm import log
from jaxbeh.numerics.normal import tail
from jaxbeh.numerics.polynomial import polynomial
from jaxbeh.numerics.slopes import Slopes, Values, on_support
from jaxbeh.race.wiener import sin_pi

# On either side of this time, the terms that are left out are under 1e-8 of the sum.
_SHORT = 0.3
_SHIFTS = (0, -2, 2, -4)  # Of the images of a start.
_NODES, _WEIGHTS = (x[5:].tolist() for x in np.polynomial.legendre.leggauss(10))  # One half.
_LEAST = 1e-30  # Rounding may leave nothing of terms that cancel.
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


class _Tilt(NamedTuple):
    slope: Values
    bend: Values

    def log_at(self, w: Values) -> Values:
        return w * (self.slope + self.bend * w)


class _Parts(NamedTuple):
    """What the slopes are made from, in the units of the mean of the tilted density."""

    times_start: Values  # Its mean when it is multiplied by `w`,
    times_square: Values  # and by `w²`.
    in_time: Values  # The slope of its mean, with the tilt held.
    at_near: Values  # Its values at the ends of the range.
    at_far: Values


# The log of a scale. Then, in its units, the mean and the parts.
_Mean = tuple[Values, Values, Callable[[], _Parts]]


def widest_range(z: Values) -> Values:
    """That which reaches the nearer bound."""
    return 2 * jnp.where(z < 0.5, z, 1 - z)


def out_of_range(v: Values, a: Values, z: Values, sv: Values, sz: Values) -> Array:
    room = widest_range(z)
    is_too_wide = sz > room + 2 * jnp.finfo(z.dtype).eps  # Mirroring `z` rounds it.
    return (a <= 0) | (room <= 0) | (sv < 0) | (sz < 0) | is_too_wide | jnp.isinf(v + a + sv)


def _lower(
    t: Values, v: Values, a: Values, z: Values, sv: Values, sz: Values
) -> tuple[Values, Slopes]:
    per_a = shared(1 / a)
    time = t * per_a * per_a
    per_root = shared(1 / jnp.sqrt(1 + sv * sv * t))
    per_widening = per_root * per_root
    tilt = _Tilt(-v * a * per_widening, (sv * a) ** 2 * per_widening / 2)

    # The ends of a narrower range would cancel, and its mean is no different.
    scale = jnp.where(4 * time < widest_range(z), 4 * time, widest_range(z))
    narrowest = jax.lax.stop_gradient(float(jnp.finfo(t.dtype).eps) ** (1 / 3) * scale)
    is_wide = sz > narrowest
    width = jnp.where(is_wide, sz, narrowest)
    per_width = shared(1 / width)

    is_short = time < _SHORT
    early = _by_images(jnp.where(is_short, time, _SHORT), per_root, tilt, z, width, per_width)
    late = _by_waves(jnp.where(is_short, _SHORT, time), tilt, z, width)
    log_scale = jnp.where(is_short, early[0], late[0])
    mean = jnp.where(is_short, early[1], late[1])
    is_lost = mean < _LEAST
    mean = jnp.where(is_lost, _LEAST, mean)

    def slopes() -> tuple[Values, ...]:
        per_mean = jnp.where(is_lost, 0, shared(1 / mean))
        both = zip(early[2](), late[2](), strict=True)
        parts = _Parts(*(jnp.where(is_short, *pair) * per_mean for pair in both))
        # Among the trials that end here: the mean of the distance covered, and of its square.
        start = a * parts.times_start
        square = a * a * parts.times_square
        drift_square = (v * v - sv * sv * (2 * v * start - sv * sv * square)) * per_widening**2
        excess_square = (square + v * t * (2 * start + v * t)) * per_widening**2
        in_tilt = (sv * sv * square - v * start) * per_widening
        return (
            parts.in_time * per_a * per_a - (drift_square + sv * sv * per_widening) / 2,
            -(start + v * t) * per_widening,
            (in_tilt - 2 * (1 + time * parts.in_time)) * per_a,
            (parts.at_far - parts.at_near) * per_width,
            sv * (excess_square - t * per_widening),
            jnp.where(is_wide, ((parts.at_far + parts.at_near) / 2 - 1) * per_width, 0),
        )

    log_constant = -v * v * t * per_widening / 2
    return log_scale + log_constant + log(mean * per_a * per_a * per_root), slopes


def _by_images(
    time: Values, per_root: Values, tilt: _Tilt, z: Values, width: Values, per_width: Values
) -> _Mean:
    """An image at `r = w + shift` is `r` times a normal curve in `w`, whose moments are exact."""
    per_root_time = shared(1 / jnp.sqrt(time))
    per_time = per_root_time * per_root_time
    per_sd = per_root_time * per_root
    sd = shared(1 / per_sd)
    near = z - width / 2
    far = z + width / 2

    def log_curve(w: Values, shift: int) -> Values:
        return tilt.log_at(w) - (w + shift) ** 2 * per_time / 2

    centres = [(tilt.slope - shift * per_time) * sd * sd for shift in _SHIFTS]
    highest = jnp.where(centres[0] < near, near, jnp.where(centres[0] > far, far, centres[0]))
    top = log_curve(highest, 0)  # No other image's curve is above the first.

    images = []
    for shift, centre in zip(_SHIFTS, centres, strict=True):
        heights = [shared(jnp.exp(log_curve(w, shift) - top)) for w in (near, far)]
        beyond = [_mills((w - centre) * per_sd) for w in (near, far)]
        is_inside = (near < centre) & (centre <= far)
        peak = shared(jnp.exp(jnp.where(is_inside, log_curve(centre, shift) - top, 0)))
        whole = jnp.where(is_inside, _ROOT_TWO_PI * peak, 0)
        area = sd * (whole + heights[0] * beyond[0] - heights[1] * beyond[1])
        first = (centre + shift) * area + sd * sd * (heights[0] - heights[1])
        images.append((shift, centre + shift, heights, area, first))
    unit = per_time * per_root_time / _ROOT_TWO_PI

    def parts() -> _Parts:
        each = []
        for shift, middle, heights, area, first in images:
            at_near = (near + shift) * heights[0]
            at_far = (far + shift) * heights[1]
            second = middle * first + sd * sd * (area + at_near - at_far)
            at_ends = (near + shift) * at_near - (far + shift) * at_far
            third = middle * second + sd * sd * (2 * first + at_ends)
            times_start = second - shift * first
            times_square = third - shift * (second + times_start)
            in_time = (third * per_time - 3 * first) * per_time / 2
            means = (x * per_width for x in (times_start, times_square, in_time))
            each.append((*means, at_near, at_far))
        return _Parts(*(unit * sum_of(terms) for terms in zip(*each, strict=True)))

    return top, unit * per_width * sum_of(image[-1] for image in images), parts


def _mills(x: Values) -> Values:
    """The normal tail that lies away from the centre, over the density. Under it, negative."""
    ratio = tail(jnp.where(x < 0, -x, x)).M
    return jnp.where(x < 0, -ratio, ratio)


def _by_waves(time: Values, tilt: _Tilt, z: Values, width: Values) -> _Mean:
    """Four terms of the sine series, averaged by Gauss-Legendre."""
    log_decay = -(math.pi**2) / 2 * time
    decay = shared(jnp.exp(log_decay))
    sizes = [k * decay ** (k * k - 1) for k in (2, 3, 4)]
    slope = tilt.slope + 2 * tilt.bend * z
    top = (jnp.where(slope < 0, -slope, slope) + tilt.bend * width / 2) * width / 2
    sine = sin_pi(jnp.where(z > 0.5, 1 - z, z))
    cosine = sin_pi(0.5 - z)

    def pair(node: float) -> list[tuple[Values, Values, Values]]:
        """On either side of `z`: the start, its tilted first sine, and twice its cosine."""
        step = node * width / 2
        along = sin_pi(0.5 - step)
        across = sin_pi(step)
        return [
            (
                z + side * step,
                shared(jnp.exp(step * (side * slope + tilt.bend * step) - top))
                * (sine * along + side * cosine * across),
                2 * (cosine * along - side * sine * across),
            )
            for side in (-1, 1)
        ]

    def series(turn: Values, second: Values, third: Values, fourth: Values) -> Values:
        """Over its first term, by Chebyshev's polynomials."""
        return math.pi * polynomial([1 - third, second - 2 * fourth, third, fourth], turn)

    points = [
        (w, weight / 2 * first, turn)
        for node, weight in zip(_NODES, _WEIGHTS, strict=True)
        for w, first, turn in pair(node)
    ]
    densities = [(w, first * series(turn, *sizes)) for w, first, turn in points]

    def parts() -> _Parts:
        fading = [k * k * size for k, size in enumerate(sizes, 2)]
        return _Parts(
            sum_of(w * density for w, density in densities),
            sum_of(w * w * density for w, density in densities),
            -(math.pi**2) / 2 * sum_of(first * series(turn, *fading) for _, first, turn in points),
            *(first * series(turn, *sizes) for _, first, turn in pair(1.0)),
        )

    return log_decay + tilt.log_at(z) + top, sum_of(density for _, density in densities), parts


log_lower = on_support(_lower, out_of_range, at_start=-math.inf)
