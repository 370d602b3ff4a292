"""Outcomes that are plain numbers, in columns that the likelihood names."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxbeh.arguments import names
from jaxbeh.core.model import Model
from jaxbeh.core.response import Columns, Response, Stored
from jaxbeh.data import accuracy
from jaxbeh.data.table import Table
from jaxbeh.data.times import require_one_unit
from jaxbeh.design.declaration import require_distinct
from jaxbeh.errors import ModelError, count
from jaxbeh.responses.numbers.trials import NumberTrials

_FOR_TIMES = ("log_survival", "log_interval", "starts")


class Numbers(Response):
    """It has no options. A model's `columns` say where the outcomes are."""

    def renamed_arguments(self) -> Sequence[str]:
        return *self.likelihood.outcomes, *self.likelihood.inputs

    @property
    def roles(self) -> Mapping[str, str]:
        return self.columns_by_argument

    @property
    def outcomes(self) -> Sequence[str]:
        return [self.columns_by_argument[name] for name in self.likelihood.outcomes]

    def check(self, model: Model) -> None:
        for name in _FOR_TIMES:
            if getattr(self.likelihood, name):
                raise ModelError(
                    f"`{name}` is for a likelihood with response='time' or 'choice_and_time'."
                )
        for name, parameter in self.likelihood.declared.items():
            if parameter.per_option or parameter.directed:
                raise ModelError(f"{name} describes a choice, so give response='choice_and_time'.")
        outcomes = zip(self.likelihood.outcomes, self.outcomes, strict=True)
        used = names([*model.predictors, *model.groupings])
        require_distinct([*outcomes, *(("a predictor or group", name) for name in used)])

    def columns(self) -> Columns:
        rt = self.columns_by_argument.get("rt")
        every = list(self.columns_by_argument.values())
        complete = list(self.inputs.values()) if self.likelihood.log_no_response else every
        return Columns(rt, others=[name for name in every if name != rt], complete=complete)

    def usable(self, model: Model, table: Table) -> Table:
        for name in self.columns().others:
            table = table.assign(name, accuracy.scores_or_numbers(table, name))
        if self.likelihood.log_no_response:
            table = self._unanswered_without_time(table)
            gaps = table.frame[list(self.outcomes)].isna()
            is_partial = gaps.any(axis=1) & ~gaps.all(axis=1)
            table = table.drop(is_partial.to_numpy(), "with only some of the outcomes")
        return table

    def _unanswered_without_time(self, table: Table) -> Table:
        """A trial with no time had no response, although a program may score it as wrong."""
        if "rt" not in self.likelihood.outcomes:
            return table
        has_no_time = table.frame[self.columns_by_argument["rt"]].isna()
        for name in self.outcomes:
            table = table.assign(name, table.frame[name].mask(has_no_time))
        return table

    def settled(self, model: Model, table: Table, by: Sequence[str]) -> tuple[Table, Stored]:
        if rt := self.columns_by_argument.get("rt"):
            table = table.drop((table.frame[rt] < 0).to_numpy(), f"with a negative {rt!r}")
            require_one_unit(table, rt, names([*by, *model.people]))
        if unanswered := int(table.frame[self.outcomes[0]].isna().sum()):
            table = table.note(f"Scored {count(unanswered, 'trial')} as having no response.")
        return table, {}

    def observed_trials(self, model: Model, stored: Stored, by: Sequence[str]) -> NumberTrials:
        return NumberTrials(model, stored["data"], by)

    def planned_trials(self, model: Model, design: Table, given: Mapping[str, Any]) -> NumberTrials:
        for name in set(self.inputs.values()) - set(model.predictors):
            design = design.assign(name, accuracy.scores_or_numbers(design, name))
        return NumberTrials(model, design.frame.drop(columns=self.outcomes, errors="ignore"), ())

    def fit_type(self) -> type[Any]:
        from jaxbeh.responses.numbers.fit import NumbersFit

        return NumbersFit
