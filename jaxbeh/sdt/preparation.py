"""From a user's source to checked rows, and the answers that each of them holds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jaxbeh.arguments import names
from jaxbeh.core.request import Request
from jaxbeh.data import numbers
from jaxbeh.data.groups import group_labels, split
from jaxbeh.data.labels import levels, positions
from jaxbeh.data.screens import require_trials_only
from jaxbeh.data.table import Table
from jaxbeh.design.matrix import check_predictors
from jaxbeh.errors import DataError, count, listing
from jaxbeh.sdt import coding
from jaxbeh.sdt.model import COUNTS, SDT


class Prepared(NamedTuple):
    """`answers` has `row` (a position in the table), `signal`, `category` and `count`, which is
    never 0. `scales` has each `group`'s answers as a `label` per category, from noise to signal.
    """

    table: Table
    answers: pd.DataFrame
    scales: pd.DataFrame


def prepare(model: SDT, request: Request) -> Prepared:
    by = request.by
    labelled = names([*by, *model.groupings, *names(model.stimulus), *names(model.answer)])
    counted = [name for name in model.outcomes if name not in labelled]
    try:
        columns = [*model.predictors, *counted]
        table = request.read(model.outcomes, columns=columns, label_columns=labelled)
    except DataError as error:
        if model.stimulus or not any(f"no column {name!r}" in str(error) for name in COUNTS):
            raise
        advice = "For a row per trial, name `stimulus`, and `response` or `rating`."
        raise DataError(f"{error} {advice}") from None
    people = names([*by, *model.subject])
    everyone = split(table.frame.dropna(subset=list(people)), people).keys
    table = check_predictors(table, model.formulas)
    for name in counted:
        table = table.assign(name, numbers.whole_numbers(table, name))
    table = require_trials_only(table.drop_gaps([*labelled, *model.predictors, *counted]))
    for name in counted:
        table = table.assign(name, table.frame[name].astype(int))
    prepared = _trials(model, table, by) if model.stimulus else _totals(table, by)
    left = pd.MultiIndex.from_frame(prepared.table.frame[list(people)].drop_duplicates())
    gone = everyone[~pd.MultiIndex.from_frame(everyone).isin(left)]
    table = _on_pooling(model, prepared.table, people)
    if len(gone):
        who = listing(group_labels(gone), quoted=False)
        table = table.note(f"No usable trial is left for {'/'.join(people)} {who}.")
    return prepared._replace(table=table)


def _totals(table: Table, by: Sequence[str]) -> Prepared:
    for part, whole in (COUNTS[:2], COUNTS[2:]):
        over = (table.frame[part] > table.frame[whole]).to_numpy()
        if over.any():
            first = table.frame[over].iloc[0]
            raise DataError(
                f"{part!r} exceeds {whole!r} in {table.rows(over)} ({first[part]} of {first[whole]}"
                f"). {whole!r} must count all the trials of that kind, whatever the answer."
            )
    empty = (table.frame["n_signal"] + table.frame["n_noise"] == 0).to_numpy()
    table = table.drop(empty, "with no trials")
    hits, n_signal, false_alarms, n_noise = table.frame[list(COUNTS)].to_numpy().T
    counts = np.column_stack([n_noise - false_alarms, false_alarms, n_signal - hits, hits])
    row, kind = np.nonzero(counts)
    scales = [["no", "yes"]] * len(split(table.frame, by))
    return _prepared(table, row, kind > 1, kind % 2, counts[row, kind], scales)


def _trials(model: SDT, table: Table, by: Sequence[str]) -> Prepared:
    frame, signal = table.frame, coding.is_signal(model, table)
    trials = frame[model.count].to_numpy() if model.count else np.ones(len(frame), int)
    groups, category = split(frame, by), np.zeros(len(frame), int)
    table = _on_coding(table, model.stimulus, signal, "signal", "noise")
    if model.rating:
        scales = []
        for members in groups.members():
            scales.append(coding.rating_scale(model, table.only(members), trials[members]))
            category[members] = positions(frame[model.rating].iloc[members], scales[-1])
        for scale in dict.fromkeys(map(tuple, scales)):
            which = groups.phrase(np.array([tuple(own) == scale for own in scales]))
            table = table.note(
                f"Read {model.rating!r}{which} as {count(len(scale), 'rating')}, from "
                f"{scale[0]!r} (surest noise) to {scale[-1]!r} (surest signal)."
            )
    else:
        yes = coding.is_yes(model, table, signal)
        category, column = yes.astype(int), frame[model.response]
        table = _on_coding(table, model.response, yes, "yes", "no")
        scales = [[next(iter(column[side]), None) for side in (~yes, yes)]] * len(groups)
    kept = trials > 0
    table = table.drop(~kept, f"whose {model.count!r} is 0")
    # A group may have gone, and the others may now come in another order.
    left = split(table.frame, by).members()
    scales = [scales[groups.codes[kept][members[0]]] for members in left]
    return _prepared(
        table, np.arange(kept.sum()), signal[kept], category[kept], trials[kept], scales
    )


def _prepared(
    table: Table,
    row: Int[np.ndarray, " answers"],
    signal: Bool[np.ndarray, " answers"],
    category: Int[np.ndarray, " answers"],
    trials: Int[np.ndarray, " answers"],
    scales: Sequence[Sequence[Any]],
) -> Prepared:
    answers = pd.DataFrame({"row": row, "signal": signal, "category": category, "count": trials})
    group = np.repeat(np.arange(len(scales)), [len(scale) for scale in scales])
    labels = pd.Series([label for scale in scales for label in scale], dtype=object)
    return Prepared(table, answers, pd.DataFrame({"group": group, "label": labels}))


def _on_coding(
    table: Table, name: Any, positive: Bool[np.ndarray, " rows"], high: str, low: str
) -> Table:
    sides = [
        listing(levels(table.frame[name][side])) or "nothing" for side in (positive, ~positive)
    ]
    return table.note(f"In {name!r}, read {sides[0]} as {high} and {sides[1]} as {low}.")


def _on_pooling(model: SDT, table: Table, people: Sequence[str]) -> Table:
    """Point out rows of counts that are added up, since their ids may belong to several people."""
    if model.stimulus and not model.count:
        return table
    used = names(
        [*people, *model.groupings, *model.predictors, *model.outcomes[:2] * bool(model.count)]
    )
    cells = split(table.frame, used)
    if len(cells) == len(table.frame):
        return table
    others = table.frame.drop(columns=list({*used, *model.outcomes}))
    varied = others.columns[(others.groupby(cells.codes).nunique() > 1).any()].tolist()
    differ = f" They differ in {listing(varied)}." if varied else ""
    return table.note(
        f"Added up {count(int(cells.sizes[cells.sizes > 1].sum()), 'row')} of counts that repeat a "
        f"{'/'.join(model.subject)}.{differ} If those are different people, add the column that "
        "tells them apart to `subject`; if conditions, put it in a formula."
    )
