"""Nodes: values of a learner's parameters that cover their posterior evenly.

A cheap normal approximation maps the posterior of `q` and the coupling. A lattice is drawn through
that map, and then through the approximate conditionals of `r` and `alpha`. The map's axes are
`u = asinh(coupling × states)` and `log_sd = log sqrt(q)`.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, Int

from jaxbeh.learning import chain
from jaxbeh.learning.chain import Sites
from jaxbeh.learning.density import Approximation, Joint
from jaxbeh.learning.likelihood import Parameters

WIDER = 1.2  # Than the normal approximation, for what is drawn from it.
_SD_RANGE = (1e-3, 4.0)
_MOST_COUPLING = 8.0
_FINER = 6  # Fine cells along each side of a cell of the map.
_NEGLIGIBLE = 12  # In log density.
# How much the points crowd to the ends of each axis of the lattice.
_CROWDING_WITH_TIMES = (0.75, 0.3, 0.2, 0, 0)  # The coupling, alpha, q, r and a pinned state.
_CROWDING_WITHOUT = (0.8, 0)  # q and a pinned state.


class Nodes(NamedTuple):
    """Each has the stand-ins that suit it, and the states' mean and variance under those."""

    parameters: Parameters
    sites: Sites
    mean: Float[Array, "states n"]
    variance: Float[Array, "states n"]
    log_ratio: Float[Array, " n"]  # The prior over the density that they were drawn from.


class _Map(NamedTuple):
    """The approximate posterior over cells of `u` and `log_sd`."""

    edges: tuple[Float[Array, " couplings+1"], Float[Array, " sds+1"]]
    log_likelihood: Float[Array, "couplings sds"]  # At the centres, with any priors of the user's.
    sites: Sites
    r: Float[Array, " cells"]

    def finely(self) -> tuple[list[Array], Float[Array, "fine_couplings fine_sds"]]:
        """The edges of finer cells and their log masses, with the likelihood interpolated."""
        # It falls ever faster in the tails, where a straight line would pass far below it.
        straightened = jnp.log1p(-self.log_likelihood / 2)
        edges = []
        for coarse in self.edges:
            places = np.arange(len(coarse), dtype=float)
            fine_places = np.linspace(0, places[-1], _FINER * (len(places) - 1) + 1)
            fine = jnp.interp(fine_places, places, coarse)
            interpolate = functools.partial(jnp.interp, _centres(fine), _centres(coarse))
            straightened = jax.vmap(interpolate, 1)(straightened)  # Which also swaps the axes.
            edges.append(fine)
        u, log_sd = map(_centres, edges)
        log_areas = jnp.log(jnp.diff(edges[0])[:, None] * jnp.diff(edges[1]))
        log_prior = _log_prior(u[:, None], log_sd, len(self.sites.shift))
        return edges, -2 * jnp.expm1(straightened) + log_areas + log_prior

    def in_cells(self, cells: Int[Array, " n"]) -> tuple[Sites, Float[Array, " n"]]:
        """The stand-ins and `r`."""
        return jax.tree.map(lambda x: x[..., cells], (self.sites, self.r))


def _centres(edges: Float[Array, " cells+1"]) -> Float[Array, " cells"]:
    return (edges[1:] + edges[:-1]) / 2


def _log_prior(u: Array, log_sd: Array, states: int) -> Array:
    """The default one, on the map's axes."""
    return jnp.log(jnp.cosh(u)) - 2 * (jnp.sinh(u) / states) ** 2 + log_sd - 2 * jnp.exp(2 * log_sd)


