"""How the pure functions take their arguments, and add their terms."""

import operator
from collections.abc import Iterable
from functools import reduce

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float


def as_floats(*values: ArrayLike) -> list[Float[Array, "..."]]:
    """Convert to arrays of the caller's floating-point type, and of at least single precision."""
    arrays = [jnp.asarray(value) for value in values]
    is_double = jnp.result_type(*arrays, float) == jnp.float64
    dtype = jnp.float64 if is_double else jnp.float32
    return [jnp.asarray(array, dtype=dtype) for array in arrays]


def sum_of(terms: Iterable[Float[Array, "*batch"]]) -> Float[Array, "*batch"]:
    return reduce(operator.add, terms)
