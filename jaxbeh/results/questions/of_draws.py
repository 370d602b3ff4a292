"""A quantity worked out on each draw, for the median person or for each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.core.estimate import Estimate
from jaxbeh.core.problem import Problem
from jaxbeh.data.groups import split
from jaxbeh.data.labels import rows_among
from jaxbeh.design.coefficients import Linear
from jaxbeh.design.expression import evaluate
from jaxbeh.design.formula import spelled
from jaxbeh.design.rows import Design
from jaxbeh.design.structure import Structure
from jaxbeh.errors import ModelError, listing
from jaxbeh.results.intervals import deviate_of_draws
from jaxbeh.results.questions.measure import FormulaMeasure, Operand, linear_in
from jaxbeh.results.questions.weights import Sums
from jaxbeh.results.tables import widened_rows

_AT_ONCE = 2**21  # Cells times draws.


class _Placed(NamedTuple):
    """A parameter in some cells: the population's value, and what each effect is multiplied by."""

    linear: Linear
    loads: dict[tuple[int, int], Float[np.ndarray, " cells"]]  # By factor and effect.


class _Effects(NamedTuple):
    level: Int[np.ndarray, " cells"]
    values: Float[np.ndarray, "q levels draws"]


class OfDraws(FormulaMeasure):
    has_draws = True

    def __init__(
        self, text: str, estimates: Sequence[Estimate], design: Design, by: Sequence[str], seed: int
    ) -> None:
        super().__init__(text, estimates, design, by)
        self._seed = seed
        self._fitted = {i: x for i, x in enumerate(estimates) if x.has_draws}
        for operand in self.operands:
            if not operand.parameters:
                self._require_one_meaning(operand.name)

    def _rows_of_summary(self, fitted: Sequence[Estimate]) -> Sequence[str]:
        rows = (name for estimate in fitted for name in estimate.draws.population)
        return [name for name in rows if not name.startswith("partial_")]

    def _require_one_meaning(self, row: str) -> None:
        blocks = self.problem.structure.blocks.values()
        if not row.startswith(tuple(f"{x.parameter.name}_" for x in blocks if not x.is_constant)):
            return
        problems = {estimate.problem for estimate in self._fitted.values()}
        has_gaps = any(problem.estimability.undetermined for problem in problems)
        if has_gaps or not share_a_baseline([problem.structure for problem in problems]):
            raise ModelError(
                f"The groups differ in their levels or their centring, so {row!r} does not mean "
                "the same in each. Compare the parameter itself, with the conditions in `within`."
            )

    def require_comparable(self) -> None:
        super().require_comparable()
        common = [x.name for x in self.operands if x.name in self.problem.assumed_common]
        if len(self._fitted) > 1 and common:
            name = common[0]
            by = ":".join(map(spelled, self.problem.model.subject))
            raise ModelError(
                f"Each fit gives all its people one {name}, so a contrast would ignore how they "
                f"differ, and find effects that are not there. Fit again with '{name} ~ (1 | {by})'"
                f". If everyone does have the same value, write '{name} ~ (0 | {by})'."
            )

    def intervals(self, sums: Sums, *, tested: bool) -> Float[np.ndarray, "groups sums 4"]:
        result = np.full((len(self.by_group), sums.size, 4), np.nan)
        for group, some, values in self._summed(sums, self._fitted):
            estimate = self.by_group[group]
            if estimate.problem.compares_people and (tested or self._is_difference(estimate)):
                values = self._widened(estimate, sums, values)
            result[group, some, :3] = estimate.draws.intervals(values)
            result[group, some, 3] = deviate_of_draws(values)
        return result

    def draws(
        self, sums: Sums, *, of_people: bool = False
    ) -> Iterator[tuple[int, Float[np.ndarray, "sums draws"]]]:
        for group, _, values in self._summed(sums, self._fitted, is_whole=True):
            estimate = self.by_group[group]
            if of_people or (estimate.problem.compares_people and self._is_difference(estimate)):
                values = self._widened(estimate, sums, values)
            yield group, values

    def of(self, estimate: Estimate, sums: Sums) -> Float[np.ndarray, "sums draws"]:
        """At other draws than the fit's own."""
        ((_, _, values),) = self._summed(sums, {0: estimate}, is_whole=True)
        return values

    def _is_difference(self, estimate: Estimate) -> bool:
        first = self.operands[0]
        rows = widened_rows(estimate)
        return any(x.levels != first.levels or x.name in rows for x in self.operands)

    def _widened(
        self, estimate: Estimate, sums: Sums, values: Float[np.ndarray, "some draws"]
    ) -> Float[np.ndarray, "some draws"]:
        is_as_written = all(estimate.problem.is_as_written(x.name) for x in self.operands)
        if is_as_written or self._factors_in(estimate.problem, sums.cells):
            return values
        return estimate.draws.widened(values)

    def _summed(
        self, sums: Sums, estimates: dict[int, Estimate], *, is_whole: bool = False
    ) -> Iterator[tuple[int, slice, Float[np.ndarray, "some draws"]]]:
        """For each group, some of the sums at a time."""
        weights = sums.weights
        placed = {}
        for group, estimate in estimates.items():
            problem = estimate.problem
            if problem not in placed:
                placed[problem] = [self._placed(problem, x, sums.cells) for x in self.operands]
            effects = self._effects(estimate, sums.cells)
            per_sum = len(estimate.theta) * np.diff(weights.indptr).max()
            step = sums.size if is_whole else max(1, _AT_ONCE // per_sum)
            for some in (slice(i, i + step) for i in range(0, sums.size, step)):
                batch = weights[some] if step < sums.size else weights
                used = np.unique(batch.indices)
                operands = [
                    _values(estimate, operand, parameters, effects, used)
                    for operand, parameters in zip(self.operands, placed[problem], strict=True)
                ]
                with np.errstate(all="ignore"):  # As in a ratio to a parameter that is fixed at 0.
                    values = evaluate(self.expression.tree, operands)
                yield group, some, batch[:, used] @ values

    def _factors_in(self, problem: Problem, cells: pd.DataFrame) -> list[int]:
        """Those whose levels the cells name."""
        factors = problem.structure.factors
        named = set(cells.columns) - set(self.grid.variables)
        return [
            i
            for i, factor in enumerate(factors)
            if set(cells.columns) >= set(factor.levels.by) and named & set(factor.levels.by)
        ]

    def _placed(
        self, problem: Problem, operand: Operand, cells: pd.DataFrame
    ) -> dict[str, _Placed]:
        structure = problem.structure
        factors = self._factors_in(problem, cells)
        if factors and not operand.parameters:
            raise ModelError(
                f"{operand.name!r} is the population's, and no person has their own. Ask about a "
                f"parameter ({listing(structure.blocks, last='or')}), with any levels in brackets."
            )
        cells = operand.placed(cells)
        placed = {}
        for name in operand.parameters:
            linear = linear_in(structure, name, cells)
            is_known = ~np.isnan(linear.offsets)
            loads = {}
            for i in factors if is_known.any() else ():
                for j, effect in enumerate(structure.factors[i].effects):
                    if name in effect.parameters:
                        loads[i, j] = np.zeros(len(cells))
                        loads[i, j][is_known] = effect.on(cells[is_known])
            placed[name] = _Placed(linear, loads)
        return placed

    def _effects(self, estimate: Estimate, cells: pd.DataFrame) -> dict[int, _Effects]:
        """Someone whom no group has is new, but someone of another group has no value here."""
        effects = {}
        for i in self._factors_in(estimate.problem, cells):
            factor = estimate.problem.structure.factors[i]
            asked = split(cells, factor.levels.by)
            levels = rows_among(asked.keys, factor.levels.keys)
            values = estimate.effects_of(factor, levels, np.random.default_rng([self._seed, 2, i]))
            if (levels < 0).any():
                everyone = self.grid.design.by_row(factor.levels.by).drop_duplicates()
                values[..., (levels < 0) & (rows_among(asked.keys, everyone) >= 0)] = np.nan
            effects[i] = _Effects(asked.codes, np.moveaxis(values, 0, 2))
        return effects


def _values(
    estimate: Estimate,
    operand: Operand,
    placed: dict[str, _Placed],
    effects: dict[int, _Effects],
    used: Int[np.ndarray, " some"],
) -> Float[np.ndarray, "some draws"]:
    problem = estimate.problem
    population = estimate.draws.population
    if not operand.parameters:
        row = population[operand.name].ravel() if operand.name in population else np.nan
        return np.broadcast_to(row, (len(used), len(estimate.theta)))
    values = []
    for name, ((rows, offsets), loads) in placed.items():
        parameter = problem.structure.blocks[name].parameter
        linear = Linear(rows[used], offsets[used]).at(estimate.theta).T
        for (i, j), load in loads.items():
            linear += load[used, None] * effects[i].values[j, effects[i].level[used]]
        natural = parameter.natural(linear)
        if parameter.fixed is not None and not loads:  # Its link would round it.
            natural[:] = parameter.fixed
        natural[~problem.estimability.in_group(estimate.group, rows[used])] = np.nan
        for of_factor in effects.values():
            natural[np.isnan(of_factor.values[0, of_factor.level[used], 0])] = np.nan
        values.append(natural)
    if operand.name not in problem.derived:
        return values[0]
    derived = problem.derived[operand.name]
    return derived.function(*values, *(population[name].ravel() for name in derived.rows))


def share_a_baseline(structures: Sequence[Structure]) -> bool:
    """Whether coefficients of one name mean the same in each."""
    if len(set(structures)) == 1:
        return True
    if any(block.matrix.formula.stateful for block in structures[0].blocks.values()):
        return False
    return len({_levels(structure) for structure in structures}) == 1


def _levels(structure: Structure) -> tuple[tuple[object, ...], ...]:
    cells = (block.matrix.cells.select_dtypes("category") for block in structure.blocks.values())
    return tuple(tuple(each[name].cat.categories) for each in cells for name in each)
