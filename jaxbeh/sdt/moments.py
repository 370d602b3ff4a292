"""The moment estimator: `sigma_s` is the SD of z(false alarms) over that of z(hits)."""

from collections.abc import Iterator

import numpy as np
import scipy.special
from jaxtyping import Float

from jaxbeh.errors import DataError

_LEAST_VARIANCE = 1e-8
_AT_ONCE = 2**16


def estimate(
    counts: Float[np.ndarray, "people 2 2"],
    sigma_s: float | None,
    replicates: int,
    generator: np.random.Generator,
) -> dict[str, Float[np.ndarray, " replicates"]]:
    """The estimates, then those from resamples of the people.

    `counts` are by stimulus (noise, signal) and answer (no, yes). The part of each variance that
    is binomial noise is taken out, since it would pull the ratio towards 1.
    """
    n = counts.sum(2)
    people = len(counts)
    if people < 3:
        raise DataError("The moment estimator needs three people with signal and noise trials.")
    p = (counts[..., 1] + 0.5) / (n + 1)
    z = scipy.special.ndtri(p)
    noise = p * (1 - p) * 2 * np.pi * np.exp(z**2) / n
    features = np.column_stack([z, z**2, z.prod(1), noise])
    sums = np.vstack([features.sum(0), *_resampled_sums(features, replicates - 1, generator)])
    mean, square, product, noise = np.split(sums.T / people, [2, 4, 5])
    unbiased = people / (people - 1)
    variance = (square - mean**2) * unbiased - noise
    covariance = (product[0] - mean.prod(0)) * unbiased
    if sigma_s is None and variance[:, 0].min() <= 0:
        raise DataError(
            f"The {('false-alarm', 'hit')[variance[:, 0].argmin()]} rates vary between people no "
            "more than chance would make them, so the moment estimator has no answer. Use the "
            "default method."
        )
    of_noise, of_signal = variance.clip(_LEAST_VARIANCE)
    ratio = np.sqrt(of_noise / of_signal) if sigma_s is None else np.full(replicates, sigma_s)
    # In SDs of the noise, z(hits) is d/2 - c, and z(false alarms) is -d/2 - c.
    total = of_noise + ratio**2 * of_signal
    shared = 2 * ratio * covariance
    return {
        "mu_d": ratio * mean[1] - mean[0],
        "mu_c": -(ratio * mean[1] + mean[0]) / 2,
        "sigma_s": ratio,
        "sigma_d": np.sqrt((total - shared).clip(_LEAST_VARIANCE)),
        "sigma_c": np.sqrt((total + shared).clip(_LEAST_VARIANCE)) / 2,
    }


def _resampled_sums(
    features: Float[np.ndarray, "people features"], resamples: int, generator: np.random.Generator
) -> Iterator[Float[np.ndarray, "some features"]]:
    people = len(features)
    step = max(1, _AT_ONCE // people)
    for start in range(0, resamples, step):
        size = min(step, resamples - start)
        chosen = generator.integers(people, size=(size, people)) + people * np.arange(size)[:, None]
        yield np.bincount(chosen.ravel(), minlength=size * people).reshape(size, -1) @ features
