"""What every fit of a model with formulas offers, whatever its response and its method."""

import abc
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxbeh.arguments import checked
from jaxbeh.columns import beside
from jaxbeh.core.draws import Draws
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.notes import merged
from jaxbeh.core.preparation import Prepared, observed_trials
from jaxbeh.core.request import Request
from jaxbeh.core.simulation import fitted_values
from jaxbeh.core.trials import Trials
from jaxbeh.data.groups import Groups, split
from jaxbeh.data.reading import Source
from jaxbeh.design.values import with_repeats
from jaxbeh.errors import ModelError, listing
from jaxbeh.inference.engine import scored
from jaxbeh.inference.methods import POSTERIORS
from jaxbeh.results import methods, notes, tables
from jaxbeh.results.criteria import Observations, evenly
from jaxbeh.results.fit import Fit
from jaxbeh.results.labelled import Labelled
from jaxbeh.results.questions import answers, new_data
from jaxbeh.results.questions.contrasts import Columns
from jaxbeh.results.questions.grid import At
from jaxbeh.results.questions.measure import Measure
from jaxbeh.results.questions.of_draws import OfDraws
from jaxbeh.results.questions.of_maxima import OfMaxima
from jaxbeh.results.questions.usual import usual_contrasts

ESTIMATES = "Estimates in natural units, with 95% intervals. An arrow marks one that goes on."


