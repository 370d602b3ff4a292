"""From checked rows to the answers that each of them holds.

A fit stores them as two tables. `answers` has `row` (a position in the data), `signal`, `category`
and `count`, which is never 0. `scales` has each `group`'s answers, as a `label` for each category
from surest noise to surest signal, and with `confidence` also its `response` and `confidence`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jaxbeh.arguments import names
from jaxbeh.core.model import Model
from jaxbeh.core.response import Stored
from jaxbeh.data.groups import Groups, split
from jaxbeh.data.labels import levels, positions
from jaxbeh.data.numbers import whole_numbers
from jaxbeh.data.table import Table
from jaxbeh.design.values import read_design
from jaxbeh.errors import DataError, count, listing
from jaxbeh.sdt import coding, misreadings
from jaxbeh.sdt.columns import COUNTS, TOTALS, AnswerColumns, rated_answers

Scale = Sequence[Any]


def tally(
    model: Model, form: AnswerColumns, table: Table, by: Sequence[str]
) -> tuple[Table, Stored]:
    """Each population has a scale of its own. Observers share one, since each may skip a rating."""
    if form.stimulus:
        table, answers, scales = _from_trials(form, table, by, by if model.subject else ())
    else:
        table, answers = _from_totals(table)
        scales = [["no", "yes"]] * len(split(table.frame, by))
    stored = {"answers": answers, "scales": _tabulated(form, scales)}
    return table, stored


def _tabulated(form: AnswerColumns, scales: Sequence[Scale]) -> pd.DataFrame:
    group = np.repeat(np.arange(len(scales)), [len(scale) for scale in scales])
    labels = [label for scale in scales for label in scale]
    columns = {"label": labels}
    if form.confidence:
        columns = {
            "label": [str(label) for label in labels],
            "response": [label.response for label in labels],
            "confidence": [label.confidence for label in labels],
        }
    return pd.DataFrame(columns, dtype=object).assign(group=group)[["group", *columns]]


def with_planned_counts(form: AnswerColumns, design: Table) -> Table:
    """A design, which must have its stimuli or its numbers of trials."""
    counted = names(form.trials) if form.stimulus else TOTALS
    design = read_design(design.frame, (), counted, names(form.stimulus))
    for name in counted:
        design = design.assign(name, whole_numbers(design, name).astype(int))
    return design


def four_counts(table: Table) -> Int[np.ndarray, "rows 4"]:
    """No and yes to noise, and then to a signal."""
    for part, whole in (COUNTS[:2], COUNTS[2:]):
        over = (table.frame[part] > table.frame[whole]).to_numpy()
        if over.any():
            first = table.frame[over].iloc[0]
            raise DataError(
                f"{part!r} exceeds {whole!r} in {table.rows(over)} ({first[part]} of {first[whole]}"
                f"). {whole!r} must count all the trials of that kind, whatever the answer."
            )
    hits, n_signal, false_alarms, n_noise = table.frame[list(COUNTS)].to_numpy(int).T
    return np.column_stack([n_noise - false_alarms, false_alarms, n_signal - hits, hits])


def _from_totals(table: Table) -> tuple[Table, pd.DataFrame]:
    counts = four_counts(table)
    has_trials = counts.sum(1) > 0
    table = table.drop(~has_trials, "with no trials")
    counts = counts[has_trials]
    row, kind = np.nonzero(counts)
    answers = {"row": row, "signal": kind > 1, "category": kind % 2, "count": counts[row, kind]}
    return table, pd.DataFrame(answers)


def _from_trials(
    form: AnswerColumns, table: Table, by: Sequence[str], scaled_by: Sequence[str]
) -> tuple[Table, pd.DataFrame, list[Scale]]:
    frame = table.frame
    signal = coding.is_signal(form, table)
    table = _note_coding(table, form.stimulus, signal, "signal", "noise")
    trials = frame[form.trials].to_numpy() if form.trials else np.ones(len(frame), int)
    groups = split(frame, scaled_by)
    if form.rating:
        table, category, scales = _ratings(form, table, groups, signal, trials)
        misreadings.require_signed(form, table, signal, trials)
    else:
        yes = coding.is_yes(form, table, signal)
        misreadings.require_above_chance(form, signal, yes, trials)
        table = _note_coding(table, form.response, yes, "yes", "no")
        no_and_yes = [next(iter(frame[form.response][x]), None) for x in (~yes, yes)]
        category = yes.astype(int)
        scales = [no_and_yes] * len(groups)
        if form.confidence:
            misreadings.require_both_answers(form, yes)
            misreadings.require_unsigned(form, table, signal, yes, trials)
            table, place, confidences = _ratings(form, table, groups, yes == signal, trials)
            levels_of_row = np.array([len(scale) for scale in confidences])[groups.codes]
            category = np.where(yes, levels_of_row + place, levels_of_row - 1 - place)
            scales = [rated_answers(no_and_yes[0], no_and_yes[1], scale) for scale in confidences]
    kept = trials > 0
    table = table.drop(~kept, f"whose {form.trials!r} is 0")
    answers = {"signal": signal[kept], "category": category[kept], "count": trials[kept]}
    # A group may have gone, and the others may now come in another order.
    scales = [scales[i] for i in groups.codes[kept][split(table.frame, by).first]]
    return table, pd.DataFrame({"row": np.arange(kept.sum()), **answers}), scales


def _ratings(
    form: AnswerColumns,
    table: Table,
    groups: Groups,
    tracked: Bool[np.ndarray, " rows"],
    trials: Int[np.ndarray, " rows"],
) -> tuple[Table, Int[np.ndarray, " rows"], list[Scale]]:
    """Each row's place on its group's scale, and those scales.

    `tracked` is what a higher rating makes likelier: a signal, or for confidence a right answer.
    """
    place = np.zeros(len(trials), int)
    scales = []
    for rows in groups.members():
        scales.append(coding.rating_scale(form, table.only(rows), tracked[rows], trials[rows]))
        place[rows] = positions(table.frame[form.rated].iloc[rows], scales[-1])
    kind = "level" if form.confidence else "rating"
    low, high = form.ends
    for scale in dict.fromkeys(map(tuple, scales)):
        where = groups.phrase(np.array([tuple(other) == scale for other in scales]))
        table = table.note(
            f"Read {form.rated!r}{where} as {count(len(scale), kind)}, from "
            f"{scale[0]!r} ({low}) to {scale[-1]!r} ({high})."
        )
    return table, place, scales


def _note_coding(
    table: Table, name: str | None, positive: Bool[np.ndarray, " rows"], high: str, low: str
) -> Table:
    sides = [
        listing(levels(table.frame[name][side])) or "nothing" for side in (positive, ~positive)
    ]
    return table.note(f"In {name!r}, read {sides[0]} as {high} and {sides[1]} as {low}.")
