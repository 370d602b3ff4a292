"""A mixture's priors under NUTS and Laplace. They keep its components in order."""

import math
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import scipy.special
from jaxtyping import Array, Float

from jaxbeh.core.priors import REFERENCE_MEDIAN
from jaxbeh.design.coefficients import Linear
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.predictors import inverse_link
from jaxbeh.design.sampled_priors import SampledPriors
from jaxbeh.design.structure import Structure
from jaxbeh.errors import ModelError
from jaxbeh.mixture.model import Mixture

_SOFTNESS = 0.05  # Of the wall that keeps the means in order, as a share of the times' SD.
_BATCH = 4000
_MOST_BATCHES = 100
_MASS_BATCH = 2**16
_ENOUGH_IN_ORDER = 40_000  # Draws, for an error of 0.005 in the log of their share.
_FEWEST_IN_ORDER = 2_500


def default_priors(
    model: Mixture, means: Float[np.ndarray, " components"] | None, spread: float
) -> dict[str, Any]:
    """Wide ones on the scale of the times. With no `means` to centre on, all have the same."""
    components = model.components
    spread = float(f"{spread:.2g}")
    of_splits = [dist.Beta(2.0, 2.0 * (components - k)) for k in range(1, components)]
    if means is None:
        family = dist.Normal if model.is_logged else dist.LogNormal
        of_means = [family(round(math.log(REFERENCE_MEDIAN), 1), 1.0)] * components
    else:
        of_means = [dist.Normal(float(f"{mean:.3g}"), 2 * spread) for mean in means]
    of_sd = dist.LogNormal(round(float(np.log(spread / 2)), 1), 1.0)
    return dict(zip(model.names, [*of_splits, *of_means, *[of_sd] * components], strict=True))


class OrderedPriors(SampledPriors):
    """Priors that all but rule out a swap of two means. A hard wall would make NUTS diverge."""

    means: tuple[Linear, ...]  # Each one on its link scale, in every reported condition.
    softness: Float[Any, ""]
    links: tuple[Link, ...] = eqx.field(static=True)

    @classmethod
    def of(cls, plain: SampledPriors, structure: Structure, spread: float) -> Self:
        names = tuple(name for name in structure.blocks if name.startswith("mean["))
        _, means = structure.in_conditions(names)
        links = tuple(structure.blocks[name].parameter.link for name in names)
        softness = np.asarray(_SOFTNESS * spread)
        return cls(plain.sites, plain.to_theta, tuple(means.values()), softness, links)

    def sample(self) -> Float[Array, " theta"]:
        theta = super().sample()
        means = []
        for mean, link in zip(self.means, self.links, strict=True):
            value: Any = mean.at(theta)  # pyright: ignore
            if link != IDENTITY:
                value = link.floor + inverse_link(value, link.scale, link.bounded)
            means.append(value)
        gaps = jnp.diff(jnp.stack(means), axis=0) / self.softness
        numpyro.factor("order", jax.nn.log_sigmoid(gaps).sum())
        return theta

    def draw(self, count: int, generator: np.random.Generator) -> Float[np.ndarray, "count theta"]:
        """By rejection."""
        kept = []
        for _ in range(_MOST_BATCHES):
            theta = super().draw(max(count, _BATCH), generator)
            p_kept = np.exp(self._log_p_kept(theta))
            kept += list(theta[generator.random(len(theta)) < p_kept])
            if len(kept) >= count:
                return np.array(kept[:count])
        raise ModelError(
            "The priors hardly ever put the means in order. Give narrower ones, or fewer repeats."
        )

    def log_density(self, theta: Float[np.ndarray, "n theta"]) -> Float[np.ndarray, " n"]:
        return super().log_density(theta) + self._log_p_kept(theta)

    def log_mass(self, generator: np.random.Generator) -> float:
        """With the share of draws that are in order, which is 1 / K! for K means that are alike."""
        if len(self.means) == 1:
            return super().log_mass(generator)
        kept = 0.0
        drawn = 0
        while kept < _ENOUGH_IN_ORDER and drawn < _MOST_BATCHES * _MASS_BATCH:
            kept += np.exp(self._log_p_kept(super().draw(_MASS_BATCH, generator))).sum()
            drawn += _MASS_BATCH
        if kept < _FEWEST_IN_ORDER:
            raise ModelError(
                "The priors hardly ever put the means in order in every condition. Give the means "
                "priors that keep them apart, or use fewer components or terms."
            )
        return super().log_mass(generator) + math.log(kept / drawn)

    def _log_p_kept(self, theta: Float[np.ndarray, "n theta"]) -> Float[np.ndarray, " n"]:
        pairs = zip(self.means, self.links, strict=True)
        means = [link.inverse(mean.at(theta)) for mean, link in pairs]
        with np.errstate(divide="ignore"):  # A hard wall has no softness.
            gaps = np.diff(means, axis=0) / self.softness
        return scipy.special.log_expit(gaps).sum((0, 2))
