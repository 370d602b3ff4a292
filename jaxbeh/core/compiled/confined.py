"""A wall at the end of a parameter's range, for a link that reaches beyond it.

A likelihood may say anything of a value that it does not allow. Even minus infinity would not do:
a contaminant would take those trials, and a search could not settle against such a cliff. So a
trial outside is scored at the wall, continued with the slope there, less a steep quadratic penalty.
That changes nothing inside. A maximum against the wall is smooth, and lies only just beyond it.
"""

from collections.abc import Mapping, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxbeh.core.trials import Chunk, Scores
from jaxbeh.design.parameter import LinkedParameter

_STIFFNESS = 1e6  # For each trial, per squared natural unit.
_MOST_GAIN = 0.01  # Of a trial from the slope, which at a pole has no limit.
_MARGINS = {"float64": 1e-9, "float32": 1e-6}  # A likelihood need not allow the limit itself.

Parameters = Mapping[str, Float[Array, "#options #rows"]]


def confined(chunks: Chunk, parameters: Sequence[LinkedParameter]) -> Chunk:
    """The same chunks, with a wall for each parameter that needs one."""
    ranges = [(x.name, x.range.floor, x.range.ceiling) for x in parameters if x.can_leave_range]
    return _Confined(chunks, tuple(ranges)) if ranges else chunks


class _Confined(Chunk):
    chunk: Chunk
    ranges: tuple[tuple[str, float, float], ...] = eqx.field(static=True)

    def scores(self, parameters: Parameters) -> Scores:
        constants = jax.lax.stop_gradient(dict(parameters))
        at_wall = dict(parameters)
        mirrored = dict(constants)
        penalty = jnp.zeros(())
        for name, floor, ceiling in self.ranges:
            value = parameters[name]
            margin = _MARGINS[value.dtype.name]
            inside = constants[name].clip(floor + margin, ceiling - margin)
            at_wall[name] = inside + (value - constants[name])  # With the gradient of `value`.
            mirrored[name] = (2 * inside - constants[name]).clip(floor + margin, ceiling - margin)
            excess = value - constants[name].clip(floor, ceiling)
            is_outside = (value < floor) | (value > ceiling)
            penalty += _STIFFNESS / 2 * jnp.where(is_outside, excess**2, 0).sum(0)
        scores = self.chunk.scores(at_wall)

        def gains() -> Scores:
            """A step beyond the wall gains what the same step back from it loses."""
            wall = jax.lax.stop_gradient(scores)
            losses = jax.tree.map(jnp.subtract, wall, self.chunk.scores(mirrored))
            return jax.tree.map(lambda x: jnp.nan_to_num(x).clip(-_MOST_GAIN, _MOST_GAIN), losses)

        gain = jax.lax.cond(penalty.any(), gains, lambda: jax.tree.map(jnp.zeros_like, scores))
        return jax.tree.map(lambda score, more: score + more - penalty, scores, gain)
