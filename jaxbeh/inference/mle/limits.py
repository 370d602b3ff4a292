"""The way out along a profile to one limit of its 95% interval.

A limit is where the best log density, with the quantity held there, is 1.92 below the maximum.
A stiff spring holds the quantity. Wherever the spring comes to rest is exactly on the profile, and
its force is the profile's slope, so each search gives a Newton step towards the limit.
"""

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbeh.inference.mle.peaks import Maximum, curvature
from jaxbeh.inference.mle.quantity import Quantity, value_and_gradient
from jaxbeh.inference.mle.search import ANCHOR, Found, Point
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.inference.progress import Advance
from jaxbeh.numerics.trees import put, take

Z = 1.959963984540054
_CLOSE = 0.04  # In z. From this near, one more Newton step needs no check.
_TOLERANCE = 1e-3
_BUDGET = 40
_MOST_ROUNDS = 40
_MOST_RETRIES = 3
# A point may be on another branch if some element of theta differs by a standard error. These
# limits keep that test from being trivial where the error is tiny, or hopeless where it is huge.
_UNLIKE = (0.005, 0.8)
_PROMISING = 0.25  # Of the way to a limit: a point less far along is unlikely to lead past it.
_STIFFNESS = 200  # Per squared stride, where a quadratic profile has 3.84.
_FAR = 30  # On the link scale: a factor of 1e13, which stands for the bound itself.
_FLAT = 10 * ANCHOR  # A profile that falls by less than this has its maximum at the bound.


