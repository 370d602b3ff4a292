"""Numbers in a column of times that are no response times: codes, time limits and signs."""

import re

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jaxbeh.arguments import fold_name
from jaxbeh.data import accuracy
from jaxbeh.data.labels import positions
from jaxbeh.data.spikes import spikes
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError, count

_OPENSESAME = ("opensesame_version", "avg_rt")
_EARLY = re.compile(r"early|fast|antici|prematur", re.IGNORECASE)
_MOST_ANSWERS = 32  # More are measures, and not labels.


def emptied(table: Table, rt: str, errors_may_be_timeouts: bool) -> Table:
    """The table with NaN in `rt` wherever the data say that there was no response."""
    times = table.frame[rt].to_numpy()
    table = _empty(table, rt, _codes(times), "0 and -1 are codes for that")
    marker, timed_out = timeouts(table.frame, rt)
    table = _empty(table, rt, timed_out, f"{marker!r} says so")
    vouched_for = pd.to_numeric(list(table.wanted.recode.get(rt, {}).values()), errors="coerce")
    for value in np.setdiff1d(spikes(table.frame[rt].to_numpy()), vouched_for):
        why = f"{value:g} is far commoner than the clock explains, as a code or a time limit is"
        table = _empty(table, rt, times == value, why)
    return _without_signs(table, rt, errors_may_be_timeouts)


def _empty(table: Table, rt: str, rows: Bool[np.ndarray, " rows"], why: str) -> Table:
    rows = rows & table.frame[rt].notna().to_numpy()
    if not rows.any():
        return table
    said = (
        f"Read {count(int(rows.sum()), 'time')} as no response, since {why} ({table.rows(rows)})."
    )
    return table.assign(rt, table.frame[rt].mask(rows)).note(said)


def _codes(times: Float[np.ndarray, " rows"]) -> Bool[np.ndarray, " rows"]:
    """As E-Prime and jsPsych write them. Amid other negative times, a rare -1 is one of those."""
    others, repeats = np.unique(times[(times < 0) & (times != -1)], return_counts=True)
    is_amid = len(others) > 2 and others.min() < -0.5 and others.max() > -2
    is_time = is_amid and (times == -1).sum() <= repeats.max() + 1
    return (times == 0) | ((times == -1) & (not is_time))


def timeouts(frame: pd.DataFrame, rt: str) -> tuple[str | None, Bool[np.ndarray, " rows"]]:
    """Some programs log the time limit where nobody responded, and say so in another column."""
    columns = {fold_name(name): name for name in frame.columns}
    name = fold_name(rt)
    if name == "reaction_time" and (marker := columns.get("timed_out")):  # Gorilla.
        return marker, positions(frame[marker], [1, True]) >= 0
    if name == "duration" and (marker := columns.get("ended_on")):  # lab.js.
        return marker, positions(frame[marker], ["timeout"]) >= 0
    if name.startswith("response_time") and (marker := columns.get(name.replace("_time", "", 1))):
        # OpenSesame writes None, which pandas reads as a gap. Elsewhere that may be an answer.
        silent = (positions(frame[marker], ["None"]) >= 0) | frame[marker].isna().to_numpy()
        is_opensesame = not columns.keys().isdisjoint(_OPENSESAME)
        if is_opensesame or ("subject_nr" in columns and _are_limits(frame[rt], silent)):
            return marker, silent
    return None, np.zeros(len(frame), dtype=bool)


def _are_limits(times: pd.Series, silent: Bool[np.ndarray, " rows"]) -> bool:
    """Whether these rows' times are the slowest, or pile up at a few values."""
    limits = times[silent & (times > 0)]
    piles = len(np.unique(np.round(50 * np.log(limits))))  # To about 2%.
    return bool(limits.quantile(0.25) >= times[~silent].quantile(0.95) or piles <= len(limits) / 4)


def _without_signs(table: Table, rt: str, errors_may_be_timeouts: bool) -> Table:
    """A negative time is an anticipation, a code for no response, or signed by its response."""
    meaning = table.wanted.options.negative_rt
    times = table.frame[rt].to_numpy()
    if meaning == "signed":
        if "positive" not in table.frame or table.frame["positive"].isna().all():
            signs = pd.Series(times > 0).astype("Int64").mask(np.isnan(times))
            table = table.assign("positive", signs)
        return _unsigned(table, rt)
    if meaning == "missing":
        return _empty(table, rt, times < 0, "they are negative")
    if meaning == "early" or not (times < 0).any() or not (times > 0).any():
        return table
    if table.wanted.responses:
        response = table.frame[table.wanted.responses[0]]
        silent = _have_no_answer(response, times, errors_may_be_timeouts)
        # Just below 0, an error may as well be an anticipation.
        scored = times[silent & response.notna().to_numpy() & errors_may_be_timeouts]
        if len(np.unique(scored)) > 1 and -scored.min() < np.median(times[times > 0]) / 4:
            raise _question(table, rt)
        table = _empty(table, rt, silent, "they are negative and have no answer")
        times = table.frame[rt].to_numpy()
        if _is_signed_by(response, times):
            return _unsigned(table, rt)
    if table.wanted.outcomes and _are_like_times(times):
        raise _question(table, rt)
    return table


def _question(table: Table, rt: str) -> DataError:
    negative = (table.frame[rt] < 0).to_numpy()
    return DataError(
        f"The column {rt!r} is negative in {count(int(negative.sum()), 'row')} "
        f"({table.rows(negative)}). If the sign is the response, as in HDDM, give "
        "negative_rt='signed', which keeps the sign in a column 'positive'. If there was no "
        "response, give negative_rt='missing'. If they came before the stimulus, give "
        "negative_rt='early'."
    )


def _have_no_answer(
    response: pd.Series, times: Float[np.ndarray, " rows"], errors_may_be_timeouts: bool
) -> Bool[np.ndarray, " rows"]:
    """The negative times whose response is empty, or is a label that no answer has."""
    negative = times < 0
    # What is logged among the slowest times may be a timeout, too.
    answers = response[(times > 0) & (times <= np.quantile(times[times > 0], 0.9))].dropna()
    if not 0 < answers.nunique() <= _MOST_ANSWERS:
        return np.zeros(len(times), dtype=bool)
    if answers.nunique() == 1:  # The other answer may be the one that is negative.
        return negative & response.isna().to_numpy()
    if errors_may_be_timeouts and not (accuracy.scores(response[negative]) == 1).any():
        return negative
    early = [label for label in response[negative].unique() if _EARLY.search(str(label))]
    return negative & ~response.isin([*response[times > 0].dropna().unique(), *early]).to_numpy()


def _are_like_times(times: Float[np.ndarray, " rows"]) -> bool:
    """Whether the negative ones vary, and keep as clear of 0 as response times do."""
    sizes = -times[times < 0]
    return len(np.unique(sizes)) > 2 and np.quantile(sizes, 0.1) > np.median(times[times > 0]) / 4


def _is_signed_by(response: pd.Series, times: Float[np.ndarray, " rows"]) -> bool:
    """Whether one of just two responses has all the negative times, which are of the usual size."""
    if not _are_like_times(times):
        return False
    below, above = (set(response[side].dropna()) for side in (times < 0, times > 0))
    ratio = -np.median(times[times < 0]) / np.median(times[times > 0])
    return len(below) == len(above) == 1 and below != above and bool(ratio < 4)


def _unsigned(table: Table, rt: str) -> Table:
    said = f"Read the sign of {rt!r} as the response, and its size as the time."
    return table.assign(rt, table.frame[rt].abs()).note(said)
