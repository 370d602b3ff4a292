"""A model's parameters and group effects on one design, before any responses."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.arguments import names
from jaxbeh.columns import unused
from jaxbeh.data.groups import split
from jaxbeh.design import matrix, variables
from jaxbeh.design.coefficients import Block, Coefficients, Linear
from jaxbeh.design.effects import Factor
from jaxbeh.design.formula import Formula
from jaxbeh.design.links import CORRELATION, Link
from jaxbeh.design.parameter import LinkedParameter
from jaxbeh.design.predictors import Predictor, lay_out
from jaxbeh.design.rows import Design
from jaxbeh.design.shorthand import id_column
from jaxbeh.design.ties import Ties
from jaxbeh.design.values import cell_values
from jaxbeh.errors import ModelError

Effects = Sequence[Float[np.ndarray, "q levels"]]  # One array for each factor.

_EVERY = slice(None)


class Structure:
    """The `parameters` come first in `coefficients`, and then the factors' SDs and correlations.

    They go by the names that effects use. If there is a `subject`, its people are factor 0.
    """

    def __init__(
        self,
        parameters: Mapping[str, LinkedParameter],
        factors: Sequence[Factor],
        design: Design,
        fixed: Mapping[str, float],
        subject: Sequence[str] = (),
        tied: Ties | None = None,
    ) -> None:
        self.design = design
        self.factors = list(factors)
        self.fixed = fixed
        self.subject = subject
        self.tied = tied or {}
        self._names = list(parameters)
        self._in_conditions: dict[tuple[str, ...], tuple[pd.DataFrame, dict[str, Linear]]] = {}
        self.parts = [(each, self._matrix(each.formula)) for each in parameters.values()]
        for factor in factors:
            for name in dict.fromkeys(effect.sd for effect in factor.effects):
                self.add_constant(name, Link())
            for pair in factor.pairs():
                self.add_constant(pair.parameter, CORRELATION)

    @property
    def frame(self) -> pd.DataFrame:
        """The trials."""
        return self.design.frame

    def _matrix(self, formula: Formula) -> matrix.Matrix:
        return matrix.build(formula, self._rows(formula), self.design.trials)

    def _rows(self, formula: Formula) -> pd.DataFrame:
        # Group effects are built on every option's row, and poly() must have one scale in both.
        is_by_row = self.factors or self.design.tells_options_apart(formula.variables)
        rows = self.design.by_row if is_by_row else self.design.by_trial
        return rows(formula.variables)

    def on(self, design: Design) -> Self:
        """For other trials, in which `theta` and each effect mean what they do here."""
        other = copy.copy(self)
        other.design = design
        other._in_conditions = {}
        other.factors = [
            factor.on(design.by_row(names([*factor.levels.by, *factor.variables])))
            for factor in self.factors
        ]
        other.parts = [(x, y.on(other._rows(y.formula), design.trials)) for x, y in self.parts]
        other.coefficients = self.coefficients.on([built for _, built in other.parts])
        return other

    def add_constant(self, name: str, link: Link) -> None:
        parameter = LinkedParameter(Formula(name, "1"), name, link, self.fixed.get(name))
        self.parts.append((parameter, matrix.build(parameter.formula, self.frame, 0)))

    @cached_property
    def coefficients(self) -> Coefficients:
        sds = {effect.sd for factor in self.factors for effect in factor.effects}
        for parameter, _ in self.parts[len(self._names) :]:
            link = parameter.link
            value = parameter.fixed
            vanishes = parameter.name in sds and not value
            if value is not None and not (link.floor < value < link.ceiling or vanishes):
                raise ModelError(f"{parameter.name} cannot be {value:g}.")
        return Coefficients(self.parts, self.fixed, self.tied)

    @property
    def blocks(self) -> dict[str, Block]:
        return dict(zip(self._names, self.coefficients, strict=False))

    @property
    def free_sds(self) -> list[str]:
        sds = (effect.sd for factor in self.factors for effect in factor.effects)
        return [name for name in sds if name not in (*self.fixed, *self.tied)]

    @property
    def predictors(self) -> tuple[str, ...]:
        """The columns that the formulas read, apart from those that only name a group."""
        return variables.predictors([parameter.formula for parameter, _ in self.parts])

    @property
    def trials(self) -> Float[np.ndarray, " rows"]:
        """How many each row stands for."""
        return np.ones(self.design.trials * self.design.options)

    def conditions(self, parameters: Sequence[str]) -> pd.DataFrame:
        """The cells to report, of every predictor that any of these parameters depends on."""
        formulas = [self.blocks[name].matrix.formula for name in parameters]
        used = names(name for formula in formulas for name in formula.variables)
        factors = frozenset().union(*(formula.factors for formula in formulas))
        return self._matrix(Formula("cells", "1", used, factors)).reported()[0]

    def in_conditions(self, parameters: tuple[str, ...]) -> tuple[pd.DataFrame, dict[str, Linear]]:
        """Their `conditions`, and each one's value in those. Every group of a fit asks for it."""
        if parameters not in self._in_conditions:
            conditions = self.conditions(parameters)
            blocks = {name: self.blocks[name] for name in parameters}
            values = {
                name: self.coefficients.linear(block, block.matrix.at(conditions))
                for name, block in blocks.items()
            }
            self._in_conditions[parameters] = conditions, values
        return self._in_conditions[parameters]

    def cells_of_rows(self, block: Block) -> Int[np.ndarray, " rows"]:
        """The cell of this block that each row of the design is in."""
        shape = self.design.trials, self.design.options
        return np.broadcast_to(block.matrix.index, shape).ravel()

    def per_row(
        self,
        theta: Float[np.ndarray, " theta"],
        effects: Effects,
        trials: Int[np.ndarray, " some"] | slice = _EVERY,
    ) -> dict[str, Float[np.ndarray, " rows"]]:
        """Each parameter on its link scale, on the rows of these trials."""

        def chosen(of_rows: np.ndarray) -> np.ndarray:
            return of_rows.reshape(-1, self.design.options)[trials].ravel()

        values = {}
        for name, block in self.blocks.items():
            cells = self.coefficients.linear(block, block.matrix.values).at(theta)
            values[name] = cells[block.matrix.index[trials]].repeat(
                self.design.options // block.matrix.index.shape[1]
            )
        for factor, of_factor in zip(self.factors, effects, strict=True):
            level = chosen(factor.levels.codes)
            for effect, by_level in zip(factor.effects, of_factor, strict=True):
                design = 1 if effect.values is None else chosen(effect.values)
                for name in values.keys() & effect.parameters:
                    values[name] += by_level[level] * design
        return values

    def at_draws(
        self,
        draws: Sequence[tuple[Float[np.ndarray, " theta"], Effects]],
        trials: Int[np.ndarray, " some"],
    ) -> dict[str, Float[np.ndarray, "draws some #options"]]:
        """Each parameter's natural value on these trials, at each draw of theta and the effects."""
        if not self.factors:
            return self.coefficients.per_trial(np.array([theta for theta, _ in draws]), trials)
        each = [self.per_row(theta, effects, trials) for theta, effects in draws]
        values = {}
        for name, block in self.blocks.items():
            linear = np.reshape([one[name] for one in each], (len(draws), len(trials), -1))
            values[name] = block.parameter.link.inverse(linear)
        return values

    def lay_out(self, rows: Int[np.ndarray, "*chunks options rows"]) -> list[Predictor]:
        """The parameters' designs on these rows, for compiled code."""
        trial, option = np.divmod(np.atleast_2d(rows), self.design.options)
        predictors = []
        for name, block in self.blocks.items():
            if self.design.tells_options_apart(block.matrix.formula.variables):
                cells = block.matrix.index[trial, option]
            else:
                cells = block.matrix.index[trial[..., :1, :], 0]
            predictors.append(lay_out(name, block, cells))
        return predictors

    def new_effects(
        self, theta: Float[np.ndarray, " theta"], generator: np.random.Generator
    ) -> Effects:
        """People and items drawn from the population."""
        effects = []
        for factor in self.factors:
            (sd,), (root,) = factor.covariance(self.coefficients, theta[None])
            noise = generator.normal(size=(len(sd), len(factor.levels)))
            effects.append(sd[:, None] * root @ noise)
        return effects

    def spreads(self, theta: Float[np.ndarray, "draws theta"]) -> dict[str, Float[Any, " draws"]]:
        """Each factor's free SDs, and then its correlations."""
        free = self.coefficients.reported(theta)
        values = {}
        for factor in self.factors:
            values |= {effect.sd: free[effect.sd] for effect in factor.effects if effect.sd in free}
            pairs = [pair for pair in factor.pairs() if pair.parameter in free]
            if pairs:
                root = factor.covariance(self.coefficients, theta)[1]
                values |= {p.name: (root[:, p.first] * root[:, p.second]).sum(1) for p in pairs}
        return values

    def start(
        self, values: Mapping[str, Any], sds: Mapping[str, float]
    ) -> Float[np.ndarray, " theta"]:
        """From each parameter's natural value, and a typical SD of the effects on it."""
        values = dict(values)
        for factor in self.factors:
            values |= {e.sd: sds[e.parameter] / e.unit for e in factor.effects}
            values |= {pair.parameter: 0.0 for pair in factor.pairs()}
        return self.coefficients.theta(values)

    def stated(self, given: Mapping[str, Any]) -> Float[np.ndarray, " theta"]:
        """From values as `jb.simulate` takes them. A correlation is 0 unless it is given."""
        pairs = (pair.parameter for factor in self.factors for pair in factor.pairs())
        unrelated = {name: 0.0 for name in pairs if name not in (*self.fixed, *self.tied)}
        given = for_every_sd(given, self.free_sds)
        values = cell_values(self.parts, unrelated | given, self.fixed, self.tied)
        return self.coefficients.from_cells(values)


def for_every_sd(given: Mapping[str, Any], sds: Sequence[str]) -> dict[str, Any]:
    """What is given for `sd` holds for each of `sds` that has nothing of its own."""
    if "sd" not in given or not sds:
        return dict(given)
    others = {name: value for name, value in given.items() if name != "sd"}
    return dict.fromkeys(sds, given["sd"]) | others


def group_factors(
    formulas: Sequence[Formula], frame: pd.DataFrame, people: Factor | None = None
) -> list[Factor]:
    """What the formulas' effects vary by."""
    subject = people.levels.by if people else ()
    # Of several columns that name a person, the id alone is taken to mean that person too.
    ids = id_column(frame, subject) if subject else None
    factors = {frozenset(subject): people} if people else {}
    for formula in formulas:
        for term in formula.groups:
            key = frozenset([*term.by, *subject] if ids in term.by else term.by)
            if key not in factors:
                columns = sorted(key, key=[*term.by, *subject].index)
                name = unused(":".join(term.by), [factor.name for factor in factors.values()])
                factors[key] = Factor(name, split(frame, columns))
            factors[key].add(term, frame)
    for factor in factors.values():
        factor.centre()
    return [factor for factor in factors.values() if factor.effects]
