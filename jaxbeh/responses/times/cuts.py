"""`truncation="observed"`: the window of times that the data are sure to have kept whole.

Labs trim trials and tasks have deadlines, and most files do not say so. Given a very fast and a
very slow time of a set of trials, those between are exact draws from the distribution truncated
there, whether or not anything was trimmed. That holds only if the trials that set the
cuts are not scored themselves.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.special import bdtrc

from jaxbeh.core.response import Stored
from jaxbeh.data.groups import sorted_within, split
from jaxbeh.responses.times.timing import Seconds

# A few times may have escaped a trim: a practice trial, a timeout that was logged late, or errors
# where only correct responses were trimmed. So this share of a set's slowest times, and at least
# one, are passed over, and the next one counts as its slowest.
STRAGGLERS = 0.01
_FEWEST_FOR_STRAGGLERS = 20  # Responses. A trim takes too little from fewer to matter.

# A timeout is often logged as a response at the limit, give or take a frame. The upper cut lies
# so far under the slowest time that none of those is scored, or twice as far under a plain pile.
MARGIN = 0.05  # Seconds.
_MOST_MARGIN = 0.2  # Of the range of the times.
_PILE = 1e-3  # The p value at which the slowest times are too close together for a tail.

# Fewer responses than these share their cuts with the person's other conditions, or with other
# people's. A trim at the mean + 2.5 SD can take nothing from fewer than nine trials.
_LEAST = 10
# A set is cut only if its window keeps so many responses, and one in so many of them.
_FEWEST_INSIDE = 5
_ONE_IN = 5


class Margin(NamedTuple):
    """The upper cut lies the lesser of `seconds` and `of_range` under the slowest time."""

    seconds: float = MARGIN
    of_range: float = _MOST_MARGIN
    # How far beyond the other times a straggler must lie, in their ranges.
    isolation: float = 0.0


class Cuts(NamedTuple):
    """Each trial's window. A response outside its window only sets the cuts."""

    low: Seconds
    high: Seconds

    def keep(self, rt: Seconds) -> Bool[np.ndarray, " trials"]:
        """Which trials are scored. One with no response always is."""
        return ~((rt < self.low) | (rt > self.high))

    def take(self, rows: Int[np.ndarray, " some"]) -> "Cuts":
        return Cuts(self.low[rows], self.high[rows])

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self._asdict())


def stored_cuts(stored: Stored) -> Cuts | None:
    if "cuts" not in stored:
        return None
    return Cuts(stored["cuts"]["low"].to_numpy(), stored["cuts"]["high"].to_numpy())


class CutSets(NamedTuple):
    """The sets of trials that might each have been trimmed apart."""

    codes: Int[np.ndarray, " trials"]
    columns: tuple[str, ...]  # Those that tell the sets apart.

    @property
    def of_each(self) -> str:
        return f" of each {'/'.join(self.columns)}" if self.columns else ""


def cut_sets(
    frame: pd.DataFrame,
    rt: Seconds,
    by: Sequence[str],
    people: Sequence[str],
    predictors: Sequence[str],
) -> CutSets:
    """Each person's conditions, as far as they have responses enough."""
    is_timed = ~np.isnan(rt)

    def responses(codes: Int[np.ndarray, " trials"]) -> Int[np.ndarray, " trials"]:
        return np.bincount(codes, is_timed)[codes].astype(int)

    def merged(
        codes: Int[np.ndarray, " trials"], wider: Int[np.ndarray, " trials"]
    ) -> Int[np.ndarray, " trials"]:
        """The small sets within each `wider` one join each other, or if still small its largest."""
        codes = np.where(responses(codes) < _LEAST, wider, codes + wider.max() + 1)
        sizes = responses(codes)
        largest = pd.Series(sizes).groupby(wider).transform("idxmax").to_numpy()
        return np.where(sizes < _LEAST, codes[largest], codes)

    columns = [*by, *people]
    group = split(frame, by).codes
    person = split(frame, columns).codes
    condition = person
    others = [name for name in predictors if name not in columns]
    for name in sorted(others, key=lambda name: (frame[name].nunique(), name)):
        finer = split(frame, [*columns, name]).codes
        if finer.max() > condition.max() and np.median(responses(finer)) >= _LEAST:
            condition = finer
            columns.append(name)
    codes = merged(merged(condition, person), group)
    return CutSets(pd.factorize(codes)[0], tuple(columns))


def observed_cuts(
    rt: Seconds,
    sets: Int[np.ndarray, " trials"],
    usual: Margin,
    studies: Int[np.ndarray, " trials"] | None = None,
) -> Cuts:
    """A set with too few different times to spare any has the whole line for its window.

    The sets of each of the `studies` share its fast cut, as they must under group effects. A
    person's fastest time says much about their `ndt`, so given that time, their effect is no longer
    a draw from the population. Cuts of their own would bias its `ndt`, however many people it had.
    """
    times = pd.Series(rt).groupby(sets)
    fastest = times.min().to_numpy()
    slowest = slowest_but_stragglers(rt, sets, usual.isolation)
    margin = np.minimum(usual.seconds, usual.of_range * (slowest - fastest))
    margin = np.where(_has_pile(abs(slowest[sets] - rt), margin[sets], sets), 2 * margin, margin)
    # A time stands for all that round to it, so a cut lies half way between two ticks.
    tick = _clock_tick(rt)
    if studies is not None:
        fastest = pd.Series(rt).groupby(studies).transform("min").groupby(sets).min().to_numpy()
    low = fastest + tick / 2
    high = slowest - (np.floor(margin / tick + 1e-6) + 0.5) * tick
    inside = np.bincount(sets, (rt > low[sets]) & (rt < high[sets]))
    is_cut = (inside >= _FEWEST_INSIDE) & (inside >= times.count().to_numpy() / _ONE_IN)
    return Cuts(np.where(is_cut, low, -np.inf)[sets], np.where(is_cut, high, np.inf)[sets])


def slowest_but_stragglers(
    rt: Seconds, sets: Int[np.ndarray, " trials"], isolation: float = 0.0
) -> Float[np.ndarray, " sets"]:
    """NaN for a set with no response."""
    responses = np.bincount(sets, ~np.isnan(rt))
    passed_over = np.where(responses < _FEWEST_FOR_STRAGGLERS, 0, np.ceil(STRAGGLERS * responses))
    slowest_first = sorted_within(sets, -rt)
    sizes = np.bincount(sets)
    slowest = rt[slowest_first[np.cumsum(sizes) - sizes + passed_over.astype(int)]]
    if not isolation:
        return slowest
    times = pd.Series(rt)
    reach = slowest + isolation * (slowest - times.groupby(sets).min().to_numpy())
    return times.where(rt <= reach[sets]).groupby(sets).max().to_numpy()


def _has_pile(
    from_slowest: Seconds, margin: Seconds, sets: Int[np.ndarray, " trials"]
) -> Bool[np.ndarray, " sets"]:
    """A tail thins out, so its last stretch has no more times than the stretch before it."""
    last = np.bincount(sets, from_slowest <= 2 * margin).astype(int)
    both = np.bincount(sets, from_slowest <= 4 * margin).astype(int)
    return bdtrc(last - 2, np.maximum(both - 1, 0), 0.5) < _PILE


def _clock_tick(rt: Seconds) -> float:
    """The least gap between two different times."""
    gaps = np.diff(np.unique(rt[~np.isnan(rt)].round(9)))
    return float(gaps.min()) if len(gaps) else 1.0
