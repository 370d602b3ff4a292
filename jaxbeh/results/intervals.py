"""95% intervals from means, shares and other intervals. Each is an estimate and its two limits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.special
from jaxtyping import Float

from jaxbeh.core.draws import Z


def t_interval(
    samples: Sequence[Float[np.ndarray, "_fits *batch"]],
) -> Float[np.ndarray, "3 *batch"]:
    """The sum of independent samples' means, and Welch's limits. NaN marks a missing value."""
    n = np.array([(~np.isnan(x)).sum(0) for x in samples])
    with np.errstate(all="ignore"):  # A mean needs one value and its limits two, or they are NaN.
        means = np.array([np.nansum(x, 0) for x in samples]) / n
        squares = [np.nansum((x - mean) ** 2, 0) for x, mean in zip(samples, means, strict=True)]
        variances = np.array(squares) / (n - 1) / n
        total = variances.sum(0)
        freedom = np.where(total > 0, total**2 / (variances**2 / (n - 1)).sum(0), 1)
        estimate, half = means.sum(0), scipy.special.stdtrit(freedom, 0.975) * np.sqrt(total)
        return np.array([estimate, estimate - half, estimate + half])


def share_interval(p: Any, n: Any) -> Float[np.ndarray, "3 *batch"]:
    """Wilson's, for a share `p` of `n`."""
    centre, half = n * p + Z**2 / 2, Z * np.sqrt(n * p * (1 - p) + Z**2 / 4)
    return np.array([p, (centre - half) / (n + Z**2), (centre + half) / (n + Z**2)]).clip(0, 1)


def difference(
    first: Float[np.ndarray, "3 *batch"], second: Float[np.ndarray, "3 *batch"]
) -> Float[np.ndarray, "3 *batch"]:
    """Of two independent intervals, with each side combined apart (Zou and Donner 2008)."""
    (a, a_low, a_high), (b, b_low, b_high) = first, second
    below, above = np.hypot(b - b_low, a_high - a), np.hypot(b_high - b, a - a_low)
    return np.array([b - a, b - a - below, b - a + above])
