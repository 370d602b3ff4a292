"""From a user's source to the times that a mixture can be fitted to."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.arguments import names
from jaxbeh.core.request import Request
from jaxbeh.data.groups import Groups, split
from jaxbeh.data.numbers import numbers
from jaxbeh.data.people import unnamed_people
from jaxbeh.data.screens import require_trials_only
from jaxbeh.data.table import Table
from jaxbeh.data.times import require_one_unit
from jaxbeh.design.matrix import check_predictors
from jaxbeh.errors import DataError, ModelError, count
from jaxbeh.mixture.model import Mixture

_MOST_LEVELS = 12
_SLOW = 30  # Seconds. A larger cutoff or cycle, beyond all the times, was meant in milliseconds.


def prepare(model: Mixture, request: Request) -> tuple[Mixture, Table]:
    """The model with any people whom it had not named, and the usable rows."""
    by = request.by
    labelled = names([*by, *model.groupings, *model.trial[:-1]])
    table = request.read(
        [model.rt],
        rt=model.rt,
        columns=[*model.predictors, *model.trial[-1:]],
        label_columns=labelled,
        sequences=model.subject,
    )
    name = None if model.subject else unnamed_people(table.frame, by, model.groupings)
    if name and request.method == "em":
        model, table = prepare(model.from_plain(model.to_plain() | {"subject": name}), request)
        return model, table.note(f"Took {name!r} as the people.")
    if name:
        table = table.note(f"The intervals take everyone as one person. Give subject={name!r}.")
    everyone = table.frame[list(by)].dropna()
    table = table.drop(table.frame[model.rt].isna().to_numpy(), f"with no time in {model.rt!r}")
    held = [(name, x) for name, x in model.fixed.items() if name.endswith("]")]
    for name, value in ("cycle", model.cycle or 0), ("cutoff", model.cutoff), *held:
        if value > max(_SLOW, table.frame[model.rt].quantile(0.99) if value > _SLOW else 0):
            raise ModelError(f"`{name}` is in seconds, and {value:g} looks like milliseconds.")
    table = check_predictors(table, model.formulas)
    table = require_trials_only(table.drop_gaps([*labelled, *model.predictors]))
    require_one_unit(table, model.rt, names([*by, *model.subject]))
    table = _usable_times(model, table).note_lost(everyone)
    for name in model.trial[-1:]:
        table = table.assign(name, pd.Series(numbers(table, name)).convert_dtypes())
        named = table.frame[list(names([*people(model, by, table.frame), *by, *model.trial]))]
        again = named.duplicated().to_numpy() & named[name].notna().to_numpy()
        if again.any():
            raise DataError(
                f"A person has the same {name!r} twice ({table.rows(again)}). Give `subject`, and "
                f"if trials are numbered within blocks, both columns: trial=['block', {name!r}]."
            )
    return model, table


def _usable_times(model: Mixture, table: Table) -> Table:
    """A normal component has some mass below 0, so leaving out anticipations would bias it."""
    rt = table.frame[model.rt].to_numpy()
    early = rt < 0
    if model.cycle or model.family == "lognormal":
        table = table.drop(early, f"with a negative {model.rt!r}")
    elif early.sum() > 1 and np.ptp(rt[early]) == 0:
        table = table.drop(early, f"whose {model.rt!r} is one negative code for no response")
    elif early.any():
        table = table.note(f"Kept {count(int(early.sum()), 'negative time')}, as anticipations.")
    if model.cycle:
        first = table.frame[model.rt].to_numpy() < model.cycle
        table = table.drop(first, f"with a response to the first display, in {model.cycle:g} s")
        if model.family == "lognormal":
            table = table.drop(times(model, table.frame) == 0, "with a response as a display began")
    return table


def times(model: Mixture, frame: pd.DataFrame) -> Float[np.ndarray, " trials"]:
    """What is modelled, in seconds."""
    rt = frame[model.rt].to_numpy(dtype=float)
    if not model.cycle:
        return rt
    # Rounding keeps a response at a display's onset in that cycle, and equal times equal.
    return (rt - np.floor(rt / model.cycle + 1e-9) * model.cycle).round(9).clip(0)


def people(model: Mixture, by: Sequence[str], frame: pd.DataFrame) -> tuple[str, ...]:
    """The columns that name a person. Without `subject`, a formula's groups or `by` do."""
    terms = [term.by for formula in model.formulas for term in formula.groups]
    finest = sorted(by, key=lambda name: frame[name].nunique())[-1:]
    return model.subject or (terms[0] if terms else tuple(finest))


def conditions(model: Mixture, frame: pd.DataFrame, columns: Sequence[str]) -> Groups:
    """By these `columns` and the predictors, of which a number with many values is in quarters."""
    keys = frame[list(names([*columns, *model.predictors]))].copy()
    for name in set(model.predictors) - set(columns):
        if pd.api.types.is_numeric_dtype(keys[name]) and keys[name].nunique() > _MOST_LEVELS:
            keys[name] = pd.qcut(keys[name], 4, labels=False, duplicates="drop").fillna(0)
    return split(keys, list(keys))


def previous(
    model: Mixture, frame: pd.DataFrame, by: Sequence[str], places: Int[np.ndarray, " trials"]
) -> tuple[Int[np.ndarray, " trials"], Int[np.ndarray, " trials"]]:
    """The trials in each person's own order, and the one just before each trial, or -1."""
    run = split(frame, names([*by, *people(model, by, frame), *model.trial[:-1]])).codes
    number = frame[model.trial[-1]].to_numpy(float, na_value=np.nan) if model.trial else places
    order = np.lexsort((number, run))
    follows = (np.diff(run[order]) == 0) & (np.diff(number[order]) == 1)
    before = np.full(len(order), -1)
    before[order[1:][follows]] = order[:-1][follows]
    return order, before
