"""Accuracy alone on one fixed grid: slower than the grid that follows the state, but sure.

After a long streak the state has a hard edge on one side and a long tail on the other, which no
normal distribution can follow. This grid is fine near chance and coarse far from it. The prior of
`q` is the default one.

A sudden change can put the state where the earlier trials gave it under 1e-30. So every step is a
sum of positive terms: the rounding of an eigenbasis or an FFT would let it leap there for 1e-16.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.interpolate import CubicSpline
from scipy.sparse import csr_array

from jaxbeh.learning.estimate import LEVELS
from jaxbeh.learning.learners import Learner
from jaxbeh.learning.model import StartPrior

_FINEST = 0.0125  # Spacings at 0.
_COARSEST = 0.05
_BEND = 2.0  # How far from 0 the spacing starts to grow.
_MOST_SD = 4.0  # Here an SD is that of a step, sqrt(q).
_TRIED_SDS = 14
_MIXED_SDS = 8
_NEGLIGIBLE = 12  # In log density.
_LONGEST_STEP = 15  # In SDs.
_RESOLVED = 0.8  # A normal density whose SD is this many cells keeps its variance to 2e-4.
_FLOOR = 1e-250
_SLIGHT = 1e-6  # A singular value, over the largest.
_PATHS = 20_000  # A share of them has a standard error of 0.0035 at most.


class FixedGridPosterior(NamedTuple):
    q: Float[np.ndarray, " 3"]  # At each of LEVELS.
    state: Float[np.ndarray, "3 states"]  # The same, from x_0.
    p_above_chance: Float[np.ndarray, " states"]
    p_improved: Float[np.ndarray, " states"]
    log_likelihood: float  # Its posterior mean.


class _Grid(NamedTuple):
    edges: Float[np.ndarray, " points+1"]  # The middle one is 0.
    x: Float[np.ndarray, " points"]
    start: Float[np.ndarray, " points"]  # The prior masses of x_0.
    likelihood: Float[np.ndarray, "trials points"]  # Over each trial's largest.
    log_scale: float  # What that leaves out.

    @classmethod
    def of(cls, learner: Learner, prior: StartPrior, spacing: float, most_sd: float) -> "_Grid":
        reach = (
            max(10, abs(prior.mean) + 5 * prior.sd) + 6 * min(most_sd, 1.5) * learner.length**0.5
        )
        each_side = int(_BEND / spacing * np.arcsinh(reach / _BEND))
        places = np.arange(-2 * each_side, 2 * each_side + 1) * spacing / 2
        edges = _BEND * np.sinh(places[::2] / _BEND)
        x = _BEND * np.sinh(places[1::2] / _BEND)
        start = np.diff(edges) * np.exp(-(((x - prior.mean) / prior.sd) ** 2) / 2)
        run = learner.run
        log_odds = run.offset[:, None] + x
        log_probs = run.correct[:, None] * log_odds - run.total[:, None] * np.logaddexp(0, log_odds)
        largest = log_probs.max(1, keepdims=True)
        return cls(edges, x, start / start.sum(), np.exp(log_probs - largest), largest.sum())

    def kernel(self, sd: float) -> csr_array:
        """The chance of a step from each row to each column.

        Where the cells are too wide for a normal density, steps to the two neighbours give the same
        mean and variance.
        """
        widths = np.diff(self.edges)
        z = (self.x - self.x[:, None]) / max(sd, _RESOLVED * widths.min())
        normal = widths * np.exp(-z * z / 2) * (np.abs(z) < _LONGEST_STEP)
        normal /= normal.sum(1, keepdims=True)
        flow = sd**2 / (2 * np.diff(self.x))
        to_neighbours = (np.diag(flow, 1) + np.diag(flow, -1)) / widths[:, None]
        to_neighbours += np.diag(1 - to_neighbours.sum(1))
        is_resolved = sd >= _RESOLVED * widths[:, None]
        return csr_array(np.where(is_resolved, normal, to_neighbours))

    def backward(self, kernel: csr_array) -> tuple[Float[np.ndarray, "states points"], float]:
        """The later answers' likelihood at each state, over its largest; and the log likelihood."""
        of_later = np.ones((len(self.likelihood) + 1, len(self.x)))
        largest = []
        for t in reversed(range(len(self.likelihood))):
            now = kernel @ (of_later[t + 1] * self.likelihood[t]) + _FLOOR
            largest.append(now.max())
            of_later[t] = now / largest[-1]
        return of_later, np.log(largest).sum() + np.log(self.start @ of_later[0]) + self.log_scale


