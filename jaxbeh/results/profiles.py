"""The summary, cells and notes of a maximum with profile intervals."""

from collections.abc import Sequence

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


class ProfileTables(Reported):
    """Where `groups` have keys, `predictors` are the formulas' variables that are columns."""

    def __init__(
        self, coefficients: Coefficients, groups: Groups, predictors: Sequence[str] = ()
    ) -> None:
        super().__init__(coefficients)
        self._groups = groups
        self._predictors = predictors

    def _each(self, intervals: Intervals) -> Intervals:
        """Intervals for every reported row, on the link scale. A fixed cell has no width."""
        shape = len(self._groups), len(self.varies)
        estimate, se, lower, upper = np.zeros((4, *shape))
        each = Intervals(estimate, se, lower, upper, np.zeros(shape, int), np.ones(shape, bool))
        for whole, part in zip(each, intervals, strict=True):
            whole[:, self.varies] = part[:, self.row_of]
        for values in (estimate, lower, upper):
            values += self.linear.offsets
        return self._within_ranges(each)

    def _within_ranges(self, each: Intervals) -> Intervals:
        """Where a link reaches beyond its parameter's range, a search ends just outside it."""
        floors, ceilings = self.ranges()
        is_low = self.varies & np.isfinite(floors) & (each.estimate <= floors)
        is_high = self.varies & np.isfinite(ceilings) & (each.estimate >= ceilings)
        return each._replace(
            estimate=each.estimate.clip(floors, ceilings),
            se=np.where(is_low | is_high, np.inf, each.se),
            lower=each.lower.clip(floors, ceilings),
            upper=each.upper.clip(floors, ceilings),
            bound=np.select([is_low, is_high], [-1, 1], each.bound),
        )

    def summary(self, intervals: Intervals) -> pd.DataFrame:
        estimate, se, lower, upper, *_ = take(self._each(intervals), np.s_[:, : len(self.free)])
        for i in np.flatnonzero(self.free["scale"] == "natural"):
            link = self.coefficients.blocks[self.free["block"][i]].parameter.link
            se[:, i] *= np.where(np.isinf(se[:, i]), 1, link.slope(estimate[:, i]))
            for values in (estimate, lower, upper):
                values[:, i] = link.inverse(values[:, i])
        rows = self.free[["parameter", "scale"]]
        values = {"estimate": estimate, "se": se, "lower": lower, "upper": upper}
        return self._per_group(Labelled.of(rows), values).table()

    def cells(self, intervals: Intervals) -> Labelled:
        each = self._each(intervals)
        values = {"estimate": each.estimate, "lower": each.lower, "upper": each.upper}
        for name, span in self.spans.items():
            for array in values.values():
                array[:, span] = self.coefficients.blocks[name].parameter.link.inverse(
                    array[:, span]
                )
        return self._table_of_cells(values)

    def _table_of_cells(self, values: dict[str, Float[np.ndarray, "groups rows"]]) -> Labelled:
        for name, span in self.spans.items():
            fixed = self.coefficients.blocks[name].parameter.fixed
            for array in values.values():
                array[:, span] = array[:, span] if fixed is None else fixed
        rows = stack_cells(
            {n: Labelled.of(x[[]], conditions=x) for n, x in self.conditions.items()}
        )
        first = len(self.free)
        return self._per_group(rows, {name: x[:, first:] for name, x in values.items()})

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
        each, notes = self._each(intervals), []
        phrase = (lambda _: where) if where else self._groups.phrase
        for name, span in self.spans.items():
            block = self.coefficients.blocks[name]
            if not block.is_estimated:
                continue
            for which, state, advice in _states(block, take(each, np.s_[:, span]), converged):
                if which.any():
                    subject = _describe(block, self.conditions[name], which.sum(0) > 0)
                    notes.append(f"{subject} {state}{phrase(which.sum(1) > 0)}: {advice}.")
        at_bound = np.isinf(each.se[:, : len(self.free)]).sum(0) > 0
        coefficients = self.free["parameter"][at_bound & (self.free["scale"] != "natural")]
        if len(coefficients):
            notes.append(
                f"At a bound, the estimate of {listing(coefficients, quoted=False)} is arbitrary, "
                "with an infinite standard error. Read its interval, and to average over groups "
                "use the natural values in the cells."
            )
        rough = (~each.located).sum(1) > 0
        if rough.any():
            notes.append(
                f"Some limits could not be located exactly{phrase(rough)}. "
                "The likelihood is ragged there, so treat those intervals as rough."
            )
        return notes


def _states(
    block: Block, cells: Intervals, converged: Bool[np.ndarray, " groups"]
) -> list[tuple[Bool[np.ndarray, "groups cells"], str, str]]:
    limits = block.parameter.range
    low, top = (f"{end:g}".replace("inf", "infinity") for end in (limits.floor, limits.ceiling))
    inside, missing = cells.bound == 0, np.isnan(cells.estimate) & converged[:, None]
    free = np.isinf(cells.lower) & np.isinf(cells.upper)
    inside &= ~free
    return [
        (free, "is not determined", "the data allow any value, so do not use its estimate"),
        (~free & (cells.bound < 0), f"is at its lower bound of {low}", "report the upper limit"),
        (~free & (cells.bound > 0), f"is at its upper bound of {top}", "report the lower limit"),
        (inside & np.isinf(cells.lower), "is weakly determined", f"its interval reaches {low}"),
        (inside & np.isinf(cells.upper), "is weakly determined", f"its interval reaches {top}"),
        (missing, "cannot be estimated", "some conditions have no trials, so it is left empty"),
    ]


def _describe(block: Block, cells: pd.DataFrame, which: Bool[np.ndarray, " cells"]) -> str:
    if which.all():
        return block.parameter.name
    names = [cell_name(cell) for _, cell in cells[which].astype(object).iterrows()]
    return f"{block.parameter.name} ({'; '.join(names[:4])}{'; ...' * (len(names) > 4)})"
