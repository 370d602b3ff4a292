"""Maximum likelihood for a hierarchy, with each person integrated out by quadrature."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from jaxbeh.core.compiled.hierarchy import Hierarchy
from jaxbeh.core.compiled.objective import Objective
from jaxbeh.core.estimate import Intervals
from jaxbeh.design.links import Link
from jaxbeh.design.penalties import Penalty
from jaxbeh.inference.mle import maxima as mle
from jaxbeh.inference.mle.peaks import polish
from jaxbeh.inference.mle.quadrature import (
    Choice,
    Rule,
    choose_rule,
    coarsest_rule,
    marginal_log_prob,
)
from jaxbeh.inference.mle.quantity import on_link_scale
from jaxbeh.inference.mle.searcher import Searcher

_ROUNDS = 2
# How much farther than a normal approximation's a profile limit may lie, for that to stand in.
_NEARLY_QUADRATIC = 1.35


class Maximised(NamedTuple):
    found: mle.Estimates  # With one group.
    hierarchy: Hierarchy  # Settled at the estimate.
    choice: Choice
    whitener: Float[np.ndarray, "theta theta"]  # W Wᵀ is the covariance.


def maximise(
    hierarchy: Hierarchy,
    start: Float[np.ndarray, " theta"],
    priors: tuple[Penalty, ...],
    rows: Float[np.ndarray, "quantities theta"],
) -> Maximised:
    """The nodes follow each person's posterior, so they are placed anew as the estimate moves."""
    theta, only = start, np.zeros(1, int)
    rule = coarsest_rule(hierarchy)
    for _ in range(_ROUNDS):
        hierarchy = hierarchy.settled(theta)
        theta = polish(_searcher(hierarchy, rule, priors, start), only, theta[None]).point.theta[0]
    hierarchy = hierarchy.settled(theta)
    searcher = _searcher(hierarchy, choose_rule(hierarchy, theta).rule, priors, start)
    wanted = np.ones((1, len(rows)), dtype=bool)
    found = mle.estimate(searcher, np.array([[theta, start]]), on_link_scale(rows), wanted)
    whitener = polish(searcher, only, found.peaks[:, 1]).whitener[0]
    return Maximised(found, hierarchy, choose_rule(hierarchy, found.theta[0]), whitener)


def replicates(
    best: Maximised,
    limits: Intervals,
    spreads: Mapping[int, Link],
    count: int,
    generator: np.random.Generator,
) -> Float[np.ndarray, "count theta"]:
    """The estimate, then draws from a normal approximation; or NaN where that would mislead.

    `limits` are those of the elements of theta. `spreads` are elements such as SDs, which may reach
    a bound without spoiling the rest. Those that do are drawn between their own limits.
    """
    theta, noise = best.found.theta[0], generator.normal(size=(count, len(best.whitener)))
    noise[0] = 0
    reach = np.maximum(limits.upper - theta, theta - limits.lower)
    regular = np.isfinite(limits.se) & (reach < _NEARLY_QUADRATIC * 1.96 * limits.se)
    drawn = np.tile(theta, (count, 1))
    if not set(np.flatnonzero(~regular).tolist()) <= set(spreads):
        drawn[1:] = np.nan
        return drawn
    normal = np.linalg.norm(best.whitener, axis=1) < 2 * np.nan_to_num(limits.se, posinf=0)
    normal |= regular
    precision = np.linalg.inv(best.whitener).T[normal]
    drawn[:, normal] += noise[:, normal] @ np.linalg.inv(
        np.linalg.cholesky(precision @ precision.T)
    )
    for i in np.flatnonzero(~regular).tolist():
        link, z = (
            spreads[i],
            ((drawn[:, i] - theta[i]) / limits.se[i] if normal[i] else noise[:, i]),
        )
        low, middle, high = link.inverse(
            np.clip([limits.lower[i], theta[i], limits.upper[i]], -20, 5)
        )
        values = middle + z / 1.96 * np.where(z > 0, high - middle, middle - low)
        drawn[1:, i] = link.forward(np.clip(values[1:], *link.inverse([-20, 20])))
    return drawn


def _searcher(
    hierarchy: Hierarchy,
    rule: Rule,
    priors: tuple[Penalty, ...],
    centre: Float[np.ndarray, " theta"],
) -> Searcher:
    people = hierarchy.layers[0]
    chunks = jax.device_put(jax.tree.map(lambda x: np.asarray(x)[None], (hierarchy, rule)))
    objective = Objective(
        marginal_log_prob, chunks, jax.device_put(np.ones((1, people.levels), bool)), priors
    )
    cost = len(people.level) * len(rule.nodes)
    return Searcher(objective, np.array([[0, 1]]), centre[None], cost=cost)
