"""From a table's labels to signal or noise, and to a place on the scale of answers.

A coding read backwards flips the sign of every result, so none is ever guessed.
"""

import difflib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jaxbeh.data import numbers
from jaxbeh.data.labels import levels, positions
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError, listing, quote, suggest
from jaxbeh.sdt import misreadings
from jaxbeh.sdt.columns import MOST_RATINGS, AnswerColumns

_POSITIVE = (1, True, "yes", "old", "signal")
_NEGATIVE = (0, False, "no", "new", "noise")
_RARE = 0.005  # Of an equal share. An end of the scale that is used less may be a typo or a code.


def is_signal(form: AnswerColumns, table: Table) -> Bool[np.ndarray, " rows"]:
    assert form.stimulus
    column = table.frame[form.stimulus]
    signal = _positive(table, form.stimulus, "signal", form.signal)
    for label in map(str, levels(column[~signal])):
        near = difflib.get_close_matches(label, map(str, form.signal or ()), n=1, cutoff=0.8)
        has_label = (column.astype(str) == label).to_numpy()
        if near and has_label.sum() < 0.05 * signal.sum():
            raise DataError(
                f"The column {form.stimulus!r} has {label!r} in {table.rows(has_label)}, which may "
                f"be a typo for the signal {near[0]!r}. Correct it, or leave it out with `where`."
            )
    return signal


def is_yes(
    form: AnswerColumns, table: Table, signal: Bool[np.ndarray, " rows"]
) -> Bool[np.ndarray, " rows"]:
    assert form.response and form.stimulus
    column = table.frame[form.response]
    stimulus = table.frame[form.stimulus]
    yes = _positive(table, form.response, "yes", form.yes)
    others = levels(column[~yes])
    if form.yes and len(others) > 1 and not _is_cut(form.yes, others):
        raise DataError(
            f"Besides {listing(form.yes)}, the column {form.response!r} has {listing(others)}, "
            "and it is unclear that each means no. Recode them as one label, or leave out rows "
            "with no answer by `where`."
        )
    crossed = (positions(column[yes], levels(stimulus[~signal])) >= 0).any()
    if crossed and (form.signal is None) != (form.yes is None):
        raise DataError(
            f"{listing(levels(column[yes]))} would mean noise in {form.stimulus!r} but yes in "
            f"{form.response!r}. Give both `signal=` and `yes=`."
        )
    return yes


def _is_cut(yes: Sequence[Any], others: Sequence[Any]) -> bool:
    """Whether several labels are one end of a numeric scale, and the others are the rest."""
    end, rest = (numbers.parse(pd.Series(x, dtype=object))[0] for x in (yes, others))
    apart = end.min() > rest.max() or end.max() < rest.min()
    return bool(apart and len(end) + len(rest) > 3 and _gaps(np.sort([*end, *rest])).sum() == 0)


def _positive(
    table: Table, name: str, option: str, given: Sequence[Any] | None
) -> Bool[np.ndarray, " rows"]:
    column = table.frame[name]
    if given:
        places = positions(column, given)
        absent = [label for i, label in enumerate(given) if i not in places]
        # A rating that nobody used is no typo.
        if absent and (
            len(absent) == len(given) or np.isnan(numbers.parse(pd.Series(absent))[0]).any()
        ):
            raise DataError(
                f"`{option}` has {quote(absent[0])}, which is never in {name!r}. "
                + suggest(absent[0], levels(column))
            )
        return places >= 0
    places = positions(column, (*_POSITIVE, *_NEGATIVE))
    if (places >= 0).all():
        return places < len(_POSITIVE)
    labels = levels(column)
    advice = ""
    if option == "yes" and len(labels) > 2:
        advice = " If they are confidence ratings, name the column as `rating`."
    if len(levels(column[places >= 0])) > 1:
        raise DataError(
            f"The column {name!r} has {listing(levels(column[places < 0]))} in "
            f"{table.rows(places < 0)}, beside {listing(levels(column[places >= 0]))}. Correct "
            f"those rows, leave them out with `where`, or list what means {option} with "
            f"`{option}=`." + advice
        )
    raise DataError(
        f"The column {name!r} has {listing(labels)}. Say which means {option}, as in "
        f"{option}={labels[-1]!r} (on the command line, --{option} {labels[-1]})." + advice
    )


def rating_scale(
    form: AnswerColumns,
    table: Table,
    tracked: Bool[np.ndarray, " rows"],
    trials: Float[np.ndarray, " rows"],
) -> list[Any]:
    """The ratings in order. Undeclared, they must be evenly spaced numbers with no outlier.

    `tracked` is what a higher rating makes likelier.
    """
    assert form.rated
    column = table.frame[form.rated]
    if form.ratings:
        outside = positions(column, form.ratings) < 0
        if outside.any():
            raise DataError(
                f"The column {form.rated!r} has {listing(levels(column[outside]))} in "
                f"{table.rows(outside)}, outside the scale {listing(form.ratings)}. Correct those "
                "rows, or leave them out with `where`."
            )
        return list(form.ratings)
    remedy = f"List the scale with `ratings=`, from {' to '.join(form.ends)}."
    values, _ = numbers.parse(column)
    if np.isnan(values).any() or pd.api.types.is_bool_dtype(column):
        text = np.isnan(values) | pd.api.types.is_bool_dtype(column)
        raise DataError(
            f"The column {form.rated!r} has {listing(levels(column[text]))} in "
            f"{table.rows(text)}, which is not a number. {remedy}"
        )
    scale, first, place = np.unique(values, return_index=True, return_inverse=True)
    most = MOST_RATINGS // 2 if form.confidence else MOST_RATINGS
    if len(scale) > most:
        raise DataError(
            f"The column {form.rated!r} has {len(scale):,} different ratings, and the limit is "
            f"{most}. Round them, or put them in bins."
        )
    used = np.bincount(place, trials)
    is_odd = _off_scale(scale, used)
    if not is_odd.any():
        is_odd[[0, -1]] = (used[[0, -1]] > 0) & (used[[0, -1]] < _RARE * used.mean())
    if not is_odd.any():
        hits = np.bincount(place, trials * tracked)
        is_odd = misreadings.codes_at_ends(scale, used, hits, is_signed=not form.confidence)
    if is_odd.any():
        raise DataError(
            f"The column {form.rated!r} has {listing(column.iloc[first[is_odd]])} in "
            f"{table.rows(is_odd[place])}, which may be outside the scale of "
            f"{listing(column.iloc[first[~is_odd]])}, as a code for no answer is. If so, correct "
            "those rows or leave them out with `where`. "
            f"If not: {remedy[0].lower()}{remedy[1:]}"
        )
    return column.iloc[first].tolist()


def _off_scale(
    values: Float[np.ndarray, " n"], used: Float[np.ndarray, " n"]
) -> Bool[np.ndarray, " n"]:
    """Those outside the evenly spaced run that holds most trials."""
    fractions = values % 1 > 0
    if 0 < used[fractions].sum() < 0.05 * used.sum():
        return fractions
    run = np.append(0, np.cumsum(_gaps(values)))
    return run != np.bincount(run, used).argmax()


def _gaps(scale: Float[np.ndarray, " n"]) -> Bool[np.ndarray, " n-1"]:
    """Where a step is not the usual one. A scale such as -3 to 3 may leave out its 0."""
    steps = np.diff(scale)
    if not len(steps):
        return steps > 0
    usual = np.sort(steps)[(len(steps) - 1) // 2]
    across_zero = (scale[:-1] == -scale[1:]) & (scale[0] == -scale[-1])
    return ~np.isclose(steps, usual) & ~across_zero
