"""The maxima of many samples' likelihoods, from several starts: by EM, or else by a search."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxbeh.core.compiled.packing import round_up
from jaxbeh.core.model import Model
from jaxbeh.core.problem import Problem
from jaxbeh.design.priors import CONTAMINANT
from jaxbeh.inference.mle import peaks as searches
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.inference.threads import in_threads
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.expectation import Contaminant, EMResult, Windows, em
from jaxbeh.mixture.model import Mixture
from jaxbeh.mixture.parameters import split_name
from jaxbeh.mixture.samples import FEWEST_POINTS, MOST_POINTS, Points, Sample
from jaxbeh.mixture.windows import padded
from jaxbeh.numerics import precision
from jaxbeh.numerics.trees import take

LEAST_TRIALS = 2.5  # A component with fewer is a contaminant or two, and no kind of response.
AT_FLOOR = 1.001  # An SD under this many times the least is taken to be at it.
ROUGH = {"tolerance": 1e-5, "max_steps": 600.0}  # For EM, where the last decimals do not matter.
_POINTS_PER_CALL = 2**15
_SPLITS = (0.15, 0.5, 0.85)
_COLLAPSE = 10  # The log likelihood by which an SD at its floor must beat any other peak.


class Peaks(NamedTuple):
    """Where each start led, best first."""

    components: Components  # With a last axis of starts.
    converged: Bool[np.ndarray, " starts"]
    log_likelihood: Float[np.ndarray, " starts"]  # Of `Sample.x`, with `kept_power`'s prior.


class Reached(NamedTuple):
    """Where a search from each start ended."""

    theta: Float[np.ndarray, "starts theta"]
    converged: Bool[np.ndarray, " starts"]
    log_likelihood: Float[np.ndarray, " starts"]  # Of the times, without the penalty.


class Climb(NamedTuple):
    points: Points
    windows: Windows | None
    starts: Components  # With a last axis that broadcasts against the resamples of `points`.
    least_sd: float

    @classmethod
    def of(cls, sample: Sample, points: Points, starts: Components) -> Self:
        windows = sample.windows and sample.penalised(sample.windows)
        return cls(points, windows, starts, sample.least_sd)


def climb(model: Mixture, jobs: Sequence[Climb], **stopping: Any) -> list[Peaks]:
    """Run EM from every start. Samples of like size share calls to one compiled program."""
    alike: dict[tuple[int, int], list[int]] = {}
    for i, job in enumerate(jobs):
        alike.setdefault(padded_sizes(job.points, job.windows), []).append(i)
    peaks: dict[int, Peaks] = {}
    for sizes, members in alike.items():
        rows = [_rows(jobs[i], *sizes) for i in members]
        results = _run(model, [np.concatenate(x) for x in zip(*rows, strict=True)], stopping)
        lengths = [len(of_job[0]) for of_job in rows]
        for i, length, end in zip(members, lengths, np.cumsum(lengths), strict=True):
            result: Any = take(results, slice(end - length, end))
            components = Components(*(x.T for x in result[:4]))
            peaks[i] = Peaks(components, result.converged, result.log_likelihood)
    return [peaks[i] for i in range(len(jobs))]


def padded_sizes(points: Points, windows: Windows | None) -> tuple[int, int]:
    """How many of each a compiled program takes."""
    n = len(points.x)
    size = round_up(n, least=MOST_POINTS) if n > MOST_POINTS // 2 else MOST_POINTS // 2
    if windows is None:
        return size, 0
    size = FEWEST_POINTS if n <= FEWEST_POINTS else size
    return size, round_up(len(windows.low), least=1)


def padded_points(points: Points, size: int) -> Points:
    spare = size - len(points.x)
    return Points._make(
        np.concatenate([a, np.full((*a.shape[:-1], spare), fill)], axis=-1)
        for a, fill in zip(points, (np.nan, 0, 0), strict=True)
    )


def _rows(job: Climb, size: int, windows: int) -> list[np.ndarray]:
    """The arguments of `em`, with a row for each start or resample. Any windows come last."""
    n = max(len(np.atleast_2d(job.points.counts)), len(job.starts.share))

    def by_row(*vectors: np.ndarray) -> list[np.ndarray]:
        return [np.broadcast_to(a, (n, a.shape[-1])) for a in vectors]

    return [
        *by_row(*padded_points(job.points, size), *(a.T for a in job.starts[:3])),
        np.broadcast_to(job.starts.share, n),
        np.full(n, job.least_sd),
        *by_row(*(padded(job.windows, windows) if job.windows else ())),
    ]


def _run(model: Mixture, rows: list[np.ndarray], stopping: Mapping[str, Any]) -> EMResult:
    n = len(rows[0])
    batch = max(1, _POINTS_PER_CALL // rows[0].shape[1])
    is_held = held(model)
    share_is_held = model.contaminant != "estimate"
    has_contaminant = model.contaminant != 0

    def call(first: int) -> EMResult:
        chosen = first + np.arange(batch)
        x, counts, of_contaminant, *rest = take(rows, np.minimum(chosen, n - 1))
        weights, means, sds, share, least_sd, *windows = rest
        options = {"tolerance": 1e-10, "max_steps": 5000.0, **stopping}
        options["max_steps"] = options["max_steps"] * (chosen < n)
        contaminant = Contaminant(of_contaminant, share, CONTAMINANT, share_is_held)
        results = em(
            x,
            weights,
            means,
            sds,
            counts=counts,
            least_sd=least_sd,
            contaminant=contaminant if has_contaminant else None,
            windows=Windows(*windows) if windows else None,
            held=is_held if is_held.any() else None,
            **options,
        )
        return take(jax.device_get(results), slice(n - first))

    with precision.scope():
        parts = [call(0)]  # Before the threads, or each would compile for itself.
    parts += in_threads(call, range(batch, n, batch))
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def held(model: Mixture) -> Bool[np.ndarray, "3 components"]:
    numbers = range(1, model.components + 1)
    fixed = model.fixed
    # A weight is held where its split and all those before it are. The last has no split.
    splits = [split_name(k) in fixed for k in numbers]
    others = [[f"{name}[{k}]" in fixed for k in numbers] for name in ("mean", "sd")]
    return np.array([np.logical_and.accumulate(splits), *others])


def starts(model: Mixture, sample: Sample, unanswered: float = 0.0) -> Components:
    """Each splits the times in order, which no narrow cluster of ties can capture.

    The slowest component also takes the share of trials that were `unanswered`.
    """
    k = model.components
    cutoff = np.log(model.cutoff) if sample.logged else model.cutoff
    under = np.searchsorted(sample.sorted, cutoff) / len(sample.x)
    firsts = np.array([np.clip(under, 0.05, 0.95), *_SPLITS])[:, None]
    weights = np.hstack([firsts, np.tile((1 - firsts) / max(k - 1, 1), k - 1)])
    if k > 2:
        uneven = np.random.default_rng(0).dirichlet(np.full(k, 1.5), 8 * k)
        weights = np.vstack([weights, np.ones(k), uneven + 0.02])
    weights = (weights / weights.sum(1, keepdims=True)).T
    places = weights.cumsum(0) - weights * np.array([0.84, 0.5, 0.16])[:, None, None]
    piled = sample.pile.trials / len(sample.x) if sample.pile and model.contaminant else 0
    low, means, high = sample.quantile(places * (1 - piled))
    sds = (high - low) / 2
    if k > 2:  # Narrow components may also lie within a wide one.
        widths = np.where(weights == weights.max(0), 1.5, 0.25)
        sds[:, -3 * k :] = widths[:, -3 * k :] * sample.spread
    sds = np.maximum(sds, 2 * sample.least_sd)
    if unanswered:
        weights = weights * (1 - unanswered)
        weights[-1] += unanswered
        missing = unanswered / weights[-1]
        means[-1] += missing * (sample.sorted[-1] - means[-1])
        sds[-1] *= 1 + missing
    share = np.full(weights.shape[1], 0.02 + piled)
    values = Components(weights, means, sds, share).parameters(model)
    fixed = {name: np.full(len(share), value) for name, value in model.fixed.items()}
    return Components.from_parameters(model, values | fixed)


def find_peaks(model: Mixture, samples: Sequence[Sample], **stopping: Any) -> list[Peaks]:
    """On each sample's `coarse` points."""
    jobs = [Climb.of(x, x.coarse, starts(model, x)) for x in samples]
    peaks = climb(model, jobs, **stopping)
    return [ranked(model, *pair) for pair in zip(samples, peaks, strict=True)]


