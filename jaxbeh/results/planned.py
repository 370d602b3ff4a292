"""What many simulated experiments show: recovery, and power."""

import abc
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxbeh.columns import restored
from jaxbeh.data.groups import Groups, split
from jaxbeh.errors import count, listing
from jaxbeh.results.display import as_text
from jaxbeh.results.intervals import share_interval
from jaxbeh.results.labelled import Labelled
from jaxbeh.results.questions.contrasts import AVERAGE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ENOUGH_POWER = 0.8
_RESULT_COLUMNS = ["repeat", "true", "estimate", "lower", "upper", "converged"]


@dataclass(frozen=True, eq=False, repr=False)
class Repeated(abc.ABC):
    """The results of one experiment that was simulated and fitted many times."""

    model: Any
    method: str
    seed: int
    _rows: pd.DataFrame

    def repeats(self) -> pd.DataFrame:
        """What each simulated experiment gave."""
        return self._rows.copy()

    @abc.abstractmethod
    def summary(self) -> pd.DataFrame: ...

    @property
    @abc.abstractmethod
    def notes(self) -> tuple[str, ...]: ...

    @abc.abstractmethod
    def plot(self) -> "Figure": ...

    def __repr__(self) -> str:
        table = as_text(self.summary()).to_string(index=False)
        return "\n".join([table, "", *(f"- {note}" for note in self.notes)])


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Repeated):
    """The result of `jb.recover`."""

    _unestimated: tuple[str, ...]

    def summary(self) -> pd.DataFrame:
        """A row for each value that was given, over the fits that converged.

        `true` is its mean. `bias` and `rmse` are of estimate minus truth, and `median_bias` is
        not swayed by a few wild estimates. `coverage` is the share of 95% intervals that held the
        truth, with its own 95% limits. Where the truth varies, `correlation` is Pearson's.
        """
        parameters, conditions = self._labels()
        values = pd.DataFrame([_accuracy(rows) for rows in self._converged_by_cell()])
        if values["correlation"].isna().all():
            values = values.drop(columns="correlation")
        values.insert(0, "parameter", parameters)
        return Labelled.of(values, conditions=conditions).table()

    @property
    def notes(self) -> tuple[str, ...]:
        """Plain sentences on what failed."""
        converged = self._rows.groupby("repeat")["converged"].all()
        experiments = count(len(converged), "experiment")
        notes = [f"{experiments} were simulated and fitted by {self.method}."]
        if not converged.all():
            notes.append(f"{(~converged).sum():,} of the fits did not converge, and are left out.")
        if self._unestimated:
            notes.append(f"This method does not estimate {listing(self._unestimated)}.")
        return tuple(notes)

    def plot(self) -> "Figure":
        """Recovered against true values; or, where the truth is constant, a histogram about it."""
        from jaxbeh.results.planned_plots import plot_recovery  # Plotting is slow to import.

        return plot_recovery(*self._labels(), self._converged_by_cell())

    def _labels(self) -> tuple[pd.Series, pd.DataFrame]:
        """Each cell's parameter, and its conditions."""
        keys = self._cells().keys
        return keys["parameter"], restored(keys.drop(columns="parameter"), self.model.variables)

    def _cells(self) -> Groups:
        keys = self._rows.drop(columns=_RESULT_COLUMNS)
        codes = keys.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()
        return Groups(keys.drop_duplicates(ignore_index=True), codes)

    def _converged_by_cell(self) -> list[pd.DataFrame]:
        by_cell = (self._rows.iloc[members] for members in self._cells().members())
        return [rows[rows["converged"]] for rows in by_cell]


def _accuracy(rows: pd.DataFrame) -> dict[str, Any]:
    error = rows["estimate"] - rows["true"]
    bounded = rows.dropna(subset=["lower", "upper"])
    covered = bounded["true"].between(bounded["lower"], bounded["upper"])
    varies = min(rows["true"].nunique(), rows["estimate"].nunique()) > 2
    return {
        "true": rows["true"].mean(),
        "bias": error.mean(),
        "median_bias": error.median(),
        "rmse": np.sqrt((error**2).mean()),
        **_share("coverage", covered),
        "correlation": rows["true"].corr(rows["estimate"]) if varies else np.nan,
        "n": len(rows),
    }


def _share(name: str, successes: pd.Series) -> dict[str, float]:
    interval = share_interval(successes.astype(float).mean(), max(len(successes), 1))
    share, lower, upper = interval.tolist()
    return {name: share, f"{name}_lower": lower, f"{name}_upper": upper}


@dataclass(frozen=True, eq=False, repr=False)
class Power(Repeated):
    """The result of `jb.power`."""

    effect: Any
    null: float
    accumulator: Any = None

    def summary(self) -> pd.DataFrame:
        """For each number of `people` and `trials`: the `power`, its 95% limits, and `n` repeats.

        A fit that did not converge counts as finding nothing. `failed` counts those.
        """
        sizes = split(self._rows, ["people", "trials"])
        rows = []
        for members in sizes.members():
            repeats = self._rows.iloc[members]
            failed = int((~repeats["converged"]).sum())
            rows.append({**_share("power", repeats["found"]), "n": len(repeats), "failed": failed})
        return pd.concat([sizes.keys, pd.DataFrame(rows)], axis=1)

    @property
    def notes(self) -> tuple[str, ...]:
        """Plain sentences, with the smallest experiment that reached a power of 0.8."""
        table = self.summary()
        enough = table[table["power"] >= _ENOUGH_POWER]
        meaning = f"Power is the share of experiments that found {self.effect!r}, by {self.method}."
        if self.effect not in ("above_chance", "improved", "supported"):
            meaning += f" It is found when its 95% interval leaves out {self.null:g}."
        if self.accumulator == AVERAGE:
            meaning += " It is the average over the accumulators."
        elif self.accumulator is not None:
            meaning += f" It is that of the accumulator {self.accumulator}."
        if enough.empty:
            return meaning, f"No size that was tried reached {_ENOUGH_POWER}."
        best = enough.iloc[(enough["people"] * enough["trials"]).argmin()]
        fewest = f"The fewest trials that reached {_ENOUGH_POWER} were {best['trials']:,.0f}"
        if best["people"] > 1:
            fewest += f" from each of {best['people']:,.0f} people"
        return meaning, f"{fewest}."

    def plot(self) -> "Figure":
        """The power curves, with their 95% limits."""
        from jaxbeh.results.planned_plots import plot_power  # Plotting is slow to import.

        return plot_power(self.summary(), _ENOUGH_POWER)
