"""Groups of learners compared trial by trial, with the learner as the unit."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.arguments import fold_name, names
from jaxbeh.data.groups import split
from jaxbeh.data.labels import levels
from jaxbeh.errors import ModelError, listing, suggest
from jaxbeh.learning.bands import Band, Observed, OfFitted, OfResponses
from jaxbeh.learning.strata import kept_apart, learner_columns
from jaxbeh.numerics.trees import take
from jaxbeh.results.intervals import difference, share_interval
from jaxbeh.results.labelled import Labelled
from jaxbeh.results.questions.weights import difference_name

SHARES = ["above_chance", "above_chance_lower", "above_chance_upper"]
_RANGES = {"state": (-np.inf, np.inf), "rt": (0, np.inf)}  # The other curves are probabilities.

Columns = str | Sequence[str] | None


class FittedRuns(NamedTuple):
    """Fitted runs. A learner may have several."""

    values: Float[np.ndarray, "runs trials"]  # NaN after a run's end.
    length: Int[np.ndarray, " runs"]
    event: Int[np.ndarray, " runs"]  # The trial, from 0, at which it is above chance; or -1.
    learner: Int[np.ndarray, " runs"]
    observed: Observed | None = None  # If the curves are of something that responses show.


class Comparison(NamedTuple):
    """Columns that are constant within each run."""

    between: list[str]  # One, or none for a single group.
    within: list[str]
    learner: list[str] | None  # None if it was not given.


def comparison(
    traits: pd.DataFrame, between: Columns, within: Columns, learner: Columns
) -> Comparison:
    """From a user's names. `traits` has each run's constant columns."""
    return Comparison(
        _among(traits, between), _among(traits, within), _among(traits, learner) or None
    )


def contrast(
    runs: FittedRuns,
    traits: pd.DataFrame,
    by: Sequence[str],
    quantity: str,
    asked: Comparison,
    *,
    average: bool,
    from_responses: bool,
) -> Labelled:
    """See `LearningFit.contrast`."""
    between, within, learner = asked
    is_labelled = traits[[*between, *within, *(learner or ())]].notna().all(axis=1).to_numpy()
    traits = traits.loc[is_labelled]
    runs = take(runs, is_labelled)
    level = traits[between[0]] if between else pd.Series("all", traits.index)
    if between and level.nunique() < 2:
        raise ModelError(f"No two levels of {between[0]!r} have a fit that converged.")
    if level.empty:
        raise ModelError("No learner has a fit that converged.")
    if learner is None:
        learner = learner_columns(traits, by, [*between, *within])
    if learner is None:
        raise _unclear_learners([name for name in by if name not in (*between, *within)])
    if not average:
        within = kept_apart(traits, by, learner, between, within)
    may_average = bool(asked.learner) or average
    if learner and not may_average and traits.duplicated([*learner, *between, *within]).any():
        raise _unclear_learners(names([*learner, *by]))
    # Paired t intervals leave out whoever lacks a level, so they wait to be asked for.
    if learner and (from_responses or may_average):
        runs = runs._replace(learner=split(traits, learner).codes)
    strata = split(traits, within)
    parts = []
    for i, members in enumerate(strata.members()):
        rows = compare(take(runs, members), level.iloc[members], quantity, from_responses)
        rows.insert(0, "parameter", quantity)
        parts.append(Labelled.of(rows, keys=strata.keys.iloc[[i] * len(rows)]))
    return Labelled.end_to_end(parts)


def _unclear_learners(columns: Sequence[str]) -> ModelError:
    return ModelError(
        f"The runs differ in {listing(columns)}, so this could count a learner more than once. "
        f"Name the column of learners, as in learner={columns[0]!r}."
    )


def _among(traits: pd.DataFrame, columns: Columns) -> list[str]:
    """The columns, as `traits` spells them."""
    spellings = {fold_name(name): str(name) for name in traits}
    for name in names(columns):
        if fold_name(name) not in spellings:
            raise ModelError(
                f"{name!r} is not constant within each learner's run. {suggest(name, traits)}"
            )
    return [name if name in traits else spellings[fold_name(name)] for name in names(columns)]


def compare(
    runs: FittedRuns, level: pd.Series, quantity: str, from_responses: bool = False
) -> pd.DataFrame:
    """Rows for each level's mean curve, then for each pair's difference."""
    low, high = _RANGES.get(quantity, (0, 1))
    curves = {}
    shares = {}
    means = {}
    parts = []
    for label in levels(level):
        of_level = take(runs, (level == label).to_numpy())
        observed = of_level.observed
        if from_responses and observed:
            curves[label] = OfResponses.of(observed, of_level.learner, quantity)
        else:
            curves[label] = OfFitted.of(of_level.values, of_level.learner)
        if observed and quantity != "state":  # A trial's own log odds are often infinite.
            means[label] = observed.mean(of_level.learner, quantity)
        shares[label] = _share_above_chance(of_level)
        name = f"{label:g}" if isinstance(label, float) else str(label)
        parts.append(
            _rows(name, curves[label].band(), means.get(label), shares[label], (low, high))
        )
    for a, b in itertools.combinations(curves, 2):
        band = curves[b].less(curves[a])
        mean = means[b] - means[a] if means else None
        share = difference(shares[a], shares[b])
        parts.append(_rows(difference_name(a, b), band, mean, share, (low - high, high - low)))
    return pd.concat(parts, ignore_index=True)


def _rows(
    name: str,
    band: Band,
    observed: Float[np.ndarray, " trials"] | None,
    share: Float[np.ndarray, "3 trials"],
    possible: tuple[float, float],
) -> pd.DataFrame:
    """From a few learners a t interval can pass the `possible` range, so it is cut there."""
    estimate, lower, upper = band.limits
    columns: dict[str, Any] = {
        "contrast": name,
        "trial": np.arange(len(estimate)) + 1,
        "n": band.n,
        "estimate": estimate,
        "lower": lower.clip(*possible),
        "upper": upper.clip(*possible),
        **dict(zip(SHARES, share, strict=True)),
    }
    if observed is not None:
        columns["observed"] = observed
    return pd.DataFrame(columns).loc[np.isfinite(estimate)]


def _share_above_chance(runs: FittedRuns) -> Float[np.ndarray, "3 trials"]:
    """Kaplan and Meier's estimate, in which a run that never got there is censored at its end.

    The limits are Wilson's, at Peto's effective number of learners.
    """
    trials = runs.values.shape[1]
    weights = 1 / np.bincount(runs.learner)[runs.learner]  # Each learner counts once.
    got_there = runs.event >= 0
    leaving = np.bincount(np.where(got_there, runs.event, runs.length - 1), weights, trials)
    at_risk = np.cumsum(leaving[::-1])[::-1]
    events = np.bincount(runs.event[got_there], weights[got_there], trials)
    survival = np.cumprod(1 - np.minimum(events / np.maximum(at_risk, 1e-12), 1))
    survival_before = np.append(1, survival[:-1])
    effective = at_risk / np.maximum(survival_before, 1e-9)
    effective = np.minimum.accumulate(np.where(survival_before > 1e-9, effective, np.inf))
    with np.errstate(all="ignore"):
        return np.where(effective > 1e-9, share_interval(1 - survival, effective), np.nan)
