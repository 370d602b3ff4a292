"""The weak prior that keeps a maximum finite, as compiled code sees it.

A likelihood's `plausible` gives ratios that lie between -1 and 1 for plausible values. There the
prior is flat. Beyond, its logarithm falls along a parabola that straightens into a line. Heavier
tails would not do: a likelihood can gain as much as the logarithm of the scale at a sharp edge.
"""

from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxbeh.design.predictors import Predictor, linear_values

_SLOPE = 1.5  # Of the line, in log likelihood for each multiple of a limit.


class WeakPrior(eqx.Module):
    """For one group, as an average over its cells. It has no Jacobian, so no link changes it."""

    predictors: list[Predictor]
    weights: Float[Any, " cells"]  # They sum to at most 1, and are 0 for padding.
    usual_sizes: dict[str, Float[Any, ""]]  # Of the group's data.
    plausible: Callable[..., Mapping[str, Array]] = eqx.field(static=True)
    waived: tuple[str, ...] = eqx.field(static=True)  # Those with a prior of the user's own.

    def log_prob(self, theta: Float[Array, " theta"]) -> Float[Array, ""]:
        linear = linear_values(theta, self.predictors)
        parameters = {x.name: x.natural(linear[x.name])[0] for x in self.predictors}
        penalty = jnp.zeros((), self.weights.dtype)
        for name, ratio in self.plausible(**self.usual_sizes, **parameters).items():
            if name not in self.waived:
                excess = jnp.maximum(jnp.abs(ratio) - 1, 0)
                penalty += (self.weights * (jnp.sqrt(1 + excess**2) - 1)).sum()
        return -_SLOPE * penalty
