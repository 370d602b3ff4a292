"""The columns of a learning curve, and the trials at which it shows learning."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

EVENTS = ("above_chance", "improved")
CURVES = [
    *(name + end for name in ("accuracy", "rt", "state") for end in ("", "_lower", "_upper")),
    *(f"p_{event}" for event in EVENTS),
]


def first_staying(probabilities: Float[np.ndarray, " trials"], level: float) -> int:
    """The first place from which they stay at or above `level`, or -1."""
    below = np.flatnonzero(~(probabilities >= level))
    first = int(below[-1]) + 1 if len(below) else 0
    return first if first < len(probabilities) else -1


def learning_trials(
    curves: pd.DataFrame, labels: pd.Series, runs: Sequence[Int[np.ndarray, " rows"]], level: float
) -> dict[str, pd.Series]:
    """For each event, the label of each run's first trial that shows it."""
    trials = {}
    for event in EVENTS:
        probabilities = curves[f"p_{event}"].to_numpy()
        first_rows = []
        for rows in runs:
            first = first_staying(probabilities[rows], level)
            first_rows.append(rows[first] if first >= 0 else -1)
        trials[event] = pd.Series(labels.array.take(first_rows, allow_fill=True))
    return trials


def with_found(trials: pd.DataFrame, event: str) -> pd.DataFrame:
    """A table of learning trials, as `Fit._findings` gives it."""
    return trials.assign(found=trials[event].notna())


def in_words(trials: pd.DataFrame) -> pd.DataFrame:
    """A table of learning trials, for reading."""
    shown = {event: trials[event].astype(object) for event in EVENTS}
    return trials.assign(**{event: x.where(x.notna(), "not shown") for event, x in shown.items()})
