"""One trial, given its parameters. Built-in models and users' own are declared alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxbeh import catalogue, programs
from jaxbeh.arguments import checked, names
from jaxbeh.design import priors
from jaxbeh.design.declaration import one_of
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.parameter import Parameter
from jaxbeh.errors import ModelError, listing

_DRAWS = 2000
_NARROWEST_PRIOR = 0.009
_WIDEST_PRIOR = 11.0
_USUAL_SD = 0.5


class Hints(NamedTuple):
    """What is known of a likelihood's shape, which the engines would otherwise stumble on."""

    # The parameter that data say least about, and so the first to fix if a search fails.
    weakest: str | None = None
    # A parameter at whose 0 the likelihood has no upper limit.
    pole: str | None = None
    # Parameters that grow together without limit as the noise within a trial vanishes,
    scaled: tuple[str, ...] = ()
    # and how many times its starting value the first of them is once the noise plays no part.
    noiseless: float = math.inf
    # Parameters that trade off along lines, which their logarithms would bend.
    straight: tuple[str, ...] = ()
    # A scale in proportion to which the model's locations can grow.
    stretch: str | None = None


class TimeSummary(NamedTuple):
    """What starting values are made from. Each is an array of groups by starts."""

    decision: Float[np.ndarray, "groups starts"]  # The median time, less that start's ndt if any.
    spread: Float[np.ndarray, "groups starts"]  # A robust SD of the times.
    variety: Float[np.ndarray, "groups starts"]  # From 0 to 1, with which to make starts differ.


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A log density for one trial, to fit with `jb.Custom`.

    Every function takes its arguments by name, and is written in JAX.

    Parameters
    ----------
    log_prob
        A function of the outcomes, the inputs and the parameters, each an array over trials. It
        returns each trial's log density, and minus infinity, with a finite gradient, where that
        is 0.
    outcomes
        For plain numbers: the columns that it explains. One called `rt` comes in seconds.
    parameters
        For each, its default prior: a NumPyro distribution in natural units, whose support sets
        the link. Or a `jb.Parameter`, which can say more.
    sample
        For simulation and predictive plots: a function of a JAX key, and then of the inputs and
        the parameters. It returns a dict of the outcomes; for a time, `rt`; and for a choice and a
        time, `(choice, rt)`.
    inputs
        Other columns of numbers that every function takes.
    name
        What reports call the model.
    response
        What is observed: `"numbers"`, `"time"` or `"choice_and_time"`. With the last two, the
        outcomes are `rt` and `choice`, and the model gets deadlines, truncation and a contaminant.
    log_survival
        With times: the log probability of no response by `rt`. It takes no `choice`. If it is left
        out, `log_prob` is integrated numerically, which is slower.
    log_interval
        With times: the log probability of a response between `lower` and `upper`, which stand in
        place of `rt`. It is rarely needed.
    log_no_response
        For plain numbers: the log probability of a trial with no outcome, or with no `rt`. It takes
        no outcomes. Without it, such rows are left out and counted.
    starts
        With times: a NumPy function from a `TimeSummary` to a dict with a starting value for each
        parameter but `ndt`. Without it, starting values are drawn from the priors.
    plausible
        For the weak prior that keeps a maximum finite: a function of the parameters, and with
        times of `usual_time`, the person's usual decision time. It returns a dict with, for each
        parameter that can run away, its value over the largest plausible one.
    equation
        One line, for `print(model)`.
    description
        For the methods paragraph, after "modelled with". `{}` stands for the responses.
    references
        The works that `description` cites, in full, each under its citation there.
    aliases
        Other tools' names for parameters, for error messages: ours, or a sentence of advice.
    hints
        For built-in models.
    """

    log_prob: Callable[..., Any]
    outcomes: Sequence[str] = ()
    parameters: Mapping[str, Any] = field(default_factory=dict)
    sample: Callable[..., Any] | None = None
    inputs: Sequence[str] = ()
    name: str = "Custom model"
    _: KW_ONLY
    response: str = "numbers"
    log_survival: Callable[..., Any] | None = None
    log_interval: Callable[..., Any] | None = None
    log_no_response: Callable[..., Any] | None = None
    starts: Callable[..., Mapping[str, Any]] | None = None
    plausible: Callable[..., Mapping[str, Any]] | None = None
    equation: str = ""
    description: str = ""
    references: Mapping[str, str] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    hints: Hints = Hints()  # noqa: RUF009

    def __post_init__(self) -> None:
        if not (callable(self.log_prob) and isinstance(self.parameters, Mapping)):
            raise ModelError("Give a function, its outcomes, and a dict of each parameter's prior.")
        object.__setattr__(self, "parameters", dict(self.parameters))
        self._name_columns(outcomes=self.outcomes, inputs=self.inputs)
        arguments = [*self.outcomes, *self.inputs, *self.parameters]
        if len(set(arguments)) < len(arguments) or not (self.outcomes and self.parameters):
            raise ModelError(
                "A likelihood needs outcomes and parameters, whose names are all different; it has "
                f"{listing(arguments)}."
            )
        for name in self.parameters:
            self._check_parameter(name)

    @checked
    def _name_columns(self, outcomes: Sequence[str], inputs: Sequence[str]) -> None:
        one_of("response", self.response, catalogue.RESPONSES)
        usual = catalogue.RESPONSES[self.response].outcomes
        if usual and outcomes and set(names(outcomes)) != set(usual):
            raise ModelError(
                f"With response={self.response!r} the outcomes are {listing(usual)}. Leave "
                "`outcomes` out, and name their columns in the model."
            )
        object.__setattr__(self, "outcomes", usual or names(outcomes))
        object.__setattr__(self, "inputs", names(inputs))

    def _check_parameter(self, name: str) -> None:
        parameter = self.declared[name]
        if not parameter.has_stated_prior:
            if parameter.prior is not None and not callable(parameter.prior):
                priors.to_plain(name, parameter.prior)  # Which says what a prior must be.
            if self.starts is None:
                raise ModelError(
                    f"{name} needs a NumPyro distribution as its prior, since the likelihood has "
                    "no `starts` and so draws its starting values from the priors."
                )
            return
        priors.to_plain(name, parameter.prior)
        if parameter.range.floor == -math.inf and parameter.range.ceiling < math.inf:
            raise ModelError(f"{name} has only an upper bound. Give the model minus {name}.")
        if parameter.range == IDENTITY:
            low, high = np.quantile(self.prior_draws[name], [0.16, 0.84])
            has_usual_width = _NARROWEST_PRIOR < (high - low) / 2 < _WIDEST_PRIOR
            if not has_usual_width or abs(high + low) / 2 > 3 * _WIDEST_PRIOR:
                raise ModelError(
                    f"The engines take steps of about 1, and the prior of {name} lies from "
                    f"{low:.3g} to {high:.3g}. Give it an SD from 0.01 to 10, if need be in "
                    "another unit that your functions convert."
                )

    @cached_property
    def declared(self) -> dict[str, Parameter]:
        """The parameters, with a prior that was given alone made into a whole record."""
        return {
            name: given if isinstance(given, Parameter) else Parameter(prior=given)
            for name, given in self.parameters.items()
        }

    @cached_property
    def prior_draws(self) -> dict[str, Float[np.ndarray, " draws"]]:
        """From each stated prior, on its parameter's own link scale. They are always the same."""
        draws = {}
        for index, (name, parameter) in enumerate(self.declared.items()):
            if parameter.has_stated_prior:
                link = parameter.range
                drawn = _draw_from(parameter.prior, index, len(self.declared))
                draws[name] = link.forward(link.inside(np.asarray(drawn, float)))
        return draws

    @property
    def is_race(self) -> bool:
        """Whether a choice is among options with their own parameters, and not between bounds."""
        return any(parameter.per_option for parameter in self.declared.values())

    @property
    def sampler(self) -> Callable[..., Any]:
        if self.sample is None:
            raise ModelError(
                "To simulate or predict, the jb.Likelihood needs a `sample` function. A saved fit "
                "gets it back from jb.load(path, likelihood=...)."
            )
        return self.sample

    @property
    def words(self) -> str:
        """`description`, or else a place for one."""
        return self.description or f"our own likelihood ({self.name}) [give its equation]"

    def usual_sd(self, name: str) -> float:
        """Between people, on the parameter's own link scale."""
        parameter = self.declared[name]
        if parameter.sd is not None:
            return parameter.sd
        if not parameter.has_stated_prior:
            return _USUAL_SD
        prior_sd = np.ptp(np.quantile(self.prior_draws[name], [0.16, 0.84])) / 2
        return float(f"{prior_sd / 2:.1g}")

    def to_plain(self) -> dict[str, Any]:
        """What identifies it, apart from the functions, which a file cannot hold."""
        plain = {
            "name": self.name,
            "outcomes": list(self.outcomes),
            "inputs": list(self.inputs),
            "parameters": {name: _to_plain(name, x) for name, x in self.parameters.items()},
        }
        if self.response != "numbers":
            plain["response"] = self.response
        if self.log_no_response:
            plain["scores_no_response"] = True
        if self.plausible:
            plain["has_weak_prior"] = True
        return plain

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        """With functions that only say how to get the real ones back."""
        return cls(
            _absent,
            plain["outcomes"],
            {name: _from_plain(x) for name, x in plain["parameters"].items()},
            inputs=plain["inputs"],
            name=plain["name"],
            response=plain.get("response", "numbers"),
            log_no_response=_absent if plain.get("scores_no_response") else None,
            starts=_absent if "response" in plain else None,
            plausible=_absent if plain.get("has_weak_prior") else None,
        )


@partial(programs.jit, static_argnames=("count",))
def _draw_from(prior: Any, index: int, count: int) -> Float[Array, " draws"]:
    """With the random key of one among `count` parameters."""
    return prior.sample(jax.random.split(jax.random.key(0), count)[index], (_DRAWS,))


def _absent(*_: Any, **__: Any) -> Any:
    raise ModelError("This needs the model's functions. Use jb.load(path, likelihood=...).")


def _to_plain(name: str, given: Any) -> dict[str, Any]:
    if not isinstance(given, Parameter):
        return priors.to_plain(name, given)
    return {each.name: getattr(given, each.name) for each in fields(given)} | {
        "link": given.range.to_plain(),
        "prior": priors.to_plain(name, given.prior) if given.has_stated_prior else None,
        "population_prior": None,
    }


def _from_plain(plain: Mapping[str, Any]) -> Any:
    if "distribution" in plain:
        return priors.from_plain(plain)
    parameter = Parameter(**plain)
    prior = plain["prior"] and priors.from_plain(plain["prior"])
    return replace(parameter, link=Link.named(plain["link"]), prior=prior)
