"""The method "mle": the shared maximum, with draws about it for what cannot be profiled.

With several people, those draws have the spread that resampling people would give, and they set
every interval. So it is with stretches of one person's trials, if rapid responses come in runs.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from jaxtyping import Float, Int

from jaxbeh.core.draws import Draws
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.notes import WHERE
from jaxbeh.core.problem import Problem
from jaxbeh.core.request import Request
from jaxbeh.design.links import IDENTITY
from jaxbeh.errors import DataError, ModelError
from jaxbeh.inference.engine import group_by_group
from jaxbeh.inference.mle.engine import maximise, searcher_of
from jaxbeh.inference.mle.peaks import polish
from jaxbeh.inference.progress import Advance
from jaxbeh.mixture.order import order_of
from jaxbeh.mixture.problem import MixtureProblem
from jaxbeh.mixture.resampling import IN_RUNS, REPLICATES, stretches, widening

_DIFFERENCE = 1e-3  # In standard errors.
_AT_BOUND = 30  # On a link scale. Further out, a natural value would round to its bound.


def estimate(problems: Sequence[MixtureProblem], request: Request) -> list[Estimate]:
    return group_by_group(_maximise, [x.pooled() for x in problems], request.seed, "Fitting")


def _maximise(
    pooled: Problem, group: int, generator: np.random.Generator, advance: Advance
) -> Estimate:
    problem = cast(MixtureProblem, pooled).for_search()
    has_people = len(problem.people) > 1
    clusters = problem.people.codes if has_people else _stretches(problem)
    has_clusters = bool(clusters.any())
    (maximum,) = maximise(problem, with_limits=not has_clusters)
    if maximum.peaks is None or np.isnan(maximum.peaks[0]).any():
        raise DataError("No starting values made every trial possible. Check any fixed values.")
    theta, anchored, *_ = maximum.peaks
    whitener = polish(searcher_of(problem), np.zeros(1, dtype=int), anchored[None]).whitener[0]
    root = _between(clusters, problem, theta, whitener) if has_clusters else whitener
    noise = generator.normal(size=(REPLICATES + 1, root.shape[1]))
    noise[0] = 0
    reach = 30 * (problem.sample.spread + 1)
    drawn = theta + (noise @ root.T).clip(-reach, reach)
    for block in problem.coefficients:
        if block.parameter.link != IDENTITY:
            drawn[:, block.span] = drawn[:, block.span].clip(-_AT_BOUND, _AT_BOUND)
    population = problem.population(drawn)
    advance(1)
    notes = list(maximum.notes)
    if has_clusters and not has_people:
        notes.append(f"The intervals{WHERE} come from a sandwich estimate over {IN_RUNS}.")
    draws = Draws({name: x[None] for name, x in population.items()})
    return replace(maximum, draws=draws, notes=notes)


def _most_coefficients(problem: MixtureProblem) -> int:
    return max(len(block.free) for block in problem.structure.blocks.values())


def _stretches(problem: MixtureProblem) -> Int[np.ndarray, " trials"]:
    """All are 0 if there are no runs, or too few stretches. An unanswered trial counts as slow."""
    trials = problem.trials
    rt = np.nan_to_num(trials.rt, nan=np.nanmax(trials.rt))
    times = np.log(rt) if problem.model.is_logged else rt
    place = np.argsort(order_of(problem.model, trials.frame, (), trials.places).trials)
    clusters = stretches(times, problem.peaks.components.take([0]), place)
    return clusters if clusters.max() >= _most_coefficients(problem) else np.zeros_like(clusters)


def _between(
    clusters: Int[np.ndarray, " trials"],
    problem: MixtureProblem,
    theta: Float[np.ndarray, " theta"],
    whitener: Float[np.ndarray, "theta theta"],
) -> Float[np.ndarray, "theta rank"]:
    """A square root of the covariance that resampling the clusters would give, to first order."""
    sizes = np.bincount(clusters)
    blocks = problem.structure.blocks
    coefficients = _most_coefficients(problem)
    if len(sizes) <= coefficients:
        raise ModelError(
            f"The intervals come from how people differ, and {len(sizes)} are too few for a "
            f"formula with {coefficients} coefficients. Use `by` to fit each person apart, or "
            "method='nuts'."
        )

    def of_clusters(point: Float[np.ndarray, " theta"]) -> Float[np.ndarray, " clusters"]:
        return np.bincount(clusters, np.logaddexp(*problem.scores_at(point[None])))

    steps = _DIFFERENCE * whitener.T
    changes = [of_clusters(theta + step) - of_clusters(theta - step) for step in steps]
    slopes = np.transpose(changes) / (2 * _DIFFERENCE)
    root = np.linalg.qr(slopes - slopes.mean(0), mode="r").T  # pyright: ignore
    root = whitener @ root * widening(sizes, coefficients)
    # People with no contaminants all agree, so the curvature sets the least spread of their share.
    is_share = np.zeros(len(theta))
    is_share[blocks["contaminant"].span] = 1
    lacking = is_share * np.maximum((whitener**2).sum(1) - (root**2).sum(1), 0)
    return np.column_stack([root, np.sqrt(lacking)])