class FormulaFit(Fit):
    @classmethod
    def of(cls, request: Request, prepared: Prepared, estimates: Sequence[Estimate]) -> Self:
        """From an estimate for each `by` group, of which at least one was fitted."""
        groups = split(prepared.trials.frame, prepared.by)
        has_draws = any(estimate.has_draws for estimate in estimates)
        tabulate = cls._tabulate_draws if has_draws else tables.of_maxima
        made, on_tables = tabulate(estimates, groups)
        made["overview"] = beside(groups.keys, cls._overview(estimates))
        said = [
            *prepared.notes,
            *merged(groups, [estimate.notes for estimate in estimates]),
            *on_tables,
            *notes.on_estimates(estimates, groups, request.method),
        ]
        draws = tuple(estimate.draws for estimate in estimates) if has_draws else ()
        fit = cls.made(request, prepared.trials.model, said, {**made, **prepared.stored}, draws)
        return fit._completed(prepared, estimates)

    @classmethod
    def _tabulate_draws(
        cls, estimates: Sequence[Estimate], groups: Groups
    ) -> tuple[dict[str, pd.DataFrame], list[str]]:
        fitted = {i: cls._group_tables(x) for i, x in enumerate(estimates) if x.has_draws}
        first = next(iter(fitted))
        parts = {}
        for i, estimate in enumerate(estimates):
            if i in fitted:
                parts[i] = fitted[i]
            elif estimate.problem is estimates[first].problem:
                parts[i] = tables.blanked(fitted[first])
        problems = dict.fromkeys(estimate.problem for estimate in estimates)
        predictors = pd.concat(x.trials.frame[list(x.model.predictors)] for x in problems)
        predictors = predictors.iloc[np.argsort(np.concatenate([x.rows for x in problems]))]
        summaries = {i: Labelled.of(part.summary) for i, part in parts.items()}
        cells = tables.stacked(groups, {i: part.cells for i, part in parts.items()}, predictors)
        made = {
            "summary": tables.stacked(groups, summaries, predictors).table(),
            "cells": cells.in_order(predictors).table(),
        }
        said = [parts[i].notes if i in parts else () for i in range(len(groups))]
        return made, merged(groups, said)

    @classmethod
    def _group_tables(cls, estimate: Estimate) -> tables.GroupTables:
        return tables.of_draws(estimate)

    @classmethod
    def _overview(cls, estimates: Sequence[Estimate]) -> dict[str, Any]:
        model = estimates[0].problem.model
        sizes = {"n": [len(estimate.rows) for estimate in estimates]}
        if model.groupings:
            sizes["people"] = [len(split(x.problem.trials.frame, model.people)) for x in estimates]
        return sizes | {
            "log_likelihood": [estimate.log_likelihood for estimate in estimates],
            "converged": [estimate.converged for estimate in estimates],
        }

    def _completed(self, prepared: Prepared, estimates: Sequence[Estimate]) -> Self:
        """With any tables and notes that are its response's or its model's alone."""
        return self

    def _with(self, notes: Sequence[str] = (), **tables: pd.DataFrame) -> Self:
        return replace(self, _notes=(*self._notes, *notes), _tables={**self._tables, **tables})

    @checked
    def cells(
        self, quantity: str | None = None, at: At | None = None, *, within: Columns = None
    ) -> pd.DataFrame:
        """Each parameter in each condition, in natural units, with its 95% interval.

        The columns are `parameter`, the predictors (empty where a parameter does not depend on
        one), `estimate`, `lower` and `upper`.

        Parameters
        ----------
        quantity
            One parameter, or arithmetic such as `"A + k"`.
        at
            Your own values of predictors: a dict, whose lists are crossed, or a table of rows. It
            may name people, and one whom the fit does not know is drawn from the population.
        within
            The column of people or items, for each one's own values in place of the median's.
        """
        if quantity is None and at is None and not within:
            return self._tables["cells"].copy()
        return answers.cells(self, quantity, at, within)

    def subjects(self) -> pd.DataFrame:
        """With group effects: each person's `estimate`, `lower` and `upper` of each `parameter`."""
        if not self.model.groupings:
            raise ModelError("This fit has no group effects. For each `by` group, use cells().")
        parts = {i: tables.subjects(x) for i, x in enumerate(self._estimates) if x.has_draws}
        rows = tables.stacked(self._groups, parts, self._predictors)
        return rows.in_order(self._predictors).table()

    def tables(self) -> dict[str, pd.DataFrame]:
        shown = {"summary": self.summary(), "cells": self.cells(), "overview": self.overview()}
        return shown | ({"subjects": self.subjects()} if self.model.groupings else {})

    def with_truth(self, true: Sequence[float]) -> Self:
        """A copy whose `cells`, plots and report show these values, one for each row of `cells`."""
        given = np.asarray(true, dtype=object)
        are_numbers = all(x is None or isinstance(x, numbers.Real) for x in given.ravel())
        if given.shape != (len(self._tables["cells"]),) or not are_numbers:
            raise ModelError("`true` must be a list with one number for each row of cells().")
        cells = self._labelled_cells
        cells = cells._replace(values=cells.values.assign(true=np.asarray(true, dtype=float)))
        return self._with(cells=cells.table())

    def _predict_fitted(self, repeats: int, generator: np.random.Generator) -> pd.DataFrame:
        return with_repeats(self._predict(self._usable_rows, repeats, generator), repeats)

    def _predict_new(
        self, design: Source | int, repeats: int, generator: np.random.Generator, *, is_anew: bool
    ) -> pd.DataFrame:
        return new_data.predicted(self, design, repeats, generator, are_all_new=is_anew)

    def log_likelihood(self, data: Source, **reading: Any) -> pd.DataFrame:
        if self.model.may_change and not self._draws:
            self._require_same_likelihood()
        return new_data.log_likelihoods(self, data, reading)

    def _predict(
        self, rows: Int[np.ndarray, " trials"], repeats: int, generator: np.random.Generator
    ) -> pd.DataFrame:
        values = fitted_values(self._estimates, rows, repeats, generator)
        return self._trials.draw(np.tile(rows, repeats), values, generator)

    def _measure(self, quantity: str) -> Measure:
        if self._draws:
            return OfDraws(quantity, self._comparable, self._trials.design, self.by, self.seed)
        if self.model.may_change:
            self._require_same_likelihood()
        cells = self._labelled_cells.values
        compress = self._call.get("options", {}).get("compress", True)
        return OfMaxima(quantity, self._estimates, self.by, cells, compress=compress)

    @property
    def _comparable(self) -> Sequence[Estimate]:
        """With no draws for any group whose draws mean nothing."""
        return self._estimates

    @cached_property
    def _reported_draws(self) -> Sequence[Draws]:  # pyright: ignore[reportIncompatibleMethodOverride]
        reported = []
        for estimate, draws in zip(self._estimates, self._draws, strict=False):
            population = dict(draws.population)
            for name in tables.widened_rows(estimate) if estimate.has_draws else ():
                population[name] = draws.widened(population[name].ravel())
            reported.append(Draws(population))
        return reported

    def _answers(self) -> list[tuple[str, Sequence[str], pd.DataFrame]]:
        usual = [(title, (), table) for title, table in usual_contrasts(self).items()]
        return super()._answers() + usual

    def _require_same_likelihood(self) -> None:
        stored = self._tables["overview"]["log_likelihood"].to_numpy()
        for group in np.flatnonzero(self._usable)[:1]:
            now = scored(self._estimates[group]).log_likelihood
            if not np.isclose(now, stored[group], rtol=1e-5, atol=0.01):
                raise ModelError(
                    f"The likelihood has changed since this fit: at the estimate it gives "
                    f"{now:.2f}, and gave {stored[group]:.2f}. Restore any variable that its "
                    "functions read, or fit again."
                )

    def observations(self, *, by_trial: bool = False) -> Observations:
        if self.model.dynamics and self.method in POSTERIORS:
            raise ModelError(
                "A run's trials depend on each other, so none can be left out alone. To compare "
                "such models, use jb.compare with evidence=True."
            )
        problems = dict.fromkeys(x.problem for x in self._estimates if x.is_fitted)
        parameters = sum(
            problem.coefficients.size * len(problem.groups) - problem.estimability.undetermined
            for problem in problems
        )
        meaning = "a trial"
        if self.model.groupings:
            meaning += ", given its group effects, so the criteria predict the same people"
        signatures = self._trials.signatures
        total = self._tables["overview"]["log_likelihood"].sum(skipna=False)
        weights = np.ones(len(signatures))
        unscored = int((~self._trials.is_scored).sum())
        pieces = self._pointwise()
        return Observations(
            "trial", meaning, signatures, weights, parameters, pieces, total, unscored=unscored
        )

    def _pointwise(
        self,
    ) -> Iterator[tuple[Int[np.ndarray, " some"], Float[np.ndarray, "some draws"]]]:
        for estimate in self._estimates:
            problem = estimate.problem
            chosen = evenly(len(estimate.theta), 3 * len(problem.rows))
            for trials, by_source in estimate.scores(chosen):
                yield problem.rows[trials], np.logaddexp.reduce(by_source)

    def _describe(self) -> tuple[list[str], list[str]]:
        model = self.model
        free = [parameter for parameter in model.parameters if parameter.fixed is None]
        scales = [methods.scale_of(x) for x in free if x.formula.variables or x.formula.groups]
        formulas = [parameter.formula for parameter in free]
        said = [
            *self._on_likelihood(),
            *methods.on_formulas(formulas, f"to {listing(scales, quoted=False)}"),
            *methods.on_people(model.subject, model.personal, model.correlate),
            *methods.on_fixed(model.fixed, list(model.response.parameters)),
            *methods.on_limits(x for x in free if x.name in model.links),
            *methods.on_ties(model),
            *self._on_observation(),
        ]
        return said, [methods.ESTIMATION[self.method], *methods.on_scatter(self._estimates)]

    @abc.abstractmethod
    def _on_likelihood(self) -> list[str]:
        """The first sentences of the methods paragraph."""

    def _on_observation(self) -> list[str]:
        return []

    @cached_property
    def _trials(self) -> Trials:
        return observed_trials(self.model, self._tables, self.by)

    @cached_property
    def _groups(self) -> Groups:
        return split(self._tables["data"], self.by)

    @property
    def _predictors(self) -> pd.DataFrame:
        return self._tables["data"][list(self.model.predictors)]

    @cached_property
    def _estimates(self) -> list[Estimate]:
        """Rebuilt from what is saved, so that a new fit and a loaded one behave alike."""
        converged = self._tables["overview"]["converged"].tolist()
        estimates: list[Estimate] = []
        for problem in self.model.problem_type().for_groups(self._trials, self._groups):
            peaks = None if self._draws else problem.coefficients.untabulate(self._tables["peaks"])
            for group in range(len(problem.groups)):
                i = len(estimates)
                saved = {"draws": self._draws[i]} if peaks is None else {"peaks": peaks[i]}
                estimates.append(Estimate(problem, group, converged[i], **saved))  # pyright: ignore
        return estimates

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

    def _usable_rows_of(self, groups: Bool[np.ndarray, " groups"]) -> Int[np.ndarray, " trials"]:
        rows = self._usable_rows
        return rows[groups[self._groups.codes[rows]]]
