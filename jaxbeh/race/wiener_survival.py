"""The probability that the Wiener diffusion has reached neither bound.

It is the mass of the evidence that is still between them. Below, the bounds are 1 apart, `time` is
in units of a², and the drift is `N(pull, spread²)`. With a drift, the density of the evidence is
that with none times `exp(drift d - drift² time / 2)`, where `d` is the distance from the start. The
mean of that factor over the drifts is normal in `d`.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxbeh.numerics.arrays import as_floats
from jaxbeh.numerics.logarithm import log
from jaxbeh.numerics.normal import tail
from jaxbeh.numerics.slopes import Values

# On either side of this time, the terms that are left out are under 1e-10 of the sum.
_SHORT = 0.08
_WAVES = np.arange(1, 9)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)


def wiener_log_survival(
    rt: ArrayLike, v: ArrayLike, a: ArrayLike, z: ArrayLike, ndt: ArrayLike, sv: ArrayLike = 0.0
) -> Values:
    """Log probability of no response by `rt`. The parameters are those of `wiener_log_prob`."""
    rt, v, a, z, ndt, sv = jnp.broadcast_arrays(*as_floats(rt, v, a, z, ndt, sv))
    has_begun = rt > ndt
    time = jnp.where(has_begun, rt - ndt, 1) / (a * a)
    is_short = time < _SHORT
    pull = v * a
    variance = (sv * a) ** 2
    early = _by_images(jnp.where(is_short, time, _SHORT), pull, variance, z)
    late = _by_waves(jnp.where(is_short, _SHORT, time), pull, variance, z)
    return jnp.where(has_begun, jnp.minimum(jnp.where(is_short, early, late), 0), 0)


def _by_images(time: Values, pull: Values, variance: Values, z: Values) -> Values:
    """Each image of the start is a normal density, whose mass between the bounds is exact."""
    signs = _along_first([1, -1, -1, 1, 1], z)
    offsets = _along_first([0, 0, 2, 2, -2], z) + (signs - 1) * z
    widening = 1 + variance * time
    centres = z + offsets * widening + pull * time
    log_sizes = offsets * (pull + offsets * variance / 2)
    # Each bound in standard units, and the mass beyond it on the side away from the centre.
    bounds = jnp.stack([-centres, 1 - centres]) / jnp.sqrt(time * widening)
    sides = jnp.where(bounds < 0, -1, 1)
    log_heights = log_sizes - bounds * bounds / 2
    log_whole = jnp.where(sides[0] != sides[1], log_sizes, -jnp.inf)
    top = jax.lax.stop_gradient(jnp.maximum(log_heights.max((0, 1)), log_whole.max(0)))
    beyond = sides * jnp.exp(log_heights - top) * tail(sides * bounds).M / math.sqrt(2 * math.pi)
    masses = jnp.exp(log_whole - top) + beyond[0] - beyond[1]
    return top + _log_of_sum(signs * masses)


def _by_waves(time: Values, pull: Values, variance: Values, z: Values) -> Values:
    """The sine series of the density, integrated between the bounds by Gauss-Legendre."""
    places = (_NODES + 1) / 2
    waves = _along_first(_WAVES, z)
    decay = -(math.pi**2) / 2 * time
    amplitudes = jnp.sin(math.pi * waves * z) * jnp.exp((waves * waves - 1) * decay)
    shapes = _WEIGHTS[:, None] * np.sin(math.pi * np.outer(places, _WAVES))
    with_no_drift = jnp.tensordot(jnp.asarray(shapes, z.dtype), amplitudes, 1, precision="highest")
    widening = 1 + variance * time
    distances = _along_first(places, z) - z
    tilts = distances * (pull + variance * distances / 2) / widening
    top = jax.lax.stop_gradient(tilts.max(0))
    log_scale = decay - (pull * pull * time / widening + log(widening)) / 2
    return log_scale + top + _log_of_sum(with_no_drift * jnp.exp(tilts - top))


def _along_first(values: ArrayLike | list[int], like: Values) -> Array:
    return jnp.asarray(values, like.dtype).reshape(-1, *[1] * like.ndim)


def _log_of_sum(terms: Array) -> Values:
    """Rounding may leave nothing of terms that cancel."""
    return log(jnp.maximum(terms.sum(0), 1e-30))
