"""The states' exact posterior at each node, mixed with weights from exact likelihoods."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.special import ndtri, softmax

from jaxbeh import programs
from jaxbeh.learning import chain
from jaxbeh.learning.chain import Pin, Sites
from jaxbeh.learning.density import Joint
from jaxbeh.learning.estimate import LEVELS
from jaxbeh.learning.likelihood import Parameters
from jaxbeh.learning.marginals import Marginals, forward_backward
from jaxbeh.learning.nodes import WIDER, Nodes, place_nodes
from jaxbeh.numerics.fusion import in_one_pass
from jaxbeh.numerics.precision import fetch

_PIN = 1e4  # The precision with which a state is held, over that of one step.
_CLOSE = 0.15  # In normal scores, before the last step towards a quantile.
_MOST_STEPS = 20
_LARGEST_TERM = 3.0  # A series with a larger one means that the grid has lost the posterior.
_MOST_DOUBT = 0.05
_NARROW = 0.2  # Over a state with a smaller SD, an answer's log likelihood is all but a parabola.


class NodePosterior(NamedTuple):
    parameters: Parameters  # At each node.
    weights: Float[np.ndarray, " n"]
    log_likelihood: float  # Its posterior mean, without the binomial coefficients.
    p_improved: Float[np.ndarray, " states"]
    state: Float[np.ndarray, "3 states"]  # At each of LEVELS.
    log_rt: Float[np.ndarray, "3 states"]
    effective: float  # The effective number of nodes; 0 if too many are doubtful.


class _Mixture(NamedTuple):
    """The states' posterior at each node, and the node's weight."""

    marginals: Marginals
    weights: Float[np.ndarray, " n"]
    log_likelihood: float
    effective: float
    p_above: Float[np.ndarray, " states"]  # The pinned state, or else 0.

    def means(self) -> Float[np.ndarray, "states n"]:
        mean, sd, series = (np.asarray(x)[: len(self.p_above)] for x in self.marginals)
        return mean + sd * series[:, 1]


def _mixture(
    joint: Joint, nodes: Nodes, pinned: int | None = None, *, rematch: bool = False
) -> _Mixture:
    """Given the state `pinned`, if any, at a value that is drawn with each node.

    That turns the chance that another state exceeds it into a value of that other's distribution
    function.
    """
    pin = Pin(np.zeros((len(nodes.mean), 1)), *np.zeros((2, len(nodes.log_ratio))))
    log_ratio = nodes.log_ratio
    if pinned is not None:
        z = nodes.spare_score
        pin.is_held[pinned] = 1
        pin.sharpness[:] = _PIN / np.asarray(nodes.parameters.q)
        sd = WIDER * np.sqrt(np.asarray(nodes.variance)[pinned] + 1 / pin.sharpness)
        pin.place[:] = np.asarray(nodes.mean)[pinned] + sd * z
        log_ratio = log_ratio + np.log(sd) + (z * z + np.log(pin.sharpness)) / 2

    stand_ins = nodes.sites, nodes.mean
    if rematch:
        stand_ins = _rematched(joint, nodes.parameters, nodes.sites, pin)
    marginals, *of_nodes = _marginals(joint, nodes.parameters, *stand_ins, pin)
    below, log_likelihoods, is_finite, is_lost = map(np.asarray, of_nodes)

    log_weights = np.where(is_finite, log_likelihoods + log_ratio, -np.inf)
    with np.errstate(invalid="ignore"):
        weights = softmax(log_weights)
    doubt = weights @ is_lost + 1 - is_finite[log_ratio != -np.inf].mean()
    return _Mixture(
        marginals,
        weights,
        log_likelihood=weights @ np.where(is_finite, log_likelihoods, 0),
        effective=1 / (weights @ weights) if doubt < _MOST_DOUBT else 0,
        p_above=np.clip(1 - below[: joint.answers.states] @ weights, 0, 1),
    )


@programs.jit
def _rematched(
    joint: Joint, p: Parameters, sites: Sites, pin: Pin
) -> tuple[Sites, Float[Array, "states n"]]:
    """The stand-ins that suit the `pin`, and the states' means."""
    prior = joint.state_prior(p)
    exact = joint.times(p)[0].times(pin.sites)
    start = chain.smooth(prior, sites.times(exact))
    return chain.matched(prior, exact, joint.answers, sites, start.mean, start.variance)[:2]


@programs.jit
def _marginals(
    joint: Joint, p: Parameters, sites: Sites, near: Float[Array, "states n"], pin: Pin
) -> tuple[Marginals, Float[Array, "states n"], Float[Array, " n"], Array, Array]:
    """With the chance that each state is below the pin's place, and each node's log likelihood.

    Last come whether that is finite, and whether the node's series have lost the posterior.
    """
    of_times, log_constant = joint.times(p)
    marginals, log_mass, largest_term = forward_backward(
        joint.state_prior(p), of_times, joint.answers, sites, near, pin
    )
    is_finite = jnp.isfinite(log_mass + largest_term)
    is_lost = largest_term > _LARGEST_TERM
    marginals = marginals._replace(series=jnp.where(is_lost, 0, marginals.series))
    marginals = jax.tree.map(lambda x: jnp.where(is_finite, x, 1), marginals)
    below, _ = marginals.at(pin.place)
    return marginals, below, log_mass + log_constant, is_finite, is_lost


