"""The declaration of a mixture of response times: its columns, formulas and options."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, Literal

from jaxbeh.arguments import checked, fold_name, names
from jaxbeh.design import priors as priors_
from jaxbeh.design.declaration import (
    declared,
    number,
    on_columns,
    require_distinct,
    split_fixed,
    stated_priors,
)
from jaxbeh.design.formula import Formula
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.old_model import Contaminated
from jaxbeh.design.parameter import LinkedParameter
from jaxbeh.errors import ModelError, require_whole, suggest
from jaxbeh.mixture.weights import as_splits, split_name

MOST_COMPONENTS = 20
_ALIASES = {"lambda": "weight", "p": "weight", "mu": "mean", "sigma": "sd"}
_LINKS = {"mean": IDENTITY, "sd": Link()}


class Mixture(Contaminated):
    """Response times as a mixture of fast and slow kinds (Parsons 2020).

    The components are numbered from 1, fastest first. A trial of the first is rapid.

    Parameters
    ----------
    *formulas
        Such as `"weight ~ group + (1 | subject)"`. `weight`, `mean` and `sd` stand for those of
        every component, and `mean[1]` for one. A mean with no formula follows that of `weight`.
    rt
        The column of response times.
    subject
        The column that names the person, or several that do so together.
    components
        How many kinds of response there are.
    family
        With `"lognormal"`, the means and SDs are those of the logarithm of the time in seconds.
    cutoff
        The conventional boundary of rapid responses, in seconds.
    cycle
        For interrupted search: the seconds from one display to the next. The model is then of the
        time since the latest display, and responses to the first display are left out.
    contaminant
        The share of stray trials: `"estimate"`, or a number. 0 is the published model.
    trial
        The column that numbers the trials, after any that name their block. By default a person's
        rows are consecutive trials.
    priors
        NumPyro distributions for rows of the summary, on each row's own scale.
    fixed
        Values for rows of the summary, likewise. Weights are those of the fastest components, or
        all but one.
    """

    rt: str
    components: int
    family: Literal["normal", "lognormal"]
    cutoff: float
    cycle: float | None
    trial: tuple[str, ...]

    @checked
    def __init__(
        self,
        *formulas: str,
        rt: str = "rt",
        subject: str | Sequence[str] | None = None,
        components: int = 2,
        family: Literal["normal", "lognormal"] = "normal",
        cutoff: float = 0.5,
        cycle: float | None = None,
        contaminant: float | str = "estimate",
        trial: str | Sequence[str] | None = None,
        priors: Mapping[str, Any] | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> None:
        require_whole("components", components, least=1)
        if components > MOST_COMPONENTS:
            raise ModelError(f"`components` is {components}, and the limit is {MOST_COMPONENTS}.")
        self.rt, self.subject, self.trial = rt, names(subject), names(trial)
        self.components, self.family = int(components), family
        self.cutoff = number("cutoff", cutoff, above=0)
        self.cycle = None if cycle is None else number("cycle", cycle, above=0)
        self.contaminant, fixed = split_fixed(contaminant, fixed)
        self._fixed = tuple((first_weight(name), value) for name, value in fixed.items())
        self._priors = tuple((first_weight(name), p) for name, p in stated_priors(priors).items())
        held = as_splits(dict(self._fixed), self.components)
        known = dict.fromkeys([*map(kind, self.names), *self.names])
        self.formulas = tuple(declared(formulas, known, _ALIASES, held).values())

    def __check_init__(self) -> None:
        if self.family not in ("normal", "lognormal"):
            raise ModelError(f"`family` is 'normal' or 'lognormal', not {self.family!r}.")
        require_distinct(self._roles())
        if fold_name(self.rt) in map(fold_name, (*self.predictors, *self.groupings)):
            raise ModelError(f"A formula uses {self.rt!r}, which is what the model explains.")
        if self.cycle and self.cutoff >= self.cycle:
            raise ModelError(
                f"The cutoff of {self.cutoff:g} s must be under the cycle of {self.cycle:g} s."
            )
        parameters = {parameter.name: parameter for parameter in self.parameters}
        for name in (*self.fixed, *self.priors):
            if name not in parameters and not (self.formulas or self.subject):
                raise ModelError(f"The model has no free {name!r}. {suggest(name, parameters)}")
        for name, prior in self._priors:
            priors_.to_plain(name, prior)
        for name, parameter in parameters.items():
            link, value = parameter.link, parameter.fixed
            allowed = value is None or link.floor < value < link.ceiling
            if not allowed and (name, value) != ("contaminant", 0):
                raise ModelError(f"{name} cannot be {value:g}.")

    @property
    def held(self) -> dict[str, float]:
        """What is fixed, under the names that the user gave."""
        return dict(super().fixed)

    @property
    def fixed(self) -> Mapping[str, float]:
        """With weights as the splits that they imply."""
        return MappingProxyType(as_splits(self.held, self.components))

    @property
    def names(self) -> list[str]:
        """The weights' parameters, the means and the SDs.

        `split[k]` is component k's share of the trials that no faster component takes.
        """
        numbers = range(1, self.components + 1)
        weights = [split_name(k) for k in numbers[:-1]]
        return [*weights, *(f"{name}[{k}]" for name in ("mean", "sd") for k in numbers)]

    @property
    def parameters(self) -> tuple[LinkedParameter, ...]:
        """Those of `names`, and the contaminant's share."""
        given, found = {f.parameter: f for f in self.formulas}, {}
        for name in (*self.names, "contaminant"):
            sources = [name, kind(name), *("weight[1]", "weight") * (kind(name) == "mean")]
            usable = [given[x] for x in sources[: 1 if name in self.fixed else None] if x in given]
            formula = usable[0] if usable else Formula(name, "1")
            groups = [
                x._replace(effects=replace(x.effects, parameter=name)) for x in formula.groups
            ]
            formula = replace(formula, parameter=name, groups=tuple(groups))
            link = _LINKS.get(kind(name), Link(1.0))
            found[name] = LinkedParameter(formula, name, link, self.fixed.get(name))
        return tuple(found.values())

    @property
    def methods(self) -> tuple[str, ...]:
        """Those that can fit it, the default first."""
        if any(formula.groups for formula in self.formulas):
            return ("nuts",)
        return ("nuts", "mle") if self.predictors or self._priors else ("em", "mle", "nuts")

    def __repr__(self) -> str:
        time = f"(rt mod {self.cycle:g} s)" if self.cycle else "rt"
        time = f"log {time}" if self.family == "lognormal" else time
        return self._printed(
            f"Mixture of {self.components} {self.family} components, fastest first",
            f"{time} ~ Σ weight[k] N(mean[k], sd[k]²); the cutoff is {self.cutoff:g} s",
            on_columns(self._roles()),
            *(str(p) for p in self.parameters if p.formula.variables or p.formula.groups),
        )

    def _roles(self) -> list[tuple[str, str]]:
        roles = {"rt": [self.rt], "subject": self.subject, "trial": self.trial}
        return [(role, name) for role, columns in roles.items() for name in columns]


def kind(name: str) -> str:
    """`weight`, `mean`, `sd` or `contaminant`."""
    return name.split("[")[0].replace("split", "weight")


def first_weight(name: str) -> str:
    """`weight` alone means that of the rapid component."""
    return "weight[1]" if name == "weight" else name
