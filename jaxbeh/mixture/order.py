"""Whose trials are whose, in which conditions, and which follow which."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.arguments import names
from jaxbeh.data.groups import Groups, split
from jaxbeh.mixture.model import Mixture

_MOST_LEVELS = 12


class Order(NamedTuple):
    trials: Int[np.ndarray, " trials"]  # Person after person, each in their own order.
    previous: Int[np.ndarray, " trials"]  # The trial just before each trial, or -1.


def person_columns(model: Mixture, by: Sequence[str], frame: pd.DataFrame) -> tuple[str, ...]:
    """Those that name a person. Without `subject`, a formula's groups or `by` do."""
    if model.subject:
        return model.subject
    terms = [term.by for formula in model.formulas for term in formula.groups]
    finest = sorted(by, key=lambda name: frame[name].nunique())[-1:]
    return terms[0] if terms else tuple(finest)


def conditions(model: Mixture, frame: pd.DataFrame, columns: Sequence[str]) -> Groups:
    """By these `columns` and the predictors, of which a number with many values is in quarters."""
    keys = frame[list(names([*columns, *model.predictors]))].copy()
    for name in set(model.predictors) - set(columns):
        if pd.api.types.is_numeric_dtype(keys[name]) and keys[name].nunique() > _MOST_LEVELS:
            keys[name] = pd.qcut(keys[name], 4, labels=False, duplicates="drop").fillna(0)
    return split(keys, list(keys))


def order_of(
    model: Mixture, frame: pd.DataFrame, by: Sequence[str], places: Int[np.ndarray, " trials"]
) -> Order:
    """The rows' `places` give it, unless the model has a column that numbers the trials."""
    run = split(frame, names([*by, *person_columns(model, by, frame), *model.trial[:-1]])).codes
    number = frame[model.trial[-1]].to_numpy(float, na_value=np.nan) if model.trial else places
    trials = np.lexsort((number, run))
    follows = (np.diff(run[trials]) == 0) & (np.diff(number[trials]) == 1)
    previous = np.full(len(trials), -1)
    previous[trials[1:][follows]] = trials[:-1][follows]
    return Order(trials, previous)
