"""The declaration of a signal detection model."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxbeh.arguments import checked
from jaxbeh.core.likelihood import Hints, Likelihood
from jaxbeh.core.model import Model
from jaxbeh.design import priors as prior_texts
from jaxbeh.design import ties
from jaxbeh.design.declaration import FLAT, on_columns, stated_priors, stated_values
from jaxbeh.design.formula import Formula
from jaxbeh.design.links import CORRELATION, IDENTITY, Link, LinkName
from jaxbeh.design.parameter import LinkedParameter, Parameter
from jaxbeh.errors import ModelError, listing
from jaxbeh.sdt.likelihood import answer_log_prob, answer_sample
from jaxbeh.sdt.starts import starting_values

if TYPE_CHECKING:
    from jaxbeh.core.problem import Problem
    from jaxbeh.core.request import Request
    from jaxbeh.core.response import Response
    from jaxbeh.data.table import Table

# Each parameter's row in the summary of a population.
MEANS = {"d": "mu_d", "c": "mu_c", "sigma_s": "sigma_s"}
IF_CORRELATED = "sigma_s_if_correlated"
_NOT_TAKEN = {
    "correlate": "Give 'correlation_d_c' a prior or a value, or correlate effects in a formula.",
    "columns": "Name them with `stimulus`, `response`, `confidence`, `rating` and `count`.",
}


def _plausible(
    greatest_z: Float[Array, " 2"], d: Array, c: Array, sigma_s: Array, **widths: Array
) -> dict[str, Array]:
    """`d` runs away with the z of a rate. Any rate that the trials can show is left as it is."""
    of_noise = (-d / 2 - c) / greatest_z[0]
    of_signals = (d / 2 - c) / (sigma_s * greatest_z[1])
    return {
        "d": jnp.stack(jnp.broadcast_arrays(of_noise, of_signals)),
        "sigma_s": jnp.log(sigma_s) / jnp.log(3),
        **{name: width / 4 for name, width in widths.items()},
    }


class SDT(Model):
    """Signal detection with unequal variances, for a population (Lages 2024) or one observer.

    Evidence is `N(-d/2, 1)` on a noise trial and `N(d/2, sigma_s²)` on a signal trial, and the
    answer is yes when it exceeds `c`. `d` and `c` vary normally between people.

    Parameters
    ----------
    *formulas
        For `d`, `c` and `sigma_s`, such as `"d ~ condition + (1 | item)"`.
    subject
        The column that names the person, or several that do so together. With `None`, or if
        each fit has one person, the model is of a single observer. Every effect that changes
        within a person varies by person, as does `sigma_s` if it has a predictor, unless its
        formula has a term by person. `(0 | subject)` means no effect by person.
    stimulus
        The column that tells signal from noise. Without it, each row holds the counts `hits`,
        `n_signal`, `false_alarms` and `n_noise`.
    response, rating
        With `stimulus`: a column of yes and no, or one of ratings from surest noise to surest
        signal.
    confidence
        With `response`: a column of how sure each answer was. The two make one rating scale.
    count
        A column of how many trials each row stands for.
    signal, yes
        The label or labels that mean signal, and yes. By default: 1 of 0 and 1, true, yes, old
        or signal.
    ratings
        The scale, from surest noise to surest signal, or that of `confidence`, from least to most
        sure. By default, the numbers in the data.
    variance
        `"equal"` holds `sigma_s` at 1.
    priors
        `"lages"` for the paper's, or NumPyro distributions for rows of the summary. `"flat"` asks
        for a plain maximum.
    fixed
        Values for rows of the summary, on each row's own scale.
    tied
        Coefficients of one parameter that are equal, such as `{"d_cue[b]": "d_cue[a]"}`.
    links
        The scale on which a parameter's effects add, such as `{"d": "log"}`.
    """

    likelihood = Likelihood(
        answer_log_prob,
        outcomes=["yes"],
        inputs=["signal"],
        parameters={
            "d": Parameter("sensitivity, in SDs of the noise", "identity", sd=1.0),
            "c": Parameter("criterion, in SDs of the noise", "identity", sd=0.5),
            "sigma_s": Parameter("SD of the signal", sd=0.25, personal=False, default=1.0),
        },
        sample=answer_sample,
        starts=starting_values,
        plausible=_plausible,
        name="Signal detection model",
        equation="Evidence is N(-d/2, 1) for noise and N(d/2, sigma_s²) for a signal",
        aliases={
            **dict.fromkeys(["mu_d", "dprime", "d'"], "d"),
            **dict.fromkeys(["mu_c", "criterion"], "c"),
            "s": "sigma_s",
        },
        hints=Hints(stretch="sigma_s"),
    )
    other_rows: ClassVar = {
        **dict.fromkeys(["mu_d", "mu_c"], IDENTITY),
        **dict.fromkeys(["sigma_d", "sigma_c", "sigma_width", "width[", IF_CORRELATED], Link()),
        "correlation_d_c": CORRELATION,
    }
    synonyms: ClassVar = {"mu_d": "d", "mu_c": "c"}
    nulls: ClassVar = {"sigma_s": 1.0, IF_CORRELATED: 1.0}

    @checked
    def __init__(
        self,
        *formulas: str,
        subject: str | Sequence[str] | None = "subject",
        stimulus: str | None = None,
        response: str | None = None,
        confidence: str | None = None,
        rating: str | None = None,
        count: str | None = None,
        signal: Any = None,
        yes: Any = None,
        ratings: Sequence[Any] | None = None,
        variance: Literal["unequal", "equal"] = "unequal",
        priors: Mapping[str, Any] | Literal["lages", "flat"] | None = None,
        fixed: Mapping[str, float] | None = None,
        tied: Mapping[str, str] | None = None,
        links: Mapping[str, LinkName] | None = None,
        **options: Any,
    ) -> None:
        for name in options.keys() & _NOT_TAKEN:
            raise ModelError(f"SDT has no option {name!r}. {_NOT_TAKEN[name]}")
        if variance not in ("unequal", "equal"):
            raise ModelError(f"`variance` is 'unequal' or 'equal', not {variance!r}.")
        self.variance = variance
        self.prior_set = None if isinstance(priors, Mapping) or priors == FLAT else priors
        if self.prior_set not in (None, "lages"):
            raise ModelError(
                f"`priors` is 'lages', 'flat' or a dict of distributions, not {priors!r}."
            )
        rows = MEANS if subject else self.synonyms
        given_priors = {} if self.prior_set else stated_priors(priors)
        super().__init__(
            *formulas,
            subject=subject,
            priors={rows.get(name, name): x for name, x in given_priors.items()},
            fixed={rows.get(name, name): x for name, x in stated_values(fixed).items()},
            tied=tied,
            links=links,
            stimulus=stimulus,
            response=response,
            confidence=confidence,
            rating=rating,
            count=count,
            signal=signal,
            yes=yes,
            ratings=ratings,
            **options,
        )
        self._check_formulas()
        self._check_ties()

    def _check_formulas(self) -> None:
        *_, of_sigma = self.formulas
        varies = of_sigma.variables or of_sigma.groups or "sigma_s" in self.priors
        if self.variance == "equal" and (varies or self.fixed["sigma_s"] != 1):
            raise ModelError(
                "variance='equal' holds sigma_s at 1, so it cannot have a formula, a prior or "
                "another value."
            )
        for parameter in self.parameters:
            if parameter.fixed is not None and parameter.formula.variables:
                raise ModelError(
                    f"{parameter.name} is fixed, so it cannot also follow '{parameter.formula}'."
                )
        if self.groupings and not self.subject:
            raise ModelError(
                "A single observer takes no group effects. Name the people with `subject`, or "
                "take those terms out."
            )

    def _check_ties(self) -> None:
        prefixes = [f"{formula.parameter}_" for formula in self.formulas if formula.variables]
        for name, other in self.tied.items():
            if not any(name.startswith(x) and other.startswith(x) for x in prefixes):
                raise ModelError(
                    f"{name} cannot be tied to {other}. Signal detection ties only coefficients "
                    "of one parameter's formula."
                )

    @classmethod
    def response_type(cls, likelihood: Likelihood) -> type["Response"]:
        from jaxbeh.sdt.response import Answer

        return Answer

    def problem_type(self) -> type["Problem"]:
        from jaxbeh.sdt.observers import ObserverProblem
        from jaxbeh.sdt.population import PopulationProblem

        return PopulationProblem if self.subject else ObserverProblem

    def as_fitted(self, request: "Request", table: "Table") -> tuple[Model, "Table"]:
        from jaxbeh.sdt.simplifying import simplified

        return simplified(self, table, request)

    def takes_any_people(self, method: str) -> bool:
        """The default, "subject", stands for any name that people's column has."""
        return self.subject == ("subject",) and not any(x.groups for x in self.formulas)

    @property
    def methods(self) -> tuple[str, ...]:
        with_priors = ("nuts", "laplace") if self.subject else ("nuts",)
        without = ("mle", "moments") if self.subject else ("mle",)
        return with_priors if self.prior_set else (*with_priors, *without)

    @property
    def has_weak_prior(self) -> bool:
        """A population keeps its people finite by itself."""
        return super().has_weak_prior and not self.subject

    def own_engine(self, method: str) -> Callable[..., Any] | None:
        from jaxbeh.sdt import engines

        return (engines.OF_POPULATION if self.subject else engines.OF_OBSERVERS).get(method)

    def heeds_ties(self, method: str) -> bool:
        return method != "moments"

    def implied(
        self, formulas: Mapping[str, Formula], fixed: Mapping[str, float]
    ) -> Mapping[str, float]:
        return {"sigma_s": 1.0} if self.variance == "equal" else {}

    @property
    def parameters(self) -> tuple[LinkedParameter, ...]:
        """In a population, it is a parameter's mean that is fixed."""
        fixed = self.fixed
        return tuple(
            replace(x, fixed=fixed.get(MEANS[x.name], x.fixed)) for x in super().parameters
        )

    @classmethod
    def arguments(cls, likelihood: Likelihood) -> dict[str, inspect.Parameter]:
        every = super().arguments(likelihood)
        return {name: argument for name, argument in every.items() if name not in _NOT_TAKEN}

    def to_plain(self) -> dict[str, Any]:
        plain = super().to_plain()
        return plain | {
            "subject": self.subject or None,
            "priors": self.prior_set or plain["priors"],
        }

    def __repr__(self) -> str:
        from jaxbeh.sdt.priors import named  # Here, since NumPyro is slow to import.

        lines = [f"{self.likelihood.name} with {self.variance} variances"]
        lines.append(f"{self.likelihood.equation};")
        lines += self.response.printed()
        stated = {name: prior.text for name, prior in named(self.prior_set).items()}
        if self.subject:
            d, c, _ = (
                x.name if x.link == IDENTITY else f"{x.link.name}({x.name})"
                for x in self.parameters
            )
            lines.append(f"Between people: {d} and {c} are normal, with SDs sigma_d and sigma_c")
            if self.predictors:
                varied = listing(self.personal, quoted=False)
                lines.append(f"By person, unless a formula says otherwise: {varied}, by condition")
        else:
            lines.append("One observer")
            stated = {name: stated[mean] for name, mean in MEANS.items()}
        people = [("subject", name) for name in self.subject]
        if roles := [*people, *self.response.roles.items()]:
            lines.append(on_columns(roles))
        lines += [str(x) for x in self.parameters if x.formula != Formula(x.name, "1")]
        lines += [f"Fixed: {name} = {value:g}" for name, value in self.fixed.items()]
        lines += [f"Tied: {text}" for text in ties.each_described(self.tied)]
        stated |= {name: prior_texts.describe(name, prior) for name, prior in self.priors.items()}
        for name, text in stated.items():
            if name not in self.fixed and not self.is_flat:
                lines.append(f"Prior under NUTS: {name} ~ {text}")
        return "\n  ".join(lines)
