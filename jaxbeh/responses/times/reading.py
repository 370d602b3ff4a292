"""Which rows of a table have times that a model can use."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import bdtrc

from jaxbeh.arguments import fold_name, names
from jaxbeh.core.model import Model
from jaxbeh.core.response import Stored
from jaxbeh.data.groups import split
from jaxbeh.data.people import unnamed_people
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError, ModelError, count, listing
from jaxbeh.responses.times.cuts import CutSets, cut_sets
from jaxbeh.responses.times.timing import (
    BOUNDED,
    SLACK,
    TIMED,
    UNANSWERED,
    Seconds,
    deadlines,
    recorded,
    timing_of,
)

if TYPE_CHECKING:
    from jaxbeh.responses.times.response import Time

_SLOW = 30  # Seconds. An option beyond both this and the times was meant in milliseconds.
_FRAME = 0.02  # Seconds.
_MOSTLY = 0.6  # With this share of responses before it, a deadline is past their peak.
_PILE = 1e-3  # A p value.
_ACCURACY = re.compile(r"(^|[_.])(is)?((in)?corr(ect)?|acc(uracy)?|errors?)($|[_.])")


def without_codes(response: "Time", table: Table) -> Table:
    """Empty the times that are only a program's code for no response."""
    rt = table.frame[response.rt]
    expects_gaps = response.deadline is not None or response.may_withhold
    if not expects_gaps or rt[rt < 0].nunique() != 1:
        return table
    table = table.note(f"Read the one negative value in {response.rt!r} as no response.")
    return table.assign(response.rt, rt.mask(rt < 0))


def usable_times(response: "Time", table: Table) -> Table:
    lower, upper = recorded(response, table.frame)
    if (lower > upper).any():
        raise DataError(
            f"The bounds {listing(response.rt_bounds or ())} are the wrong way round in "
            f"{table.rows(lower > upper)}. The lower one comes first."
        )
    _require_seconds(response, table, np.where(np.isinf(upper), lower, upper))
    if not response.may_withhold:
        timing = timing_of(response, table.frame)
        advice = "" if response.deadline else " (give `deadline` to censor them)"
        is_unknown = ~timing.answered & np.isinf(timing.deadline)
        table = table.drop(is_unknown, f"with no time in {response.rt!r}{advice}")
    if not response.keeps_negative_times:
        is_negative = timing_of(response, table.frame).upper <= 0
        table = table.drop(is_negative, f"with a negative {response.rt!r}")
    if not timing_of(response, table.frame).answered.any():
        raise DataError("No trial has a response, before any deadline.")
    if response.deadline is not None:
        _require_no_early_timeouts(response, table)
    window = response.stated_window
    return _truncated(response, table, *window) if window else table


def _truncated(response: "Time", table: Table, low: float, high: float) -> Table:
    timing = timing_of(response, table.frame)
    only_touches = (timing.kind == BOUNDED) & ((timing.upper == low) | (timing.lower == high))
    is_outside = (timing.upper < low) | (timing.lower > high) | only_touches
    if not response.may_withhold:
        is_outside |= ~timing.answered & (high < timing.deadline)
    return table.drop(is_outside, f"outside the truncation, {low:g} to {high:g} s")


def _require_seconds(response: "Time", table: Table, times: Seconds) -> None:
    """Refuse an option that is in another unit than it should be."""
    timed = table.frame[response.rt]
    median = float(timed.median() if timed.notna().any() else np.nanmedian(times[times > 0]))
    low, high = response.stated_window or (0, np.inf)
    for name, value in {"max_ndt": response.max_ndt or 0, "truncation": low}.items():
        if value > max(_SLOW, median):
            raise ModelError(f"{name} is in seconds, and {value:g} looks like milliseconds.")

    deadline = deadlines(response, table.frame)
    like_rt = f"the unit of {response.rt!r}"
    limits = [
        ("truncation", np.array([high]), "seconds"),
        ("deadline", deadline, like_rt if response.deadline_columns else "seconds"),
    ]
    for name in response.rt_bounds or ():
        bounds = table.frame[name]
        limits.append((f"bound {name!r}", np.array([bounds[bounds > 0].median()]), like_rt))
    for name, values, unit in limits:
        is_far = (values > max(_SLOW, 100 * median)) | (values < median / 100)
        wrong = values[is_far & (values > 0) & np.isfinite(values)]
        if len(wrong):
            raise ModelError(
                f"The {name} of {wrong[0]:g} s does not suit times whose median is "
                f"{median:.3g} s. Give it in {unit}."
            )
    if (deadline <= 0).any():
        raise DataError(f"The deadline is not above 0 in {table.rows(deadline <= 0)}.")


