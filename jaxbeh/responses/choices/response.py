"""A choice and its time as a kind of response."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jaxbeh.arguments import checked, names
from jaxbeh.core.model import Model
from jaxbeh.core.response import Columns, Stored
from jaxbeh.data.accuracy import Accuracy
from jaxbeh.data.labels import positions
from jaxbeh.data.table import Table
from jaxbeh.data.times import require_one_unit
from jaxbeh.design.declaration import label_list
from jaxbeh.errors import DataError, listing, mapping
from jaxbeh.responses.choices import labels, options, preference, rules, unanswered, variables
from jaxbeh.responses.choices.labels import MOST_CHOICES
from jaxbeh.responses.choices.options import PerOption, option_columns
from jaxbeh.responses.choices.trials import ChoiceTrials
from jaxbeh.responses.times import reading
from jaxbeh.responses.times.cuts import stored_cuts
from jaxbeh.responses.times.response import Time
from jaxbeh.responses.times.timing import timing_of


class ChoiceAndTime(Time):
    """The options of every model of choices and their times, besides those of times alone.

    In a race, the formula of a parameter with a value per option may use `accumulator` (the
    option's label) and `match` (whether that label is the stimulus). The first such parameter
    follows `match` by default, or `accumulator` if there is no stimulus. If the data have a column
    of either name, write `match()` for the variable, and the name in backticks for the column.

    Parameters
    ----------
    choice
        The column of responses.
    stimulus
        The column of correct responses, in the labels of `choice`.
    correct
        A column of accuracy, in place of `choice` and `stimulus`.
    choices
        The response labels, in order. Rows with another response are left out and counted.
    nogo
        For go/no-go: the label of the response that is never seen.
    offered
        A column for each option that says whether it was on offer: a list in the order of
        `choices`, a dict by label, or a pattern such as `"shown_{}"`.
    per_option
        Predictors with a column for each option, such as `{"value": "value_{}"}`.
    """

    advice_on_outcomes = " To tell the responses apart, use `accumulator` or `match`."
    advice_on_roles = (
        " `choice` is the response that was made and `stimulus` the one that was right. For a "
        "column of accuracy, use `correct` instead of both."
    )

    @checked
    def __init__(
        self,
        model: Model,
        *,
        choice: str = "choice",
        stimulus: str | None = None,
        correct: str | None = None,
        choices: Sequence[Any] | None = None,
        nogo: Any = None,
        offered: PerOption | None = None,
        per_option: Mapping[str, PerOption] | None = None,
        **of_times: Any,
    ) -> None:
        super().__init__(model, **of_times)
        self.choice = choice
        self.stimulus = stimulus
        self.correct = correct
        per_option = mapping("per_option", per_option, "{'value': 'value_{}'}")
        if choices is None:
            by_label = (x for x in (offered, *per_option.values()) if isinstance(x, Mapping))
            choices = next(map(list, by_label), None)
        self.choices = (
            None if choices is None else label_list("choices", choices, least=2, most=MOST_CHOICES)
        )
        self.nogo = None if nogo is None else label_list("nogo", nogo, least=1, most=1)[0]
        self.offered = option_columns("offered", offered, self.choices) if offered else ()
        self.per_option = {
            name: option_columns(name, given, self.choices) for name, given in per_option.items()
        }
        self._clashing_columns = {*variables.as_columns(model.written), *model.subject}
        self.accumulator = variables.named("accumulator", self._clashing_columns)
        self.match = variables.named("match", self._clashing_columns)
        self.own_variables = self.accumulator, self.match, *self.per_option

    @property
    def answer(self) -> str:
        """The column that says which option won."""
        return self.correct or self.choice

    @property
    def roles(self) -> Mapping[str, str]:
        answer = {"correct": self.correct} if self.correct else {"choice": self.choice}
        stimulus = {"stimulus": self.stimulus} if self.stimulus else {}
        return {"rt": self.rt, **answer, **stimulus, **self.inputs}

    @property
    def outcomes(self) -> Sequence[str]:
        return [self.rt, self.answer]

    @property
    def _option_columns(self) -> list[str]:
        return [name for columns in (self.offered, *self.per_option.values()) for name in columns]

    @property
    def design_columns(self) -> tuple[str, ...]:
        return names([*names(self.stimulus), *self._option_columns, *super().design_columns])

    @property
    def may_withhold(self) -> bool:
        return self.nogo is not None

    def has_no_choice(self, frame: pd.DataFrame) -> Bool[np.ndarray, " trials"]:
        return frame[self.answer].isna().to_numpy()

    def is_withheld(self, frame: pd.DataFrame) -> Bool[np.ndarray, " trials"]:
        if self.nogo is None:
            return super().is_withheld(frame)
        return self.has_no_choice(frame) | (positions(frame[self.choice], [self.nogo]) == 0)

    def resolved(self, formula: str) -> str:
        return variables.resolved(formula, self._clashing_columns)

    def usual_formulas(self) -> Sequence[str]:
        per_option = [name for name, x in self.likelihood.declared.items() if x.per_option]
        variable = "match" if self.stimulus or self.correct else "accumulator"
        return [self.resolved(f"{name} ~ {variable}") for name in per_option[:1]]

    def check(self, model: Model) -> None:
        rules.check_columns(self)
        super().check(model)
        rules.check_variables(self, model)
        rules.check_options(self, model)

    def to_plain(self) -> dict[str, Any]:
        return super().to_plain() | {"per_option": dict(self.per_option)}

    def printed(self) -> list[str]:
        lines = [f"Choices: {listing(self.choices, most=MOST_CHOICES)}"] if self.choices else []
        stated = {"nogo": self.nogo, "offered": self.offered, **self.per_option}
        lines += [f"{name} = {x!r}" for name, x in stated.items() if x not in (None, ())]
        return lines + super().printed()

    def columns(self) -> Columns:
        of_times = super().columns()
        # A time means go, so go/no-go needs no column of responses unless the user names one.
        optional = ["choice"] if self.may_withhold and self.choice == "choice" else []
        return of_times._replace(
            labels=[self.answer, *names(self.stimulus)],
            others=[*self._option_columns, *of_times.others],
            complete=[*names(self.stimulus), *of_times.complete],
            optional=[*of_times.optional, *optional],
            errors_may_be_timeouts=bool(self.correct and self.deadline),
            accuracy=Accuracy(self.correct) if self.correct else None,
        )

    def usable(self, model: Model, table: Table) -> Table:
        self._require_unambiguous(model, table)
        table = reading.without_codes(self, self.with_inputs(table))
        table = unanswered.with_go(self, unanswered.without_codes(self, table))
        table = reading.usable_times(self, table)
        lacks_choice = self.has_no_choice(table.frame) & timing_of(self, table.frame).answered
        return table.drop(lacks_choice, f"with no value in {self.answer!r}")

    def _require_unambiguous(self, model: Model, table: Table) -> None:
        if self.own_variables:
            variables.require_unambiguous(model.written, table.frame, [self.answer, self.stimulus])

    def settled(self, model: Model, table: Table, by: Sequence[str]) -> tuple[Table, Stored]:
        require_one_unit(table, self.rt, names([*by, *model.people]))
        table = unanswered.without_timeouts(self, model, table, by)
        table, found = labels.in_data(self, table, timing_of(self, table.frame).answered)
        table = options.usable(self, model, table, found)
        preference.require_possible_accuracy(self, model, table, found)
        reading.require_timeouts_kept(self, table, by)
        table = reading.without_silent_people(self, table, model.people)
        table = unanswered.note(self, table)
        table, stored = reading.with_cuts(self, model, table, by)
        accumulators = pd.DataFrame({"label": pd.Series(found, dtype=object)})
        return table, {**stored, "accumulators": accumulators}

    def observed_trials(self, model: Model, stored: Stored, by: Sequence[str]) -> ChoiceTrials:
        found = labels.ACCURACY if self.correct else tuple(stored["accumulators"]["label"])
        return ChoiceTrials(model, stored["data"], by, found, cuts=stored_cuts(stored))

    def planned_trials(self, model: Model, design: Table, given: Mapping[str, Any]) -> ChoiceTrials:
        self._require_unambiguous(model, design)
        found = labels.in_design(self, model, design.frame, given)
        if self.stimulus:
            labels.check_stimuli(self.stimulus, design, found)
        design, gaps = options.typed(self, model, self.with_inputs(design), found)
        if gaps.any():
            raise DataError(
                f"The design lacks a value for an option on offer in {design.rows(gaps)}."
            )
        return ChoiceTrials(model, design.frame, (), found, is_observed=False)

    def fit_type(self) -> type[Any]:
        from jaxbeh.responses.choices.fit import ChoiceFit

        return ChoiceFit
