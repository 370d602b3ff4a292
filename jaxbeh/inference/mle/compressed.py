"""Maxima and profiles on compressed trials. A group whose result is in doubt is refined alone."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
from jaxtyping import Bool, Float

from jaxbeh.core.compiled.objective import Objective
from jaxbeh.core.problem import Problem
from jaxbeh.inference.compression import agrees_at_points, errors_at_points, finenesses
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.numerics.trees import put, take

_Result = TypeVar("_Result")  # Arrays, each with a first axis of groups.
_Points = Float[np.ndarray, "groups points theta"]
_Ends = Float[np.ndarray, "groups quantities 2 theta"]
# For the chosen groups: a result, its peaks with the estimate first, and where its profiles ended.
Solve = Callable[[Problem, Bool[np.ndarray, " groups"]], tuple[_Result, _Points, _Ends]]

_NEAR = 0.1  # Of the way from the estimate to an upper limit.
_SAME_POINT = 0.01  # In each element of theta, as a share of how far the profiles move it.
# Passes over so many trials cost more than the fit: in all, and for each weighted time.
_VAST = 100_000
_VAST_RATIO = 100
_MOST_DOUBTFUL = 2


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
        latest, peaks, ends = solve(stand_in, chosen)
        if result is None:
            result = latest
        else:
            put(result, chosen, take(latest, chosen))
        if fineness is None or stand_in is problem:
            break
        finer = partial(problem.compressed, fineness + 1, chosen)
        chosen = chosen & ~_agrees(stand_in, problem, finer, peaks, ends)
        if not chosen.any():
            break
    assert result is not None
    return result


def _agrees(
    stand_in: Problem, problem: Problem, finer: Callable[[], Problem], peaks: _Points, ends: _Ends
) -> Bool[np.ndarray, " groups"]:
    """Never where the search failed: a rule's node can make a cliff that the trials do not have."""
    groups, _, size = peaks.shape
    ends = ends.reshape(groups, -1, size)
    far = _distinct(peaks, ends)
    # A kink can leave the limits right, and yet change the slope and curvature at the estimate.
    near = far[:, :1] + _NEAR * np.nan_to_num(ends[:, 1::2] - far[:, :1])
    points = np.hstack([far, near])
    reaches = np.tile(np.repeat([1, _NEAR], [far.shape[1], near.shape[1]]), (groups, 1))
    group = np.arange(groups).repeat(points.shape[1])
    compressed = searcher_of(stand_in).log_likelihoods(group, points.reshape(-1, size))
    compressed = compressed.reshape(groups, -1)

    agrees = np.isfinite(ends).any((1, 2))
    weighted_times = stand_in.layout.packing.real.sum()
    if len(problem.rows) > max(_VAST, _VAST_RATIO * weighted_times):
        # A finer rule checks every point, and picks the few that all the trials are to check.
        of_finer = _log_likelihoods(finer(), points)
        agrees &= agrees_at_points(compressed, of_finer, reaches)
        doubts = errors_at_points(compressed, of_finer) / reaches
        doubts[:, 0] = np.inf
        picked = np.arange(groups)[:, None], np.argsort(-doubts)[:, : 1 + _MOST_DOUBTFUL]
        points, compressed, reaches = take((points, compressed, reaches), picked)
    return agrees & agrees_at_points(compressed, _log_likelihoods(problem, points), reaches)


def _log_likelihoods(problem: Problem, points: _Points) -> Float[np.ndarray, "groups points"]:
    return np.transpose([problem.log_likelihoods(theta) for theta in points.swapaxes(0, 1)])


def _distinct(peaks: _Points, ends: _Points) -> _Points:
    """Each point costs a pass over all the trials. The estimate stands in for any that is NaN."""
    estimate = peaks[:, :1]
    reach = np.nan_to_num(np.abs(ends - estimate)).max(1, keepdims=True).clip(max=1)
    points = np.hstack([peaks, ends])
    points = np.where(np.isnan(points), estimate, points)
    kept = [0]
    for i in range(1, points.shape[1]):
        differs = (np.abs(points[:, kept] - points[:, i, None]) > _SAME_POINT * reach).any(2)
        if differs.all(1).any():
            kept.append(i)
    return points[:, kept]
