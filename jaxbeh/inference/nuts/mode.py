"""A point near the mode of a posterior, and its curvature: where chains begin."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxbeh.inference.nuts.chain import Metric, Transition, probe
from jaxbeh.inference.target import Target
from jaxbeh.numerics import precision
from jaxbeh.numerics.trees import take

_DIFFERENCE = (1e-4, 2e-2)  # In standard deviations, for double and for single precision.
_LONGEST_STEP = 1.5
_STEP_DIVISORS = 3.0 ** np.arange(6)  # Each step is tried at all of these lengths at once.
_MOST_STEPS = 60
_LEAST_CURVATURE = 1e-2
_NEAR = 1e-2  # The squared distance to the mode, in standard deviations.
_LEAST_LOG_MASS = np.log(1 / 40)  # Relative to the largest mode's.


class Mode(NamedTuple):
    """A mode of a `Target`, with its curvature in the dense coordinates."""

    position: Float[np.ndarray, " size"]
    log_density: float  # Minus infinity if the start was impossible.
    whitener: Float[np.ndarray, "dense dense"]  # W Wᵀ is the inverse Hessian.
    values: dict[str, np.ndarray]  # Of the program's sites.


def contenders(modes: Sequence[Mode]) -> list[Mode]:
    """The distinct modes with enough mass to move a 95% limit, largest first.

    Chains that all began at one of them could agree with each other and still be wrong.
    """
    log_masses = np.array(
        [mode.log_density + np.linalg.slogdet(mode.whitener)[1] for mode in modes]
    )
    heavy_enough = (log_masses > log_masses.max() + _LEAST_LOG_MASS).sum()
    distinct: list[Mode] = []
    for i in np.argsort(-log_masses)[:heavy_enough]:
        if all(np.linalg.norm(whitened_gap(other, modes[i])) > 1 for other in distinct):
            distinct.append(modes[i])
    return distinct


def whitened_gap(origin: Mode, other: Mode) -> Float[np.ndarray, " dense"]:
    """The way from one mode to another, in the standard deviations of the first."""
    gap = (other.position - origin.position)[: len(origin.whitener)]
    return np.linalg.solve(origin.whitener, gap)


def find_mode(
    target: Target,
    start: Float[np.ndarray, " size"],
    whitener: Float[np.ndarray, "dense dense"] | None = None,
) -> Mode:
    """Newton's method over the dense coordinates, with the local ones held where they start."""
    dense = target.dense
    local = start[dense:]
    identity = Metric(np.zeros(target.size), np.eye(dense), np.ones(len(local)))
    difference = precision.pick(*_DIFFERENCE)
    if whitener is None:
        whitener = np.eye(dense) / 10

    def evaluate(points: Float[np.ndarray, "points dense"]) -> Transition:
        return probe(target, identity, np.hstack([points, np.tile(local, (len(points), 1))]))

    here: Transition = take(evaluate(start[None, :dense]), 0)
    if not np.isfinite(here.lp):
        return Mode(here.y, float(here.lp), whitener, here.values)
    for _ in range(_MOST_STEPS):
        position = here.y[:dense]
        gradient = here.gradient[:dense]
        nearby = evaluate(position + difference * whitener.T)
        change = np.where(np.isinf(nearby.lp)[:, None], 0, nearby.gradient[:, :dense] - gradient)
        whitened = change @ whitener / difference
        curvatures, axes = np.linalg.eigh((whitened + whitened.T) / 2)
        whitener = whitener @ axes / np.sqrt(np.maximum(np.abs(curvatures), _LEAST_CURVATURE))

        slope = gradient @ whitener
        is_whitener_steady = np.abs(curvatures - 1).max() < 0.5
        if slope @ slope < _NEAR and is_whitener_steady:
            break
        step = whitener @ slope
        step /= max(1, np.abs(step).max() / _LONGEST_STEP)
        candidates = evaluate(position - step / _STEP_DIVISORS[:, None])
        if candidates.lp.max() > here.lp:
            here = take(candidates, candidates.lp.argmax())
    return Mode(here.y, float(here.lp), whitener, here.values)
