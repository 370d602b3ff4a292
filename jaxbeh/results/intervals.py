"""95% intervals from means, shares and other intervals. Each is an estimate and its two limits."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from jaxbeh.core.draws import Z


class Estimated(NamedTuple):
    """From a sample in which NaN marks a missing value. Too small a sample gives NaN."""

    value: Float[np.ndarray, " *batch"]
    variance: Float[np.ndarray, " *batch"]
    freedom: Int[np.ndarray, " *batch"]


def mean_of(sample: Float[np.ndarray, "fits *batch"]) -> Estimated:
    n = (~np.isnan(sample)).sum(0)
    with np.errstate(all="ignore"):
        mean = np.nansum(sample, 0) / n
        return Estimated(mean, np.nansum((sample - mean) ** 2, 0) / (n - 1) / n, n - 1)


def slope_of(sample: Float[np.ndarray, "fits sums"], x: Float[np.ndarray, " fits"]) -> Estimated:
    """By least squares."""
    xs, ys = (np.where(np.isnan(sample + x[:, None]), np.nan, z) for z in (x[:, None], sample))
    xs = xs - mean_of(xs).value
    ys = ys - mean_of(ys).value
    freedom = (~np.isnan(xs)).sum(0) - 2
    with np.errstate(all="ignore"):
        spread = np.nansum(xs**2, 0)
        slope = np.nansum(xs * ys, 0) / spread
        variance = np.nansum((ys - slope * xs) ** 2, 0) / freedom / spread
    return Estimated(slope, np.where(freedom > 0, variance, np.nan), freedom)


def t_test(parts: Sequence[Estimated], weights: ArrayLike) -> Float[np.ndarray, "4 *batch"]:
    """A weighted sum of independent parts, Welch's limits, and the normal deviate of its t."""
    values, variances, freedoms = (np.stack(each, axis=-1) for each in zip(*parts, strict=True))
    with np.errstate(all="ignore"):
        variances = variances * np.square(weights)
        total = variances.sum(-1)
        freedom = np.where(total > 0, total**2 / (variances**2 / freedoms).sum(-1), 1)
        estimate = (values * weights).sum(-1)
        margin = scipy.special.stdtrit(freedom, 0.975) * np.sqrt(total)
        tail = scipy.special.stdtr(freedom, -np.abs(estimate) / np.sqrt(total))
        z = -np.sign(estimate) * scipy.special.ndtri(tail)
        return np.array([estimate, estimate - margin, estimate + margin, z])


def t_interval(
    samples: Sequence[Float[np.ndarray, "_fits *batch"]],
) -> Float[np.ndarray, "3 *batch"]:
    """The sum of independent samples' means, and Welch's limits."""
    return t_test([mean_of(sample) for sample in samples], np.ones(len(samples)))[:3]


def deviate_of_draws(draws: Float[np.ndarray, "*batch draws"]) -> Float[np.ndarray, " *batch"]:
    """The normal deviate of the share above 0. No tail counts as less than half a draw."""
    least = 0.5 / draws.shape[-1]
    share = (np.sign(draws).mean(-1) + 1) / 2
    return scipy.special.ndtri(share.clip(least, 1 - least))


def combined_limits(
    parts: Sequence[Float[np.ndarray, "*batch 3"]] | Float[np.ndarray, "parts *batch 3"],
    signs: ArrayLike,
) -> Float[np.ndarray, "*batch 4"]:
    """A signed sum of independent intervals, and its normal deviate, from its limit towards 0."""
    total = np.zeros(np.shape(parts[0])).T
    for part, sign in zip(parts, np.asarray(signs), strict=True):
        total = difference(part.T if sign < 0 else -part.T[[0, 2, 1]], total)
    estimate, lower, upper = total
    with np.errstate(all="ignore"):
        z = Z * estimate / np.where(estimate > 0, estimate - lower, upper - estimate)
    return np.array([*total, z]).T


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
