"""Maximum likelihood for every group, with a profile interval for each quantity asked for."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbeh.core.estimate import Intervals
from jaxbeh.inference import checkpoints
from jaxbeh.inference.mle.peaks import Maximum, find_peaks, polish, release
from jaxbeh.inference.mle.profile import Profiles, profile
from jaxbeh.inference.mle.quantity import Quantity, on_link_scale, value_and_gradient
from jaxbeh.inference.mle.search import Point
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.inference.progress import Advance, progress, share_of
from jaxbeh.numerics import devices
from jaxbeh.numerics.trees import put, take

# Given groups and a theta for each, whether it lies where the likelihood has no upper limit.
Singular = Callable[[Int[np.ndarray, " n"], Float[np.ndarray, "n theta"]], Bool[np.ndarray, " n"]]

_MOST_WHITENER_ENTRIES = 2**23  # Held at once; each profile has a whitener of its own.
_MOST_PROFILES = 1024
_MOST_PROFILES_IN_STEP = 16384  # Each batch has its own rounds, and each round visits the host.
_HIGHER = 2e-3  # A profile that beats the maximum by this much has found a higher peak.
_MOST_RESTARTS = 3
_SHARE_OF_PEAKS = 0.4  # Of the progress bar.


class Maxima(NamedTuple):
    """Each group's maximum and profile intervals.

    A group that was not fitted is NaN, and one that did not converge has no intervals. `peaks` has
    the estimate, then the same maximum with its anchor, and then the peak that each start led to.
    """

    peaks: Float[np.ndarray, "groups peaks theta"]
    converged: Bool[np.ndarray, " groups"]
    intervals: Intervals  # With shape (groups, quantities).
    ends: Float[np.ndarray, "groups quantities 2 theta"]  # As in `Profiles`.

    @property
    def theta(self) -> Float[np.ndarray, "groups theta"]:
        return self.peaks[:, 0]


def estimate(
    searcher: Searcher,
    starts: Float[np.ndarray, "groups starts theta"],
    quantities: Quantity,
    wanted: Bool[np.ndarray, "groups quantities"],
    singular: Singular = lambda group, _: np.zeros(len(group), dtype=bool),
) -> Maxima:
    """Fit each group for which any quantity is `wanted`."""
    groups, tries, size = starts.shape
    peaks = np.full((groups, 2 + tries, size), np.nan)
    result = Maxima(peaks, np.zeros(groups, dtype=bool), *_empty_profiles(wanted.shape, size))
    fitted = np.flatnonzero(wanted.any(1))
    digest = checkpoints.digest((searcher.objective, searcher.spans, searcher.centres, quantities))

    def fit(group: Int[np.ndarray, " some"]) -> checkpoints.Arrays:
        advance_batch = share_of(advance, len(group) / len(fitted))
        peaks, converged, intervals, ends = _estimate_batch(
            searcher, group, starts[group], quantities, wanted[group], singular, advance_batch
        )
        return {"peaks": peaks, "converged": converged, "ends": ends, **intervals._asdict()}

    with progress("Fitting") as advance:
        for group in _batches(fitted, wanted.shape[1], size):
            inputs = (digest, group, starts[group], wanted[group])
            arrays = checkpoints.kept(inputs, partial(fit, group))
            intervals = Intervals(*(arrays[name] for name in Intervals._fields))
            batch = Maxima(arrays["peaks"], arrays["converged"], intervals, arrays["ends"])
            put(result, group, batch)
    return result


def intervals_at(
    searcher: Searcher,
    peaks: Float[np.ndarray, "groups peaks theta"],
    quantities: Quantity,
    wanted: Bool[np.ndarray, "groups quantities"],
) -> Profiles:
    """Intervals for further quantities, from the `peaks` of an earlier `estimate`."""
    _, tries, size = peaks.shape
    asked = wanted.shape[1]
    # The elements of theta are profiled too, since other limits are checked from theirs.
    elements = on_link_scale(np.eye(size), terms=quantities.weights.shape[1])
    elements = elements._replace(arithmetic=quantities.arithmetic)
    quantities = jax.tree.map(lambda *parts: np.concatenate(parts), quantities, elements)
    wanted = np.hstack([wanted, np.repeat(wanted.any(1, keepdims=True), size, axis=1)])

    result = _empty_profiles(wanted.shape, size)
    fitted = np.flatnonzero(wanted.any(1))
    with progress("Profiling") as advance:
        for group in _batches(fitted, wanted.shape[1], size):
            points = searcher.run(np.repeat(group, tries), peaks[group].reshape(-1, size)).point
            rivals = take(points, np.arange(len(group) * tries).reshape(-1, tries))
            maximum = polish(searcher, group, peaks[group, 1])
            advance_batch = share_of(advance, len(group) / len(fitted))
            (intervals, ends), _ = _profile(
                searcher, group, maximum, rivals, quantities, wanted[group], advance_batch
            )
            intervals = _at_released(intervals, quantities, peaks[group, 0])
            put(result, group, Profiles(intervals, ends))
    return take(result, np.s_[:, :asked])


def _estimate_batch(
    searcher: Searcher,
    group: Int[np.ndarray, " groups"],
    starts: Float[np.ndarray, "groups starts theta"],
    quantities: Quantity,
    wanted: Bool[np.ndarray, "groups quantities"],
    singular: Singular,
    advance: Advance,
) -> Maxima:
    """Find the maximum and profile it. Where a profile finds a higher peak, begin again there."""
    peaks = find_peaks(searcher, group, starts)
    advance(_SHARE_OF_PEAKS)
    maximum, rivals = _highest_peak(peaks, group, singular)

    profiles = _empty_profiles(wanted.shape, starts.shape[2])
    pending = np.isfinite(maximum.point.loss)
    for restart in range(_MOST_RESTARTS + 1):
        advance_profiles = share_of(advance, 1 - _SHARE_OF_PEAKS if restart == 0 else 0)
        still_wanted = wanted & pending[:, None]
        profiled, highest = _profile(
            searcher, group, maximum, rivals, quantities, still_wanted, advance_profiles
        )
        put(profiles, pending, take(profiled, pending))
        pending = highest.loss < maximum.point.loss - _HIGHER
        if not pending.any() or restart == _MOST_RESTARTS:
            break
        higher = polish(searcher, group[pending], highest.theta[pending])
        genuine = ~_is_spurious(higher, group[pending], singular)
        pending[pending] = genuine
        put(maximum, pending, take(higher, genuine))

    released = release(searcher, group, maximum)
    theta = np.concatenate([released[:, None], maximum.point.theta[:, None], rivals.theta], axis=1)
    theta[~np.isfinite(maximum.point.loss)] = np.nan
    converged = maximum.converged & ~pending
    intervals = _at_released(profiles.intervals, quantities, theta[:, 0])
    return Maxima(theta, converged, intervals, profiles.ends)


def _is_spurious(
    peak: Maximum, group: Int[np.ndarray, " n"], singular: Singular
) -> Bool[np.ndarray, " n"]:
    """A climb towards an infinite likelihood is higher than any true peak, but is no estimate."""
    return ~peak.converged & singular(group, peak.point.theta)


def _highest_peak(
    peaks: Maximum, group: Int[np.ndarray, " groups"], singular: Singular
) -> tuple[Maximum, Point]:
    """Each group's maximum, and all of its `peaks` with that in place of any spurious one."""
    groups, tries = peaks.converged.shape
    by_start = [_is_spurious(take(peaks, np.s_[:, i]), group, singular) for i in range(tries)]
    passed_over = np.stack(by_start, axis=1) & peaks.converged.any(1, keepdims=True)
    best = np.where(passed_over, np.inf, peaks.point.loss).argmin(1)
    rival_starts = np.where(passed_over, best[:, None], np.arange(tries))
    rows = np.arange(groups)
    return take(peaks, (rows, best)), take(peaks.point, (rows[:, None], rival_starts))


