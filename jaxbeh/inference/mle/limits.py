"""The search along a profile likelihood for one of its 95% confidence limits.

A limit is where the best log density, with the quantity held there, is 1.92 below the maximum.
A stiff spring holds the quantity. Wherever the spring comes to rest is exactly on the profile, and
its force is the profile's slope, so each search gives a Newton step towards the limit.

Throughout, `z` is the square root of twice the drop from the maximum. It is `Z` at a limit.
"""

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbeh.inference.mle.branches import AS_GOOD_AS_BOUND, Ends, shortened, with_terms_lifted
from jaxbeh.inference.mle.peaks import Maximum, curvature
from jaxbeh.inference.mle.quantity import Quantity, size_of, value_and_gradient
from jaxbeh.inference.mle.search import ANCHOR, Point, SearchResult, is_in
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.inference.progress import Advance
from jaxbeh.numerics.trees import put, take

Z = 1.959963984540054
_CLOSE = 0.04  # In z. From this near, one more Newton step needs no check.
_LOCATED = 0.2  # In z. A bracket that closes further than this from the limit has not found it.
_GOOD_START = 0.5  # In z. The next search starts from a point that is no further past the limit.
_FURTHER = 0.01  # In z. Another branch counts if it is this much higher at the limit.
_TOLERANCE = 3e-4
_BUDGET = 60
_MOST_ROUNDS = 40
_MOST_RETRIES = 3
# On the link scale, the longest standard errors that a search assumes at first: from the last point
# of its own profile, and from that of another. Along a way to a bound, they are about 100.
_LONGEST_ERROR = 3.0
_LONGEST_ERROR_ELSEWHERE = 1.0
_UNSTALLED = 1.5  # How far under its estimate a stalled element of theta is put back.
_STIFFNESS = 200  # Per squared stride, where a quadratic profile has 3.84.
_FAR = 30  # On the link scale: a factor of 1e13, which stands for the bound itself.
_FLAT = 10 * ANCHOR  # A profile that falls by less than this has its maximum at the bound.
_LEVEL = 0.003  # A long step that changes the log density by less than this has cost nothing.


