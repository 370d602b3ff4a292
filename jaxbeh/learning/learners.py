"""Each learner's trials as arrays, with a step for every trial number, even a skipped one."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.special import gammaln, logit

from jaxbeh.core.compiled.packing import round_up
from jaxbeh.learning.likelihood import Run

OBSERVED = ["n_correct", "n_answered", "observed_rt", "chance"]
LEAST_TIMES = 4
_USUAL_LENGTHS = (25, 50, 100, 200, 400)
_MOST_WASTED_STEPS = 4000  # So many cost a fraction of the time that compiling does.
_LEAST_TO_JUDGE = 10
_WILD_DEVIATIONS = 12  # Median deviations of the log times.
_WILD_RATIO = 5


class Steps(NamedTuple):
    """A row for each step of each learner."""

    labels: pd.DataFrame  # The `by` and trial columns.
    values: pd.DataFrame  # Has `OBSERVED`, and begins with `trial` if the user has no such column.


class Learner(NamedTuple):
    """One learner's steps. Times that could not show a change are left out of `run`."""

    run: Run
    length: int
    times_unused: bool
    program_length: int = 0  # That of the compiled program which it shares with other learners.

    @property
    def has_answers(self) -> bool:
        return bool(self.run.total.any())

    @property
    def has_times(self) -> bool:
        return bool(self.run.timed.any())

    @property
    def is_usable(self) -> bool:
        return self.has_answers or self.has_times

    @property
    def log_times(self) -> Float[np.ndarray, " timed"]:
        return self.run.y[self.run.timed > 0]

    @property
    def mean_log_time(self) -> float:
        return float(self.run.y.sum() / max(self.run.timed.sum(), 1))

    @property
    def log_orders(self) -> float:
        """The log of the number of orders in which each step's answers could have come."""
        correct, total = self.run.correct, self.run.total
        return (gammaln(total + 1) - gammaln(correct + 1) - gammaln(total - correct + 1)).sum()

    @property
    def duration(self) -> str:
        return "short" if self.length <= 50 else "middling" if self.length <= 400 else "long"

    @property
    def padded_length(self) -> int:
        """One of a few, so that little is compiled. It depends on this learner alone."""
        longer = (length for length in _USUAL_LENGTHS if self.length <= length)
        return next(longer, round_up(self.length, least=1))

    def padded(self, length: int | None = None) -> Run:
        """With steps at the end on which nothing is observed."""
        padding = np.zeros((length or self.padded_length) - self.length)
        return Run(*(np.append(values, padding) for values in self.run))


def learners_of(
    steps: Steps, members: Sequence[Int[np.ndarray, " steps"]], *, r_is_fixed: bool
) -> list[Learner]:
    """`members` are each learner's rows."""
    observed = np.column_stack([steps.values[name].to_numpy(dtype=float) for name in OBSERVED])
    learners = []
    for rows in members:
        n_correct, n_answered, rt, chance = observed[rows].T
        log_rt = np.log(rt)
        is_timed = ~np.isnan(log_rt)
        times_unused = False
        if is_timed.any() and not r_is_fixed:
            times_unused = bool(is_timed.sum() < LEAST_TIMES or np.ptp(log_rt[is_timed]) < 1e-9)
        is_timed &= not times_unused
        log_rt = np.where(is_timed, log_rt, 0)
        run = Run(n_correct, n_answered, logit(chance), log_rt, is_timed.astype(float))
        learners.append(Learner(run, len(rows), times_unused))
    return _sharing_programs(learners)


def _sharing_programs(learners: Sequence[Learner]) -> list[Learner]:
    """Shorter runs use a longer one's program, unless they are so many that they need their own.

    With times, runs of each duration have their own number of nodes, and so their own program.
    """
    kinds = [(x.duration if x.has_times else "", x.padded_length) for x in learners]
    longest = {}
    shared = {}
    for (duration, length), count in sorted(Counter(kinds).items(), reverse=True):
        if count * (longest.setdefault(duration, length) - length) > _MOST_WASTED_STEPS:
            longest[duration] = length
        shared[duration, length] = longest[duration]
    return [
        x._replace(program_length=shared[kind]) for x, kind in zip(learners, kinds, strict=True)
    ]


def are_wild(log_rt: Float[np.ndarray, " trials"]) -> Bool[np.ndarray, " trials"]:
    """Which of a learner's log times are so far from the rest that one would bend every curve."""
    if np.isfinite(log_rt).sum() < _LEAST_TO_JUDGE:
        return np.zeros(len(log_rt), dtype=bool)
    deviations = np.abs(log_rt - np.nanmedian(log_rt))
    return deviations > max(_WILD_DEVIATIONS * np.nanmedian(deviations), np.log(_WILD_RATIO))
