"""The method "nuts": any formulas, and people with weights and means of their own."""

from typing import cast

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float

from jaxbeh.core.draws import Draws
from jaxbeh.core.notes import WHERE
from jaxbeh.core.request import Sampling
from jaxbeh.design import stated
from jaxbeh.design.coefficients import Linear
from jaxbeh.design.distributions import Stated
from jaxbeh.design.sampled_priors import SampledPriors
from jaxbeh.inference.nuts import hierarchical as hierarchical_nuts
from jaxbeh.inference.nuts import sampler as nuts
from jaxbeh.inference.progress import Advance
from jaxbeh.mixture.maxima import Peaks
from jaxbeh.mixture.model import kind
from jaxbeh.mixture.outcome import Outcome
from jaxbeh.mixture.quantities import Fitted, population
from jaxbeh.mixture.samples import Sample
from jaxbeh.mixture.study import Study
from jaxbeh.results.fitted import Watch
from jaxbeh.results.notes import on_centring

_SOFTNESS = 0.05  # Of the wall that keeps the means in order, as a share of the times' SD.


class _Ordered(SampledPriors):
    """Priors that all but rule out a swap of two means. A hard wall would make NUTS diverge."""

    gaps: Linear

    def sample(self) -> Float[Array, " theta"]:
        theta = super().sample()
        numpyro.factor("order", jax.nn.log_sigmoid(self.gaps.at(theta)).sum())  # pyright: ignore
        return theta


def posterior(
    study: Study, times: Sample, peaks: Peaks
) -> tuple[nuts.Posterior, dict[str, Stated]]:
    """With the default priors."""
    typical = {"weight": 1.0, "mean": times.spread / 2, "sd": 0.3}
    scales = {name: typical[kind(name)] for name in study.model.names}
    defaults = _defaults(study, times, peaks) | stated.spread_priors(study.factors, scales)
    distributions = {name: prior.distribution for name, prior in defaults.items()}
    plain = SampledPriors.bind(study.coefficients, study.model.priors, distributions)
    priors = _Ordered(plain.sites, plain.to_theta, _gaps(study, _SOFTNESS * times.spread))
    start = study.near(peaks.components.take([0]), times, {n: x / 3 for n, x in scales.items()})
    hierarchy = study.hierarchy(times, study.in_rows())
    target, mode, _ = hierarchical_nuts.prepare(hierarchy, priors, start[0])
    return nuts.Posterior(target, [mode], Watch(study, population)), defaults


def sample(
    study: Study,
    times: Sample,
    peaks: Peaks,
    options: Sampling,
    generator: np.random.Generator,
    advance: Advance,
) -> Outcome:
    found, defaults = posterior(study, times, peaks)
    run = nuts.sample(*found, options, generator, advance)
    fitted = Fitted(study, Draws(run.population, cast(Watch, found.watch).effects, run.statistics))
    notes = [
        *run.notes(WHERE),
        *on_centring(study.factors),
        stated.sentence(study.coefficients, study.model.priors, defaults, WHERE),
    ]
    return Outcome(
        fitted.draws,
        *fitted.tables(run.verdict.population),
        study.components(*fitted.at(None)),
        study.units.codes,
        run.verdict.converged,
        notes,
    )


def _defaults(study: Study, times: Sample, peaks: Peaks) -> dict[str, Stated]:
    """Wide priors on the scale of the times, each mean's about where EM puts it."""
    k, spread = study.model.components, float(f"{times.spread:.2g}")
    means = [dist.Normal(float(f"{x:.3g}"), 2 * spread) for x in peaks.components.means[:, 0]]
    weights = [dist.Beta(2.0, 2.0 * (k - i)) for i in range(1, k)]
    sd = dist.LogNormal(round(float(np.log(spread / 2)), 1), 1.0)
    priors = map(stated.stated, [*weights, *means, *[sd] * k])
    return dict(zip(study.model.names, priors, strict=True))


def _gaps(study: Study, unit: float) -> Linear:
    """From each mean to the next, in every reported condition."""
    means = [name for name in study.model.names if kind(name) == "mean"]
    cells = study.conditions(means)
    each = [
        study.coefficients.linear(b, b.matrix.at(cells)) for b in (study.blocks[x] for x in means)
    ]
    rows, offsets = (np.diff(x, axis=0) / unit for x in zip(*each, strict=True))
    return Linear(rows.reshape(-1, study.coefficients.size), offsets.ravel())
