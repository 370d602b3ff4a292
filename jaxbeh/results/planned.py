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

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OWN = ["repeat", "true", "estimate", "lower", "upper", "converged"]


@dataclass(frozen=True, eq=False, repr=False)
class Repeated(abc.ABC):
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
        values = pd.DataFrame([_accuracy(own[own["converged"]]) for own in self._each()])
        if values["correlation"].isna().all():
            values = values.drop(columns="correlation")
        values.insert(0, "parameter", parameters)
        return Labelled.of(values, conditions=conditions).table()

    @property
    def notes(self) -> tuple[str, ...]:
        """Plain sentences on what failed."""
        converged = self._rows.groupby("repeat")["converged"].all()
        said = f"{count(len(converged), 'experiment')} were simulated and fitted by {self.method}."
        failed = f"{(~converged).sum():,} of the fits did not converge, and are left out."
        held = f"This method does not estimate {listing(self._unestimated)}."
        return said, *[failed] * (not converged.all()), *[held] * bool(self._unestimated)

    def plot(self) -> "Figure":
        """Recovered against true values; or, where the truth is constant, a histogram about it."""
        from jaxbeh.results.planned_plots import plot_recovery  # Plotting is slow to import.

        return plot_recovery(*self._labels(), [own[own["converged"]] for own in self._each()])

    def _labels(self) -> tuple[pd.Series, pd.DataFrame]:
        """Each cell's parameter, and its conditions."""
        keys = self._cells().keys
        return keys["parameter"], restored(keys.drop(columns="parameter"), self.model.variables)

    def _cells(self) -> Groups:
        keys = self._rows.drop(columns=_OWN)
        codes = keys.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()
        return Groups(keys.drop_duplicates(ignore_index=True), codes)

    def _each(self) -> list[pd.DataFrame]:
        return [self._rows.iloc[members] for members in self._cells().members()]


def _accuracy(rows: pd.DataFrame) -> dict[str, Any]:
    error, bounded = rows["estimate"] - rows["true"], rows.dropna(subset=["lower", "upper"])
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


def _share(name: str, each: pd.Series) -> dict[str, float]:
    found = share_interval(each.astype(float).mean(), max(len(each), 1))
    return dict(zip((name, f"{name}_lower", f"{name}_upper"), found.tolist(), strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class Power(Repeated):
    """The result of `jb.power`."""

    effect: Any
    null: float

    def summary(self) -> pd.DataFrame:
        """For each number of `people` and `trials`: the `power`, its 95% limits, and `n` repeats.

        A fit that did not converge counts as finding nothing. `failed` counts those.
        """
        sizes = split(self._rows, ["people", "trials"])
        each = (self._rows.iloc[members] for members in sizes.members())
        rows = [
            _share("power", x["found"]) | {"n": len(x), "failed": int((~x["converged"]).sum())}
            for x in each
        ]
        return pd.concat([sizes.keys, pd.DataFrame(rows)], axis=1)

    @property
    def notes(self) -> tuple[str, ...]:
        """Plain sentences, with the smallest experiment that reached a power of 0.8."""
        table = self.summary()
        enough = table[table["power"] >= 0.8]
        said = f"Power is the share of experiments that found {self.effect!r}, by {self.method}."
        if self.effect not in ("above_chance", "improved", "supported"):
            said += f" It is found when its 95% interval leaves out {self.null:g}."
        if enough.empty:
            return said, "No size that was tried reached 0.8."
        best = enough.iloc[(enough["people"] * enough["trials"]).argmin()]
        who = f" from each of {best['people']:,.0f} people" * bool(best["people"] > 1)
        return said, f"The fewest trials that reached 0.8 were {best['trials']:,.0f}{who}."

    def plot(self) -> "Figure":
        """The power curves, with their 95% limits."""
        from jaxbeh.results.planned_plots import plot_power  # Plotting is slow to import.

        return plot_power(self.summary())
