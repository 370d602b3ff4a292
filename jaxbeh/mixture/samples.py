"""One group's times: their scale, their clock, and a few hundred points that stand for them."""

from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.core.model import Model
from jaxbeh.errors import DataError, count
from jaxbeh.mixture.contaminant import Cauchy, Pile, Uniform, find_pile
from jaxbeh.mixture.expectation import Windows
from jaxbeh.mixture.windows import kept_power
from jaxbeh.responses.times.cuts import Cuts

MOST_POINTS = 512
FEWEST_POINTS = 128
_TRIALS_PER_COMPONENT = 5
_FLOOR = 0.05  # Of a robust SD.


class Points(NamedTuple):
    x: Float[np.ndarray, " points"]
    counts: Float[np.ndarray, "*resamples points"]  # pyright: ignore
    contaminant: Float[np.ndarray, " points"]  # Its log density of `x`.


def pile_in(model: Model, times: Float[np.ndarray, " trials"], cuts: Cuts | None) -> Pile | None:
    """Any timeouts among the times that are scored. Bounds make equal times that are none."""
    return None if model.cycle or model.rt_bounds or cuts else find_pile(times)


class Sample:
    """The times that are scored. `x` is what the components are normal in: those, or their logs."""

    def __init__(
        self, model: Model, responses: Float[np.ndarray, " responses"], cuts: Cuts | None = None
    ) -> None:
        self.is_scored = cuts.keep(responses) if cuts else np.ones(len(responses), dtype=bool)
        self._cuts = cuts and cuts.take(np.flatnonzero(self.is_scored))
        times = responses[self.is_scored]
        self.times = times
        self.logged = model.is_logged
        self.x = np.log(times) if self.logged else times
        self.sorted = np.sort(self.x)
        self._firsts = np.flatnonzero(np.diff(self.sorted, prepend=-np.inf))
        n = len(times)
        needed = _TRIALS_PER_COMPONENT * model.components
        wanted = count(model.components, "component")
        inside = " between the fastest and the slowest" if n < len(responses) else ""
        if n < needed:
            raise DataError(
                f"There are too few trials{inside}: {n}, where {wanted} need {needed} or more."
            )
        if len(self._firsts) == 1:
            raise DataError(
                f"The times{inside} are all equal ({times[0]:g} s), so they have no spread."
            )
        if len(self._firsts) <= 2 * model.components:
            raise DataError(
                f"There are only {len(self._firsts)} different times{inside}, too few for {wanted}."
            )
        self.pile = pile_in(model, times, cuts)
        self.contaminant = (
            Uniform(model.cycle) if model.cycle else Cauchy.suiting(responses, self.pile)
        )
        self._slowest = responses.max()
        self.kept_power = kept_power(model, n)

    @cached_property
    def window(self) -> Int[np.ndarray, " trials"]:
        """Each trial's place in `windows`."""
        low, high = (pd.factorize(end)[0] for end in self._cuts or ())
        return pd.factorize(low * (high.max() + 1) + high)[0]

    @cached_property
    def windows(self) -> Windows | None:
        """Those that the cuts make, in the units of `x`."""
        if self._cuts is None:
            return None
        counts = np.bincount(self.window)
        examples = np.empty(len(counts), dtype=int)
        examples[self.window] = np.arange(len(self.x))
        low, high = self._cuts.take(examples)
        of_contaminant = cast(Cauchy, self.contaminant).p_kept(high, self._slowest)
        if self.logged:
            with np.errstate(divide="ignore"):
                low, high = np.log([np.maximum(low, 0), high])
        return Windows(low, high, counts.astype(float), of_contaminant)

    def penalised(self, windows: Windows) -> Windows:
        """With the prior of `kept_power`."""
        return windows._replace(counts=windows.counts * self.kept_power)

    def quantile(self, shares: np.ndarray | list[float]) -> Float[np.ndarray, " n"]:
        return self.sorted[(np.asarray(shares) * (len(self.x) - 1)).round().astype(int)]

    @cached_property
    def spread(self) -> float:
        """An SD that contaminants do not move."""
        return float(np.ptp(self.quantile([0.25, 0.75])) / 1.349) or float(self.x.std())

    @cached_property
    def least_sd(self) -> float:
        """Half the clock's step, or a twentieth of a robust SD if that is more.

        That SD is from the shortest range that holds a quarter of the times. Unlike the quartiles,
        it does not grow with the gap between two components.
        """
        quarter = len(self.x) // 4 + 1
        densest = (self.sorted[quarter:] - self.sorted[:-quarter]).min() / 0.637
        distinct = self.exact
        gaps = np.diff(distinct.x, prepend=-np.inf, append=np.inf)
        nearest = np.minimum(gaps[1:], gaps[:-1]) * (distinct.counts > 1)
        step = np.median(nearest.repeat(distinct.counts.astype(int)))
        # A gap as wide as the data is no clock's.
        return float(max(min(step, self.spread) / 2, _FLOOR * max(densest, self.spread / 10)))

    def contaminant_log_density(self, x: Float[np.ndarray, "*n"]) -> Float[np.ndarray, "*n"]:
        if self.logged:
            return self.contaminant.log_density(np.exp(x)) + x
        return self.contaminant.log_density(x)

    @property
    def log_jacobian(self) -> float:
        """What turns a log likelihood of `x` into one of the times."""
        return -self.x.sum() if self.logged else 0.0

    @cached_property
    def exact(self) -> Points:
        """Each distinct value."""
        x = self.sorted[self._firsts]
        counts = np.diff(self._firsts, append=len(self.x))
        return Points(x, counts.astype(float), self.contaminant_log_density(x))

    @cached_property
    def coarse(self) -> Points:
        return self.binned(MOST_POINTS)

    def binned(self, most: int) -> Points:
        """`exact`, or if that is long, the means of bins that are fine in both peaks and tails."""
        bins = self._bins(most)
        if len(bins) == len(self._firsts):
            return self.exact
        counts = np.diff(bins, append=len(self.x)).astype(float)
        x = np.add.reduceat(self.sorted, bins) / counts
        return Points(x, counts, self.contaminant_log_density(x))

    def place_in(self, points: Points) -> Int[np.ndarray, " trials"]:
        """Each trial's, among some that are `binned`."""
        bins = (points.counts.cumsum() - points.counts).astype(int)
        return np.searchsorted(self.sorted[bins], self.x, side="right") - 1

    def _bins(self, most: int) -> Int[np.ndarray, " points"]:
        if len(self._firsts) <= most:
            return self._firsts
        shares = np.arange(most // 2) / (most // 2)
        (median,) = self.quantile([0.5])
        piled = len(self.x) - self.pile.trials if self.pile else 0
        low, high = np.arcsinh((self.sorted[[0, -1]] - median) / self.spread)
        even = median + self.spread * np.sinh(low + shares[1:] * (high - low))
        edges = np.searchsorted(self.sorted, np.append(self.quantile(shares), even))
        return np.unique(np.append(edges, piled))
