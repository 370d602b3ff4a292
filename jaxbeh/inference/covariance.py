"""The covariance of people's true values, from a normal approximation to each one's likelihood.

A Gibbs sampler, under the prior of Huang and Wand (2013), Bayesian Analysis 8, 439-452. That makes
each correlation uniform, and each SD half of a t with a scale of 1.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbeh import programs
from jaxbeh.numerics import precision
from jaxbeh.numerics.fusion import in_one_pass
from jaxbeh.numerics.gaussian import condition

_FREEDOM = 2
_WARMUP = 1000
_DRAWS = 4000
_THINNING = 5


class Likelihoods(NamedTuple):
    """A person's log likelihood of the values `u` is `shift @ u - u @ precision @ u / 2`."""

    precision: Float[Any, "people q q"]
    shift: Float[Any, "people q"]


class _Noise(NamedTuple):
    """What one sweep needs, besides normal draws for the people."""

    wishart_root: Float[Any, "q q"]
    gamma: Float[Any, " q"]
    mean: Float[Any, " q"]


def covariances(
    likelihoods: Likelihoods, generator: np.random.Generator
) -> Float[np.ndarray, "draws q q"]:
    """Posterior draws. The values should have SDs of about 1."""
    people, q = likelihoods.shift.shape
    sweeps = _WARMUP + _THINNING * _DRAWS
    # Bartlett's decomposition of a Wishart matrix.
    diagonal = np.sqrt(generator.chisquare(_FREEDOM + q - 1 + people - np.arange(q), (sweeps, q)))
    root = np.tril(generator.normal(size=(sweeps, q, q)), -1) + diagonal[..., None] * np.eye(q)
    gamma = generator.gamma((_FREEDOM + q) / 2, size=(sweeps, q))
    noise = _Noise(root, gamma, generator.normal(size=(sweeps, q)))
    bits = generator.integers(2**32, size=2, dtype=np.uint32)
    with precision.scope():
        roots = precision.fetch(_sample(likelihoods, noise, bits))[_WARMUP::_THINNING]
    return roots @ roots.mT


@partial(programs.jit, one_core=True)
def _sample(likelihoods: Likelihoods, noise: _Noise, bits: Any) -> Float[Array, "sweeps q q"]:
    """A square root of the covariance after each sweep."""
    people, q = likelihoods.shift.shape
    by_entry = jnp.moveaxis(likelihoods.precision, 0, 2)

    def sweep(state: tuple[Array, ...], noise: _Noise) -> tuple[tuple[Array, ...], Array]:
        key, mean, root, rates = state
        key, subkey = jax.random.split(key)
        shift = likelihoods.shift.T - (by_entry * mean[:, None]).sum(1)
        normal = jax.random.normal(subkey, (q, people))
        effects, log_ratio = condition(root, by_entry, shift).at(normal)
        departures = jnp.stack(in_one_pass(*effects, log_ratio)[:-1])  # Ten times as fast.
        squares = (departures[:, None] * departures).sum(2) + jnp.diag(2 * _FREEDOM * rates)
        inverse_root = jnp.linalg.inv(noise.wishart_root)
        root = jnp.linalg.cholesky(squares) @ inverse_root.T
        precisions = (jnp.linalg.inv(root) ** 2).sum(0)
        rates = noise.gamma / (_FREEDOM * precisions + 1)
        mean += departures.mean(1) + root @ noise.mean / people**0.5
        return (key, mean, root, rates), root

    key = jax.random.wrap_key_data(bits, impl="threefry2x32")
    return jax.lax.scan(sweep, (key, jnp.zeros(q), jnp.eye(q), jnp.ones(q)), noise)[1]
