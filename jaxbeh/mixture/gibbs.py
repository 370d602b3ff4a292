"""The posterior of a small sample's mixture, by Gibbs sampling in many chains at once.

The priors are about those of NUTS, which would take far longer to compile than this to run.
"""

import numpy as np
from jaxtyping import Bool, Float

from jaxbeh.design.priors import CONTAMINANT
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.maxima import held
from jaxbeh.mixture.model import Mixture
from jaxbeh.mixture.samples import Sample

_CHAINS = 50
_WARMUP = 100
_THINNING = 5


def draw(
    model: Mixture, sample: Sample, best: Components, count: int, generator: np.random.Generator
) -> Components:
    """`best`, and then so many draws."""
    x = sample.x[:, None]
    of_contaminant = sample.contaminant_log_density(sample.x)[:, None]
    centre = np.median(x)
    powers = (sample.x - centre) ** np.arange(3)[:, None]
    is_held = held(model)
    fixed = model.fixed
    now = best.take(np.zeros(_CHAINS, dtype=int))
    kept = [best]
    for step in range(_WARMUP + _THINNING * count // _CHAINS):
        ends = now.shares(now.log_terms(x), of_contaminant)[1][:-1].cumsum(0)
        members = np.diff(generator.random(ends.shape[1:]) < ends, axis=0, prepend=False)
        sums = (powers @ members).swapaxes(0, 1)
        new = _given_classes(sample, now, sums, centre, is_held[2], generator)
        values = (new if is_held.any() else new.ordered()).parameters(model)
        now = Components.from_parameters(model, {**values, **fixed})
        if step >= _WARMUP and step % _THINNING == 0:
            kept.append(now)
    return Components.end_to_end(kept)


def _given_classes(
    sample: Sample,
    now: Components,
    sums: Float[np.ndarray, "3 components chains"],
    centre: float,
    sds_held: Bool[np.ndarray, " components"],
    generator: np.random.Generator,
) -> Components:
    """From each class's count, sum and sum of squares about the `centre`."""
    n, first, second = sums
    away = now.means - centre
    squares = second - away * (2 * first - n * away)

    def height(
        sd: Float[np.ndarray, "components chains"],
    ) -> Float[np.ndarray, "components chains"]:
        return -n * np.log(sd) - (squares / sd**2 + np.log(2 * sd / sample.spread) ** 2) / 2

    sds = now.sds
    for _ in range(3):  # Metropolis steps, since a conjugate prior would widen a narrow component.
        tried = sds * np.exp(generator.normal(0, 2 / np.sqrt(2 * n + 1)))
        better = height(tried) - height(sds) > -generator.exponential(size=n.shape)
        sds = np.where(better & (tried >= sample.least_sd) & ~sds_held[:, None], tried, sds)
    precision = n / sds**2 + 1 / (2 * sample.spread) ** 2
    means = centre + generator.normal(first / sds**2 / precision, precision**-0.5)
    weights = generator.gamma(n + 2)
    share = generator.beta(CONTAMINANT.a + len(sample.x) - n.sum(0), CONTAMINANT.b + n.sum(0))
    return Components(weights / weights.sum(0), means, sds, share)
