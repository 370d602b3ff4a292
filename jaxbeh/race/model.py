"""The declaration of a model of choices and their times: its columns, formulas and options."""

import math
import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from jaxbeh.arguments import checked, names
from jaxbeh.design import structure
from jaxbeh.design.coefficients import Parameter
from jaxbeh.design.declaration import (
    Contaminated,
    declared,
    label_list,
    number,
    on_columns,
    split_fixed,
    stated_priors,
)
from jaxbeh.design.formula import Formula, formula_text, parse
from jaxbeh.design.links import Link
from jaxbeh.design.shorthand import CORRELATE
from jaxbeh.errors import ModelError, listing, mapping
from jaxbeh.race import aliases, rules, variables
from jaxbeh.race.families import Ballistic, Declared, Family, RacingDiffusion, TwoBounds
from jaxbeh.race.options import PerOption, option_columns, window

MOST_CHOICES = 32
_SHARED = {
    "ndt": Declared("non-decision time (s)", sd=0.25),
    "contaminant": Declared("share of stray trials", Link(1.0), 1.0, personal=False),
}


class Race(Contaminated):
    """What `jb.RDM`, `jb.LBA` and `jb.Wiener` share, arguments included.

    Parameters
    ----------
    *formulas
        Such as `"k ~ emphasis"`, at most one per parameter, with any group effects such as
        `(1 | subject)`. Those of `v`, `A` and `k` may use
        `accumulator` (its response label) and `match` (whether that label is the stimulus).
        A parameter with none is a constant, except `v`: `v ~ match`, or `v ~ accumulator` if
        there is no stimulus. If the data have a column of either name, write `match()` for the
        variable, and the name in backticks for the column.
    rt, choice
        The columns of response times and responses.
    stimulus
        The column of correct responses, in the labels of `choice`.
    correct
        A column of accuracy, in place of `choice` and `stimulus`.
    choices
        The response labels, in order. Rows with another response are left out and counted.
    contaminant
        The share of stray trials: `"estimate"`, or a number. 0 is the published model.
    deadline
        Seconds, or a column in the unit of `rt`. Trials with no response by then are censored.
    rt_bounds
        The two columns between which a response fell, in the unit of `rt`. Either may be empty.
    truncation
        `(low, high)` in seconds, to which the data were or are to be trimmed. Either may be None.
    nogo
        For go/no-go: the label of the response that is never seen.
    offered
        A column for each option that says whether it was on offer: a list in the order of
        `choices`, a dict by label, or a pattern such as `"shown_{}"`.
    per_option
        Predictors with a column for each option, such as `{"value": "value_{}"}`.
    subject
        The column that names the person. All but `sv` and the contaminant then vary by person.
    correlate
        Which of those effects correlate: those `"within"` each parameter, `"all"` or `"none"`.
    max_ndt
        An upper bound on `ndt`, in seconds.
    priors
        NumPyro distributions for rows of the summary, on each row's own scale.
    fixed
        Natural values for parameters, or link-scale values for single coefficients.
    """

    family: ClassVar[Family]
    other_names: ClassVar[Mapping[str, str]]
    rt: str
    choice: str
    stimulus: str | None
    correct: str | None
    choices: tuple[Any, ...] | None
    deadline: float | str | None
    rt_bounds: tuple[str, ...] | None
    truncation: tuple[float, float] | None
    nogo: Any
    offered: tuple[str, ...]
    _per_option: tuple[tuple[str, tuple[str, ...]], ...]
    correlate: str
    max_ndt: float | None
    own_variables: tuple[str, ...]  # What this model calls `accumulator` and `match`.
    written: tuple[str, ...]  # The formulas that rebuild it, without one that is only implied.

    @checked
    def __init__(
        self,
        *formulas: str,
        rt: str = "rt",
        choice: str = "choice",
        stimulus: str | None = None,
        correct: str | None = None,
        choices: Sequence[Any] | None = None,
        contaminant: float | str = "estimate",
        deadline: float | str | None = None,
        rt_bounds: Sequence[str] | None = None,
        truncation: Sequence[float | None] | None = None,
        nogo: Any = None,
        offered: PerOption | None = None,
        per_option: Mapping[str, PerOption] | None = None,
        subject: str | Sequence[str] | None = None,
        correlate: Literal["within", "all", "none"] = "within",
        max_ndt: float | None = None,
        priors: Mapping[str, Any] | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> None:
        self.rt, self.choice, self.stimulus, self.correct = rt, choice, stimulus, correct
        per_option = mapping("per_option", per_option, "{'value': 'value_{}'}")
        each = [offered, *per_option.values()]
        keyed = (list(x) for x in each if isinstance(x, Mapping))
        choices = next(keyed, None) if choices is None else choices
        self.choices = (
            None if choices is None else label_list("choices", choices, least=2, most=MOST_CHOICES)
        )
        self.offered = option_columns("offered", offered, self.choices) if offered else ()
        self._per_option = tuple(
            (name, option_columns(name, given, self.choices)) for name, given in per_option.items()
        )
        self.nogo = None if nogo is None else label_list("nogo", nogo, least=1, most=1)[0]
        by_column = deadline is None or isinstance(deadline, str)
        self.deadline = deadline if by_column else number("deadline", deadline, above=0)
        self.rt_bounds = None if rt_bounds is None else names(rt_bounds)
        self.truncation = None if truncation is None else window(truncation)
        self.subject, self.correlate = names(subject), correlate
        self.max_ndt = None if max_ndt is None else number("max_ndt", max_ndt, above=0)
        self.contaminant, fixed = split_fixed(contaminant, fixed)
        held = [*fixed, *["contaminant"] * (self.contaminant != "estimate")]
        texts = [formula_text(text) for text in formulas]
        columns = {*variables.as_columns(texts), *self.subject}
        self.own_variables = tuple(variables.named(word, columns) for word in variables.OWN)
        resolved = [variables.resolved(text, columns) for text in texts]
        given = declared(resolved, self.declared, self.other_names, held)
        marked = {
            x: text for x, text in zip(given, texts, strict=True) if variables.is_marked(text)
        }
        unwritten = set()
        if "v" not in (*given, *fixed) and not self.family.two_bounds:
            usual = "v ~ match" if stimulus or correct else "v ~ accumulator"
            given["v"] = parse(variables.resolved(usual, columns))
            unwritten.add("v")
        self.formulas = tuple(given.get(name, Formula(name, "1")) for name in self.declared)
        self.written = tuple(
            marked.get(f.parameter, str(f)) for f in self.formulas if f.parameter not in unwritten
        )
        fixed = self._implied(given, fixed) | fixed
        self._fixed, self._priors = tuple(fixed.items()), tuple(stated_priors(priors).items())

    def _implied(
        self, given: Mapping[str, Formula], fixed: Mapping[str, float]
    ) -> dict[str, float]:
        """What must be fixed for the model to be identified."""
        return {}

    def __check_init__(self) -> None:
        rules.check(self)

    @property
    def response(self) -> str:
        """The column that says which accumulator won."""
        return self.correct or self.choice

    @property
    def declared(self) -> dict[str, Declared]:
        return {**self.family.parameters, **_SHARED}

    @property
    def personal(self) -> tuple[str, ...]:
        """The parameters that `subject` lets vary."""
        return tuple(name for name, x in self.declared.items() if x.personal)

    @property
    def sd_scales(self) -> dict[str, float]:
        return {name: x.sd for name, x in self.declared.items()}

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        links = {"ndt": Link(self.max_ndt or math.inf)}
        return tuple(
            Parameter(f, x.meaning, links.get(name, x.link), self.fixed.get(name))
            for f, (name, x) in zip(self.formulas, self.declared.items(), strict=True)
        )

    @property
    def per_option(self) -> Mapping[str, tuple[str, ...]]:
        return MappingProxyType(dict(self._per_option))

    @property
    def per_accumulator(self) -> tuple[str, ...]:
        """The variables that can differ between a trial's accumulators."""
        return *self.own_variables, *self.per_option

    @property
    def predictors(self) -> tuple[str, ...]:
        """The `variables` that are columns."""
        return tuple(name for name in self.variables if name not in self.per_accumulator)

    @property
    def grouping_columns(self) -> tuple[str, ...]:
        return tuple(name for name in self.groupings if name not in self.per_accumulator)

    @property
    def people(self) -> tuple[str, ...]:
        return self.subject or structure.people(self.formulas, self.per_accumulator)

    @property
    def design(self) -> tuple[str, ...]:
        """The columns that describe a trial before its response."""
        options = (
            name for columns in (self.offered, *self.per_option.values()) for name in columns
        )
        deadline = [self.deadline] if isinstance(self.deadline, str) else []
        return names(
            [*self.grouping_columns, *self.predictors, *names(self.stimulus), *options, *deadline]
        )

    @property
    def methods(self) -> tuple[str, ...]:
        """Those that can fit it, the default first."""
        return ("nuts", "laplace") if self.groupings else ("mle", "nuts")

    def to_plain(self) -> dict[str, Any]:
        ends = self.truncation and [x if x < math.inf else None for x in self.truncation]
        own = {"truncation": ends, "per_option": dict(self._per_option)}
        return super().to_plain() | own | {"formulas": list(self.written)}

    def __repr__(self) -> str:
        lines, after = [self.family.equation, on_columns(self.roles.items())], []
        if self.choices:
            lines.append(f"Choices: {listing(self.choices, most=MOST_CHOICES)}")
        options = ("deadline", "rt_bounds", "nogo", "truncation", "offered")
        stated = {name: getattr(self, name) for name in options} | dict(self.per_option)
        lines += [f"{name} = {x!r}" for name, x in stated.items() if x not in (None, ())]
        lines += [str(parameter) for parameter in self.parameters if parameter.fixed is None]
        if self.subject:
            varied = listing((x for x in self.personal if x not in self.fixed), quoted=False)
            lines.append(f"By {':'.join(self.subject)}: {varied}, {CORRELATE[self.correlate]}")
        if self.groupings:
            scales = ", ".join(
                f"{scale:g} for {name}"
                for name, scale in self.sd_scales.items()
                if name not in self.fixed
            )
            after.append("Other priors: in each condition, wide about a centre from the times;")
            after.append(f"  for SDs, half-t(3) with a scale of {scales}; LKJ(2) for correlations")
        return self._printed(self.family.title, *lines, after=after)

    @property
    def roles(self) -> dict[str, str]:
        """The columns of each trial's outcome and stimulus."""
        response = {"correct": self.correct} if self.correct else {"choice": self.choice}
        return {"rt": self.rt, **response, **({"stimulus": self.stimulus} if self.stimulus else {})}


class RDM(Race):
    """The racing diffusion model of Tillman, Van Zandt and Logan (2020).

    Each response has an accumulator. It starts uniformly in `(0, A)`, drifts at rate `v` with unit
    noise, and responds on reaching `A + k`. The response time is the first finish plus `ndt`.
    """

    family = RacingDiffusion()
    other_names = aliases.RDM
    if TYPE_CHECKING:  # It would otherwise take the fields for the arguments.
        __init__ = Race.__init__


class LBA(Race):
    """The linear ballistic accumulator of Brown and Heathcote (2008).

    As `jb.RDM`, but each accumulator rises in a straight line, at a rate that is `N(v, sv²)` and
    truncated to be positive. `sv` is 1, which sets the scale, unless one of `v`, `A` and `k` is
    fixed above 0. If `sv` has a formula, its intercept is held there.
    """

    family = Ballistic()
    other_names = aliases.LBA
    if TYPE_CHECKING:
        __init__ = Race.__init__

    def _implied(
        self, given: Mapping[str, Formula], fixed: Mapping[str, float]
    ) -> dict[str, float]:
        if any(_sets_the_scale(name, value, given) for name, value in fixed.items()):
            return {}
        if "sv" not in given or not given["sv"].variables:
            return {"sv": 1.0}
        if not given["sv"].has_intercept:
            raise ModelError(f"'{given['sv']}' needs an intercept, which is held to set the scale.")
        return {"sv_Intercept": 0.0}


def _sets_the_scale(name: str, value: float, formulas: Mapping[str, Formula]) -> bool:
    """Whether holding this does so for an LBA. On a log scale, a slope is only a ratio."""
    parameter, _, column = name.partition("_")
    if parameter == "v" or not column:
        return parameter in ("v", "A", "k", "sv") and value != 0
    formula = formulas.get(parameter)
    if formula is None or parameter not in ("A", "k", "sv") or formula.has_intercept:
        return column == "Intercept" and parameter in ("A", "k", "sv")
    first = next(x for x in re.split(r"\s*[-+*]\s*", formula.terms) if x not in ("", "0", "1"))
    return "[" in column and re.sub(r"\[.*?\]", "", column) == first


class Wiener(Race):
    """The Wiener diffusion model, for two responses: `choices=(lower, upper)`.

    Evidence starts at `z a`, and moves with unit noise and a drift that is `N(v, sv²)` until it
    reaches 0 or `a`. Given a `stimulus`, `v` points to the correct response's bound, and otherwise
    to the upper one. With `correct`, `z` is one half. `z` and `ndt` do not vary between trials.
    """

    family = TwoBounds()
    other_names = aliases.WIENER
    if TYPE_CHECKING:
        __init__ = Race.__init__

    def _implied(
        self, given: Mapping[str, Formula], fixed: Mapping[str, float]
    ) -> dict[str, float]:
        if self.correct and (fixed.get("z", 0.5) != 0.5 or ("z" in given and given["z"].variables)):
            raise ModelError(
                "With `correct` there is no bias, since nobody knows the right answer before a "
                "trial. To estimate z, give `choice` and `stimulus`."
            )
        return {"z": 0.5} if self.correct else {}
