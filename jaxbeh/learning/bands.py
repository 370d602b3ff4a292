"""A group's curve and its difference from another's, with 95% limits on each trial."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.special import expit, logit, stdtrit

from jaxbeh.learning import mean_curve
from jaxbeh.learning.mean_curve import Curve, MeanCurve, Responses
from jaxbeh.results.intervals import difference, t_interval


class Band(NamedTuple):
    n: Int[np.ndarray, " trials"]  # The learners whose run reaches each trial.
    limits: Float[np.ndarray, "3 trials"]  # The estimate first.


class Observed(NamedTuple):
    """The responses of some runs, with NaN where there is none."""

    values: Float[np.ndarray, "runs trials"]  # The share of right answers, or the log time.
    counts: Float[np.ndarray, "runs trials"]
    chance: Float[np.ndarray, "runs trials"]  # NaN only after a run's end.

    @classmethod
    def of(cls, curves: pd.DataFrame, runs: list[Int[np.ndarray, " rows"]], quantity: str) -> Self:
        """Those that show `quantity`, from the data's columns in a table of curves."""
        if quantity == "rt":
            values = np.log(curves["observed_rt"].to_numpy(dtype=float))
            counts = np.where(np.isnan(values), np.nan, 1)
        else:
            counts = curves["n_answered"].where(curves["n_answered"] > 0).to_numpy(dtype=float)
            values = curves["n_correct"].to_numpy(dtype=float) / counts
        return cls(*(by_run(x, runs) for x in (values, counts, curves["chance"].to_numpy())))

    def by_learner(self, learner: Int[np.ndarray, " runs"]) -> Responses:
        """With each learner's runs averaged."""
        values = pd.DataFrame(self.values).groupby(learner)
        variances = pd.DataFrame(1 / self.counts).groupby(learner).sum(min_count=1)
        return Responses(values.mean(), values.count() ** 2 / variances)

    def mean(self, learner: Int[np.ndarray, " runs"], quantity: str) -> Curve:
        """Over learners, with no smoothing. That of times is geometric."""
        mean = self.by_learner(learner).values.mean().to_numpy()
        return np.exp(mean) if quantity == "rt" else mean


def by_run(
    column: Float[np.ndarray, " rows"], runs: list[Int[np.ndarray, " some"]]
) -> Float[np.ndarray, "runs trials"]:
    """NaN after a run's end."""
    values = np.full((len(runs), max(map(len, runs))), np.nan)
    for row, rows in zip(values, runs, strict=True):
        row[: len(rows)] = column[rows]
    return values


@dataclass(frozen=True)
class OfResponses:
    """A curve fitted to a group's responses."""

    curve: MeanCurve
    natural: Callable[[Curve], Curve]  # From the curve's scale to the one that is reported.
    reaches: pd.DataFrame  # For each learner and trial, whether a run lasts that long.

    @classmethod
    def of(cls, observed: Observed, learner: Int[np.ndarray, " runs"], quantity: str) -> Self:
        responses = observed.by_learner(learner)
        chance = pd.DataFrame(observed.chance).groupby(learner).mean()
        if quantity == "rt":
            return cls(mean_curve.of_log_times(responses), np.exp, chance.notna())
        of_chance = logit(chance.mean().to_numpy())
        natural = expit if quantity == "accuracy" else lambda x: x - of_chance
        return cls(mean_curve.of_answers(responses), natural, chance.notna())

    @cached_property
    def _n(self) -> Int[np.ndarray, " trials"]:
        return self.reaches.to_numpy().sum(0)

    @cached_property
    def _freedom(self) -> Curve:
        """One learner cannot show how learners differ, so there are then no limits."""
        return np.where(self._n > 1, self._n - 1, np.nan)

    @cached_property
    def _slope(self) -> Curve:
        """Of `natural`."""
        centre = self.curve.centre
        return (self.natural(centre + 1e-3) - self.natural(centre - 1e-3)) / 2e-3

    def _limits(self, freedom: Curve) -> Float[np.ndarray, "3 trials"]:
        margin = stdtrit(freedom, 0.975) * np.sqrt(self.curve.variance)
        centre = np.where(self._n > 0, self.curve.centre, np.nan)
        return np.array([self.natural(x) for x in (centre, centre - margin, centre + margin)])

    def band(self) -> Band:
        # Satterthwaite's rule, in which only the sampling variance is estimated from the learners.
        freedom = self._freedom * (self.curve.variance / self.curve.sampling_variance) ** 2
        return Band(self._n, self._limits(freedom))

    def less(self, other: Self) -> Band:
        """Learners who are in both make the two errors correlated, and the band narrower."""
        a = other.curve
        b = self.curve
        covariance = (a.influences * b.influences).sum().to_numpy()
        # Only differences between learners can cancel, and never the noise of single trials.
        of_learners = [curve.sampling_variance - curve.noise_variance for curve in (a, b)]
        covariance = np.minimum(covariance, np.mean(of_learners, axis=0))

        sampling_of_a = a.sampling_variance * other._slope**2
        sampling_of_b = b.sampling_variance * self._slope**2
        shared = 2 * covariance * other._slope * self._slope
        variance = a.variance * other._slope**2 + b.variance * self._slope**2 - shared
        if a.influences.index.intersection(b.influences.index).empty:
            doubt = sampling_of_a**2 / other._freedom + sampling_of_b**2 / self._freedom
        else:
            fewest = np.minimum(other._freedom, self._freedom)
            doubt = (sampling_of_a + sampling_of_b - shared) ** 2 / fewest
        freedom = variance**2 / doubt

        correlation = (covariance / np.sqrt(a.variance * b.variance)).clip(-1, 1)
        n = pd.concat([other.reaches, self.reaches]).groupby(level=0).any().to_numpy().sum(0)
        return Band(n, difference(other._limits(freedom), self._limits(freedom), correlation))


@dataclass(frozen=True)
class OfFitted:
    """The mean of learners' own curves, with t intervals."""

    curves: pd.DataFrame  # A row per learner.

    @classmethod
    def of(
        cls, values: Float[np.ndarray, "runs trials"], learner: Int[np.ndarray, " runs"]
    ) -> Self:
        return cls(pd.DataFrame(values).groupby(learner).mean())

    def band(self) -> Band:
        return _welch([self.curves])

    def less(self, other: Self) -> Band:
        in_both = self.curves.index.intersection(other.curves.index)
        if len(in_both):  # They are their own controls, and then the others cannot take part.
            return _welch([self.curves.loc[in_both] - other.curves.loc[in_both]])
        return _welch([-other.curves, self.curves])


def _welch(samples: list[pd.DataFrame]) -> Band:
    """For the sum of independent samples' means."""
    n = np.sum([sample.count().to_numpy() for sample in samples], axis=0)
    return Band(n, t_interval([sample.to_numpy() for sample in samples]))
