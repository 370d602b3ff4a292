"""What is observed in signal detection: a yes or no, or a rating, to a signal or to noise."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from jaxbeh.arguments import fold_name, names
from jaxbeh.core.model import Model
from jaxbeh.core.response import Columns, Response, Stored
from jaxbeh.data.numbers import whole_numbers
from jaxbeh.data.table import Table
from jaxbeh.design.declaration import label_list, require_distinct
from jaxbeh.errors import ModelError, listing
from jaxbeh.sdt import tallying
from jaxbeh.sdt.columns import COUNTS, MOST_RATINGS, TOTALS, AnswerColumns
from jaxbeh.sdt.trials import AnswerTrials

_ROLES = ("stimulus", "response", "confidence", "rating", "count")
_NEEDS = {"count": "stimulus", "signal": "stimulus", "yes": "response", "confidence": "response"}


class Answer(Response):
    """A row is a trial, several like trials, or the four counts. `jb.SDT` describes the options."""

    def __init__(
        self,
        model: Model,
        *,
        stimulus: str | None = None,
        response: str | None = None,
        confidence: str | None = None,
        rating: str | None = None,
        count: str | None = None,
        signal: Any = None,
        yes: Any = None,
        ratings: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(model)
        self.stimulus = stimulus
        self.response = response
        self.confidence = confidence
        self.rating = rating
        self.count = count
        self.signal = _labels("signal", signal, least=1)
        self.yes = _labels("yes", yes, least=1)
        self.ratings = _labels("ratings", ratings, least=2)
        self.form = AnswerColumns(
            stimulus, response, confidence, rating, count, self.signal, self.yes, self.ratings
        )
        # Data that lack the usual column of people may be one observer's.
        self._optional = model.subject if model.subject == ("subject",) else ()

    @property
    def roles(self) -> Mapping[str, str]:
        roles = {role: getattr(self, role) for role in _ROLES}
        return {role: name for role, name in roles.items() if name is not None}

    @property
    def outcomes(self) -> Sequence[str]:
        return self.form.outcomes

    def check(self, model: Model) -> None:
        require_distinct([*(("subject", name) for name in model.subject), *self.roles.items()])
        if bool(self.response) + bool(self.rating) != bool(self.stimulus):
            raise ModelError(
                "For a row per trial, give `stimulus` and one of `response` (yes or no) and "
                "`rating`. How sure each yes or no was goes in `confidence`, beside `response`. "
                f"For the count columns {listing(COUNTS)}, give none of them."
            )
        for option, column in _NEEDS.items():
            if getattr(self, option) is not None and not getattr(self, column):
                raise ModelError(f"`{option}` goes with `{column}`, which is not given.")
        if self.ratings and not self.form.rated:
            raise ModelError("`ratings` goes with `rating` or `confidence`, and neither is given.")
        explained = {fold_name(name) for name in self.outcomes}
        for name in (*model.predictors, *model.groupings):
            if fold_name(name) in explained:
                raise ModelError(
                    f"{name!r} holds the trials that the model explains, so it cannot also be a "
                    "predictor or name a group."
                )

    def to_plain(self) -> dict[str, Any]:
        return {"response": self.response}

    def printed(self) -> list[str]:
        if self.form.rated:
            return ["the rating counts the thresholds, about c, that it exceeds"]
        return ["the answer is yes when it exceeds c"]

    def columns(self) -> Columns:
        advice = "For a row per trial, name `stimulus`, and `response` or `rating`."
        return Columns(
            labels=names([*names(self.stimulus), *self.form.answers]),
            others=names(self.count) if self.stimulus else COUNTS,
            complete=self.outcomes,
            optional=self._optional,
            are_counts=bool(self.count or not self.stimulus),
            advice="" if self.stimulus else advice,
        )

    def usable(self, model: Model, table: Table) -> Table:
        for name in self.columns().others:
            table = table.assign(name, whole_numbers(table, name))
        return table

    def settled(self, model: Model, table: Table, by: Sequence[str]) -> tuple[Table, Stored]:
        for name in self.columns().others:
            table = table.assign(name, table.frame[name].astype(int))
        return tallying.tally(model, self.form, table, by)

    def observed_trials(self, model: Model, stored: Stored, by: Sequence[str]) -> AnswerTrials:
        return AnswerTrials.observed(model, self.form, stored, by)

    def planned_trials(self, model: Model, design: Table, given: Mapping[str, Any]) -> AnswerTrials:
        design = tallying.with_planned_counts(self.form, design)
        return AnswerTrials.planned(model, self.form, design, "correlation_d_c" in given)

    def lengthened(self, one_round: pd.DataFrame, trials: int) -> pd.DataFrame:
        if self.stimulus:
            return super().lengthened(one_round, trials)
        each = trials // len(one_round) // 2
        if not each:
            raise ModelError(f"{trials} trials are fewer than one round of the design.")
        return one_round.assign(**dict.fromkeys(TOTALS, each))

    def fit_type(self) -> type[Any]:
        from jaxbeh.sdt.fit import SDTFit

        return SDTFit


def _labels(option: str, given: Any, *, least: int) -> tuple[Any, ...] | None:
    return None if given is None else label_list(option, given, least=least, most=MOST_RATINGS)
