"""Nodes: values of a learner's parameters that cover their posterior evenly.

A cheap normal approximation maps the posterior of `q` and the coupling. A lattice is drawn through
that map, and then through the approximate conditionals of `r` and `alpha`. The map's axes are
`u = asinh(coupling × states)` and `log_sd = log sqrt(q)`.

Only the passes over the states are compiled. The rest is many small steps, which NumPy takes in far
less time than XLA needs to compile them.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.special import ndtri

from jaxbeh import programs
from jaxbeh.learning import chain
from jaxbeh.learning.chain import Sites
from jaxbeh.learning.density import Approximation, Joint
from jaxbeh.learning.likelihood import Parameters
from jaxbeh.numerics.precision import fetch

WIDER = 1.2  # Than the normal approximation, for what is drawn from it.
_SD_RANGE = (1e-3, 4.0)
_MOST_COUPLING = 8.0
_FINER = 6  # Fine cells along each side of a cell of the map.
_NEGLIGIBLE = 12  # In log density.
# How much the points crowd to the ends of each axis of the lattice.
_CROWDING_WITH_TIMES = (0.75, 0.3, 0.2, 0, 0)  # The coupling, alpha, q, r and a pinned state.
_CROWDING_WITHOUT = (0.8, 0)  # q and a pinned state.
_WHOLE_VECTORS = 16  # Compiled loops are quickest over a multiple of so many values.


class Nodes(NamedTuple):
    """Each has the stand-ins that suit it, and the states' mean and variance under those."""

    parameters: Parameters
    sites: Sites
    mean: Float[Array, "states n"]
    variance: Float[Array, "states n"]
    log_ratio: Float[np.ndarray, " n"]  # The prior over the density that they were drawn from.
    spare_score: Float[np.ndarray, " n"]  # A standard normal one, for a state that is pinned.


class _Map(NamedTuple):
    """The approximate posterior over cells of `u` and `log_sd`."""

    edges: list[Float[np.ndarray, " _"]]  # Of the couplings, and of the SDs.
    log_likelihood: Float[np.ndarray, "couplings sds"]  # At the centres, with the user's priors.
    sites: Sites
    r: Float[Any, " cells"]

    def finely(self, states: int) -> tuple[list[np.ndarray], Float[np.ndarray, "rows columns"]]:
        """The edges of finer cells and their log masses, with the likelihood interpolated."""
        # It falls ever faster in the tails, where a straight line would pass far below it.
        straightened = np.log1p(-self.log_likelihood / 2)
        edges = []
        for coarse in self.edges:
            cells = np.arange(len(coarse) - 1)
            fine_places = np.arange(_FINER * len(cells) + 1) / _FINER
            fine = np.interp(fine_places, np.arange(len(coarse)), coarse)
            between = np.interp(_centres(fine), _centres(coarse), cells)
            shares = np.maximum(1 - np.abs(between[:, None] - cells), 0)
            straightened = (shares @ straightened).T
            edges.append(fine)
        u, log_sd = map(_centres, edges)
        log_areas = np.log(np.diff(edges[0])[:, None] * np.diff(edges[1]))
        log_prior = _log_prior(u[:, None], log_sd, states)
        return edges, -2 * np.expm1(straightened) + log_areas + log_prior

    def in_cells(self, cells: Int[np.ndarray, " n"]) -> tuple[Sites, Float[Any, " n"]]:
        """The stand-ins and `r`."""
        return jax.tree.map(lambda x: np.asarray(x).take(cells, axis=-1), (self.sites, self.r))


def _centres(edges: Float[np.ndarray, " cells+1"]) -> Float[np.ndarray, " cells"]:
    return (edges[1:] + edges[:-1]) / 2


def _log_prior(u: np.ndarray, log_sd: np.ndarray, states: int) -> np.ndarray:
    """The default one, on the map's axes."""
    return np.log(np.cosh(u)) - 2 * (np.sinh(u) / states) ** 2 + log_sd - 2 * np.exp(2 * log_sd)


