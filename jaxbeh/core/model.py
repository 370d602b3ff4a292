"""A declaration: a likelihood, the columns of its response, and a formula for each parameter.

This file and what it imports load no pandas, so one file can hold a model's pure functions and its
declaration too.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from jaxtyping import Float

from jaxbeh import catalogue
from jaxbeh.arguments import checked, names
from jaxbeh.core import rules
from jaxbeh.core.likelihood import Likelihood
from jaxbeh.design import priors as prior_texts
from jaxbeh.design import ties, variables
from jaxbeh.design.declaration import (
    CORRELATE,
    declared,
    on_columns,
    split_flat,
    stated_values,
    with_flat,
)
from jaxbeh.design.formula import Formula, formula_text, parse
from jaxbeh.design.links import Link, LinkName
from jaxbeh.design.parameter import LinkedParameter, Parameter
from jaxbeh.errors import ModelError, listing, mapping, require_whole, suggest

if TYPE_CHECKING:
    from jaxbeh.core.dynamics import Dynamics
    from jaxbeh.core.problem import Problem
    from jaxbeh.core.request import Request
    from jaxbeh.core.response import Response
    from jaxbeh.core.trials import Trials
    from jaxbeh.data.table import Table

_LEFT_OUT_IF_EMPTY = ("tied", "links", "columns")


class _Signature:
    """Makes `help` and notebooks list the response's options among a model's arguments."""

    def __get__(self, _: "Model | None", kind: type["Model"]) -> inspect.Signature | None:
        likelihood = getattr(kind, "likelihood", None)
        return likelihood and inspect.Signature(list(kind.arguments(likelihood).values()))


class Model:
    """What every model takes. It holds no data, and cannot be changed.

    Parameters
    ----------
    *formulas
        Such as `"k ~ emphasis"`, at most one per parameter, with any group effects such as
        `(1 | item)`. A parameter with none is a constant.
    subject
        The column that names the person. The parameters then vary by person, in each condition.
        A formula with its own term by person is left as it is, and `(0 | id)` means no effect.
    correlate
        Which of those effects correlate: those `"within"` each parameter, `"all"` or `"none"`.
    priors
        NumPyro distributions for rows of the summary, on each row's own scale. Under `"mle"` they
        are penalties, and a weak prior keeps the other estimates finite. `"flat"` leaves that out,
        as does `"others": "flat"` among your own.
    fixed
        Natural values for parameters, or link-scale values for single coefficients.
    tied
        Such as `{"k_E[neutral]": "k_E[accuracy]"}`. Each key, a coefficient or a constant,
        always equals its value on the link scale, and has no row in the summary.
    links
        The scale on which a parameter's effects add, in place of its usual one: `"identity"`,
        `"log"`, `"logit"`, or a pair of limits for a logit between them.
    columns
        The column for each of a likelihood's inputs, or of its outcomes if those are plain
        numbers, where its name in the data is another.
    **options
        Those of its kind of response, which name the columns. Each can be read back as an
        attribute.
    """

    likelihood: Likelihood
    dynamics: "Dynamics | None" = None
    # How the summary's rows begin that are not named after a parameter, and their ranges.
    other_rows: ClassVar[Mapping[str, Link]] = {}
    # Other names that `jb.simulate` takes for a parameter.
    synonyms: ClassVar[Mapping[str, str]] = {}
    # The value of a row of the summary that means no effect, where that is not 0.
    nulls: ClassVar[Mapping[str, float]] = {}
    may_change = False  # Whether its functions are a user's, and so may differ after a fit.
    _is_frozen = False
    __signature__: ClassVar[Any] = _Signature()

    @checked
    def __init__(
        self,
        *formulas: str,
        subject: str | Sequence[str] | None = None,
        correlate: Literal["within", "all", "none"] = "within",
        priors: Mapping[str, Any] | Literal["flat"] | None = None,
        fixed: Mapping[str, float] | None = None,
        tied: Mapping[str, str] | None = None,
        links: Mapping[str, LinkName] | None = None,
        columns: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        known = self.arguments(self.likelihood)
        for name in options.keys() - known.keys():
            others = suggest(name, [x for x in known if x not in ("formulas", "likelihood")])
            raise ModelError(f"{type(self).__name__} has no option {name!r}. {others}")
        self.written = tuple(formula_text(text) for text in formulas)
        self.subject = names(subject)
        self.correlate = correlate
        self.given_priors, self.is_flat = split_flat(priors)
        self.given_values = stated_values(fixed)
        self._given_ties = ties.stated_ties(tied)
        self._given_links = mapping("links", links, "{'v': 'identity'}")
        self._given_columns = mapping("columns", columns, "{'rt': 'latency'}")
        self.response: Response = self.response_type(self.likelihood)(self, **options)
        self._implied_values: Mapping[str, float] = {}
        formulas_by_name = self._read_formulas()
        self._implied_values = self.implied(formulas_by_name, self.fixed)
        self.formulas = tuple(formulas_by_name.get(x, Formula(x, "1")) for x in self.declared)
        self._is_frozen = True
        rules.check(self)

    def _read_formulas(self) -> dict[str, Formula]:
        texts = [self.response.resolved(text) for text in self.written]
        formulas = declared(texts, self.declared, self.likelihood.aliases, self.fixed)
        for usual in map(parse, self.usual_formulas()):
            if usual.parameter not in (*formulas, *self.fixed, *self.tied):
                formulas[usual.parameter] = usual
        return formulas

    # What a model of its own kind may override.

    @classmethod
    def response_type(cls, likelihood: Likelihood) -> type["Response"]:
        return catalogue.RESPONSES[likelihood.response].load()

    def problem_type(self) -> type["Problem"]:
        from jaxbeh.core.problem import Problem

        return Problem

    def fit_type(self) -> type[Any]:
        """The subclass of `Fit` that `jb.fit` returns."""
        return self.response.fit_type()

    @property
    def methods(self) -> tuple[str, ...]:
        """Those that can fit it as it is declared, the default first."""
        return ("nuts", "laplace") if self.groupings else ("mle", "nuts")

    def own_engine(self, method: str) -> Callable[..., Any] | None:
        """The `Engine` of a method that is this model's alone."""
        return None

    def as_fitted(self, request: "Request", table: "Table") -> tuple["Model", "Table"]:
        """The model to fit, if the method or the data call for another form of it, and its rows."""
        return self, table

    def takes_any_people(self, method: str) -> bool:
        """Whether a column of people that the user did not name becomes its `subject`."""
        return False

    def heeds_ties(self, method: str) -> bool:
        """Whether this method works on the `Problem`'s coefficients, and so takes `tied`."""
        return self.own_engine(method) is None

    def usual_formulas(self) -> Sequence[str]:
        """For parameters that are not fixed, tied to another or given a formula."""
        return self.response.usual_formulas()

    def implied(
        self, formulas: Mapping[str, Formula], fixed: Mapping[str, float]
    ) -> Mapping[str, float]:
        """What must be fixed too, for the model to be identified."""
        return {}

    def check_values(self, values: Mapping[str, Float[np.ndarray, "..."] | float]) -> None:
        """Refuse fixed or simulated values that are each in range, but impossible together."""

    def check_recoverable(self, true: Mapping[str, Any]) -> None:
        """Refuse values that can be simulated, but that no fit would report under these names."""

    def check_likelihood(self, trials: "Trials") -> None:
        """Try out functions that the package's own tests have not seen."""

    # What follows from the declaration.

    @property
    def declared(self) -> dict[str, Parameter]:
        """The likelihood's parameters, then those of any dynamics, then the response's."""
        of_dynamics = self.dynamics.parameters if self.dynamics else {}
        return {**self.likelihood.declared, **of_dynamics, **self.response.parameters}

    @property
    def parameters(self) -> tuple[LinkedParameter, ...]:
        links = {**self.response.links, **self.links}
        fixed = self.fixed
        return tuple(
            LinkedParameter(formula, x.meaning, links.get(name, x.range), fixed.get(name), x.range)
            for formula, (name, x) in zip(self.formulas, self.declared.items(), strict=True)
        )

    @property
    def fixed(self) -> Mapping[str, float]:
        return MappingProxyType(
            {**self._implied_values, **self.given_values, **self.response.fixed}
        )

    @property
    def priors(self) -> Mapping[str, Any]:
        usual = {name: x for name, x in self.response.priors.items() if name not in self.tied}
        return MappingProxyType({**usual, **self.given_priors})

    @property
    def has_weak_prior(self) -> bool:
        """Whether a maximum is kept within the likelihood's `plausible` values."""
        return self.likelihood.plausible is not None and not self.is_flat

    def require_priors(self, purpose: str) -> None:
        """Refuse flat priors, for a `purpose` that needs a distribution for every parameter."""
        if self.is_flat:
            raise ModelError(
                f"{purpose} needs a proper prior for every parameter, and 'flat' is only for a "
                "maximum. Take it out of `priors`, to use the default ones."
            )

    @property
    def tied(self) -> Mapping[str, str]:
        return MappingProxyType(self._given_ties)

    @property
    def leaders(self) -> dict[str, str]:
        """For each parameter that is tied to another: the one whose group effects it shares."""
        return ties.leaders(self.tied, self.declared)

    @property
    def links(self) -> Mapping[str, Link]:
        """Those that the user chose."""
        return MappingProxyType({name: Link.named(x) for name, x in self._given_links.items()})

    @property
    def columns(self) -> Mapping[str, str]:
        return MappingProxyType(self._given_columns)

    @property
    def personal(self) -> tuple[str, ...]:
        """The parameters to which `subject` gives effects of their own.

        One that is otherwise common to everyone gets them with a predictor, since a comparison
        must allow for how people differ.
        """
        return tuple(
            formula.parameter
            for formula in self.formulas
            if self.declared[formula.parameter].personal or formula.variables
            if formula.parameter not in (*self.fixed, *self.leaders) and not formula.common_to
        )

    @property
    def variables(self) -> tuple[str, ...]:
        """What the formulas read, apart from what only names a group."""
        return variables.predictors(self.formulas)

    @property
    def predictors(self) -> tuple[str, ...]:
        """The `variables` that are columns."""
        return tuple(x for x in self.variables if x not in self.response.own_variables)

    @property
    def groupings(self) -> tuple[str, ...]:
        """What names people, items and so on. It is empty if there are no group effects."""
        return variables.groupings(self.formulas, self.subject)

    @property
    def grouping_columns(self) -> tuple[str, ...]:
        return tuple(x for x in self.groupings if x not in self.response.own_variables)

    @property
    def people(self) -> tuple[str, ...]:
        """`subject`, or else the groups that are named like people, or that have most terms."""
        return self.subject or variables.people(self.formulas, self.response.own_variables)

    @property
    def trial_columns(self) -> Sequence[str]:
        """Those that put a person's trials in order, if any do. The last one numbers them."""
        return self.dynamics.trial if self.dynamics else self.response.columns().order or ()

    # Saving and printing.

    @classmethod
    def arguments(cls, likelihood: Likelihood) -> dict[str, inspect.Parameter]:
        """Those of the class and of the response, with each `**options` spelled out."""
        own = _arguments(cls)
        _, *options = _arguments(cls.response_type(likelihood)).values()
        every = [*own.values(), *options]
        in_order = sorted(every, key=lambda argument: argument.kind)
        return {argument.name: argument for argument in in_order}

    def to_plain(self) -> dict[str, Any]:
        """The arguments that rebuild this model, as JSON can hold them."""
        priors = {name: prior_texts.to_plain(name, x) for name, x in self.given_priors.items()}
        converted = {
            "formulas": list(self.written),
            "priors": with_flat(priors) if self.is_flat else priors,
            "fixed": dict(self.given_values),
            "tied": dict(self.tied),
            "links": {name: link.to_plain() for name, link in self.links.items()},
            "columns": dict(self.columns),
            **self.response.to_plain(),
        }
        plain = {}
        for name in self.arguments(self.likelihood):
            value = converted[name] if name in converted else getattr(self, name)
            if value or name not in _LEFT_OUT_IF_EMPTY:
                plain[name] = value
        return plain

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any], *first: Any) -> Self:
        """`first` are any arguments that come before the formulas."""
        options = dict(plain)
        if isinstance(plain["priors"], Mapping):
            options["priors"] = {
                name: x if isinstance(x, str) else prior_texts.from_plain(x)
                for name, x in plain["priors"].items()
            }
        return cls(*first, *options.pop("formulas", ()), **options)

    def __repr__(self) -> str:
        lines = [self.likelihood.name, self.likelihood.equation]
        lines.append(on_columns(self.response.roles.items()))
        lines += self.response.printed()
        lines += self.dynamics.printed() if self.dynamics else []
        lines += [str(x) for x in self.parameters if x.fixed is None and x.name not in self.leaders]
        if self.subject:
            varied = listing(self.personal, most=len(self.personal), quoted=False)
            lines.append(f"By {':'.join(self.subject)}: {varied}, {CORRELATE[self.correlate]}")
        lines += [f"Fixed: {name} = {value:g}" for name, value in self.fixed.items()]
        lines += [f"Tied: {text}" for text in ties.each_described(self.tied)]
        lines += [f"Prior: {text}" for text in prior_texts.each_described(self.priors)]
        if self.is_flat:
            lines.append("Other priors: flat")
        stated = {
            name: parameter.prior
            for name, parameter in self.declared.items()
            if parameter.has_stated_prior and name not in (*self.fixed, *self.tied, *self.priors)
        }
        lines += [f"Prior, but not under mle: {x}" for x in prior_texts.each_described(stated)]
        return "\n  ".join(filter(None, lines))

    def __getattr__(self, name: str) -> Any:
        response = self.__dict__.get("response")
        if response is None or name not in _arguments(type(response)):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(response, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_frozen:
            raise AttributeError("A model cannot be changed. Declare a new one.")
        super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.to_plain() == other.to_plain()  # pyright: ignore

    def __hash__(self) -> int:
        return hash((type(self), self.formulas))


@functools.cache
def _arguments(kind: type) -> dict[str, inspect.Parameter]:
    """Those of `__init__`, and of each parent's to which it passes `**options` on."""
    arguments = {}
    for parent in kind.__mro__[:-1]:
        if "__init__" in vars(parent):
            _, *own = inspect.signature(parent.__init__).parameters.values()
            named = [argument for argument in own if argument.kind != argument.VAR_KEYWORD]
            arguments |= {x.name: x for x in named if x.name not in arguments}
            if len(named) == len(own):
                break
    return arguments


def require_model(model: Any, seed: int = 0) -> None:
    """Check a verb's first argument, and its seed."""
    if not isinstance(model, Model):
        raise ModelError(
            f"The first argument must be a model, such as jb.RDM(), not {type(model)}."
        )
    require_whole("seed", seed, least=0)
