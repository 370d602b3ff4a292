"""A model with group effects bound to one study's trials, and what it reports at each draw."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.core.compiled.hierarchy import Hierarchy
from jaxbeh.data.groups import split
from jaxbeh.design import stated, structure
from jaxbeh.design.coefficients import Parameter
from jaxbeh.design.distributions import Stated
from jaxbeh.design.effects import Factor
from jaxbeh.design.sampled_priors import SampledPriors
from jaxbeh.design.shorthand import by_person
from jaxbeh.errors import DataError
from jaxbeh.results import fitted
from jaxbeh.results.labelled import Labelled, stack_cells

_KNEE = 0.3  # Of an SD's prior scale. Nearer 0, a logarithm would give a long tail.


class Structure(structure.Structure):
    """Factor 0 is taken to be people. With a `subject`, the `varied` parameters vary by person."""

    def __init__(
        self, model: Any, declared: Sequence[Parameter], frame: pd.DataFrame, varied: Sequence[str]
    ) -> None:
        self.model = model
        parameters = {parameter.name: parameter for parameter in declared}
        formulas, people = [parameter.formula for parameter in declared], None
        if model.subject:
            free = [name for name in varied if name not in model.fixed]
            formulas = by_person(formulas, free, frame, model.subject, model.correlate)
            people = Factor(":".join(model.subject), split(frame, model.subject))
        factors = structure.group_factors(formulas, frame, people)
        if not people:
            factors.sort(key=lambda factor: factor.name != ":".join(model.people))
        sds = [effect.sd for factor in factors for effect in factor.effects]
        self.given = _for_every_sd(model.priors, [x for x in sds if x not in model.fixed])
        super().__init__(parameters, factors, frame, model.fixed, factors[0].levels.by)

    def natural(
        self, theta: Float[np.ndarray, " theta"], effects: structure.Effects
    ) -> dict[str, Float[np.ndarray, " rows"]]:
        """Each parameter in its natural units."""
        linear = self.per_row(theta, effects)
        return {name: self.blocks[name].parameter.link.inverse(x) for name, x in linear.items()}

    def stated(self, given: Any) -> Float[np.ndarray, " theta"]:
        sds = [e.sd for factor in self.factors for e in factor.effects if e.sd not in self.fixed]
        return super().stated(_for_every_sd(given, sds))


def _for_every_sd(given: Any, sds: Sequence[str]) -> dict[str, Any]:
    """What is given for `sd` holds for each of `sds` that has nothing of its own."""
    others = {name: value for name, value in given.items() if name != "sd"}
    return (dict.fromkeys(sds, given["sd"]) if "sd" in given else {}) | others


class Study(Structure, abc.ABC):
    sd_scales: Mapping[str, float]  # Typical SDs between people, on each parameter's link scale.

    @abc.abstractmethod
    def hierarchy(self) -> Hierarchy: ...

    @abc.abstractmethod
    def first_guess(self) -> tuple[Float[np.ndarray, " theta"], Float[np.ndarray, "people q"]]:
        """`theta`, and people's effects, at which the data are possible."""

    @abc.abstractmethod
    def default_priors(self) -> dict[str, Any]:
        """For each parameter's natural value."""

    @abc.abstractmethod
    def scores(
        self, theta: Float[np.ndarray, "draws theta"], effects: Any
    ) -> Iterator[tuple[Int[np.ndarray, " some"], Float[np.ndarray, "sources some draws"]]]:
        """Piece by piece: some trials' log probabilities under the model, and as any strays."""

    @property
    def straight(self) -> tuple[int, int] | None:
        """See `hierarchical_nuts.from_laplace`."""
        return None

    def require_several(self) -> None:
        for factor in self.factors:
            if len(factor.levels) < 2:
                raise DataError(
                    f"The data have only one {factor.name}, and a group effect needs at least two. "
                    "Take that effect out, or do not fit `by` it."
                )

    @cached_property
    def defaults(self) -> dict[str, Stated]:
        means = {name: stated.stated(prior) for name, prior in self.default_priors().items()}
        return means | stated.spread_priors(self.factors, self.sd_scales)

    @cached_property
    def priors(self) -> SampledPriors:
        given, defaults = dict(self.given), {n: x.distribution for n, x in self.defaults.items()}
        for name, block in self.blocks.items():
            if name in given and not block.is_constant:
                defaults[name] = given.pop(name)
        effects = (effect for factor in self.factors for effect in factor.effects)
        knees = {e.sd: _KNEE * self.sd_scales[e.parameter] / e.unit for e in effects}
        return SampledPriors.bind(self.coefficients, given, defaults, knees)


def population(study: Study, theta: Float[np.ndarray, "draws theta"]) -> dict[str, np.ndarray]:
    """The rows of the summary in order, with the partial correlations among them."""
    free = study.coefficients.reported(theta)
    own = (block.names[i] for block in study.blocks.values() for i in block.free)
    return {name: free[name] for name in own} | study.spreads(theta) | free


class Fitted(fitted.Fitted):
    study: Study

    def cells(self) -> Labelled:
        parts = {}
        for name in self.study.blocks:
            cells, values = self.jointly([name])
            parts[name] = self.limits(cells, values[name])
        return stack_cells(parts)

    def subjects(self) -> Labelled:
        """Each parameter that varies by person, in each of their conditions."""
        study, parts = self.study, {}
        for name in dict.fromkeys(effect.parameter for effect in study.factors[0].effects):
            units = self.units(
                self.few(structure.predictors([study.blocks[name].parameter.formula]))
            )
            limits = np.vstack(
                [self.draws.intervals(x[name]) for x in self.personal(units, [name])]
            )
            parts[name] = Labelled.of(
                pd.DataFrame(limits, columns=["estimate", "lower", "upper"]),
                keys=units.keys[list(study.subject)],
                conditions=units.keys.drop(columns=list(study.subject)),
            )
        rows = stack_cells(parts)
        return rows.rows(np.argsort(split(rows.keys, study.subject).codes, kind="stable"))

    def scores(
        self, chosen: Any
    ) -> Iterator[tuple[Int[np.ndarray, " some"], Float[np.ndarray, "sources some draws"]]]:
        """`Study.scores` at the `chosen` draws."""
        effects = self.laid_out(chosen, [len(factor.levels) for factor in self.study.factors])
        return self.study.scores(self.theta[chosen], effects)
