"""What a kind of response declares, for its fits to be checked."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxbeh.data.groups import Groups
from jaxbeh.errors import ModelError

_MOST_SIMULATED = 300_000
_MOST_REPEATS = 100


class Rows(NamedTuple):
    """The rows of a fit that are checked, and those that are simulated `repeats` times over.

    A summary has a value for `each`: the observed rows, and then one repeat after another.
    """

    observed: Int[np.ndarray, " observed"]
    simulated: Int[np.ndarray, " simulated"]
    repeats: int

    @classmethod
    def chosen(cls, observed: Int[np.ndarray, " observed"], generator: np.random.Generator) -> Self:
        """Of very many rows only a sample is simulated, so that the cost is bounded."""
        if not len(observed):
            raise ModelError("No trial has a prediction to set against it.")
        if len(observed) > _MOST_SIMULATED:
            sample = generator.choice(observed, _MOST_SIMULATED, replace=False)
            return cls(observed, np.sort(sample), 1)
        return cls(observed, observed, min(_MOST_SIMULATED // len(observed), _MOST_REPEATS))

    @property
    def repeated(self) -> Int[np.ndarray, " repeated"]:
        return np.tile(self.simulated, self.repeats)

    @property
    def each(self) -> Int[np.ndarray, " each"]:
        return np.concatenate([self.observed, self.repeated])

    @property
    def is_simulated(self) -> Bool[np.ndarray, " each"]:
        return np.repeat([False, True], [len(self.observed), len(self.simulated) * self.repeats])


class Share(NamedTuple):
    """A count of some `things`, such as "errors", as a `part` of a `whole` count of trials."""

    things: str
    part: Float[np.ndarray, " each"] | Bool[np.ndarray, " each"]
    whole: Float[np.ndarray, " each"] | Bool[np.ndarray, " each"]


class Percentiles(NamedTuple):
    """The distribution of a number, which is NaN for all but these `things`."""

    things: str
    values: Float[np.ndarray, " each"]
    are_times: bool = True  # In seconds.


class Replicated(NamedTuple):
    """Summaries of observed and simulated outcomes, and where each outcome belongs."""

    summaries: Sequence[Share | Percentiles]
    row: Int[np.ndarray, " each"]
    is_simulated: Bool[np.ndarray, " each"]
    people: Groups  # Of the fit's rows: its `by` groups, and any people in them.
    predictors: pd.DataFrame  # For the same rows: the columns that make a condition.

    @classmethod
    def of(
        cls,
        summaries: Sequence[Share | Percentiles],
        rows: Rows,
        people: Groups,
        predictors: pd.DataFrame,
    ) -> Self:
        return cls(summaries, rows.each, rows.is_simulated, people, predictors)