def _first_map(joint: Joint) -> _Map:
    """Even cells, with nothing known of the likelihood."""
    states = joint.answers.states
    couplings, sds = (1, 12) if joint.y is None else (14, 8)
    most_u = math.asinh(_MOST_COUPLING * states)
    # With no answers, only the sign of beta says which way the state is up.
    highest_u = most_u if joint.answers.total.any() else 0
    lowest_log_sd, highest_log_sd = np.log(_SD_RANGE)
    lowest_log_sd -= math.log(max(states / 100, 1))
    edges = [
        np.linspace(-most_u, highest_u, couplings + 1),
        np.linspace(lowest_log_sd, highest_log_sd, sds + 1),
    ]
    r = 1.0 if joint.y is None else (joint.y**2).sum() / joint.timed.sum()
    sites = chain.first_sites(joint.answers, couplings * sds)
    return _Map(edges, np.zeros((couplings, sds)), sites, np.full(couplings * sds, r))


def _evaluated(joint: Joint, edges: list[np.ndarray], old: _Map) -> _Map:
    """At the centres of these cells, starting from the stand-ins that the `old` map has there."""
    states = joint.answers.states
    shape = old.log_likelihood.shape
    rows, columns = np.indices(shape).reshape(2, -1)
    u = _centres(edges[0])[rows]
    log_sd = _centres(edges[1])[columns]
    old_rows = old.edges[0][1:-1].searchsorted(u)
    old_columns = old.edges[1][1:-1].searchsorted(log_sd)
    start = old.in_cells(old_rows * shape[1] + old_columns)
    settled = _settled(joint, log_sd, np.sinh(u) / states, _log_prior(u, log_sd, states), *start)
    log_mass = fetch(settled.log_mass).reshape(shape)
    is_finite = np.isfinite(log_mass)
    log_likelihood = np.full(shape, -1e6)
    log_likelihood[is_finite] = log_mass[is_finite] - log_mass[is_finite].max(initial=-np.inf)
    return _Map(edges, log_likelihood, settled.sites, settled.r)


@programs.jit
def _settled(
    joint: Joint, log_sd: Array, coupling: Array, log_prior: Array, sites: Sites, r: Array
) -> Approximation:
    def improve(step: Array, last: Approximation) -> tuple[Approximation, Array]:
        now = joint.improve(log_sd, coupling, last, step)
        log_posterior = now.log_mass + log_prior
        matters = log_posterior > jnp.nanmax(log_posterior) - _NEGLIGIBLE
        return now, jnp.where(matters, now.movement, 0).max()

    return chain.settle(improve, Approximation.of(sites, r), joint.answers.states)


