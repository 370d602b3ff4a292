"""A quantity that a user has asked about, whichever method made the fit."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.arguments import names
from jaxbeh.columns import assigned
from jaxbeh.core.estimate import Estimate
from jaxbeh.data.labels import levels, positions
from jaxbeh.design import expression, matrix
from jaxbeh.design.coefficients import Linear
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.rows import Design
from jaxbeh.design.structure import Structure
from jaxbeh.errors import ModelError, listing, quote, suggest
from jaxbeh.results.questions.grid import Grid, spelled_as_known
from jaxbeh.results.questions.weights import Sums

LIMITS = ["estimate", "lower", "upper"]


class Measure(abc.ABC):
    """It has a value in each `by` group and each condition. A value that is unknown is NaN."""

    name: str
    grid: Grid
    link: Link = IDENTITY  # That of a single parameter.
    has_draws = False

    @abc.abstractmethod
    def intervals(self, sums: Sums, *, tested: bool) -> Float[np.ndarray, "groups sums 4"]:
        """The `LIMITS`; then, if `tested`, how far above 0 each is, as a normal deviate."""

    def estimates(self, sums: Sums) -> Float[np.ndarray, "groups sums"]:
        return self.intervals(sums, tested=False)[..., 0]

    def draws(
        self, sums: Sums, *, of_people: bool = False
    ) -> Iterator[tuple[int, Float[np.ndarray, "sums draws"]]]:
        """For each group that has any. `of_people` is for comparing groups with each other."""
        raise ModelError(
            "This fit has no draws. Use cells() or contrast(), or fit it with method='nuts'."
        )

    def require_comparable(self) -> None:  # noqa: B027
        """Refuse a contrast that would mislead."""


class Operand(NamedTuple):
    name: str
    parameters: tuple[str, ...]  # Those that it follows from. A row of the summary has none.
    levels: Mapping[str, Any]  # At which the user has held some of their variables.

    def placed(self, cells: pd.DataFrame) -> pd.DataFrame:
        return assigned(cells, self.levels)


class FormulaMeasure(Measure):
    """An expression of a fit's parameters, derived measures and rows of its summary."""

    def __init__(
        self, text: str, estimates: Sequence[Estimate], design: Design, by: Sequence[str]
    ) -> None:
        self.by_group = estimates
        fitted = [estimate for estimate in estimates if estimate.is_fitted]
        self.problem = fitted[0].problem
        blocks = self.problem.structure.blocks
        parameters = {name: (name,) for name in blocks}
        parameters |= {name: x.parameters for name, x in self.problem.derived.items()}
        known = names([*parameters, *self._rows_of_summary(fitted)])
        synonyms = {x: name for x, name in self.problem.model.synonyms.items() if name in known}
        self.name = synonyms.get(text, text)
        self.expression = expression.parse(self.name, [*known, *synonyms])
        self.operands = []
        for written in self.expression.operands:
            name = synonyms.get(written.name, written.name)
            operand = Operand(name, parameters.get(name, ()), {})
            held = _levels(written, self._grid([operand], design, by))
            self.operands.append(operand._replace(levels=held))
        self.grid = self._grid(self.operands, design, by)
        if self.expression.is_one_name and self.operands[0].name in blocks:
            self.link = blocks[self.operands[0].name].parameter.link

    @abc.abstractmethod
    def _rows_of_summary(self, fitted: Sequence[Estimate]) -> Sequence[str]: ...

    def _grid(self, operands: Sequence[Operand], design: Design, by: Sequence[str]) -> Grid:
        structure = self.problem.structure
        variables = []
        factors = set()
        for operand in operands:
            for formula in (structure.blocks[x].matrix.formula for x in operand.parameters):
                variables += [name for name in formula.variables if name not in operand.levels]
                factors |= formula.factors
        groupings = []
        for factor in structure.factors:
            of_effects = []
            for operand in operands:
                effects = [x for x in factor.effects if set(x.parameters) & set(operand.parameters)]
                of_operand = (name for effect in effects for name in effect.variables)
                of_effects += [name for name in of_operand if name not in operand.levels]
            groupings.append((factor.levels.by, names(of_effects)))
        return Grid(design, names(variables), frozenset(factors), tuple(groupings), tuple(by))

    def require_comparable(self) -> None:
        structure = self.problem.structure
        free = [name for name, block in structure.blocks.items() if block.is_estimated]
        is_fixed = all(x.name in structure.blocks and x.name not in free for x in self.operands)
        if is_fixed and not structure.factors:
            raise ModelError(f"{self.name!r} is not a free parameter. {suggest(self.name, free)}")


def _levels(written: expression.Operand, grid: Grid) -> dict[str, Any]:
    """From what follows a name in brackets: `E=speed`, or just `speed` if that is plain."""
    chosen = {}
    for text in written.levels:
        if not grid.variables:
            raise ModelError(f"{written.name} has no conditions, so it takes no [{text}].")
        name, equals, level = (part.strip(" '\"") for part in text.partition("="))
        if equals:
            complaint = f"{written.name} does not depend on {name!r}"
            name = spelled_as_known(name, grid.variables, complaint)
        else:
            level = name
            name = _variable_with(level, written.name, grid)
        chosen[name] = matrix.typed_like(grid.column(name), pd.Series([level])).iloc[0]
    return chosen


def _variable_with(level: str, parameter: str, grid: Grid) -> str:
    if len(grid.variables) == 1:
        return grid.variables[0]
    columns = [grid.column(name) for name in grid.variables]
    factors = {str(x.name): levels(x) for x in columns if x.dtype == "category"}
    having = [name for name, each in factors.items() if positions(pd.Series([level]), each) >= 0]
    if len(having) != 1:
        raise ModelError(
            f"In {parameter}[{level}], {quote(level)} is not a level of exactly one of "
            f"{listing(grid.variables)}. Name the column, as in "
            f"{parameter}[{(having or grid.variables)[0]}={level}]."
        )
    return having[0]


def linear_in(structure: Structure, parameter: str, cells: pd.DataFrame) -> Linear:
    """The population's link-scale value. It is NaN at a level that this structure lacks."""
    block = structure.blocks[parameter]
    is_known = block.matrix.has_levels_of(cells)
    design = np.zeros((len(cells), len(block.names)))
    if is_known.any():
        in_cells = block.matrix.on(cells[is_known], int(is_known.sum()))
        design[is_known] = in_cells.values[in_cells.index[:, 0]]
    linear = structure.coefficients.linear(block, design)
    return linear._replace(offsets=np.where(is_known, linear.offsets, np.nan))
