"""Priors under maximum likelihood, where they act as penalties."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbeh.design.coefficients import Coefficients
from jaxbeh.design.links import IDENTITY
from jaxbeh.design.predictors import inverse_link
from jaxbeh.design.priors import Beta, require_free
from jaxbeh.errors import ModelError


class Penalty(NamedTuple):
    """A distribution for `row @ theta`, or for its inverse link where the row is natural."""

    distribution: Any
    row: Float[Any, " theta"]
    link: tuple[float, float, float] | None  # Its floor, `scale` and `bounded`.


def bind_penalties(priors: Mapping[str, Any], coefficients: Coefficients) -> tuple[Penalty, ...]:
    table, linear = coefficients.free()
    names = table["parameter"].tolist()
    require_free(priors, names)
    penalties = []
    for name, distribution in priors.items():
        i = names.index(name)
        link = coefficients.blocks[table["block"][i]].parameter.link
        is_natural = table["scale"][i] == "natural" and link != IDENTITY
        # A wall inside the range would stop the search, or leave it with no way to start.
        extremes = link.inverse([-30, 30]) if is_natural else np.array([-1e30, 1e30])
        if not isinstance(distribution, Beta) and not np.all(distribution.support(extremes)):
            raise ModelError(
                f"The prior on {name!r} rules out some of its values, which maximum likelihood "
                "cannot follow. Use a prior with full support, or method='nuts'."
            )
        inverse = (link.floor, link.scale, link.bounded) if is_natural else None
        penalties.append(Penalty(distribution, linear.rows[i], inverse))
    return tuple(penalties)


def log_prior(theta: Float[Array, " theta"], penalties: tuple[Penalty, ...]) -> Float[Array, ""]:
    total = jnp.zeros((), theta.dtype)
    for distribution, row, link in penalties:
        value = row @ theta
        if link is not None:
            floor, scale, bounded = link
            value = floor + inverse_link(value, scale, bounded)
        total += distribution.log_prob(value)
    return total
