"""The states' exact posterior at each node, mixed with weights from exact likelihoods."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, Int

from jaxbeh import programs
from jaxbeh.learning import chain
from jaxbeh.learning.chain import Pin
from jaxbeh.learning.density import Assumptions, Joint
from jaxbeh.learning.estimate import LEVELS
from jaxbeh.learning.likelihood import Parameters, Run, log_binomial
from jaxbeh.learning.marginals import Marginals, forward_backward
from jaxbeh.learning.nodes import WIDER, Nodes, lattice, place_nodes

_NO_STATE = -1
_PIN = 1e4  # The precision with which a state is held, over that of one step.
_CLOSE = 0.15  # In normal scores, before the last step towards a quantile.
_MOST_STEPS = 20
_LARGEST_TERM = 3.0  # A series with a larger one means that the grid has lost the posterior.
_MOST_DOUBT = 0.05


class NodePosterior(NamedTuple):
    parameters: Parameters  # At each node.
    weights: Float[Array, " n"]
    log_likelihood: Float[Array, ""]  # Its posterior mean.
    p_above_chance: Float[Array, " states"]
    p_improved: Float[Array, " states"]
    state: Float[Array, "3 states"]  # At each of LEVELS.
    log_rt: Float[Array, "3 states"]
    effective: Float[Array, ""]  # The effective number of nodes; 0 if too many are doubtful.


class _Weighted(NamedTuple):
    marginals: Marginals
    weights: Float[Array, " n"]
    log_likelihoods: Float[Array, " n"]
    level: Float[Array, " n"]  # The value of the pinned state, or else 0.
    doubt: Float[Array, ""]  # The share of nodes whose marginals cannot be trusted.

    def p_above_level(self) -> Float[Array, " states"]:
        below, _ = self.marginals.at(self.level)
        return jnp.clip(1 - below @ self.weights, 0, 1)


def _weighted(
    joint: Joint, nodes: Nodes, pinned: Int[Array, ""], *, rematch: bool = False
) -> _Weighted:
    """The states at each node, and the node's weight.

    Holding the state `pinned` at a value drawn with each node turns the chance that another state
    exceeds it into a value of that other's distribution function.
    """
    p = nodes.parameters
    prior = joint.state_prior(p)
    of_times, log_constant = joint.times(p)

    precision = _PIN / p.q
    z = ndtri(lattice(len(p.q), joint.y is not None)[-1])
    sd = WIDER * jnp.sqrt(nodes.variance[pinned] + 1 / precision)
    is_pinned = jnp.arange(len(nodes.mean)) == pinned
    pin = Pin(is_pinned[:, None] * precision, nodes.mean[pinned] + sd * z)
    log_ratio_of_pin = jnp.log(sd) + (z * z + jnp.log(precision)) / 2

    sites, mean = nodes.sites, nodes.mean
    if rematch:
        exact = of_times.times(pin.sites)
        start = chain.smooth(prior, sites.times(exact))
        sites, mean, _ = chain.matched(
            prior, exact, joint.answers, sites, start.mean, start.variance
        )
    marginals, log_mass = forward_backward(prior, of_times, joint.answers, sites, mean, pin)

    is_finite = jnp.isfinite(log_mass + marginals.series.sum((0, 1)))
    log_likelihoods = log_mass + log_constant
    log_weights = log_likelihoods + nodes.log_ratio + (pinned >= 0) * log_ratio_of_pin
    weights = jax.nn.softmax(jnp.where(is_finite, log_weights, -jnp.inf))
    marginals = jax.tree.map(lambda x: jnp.where(is_finite, x, 1), marginals)
    is_lost = jnp.abs(marginals.series).max((0, 1)) > _LARGEST_TERM
    return _Weighted(
        marginals._replace(series=jnp.where(is_lost, 0, marginals.series)),
        weights,
        jnp.where(is_finite, log_likelihoods, 0),
        level=pin.place * (pinned >= 0),
        doubt=weights @ is_lost + 1 - is_finite.mean(),
    )


class _Bracket(NamedTuple):
    """A search for one quantile at every state."""

    x: Float[Array, " states"]
    low: Float[Array, " states"]
    high: Float[Array, " states"]
    miss: Float[Array, ""]  # The largest before the last step, in normal scores.
    steps: Int[Any, ""]


def _quantiles(
    weighted: _Weighted, alpha: Float[Array, " n"], beta: Float[Array, " n"]
) -> Float[Array, "3 states"]:
    """Of `alpha + beta x`, by Newton's method on the normal scores, inside a shrinking bracket."""
    marginals, weights = weighted.marginals, weighted.weights
    beta = jnp.where(jnp.abs(beta) < 1e-9, 1e-9, beta)
    means = alpha + beta * (marginals.mean + marginals.sd * marginals.series[1])
    centre = means @ weights
    spread = jnp.sqrt(((means - centre[:, None]) ** 2 + (beta * marginals.sd) ** 2) @ weights)

    def is_far(search: _Bracket) -> Array:
        return (search.miss > _CLOSE) & (search.steps < _MOST_STEPS)

    def solve(score: Float[Array, ""]) -> Float[Array, " states"]:
        def step(search: _Bracket) -> _Bracket:
            x = search.x
            below, density = marginals.at((x[:, None] - alpha) / beta)
            below = jnp.clip(jnp.where(beta > 0, below, 1 - below) @ weights, 1e-9, 1 - 1e-9)
            density = density @ (weights / jnp.abs(beta))
            z = ndtri(below)
            low = jnp.where(z < score, x, search.low)
            high = jnp.where(z < score, search.high, x)
            newton = x + (score - z) * jnp.exp(-z * z / 2) / (math.sqrt(2 * math.pi) * density)
            # Beyond the posterior's edge the slope says nothing, and a step would stall.
            is_near = (jnp.abs(z - score) < 1.5) & (newton >= low) & (newton <= high)
            miss = jnp.where(is_near, jnp.abs(z - score), 1).max()
            x = jnp.where(is_near, newton, (low + high) / 2)
            return _Bracket(x, low, high, miss, search.steps + 1)

        guess = centre + 0.85 * score * spread
        never = jnp.array(jnp.inf, float)
        start = _Bracket(guess, centre - 7 * spread, centre + 7 * spread, never, 0)
        return jax.lax.while_loop(is_far, step, start).x

    return jax.lax.map(solve, ndtri(jnp.array(LEVELS)))


