"""Each person's likelihood with their effects integrated out, by adaptive quadrature.

Everything here is for a hierarchy whose only layer is its people.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array, Float

from jaxbeh import programs
from jaxbeh.core.compiled.hierarchy import Hierarchy
from jaxbeh.numerics import precision

TOLERANCE = 0.05  # In the total log likelihood.
_ORDERS = {1: 21, 2: 11, 3: 7}  # Gauss-Hermite nodes along each axis, by dimension.
_POINTS = 256  # In more dimensions.
_MOST_REFINEMENTS = 2
_ROWS_AT_ONCE = 2**15


class Rule(NamedTuple):
    """For expectations under a standard normal."""

    nodes: Float[Any, "nodes q"]
    log_weights: Float[Any, " nodes"]


@functools.cache
def _rule(q: int, refinement: int) -> Rule:
    if q in _ORDERS:
        x, weights = np.polynomial.hermite_e.hermegauss((_ORDERS[q] - 1) * 2**refinement + 1)
        grid = np.indices([len(x)] * q).reshape(q, -1).T
        log_weights = np.log(weights / weights.sum())[grid].sum(1)
        kept = log_weights > -40
        return Rule(x[grid][kept], log_weights[kept])
    from scipy.stats import qmc  # Here, since it is slow to import.

    points = max(_POINTS // 2, 2 ** (2 * q).bit_length()) * 4**refinement
    x = scipy.special.ndtri(qmc.Sobol(q, seed=0).random(points) + 2.0**-32)  # pyright: ignore
    # Pairs of opposite points with an exact covariance are right to second order for a posterior
    # that is nearly normal. A little extra width guards against a heavy tail.
    x = x @ np.linalg.inv(np.linalg.cholesky(x.T @ x / len(x))).T
    variance = 1 + 0.3 / np.sqrt(q)
    nodes = np.concatenate([x, -x]) * np.sqrt(variance)
    log_weights = (nodes**2).sum(1) * (1 / variance - 1) / 2
    return Rule(nodes, log_weights - scipy.special.logsumexp(log_weights))


def coarsest_rule(hierarchy: Hierarchy) -> Rule:
    return _rule(hierarchy.layers[0].shape[0], 0)


class Choice(NamedTuple):
    rule: Rule
    log_likelihood: float  # By the next finer rule.
    error: float  # How far the two differ.


def choose_rule(hierarchy: Hierarchy, theta: Float[np.ndarray, " theta"]) -> Choice:
    """The coarsest rule that a finer one confirms at `theta`, if any does."""
    q = hierarchy.layers[0].shape[0]
    refinement = 0
    coarse = integrate(hierarchy, _rule(q, 0), theta[None]).sum()
    while True:
        fine = integrate(hierarchy, _rule(q, refinement + 1), theta[None]).sum()
        if abs(fine - coarse) < TOLERANCE or refinement == _MOST_REFINEMENTS:
            return Choice(_rule(q, refinement), fine, abs(fine - coarse))
        coarse = fine
        refinement += 1


def integrate(
    hierarchy: Hierarchy, rule: Rule, theta: Float[np.ndarray, "draws theta"]
) -> Float[np.ndarray, "draws people"]:
    """Without gradients. The nodes go in batches of one size, so all rules share a program."""
    batches = _batches(rule, _at_once(hierarchy), np)
    with precision.scope():
        parts = [_integrate(hierarchy, Rule(*batch), theta) for batch in zip(*batches, strict=True)]
    return functools.reduce(np.logaddexp, map(np.asarray, parts))


@programs.jit
def _integrate(
    hierarchy: Hierarchy, rule: Rule, theta: Float[Any, "draws theta"]
) -> Float[Array, "draws people"]:
    return jax.lax.map(lambda one: _summer(hierarchy, one)(rule), theta)


def marginal_log_prob(
    theta: Float[Array, " theta"], bound: tuple[Hierarchy, Rule]
) -> Float[Array, " people"]:
    """Batches are recomputed for the gradient, so that memory does not grow with the nodes."""
    hierarchy, rule = bound
    batches = _batches(rule, _at_once(hierarchy), jnp)
    sum_batch = jax.checkpoint(_summer(hierarchy, theta))  # pyright: ignore
    return jax.nn.logsumexp(jax.lax.map(sum_batch, batches), axis=0)


def _summer(
    hierarchy: Hierarchy, theta: Float[Array, " theta"]
) -> Callable[[Rule], Float[Array, " people"]]:
    (conditional,) = hierarchy.conditionals(theta)
    (people,) = hierarchy.layers

    def at(node: Float[Array, " q"], log_weight: Float[Array, ""]) -> Float[Array, " people"]:
        effects, log_ratio = conditional.at(node[:, None])
        rows = hierarchy.log_prob(hierarchy, theta, (effects,))
        return log_weight + log_ratio + people.per_level(rows)

    return lambda rule: jax.nn.logsumexp(jax.vmap(at, out_axes=1)(*rule), axis=1)


def _at_once(hierarchy: Hierarchy) -> int:
    return min(64, 2 ** max(2, (_ROWS_AT_ONCE // len(hierarchy.layers[0].level)).bit_length()))


def _batches(rule: Rule, size: int, xp: Any) -> Rule:
    """The rule with a first axis of batches. Padding has no weight."""
    spare = -len(rule.nodes) % size
    nodes = xp.pad(rule.nodes, ((0, spare), (0, 0))).reshape(-1, size, rule.nodes.shape[1])
    log_weights = xp.pad(rule.log_weights, (0, spare), constant_values=-np.inf)
    return Rule(nodes, log_weights.reshape(-1, size))
