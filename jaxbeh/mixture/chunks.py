"""Exact times inside compiled code, with the contaminant as one more component.

That takes one pass over the trials where a `TimedChunk` takes two, and halves the time of NUTS.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbeh.core.compiled.packing import Packing
from jaxbeh.core.trials import Chunk, Scores
from jaxbeh.mixture.declaration import each_component
from jaxbeh.mixture.likelihood import apportion, log_term
from jaxbeh.mixture.trials import MixtureTrials
from jaxbeh.numerics.logarithm import log
from jaxbeh.responses.times.chunks import TimedChunk

_FAR = 1e3  # Stands for an infinite cut, in the units of `x`, beyond the slowest or fastest time.


class _RowWindows(NamedTuple):
    ends: Float[Any, "2 rows"]  # In the units of `x`.
    contaminant: Float[Any, " rows"]  # Its probability of being kept.
    power: Float[Any, ""]  # See `windows.kept_power`.


class ExactChunk(Chunk):
    """Its `Scores` do not tell the contaminant apart. `classification` does."""

    x: Float[Any, "length rows"]  # The times, or their logarithms.
    contaminant: Float[Any, "length rows"] | None  # Its log density of `x`.
    windows: _RowWindows | None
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
        if self.windows is not None:
            ends, of_contaminant, power = self.windows
            kept = share * of_contaminant
            for weight, mean, sd in each:
                below = jax.scipy.special.ndtr((ends - mean) / sd)
                kept = kept + (1 - share) * weight * (below[1] - below[0])
            log_prob -= power * log(jnp.maximum(kept, 100 * jnp.finfo(kept.dtype).eps))
        return Scores(log_prob - self.x if self.is_logged else log_prob)


def exact(trials: MixtureTrials, packing: Packing, chunks: TimedChunk) -> ExactChunk:
    """From chunks in which no trial is censored, or truncated by anything but its cuts."""
    model = trials.mixture
    slots = packing.trials.reshape(chunks.lower.shape)
    x = chunks.lower
    contaminant = chunks.contaminant
    if model.is_logged:
        x = np.log(x)
        contaminant = None if contaminant is None else contaminant + x
    windows = None
    if trials.cuts is not None:
        ends = np.stack([end[slots[:, 0]] for end in trials.window], axis=1)
        ends = np.log(ends) if model.is_logged else ends
        ends = ends.clip(x.min() - _FAR, x.max() + _FAR)
        windows = _RowWindows(ends, trials.contaminant_kept[slots[:, 0]], np.ones(len(slots)))
    return ExactChunk(x, contaminant, windows, chunks.inputs, model.components, model.is_logged)


def with_kept_power(chunks: Any, power: float) -> Any:
    """Any tree of arrays, with this power in its windows."""

    def is_windows(part: Any) -> bool:
        return isinstance(part, _RowWindows)

    def changed(part: Any) -> Any:
        return part._replace(power=part.power * power) if is_windows(part) else part

    return jax.tree.map(changed, chunks, is_leaf=is_windows)
