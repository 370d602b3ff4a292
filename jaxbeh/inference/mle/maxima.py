"""Maximum likelihood for every group, with a profile interval for each quantity asked for."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbeh.core.estimate import Intervals
from jaxbeh.inference import checkpoints
from jaxbeh.inference.mle.peaks import Maximum, find_peaks, polish, release
from jaxbeh.inference.mle.profile import profile
from jaxbeh.inference.mle.quantity import Quantity, on_link_scale, value_and_gradient
from jaxbeh.inference.mle.search import Point
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.inference.progress import Advance, progress, share_of
from jaxbeh.numerics.trees import put, take

# Given groups and a theta for each, whether it lies where the likelihood has no upper limit.
Singular = Callable[[Int[np.ndarray, " n"], Float[np.ndarray, "n theta"]], Bool[np.ndarray, " n"]]

_MOST_WHITENER_ENTRIES = 2**23  # Held at once; each profile has a whitener of its own.
_MOST_PROFILES = 1024
_HIGHER = 2e-3  # A profile that beats the maximum by this much has found a higher peak.
_MOST_RESTARTS = 3


class Estimates(NamedTuple):
    """One entry per group: NaN if it was not fitted, and with no intervals if not converged."""

    peaks: Float[np.ndarray, "groups peaks theta"]  # The estimate, then each anchored peak.
    converged: Bool[np.ndarray, " groups"]
    intervals: Intervals  # With shape (groups, quantities).

    @property
    def theta(self) -> Float[np.ndarray, "groups theta"]:
        return self.peaks[:, 0]


def estimate(
    searcher: Searcher,
    starts: Float[np.ndarray, "groups starts theta"],
    quantities: Quantity,
    wanted: Bool[np.ndarray, "groups quantities"],
    singular: Singular = lambda group, _: np.zeros(len(group), dtype=bool),
) -> Estimates:
    """Fit each group for which any quantity is `wanted`."""
    groups, tries, size = starts.shape
    peaks = np.full((groups, 2 + tries, size), np.nan)
    result = Estimates(peaks, np.zeros(groups, dtype=bool), _missing(wanted.shape))
    fitted = np.flatnonzero(wanted.any(1))
    objective = checkpoints.digest(
        (searcher.objective, searcher.spans, searcher.centres, quantities)
    )

    def fit(group: Int[np.ndarray, " some"]) -> checkpoints.Arrays:
        told = share_of(advance, len(group) / len(fitted))
        found = _estimate(searcher, group, starts[group], quantities, wanted[group], singular, told)
        return {"peaks": found.peaks, "converged": found.converged, **found.intervals._asdict()}

    with progress("Fitting") as advance:
        for group in _pieces(fitted, wanted.shape[1], size):
            own = checkpoints.kept(
                (objective, group, starts[group], wanted[group]), partial(fit, group)
            )
            put(result, group, Estimates(own.pop("peaks"), own.pop("converged"), Intervals(**own)))
    return result


def intervals_at(
    searcher: Searcher,
    peaks: Float[np.ndarray, "groups peaks theta"],
    quantities: Quantity,
    wanted: Bool[np.ndarray, "groups quantities"],
) -> Intervals:
    """Intervals for further quantities, from the `peaks` of an earlier `estimate`."""
    (_, tries, size), asked = peaks.shape, wanted.shape[1]
    # The elements of theta are profiled too, since other limits are checked from theirs.
    elements = on_link_scale(np.eye(size), terms=quantities.weights.shape[1])
    quantities = Quantity(*map(np.concatenate, zip(quantities, elements, strict=True)))
    wanted = np.hstack([wanted, np.repeat(wanted.any(1, keepdims=True), size, axis=1)])
    result, fitted = _missing(wanted.shape), np.flatnonzero(wanted.any(1))
    with progress("Profiling") as advance:
        for group in _pieces(fitted, wanted.shape[1], size):
            rivals = searcher.run(np.repeat(group, tries), peaks[group].reshape(-1, size)).point
            rivals = take(rivals, np.arange(len(group) * tries).reshape(-1, tries))
            maximum = polish(searcher, group, peaks[group, 1])
            told = share_of(advance, len(group) / len(fitted))
            found, _ = _profile(searcher, group, maximum, rivals, quantities, wanted[group], told)
            put(result, group, _centred(found, quantities, peaks[group, 0]))
    return take(result, np.s_[:, :asked])


def _estimate(
    searcher: Searcher,
    group: Int[np.ndarray, " groups"],
    starts: Float[np.ndarray, "groups starts theta"],
    quantities: Quantity,
    wanted: Bool[np.ndarray, "groups quantities"],
    singular: Singular,
    advance: Advance,
) -> Estimates:
    def spurious(peak: Maximum, group: Int[np.ndarray, " n"]) -> Bool[np.ndarray, " n"]:
        return ~peak.converged & singular(group, peak.point.theta)

    everyone = np.arange(len(group))
    peaks = find_peaks(searcher, group, starts)
    advance(0.4)
    # A climb towards an infinite likelihood is higher than any true peak, but is no estimate.
    passed = np.stack(
        [spurious(take(peaks, np.s_[:, i]), group) for i in range(starts.shape[1])], 1
    )
    passed &= peaks.converged.any(1, keepdims=True)
    best = np.where(passed, np.inf, peaks.point.loss).argmin(1)
    maximum = take(peaks, (everyone, best))
    rivals = take(
        peaks.point,
        (everyone[:, None], np.where(passed, best[:, None], np.arange(passed.shape[1]))),
    )

    intervals, pending = _missing(wanted.shape), np.isfinite(maximum.point.loss)
    for restart in range(_MOST_RESTARTS + 1):
        told = share_of(advance, 0.6 * (restart == 0))
        found, highest = _profile(
            searcher, group, maximum, rivals, quantities, wanted & pending[:, None], told
        )
        put(intervals, pending, take(found, pending))
        pending = highest.loss < maximum.point.loss - _HIGHER
        if not pending.any() or restart == _MOST_RESTARTS:
            break
        higher = polish(searcher, group[pending], highest.theta[pending])
        real = ~spurious(higher, group[pending])
        pending[pending] = real
        put(maximum, pending, take(higher, real))
    best = np.stack([release(searcher, group, maximum), maximum.point.theta], axis=1)
    theta = np.concatenate([best, rivals.theta], axis=1)
    theta[~np.isfinite(maximum.point.loss)] = np.nan
    return Estimates(
        theta, maximum.converged & ~pending, _centred(intervals, quantities, theta[:, 0])
    )


def _profile(
    searcher: Searcher,
    group: Int[np.ndarray, " groups"],
    maximum: Maximum,
    rivals: Point,
    quantities: Quantity,
    wanted: Bool[np.ndarray, "groups quantities"],
    advance: Advance,
) -> tuple[Intervals, Point]:
    """The wanted intervals, and the highest point met in each group."""
    intervals, highest = _missing(wanted.shape), take(maximum.point, np.arange(len(group)))
    row, column = np.nonzero(wanted)
    intervals.estimate[wanted] = value_and_gradient(take(quantities, column), highest.theta[row])[0]
    sound = np.flatnonzero(maximum.converged[row])
    for piece in _pieces(sound, 1, highest.theta.shape[1]):
        r, c, told = row[piece], column[piece], share_of(advance, len(piece) / len(sound))
        found, best = profile(
            searcher, group[r], take(quantities, c), take(maximum, r), take(rivals, r), told
        )
        put(intervals, (r, c), found)
        for i in np.flatnonzero(best.loss < highest.loss[r]):
            if best.loss[i] < highest.loss[r[i]]:
                put(highest, r[i], take(best, i))
    return intervals, highest


def _centred(
    intervals: Intervals, quantities: Quantity, theta: Float[np.ndarray, "groups theta"]
) -> Intervals:
    """The intervals, with their estimates taken at the released `theta`."""
    known = ~np.isnan(intervals.estimate)
    row, column = np.nonzero(known)
    shift = np.zeros(known.shape)
    shift[known] = value_and_gradient(take(quantities, column), theta[row])[0]
    shift[known] -= intervals.estimate[known]
    estimate = intervals.estimate + shift
    # What runs far once the anchor is slack is at a bound, even if its profile lost the way there.
    unit = np.abs(quantities.rows).max((1, 2))
    far = (np.abs(shift) > 2 * unit) & ~quantities.natural & ~np.isnan(intervals.lower)
    # An estimate that only creeps past its limit is at a cliff, where a trial becomes impossible.
    moved = np.abs(shift) > 0.1 * unit
    low = (far & (shift < 0)) | (moved & (estimate < intervals.lower))
    high = (far & (shift > 0)) | (moved & (estimate > intervals.upper))
    limits = np.minimum(intervals.lower, estimate), np.maximum(intervals.upper, estimate)
    return intervals._replace(estimate=estimate, lower=limits[0], upper=limits[1]).opened(low, high)


def _missing(shape: tuple[int, ...]) -> Intervals:
    estimate, se, lower, upper = np.full((4, *shape), np.nan)
    return Intervals(estimate, se, lower, upper, np.zeros(shape, int), np.ones(shape, bool))


def _pieces(items: Int[np.ndarray, " n"], profiles_each: int, size: int) -> Iterator[np.ndarray]:
    most = max(1, min(_MOST_PROFILES, _MOST_WHITENER_ENTRIES // size**2) // profiles_each)
    return (items[start : start + most] for start in range(0, len(items), most))
