"""How a column of choices marks a trial with no response."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxbeh.core.model import Model
from jaxbeh.data.labels import is_among, levels, positions
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError, listing, quote
from jaxbeh.responses.times import reading
from jaxbeh.responses.times.cuts import MARGIN, slowest_but_stragglers
from jaxbeh.responses.times.timing import SLACK, deadlines, recorded, timing_of

if TYPE_CHECKING:
    from jaxbeh.responses.choices.response import ChoiceAndTime

_MANY_UNTIMED = 0.25


def without_codes(response: "ChoiceAndTime", table: Table) -> Table:
    """Empty the choices that come only at the deadline, and so are a program's code for none."""
    if response.deadline is None and response.nogo is None:
        return table
    rt = table.frame[response.rt].to_numpy(dtype=float)
    answers = table.frame[response.answer]
    is_early = rt < deadlines(response, table.frame) - SLACK
    is_early |= np.isnan(rt) & ~np.isnan(recorded(response, table.frame)[0])
    is_code = answers.notna().to_numpy() & ~is_among(answers, answers[is_early])
    is_code &= ~np.isnan(rt) & (positions(answers, response.choices or ()) < 0)
    if not is_code.any() or not is_early.any():
        return table
    codes = listing(levels(answers[is_code]))
    table = table.note(f"Read {codes}, at the deadline, as no response.")
    return table.assign(response.answer, answers.convert_dtypes().mask(is_code))


def without_timeouts(
    response: "ChoiceAndTime", model: Model, table: Table, by: Sequence[str]
) -> Table:
    """With no deadline, leave out a label that is no known option and comes only at the limit."""
    if response.correct or response.choices or response.deadline or response.may_withhold:
        return table
    answers = table.frame[response.choice]
    if answers.nunique() <= 2:
        return table
    rt = timing_of(response, table.frame).typical
    sets = reading.trimmed_apart(response, model, table, by).codes
    is_last = rt >= slowest_but_stragglers(rt, sets)[sets] - 2 * MARGIN
    is_code = ~is_among(answers, answers[~is_last])
    if response.stimulus:
        is_code &= positions(answers, levels(table.frame[response.stimulus])) < 0
    if answers[~is_code].nunique() < 2:
        return table
    codes = listing(levels(answers[is_code]))
    reason = f"that timed out, since {response.choice!r} is {codes} only at the slowest times"
    return table.drop(is_code, reason)


def with_go(response: "ChoiceAndTime", table: Table) -> Table:
    """Go/no-go needs no column of responses, since a time means go."""
    if response.nogo is None or table.frame[response.choice].notna().any():
        return table
    stimuli = levels(table.frame[response.stimulus]) if response.stimulus else ["go"]
    known = response.choices or stimuli
    others = [label for label in known if positions(pd.Series([label]), [response.nogo])[0] < 0]
    if len(others) != 1:
        raise DataError(
            f"There are no responses in a column {response.choice!r}, and a time could mean any of "
            f"{listing(others)}. Name the column with `choice`, or list the two `choices`."
        )
    is_timed = ~np.isnan(recorded(response, table.frame)[0])
    go = pd.Series(others[0], index=range(len(is_timed)), dtype=object)
    return table.assign(response.choice, go.where(is_timed))


def note(response: "ChoiceAndTime", table: Table) -> Table:
    # A label that some timed response has is no code for a miss. An accuracy of 0 may be one.
    answers = table.frame[response.answer]
    is_real = is_among(answers, answers[timing_of(response, table.frame).answered])
    is_untimed = is_real & np.isnan(recorded(response, table.frame)[0]) & (not response.correct)
    if is_untimed.mean() > _MANY_UNTIMED:
        raise DataError(
            f"A response has no time in {table.rows(is_untimed)}. Is {response.rt!r} the column of "
            "times? If those trials were unanswered, empty their response."
        )
    treatment = "censored at the deadline"
    if response.nogo is not None:
        treatment = f"taken as {quote(response.nogo)}"
        treatment += ", or as too slow for the deadline" if response.deadline else ""
    more = f" In {is_untimed.sum():,} there is a response but no time." if is_untimed.any() else ""
    return reading.note_censoring(response, table, treatment, more)
