"""What every such fit offers, with or without group effects."""

import abc
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, UInt64

from jaxbeh.data.groups import Groups, split
from jaxbeh.errors import ModelError
from jaxbeh.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Values = Mapping[str, Float[np.ndarray, "trials #n"]]
ESTIMATES = "Estimates in natural units, with 95% intervals. An arrow marks one that goes on."


class TrialFit(Fit):
    @abc.abstractmethod
    def _values(
        self, rows: Int[np.ndarray, " trials"], repeats: int, generator: np.random.Generator
    ) -> Values:
        """The parameters of these trials, in each repeat in turn."""

    @property
    @abc.abstractmethod
    def _signatures(self) -> UInt64[np.ndarray, " trials"]:
        """Equal for trials with the same outcome."""

    def cells(self) -> pd.DataFrame:
        """Each parameter in each condition, in natural units, with its 95% interval.

        The columns are `parameter`, the predictors (empty where a parameter does not depend on
        one), `estimate`, `lower` and `upper`.
        """
        return self._tables["cells"].copy()

    def with_truth(self, true: Sequence[float]) -> Self:
        """A copy whose `cells`, plots and report show these values, one for each row of `cells`."""
        given = np.asarray(true, dtype=object)
        are_numbers = all(x is None or isinstance(x, numbers.Real) for x in given.ravel())
        if given.shape != (len(self._tables["cells"]),) or not are_numbers:
            raise ModelError("`true` must be a list with one number for each row of cells().")
        cells = self._labelled_cells
        cells = cells._replace(values=cells.values.assign(true=np.asarray(true, dtype=float)))
        return replace(self, _tables={**self._tables, "cells": cells.table()})

    def tables(self) -> dict[str, pd.DataFrame]:
        return {method.__name__: method() for method in (self.summary, self.cells, self.overview)}

    def _plot_estimates(self) -> "Figure":
        from jaxbeh.results.interval_plot import plot_intervals  # Plotting is slow to import.

        titles = {p.name: p.meaning for p in self.model.parameters if p.fixed is None}
        return plot_intervals(self._labelled_cells, titles)

    @cached_property
    def _groups(self) -> Groups:
        return split(self._tables["data"], self.by)

    @property
    def _usable(self) -> Bool[np.ndarray, " groups"]:
        """The groups that have draws, or a maximum."""
        if self._draws:
            return np.array([bool(draws.population) for draws in self._draws])
        return self._tables["overview"]["converged"].to_numpy()

    @property
    def _usable_rows(self) -> Int[np.ndarray, " trials"]:
        if not self._usable.any():
            raise ModelError("No group converged, so there is nothing to predict from.")
        return np.flatnonzero(self._usable[self._groups.codes])
