"""The methods "grid" and "em", and the curves that go with any method's estimates."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from jaxbeh.core.estimate import Estimate
from jaxbeh.core.problem import Problem
from jaxbeh.core.request import Request
from jaxbeh.inference.engine import unfittable
from jaxbeh.inference.progress import progress
from jaxbeh.inference.threads import in_threads
from jaxbeh.learning import integrated, smoothed
from jaxbeh.learning.estimate import Curves, LearnerEstimate
from jaxbeh.learning.problem import LearningProblem

Job = Callable[[int], Any]  # It takes a learner's group.


def on_grid(problems: Sequence[Problem], request: Request) -> list[Estimate]:
    (problem,) = cast(Sequence[LearningProblem], problems)
    return _each_learner(problem, partial(integrated.on_grid, problem), unfittable(problem))


def by_em(problems: Sequence[Problem], request: Request) -> list[Estimate]:
    (problem,) = cast(Sequence[LearningProblem], problems)
    return _each_learner(problem, partial(smoothed.by_em, problem), unfittable(problem))


def with_curves(estimates: Sequence[Estimate]) -> list[LearnerEstimate]:
    """Those of any method, with all the curves of each learner who was fitted."""
    problem = cast(LearningProblem, estimates[0].problem)
    skipped = {
        estimate.group: estimate
        for estimate, learner in zip(estimates, problem.learners, strict=True)
        if not (estimate.is_fitted and learner.is_usable)
    }
    if any(estimate.is_sampled for estimate in estimates):
        estimates = _each_learner(problem, lambda group: estimates[group], skipped)
    elif any(estimate.peaks is not None for estimate in estimates):
        estimates = _each_learner(problem, smoothed.at_maxima(problem, estimates), skipped)
    return [LearnerEstimate.of(estimate) for estimate in estimates]


def _each_learner(
    problem: LearningProblem, fit_one: Job, skipped: dict[int, Estimate]
) -> list[Estimate]:
    groups = [group for group in range(len(problem.groups)) if group not in skipped]
    jobs = [fit_one, lambda group: integrated.above_chance(problem.learners[group])]
    results = _on_every_core(problem, jobs, groups)
    estimates = dict(skipped)
    for group in groups:
        estimate: LearnerEstimate = results[0, group]
        curves = cast(Curves, estimate.curves)._replace(p_above_chance=results[1, group])
        estimates[group] = replace(estimate, curves=curves)
    return [estimates[group] for group in range(len(problem.groups))]


def _on_every_core(
    problem: LearningProblem, jobs: Sequence[Job], groups: Sequence[int]
) -> dict[tuple[int, int], Any]:
    """Each job's result for each group, under the job's number and the group."""

    def run(task: tuple[int, int]) -> Any:
        job, group = task
        result = jobs[job](group)
        advance(1 / len(groups) / len(jobs))
        return result

    # One learner of each kind goes first, so that nothing compiles twice.
    of_each_kind = {}
    for group in groups:
        learner = problem.learners[group]
        of_each_kind[learner.padded_length, learner.has_times, learner.has_answers] = group
    first = list(of_each_kind.values())
    results = {}
    with progress("Fitting") as advance:
        for batch in (first, sorted(set(groups) - set(first))):
            tasks = [(job, group) for job in range(len(jobs)) for group in batch]
            results |= zip(tasks, in_threads(run, tasks), strict=True)
    return results
