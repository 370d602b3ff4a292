"""Fits on compressed trials, each checked against all its trials and refined if they disagree.

A constant error in the log likelihood moves nothing. What matters is how the error changes over
the values that the data allow.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxbeh.core.compiled.hierarchy import slopes
from jaxbeh.core.compiled.objective import per_draw
from jaxbeh.core.compiled.scoring import chunk_log_prob
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.problem import Problem
from jaxbeh.inference.engine import GroupEngine, scored, some_draws
from jaxbeh.inference.progress import Advance, share_of
from jaxbeh.numerics import precision

# For double and for single precision. An error whose SD over a posterior is this large moves a
# mean by at most so many SDs, and a 95% limit by 2.7 times as many.
_TOLERANCE = (0.005, 0.02)
_RELEVANT = 6.0  # A point this far under the maximum plays no part in any interval.

_is_on = ContextVar("compression", default=True)


@contextlib.contextmanager
def compressing(is_on: bool) -> Iterator[None]:
    token = _is_on.set(is_on)
    try:
        yield
    finally:
        _is_on.reset(token)


def finenesses() -> tuple[int | None, ...]:
    """Those to try in turn. The last is no compression."""
    return (0, 1, 2, None) if _is_on.get() else (None,)


def agrees_at_points(
    compressed: Float[np.ndarray, "groups points"],
    exact: Float[np.ndarray, "groups points"],
    reaches: Float[np.ndarray, "#groups points"],
) -> Bool[np.ndarray, " groups"]:
    """From log likelihoods at the estimate, which is the first point, and at others about it.

    A point that `reaches` only a share of the way to a limit is allowed that share of the error.
    """
    return (errors_at_points(compressed, exact) < reaches * precision.pick(*_TOLERANCE)).all(1)


def errors_at_points(
    compressed: Float[np.ndarray, "groups points"], exact: Float[np.ndarray, "groups points"]
) -> Float[np.ndarray, "groups points"]:
    """In the drop from the first point. There is none at a point that is far too low to matter."""
    with np.errstate(invalid="ignore"):
        drops = np.array([compressed[:, :1] - compressed, exact[:, :1] - exact])
        return np.where((drops > _RELEVANT).all(0), 0, np.abs(drops[0] - drops[1]))


def on_compressed_trials(engine: GroupEngine) -> GroupEngine:
    """For an engine that gives draws. Its estimate comes back scored on all the trials."""

    def checked(
        problem: Problem, group: int, generator: np.random.Generator, advance: Advance
    ) -> Estimate:
        chosen = np.arange(len(problem.groups)) == group
        for fineness in finenesses():
            stand_in = problem.compressed(fineness, chosen)
            estimate = replace(engine(stand_in, group, generator, advance), problem=problem)
            log_likelihood, p_contaminant, at_draws = scored(estimate)
            if stand_in is problem or agrees_at_draws(
                log_likelihood_at_draws(stand_in, estimate), at_draws
            ):
                return replace(estimate, log_likelihood=log_likelihood, p_contaminant=p_contaminant)
            advance = share_of(advance, 0)
        raise AssertionError("The last attempt is on all the trials.")

    return checked


def agrees_at_draws(
    compressed: Float[np.ndarray, " draws"], exact: Float[np.ndarray, " draws"] | None
) -> bool:
    with np.errstate(invalid="ignore"):
        return exact is not None and bool(np.std(compressed - exact) < precision.pick(*_TOLERANCE))


def log_likelihood_at_draws(stand_in: Problem, estimate: Estimate) -> Float[np.ndarray, " draws"]:
    """The compressed log likelihood, at the draws that `scored` takes."""
    chosen = some_draws(estimate)
    theta = estimate.theta[chosen]
    if stand_in.structure.factors:
        hierarchy = jax.device_put(stand_in.hierarchy)
        everyone = np.ones(hierarchy.layers[0].levels)
        effects = zip(*estimate.laid_out(chosen), strict=True)
        by_person = [slopes(hierarchy, *x, everyone)[0] for x in zip(theta, effects, strict=True)]
        return np.sum(np.array(by_person, dtype=float), axis=1)
    objective = stand_in.objective
    total = np.zeros(len(theta))
    for chunk in np.arange(*stand_in.layout.packing.spans[estimate.group]):
        weights = np.asarray(objective.weights)[chunk]
        log_prob = np.asarray(per_draw(chunk_log_prob, objective, chunk, theta))
        total += log_prob[:, weights > 0] @ weights[weights > 0]
    return total
