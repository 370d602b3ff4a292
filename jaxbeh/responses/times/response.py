"""A response time as a kind of response: its options, and what they add to a model."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jaxbeh.arguments import checked, names
from jaxbeh.core.model import Model
from jaxbeh.core.response import Columns, Response, Stored
from jaxbeh.data import accuracy
from jaxbeh.data.groups import split
from jaxbeh.data.table import Table
from jaxbeh.data.times import require_one_unit
from jaxbeh.design import priors
from jaxbeh.design.declaration import number, require_distinct, split_fixed
from jaxbeh.design.links import Link
from jaxbeh.design.parameter import Parameter
from jaxbeh.errors import ModelError
from jaxbeh.responses.times import reading
from jaxbeh.responses.times.cuts import Cuts, Margin, observed_cuts, stored_cuts
from jaxbeh.responses.times.timing import timing_of
from jaxbeh.responses.times.trials import TimedTrials

Truncation = Literal["observed"] | Sequence[float | None] | None

CONTAMINANT = Parameter(
    "share of contaminant trials",
    "logit",
    prior=priors.CONTAMINANT,
    sd=1.0,
    personal=False,
    may_be_zero=True,
    default=0.0,
)


class Time(Response):
    """The options of every model of response times.

    Parameters
    ----------
    rt
        The column of response times.
    contaminant
        The share of contaminant trials: `"estimate"`, or a number. 0 is the published model.
    deadline
        Seconds, or a column in the unit of `rt`. Trials with no response by then are censored.
    rt_bounds
        The two columns between which a response fell, in the unit of `rt`. Either may be empty.
    truncation
        By default, `"observed"`: slow or fast trials may be missing, so the fit is conditioned on
        each person's fastest and slowest time in each condition. `None` says that the data are
        whole. Or `(low, high)` in seconds, to which they were or are to be trimmed. Either may be
        None. Then slow trials may still be missing, unless `high` is infinity.
    max_ndt
        An upper bound on the non-decision time `ndt`, in seconds.
    """

    parameters: Mapping[str, Parameter] = {"contaminant": CONTAMINANT}
    keeps_negative_times = False

    @checked
    def __init__(
        self,
        model: Model,
        *,
        rt: str = "rt",
        contaminant: float | str = "estimate",
        deadline: float | str | None = None,
        rt_bounds: Sequence[str] | None = None,
        truncation: Truncation = "observed",
        max_ndt: float | None = None,
    ) -> None:
        super().__init__(model)
        self.rt = rt
        self.contaminant, _ = split_fixed(contaminant, model.given_values)
        is_number = not (deadline is None or isinstance(deadline, str))
        self.deadline = number("deadline", deadline, above=0) if is_number else deadline
        self.rt_bounds = None if rt_bounds is None else names(rt_bounds)
        is_observed = isinstance(truncation, str) and truncation == "observed"
        self.stated_window = None if truncation is None or is_observed else _window(truncation)
        has_open_end = self.stated_window is not None and list(cast(Any, truncation))[1] is None
        self.has_observed_cuts = is_observed or has_open_end
        self.truncation = "observed" if is_observed else self.stated_window
        if self.stated_window and has_open_end:
            self.truncation = (self.stated_window[0], None)
        self.max_ndt = None if max_ndt is None else number("max_ndt", max_ndt, above=0)
        if self.max_ndt:
            self.links = {"ndt": Link(self.max_ndt)}
        if isinstance(self.contaminant, str):
            self.priors = {"contaminant": priors.CONTAMINANT}
        else:
            self.fixed = {"contaminant": self.contaminant}

    @property
    def roles(self) -> Mapping[str, str]:
        return {"rt": self.rt, **self.inputs}

    @property
    def outcomes(self) -> Sequence[str]:
        return [self.rt]

    @property
    def deadline_columns(self) -> list[str]:
        return [self.deadline] if isinstance(self.deadline, str) else []

    @property
    def design_columns(self) -> tuple[str, ...]:
        """Those that describe a trial before its response, apart from the formulas'."""
        return names([*self.deadline_columns, *self.inputs.values()])

    @property
    def may_withhold(self) -> bool:
        """Whether a trial can have no response although there is no deadline."""
        return False

    def has_no_choice(self, frame: pd.DataFrame) -> Bool[np.ndarray, " trials"]:
        """Where a choice is recorded, but this trial's is empty."""
        return np.zeros(len(frame), dtype=bool)

    def is_withheld(self, frame: pd.DataFrame) -> Bool[np.ndarray, " trials"]:
        """Where the data say that there was no response, whatever the time."""
        return np.zeros(len(frame), dtype=bool)

    def check(self, model: Model) -> None:
        self._check_likelihood()
        roles = [*self.roles.items(), *(("deadline", name) for name in self.deadline_columns)]
        require_distinct([x for x in roles if x[0] not in self.inputs], self.advice_on_roles)
        outcomes = [x for x in roles if x[1] in self.outcomes]
        require_distinct([*outcomes, *(("rt_bounds", name) for name in self.rt_bounds or ())])
        if self.rt_bounds is not None and len(self.rt_bounds) != 2:
            raise ModelError(
                f"`rt_bounds` names two columns, the lower first, not {self.rt_bounds}."
            )
        low = self.stated_window[0] if self.stated_window else 0
        if isinstance(self.deadline, float) and low >= self.deadline:
            raise ModelError("The truncation begins after the deadline, so it leaves no response.")
        if self.max_ndt and "ndt" not in model.declared:
            raise ModelError("This model has no non-decision time ndt, so it takes no `max_ndt`.")
        for formula in model.formulas:
            if formula.parameter == "contaminant" and formula.variables and not model.groupings:
                raise ModelError(f"'{formula}' needs a model with group effects. Use `by` instead.")

    advice_on_roles = ""  # For someone who named one column twice.

    def _check_likelihood(self) -> None:
        if self.likelihood.log_no_response:
            raise ModelError(
                "With times, `log_survival` and a `deadline` score a trial with no response. "
                "Leave `log_no_response` out."
            )
        if "contaminant" in self.likelihood.parameters:
            raise ModelError("A model of times has a contaminant already. Leave it out.")
        for name, parameter in self.likelihood.declared.items():
            is_of_choice = parameter.per_option or parameter.directed
            if is_of_choice and "choice" not in self.likelihood.outcomes:
                raise ModelError(f"{name} describes a choice, so give response='choice_and_time'.")

    def to_plain(self) -> dict[str, Any]:
        if self.stated_window is None:
            return {}
        low, high = self.stated_window
        return {"truncation": [low, None if self.has_observed_cuts else high]}

    def printed(self) -> list[str]:
        options = {name: getattr(self, name) for name in ("deadline", "rt_bounds", "truncation")}
        return [f"{name} = {value!r}" for name, value in options.items() if value is not None]

    def columns(self) -> Columns:
        inputs = list(self.inputs.values())
        return Columns(
            self.rt,
            other_times=[*(self.rt_bounds or ()), *self.deadline_columns],
            others=inputs,
            complete=inputs,
            # A column that the user has named must be there.
            optional=["rt"] if self.rt_bounds and self.rt == "rt" else [],
        )

    def usable(self, model: Model, table: Table) -> Table:
        return reading.usable_times(self, reading.without_codes(self, self.with_inputs(table)))

    def with_inputs(self, table: Table) -> Table:
        for name in self.inputs.values():
            table = table.assign(name, accuracy.scores_or_numbers(table, name))
        return table

    def settled(self, model: Model, table: Table, by: Sequence[str]) -> tuple[Table, Stored]:
        require_one_unit(table, self.rt, names([*by, *model.people]))
        reading.require_timeouts_kept(self, table, by)
        table = reading.without_silent_people(self, table, model.people)
        table = reading.note_censoring(self, table, "censored at the deadline")
        return reading.with_cuts(self, model, table, by)

    def find_cuts(self, model: Model, table: Table, by: Sequence[str]) -> tuple[Cuts, str]:
        """Those of `truncation="observed"`, and which times set them, in the words of a note."""
        sets = reading.trimmed_apart(self, model, table, by)
        rt = timing_of(self, table.frame).typical
        if model.groupings:
            cuts = observed_cuts(rt, sets.codes, Margin(), split(table.frame, by).codes)
            return cuts, f"study's fastest time and the slowest times{sets.of_each}"
        return observed_cuts(rt, sets.codes, Margin()), f"fastest and slowest times{sets.of_each}"

    def observed_trials(self, model: Model, stored: Stored, by: Sequence[str]) -> TimedTrials:
        return TimedTrials(model, stored["data"], by, cuts=stored_cuts(stored))

    def planned_trials(self, model: Model, design: Table, given: Mapping[str, Any]) -> TimedTrials:
        return TimedTrials(model, self.with_inputs(design).frame, (), is_observed=False)

    def fit_type(self) -> type[Any]:
        from jaxbeh.responses.times.fit import TimeFit

        return TimeFit


def _window(truncation: Any) -> tuple[float, float]:
    if not pd.api.types.is_list_like(truncation) or len(truncation) != 2:
        raise ModelError(
            f"`truncation` is 'observed', None or (low, high) in seconds, not {truncation!r}."
        )
    low, high = truncation
    low = 0.0 if low in (None, -math.inf) else number("The low truncation", low)
    high = math.inf if high in (None, math.inf) else number("The high truncation", high)
    if not 0 <= low < high:
        raise ModelError(f"`truncation` needs 0 <= low < high, not {truncation!r}.")
    return low, high
