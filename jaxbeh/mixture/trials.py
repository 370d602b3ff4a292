"""A mixture's trials."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self, cast

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.columns import beside
from jaxbeh.core.model import Model
from jaxbeh.core.trials import Values
from jaxbeh.data.groups import split
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.classification import responsibilities
from jaxbeh.mixture.contaminant import Cauchy, Uniform
from jaxbeh.mixture.model import Mixture
from jaxbeh.mixture.order import conditions
from jaxbeh.mixture.samples import pile_in
from jaxbeh.mixture.windows import pooled_cuts
from jaxbeh.responses.times import simulation
from jaxbeh.responses.times.cuts import Cuts
from jaxbeh.responses.times.timing import Seconds, Timing, deadlines, timing_of
from jaxbeh.responses.times.trials import TimedTrials

_JUST_AFTER_ZERO = 1e-12  # Seconds. At 0 itself, a likelihood's survival is taken to be 1.
_PILOT = 4096  # Trials that are drawn first, for a simulation's contaminant to suit.


def since_display(rt: Seconds, cycle: float) -> Seconds:
    # Rounding keeps a response at a display's onset in that cycle, and equal times equal.
    return (rt - np.floor(rt / cycle + 1e-9) * cycle).round(9).clip(0)


class MixtureTrials(TimedTrials):
    """With a cycle, `rt` and `timing` are of the time since the latest display."""

    extra_row_cost = 0.5
    longest_chunk = 8192

    def __init__(
        self,
        model: Model,
        frame: pd.DataFrame,
        by: Sequence[str],
        places: Int[np.ndarray, " trials"],
        *,
        cuts: Cuts | None = None,
        is_observed: bool = True,
    ) -> None:
        super().__init__(model, frame, by, cuts=cuts, is_observed=is_observed)
        self.places = places  # Among the person's rows, before any was left out.

    @property
    def mixture(self) -> Mixture:
        return cast(Mixture, self.model)

    def subset(self, rows: Int[np.ndarray, " some"]) -> Self:
        frame = self.frame.iloc[rows]
        return type(self)(self.model, frame, self.by, self.places[rows], cuts=self._cuts_of(rows))

    def _of_rows(self, frame: pd.DataFrame, is_observed: bool) -> Self:
        places = np.arange(len(frame))
        return type(self)(self.model, frame, self.by, places, is_observed=is_observed)

    def under(self, model: Model) -> Self:
        """The same trials, for another model that reads them alike."""
        return type(self)(model, self.frame, self.by, self.places, cuts=self.cuts)

    def with_pooled_cuts(self) -> Self:
        """For a fit that ignores how people differ, if each has their own cuts."""
        if self.cuts is None or not self.model.groupings:
            return self
        cuts = pooled_cuts(self.cuts, self.rt, conditions(self.mixture, self.frame, self.by))
        return type(self)(self.model, self.frame, self.by, self.places, cuts=cuts)

    @cached_property
    def timing(self) -> Timing:
        timing = timing_of(self.response, self.frame)
        if not self.model.cycle:
            return timing
        rt = since_display(timing.lower, self.model.cycle)
        return Timing(rt, rt, timing.deadline)

    @property
    def stated_limits(self) -> tuple[float, float]:
        """A normal component has some mass below 0, which only a truncation takes away."""
        if self.response.stated_window is None:
            return -np.inf, np.inf
        low, high = self.response.stated_window
        return max(low, _JUST_AFTER_ZERO), high

    @cached_property
    def window(self) -> tuple[Seconds, Seconds]:
        if self.cuts is None:
            low, high = self.stated_limits
            return np.full(len(self.frame), low), np.full(len(self.frame), high)
        least = _JUST_AFTER_ZERO if self.mixture.is_logged else -np.inf
        return np.maximum(self.cuts.low, least), self.cuts.high

    @property
    def answered_times(self) -> Float[np.ndarray, " some"]:
        return self.rt[self.timing.answered]

    @cached_property
    def contaminant(self) -> Cauchy | Uniform:
        """It suits the times of each `by` group."""
        if self.model.cycle:
            return Uniform(self.model.cycle)
        groups = split(self.frame, self.by)
        each = []
        for rows in groups.members():
            times = _seen(self.rt[rows])
            each.append(Cauchy.suiting(times, pile_in(self.model, times, self.cuts)))
        return each[0] if len(each) == 1 else Cauchy(*np.transpose(each)).take(groups.codes)

    @cached_property
    def contaminant_kept(self) -> Float[np.ndarray, " trials"]:
        """The probability that a contaminant escapes each trial's cuts."""
        slowest = pd.Series(self.rt).groupby(split(self.frame, self.by).codes).transform("max")
        return cast(Cauchy, self.contaminant).p_kept(self.window[1], slowest.to_numpy())

    def draw(
        self,
        rows: Int[np.ndarray, " trials"],
        values: Values,
        generator: np.random.Generator,
        *,
        insist: bool = True,
    ) -> pd.DataFrame:
        """With the `true_component` of each: 0 for a contaminant."""
        contaminant = (
            self.contaminant if self.knows_contaminant else self._piloted(rows, values, generator)
        )
        won, rt = simulation.draw(
            self, rows, values, generator, insist=insist, contaminant=contaminant
        )
        # A source that is drawn given its time has the distribution of the one that made the time.
        natural = {name: x[:, 0] for name, x in values.items()}
        components = Components.from_parameters(self.mixture, natural).ordered()
        timing = Timing(rt, rt, deadlines(self.response, self.frame)[rows])
        shares = responsibilities(self, components, timing, contaminant.take(rows))
        source = (generator.random(len(rows)) > shares.cumsum(0)[:-1]).sum(0)
        table = self.with_outcomes(rows, won, rt + self._display_onsets(rows, generator))
        return beside(table, {"true_component": (source + 1) % len(shares)})

    def _piloted(
        self, rows: Int[np.ndarray, " trials"], values: Values, generator: np.random.Generator
    ) -> Cauchy | Uniform:
        if self.model.cycle:
            return Uniform(self.model.cycle)
        some = generator.integers(len(rows), size=min(len(rows), _PILOT))
        clean = {name: x[some] for name, x in values.items()}
        clean["contaminant"] = np.zeros((len(some), 1))
        _, rt = simulation.draw(self, rows[some], clean, generator, insist=False)
        return Cauchy.suiting(_seen(rt))

    def _display_onsets(
        self, rows: Int[np.ndarray, " trials"], generator: np.random.Generator
    ) -> Seconds:
        if not self.model.cycle:
            return np.zeros(len(rows))
        if self.is_observed:
            return (self.frame[self.response.rt].to_numpy(dtype=float) - self.rt)[rows]
        # The response follows the second display, or each later one half as often.
        return self.model.cycle * generator.geometric(0.5, len(rows))


def _seen(rt: Seconds) -> Float[np.ndarray, " some"]:
    """The times of responses, or any one time if there are none."""
    times = rt[~np.isnan(rt)]
    return times if len(times) else np.ones(1)
