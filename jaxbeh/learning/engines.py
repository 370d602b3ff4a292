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

    def run(group: int) -> LearnerEstimate:
        estimate: LearnerEstimate = fit_one(group)
        p_above_chance = integrated.above_chance(problem.learners[group])
        curves = cast(Curves, estimate.curves)._replace(p_above_chance=p_above_chance)
        advance(1 / len(groups))
        return replace(estimate, curves=curves)

    # Those who share programs go together, since a process holds only so many.
    groups.sort(key=lambda group: problem.learners[group].program_length)
    with progress("Fitting") as advance:
        estimates = skipped | dict(zip(groups, in_threads(run, groups), strict=True))
    return [estimates[group] for group in range(len(problem.groups))]