def _first_map(joint: Joint) -> _Map:
    """Even cells, with nothing known of the likelihood."""
    states = len(joint.timed)
    couplings, sds = (1, 12) if joint.y is None else (14, 8)
    most_u = math.asinh(_MOST_COUPLING * states)
    # With no answers, only the sign of beta says which way the state is up.
    highest_u = jnp.where(joint.answers.total.sum() > 0, most_u, 0)
    lowest_log_sd, highest_log_sd = np.log(_SD_RANGE)
    lowest_log_sd -= math.log(max(states / 100, 1))
    edges = (
        jnp.linspace(-most_u, highest_u, couplings + 1),
        jnp.linspace(lowest_log_sd, highest_log_sd, sds + 1),
    )
    if joint.y is None:
        r = jnp.ones((), joint.timed.dtype)
    else:
        r = (joint.timed * joint.y**2).sum() / jnp.maximum(joint.timed.sum(), 1)
    sites = chain.first_sites(joint.answers, couplings * sds)
    return _Map(edges, jnp.zeros((couplings, sds)), sites, jnp.full(couplings * sds, r))


def _refined(joint: Joint, round_number: Int[Array, ""], old: _Map) -> _Map:
    """With the cells moved to where the mass is, after the first round, and evaluated there."""
    states = len(joint.timed)
    shape = old.log_likelihood.shape
    fine, log_mass = old.finely()
    edges = tuple(_rezoned(fine[axis], jax.nn.logsumexp(log_mass, 1 - axis)) for axis in range(2))
    edges = jax.tree.map(lambda x, y: jnp.where(round_number == 0, x, y), old.edges, edges)
    centres = [_centres(along) for along in edges]
    old_rows, old_columns = (
        jnp.searchsorted(old_edges[1:-1], along, method="compare_all")
        for old_edges, along in zip(old.edges, centres, strict=True)
    )
    old_cells = (old_rows[:, None] * shape[1] + old_columns).ravel()
    u, log_sd = (x.ravel() for x in jnp.meshgrid(*centres, indexing="ij"))
    coupling = jnp.sinh(u) / states
    log_prior = _log_prior(u, log_sd, states)

    def improve(step: Array, last: Approximation) -> tuple[Approximation, Array]:
        now = joint.improve(log_sd, coupling, last, step)
        log_posterior = now.log_mass + log_prior
        matters = log_posterior > jnp.nanmax(log_posterior) - _NEGLIGIBLE
        return now, jnp.where(matters, now.movement, 0).max()

    settled = chain.settle(improve, Approximation.of(*old.in_cells(old_cells)), states)
    log_likelihood = settled.log_mass - jnp.nanmax(settled.log_mass)
    log_likelihood = jnp.nan_to_num(log_likelihood, nan=-1e6, neginf=-1e6)
    return _Map(edges, log_likelihood.reshape(shape), settled.sites, settled.r)


