"""What every engine returns, and the interval of any function of the parameters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxbeh.core.draws import Draws, Mixing, effect_name
from jaxbeh.core.problem import Problem, Scored
from jaxbeh.design.effects import Factor
from jaxbeh.design.structure import Effects


class Intervals(NamedTuple):
    """95% profile-likelihood intervals, on the link scale."""

    estimate: Float[np.ndarray, " n"]
    se: Float[np.ndarray, " n"]  # From the curvature; infinite at a bound.
    lower: Float[np.ndarray, " n"]
    upper: Float[np.ndarray, " n"]
    bound: Int[np.ndarray, " n"]  # -1 or 1 where the estimate is at that end of its range.
    located: Bool[np.ndarray, " n"]  # False where the search for a limit did not settle.

    def opened(self, low: Bool[np.ndarray, " n"], high: Bool[np.ndarray, " n"]) -> "Intervals":
        """With these estimates at the ends of their ranges."""
        return self._replace(
            se=np.where(low | high, np.inf, self.se),
            lower=np.where(low, -np.inf, self.lower),
            upper=np.where(high, np.inf, self.upper),
            bound=np.select([low, high], [-1, 1], self.bound),
        )


@dataclass(frozen=True, eq=False)
class Estimate:
    """What a method makes of one `by` group. With neither draws nor peaks, it was not fitted.

    A fit that is loaded rebuilds only the fields up to `peaks`. The rest are in its tables.
    """

    problem: Problem
    group: int = 0  # Among the problem's.
    converged: bool = False
    draws: Draws = field(default_factory=Draws)
    peaks: Float[np.ndarray, "peaks theta"] | None = None  # The maximum, and then its rivals.
    limits: Intervals | None = None  # For the `rows` of `design.reported.Reported`.
    mixing: Mapping[str, Mixing] | None = None
    log_likelihood: float = np.nan  # At the estimate.
    p_contaminant: Float[np.ndarray, " trials"] | None = None
    notes: Sequence[str] = ()  # `notes.WHERE` stands in them for the group.
    error: ValueError | None = None  # Why nothing was fitted, if the group raised one.

    @property
    def rows(self) -> Int[np.ndarray, " trials"]:
        """The group's trials, among the whole fit's."""
        return self.problem.rows[self.problem.members[self.group]]

    @property
    def has_draws(self) -> bool:
        return bool(self.draws.population)

    @property
    def is_sampled(self) -> bool:
        """Whether the draws are a posterior's. Otherwise the first of them is the estimate."""
        return bool(self.draws.statistics)

    @property
    def is_fitted(self) -> bool:
        return self.has_draws or self.peaks is not None

    @cached_property
    def theta(self) -> Float[np.ndarray, "draws theta"]:
        """The draws, or else the maximum as the only one."""
        if self.has_draws or self.peaks is None:
            return self.problem.coefficients.from_reported(self.draws.population)
        return self.peaks[:1]

    @property
    def point(self) -> Float[np.ndarray, " theta"]:
        return self.theta.mean(0) if self.is_sampled else self.theta[0]

    def effects(
        self, factor: Factor, chosen: Any = np.s_[:]
    ) -> Float[np.ndarray, "draws q levels"]:
        """In their own units, at the `chosen` draws."""
        each = (self.draws.effects[effect_name(factor, x)].values for x in factor.effects)
        return np.stack([x.reshape(len(self.theta), -1)[chosen] for x in each], axis=1)

    def effects_of(
        self,
        factor: Factor,
        levels: Int[np.ndarray, " some"],
        generator: np.random.Generator,
        chosen: Any = np.s_[:],
    ) -> Float[np.ndarray, "draws q some"]:
        """Those of some `levels`. Each -1 is a new one, which is drawn from the population."""
        effects = self.effects(factor, chosen)[..., levels]
        is_new = levels < 0
        if is_new.any():
            sd, root = factor.covariance(self.problem.coefficients, self.theta[chosen])
            noise = generator.normal(size=(*sd.shape, is_new.sum()))
            if not self.is_sampled:
                noise[np.arange(len(self.theta))[chosen] == 0] = 0
            effects[..., is_new] = sd[..., None] * root @ noise
        return effects

    def at(self, draw: int | None = None) -> tuple[Float[np.ndarray, " theta"], Effects]:
        """One draw's `theta` and effects, or else the estimate's."""
        of_estimate = np.s_[:] if self.is_sampled else np.s_[:1]
        chosen = of_estimate if draw is None else [draw]
        factors = self.problem.structure.factors
        effects = [self.effects(factor, chosen).mean(0, dtype=float) for factor in factors]
        return self.theta[chosen].mean(0), effects

    def laid_out(self, chosen: Any) -> tuple[Float[np.ndarray, "draws q padded"], ...]:
        """The effects at the `chosen` draws, as compiled code has them."""
        layers = []
        for i, factor in enumerate(self.problem.structure.factors):
            values = self.effects(factor, chosen) * np.array([[x.unit] for x in factor.effects])
            spare = self.problem.hierarchy.layers[i].levels - values.shape[2]
            layers.append(np.pad(values, ((0, 0), (0, 0), (0, spare))))
        return tuple(layers)

    def scores(self, chosen: Any) -> Iterator[Scored]:
        """`Problem.scores` at the `chosen` draws."""
        return self.problem.scores(self.group, self.theta[chosen], self.laid_out(chosen))

    def cells(self, quantity: str) -> tuple[pd.DataFrame, Float[np.ndarray, "cells draws"]]:
        """The conditions of a parameter or a derived measure, and its draws in each of them."""
        if quantity in self.problem.derived:
            parameters, function, rows = self.problem.derived[quantity]
            conditions, values = self.jointly(parameters)
            of_rows = (self.draws.population[name].ravel() for name in rows)
            return conditions, function(*values.values(), *of_rows)
        conditions, values = self.jointly([quantity])
        return conditions, values[quantity]

    def jointly(
        self, parameters: Sequence[str]
    ) -> tuple[pd.DataFrame, dict[str, Float[np.ndarray, "cells draws"]]]:
        """Parameters in every condition that any of them depends on, for the median person.

        A condition that only the prior says anything about is NaN.
        """
        conditions, linears = self.problem.structure.in_conditions(tuple(parameters))
        values = {}
        for name, linear in linears.items():
            parameter = self.problem.structure.blocks[name].parameter
            values[name] = parameter.natural(linear.at(self.theta).T)
            if parameter.fixed is not None:  # Its link would round it.
                values[name][:] = parameter.fixed
            values[name][~self.problem.estimability.in_group(self.group, linear.rows)] = np.nan
        return conditions, values
