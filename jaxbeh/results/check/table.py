"""Observed against predicted summaries, for everyone together and for each person."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.data.groups import Groups
from jaxbeh.results.check import chance
from jaxbeh.results.check.summaries import Percentiles, Replicated, Share
from jaxbeh.results.conditions import conditions_of
from jaxbeh.results.labelled import Labelled

COLUMNS = ["summary", "observed", "predicted", "lower", "upper", "misfit"]
_PERCENTILES = (10, 30, 50, 70, 90)
_LEAST_FOR_PERCENTILES = 10
# Bonferroni's bound on the chance of any misfit in a model's own data. The true rate is far lower,
# since the summaries overlap and the model was fitted to them.
_FALSE_ALARMS = 0.1
# Differences up to these are too small to matter, however many trials show them.
_SLIGHT_SHARE = 0.03
_SLIGHT_PERCENTILES = 5
_SLIGHT_SECONDS = 0.01
_ALL = -1  # In place of a person or a condition.


class Margin(NamedTuple):
    """One way to divide the trials into cells: by person, by condition, by both or by neither."""

    person: Int[np.ndarray, " cells"]
    condition: Int[np.ndarray, " cells"]
    cell: Int[np.ndarray, " finest"]  # Of each person in each condition.


def compared(replicated: Replicated) -> Labelled:
    """The values have `COLUMNS`, and what is needed to put a misfit into words."""
    people = replicated.people
    predictors = replicated.predictors
    # The stretches of a run may have the name of a column of the user's.
    alike = [x for x in people.by if x in predictors and _is_constant(predictors[x], people)]
    predictors = predictors.drop(columns=alike)
    conditions = conditions_of(predictors, most=48, most_numbers=12, parts=5)
    pair = people.codes * len(conditions) + conditions.codes
    finest, pairs = pd.factorize(pair[replicated.row], sort=True)
    margins = _margins(*np.divmod(pairs, len(conditions)))
    sample = 2 * finest + replicated.is_simulated

    sizes = [1 if isinstance(x, Share) else len(_PERCENTILES) for x in replicated.summaries]
    tail = _FALSE_ALARMS / (2 * len(margins) * sum(sizes))
    parts = []
    for summary in replicated.summaries:
        if isinstance(summary, Share):
            parts += _shares(summary, sample, margins, tail)
        else:
            parts += _percentiles(summary, sample, margins, tail)
    rows = pd.concat(parts).sort_values(["person", "condition"], kind="stable")
    rows["misfit"] = (rows["observed"] < rows["lower"]) | (rows["observed"] > rows["upper"])
    return Labelled.of(
        rows,
        keys=_labels(people, rows.pop("person").to_numpy()),
        conditions=_labels(conditions, rows.pop("condition").to_numpy()),
    )


def _is_constant(column: pd.Series, people: Groups) -> bool:
    return bool(column.groupby(people.codes).nunique().max() <= 1)


def _margins(
    person: Int[np.ndarray, " finest"], condition: Int[np.ndarray, " finest"]
) -> list[Margin]:
    """Of two that divide the trials alike, the one with more labels is kept."""
    everything = np.full(len(person), _ALL)
    width = condition.max() + 2
    margins: dict[bytes, Margin] = {}
    for people, conditions in product((person, everything), (condition, everything)):
        cell, _ = pd.factorize(people * width + conditions)
        first = np.unique(cell, return_index=True)[1]
        margins.setdefault(cell.tobytes(), Margin(people[first], conditions[first], cell))
    return list(margins.values())


def _shares(
    share: Share, sample: Int[np.ndarray, " each"], margins: list[Margin], tail: float
) -> Iterator[pd.DataFrame]:
    """`sample` is twice each outcome's finest cell, plus 1 if it is simulated."""
    samples = 2 * len(margins[0].cell)
    tallies = [np.bincount(sample, x, samples).reshape(-1, 2).T for x in (share.part, share.whole)]
    for margin in margins:
        sums = np.array([np.bincount(margin.cell, x) for x in np.vstack(tallies)]).astype(int)
        cells = np.flatnonzero(sums[2:].all(0))
        count, simulated_count, total, simulated_total = sums[:, cells]
        each_tail = tail / max(len(cells), 1)
        least = chance.least(simulated_count, simulated_total, total, each_tail) / total
        most = chance.most(simulated_count, simulated_total, total, each_tail) / total
        observed = count / total
        predicted = simulated_count / simulated_total
        yield pd.DataFrame(
            {
                "person": margin.person[cells],
                "condition": margin.condition[cells],
                "summary": f"share of {share.things}",
                "observed": observed,
                "predicted": predicted,
                "lower": np.minimum(least, predicted - _SLIGHT_SHARE).clip(0),
                "upper": np.maximum(most, predicted + _SLIGHT_SHARE).clip(max=1),
                "things": share.things,
                "percentile": np.nan,
                "is_time": False,
                "slight": _SLIGHT_SHARE,
            }
        )


