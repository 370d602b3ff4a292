"""Starts from which a profile's limit is tried again, since they may lie on another branch.

A profile can have two branches, often one with a weak parameter at its bound and one without. A
search stays on the branch where it began, and would stop short on the lower one.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxbeh.inference.mle.quantity import Quantity, value_and_gradient
from jaxbeh.numerics.trees import take

# A point may be on another branch if some element of theta differs by a standard error. These
# limits keep that test from being trivial where the error is tiny, or hopeless where it is huge.
_GAP_RANGE = (0.005, 0.8)
_AS_GOOD_AS_BOUND = 3  # This far below its usual value on the link scale, all values are alike.
_LIFTED = 1  # How far below its usual value an element starts, when it is taken off its bound.
_PROMISING = 0.25  # Of the way to a limit: a point less far along is unlikely to lead past it.
_MOST_OTHER_ENDS = 2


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
        floor = self.usual[i] - _AS_GOOD_AS_BOUND
        reach = np.clip(self.se[i], *_GAP_RANGE) / 2
        lower = np.where(theta < floor, -np.inf, theta - reach)
        return np.stack([lower, np.maximum(theta + reach, floor)], axis=1)

    def _of_others(self, i: Int[np.ndarray, " some"]) -> Starts:
        """For searches of one group: the most promising of the ends of its other searches."""
        others = np.flatnonzero(self.group == self.group[i[0]])
        floor = self.usual[i[0]] - _AS_GOOD_AS_BOUND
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
        is_sunk = (theta < self.usual[i] - _AS_GOOD_AS_BOUND) & (in_quantity == 0)
        row, element = np.nonzero(is_sunk)
        lifted = theta[row]
        lifted[np.arange(len(row)), element] = self.usual[i[row], element] - _LIFTED
        return Starts(i[row], i[row], lifted)
