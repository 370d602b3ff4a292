"""A normal approximation to the posterior of a learner's states, by expectation propagation.

Normal stand-ins for the answers' likelihoods make the states a Gauss-Markov chain, which Kalman's
smoother solves. Arrays have a first axis of states, from `x_0`, and a last one of `n` values of the
parameters.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.special import ndtr

from jaxbeh.numerics.logarithm import log

_MATCHING_POINTS = 8
# After a long streak the state climbs by about 1 a step, and may then swing about its place.
_DAMPING = 0.8
_PATIENCE = 20
_TINY = 1e-300
_STILL = 0.06  # In SDs of a state.

State = TypeVar("State")
Moments = tuple[Array, Array]  # A mean and a variance.


class Tally(NamedTuple):
    """`correct` of `total` at each state, which is right with probability `S(offset + x)`."""

    correct: Float[Array, "states 1"]
    total: Float[Array, "states 1"]
    offset: Float[Array, "states 1"]
    # How many states the run would have in a program of its own. Further ones change nothing.
    states: int

    def log_prob(self, x: Float[Array, "..."]) -> Float[Array, "..."]:
        log_odds = self.offset + x
        return self.correct * log_odds - self.total * _softplus(log_odds)


def _softplus(x: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    # The curved part is under 0.7, so single precision loses only 1e-7 of it.
    return jnp.maximum(x, 0) + jnp.log(1 + jnp.exp(-jnp.abs(x).astype(jnp.float32)))


class Sites(NamedTuple):
    """Factors `exp(shift x - precision x² / 2)`."""

    precision: Float[Array, "states n"]
    shift: Float[Array, "states n"]

    def log_prob(self, x: Float[Array, "..."]) -> Float[Array, "..."]:
        return x * (self.shift - self.precision * x / 2)

    def times(self, other: "Sites") -> "Sites":
        return Sites(self.precision + other.precision, self.shift + other.shift)


class Pin(NamedTuple):
    """A factor `exp(-sharpness (x - place)² / 2)`, too sharp to keep its digits as `Sites`."""

    is_held: Float[Any, "states 1"]  # 1 for the state that it is on.
    sharpness: Float[Any, " n"]
    place: Float[Any, " n"]

    @property
    def precision(self) -> Float[Array, "states n"]:
        return self.is_held * self.sharpness

    @property
    def sites(self) -> Sites:
        """The same, but for a constant."""
        return Sites(self.precision, self.precision * self.place)


class StatePrior(NamedTuple):
    """`x_t = rho x_{t-1} + N(0, q)`, from `x_0 ~ N(start, start_variance)`."""

    rho: Float[Array, " #n"]
    q: Float[Array, " n"]
    start: Float[Array, " #n"]
    start_variance: Float[Array, " #n"]


class NormalChain(NamedTuple):
    """A Gauss-Markov chain: `x_t` is `x_{t+1} gain`, plus a constant and noise."""

    mean: Float[Array, "states n"]
    variance: Float[Array, "states n"]
    gain: Float[Array, "states n"]
    noise: Float[Array, "states n"]  # Its variance.
    log_mass: Float[Array, " n"]


def smooth(prior: StatePrior, sites: Sites, pin: Pin | None = None) -> NormalChain:
    """Kalman's filter and smoother.

    As in docs/learning-mathematics.md, `g` and `G` are a state's predicted mean and variance, and
    `f` and `F` its filtered ones.
    """
    rho, q, start, start_variance = (jnp.broadcast_to(x, sites.shift.shape[1:]) for x in prior)

    def filtered(g: Array, G: Array, site: Sites) -> tuple[Array, Array, Array]:
        shrinkage = 1 / (1 + G * site.precision)
        return (g + G * site.shift) * shrinkage, G * shrinkage, shrinkage

    def forward(predicted: Moments, site: Sites) -> tuple[Moments, Moments]:
        f, F, _ = filtered(*predicted, site)
        return (rho * f, rho * rho * F + q), predicted

    def backward(after: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        intercept, slope = step
        now = intercept + slope * after
        return now, now

    with_pin = sites.times(pin.sites) if pin else sites
    _, (g, G) = jax.lax.scan(forward, (start, start_variance), with_pin)
    f, F, shrinkage = filtered(g, G, sites)
    quadratic = sites.shift * (G * sites.shift + 2 * g) - sites.precision * g * g
    twice_log_mass = log(shrinkage) + shrinkage * quadratic
    if pin:
        shrinkage = 1 / (1 + F * pin.precision)
        gap = pin.place - f
        twice_log_mass += log(shrinkage) - shrinkage * pin.precision * gap * gap
        f = f + F * pin.precision * shrinkage * gap
        F = F * shrinkage
    is_last = (jnp.arange(len(f)) == len(f) - 1)[:, None]
    gain = jnp.where(is_last, 0, rho * F / (rho * rho * F + q))
    kept = jnp.where(is_last, 1, q / (rho * rho * F + q))
    noise = F * kept
    # The means and the variances go backwards in one loop.
    intercepts = jnp.stack([f * kept, noise], 1)
    slopes = jnp.stack([gain, gain * gain], 1)
    end = jnp.zeros_like(intercepts[0])
    _, moments = jax.lax.scan(backward, end, (intercepts, slopes), reverse=True)
    return NormalChain(moments[:, 0], moments[:, 1], gain, noise, twice_log_mass.sum(0) / 2)


def p_higher(
    mean: Float[Any, " states"],
    variance: Float[Any, " states"],
    gain: Float[Any, " _"],
    chosen: Int[np.ndarray, " some"],
) -> Float[np.ndarray, "some some"]:
    """The probability that each column's state of one chain exceeds each earlier row's."""
    log_gain = np.append(0, np.cumsum(np.log(np.maximum(gain, _TINY))))[chosen]
    mean = mean[chosen]
    variance = variance[chosen]
    covariance = np.exp(np.minimum(log_gain - log_gain[:, None], 700)) * variance
    variance_of_difference = np.maximum(variance + variance[:, None] - 2 * covariance, _TINY)
    return ndtr((mean - mean[:, None]) / np.sqrt(variance_of_difference))


def first_sites(answers: Tally, n: int) -> Sites:
    """From each trial's own answers alone, in NumPy."""
    accuracy = (answers.correct + 0.5) / (answers.total + 1)
    precision = (answers.total * accuracy * (1 - accuracy)).repeat(n, axis=1)
    return Sites(precision, precision * (np.log(accuracy / (1 - accuracy)) - answers.offset))


