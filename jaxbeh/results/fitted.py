"""A structure with its draws: parameters in each condition and for each person."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.arguments import names
from jaxbeh.core.draws import Draws, Varying, effect_name, varying
from jaxbeh.data.groups import Groups, split
from jaxbeh.design.effects import Factor
from jaxbeh.design.structure import Effects, Structure
from jaxbeh.results.labelled import Labelled

_MOST_VALUES = 12  # A numeric predictor with more is averaged over, in the table of people.
_AT_ONCE = 2**18


class Watch:
    """Turns a sampler's sites into named quantities, and keeps the latest `effects`."""

    def __init__(self, structure: Structure, population: Callable[..., Mapping[str, Any]]) -> None:
        self._structure, self._population = structure, population
        self.effects: dict[str, Varying] = {}

    def __call__(self, values: Mapping[str, np.ndarray]) -> tuple[dict[str, Any], dict[str, Any]]:
        (*shape, size), structure = values["theta"].shape, self._structure
        rows = self._population(structure, values["theta"].reshape(-1, size))
        layers = [values[f"effects {i}"] for i in range(len(structure.factors))]
        self.effects = varying(structure, layers)
        population = {name: x.reshape(shape) for name, x in rows.items()}
        return population, {name: x.values for name, x in self.effects.items()}


class Fitted:
    """One group's study with its draws. Arrays of draws have them on their last axis."""

    def __init__(self, study: Structure, draws: Draws) -> None:
        self.study: Any = study
        self.draws = draws

    @cached_property
    def theta(self) -> Float[np.ndarray, "draws theta"]:
        return self.study.coefficients.from_reported(self.draws.population)

    @property
    def estimate(self) -> Float[np.ndarray, " theta"]:
        return self.theta.mean(0) if self.draws.statistics else self.theta[0]

    def pick(self, generator: np.random.Generator, size: int) -> Int[np.ndarray, " size"]:
        """Draws to simulate from: the posterior's at random, or else the estimate."""
        return generator.integers(len(self.theta) if self.draws.statistics else 1, size=size)

    def effects(
        self, factor: Factor, chosen: Any = np.s_[:]
    ) -> Float[np.ndarray, "draws q levels"]:
        """At the `chosen` draws."""
        own = (self.draws.effects[effect_name(factor, e)].values for e in factor.effects)
        return np.stack([x.reshape(len(self.theta), -1)[chosen] for x in own], axis=1)

    def at(self, draw: int | None) -> tuple[Float[np.ndarray, " theta"], Effects]:
        """One draw's `theta` and effects, or the estimate's."""
        chosen = np.s_[: None if self.draws.statistics else 1] if draw is None else [draw]
        effects = [self.effects(f, chosen).mean(0, dtype=float) for f in self.study.factors]
        return self.theta[chosen].mean(0), effects

    def laid_out(
        self, chosen: Any, sizes: Sequence[int]
    ) -> tuple[Float[np.ndarray, "draws q padded"], ...]:
        """The effects as compiled code has them, with this many levels in each layer."""
        layers = []
        for factor, size in zip(self.study.factors, sizes, strict=True):
            values = self.effects(factor, chosen) * np.array([[e.unit] for e in factor.effects])
            layers.append(np.pad(values, ((0, 0), (0, 0), (0, size - values.shape[2]))))
        return tuple(layers)

    def scales(self) -> dict[str, str]:
        """Those of the summary's rows."""
        scales = {name: block.scale for block in self.study.coefficients for name in block.names}
        shown = (name for name in self.draws.population if not name.startswith("partial_"))
        return {name: scales.get(name, "natural") for name in shown}

    def jointly(
        self, parameters: Sequence[str]
    ) -> tuple[pd.DataFrame, dict[str, Float[np.ndarray, "cells draws"]]]:
        """Parameters in every condition that any of them depends on."""
        study, values = self.study, {}
        blocks = {name: study.blocks[name] for name in parameters}
        cells = study.conditions(parameters)
        for name, block in blocks.items():
            linear = study.coefficients.linear(block, block.matrix.at(cells))
            values[name] = block.parameter.link.inverse(linear.at(self.theta).T)
        return cells, values

    def limits(self, cells: pd.DataFrame, values: Float[np.ndarray, "cells draws"]) -> Labelled:
        limits = pd.DataFrame(self.draws.intervals(values), columns=["estimate", "lower", "upper"])
        return Labelled.of(limits, conditions=cells)

    def few(self, predictors: Sequence[str]) -> list[str]:
        """Those whose values are few enough to list for each person."""
        frame = self.study.frame
        return [
            name
            for name in predictors
            if not pd.api.types.is_numeric_dtype(frame[name])
            or frame[name].nunique() <= _MOST_VALUES
        ]

    def units(self, conditions: Sequence[str]) -> Groups:
        """Each person in each of their conditions."""
        return split(self.study.frame, names([*self.study.subject, *conditions]))

    def personal(
        self, units: Groups, parameters: Sequence[str], pieces: Sequence[Any] = ()
    ) -> Iterator[dict[str, Float[np.ndarray, "units draws"]]]:
        """Parameters at each unit's mean design, for these `pieces` of the units or for all.

        Other factors, such as items, are at their medians.
        """
        study, people, codes = self.study, self.study.factors[0], units.codes
        trials = study.trials

        def mean(values: Any) -> Float[np.ndarray, " units"]:
            return np.bincount(codes, trials * values) / np.bincount(codes, trials)

        blocks = {name: study.blocks[name] for name in parameters}
        designs = {
            name: np.column_stack([mean(x[b.matrix.index[:, 0]]) for x in b.matrix.values.T])
            for name, b in blocks.items()
        }
        effects = [effect for effect in people.effects if effect.parameter in blocks]
        loads = [mean(1 if e.values is None else e.values) for e in effects]
        person = people.levels.codes[units.first]
        step = max(1, _AT_ONCE // len(self.theta))
        for some in pieces or (slice(i, i + step) for i in range(0, len(units), step)):
            linear = {
                name: study.coefficients.linear(block, designs[name][some]).at(self.theta).T
                for name, block in blocks.items()
            }
            for effect, load in zip(effects, loads, strict=True):
                own = self.draws.effects[effect_name(people, effect)].values
                own = own.reshape(len(self.theta), -1)[:, person[some]].T
                linear[effect.parameter] += load[some, None] * own
            yield {
                name: np.ascontiguousarray(blocks[name].parameter.link.inverse(x), np.float32)
                for name, x in linear.items()
            }
