"""The likelihoods of signal detection.

Evidence is `N(-d/2, 1)` on a noise trial and `N(d/2, σs²)` on a signal trial, and the answer is
yes when it exceeds `c` (Lages 2024).
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbeh.numerics.arrays import as_floats
from jaxbeh.numerics.normal import log_between, log_tails

FAR = 1e6  # Stands for the infinite thresholds at the ends of a rating scale.
LEAST_SD = 1e-9  # Stands for a `sigma_s` that a user's link has let fall below 0.


def log_prob(
    hits: ArrayLike,
    n_signal: ArrayLike,
    false_alarms: ArrayLike,
    n_noise: ArrayLike,
    d: ArrayLike,
    c: ArrayLike,
    sigma_s: ArrayLike = 1.0,
) -> Float[Array, "*batch"]:
    """The log probability of a person's counts, with the binomial coefficients.

    `hits ~ Binomial(n_signal, Φ((d/2 - c) / σs))`, `false_alarms ~ Binomial(n_noise, Φ(-d/2 - c))`.
    `d` and `c` are in SDs of the noise. Impossible counts, or `sigma_s <= 0`, give minus infinity.
    """
    hits, n_signal, false_alarms, n_noise, d, c, sigma_s = as_floats(
        hits, n_signal, false_alarms, n_noise, d, c, sigma_s
    )
    outside = sigma_s <= 0
    total = jnp.zeros((), d.dtype)
    z_hit = (d / 2 - c) / jnp.where(outside, 1, sigma_s)
    for yes, n, z in (hits, n_signal, z_hit), (false_alarms, n_noise, -d / 2 - c):
        impossible = (yes < 0) | (yes > n) | (yes % 1 > 0) | (n % 1 > 0)
        no = jnp.where(impossible, 0, n - yes)
        yes = jnp.where(impossible, 0, yes)
        ways = gammaln(yes + no + 1) - gammaln(yes + 1) - gammaln(no + 1)
        outside = outside | impossible
        total = total + ways + answers_log_prob(yes, no, z)
    return jnp.where(outside, -jnp.inf, total)


def rating_log_prob(
    rating: ArrayLike,
    signal: ArrayLike,
    d: ArrayLike,
    thresholds: Float[ArrayLike, "*batch thresholds"],
    sigma_s: ArrayLike = 1.0,
) -> Float[Array, "*batch"]:
    """The log probability of one trial's rating, counted from 0, by an ordered probit.

    The rating is the number of `thresholds` that the evidence exceeds. `signal` is true on a signal
    trial. A rating off the scale or between thresholds out of order, or `sigma_s <= 0`, gives minus
    infinity.
    """
    d, thresholds, sigma_s = as_floats(d, thresholds, sigma_s)
    rating = jnp.asarray(rating)
    signal = jnp.asarray(signal)
    top = thresholds.shape[-1]
    lower, upper = (
        jnp.where(end, far, jnp.where(jnp.arange(top) == place[..., None], thresholds, 0).sum(-1))
        for end, far, place in [(rating == 0, -FAR, rating - 1), (rating == top, FAR, rating)]
    )
    outside = (rating < 0) | (rating > top) | (lower >= upper) | (sigma_s <= 0)
    mean = jnp.where(signal, d, -d) / 2
    sd = jnp.where((signal != 0) & ~outside, sigma_s, 1)
    lower = jnp.where(outside, 0, lower - mean)
    upper = jnp.where(outside, 1, upper - mean)
    return jnp.where(outside, -jnp.inf, log_between(lower / sd, upper / sd))


def answers_log_prob(
    yes: Float[Array, "*batch"], no: Float[Array, "*batch"], z: Float[Array, "*batch"]
) -> Float[Array, "*batch"]:
    """The log probability of answers in a given order, when each is yes with probability Φ(z)."""
    log_yes, log_no = log_tails(z)
    return yes * log_yes + no * log_no


def answer_log_prob(
    yes: Array, signal: Array, d: Array, c: Array, sigma_s: Array
) -> Float[Array, "*batch"]:
    """Of one trial's yes or no."""
    return answers_log_prob(yes, 1 - yes, _z(signal, d, c, sigma_s))


def answer_sample(
    key: PRNGKeyArray, signal: Array, d: Array, c: Array, sigma_s: Array
) -> dict[str, Int[Array, "*batch"]]:
    z = _z(signal, d, c, sigma_s)
    return {"yes": (jax.random.normal(key, z.shape) < z).astype(int)}


def _z(signal: Array, d: Array, c: Array, sigma_s: Array) -> Float[Array, "*batch"]:
    return ((signal - 0.5) * d - c) / jnp.where(signal, sigma_s, 1)


def threshold_weights(categories: int) -> Float[np.ndarray, "thresholds widths"]:
    """What each width adds to each threshold, where `c` is the middle threshold or between two."""
    steps = np.tri(categories - 1, categories - 2, -1)
    return steps - (steps[(categories - 2) // 2] + steps[(categories - 1) // 2]) / 2
