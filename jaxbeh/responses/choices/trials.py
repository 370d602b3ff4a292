"""Trials with a choice among options, and its time."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxbeh.arguments import names
from jaxbeh.core.model import Model
from jaxbeh.data.accuracy import written_as
from jaxbeh.data.labels import positions
from jaxbeh.data.table import Table
from jaxbeh.design.rows import Design
from jaxbeh.errors import DataError, listing
from jaxbeh.responses.choices.labels import check_stimuli, require_known, silent_option, winners
from jaxbeh.responses.choices.options import on_offer, typed
from jaxbeh.responses.times.cuts import Cuts
from jaxbeh.responses.times.timing import Seconds
from jaxbeh.responses.times.trials import TimedTrials

if TYPE_CHECKING:
    from jaxbeh.responses.choices.response import ChoiceAndTime


class ChoiceTrials(TimedTrials):
    """Of a race between any number of options, or of one process between two bounds."""

    def __init__(
        self,
        model: Model,
        frame: pd.DataFrame,
        by: Sequence[str],
        labels: tuple[Any, ...],
        *,
        cuts: Cuts | None = None,
        is_observed: bool = True,
    ) -> None:
        super().__init__(model, frame, by, cuts=cuts, is_observed=is_observed)
        self.choosing = cast("ChoiceAndTime", model.response)
        self.labels = labels
        self.silent = silent_option(self.choosing, labels)
        self.design = _OptionDesign(self)
        self._has_bounds = not model.likelihood.is_race
        if self._has_bounds and len(labels) != 2:
            raise DataError(
                f"This model has two bounds, and the responses are {listing(labels)}. Name two "
                "with `choices`, or use a race such as jb.RDM."
            )

    def subset(self, rows: Int[np.ndarray, " some"]) -> Self:
        frame = self.frame.iloc[rows]
        return type(self)(self.model, frame, self.by, self.labels, cuts=self._cuts_of(rows))

    def _of_rows(self, frame: pd.DataFrame, is_observed: bool) -> Self:
        return type(self)(self.model, frame, self.by, self.labels, is_observed=is_observed)

    def usable_like(self, table: Table, *, is_observed: bool) -> Table:
        response = self.choosing
        table = super().usable_like(table, is_observed=is_observed)
        table, gaps = typed(response, self.model, table, self.labels)
        table = table.drop(gaps, "with no value for an option that was on offer")
        if response.stimulus:
            if not response.choices:
                require_known(response.stimulus, table, self.labels)
            table = check_stimuli(response.stimulus, table, self.labels)
        if not is_observed:
            return table
        other = self._of_rows(table.frame, is_observed)
        if not (response.choices or response.correct):
            require_known(response.choice, table.only(other.timing.answered), self.labels)
        is_offered = (other.won >= 0) & other.offered[np.arange(len(other.won)), other.won]
        reason = f"whose {response.answer!r} is no option on offer, of {listing(self.labels)}"
        return table.drop(other.timing.answered & ~is_offered, reason)

    @cached_property
    def won(self) -> Int[np.ndarray, " trials"]:
        return np.where(self.timing.answered, winners(self.choosing, self.frame, self.labels), -1)

    @cached_property
    def offered(self) -> Bool[np.ndarray, "trials options"]:
        return on_offer(self.choosing, self.frame, len(self.labels))

    @cached_property
    def right(self) -> Int[np.ndarray, " trials"]:
        if self.choosing.stimulus:
            return positions(self.frame[self.choosing.stimulus], self.labels)
        return np.full(len(self.frame), 0 if self.choosing.correct else -1)

    @property
    def _upper(self) -> int:
        """The option at the upper of two bounds."""
        return 0 if self.choosing.correct else 1

    @property
    def winning_bound(self) -> Int[np.ndarray, " trials"] | None:
        return (self.won.clip(0) == self._upper).astype(int) if self._has_bounds else None

    @property
    def towards(self) -> Float[np.ndarray, " trials"] | None:
        if not self._has_bounds:
            return None
        return np.where((self.right >= 0) & (self.right != self._upper), -1.0, 1.0)

    @property
    def silent_choice(self) -> Int[np.ndarray, " trials"] | None:
        if self.silent is None:
            return None
        if self._has_bounds:
            return np.full(len(self.frame), int(self.silent == self._upper))
        return (self.silent - self.won.clip(0)) % len(self.labels)

    @property
    def stimulus_columns(self) -> tuple[str, ...]:
        return names(self.choosing.stimulus)

    def option_of(self, choice: Int[np.ndarray, " trials"]) -> Int[np.ndarray, " trials"]:
        return 1 - choice if self._has_bounds and self._upper == 0 else choice

    def outcome_columns(self, won: Int[np.ndarray, " trials"], rt: Seconds) -> dict[str, Any]:
        correct = self.choosing.correct
        labels = pd.Series(written_as(correct) if correct else self.labels)
        if (won < 0).any() and pd.api.types.is_numeric_dtype(labels):
            labels = labels.convert_dtypes()  # A gap would make 1 into 1.0.
        answers = labels.array.take(won, allow_fill=True)
        return {self.choosing.answer: answers, **super().outcome_columns(won, rt)}


class _OptionDesign(Design):
    """A row for each option of each trial. An absent option copies the first on offer."""

    def __init__(self, trials: ChoiceTrials) -> None:
        super().__init__(trials.frame)
        self._trials = trials
        self.options = len(trials.labels)
        self.per_option = trials.response.own_variables

    def by_row(self, variables: Sequence[str]) -> pd.DataFrame:
        trials = self._trials
        response = trials.choosing
        trial = np.repeat(np.arange(self.trials), self.options)
        first_offered = trials.offered.argmax(1)[:, None]
        option = np.where(trials.offered, np.arange(self.options), first_offered).ravel()
        columns = {}
        for name in variables:
            if name in response.per_option:
                stacked = pd.concat([self.frame[column] for column in response.per_option[name]])
                columns[name] = _whole_if_possible(stacked.iloc[option * self.trials + trial]).array
            elif name == response.accumulator:
                columns[name] = pd.Categorical.from_codes(option, pd.Index(trials.labels))  # pyright: ignore
            elif name == response.match:
                columns[name] = option == trials.right[trial]
            else:
                columns[name] = self.frame[name].iloc[trial].array
        return pd.DataFrame(columns, index=range(len(trial)))


def _whole_if_possible(values: pd.Series) -> pd.Series:
    """The gaps of absent options have made the label 1 into 1.0."""
    values = values.infer_objects()
    is_whole = values.dtype == float and ((values % 1 == 0) & (values.abs() < 2**53)).all()
    return values.astype(int) if is_whole else values