def likelihood_ratios(
    answers: Tally,
    sites: Sites,
    mean: Float[Array, "*states n"],
    sd: Float[Array, "*states n"],
    points: Float[np.ndarray, " points"],
) -> tuple[Float[Array, "*states points n"], Float[Array, "*states n"]]:
    """Each true likelihood over its stand-in, at `mean + sd point`.

    They are relative to the ratio at the mean, whose logarithm comes second. That leaves only small
    terms, and so single precision, at a third of the time, keeps the seven digits that they need.
    """
    log_odds = answers.offset + mean
    slope = answers.correct - sites.shift + sites.precision * mean
    terms = log_odds, _softplus(log_odds), answers.total, slope, sites.precision, sd
    log_odds, at_mean, total, slope, precision, sd = (
        x.astype(jnp.float32)[..., None, :] for x in terms
    )
    gap = sd * points.astype(np.float32)[:, None]
    exponent = gap * (slope + precision * gap / 2) - total * (_softplus(log_odds + gap) - at_mean)
    return jnp.exp(jnp.clip(exponent, -80, 50)), answers.log_prob(mean) - sites.log_prob(mean)


def match(
    answers: Tally,
    sites: Sites,
    mean: Float[Array, "states n"],
    variance: Float[Array, "states n"],
    step: Int[Array, ""] | int,
) -> tuple[Sites, Float[Array, " n"]]:
    """Step number `step` of expectation propagation, and the log mass that the answers add."""
    points, weights, _ = hermite_basis(_MATCHING_POINTS)
    sd = jnp.sqrt(variance)
    # XLA would not vectorise a loop over a few values of the parameters.
    given = answers, sites, mean, sd
    end_to_end: tuple[Tally, Sites, Array, Array] = jax.tree.map(
        lambda x: jnp.broadcast_to(x, mean.shape).ravel(), given
    )
    ratios, at_mean = likelihood_ratios(*end_to_end, points)
    powers = (weights * points ** np.arange(3)[:, None]).astype(np.float32)
    moments = (powers @ ratios).astype(mean.dtype).reshape(3, *mean.shape)
    # The mean and variance with the true likelihood in place of its stand-in, in the old SDs.
    tilted_mean = moments[1] / moments[0]
    tilted_variance = jnp.clip(moments[2] / moments[0] - tilted_mean * tilted_mean, 0.25, 4)
    more_precision = jnp.maximum((1 / tilted_variance - 1) / variance, -sites.precision)
    more_shift = more_precision * (mean + sd * tilted_mean) + tilted_mean / sd
    damping = jnp.where(answers.total > 0, _DAMPING / (1 + step // _patience(answers.states)), 0)
    improved = sites.times(Sites(damping * more_precision, damping * more_shift))
    return improved, (at_mean.reshape(mean.shape) + log(moments[0])).sum(0)


def _patience(states: int) -> Float[Array, ""]:
    """Steps before the damping grows."""
    return _PATIENCE + jnp.floor(jnp.sqrt(states + 0.5))


def settle(
    improve: Callable[[Array, State], tuple[State, Array]], start: State, states: int
) -> State:
    """Repeat `improve(step, state)` until the movement that it also returns is slight."""

    def is_moving(loop: tuple[Array, State, Array]) -> Array:
        step, _, moved = loop
        return (moved > _STILL) & (step < 4 * _patience(states))

    def advance(loop: tuple[Array, State, Array]) -> tuple[Array, State, Array]:
        step, state, _ = loop
        return step + 1, *improve(step, state)

    first = jnp.zeros((), int), start, jnp.array(jnp.inf, float)
    return jax.lax.while_loop(is_moving, advance, first)[1]


def movement(old: Array, new: Array, variance: Array) -> Float[Array, " n"]:
    """The largest change in any state's mean, in SDs."""
    return jnp.nan_to_num(jnp.abs(new - old) / jnp.sqrt(variance)).max(0)


def matched(
    prior: StatePrior, exact: Sites, answers: Tally, sites: Sites, mean: Array, variance: Array
) -> tuple[Sites, Array, Array]:
    """The `sites` at which expectation propagation settles, and the chain's mean and variance.

    The `exact` factors are those that are truly normal, such as the times'.
    """
    # In a long run, a small step may be the start of a long climb.
    slack = jnp.where(answers.states <= 101, 2, 0.5)

    def improve(
        step: Array, old: tuple[Sites, Array, Array]
    ) -> tuple[tuple[Sites, Array, Array], Array]:
        old_sites, old_mean, old_variance = old
        sites, _ = match(answers, old_sites, old_mean, old_variance, step)
        states = smooth(prior, sites.times(exact))
        moved = movement(old_mean, states.mean, states.variance).max()
        return (sites, states.mean, states.variance), moved / slack

    return settle(improve, (sites, mean, variance), answers.states)


@functools.cache
def hermite_basis(
    size: int,
) -> tuple[Float[np.ndarray, " size"], Float[np.ndarray, " size"], Float[np.ndarray, "size size"]]:
    """Gauss-Hermite points and weights, and each orthonormal polynomial at each point."""
    points, weights = np.polynomial.hermite_e.hermegauss(size)
    norms = np.sqrt([float(math.factorial(k)) for k in range(size)])
    polynomials = np.polynomial.hermite_e.hermevander(points, size - 1) / norms
    return points, weights / weights.sum(), polynomials.T
