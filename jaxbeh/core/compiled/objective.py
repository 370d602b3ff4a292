"""What a search or a sampler evaluates: a log density over the chunks of a group of trials."""

from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxbeh.core.compiled.packing import Packing
from jaxbeh.design.priors import Prior, log_prior
from jaxbeh.numerics import precision


class Objective(eqx.Module):
    """`log_prob(theta, chunk)` scores each trial of one chunk. `chunks` stacks them all."""

    log_prob: Callable[[Float[Array, " theta"], Any], Float[Array, " length"]] = eqx.field(
        static=True
    )
    chunks: Any
    real: Bool[Array, "chunks length"]
    priors: tuple[Prior, ...]

    def value_and_grad(
        self, theta: Float[Array, " theta"], span: Int[Array, " 2"]
    ) -> tuple[Float[Array, ""], Float[Array, " theta"]]:
        """The log likelihood of the chunks in `span` plus the log prior, and its gradient."""

        def add_chunk(i: Int[Array, ""], total: Any) -> Any:
            def log_likelihood(theta: Float[Array, " theta"]) -> Float[Array, ""]:
                return jnp.where(self.real[i], self.log_prob(theta, self.chunk(i)), 0).sum()

            return jax.tree.map(jnp.add, total, jax.value_and_grad(log_likelihood)(theta))

        start = jax.value_and_grad(log_prior)(theta, self.priors)
        return jax.lax.fori_loop(span[0], span[1], add_chunk, start)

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
    value, gradient = objective.value_and_grad(theta, span)
    return value, gradient @ tangents[2]


def per_trial(
    function: Callable[[Float[Array, " theta"], Any], Any],
    objective: Objective,
    packing: Packing,
    theta: Float[np.ndarray, "groups theta"],
) -> Any:
    """Evaluate `function(theta, chunk)` at each group's `theta`, in the trials' own order."""
    group = np.searchsorted(packing.spans[:, 1], np.arange(len(packing.trials)), side="right")
    packed = _map_chunks(function, theta[np.minimum(group, len(theta) - 1)], objective.chunks)

    def unpack(values: Array) -> Float[np.ndarray, " trials"]:
        result = np.empty(packing.real.sum())
        result[packing.trials[packing.real]] = np.asarray(values)[packing.real]
        return result

    return jax.tree.map(unpack, packed)


def per_draw(
    objective: Objective, packing: Packing, theta: Float[np.ndarray, "groups draws theta"]
) -> Iterator[tuple[Int[np.ndarray, " some"], Float[np.ndarray, "some draws"]]]:
    """Chunk by chunk: some trials, and the log likelihood of each at each draw of its group."""
    for own, span in zip(theta, packing.spans, strict=True):
        for i in range(*span):
            with precision.scope():
                values = np.asarray(_map_draws(objective, np.int64(i), own))
            yield packing.trials[i][packing.real[i]], values.T[packing.real[i]]


@jax.jit
def _map_draws(objective: Objective, i: Int[Any, ""], theta: Float[Any, "draws theta"]) -> Array:
    return jax.lax.map(lambda one: objective.log_prob(one, objective.chunk(i)), theta)


@eqx.filter_jit
def _map_chunks(function: Callable[..., Any], theta: Any, chunks: Any) -> Any:
    return jax.lax.map(lambda pair: function(*pair), (theta, chunks))
