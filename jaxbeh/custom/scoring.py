"""The user's function inside compiled code. Equal scorers share their programs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxbeh.core.compiled.hierarchy import Effects, Hierarchy
from jaxbeh.custom.likelihood import Likelihood
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.predictors import Predictor, inverse_link, linear_values
from jaxbeh.errors import ModelError


class Rows(NamedTuple):
    columns: dict[str, Float[Any, " trials"]]
    predictors: Sequence[Predictor]


@dataclass(frozen=True)
class Scorer:
    log_prob: Callable[..., Any]
    links: tuple[tuple[str, Link], ...]

    @classmethod
    def of(cls, likelihood: Likelihood) -> Self:
        return cls(likelihood.log_prob, tuple(likelihood.links.items()))

    def __call__(self, theta: Float[Array, " theta"], rows: Rows) -> Float[Array, " trials"]:
        return self.at(rows, self.linear(theta, rows))

    def linear(self, theta: Float[Array, " theta"], rows: Rows) -> dict[str, Array]:
        values = linear_values(theta, rows.predictors)
        return {name: x[0] for (name, _), x in zip(self.links, values, strict=True)}

    def at(self, rows: Rows, linear: Mapping[str, Array]) -> Float[Array, " trials"]:
        shape, natural = jax.tree.leaves(rows.columns)[0].shape, {}
        for name, link in self.links:
            x = linear[name]
            x = x if link == IDENTITY else link.floor + inverse_link(x, link.scale, link.bounded)
            natural[name] = jnp.broadcast_to(x, shape)
        found = self.log_prob(**rows.columns, **natural)
        if jnp.shape(found) != shape:
            raise ModelError(
                f"`log_prob` must give one number for each trial, but for {shape[0]} trials it "
                f"gave the shape {jnp.shape(found)}."
            )
        return jnp.asarray(found, dtype=float)


@dataclass(frozen=True)
class WithEffects:
    scorer: Scorer

    def __call__(
        self, hierarchy: Hierarchy, theta: Float[Array, " theta"], effects: Effects
    ) -> Float[Array, " trials"]:
        linear = self.scorer.linear(theta, hierarchy.data)
        for layer, own in zip(hierarchy.layers, effects, strict=True):
            linear = layer.add(linear, own)
        return self.scorer.at(hierarchy.data, linear)
