"""A hierarchy as a NumPyro program, made ready for NUTS."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Float

from jaxbeh.core.compiled.hierarchy import Hierarchy
from jaxbeh.core.compiled.quadratic import Straightened
from jaxbeh.design.sampled_priors import SampledPriors
from jaxbeh.inference.laplace.approximation import Laplace
from jaxbeh.inference.nuts.mode import Mode, find_mode
from jaxbeh.inference.target import Bend, Target

_ROUNDS = 3


def program(hierarchy: Hierarchy, priors: SampledPriors) -> None:
    """Its deterministic sites are `theta`, and `effects 0` and so on for the layers."""
    theta, effects = priors.sample(), []
    for i, conditional in enumerate(hierarchy.conditionals(theta)):
        flat = dist.ImproperUniform(
            dist.constraints.real, (), hierarchy.layers[i].shape, validate_args=False
        )
        noise: Any = numpyro.sample(f"noise {i}", flat)
        values, log_weight = conditional.at(noise)
        numpyro.factor(
            f"levels {i}", (log_weight - sum(x * x for x in jnp.unstack(noise)) / 2).sum()
        )
        numpyro.deterministic(f"effects {i}", values.astype(jnp.float32))  # Half the memory.
        effects.append(values)
    numpyro.factor("rows", hierarchy.log_prob(hierarchy, theta, tuple(effects)).sum())


def from_laplace(found: Laplace, straight: tuple[int, int] | None = None) -> tuple[Target, Mode]:
    """The sampler starts at Laplace's mode, with its curvature and with people's own.

    `straight` gives the places, in `theta` and among people's effects, of the logarithm of a
    parameter that trades off with the others in proportion to its natural value.
    """
    hierarchy, place, x = found.hierarchy, found.state.place, found.state.place.x
    if straight:
        row, which = np.eye(len(x))[straight[0]], np.eye(len(place.scale))[straight[1]]
        origin = row @ place.theta + which @ place.scale @ found.state.e.T
        guesses: Any = hierarchy.guesses
        people = Straightened(guesses[0], which, row, origin)
        hierarchy = replace(hierarchy, guesses=(people, *guesses[1:]))
    local = [f"noise {i}" for i in range(len(hierarchy.layers))]
    target = Target.of(program, hierarchy, found.marginal.priors, local=local)
    position = np.pad(x, (0, target.size - len(x)))
    if len(local) > 1:  # Laplace has left out all but the people.
        return target, find_mode(target, position, found.whitener)
    return target, Mode(position, found.state.value, found.whitener, {})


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
    local, whitener = [f"noise {i}" for i in range(len(hierarchy.layers))], None
    bend = Bend(np.zeros(len(theta)), np.zeros((len(theta),) * 2))
    mode: Any = None
    target: Any = None
    for _ in range(_ROUNDS):
        hierarchy = hierarchy.settled(theta)
        pairs: list[Any] = list(zip(hierarchy.guesses, hierarchy.layers, strict=True))
        cheap = tuple(
            guess.loosened(layer, theta) if layer.loose else guess for guess, layer in pairs
        )
        target = Target.of(program, replace(hierarchy, guesses=cheap), priors, local=local)
        target = replace(target, bend=bend)
        mode = find_mode(target, target.flatten(priors.unconstrained(theta)), whitener)
        theta, whitener = mode.values["theta"], mode.whitener
    logs, plain = priors.ridge(stretch)
    slopes = np.zeros_like(bend.slopes)
    slopes[np.ix_(plain, logs)] = mode.whitener[plain] @ np.linalg.pinv(mode.whitener[logs])
    return replace(target, bend=Bend(mode.position[: len(theta)], slopes)), mode, hierarchy
