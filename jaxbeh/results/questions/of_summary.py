"""A row of the summary as a quantity, with no arithmetic and no conditions."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.core.draws import Draws
from jaxbeh.data.groups import Groups
from jaxbeh.design.rows import Design
from jaxbeh.errors import ModelError, quote, suggest
from jaxbeh.results.intervals import combined_limits
from jaxbeh.results.questions.grid import Grid
from jaxbeh.results.questions.measure import LIMITS, Measure
from jaxbeh.results.questions.weights import Sums


class OfSummary(Measure):
    """`groups` says whose each row of the `summary` is."""

    def __init__(
        self,
        name: str,
        summary: pd.DataFrame,
        groups: Groups,
        data: pd.DataFrame,
        draws: Sequence[Draws],
    ) -> None:
        known = summary["parameter"].unique()
        if name not in known:
            raise ModelError(f"The fit has no {quote(name)}. {suggest(name, known)}")
        self.name = name
        self.grid = Grid(Design(data), by=groups.by)
        rows = (summary["parameter"] == name).to_numpy()
        self._limits = np.full((len(groups), len(LIMITS)), np.nan)
        self._limits[groups.codes[rows]] = summary.loc[rows, LIMITS].to_numpy(dtype=float)
        self._draws = {
            i: of_group.population[name]
            for i, of_group in enumerate(draws)
            if name in of_group.population and not np.isnan(self._limits[i, 0])
        }
        self.has_draws = bool(self._draws)

    def intervals(self, sums: Sums, *, tested: bool) -> Float[np.ndarray, "groups 1 4"]:
        numbers = combined_limits([self._limits], [1])
        numbers[self._limits[:, 1] == 0, 3] = np.nan  # A limit at a bound says nothing of a test.
        return numbers[:, None]

    def draws(
        self, sums: Sums, *, of_people: bool = False
    ) -> Iterator[tuple[int, Float[np.ndarray, "1 draws"]]]:
        if not self._draws:
            return super().draws(sums)
        return ((group, values.reshape(1, -1)) for group, values in self._draws.items())
