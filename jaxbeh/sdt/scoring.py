"""The likelihood of a fit's observations: of people where it can be, and otherwise of trials."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int, UInt64

from jaxbeh.core.compiled.hierarchy import row_log_prob
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.problem import summed_signatures
from jaxbeh.data.groups import Groups
from jaxbeh.inference.mle import quadrature
from jaxbeh.numerics import precision
from jaxbeh.results.criteria import PERSON, Observations, evenly
from jaxbeh.sdt.observers import ObserverProblem
from jaxbeh.sdt.population import PopulationProblem
from jaxbeh.sdt.trials import AnswerTrials, probabilities

_AT_ONCE = 512
_TRIAL = (
    "a trial, given its person's and item's effects, so the criteria predict new trials of the "
    "same people and items"
)
_NOT_BY_TRIAL = (
    "A population's maximum integrates its people out, so it cannot be ranked beside a fit that "
    "scores trials. Fit both with method='nuts'."
)
# Some observations' positions, and their log likelihood at each draw.
Scored = tuple[Int[np.ndarray, " some"], Float[np.ndarray, "some draws"]]


def of_observers(
    estimates: Sequence[Estimate], problem: ObserverProblem, total: float
) -> Observations:
    """`total` is the sum of each group's `log_likelihood`."""
    trials = problem.trials
    size = problem.coefficients.size * len(problem.groups) - problem.estimability.undetermined
    if estimates[0].is_sampled:  # The criteria set it beside single trials.
        total -= trials.log_orders.sum()
    scored = (some for x in estimates for some in _observer_trials(x, problem))
    signatures = _trial_signatures(trials, problem.groups)
    weights = trials.answers.trials.astype(float)
    return Observations(
        "trial", "a trial", signatures, weights, size, scored, total, are_rows=False
    )


def of_populations(estimates: Sequence[Estimate], total: float, *, by_trial: bool) -> Observations:
    problems: list[Any] = [estimate.problem for estimate in estimates]
    size = sum(problem.coefficients.size for problem in problems)
    if not (by_trial or any(len(problem.structure.factors) > 1 for problem in problems)):
        signatures = [problem.person_signatures for problem in problems]
        scored = _end_to_end(_people, estimates, signatures)
        weights = np.ones(sum(map(len, signatures)))
        return Observations(
            "person",
            PERSON,
            np.concatenate(signatures),
            weights,
            size,
            scored,
            total,
            are_rows=False,
        )
    signatures = [_trial_signatures(x.trials, x.people) for x in problems]
    scored = _end_to_end(_population_trials, estimates, signatures)
    weights = np.concatenate([x.trials.answers.trials for x in problems]).astype(float)
    is_sampled = estimates[0].is_sampled
    if np.isfinite(total):
        pairs = zip(problems, estimates, strict=True)
        total = sum(x.given_effects(estimate) - x.trials.log_orders.sum() for x, estimate in pairs)
    observations = Observations(
        "trial", _TRIAL, np.concatenate(signatures), weights, size, scored, total, are_rows=False
    )
    return observations if is_sampled else observations._replace(objection=_NOT_BY_TRIAL)


def _end_to_end(
    score: Callable[[Estimate, Any], Iterator[Scored]],
    estimates: Sequence[Estimate],
    signatures: Sequence[UInt64[np.ndarray, " n"]],
) -> Iterator[Scored]:
    start = 0
    for estimate, of_group in zip(estimates, signatures, strict=True):
        for places, log_likelihood in score(estimate, estimate.problem):
            yield start + places, log_likelihood
        start += len(of_group)


def _trial_signatures(trials: AnswerTrials, people: Groups) -> UInt64[np.ndarray, " answers"]:
    person = people.codes[trials.answers.row]
    of_people = summed_signatures(trials.signatures, person, len(people))
    return trials.signatures * np.uint64(3) + of_people[person]


def _batches(size: int) -> list[Int[np.ndarray, " some"]]:
    return np.split(np.arange(size), range(_AT_ONCE, size, _AT_ONCE))


def _people(estimate: Estimate, problem: PopulationProblem) -> Iterator[Scored]:
    with precision.scope():
        hierarchy = problem.hierarchy.settled(estimate.point)
        rule = quadrature.choose_rule(hierarchy, estimate.point).rule
    ratings_per_row = len(hierarchy.data.counts) if problem.trials.widths else 1
    cost = len(hierarchy.layers[0].level) * ratings_per_row * len(rule.nodes)
    theta = estimate.theta[evenly(len(estimate.theta), cost)]
    batches = np.array_split(theta, -(-len(theta) // 100))
    values = np.concatenate([quadrature.integrate(hierarchy, rule, some) for some in batches])
    for places in _batches(len(problem.people)):
        yield places, values[:, places].T


def _population_trials(estimate: Estimate, problem: PopulationProblem) -> Iterator[Scored]:
    size = len(problem.trials.answers.row)
    chosen = evenly(len(estimate.theta), 10 * size)
    with precision.scope():
        effects = jax.device_put(estimate.laid_out(chosen))
    for places in _batches(size):
        with precision.scope():
            hierarchy = problem.single_trials(np.resize(places, _AT_ONCE))
            values = np.asarray(row_log_prob(hierarchy, estimate.theta[chosen], effects))
        yield places, values.T[: len(places)]


def _observer_trials(estimate: Estimate, problem: ObserverProblem) -> Iterator[Scored]:
    trials = problem.trials
    row, signal, category, _ = trials.answers
    theta = estimate.theta[evenly(len(estimate.theta), 10 * len(row))]
    answers = problem.answers_of_groups[estimate.group]
    for places in _batches(len(answers)):
        some = answers[places]
        kind = (2 * trials.cells.codes[row[some]] + signal[some]) * len(trials.scale) + category[
            some
        ]
        _, first, distinct = np.unique(kind, return_index=True, return_inverse=True)
        log_probs = []
        for answer in some[first]:
            values = problem.coefficients.per_trial(theta, row[[answer]])
            values = {name: x[:, 0] for name, x in values.items()}
            shares = probabilities(values, trials.widths, np.full(len(theta), signal[answer]))
            log_probs.append(np.log(shares[:, category[answer]].clip(1e-300)))
        yield some, np.array(log_probs)[distinct]
