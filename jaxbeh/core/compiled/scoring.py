"""The log likelihood of any layout, as a function of `theta` and of any group effects."""

from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int, Shaped

from jaxbeh.core.compiled.hierarchy import Hierarchy, LayerEffects
from jaxbeh.core.compiled.objective import weighted
from jaxbeh.core.trials import Chunk, Scores
from jaxbeh.design.predictors import Predictor, linear_values
from jaxbeh.numerics import devices
from jaxbeh.numerics.logarithm import log_add_exp

Parameters = Mapping[str, Float[Array, "chunks #options rows"]]


def total(scores: Scores) -> Float[Array, "length rows"]:
    if scores.contaminant is None:
        return scores.model
    return log_add_exp(scores.model, scores.contaminant)


def _by_source(scores: Scores) -> Float[Array, "2 trials"]:
    # Fused with the stacking, the likelihood's loop is not vectorised and takes six times as long.
    scores = jax.lax.optimization_barrier(scores)
    never = jnp.full_like(scores.model, -jnp.inf)
    contaminant = never if scores.contaminant is None else scores.contaminant
    return jnp.stack([scores.model, contaminant]).reshape(2, -1)


class DesignedChunk(NamedTuple):
    """For a model with no group effects: a chunk, with the design of its parameters."""

    chunk: Chunk
    predictors: list[Predictor]

    def scores(self, theta: Float[Array, " theta"]) -> Scores:
        linear = linear_values(theta, self.predictors)
        return self.chunk.scores({x.name: x.natural(linear[x.name]) for x in self.predictors})


def chunk_log_prob(theta: Float[Array, " theta"], chunk: DesignedChunk) -> Float[Array, " trials"]:
    return total(chunk.scores(theta)).ravel()


def chunk_by_source(
    theta: Float[Array, " theta"], chunk: DesignedChunk
) -> Float[Array, "2 trials"]:
    """The two parts of `Scores`."""
    return _by_source(chunk.scores(theta))


class Rows(eqx.Module):
    """For a model with group effects: all the chunks, with the design of their rows end to end."""

    chunks: Chunk
    weights: Shaped[Any, "chunks length rows"]  # As in `Objective`.
    predictors: list[Predictor]
    mesh: Mesh | None = eqx.field(static=True)


def row_sums(
    hierarchy: Hierarchy, theta: Float[Array, " theta"], effects: LayerEffects
) -> Float[Array, " rows"]:
    """The log likelihood of each row's trials."""
    return _sums(hierarchy.data, _parameters(hierarchy, theta, effects)).ravel()


def first_chunk_by_source(
    hierarchy: Hierarchy, theta: Float[Array, " theta"], effects: LayerEffects
) -> Float[Array, "2 trials"]:
    stacked = hierarchy.data.chunks, _parameters(hierarchy, theta, effects)
    chunk, parameters = jax.tree.map(lambda x: x[0], stacked)
    return _by_source(chunk.scores(parameters))


def _parameters(
    hierarchy: Hierarchy, theta: Float[Array, " theta"], effects: LayerEffects
) -> Parameters:
    data: Rows = hierarchy.data
    linear = linear_values(theta, data.predictors)
    for layer, layer_effects in zip(hierarchy.layers, effects, strict=True):
        linear = layer.add(linear, layer_effects)
    chunks, _, rows = data.weights.shape
    parameters = {}
    for predictor in data.predictors:
        natural = predictor.natural(linear[predictor.name])
        natural = jnp.broadcast_to(natural, (len(natural), chunks * rows))
        parameters[predictor.name] = natural.reshape(-1, chunks, rows).swapaxes(0, 1)
    return parameters


@jax.custom_jvp
def _sums(data: Rows, parameters: Parameters) -> Float[Array, "chunks rows"]:
    return _sums_and_slopes(data, parameters)[0]


@_sums.defjvp
def _sums_jvp(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
    """A row gets the whole effect of its own parameters, even on later rows of its run.

    Only sums over whole people are used, so that is exact.
    """
    sums, slopes = _sums_and_slopes(*primals)
    _, changes = tangents
    return sums, reduce(jnp.add, ((slopes[name] * changes[name]).sum(1) for name in slopes))


def _sums_and_slopes(data: Rows, parameters: Parameters) -> tuple[Array, Parameters]:
    """Several devices each take some of the chunks."""
    items = data.chunks, data.weights, parameters
    if data.mesh is None:
        return _chunk_by_chunk(None, items)
    count = len(data.weights)
    spare = -count % data.mesh.size
    longer = jax.tree.map(lambda x: jnp.concatenate([x, *[x[:1]] * spare]), items)
    chunks, weights, parameters = longer
    padded = chunks, weights.at[count:].set(False), parameters
    shared_out = devices.sharded(_chunk_by_chunk, data.mesh)(None, padded)
    return jax.tree.map(lambda x: x[:count], shared_out)


def _chunk_by_chunk(_: None, items: tuple[Chunk, Array, Parameters]) -> tuple[Array, Parameters]:
    """So as to stay in cache. The chunks with no real trial are padding, and come last."""

    def add(i: Int[Array, ""], so_far: tuple[Array, Parameters]) -> tuple[Array, Parameters]:
        chunk, weights, parameters = jax.tree.map(lambda x: x[i], items)

        def sum_rows(parameters: Parameters) -> Float[Array, " rows"]:
            return weighted(weights, total(chunk.scores(parameters))).sum(0)

        sums, pull_back = jax.vjp(sum_rows, parameters)
        (slopes,) = pull_back(jnp.ones_like(sums))
        return jax.tree.map(lambda whole, part: whole.at[i].set(part), so_far, (sums, slopes))

    weights, parameters = items[1:]
    any_parameter = next(iter(parameters.values()))
    zeros = jax.tree.map(jnp.zeros_like, (any_parameter[:, 0], parameters))
    padding = weights.any((1, 2))[::-1].argmax()
    return jax.lax.fori_loop(0, len(weights) - padding, add, zeros)
