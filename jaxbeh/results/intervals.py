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
    n = np.array([(~np.isnan(sample)).sum(0) for sample in samples])
    with np.errstate(all="ignore"):  # A mean needs one value and its limits two, or they are NaN.
        means = np.array([np.nansum(sample, 0) for sample in samples]) / n
        squares = [
            np.nansum((sample - mean) ** 2, 0) for sample, mean in zip(samples, means, strict=True)
        ]
        variances = np.array(squares) / (n - 1) / n
        total = variances.sum(0)
        freedom = np.where(total > 0, total**2 / (variances**2 / (n - 1)).sum(0), 1)
        estimate = means.sum(0)
        margin = scipy.special.stdtrit(freedom, 0.975) * np.sqrt(total)
        return np.array([estimate, estimate - margin, estimate + margin])


def share_interval(p: Any, n: Any) -> Float[np.ndarray, "3 *batch"]:
    """Wilson's interval for a proportion `p` of `n`."""
    centre = n * p + Z**2 / 2
    margin = Z * np.sqrt(n * p * (1 - p) + Z**2 / 4)
    lower = (centre - margin) / (n + Z**2)
    upper = (centre + margin) / (n + Z**2)
    return np.array([p, lower, upper]).clip(0, 1)


def difference(
    first: Float[np.ndarray, "3 *batch"],
    second: Float[np.ndarray, "3 *batch"],
    correlation: float | Float[np.ndarray, " *batch"] = 0.0,
) -> Float[np.ndarray, "3 *batch"]:
    """`second - first`. Each side is combined apart (Zou and Donner 2008)."""

    def combined(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        shared = 2 * correlation * x * y if np.any(correlation) else 0  # A limit may be infinite.
        return np.sqrt(np.maximum(x**2 + y**2 - shared, 0))

    a, a_lower, a_upper = first
    b, b_lower, b_upper = second
    below = combined(b - b_lower, a_upper - a)
    above = combined(b_upper - b, a - a_lower)
    return np.array([b - a, b - a - below, b - a + above])