class LimitSearches:
    """The searches for many confidence limits, which advance together.

    Every array has an entry per limit, and an argument `i` picks some of them. A distance is in the
    quantity, from its `estimate` in the direction of `sign`.
    """

    def __init__(
        self,
        group: Int[np.ndarray, " n"],
        quantity: Quantity,
        maximum: Maximum,
        sign: Int[np.ndarray, " n"],
        estimate: Float[np.ndarray, " n"],
        se: Float[np.ndarray, " n"],
        usual: Float[np.ndarray, "n theta"],
    ) -> None:
        n = len(group)
        self.group = group
        self.quantity = quantity
        self.sign = sign
        self.estimate = estimate
        self.peak = maximum.point
        self.unit = _unit(quantity, self.peak.theta)
        # At a bound, a parameter's own size says nothing of how far it could go.
        lifted = np.where(self.peak.theta < usual - AS_GOOD_AS_BOUND, usual, self.peak.theta)
        self.far = _FAR * np.fmax(self.unit, _unit(quantity, lifted))
        self.theta_se = np.linalg.norm(maximum.whitener, axis=2)

        # The distances that bracket the limit, and the point at the inner one.
        self.inner = np.zeros(n)
        self.outer = np.full(n, np.inf)
        self.inside: Point = take(self.peak, np.arange(n))

        # The next search. `stride` is the distance over which z is expected to rise by Z.
        self.start = self.peak.theta.copy()
        self.whitener = maximum.whitener
        self.stride = np.clip(Z * se, 1e-6 * self.unit, self.unit)
        self.least_stride = self.stride / 100  # At a wall the slope has no limit.
        self.aim = self.stride.copy()
        self.sag = np.zeros(n)  # How far the spring is expected to stop short of its aim.
        self.retries = np.zeros(n, dtype=int)
        self.jumps = np.zeros(n, dtype=int)

        # The results.
        self.limit = np.full(n, np.nan)
        self.located = np.ones(n, dtype=bool)
        self.flat = np.zeros(n, dtype=bool)  # Whether the maximum is at the bound on this side.
        self.best: Point = take(self.peak, np.arange(n))  # The highest point seen.

    def start_beyond(self, rivals: Point) -> None:
        """Start from the furthest of the other local maxima that are inside the interval."""
        for column in range(rivals.loss.shape[1]):
            rival: Point = take(rivals, np.s_[:, column])
            value, _ = value_and_gradient(self.quantity, rival.theta)
            distance = self.sign * (value - self.estimate)
            drop = rival.loss - self.peak.loss
            further = (drop < Z**2 / 2) & (distance > np.maximum(self.inner, self.stride))
            put(self.inside, further, take(rival, further))
            self.inner[further] = distance[further]
            self.start[further] = rival.theta[further]
        self.aim = self.inner + self.stride

    def finish(
        self, searcher: Searcher, i: Int[np.ndarray, " some"], advance: Advance
    ) -> Int[np.ndarray, " fewer"]:
        """Take these searches to their limits. Returns those that arrived."""
        active = i
        inner_halfway = self.inner.copy()
        for round_ in range(_MOST_ROUNDS):
            if round_ == _MOST_ROUNDS // 2:
                inner_halfway = self.inner.copy()
            going = self._step(searcher, active)
            advance((~going).sum() / len(i))
            active = active[going]
            if not len(active):
                break
        # A search that a cliff has held back ends there. The cliff is a trial becoming impossible.
        held_back = self.inner[active] - inner_halfway[active] < 0.01 * self.unit[active]
        held_back &= np.isinf(self.outer[active])
        self.limit[active] = np.where(held_back, self.inner[active], self.outer[active])
        self.located[active] = False
        return np.setdiff1d(i, active)

    def cross_check(
        self, searcher: Searcher, i: Int[np.ndarray, " some"]
    ) -> Int[np.ndarray, " fewer"]:
        """Try each limit from what may be other branches. Returns the searches to resume."""
        ends = Ends(
            self.group,
            self.quantity,
            self.estimate,
            self.sign * self.limit,
            self.start,
            searcher.centres[self.group],
            self.theta_se,
        )
        tried, source, starts = ends.starts(i[np.isfinite(self.limit[i])])
        if not len(tried):
            return tried
        self.aim[tried] = self.limit[tried] + self.sag[tried]
        whitener = shortened(self.whitener[source], _LONGEST_ERROR_ELSEWHERE)
        home = ends.home(tried)
        result = self._search(searcher, tried, starts, whitener, home)
        point = result.point
        distance = self._distance(tried, point)
        z = self._z(tried, point)

        # A search that came home was cut short, and its force means nothing.
        slope = np.where(
            is_in(home, point.theta), Z / self.stride[tried], self._slope(tried, result)
        )
        short = np.maximum(self.limit[tried] - distance, 0)
        reached_aim = short < self.stride[tried] / 50
        still_inside = np.flatnonzero((z + slope * short < Z - _FURTHER) & reached_aim)
        highest_first = still_inside[np.argsort(z[still_inside])]
        resumed, first = np.unique(tried[highest_first], return_index=True)
        best = highest_first[first]

        put(self.inside, resumed, take(point, best))
        self.start[resumed] = point.theta[best]
        self.whitener[resumed] = whitener[best]
        self.inner[resumed] = distance[best]
        self.outer[resumed] = np.inf
        self.aim[resumed] = distance[best] + self.stride[resumed] * (1 - z[best] / Z)
        return resumed

    def _step(self, searcher: Searcher, i: Int[np.ndarray, " some"]) -> Bool[np.ndarray, " some"]:
        """Search at each aim and choose the next. Returns which searches go on."""
        result = self._search(
            searcher, i, self.start[i], shortened(self.whitener[i], _LONGEST_ERROR)
        )
        point = result.point
        better = point.loss < self.best.loss[i]
        put(self.best, i[better], take(point, better))

        distance = self._distance(i, point)
        z = self._z(i, point)
        slope = self._slope(i, result)
        # Near a bound z is exponential in the distance, so from afar Newton works on log z.
        newton = distance + np.where(np.abs(z - Z) < 1, Z - z, z * np.log(Z / z)) / slope

        # An unsettled search overstates z, so it cannot show that the limit has been passed.
        stalled = self._stalled(i, point)
        settled = result.settled & ~stalled.any(1)
        retry = ~settled & (self.retries[i] < _MOST_RETRIES)
        self.retries[i] = np.where(retry, self.retries[i] + 1, 0)
        self._measure_curvature(searcher, i[retry], take(point, retry))
        learned = settled & (z < Z + _GOOD_START)
        self.whitener[i[learned]] = result.whitener[learned]

        within = (z < Z) & ~retry
        beyond = (z >= Z) & ~retry
        unbounded = within & self._has_levelled(i, point, newton)
        drop = _unanchored(point) - _unanchored(self.peak)[i]
        self.flat[i] = unbounded & (drop < _FLAT)

        put(self.inside, i[within], take(point, within))
        self.inner[i[within]] = distance[within]
        self.outer[i[beyond]] = distance[beyond]
        jumped = self._reopen_at_jumps(i, within, distance, newton)

        unit = self.unit[i]
        close = settled & (np.abs(z - Z) < _CLOSE) & (np.abs(newton - distance) < 0.1 * unit)
        width = self.outer[i] - self.inner[i]
        pinched = ~retry & ~jumped & (width < 0.01 * np.minimum(self.outer[i], unit))
        self.limit[i] = np.select([unbounded, close], [np.inf, newton], self.outer[i])
        self.located[i] = ~pinched | (self._z(i, take(self.inside, i)) > Z - _LOCATED)

        self._take_aim(i[~retry], newton[~retry], slope[~retry], z[~retry])
        start_here = retry | (z < Z + _GOOD_START)
        start = np.where(start_here[:, None], point.theta, self.inside.theta[i])
        self.start[i] = np.where(stalled & retry[:, None], self.peak.theta[i] - _UNSTALLED, start)
        return ~(unbounded | close | pinched)

    def _search(
        self,
        searcher: Searcher,
        i: Int[np.ndarray, " some"],
        theta: Float[np.ndarray, "some theta"],
        whitener: Float[np.ndarray, "some theta theta"],
        home: Float[np.ndarray, "some 2 theta"] | None = None,
    ) -> SearchResult:
        target = self.estimate[i] + self.sign[i] * self.aim[i]
        stiffness = _STIFFNESS / self.stride[i] ** 2
        spring = (take(self.quantity, i), target, stiffness)
        return with_terms_lifted(
            searcher,
            self.group[i],
            theta,
            whitener,
            spring,
            budget=_BUDGET,
            tolerance=_TOLERANCE,
            home=home,
        )

    def _measure_curvature(
        self, searcher: Searcher, i: Int[np.ndarray, " some"], point: Point
    ) -> None:
        if len(i):
            whitener, _ = curvature(searcher, self.group[i], point, self.whitener[i], floor=0.01)
            self.whitener[i] = whitener

    def _reopen_at_jumps(
        self,
        i: Int[np.ndarray, " some"],
        within: Bool[np.ndarray, " some"],
        distance: Float[np.ndarray, " some"],
        newton: Float[np.ndarray, " some"],
    ) -> Bool[np.ndarray, " some"]:
        """Forget the outer end of a bracket across which z jumps. Returns where it does.

        The profile is continuous, so a jump shows that the search at the outer end had stalled.
        """
        width = self.outer[i] - self.inner[i]
        narrow = width < 0.3 * np.minimum(distance, self.unit[i])
        jumped = within & narrow & (newton > distance + 4 * width)
        jumped &= self.jumps[i] < _MOST_RETRIES
        self.jumps[i] += jumped
        self.outer[i[jumped]] = np.inf
        return jumped

    def _stalled(self, i: Int[np.ndarray, " some"], point: Point) -> Bool[np.ndarray, "some theta"]:
        """The elements that have sunk to where the link hides a slope that would raise them."""
        _, quantity_gradient = value_and_gradient(take(self.quantity, i), point.theta)
        sunk = np.clip(self.peak.theta[i] - point.theta, 0, _FAR)
        hidden_slope = (point.gradient + ANCHOR) * np.exp(sunk)
        return (sunk > 2) & (hidden_slope < -0.3) & (quantity_gradient == 0)

    def _has_levelled(
        self, i: Int[np.ndarray, " some"], point: Point, newton: Float[np.ndarray, " some"]
    ) -> Bool[np.ndarray, " some"]:
        """Whether a long step away from typical values cost nothing: the way to a bound is open."""
        previous: Point = take(self.inside, i)
        distance = self._distance(i, point)
        units_moved = (distance - self.inner[i]) / self.unit[i]
        outwards = point.anchor - previous.anchor > ANCHOR * units_moved / 2
        level = np.abs(_unanchored(point) - _unanchored(previous)) < _LEVEL
        on_link = ~self.quantity.natural[i]
        # On an identity link, the way back from a bound can be longer than any way to one.
        coming_back = on_link & (point.anchor < self.peak.anchor[i])
        is_near_limit = newton < 1.5 * distance
        far = (distance > self.far[i]) & ~coming_back & ~is_near_limit
        return (on_link & (units_moved > 1.9) & outwards & level) | far

    def _take_aim(
        self,
        i: Int[np.ndarray, " some"],
        newton: Float[np.ndarray, " some"],
        slope: Float[np.ndarray, " some"],
        z: Float[np.ndarray, " some"],
    ) -> None:
        """Newton's step, kept inside the bracket, or to a doubling while there is none."""
        inner = self.inner[i]
        outer = self.outer[i]
        unit = self.unit[i]
        sensible = (newton > inner + np.minimum(outer - inner, unit) / 200) & (newton < outer)
        in_bracket = np.where(sensible, newton, (inner + outer) / 2)
        longest = np.minimum(2 * unit, np.maximum(2 * self.stride[i], 5 * inner))
        onwards = np.minimum(newton, inner + np.maximum(longest, inner))

        stride = np.where(z > 2 * Z, self.stride[i], np.minimum(self.stride[i], Z / slope))
        stride = np.maximum(stride, self.least_stride[i])
        # The spring stops short of its aim by the profile's slope over its stiffness.
        self.sag[i] = np.minimum(slope * np.minimum(z, Z) * stride**2 / _STIFFNESS, stride / 20)
        self.stride[i] = stride
        self.aim[i] = np.where(np.isfinite(outer), in_bracket, onwards) + self.sag[i]

    def _distance(self, i: Int[np.ndarray, " some"], point: Point) -> Float[np.ndarray, " some"]:
        return self.sign[i] * (point.quantity - self.estimate[i])

    def _slope(
        self, i: Int[np.ndarray, " some"], result: SearchResult
    ) -> Float[np.ndarray, " some"]:
        """Of z."""
        return np.maximum(self.sign[i] * result.force, 1e-12) / self._z(i, result.point)

    def _z(self, i: Int[np.ndarray, " some"], point: Point) -> Float[np.ndarray, " some"]:
        return np.sqrt(2 * np.maximum(point.loss - self.peak.loss[i], 1e-12))


def _unit(quantity: Quantity, theta: Float[np.ndarray, "n theta"]) -> Float[np.ndarray, " n"]:
    """What each quantity moves by when a parameter changes by a factor of about e."""
    size = size_of(quantity, theta)
    on_link = np.abs(quantity.rows).max((1, 2))
    return np.where(quantity.natural, np.maximum(size / 4, 0.02), on_link)


def _unanchored(point: Point) -> Float[np.ndarray, " n"]:
    return point.loss - point.anchor
