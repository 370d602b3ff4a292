"""A function of `theta` that can be profiled: a coefficient, a cell or a sum of cells."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxbeh.design.predictors import inverse_link


class Quantity(NamedTuple):
    """A weighted sum of terms that are each linear in `theta` on the link scale.

    It is `weights @ g(rows @ theta + offsets)`, where g is the inverse link if `natural`, and
    otherwise the identity. With one more axis on each field, it is a stack of such quantities.
    """

    rows: Float[Any, "terms theta"]
    offsets: Float[Any, " terms"]
    weights: Float[Any, " terms"]
    natural: Bool[Any, ""]
    bounded: Float[Any, ""]  # As in `Link`, whose scale is part of the weights.

    def at(self, theta: Float[Array, " theta"]) -> Float[Array, ""]:
        linear = self.rows @ theta + self.offsets
        value = inverse_link(jnp.where(self.natural, linear, 0), 1.0, self.bounded)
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
    linear = np.einsum("...mp,...p->...m", quantity.rows, theta) + quantity.offsets
    natural = quantity.natural[..., None]
    bounded = quantity.bounded[..., None]
    value = 1 / (np.exp(-np.where(natural, linear, 0)) + bounded)
    slope = quantity.weights * np.where(natural, value * (1 - bounded * value), 1)
    total = (quantity.weights * np.where(natural, value, linear)).sum(-1)
    return total, np.einsum("...m,...mp->...p", slope, quantity.rows)
