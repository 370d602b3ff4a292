"""What the starting values of the classic races and the diffusion have in common."""

import numpy as np
from jaxtyping import Float

from jaxbeh.core.likelihood import TimeSummary

Starts = Float[np.ndarray, "groups starts"]

# For each start of a `TimeSummary`: a factor on all drifts and distances. The rival peaks of these
# models differ in how much the noise matters.
PACE = np.array([1, 1, 1, 1, 2, 8])


def with_distances(v: Starts, times: TimeSummary) -> dict[str, Starts]:
    """`A` and `k` with which an accumulator of this drift finishes at about the usual time."""
    mean_distance = 1.2 * v * times.decision
    return {
        "v": v,
        "A": 2 * times.variety * mean_distance,
        "k": (1 - times.variety) * mean_distance,
    }