class Walks:
    """One walk per limit, all taken together. Distances are from the estimate, along `sign`."""

    def __init__(
        self,
        group: Int[np.ndarray, " n"],
        quantity: Quantity,
        maximum: Maximum,
        sign: Int[np.ndarray, " n"],
        estimate: Float[np.ndarray, " n"],
        se: Float[np.ndarray, " n"],
    ) -> None:
        self.group, self.quantity, self.sign, self.estimate = group, quantity, sign, estimate
        self.peak, everyone = maximum.point, np.arange(len(group))
        # What the quantity moves by when a parameter changes by a factor of about e.
        positive = quantity._replace(weights=np.abs(quantity.weights))
        self.unit = np.where(
            quantity.natural,
            np.maximum(value_and_gradient(positive, self.peak.theta)[0] / 4, 0.02),
            np.abs(quantity.rows).max((1, 2)),
        )
        self.inside: Point = take(self.peak, everyone)  # The furthest point within the limit.
        self.best: Point = take(self.peak, everyone)
        self.start, self.whitener = self.peak.theta.copy(), maximum.whitener
        self.located = np.ones(len(group), dtype=bool)
        self.unlike = np.clip(np.linalg.norm(self.whitener, axis=2), *_UNLIKE)
        self.jumps = np.zeros(len(group), dtype=int)
        self.inner, self.outer = np.zeros(len(group)), np.full(len(group), np.inf)
        self.stride = np.clip(Z * se, 1e-6 * self.unit, self.unit)
        self.least_stride = self.stride / 100  # At a wall the slope has no limit.
        self.aim = self.stride.copy()
        self.retries = np.zeros(len(group), dtype=int)
        self.limit, self.flat = np.full(len(group), np.nan), np.zeros(len(group), dtype=bool)

    def start_beyond(self, rivals: Point) -> None:
        for rival in (take(rivals, np.s_[:, i]) for i in range(rivals.loss.shape[1])):
            distance = self.sign * (
                value_and_gradient(self.quantity, rival.theta)[0] - self.estimate
            )
            drop = rival.loss - self.peak.loss
            further = (drop < Z**2 / 2) & (distance > np.maximum(self.inner, self.stride))
            put(self.inside, further, take(rival, further))
            self.inner[further], self.start[further] = distance[further], rival.theta[further]
        self.aim = self.inner + self.stride

    def finish(
        self, searcher: Searcher, walks: Int[np.ndarray, " some"], advance: Advance
    ) -> Int[np.ndarray, " fewer"]:
        """Take these walks to their limits. Returns those that arrived."""
        active, before = walks, self.inner.copy()
        for i in range(_MOST_ROUNDS):
            before = self.inner.copy() if i == _MOST_ROUNDS // 2 else before
            going = self._step(searcher, active)
            advance((~going).sum() / len(walks))
            active = active[going]
            if not len(active):
                break
        # A walk that a cliff has held back ends there. The cliff is a trial becoming impossible.
        held = self.inner[active] - before[active] < 0.01 * self.unit[active]
        held &= np.isinf(self.outer[active])
        self.limit[active] = np.where(held, self.inner[active], self.outer[active])
        self.located[active] = False
        return np.setdiff1d(walks, active)

    def _step(self, searcher: Searcher, i: Int[np.ndarray, " some"]) -> Bool[np.ndarray, " some"]:
        """Search at each aim and choose the next. Returns which walks go on."""
        found = self._search(searcher, i, self.start[i], self.whitener[i])
        point, unit = found.point, self.unit[i]
        better = point.loss < self.best.loss[i]
        put(self.best, i[better], take(point, better))
        distance, z = self._distance(i, point), self._z(i, point)
        force = _STIFFNESS * (self.aim[i] - distance) / self.stride[i] ** 2
        slope = np.maximum(force, 1e-12) / z  # Of z.
        # Near a bound z is exponential in the distance, so from afar Newton works on log z.
        newton = distance + np.where(np.abs(z - Z) < 1, Z - z, z * np.log(Z / z)) / slope

        # An unsettled search overstates z, so it cannot show that the limit has been passed.
        settled = found.settled & ~self._has_stalled(i, point)
        retry = ~settled & (self.retries[i] < _MOST_RETRIES)
        self.retries[i] = np.where(retry, self.retries[i] + 1, 0)
        stale = retry | ((z < Z - _CLOSE) & (np.abs(point.theta - self.start[i]).max(1) > 0.7))
        if stale.any():
            j = i[stale]
            self.whitener[j], _ = curvature(
                searcher, self.group[j], take(point, stale), self.whitener[j], floor=0.01
            )
        within, beyond = (z < Z) & ~retry, (z >= Z) & ~retry
        unbounded = within & self._has_levelled(i, point)
        drop = _unanchored(point) - _unanchored(self.peak)[i]
        self.flat[i] = unbounded & (drop < _FLAT)
        put(self.inside, i[within], take(point, within))
        self.inner[i[within]], self.outer[i[beyond]] = distance[within], distance[beyond]
        # The profile is continuous, so a jump shows that the search beyond had stalled.
        width = self.outer[i] - self.inner[i]
        jump = within & (width < 0.3 * np.minimum(distance, unit)) & (newton > distance + 4 * width)
        jump &= self.jumps[i] < _MOST_RETRIES
        self.jumps[i] += jump
        self.outer[i[jump]] = np.inf

        close = settled & (np.abs(z - Z) < _CLOSE) & (np.abs(newton - distance) < 0.1 * unit)
        pinched = ~retry & ~jump & (width < 0.01 * np.minimum(self.outer[i], unit))
        self.limit[i] = np.select([unbounded, close], [np.inf, newton], self.outer[i])
        self.located[i] = ~pinched | (self._z(i, take(self.inside, i)) > Z - 0.2)
        self._take_aim(i[~retry], newton[~retry], slope[~retry], z[~retry])
        near = retry | (z < Z + 0.5)
        self.start[i] = np.where(near[:, None], point.theta, self.inside.theta[i])
        return ~(unbounded | close | pinched)

    def _search(
        self,
        searcher: Searcher,
        i: Int[np.ndarray, " some"],
        theta: Float[np.ndarray, "some theta"],
        whitener: Float[np.ndarray, "some theta theta"],
    ) -> Found:
        target = self.estimate[i] + self.sign[i] * self.aim[i]
        spring = take(self.quantity, i), target, _STIFFNESS / self.stride[i] ** 2
        return searcher.run(
            self.group[i], theta, whitener, budget=_BUDGET, tolerance=_TOLERANCE, spring=spring
        )

    def cross_check(
        self, searcher: Searcher, i: Int[np.ndarray, " some"]
    ) -> Int[np.ndarray, " fewer"]:
        """Try each limit from the ends of the group's other walks. Returns the walks to resume.

        A profile can have two branches, often one with a weak parameter at its bound and one
        without. A walk stays on the branch where it began, and would stop short on the lower one.
        """
        i = i[np.isfinite(self.limit[i])]
        walks, ends = [], []
        for group in np.unique(self.group[i]):
            theta = self.start[self.group == group]
            # Far enough down, all values are alike: as good as at the bound.
            levels = np.maximum(theta, searcher.centres[group] - 3)
            for walk in i[self.group[i] == group]:
                quantity = take(self.quantity, np.full(len(theta), walk))
                along = self.sign[walk] * (
                    value_and_gradient(quantity, theta)[0] - self.estimate[walk]
                )
                own = np.maximum(self.start[walk], searcher.centres[group] - 3)
                promise = np.where(
                    np.abs(levels - own) > self.unlike[walk], along[:, None], -np.inf
                )
                best = np.unique(promise.argmax(0)[promise.max(0) > _PROMISING * self.limit[walk]])
                ends += list(theta[best[np.argsort(-along[best])][:2]])
                walks += [walk] * min(len(best), 2)
        if not walks:
            return i[:0]
        j = np.array(walks)
        self.aim[j] = self.limit[j]
        lengths = np.linalg.norm(self.whitener[j], axis=1, keepdims=True)
        whitener = self.whitener[j] * np.minimum(1, 0.5 / lengths)
        point = self._search(searcher, j, np.array(ends), whitener).point
        distance, z = self._distance(j, point), self._z(j, point)
        short = np.flatnonzero(
            (z < Z - 2 * _CLOSE) & (distance > self.aim[j] - self.stride[j] / 50)
        )
        short = short[np.argsort(z[short])]
        resumed, first = np.unique(j[short], return_index=True)
        best = short[first]
        put(self.inside, resumed, take(point, best))
        self.start[resumed], self.whitener[resumed] = point.theta[best], whitener[best]
        self.inner[resumed], self.outer[resumed] = distance[best], np.inf
        self.aim[resumed] = distance[best] + self.stride[resumed] * (1 - z[best] / Z)
        return resumed

    def _has_stalled(self, i: Int[np.ndarray, " some"], point: Point) -> Bool[np.ndarray, " some"]:
        """Whether a parameter has sunk to where the link hides a slope that would raise it."""
        along = value_and_gradient(take(self.quantity, i), point.theta)[1]
        slope = point.gradient + ANCHOR
        sunk = np.clip(self.peak.theta[i] - point.theta, 0, _FAR)
        return ((sunk > 2) & (slope * np.exp(sunk) < -0.3) & (along == 0)).any(1)

    def _has_levelled(self, i: Int[np.ndarray, " some"], point: Point) -> Bool[np.ndarray, " some"]:
        """Whether a long step away from typical values cost nothing: the way to a bound is open."""
        last, distance = take(self.inside, i), self._distance(i, point)
        moved = (distance - self.inner[i]) / self.unit[i]
        outwards = point.anchor - last.anchor > ANCHOR * moved / 2
        level = np.abs(_unanchored(point) - _unanchored(last)) < 0.003
        on_link = ~self.quantity.natural[i]
        # On an identity link, the way back from a bound can be longer than any way to one.
        back = on_link & (point.anchor < self.peak.anchor[i])
        far = (distance > _FAR * self.unit[i]) & ~back
        return (on_link & (moved > 1.9) & outwards & level) | far

    def _take_aim(
        self,
        i: Int[np.ndarray, " some"],
        newton: Float[np.ndarray, " some"],
        slope: Float[np.ndarray, " some"],
        z: Float[np.ndarray, " some"],
    ) -> None:
        """Newton's step, kept inside the bracket, or to a doubling while there is none."""
        inner, outer, unit = self.inner[i], self.outer[i], self.unit[i]
        sensible = (newton > inner + np.minimum(outer - inner, unit) / 200) & (newton < outer)
        bracketed = np.where(sensible, newton, (inner + outer) / 2)
        onwards = np.minimum(newton, inner + np.maximum(2 * unit, inner))
        stride = np.where(z > 2 * Z, self.stride[i], np.minimum(self.stride[i], Z / slope))
        stride = np.maximum(stride, self.least_stride[i])
        # The spring stops short of its aim by the profile's slope over its stiffness.
        sag = np.minimum(slope * np.minimum(z, Z) * stride**2 / _STIFFNESS, stride / 20)
        self.stride[i], self.aim[i] = stride, np.where(np.isfinite(outer), bracketed, onwards) + sag

    def _distance(self, i: Int[np.ndarray, " some"], point: Point) -> Float[np.ndarray, " some"]:
        return self.sign[i] * (point.quantity - self.estimate[i])

    def _z(self, i: Int[np.ndarray, " some"], point: Point) -> Float[np.ndarray, " some"]:
        return np.sqrt(2 * np.maximum(point.loss - self.peak.loss[i], 1e-12))


def _unanchored(point: Point) -> Float[np.ndarray, " n"]:
    return point.loss - point.anchor
