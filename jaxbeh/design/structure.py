"""A model's parameters and group effects on one design, before any responses."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.arguments import names
from jaxbeh.columns import unused
from jaxbeh.data.groups import split
from jaxbeh.design import matrix
from jaxbeh.design.coefficients import Block, Coefficients, Parameter, null_space
from jaxbeh.design.effects import Factor
from jaxbeh.design.formula import Formula, GroupTerm
from jaxbeh.design.links import CORRELATION, Link
from jaxbeh.design.predictors import Predictor
from jaxbeh.design.values import cell_values
from jaxbeh.errors import ModelError

Effects = Sequence[Float[np.ndarray, "q levels"]]  # One array for each factor.
_PERSON = re.compile(r"^(sub|part|person|observer|animal|pp?n?$|p?id$|s$)", re.IGNORECASE)


class Structure:
    """The `parameters` come first in `coefficients`, and then the factors' SDs and correlations.

    They go by the names that effects use. If there is a `subject`, its people are factor 0.
    """

    def __init__(
        self,
        parameters: Mapping[str, Parameter],
        factors: Sequence[Factor],
        frame: pd.DataFrame,
        fixed: Mapping[str, float],
        subject: Sequence[str] = (),
    ) -> None:
        self.frame, self.factors, self.fixed, self.subject = frame, list(factors), fixed, subject
        self._names = list(parameters)
        self.parts = [(p, matrix.build(p.formula, frame, len(frame))) for p in parameters.values()]
        for factor in factors:
            for name in dict.fromkeys(effect.sd for effect in factor.effects):
                self.add_constant(name, Link())
            for pair in factor.pairs():
                self.add_constant(pair.parameter, CORRELATION)

    def add_constant(self, name: str, link: Link) -> None:
        parameter = Parameter(Formula(name, "1"), name, link, self.fixed.get(name))
        self.parts.append((parameter, matrix.build(parameter.formula, self.frame, 0)))

    @cached_property
    def coefficients(self) -> Coefficients:
        sds = {effect.sd for factor in self.factors for effect in factor.effects}
        for parameter, _ in self.parts[len(self._names) :]:
            link, value = parameter.link, parameter.fixed
            vanishes = parameter.name in sds and not value
            if value is not None and not (link.floor < value < link.ceiling or vanishes):
                raise ModelError(f"{parameter.name} cannot be {value:g}.")
        return Coefficients(self.parts, self.fixed)

    @property
    def blocks(self) -> dict[str, Block]:
        return dict(zip(self._names, self.coefficients, strict=False))

    @property
    def predictors(self) -> tuple[str, ...]:
        """The columns that the formulas read, apart from those that only name a group."""
        return predictors([parameter.formula for parameter, _ in self.parts])

    @property
    def trials(self) -> Float[np.ndarray, " rows"]:
        """How many each row stands for."""
        return np.ones(len(self.frame))

    def conditions(self, parameters: Sequence[str]) -> pd.DataFrame:
        """The cells to report, of every predictor that any of these parameters depends on."""
        formulas = [self.blocks[name].matrix.formula for name in parameters]
        variables = names(name for formula in formulas for name in formula.variables)
        factors = frozenset().union(*(formula.factors for formula in formulas))
        joint = Formula("cells", "1", variables, factors)
        return matrix.build(joint, self.frame, len(self.frame)).reported()[0]

    def per_row(
        self, theta: Float[np.ndarray, " theta"], effects: Effects
    ) -> dict[str, Float[np.ndarray, " rows"]]:
        """Each parameter on its link scale."""
        values = {}
        for name, block in self.blocks.items():
            cells = self.coefficients.linear(block, block.matrix.values).at(theta)
            values[name] = cells[block.matrix.index[:, 0]]
        for factor, own in zip(self.factors, effects, strict=True):
            for effect, x in zip(factor.effects, own, strict=True):
                if effect.parameter in values:
                    design = 1 if effect.values is None else effect.values
                    values[effect.parameter] += x[factor.levels.codes] * design
        return values

    def lay_out(self, rows: Int[np.ndarray, "*width rows"]) -> list[Predictor]:
        """The parameters' designs on these rows, for compiled code."""
        laid = []
        for block in self.blocks.values():
            cells = block.matrix.index[np.atleast_2d(rows), 0] if not block.is_constant else [[0]]
            free, held = (block.matrix.values @ x for x in (block.basis, block.held))
            free = np.ascontiguousarray(free.T[:, cells])
            laid.append(Predictor(free, held[np.asarray(cells)], None))  # pyright: ignore
        return laid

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
        free, values = self.coefficients.reported(theta), {}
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
        unrelated = {name: 0.0 for name in pairs if name not in self.fixed}
        values = cell_values(self.parts, unrelated | dict(given), self.fixed)
        pivots = {name: values[name][b.pivots] for name, b in self.coefficients.blocks.items()}
        # An SD of 0 is minus infinity on its link scale, which no sum could hold.
        return self.coefficients.theta_from_pivots(pivots).clip(-700)


def predictors(formulas: Sequence[Formula]) -> tuple[str, ...]:
    """The columns that the formulas read, apart from those that only name a group."""
    return names(name for f in formulas for part in f.parts for name in part.variables)


def groupings(formulas: Sequence[Formula], subject: Sequence[str]) -> tuple[str, ...]:
    """The columns that name people, items and so on."""
    return names([*subject, *(name for f in formulas for term in f.groups for name in term.by)])


def people(formulas: Sequence[Formula], never: Collection[str] = ()) -> tuple[str, ...]:
    """The groups that are named like people, or else that have most terms."""
    terms = [term.by for f in formulas for term in f.groups if set(term.by).isdisjoint(never)]
    return max(terms, key=lambda by: (bool(_PERSON.search(by[-1])), terms.count(by)), default=())


def group_factors(
    formulas: Sequence[Formula],
    frame: pd.DataFrame,
    people: Factor | None = None,
    personal: Collection[str] = (),
) -> list[Factor]:
    """What the formulas' effects vary by. The `personal` parameters always vary by person."""
    subject = people.levels.by if people else ()
    # Of several columns that name a person, the id alone is taken to mean that person too.
    finest = max(subject, key=lambda name: frame[name].nunique(), default=None)
    factors = {frozenset(subject): people} if people else {}
    for formula in formulas:
        own = []
        for term in formula.groups:
            key = frozenset([*term.by, *subject] if finest in term.by else term.by)
            if key not in factors:
                columns = sorted(key, key=[*term.by, *subject].index)
                name = unused(":".join(term.by), [factor.name for factor in factors.values()])
                factors[key] = Factor(name, split(frame, columns))
            own.append((factors[key], term))
        given = [term for factor, term in own if factor is people]
        if people and formula.parameter in personal and not _span_a_constant(given, frame):
            people.add(GroupTerm(Formula(formula.parameter, "1"), subject, True), frame)
        for factor, term in own:
            factor.add(term, frame)
    for factor in factors.values():
        factor.centre()
    return [factor for factor in factors.values() if factor.effects]


def _span_a_constant(terms: Sequence[GroupTerm], frame: pd.DataFrame) -> bool:
    built = [matrix.build(term.effects, frame, len(frame)) for term in terms]
    columns = np.hstack([np.ones((len(frame), 1)), *(m.values[m.index[:, 0]] for m in built)])
    return bool(np.abs(null_space(columns / np.abs(columns).max(0).clip(1e-300))[0]).sum() > 1e-6)
