"""The exact posterior of a learner's states, on a grid that follows it from trial to trial.

The mean and SD of the normal approximation in `chain` place each trial's grid, at Gauss-Hermite
points. Forward-backward on those points then puts the true likelihoods back. Between trials a
function's Hermite coefficients only shrink, by powers of the chain's correlation (Mehler's
formula), so the step is right however small the state's noise is beside the grid's spacing.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbeh.learning.chain import (
    Pin,
    Sites,
    StatePrior,
    Tally,
    hermite_basis,
    likelihood_ratios,
    smooth,
)
from jaxbeh.numerics.logarithm import log
from jaxbeh.numerics.normal import tail

_POINTS = 20
_TERMS = 12
_WIDER = 0.6  # The stand-ins' share of their precision, so that the grid reaches a heavy tail.


class Marginals(NamedTuple):
    """Each state's density: a normal one times a series of Hermite polynomials."""

    mean: Float[Array, "states n"]
    sd: Float[Array, "states n"]
    series: Float[Array, "states terms n"]

    def at(self, x: Float[Array, "*more #states #n"]) -> tuple[Array, Array]:
        """The distribution function and the density."""
        z = jnp.clip((x - self.mean) / self.sd, -9, 9)
        previous, polynomial = 0.0, 1.0
        integral = 0.0
        density = 1.0
        for k in range(1, _TERMS):
            integral += self.series[:, k] * polynomial / math.sqrt(k)
            following = (z * polynomial - math.sqrt(k - 1) * previous) / math.sqrt(k)
            previous, polynomial = polynomial, following
            density += self.series[:, k] * polynomial
        normal = jnp.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        beyond = normal * tail(jnp.abs(z)).M
        below = jnp.where(z > 0, 1 - beyond, beyond)
        return below - normal * integral, normal * density / self.sd


def forward_backward(
    prior: StatePrior,
    exact: Sites,
    answers: Tally,
    sites: Sites,
    near: Float[Array, "states n"],
    pin: Pin,
) -> tuple[Marginals, Float[Array, " n"], Float[Array, " n"]]:
    """The posterior under the `exact` normal factors and the `answers`, and the log of its mass.

    `sites` stand in for the answers, and `near` is about the posterior mean. Last comes the size of
    the largest term in any series.
    """
    sites = Sites(_WIDER * sites.precision, sites.shift - (1 - _WIDER) * sites.precision * near)
    normal = smooth(prior, exact.times(sites), pin)
    sd = jnp.sqrt(normal.variance)
    correlation = normal.gain * jnp.roll(sd, -1, 0) / sd  # With the next state.
    log_correlation = log(jnp.maximum(correlation, 1e-30)).astype(jnp.float32)

    points, weights, polynomials = hermite_basis(_POINTS)
    ratios, at_mean = likelihood_ratios(answers, sites, normal.mean, sd, points)
    to_series = (polynomials * np.sqrt(weights)).astype(np.float32)  # It is orthogonal.
    orders = np.arange(_POINTS, dtype=np.float32)[:, None]

    def to_neighbour(masses: Array, log_correlation: Array) -> tuple[Array, Array]:
        """Their share on the next grid, and their total."""
        series = to_series @ masses
        shrunk = series * jnp.exp(jnp.maximum(log_correlation * orders, -40)) * (1 / series[0])
        return to_series.T @ shrunk, series[0]

    def forward(before: Array, step: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        ratio, log_correlation = step
        masses = before * ratio
        after, total = to_neighbour(masses, log_correlation)
        return after, (masses, total)

    def backward(later: tuple[Array, Array], step: tuple[Array, ...]) -> tuple[Any, Array]:
        after, largest = later
        masses, ratio, log_correlation = step
        before, _ = to_neighbour(after * ratio, log_correlation)
        series = polynomials[:_TERMS].astype(np.float32) @ (masses * after)
        series *= 1 / series[0]
        return (before, jnp.maximum(largest, jnp.abs(series))), series

    flat = jnp.broadcast_to(to_series[0][:, None], ratios.shape[1:])
    _, (masses, totals) = jax.lax.scan(forward, flat, (ratios, log_correlation))
    steps = masses, ratios, jnp.roll(log_correlation, 1, 0)
    (_, largest), series = jax.lax.scan(backward, (flat, 0 * flat[:_TERMS]), steps, reverse=True)
    log_mass = normal.log_mass + (at_mean + log(totals.astype(sd.dtype))).sum(0)
    return Marginals(normal.mean, sd, series), log_mass, largest.max(0)
