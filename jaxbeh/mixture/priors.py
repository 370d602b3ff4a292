"""A mixture's priors under NUTS and Laplace. They keep its components in order."""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import scipy.special
from jaxtyping import Array, Float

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


def default_priors(
    model: Mixture, means: Float[np.ndarray, " components"], spread: float
) -> dict[str, Any]:
    """Wide ones on the scale of the times, each mean's about where EM puts it."""
    components = model.components
    spread = float(f"{spread:.2g}")
    of_splits = [dist.Beta(2.0, 2.0 * (components - k)) for k in range(1, components)]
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
            pairs = zip(self.means, self.links, strict=True)
            means = [link.inverse(mean.at(theta)) for mean, link in pairs]
            p_kept = scipy.special.expit(np.diff(means, axis=0) / self.softness).prod((0, 2))
            kept += list(theta[generator.random(len(theta)) < p_kept])
            if len(kept) >= count:
                return np.array(kept[:count])
        raise ModelError(
            "The priors hardly ever put the means in order. Give narrower ones, or fewer repeats."
        )
