"""Priors with the words in which a fit states them. They load without pandas."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import scipy.special
from jaxtyping import Array, Float

from jaxbeh.design.priors import Beta, PartialCorrelation
from jaxbeh.errors import ModelError

_DRAWS = 2**20  # From a prior that has no distribution function.
_LEAST_MASS = 1e-9


class Stated(NamedTuple):
    """A distribution on a parameter's natural scale, and how it is printed."""

    text: str
    distribution: Any


class HalfT(dist.Distribution):
    """|Student's t| with 3 degrees of freedom. NumPyro's folded one takes a second to compile."""

    arg_constraints = {"scale": dist.constraints.positive}  # noqa: RUF012
    support = dist.constraints.positive  # pyright: ignore
    scale: Any

    def __init__(self, scale: float) -> None:
        self.scale = scale
        super().__init__(validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Float[Array, "..."]:
        return self.scale * jnp.abs(jax.random.t(key, 3.0, sample_shape))

    def log_prob(self, value: Any, intermediates: Any = None) -> Float[Array, "..."]:
        height = 4 / (math.pi * math.sqrt(3) * self.scale)
        return jnp.log(height) - 2 * jnp.log1p((value / self.scale) ** 2 / 3)


def half_t(scale: float) -> Stated:
    return Stated(f"half-t(3, {scale:.3g})", HalfT(scale))


def support_of(prior: Any) -> tuple[float, float]:
    support = getattr(prior, "support", None)
    low = float(getattr(support, "lower_bound", -math.inf))
    high = float(getattr(support, "upper_bound", math.inf))
    return low, high


def log_mass_within(
    names: Sequence[str], prior: Any, bounds: tuple[float, float], generator: np.random.Generator
) -> float:
    """The integral of `prior.log_prob` between the `bounds`, for these values together."""
    if isinstance(prior, PartialCorrelation):
        shapes = np.broadcast_to(prior.shape, len(names))
        return float(scipy.special.betaln(0.5, shapes).sum())
    if isinstance(prior, Beta):
        share = np.ptp(scipy.special.betainc(prior.a, prior.b, bounds))
        return len(names) * float(scipy.special.betaln(prior.a, prior.b) + np.log(share))
    if bounds == support_of(prior):
        return 0.0
    share = _share_within(prior, bounds, generator)
    if not share > _LEAST_MASS:
        raise ModelError(f"The prior on {names[0]!r} lies almost wholly outside its range.")
    return len(names) * math.log(share)


def _share_within(prior: Any, bounds: tuple[float, float], generator: np.random.Generator) -> float:
    low, high = bounds
    least, most = support_of(prior)
    try:
        below = float(prior.cdf(low)) if low > least else 0.0
        return (float(prior.cdf(high)) if high < most else 1.0) - below
    except (NotImplementedError, ImportError):
        draws = np.asarray(prior.sample(jax.random.key(generator.integers(2**31)), (_DRAWS,)))
        return float(np.mean((draws > low) & (draws < high)))
