"""A mixture's formulas on one design, and bound to its times."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int

from jaxbeh.arguments import names
from jaxbeh.core.compiled.hierarchy import Effects, Hierarchy
from jaxbeh.core.compiled.packing import in_rows, round_up
from jaxbeh.core.compiled.quadratic import expand
from jaxbeh.data.groups import split
from jaxbeh.design import structure
from jaxbeh.design.effects import Factor
from jaxbeh.design.links import Link
from jaxbeh.design.predictors import Predictor, linear_values
from jaxbeh.design.rows import Design
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.likelihood import apportion, log_term
from jaxbeh.mixture.model import Mixture, kind
from jaxbeh.mixture.samples import Sample
from jaxbeh.numerics.logarithm import log


class Study(structure.Structure):
    """If `personal`, the people in `subject` have their own weights and means.

    An SD that is one constant has its link's floor at `least_sd`, so that a search can reach it.
    """

    def __init__(
        self, model: Mixture, frame: pd.DataFrame, *, personal: bool, least_sd: float = 0.0
    ) -> None:
        self.model, parameters = model, {p.name: p for p in model.parameters}
        for name, own in parameters.items():
            if kind(name) == "sd" and own.fixed is None and not own.formula.variables:
                parameters[name] = replace(own, link=Link(floor=least_sd))
        people = Factor(":".join(model.subject), split(frame, model.subject))
        varied = [x for x in model.names if kind(x) != "sd" and x not in model.fixed]
        factors = structure.group_factors(
            [parameter.formula for parameter in parameters.values()],
            frame,
            people if model.subject else None,
            varied if personal and len(people.levels) > 1 else (),
        )
        subject = factors[0].levels.by if factors else ()
        super().__init__(parameters, factors, Design(frame), model.fixed, subject)
        # Trials whose parameters are the same.
        self.units = split(
            frame, names([*model.predictors, *(x for f in factors for x in f.levels.by)])
        )

    def components(
        self, theta: Float[np.ndarray, " theta"], effects: structure.Effects
    ) -> Components:
        """Those of each of the `units`."""
        first, linear = (
            self.units.first,
            self.per_row(theta, effects),
        )
        natural = {n: b.parameter.link.inverse(linear[n][first]) for n, b in self.blocks.items()}
        return Components.from_parameters(self.model, natural).ordered()

    def near(
        self, peaks: Components, sample: Sample, sds: Mapping[str, float] | None = None
    ) -> Float[np.ndarray, "peaks theta"]:
        """Starts at EM's `peaks`, though clear of any bound. `sds` are those of the effects."""
        weights = peaks.weights + 1e-4
        clear = Components(
            weights / weights.sum(0),
            peaks.means,
            np.maximum(peaks.sds, 1.2 * sample.least_sd),
            peaks.share.clip(1e-6),
        )
        each = (clear.take(i).parameters(self.model) for i in range(len(peaks.share)))
        return np.array([self.start(values, sds or {}) for values in each])

    def variables(self, quantity: str) -> Sequence[str]:
        """The predictors that one of `outcome.reported` depends on."""
        name = quantity.replace("median", "mean")
        sources = [name] if name in self.blocks else self.model.names
        sources = [x for x in sources if kind(x) == "weight" or kind(name) != "weight"]
        return names(v for x in sources for v in self.blocks[x].matrix.formula.variables)

    def hierarchy(self, sample: Sample, trials: Int[np.ndarray, "rows length"]) -> Hierarchy:
        """Each row has some trials of one unit, and -1 in its spare places."""
        rows = trials[:, 0].clip(0)
        layers = tuple(f.lay_out(self.coefficients, rows, len(f.levels)) for f in self.factors)
        x = sample.x[trials.T]
        sds = [b.parameter for name, b in self.blocks.items() if kind(name) == "sd"]
        times = _Times(
            x,
            (trials.T >= 0).astype(float),
            None if self.model.contaminant == 0 else sample.stray_log_prob(x),
            self.lay_out(rows),
            np.array([own.link.floor for own in sds]),
            np.array([sample.least_sd * (own.fixed is None) for own in sds]),
        )
        return Hierarchy(_Score(tuple(self.blocks)), expand, times, layers)

    def in_rows(self) -> Int[np.ndarray, "rows length"]:
        """The trials in rows, each of which has its parameters worked out once."""
        sizes = self.units.sizes
        length = min((1, 4, 8, 16, 32), key=lambda n: (-(-sizes // n) * (n + 3)).sum())
        rows = in_rows(self.units, length)
        spare = round_up(len(rows), least=16) - len(rows)
        return np.pad(rows, ((0, spare), (0, 0)), constant_values=-1)


class _Times(NamedTuple):
    x: Float[Any, "length rows"]
    real: Float[Any, "length rows"]
    stray: Float[Any, "length rows"] | None
    predictors: list[Predictor]
    floors: Float[Any, " components"]  # Of the SDs' links.
    least_sds: Float[Any, " components"]


class _Score(NamedTuple):
    """A hierarchy's `log_prob`. Equal names make equal functions, which share a program."""

    names: tuple[str, ...]

    def __call__(
        self, hierarchy: Hierarchy, theta: Float[Array, " theta"], effects: Effects
    ) -> Float[Array, " rows"]:
        data, k = hierarchy.data, len(hierarchy.data.floors)
        common = (x[0] for x in linear_values(theta, data.predictors).values())
        values = dict(zip(self.names, common, strict=True))
        for layer, own in zip(hierarchy.layers, effects, strict=True):
            values = layer.add(values, own)
        *each, share = values.values()
        weights, left = [], jax.nn.sigmoid(-share)
        for linear in each[: k - 1]:
            weights, left = (
                [*weights, left * jax.nn.sigmoid(linear)],
                left * jax.nn.sigmoid(-linear),
            )
        sds = [
            jnp.maximum(data.floors[i] + jnp.exp(x), data.least_sds[i])
            for i, x in enumerate(each[-k:])
        ]
        terms = [
            log_term(data.x, *p) for p in zip([*weights, left], each[k - 1 : -k], sds, strict=True)
        ]
        strays = [] if data.stray is None else [data.stray + log(jax.nn.sigmoid(share))]
        return (apportion(*terms, *strays)[0] * data.real).sum(0)
