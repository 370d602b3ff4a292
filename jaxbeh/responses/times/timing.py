"""What is known of when each trial's response came, if one did."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

if TYPE_CHECKING:
    from jaxbeh.responses.times.response import Time

Seconds = Float[np.ndarray, " trials"]

TIMED, BOUNDED, UNANSWERED = range(3)
SLACK = 0.035  # Seconds. A timeout may be logged a frame or two before its deadline.


class Timing(NamedTuple):
    """`lower` and `upper` bound a response. They are equal if it was timed, and NaN with none."""

    lower: Seconds
    upper: Seconds
    deadline: Seconds  # Infinity where there is none.

    @property
    def answered(self) -> Bool[np.ndarray, " trials"]:
        return ~np.isnan(self.lower)

    @property
    def kind(self) -> Int[np.ndarray, " trials"]:
        return np.select([self.lower == self.upper, self.answered], [TIMED, BOUNDED], UNANSWERED)

    @property
    def typical(self) -> Seconds:
        """One time for each response, for starting values and plots."""
        return np.where(np.isinf(self.upper), self.lower, (self.lower + self.upper) / 2)


def deadlines(response: "Time", frame: pd.DataFrame) -> Seconds:
    if isinstance(response.deadline, str):
        return frame[response.deadline].to_numpy(dtype=float, na_value=np.inf)
    return np.full(len(frame), response.deadline or np.inf)


def recorded(response: "Time", frame: pd.DataFrame) -> tuple[Seconds, Seconds]:
    """`Timing.lower` and `upper` as the data give them. Bounds take the place of a time."""
    rt = frame[response.rt].to_numpy(dtype=float)
    if not response.rt_bounds:
        return rt, rt
    lower, upper = (frame[name].to_numpy(dtype=float) for name in response.rt_bounds)
    is_bounded = (lower > 0) | (upper > 0)
    lower = np.fmax(lower, 0)
    upper = np.where(np.isnan(upper), np.inf, upper)
    return np.where(is_bounded, lower, rt), np.where(is_bounded, upper, rt)


def timing_of(response: "Time", frame: pd.DataFrame) -> Timing:
    """A response at or after the deadline counts as none."""
    lower, upper = recorded(response, frame)
    deadline = deadlines(response, frame)
    has_no_choice = response.has_no_choice(frame)
    # With no choice and no upper bound, the lower bound is that trial's deadline.
    is_open = has_no_choice & np.isinf(upper) & (lower > 0)
    deadline = np.where(is_open, np.fmin(deadline, lower), deadline)
    is_late = (lower >= deadline) | (has_no_choice & (lower >= deadline - SLACK))
    is_unanswered = np.isnan(lower) | is_late | response.is_withheld(frame)
    lower = np.where(is_unanswered, np.nan, lower)
    upper = np.where(is_unanswered, np.nan, np.minimum(upper, deadline))
    return Timing(lower, upper, deadline)
