"""What is checked of a model of times: how common each response is, and how fast."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int

from jaxbeh.arguments import names
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.simulation import fitted_values
from jaxbeh.data.groups import split
from jaxbeh.errors import quote
from jaxbeh.responses.times import simulation
from jaxbeh.responses.times.timing import BOUNDED, Seconds, deadlines
from jaxbeh.responses.times.trials import TimedTrials
from jaxbeh.results.check.summaries import Percentiles, Replicated, Rows, Share

_NEVER = 1e30  # Seconds. The time of a trial with no response, for sorting.


def rows_to_check(
    trials: TimedTrials, rows: Int[np.ndarray, " some"], generator: np.random.Generator
) -> Rows:
    """A time that only sets a cut is no draw from the model, which never predicts it."""
    return Rows.chosen(rows[trials.is_scored[rows]], generator)


def simulated(
    trials: TimedTrials, estimates: Sequence[Estimate], rows: Rows, generator: np.random.Generator
) -> tuple[Int[np.ndarray, " repeated"], Seconds]:
    """The option and the time of each repeat of the rows, drawn from the fit."""
    values = fitted_values(estimates, rows.simulated, rows.repeats, generator)
    return simulation.draw(trials, rows.repeated, values, generator, insist=False)


def replicated(
    trials: TimedTrials,
    rows: Rows,
    simulated_won: Int[np.ndarray, " repeated"],
    simulated_rt: Seconds,
    generator: np.random.Generator,
) -> Replicated:
    won = np.concatenate([trials.won[rows.observed], simulated_won])
    rt = np.concatenate([trials.rt[rows.observed], simulated_rt])
    _fill_in_censored(trials, rows, won, rt, generator)

    responses = _responses(trials, rows, won)
    kinds = dict(responses)
    is_counted = won >= 0
    has_deadline = np.isfinite(deadlines(trials.response, trials.frame))
    if trials.silent is not None or has_deadline.any():
        kinds["unanswered trials"] = won < 0
        is_counted = np.ones(len(won), dtype=bool)
    if len(kinds) <= 2:  # The first follows from the rest.
        del kinds[next(iter(kinds))]
    summaries = [
        *(Share(things, is_one, is_counted) for things, is_one in kinds.items()),
        *(
            Percentiles(things, np.where(is_one, rt, np.nan))
            for things, is_one in responses.items()
        ),
    ]
    predictors = trials.frame[list(names([*trials.model.predictors, *trials.stimulus_columns]))]
    return Replicated.of(summaries, rows, trials.people, predictors)


def _responses(
    trials: TimedTrials, rows: Rows, won: Int[np.ndarray, " each"]
) -> dict[str, Bool[np.ndarray, " each"]]:
    """As correct and wrong where every trial has a right answer, and otherwise by choice."""
    if len(trials.labels) == 1:
        return {"responses": won >= 0}
    if (trials.right >= 0).all() and trials.silent is None:
        is_correct = won == trials.right[rows.each]
        return {"correct responses": is_correct, "errors": (won >= 0) & ~is_correct}
    seen = [option for option in range(len(trials.labels)) if option != trials.silent]
    return {f"choices of {quote(trials.labels[option])}": won == option for option in seen}


def _fill_in_censored(
    trials: TimedTrials,
    rows: Rows,
    won: Int[np.ndarray, " each"],
    rt: Seconds,
    generator: np.random.Generator,
) -> None:
    """An outcome that is known only in part takes a simulated one that agrees with it.

    That is a time between two bounds, or a trial that is known only to have lasted beyond one.
    """
    timing = trials.timing
    is_open = ~timing.answered & (timing.deadline < deadlines(trials.response, trials.frame))
    is_bounded = timing.kind == BOUNDED
    if not (is_open | is_bounded).any():
        return
    columns = names([*trials.people.by, *trials.model.predictors, *trials.stimulus_columns])
    cell = split(trials.frame, columns).codes[rows.each]
    cell_and_choice = cell * (len(trials.labels) + 1) + won + 1
    lower = np.where(is_open, timing.deadline, timing.lower)[rows.observed]
    upper = np.fmin(timing.upper, _NEVER)[rows.observed]
    simulated = np.flatnonzero(rows.is_simulated)
    for is_censored, alike in (is_bounded, cell_and_choice), (is_open, cell):
        censored = np.flatnonzero(is_censored[rows.observed])
        # Complex numbers sort by their real part first: here by cell, and then by time.
        keys = alike[simulated] + 1j * np.nan_to_num(rt[simulated], nan=_NEVER)
        order = np.argsort(keys)
        first = np.searchsorted(keys[order], alike[censored] + 1j * lower[censored])
        last = np.searchsorted(keys[order], alike[censored] + 1j * upper[censored], "right")
        has_match = last > first
        match = simulated[order[generator.integers(first[has_match], last[has_match])]]
        won[censored[has_match]] = won[match]
        rt[censored[has_match]] = rt[match]
