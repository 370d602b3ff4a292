"""The integral of a likelihood over its priors, begun from an estimate's draws.

A sampler's draws are bridged to a proposal. They are weighted if the priors have changed since.
Laplace's draws are no exact sample, nor are those of another likelihood. Such draws only give the
proposal its first shape, and it adapts before importance sampling.
"""

from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

import jax
import numpy as np
import scipy.special
from jaxtyping import Float, Int

from jaxbeh.core.draws import Draws
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.problem import Problem
from jaxbeh.design.sampled_priors import SampledPriors
from jaxbeh.inference.compression import agrees_at_draws, finenesses, log_likelihood_at_draws
from jaxbeh.inference.engine import scored
from jaxbeh.inference.evidence.estimators import (
    AtDraws,
    Integral,
    by_bridge,
    by_importance,
)
from jaxbeh.inference.evidence.integrand import Integrand, Located, PeopleIntegrand
from jaxbeh.inference.evidence.people import Integrals
from jaxbeh.inference.evidence.proposal import Points, Proposal
from jaxbeh.inference.progress import progress
from jaxbeh.numerics import precision
from jaxbeh.numerics.trees import take

# Sampling ends at the first of these errors whose work, in trials scored, is done.
_GOALS = ((0.01, 0), (0.03, 2**26), (0.1, 2**27), (0.2, 2**29), (0.5, 2**30))
_MOST_WORK = 2**31
_MOST_POINTS = 2**17
_ROUND_WORK = 2**26
_ROUND_SIZES = (128, 2048)
_FEWEST_TO_BRIDGE = 200  # Effective draws, under the priors of the integral.
_BURN_IN = 0.2  # The share of an adapting sample that is left out.
_INERTIA = 6  # For each dimension, the effective points that the first proposal counts as.
_COPIES = 4000
_WIDER = 1.1
_WIDER_FOR_PEOPLE = 1.1
_REPEATS = 32
_RESAMPLED = 1000

LeftOut = Literal["trials", "people"] | None


class Evidence(NamedTuple):
    """With the weighted sample of the posterior that gave it."""

    log_evidence: float
    se: float
    is_reliable: bool
    is_bridged: bool
    log_weights: Float[np.ndarray, " n"]
    people: Integrals | None  # At each point of that sample.
    at_mean: float = np.nan  # Their summed log likelihood at the posterior mean, if it was wanted.
    draws: Draws | None = None  # Resampled from that sample, if they were wanted.


class Task(NamedTuple):
    """An estimate whose problem has the priors and the likelihood to integrate."""

    estimate: Estimate
    # The problem whose posterior the draws are exactly, if it differs in its priors at most.
    sampled: Problem | None


def integrate(tasks: Sequence[Task], seed: int, leave_out: LeftOut = None) -> list[Evidence]:
    """With what is needed to `leave_out` some of the data.

    For people, the sample reaches further and there is `at_mean`. For trials, there are `draws`.
    """

    @cache  # The groups of a problem share a layout, and so a compiled program.
    def compressed(problem: Problem, fineness: int | None) -> Problem:
        return problem.compressed(fineness, np.ones(len(problem.groups), dtype=bool))

    results = []
    generators = np.random.default_rng([seed, 2]).spawn(len(tasks))
    with precision.scope(), progress("Integrating") as advance:
        for task, generator in zip(tasks, generators, strict=True):
            stand_ins = (compressed(task.estimate.problem, x) for x in finenesses())
            errors = ((x, _compression_error(task.estimate, x)) for x in stand_ins)
            stand_in, error = next((x, error) for x, error in errors if error is not None)
            evidence = _integrate(task, stand_in, generator, leave_out)
            results.append(_less(error, evidence))
            advance(1 / len(tasks))
    return results


def _compression_error(estimate: Estimate, stand_in: Problem) -> float | None:
    """That of the log likelihood, if it is all but constant over the draws."""
    if stand_in is estimate.problem:
        return 0.0
    exact = scored(estimate).at_draws
    compressed = log_likelihood_at_draws(stand_in, estimate)
    return float(np.mean(compressed - exact)) if agrees_at_draws(compressed, exact) else None


def _less(error: float, evidence: Evidence) -> Evidence:
    """People take equal shares of an error in the log likelihood."""
    people = evidence.people
    if people is not None:
        each = people.log_likelihood
        people = people._replace(log_likelihood=each - error / each.shape[1])
    return evidence._replace(
        log_evidence=evidence.log_evidence - error, people=people, at_mean=evidence.at_mean - error
    )


class _Sample(NamedTuple):
    points: Points
    log_ratios: Float[np.ndarray, " n"]  # Of the integrand to the proposal's density.
    people: Integrals | None

    @classmethod
    def at(cls, located: Located, integrand: Integrand, proposal: Proposal) -> "_Sample":
        log_density, people = integrand.at(located)
        return cls(located.points, log_density - proposal.log_density(located.points), people)

    def joined(self, other: "_Sample") -> "_Sample":
        return jax.tree.map(lambda *parts: np.concatenate(parts), self, other)


