"""What every method finds for one learner."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float

from jaxbeh.core.draws import standard_error
from jaxbeh.core.estimate import Estimate

LEVELS = (0.5, 0.025, 0.975)  # The quantiles that make a band, in order.


class Summary(NamedTuple):
    """One parameter's row of the summary."""

    estimate: float
    se: float = np.nan
    lower: float = np.nan
    upper: float = np.nan

    @classmethod
    def of(cls, quantiles: Float[np.ndarray, " 3"]) -> Self:
        """From the posterior at each of `LEVELS`."""
        median, lower, upper = quantiles
        return cls(median, standard_error(lower, upper), lower, upper)


class Curves(NamedTuple):
    state: Float[np.ndarray, "3 steps"]  # At each of `LEVELS`.
    log_rt: Float[np.ndarray, "3 steps"] | None  # The same, if times were used.
    p_improved: Float[np.ndarray, " steps"]
    p_above_chance: Float[np.ndarray, " steps"] | None = None  # Added after any method.
    accuracy_mode: Float[np.ndarray, " steps"] | None = None
    rt_mode: Float[np.ndarray, " steps"] | None = None


@dataclass(frozen=True, eq=False)
class LearnerEstimate(Estimate):
    curves: Curves | None = None
    parameters: Mapping[str, Summary] = field(default_factory=dict)  # Unless it has `limits`.

    @classmethod
    def of(cls, estimate: Estimate, **changes: Any) -> Self:
        """From what a shared engine returned."""
        shared = {each.name: getattr(estimate, each.name) for each in fields(estimate)}
        return cls(**shared | changes)

    @property
    def is_fitted(self) -> bool:
        return self.curves is not None
