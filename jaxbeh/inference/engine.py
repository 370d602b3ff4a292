"""What every engine shares: which groups it fits, and what becomes of one that fails."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxbeh.core.estimate import Estimate
from jaxbeh.core.notes import WHERE
from jaxbeh.core.problem import Problem
from jaxbeh.core.request import Request
from jaxbeh.errors import DataError, ModelError
from jaxbeh.inference.progress import Advance, progress, share_of

# It gives an estimate for each group of each problem, in order.
Engine = Callable[[Sequence[Problem], Request], list[Estimate]]
GroupEngine = Callable[[Problem, int, np.random.Generator, Advance], Estimate]

_SCORED_DRAWS = 50


def failed(problem: Problem, group: int, error: ValueError) -> Estimate:
    return Estimate(problem, group, notes=[f"Nothing was fitted{WHERE}. {error}"], error=error)


def unfittable(problem: Problem) -> dict[int, Estimate]:
    """An empty estimate for each group that cannot be fitted, with the reasons."""
    try:
        problem.check()
        obstacles = problem.obstacles()
    except (DataError, ModelError) as error:
        return {group: failed(problem, group, error) for group in range(len(problem.groups))}
    notes: dict[int, list[str]] = {}
    for reason, groups in obstacles.items():
        for group in np.flatnonzero(groups).tolist():
            notes.setdefault(group, []).append(f"Nothing was fitted{WHERE}: {reason}.")
    return {group: Estimate(problem, group, notes=said) for group, said in notes.items()}


def group_by_group(
    engine: GroupEngine, problems: Sequence[Problem], seed: int, task: str
) -> list[Estimate]:
    """Each group has a random stream of its own, and its failure does not spoil the others."""
    count = sum(len(problem.groups) for problem in problems)
    generators = iter(np.random.default_rng(seed).spawn(count))
    estimates = []
    with progress(task) as advance:
        for problem in problems:
            skipped = unfittable(problem)
            for group in range(len(problem.groups)):
                generator = next(generators)
                try:
                    estimate = skipped.get(group) or engine(
                        problem, group, generator, share_of(advance, 1 / count)
                    )
                except (DataError, ModelError) as error:
                    estimate = failed(problem, group, error)
                estimates.append(estimate)
    return estimates


class Scoring(NamedTuple):
    """Of all an estimate's trials. Log likelihoods are given any group effects."""

    log_likelihood: float  # At the estimate.
    p_contaminant: Float[np.ndarray, " trials"]  # A mean over `some_draws`.
    at_draws: Float[np.ndarray, " some"] | None = None  # The log likelihood at each of those.


def some_draws(estimate: Estimate) -> slice:
    return np.s_[:: -(-len(estimate.theta) // _SCORED_DRAWS)]


def scored(estimate: Estimate) -> Scoring:
    problem = estimate.problem
    members = problem.members[estimate.group]
    log_likelihood = problem.own_log_likelihood(estimate)
    if log_likelihood is not None:
        return Scoring(log_likelihood, np.zeros(len(members)))
    some = some_draws(estimate)
    of_estimate = np.s_[:] if estimate.is_sampled else np.s_[:1]
    theta = np.vstack([estimate.point, estimate.theta[some]])
    effects = [
        np.concatenate([at_estimate.mean(0, keepdims=True), at_some])
        for at_estimate, at_some in zip(
            estimate.laid_out(of_estimate), estimate.laid_out(some), strict=True
        )
    ]
    log_likelihoods = np.zeros(len(theta))
    p_contaminant = np.zeros(len(members))
    for trials, (of_model, of_contaminant) in problem.scores(estimate.group, theta, effects):
        with np.errstate(invalid="ignore"):  # A draw about a mode may make a trial impossible.
            total = np.logaddexp(of_model, of_contaminant)
            shares = np.nan_to_num(np.exp(of_contaminant - total))
        log_likelihoods += total.sum(0, dtype=float)
        p_contaminant[np.searchsorted(members, trials)] = shares[:, 1:].mean(1)
    return Scoring(float(log_likelihoods[0]), p_contaminant, log_likelihoods[1:])
