"""Trials with response times. Each has one option here, and `ChoiceTrials` gives it several."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, UInt64

from jaxbeh.arguments import names
from jaxbeh.columns import assigned
from jaxbeh.core.model import Model
from jaxbeh.core.trials import (
    Chunk,
    Layout,
    Obstacles,
    Starts,
    Trials,
    Values,
    signatures_of,
    too_few,
)
from jaxbeh.data.groups import Groups, sorted_within, split
from jaxbeh.data.labels import rows_among
from jaxbeh.data.table import Table
from jaxbeh.design.rows import Design
from jaxbeh.errors import DataError
from jaxbeh.responses.times import layout, probe, simulation
from jaxbeh.responses.times.contaminant import ContaminantTimes, HalfCauchy
from jaxbeh.responses.times.cuts import Cuts
from jaxbeh.responses.times.starts import starting_values, usual_decision_times
from jaxbeh.responses.times.timing import Seconds, Timing, deadlines, timing_of

if TYPE_CHECKING:
    from jaxbeh.responses.times.response import Time

_LEAST_FOR_A_MEDIAN = 10  # With group effects, someone with fewer responses takes everyone's.
_LEAST_FOR_STARTS = 5  # And with fewer than this, borrows a sample of everyone's.


class TimedTrials(Trials):
    labels: tuple[Any, ...] = ("response",)  # Of the options.
    silent: int | None = None  # The option whose response is never seen.
    extra_row_cost = 0.0  # In trials, where a likelihood works long on its parameters alone.
    longest_chunk = 1024  # In trials. A cheaper likelihood stays in cache with more.

    def __init__(
        self,
        model: Model,
        frame: pd.DataFrame,
        by: Sequence[str],
        *,
        cuts: Cuts | None = None,
        is_observed: bool = True,
    ) -> None:
        self.model = model
        self.response = cast("Time", model.response)
        self.frame = frame
        self.by = by
        self.cuts = cuts
        self.is_observed = is_observed
        self.knows_contaminant = is_observed  # Otherwise it is made to suit the times drawn.
        self.design = Design(frame)
        self.onset = "ndt" if "ndt" in model.declared else None

    def subset(self, rows: Int[np.ndarray, " some"]) -> Self:
        return type(self)(self.model, self.frame.iloc[rows], self.by, cuts=self._cuts_of(rows))

    def _cuts_of(self, rows: Int[np.ndarray, " some"]) -> Cuts | None:
        return None if self.cuts is None else self.cuts.take(rows)

    def usable_like(self, table: Table, *, is_observed: bool) -> Table:
        if is_observed:
            return table
        deadline = deadlines(self.response, table.frame)
        is_far = np.isfinite(deadline) & (deadline > 100 * np.nanmax(self.rt))
        if is_far.any():
            raise DataError(
                f"A design's deadlines are in seconds, and {deadline[is_far][0]:g} looks like "
                f"milliseconds ({table.rows(is_far)})."
            )
        return self.response.with_inputs(table)

    def like(self, table: Table, *, is_observed: bool) -> Self:
        other = self._of_rows(table.frame, is_observed)
        other.contaminant = self.contaminant.take(self._examples_of(table.frame))
        other.knows_contaminant = True
        return other

    def _of_rows(self, frame: pd.DataFrame, is_observed: bool) -> Self:
        return type(self)(self.model, frame, self.by, is_observed=is_observed)

    def _examples_of(self, frame: pd.DataFrame) -> Int[np.ndarray, " rows"]:
        """For each row, a trial of the same person, or else of a typical one in its group."""
        groups = split(self.frame, self.by)
        medians = pd.Series(self.rt).groupby(self.people.codes).transform("median").to_numpy()
        middles = np.cumsum(groups.sizes) - 1 - groups.sizes // 2
        typical = sorted_within(groups.codes, medians)[middles][rows_among(frame, groups.keys)]
        person = rows_among(frame, self.people.keys)
        return np.where(person < 0, typical, self.people.first[person])

    # What was observed.

    @cached_property
    def timing(self) -> Timing:
        return timing_of(self.response, self.frame)

    @property
    def is_truncated(self) -> bool:
        return self.cuts is not None or self.response.stated_window is not None

    @cached_property
    def window(self) -> tuple[Seconds, Seconds]:
        """For each trial, the least and the greatest time that can be seen."""
        if self.cuts is not None:
            return np.maximum(self.cuts.low, 0), self.cuts.high
        low, high = self.response.stated_window or (0.0, np.inf)
        return np.full(len(self.frame), low), np.full(len(self.frame), high)

    @cached_property
    def is_scored(self) -> Bool[np.ndarray, " trials"]:  # pyright: ignore
        return super().is_scored if self.cuts is None else self.cuts.keep(self.rt)

    @cached_property
    def rt(self) -> Seconds:
        return self.timing.typical

    @cached_property
    def kind(self) -> Int[np.ndarray, " trials"]:
        return self.timing.kind

    @cached_property
    def kinds(self) -> tuple[int, ...]:
        """Those that occur, in order."""
        return tuple(np.flatnonzero(np.bincount(self.kind)).tolist())

    @cached_property
    def won(self) -> Int[np.ndarray, " trials"]:
        """The option that was chosen, or -1 with no response."""
        return np.where(self.timing.answered, 0, -1)

    @cached_property
    def inputs(self) -> dict[str, Float[np.ndarray, " trials"]]:
        columns = self.response.inputs
        return {name: self.frame[column].to_numpy(dtype=float) for name, column in columns.items()}

    @property
    def signatures(self) -> UInt64[np.ndarray, " trials"]:
        timing = self.timing
        labels = np.array([*map(str, self.labels), ""], dtype=object)
        lower = np.where(timing.answered, timing.lower, timing.deadline)
        return signatures_of(
            {"lower": lower.round(9), "upper": timing.upper.round(9), "won": labels[self.won]}
        )

    @cached_property
    def people(self) -> Groups:
        """The `by` groups, and with group effects the people in them."""
        return split(self.frame, names([*self.by, *self.model.people]))

    @cached_property
    def contaminant(self) -> ContaminantTimes:
        by_person = pd.Series(self.rt).groupby(self.people.codes)
        medians = by_person.transform("median")
        if self.model.groupings:
            medians = medians.where(by_person.transform("count") >= _LEAST_FOR_A_MEDIAN)
        return HalfCauchy(medians.fillna(pd.Series(self.rt).median()).to_numpy())

    # The options, for a choice to override.

    @cached_property
    def offered(self) -> Bool[np.ndarray, "trials options"]:
        return np.ones((len(self.frame), 1), dtype=bool)

    @cached_property
    def options_offered(self) -> Int[np.ndarray, " trials"]:
        return reduce(np.add, self.offered.T, np.zeros(len(self.frame), dtype=int))

    @cached_property
    def right(self) -> Int[np.ndarray, " trials"]:
        """The correct option, or -1 if there is none."""
        return np.full(len(self.frame), -1)

    @property
    def winning_bound(self) -> Int[np.ndarray, " trials"] | None:
        """`TimedChunk.choice`."""
        return None

    @property
    def towards(self) -> Float[np.ndarray, " trials"] | None:
        """`TimedChunk.towards`."""
        return None

    @property
    def silent_choice(self) -> Int[np.ndarray, " trials"] | None:
        """`TimedChunk.silent`."""
        return None

    @property
    def stimulus_columns(self) -> tuple[str, ...]:
        return ()

    def option_of(self, choice: Int[np.ndarray, " trials"]) -> Int[np.ndarray, " trials"]:
        """From the `choice` that the likelihood's sampler gives."""
        return choice

    def outcome_columns(self, won: Int[np.ndarray, " trials"], rt: Seconds) -> dict[str, Any]:
        return {self.response.rt: rt}

    def order(self, trials: Int[np.ndarray, "*rows"]) -> Int[np.ndarray, "options *rows"]:
        """The options of these trials, each one's winner first."""
        options = self.design.options
        return np.add.outer(np.arange(options), self.won[trials].clip(0)) % options

    def design_rows(
        self, trials: Int[np.ndarray, "chunks rows"]
    ) -> Int[np.ndarray, "chunks options rows"]:
        return (trials * self.design.options + self.order(trials)).swapaxes(0, 1)

    # What a problem asks.

    def lay_out(self, groups: Groups) -> Layout:
        return layout.lay_out(self, groups)

    def one_by_one(
        self, trials: Int[np.ndarray, " some"]
    ) -> tuple[Chunk, Int[np.ndarray, "some options"]]:
        return layout.chunks(self, trials[:, None, None]), self.design_rows(trials[:, None])[..., 0]

    def normaliser_cells(self, groups: Groups) -> Groups | None:
        return layout.cells_of(self, groups) if self.is_truncated else None

    def starts(self, members: Sequence[Int[np.ndarray, " some"]]) -> Starts:
        times = [self.rt[rows] for rows in members]
        if self.model.groupings:
            everyone = np.nanquantile(self.rt, np.linspace(0.05, 0.95, 19))
            times = [
                rt if np.isfinite(rt).sum() >= _LEAST_FOR_STARTS else np.append(rt, everyone)
                for rt in times
            ]
        return starting_values(self.model, times)

    def usual_sizes(self, groups: Groups) -> dict[str, Float[np.ndarray, " groups"]]:
        return {"usual_time": usual_decision_times(self.rt, groups)}

    def obstacles(self, groups: Groups, coefficients: int) -> Obstacles:
        times = pd.Series(self.rt).where(self.is_scored).groupby(groups.codes)
        obstacles = too_few(times.count().to_numpy(), coefficients)
        (has_few,) = obstacles.values()
        is_one_time = (times.min() == times.max()).to_numpy()
        obstacles["every response time is the same"] = ~has_few & is_one_time
        ndt = self.model.fixed.get("ndt")
        if ndt is not None and self.response.contaminant == 0:
            reason = (
                f"a response is no slower than the fixed ndt of {ndt:g} s, which is impossible "
                "without a contaminant"
            )
            fastest = pd.Series(self.timing.upper).groupby(groups.codes).min()
            obstacles[reason] = (fastest <= ndt).to_numpy()
        elif ndt is not None:
            reason = f"most responses are faster than the fixed ndt of {ndt:g} s"
            obstacles[reason] = (times.median() <= ndt).to_numpy()
        return obstacles

    def probe_likelihood(self) -> None:
        probe.require_sound(self)

    def draw(
        self,
        rows: Int[np.ndarray, " trials"],
        values: Values,
        generator: np.random.Generator,
        *,
        insist: bool = True,
    ) -> pd.DataFrame:
        won, rt = simulation.draw(self, rows, values, generator, insist=insist)
        return self.with_outcomes(rows, won, rt)

    def with_outcomes(
        self, rows: Int[np.ndarray, " trials"], won: Int[np.ndarray, " trials"], rt: Seconds
    ) -> pd.DataFrame:
        """Observed rows keep only the `by` columns and those that the model reads."""
        frame = self.frame
        if self.is_observed:
            of_formulas = *self.model.grouping_columns, *self.model.predictors
            frame = frame[list(names([*self.by, *of_formulas, *self.response.design_columns]))]
        frame = assigned(frame.iloc[rows], self.outcome_columns(won, rt))
        if self.response.rt_bounds and not self.is_observed:
            return simulation.with_bounds(self.response, frame)
        return frame
