"""The time of a contaminant trial. Its choice, if there is one, is a guess among the options."""

from typing import NamedTuple, Protocol, Self

import numpy as np
from jaxtyping import Float, Int

from jaxbeh.responses.times.timing import Seconds


class ContaminantTimes(Protocol):
    """A distribution for each trial."""

    def log_density(self, rt: Seconds) -> Float[np.ndarray, " trials"]: ...

    def survival(self, rt: Seconds) -> Float[np.ndarray, " trials"]: ...

    def sample(
        self, generator: np.random.Generator, trials: Int[np.ndarray, " some"]
    ) -> Seconds: ...

    def take(self, trials: Int[np.ndarray, "*some"]) -> Self: ...


class HalfCauchy(NamedTuple):
    """Scaled by the median response time.

    The density is positive at zero and falls only as the square of the time, so it can take both an
    anticipation and a ten-minute lapse off a model's hands.
    """

    scale: Seconds

    def log_density(self, rt: Seconds) -> Float[np.ndarray, " trials"]:
        return np.log(2 * self.scale / np.pi) - 2 * np.log(np.hypot(self.scale, rt))

    def survival(self, rt: Seconds) -> Float[np.ndarray, " trials"]:
        return np.arctan2(self.scale, rt) / (np.pi / 2)

    def sample(self, generator: np.random.Generator, trials: Int[np.ndarray, " some"]) -> Seconds:
        return self.scale[trials] * np.abs(generator.standard_cauchy(len(trials)))

    def take(self, trials: Int[np.ndarray, "*some"]) -> Self:
        return self._replace(scale=self.scale[trials])