def _quantiles(mixture: _Mixture, alpha: Any, beta: Any) -> Float[np.ndarray, "3 states"]:
    """Of `alpha + beta x`, by Newton's method on the normal scores, inside a shrinking bracket."""
    sd = np.asarray(mixture.marginals.sd)[: len(mixture.p_above)]
    beta = np.where(np.abs(beta) < 1e-9, 1e-9, beta)
    means = alpha + beta * mixture.means()
    centre = means @ mixture.weights
    spread = np.sqrt(((means - centre[:, None]) ** 2 + (beta * sd) ** 2) @ mixture.weights)
    of_nodes = np.array(np.broadcast_arrays(alpha, beta, mixture.weights))

    scores = ndtri(LEVELS)[:, None]
    low = centre - 7 * spread
    high = centre + 7 * spread
    padded = np.zeros((len(LEVELS), len(mixture.marginals.mean)))
    x = padded[:, : len(centre)]
    x[:] = centre + 0.85 * scores * spread
    is_far = np.ones(len(LEVELS), dtype=bool)
    for _ in range(_MOST_STEPS):
        below, density = fetch(_distribution(mixture.marginals, padded, of_nodes))[
            ..., : len(centre)
        ]
        z = ndtri(np.clip(below, 1e-9, 1 - 1e-9))
        low = np.where(z < scores, x, low)
        high = np.where(z < scores, high, x)
        with np.errstate(divide="ignore", invalid="ignore"):
            newton = x + (scores - z) * np.exp(-z * z / 2) / (math.sqrt(2 * math.pi) * density)
        # Beyond the posterior's edge the slope says nothing, and a step would stall.
        is_near = (np.abs(z - scores) < 1.5) & (newton >= low) & (newton <= high)
        x[is_far] = np.where(is_near, newton, (low + high) / 2)[is_far]
        is_far &= np.where(is_near, np.abs(z - scores), 1).max(1) > _CLOSE
        if not is_far.any():
            break
    return x


@programs.jit
def _distribution(
    marginals: Marginals, x: Float[Any, "levels states"], of_nodes: Float[Any, "3 n"]
) -> Float[Array, "2 levels states"]:
    """The distribution function and the density of the mixture of `alpha + beta state`."""
    alpha, beta, weights = of_nodes
    below, density = marginals.at((x[..., None] - alpha) / beta)
    of_line = in_one_pass(jnp.where(beta > 0, below, 1 - below), density / jnp.abs(beta))
    return jnp.stack([each @ weights for each in of_line])


def above_zero(joint: Joint, n: int) -> tuple[Float[np.ndarray, " states"], float]:
    """The probability that each state is, and the effective number of the `n` nodes."""
    mixture = _mixture(joint, place_nodes(joint, n))
    return mixture.p_above, mixture.effective


def posterior(joint: Joint, n: int) -> NodePosterior:
    """From `n` nodes. The times should be centred."""
    nodes = place_nodes(joint, n)
    p = fetch(nodes.parameters)
    given_start = _mixture(joint, nodes, pinned=0)
    mixture = _mixture(joint, nodes)
    state = _quantiles(mixture, alpha=0, beta=1)
    return NodePosterior(
        p,
        mixture.weights,
        mixture.log_likelihood,
        p_improved=given_start.p_above,
        state=state,
        log_rt=state if joint.y is None else _quantiles(mixture, p.alpha, p.beta),
        effective=min(mixture.effective, given_start.effective),
    )


def pairwise(
    joint: Joint, n: int, states: Int[np.ndarray, " some"]
) -> Float[np.ndarray, "some some"]:
    """The probability that each column's state exceeds each row's. It is NaN where in doubt."""
    nodes = place_nodes(joint, n)
    rows = (_mixture(joint, nodes, pinned, rematch=True) for pinned in states)
    return np.array([np.where(row.effective, row.p_above[states], np.nan) for row in rows])


def pairwise_if_normal(
    joint: Joint, n: int, states: Int[np.ndarray, " some"]
) -> Float[np.ndarray, "some some"] | None:
    """`pairwise` for earlier rows, from one pass in all; or None, unless the states are narrow."""
    nodes = place_nodes(joint, n)
    mixture = _mixture(joint, nodes)
    variances = fetch(nodes.variance)[: states[-1] + 1]
    if not (mixture.effective > n / 2 and (variances @ mixture.weights).max() < _NARROW**2):
        return None
    # The smoother's variances solve V = gain q / rho + gain² V_next.
    p = fetch(nodes.parameters)
    noise = p.q / p.rho
    gains = 2 * variances[:-1] / (noise + np.sqrt(noise**2 + 4 * variances[:-1] * variances[1:]))
    chains = zip(mixture.weights, mixture.means().T, variances.T, gains.T, strict=True)
    each = (
        weight * chain.p_higher(mean, variance, gain, states)
        for weight, mean, variance, gain in chains
        if weight
    )
    return np.clip(sum(each), 0, 1)
