"""Which columns hold the stimuli and the answers, and what their labels mean."""

from collections.abc import Sequence
from typing import Any, NamedTuple

MOST_RATINGS = 101
COUNTS = ("hits", "n_signal", "false_alarms", "n_noise")
TOTALS = ("n_signal", "n_noise")


class AnswerColumns(NamedTuple):
    """`jb.SDT` describes each. With no `stimulus`, a row holds the four `COUNTS`."""

    stimulus: str | None
    response: str | None
    confidence: str | None
    rating: str | None
    trials: str | None  # The option `count`.
    signal: tuple[Any, ...] | None
    yes: tuple[Any, ...] | None
    ratings: tuple[Any, ...] | None

    @property
    def rated(self) -> str | None:
        """The column whose scale `ratings` lists."""
        return self.rating or self.confidence

    @property
    def ends(self) -> tuple[str, str]:
        """What the first and the last of `ratings` mean."""
        return ("least sure", "most sure") if self.confidence else ("surest noise", "surest signal")

    @property
    def answers(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.response, self.rated]))

    @property
    def outcomes(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.stimulus, *self.answers, self.trials])) or COUNTS


class RatedAnswer(NamedTuple):
    """A place on the scale that a yes or no and its confidence make, in the data's own labels."""

    is_yes: bool
    response: Any
    confidence: Any

    def __str__(self) -> str:
        return f"{'yes' if self.is_yes else 'no'} {self.confidence}"


def rated_answers(no: Any, yes: Any, confidences: Sequence[Any]) -> tuple[RatedAnswer, ...]:
    """From the surest no to the surest yes. `confidences` are from least to most sure."""
    of_no = [RatedAnswer(False, no, confidence) for confidence in reversed(confidences)]
    of_yes = [RatedAnswer(True, yes, confidence) for confidence in confidences]
    return (*of_no, *of_yes)
