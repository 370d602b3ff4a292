"""The summary, cells and notes of a maximum with profile intervals."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jaxbeh.core.estimate import Intervals
from jaxbeh.data.groups import Groups
from jaxbeh.design.coefficients import Block, Coefficients
from jaxbeh.design.reported import Reported
from jaxbeh.errors import listing
from jaxbeh.numerics.trees import take
from jaxbeh.results.labelled import Labelled, cell_name, stack_cells

_MOST_CELLS_NAMED = 4


class ProfileTables(Reported):
    """Turns the profile intervals of a fit's `rows` into its tables and notes.

    `predictors` are the formulas' variables that are columns of the data, and so may also be among
    the keys of the `groups`.
    """

    def __init__(
        self, coefficients: Coefficients, groups: Groups, predictors: Sequence[str] = ()
    ) -> None:
        super().__init__(coefficients)
        self._groups = groups
        self._predictors = predictors

    def _expanded(self, intervals: Intervals) -> Intervals:
        """Intervals for every reported row, on the link scale. A fixed cell has no width."""
        shape = len(self._groups), len(self.varies)
        estimate, se, lower, upper = np.zeros((4, *shape))
        expanded = Intervals(estimate, se, lower, upper, np.zeros(shape, int), np.ones(shape, bool))
        for whole, part in zip(expanded, intervals, strict=True):
            whole[:, self.varies] = part[:, self.row_of]
        for values in (estimate, lower, upper):
            values += self.linear.offsets
        return self._within_ranges(expanded)

    def _within_ranges(self, expanded: Intervals) -> Intervals:
        """Where a link reaches beyond its parameter's range, a search ends just outside it."""
        floors, ceilings = self.ranges()
        at_floor = self.varies & np.isfinite(floors) & (expanded.estimate <= floors)
        at_ceiling = self.varies & np.isfinite(ceilings) & (expanded.estimate >= ceilings)
        return expanded._replace(
            estimate=expanded.estimate.clip(floors, ceilings),
            se=np.where(at_floor | at_ceiling, np.inf, expanded.se),
            lower=expanded.lower.clip(floors, ceilings),
            upper=expanded.upper.clip(floors, ceilings),
            bound=np.select([at_floor, at_ceiling], [-1, 1], expanded.bound),
        )

    def summary(self, intervals: Intervals) -> pd.DataFrame:
        estimate, se, lower, upper, *_ = take(self._expanded(intervals), np.s_[:, : len(self.free)])
        for i in np.flatnonzero(self.free["scale"] == "natural"):
            link = self.coefficients.blocks[self.free["block"][i]].parameter.link
            se[:, i] *= np.where(np.isinf(se[:, i]), 1, link.slope(estimate[:, i]))
            for values in (estimate, lower, upper):
                values[:, i] = link.inverse(values[:, i])
        rows = self.free[["parameter", "scale"]]
        values = {"estimate": estimate, "se": se, "lower": lower, "upper": upper}
        return self._per_group(Labelled.of(rows), values).table()

    def cells(self, intervals: Intervals) -> Labelled:
        expanded = self._expanded(intervals)
        values = {"estimate": expanded.estimate, "lower": expanded.lower, "upper": expanded.upper}
        for name, span in self.spans.items():
            link = self.coefficients.blocks[name].parameter.link
            for array in values.values():
                array[:, span] = link.inverse(array[:, span])
        return self._table_of_cells(values)

    def _table_of_cells(self, values: dict[str, Float[np.ndarray, "groups rows"]]) -> Labelled:
        for name, span in self.spans.items():
            fixed = self.coefficients.blocks[name].parameter.fixed
            if fixed is not None:  # Its link would round it.
                for array in values.values():
                    array[:, span] = fixed
        labels = {
            name: Labelled.of(conditions[[]], conditions=conditions)
            for name, conditions in self.conditions.items()
        }
        of_cells = {name: array[:, len(self.free) :] for name, array in values.items()}
        return self._per_group(stack_cells(labels), of_cells)

    def _per_group(
        self, rows: Labelled, values: dict[str, Float[np.ndarray, "groups rows"]]
    ) -> Labelled:
        group, row = np.indices(values["estimate"].shape).reshape(2, -1)
        rows = rows.rows(row).within(self._groups.keys.iloc[group], self._predictors)
        numbers = {name: array.ravel() for name, array in values.items()}
        return rows._replace(values=rows.values.assign(**numbers))

    def notes(
        self, intervals: Intervals, converged: Bool[np.ndarray, " groups"], where: str = ""
    ) -> list[str]:
        """Sentences on estimates at a bound, open intervals and what could not be estimated.

        `where` replaces the phrase that names the groups.
        """
        expanded = self._expanded(intervals)
        phrase = (lambda _: where) if where else self._groups.phrase
        notes = self._on_cells(expanded, converged, phrase)

        at_bound = np.isinf(expanded.se[:, : len(self.free)]).sum(0) > 0
        coefficients = self.free["parameter"][at_bound & (self.free["scale"] != "natural")]
        if len(coefficients):
            notes.append(
                f"At a bound, the estimate of {listing(coefficients, quoted=False)} is arbitrary, "
                "with an infinite standard error. Read its interval, and to average over groups "
                "use the natural values in the cells."
            )
        rough = ~np.all(expanded.located, axis=1)
        if rough.any():
            notes.append(
                f"Some limits could not be located exactly{phrase(rough)}. "
                "There the likelihood has several local maxima, or is not finite, so those "
                "intervals may be too short."
            )
        return notes

    def _on_cells(
        self,
        expanded: Intervals,
        converged: Bool[np.ndarray, " groups"],
        phrase: Callable[[Bool[np.ndarray, " groups"]], str],
    ) -> list[str]:
        notes = []
        for name, span in self.spans.items():
            block = self.coefficients.blocks[name]
            if not block.is_estimated:
                continue
            for which, fault, advice in _faults(block, take(expanded, np.s_[:, span]), converged):
                if which.any():
                    subject = _describe(block, self.conditions[name], np.any(which, axis=0))
                    notes.append(f"{subject} {fault}{phrase(np.any(which, axis=1))}: {advice}.")
        return notes


