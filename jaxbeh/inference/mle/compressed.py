"""Maxima and profiles on compressed trials. A group whose result is in doubt is refined alone."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from jaxtyping import Bool, Float

from jaxbeh.core.compiled.objective import Objective
from jaxbeh.core.problem import Problem
from jaxbeh.inference.compression import agrees_at_points, finenesses
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.numerics.trees import put, take

_Result = TypeVar("_Result")  # Arrays, each with a first axis of groups.
_Points = Float[np.ndarray, "groups points theta"]
# For the chosen groups: a result, and the points on which it rests, with the estimate first.
Solve = Callable[[Problem, Bool[np.ndarray, " groups"]], tuple[_Result, _Points]]

_SAME_POINT = 1e-5  # In every element of theta.


def searcher_of(problem: Problem, objective: Objective | None = None) -> Searcher:
    """Of the penalised likelihood, unless another `objective` is given."""
    layout = problem.layout
    return Searcher(
        objective or problem.penalised, layout.packing.spans, problem.starts[:, 0], cost=layout.cost
    )


def solved(problem: Problem, chosen: Bool[np.ndarray, " groups"], solve: Solve[_Result]) -> _Result:
    result = None
    for fineness in finenesses():
        stand_in = problem.compressed(fineness, chosen)
        latest, points = solve(stand_in, chosen)
        if result is None:
            result = latest
        else:
            put(result, chosen, take(latest, chosen))
        if stand_in is problem:
            break
        chosen = chosen & ~_agrees(stand_in, problem, points)
        if not chosen.any():
            break
    assert result is not None
    return result


def _agrees(stand_in: Problem, problem: Problem, points: _Points) -> Bool[np.ndarray, " groups"]:
    points = _distinct(points)
    groups, count, size = points.shape
    group = np.arange(groups).repeat(count)
    compressed = searcher_of(stand_in).log_likelihoods(group, points.reshape(-1, size))
    exact = [problem.log_likelihoods(theta) for theta in points.swapaxes(0, 1)]
    return agrees_at_points(compressed.reshape(groups, count), np.transpose(exact))


def _distinct(points: _Points) -> _Points:
    """Each point costs a pass over all the trials. The estimate stands in for any that is NaN."""
    points = np.where(np.isnan(points), points[:, :1], points)
    kept = [0]
    for i in range(1, points.shape[1]):
        gaps = np.nan_to_num(np.abs(points[:, kept] - points[:, i, None])).max(2)
        if (gaps.min(1) > _SAME_POINT).any():
            kept.append(i)
    return points[:, kept]
