"""Starts from which a profile's limit is tried again, since they may lie on another branch.

A profile can have two branches, often one with a weak parameter at its bound and one without. A
search stays on the branch where it began, and would stop short on the lower one.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxbeh.inference.mle.quantity import Quantity, value_and_gradient
from jaxbeh.inference.mle.search import Point, SearchResult
from jaxbeh.inference.mle.searcher import Searcher, Spring
from jaxbeh.numerics.trees import put, take

# A point may be on another branch if some element of theta differs by a standard error. These
# limits keep that test from being trivial where the error is tiny, or hopeless where it is huge.
_GAP_RANGE = (0.005, 0.8)
AS_GOOD_AS_BOUND = 3  # This far below its usual value on the link scale, all values are alike.
_LIFTED = 1  # How far below its usual value an element starts, when it is taken off its bound.
_PROMISING = 0.25  # Of the way to a limit: a point less far along is unlikely to lead past it.
_MOST_OTHER_ENDS = 2
_LONGEST_ERROR_WHEN_LIFTED = 0.5
_BETTER = 1e-3  # In log density.


def with_terms_lifted(
    searcher: Searcher,
    group: Int[np.ndarray, " n"],
    theta: Float[np.ndarray, "n theta"],
    whitener: Float[np.ndarray, "n theta theta"],
    spring: Spring,
    **options: Any,
) -> SearchResult:
    """A search under a spring. Where a term of the quantity ends at a bound, it is tried again.

    There its link hides it from the spring, which could then move only the other terms.
    """
    result = searcher.run(group, theta, whitener, spring=spring, **options)
    quantity, target, stiffness = spring
    if not quantity.natural.any():
        return result
    usual = searcher.centres[group]
    away = result.point.theta - usual
    is_term = quantity.rows.any(1) & quantity.natural[:, None]
    is_high = (away > AS_GOOD_AS_BOUND) & (quantity.bounded[:, None] > 0)
    is_hidden = is_term & ((away < -AS_GOOD_AS_BOUND) | is_high)
    i = np.flatnonzero(is_hidden.any(1))
    if not len(i):
        return result

    def energy(point: Point) -> Float[np.ndarray, " some"]:
        return point.loss + stiffness[i] * (point.quantity - target[i]) ** 2 / 2

    lifted = np.where(is_hidden, usual + _LIFTED * np.sign(away), result.point.theta)[i]
    fresh = shortened(whitener[i], _LONGEST_ERROR_WHEN_LIFTED)
    options.pop("home", None)
    again = searcher.run(group[i], lifted, fresh, spring=take(spring, i), **options)
    is_better = energy(again.point) < energy(take(result.point, i)) - _BETTER
    put(result, i[is_better], take(again, is_better))
    return result


def shortened(
    whitener: Float[np.ndarray, "n theta theta"], longest: float
) -> Float[np.ndarray, "n theta theta"]:
    """Otherwise the flattest direction would take up the whole of each step."""
    short = whitener.copy()
    is_long = np.linalg.norm(whitener, axis=(1, 2)) > longest
    axes, errors, _ = np.linalg.svd(whitener[is_long])
    short[is_long] = axes * np.minimum(errors, longest)[:, None]
    return short


class Starts(NamedTuple):
    tried: Int[np.ndarray, " tries"]  # The search whose limit is tried,
    source: Int[np.ndarray, " tries"]  # and the one from whose end the start comes.
    theta: Float[np.ndarray, "tries theta"]


class Ends(NamedTuple):
    """Where the searches for limits have ended."""

    group: Int[np.ndarray, " n"]
    quantity: Quantity
    estimate: Float[np.ndarray, " n"]
    limit: Float[np.ndarray, " n"]  # Less the estimate.
    theta: Float[np.ndarray, "n theta"]
    usual: Float[np.ndarray, "n theta"]
    se: Float[np.ndarray, "n theta"]  # At the maximum.

    def starts(self, i: Int[np.ndarray, " some"]) -> Starts:
        """For these searches."""
        groups = np.unique(self.group[i])
        of_others = [self._of_others(i[self.group[i] == group]) for group in groups]
        return Starts(*map(np.concatenate, zip(*of_others, self._lifted(i), strict=True)))

    def home(self, i: Int[np.ndarray, " some"]) -> Float[np.ndarray, "some 2 theta"]:
        """A box about each end. What comes into it is on that end's branch."""
        theta = self.theta[i]
        floor = self.usual[i] - AS_GOOD_AS_BOUND
        reach = np.clip(self.se[i], *_GAP_RANGE) / 2
        lower = np.where(theta < floor, -np.inf, theta - reach)
        return np.stack([lower, np.maximum(theta + reach, floor)], axis=1)

    def _of_others(self, i: Int[np.ndarray, " some"]) -> Starts:
        """For searches of one group: the most promising of the ends of its other searches."""
        others = np.flatnonzero(self.group == self.group[i[0]])
        floor = self.usual[i[0]] - AS_GOOD_AS_BOUND
        values, _ = value_and_gradient(take(self.quantity, i[:, None]), self.theta[others])
        progress = (values - self.estimate[i, None]) / self.limit[i, None]
        floored = np.maximum(self.theta[others], floor)
        own_floored = np.maximum(self.theta[i], floor)
        gaps = np.clip(self.se[i], *_GAP_RANGE)

        # For each element of theta, the furthest end that differs in that element.
        rows = np.arange(len(i))
        promise = np.zeros(progress.shape)
        for element in range(len(floor)):
            differs = np.abs(floored[:, element] - own_floored[:, [element]]) > gaps[:, [element]]
            of_differing = np.where(differs, progress, 0)
            promise[rows, of_differing.argmax(1)] += of_differing.max(1) > _PROMISING
        promise = np.where(promise > 0, progress, 0)

        best = np.argsort(-promise, axis=1, kind="stable")[:, :_MOST_OTHER_ENDS]
        row, rank = np.nonzero(promise[rows[:, None], best])
        source = others[best[row, rank]]
        return Starts(i[row], source, self.theta[source])

    def _lifted(self, i: Int[np.ndarray, " some"]) -> Starts:
        """Each search's own end, with one element off its bound, where the link hid its slope."""
        theta = self.theta[i]
        _, in_quantity = value_and_gradient(take(self.quantity, i), theta)
        is_sunk = (theta < self.usual[i] - AS_GOOD_AS_BOUND) & (in_quantity == 0)
        row, element = np.nonzero(is_sunk)
        lifted = theta[row]
        lifted[np.arange(len(row)), element] = self.usual[i[row], element] - _LIFTED
        return Starts(i[row], i[row], lifted)
