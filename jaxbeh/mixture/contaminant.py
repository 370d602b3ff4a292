"""Contaminant trials: times from a distribution so broad that no component need stretch for them.

It is a Cauchy distribution about the median time, with that median as its scale. It is cut off at 0
unless some time is negative. Within a cycle of displays it is uniform. Where times pile up at
their maximum, as timeouts do, and no cut lies under them, it has a spike there too.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.special
from jaxtyping import Float, Int

from jaxbeh.responses.times.timing import Seconds

_PILE_WIDTH = 0.02  # Seconds. A timeout is recorded up to a screen frame late.

PerTrial = Float[Any, "#trials"]  # Or one number for all.


class Pile(NamedTuple):
    trials: int
    weight: float  # Among the contaminants.
    lowest: float
    mean: float
    sd: float


def find_pile(times: Seconds) -> Pile | None:
    """The slowest times, if they are many more, or far more often equal, than those before them."""
    spread = np.ptp(np.quantile(times, [0.25, 0.75]))
    top = np.sort(times[times > times.max() - 6 * max(spread, _PILE_WIDTH)])
    distinct, ties = np.unique(top, return_counts=True)
    gaps = np.diff(distinct)
    # On a coarse clock, the window holds one tick.
    width = max(min(_PILE_WIDTH, spread / 5), np.median(gaps) / 2 if len(gaps) > 4 else 0)
    piled = top[top > top[-1] - width]
    before = (top > top[-1] - 6 * width).sum() - len(piled)
    if len(piled) < 4 + before / 2:
        are_tied = ties[-1] >= 2 + 3 * ties[-6:-1].max(initial=1)
        piled = piled[piled == top[-1]] if are_tied else piled[:0]
    if not 0 < len(piled) <= 0.3 * len(times):
        return None
    weight = len(piled) / (len(piled) + 1 + 0.005 * len(times))
    return Pile(len(piled), weight, piled[0], piled.mean(), max(piled.std(), 1e-3))


class Uniform(NamedTuple):
    cycle: float

    def log_density(self, rt: Seconds) -> Float[np.ndarray, " trials"]:
        return np.full(np.shape(rt), -math.log(self.cycle))

    def survival(self, rt: Seconds) -> Float[np.ndarray, " trials"]:
        return np.clip(1 - rt / self.cycle, 0, 1)

    def sample(self, generator: np.random.Generator, trials: Int[np.ndarray, " some"]) -> Seconds:
        return generator.uniform(0, self.cycle, len(trials))

    def take(self, trials: Int[np.ndarray, " some"]) -> Self:
        return self


class Cauchy(NamedTuple):
    centre: PerTrial
    scale: PerTrial
    angle: PerTrial  # That of the least time, seen from the centre. The greatest's is π/2.
    spike_weight: PerTrial
    spike_mean: PerTrial
    spike_sd: PerTrial

    @classmethod
    def suiting(cls, times: Seconds, pile: Pile | None = None) -> Self:
        lower, median, upper = np.quantile(times, [0.25, 0.5, 0.75])
        scale = max(abs(median), upper - lower) or 1.0
        angle = -math.pi / 2 if times.min() < 0 else math.atan(-median / scale)
        spike = (pile.weight, pile.mean, pile.sd) if pile else (0.0, 0.0, 1.0)
        return cls(median, scale, angle, *spike)

    def take(self, trials: Int[np.ndarray, " some"]) -> Self:
        return self._make(x[trials] if np.ndim(x) else x for x in self)

    def log_density(self, rt: Seconds) -> Float[np.ndarray, " trials"]:
        height = self.scale / (math.pi / 2 - self.angle)
        broad = np.log(height) - np.log(self.scale**2 + (rt - self.centre) ** 2)
        if not np.any(self.spike_weight):
            return broad
        z = (rt - self.spike_mean) / self.spike_sd
        with np.errstate(divide="ignore", invalid="ignore"):
            spike = np.log(self.spike_weight / (self.spike_sd * math.sqrt(2 * math.pi))) - z**2 / 2
            return np.logaddexp(broad + np.log1p(-self.spike_weight), spike)

    def survival(self, rt: Seconds) -> Float[np.ndarray, " trials"]:
        """As for the components, a time of 0 stands for no limit."""
        broad = np.arctan2(self.scale, rt - self.centre) / (math.pi / 2 - self.angle)
        spike = scipy.special.ndtr((self.spike_mean - rt) / self.spike_sd)
        return np.where(rt <= 0, 1, broad + self.spike_weight * (spike - broad))

    def p_kept(self, cut: Seconds, slowest: PerTrial) -> Float[np.ndarray, " trials"]:
        """It is lost only between an upper cut and the `slowest` time of all.

        Rid of its long tail, it would stand in for the skew of real times.
        """
        return 1 - np.maximum(self.survival(cut) - self.survival(slowest), 0)

    def sample(self, generator: np.random.Generator, trials: Int[np.ndarray, " some"]) -> Seconds:
        centre, scale, angle, spike_weight, spike_mean, spike_sd = self.take(trials)
        broad = centre + scale * np.tan(generator.uniform(angle, math.pi / 2, len(trials)))
        spike = generator.normal(spike_mean, spike_sd, len(trials))
        return np.where(generator.random(len(trials)) < spike_weight, spike, broad)
