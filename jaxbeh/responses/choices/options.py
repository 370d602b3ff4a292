"""Columns with a value for each option: whether it was on offer, and its own predictors."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jaxbeh.core.model import Model
from jaxbeh.data.labels import positions
from jaxbeh.data.table import Table
from jaxbeh.design.formula import Formula
from jaxbeh.design.matrix import check_predictors
from jaxbeh.errors import DataError, ModelError, count, listing
from jaxbeh.responses.choices.labels import winners
from jaxbeh.responses.times.timing import timing_of

if TYPE_CHECKING:
    from jaxbeh.responses.choices.response import ChoiceAndTime

PerOption = str | Sequence[str] | Mapping[Any, str]

_NO = ("0", "false", "no", "f", "n")
_YES = ("1", "true", "yes", "t", "y")
_MANY = 0.05  # A few presses of an absent option's key are slips. More mean the wrong columns.


def option_columns(name: str, given: PerOption, choices: Sequence[Any] | None) -> tuple[str, ...]:
    """A column for each of the `choices`, from a pattern, a list or a dict."""
    if choices is None:
        raise ModelError(f"{name!r} has a column per option, so list the `choices`.")
    if isinstance(given, Mapping):
        places = positions(pd.Series(list(choices), dtype=object), list(given))
        whole = len(given) == len(choices) and (places >= 0).all()
        columns = [list(given.values())[i] for i in places] if whole else []
    elif isinstance(given, str):
        columns = [given.replace("{}", str(label)) for label in choices] if "{}" in given else []
    else:
        columns = list(given)
    if len(columns) != len(choices) or not all(isinstance(column, str) for column in columns):
        raise ModelError(
            f"{name!r} needs a column for each of {listing(choices)}, but is {given!r}. Give a "
            "list in that order, a dict by label, or a pattern in which {} stands for the label."
        )
    return tuple(columns)


def on_offer(
    response: "ChoiceAndTime", frame: pd.DataFrame, options: int
) -> Bool[np.ndarray, "trials options"]:
    """Columns of yes and no say so. In any others, a gap means that the option is absent."""
    if not response.offered:
        return np.ones((len(frame), options), dtype=bool)
    columns = [frame[name] for name in response.offered]
    is_filled = np.column_stack([x.notna() & (positions(x, ["none"]) < 0) for x in columns])
    says_no = np.column_stack([positions(column, _NO) >= 0 for column in columns])
    says_yes = np.column_stack([positions(column, _YES) >= 0 for column in columns])
    if (is_filled & ~says_no & ~says_yes).any():
        return is_filled
    if says_no.any() and not is_filled.all():
        raise DataError(
            f"The columns {list(response.offered)} have both gaps and 0 or false, either of which "
            "could mean that an option was not on offer. Use only one of them."
        )
    return says_yes


def typed(
    response: "ChoiceAndTime", model: Model, table: Table, labels: Sequence[Any]
) -> tuple[Table, Bool[np.ndarray, " rows"]]:
    """With the predictors per option typed, and the rows that lack one for an option on offer."""
    offered = on_offer(response, table.frame, len(labels))
    if response.offered and not offered.any(1).all():
        raise DataError(f"No option is on offer in {table.rows(offered.sum(1) == 0)}.")
    factors = {name for whole in model.formulas for part in whole.parts for name in part.factors}
    gaps = np.zeros(len(table.frame), dtype=bool)
    for name, columns in response.per_option.items():
        if name in model.variables and name not in factors:
            table = check_predictors(table, [Formula(name, "1", columns)])
        gaps |= (table.frame[list(columns)].isna().to_numpy() & offered).any(1)
    return table, gaps


def usable(response: "ChoiceAndTime", model: Model, table: Table, labels: Sequence[Any]) -> Table:
    table, gaps = typed(response, model, table, labels)
    table = table.drop(gaps, "with no value for an option that was on offer")
    if not response.offered:
        return table
    offered = on_offer(response, table.frame, len(labels))
    won = winners(response, table.frame, labels)
    is_absent = timing_of(response, table.frame).answered & ~offered[np.arange(len(won)), won]
    if is_absent.mean() > _MANY:
        raise DataError(
            f"The response was not on offer in {count(int(is_absent.sum()), 'row')} "
            f"({table.rows(is_absent)}). `offered` needs its columns in the order of "
            f"{list(labels)}."
        )
    if offered.all():
        raise DataError(
            f"The columns {listing(response.offered)} never say that an option is absent. Mark "
            "that with 0 among 1s, or with an empty cell; or leave `offered` out."
        )
    shares = (f"{label} {x:.0%}" for label, x in zip(labels, offered.mean(0), strict=True))
    table = table.note(f"On offer: {listing(shares, quoted=False)}.")
    return table.drop(is_absent, "whose response was not on offer")
