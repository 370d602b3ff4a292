"""Many samples' resamples, refitted on a few nodes for each sample and checked on all its points.

A time's score is smooth, so it is close to the polynomial through its values at the nodes of the
sample's Gauss rule. Each point therefore hands its count to the nodes, in the shares of Lagrange's
basis, and one matrix does that for every resample.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxbeh.core.compiled.packing import round_up
from jaxbeh.design.priors import CONTAMINANT
from jaxbeh.mixture import lanes
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.maxima import ROUGH, Climb, climb, held, padded_points, padded_sizes
from jaxbeh.mixture.model import Mixture
from jaxbeh.mixture.samples import Points, Sample
from jaxbeh.mixture.steps import FAR, Conditions
from jaxbeh.mixture.windows import padded
from jaxbeh.numerics.gauss_rule import gauss_rules

BATCH = 32  # Samples that climb together.
_NODES = 32
# The multiplications in one product of matrices. For more, BLAS wakes threads that then spin.
_MOST_PRODUCTS = 2**17
_SAME = 1e-8  # A node this close to a point stands for it alone.
# The squared gradient on all the points, in units of the complete data's information.
_TOLERANCE = 1e-4

_Posed = tuple[lanes.Shared, lanes.Resamples]  # One sample's.


class _Rule(NamedTuple):
    x: Float[np.ndarray, " nodes"]
    shares: Float[np.ndarray, "points nodes"]


def refit(model: Mixture, samples: Sequence[Sample], jobs: Sequence[Climb]) -> list[Components]:
    """As `climb` with `ROUGH`, for at most `BATCH` jobs that each have one start."""
    rules = _rules(samples, [job.points for job in jobs])
    centres = [float(job.starts.weights[:, 0] @ job.starts.means[:, 0]) for job in jobs]
    windows = round_up(max(len(job.windows.low) if job.windows else 1 for job in jobs), least=1)
    posed = []
    for sample, job, (x, shares), centre in zip(samples, jobs, rules, centres, strict=True):
        nodes = Points(x, _handed_on(job.points.counts, shares), sample.contaminant_log_density(x))
        posed.append(_posed(model, job, nodes, centre, windows))
    refitted = []
    doubted = []
    for job, ends, centre in zip(jobs, _climbed(posed), centres, strict=True):
        slopes = lanes.slopes(*_posed(model, job, _padded(job), centre, windows), ends)
        doubted.append(np.flatnonzero(~(slopes < _TOLERANCE)))
        weights, means, sds = np.split(ends.T[:-1], 3)
        components = Components(weights, means + centre, sds, ends[:, -1])
        refitted.append(components if held(model).any() else components.ordered())
    again = [i for i, rows in enumerate(doubted) if len(rows)]
    exact = climb(model, [_only(jobs[i], doubted[i]) for i in again], **ROUGH)
    for i, peaks in zip(again, exact, strict=True):
        for values, better in zip(refitted[i], peaks.components, strict=True):
            values[..., doubted[i]] = better
    return refitted


def gauss_points(sample: Sample, points: Points, size: int) -> Points:
    """The Gauss rule of the sample's own `points`."""
    sizes = np.array([len(points.x)])
    (nodes,), (counts,) = gauss_rules(_drawn_in(sample, points.x), points.counts, sizes, size)
    x = _spread_out(sample, nodes)
    return Points(x, counts, sample.contaminant_log_density(x))