class _Samples(NamedTuple):
    """One for each cell, as stretches of one array. Each is in ascending order."""

    values: Float[np.ndarray, " each"]
    starts: Int[np.ndarray, " cells"]
    sizes: Int[np.ndarray, " cells"]

    def ranked(self, rank: Int[np.ndarray, " cells"]) -> Float[np.ndarray, " cells"]:
        """The least has rank 1. Beyond either end, the value is infinite."""
        inside = self.values[self.starts + rank.clip(1, self.sizes) - 1]
        return np.select([rank < 1, rank > self.sizes], [-np.inf, np.inf], inside)

    def rank_of(self, percentile: float) -> Float[np.ndarray, " cells"]:
        return 1 + (self.sizes - 1) * percentile / 100

    def percentile(self, percentile: float) -> Float[np.ndarray, " cells"]:
        rank = self.rank_of(percentile)
        below = self.ranked(np.floor(rank).astype(int))
        above = self.ranked(np.ceil(rank).astype(int))
        return below + (above - below) * (rank % 1)


def _percentiles(
    summary: Percentiles, sample: Int[np.ndarray, " each"], margins: list[Margin], tail: float
) -> Iterator[pd.DataFrame]:
    known = np.flatnonzero(np.isfinite(summary.values))
    ascending = known[np.argsort(summary.values[known])]
    values = summary.values[ascending]
    finest, is_simulated = np.divmod(sample[ascending], 2)
    slight_seconds = _SLIGHT_SECONDS if summary.are_times else 0
    for margin in margins:
        of_margin = 2 * margin.cell[finest] + is_simulated
        # Sorting one number for each is several times quicker than a stable argsort.
        grouped = values[np.sort(of_margin << 32 | np.arange(len(values))) & (2**32 - 1)]
        sizes = np.bincount(of_margin, minlength=2 * len(margin.person)).reshape(-1, 2)
        starts = sizes.cumsum().reshape(-1, 2) - sizes
        cells = np.flatnonzero(sizes.min(1) >= _LEAST_FOR_PERCENTILES)
        observed = _Samples(grouped, starts[cells, 0], sizes[cells, 0])
        simulated = _Samples(grouped, starts[cells, 1], sizes[cells, 1])
        for percentile in _PERCENTILES:
            least, most = _by_chance(observed, simulated, percentile, tail / max(len(cells), 1))
            predicted = simulated.percentile(percentile)
            a_little_under = simulated.percentile(percentile - _SLIGHT_PERCENTILES)
            a_little_over = simulated.percentile(percentile + _SLIGHT_PERCENTILES)
            yield pd.DataFrame(
                {
                    "person": margin.person[cells],
                    "condition": margin.condition[cells],
                    "summary": f"{percentile}th percentile of {summary.things}",
                    "observed": observed.percentile(percentile),
                    "predicted": predicted,
                    "lower": np.min([least, a_little_under, predicted - slight_seconds], axis=0),
                    "upper": np.max([most, a_little_over, predicted + slight_seconds], axis=0),
                    "things": summary.things,
                    "percentile": percentile,
                    "is_time": summary.are_times,
                    "slight": np.maximum((a_little_over - a_little_under) / 2, slight_seconds),
                }
            )


def _by_chance(
    observed: _Samples, simulated: _Samples, percentile: float, tail: float
) -> tuple[Float[np.ndarray, " cells"], Float[np.ndarray, " cells"]]:
    """The limits of an observed percentile, which lies between the values at two ranks."""
    rank = observed.rank_of(percentile)
    below = np.floor(rank).astype(int)
    above = np.ceil(rank).astype(int)
    least_under = chance.least(below, observed.sizes, simulated.sizes, tail)
    most_under = chance.most(above - 1, observed.sizes, simulated.sizes, tail)
    return simulated.ranked(least_under), simulated.ranked(most_under + 1)


def _labels(groups: Groups, codes: Int[np.ndarray, " rows"]) -> pd.DataFrame:
    """Empty in the rows for them all, without making the label 1 into 1.0."""
    keys = groups.keys
    if (codes == _ALL).any():
        whole = keys.select_dtypes(["integer", "bool"])
        keys = keys.astype(whole.convert_dtypes().dtypes.to_dict())
    return keys.reindex(codes)
