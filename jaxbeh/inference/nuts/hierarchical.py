"""A hierarchy as a NumPyro program, made ready for NUTS."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Float

from jaxbeh.core.compiled.bent import Straight, with_bends
from jaxbeh.core.compiled.hierarchy import Hierarchy
from jaxbeh.design.sampled_priors import SampledPriors
from jaxbeh.inference.laplace.approximation import Laplace
from jaxbeh.inference.nuts.mode import Mode, find_mode
from jaxbeh.inference.target import Shear, Target

_ROUNDS = 3


def program(hierarchy: Hierarchy, priors: SampledPriors) -> None:
    """Its deterministic sites are `theta`, and `effects 0` and so on for the layers."""
    theta = priors.sample()
    effects = []
    for i, conditional in enumerate(hierarchy.conditionals(theta)):
        shape = hierarchy.layers[i].shape
        flat = dist.ImproperUniform(dist.constraints.real, (), shape, validate_args=False)
        noise: Any = numpyro.sample(f"noise {i}", flat)
        values, log_weight = conditional.at(noise)
        squares = sum(row * row for row in jnp.unstack(noise))
        numpyro.factor(f"levels {i}", (log_weight - squares / 2).sum())
        numpyro.deterministic(f"effects {i}", values.astype(jnp.float32))  # Half the memory.
        effects.append(values)
    numpyro.factor("rows", hierarchy.log_prob(hierarchy, theta, tuple(effects)).sum())


def from_laplace(laplace: Laplace, straight: Straight) -> tuple[Target, Mode]:
    """The sampler starts at Laplace's mode, with its curvature and with people's own."""
    population = laplace.mode.population
    variances = ((population.scale @ laplace.mode.root) ** 2).sum((0, 2))
    effects = laplace.mode.effects.T
    hierarchy = with_bends(laplace.hierarchy, straight, population.theta, effects, variances)
    target = _target(hierarchy, laplace.marginal.priors)
    position = np.pad(population.position, (0, target.size - len(population.position)))
    if len(hierarchy.layers) > 1:  # Laplace has left out all but the people.
        return target, find_mode(target, position, laplace.whitener)
    return target, Mode(position, laplace.mode.log_density, laplace.whitener, {})


def prepare(
    hierarchy: Hierarchy,
    priors: SampledPriors,
    theta: Float[np.ndarray, " theta"],
    stretch: str = "",
) -> tuple[Target, Mode, Hierarchy]:
    """Take turns at the effects' mode and at that of `theta`. The settled hierarchy comes back too.

    With no noise, the program's density is Laplace's approximation to the marginal one of `theta`.
    `stretch` names any scale in proportion to which the model's locations can grow.
    """
    size = len(theta)
    # A shear that does nothing yet, so that the search and the sampler share a compiled program.
    no_shear = Shear(np.zeros(size), np.zeros((size, size)))
    whitener = None
    mode: Any = None
    target: Any = None
    for _ in range(_ROUNDS):
        hierarchy = hierarchy.settled(theta)
        target = replace(_target(hierarchy, priors), shear=no_shear)
        mode = find_mode(target, target.flatten(priors.unconstrained(theta)), whitener)
        theta = mode.values["theta"]
        whitener = mode.whitener
    # The posterior regression of the locations on the logarithms of the scale.
    logs, locations = priors.ridge(stretch)
    slopes = np.zeros((size, size))
    slopes[np.ix_(locations, logs)] = mode.whitener[locations] @ np.linalg.pinv(mode.whitener[logs])
    return replace(target, shear=Shear(mode.position[:size], slopes)), mode, hierarchy


def _target(hierarchy: Hierarchy, priors: SampledPriors) -> Target:
    local = [f"noise {i}" for i in range(len(hierarchy.layers))]
    return Target.of(program, hierarchy, priors, local=local)
