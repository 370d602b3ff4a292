"""A point near the mode of a posterior, and its curvature: where chains begin."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxbeh.inference.nuts.chain import Metric, probe
from jaxbeh.inference.target import Target
from jaxbeh.numerics import precision
from jaxbeh.numerics.trees import take

_DIFFERENCE = 1e-4, 2e-2  # In standard deviations, for double and for single precision.
_LONGEST_STEP = 1.5
_MOST_STEPS = 60
_CONTENDS = np.log(1 / 40)


class Mode(NamedTuple):
    position: Float[np.ndarray, " size"]
    log_density: float  # Minus infinity if the start was impossible.
    whitener: Float[np.ndarray, "dense dense"]  # W Wᵀ is the inverse Hessian.
    values: dict[str, Any]


def contenders(modes: Sequence[Mode]) -> list[Mode]:
    """The distinct modes with enough mass to move a 95% limit, largest first.

    Chains that all began at one of them could agree with each other and still be wrong.
    """
    masses = np.array([mode.log_density + np.linalg.slogdet(mode.whitener)[1] for mode in modes])
    kept: list[Mode] = []
    for i in np.argsort(-masses)[: (masses > masses.max() + _CONTENDS).sum()]:
        gaps = ((modes[i].position - other.position)[: len(other.whitener)] for other in kept)
        pairs = zip(kept, gaps, strict=True)
        if all(np.linalg.norm(np.linalg.solve(other.whitener, gap)) > 1 for other, gap in pairs):
            kept.append(modes[i])
    return kept


def find_mode(
    target: Target,
    start: Float[np.ndarray, " size"],
    whitener: Float[np.ndarray, "dense dense"] | None = None,
) -> Mode:
    """Newton's method over the dense coordinates, with the local ones held where they start."""
    dense, rest = target.dense, start[target.dense :]
    plain = Metric(np.zeros(target.size), np.eye(dense), np.ones(len(rest)))

    def at(x: Float[np.ndarray, "points dense"]) -> Any:
        return probe(target, plain, np.hstack([x, np.tile(rest, (len(x), 1))]))

    difference = precision.pick(*_DIFFERENCE)
    here = take(at(start[None, :dense]), 0)
    whitener = np.eye(dense) / 10 if whitener is None else whitener
    for _ in range(_MOST_STEPS if np.isfinite(here.lp) else 0):
        x, gradient = here.y[:dense], here.gradient[:dense]
        nearby = at(x + difference * whitener.T)
        change = np.where(np.isinf(nearby.lp)[:, None], 0, nearby.gradient[:, :dense] - gradient)
        whitened = change @ whitener / difference
        curvatures, axes = np.linalg.eigh((whitened + whitened.T) / 2)
        whitener = whitener @ axes / np.sqrt(np.maximum(np.abs(curvatures), 1e-2))
        slope = gradient @ whitener
        if slope @ slope < 1e-2 and np.abs(curvatures - 1).max() < 0.5:
            break
        step = whitener @ slope
        step /= max(1, np.abs(step).max() / _LONGEST_STEP)
        trials = at(x - step / 3.0 ** np.arange(6)[:, None])
        if trials.lp.max() > here.lp:
            here = take(trials, trials.lp.argmax())
    return Mode(here.y, float(here.lp), whitener, here.values)
