"""The posterior of a small sample's mixture, by Gibbs sampling in many chains at once.

The priors are about those of NUTS, which would take far longer to compile than this to run.
"""

import numpy as np
from jaxtyping import Bool, Float

from jaxbeh.design.priors import CONTAMINANT
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.maxima import held
from jaxbeh.mixture.model import Mixture
from jaxbeh.mixture.outcome import REPLICATES
from jaxbeh.mixture.samples import Sample

_CHAINS, _WARMUP, _THINNING = 50, 100, 5


def draw(
    model: Mixture, sample: Sample, best: Components, generator: np.random.Generator
) -> Components:
    """`best`, and then the draws."""
    x, stray = sample.x[:, None], sample.stray_log_prob(sample.x)[:, None]
    centre, now, kept = np.median(x), best.take(np.zeros(_CHAINS, dtype=int)), [best]
    powers, fixed = (sample.x - centre) ** np.arange(3)[:, None], held(model)
    for step in range(_WARMUP + _THINNING * REPLICATES // _CHAINS):
        ends = now.responsibilities(x, stray)[1][:-1].cumsum(0)
        members = np.diff(generator.random(ends.shape[1:]) < ends, axis=0, prepend=False)
        sums = (powers @ members).swapaxes(0, 1)
        new = _given_classes(sample, now, sums, centre, fixed[2], generator)
        values = (new if fixed.any() else new.ordered()).parameters(model)
        now = Components.from_parameters(model, {**values, **model.fixed})
        kept += [now] * (step >= _WARMUP and step % _THINNING == 0)
    return Components(*(np.concatenate(x, axis=-1) for x in zip(*kept, strict=True)))


def _given_classes(
    sample: Sample,
    now: Components,
    sums: Float[np.ndarray, "3 components chains"],
    centre: float,
    sds_held: Bool[np.ndarray, " components"],
    generator: np.random.Generator,
) -> Components:
    """From each class's count, sum and sum of squares about the `centre`."""
    (n, first, second), away = sums, now.means - centre
    squares, sds = second - away * (2 * first - n * away), now.sds

    def height(
        sd: Float[np.ndarray, "components chains"],
    ) -> Float[np.ndarray, "components chains"]:
        return -n * np.log(sd) - (squares / sd**2 + np.log(2 * sd / sample.spread) ** 2) / 2

    for _ in range(3):  # Metropolis steps, since a conjugate prior would widen a narrow component.
        tried = sds * np.exp(generator.normal(0, 2 / np.sqrt(2 * n + 1)))
        better = height(tried) - height(sds) > -generator.exponential(size=n.shape)
        sds = np.where(better & (tried >= sample.least_sd) & ~sds_held[:, None], tried, sds)
    precision = n / sds**2 + 1 / (2 * sample.spread) ** 2
    means = centre + generator.normal(first / sds**2 / precision, precision**-0.5)
    weights = generator.gamma(n + 2)
    share = generator.beta(CONTAMINANT.a + len(sample.x) - n.sum(0), CONTAMINANT.b + n.sum(0))
    return Components(weights / weights.sum(0), means, sds, share)
