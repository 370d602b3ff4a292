"""Observed choices and times beside simulations of the same trials, which all their plots share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxbeh.arguments import names
from jaxbeh.data.groups import Groups, split
from jaxbeh.responses.times.timing import Seconds
from jaxbeh.responses.times.trials import TimedTrials
from jaxbeh.results.conditions import conditions_of
from jaxbeh.results.view import View, repeats_for

LEAST_FOR_QUANTILES = 10  # Responses.
QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_MOST_OBSERVED_TRIALS = 60_000

Choices = Int[np.ndarray, "rows trials"]
ResponseTimes = Float[np.ndarray, "rows trials"]
# Given rows of the data and a number of repeats: the option and the time, repeat after repeat.
Simulate = Callable[[Int[np.ndarray, " some"], int], tuple[Int[np.ndarray, " repeated"], Seconds]]


class Predictions(NamedTuple):
    """Observed trials in row 0, and a simulation of them in each later row.

    A trial with no response has a choice of -1 and a time of NaN.
    """

    trials: TimedTrials
    rows: Int[np.ndarray, " trials"]  # Of the data.
    choice: Choices
    rt: ResponseTimes
    choices: list[str]
    remark: str = ""  # For the figure, if the rows are a sample.
    is_marked: bool = False  # Whether the choices are correct and error.

    @classmethod
    def of(
        cls,
        trials: TimedTrials,
        rows: Int[np.ndarray, " trials"],
        simulate: Simulate,
        generator: np.random.Generator,
    ) -> Self:
        """Trials that only set a cut are given, so every simulation has them as they were.

        They change places with others that the model takes to be alike. Or else it would seem to
        predict the slowest times of a column that it does not use.
        """
        remark = ""
        if len(rows) > _MOST_OBSERVED_TRIALS:
            remark = f"A random {_MOST_OBSERVED_TRIALS:,} of {len(rows):,} trials."
            rows = np.sort(generator.choice(rows, _MOST_OBSERVED_TRIALS, replace=False))
        repeats = repeats_for(len(rows))
        choice = np.tile(trials.won[rows], (1 + repeats, 1))
        rt = np.tile(np.where(choice[0] < 0, np.nan, trials.rt[rows]), (1 + repeats, 1))
        is_scored = trials.is_scored[rows]
        for every, simulated in zip((choice, rt), simulate(rows[is_scored], repeats), strict=True):
            every[1:, is_scored] = simulated.reshape(repeats, -1)
        for alike in _cells_with_cuts(trials, rows):
            shuffled = generator.permuted(np.tile(alike, (repeats, 1)), axis=1)
            for every in choice, rt:
                every[1:, alike] = np.take_along_axis(every[1:], shuffled, 1)

        # A time that is known only to lie between bounds takes a simulated one that does.
        in_bounds = (rt[1:] > trials.timing.lower[rows]) & (rt[1:] < trials.timing.upper[rows])
        agrees = (choice[1:] == choice[0]) & in_bounds & (choice[0] >= 0)
        bounded = np.flatnonzero(agrees.any(0))
        rt[0, bounded] = rt[1 + agrees[:, bounded].argmax(0), bounded]
        return cls(trials, rows, choice, rt, [str(label) for label in trials.labels], remark)

    def marked(self) -> Self:
        """As correct and error, if every trial has a right answer and every response is seen."""
        if not can_be_marked(self.trials):
            return self
        choice = np.where(self.choice < 0, -1, self.choice != self.trials.right[self.rows])
        return self._replace(choice=choice, choices=["correct", "error"], is_marked=True)

    @property
    def seen(self) -> list[int]:
        """The choices that have times, which a no-go response has not."""
        return [j for j in range(len(self.choices)) if j != self.trials.silent]

    @property
    def predictors(self) -> tuple[str, ...]:
        """With the stimulus, which matters to a choice but is pooled over for accuracy."""
        stimulus = () if self.is_marked else self.trials.stimulus_columns
        return names([*self.trials.model.predictors, *stimulus])

    def columns(self, wanted: Sequence[str]) -> pd.DataFrame:
        return self.trials.frame[list(wanted)].iloc[self.rows]

    def conditions(self, view: View) -> Groups:
        """The parts of any split, and within them the levels of the predictors."""
        return conditions_of(self.columns(self.predictors), within=view.split.iloc[self.rows])


def _cells_with_cuts(
    trials: TimedTrials, rows: Int[np.ndarray, " trials"]
) -> list[Int[np.ndarray, " some"]]:
    """Places among the `rows` that share all their parameters, and of which some are not scored."""
    model = trials.model
    is_scored = trials.is_scored[rows]
    if is_scored.all() or model.dynamics:
        return []
    columns = (
        *trials.by,
        *model.grouping_columns,
        *model.predictors,
        *trials.response.design_columns,
    )
    cells = split(trials.frame.iloc[rows], names(columns))
    members = cells.members()
    return [members[i] for i in np.unique(cells.codes[~is_scored]) if len(members[i]) > 1]


def can_be_marked(trials: TimedTrials) -> bool:
    return bool((trials.right >= 0).all()) and trials.silent is None


def quantiles(
    rt: ResponseTimes, chosen: Bool[np.ndarray, "rows trials"], levels: np.ndarray = QUANTILES
) -> Float[np.ndarray, "rows levels"]:
    """Of each row's chosen times, as `np.quantile` has them.

    They are NaN in a row with none, and in all if too few were observed.
    """
    if chosen[0].sum() < LEAST_FOR_QUANTILES:
        return np.full((len(rt), len(levels)), np.nan)
    ordered = np.sort(np.where(chosen, rt, np.nan))
    places = (chosen.sum(1, keepdims=True) - 1).clip(0) * levels
    below = np.take_along_axis(ordered, np.floor(places).astype(int), 1)
    above = np.take_along_axis(ordered, np.ceil(places).astype(int), 1)
    return below + (above - below) * (places % 1)
