"""A function of `theta` that can be profiled: a coefficient, a cell or a sum of cells."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxbeh.design.expression import Tree, evaluate
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.predictors import inverse_link

_COMPLEX_STEP = 1e-20


@jax.tree_util.register_static
@dataclass(frozen=True)
class Arithmetic:
    """An expression of operands that have these links. Each cell has a term for each of them."""

    tree: Tree
    links: tuple[Link, ...]

    def at(self, linear: Float[Any, "*n terms"], arrays: Any = np) -> Float[Any, "*n terms"]:
        """A cell's value stands in all of its terms."""
        count = len(self.links)
        operands = []
        for i, link in enumerate(self.links):
            value = linear[..., i::count]
            if link != IDENTITY:
                odds = arrays.exp(value)
                value = link.floor + link.scale * odds / (1 + odds * link.bounded)
            operands.append(value)
        return arrays.repeat(evaluate(self.tree, operands, arrays), count, axis=-1)


class Quantity(NamedTuple):
    """A weighted sum of terms that are each linear in `theta` on the link scale.

    It is `weights @ g(rows @ theta + offsets)`. If `natural`, g is the inverse link or any
    `arithmetic`, and otherwise it is the identity. With one more axis on each array, it is a stack
    of such quantities.
    """

    rows: Float[Any, "terms theta"]
    offsets: Float[Any, " terms"]
    weights: Float[Any, " terms"]  # With `arithmetic`, only a cell's first term has any.
    natural: Bool[Any, ""]
    bounded: Float[Any, ""]  # As in `Link`, whose scale is part of the weights.
    arithmetic: Arithmetic | None = None

    def at(self, theta: Float[Array, " theta"]) -> Float[Array, ""]:
        linear = self.rows @ theta + self.offsets
        if_natural = jnp.where(self.natural, linear, 0)
        if self.arithmetic:
            value = self.arithmetic.at(if_natural, jnp)
        else:
            value = inverse_link(if_natural, 1.0, self.bounded)
        return self.weights @ jnp.where(self.natural, value, linear)


def on_link_scale(rows: Float[np.ndarray, "n theta"], *, terms: int = 2) -> Quantity:
    """A stack of quantities `rows @ theta`. Padded like a difference, they compile like one."""
    n = len(rows)
    weights = np.tile(np.eye(1, terms), (n, 1))
    return Quantity(
        rows=weights[..., None] * rows[:, None],
        offsets=np.zeros((n, terms)),
        weights=weights,
        natural=np.zeros(n, dtype=bool),
        bounded=np.zeros(n),
    )


def value_and_gradient(
    quantity: Quantity, theta: Float[np.ndarray, "*n theta"]
) -> tuple[Float[np.ndarray, "*n"], Float[np.ndarray, "*n theta"]]:
    """`Quantity.at` and its gradient, for a stack of quantities that broadcasts with `theta`."""
    values, slopes = _terms(quantity, theta)
    return values.sum(-1), np.einsum("...m,...mp->...p", slopes, quantity.rows)


def size_of(quantity: Quantity, theta: Float[np.ndarray, "n theta"]) -> Float[np.ndarray, " n"]:
    """Of the terms that it adds up, which may all but cancel."""
    values, slopes = _terms(quantity, theta)
    return np.abs(slopes if quantity.arithmetic else values).sum(-1)


def _terms(
    quantity: Quantity, theta: Float[np.ndarray, "*n theta"]
) -> tuple[Float[np.ndarray, "*n terms"], Float[np.ndarray, "*n terms"]]:
    """Each term's weighted value, and the sum's slope in that term's link-scale value."""
    linear = np.einsum("...mp,...p->...m", quantity.rows, theta) + quantity.offsets
    natural = quantity.natural[..., None]
    if_natural = np.where(natural, linear, 0)
    weights = quantity.weights
    if quantity.arithmetic:
        value, slope = _with_slopes(quantity.arithmetic, if_natural)
        count = len(quantity.arithmetic.links)
        slope *= weights[..., ::count].repeat(count, axis=-1)
    else:
        bounded = quantity.bounded[..., None]
        value = 1 / (np.exp(-if_natural) + bounded)
        slope = weights * value * (1 - bounded * value)
    return weights * np.where(natural, value, linear), np.where(natural, slope, weights)


def _with_slopes(
    arithmetic: Arithmetic, linear: Float[np.ndarray, "*n terms"]
) -> tuple[Float[np.ndarray, "*n terms"], Float[np.ndarray, "*n terms"]]:
    count = len(arithmetic.links)
    operand = np.arange(linear.shape[-1]) % count
    slopes = np.zeros(linear.shape)
    with np.errstate(all="ignore"):  # What is not natural is evaluated too, and thrown away.
        for i in range(count):
            moved = arithmetic.at(linear + 1j * _COMPLEX_STEP * (operand == i))
            slopes[..., i::count] = moved.imag[..., i::count] / _COMPLEX_STEP
        return arithmetic.at(linear), np.nan_to_num(slopes)
