"""Right or wrong answers, their times, or both. A trial that lacks either keeps its place."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.arguments import fold_name, names
from jaxbeh.core.model import Model
from jaxbeh.core.response import Columns, Response, Stored
from jaxbeh.data import numbers
from jaxbeh.data.accuracy import Accuracy, checked_scores
from jaxbeh.data.groups import split
from jaxbeh.data.table import Table
from jaxbeh.data.times import require_one_unit
from jaxbeh.design.declaration import probability
from jaxbeh.errors import DataError, ModelError, count, listing
from jaxbeh.learning.learners import are_wild
from jaxbeh.learning.model import Learning
from jaxbeh.learning.trials import LearningTrials

_NAMED_LIKE_A_TIME = re.compile(r"(^|[_.])(rt|latency|(response|reaction|run)_?time)($|[_.])")
_LOW_CHANCE = 0.1  # It stands for a column of chances, in judging what is far below them.
_SHORTEST_PHASE = 3  # So many wild times running are a phase of the task, and stay.


class AnswersAndTimes(Response):
    """`jb.Learning` describes its options."""

    def __init__(
        self,
        model: Model,
        *,
        chance: float | str,
        correct: str | None,
        rt: str | None,
        count: str | None,
    ) -> None:
        super().__init__(model)
        self.chance = chance if isinstance(chance, str) else probability("chance", chance)
        self.correct = correct
        self.rt = rt
        self.count = count

    @property
    def roles(self) -> Mapping[str, str]:
        roles = {"correct": self.correct, "rt": self.rt, "count": self.count}
        if isinstance(self.chance, str):
            roles["chance"] = self.chance
        return {role: name for role, name in roles.items() if name is not None}

    @property
    def outcomes(self) -> Sequence[str]:
        return [name for name in (self.correct, self.rt) if name]

    def check(self, model: Model) -> None:
        if not self.outcomes or (self.count and not self.correct):
            raise ModelError("Name `correct`, `rt` or both. `count` goes with `correct`.")

    def printed(self) -> list[str]:
        lines = []
        if self.correct:
            chance = self.chance if isinstance(self.chance, str) else f"{self.chance:.3g}"
            lines.append(f"P(correct) = logistic(logit({chance}) + x)")
        if self.rt:
            lines.append("log rt = alpha + beta x + N(0, r)")
        return lines

    def columns(self) -> Columns:
        chance = _LOW_CHANCE if isinstance(self.chance, str) else self.chance
        return Columns(
            self.rt,
            others=[name for role, name in self.roles.items() if role != "rt"],
            accuracy=Accuracy(self.correct, chance, self.count) if self.correct else None,
            are_counts=bool(self.count),
        )

    def usable(self, model: Model, table: Table) -> Table:
        if not self.rt:
            return _noting_unused_times(table)
        is_negative = (table.frame[self.rt] < 0).to_numpy()
        if not is_negative.any():
            return table
        table = table.assign(self.rt, table.frame[self.rt].mask(is_negative))
        return table.note(f"Took the negative times in {table.rows(is_negative)} as missing.")

    def settled(self, model: Model, table: Table, by: Sequence[str]) -> tuple[Table, Stored]:
        times = np.full(len(table.frame), np.nan)
        if self.rt:
            require_one_unit(table, self.rt, by)
            if cast(Learning, model).is_bayesian:
                table = _without_wild_times(table, self.rt, by)
            times = table.frame[self.rt].to_numpy(dtype=float)
        n_correct, n_answered = self._answers(table)
        observed = {
            "n_correct": n_correct,
            "n_answered": n_answered,
            "observed_rt": times,
            "chance": self._chances(table),
        }
        for name in model.trial[-1:]:
            observed["number"] = numbers.numbers(table, name).astype(int)
        return self._noting_gaps(table, observed), {"observed": pd.DataFrame(observed)}

    def _answers(self, table: Table) -> Float[np.ndarray, "2 rows"]:
        """How many were right, and how many were given. Both are 0 where either is missing."""
        if not self.correct:
            return np.zeros((2, len(table.frame)))
        if self.count:
            n_correct = numbers.whole_numbers(table, self.correct)
        else:
            remedy = (
                "Empty the cells of unanswered trials. If these are counts of right answers, name "
                "the column of their totals with `count`."
            )
            n_correct = checked_scores(table, self.correct, remedy)
        n_answered = self._counts(table)
        if (n_correct > n_answered).any():
            where = table.rows(n_correct > n_answered)
            raise DataError(f"{self.correct!r} exceeds {self.count!r} in {where}.")
        answers = np.where(np.isnan(n_correct + n_answered), 0, [n_correct, n_answered])
        if not answers.any():
            raise DataError(f"The column {self.correct!r} holds no answer.")
        return answers

    def _counts(self, table: Table) -> Float[np.ndarray, " rows"]:
        return numbers.whole_numbers(table, self.count) if self.count else np.ones(len(table.frame))

    def _chances(self, table: Table) -> Float[np.ndarray, " rows"]:
        if not isinstance(self.chance, str):
            return np.full(len(table.frame), self.chance)
        chances = numbers.numbers(table, self.chance)
        is_impossible = ~((chances > 0) & (chances < 1))
        if is_impossible.any():
            impossible = listing(np.unique(chances[is_impossible]), most=3)
            raise DataError(
                f"The column {self.chance!r} must hold probabilities between 0 and 1, but has "
                f"{impossible} in {table.rows(is_impossible)}."
            )
        return chances

    def _noting_gaps(self, table: Table, observed: Mapping[str, np.ndarray]) -> Table:
        gaps = {}
        if self.correct:
            gaps["missing answer"] = (observed["n_answered"] == 0).sum()
        if self.rt:
            gaps["missing time"] = np.isnan(observed["observed_rt"]).sum()
        # Places fall back to 1 where the next learner begins.
        gaps["skipped trial number"] = (np.diff(np.asarray(table.places)) - 1).clip(0).sum()
        counted = [count(int(number), kind) for kind, number in gaps.items() if number]
        if not counted:
            return table
        return table.note(f"Kept the places of {listing(counted, quoted=False)}.")

    def observed_trials(self, model: Model, stored: Stored, by: Sequence[str]) -> LearningTrials:
        observed = {str(name): column.to_numpy() for name, column in stored["observed"].items()}
        return LearningTrials(model, stored["data"], observed, names(by))

    def planned_trials(
        self, model: Model, design: Table, given: Mapping[str, Any]
    ) -> LearningTrials:
        planned = {"n_answered": self._counts(design), "chance": self._chances(design)}
        return LearningTrials(model, design.frame, planned, is_observed=False)

    def fit_type(self) -> type[Any]:
        from jaxbeh.learning.fit import LearningFit

        return LearningFit


def _noting_unused_times(table: Table) -> Table:
    for name in table.frame:
        if _NAMED_LIKE_A_TIME.search(fold_name(name)):
            return table.note(
                f"The column {name!r} was not used. To use the times too, give rt={name!r}."
            )
    return table


def _without_wild_times(table: Table, rt: str, by: Sequence[str]) -> Table:
    log_rt = np.log(table.frame[rt].to_numpy(dtype=float))
    is_dropped = np.zeros(len(log_rt), dtype=bool)
    for rows in split(table.frame, by).members():
        is_wild = are_wild(log_rt[rows])
        stretch = np.cumsum(~is_wild)
        wild_in_stretch = np.bincount(stretch, is_wild)[stretch]
        is_dropped[rows] = is_wild & (wild_in_stretch < _SHORTEST_PHASE)
    if not is_dropped.any():
        return table
    return table.assign(rt, table.frame[rt].mask(is_dropped)).note(
        f"Took {count(int(is_dropped.sum()), 'time')} far from all the learner's others as missing "
        f"({table.rows(is_dropped)}). The answers there still count."
    )
