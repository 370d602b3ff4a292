"""A fit with group effects."""

import abc
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.arguments import names
from jaxbeh.errors import ModelError, suggest
from jaxbeh.results import contrasts
from jaxbeh.results.criteria import Observations, evenly
from jaxbeh.results.studies import require_one_baseline, stacked
from jaxbeh.trialwise.fit import TrialFit, Values

if TYPE_CHECKING:
    from jaxbeh.trialwise.study import Fitted, Study


class GroupedFit(TrialFit):
    @abc.abstractmethod
    def _study(self, frame: pd.DataFrame) -> "Study": ...

    def subjects(self) -> pd.DataFrame:
        """Each person's `estimate`, `lower` and `upper` of each `parameter`, by condition."""
        predictors = self._tables["data"][list(self.model.predictors)]
        each = {i: x.subjects() for i, x in self._fitted.items()}
        return stacked(self._groups, each, predictors).in_order(predictors).table()

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {"subjects": self.subjects()}

    def _compared(self, quantity: str) -> contrasts.Compared:
        found, known = {}, []
        for i, fitted in self._fitted.items():
            known += [*fitted.study.blocks, *fitted.draws.population]
            if quantity in fitted.study.blocks:
                cells, values = fitted.jointly([quantity])
                found[i] = cells, values[quantity]
            elif quantity in fitted.draws.population:
                found[i] = (
                    pd.DataFrame(index=range(1)),
                    fitted.draws.population[quantity].reshape(1, -1),
                )
        if not found:
            raise ModelError(f"The fit has no {quantity!r}. {suggest(quantity, names(known))}")
        require_one_baseline([self._fitted[i].study for i in found], quantity)
        predictors = self._tables["data"][list(self.model.predictors)]
        return contrasts.from_draws(quantity, found, self._draws, predictors)

    def observations(self, *, by_trial: bool = False) -> Observations:
        total = self._tables["overview"]["log_likelihood"].sum(skipna=False)
        size = sum(fitted.study.coefficients.size for fitted in self._fitted.values())
        meaning = "a trial, given its group effects, so the criteria predict the same people"
        weights = np.ones(len(self._groups.codes))
        return Observations(
            "trial", meaning, self._signatures, weights, size, self._pieces(), total
        )

    def _pieces(self) -> Iterator[tuple[Int[np.ndarray, " some"], Float[np.ndarray, "some draws"]]]:
        members = self._groups.members()
        for i, fitted in self._fitted.items():
            for trials, sources in fitted.scores(evenly(len(fitted.theta), 3 * len(members[i]))):
                yield members[i][trials], np.logaddexp.reduce(sources)

    def _values(
        self, rows: Int[np.ndarray, " trials"], repeats: int, generator: np.random.Generator
    ) -> Values:
        members, parts = self._groups.members(), []
        places = np.argsort(np.concatenate([members[i] for i in self._fitted]))
        chosen = places[np.searchsorted(np.flatnonzero(self._usable[self._groups.codes]), rows)]
        for _ in range(repeats):
            draws = ((x, int(generator.integers(len(x.theta)))) for x in self._fitted.values())
            each = [
                x.study.natural(*x.at(draw if self.method == "nuts" else None)) for x, draw in draws
            ]
            parts.append(
                {
                    name: np.concatenate([x[name] for x in each]).reshape(len(places), -1)[chosen]
                    for name in each[0]
                }
            )
        return {name: np.concatenate([x[name] for x in parts]) for name in parts[0]}

    @cached_property
    def _fitted(self) -> "dict[int, Fitted]":
        from jaxbeh.trialwise.study import Fitted  # Here, since NumPyro is slow to import.

        data, members = self._tables["data"], self._groups.members()
        return {
            i: Fitted(self._study(data.iloc[members[i]]), draws)
            for i, draws in enumerate(self._draws)
            if draws.population
        }
