"""What a user says of their own likelihood."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Float

from jaxbeh.arguments import names
from jaxbeh.design import priors
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.errors import ModelError, listing

_DRAWS = 2000
_NARROWEST, _WIDEST = 0.009, 11.0


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A log density for one trial, to fit with `jb.Custom`.

    Parameters
    ----------
    log_prob
        A JAX function of the outcomes, the inputs and the parameters, each by name and each an
        array over trials. It returns each trial's log density, and minus infinity, with a finite
        gradient, where that is 0.
    outcomes
        The columns that it explains. One called `rt` is read as times, and comes in seconds.
    parameters
        A NumPyro distribution for each: its default prior, in natural units. The support sets the
        link: a logarithm if it has a lower bound, and a logit if it has both.
    sample
        For simulation and predictive plots: a function of a JAX key, and then of the inputs and
        the parameters by name. It returns a dict of the outcomes.
    inputs
        Other columns of numbers that both functions take.
    name
        What reports call the model.
    """

    log_prob: Callable[..., Any]
    outcomes: Sequence[str]
    parameters: Mapping[str, Any]
    sample: Callable[..., Mapping[str, Any]] | None = None
    inputs: Sequence[str] = ()
    name: str = "Custom model"

    def __post_init__(self) -> None:
        for field in "outcomes", "inputs":
            object.__setattr__(self, field, names(getattr(self, field)))
        if not (callable(self.log_prob) and isinstance(self.parameters, Mapping)):
            raise ModelError("Give a function, its outcomes, and a dict of each parameter's prior.")
        object.__setattr__(self, "parameters", dict(self.parameters))
        every = [*self.outcomes, *self.inputs, *self.parameters]
        distinct = len(set(every)) == len(every) and all(map(str.isidentifier, every))
        if not (distinct and self.outcomes and self.parameters):
            raise ModelError(
                "A likelihood needs outcomes and parameters, whose names are all different and fit "
                f"for arguments; it has {listing(every)}."
            )
        for name, link in self.links.items():
            if link.floor == -math.inf and link.ceiling < math.inf:
                raise ModelError(f"{name} has only an upper bound. Give the model minus {name}.")
            low, high = np.quantile(self.drawn[name], [0.16, 0.84]) if link == IDENTITY else (0, 1)
            if not (_NARROWEST < (high - low) / 2 < _WIDEST and abs(high + low) / 2 < 3 * _WIDEST):
                raise ModelError(
                    f"The engines take steps of about 1, and the prior of {name} lies from "
                    f"{low:.3g} to {high:.3g}. Give it an SD from 0.01 to 10, if need be in "
                    "another unit that your functions convert."
                )

    @cached_property
    def links(self) -> dict[str, Link]:
        links = {}
        for name, prior in self.parameters.items():
            priors.to_plain(name, prior)
            high = float(getattr(prior.support, "upper_bound", math.inf))
            links[name] = Link(high, float(getattr(prior.support, "lower_bound", -math.inf)))
        return links

    @cached_property
    def drawn(self) -> dict[str, Float[np.ndarray, " draws"]]:
        """From each prior, on the link scale. They are the same each time."""
        keys = jax.random.split(jax.random.key(0), len(self.parameters))
        return {
            name: self.links[name].forward(prior.sample(key, (_DRAWS,))).clip(-1e300, 1e300)
            for key, (name, prior) in zip(keys, self.parameters.items(), strict=True)
        }

    def to_plain(self) -> dict[str, Any]:
        """All but the functions, which a file cannot hold."""
        plain = {name: priors.to_plain(name, prior) for name, prior in self.parameters.items()}
        columns = {"outcomes": list(self.outcomes), "inputs": list(self.inputs)}
        return {"name": self.name, **columns, "parameters": plain}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        parameters = {name: priors.from_plain(x) for name, x in plain["parameters"].items()}
        return cls(_absent, plain["outcomes"], parameters, None, plain["inputs"], plain["name"])


def _absent(**_: Any) -> Any:
    raise ModelError("This needs the model's functions. Use jb.load(path, likelihood=...).")
