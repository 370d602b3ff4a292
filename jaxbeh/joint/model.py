"""The declaration of a race that learns."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxbeh.arguments import checked, names
from jaxbeh.design.coefficients import Parameter
from jaxbeh.design.declaration import (
    Contaminated,
    declared,
    on_columns,
    require_distinct,
    split_fixed,
    stated_priors,
)
from jaxbeh.design.formula import Formula
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.errors import ModelError
from jaxbeh.learning.model import Learning, probability
from jaxbeh.race.model import RDM

_PARAMETERS = {
    "v": ("drift rate at chance (1/s)", Link()),
    "A": ("start-point range", Link()),
    "k": ("threshold above the start range", Link()),
    "ndt": ("non-decision time (s)", Link()),
    # Past 1 the filter's errors make peaks of their own, which a search would climb.
    "q": ("variance of a step of the state", Link(1.0)),
    "x0": ("state before the first trial", IDENTITY),
    "share": ("part of learning that speeds the right response", Link(1.0)),
    "contaminant": ("share of stray trials", Link(1.0)),
}


class LearningRace(Contaminated):
    """A racing diffusion between two responses, whose drifts follow a hidden learning state.

    The state `x` is a random walk, and is the log of the ratio of the right response's drift to
    the wrong one's. So 0 is chance, and one process explains both the answers and their times.

    Parameters
    ----------
    *formulas
        Such as `"k ~ difficulty"`, at most one for each of `v`, `A`, `k`, `ndt`, `q`, `x0` and
        `share`.
    correct, rt
        The columns of accuracy and of response times.
    trial
        The column that numbers the trials, or several such as `["day", "trial"]`. By default a
        run's rows are consecutive trials.
    run
        The columns that tell separate problems apart. Each starts again from `x0`, and all those of
        a `by` group share their parameters.
    certainty
        The probability that a learning trial must keep to.
    contaminant
        The share of stray trials: `"estimate"`, or a number.
    priors
        NumPyro distributions for rows of the summary.
    fixed
        Natural values for parameters, or link-scale values for single coefficients.
    """

    correct: str
    rt: str
    trial: tuple[str, ...]
    run: tuple[str, ...]
    certainty: float

    @checked
    def __init__(
        self,
        *formulas: str,
        correct: str = "correct",
        rt: str = "rt",
        trial: str | Sequence[str] | None = None,
        run: str | Sequence[str] | None = None,
        certainty: float = 0.975,
        contaminant: float | str = "estimate",
        priors: Mapping[str, Any] | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> None:
        self.correct, self.rt, self.trial, self.run = correct, rt, names(trial), names(run)
        self.certainty, self.subject = probability("certainty", certainty), ()
        self.contaminant, fixed = split_fixed(contaminant, fixed)
        self._fixed, self._priors = tuple(fixed.items()), tuple(stated_priors(priors).items())
        given = declared(formulas, list(_PARAMETERS)[:-1], {"t0": "ndt", "B": "k"}, self.fixed)
        self.formulas = tuple(given.get(name, Formula(name, "1")) for name in _PARAMETERS)

    def __check_init__(self) -> None:
        if any(formula.groups for formula in self.formulas):
            raise ModelError("A race that learns has no group effects. Fit each person with `by`.")
        outcomes = [("correct", self.correct), ("rt", self.rt)]
        require_distinct([*outcomes, *(("a predictor", name) for name in self.predictors)])
        order = [*(("trial", x) for x in self.trial), *(("run", x) for x in self.run)]
        require_distinct([*outcomes, *order])
        for p in self.parameters:
            at_zero = p.fixed == 0 and p.name in ("A", "ndt", "q", "contaminant")
            if p.fixed is not None and not (p.link.floor < p.fixed < p.link.ceiling or at_zero):
                under = f" It must be under {p.link.ceiling:g}." * (p.fixed >= p.link.ceiling)
                raise ModelError(f"{p.name} cannot be {p.fixed:g}.{under}")

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(
            Parameter(x, *_PARAMETERS[x.parameter], self.fixed.get(x.parameter))
            for x in self.formulas
        )

    @property
    def race(self) -> RDM:
        """The race of the same columns that does not learn."""
        held = {name: x for name, x in self._fixed if name in ("A", "k", "ndt")}
        return RDM(correct=self.correct, rt=self.rt, contaminant=self.contaminant, fixed=held)

    @property
    def learning(self) -> Learning:
        """The learning curve of the same columns that does not race."""
        return Learning(0.5, self.correct, self.rt, self.trial, self.certainty)

    def to_plain(self) -> dict[str, Any]:
        """The contaminant takes no formula."""
        return super().to_plain() | {"formulas": [str(formula) for formula in self.formulas[:-1]]}

    def __repr__(self) -> str:
        roles = {"correct": [self.correct], "rt": [self.rt], "trial": self.trial, "run": self.run}
        return self._printed(
            "Racing diffusion model with learning",
            "x = x_before + N(0, q), from x0",
            "The right response drifts at v exp(share x), and the wrong at v exp((share - 1) x)",
            on_columns((role, name) for role, own in roles.items() for name in own),
            *(str(p) for p in self.parameters if p.formula.variables),
        )
