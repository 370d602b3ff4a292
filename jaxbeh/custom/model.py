"""The declaration of a model with a likelihood of the user's own."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from jaxbeh.arguments import checked, names
from jaxbeh.custom.likelihood import Likelihood
from jaxbeh.design import priors as priors_
from jaxbeh.design.coefficients import Parameter
from jaxbeh.design.declaration import (
    Model,
    declared,
    on_columns,
    require_distinct,
    stated_priors,
    stated_values,
)
from jaxbeh.design.formula import Formula
from jaxbeh.design.shorthand import CORRELATE
from jaxbeh.errors import ModelError, mapping, suggest


class Custom(Model):
    """A model from a `jb.Likelihood`.

    Parameters
    ----------
    likelihood
        The density of one trial, and its parameters.
    *formulas
        Such as `"mu ~ condition + (1 | item)"`, at most one per parameter.
    columns
        The column for each outcome or input, where its name in the data is another.
    subject
        The column that names the person. Every parameter then varies by person, in each condition.
    correlate
        Which of those effects correlate: those `"within"` each parameter, `"all"` or `"none"`.
    priors
        NumPyro distributions for rows of the summary. Under `"mle"` they are penalties.
    fixed
        Natural values for parameters, or link-scale values for single coefficients.
    """

    likelihood: Likelihood
    correlate: str
    _columns: tuple[tuple[str, str], ...]

    @checked
    def __init__(
        self,
        likelihood: Likelihood,
        *formulas: str,
        columns: Mapping[str, str] | None = None,
        subject: str | Sequence[str] | None = None,
        correlate: Literal["within", "all", "none"] = "within",
        priors: Mapping[str, Any] | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> None:
        if not isinstance(likelihood, Likelihood):
            raise ModelError(f"The first argument must be a jb.Likelihood, not {type(likelihood)}.")
        self.likelihood, self.subject, self.correlate = likelihood, names(subject), correlate
        self._columns = tuple(mapping("columns", columns, "{'rt': 'latency'}").items())
        self._priors = tuple(stated_priors(priors).items())
        self._fixed = tuple(stated_values(fixed).items())
        given = declared(formulas, likelihood.parameters, {}, self.fixed)
        self.formulas = tuple(given.get(x, Formula(x, "1")) for x in likelihood.parameters)

    def __check_init__(self) -> None:
        roles = [*self.likelihood.outcomes, *self.likelihood.inputs]
        for role in dict(self._columns).keys() - set(roles):
            raise ModelError(f"The likelihood has no column {role!r}. {suggest(role, roles)}")
        if self.correlate not in CORRELATE:
            raise ModelError(f"`correlate` cannot be {self.correlate!r}. {suggest('', CORRELATE)}")
        used = [("a predictor or group", x) for x in names([*self.predictors, *self.groupings])]
        require_distinct([*((x, self.columns[x]) for x in self.likelihood.outcomes), *used])
        for parameter in self.parameters:
            link, value = parameter.link, parameter.fixed
            if value is not None and not link.floor < value < link.ceiling:
                raise ModelError(
                    f"{parameter.name} cannot be {value:g}, which its prior rules out."
                )

    @property
    def columns(self) -> dict[str, str]:
        """That of each outcome and input."""
        roles = *self.likelihood.outcomes, *self.likelihood.inputs
        return {role: dict(self._columns).get(role, role) for role in roles}

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        links = self.likelihood.links
        return tuple(
            Parameter(x, "in its natural units", links[x.parameter], self.fixed.get(x.parameter))
            for x in self.formulas
        )

    @property
    def methods(self) -> tuple[str, ...]:
        """Those that can fit it, the default first."""
        return ("nuts", "laplace") if self.groupings else ("mle", "nuts")

    def to_plain(self) -> dict[str, Any]:
        own = {"likelihood": self.likelihood.to_plain(), "columns": dict(self._columns)}
        return super().to_plain() | own

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any], likelihood: Likelihood | None = None) -> Any:
        if likelihood and likelihood.to_plain() != plain["likelihood"]:
            raise ModelError(
                f"This is not the likelihood that was fitted, which was {plain['likelihood']}."
            )
        first = likelihood or Likelihood.from_plain(plain["likelihood"])
        rest = {name: value for name, value in plain.items() if name != "likelihood"}
        return super().from_plain(rest | {"formulas": [first, *plain["formulas"]]})

    def __repr__(self) -> str:
        return self._printed(
            self.likelihood.name,
            on_columns(self.columns.items()),
            *(str(p) for p in self.parameters if p.fixed is None),
            *[f"Everything varies by {':'.join(self.subject)}"] * bool(self.subject),
            after=[
                f"Prior, but not under mle: {name} ~ {priors_.describe(name, prior)}"
                for name, prior in self.likelihood.parameters.items()
                if name not in {*self.fixed, *self.priors}
            ],
        )
