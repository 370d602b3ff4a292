"""The options' labels: which ones there are, which won, and which is never seen."""

import difflib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jaxbeh.core.model import Model
from jaxbeh.data.accuracy import checked_scores, scores
from jaxbeh.data.labels import levels, positions
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError, ModelError, count, listing, quote

if TYPE_CHECKING:
    from jaxbeh.responses.choices.response import ChoiceAndTime

MOST_CHOICES = 32
ACCURACY = ("correct", "error")  # The accumulators of a file with only accuracy.
_RARE = 0.03  # Of an equal share. A response rarer than this may well be a typo.


def in_data(
    response: "ChoiceAndTime", table: Table, answered: Bool[np.ndarray, " rows"]
) -> tuple[Table, tuple[Any, ...]]:
    """Settle the accumulators' labels, and leave out responses beyond declared `choices`."""
    whole = table
    table = whole.only(answered)
    column = table.frame[response.answer]
    if response.correct:
        checked_scores(
            table, response.correct, "Recode those rows, or leave them out with `where`."
        )
        return whole, ACCURACY
    labels = response.choices or (_undeclared if response.nogo is None else _go_and_nogo)(
        response, table
    )
    won = positions(column, labels)
    is_other = won < 0
    if is_other.all():
        raise DataError(
            f"The column {response.choice!r} has {listing(levels(column))}, and none of the "
            f"choices {listing(labels)}."
        )
    others = listing(levels(column[is_other]))
    made = set(pd.unique(won))
    for unmade in (str(label) for i, label in enumerate(labels) if i not in made):
        for near in difflib.get_close_matches(unmade, map(str, levels(column[is_other])), n=1):
            raise DataError(
                f"`choices` has {unmade!r}, which is never in {response.choice!r}, and lacks "
                f"{near!r}, which is. Spell it as the data do, or drop those rows with `where`."
            )
    is_left_out = np.zeros(len(answered), dtype=bool)
    is_left_out[answered] = is_other
    table = whole.drop(
        is_left_out, f"whose {response.choice!r} is none of the choices, but {others}"
    )
    return (check_stimuli(response.stimulus, table, labels) if response.stimulus else table), labels


def _go_and_nogo(response: "ChoiceAndTime", table: Table) -> tuple[Any, ...]:
    labels = (*levels(table.frame[response.choice]), response.nogo)
    stimuli = levels(table.frame[response.stimulus]) if response.stimulus else []
    if len(labels) > 2 or (positions(pd.Series(stimuli, dtype=object), labels) < 0).any():
        given = f", and the stimuli are {listing(stimuli)}" if stimuli else ""
        raise DataError(
            f"The timed responses in {response.choice!r} are {listing(labels[:-1])}, `nogo` is "
            f"{quote(response.nogo)}{given}. Use one label for go and one for no-go throughout, or "
            "list the real options with `choices`."
        )
    return labels


def _undeclared(response: "ChoiceAndTime", table: Table) -> tuple[Any, ...]:
    """The labels in the data, if it is plain that each of them is an option."""
    column = table.frame[response.choice]
    labels = levels(column)
    if len(labels) > MOST_CHOICES:
        raise DataError(
            f"The column {response.choice!r} has {len(labels):,} different responses, such as "
            f"{listing(labels[:3])}; the limit is {MOST_CHOICES}. Is it the column of choices?"
        )
    won = positions(column, labels)
    tally = np.bincount(won, minlength=len(labels))
    sure = (tally > max(1, _RARE * len(column) / len(labels))) | (len(labels) == 2)
    doubt = "is rare"
    if response.stimulus:
        stimuli = levels(table.frame[response.stimulus])
        sure = positions(pd.Series(labels, dtype=object), stimuli) >= 0
        unmade = [s for s in stimuli if positions(pd.Series([s]), labels)[0] < 0]
        doubt = f"is never a value of {response.stimulus!r}"
        if not sure.any():
            check_stimuli(response.stimulus, table, tuple(labels))
        if unmade and sure.all():
            rows = table.rows(table.frame[response.stimulus].isin(unmade).to_numpy())
            raise DataError(
                f"The column {response.stimulus!r} has {listing(unmade)} ({rows}), which is never "
                f"a response in {response.choice!r}. Correct it if it is a typo. Otherwise list the"
                f" real options: choices={labels + unmade} if it is one, choices={labels} if those "
                "trials have no right answer."
            )
    if not sure.all():
        kept = [label for label, is_sure in zip(labels, sure, strict=True) if is_sure]
        raise DataError(
            f"The column {response.choice!r} has {listing(x for x in labels if x not in kept)} in "
            f"{count(int(tally[~sure].sum()), 'row')} ({table.rows(~sure[won])}), which {doubt}. "
            f"List the real options: choices={kept} leaves those rows out, and choices={labels} "
            "gives every label an accumulator "
            f"(on the command line, --choices {','.join(map(str, kept))})."
        )
    if len(labels) < 2:
        raise DataError(
            f"Every response in {response.choice!r} is {listing(labels)}, and a race needs two "
            "options. List them all with `choices`."
        )
    return tuple(labels)


