"""A model bound to its trials, with coefficients of its own for each `by` group."""

import abc
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxbeh.core.compiled.objective import Objective, per_trial
from jaxbeh.core.compiled.packing import Packing
from jaxbeh.data.groups import Groups
from jaxbeh.design import priors
from jaxbeh.design.coefficients import Coefficients
from jaxbeh.errors import DataError, ModelError
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.results.draws import Draws

Mask = Bool[np.ndarray, " groups"]


class Estimated(NamedTuple):
    """What any method finds."""

    tables: dict[str, pd.DataFrame]
    notes: list[str]
    p_stray: Float[np.ndarray, " trials"]
    draws: tuple[Draws, ...] = ()


class Bound(abc.ABC):
    """Use its JAX arrays inside `precision.scope`."""

    model: Any
    frame: pd.DataFrame
    groups: Groups
    coefficients: Coefficients
    unsettled = "Try fewer terms, or fix a weak parameter"

    @property
    @abc.abstractmethod
    def packing(self) -> Packing: ...

    @cached_property
    @abc.abstractmethod
    def unpenalised(self) -> Objective: ...

    @cached_property
    @abc.abstractmethod
    def starts(self) -> Float[np.ndarray, "groups starts theta"]:
        """The first is the most ordinary."""

    @abc.abstractmethod
    def default_priors(self, group: int) -> dict[str, Any]:
        """For each parameter's natural value, under NUTS."""

    def knees(self, group: int) -> Mapping[str, float]:
        """See `SampledPriors.bind`."""
        return {}

    @cached_property
    def problem(self) -> Objective:
        return replace(self.unpenalised, priors=priors.bind(self.model.priors, self.coefficients))

    @cached_property
    def searcher(self) -> Searcher:
        return Searcher(self.problem, self.packing.spans, self.starts[:, 0])

    def score(
        self, theta: Float[np.ndarray, "groups theta"]
    ) -> tuple[Float[np.ndarray, " trials"], Float[np.ndarray, " trials"]]:
        """Each trial's log likelihood, and the probability that it is a stray."""
        found = per_trial(self.unpenalised.log_prob, self.unpenalised, self.packing, theta)
        return found, np.zeros(len(found))

    def obstacles(self) -> dict[str, Mask]:
        """Reasons not to fit a group."""
        return self._too_few(self.groups.sizes)

    def _too_few(self, responses: Int[np.ndarray, " groups"]) -> dict[str, Mask]:
        size = self.coefficients.size
        reason = f"there are fewer than the {size + 1} responses that {size} coefficients need"
        return {reason: responses <= size}

    def usable(self) -> tuple[Mask, list[str]]:
        """The groups that can be fitted, and why the others cannot."""
        if self.coefficients.size == 0:
            raise ModelError("Every parameter is fixed, so there is nothing to fit. Free one.")
        obstacles = self.obstacles()
        usable = ~np.any(list(obstacles.values()), axis=0)
        notes = [
            f"Nothing was fitted{self.groups.phrase(which)}: {reason}."
            for reason, which in obstacles.items()
            if which.any()
        ]
        if not usable.any():
            raise DataError(" ".join(notes))
        return usable, notes

    def singular(
        self, group: Int[np.ndarray, " n"], theta: Float[np.ndarray, "n theta"]
    ) -> Bool[np.ndarray, " n"]:
        """Where the likelihood has no upper limit. `on_singular` says why."""
        return np.zeros(len(group), dtype=bool)

    def on_singular(self) -> str:
        return "the likelihood grows without limit"

    def runaway(
        self, theta: Float[np.ndarray, "groups theta"]
    ) -> Float[np.ndarray, "groups theta"]:
        """The direction in which several parameters grow together without limit, or else 0."""
        return np.zeros(theta.shape)
