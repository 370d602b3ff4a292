"""A rule for the mean of a diffusion's density over a uniform non-decision time."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbeh.numerics.logarithm import log
from jaxbeh.numerics.slopes import Values

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_DEPTH = 16  # How far the log density falls before it is left out.
_EARLIEST = 1e-14  # As a share of the latest decision time.
_SETTLED = 0.3  # In units of a². From then on, the density falls at least as its first sine does.
_MARGIN = 0.1
_NOTHING = -1e30

AtNodes = Float[Array, "nodes *batch"]


class Rule(NamedTuple):
    times: AtNodes
    weights: AtNodes


class Passage(NamedTuple):
    """To the lower bound, from starts that are between `near` and `far` above it.

    From a start `d`, the density goes as `exp(-d² / 2t - (v - sv² d)² t / 2(1 + sv² t))`.
    """

    near: Values
    far: Values
    v: Values
    a: Values
    sv: Values

    def onset(self, latest: Values) -> Values:
        """The time before which the density is negligible, beside its greatest up to `latest`."""
        speed = jnp.abs(self.v) + self.sv
        shortfall = jnp.maximum(self.near - speed * latest, 0)
        score = jnp.sqrt(shortfall**2 / latest + 2 * _DEPTH)
        root = 2 * self.near / (score + jnp.sqrt(score**2 + 4 * speed * self.near))
        just_before = 1 - 100 * jnp.finfo(latest.dtype).eps
        return jnp.clip(root**2, _EARLIEST * latest, just_before * latest)

    def duration(self, earliest: Values) -> Values:
        """How long after `earliest` it becomes negligible, beside its greatest since then."""
        variance = self.sv**2
        speed = self.v - jnp.clip(self.v, variance * self.near, variance * self.far)
        busiest = earliest + self.far / (jnp.abs(speed) + 1 / self.a)
        squares = self.far**2 / busiest + speed**2 * busiest / (1 + variance * busiest)
        per_end = jnp.maximum(speed**2 / (squares + 2 * _DEPTH) - variance, 0)
        by_drift = per_end / jnp.maximum(1 - per_end * earliest, 1e-6)
        by_bounds = 1 / (self.a**2 * (_SETTLED + 2 * _DEPTH / math.pi**2))
        return 1 / jnp.hypot(by_drift, by_bounds)


def over_range(latest: Values, st: Values, passage: Passage) -> Rule:
    """For decision times from `latest - st` to `latest`, which is positive.

    Gauss-Legendre nodes cover those that matter. They are spread in the eighth root of the time,
    which follows the density's rise.
    """
    onset = passage.onset(latest)
    before_onset = onset - (latest - st)
    is_cut = before_onset > 0
    margin = _MARGIN * onset * (1 - onset / latest)
    earliest = jnp.where(is_cut, onset - _eased(before_onset, margin), latest - st)
    width = jnp.where(is_cut, latest - earliest, st)

    duration = passage.duration(earliest)
    is_over = width > duration
    width = jnp.where(is_over, duration + _eased(width - duration, _MARGIN * duration), width)
    share = jnp.where(is_cut | is_over, width / jnp.where(is_cut | is_over, st, 1), 1)

    # The difference of two eighth roots, over that of the times, is 1 over a product of sums.
    low = earliest
    high = earliest + width
    for _ in range(3):
        low = jnp.sqrt(low)
        high = jnp.sqrt(high)
        share /= low + high
    shape = -1, *[1] * latest.ndim
    places = jnp.asarray((_NODES + 1) / 2, latest.dtype).reshape(shape)
    weights = jnp.asarray(_WEIGHTS / 2, latest.dtype).reshape(shape)
    roots = low + (high - low) * places
    return Rule(roots**8, 8 * roots**7 * weights * share)


def _eased(excess: Values, margin: Values) -> Values:
    """A positive excess, brought smoothly to a halt. A kink would trap a search for a maximum."""
    return margin * excess / jnp.where(excess > 0, margin + excess, 1)


def log_sum(weights: AtNodes, log_terms: AtNodes) -> Values:
    """Over the nodes. It is minus infinity, with a finite gradient, if every term is."""
    top = jax.lax.stop_gradient(log_terms.max(0))
    is_possible = ~(top <= _NOTHING)
    total = (weights * jnp.exp(log_terms - jnp.where(is_possible, top, 0))).sum(0)
    return jnp.where(is_possible, top + log(jnp.where(is_possible, total, 1)), -jnp.inf)
