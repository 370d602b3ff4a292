"""Smooth functions of a state, worked out once on a grid and then interpolated.

The grid has even steps of asinh(x): a state that ranges widely can only have a gentle effect.
"""

import operator
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxbeh.numerics.fusion import in_one_pass, shared
from jaxbeh.numerics.logarithm import log
from jaxbeh.numerics.polynomial import polynomial

_POINTS = 192
_STEP = 0.05
_TERMS = 6  # Each piece is the polynomial through so many points about it.
_PIECES = _POINTS - _TERMS + 1
_TO_COEFFICIENTS = np.linalg.inv(np.vander(np.arange(_TERMS) - (_TERMS - 1) / 2, increasing=True))

STATES = np.sinh(_STEP * (np.arange(_POINTS) - (_POINTS - 1) / 2))


class Table(NamedTuple):
    """One function for each cell. Beyond a state of about 50 either way, each is constant."""

    coefficients: list[Any]  # For each power: an array of the cells' pieces, end to end.

    @classmethod
    def through(cls, values: Float[Array, "cells states"]) -> Self:
        """From the values at `STATES`."""
        values, _ = in_one_pass(values, values)
        windows = [values[:, i : i + _PIECES].ravel() for i in range(_TERMS)]
        return cls(
            [sum(map(operator.mul, weights, windows)) for weights in _TO_COEFFICIENTS.tolist()]
        )

    def at(
        self, cell: Int[Array, "*batch"], x: Float[Array, "*batch nodes"]
    ) -> Float[Array, "*batch nodes"]:
        """This is linear in the coefficients."""
        place = (_asinh(x) / _STEP + _PIECES / 2).clip(0, _PIECES)
        place, _ = in_one_pass(place, x)  # Or each coefficient would work it out again.
        piece = place.astype(jnp.int32).clip(0, _PIECES - 1)
        rows = cell[..., None].astype(jnp.int32) * _PIECES + piece
        coefficients = [
            each.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
            for each in self.coefficients
        ]
        return polynomial(coefficients, place - piece - 0.5)


def _asinh(x: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """In a form that XLA can vectorise."""
    x = x.clip(STATES[0], STATES[-1])
    return log(x + shared(jnp.sqrt(1 + x * x)))