def without_silent_people(response: "Time", table: Table, person: Sequence[str]) -> Table:
    """Someone who never responded would be fitted as endlessly slow, and swell every SD."""
    people = split(table.frame, person)
    answers = np.bincount(people.codes, timing_of(response, table.frame).answered)
    return table.drop(answers[people.codes] == 0, "of people who never responded")


def require_timeouts_kept(response: "Time", table: Table, by: Sequence[str]) -> None:
    """A selection on accuracy takes the timeouts with it, which leaves the times truncated."""
    if response.deadline is None:
        return
    has_timeouts = not timing_of(response, table.frame).answered.all()
    selectors = [*by, *(() if has_timeouts else table.wanted.where)]
    for name in selectors:
        if _ACCURACY.search(fold_name(name)):
            limit = "DEADLINE" if response.deadline_columns else f"{response.deadline:g}"
            raise DataError(
                f"A trial with no response is neither right nor wrong, so choosing trials by "
                f"{name!r} leaves `deadline` none to censor, and the slow tail would come out too "
                f"short. Give truncation=(None, {limit}) in place of the deadline (on the command "
                f"line, --truncation 0,{limit})."
            )


def _require_no_early_timeouts(response: "Time", table: Table) -> None:
    """Timeouts that were logged a frame before the deadline would be scored as responses."""
    timing = timing_of(response, table.frame)
    early = np.where(timing.kind == TIMED, timing.deadline - timing.lower, np.inf)
    has_deadline = np.isfinite(timing.deadline)
    is_in_tail = np.isfinite(early).sum() > _MOSTLY * has_deadline.sum()
    # In a tail, the last frame has at most a sixth of the responses of the last six.
    last, last_six = ((early <= frames * _FRAME).sum() for frames in (1, 6))
    if not is_in_tail or bdtrc(last - 1, last_six, 1 / 6) > _PILE:
        return
    earlier = "each one 35 ms earlier"
    if isinstance(response.deadline, float):
        earlier = f"deadline={response.deadline - SLACK:g}"
    raise DataError(
        f"Responses pile up just before the deadline, in {table.rows(early <= _FRAME)}. They may "
        f"be timeouts that were logged early. Give {earlier}, which censors them, and is right "
        "even if they are real responses."
    )


def note_censoring(response: "Time", table: Table, treatment: str, more: str = "") -> Table:
    """`treatment` says what becomes of trials with no response, and `more` follows that."""
    timing = timing_of(response, table.frame)
    if unanswered := int((timing.kind == UNANSWERED).sum()):
        verb = "is" if unanswered == 1 else "are"
        said = f"With no response, {count(unanswered, 'trial')} {verb} {treatment}."
        if late := int((recorded(response, table.frame)[0] >= timing.deadline).sum()):
            said += f" That counts {late:,} with a time at or after it."
        table = table.note(said + more)
    if bounded := int((timing.kind == BOUNDED).sum()):
        table = table.note(f"The time of {count(bounded, 'trial')} is known only between bounds.")
    return table


def trimmed_apart(response: "Time", model: Model, table: Table, by: Sequence[str]) -> CutSets:
    """People count even where the model pools them, since each may have had their own trim."""
    people = model.people or names(unnamed_people(table.frame, by))
    people = [name for name in people if name not in by and table.frame[name].notna().all()]
    rt = timing_of(response, table.frame).typical
    return cut_sets(table.frame, rt, by, people, model.predictors)


def with_cuts(
    response: "Time", model: Model, table: Table, by: Sequence[str]
) -> tuple[Table, Stored]:
    """Trials that a deadline censors, or bounds enclose, already say how times were limited."""
    timing = timing_of(response, table.frame)
    is_censored = (timing.kind == UNANSWERED) & np.isfinite(timing.deadline)
    if not response.has_observed_cuts or is_censored.any() or (timing.kind == BOUNDED).any():
        return table, {}
    cuts, which_times = response.find_cuts(model, table, by)
    if response.stated_window:
        cuts = cuts._replace(low=np.maximum(cuts.low, response.stated_window[0]))
    unscored = int((~cuts.keep(timing.typical)).sum())
    if not unscored:
        return table, {}
    said = (
        f"The {which_times} ({count(unscored, 'trial')}) serve only as cuts, so "
        "trimming or a time limit does not bias the fit. If no trial is missing, truncation=None "
        "gives narrower intervals."
    )
    return table.note(said), {"cuts": cuts.table()}