def check_stimuli(stimulus: str, table: Table, labels: tuple[Any, ...]) -> Table:
    column = table.frame[stimulus]
    unmatched = positions(column, labels) < 0
    if unmatched.all():
        raise DataError(
            f"The column {stimulus!r} has {listing(levels(column))}, but the responses are "
            f"{listing(labels)}. `stimulus` must give the right response in the same labels; "
            "recode it, or use `correct` with a column of accuracy."
        )
    if not unmatched.any():
        return table
    return table.note(
        f"No accumulator matches in {count(int(unmatched.sum()), 'row')} whose {stimulus!r} is "
        f"{listing(levels(column[unmatched]))} ({table.rows(unmatched)})."
    )


def require_known(name: str, table: Table, labels: tuple[Any, ...]) -> None:
    """Refuse new rows whose column `name` has none of the fit's `labels`: it may be a typo."""
    column = table.frame[name]
    is_new = (positions(column, labels) < 0) & column.notna().to_numpy()
    if is_new.any():
        raise DataError(
            f"The column {name!r} has {listing(levels(column[is_new]))} ({table.rows(is_new)}), "
            f"and the fit's options are {listing(labels)}. Correct it if it is a typo. Otherwise "
            "leave those rows out, or fit with `choices`."
        )


def in_design(
    response: "ChoiceAndTime", model: Model, frame: pd.DataFrame, given: Mapping[str, Any]
) -> tuple[Any, ...]:
    """For a simulation at the `given` values."""
    if response.correct:
        return ACCURACY
    if response.choices:
        return response.choices
    if response.stimulus:
        labels = levels(frame[response.stimulus])
    elif model.likelihood.is_race:
        labels = _named_by_values(response, model, given)
    else:
        labels = [0, 1] if response.nogo is None else []
    if silent_option(response, labels) == -1:
        labels = [*(labels or ["go"]), response.nogo]
    if len(labels) < 2:
        shown = f", and the design shows only {listing(labels)}" if labels else ""
        raise ModelError(f"A race needs two or more responses{shown}. List them with `choices`.")
    return tuple(labels)


def _named_by_values(
    response: "ChoiceAndTime", model: Model, given: Mapping[str, Any]
) -> list[Any]:
    """A parameter that follows `accumulator` alone has a value for each option."""
    for formula in model.formulas:
        values = given.get(formula.parameter)
        if formula.variables == (response.accumulator,) and pd.api.types.is_list_like(values):
            return list(values) if isinstance(values, Mapping) else list(range(len(values)))  # pyright: ignore
    return []


def winners(
    response: "ChoiceAndTime", frame: pd.DataFrame, labels: Sequence[Any]
) -> Int[np.ndarray, " trials"]:
    """Each trial's response as an option, or -1 if it is none of them."""
    if not response.correct:
        return positions(frame[response.choice], labels)
    return np.nan_to_num(1 - scores(frame[response.correct]), nan=-1).astype(int)


def silent_option(response: "ChoiceAndTime", labels: Sequence[Any]) -> int | None:
    """The one whose response is never seen, or -1 if the `labels` lack it."""
    if response.nogo is None:
        return None
    return int(positions(pd.Series([response.nogo]), labels)[0])