def _rezoned(
    edges: Float[Array, " fine+1"], log_mass: Float[Array, " fine"]
) -> Float[Array, " cells+1"]:
    """Edges that crowd where the mass is. A peak may be half a cell from where it seems."""
    mass = jnp.exp((log_mass - log_mass.max()) / 3)
    if len(mass) > _FINER:
        mass = jnp.convolve(mass, jnp.ones(_FINER + 1), "same")
    total = jnp.append(0, jnp.cumsum(mass + 1e-3))
    return jnp.interp(jnp.linspace(0, total[-1], len(mass) // _FINER + 1), total, edges)


@functools.cache
def lattice(n: int, timed: bool) -> Float[np.ndarray, "axes n"]:
    """The Korobov lattice with the least worst-case error, shifted off the faces of the cube."""
    axes = len(_CROWDING_WITH_TIMES if timed else _CROWDING_WITHOUT)
    candidates = range(2, min(n // 2, 600))
    powers = np.array([[pow(a, k, n) for k in range(axes)] for a in candidates])
    x = np.arange(n) * powers[:, :, None] % n / n
    errors = (1 + 6 * (x * x - x + 1 / 6)).prod(1).sum(1)
    best = powers[errors.argmin()]
    shifts = (np.arange(axes)[:, None] * 0.618 * n).astype(int)
    return ((np.arange(n) * best[:, None] + shifts) % n + 0.5) / n


def _crowded_lattice(
    n: int, timed: bool
) -> tuple[Float[np.ndarray, "axes n"], Float[np.ndarray, " n"]]:
    """A lattice errs most at the faces of its cube, which are the tails, so points crowd there.

    With them comes the volume that each stands for.
    """
    points = lattice(n, timed)
    crowding = np.array(_CROWDING_WITH_TIMES if timed else _CROWDING_WITHOUT)[:, None]
    volumes = (1 - crowding * np.cos(2 * np.pi * points)).prod(0)
    return points - crowding * np.sin(2 * np.pi * points) / (2 * np.pi), volumes


def _through(
    masses: Float[Array, "#n cells"],
    edges: Float[Array, " cells+1"],
    quantiles: Float[np.ndarray, " n"],
) -> tuple[Int[Array, " n"], Float[Array, " n"], Float[Array, " n"]]:
    """The cell, the value and the log density at these quantiles of a histogram."""
    shape = len(quantiles), masses.shape[1]
    masses = jnp.broadcast_to(masses / masses.sum(1, keepdims=True), shape)
    ends = jnp.cumsum(masses, 1)
    cell = (ends[:, :-1] < quantiles[:, None]).sum(1)
    mass, end = (jnp.take_along_axis(x, cell[:, None], 1)[:, 0] for x in (masses, ends))
    width = jnp.diff(edges)[cell]
    return cell, edges[cell + 1] - width * (end - quantiles) / mass, jnp.log(mass / width)


def place_nodes(joint: Joint, n: int) -> Nodes:
    states = len(joint.timed)
    has_times = joint.y is not None
    rounds = 2 + (states > 200) + (states > 3000)
    mapped = jax.lax.fori_loop(0, rounds, functools.partial(_refined, joint), _first_map(joint))
    points, volumes = _crowded_lattice(n, has_times)
    # Without times only that of q matters.
    for_coupling, for_alpha, for_q, for_r = points[:4] if has_times else points[[0, 1, 0, 1]]

    # The coupling, and then q.
    edges, log_mass = mapped.finely()
    masses = jnp.exp(0.95 * (log_mass - log_mass.max())) + 1e-30
    row, u, log_density_of_u = _through(masses.sum(1)[None], edges[0], for_coupling)
    if not has_times:
        masses = masses.sum(0, keepdims=True)
        u = 0 * u
        log_density_of_u = 0
    column, log_sd, log_density_of_sd = _through(masses[row % len(masses)], edges[1], for_q)
    coupling = jnp.sinh(u) / states
    sites, r = mapped.in_cells(row // _FINER * mapped.log_likelihood.shape[1] + column // _FINER)

    # With few times, log r is skewed, so it is drawn with the heavy tails of a logistic.
    if has_times:
        improved = joint.improve(log_sd, coupling, Approximation.of(sites, r), 0)
        sites, r = improved.sites, improved.r
    scale_of_log_r = 0.6 * jnp.sqrt(2 / jnp.maximum(joint.timed.sum() - 1, 1))
    r *= (for_r / (1 - for_r)) ** scale_of_log_r

    # Then alpha.
    p = joint.parameters(log_sd, coupling, r)
    normal, slope, alpha_mean, alpha_sd = joint.with_alpha_free(p, sites)
    z = ndtri(for_alpha)
    alpha = joint.unless_fixed("alpha", alpha_mean + WIDER * alpha_sd * z)
    mean = normal.mean + slope * (alpha - p.alpha)
    p = p._replace(alpha=alpha)

    log_ratio = joint.log_prior_ratio(p, log_sd, coupling) + _log_prior(u, log_sd, states)
    log_ratio += np.log(volumes) - log_density_of_sd - log_density_of_u
    if has_times:
        log_ratio += joint.is_free("alpha") * (z * z / 2 + jnp.log(alpha_sd))
        log_ratio -= joint.is_free("r") * np.log(for_r * (1 - for_r))

    of_times, _ = joint.times(p)
    sites, mean, variance = chain.matched(
        joint.state_prior(p), of_times, joint.answers, sites, mean, normal.variance
    )
    return Nodes(p, sites, mean, variance, log_ratio)
