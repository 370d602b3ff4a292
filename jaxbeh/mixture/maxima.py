"""The maxima of many samples' likelihoods, by EM from several starts."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxbeh.core.compiled.packing import round_up
from jaxbeh.design.priors import CONTAMINANT
from jaxbeh.inference.threads import in_threads
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.expectation import Contaminant, Estimate, em
from jaxbeh.mixture.model import Mixture
from jaxbeh.mixture.samples import MOST_POINTS, Points, Sample
from jaxbeh.mixture.weights import split_name
from jaxbeh.numerics import precision
from jaxbeh.numerics.trees import take

_POINTS_PER_CALL = 2**15
_SPLITS = (0.15, 0.5, 0.85)
LEAST_TRIALS = 2.5  # A component with fewer is a stray or two, and no kind of response.
_COLLAPSE = 10  # The log likelihood by which an SD at its floor must beat any other peak.


class Peaks(NamedTuple):
    """Where each start led, best first."""

    components: Components  # With a last axis of starts.
    converged: Bool[np.ndarray, " starts"]
    log_likelihood: Float[np.ndarray, " starts"]


class Climb(NamedTuple):
    points: Points
    starts: Components  # With a last axis that broadcasts against the resamples of `points`.
    least_sd: float


def climb(model: Mixture, jobs: Sequence[Climb], **stopping: Any) -> list[Peaks]:
    """Run EM from every start. Samples of like size share calls to one compiled program."""
    alike: dict[int, list[int]] = {}
    for i, job in enumerate(jobs):
        n = len(job.points.x)
        size = round_up(n, least=MOST_POINTS) if n > MOST_POINTS // 2 else MOST_POINTS // 2
        alike.setdefault(size, []).append(i)
    found: dict[int, Peaks] = {}
    for size, members in alike.items():
        rows = [_rows(jobs[i], size) for i in members]
        made = _run(model, [np.concatenate(x) for x in zip(*rows, strict=True)], stopping)
        ends = np.cumsum([len(own[0]) for own in rows])
        for i, own, end in zip(members, rows, ends, strict=True):
            part: Any = take(made, slice(end - len(own[0]), end))
            components = Components(*(x.T for x in part[:4]))
            found[i] = Peaks(components, part.converged, part.log_likelihood)
    return [found[i] for i in range(len(jobs))]


def _rows(job: Climb, size: int) -> list[np.ndarray]:
    (x, counts, stray), spare = job.points, size - len(job.points.x)
    padded = [
        np.concatenate([a, np.full((*a.shape[:-1], spare), fill)], axis=-1)
        for a, fill in ((x, np.nan), (counts, 0), (stray, 0))
    ]
    n = max(len(np.atleast_2d(counts)), len(job.starts.share))
    vectors = [
        np.broadcast_to(a, (n, a.shape[-1])) for a in (*padded, *(a.T for a in job.starts[:3]))
    ]
    return [*vectors, np.broadcast_to(job.starts.share, n), np.full(n, job.least_sd)]


def _run(model: Mixture, rows: list[np.ndarray], stopping: Mapping[str, Any]) -> Estimate:
    n, batch = len(rows[0]), max(1, _POINTS_PER_CALL // rows[0].shape[1])
    estimated, fixed = model.contaminant == "estimate", held(model)

    def call(first: int) -> Estimate:
        chosen = first + np.arange(batch)
        x, counts, stray, *start, share, least_sd = take(rows, np.minimum(chosen, n - 1))
        options = {"tolerance": 1e-10, "max_steps": 5000.0, **stopping}
        options["max_steps"] = options["max_steps"] * (chosen < n)
        contaminant = Contaminant(stray, share, CONTAMINANT, not estimated)
        made = em(
            x,
            *start,
            counts=counts,
            least_sd=least_sd,
            contaminant=None if model.contaminant == 0 else contaminant,
            held=fixed if fixed.any() else None,
            **options,
        )
        return take(jax.device_get(made), slice(n - first))

    with precision.scope():
        parts = [call(0)]  # Before the threads, or each would compile for itself.
    parts += in_threads(call, range(batch, n, batch))
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def held(model: Mixture) -> Bool[np.ndarray, "3 components"]:
    numbers = range(1, model.components + 1)
    # A weight is held where its split and all those before it are. The last has no split.
    splits = [split_name(k) in model.fixed for k in numbers]
    others = [[f"{name}[{k}]" in model.fixed for k in numbers] for name in ("mean", "sd")]
    return np.array([np.logical_and.accumulate(splits), *others])


def starts(model: Mixture, sample: Sample) -> Components:
    """Each splits the times in order, which no narrow cluster of ties can capture."""
    k, cutoff = model.components, np.log(model.cutoff) if sample.logged else model.cutoff
    under = np.searchsorted(sample.sorted, cutoff) / len(sample.x)
    firsts = np.array([np.clip(under, 0.05, 0.95), *_SPLITS])[:, None]
    weights = np.hstack([firsts, np.tile((1 - firsts) / max(k - 1, 1), k - 1)])
    if k > 2:
        uneven = np.random.default_rng(0).dirichlet(np.full(k, 1.5), 8 * k)
        weights = np.vstack([weights, np.ones(k), uneven + 0.02])
    weights = (weights / weights.sum(1, keepdims=True)).T
    places = weights.cumsum(0) - weights * np.array([0.84, 0.5, 0.16])[:, None, None]
    piled = (
        sample.strays.pile.trials / len(sample.x) if sample.strays.pile and model.contaminant else 0
    )
    low, middle, high = sample.quantile(places * (1 - piled))
    sds = (high - low) / 2
    if k > 2:  # Narrow components may also lie within a wide one.
        sds[:, -3 * k :] = (
            np.where(weights == weights.max(0), 1.5, 0.25)[:, -3 * k :] * sample.spread
        )
    sds, share = np.maximum(sds, 2 * sample.least_sd), np.full(weights.shape[1], 0.02 + piled)
    values = Components(weights, middle, sds, share).parameters(model)
    fixed = {name: np.full(weights.shape[1], value) for name, value in model.fixed.items()}
    return Components.from_parameters(model, values | fixed)


def find_peaks(model: Mixture, samples: Sequence[Sample]) -> list[Peaks]:
    """On each sample's `coarse` points."""
    found = climb(model, [Climb(x.coarse, starts(model, x), x.least_sd) for x in samples])
    return [_ranked(model, *pair) for pair in zip(samples, found, strict=True)]


def _ranked(model: Mixture, sample: Sample, peaks: Peaks) -> Peaks:
    """A component that has shrunk on to a few trials makes a high peak, but a spurious one."""
    weights, means, sds, share = peaks.components
    height = peaks.log_likelihood + 1e-6 * peaks.converged
    if model.contaminant == "estimate":
        height += (CONTAMINANT.a - 1) * np.log(share) + (CONTAMINANT.b - 1) * np.log1p(-share)
    height -= _COLLAPSE * (sds < 1.001 * sample.least_sd).any(0)
    thin = (weights * len(sample.x) < LEAST_TRIALS).any(0) & (model.contaminant != 0)
    order = np.lexsort((-height, thin, (np.diff(means, axis=0) < 0).any(0)))
    return Peaks(peaks.components.take(order), *(x[order] for x in peaks[1:]))
