"""Starting values from counts of answers, with equal variances."""

import numpy as np
import scipy.special
from jaxtyping import Float


def starting_values(
    counts: Float[np.ndarray, "groups 2 categories"],
) -> dict[str, Float[np.ndarray, "groups ..."]]:
    """From counts by stimulus (noise, signal) and answer. `widths` has an axis of ratings."""
    padded = counts + 0.5
    below = scipy.special.ndtri(padded.cumsum(2)[..., :-1] / padded.sum(2, keepdims=True))
    thresholds = below.mean(1)
    return {
        "d": (below[:, 0] - below[:, 1]).mean(1),
        "c": np.median(thresholds, axis=1),
        "sigma_s": np.ones(len(counts)),
        "widths": np.diff(thresholds),
    }
