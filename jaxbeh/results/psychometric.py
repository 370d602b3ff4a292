"""Trials grouped along a numeric column, for the psychometric and chronometric plots."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.data.groups import split
from jaxbeh.errors import ModelError
from jaxbeh.results.conditions import conditions_of, equal_parts, is_number, names_of
from jaxbeh.results.view import View

MARKS_AND_BANDS = (
    "Marks are observed, pooled over people, and a band holds 95% of the fit's predictions. A "
    "number with many values is binned."
)
_LEAST_VALUES = 3  # For a plot that nobody asked for.
_FEW_VALUES = 15  # Each has its own point.
_MOST_VALUES = 40  # Each has its own point, if they have enough trials.
_TRIALS_IN_POINT = 50
_MOST_BINS = 8
_MOST_LINES = 6


def usual_number(predictors: pd.DataFrame) -> str | None:
    """The first that is worth a curve."""
    numbers = (name for name, column in predictors.items() if is_number(column))
    return next((str(x) for x in numbers if predictors[x].nunique() >= _LEAST_VALUES), None)


class Points(NamedTuple):
    """Each is some trials at one place on one line, in one part of a split."""

    name: str  # Of the numeric column.
    x: Float[np.ndarray, " points"]
    line: Int[np.ndarray, " points"]
    part: Int[np.ndarray, " points"]
    members: list[Int[np.ndarray, " some"]]  # Places among the plotted rows.
    lines: list[str]
    parts: list[str]

    @classmethod
    def of(
        cls,
        data: pd.DataFrame,
        predictors: Sequence[str],
        rows: Int[np.ndarray, " rows"],
        view: View,
        counts: Float[np.ndarray, " rows"] | None = None,
    ) -> Self:
        """The other `predictors` tell the lines apart. A row may hold `counts` of trials."""
        others = [name for name in predictors if name not in view.split]
        name = _number(data, others, view)
        x = data[name].iloc[rows].to_numpy(dtype=float, na_value=np.nan)
        known = np.flatnonzero(np.isfinite(x))
        if not len(known):
            raise ModelError(f"These trials have no value in {name!r}.")
        x = x[known]
        counts = np.ones(len(x)) if counts is None else counts[known]
        parts = split(view.split.iloc[rows[known]], view.columns)
        factors = [x for x in others if x != name and _has_few_values(data[x])]
        lines = conditions_of(data[factors].iloc[rows[known]], most=_MOST_LINES)
        place = _places(x, counts.sum() / (len(parts) * len(lines)))
        codes = pd.DataFrame({"part": parts.codes, "line": lines.codes, "place": place})
        points = split(codes.astype("category"), list(codes))
        return cls(
            name,
            np.bincount(points.codes, x * counts) / np.bincount(points.codes, counts),
            lines.codes[points.first],
            parts.codes[points.first],
            [known[members] for members in points.members()],
            names_of(lines.keys),
            names_of(parts.keys),
        )

    def each(
        self, summary: Callable[[Int[np.ndarray, " some"]], Float[np.ndarray, " rows"]]
    ) -> Float[np.ndarray, "rows points"]:
        """A summary of each point's trials, as observed and in each simulation."""
        return np.column_stack([summary(members) for members in self.members])

    def shares(
        self, some: Float[np.ndarray, "rows trials"], total: Float[np.ndarray, "rows trials"]
    ) -> Float[np.ndarray, "rows points"]:
        """NaN where the total is 0."""
        totals = self.each(lambda members: total[:, members].sum(1))
        sums = self.each(lambda members: some[:, members].sum(1))
        return sums / np.where(totals > 0, totals, np.nan)


def _has_few_values(column: pd.Series) -> bool:
    return column.nunique() <= _MOST_LINES


def _number(data: pd.DataFrame, predictors: Sequence[str], view: View) -> str:
    name = view.along or usual_number(data[list(predictors)])
    if name is not None and is_number(data[name]):
        return name
    fault = f"{name!r} holds labels" if name else "no formula has one that is left to use"
    raise ModelError(
        f"The plot {view.kind!r} needs a numeric column for its x axis, and {fault}. Name one with "
        "`along`."
    )


def _places(x: Float[np.ndarray, " trials"], trials_in_line: float) -> Int[np.ndarray, " trials"]:
    """Each value has its own, or else they share bins of equally many trials."""
    values, places = np.unique(x.astype(np.float32), return_inverse=True)
    affordable = int(trials_in_line // _TRIALS_IN_POINT)
    if len(values) <= np.clip(affordable, _FEW_VALUES, _MOST_VALUES):
        return places
    return equal_parts(pd.Series(x), int(np.clip(affordable, _LEAST_VALUES, _MOST_BINS)))