class _SDPosterior(NamedTuple):
    """A few SDs and weights that stand for it, and a grid to suit them."""

    grid: _Grid
    sds: Float[np.ndarray, " mixed"]
    weights: Float[np.ndarray, " mixed"]
    q: Float[np.ndarray, " 3"]
    log_likelihood: float


def _sharpest(learner: Learner) -> float:
    """The least SD that one row's likelihood can have."""
    return 2 / float(learner.run.total.max()) ** 0.5


def resolves(learner: Learner) -> bool:
    """Whether the finest cells are narrow enough for the largest block."""
    return _sharpest(learner) >= _FINEST


def _sd_posterior(learner: Learner, prior: StartPrior) -> _SDPosterior:
    """Zooms in on the posterior of `u = asinh(sqrt(q) / unit)`, which a long run makes narrow."""
    # A walk with smaller steps than this is too slow for the answers to show.
    unit = (learner.length * learner.run.total.sum()) ** -0.5

    def log_prior(u: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        return np.log(np.cosh(u)) - 2 * (unit * np.sinh(u)) ** 2

    low, high = 0.0, np.arcsinh(_MOST_SD / unit)
    spacing = _COARSEST
    while True:
        tried = np.linspace(low, high, _TRIED_SDS)
        sds = unit * np.sinh(tried)
        grid = _Grid.of(learner, prior, spacing, sds[-1])
        log_likelihoods = np.array([grid.backward(grid.kernel(sd))[1] for sd in sds])
        log_density = log_likelihoods + log_prior(tried)
        kept = np.flatnonzero(log_density > log_density.max() - _NEGLIGIBLE)
        low, high = tried[np.clip([kept[0] - 1, kept[-1] + 1], 0, _TRIED_SDS - 1)]
        needed_spacing = max(min(sds[log_density.argmax()] / 2, _sharpest(learner) / 3), _FINEST)
        if np.ptp(kept) + 1 >= _TRIED_SDS / 2 and needed_spacing > 0.7 * spacing:
            break
        spacing = min(spacing, needed_spacing)
    edges = np.linspace(low, high, 1001)
    u = (edges[1:] + edges[:-1]) / 2
    # The likelihood is an even function of u, so it is level at 0.
    ends = ("clamped" if tried[0] == 0 else "not-a-knot", "not-a-knot")
    log_likelihoods = CubicSpline(tried, log_likelihoods, bc_type=ends)(u)  # pyright: ignore
    masses = np.exp(log_likelihoods + log_prior(u) - log_density.max())
    masses /= masses.sum()
    q = (unit * np.sinh(np.interp(LEVELS, np.append(0, masses.cumsum()), edges))) ** 2
    nodes, weights = _gauss_rule(u, masses)
    return _SDPosterior(grid, unit * np.sinh(nodes), weights, q, masses @ log_likelihoods)


def _gauss_rule(
    u: Float[np.ndarray, " n"], masses: Float[np.ndarray, " n"]
) -> tuple[Float[np.ndarray, " mixed"], Float[np.ndarray, " mixed"]]:
    """The nodes and weights for these masses, by Golub and Welsch's method."""
    powers = np.vander(u - masses @ u, _MIXED_SDS, increasing=True)
    orthonormal = np.linalg.qr(np.sqrt(masses)[:, None] * powers)[0]
    nodes, vectors = np.linalg.eigh(orthonormal.T * u @ orthonormal)
    return nodes, vectors[0] ** 2


def _forward(grid: _Grid, sd: float) -> Iterator[tuple[Float[np.ndarray, " points"], float]]:
    """Each state's posterior masses, and the chance that it exceeds `x_0`.

    The joint posterior of `x_t` and `x_0` is `(of_earlier * of_later[t]) @ origins.T`. The walk
    forgets its start, so ever fewer columns are needed.
    """
    kernel = grid.kernel(sd)
    onward = kernel.T.tocsr()
    of_later, _ = grid.backward(kernel)
    first = grid.start * of_later[0]
    origins = np.eye(len(first))[:, first > _SLIGHT * first.max()]
    of_earlier = grid.start[:, None] * origins
    # Within one cell, either state is as likely to be the higher.
    from_below = origins.cumsum(0) - origins / 2
    from_anywhere = origins.sum(0)
    yield first / first.sum(), 0.5
    for t, likelihood in enumerate(grid.likelihood, 1):
        of_earlier = onward @ of_earlier * likelihood[:, None]
        joint = of_earlier * of_later[t, :, None]
        masses = np.maximum(joint @ from_anywhere, 0)
        total = masses.sum()
        yield masses / total, np.vdot(joint, from_below) / total
        of_earlier /= total
        if t >= 4 and t.bit_count() == 1:
            squares, directions = np.linalg.eigh((joint / total).T @ (joint / total))
            kept = directions[:, squares > _SLIGHT**2 * squares[-1]]
            of_earlier = of_earlier @ kept
            from_below = from_below @ kept
            from_anywhere = from_anywhere @ kept


def posterior(learner: Learner, prior: StartPrior) -> FixedGridPosterior:
    grid, sds, weights, q, log_likelihood = _sd_posterior(learner, prior)
    below = np.zeros((learner.length + 1, len(grid.edges)))
    p_improved = np.zeros(learner.length + 1)
    for sd, weight in zip(sds, weights, strict=True):
        for t, (masses, p_above_start) in enumerate(_forward(grid, sd)):
            below[t, 1:] += weight * masses
            p_improved[t] += weight * p_above_start
    below = below.cumsum(1, out=below)
    return FixedGridPosterior(
        q,
        state=np.array([np.interp(LEVELS, row, grid.edges) for row in below]).T,
        p_above_chance=np.clip(1 - below[:, len(grid.x) // 2], 0, 1),
        p_improved=np.clip(p_improved, 0, 1),
        log_likelihood=float(log_likelihood + learner.log_orders),
    )


def pairwise(
    learner: Learner, prior: StartPrior, chosen: Int[np.ndarray, " some"]
) -> Float[np.ndarray, "some some"]:
    """The probability that each column's state exceeds each row's, among paths from the posterior.

    Exact sums would take a pass over the run for each row. The paths are the same on every call.
    """
    grid, sds, weights, _, _ = _sd_posterior(learner, prior)
    generator = np.random.default_rng(0)
    counts = np.diff(np.round(_PATHS * np.append(0, weights.cumsum()))).astype(int)
    paths = [_paths(grid, sd, n, chosen, generator) for sd, n in zip(sds, counts, strict=True) if n]
    cells = np.hstack(paths)
    higher = np.array([[np.count_nonzero(later > row) for later in cells] for row in cells])
    return 0.5 + (higher - higher.T) / (2 * _PATHS)  # A tie counts as a half.


def _paths(
    grid: _Grid, sd: float, n: int, chosen: Int[np.ndarray, " some"], generator: np.random.Generator
) -> Int[np.ndarray, "some n"]:
    """The cell of each path on the `chosen` trials, which are in order."""
    kernel = grid.kernel(sd)
    row_starts = kernel.indptr[:-1]
    row_sizes = np.diff(kernel.indptr)
    of_later, _ = grid.backward(kernel)
    first = grid.start * of_later[0]
    cell = generator.choice(len(first), n, p=first / first.sum())
    wanted = set(chosen)
    cells = []
    for t in range(chosen[-1] + 1):
        masses = kernel.data * (grid.likelihood[t] * of_later[t + 1] + _FLOOR)[kernel.indices]
        # Each row sums to 1, so row i covers i to i + 1 of one running sum.
        ends = np.cumsum(masses / np.add.reduceat(masses, row_starts).repeat(row_sizes))
        cell = kernel.indices[np.searchsorted(ends[:-1], cell + generator.random(n))]
        if t in wanted:
            cells.append(cell.astype(np.int16))
    return np.array(cells)
