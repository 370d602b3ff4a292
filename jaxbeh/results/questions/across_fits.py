"""Comparisons of `by` groups, which were fitted apart."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.errors import ModelError, listing
from jaxbeh.results import intervals
from jaxbeh.results.questions.measure import Measure
from jaxbeh.results.questions.weights import Sums


class AcrossFits:
    """Of some sums of a quantity's cells. What is costly is worked out only if it is needed."""

    def __init__(self, measure: Measure, sums: Sums, *, with_limits: bool) -> None:
        self._measure = measure
        self._sums = sums
        self._with_limits = with_limits

    @cached_property
    def _estimates(self) -> Float[np.ndarray, "groups sums"]:
        return self._measure.estimates(self._sums)

    @cached_property
    def _limits(self) -> Float[np.ndarray, "groups sums 3"]:
        return self._measure.intervals(self._sums, tested=False)[..., :3]

    @cached_property
    def _draws(self) -> dict[int, Float[np.ndarray, "sums draws"]]:
        return dict(self._measure.draws(self._sums, of_people=True))

    def compared(
        self,
        sets: Sequence[Int[np.ndarray, " fits"]],
        weights: Float[np.ndarray, " sets"],
        along: Float[np.ndarray, " groups"] | None,
    ) -> Float[np.ndarray, "sums 4"]:
        """The weighted sum of the sets' means, or of their slopes `along` a number.

        Sets of several fits have a t interval. Single fits combine their draws, or their limits.
        """
        if along is not None:
            slopes = [intervals.slope_of(self._estimates[fits], along[fits]) for fits in sets]
            return intervals.t_test(slopes, weights).T
        means = [intervals.mean_of(self._estimates[fits]) for fits in sets]
        result = intervals.t_test(means, weights).T
        if not self._with_limits or any(len(fits) > 1 for fits in sets):
            return result
        groups = np.concatenate(sets).tolist()
        if not self._measure.has_draws:
            return intervals.combined_limits(self._limits[groups], weights)
        if all(group in self._draws for group in groups):
            draws = np.tensordot(weights, [self._draws[group] for group in groups], 1)
            result[:, 1:3] = np.quantile(draws, [0.025, 0.975], axis=1).T
            result[:, 3] = intervals.deviate_of_draws(draws)
        return result


def require_one_fit_each(fits: pd.DataFrame, by: Sequence[str], apart: Sequence[str]) -> None:
    """A t interval needs independent fits, which a person's several sessions are not."""
    crossed = [name for name in by if name not in apart]
    if len(crossed) > 1 and all(fits.duplicated([name, *apart]).any() for name in crossed):
        raise ModelError(
            f"The fits are by {listing(crossed)}, so this would count someone more than once. "
            "Put all of those but the column of people in `within`."
        )
