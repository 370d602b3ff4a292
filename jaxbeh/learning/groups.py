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
from jaxbeh.results.contrasts import crossed_columns, difference_name
from jaxbeh.results.intervals import difference, share_interval, t_interval
from jaxbeh.results.labelled import Labelled

SHARES = ["above_chance", "above_chance_lower", "above_chance_upper"]
_RANGES = {"state": (-np.inf, np.inf), "rt": (0, np.inf)}


class Runs(NamedTuple):
    """Fitted runs. A learner may have several."""

    values: Float[np.ndarray, "runs trials"]  # NaN after a run's end.
    length: Int[np.ndarray, " runs"]
    event: Int[np.ndarray, " runs"]  # The trial, from 0, at which it is above chance; or -1.
    learner: Int[np.ndarray, " runs"]


def contrast(
    runs: Runs,
    traits: pd.DataFrame,
    converged: Bool[np.ndarray, " runs"],
    by: Sequence[str],
    quantity: str,
    *columns: str | Sequence[str] | None,
) -> Labelled:
    """See `LearningFit.contrast`. The `columns` are its `between`, `within` and `learner`."""
    spelled = {fold_name(name): str(name) for name in traits}
    for name in (x for given in columns for x in names(given) if fold_name(x) not in spelled):
        raise ModelError(
            f"{name!r} is not constant within each learner's run. {suggest(name, traits)}"
        )
    (between,), apart, people = (
        [x if x in traits else spelled[fold_name(x)] for x in names(own)] for own in columns
    )
    if not people and (crossed := crossed_columns(traits, by, [between, *apart])):
        raise ModelError(
            f"The fits are by {listing(crossed)}, so this could count a learner more than "
            f"once. Name the column of learners, as in learner={crossed[0]!r}."
        )
    usable = converged & traits[[between, *apart, *people]].notna().all(axis=1).to_numpy()
    traits, runs, tables = traits[usable], Runs(*(x[usable] for x in runs)), []
    runs = runs._replace(learner=split(traits, people).codes) if people else runs
    if traits[between].nunique() < 2:
        raise ModelError(f"No two levels of {between!r} have a fit that converged.")
    sets = split(traits, apart)
    for i, members in enumerate(sets.members()):
        rows = compare(Runs(*(x[members] for x in runs)), traits[between].iloc[members], quantity)
        rows.insert(0, "parameter", quantity)
        tables.append(Labelled.of(rows, keys=sets.keys.iloc[[i] * len(rows)]))
    return Labelled.end_to_end(tables)


def compare(runs: Runs, level: pd.Series, quantity: str) -> pd.DataFrame:
    """Rows for each level's mean curve, then for each pair's difference."""
    low, high = _RANGES.get(quantity, (0, 1))
    curves, shares, parts = {}, {}, []
    for label in levels(level):
        own = Runs(*(x[(level == label).to_numpy()] for x in runs))
        curves[label] = pd.DataFrame(own.values).groupby(own.learner).mean()
        shares[label] = _share(own)
        parts.append(
            _rows(
                f"{label:g}" if isinstance(label, float) else str(label),
                [curves[label]],
                shares[label],
            )
        )
    for a, b in itertools.combinations(curves, 2):
        shared = curves[a].index.intersection(curves[b].index)
        # Those in both levels are their own controls, and then the others cannot take part.
        samples = (
            [curves[b].loc[shared] - curves[a].loc[shared]]
            if len(shared)
            else [-curves[a], curves[b]]
        )
        parts.append(_rows(difference_name(a, b), samples, difference(shares[a], shares[b])))
    for i, rows in enumerate(parts):  # A t interval from a few learners can pass the range.
        ends = (low, high) if i < len(curves) else (low - high, high - low)
        parts[i] = rows.assign(lower=rows["lower"].clip(*ends), upper=rows["upper"].clip(*ends))
    return pd.concat(parts, ignore_index=True)


def _rows(
    name: str, samples: list[pd.DataFrame], share: Float[np.ndarray, "3 trials"]
) -> pd.DataFrame:
    """The sum of independent samples' means on each trial, with Welch's interval."""
    estimate, lower, upper = t_interval([x.to_numpy() for x in samples])
    columns: dict[str, Any] = {
        "contrast": name,
        "trial": np.arange(len(estimate)) + 1,
        "n": sum(x.count().to_numpy() for x in samples),
    }
    columns |= {"estimate": estimate, "lower": lower, "upper": upper}
    return pd.DataFrame(columns | dict(zip(SHARES, share, strict=True)))[np.isfinite(estimate)]


def _share(runs: Runs) -> Float[np.ndarray, "3 trials"]:
    """Kaplan and Meier's estimate, in which a run that never got there is censored at its end.

    The limits are Wilson's, at Peto's effective number of learners.
    """
    trials, weights = runs.values.shape[1], 1 / np.bincount(runs.learner)[runs.learner]
    got = runs.event >= 0
    leaving = np.bincount(np.where(got, runs.event, runs.length - 1), weights, trials)
    at_risk, events = (
        np.cumsum(leaving[::-1])[::-1],
        np.bincount(runs.event[got], weights[got], trials),
    )
    still = np.cumprod(1 - np.minimum(events / np.maximum(at_risk, 1e-12), 1))
    before = np.append(1, still[:-1])
    n = np.minimum.accumulate(np.where(before > 1e-9, at_risk / np.maximum(before, 1e-9), np.inf))
    with np.errstate(all="ignore"):
        return np.where(n > 1e-9, share_interval(1 - still, n), np.nan)