def _rezoned(
    edges: Float[np.ndarray, " fine+1"], log_mass: Float[np.ndarray, " fine"]
) -> Float[np.ndarray, " cells+1"]:
    """Edges that crowd where the mass is. A peak may be half a cell from where it seems."""
    mass = np.exp((log_mass - log_mass.max()) / 3)
    if len(mass) > _FINER:
        mass = np.convolve(mass, np.ones(_FINER + 1), "same")
    total = np.append(0, np.cumsum(mass + 1e-3))
    return np.interp(np.linspace(0, total[-1], len(mass) // _FINER + 1), total, edges)


def _mapped(joint: Joint) -> _Map:
    """Each round moves the cells to where the last one found the mass."""
    states = joint.answers.states
    first = _first_map(joint)
    mapped = _evaluated(joint, first.edges, first)
    for _ in range(1 + (states > 200) + (states > 3000)):
        fine, log_mass = mapped.finely(states)
        edges = [_rezoned(fine[axis], np.logaddexp.reduce(log_mass, 1 - axis)) for axis in range(2)]
        mapped = _evaluated(joint, edges, mapped)
    return mapped


@functools.cache
def _lattice(n: int, timed: bool) -> Float[np.ndarray, "axes n"]:
    """The Korobov lattice with the least worst-case error, shifted off the faces of the cube."""
    axes = len(_CROWDING_WITH_TIMES if timed else _CROWDING_WITHOUT)
    candidates = range(2, min(n // 2, 600))
    powers = np.array([[pow(a, k, n) for k in range(axes)] for a in candidates])
    x = np.arange(n) * powers[:, :, None] % n / n
    errors = (1 + 6 * (x * x - x + 1 / 6)).prod(1).sum(1)
    best = powers[errors.argmin()]
    shifts = (np.arange(axes)[:, None] * 0.618 * n).astype(int)
    return ((np.arange(n) * best[:, None] + shifts) % n + 0.5) / n


@functools.cache
def _crowded_lattice(
    n: int, timed: bool
) -> tuple[Float[np.ndarray, "axes n"], Float[np.ndarray, " n"]]:
    """A lattice errs most at the faces of its cube, which are the tails, so points crowd there.

    With them comes the log of the volume that each stands for. The first few are repeated to fill
    the last vector, and then stand for none.
    """
    points = np.pad(_lattice(n, timed), ((0, 0), (0, -n % _WHOLE_VECTORS)), "wrap")
    crowding = np.array(_CROWDING_WITH_TIMES if timed else _CROWDING_WITHOUT)[:, None]
    log_volumes = np.log(1 - crowding * np.cos(2 * np.pi * points)).sum(0)
    log_volumes[n:] = -np.inf
    return points - crowding * np.sin(2 * np.pi * points) / (2 * np.pi), log_volumes


def _through(
    masses: Float[np.ndarray, "#n cells"],
    edges: Float[np.ndarray, " cells+1"],
    quantiles: Float[np.ndarray, " n"],
) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """The cell, the value and the log density at these quantiles of a histogram."""
    masses = masses / masses.sum(1, keepdims=True)
    ends = masses.cumsum(1)
    cell = (ends[:, :-1] < quantiles[:, None]).sum(1)
    chosen = np.arange(len(masses)), cell
    width = np.diff(edges)[cell]
    value = edges[cell + 1] - width * (ends[chosen] - quantiles) / masses[chosen]
    return cell, value, np.log(masses[chosen] / width)


def place_nodes(joint: Joint, n: int) -> Nodes:
    """`n` of them, and then a few with no weight."""
    states = joint.answers.states
    has_times = joint.y is not None
    mapped = _mapped(joint)
    points, log_volumes = _crowded_lattice(n, has_times)
    # Without times only that of q matters.
    for_coupling, for_alpha, for_q, for_r = points[:4] if has_times else points[[0, 1, 0, 1]]

    # The coupling, and then q.
    edges, log_mass = mapped.finely(states)
    masses = np.exp(0.95 * (log_mass - log_mass.max())) + 1e-30
    row, u, log_density_of_u = _through(masses.sum(1)[None], edges[0], for_coupling)
    if not has_times:
        u = 0 * u
        log_density_of_u = 0
    given_u = masses[row] if has_times else masses.sum(0, keepdims=True)
    column, log_sd, log_density_of_sd = _through(given_u, edges[1], for_q)
    sites, r = mapped.in_cells(row // _FINER * mapped.log_likelihood.shape[1] + column // _FINER)

    draws = log_sd, np.sinh(u) / states, for_r, ndtri(for_alpha)
    p, sites, mean, variance, of_the_rest = _given_q_and_coupling(joint, sites, r, *draws)
    log_ratio = fetch(of_the_rest) + _log_prior(u, log_sd, states)
    log_ratio += log_volumes - log_density_of_sd - log_density_of_u
    return Nodes(p, sites, mean, variance, log_ratio, spare_score=ndtri(points[-1]))


@programs.jit
def _given_q_and_coupling(
    joint: Joint, sites: Sites, r: Array, log_sd: Array, coupling: Array, for_r: Array, z: Array
) -> tuple[Parameters, Sites, Array, Array, Float[Array, " n"]]:
    """The first fields of `Nodes`, with `r` at the quantile `for_r` and `alpha` at the score `z`.

    Their `log_ratio` is only that of those two and of the user's priors.
    """
    has_times = joint.y is not None

    # With few times, log r is skewed, so it is drawn with the heavy tails of a logistic.
    if has_times:
        improved = joint.improve(log_sd, coupling, Approximation.of(sites, r), 0)
        scale_of_log_r = 0.6 * jnp.sqrt(2 / jnp.maximum(joint.timed.sum() - 1, 1))
        sites = improved.sites
        r = improved.r * (for_r / (1 - for_r)) ** scale_of_log_r

    # Then alpha.
    p = joint.parameters(log_sd, coupling, r)
    normal, slope, alpha_mean, alpha_sd = joint.with_alpha_free(p, sites)
    alpha = joint.unless_fixed("alpha", alpha_mean + WIDER * alpha_sd * z)
    mean = normal.mean + slope * (alpha - p.alpha)
    p = p._replace(alpha=alpha)

    log_ratio = joint.log_prior_ratio(p, log_sd, coupling)
    if has_times:
        log_ratio += joint.is_free("alpha") * (z * z / 2 + jnp.log(alpha_sd))
        log_ratio -= joint.is_free("r") * jnp.log(for_r * (1 - for_r))

    of_times, _ = joint.times(p)
    sites, mean, variance = chain.matched(
        joint.state_prior(p), of_times, joint.answers, sites, mean, normal.variance
    )
    return p, sites, mean, variance, log_ratio
