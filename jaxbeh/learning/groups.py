"""Groups of learners compared trial by trial, with the learner as the unit."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxbeh.arguments import fold_name, names
from jaxbeh.data.groups import split
from jaxbeh.data.labels import levels
from jaxbeh.errors import ModelError, listing, suggest
from jaxbeh.numerics.trees import take
from jaxbeh.results.contrasts import crossed_columns, difference_name
from jaxbeh.results.intervals import difference, share_interval, t_interval
from jaxbeh.results.labelled import Labelled

SHARES = ["above_chance", "above_chance_lower", "above_chance_upper"]
_RANGES = {"state": (-np.inf, np.inf), "rt": (0, np.inf)}  # The other curves are probabilities.

Columns = str | Sequence[str] | None


class FittedRuns(NamedTuple):
    """Fitted runs. A learner may have several."""

    values: Float[np.ndarray, "runs trials"]  # NaN after a run's end.
    length: Int[np.ndarray, " runs"]
    event: Int[np.ndarray, " runs"]  # The trial, from 0, at which it is above chance; or -1.
    learner: Int[np.ndarray, " runs"]


def contrast(
    runs: FittedRuns,
    traits: pd.DataFrame,
    converged: Bool[np.ndarray, " runs"],
    by: Sequence[str],
    quantity: str,
    between: str,
    within: Columns,
    learner: Columns,
) -> Labelled:
    """See `LearningFit.contrast`. `traits` has each run's constant columns."""
    (between,) = _among(traits, between)
    within = _among(traits, within)
    learner = _among(traits, learner)
    if not learner and (crossed := crossed_columns(traits, by, [between, *within])):
        raise ModelError(
            f"The fits are by {listing(crossed)}, so this could count a learner more than "
            f"once. Name the column of learners, as in learner={crossed[0]!r}."
        )
    is_usable = converged & traits[[between, *within, *learner]].notna().all(axis=1).to_numpy()
    traits = traits.loc[is_usable]
    runs = take(runs, is_usable)
    if learner:
        runs = runs._replace(learner=split(traits, learner).codes)
    if traits[between].nunique() < 2:
        raise ModelError(f"No two levels of {between!r} have a fit that converged.")
    strata = split(traits, within)
    parts = []
    for i, members in enumerate(strata.members()):
        rows = compare(take(runs, members), traits[between].iloc[members], quantity)
        rows.insert(0, "parameter", quantity)
        parts.append(Labelled.of(rows, keys=strata.keys.iloc[[i] * len(rows)]))
    return Labelled.end_to_end(parts)


def _among(traits: pd.DataFrame, columns: Columns) -> list[str]:
    """The columns, as `traits` spells them."""
    spellings = {fold_name(name): str(name) for name in traits}
    for name in names(columns):
        if fold_name(name) not in spellings:
            raise ModelError(
                f"{name!r} is not constant within each learner's run. {suggest(name, traits)}"
            )
    return [name if name in traits else spellings[fold_name(name)] for name in names(columns)]


def compare(runs: FittedRuns, level: pd.Series, quantity: str) -> pd.DataFrame:
    """Rows for each level's mean curve, then for each pair's difference."""
    low, high = _RANGES.get(quantity, (0, 1))
    curves = {}  # For each level, a row per learner.
    shares = {}
    parts = []
    for label in levels(level):
        of_level = take(runs, (level == label).to_numpy())
        curves[label] = pd.DataFrame(of_level.values).groupby(of_level.learner).mean()
        shares[label] = _share_above_chance(of_level)
        name = f"{label:g}" if isinstance(label, float) else str(label)
        parts.append(_rows(name, [curves[label]], shares[label], (low, high)))
    for a, b in itertools.combinations(curves, 2):
        in_both = curves[a].index.intersection(curves[b].index)
        if len(in_both):  # They are their own controls, and then the others cannot take part.
            samples = [curves[b].loc[in_both] - curves[a].loc[in_both]]
        else:
            samples = [-curves[a], curves[b]]
        share = difference(shares[a], shares[b])
        parts.append(_rows(difference_name(a, b), samples, share, (low - high, high - low)))
    return pd.concat(parts, ignore_index=True)


def _rows(
    name: str,
    samples: list[pd.DataFrame],
    share: Float[np.ndarray, "3 trials"],
    possible: tuple[float, float],
) -> pd.DataFrame:
    """The sum of independent samples' means on each trial, with Welch's interval.

    From a few learners that can pass the `possible` range, so it is cut there.
    """
    estimate, lower, upper = t_interval([sample.to_numpy() for sample in samples])
    columns: dict[str, Any] = {
        "contrast": name,
        "trial": np.arange(len(estimate)) + 1,
        "n": sum(sample.count().to_numpy() for sample in samples),
        "estimate": estimate,
        "lower": lower.clip(*possible),
        "upper": upper.clip(*possible),
        **dict(zip(SHARES, share, strict=True)),
    }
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
