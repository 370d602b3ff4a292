"""From a user's source to each learner's steps: one row per trial, with gaps in their places."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jaxbeh.arguments import fold_name, names
from jaxbeh.core.request import Request
from jaxbeh.data import numbers
from jaxbeh.data.accuracy import checked_scores
from jaxbeh.data.groups import split
from jaxbeh.data.order import APART, places
from jaxbeh.data.people import unnamed_people
from jaxbeh.data.screens import require_trials_only
from jaxbeh.data.table import Table
from jaxbeh.data.times import require_one_unit
from jaxbeh.errors import DataError, count, listing
from jaxbeh.learning.model import Learning

OBSERVED = ["n_correct", "n_answered", "observed_rt", "chance"]
_WILD = 12  # Median deviations of the log times.
_TIME = re.compile(r"(^|[_.])(rt|latency|(response|reaction|run)_?time)($|[_.])")


class Trials(NamedTuple):
    """A row for each step of each learner, gaps included."""

    labels: pd.DataFrame  # The `by` and trial columns.
    values: pd.DataFrame  # `OBSERVED`, after `trial` if the user has no such column.


def prepare(model: Learning, request: Request) -> tuple[Table, Trials, Request]:
    """The rows used, the steps, and the request with any `by` that it lacked."""
    by = request.by
    own = [*names(model.correct), *names(model.rt), *model.trial]
    columns = [*names(model.correct), *names(model.count), *model.trial[-1:]]
    columns += [model.chance] if isinstance(model.chance, str) else []
    table = request.read(
        own,
        rt=model.rt,
        columns=columns,
        label_columns=[*by, *model.trial[:-1]],
    )
    if name := unnamed_people(table.frame, by, model.trial):
        table, steps, request = prepare(model, replace(request, by=(name, *by)))
        return table.note(APART.format(name)), steps, request
    table = _on_unused(model, require_trials_only(table.drop_gaps([*by, *model.trial])))
    if model.rt:
        negative = (table.frame[model.rt] < 0).to_numpy()
        if negative.any():
            table = table.assign(model.rt, table.frame[model.rt].mask(negative))
            table = table.note(f"Took the negative times in {table.rows(negative)} as missing.")
        require_one_unit(table, model.rt, by)
    # With each learner's rows together, the rows and the steps list the learners in one order.
    together = np.argsort(split(table.frame, by).codes, kind="stable")
    table = replace(table, frame=table.frame.iloc[together])
    if model.rt and request.method in ("grid", "nuts"):
        table = _without_wild_times(table, model.rt, by)
    observed = _observed(model, table)
    table, order, place = places(table, model.trial, by)
    # A gap takes its labels from the trial before it.
    source_row = np.repeat(np.arange(len(order)), np.diff(place, append=place[-1] + 1))
    beyond = np.arange(len(source_row)) - place[source_row]
    labels = table.frame[[*by, *model.trial[:-1]]].iloc[order[source_row]].reset_index(drop=True)
    seen = np.where((beyond > 0)[:, None], [0, 0, np.nan, np.nan], observed[order[source_row]])
    values = pd.DataFrame(seen, columns=OBSERVED)
    values["chance"] = values["chance"].ffill()
    if model.trial:
        labels[model.trial[-1]] = (
            numbers.numbers(table, model.trial[-1]).astype(int)[order[source_row]] + beyond
        )
    else:
        values.insert(
            0, "trial", values.groupby(split(table.frame, by).codes[order]).cumcount() + 1
        )
    table = _on_gaps(model, table, observed, int((beyond > 0).sum()))
    return table, Trials(labels, values), request


def wild(y: Float[np.ndarray, " trials"]) -> Bool[np.ndarray, " trials"]:
    """Which of a learner's log times are so far from the rest that one would bend every curve."""
    if np.isfinite(y).sum() < 10:
        return np.zeros(len(y), dtype=bool)
    away = np.abs(y - np.nanmedian(y))
    return away > max(_WILD * np.nanmedian(away), np.log(5))


def _without_wild_times(table: Table, rt: str, by: Sequence[str]) -> Table:
    """Each learner's rows are together. Several wild times running are a phase, and stay."""
    y, lone = np.log(table.frame[rt].to_numpy(dtype=float)), []
    for members in split(table.frame, by).members():
        own = wild(y[members])
        stretch = np.cumsum(~own)
        lone.append(own & (np.bincount(stretch, own)[stretch] < 3))
    if not (rows := np.concatenate(lone)).any():
        return table
    return table.assign(rt, table.frame[rt].mask(rows)).note(
        f"Took {count(int(rows.sum()), 'time')} far from all the learner's others as missing "
        f"({table.rows(rows)}). The answers there still count."
    )


def _observed(model: Learning, table: Table) -> Float[np.ndarray, "rows 4"]:
    rows = len(table.frame)
    right, total = np.full(rows, np.nan), np.ones(rows)
    if model.correct and model.count:
        right, total = (numbers.whole_numbers(table, name) for name in (model.correct, model.count))
        if (right > total).any():
            raise DataError(
                f"{model.correct!r} exceeds {model.count!r} in {table.rows(right > total)}."
            )
    elif model.correct:
        remedy = (
            "Empty the cells of unanswered trials. If these are counts of right answers, name the "
            "column of their totals with `count`."
        )
        right = checked_scores(table, model.correct, remedy)
    answered = ~np.isnan(right + total)
    if model.correct and not (answered & (total > 0)).any():
        raise DataError(f"The column {model.correct!r} holds no answer.")
    times = table.frame[model.rt].to_numpy(dtype=float) if model.rt else np.full(rows, np.nan)
    return np.column_stack([*np.where(answered, [right, total], 0), times, chances(model, table)])


def chances(model: Learning, table: Table) -> Float[np.ndarray, " rows"]:
    if not isinstance(model.chance, str):
        return np.full(len(table.frame), model.chance)
    values = numbers.numbers(table, model.chance)
    bad = ~((values > 0) & (values < 1))
    if bad.any():
        raise DataError(
            f"The column {model.chance!r} must hold probabilities between 0 and 1, but has "
            f"{listing(np.unique(values[bad]), most=3)} in {table.rows(bad)}."
        )
    return values


def _on_unused(model: Learning, table: Table) -> Table:
    times = [name for name in table.frame if _TIME.search(fold_name(name))]
    if times and not model.rt:
        table = table.note(
            f"The column {times[0]!r} was not used. To use the times too, give rt={times[0]!r}."
        )
    return table


def _on_gaps(
    model: Learning, table: Table, observed: Float[np.ndarray, "rows 4"], skipped: int
) -> Table:
    kinds = {
        "missing answer": int((observed[:, 1] == 0).sum()) * bool(model.correct),
        "missing time": int(np.isnan(observed[:, 2]).sum()) * bool(model.rt),
        "skipped trial number": skipped,
    }
    found = listing((count(n, kind) for kind, n in kinds.items() if n), quoted=False)
    return table.note(f"Kept the places of {found}.") if found else table
