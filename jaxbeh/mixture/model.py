"""The declaration of a mixture of response times."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from jaxbeh.arguments import checked
from jaxbeh.core.likelihood import Likelihood
from jaxbeh.core.model import Model
from jaxbeh.design import priors as prior_texts
from jaxbeh.design import ties, variables
from jaxbeh.design.declaration import declared, number, on_columns, stated_priors, stated_values
from jaxbeh.design.formula import Formula
from jaxbeh.design.links import Link
from jaxbeh.design.parameter import LinkedParameter
from jaxbeh.errors import ModelError, mapping, require_whole
from jaxbeh.mixture.declaration import FAMILIES, mixture_likelihood
from jaxbeh.mixture.parameters import as_splits, kind_of, parameter_names

if TYPE_CHECKING:
    from jaxbeh.core.problem import Problem
    from jaxbeh.core.request import Request
    from jaxbeh.core.response import Response
    from jaxbeh.data.table import Table

MOST_COMPONENTS = 20
POOLING = ("em", "mle")  # The methods under which people have no effects.
_LATER_WEIGHTS = {f"weight[{k}]": Link(1.0) for k in range(2, MOST_COMPONENTS + 1)}
_FORMULA_ALIASES = {"lambda": "weight", "p": "weight", "mu": "mean", "sigma": "sd"}


class Mixture(Model):
    """Response times as a mixture of fast and slow kinds (Parsons 2020).

    The components are numbered from 1, fastest first. A trial of the first is rapid.

    Parameters
    ----------
    *formulas
        Such as `"weight ~ group"`. `weight`, `mean` and `sd` stand for those of
        every component, and `mean[1]` for one. A mean with no formula follows that of `weight`.
    components
        How many kinds of response there are.
    family
        With `"lognormal"`, the means and SDs are those of the logarithm of the time in seconds.
    cutoff
        The conventional boundary of rapid responses, in seconds.
    subject
        The column that names the person, or several that do so together. Under `"nuts"` and
        `"laplace"` people have their own weights and means in each condition, and their own SDs if
        those have a predictor. Otherwise they are pooled.
    cycle
        For interrupted search: the seconds from one display to the next. The model is then of the
        time since the latest display, and responses to the first display are left out.
    trial
        The column that numbers the trials, after any that name their block. By default a person's
        rows are consecutive trials.
    fixed
        Values for rows of the summary. Weights are those of the fastest components, or all but one.
    **options
        `rt`, `contaminant`, `deadline`, `rt_bounds`, `truncation`, `priors`, `tied` and `links`,
        as for every model of times.
    """

    likelihood = mixture_likelihood(2, "normal")
    other_rows = MappingProxyType({**_LATER_WEIGHTS, "median[": Link()})
    synonyms = MappingProxyType({"weight": "weight[1]"})
    shares_cuts = False  # Between people, as it does under a method that pools them.
    _is_pooled = False
    _least_sd = 0.0

    @checked
    def __init__(
        self,
        *formulas: str,
        components: int = 2,
        family: Literal["normal", "lognormal"] = "normal",
        cutoff: float = 0.5,
        **options: Any,
    ) -> None:
        require_whole("components", components, least=1)
        if components > MOST_COMPONENTS:
            raise ModelError(f"`components` is {components}, and the limit is {MOST_COMPONENTS}.")
        if family not in FAMILIES:
            raise ModelError(f"`family` is 'normal' or 'lognormal', not {family!r}.")
        if options.get("correlate", "within") != "within":
            raise ModelError(
                "A mixture takes no `correlate`. In its formulas, write (1 |p| subject)."
            )
        self.components = int(components)
        self.family = family
        self.cutoff = number("cutoff", cutoff, above=0)
        self.likelihood = mixture_likelihood(self.components, family)
        options["fixed"] = self._by_row_name(stated_values(options.get("fixed")))
        options["priors"] = self._by_row_name(stated_priors(options.get("priors")))
        options["links"] = self._for_each_component(options.get("links"))
        super().__init__(*formulas, **options)
        for name in self.names:
            if kind_of(name) == "weight" and self.fixed.get(name) == 0:  # It can be simulated.
                raise ModelError(f"{name} cannot be 0. Use fewer components.")

    def _by_row_name(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {self.row_name(name): value for name, value in given.items()}

    def _for_each_component(self, links: Any) -> dict[str, Any]:
        given = mapping("links", links, "{'mean': 'log'}")
        kinds = {name: kind_of(name) for name in self.names}
        of_kinds = {name: given[kind] for name, kind in kinds.items() if kind in given}
        return of_kinds | {name: x for name, x in given.items() if name not in kinds.values()}

    def _read_formulas(self) -> dict[str, Formula]:
        """Each parameter takes its own formula, or else that of its kind."""
        known = dict.fromkeys([*map(kind_of, self.names), *self.names])
        written = declared(self.written, known, _FORMULA_ALIASES, self.fixed)
        formulas = {}
        for name in self.names:
            sources = [name]
            if name not in self.fixed:
                sources.append(kind_of(name))
                if kind_of(name) == "mean":
                    sources += ["weight[1]", "weight"]
            usable = [written[source] for source in sources if source in written]
            if usable:
                formulas[name] = _for_parameter(usable[0], name)
        return formulas

    # What it overrides.

    @classmethod
    def response_type(cls, likelihood: Likelihood) -> type["Response"]:
        from jaxbeh.mixture.response import MixtureTime

        return MixtureTime

    def problem_type(self) -> type["Problem"]:
        from jaxbeh.mixture.problem import MixtureProblem

        return MixtureProblem

    def fit_type(self) -> type[Any]:
        from jaxbeh.mixture.fit import MixtureFit

        return MixtureFit

    @property
    def methods(self) -> tuple[str, ...]:
        if any(formula.groups for formula in self.formulas):
            return ("nuts", "laplace")
        if self.predictors or self.given_priors:
            methods = ("nuts", "mle")
        elif self.may_hide_times or self.links or self.tied:
            methods = ("mle", "nuts")
        else:
            methods = ("em", "mle", "nuts")
        return (*methods, "laplace") if self.subject else methods

    def own_engine(self, method: str) -> Callable[..., Any] | None:
        if method == "em":
            from jaxbeh.mixture import resampling

            return resampling.estimate
        if method == "mle":
            from jaxbeh.mixture import maximising

            return maximising.estimate
        return None

    def heeds_ties(self, method: str) -> bool:
        return method != "em"

    def takes_any_people(self, method: str) -> bool:
        """EM only resamples them."""
        return method == "em" and not self.subject

    def as_fitted(self, request: "Request", table: "Table") -> tuple[Model, "Table"]:
        fitted = copy.copy(self)
        vars(fitted).update(shares_cuts=request.method in POOLING)
        return fitted, table

    def check_recoverable(self, true: Mapping[str, Any]) -> None:
        means = [true[name] for name in self.names if kind_of(name) == "mean" and name in true]
        if all(map(np.isscalar, means)) and means != sorted(means):
            raise ModelError(f"A fit numbers components fastest first, but the means are {means}.")

    @property
    def fixed(self) -> Mapping[str, float]:
        """With weights as the splits that they imply."""
        return MappingProxyType(as_splits(self.held, self.components))

    @property
    def parameters(self) -> tuple[LinkedParameter, ...]:
        parameters = super().parameters
        floored = {
            x.name
            for x in parameters
            if kind_of(x.name) == "sd" and x.fixed is None and not x.formula.variables
        } - set(self.links)
        if any((name in floored) != (other in floored) for name, other in self.tied.items()):
            return parameters  # A tie holds on the link scale, which a floor would shift.
        link = Link(floor=self._least_sd)
        return tuple(replace(x, link=link) if x.name in floored else x for x in parameters)

    @property
    def groupings(self) -> tuple[str, ...]:
        return () if self._is_pooled else super().groupings

    @property
    def grouping_columns(self) -> tuple[str, ...]:
        return variables.groupings(self.formulas, self.subject)

    # What is its own.

    def row_name(self, name: str) -> str:
        """`weight` alone means that of the rapid component."""
        return self.synonyms.get(name, name)

    @property
    def names(self) -> list[str]:
        """The weights' parameters, the means and the SDs.

        `split[k]` is component k's share of the trials that no faster component takes.
        """
        return parameter_names(self.components)

    @property
    def held(self) -> dict[str, float]:
        """What is fixed, under the names that the user gave."""
        return dict(super().fixed)

    @property
    def is_logged(self) -> bool:
        """Whether the components are normal in the logarithm of the time."""
        return self.family == "lognormal"

    @property
    def may_hide_times(self) -> bool:
        """Whether any may be censored, or truncated at stated limits."""
        has_limits = self.truncation not in (None, "observed")
        return has_limits or self.deadline is not None or self.rt_bounds is not None

    def pooled(self, least_sd: float = 0.0) -> Self:
        """As `"em"` and `"mle"` fit it: people are named, but have no effects.

        An SD that is one constant has its link's floor at `least_sd`, so that a search reaches it.
        """
        pooled = copy.copy(self)
        vars(pooled).update(_is_pooled=True, _least_sd=least_sd)
        return pooled

    def plain(self, **changes: Any) -> "Mixture":
        """Of the same times, but with no people, formulas, priors, links, ties or fixed values."""
        kept = ("rt", "cycle", "contaminant", "deadline", "rt_bounds", "truncation")
        options = {name: getattr(self, name) for name in (*kept, "components", "family", "cutoff")}
        return Mixture(**options | changes)

    def __repr__(self) -> str:
        time = f"(rt mod {self.cycle:g} s)" if self.cycle else "rt"
        if self.is_logged:
            time = f"log {time}"
        roles = [("rt", self.rt), *(("subject", name) for name in self.subject)]
        roles += [("trial", name) for name in self.trial]
        lines = [
            self.likelihood.name,
            f"{time} ~ Σ weight[k] N(mean[k], sd[k]²); the cutoff is {self.cutoff:g} s",
            on_columns(roles),
            *self.response.printed(),
        ]
        for parameter in self.parameters:
            if (
                parameter.formula.variables
                or parameter.formula.groups
                or parameter.name in self.links
            ):
                lines.append(str(parameter))
        lines += [f"Fixed: {name} = {value:g}" for name, value in self.fixed.items()]
        lines += [f"Tied: {text}" for text in ties.each_described(self.tied)]
        lines += [f"Prior: {text}" for text in prior_texts.each_described(self.priors)]
        if self.is_flat:
            lines.append("Other priors: flat")
        return "\n  ".join(lines)


def _for_parameter(formula: Formula, name: str) -> Formula:
    groups = (x._replace(effects=replace(x.effects, parameter=name)) for x in formula.groups)
    return replace(formula, parameter=name, groups=tuple(groups))