def search(problem: Problem, starts: Float[np.ndarray, "starts theta"]) -> Reached:
    """For a problem of one group, with no formulas and only the contaminant's prior."""
    with precision.scope():
        searcher = Searcher(problem.penalised, problem.layout.packing.spans, starts[:1])
        peaks = take(searches.find_peaks(searcher, np.zeros(1, dtype=int), starts[None]), 0)
    point = peaks.point
    share = problem.coefficients.per_trial(point.theta, np.zeros(1, dtype=int))["contaminant"]
    heights = point.anchor - point.loss - _log_prior(problem.model, share.ravel())
    return Reached(point.theta, peaks.converged, heights)


def _log_prior(model: Model, share: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
    """The default penalty on a contaminant's share."""
    if model.contaminant != "estimate":
        return np.zeros(len(share))
    return (CONTAMINANT.a - 1) * np.log(share) + (CONTAMINANT.b - 1) * np.log1p(-share)


def ranked(model: Mixture, sample: Sample, peaks: Peaks) -> Peaks:
    """A component that has shrunk on to a few trials makes a high peak, but a spurious one."""
    weights, means, sds, share = peaks.components
    height = peaks.log_likelihood + 1e-6 * peaks.converged + _log_prior(model, share)
    height -= _COLLAPSE * (sds < AT_FLOOR * sample.least_sd).any(0)
    is_thin = (weights * len(sample.x) < LEAST_TRIALS).any(0) & (model.contaminant != 0)
    is_disordered = (np.diff(means, axis=0) < 0).any(0)
    order = np.lexsort((-height, is_thin, is_disordered))
    return Peaks(peaks.components.take(order), *(x[order] for x in peaks[1:]))
