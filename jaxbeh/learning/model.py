"""The declaration of a state-space learning curve."""

import copy
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from jaxbeh.arguments import checked, names
from jaxbeh.core.likelihood import Likelihood
from jaxbeh.core.model import Model
from jaxbeh.design.declaration import instead, on_columns, probability
from jaxbeh.design.links import Link
from jaxbeh.design.parameter import Parameter
from jaxbeh.design.priors import each_described
from jaxbeh.errors import ModelError, suggest
from jaxbeh.learning.autoregression import Autoregression
from jaxbeh.learning.one_trial import OF_ANSWERS, OF_ANSWERS_AND_TIMES

if TYPE_CHECKING:
    from jaxbeh.core.problem import Problem
    from jaxbeh.core.request import Request
    from jaxbeh.core.response import Response
    from jaxbeh.data.table import Table

_FORMULA = re.compile(r"\s*(rho|q|x0|alpha|beta|r)\s*~")
_OF_OTHER_MODELS = ("subject", "correlate", "links", "tied")
_FITS_LEARNERS_APART = (
    "jb.Learning fits each learner apart, and takes no {}. Name the learners in "
    "jb.fit(..., by=...), and compare groups with the fit's `contrast`. jb.LearningRace has "
    "formulas, links and group effects."
)


class StartPrior(NamedTuple):
    """The normal prior of `x0`."""

    mean: float
    sd: float


NEAR_CHANCE = StartPrior(0.0, 1.0)
ANYWHERE = StartPrior(0.0, 3.0)  # A reversal starts far below chance, and a retest far above it.