def _profile(
    searcher: Searcher,
    group: Int[np.ndarray, " groups"],
    maximum: Maximum,
    rivals: Point,
    quantities: Quantity,
    wanted: Bool[np.ndarray, "groups quantities"],
    advance: Advance,
) -> tuple[Profiles, Point]:
    """The wanted intervals, and the highest point met in each group."""
    profiles = _empty_profiles(wanted.shape, maximum.point.theta.shape[1])
    profiles.intervals.estimate[wanted] = _values(quantities, maximum.point.theta, wanted)
    highest: Point = take(maximum.point, np.arange(len(group)))

    all_rows, all_columns = np.nonzero(wanted)
    converged = np.flatnonzero(maximum.converged[all_rows])
    for batch in _batches(converged, 1, highest.theta.shape[1]):
        rows = all_rows[batch]
        columns = all_columns[batch]
        profiled, best = profile(
            searcher,
            group[rows],
            take(quantities, columns),
            take(maximum, rows),
            take(rivals, rows),
            share_of(advance, len(batch) / len(converged)),
        )
        put(profiles, (rows, columns), profiled)
        # One at a time, since several profiles may belong to one group.
        for i in np.flatnonzero(best.loss < highest.loss[rows]):
            if best.loss[i] < highest.loss[rows[i]]:
                put(highest, rows[i], take(best, i))
    return profiles, highest


