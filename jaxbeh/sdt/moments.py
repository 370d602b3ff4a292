"""The moment estimator: `sigma_s` is the SD of z(false alarms) over that of z(hits)."""

import numpy as np
import scipy.special
from jaxtyping import Float

from jaxbeh.errors import DataError

_LEAST_VARIANCE = 1e-8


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
    resamples = (generator.integers(people, size=people) for _ in range(replicates - 1))
    sums = [features.sum(0), *(np.bincount(x, minlength=people) @ features for x in resamples)]
    mean, square, product, noise = np.split(np.array(sums).T / people, [2, 4, 5])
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