def _integrate(
    task: Task, stand_in: Problem, generator: np.random.Generator, leave_out: LeftOut
) -> Evidence:
    kind = PeopleIntegrand if stand_in.structure.factors else Integrand
    integrand = kind(task.estimate, stand_in, generator)
    weights = _weights_of_draws(task, integrand.priors)
    width = _WIDER_FOR_PEOPLE if leave_out == "people" else 1.0
    effective = weights.sum() ** 2 / (weights @ weights)
    is_bridged = bool(task.sampled and effective > _FEWEST_TO_BRIDGE)
    if is_bridged:
        sample, integral = _bridge(task.estimate, integrand, weights, width, generator)
    else:
        sample, integral = _adapt(integrand, np.flatnonzero(weights), width * _WIDER, generator)
    log_value, se, is_reliable, log_weights = integral
    evidence = Evidence(log_value, se, is_reliable, is_bridged, log_weights, sample.people)
    if leave_out is None or not np.isfinite(log_value):
        return evidence
    assert isinstance(integrand, PeopleIntegrand)
    shares = scipy.special.softmax(log_weights)
    if leave_out == "trials":
        evenly = (np.arange(_RESAMPLED) + generator.random()) / _RESAMPLED
        chosen = np.searchsorted(shares.cumsum()[:-1], evenly)
        return evidence._replace(draws=integrand.as_draws(sample.points[chosen]))
    mean = shares @ sample.points
    _, people = integrand.at(Located(np.tile(mean, (_REPEATS, 1))))
    assert people is not None
    at_mean = np.logaddexp.reduce(people.log_likelihood) - np.log(_REPEATS)
    return evidence._replace(at_mean=float(at_mean.sum()))


def _weights_of_draws(task: Task, priors: SampledPriors) -> Float[np.ndarray, " draws"]:
    """These priors over those that the draws were made under. It is 0 where these rule one out."""
    estimate, sampled = task
    with np.errstate(all="ignore"):
        log_weights = priors.log_density(estimate.theta)
        is_possible = np.isfinite(log_weights + priors.positions(estimate.theta).sum(1))
        if sampled is None:
            return is_possible.astype(float)
        log_weights -= sampled.priors(estimate.group).log_density(estimate.theta)
        return scipy.special.softmax(np.where(is_possible, log_weights, -np.inf))


def _bridge(
    estimate: Estimate,
    integrand: Integrand,
    weights: Float[np.ndarray, " draws"],
    width: float,
    generator: np.random.Generator,
) -> tuple[_Sample, Integral]:
    """Draws that shape the proposal would seem too close to it, so each chain is cut in two."""
    length = next(iter(estimate.draws.population.values())).shape[1]
    is_late = np.arange(len(weights)) % length >= length // 2
    early = np.flatnonzero((weights > 0) & ~is_late)
    proposal = Proposal.like(integrand.points_of(early), weights[early], integrand.dense)
    integrand.tune(proposal.draw(_COPIES, generator))
    proposal = proposal.widened(width)
    size = _round_size(integrand, 0)
    late = _thinned(np.flatnonzero((weights > 0) & is_late), size)
    draws = _Sample.at(integrand.locate(late), integrand, proposal)
    sample = _draw(integrand, proposal, size, generator)
    while True:
        integral = by_bridge(sample.log_ratios, AtDraws(draws.log_ratios, weights[late]))
        count = len(sample.points)
        if _is_enough(integral, count, (count + len(late)) * integrand.cost):
            return sample.joined(draws), integral
        sample = sample.joined(_draw(integrand, proposal, _round_size(integrand, count), generator))


def _adapt(
    integrand: Integrand, draws: Int[np.ndarray, " n"], width: float, generator: np.random.Generator
) -> tuple[_Sample, Integral]:
    """Each round's proposal learns from those before it, so each round's estimate is unbiased."""
    first = Proposal.like(integrand.points_of(draws), np.ones(len(draws)), integrand.dense)
    copies = first.draw(_COPIES, generator)
    integrand.tune(copies)
    sample = _draw(integrand, first.widened(width), _round_size(integrand, 0), generator)
    while True:
        count = len(sample.points)
        kept: _Sample = take(sample, np.s_[int(_BURN_IN * count) :])
        integral = by_importance(kept.log_ratios)
        if _is_enough(integral, count, count * integrand.cost):
            return kept, integral
        proposal = _learnt(kept, copies, integrand.dense).widened(width)
        sample = sample.joined(_draw(integrand, proposal, _round_size(integrand, count), generator))


def _learnt(sample: _Sample, copies: Points, dense: int) -> Proposal:
    """It leaves the first proposal, of which these are `copies`, as the sample gains weight."""
    weights = scipy.special.softmax(sample.log_ratios)
    largest = np.sort(weights[weights > 0])[-int(len(weights) ** 0.5) :]
    weights = weights.clip(max=largest[0]) / largest[0]
    weights *= weights.sum() / (weights @ weights)
    of_copies = np.full(len(copies), _INERTIA * dense / len(copies))
    return Proposal.like(np.vstack([sample.points, copies]), np.append(weights, of_copies), dense)


def _draw(
    integrand: Integrand, proposal: Proposal, count: int, generator: np.random.Generator
) -> _Sample:
    return _Sample.at(Located(proposal.draw(count, generator)), integrand, proposal)


def _round_size(integrand: Integrand, so_far: int) -> int:
    return max(int(np.clip(_ROUND_WORK // integrand.cost, *_ROUND_SIZES)), so_far // 2)


def _thinned(draws: Int[np.ndarray, " n"], most: int) -> Int[np.ndarray, " some"]:
    return draws[np.linspace(0, len(draws) - 1, min(most, len(draws))).astype(int)]


def _is_enough(integral: Integral, points: int, work: int) -> bool:
    if np.isnan(integral.se) or points >= _MOST_POINTS or work >= _MOST_WORK:
        return True
    return integral.is_reliable and any(integral.se <= se and work >= x for se, x in _GOALS)
