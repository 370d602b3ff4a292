"""From a user's source to the trials that a race can be fitted to."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.arguments import names
from jaxbeh.data.groups import split
from jaxbeh.data.labels import levels, positions
from jaxbeh.data.screens import require_trials_only
from jaxbeh.data.table import Table
from jaxbeh.data.times import require_one_unit
from jaxbeh.design.matrix import check_predictors
from jaxbeh.errors import DataError, ModelError, count, listing, quote
from jaxbeh.race import outcomes, responses
from jaxbeh.race.model import Race
from jaxbeh.results.request import Request

_SLOW = 30  # Seconds. An option beyond both this and the times was meant in milliseconds.
_MANY = 0.05  # A few presses of an absent option's key are slips. More mean the wrong columns.


def prepare(model: Race, request: Request) -> tuple[Table, tuple[Any, ...]]:
    """The usable rows, with notes on the others, and the accumulators' labels."""
    by = request.by
    labelled = names([*names(model.stimulus), *by, *model.grouping_columns])
    limits = [*(model.rt_bounds or ()), *[model.deadline] * isinstance(model.deadline, str)]
    # A column that the user has named must be there.
    spare = {"rt": model.rt_bounds and model.rt == "rt"}
    spare |= {"choice": model.nogo is not None and model.choice == "choice"}
    table = request.read(
        [model.rt, model.response],
        rt=model.rt,
        columns=[name for name in model.design if name not in (*labelled, *limits)],
        label_columns=[model.response, *labelled],
        other_times=limits,
        errors_may_be_timeouts=bool(model.correct and model.deadline),
        optional=[name for name, spared in spare.items() if spared],
    )
    responses.require_own_names(model, table.frame)
    everyone = table.frame[list(names([*by, *model.people]))].dropna()
    table = _usable_times(model, _with_go(model, _with_timeouts(model, table)))
    table = check_predictors(table, model.formulas)
    blank = (
        table.frame[model.response].isna().to_numpy() & outcomes.times(model, table.frame).answered
    )
    table = table.drop(blank, f"with no value in {model.response!r}")
    table = table.drop_gaps([*labelled, *model.predictors])
    table = require_trials_only(table)
    require_one_unit(table, model.rt, names([*by, *model.people]))
    table, labels = responses.check_responses(
        model, table, outcomes.times(model, table.frame).answered
    )
    table = _without_silent_people(model, _on_offer(model, table, labels))
    return _on_censoring(model, table).note_lost(everyone), labels


def _with_timeouts(model: Race, table: Table) -> Table:
    """Empty the cells that are only a program's code for no response."""
    if model.deadline is None and model.nogo is None:
        return table
    rt, response = table.frame[model.rt], table.frame[model.response]
    if rt[rt < 0].nunique() == 1:
        table = table.note(f"Read the one negative value in {model.rt!r} as no response.")
        table = table.assign(model.rt, rt.mask(rt < 0))
    early = pd.Series(rt.to_numpy() < outcomes.deadlines(model, table.frame) - outcomes.SLACK)
    early |= np.isnan(rt.to_numpy()) & ~np.isnan(outcomes.recorded(model, table.frame)[0])
    codes = response.notna().to_numpy() & ~response.isin(response[early.to_numpy()]).to_numpy()
    codes &= rt.notna().to_numpy() & (positions(response, model.choices or ()) < 0)
    if not codes.any() or not early.any():
        return table
    table = table.note(f"Read {listing(levels(response[codes]))}, at the deadline, as no response.")
    return table.assign(model.response, response.convert_dtypes().mask(codes))


def _without_silent_people(model: Race, table: Table) -> Table:
    """Someone who never responded would be fitted as endlessly slow, and swell every SD."""
    people = split(table.frame, model.people)
    answers = np.bincount(people.codes, outcomes.times(model, table.frame).answered)
    return table.drop(answers[people.codes] == 0, "of people who never responded")


def _with_go(model: Race, table: Table) -> Table:
    """Go/no-go needs no column of responses, since a time means go."""
    if model.nogo is None or table.frame[model.choice].notna().any():
        return table
    known = model.choices or (levels(table.frame[model.stimulus]) if model.stimulus else ["go"])
    others = [x for x in known if positions(pd.Series([x]), [model.nogo])[0] < 0]
    if len(others) != 1:
        raise DataError(
            f"There are no responses in a column {model.choice!r}, and a time could mean any of "
            f"{listing(others)}. Name the column with `choice`, or list the two `choices`."
        )
    timed = ~np.isnan(outcomes.recorded(model, table.frame)[0])
    return table.assign(model.choice, pd.Series(others * len(timed), dtype=object).where(timed))


