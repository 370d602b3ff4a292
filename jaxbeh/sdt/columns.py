"""Which columns hold the stimuli and the answers, and what their labels mean."""

from typing import Any, NamedTuple

MOST_RATINGS = 101
COUNTS = ("hits", "n_signal", "false_alarms", "n_noise")
TOTALS = ("n_signal", "n_noise")


class AnswerColumns(NamedTuple):
    """`jb.SDT` describes each. With no `stimulus`, a row holds the four `COUNTS`."""

    stimulus: str | None
    response: str | None
    rating: str | None
    trials: str | None  # The option `count`.
    signal: tuple[Any, ...] | None
    yes: tuple[Any, ...] | None
    ratings: tuple[Any, ...] | None

    @property
    def answer(self) -> str | None:
        return self.rating or self.response

    @property
    def outcomes(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.stimulus, self.answer, self.trials])) or COUNTS
