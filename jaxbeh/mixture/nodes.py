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
from jaxbeh.mixture.maxima import ROUGH, Climb, climb, held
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
# The squared error of the gradient, in units of the complete data's information.
_TOLERANCE = 1e-4


class _Rule(NamedTuple):
    x: Float[np.ndarray, " nodes"]
    shares: Float[np.ndarray, "points nodes"]


def refit(model: Mixture, samples: Sequence[Sample], jobs: Sequence[Climb]) -> list[Components]:
    """As `climb` with `ROUGH`, for at most `BATCH` jobs that each have one start."""
    rules = _rules(samples, [job.points for job in jobs])
    nodes = [
        Points(x, _handed_on(job.points.counts, shares), sample.contaminant_log_density(x))
        for sample, job, (x, shares) in zip(samples, jobs, rules, strict=True)
    ]
    refitted = _climb_on_nodes(model, jobs, nodes)
    doubted = [
        np.flatnonzero(~(_error(job.points, few, components) < _TOLERANCE))
        for job, few, components in zip(jobs, nodes, refitted, strict=True)
    ]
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
    return np.concatenate([counts[rows] @ shares for rows in _slices(len(counts), shares.size)])


def _slices(rows: int, products_per_row: int) -> list[slice]:
    length = max(_MOST_PRODUCTS // products_per_row, 1)
    return [slice(first, first + length) for first in range(0, rows, length)]


def _climb_on_nodes(
    model: Mixture, jobs: Sequence[Climb], nodes: Sequence[Points]
) -> list[Components]:
    centres = [float(job.starts.weights[:, 0] @ job.starts.means[:, 0]) for job in jobs]
    most = round_up(max(len(job.windows.low) if job.windows else 1 for job in jobs), least=1)
    each = [_posed(model, *x, most) for x in zip(jobs, nodes, centres, strict=True)]
    spare = [each[0]] * (BATCH - len(each))  # So that every batch has one shape.
    lengths = [len(few.counts) for few in nodes]
    seen = [
        np.broadcast_to(padded(job.windows, most).counts, (length, most))
        for job, length in zip(jobs, lengths, strict=True)
        if job.windows
    ]
    resamples = lanes.Resamples(
        np.repeat(np.arange(len(jobs)), lengths),
        np.concatenate([few.counts for few in nodes]),
        np.concatenate([job.points.counts.sum(1) for job in jobs]),
        np.concatenate(seen) if seen else None,
    )
    ends = lanes.climb_all(jax.tree.map(lambda *x: np.stack(x), *each, *spare), resamples)
    is_held = held(model).any()
    refitted = []
    for points, centre in zip(np.split(ends, np.cumsum(lengths)[:-1]), centres, strict=True):
        weights, means, sds = np.split(points.T[:-1], 3)
        components = Components(weights, means + centre, sds, points[:, -1])
        refitted.append(components if is_held else components.ordered())
    return refitted


def _posed(model: Mixture, job: Climb, nodes: Points, centre: float, windows: int) -> lanes.Shared:
    """About the `centre`, since raw moments about 0 could cancel."""
    weights, means, sds, share = job.starts.take(0)
    limits = None
    if job.windows:
        low, high, _, of_contaminant = padded(job.windows, windows)
        ends = np.clip([low - centre, high - centre], -FAR, FAR)
        limits = np.array([*ends, np.zeros(windows), of_contaminant])
    prior = CONTAMINANT.a - 1, CONTAMINANT.b - 1
    conditions = Conditions(
        limits,
        np.concatenate([weights, means - centre, sds, [share]]),
        np.append(held(model), model.contaminant != "estimate").astype(float),
        np.array([0, *prior, job.least_sd, ROUGH["tolerance"], ROUGH["max_steps"]]),
    )
    of_contaminant = np.exp(nodes.contaminant) if model.contaminant != 0 else None
    return lanes.Shared(nodes.x - centre, of_contaminant, conditions)


def _error(
    points: Points, nodes: Points, components: Components
) -> Float[np.ndarray, " resamples"]:
    """By how much the nodes misstate each resample's gradient, where it stopped."""
    centre = np.median(points.x)
    with np.errstate(all="ignore"):
        exact, contaminants = _moments(points, components, centre)
        rough, rough_contaminants = _moments(nodes, components, centre)
        count, first, second = (rough - exact).swapaxes(0, 1)
        means = components.means - centre
        of_means = (first - means * count) / components.sds
        of_sds = (second - means * (2 * first - means * count)) / components.sds**2 - count
        of_components = ((count**2 + of_means**2 + of_sds**2 / 2) / exact[:, 0]).sum(0)
        return of_components + (rough_contaminants - contaminants) ** 2 / (contaminants + 1)


def _moments(
    points: Points, components: Components, centre: float
) -> tuple[Float[np.ndarray, "components 3 resamples"], Float[np.ndarray, " resamples"]]:
    """The E-step: each component's count, sum and sum of squares, and the contaminant's count."""
    weights, means, sds, share = components
    means = means - centre
    powers = (points.x - centre) ** np.arange(3)[:, None]
    heights = np.log(weights * (1 - share) / (sds * np.sqrt(2 * np.pi)))
    precisions = sds**-2
    quadratics = heights - precisions * means**2 / 2, precisions * means, -precisions / 2
    coefficients = np.stack(quadratics, axis=-1)
    of_contaminant = np.exp(points.contaminant)
    moments = np.empty((len(weights), len(share), 3))
    contaminants = np.empty(len(share))
    for rows in _slices(len(share), powers.size):
        densities = np.exp(coefficients[:, rows] @ powers)
        scaled = points.counts[rows] / (densities.sum(0) + share[rows, None] * of_contaminant)
        moments[:, rows] = (densities * scaled) @ powers.T
        contaminants[rows] = share[rows] * (scaled @ of_contaminant)
    return moments.swapaxes(1, 2), contaminants


def _only(job: Climb, resamples: Int[np.ndarray, " some"]) -> Climb:
    windows = job.windows
    if windows and windows.counts.ndim > 1:
        windows = windows._replace(counts=windows.counts[resamples])
    points = job.points._replace(counts=job.points.counts[resamples])
    return job._replace(points=points, windows=windows)