def _usable_times(model: Race, table: Table) -> Table:
    lower, upper = outcomes.recorded(model, table.frame)
    if (lower > upper).any():
        raise DataError(
            f"The bounds {listing(model.rt_bounds or ())} are the wrong way round in "
            f"{table.rows(lower > upper)}. The lower one comes first."
        )
    _require_seconds(model, table, np.where(np.isinf(upper), lower, upper))
    times, advice = outcomes.times(model, table.frame), " (give `deadline` to censor them)"
    if model.nogo is None:
        unknown = ~times.answered & np.isinf(times.deadline)
        table = table.drop(unknown, f"with no time in {model.rt!r}{advice * (not model.deadline)}")
    times = outcomes.times(model, table.frame)
    table = table.drop(times.upper <= 0, f"with a negative {model.rt!r}")
    if not outcomes.times(model, table.frame).answered.any():
        raise DataError("No trial has a response, before any deadline.")
    if not model.truncation:
        return table
    (low, high), times = model.truncation, outcomes.times(model, table.frame)
    touches = (times.kind == outcomes.BOUNDED) & ((times.upper == low) | (times.lower == high))
    outside = (times.upper < low) | (times.lower > high) | touches
    outside |= ~times.answered & (high < times.deadline) & (model.nogo is None)
    return table.drop(outside, f"outside the truncation, {low:g} to {high:g} s")


def _require_seconds(model: Race, table: Table, times: Float[np.ndarray, " rows"]) -> None:
    """Refuse an option that is in another unit than it should be."""
    timed, deadline = table.frame[model.rt], outcomes.deadlines(model, table.frame)
    median = float(timed.median() if timed.notna().any() else np.nanmedian(times[times > 0]))
    stated = {"max_ndt": model.max_ndt or 0, "truncation": (model.truncation or [0])[0]}
    for name, value in stated.items():
        if value > max(_SLOW, median):
            raise ModelError(f"{name} is in seconds, and {value:g} looks like milliseconds.")
    limits = {"truncation": np.array((model.truncation or [])[1:]), "deadline": deadline}
    for name in model.rt_bounds or ():
        bounds = table.frame[name][table.frame[name] > 0]
        limits[f"bound {name!r}"] = np.array([bounds.median()] if len(bounds) else [])
    for name, values in limits.items():
        wrong = values[(values > max(_SLOW, 100 * median)) | (values < median / 100)]
        stated = name == "truncation" or (name == "deadline" and isinstance(model.deadline, float))
        for value in wrong[(wrong > 0) & np.isfinite(wrong)][:1]:
            raise ModelError(
                f"The {name} of {value:g} s does not suit times whose median is {median:.3g} s. "
                f"Give it in {'seconds' if stated else f'the unit of {model.rt!r}'}."
            )
    if (deadline <= 0).any():
        raise DataError(f"The deadline is not above 0 in {table.rows(deadline <= 0)}.")


def _on_offer(model: Race, table: Table, labels: tuple[Any, ...]) -> Table:
    table, gaps = responses.check_options(model, table, labels)
    table = table.drop(gaps, "with no value for an option that was on offer")
    offered, won = (
        outcomes.on_offer(model, table.frame, len(labels)),
        outcomes.winners(model, table.frame, labels),
    )
    absent = outcomes.times(model, table.frame).answered & ~offered[np.arange(len(won)), won]
    if absent.mean() > _MANY:
        raise DataError(
            f"The response was not on offer in {count(int(absent.sum()), 'row')} "
            f"({table.rows(absent)}). `offered` needs its columns in the order of {list(labels)}."
        )
    if model.offered and offered.all():
        raise DataError(
            f"The columns {listing(model.offered)} never say that an option is absent. Mark that "
            "with 0 among 1s, or with an empty cell; or leave `offered` out."
        )
    shares = (f"{label} {x:.0%}" for label, x in zip(labels, offered.mean(0), strict=True))
    table = table.note(f"On offer: {listing(shares, quoted=False)}.") if model.offered else table
    return table.drop(absent, "whose response was not on offer")


def _on_censoring(model: Race, table: Table) -> Table:
    times = outcomes.times(model, table.frame)
    none, bounded = (int((times.kind == x).sum()) for x in (outcomes.UNANSWERED, outcomes.BOUNDED))
    late = int((outcomes.recorded(model, table.frame)[0] >= times.deadline).sum())
    # A label that some timed response has is no code for a miss. An accuracy of 0 may be one.
    response = table.frame[model.response]
    untimed = np.isnan(outcomes.recorded(model, table.frame)[0]) & (not model.correct)
    untimed &= response.isin(response[times.answered]).to_numpy()
    if untimed.mean() > 5 * _MANY:
        raise DataError(
            f"A response has no time in {table.rows(untimed)}. Is {model.rt!r} the column of "
            "times? If those trials were unanswered, empty their response."
        )
    if none:
        how = "censored at the deadline" if model.nogo is None else f"taken as {quote(model.nogo)}"
        how += ", or as too slow for the deadline" * bool(model.nogo is not None and model.deadline)
        among = f" They include {late:,} with a time at or after it." * bool(late)
        among += f" In {untimed.sum():,} there is a response but no time." * bool(untimed.any())
        table = table.note(
            f"With no response, {count(none, 'trial')} {'is' if none == 1 else 'are'} {how}.{among}"
        )
    if bounded:
        table = table.note(f"The time of {count(bounded, 'trial')} is known only between bounds.")
    return table
