"""Draws of a fit's quantities, and their summaries."""

from collections.abc import Mapping, Sequence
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
    """

    population: Mapping[str, Float[np.ndarray, "chains draws"]] = field(default_factory=dict)
    effects: Mapping[str, Varying] = field(default_factory=dict)
    statistics: Mapping[str, np.ndarray] = field(default_factory=dict)

    def intervals(self, values: Float[np.ndarray, "*n draws"]) -> Float[np.ndarray, "*n 3"]:
        """The estimate and the central 95% limits of quantities computed from these draws."""
        estimate = values.mean(-1, dtype=float) if self.statistics else values[..., 0]
        lower, upper = _central_limits(values)
        if not self.statistics:  # A maximum can lie in the tail of the draws about it.
            lower = np.minimum(lower, estimate)
            upper = np.maximum(upper, estimate)
        return np.stack([estimate, lower, upper], axis=-1)

    def summary(
        self, scales: Mapping[str, str], mixing: Mapping[str, Mixing] | None = None
    ) -> pd.DataFrame:
        """A row for each name in `scales`."""
        values = np.array([self.population[name].ravel() for name in scales])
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