def _at_released(
    intervals: Intervals, quantities: Quantity, theta: Float[np.ndarray, "groups theta"]
) -> Intervals:
    """The intervals, with their estimates taken at `theta`, where the anchor is slack."""
    known = ~np.isnan(intervals.estimate)
    shift = np.zeros(known.shape)
    shift[known] = _values(quantities, theta, known) - intervals.estimate[known]
    estimate = intervals.estimate + shift
    # What runs far once the anchor is slack is at a bound, even if its profile lost the way there.
    unit = np.abs(quantities.rows).max((1, 2))
    far = (np.abs(shift) > 2 * unit) & ~quantities.natural & ~np.isnan(intervals.lower)
    # An estimate that only creeps past its limit is at a cliff, where a trial becomes impossible.
    moved = np.abs(shift) > 0.1 * unit
    at_lower_bound = (far & (shift < 0)) | (moved & (estimate < intervals.lower))
    at_upper_bound = (far & (shift > 0)) | (moved & (estimate > intervals.upper))
    widened = intervals._replace(
        estimate=estimate,
        lower=np.minimum(intervals.lower, estimate),
        upper=np.maximum(intervals.upper, estimate),
    )
    return widened.opened(at_lower_bound, at_upper_bound)


def _values(
    quantities: Quantity,
    theta: Float[np.ndarray, "groups theta"],
    chosen: Bool[np.ndarray, "groups quantities"],
) -> Float[np.ndarray, " chosen"]:
    rows, columns = np.nonzero(chosen)
    values, _ = value_and_gradient(take(quantities, columns), theta[rows])
    return values


def _empty_profiles(shape: tuple[int, ...], size: int) -> Profiles:
    estimate, se, lower, upper = np.full((4, *shape), np.nan)
    intervals = Intervals(estimate, se, lower, upper, np.zeros(shape, int), np.ones(shape, bool))
    return Profiles(intervals, np.full((*shape, 2, size), np.nan))


def _batches(
    items: Int[np.ndarray, " n"], profiles_each: int, size: int
) -> Iterator[Int[np.ndarray, " some"]]:
    """As many items at a time as memory allows, where theta has this `size`."""
    most_profiles = _MOST_PROFILES_IN_STEP if devices.in_step() else _MOST_PROFILES
    most_profiles = min(most_profiles, _MOST_WHITENER_ENTRIES // size**2)
    length = max(1, most_profiles // profiles_each)
    return (items[start : start + length] for start in range(0, len(items), length))
