"""What a search or a sampler evaluates: a log density over the chunks of a group of trials."""

from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Shaped

from jaxbeh import programs
from jaxbeh.core.compiled.packing import Packing
from jaxbeh.core.compiled.weak_prior import WeakPrior
from jaxbeh.design.penalties import Penalty, log_prior
from jaxbeh.numerics import devices
from jaxbeh.numerics.logarithm import log_add_exp


def weighted(weights: Shaped[Array, "*places"], log_prob: Float[Array, "*places"]) -> Array:
    """Padding adds nothing, even if it is impossible."""
    return jnp.where(weights != 0, weights * log_prob, 0)


class Objective(eqx.Module):
    """A log likelihood with no group effects, plus any priors.

    `log_prob(theta, chunk)` scores each trial of one chunk. `chunks` stacks them all. `weights`
    says how many trials each place stands for, and is 0 or false where they are padded.
    """

    log_prob: Callable[[Float[Array, " theta"], Any], Float[Array, " length"]] = eqx.field(
        static=True
    )
    chunks: Any
    weights: Shaped[Array, "chunks length"]
    priors: tuple[Penalty, ...]
    weak_prior: WeakPrior | None = None  # Stacked like the chunks.

    def value_and_grad(
        self, theta: Float[Array, " theta"], span: Int[Array, " 2"]
    ) -> tuple[Float[Array, ""], Float[Array, " theta"]]:
        """The log likelihood of the chunks in `span` plus the log prior, and its gradient."""

        def add_chunk(i: Int[Array, ""], total: tuple[Array, Array]) -> tuple[Array, Array]:
            def log_likelihood(theta: Float[Array, " theta"]) -> Float[Array, ""]:
                return weighted(self.weights[i], self.log_prob(theta, self.chunk(i))).sum()

            return jax.tree.map(jnp.add, total, jax.value_and_grad(log_likelihood)(theta))

        of_prior = jax.value_and_grad(self._log_prior)(theta, span[0])
        return jax.lax.fori_loop(span[0], span[1], add_chunk, of_prior)

    def _log_prior(self, theta: Float[Array, " theta"], chunk: Int[Array, ""]) -> Float[Array, ""]:
        stated = log_prior(theta, self.priors)
        if self.weak_prior is None:
            return stated
        return stated + jax.tree.map(lambda x: x[chunk], self.weak_prior).log_prob(theta)

    def chunk(self, i: Int[Array, ""]) -> Any:
        return jax.tree.map(lambda x: x[i], self.chunks)


@jax.custom_jvp
def log_density(
    objective: Objective, span: Int[Array, " 2"], theta: Float[Array, " theta"]
) -> Array:
    """`Objective.value_and_grad` as a function that JAX can differentiate in `theta`."""
    return objective.value_and_grad(theta, span)[0]


@log_density.defjvp
def _log_density_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    objective, span, theta = primals
    _, _, theta_tangent = tangents
    value, gradient = objective.value_and_grad(theta, span)
    return value, gradient @ theta_tangent


def log_likelihood_of(
    objective: Objective, span: Int[Array, " 2"], theta: Float[Array, " theta"]
) -> Float[Array, ""]:
    """Of the chunks in `span`, with no prior and no gradient."""

    def add_chunk(i: Int[Array, ""], total: Float[Array, ""]) -> Float[Array, ""]:
        log_prob = jax.lax.optimization_barrier(objective.log_prob(theta, objective.chunk(i)))
        return total + weighted(objective.weights[i], log_prob).sum()

    return jax.lax.fori_loop(span[0], span[1], add_chunk, jnp.zeros((), theta.dtype))


def per_trial(
    function: Callable[[Float[Array, " theta"], Any], Float[Array, "2 length"]],
    objective: Objective,
    packing: Packing,
    theta: Float[np.ndarray, "groups theta"],
) -> Float[np.ndarray, "2 trials"]:
    """`function(theta, chunk)` at each group's `theta`, in the trials' own order."""
    parts, _ = _map_chunks(function, theta[packing.groups], objective)
    trials = packing.trials[packing.real]
    values = np.empty((2, len(trials)))
    for of_trials, packed in zip(values, np.asarray(parts).swapaxes(0, 1), strict=True):
        of_trials[trials] = packed[packing.real]
    return values


def per_group(
    function: Callable[[Float[Array, " theta"], Any], Float[Array, "2 length"]],
    objective: Objective,
    packing: Packing,
    theta: Float[np.ndarray, "groups theta"],
) -> Float[np.ndarray, " groups"]:
    """Each group's log likelihood, where `function` gives the two parts of each trial's."""
    groups = packing.groups
    _, sums = _map_chunks(function, theta[groups], objective)
    return np.bincount(groups, np.asarray(sums), len(theta))


@partial(programs.jit, one_core=True)
def _map_chunks(
    function: Callable[..., Array], theta: Float[Any, "chunks theta"], objective: Objective
) -> tuple[Float[Array, "chunks 2 length"], Float[Array, " chunks"]]:
    """The parts and their sums, so that one program serves for both."""

    def of_chunk(item: tuple[Array, Any, Array]) -> tuple[Array, Array]:
        theta, chunk, weights = item
        parts = jax.lax.optimization_barrier(function(theta, chunk))
        total = jnp.where(parts[1] == -jnp.inf, parts[0], log_add_exp(parts[0], parts[1]))
        return parts, weighted(weights, total).sum()

    items = theta, objective.chunks, objective.weights
    return devices.mapped(of_chunk, items, trials=objective.weights.shape[1])


@partial(programs.jit, one_core=True)
def per_draw(
    function: Callable[..., Array],
    objective: Objective,
    chunk: Int[Any, ""],
    theta: Float[Any, "draws theta"],
) -> Array:
    """`function(theta, chunk)` on one chunk, at each draw."""
    length = objective.weights.shape[1]
    return devices.mapped(lambda one: function(one, objective.chunk(chunk)), theta, trials=length)