def _faults(
    block: Block, cells: Intervals, converged: Bool[np.ndarray, " groups"]
) -> list[tuple[Bool[np.ndarray, "groups cells"], str, str]]:
    """For each thing that can be wrong with a cell: where it is, its wording, and the advice."""
    limits = block.parameter.range
    low, top = (f"{end:g}".replace("inf", "infinity") for end in (limits.floor, limits.ceiling))
    undetermined = np.isinf(cells.lower) & np.isinf(cells.upper)
    at_lower = ~undetermined & (cells.bound < 0)
    at_upper = ~undetermined & (cells.bound > 0)
    inside = ~undetermined & (cells.bound == 0)
    missing = np.isnan(cells.estimate) & converged[:, None]
    return [
        (undetermined, "is not determined", "the data allow any value, so do not use its estimate"),
        (at_lower, f"is at its lower bound of {low}", "report the upper limit"),
        (at_upper, f"is at its upper bound of {top}", "report the lower limit"),
        (inside & np.isinf(cells.lower), "is weakly determined", f"its interval reaches {low}"),
        (inside & np.isinf(cells.upper), "is weakly determined", f"its interval reaches {top}"),
        (missing, "cannot be estimated", "some conditions have no trials, so it is left empty"),
    ]


def _describe(block: Block, cells: pd.DataFrame, which: Bool[np.ndarray, " cells"]) -> str:
    if which.all():
        return block.parameter.name
    names = [cell_name(cell) for _, cell in cells[which].astype(object).iterrows()]
    if len(names) > _MOST_CELLS_NAMED:
        names = [*names[:_MOST_CELLS_NAMED], "..."]
    return f"{block.parameter.name} ({'; '.join(names)})"
