"""The declaration of a state-space learning model: its columns and options."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxbeh.arguments import checked, names
from jaxbeh.design import priors as priors_
from jaxbeh.design.declaration import (
    on_columns,
    probability,
    require_distinct,
    stated_priors,
    stated_values,
)
from jaxbeh.design.old_model import Model
from jaxbeh.errors import ModelError, suggest

_OF_TIMES = ("alpha", "beta", "r")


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
    count
        A column of how many trials each row stands for. `correct` then counts the right ones.
    certainty
        The probability that a learning trial must keep to.
    priors
        NumPyro distributions for `q`, `x0`, `alpha`, `beta` or `r`; under `"mle"`, also `rho`.
    fixed
        Values for any of those six.
    """

    chance: float | str
    correct: str | None
    rt: str | None
    trial: tuple[str, ...]
    count: str | None
    certainty: float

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
        priors: Mapping[str, Any] | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> None:
        self.chance = chance if isinstance(chance, str) else probability("chance", chance)
        self.correct, self.rt, self.trial, self.count = correct, rt, names(trial), count
        self.certainty = probability("certainty", certainty)
        self.formulas = self.subject = ()
        self._priors = tuple(stated_priors(priors).items())
        self._fixed = tuple(stated_values(fixed).items())

    def __check_init__(self) -> None:
        require_distinct(self._roles())
        if not (self.correct or self.rt) or (self.count and not self.correct):
            raise ModelError("Name `correct`, `rt` or both. `count` goes with `correct`.")
        for name in (*self.fixed, *self.priors):
            if name not in self.parameters:
                why = " It describes times, so name `rt`." * (name in _OF_TIMES)
                raise ModelError(
                    f"The model has no {name!r}.{why} {suggest(name, self.parameters)}"
                )
        for name, prior in self._priors:
            priors_.to_plain(name, prior)
            if name in self.fixed:
                raise ModelError(f"{name} is fixed, so it cannot also have a prior.")
        held = {"rho": 1, "q": 1, "r": 1} | dict(self._fixed)
        if not (0 < held["rho"] <= 1 and held["q"] > 0 and held["r"] > 0):
            raise ModelError("rho must be above 0 and at most 1, and q and r above 0.")

    @property
    def parameters(self) -> tuple[str, ...]:
        return "rho", "q", "x0", *_OF_TIMES * bool(self.rt)

    def __repr__(self) -> str:
        chance = self.chance if isinstance(self.chance, str) else f"{self.chance:.3g}"
        return self._printed(
            "State-space learning model",
            "x = rho x_before + N(0, q), from x0",
            *[f"P(correct) = logistic(logit({chance}) + x)"] * bool(self.correct),
            *["log rt = alpha + beta x + N(0, r)"] * bool(self.rt),
            on_columns(self._roles()),
        )

    def _roles(self) -> list[tuple[str, Any]]:
        roles = [(role, getattr(self, role)) for role in ("correct", "rt", "count")]
        roles += [("chance", self.chance)] * isinstance(self.chance, str)
        return [
            *((r, name) for r, name in roles if name is not None),
            *(("trial", x) for x in self.trial),
        ]