@functools.partial(programs.jit, static_argnames=("n", "timed"))
def _placed(run: Run, assumptions: Assumptions, n: int, timed: bool) -> tuple[Joint, Nodes]:
    """Apart from what follows, so that all of that shares this, which is slowest to compile."""
    joint = Joint.of(run, assumptions, timed=timed)
    return joint, place_nodes(joint, n)


def posterior(
    run: Run, assumptions: Assumptions, *, n: int, timed: bool, whole: bool
) -> NodePosterior:
    """From `n` nodes. The times should be centred. Unless `whole`, it finds no bands."""
    return _posterior(run, *_placed(run, assumptions, n, timed), whole)


@functools.partial(programs.jit, static_argnames=("whole",))
def _posterior(run: Run, joint: Joint, nodes: Nodes, whole: bool) -> NodePosterior:
    p = nodes.parameters
    lines = [[0 * p.q, 0 * p.q + 1]]  # The intercept and slope of each curve, the state's first.
    if joint.y is not None:
        lines.append([p.alpha, p.beta])

    def summarise(pinned: Int[Array, ""]) -> tuple[Array, ...]:
        weighted = _weighted(joint, nodes, pinned)
        blank = jnp.zeros((len(lines), len(LEVELS), len(nodes.mean)))

        def quantiles() -> Array:
            return jax.lax.map(lambda line: _quantiles(weighted, *line), jnp.array(lines))

        bands = jax.lax.cond(pinned < 0, quantiles, lambda: blank) if whole else blank
        log_likelihood = weighted.log_likelihoods @ weighted.weights
        return weighted.weights, log_likelihood, weighted.p_above_level(), bands, weighted.doubt

    # The second pass pins x_0. As a loop, the two are compiled once.
    passes = jnp.array([_NO_STATE, 0] if whole else [_NO_STATE])
    weights, log_likelihood, p_above_level, bands, doubt = jax.lax.map(summarise, passes)
    effective = 1 / (weights**2).sum(1).max()
    return NodePosterior(
        parameters=p,
        weights=weights[0],
        log_likelihood=log_likelihood[0] + log_binomial(run.total, run.correct).sum(),
        p_above_chance=p_above_level[0],
        p_improved=p_above_level[-1],
        state=bands[0, 0],
        log_rt=bands[0, -1],
        effective=effective * (doubt.max() < _MOST_DOUBT),
    )


def pairwise(
    run: Run, assumptions: Assumptions, states: Int[Any, " some"], *, n: int, timed: bool
) -> Float[Array, "some some"]:
    """The probability that each column's state exceeds each row's. It is NaN where in doubt."""
    return _pairwise(*_placed(run, assumptions, n, timed), states)


@programs.jit
def _pairwise(joint: Joint, nodes: Nodes, states: Int[Array, " some"]) -> Float[Array, "some some"]:
    def row(pinned: Int[Array, ""]) -> Float[Array, " some"]:
        weighted = _weighted(joint, nodes, pinned, rematch=True)
        return jnp.where(weighted.doubt < _MOST_DOUBT, weighted.p_above_level()[states], jnp.nan)

    return jax.lax.map(row, states)