def _drawn_in(sample: Sample, x: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
    """A polynomial would spend its degrees on the gap before a far outlier."""
    return np.arcsinh((x - sample.quantile([0.5])) / (2 * sample.spread))


def _spread_out(sample: Sample, drawn_in: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
    return sample.quantile([0.5]) + 2 * sample.spread * np.sinh(drawn_in)


def _rules(samples: Sequence[Sample], points: Sequence[Points]) -> list[_Rule]:
    """From each sample's own counts, which are the first. Spare nodes get no share."""
    places = [_drawn_in(sample, each.x) for sample, each in zip(samples, points, strict=True)]
    counts = np.concatenate([each.counts[0] for each in points])
    sizes = np.array([len(x) for x in places])
    all_nodes, _ = gauss_rules(np.concatenate(places), counts, sizes, _NODES)
    rules = []
    for sample, x, nodes in zip(samples, places, all_nodes, strict=True):
        nearest = x[np.abs(x[:, None] - nodes).argmin(0)]
        nodes = np.unique(np.where(np.abs(nearest - nodes) < _SAME, nearest, nodes))
        nodes = x if len(x) <= _NODES else nodes
        shares = np.zeros((len(x), _NODES))
        shares[:, : len(nodes)] = _lagrange(nodes, x)
        rules.append(_Rule(np.resize(_spread_out(sample, nodes), _NODES), shares))
    return rules


def _lagrange(
    nodes: Float[np.ndarray, " nodes"], x: Float[np.ndarray, " points"]
) -> Float[np.ndarray, "points nodes"]:
    """At each `x`, the polynomials that are 1 at one node and 0 at the others."""
    apart = nodes[:, None] - nodes + np.eye(len(nodes))
    away = x[:, None] - nodes
    is_at_node = away == 0
    basis = away.prod(1, keepdims=True) / (away + is_at_node) / apart.prod(1)
    return basis + is_at_node


def _handed_on(
    counts: Float[np.ndarray, "resamples points"], shares: Float[np.ndarray, "points nodes"]
) -> Float[np.ndarray, "resamples nodes"]:
    rows = max(_MOST_PRODUCTS // shares.size, 1)
    return np.concatenate([counts[i : i + rows] @ shares for i in range(0, len(counts), rows)])


def _climbed(posed: Sequence[_Posed]) -> list[Float[np.ndarray, "resamples size"]]:
    samples, resamples = zip(*posed, strict=True)
    spare = [samples[0]] * (BATCH - len(samples))  # So that every batch has one shape.
    common = jax.tree.map(lambda *x: np.concatenate(x), *samples, *spare)
    together = jax.tree.map(lambda *x: np.concatenate(x), *resamples)
    lengths = [len(each.total) for each in resamples]
    together = together._replace(sample=np.repeat(np.arange(len(posed)), lengths))
    return np.split(lanes.climb_all(common, together), np.cumsum(lengths)[:-1])


def _padded(job: Climb) -> Points:
    """All its points, in one of a few sizes."""
    size, _ = padded_sizes(job.points, job.windows)
    x, counts, of_contaminant = padded_points(job.points, size)
    return Points(np.where(np.isnan(x), x[0], x), counts, of_contaminant)


def _posed(model: Mixture, job: Climb, points: Points, centre: float, windows: int) -> _Posed:
    """About the `centre`, since raw moments about 0 could cancel."""
    weights, means, sds, share = job.starts.take(0)
    total = job.points.counts.sum(1)
    limits = seen = None
    if job.windows:
        low, high, counts, of_contaminant = padded(job.windows, windows)
        ends = np.clip([low - centre, high - centre], -FAR, FAR)
        limits = np.array([*ends, np.zeros(windows), of_contaminant])
        seen = np.broadcast_to(counts, (len(total), windows))
    prior = CONTAMINANT.a - 1, CONTAMINANT.b - 1
    conditions = Conditions(
        limits,
        np.concatenate([weights, means - centre, sds, [share]]),
        np.append(held(model), model.contaminant != "estimate").astype(float),
        np.array([0, *prior, job.least_sd, ROUGH["tolerance"], ROUGH["max_steps"]]),
    )
    of_contaminant = np.exp(points.contaminant) if model.contaminant != 0 else None
    sample = lanes.Shared(points.x - centre, of_contaminant, conditions)
    resamples = lanes.Resamples(np.zeros(len(total), dtype=int), points.counts, total, seen)
    return jax.tree.map(lambda x: x[None], sample), resamples


def _only(job: Climb, resamples: Int[np.ndarray, " some"]) -> Climb:
    windows = job.windows
    if windows and windows.counts.ndim > 1:
        windows = windows._replace(counts=windows.counts[resamples])
    points = job.points._replace(counts=job.points.counts[resamples])
    return job._replace(points=points, windows=windows)
