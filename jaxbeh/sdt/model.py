"""The declaration of a signal detection model: its columns, formulas and options."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal

from jaxbeh.arguments import checked, fold_name, names
from jaxbeh.design import priors as priors_
from jaxbeh.design.declaration import (
    declared,
    label_list,
    on_columns,
    require_distinct,
    stated_values,
)
from jaxbeh.design.formula import Formula
from jaxbeh.design.old_model import Model
from jaxbeh.errors import ModelError, listing

MOST_RATINGS = 101
COUNTS = ("hits", "n_signal", "false_alarms", "n_noise")
MEANS = {"d": "mu_d", "c": "mu_c", "sigma_s": "sigma_s"}  # Each one's name where it is constant.
_ALIASES = {"mu_d": "d", "dprime": "d", "d'": "d", "mu_c": "c", "criterion": "c", "s": "sigma_s"}


class SDT(Model):
    """Hierarchical signal detection with unequal variances (Lages 2024).

    Evidence is `N(-d/2, 1)` on a noise trial and `N(d/2, sigma_s²)` on a signal trial, and the
    answer is yes when it exceeds `c`. `d` and `c` vary normally between people.

    Parameters
    ----------
    *formulas
        For `d`, `c` and `sigma_s`, such as `"d ~ condition + (1 | item)"`.
    subject
        The column that names the person, or several that do so together.
    stimulus
        The column that tells signal from noise. Without it, each row holds the counts `hits`,
        `n_signal`, `false_alarms` and `n_noise`.
    response, rating
        With `stimulus`: a column of yes and no, or one of confidence ratings.
    count
        A column of how many trials each row stands for.
    signal, yes
        The label or labels that mean signal, and yes. By default: 1 of 0 and 1, true, yes, old
        or signal.
    ratings
        The scale, from surest noise to surest signal. By default, the numbers in the data.
    variance
        `"equal"` holds `sigma_s` at 1.
    priors
        `"lages"` for the paper's, or NumPyro distributions for rows of the summary.
    fixed
        Values for rows of the summary, on each row's own scale.
    """

    stimulus: str | None
    response: str | None
    rating: str | None
    count: str | None
    signal: tuple[Any, ...] | None
    yes: tuple[Any, ...] | None
    ratings: tuple[Any, ...] | None
    variance: str
    prior_set: str | None

    @checked
    def __init__(
        self,
        *formulas: str,
        subject: str | Sequence[str] = "subject",
        stimulus: str | None = None,
        response: str | None = None,
        rating: str | None = None,
        count: str | None = None,
        signal: Any = None,
        yes: Any = None,
        ratings: Sequence[Any] | None = None,
        variance: Literal["unequal", "equal"] = "unequal",
        priors: Mapping[str, Any] | Literal["lages"] | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> None:
        self.subject, self.stimulus, self.count = names(subject), stimulus, count
        self.response, self.rating, self.variance = response, rating, variance
        self.signal, self.yes, self.ratings = (
            None if given is None else label_list(name, given, least=least, most=MOST_RATINGS)
            for name, given, least in [
                ("signal", signal, 1),
                ("yes", yes, 1),
                ("ratings", ratings, 2),
            ]
        )
        self.prior_set = None if isinstance(priors, Mapping) else priors
        self._priors = tuple(priors.items()) if isinstance(priors, Mapping) else ()
        self._fixed = tuple((MEANS.get(n, n), x) for n, x in stated_values(fixed).items())
        held = [name for name, mean in MEANS.items() if mean in dict(self._fixed)]
        given = declared(formulas, MEANS, _ALIASES, held)
        self.formulas = tuple(given.get(name, Formula(name, "1")) for name in MEANS)

    def __check_init__(self) -> None:
        self._check_columns()
        self._check_variance()
        if self.prior_set not in (None, "lages"):
            raise ModelError(
                f"`priors` is 'lages' or a dict of distributions, not {self.prior_set!r}."
            )
        for name, prior in self._priors:
            priors_.to_plain(name, prior)

    @property
    def answer(self) -> str | None:
        """The column of answers, where the rows are not counts of hits and false alarms."""
        return self.rating or self.response

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The columns that hold the trials themselves."""
        return tuple(filter(None, [self.stimulus, self.answer, self.count])) or COUNTS

    @property
    def fixed(self) -> Mapping[str, float]:
        equal = {"sigma_s": 1.0} if self.variance == "equal" else {}
        return MappingProxyType(dict(self._fixed) | equal)

    def to_plain(self) -> dict[str, Any]:
        return super().to_plain() | ({"priors": self.prior_set} if self.prior_set else {})

    def __repr__(self) -> str:
        from jaxbeh.sdt.priors import named  # Here, since NumPyro is slow to import.

        rule = "the rating counts the thresholds, about c, that it exceeds"
        lines = [
            f"Signal detection model with {self.variance} variances",
            "  Evidence is N(-d/2, 1) for noise and N(d/2, sigma_s²) for a signal;",
            f"  {rule if self.rating else 'the answer is yes when it exceeds c'}",
            "  Between people: d ~ N(mu_d, sigma_d²), c ~ N(mu_c, sigma_c²)",
            f"  {on_columns(self._roles())}",
        ]
        for formula in self.formulas:
            if formula.variables or formula.groups:
                lines.append(f"  {formula}".replace("sigma_s ~", "log(sigma_s) ~", 1))
        lines += [f"  Fixed: {name} = {value:g}" for name, value in self.fixed.items()]
        stated = {name: prior.text for name, prior in named(self.prior_set).items()}
        stated |= {name: priors_.describe(name, prior) for name, prior in self._priors}
        lines += [
            f"  Prior under NUTS: {n} ~ {text}" for n, text in stated.items() if n not in self.fixed
        ]
        return "\n".join(lines)

    def _roles(self) -> list[tuple[str, Any]]:
        roles = [
            (role, getattr(self, role)) for role in ("stimulus", "response", "rating", "count")
        ]
        given = [(role, name) for role, name in roles if name is not None]
        return [*(("subject", name) for name in self.subject), *given]

    def _check_columns(self) -> None:
        require_distinct(self._roles())
        if not self.subject:
            raise ModelError("`subject` must name the column that tells people apart.")
        if bool(self.response) + bool(self.rating) != bool(self.stimulus):
            raise ModelError(
                "For a row per trial, give `stimulus` and one of `response` (yes or no) and "
                f"`rating`. For the count columns {listing(COUNTS)}, give none of them."
            )
        needs = {"count": "stimulus", "signal": "stimulus", "yes": "response", "ratings": "rating"}
        for option, column in needs.items():
            if getattr(self, option) is not None and not getattr(self, column):
                raise ModelError(f"`{option}` goes with `{column}`, which is not given.")
        explained = {fold_name(name) for name in self.outcomes}
        for name in (*self.predictors, *self.groupings):
            if fold_name(name) in explained:
                raise ModelError(
                    f"{name!r} holds the trials that the model explains, so it cannot also be a "
                    "predictor or name a group."
                )

    def _check_variance(self) -> None:
        if self.variance not in ("unequal", "equal"):
            raise ModelError(f"`variance` is 'unequal' or 'equal', not {self.variance!r}.")
        formula = self.formulas[2]
        varied = formula.variables or formula.groups or "sigma_s" in self.priors
        if self.variance == "equal" and (varied or dict(self._fixed).get("sigma_s", 1) != 1):
            raise ModelError(
                "variance='equal' holds sigma_s at 1, so it cannot have a formula, a prior or "
                "another value."
            )
