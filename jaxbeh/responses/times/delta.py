"""The numbers of a delta plot: how an effect on the times changes from fast responses to slow."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxbeh.arguments import fold_name, names
from jaxbeh.data.groups import split
from jaxbeh.data.people import kind_of
from jaxbeh.errors import ModelError, count
from jaxbeh.responses.times.predictions import (
    LEAST_FOR_QUANTILES,
    QUANTILES,
    Predictions,
    quantiles,
)
from jaxbeh.responses.times.trials import TimedTrials
from jaxbeh.results.conditions import conditions_of, is_number, levels_of, names_of
from jaxbeh.results.labelled import level_name
from jaxbeh.results.view import View

_MOST_LEVELS = 6
_MOST_PANELS = 6  # Unless a split makes more.
_OF_CONFLICT = ("congru", "compatib", "conflict")


class Delta(NamedTuple):
    """Observed in row 0, and simulated in the rest."""

    mean: Float[np.ndarray, "rows quantiles"]
    difference: Float[np.ndarray, "rows quantiles"]


class Deltas(NamedTuple):
    name: str  # Of the column whose levels are compared.
    contrasts: list[str]  # Each later level, less the first.
    panels: dict[str, list[Delta]]  # Under their titles, with one for each contrast.


def usual_factor(
    trials: TimedTrials, people: Sequence[str], leaving: Sequence[str] = ()
) -> str | None:
    """A predictor or later `by` column with few levels, of which some people have several.

    One that is named for congruency comes first, and then one with two levels.
    """
    frame = trials.frame
    sittings = [name for name in trials.by[1:] if kind_of(name) is None]
    ranks = {}
    for name in names([*trials.model.predictors, *sittings]):
        levels = frame[name].nunique()
        if name in leaving or not 2 <= levels <= (2 if is_number(frame[name]) else _MOST_LEVELS):
            continue
        others = [x for x in people if x != name]
        cells = split(frame, [*others, name])
        enough = cells.keys[cells.sizes >= LEAST_FOR_QUANTILES]
        if len(enough) > len(split(enough, others)):
            ranks[name] = (not any(word in fold_name(name) for word in _OF_CONFLICT), levels > 2)
    return min(ranks, key=ranks.__getitem__, default=None)


def deltas(predictions: Predictions, people: Sequence[str], view: View) -> Deltas:
    """Of correct responses, if there is a right answer. `people` are the columns that name them."""
    trials = predictions.trials
    name = view.along or usual_factor(trials, people, view.columns)
    if name is None:
        raise ModelError(
            "A delta plot compares the levels of a column, and no predictor is left that has a few "
            "levels with enough trials of one person. Name a column with `along`."
        )
    factor = _factor(trials.frame[name])[predictions.rows].remove_unused_categories()
    first, *later = factor.categories
    if not 1 <= len(later) < _MOST_LEVELS:
        raise ModelError(
            f"A delta plot compares 2 to {_MOST_LEVELS} levels, and in these trials {name!r} has "
            f"{count(1 + len(later), 'level')}. Name another column with `along`."
        )
    others = [x for x in trials.model.predictors if x != name and _is_factor(trials.frame[x])]
    panels = conditions_of(
        predictions.columns(others), most=_MOST_PANELS, within=view.split.iloc[predictions.rows]
    )
    persons = predictions.columns([x for x in people if x != name])
    person = split(persons, list(persons)).codes
    right = trials.right[predictions.rows]
    is_timed = (predictions.choice >= 0) & ((predictions.choice == right) | (right < 0))

    found = {}
    for title, members in zip(names_of(panels.keys), panels.members(), strict=True):
        each = [
            _of_people(predictions, is_timed, members[factor.codes[members] == level], person)
            for level in range(1 + len(later))
        ]
        found[title] = [_averaged(each[0], other) for other in each[1:]]
    contrasts = [f"{level_name(level)} − {level_name(first)}" for level in later]
    return Deltas(name, contrasts, found)


def _is_factor(column: pd.Series) -> bool:
    return column.nunique() <= _MOST_LEVELS


def _factor(column: pd.Series) -> pd.Categorical:
    """A number with many values is cut at its median. A gap is no level."""
    factor = levels_of(column, _MOST_LEVELS, 2).copy()
    factor[column.isna().to_numpy()] = None
    return factor


def _of_people(
    predictions: Predictions,
    is_timed: Bool[np.ndarray, "rows trials"],
    members: Int[np.ndarray, " some"],
    person: Int[np.ndarray, " trials"],
) -> dict[int, Float[np.ndarray, "rows quantiles"]]:
    """The quantiles of each person who has enough responses among the `members`."""
    found = {}
    for i, places in pd.Series(members).groupby(person[members]).indices.items():
        theirs = members[places]
        if is_timed[0, theirs].sum() >= LEAST_FOR_QUANTILES:
            found[i] = quantiles(predictions.rt[:, theirs], is_timed[:, theirs])
    return found


def _averaged(first: dict[int, np.ndarray], second: dict[int, np.ndarray]) -> Delta:
    """Over the people who are in both levels, or if nobody is, over those of each."""
    if not (first and second):
        return Delta(*np.full((2, 2, len(QUANTILES)), np.nan))
    both = sorted(first.keys() & second.keys())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # A simulation may have no such response.
        earlier, later = (np.nanmean([x[i] for i in both or x], axis=0) for x in (first, second))
    return Delta((earlier + later) / 2, later - earlier)
