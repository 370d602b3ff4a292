"""The rows that formulas are evaluated on: one for each trial, or for each of its options."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd


class Design:
    """Trials whose parameters have one value each. A choice among options has its own kind.

    A row of the design is an option of a trial, so row `r` belongs to trial `r // options`.
    """

    options = 1
    per_option: Sequence[str] = ()  # The variables that differ between a trial's options.

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame

    @property
    def trials(self) -> int:
        return len(self.frame)

    @cached_property
    def _no_columns(self) -> pd.DataFrame:
        return pd.DataFrame(index=range(self.trials))

    def by_trial(self, variables: Sequence[str]) -> pd.DataFrame:
        if not variables:  # As for most parameters. Selecting no columns takes far longer.
            return self._no_columns
        return self.frame[list(variables)].reset_index(drop=True)

    def by_row(self, variables: Sequence[str]) -> pd.DataFrame:
        return self.by_trial(variables)

    def tells_options_apart(self, variables: Sequence[str]) -> bool:
        return not set(variables).isdisjoint(self.per_option)
