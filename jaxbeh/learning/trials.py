"""Learners' trials: laid out for the filter, or simulated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int, UInt64
from scipy.special import expit, logit

from jaxbeh.columns import assigned, beside
from jaxbeh.core.compiled.packing import Packing
from jaxbeh.core.model import Model
from jaxbeh.core.trials import (
    Chunk,
    Layout,
    Obstacles,
    Scores,
    Starts,
    Trials,
    Values,
    signatures_of,
)
from jaxbeh.data.accuracy import written_as
from jaxbeh.data.groups import Groups, split
from jaxbeh.design.rows import Design
from jaxbeh.learning.autoregression import STARTS, draw_states
from jaxbeh.learning.learners import OBSERVED, Learner, Steps, learners_of
from jaxbeh.learning.likelihood import Parameters, Run, filter_run
from jaxbeh.learning.one_trial import starts_of_times
from jaxbeh.numerics.trees import take

_COST_OF_A_STEP = 10  # In plain trials.


class LearnerChunk(Chunk):
    """One learner's steps, under the paper's filter."""

    run: Run

    def scores(self, parameters: Mapping[str, Float[Array, "1 1"]]) -> Scores:
        constants = Parameters(**{name: value[0, 0] for name, value in parameters.items()})
        return Scores(filter_run(self.run, constants).log_prob[None])


@dataclass(eq=False)
class LearningTrials(Trials):
    """Each `by` group is one learner, whose rows are together and in order."""

    model: Model
    frame: pd.DataFrame
    # For each row: `OBSERVED`, and any trial `number`. A design has only `n_answered` and `chance`.
    observed: Mapping[str, np.ndarray]
    by: tuple[str, ...] = ()
    is_observed: bool = True
    given_places: Int[np.ndarray, " trials"] | None = None

    def __post_init__(self) -> None:
        self.design = Design(self.frame)

    def in_runs(self, places: Int[np.ndarray, " trials"]) -> Self:
        return replace(self, given_places=places)

    @property
    def places(self) -> Int[np.ndarray, " trials"]:
        """Each row's step in its run, from 1."""
        return np.arange(len(self.frame)) + 1 if self.given_places is None else self.given_places

    def subset(self, rows: Int[np.ndarray, " some"]) -> Self:
        some = replace(self, frame=self.frame.iloc[rows], observed=take(self.observed, rows))
        return some.in_runs(self.places[rows])

    @property
    def signatures(self) -> UInt64[np.ndarray, " trials"]:
        outcomes = ("n_correct", "n_answered", "observed_rt")
        return signatures_of({name: self.observed[name].round(9) for name in outcomes})

    @cached_property
    def _members(self) -> list[Int[np.ndarray, " rows"]]:
        return split(self.frame, self.by).members()

    @cached_property
    def steps(self) -> Steps:
        """The learners end to end, with a row for each skipped trial number too."""
        rows = np.concatenate(self._members)
        # Each row stands for itself, and gives its labels to any skipped numbers after it.
        spans = np.diff(self.places[rows], append=1).clip(1)
        source = rows.repeat(spans)
        since_source = np.arange(len(source)) - (np.cumsum(spans) - spans).repeat(spans)

        observed = np.column_stack([self.observed[name][source] for name in OBSERVED])
        observed[since_source > 0, :3] = 0, 0, np.nan
        values = pd.DataFrame(observed, columns=OBSERVED)
        trial = self.model.trial
        labels = self.frame[[*self.by, *trial[:-1]]].iloc[source].reset_index(drop=True)
        if trial:
            labels[trial[-1]] = self.observed["number"][source] + since_source
        else:
            values.insert(0, "trial", self.places[source])
        return Steps(labels, values)

    @cached_property
    def learners(self) -> list[Learner]:
        ends = np.cumsum([self.places[rows[-1]] for rows in self._members])
        members = np.split(np.arange(ends[-1]), ends[:-1])
        return learners_of(self.steps, members, r_is_fixed="r" in self.model.fixed)

    def obstacles(self, groups: Groups, coefficients: int) -> Obstacles:
        is_empty = np.array([not learner.is_usable for learner in self.learners])
        return {"there is no answer and no usable time": is_empty}

    def lay_out(self, groups: Groups) -> Layout:
        """A chunk for each learner."""
        length = max(learner.padded_length for learner in self.learners)
        runs = [learner.padded(length) for learner in self.learners]
        trials = np.full((len(runs), length), -1)
        trials[groups.codes, self.places - 1] = np.arange(len(self.frame))
        spans = np.arange(len(runs))[:, None] + [0, 1]
        return Layout(
            Packing(trials.clip(0), trials >= 0, spans),
            LearnerChunk(jax.tree.map(lambda *each: np.stack(each), *runs)),
            groups.first[:, None, None],
            cost=_COST_OF_A_STEP * length,
        )

    def starts(self, members: Sequence[Int[np.ndarray, " some"]]) -> Starts:
        mean = np.array([[learner.mean_log_time] for learner in self.learners])
        sd = np.array([[x.log_times.std() + 1e-3 if x.has_times else 1.0] for x in self.learners])
        of_state = {name: np.array([values]) for name, values in STARTS.items()}
        return of_state | starts_of_times(mean, sd)

    def draw(
        self,
        rows: Int[np.ndarray, " trials"],
        values: Values,
        generator: np.random.Generator,
        *,
        insist: bool = True,
    ) -> pd.DataFrame:
        """The `rows` are whole runs. A design gains their `true_state`."""
        places = self.places[rows]
        x = np.empty(len(rows))
        for run in np.split(np.arange(len(rows)), np.flatnonzero(places == 1)[1:]):
            rho, q, x0 = (values[name][run[0], 0] for name in ("rho", "q", "x0"))
            states = draw_states(rho, q, x0, int(places[run[-1]]), generator)
            x[run] = states[places[run] - 1]
        log_rt = None
        if self.model.rt:
            alpha, beta, r = (values[name][:, 0] for name in ("alpha", "beta", "r"))
            log_rt = alpha + beta * x + generator.normal(0, np.sqrt(r))
        planned = take(self.observed, rows)
        drawn = with_outcomes(self.model, self.frame.iloc[rows], planned, x, log_rt, generator)
        return drawn if self.is_observed else beside(drawn, {"true_state": x})


def with_outcomes(
    model: Model,
    frame: pd.DataFrame,
    planned: Mapping[str, np.ndarray],
    x: Float[np.ndarray, " trials"],
    log_rt: Float[np.ndarray, " trials"] | None,
    generator: np.random.Generator,
) -> pd.DataFrame:
    """With answers drawn at the states `x`. `planned` has each row's `chance` and `n_answered`."""
    counts = np.nan_to_num(planned["n_answered"]).astype(int) if model.count else 1
    n_correct = generator.binomial(counts, expit(logit(planned["chance"]) + x))
    outcomes: dict[str, Any] = {}
    if model.count:
        outcomes[model.correct] = n_correct
    elif model.correct:
        outcomes[model.correct] = np.where(n_correct, *written_as(model.correct))
    if model.rt and log_rt is not None:
        outcomes[model.rt] = np.exp(log_rt)
    return assigned(frame, outcomes)
