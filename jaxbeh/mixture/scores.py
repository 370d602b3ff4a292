"""Each person's scores from their classified trials, and the test of the previous trial."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy.special
from jaxtyping import Bool, Float, Int

from jaxbeh.columns import beside
from jaxbeh.data.groups import Groups, split

SUMS = ("sum_log_ratio", "sum_abs_log_ratio", "sum_abs_rapid", "sum_abs_slow")
_SHUFFLED_TRIALS = 2_000_000
_MOST_SHUFFLES = 400


def contributions(trials: pd.DataFrame) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each of `SUMS`: what each trial would add, and whether it does."""
    ratio = trials["log_ratio"].to_numpy()
    rapid = trials["rapid"].to_numpy(dtype=bool)
    kept = ~trials["is_contaminant"].to_numpy(dtype=bool)
    masks = kept, kept, kept & rapid, kept & ~rapid
    return dict(zip(SUMS, zip([ratio, *[np.abs(ratio)] * 3], masks, strict=True), strict=True))


def per_person(
    people: Groups, trials: pd.DataFrame, under: Float[np.ndarray, " trials"]
) -> pd.DataFrame:
    """A row for each of the `people`. `under` is 1 for a time under the cutoff."""

    def total(values: np.ndarray) -> Float[np.ndarray, " people"]:
        return np.bincount(people.codes, values, len(people))

    parts = contributions(trials)
    sums = {name: total(np.where(mask, x, 0)) for name, (x, mask) in parts.items()}
    with np.errstate(invalid="ignore"):  # Someone may have no trial of a class.
        means = {n.replace("sum", "mean"): x / total(parts[n][1]) for n, x in sums.items()}
    return pd.DataFrame({"n": people.sizes}).assign(
        n_contaminant=total(trials["is_contaminant"].to_numpy(float)).astype(int),
        rr_basic=total(under) / people.sizes,
        rr_model=total(trials["rapid"].to_numpy(float)) / people.sizes,
        **sums,
        **means,
    )


class Pairs:
    """Neighbouring trials, of which neither is a contaminant."""

    def __init__(
        self, people: Groups, trials: pd.DataFrame, before: Int[np.ndarray, " trials"]
    ) -> None:
        self._people = people
        self._rapid = trials["rapid"].to_numpy(dtype=bool)
        self._kept = ~trials["is_contaminant"].to_numpy(dtype=bool)
        self._second = np.flatnonzero((before >= 0) & self._kept & self._kept[before])
        self._first = before[self._second]
        self.counts = self._tally(self._rapid)

    def _tally(self, rapid: Bool[np.ndarray, " trials"]) -> Int[np.ndarray, "people 2 2"]:
        cell = 4 * self._people.codes[self._second] + 2 * rapid[self._first] + rapid[self._second]
        return np.bincount(cell, minlength=4 * len(self._people)).reshape(-1, 2, 2)

    @property
    def log_odds(self) -> Float[np.ndarray, " people"]:
        """NaN for someone whose paired trials are all of one class."""
        varied = (self.counts.sum(2) + self.counts.sum(1)).all(1)
        return np.where(varied, _log_odds(self.counts), np.nan)

    def shuffled(
        self, strata: Int[np.ndarray, " trials"], generator: np.random.Generator
    ) -> Float[np.ndarray, "shuffles people"]:
        """The same, with the classes of each of the `strata` in random orders."""
        rapid = self._rapid.copy()
        log_odds = []
        kept = np.flatnonzero(self._kept)
        kept = kept[np.argsort(strata[kept], kind="stable")]
        for _ in range(np.clip(_SHUFFLED_TRIALS // len(rapid), 4, _MOST_SHUFFLES)):
            order = np.argsort(strata[kept] + generator.random(len(kept)))
            rapid[kept] = self._rapid[kept[order]]
            log_odds.append(_log_odds(self._tally(rapid)))
        return np.array(log_odds)


def _log_odds(counts: Int[np.ndarray, "people 2 2"]) -> Float[np.ndarray, " people"]:
    return (np.log(counts + 0.5) * [[1, -1], [-1, 1]]).sum((1, 2))


def previous_trial(
    people: Groups,
    pairs: Pairs,
    strata: Int[np.ndarray, " trials"],
    apart: Sequence[str],
    generator: np.random.Generator,
) -> pd.DataFrame:
    """The mean log odds ratio, less its mean under shuffling, for each level of `apart`.

    The ratio is biased in a short series. Over hundreds of people, that would pass for an effect.
    So would a difference between blocks, unless `strata` keep each person's apart.
    """
    shuffled = pairs.shuffled(strata, generator)
    sets = split(people.keys, apart)
    rows = []
    excess = pairs.log_odds - shuffled.mean(0)
    for members in sets.members():
        used = members[np.isfinite(excess[members])]
        se = np.nan
        freedom = 1
        if len(used) > 1:
            se = excess[used].std(ddof=1) / np.sqrt(len(used))
            freedom = len(used) - 1
        elif len(used):
            se = shuffled[:, used].std(ddof=1)
            freedom = len(shuffled) - 1
        estimate = excess[used].mean() if len(used) else np.nan
        half = se * scipy.special.stdtrit(freedom, 0.975)
        with np.errstate(divide="ignore", invalid="ignore"):
            p = 2 * scipy.special.stdtr(freedom, -np.abs(np.divide(estimate, se)))
        rows.append(
            (len(used), pairs.counts[used].sum(), estimate, se, estimate - half, estimate + half, p)
        )
    columns = ["people", "pairs", "estimate", "se", "lower", "upper", "p_value"]
    return beside(sets.keys, pd.DataFrame(rows, columns=columns))
