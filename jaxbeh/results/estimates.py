"""The summary, cells and notes of any model with formulas."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxbeh.core.estimate import Intervals
from jaxbeh.data.groups import Groups
from jaxbeh.design.coefficients import Block, Coefficients, Linear
from jaxbeh.design.estimability import Estimability
from jaxbeh.errors import listing
from jaxbeh.numerics.trees import take
from jaxbeh.results.draws import Draws
from jaxbeh.results.labelled import Labelled, stack_cells


class Reported:
    """Every coefficient and cell that the tables show. Those that coincide are profiled once.

    Where `groups` have keys, `predictors` are the formulas' variables that are columns of the data.
    """

    def __init__(
        self, coefficients: Coefficients, groups: Groups, predictors: Sequence[str] = ()
    ) -> None:
        self._coefficients, self._groups = coefficients, groups
        self._predictors = predictors
        self._summary, free = coefficients.free()
        self._cells: dict[str, pd.DataFrame] = {}
        parts = [free]
        for name, block in coefficients.blocks.items():
            self._cells[name], design = block.matrix.reported()
            parts.append(coefficients.linear(block, design))
        self._linear = Linear(*map(np.concatenate, zip(*parts, strict=True)))
        rows = self._linear.rows
        size = np.abs(rows).max(axis=1, keepdims=True)
        self._varies = size[:, 0] > 0
        shape = np.hstack([(rows / np.where(size > 0, size, 1)).round(9), size.astype("f4")])
        _, first, self._profiled = np.unique(
            shape[self._varies], axis=0, return_index=True, return_inverse=True
        )
        self.rows = rows[self._varies][first]
        ends = np.cumsum([len(part.rows) for part in parts])
        self._spans = dict(zip(self._cells, map(slice, ends[:-1], ends[1:]), strict=True))

    def _each(self, intervals: Intervals) -> Intervals:
        """Intervals for every reported row, on the link scale. A fixed cell has no width."""
        shape = len(self._groups), len(self._varies)
        estimate, se, lower, upper = np.zeros((4, *shape))
        each = Intervals(estimate, se, lower, upper, np.zeros(shape, int), np.ones(shape, bool))
        for whole, part in zip(each, intervals, strict=True):
            whole[:, self._varies] = part[:, self._profiled]
        for values in (estimate, lower, upper):
            values += self._linear.offsets
        return each

    def with_elements(self) -> tuple[Float[np.ndarray, "rows theta"], Int[np.ndarray, " theta"]]:
        """`rows`, followed by any element of theta that they lack, and each element's place."""
        axes = np.eye(self.rows.shape[1])
        rows = np.vstack(
            [self.rows, [a for a in axes if not np.isclose(self.rows, a).all(1).any()] or axes[:0]]
        )
        return rows, np.array([np.isclose(rows, axis).all(1).argmax() for axis in axes])

    def summary(self, intervals: Intervals) -> pd.DataFrame:
        estimate, se, lower, upper, *_ = take(self._each(intervals), np.s_[:, : len(self._summary)])
        for i in np.flatnonzero(self._summary["scale"] == "natural"):
            link = self._coefficients.blocks[self._summary["block"][i]].parameter.link
            se[:, i] *= np.where(np.isinf(se[:, i]), 1, link.slope(estimate[:, i]))
            for values in (estimate, lower, upper):
                values[:, i] = link.inverse(values[:, i])
        rows = self._summary[["parameter", "scale"]]
        values = {"estimate": estimate, "se": se, "lower": lower, "upper": upper}
        return self._per_group(Labelled.of(rows), values).table()

    def cells(self, intervals: Intervals) -> Labelled:
        each = self._each(intervals)
        values = {"estimate": each.estimate, "lower": each.lower, "upper": each.upper}
        for name, span in self._spans.items():
            for array in values.values():
                array[:, span] = self._coefficients.blocks[name].parameter.link.inverse(
                    array[:, span]
                )
        return self._cells_table(values)

    def _cells_table(self, values: dict[str, Float[np.ndarray, "groups rows"]]) -> Labelled:
        for name, span in self._spans.items():
            fixed = self._coefficients.blocks[name].parameter.fixed
            for array in values.values():
                array[:, span] = array[:, span] if fixed is None else fixed
        rows = stack_cells({n: Labelled.of(x[[]], conditions=x) for n, x in self._cells.items()})
        first = len(self._summary)
        return self._per_group(rows, {name: x[:, first:] for name, x in values.items()})

    def _per_group(
        self, rows: Labelled, values: dict[str, Float[np.ndarray, "groups rows"]]
    ) -> Labelled:
        group, row = np.indices(values["estimate"].shape).reshape(2, -1)
        rows = rows.rows(row).within(self._groups.keys.iloc[group], self._predictors)
        numbers = {name: array.ravel() for name, array in values.items()}
        return rows._replace(values=rows.values.assign(**numbers))

    def sampled(
        self,
        draws: Sequence[Draws],
        theta: Float[np.ndarray, "groups draws theta"],
        estimable: Estimability,
    ) -> tuple[Labelled, Labelled]:
        """The summary and the cells, from posterior draws. What only a prior sets is left empty."""
        blocks, first = self._coefficients.blocks, len(self._summary)
        found = np.full((4, len(draws), len(self._varies)), np.nan)
        natural = self._summary["block"].where(self._summary["scale"] == "natural").tolist()
        natural += [name for name, cells in self._cells.items() for _ in range(len(cells))]
        for i, own in enumerate(draws):
            if own.population:
                pairs = zip(natural, self._linear.at(theta[i]).T, strict=True)
                values = np.array(
                    [blocks[n].parameter.link.inverse(x) if n in blocks else x for n, x in pairs]
                )
                found[:, i] = *own.intervals(values).T, values.std(1, ddof=1)
        estimate, lower, upper, se = np.where(estimable.of(self._linear.rows), found, np.nan)
        columns = {"estimate": estimate, "se": se, "lower": lower, "upper": upper}
        rows = self._summary[["parameter", "scale"]]
        summary = self._per_group(Labelled.of(rows), {k: x[:, :first] for k, x in columns.items()})
        return summary, self._cells_table({k: x for k, x in columns.items() if k != "se"})

    def notes(
        self, intervals: Intervals, converged: Bool[np.ndarray, " groups"], where: str = ""
    ) -> list[str]:
        """Sentences on estimates at a bound, open intervals and what could not be estimated.

        `where` replaces the phrase that names the groups.
        """
        each, notes = self._each(intervals), []
        phrase = (lambda _: where) if where else self._groups.phrase
        for name, span in self._spans.items():
            block = self._coefficients.blocks[name]
            if not block.free:
                continue
            for which, state, advice in _states(block, take(each, np.s_[:, span]), converged):
                if which.any():
                    subject = _describe(block, self._cells[name], which.sum(0) > 0)
                    notes.append(f"{subject} {state}{phrase(which.sum(1) > 0)}: {advice}.")
        at_bound = np.isinf(each.se[:, : len(self._summary)]).sum(0) > 0
        coefficients = self._summary["parameter"][at_bound & (self._summary["scale"] != "natural")]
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
    link = block.parameter.link
    low, top = (f"{end:g}".replace("inf", "infinity") for end in (link.floor, link.ceiling))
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


def cell_name(cell: pd.Series) -> str:
    """`match=True, E=speed`."""
    return ", ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in cell.dropna().items()
    )


def _describe(block: Block, cells: pd.DataFrame, which: Bool[np.ndarray, " cells"]) -> str:
    if which.all():
        return block.parameter.name
    names = [cell_name(cell) for _, cell in cells[which].astype(object).iterrows()]
    return f"{block.parameter.name} ({'; '.join(names[:4])}{'; ...' * (len(names) > 4)})"
