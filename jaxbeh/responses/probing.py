"""What the responses share for trying out a user's functions, before a fit relies on them."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbeh.errors import ModelError

TRIALS = 64
QUANTILES = (0.5, 0.25, 0.75, 0.02)  # Of the priors. A low one makes more data possible.
READS_OTHER_TRIALS = (
    "`log_prob` gives a trial another value when the trials around it change. The engines score "
    "trials in blocks, so the fit would be wrong. If it needs earlier outcomes, put them in "
    "columns and name those in `inputs`. If it carries a state that depends on the parameters, "
    "call it in a NumPyro model of your own."
)


def one_each(function: str, values: Any, shape: tuple[int, ...]) -> Float[Array, "..."]:
    """What a likelihood's `function` gave for trials of this shape."""
    if jnp.shape(values) != shape:
        raise ModelError(
            f"`{function}` must give one number for each trial, but for trials of the shape "
            f"{shape} it gave the shape {jnp.shape(values)}."
        )
    return jnp.asarray(values, dtype=float)


def are_equal(one: Float[Any, "..."], other: Float[Any, "..."]) -> bool:
    rounding = np.sqrt(np.finfo(one.dtype).eps)
    return np.allclose(one, other, rtol=rounding, atol=rounding, equal_nan=True)
