"""The likelihood of a race with group effects, as a `Hierarchy` needs it."""

from functools import reduce
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from jaxbeh.core.compiled.hierarchy import Effects, Hierarchy
from jaxbeh.design.links import IDENTITY
from jaxbeh.design.predictors import Predictor, inverse_link, linear_values
from jaxbeh.numerics import devices
from jaxbeh.race import pieces

Parameters = list[Float[Array, "pieces #n rows"]]


class Rows(eqx.Module):
    pieces: pieces.Piece
    real: Bool[Any, "pieces length rows"]
    links: Float[Any, "parameters 2"]  # Each parameter's `scale` and `bounded`.
    predictors: list[Predictor]
    mesh: Mesh | None = eqx.field(static=True)


def _parameters(
    hierarchy: Hierarchy, theta: Float[Array, " theta"], effects: Effects
) -> Parameters:
    data = hierarchy.data
    family = data.pieces.family
    names = *family.parameters, "ndt", "contaminant"
    values: Any = dict(zip(names, linear_values(theta, data.predictors), strict=True))
    for layer, own in zip(hierarchy.layers, effects, strict=True):
        values = layer.add(values, own)
    (count, _, rows), found = data.real.shape, []
    for (name, linear), link in zip(values.items(), data.links, strict=True):
        own = family.parameters.get(name)
        linear = linear if own else linear[:1]
        natural = linear if own and own.link == IDENTITY else inverse_link(linear, *link)
        natural = jnp.broadcast_to(natural, (len(linear), count * rows))
        found.append(natural.reshape(-1, count, rows).swapaxes(0, 1))
    return found


def by_row(
    hierarchy: Hierarchy, theta: Float[Array, " theta"], effects: Effects
) -> Float[Array, " rows"]:
    return _sums(hierarchy.data, _parameters(hierarchy, theta, effects)).ravel()


def by_trial(
    hierarchy: Hierarchy, theta: Float[Array, " theta"], effects: Effects
) -> Float[Array, "2 trials"]:
    """The first piece's `pieces.components`."""
    both = hierarchy.data.pieces, _parameters(hierarchy, theta, effects)
    piece, parameters = jax.tree.map(lambda x: x[0], both)
    race, stray = pieces.components(piece, *parameters)
    return jnp.stack([race, jnp.full_like(race, -jnp.inf) if stray is None else stray]).reshape(
        2, -1
    )


def _with_slopes(data: Rows, parameters: Parameters) -> tuple[Array, Parameters]:
    """Each row's log likelihood and its slopes. Several devices each take some of the pieces."""
    items, count = (data.pieces, data.real, parameters), len(data.real)
    if data.mesh is None:
        return _piece_by_piece(None, items)
    spare = -count % data.mesh.size
    padded = jax.tree.map(lambda x: jnp.concatenate([x, *[x[:1]] * spare]), items)
    padded = padded[0], padded[1].at[count:].set(False), padded[2]
    return jax.tree.map(
        lambda x: x[:count], devices.sharded(_piece_by_piece, data.mesh)(None, padded)
    )


def _piece_by_piece(_: None, items: Any) -> tuple[Array, Parameters]:
    """So as to stay in cache. The pieces with no real trial are padding, and come last."""

    def add(i: Int[Array, ""], found: Any) -> Any:
        piece, real, own = jax.tree.map(lambda x: x[i], items)
        sums, back = jax.vjp(lambda p: jnp.where(real, pieces.log_prob(piece, *p), 0).sum(0), own)
        new = sums, *back(jnp.ones_like(sums))
        return jax.tree.map(lambda whole, part: whole.at[i].set(part), found, new)

    _, real, parameters = items
    blank = jax.tree.map(jnp.zeros_like, (parameters[0][:, 0], parameters))
    return jax.lax.fori_loop(0, real[:, 0, 0].sum(), add, blank)


@jax.custom_jvp
def _sums(data: Rows, parameters: Parameters) -> Float[Array, "pieces rows"]:
    return _with_slopes(data, parameters)[0]


@_sums.defjvp
def _sums_jvp(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
    sums, slopes = _with_slopes(*primals)
    first, *rest = ((a * b).sum(1) for a, b in zip(slopes, tangents[1], strict=True))
    return sums, reduce(jnp.add, rest, first)
