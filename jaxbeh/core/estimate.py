"""What every engine returns."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int


class Intervals(NamedTuple):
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
