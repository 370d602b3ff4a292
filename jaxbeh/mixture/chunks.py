"""Exact times inside compiled code, with the contaminant as one more component.

That takes one pass over the trials where a `TimedChunk` takes two, and halves the time of NUTS.
"""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float

from jaxbeh.core.trials import Chunk, Scores
from jaxbeh.mixture.declaration import each_component
from jaxbeh.mixture.likelihood import apportion, log_term
from jaxbeh.mixture.model import Mixture
from jaxbeh.numerics.logarithm import log
from jaxbeh.responses.times.chunks import TimedChunk


class ExactChunk(Chunk):
    """Its `Scores` do not tell the contaminant apart. `classification` does."""

    x: Float[Any, "length rows"]  # The times, or their logarithms.
    contaminant: Float[Any, "length rows"] | None  # Its log density of `x`.
    inputs: dict[str, Float[Any, " #rows"]]
    components: int = eqx.field(static=True)
    is_logged: bool = eqx.field(static=True)

    def scores(self, parameters: Mapping[str, Float[Array, "#options #rows"]]) -> Scores:
        share = parameters["contaminant"]
        each = each_component(self.components, {**parameters, **self.inputs})
        terms = [log_term(self.x, weight * (1 - share), mean, sd) for weight, mean, sd in each]
        if self.contaminant is not None:
            terms.append(self.contaminant + log(share))
        log_prob = apportion(*terms)[0]
        return Scores(log_prob - self.x if self.is_logged else log_prob)


def exact(model: Mixture, chunks: TimedChunk) -> ExactChunk:
    """From chunks in which no trial is censored or truncated."""
    x = chunks.lower
    contaminant = chunks.contaminant
    if model.is_logged:
        x = np.log(x)
        contaminant = None if contaminant is None else contaminant + x
    return ExactChunk(x, contaminant, chunks.inputs, model.components, model.is_logged)