class Learning(Model):
    """One learner's hidden state over trials, seen through accuracy and time (Prerau et al. 2009).

    `x = rho x_before + N(0, q)`, starting from `x0`. An answer is right with probability
    `logistic(logit(chance) + x)`, and `log rt = alpha + beta x + N(0, r)`.

    Parameters
    ----------
    chance
        The probability of a right guess, or a column of them.
    correct
        The column of accuracy; or None, to use times alone.
    rt
        A column of response times, or of any other positive measure.
    trial
        The column that numbers the trials, or several such as `["day", "trial"]`. By default a
        learner's rows are consecutive trials.
    certainty
        The probability that a learning trial must keep to.
    count
        A column of how many trials each row stands for. `correct` then counts the right ones.
    group_curves
        What a group's curve is fitted to: its `"responses"`. `"fitted"` averages the learners' own
        curves instead, which keeps their pull towards chance and gives too narrow a band.
    priors
        NumPyro distributions for `q`, `x0`, `alpha`, `beta` or `r`; under `"mle"`, also `rho`.
        `"flat"` asks for a plain maximum.
    fixed
        Values for any of those six.
    """

    likelihood = OF_ANSWERS
    _method: str | None = None  # In a copy from `fitted_by`,
    _declaration: "Learning | None" = None  # which was made from this.

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        """Says what to do instead of what other models take, where Python would only refuse it."""
        if any(isinstance(text, str) and _FORMULA.match(text) for text in arguments):
            raise ModelError(_FITS_LEARNERS_APART.format("formulas"))
        known = cls.arguments(cls.likelihood)
        for name in options:
            if name in _OF_OTHER_MODELS:
                raise ModelError(_FITS_LEARNERS_APART.format(f"`{name}`"))
            if name not in known:
                raise ModelError(f"Learning has no option {name!r}. {suggest(name, known)}")
        return super().__new__(cls)

    @checked
    def __init__(
        self,
        chance: float | str,
        correct: str | None = "correct",
        rt: str | None = None,
        trial: str | Sequence[str] | None = None,
        certainty: float = 0.975,
        *,
        count: str | None = None,
        group_curves: Literal["responses", "fitted"] = "responses",
        priors: Mapping[str, Any] | Literal["flat"] | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> None:
        self.trial = names(trial)
        self.certainty = probability("certainty", certainty)
        self.group_curves = group_curves
        self.likelihood = OF_ANSWERS_AND_TIMES if rt else OF_ANSWERS
        self.dynamics = Autoregression(self.trial)
        super().__init__(
            chance=chance, correct=correct, rt=rt, count=count, priors=priors, fixed=fixed
        )
        self._check_parameters()

    def _check_parameters(self) -> None:
        for name in (*self.fixed, *self.priors):
            if name not in self.declared:
                advice = instead(name, self.declared, self.likelihood.aliases)
                raise ModelError(f"The model has no {name!r}. {advice}")
            if name in self.fixed and name in self.priors:
                raise ModelError(f"{name} is fixed, so it cannot also have a prior.")
        values = {"rho": 1, "q": 1, "r": 1, **self.fixed}
        if not (0 < values["rho"] <= 1 and values["q"] > 0 and values["r"] > 0):
            raise ModelError("rho must be above 0 and at most 1, and q and r above 0.")

    @classmethod
    def arguments(cls, likelihood: Likelihood) -> dict[str, inspect.Parameter]:
        _, *arguments = inspect.signature(cls.__init__).parameters.values()
        return {argument.name: argument for argument in arguments}

    @property
    def declared(self) -> dict[str, Parameter]:
        """Those of the state, and then those of the times. The state itself is never a constant."""
        of_times = {name: x for name, x in self.likelihood.declared.items() if name != "x"}
        return {**Autoregression.parameters, **of_times}

    @classmethod
    def response_type(cls, likelihood: Likelihood) -> type["Response"]:
        from jaxbeh.learning.response import AnswersAndTimes

        return AnswersAndTimes

    def problem_type(self) -> type["Problem"]:
        from jaxbeh.learning.problem import LearningProblem

        return LearningProblem

    # The methods.

    @property
    def methods(self) -> tuple[str, ...]:
        return "grid", "em", "mle", "nuts"

    def own_engine(self, method: str) -> Callable[..., Any] | None:
        from jaxbeh.learning import engines

        if method == "mle" and not self.fitted_by(method).free:
            return engines.by_em  # With nothing to estimate, both only smooth.
        return {"grid": engines.on_grid, "em": engines.by_em}.get(method)

    def as_fitted(self, request: "Request", table: "Table") -> tuple[Model, "Table"]:
        return self.fitted_by(request.method), table

    def fitted_by(self, method: str) -> Self:
        fitted = copy.copy(self)
        vars(fitted).update(_method=method, _declaration=self.declaration)
        if method == "em" and self.priors:
            raise ModelError("EM takes no priors. Use `fixed`, or another method.")
        if fitted.is_bayesian and "rho" in self.priors:
            raise ModelError(
                "This method holds rho at 1, or where `fixed` puts it. Use method='mle'."
            )
        x0_is_normal = "x0" not in self.priors or type(self.priors["x0"]).__name__ == "Normal"
        if fitted.is_bayesian and not x0_is_normal:
            raise ModelError("The prior on x0 must be a Normal.")
        return fitted

    @property
    def declaration(self) -> "Learning":
        """The model as the user gave it, before `fitted_by`."""
        return self._declaration or self

    @property
    def is_bayesian(self) -> bool:
        """Whether its method integrates the parameters out, or else takes estimates as known."""
        return self._method in ("grid", "nuts")

    @property
    def fixed(self) -> Mapping[str, float]:
        given = super().fixed
        if self.is_bayesian:
            return MappingProxyType({"rho": 1.0, **given})
        if self._method and not self.correct and given.keys().isdisjoint(["q", "beta"]):
            # Times alone show only beta times the state's scale, so that is taken from log time.
            return MappingProxyType({"beta": -1.0, **given})
        return given

    @property
    def start_prior(self) -> StartPrior:
        """The one that "grid" and "nuts" use."""
        if "x0" in self.priors:
            return StartPrior(float(self.priors["x0"].loc), float(self.priors["x0"].scale))
        if self.correct or "alpha" in (*self.fixed, *self.priors):
            return ANYWHERE
        return NEAR_CHANCE  # Times alone give the state no origin, so this only supplies one.

    @property
    def free(self) -> list[str]:
        """The parameters that are not fixed."""
        fixed = self.fixed
        return [name for name in self.declared if name not in fixed]

    @property
    def links(self) -> Mapping[str, Link]:
        """A search keeps `rho` under 1, although it may be simulated at 1 or more."""
        return MappingProxyType({"rho": Link.named("logit")} if self._method == "mle" else {})

    def __repr__(self) -> str:
        lines = [self.likelihood.name, *Autoregression(self.trial).printed()]
        lines += self.response.printed()
        trial_columns = [("trial", name) for name in self.trial]
        lines.append(on_columns([*self.response.roles.items(), *trial_columns]))
        if self.group_curves == "fitted":
            lines.append("Group curves: the mean of the learners' fitted curves")
        lines += [f"Fixed: {name} = {value:g}" for name, value in self.fixed.items()]
        lines += [f"Prior: {text}" for text in each_described(self.priors)]
        return "\n  ".join(lines)
