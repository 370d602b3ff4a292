"""Draws of a fit's quantities, and their summaries."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.data.groups import group_labels
from jaxbeh.design.effects import Effect, Factor
from jaxbeh.design.structure import Structure

Z = 1.96
_LIMITS = np.array([0.025, 0.975])


class Mixing(NamedTuple):
    """Convergence diagnostics: R-hat, and the bulk and tail effective sample sizes."""

    r_hat: Float[np.ndarray, " n"]
    bulk: Float[np.ndarray, " n"]
    tail: Float[np.ndarray, " n"]


class Varying(NamedTuple):
    """Draws of something that has a value for each person or item."""

    factor: str
    labels: list[str]
    values: Float[np.ndarray, "chains draws levels"]


@dataclass(frozen=True)
class Draws:
    """One group's draws, which are empty if it was not fitted.

    With no `statistics` of a sampler, they only show an estimate's uncertainty, and the first of
    them is the estimate.

    `scatter` has uncorrelated combinations of the population's coefficients. The SD of each is the
    standard error that the people's own scatter gives it, over the one that the model gives it.
    """

    population: Mapping[str, Float[np.ndarray, "chains draws"]] = field(default_factory=dict)
    effects: Mapping[str, Varying] = field(default_factory=dict)
    statistics: Mapping[str, np.ndarray] = field(default_factory=dict)
    scatter: Mapping[str, Float[np.ndarray, "chains draws"]] = field(default_factory=dict)

    def _estimate(self, values: Float[np.ndarray, "*n draws"]) -> Float[np.ndarray, "*n"]:
        return values.mean(-1, dtype=float) if self.statistics else values[..., 0]

    def widening(self, values: Float[np.ndarray, "*n draws"]) -> Float[np.ndarray, "*n"]:
        """How many times as wide the people's scatter makes each interval. It is at least 1."""
        if not self.scatter:
            return np.ones(values.shape[:-1])
        axes = np.array([x.ravel() for x in self.scatter.values()])
        ratios = axes.std(1)
        centred = values - values.mean(-1, keepdims=True)
        along_axes = centred @ axes.T / (ratios * axes.shape[1])
        excess = along_axes**2 @ (ratios**2 - 1)
        variance = centred.var(-1)
        return np.sqrt(1 + excess.clip(0) / np.where(variance > 0, variance, 1))

    def widened(self, values: Float[np.ndarray, "*n draws"]) -> Float[np.ndarray, "*n draws"]:
        """Draws of differences, spread about their estimates by their `widening`."""
        if not self.scatter:
            return values
        estimate = self._estimate(values)[..., None]
        return estimate + (values - estimate) * self.widening(values)[..., None]

    def intervals(self, values: Float[np.ndarray, "*n draws"]) -> Float[np.ndarray, "*n 3"]:
        """The estimate and the central 95% limits of quantities computed from these draws."""
        estimate = self._estimate(values)
        lower, upper = _central_limits(values)
        if not self.statistics:  # A maximum can lie in the tail of the draws about it.
            lower = np.minimum(lower, estimate)
            upper = np.maximum(upper, estimate)
        return np.stack([estimate, lower, upper], axis=-1)

    def summary(
        self,
        scales: Mapping[str, str],
        mixing: Mapping[str, Mixing] | None = None,
        widened: Collection[str] = (),
    ) -> pd.DataFrame:
        """A row for each name in `scales`."""
        values = np.array([self.population[name].ravel() for name in scales])
        is_widened = [name in widened for name in scales]
        values[is_widened] = self.widened(values[is_widened])
        estimate, lower, upper = self.intervals(values).T
        # A few wild resamples would swamp an SD.
        se = values.std(1, ddof=1) if self.statistics else standard_error(lower, upper)
        columns: dict[str, Any] = {"estimate": estimate, "se": se, "lower": lower, "upper": upper}
        if mixing:
            columns["ess"] = [mixing[name].bulk for name in scales]
            columns["r_hat"] = [mixing[name].r_hat for name in scales]
        return pd.DataFrame({"parameter": list(scales), "scale": list(scales.values()), **columns})


def _central_limits(values: Float[np.ndarray, "*n draws"]) -> Float[np.ndarray, "2 *n"]:
    """As np.quantile, which is several times slower than a sort."""
    ordered = np.sort(values)
    ranks = _LIMITS * (values.shape[-1] - 1)
    below = ordered[..., ranks.astype(int)]
    above = ordered[..., ranks.astype(int) + 1]
    return np.moveaxis(below + (above - below) * (ranks % 1), -1, 0)


def standard_error(lower: Any, upper: Any) -> Any:
    """That of a normal distribution with these limits."""
    return (upper - lower) / (2 * Z)


def effect_name(factor: Factor, effect: Effect) -> str:
    return f"{effect.name}|{factor.name}"


def varying(
    structure: Structure, layers: Sequence[Float[np.ndarray, "chains draws q padded"]]
) -> dict[str, Varying]:
    """Each effect in its own units, as a departure from the population's value."""
    effects = {}
    for factor, values in zip(structure.factors, layers, strict=True):
        labels = group_labels(factor.levels.keys)
        for i, effect in enumerate(factor.effects):
            departures = values[:, :, i, : len(labels)].astype(np.float32) / np.float32(effect.unit)
            effects[effect_name(factor, effect)] = Varying(factor.name, labels, departures)
    return effects
