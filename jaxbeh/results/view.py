"""What a user asks of a plot, besides its kind."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.data.groups import split
from jaxbeh.errors import ModelError, listing
from jaxbeh.results.conditions import names_of

_SIMULATED_TRIALS = 640_000


class View(NamedTuple):
    """`split` has the columns to show apart, as factors, with a row for each row of the data."""

    kind: str
    group: Any
    split: pd.DataFrame
    along: str | None

    @property
    def columns(self) -> list[str]:
        """The names of those in `split`."""
        return [str(name) for name in self.split]

    def parts(self, rows: Int[np.ndarray, " rows"]) -> list[tuple[str, Int[np.ndarray, " some"]]]:
        """The name of each part of these rows of the data, and its places among them."""
        parts = split(self.split.iloc[rows], self.columns)
        return list(zip(names_of(parts.keys), parts.members(), strict=True))

    def without(self, columns: Iterable[Any]) -> "View":
        return self._replace(split=self.split.drop(columns=list(columns), errors="ignore"))

    def refuse_group(self) -> None:
        if self.group is not None:
            raise ModelError(f"The plot {self.kind!r} shows every group, so it takes no `group`.")

    def refuse_split(self, shows: str, remedy: str) -> None:
        if self.columns:
            raise ModelError(
                f"The plot {self.kind!r} shows {shows}, so it cannot be split by "
                f"{listing(self.columns)}. {remedy}"
            )

    def require_estimates_for(self, columns: Iterable[Any]) -> None:
        """For a plot of estimates, which can differ only with these columns."""
        self.without(columns).refuse_split(
            "estimates, and the fit has the same ones for all those trials",
            "Add the column to a formula or to `by`, or split a plot of the data.",
        )


def repeats_for(trials: int) -> int:
    """How often to simulate so many trials, for a plot's bands."""
    return int(np.clip(_SIMULATED_TRIALS // trials, 40, 400))


def outcome_error(name: str) -> ModelError:
    return ModelError(
        f"{name!r} is part of what the plots check, and trials that are picked by it would seem to "
        "misfit any model. Name a column of the design."
    )
