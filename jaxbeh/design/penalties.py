"""Priors under maximum likelihood, where they act as penalties."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbeh.design.coefficients import Coefficients
from jaxbeh.design.predictors import inverse_link
from jaxbeh.design.priors import Beta
from jaxbeh.errors import ModelError, suggest


class Penalty(NamedTuple):
    """A distribution for `row @ theta`, or for its inverse link where the row is natural."""

    distribution: Any
    row: Float[Array, " theta"]
    link: tuple[float, float, float] | None  # Its floor, `scale` and `bounded`.


def bind_penalties(priors: Mapping[str, Any], coefficients: Coefficients) -> tuple[Penalty, ...]:
    table, linear = coefficients.free()
    names, bound = table["parameter"].tolist(), []
    for name, distribution in priors.items():
        if name not in names:
            raise ModelError(f"There is no free {name!r} to put a prior on. {suggest(name, names)}")
        i = names.index(name)
        link = coefficients.blocks[table["block"][i]].parameter.link
        natural = table["scale"][i] == "natural" and link.name != "identity"
        # A wall inside the range would stop the search, or leave it with no way to start.
        extremes = link.inverse([-30, 30]) if natural else np.array([-1e30, 1e30])
        if not isinstance(distribution, Beta) and not np.all(distribution.support(extremes)):
            raise ModelError(
                f"The prior on {name!r} rules out some of its values, which maximum likelihood "
                "cannot follow. Use a prior with full support, or method='nuts'."
            )
        ends = (link.floor, link.scale, link.bounded) if natural else None
        bound.append(Penalty(distribution, jnp.asarray(linear.rows[i]), ends))
    return tuple(bound)


def log_prior(theta: Float[Array, " theta"], penalties: tuple[Penalty, ...]) -> Float[Array, ""]:
    total = jnp.zeros((), theta.dtype)
    for distribution, row, link in penalties:
        value = row @ theta
        value = value if link is None else link[0] + inverse_link(value, *link[1:])
        total += distribution.log_prob(value)
    return total
