"""Parameters per trial, inside compiled code."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxbeh.design.coefficients import Block


class Predictor(eqx.Module):
    """One parameter's design on some rows. Axes that it does not vary along have size 1.

    Rows come last, so that XLA vectorises along them. The limits of the link are numbers and not
    part of the program, so that models which differ only in those share one.
    """

    design: Float[Any, "elements options rows"]
    offset: Float[Any, "options rows"]
    floor: Float[Any, ""] | None  # Unless it is 0, or the link has none.
    scale: Float[Any, ""] | None  # The width of a logit's range.
    name: str = eqx.field(static=True)
    link: str = eqx.field(static=True)
    elements: tuple[int, ...] = eqx.field(static=True)  # Of `theta`, which the design multiplies.

    def natural(self, linear: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        """From the link scale."""
        if self.link == "identity":
            return linear
        value = jnp.exp(linear) if self.scale is None else inverse_link(linear, self.scale, 1.0)
        return value if self.floor is None else self.floor + value


def lay_out(name: str, block: Block, cells: Int[np.ndarray, "*chunks options rows"]) -> Predictor:
    """A block's design in these of its cells. Every array begins with the axes of any chunks."""
    chunks = cells.shape[:-2]
    first_cell = cells[..., :1, :1]
    cells = first_cell if block.is_constant else cells
    design = np.empty((*chunks, len(block.elements), *cells.shape[-2:]))
    for i, column in enumerate((block.matrix.values @ block.basis).T):
        design[..., i, :, :] = column[cells]
    offset = (block.matrix.values @ block.held)[cells if block.held.any() else first_cell]
    link = block.parameter.link
    floor = None if link.floor in (0, -np.inf) else np.full(chunks, link.floor)
    scale = np.full(chunks, link.scale) if link.bounded else None
    return Predictor(design, offset, floor, scale, name, link.name, tuple(block.elements.tolist()))


def linear_values(
    theta: Float[Array, " theta"], predictors: Sequence[Predictor]
) -> dict[str, Float[Array, "options rows"]]:
    """Each parameter on its link scale."""
    values = {}
    for predictor in predictors:
        effects = jnp.tensordot(_take(theta, predictor.elements), predictor.design, 1)
        values[predictor.name] = predictor.offset + effects
    return values


def _take(theta: Float[Array, " theta"], elements: Sequence[int]) -> Float[Array, " elements"]:
    """A slice where that will do, since the gradient of a gather is a scatter."""
    first = min(elements, default=0)
    if list(elements) == list(range(first, first + len(elements))):
        return theta[first : first + len(elements)]
    return theta[np.array(elements)]


def inverse_link(
    linear: Float[Array, "*batch"], scale: ArrayLike, bounded: ArrayLike
) -> Float[Array, "*batch"]:
    """`Link.inverse` above its floor, for traced values."""
    odds = jnp.exp(linear)
    return odds * scale / (1 + odds * bounded)
