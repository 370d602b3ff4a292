"""A fitted mixture."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jaxbeh.arguments import names
from jaxbeh.columns import apart, beside
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.preparation import Prepared, observed_trials
from jaxbeh.core.request import Request
from jaxbeh.core.simulation import fitted_values
from jaxbeh.data.groups import Groups, split
from jaxbeh.errors import ModelError
from jaxbeh.mixture import classification, notes, order, scores, support, tables, write_up
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.model import POOLING
from jaxbeh.mixture.problem import MixtureProblem
from jaxbeh.mixture.resampling import Resampled
from jaxbeh.mixture.trials import MixtureTrials, since_display
from jaxbeh.responses.times import kinds, simulation, summaries
from jaxbeh.responses.times.predictions import Predictions
from jaxbeh.results import methods
from jaxbeh.results.check.summaries import Replicated
from jaxbeh.results.criteria import Observations
from jaxbeh.results.formula_fit import FormulaFit
from jaxbeh.results.labelled import Labelled
from jaxbeh.results.notes import on_contaminants
from jaxbeh.results.tables import GroupTables, stacked
from jaxbeh.results.view import View

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_CAPTIONS = {
    "fit": (
        "Response times, with each component and their sum. The solid vertical line is the fitted "
        "boundary with its 95% interval, and the dashed one the cutoff. Where the curves go on "
        "beyond the bars, the fit takes trials to be missing."
    ),
    "ratio": (
        "The log probability ratio against the time: above 0 favours a rapid response. It can turn "
        "back in a tail, but the classes (colours) do not."
    ),
    "sums": "Each person's running sums of the log ratio, in the order of their trials.",
    "scores": "Each person's share of rapid responses, by the model against by the cutoff.",
}


class MixtureFit(FormulaFit):
    """The result of fitting `jb.Mixture`."""

    _main_plot = "fit"
    _plots_on_request = kinds.OF_TIMES

    # Making it.

    @classmethod
    def of(cls, request: Request, prepared: Prepared, estimates: Sequence[Estimate]) -> Self:
        groups = split(prepared.trials.frame, prepared.by)
        unit = np.full(len(groups.codes), -1)
        components = []
        judged = []
        units_so_far = 0
        for estimate in estimates:
            if estimate.is_fitted:
                units = tables.units_of(estimate)
                estimate = _judged(estimate, units, request.method)
                components.append(units.components.ordered())
                unit[estimate.rows] = units_so_far + units.unit
                units_so_far += len(units.components.share)
            judged.append(estimate)
        stored = {
            **prepared.stored,
            "components": pd.DataFrame(Components.end_to_end(components).rows()),
            "scores": pd.DataFrame({"unit": unit, **prepared.stored["scores"]}),
        }
        return super().of(request, prepared._replace(stored=stored), judged)

    @classmethod
    def _tabulate_draws(
        cls, estimates: Sequence[Estimate], groups: Groups
    ) -> tuple[dict[str, pd.DataFrame], list[str]]:
        if any(isinstance(estimate, Resampled) for estimate in estimates):
            return tables.of_resamples(estimates, groups), []
        return super()._tabulate_draws(estimates, groups)

    @classmethod
    def _group_tables(cls, estimate: Estimate) -> GroupTables:
        return tables.of_group(estimate)

    def _completed(self, prepared: Prepared, estimates: Sequence[Estimate]) -> Self:
        trials = cast(MixtureTrials, prepared.trials)
        said = notes.on_trials(trials, self.method)
        has_one_boundary = self.model.components > 1 and len(self._components.share) == 1
        if has_one_boundary and len(estimates) == 1 and self.converged:
            said.append(notes.on_boundary(self._boundaries.values.iloc[0], self.model.cutoff))
        if self.model.contaminant != 0:
            p_contaminant = np.zeros(len(trials.frame))
            for estimate in estimates:
                if estimate.is_fitted:
                    p_contaminant[estimate.rows] = self._p_contaminant(estimate)
            said += on_contaminants(p_contaminant, self._groups, "mixture")
        return self._with(said)

    def _p_contaminant(self, estimate: Estimate) -> np.ndarray:
        problem = cast(MixtureProblem, estimate.problem)
        trials = problem.trials
        each = self._components.take(self._units[estimate.rows])
        contaminant = problem.sample.contaminant
        return classification.responsibilities(trials, each, trials.timing, contaminant)[-1]

    # Its verdicts.

    @property
    def notes(self) -> tuple[str, ...]:
        """Plain sentences, the first of them on whether the times support a mixture."""
        _, bics = apart(self._support, self.by)
        verdicts = support.sentences(bics, self._groups, self.model.components)
        if verdicts and self.model.tied:
            verdicts.append(
                "That test is of a mixture with nothing tied. To judge the ties, fit it without "
                "them too, and use jb.compare."
            )
        return *verdicts, *self._notes, *self._on_runs

    @cached_property
    def _on_runs(self) -> list[str]:
        """A maximum's intervals allow for runs, as do any that come from how people differ."""
        has_people = len(self._people) > self._usable.sum()
        if self.method in ("em", "mle") or has_people or self.model.components == 1:
            return []
        tests = self.previous_trial()
        if not ((tests["p_value"] < 0.01) & (tests["estimate"] > 0)).any():
            return []
        return [notes.RUNS]

    @property
    def supported(self) -> bool:
        """Whether the mixture beats one skewed distribution, in every group. See `support`."""
        return bool(self._support["supported"].all())

    def support(self) -> pd.DataFrame:
        """Per group: the mixture's `bic`, those of its rivals, and `supported`."""
        return self._support.copy()

    def _findings(self, effect: str) -> pd.DataFrame | None:
        if effect != "supported":
            return None
        return beside(self._keys, {"found": self._support["supported"]})

    # Its tables.

    def boundary(self) -> pd.DataFrame:
        """The time up to which responses are rapid, with its 95% interval and the `cutoff`."""
        cells = self._boundaries
        return cells._replace(values=cells.values.assign(cutoff=self.model.cutoff)).table()

    @property
    def _boundaries(self) -> Labelled:
        cells = self._labelled_cells
        return cells.rows(cells.values["parameter"].str.startswith("boundary").to_numpy())

    def trials(self) -> pd.DataFrame:
        """The fitted rows, each classified at the estimate. Groups with no fit are left out.

        `responsibility[k]` and `p_contaminant` sum to 1. `log_ratio` is the log odds of the first
        component against the others. `p_rapid`, `rapid` and `component` never turn back with time.
        """
        data = self._fitted.frame
        return beside(data[[*self.by, *data.columns.drop(list(self.by))]], self._classified)

    def subjects(self) -> pd.DataFrame:
        """Each person's `rr_basic`, `rr_model`, sums and means of the log ratio, and odds ratio.

        Where people have their own weights and means, those follow with their limits.
        """
        return beside(self._people.keys, self._scores())

    def _scores(self) -> pd.DataFrame:
        is_under = classification.is_under_cutoff(self._fitted)
        table = scores.per_person(self._people, self._classified, is_under)
        table = table.assign(previous_log_odds=self._pairs.log_odds)
        if self.model.components == 1:
            table[["rr_model", *scores.SUMS]] = np.nan
        if self.method in POOLING:
            return table
        of_people = {
            i: tables.of_people(estimate)
            for i, estimate in enumerate(self._estimates)
            if estimate.draws.effects and estimate.problem.structure.subject == self._person
        }
        if not of_people:
            return table
        keys, _, values = stacked(self._groups, of_people, self._fitted.frame)
        places = pd.MultiIndex.from_frame(keys[self._people.keys.columns])
        wanted = pd.MultiIndex.from_frame(self._people.keys)
        return beside(table, values.set_axis(places).reindex(wanted))

    def previous_trial(self) -> pd.DataFrame:
        """Whether a trial's class depends on the last one's: the log odds ratio, across people."""
        apart = [name for name in self.by if name not in self._person]
        columns = [*self._people.by, *self.model.trial[:-1]]
        strata = order.conditions(self.model, self._fitted.frame, columns).codes
        generator = self._generator(1, None)
        return scores.previous_trial(self._people, self._pairs, strata, apart, generator)

    def tables(self) -> dict[str, pd.DataFrame]:
        methods = (self.summary, self.cells, self.boundary, self.support, self.subjects)
        methods += (self.previous_trial, self.overview, self.trials)
        return {method.__name__: method() for method in methods}

    def highlights(self) -> dict[str, pd.DataFrame]:
        if self.model.predictors:
            shown = super().highlights()
        elif len(self._keys) > 4:
            shown = dict(list(super().highlights().items())[1:])
        else:
            shown = {"Parameters, with 95% intervals": self._tables["summary"]}
        if self.model.components == 1:
            return shown
        columns = ["n", "rr_basic", "rr_model", "mean_abs_log_ratio"]
        return shown | {
            "Shares of rapid responses": beside(self._people.keys, self._scores()[columns]),
            "Log odds ratio with the previous trial's class": self.previous_trial(),
        }

    @property
    def _comparable(self) -> Sequence[Estimate]:
        estimates = [
            x if x.converged or x.is_sampled else Estimate(x.problem) for x in self._estimates
        ]
        if not any(estimate.has_draws for estimate in estimates):
            raise ModelError("No group converged, so there is nothing to compare.")
        return estimates

    def observations(self, *, by_trial: bool = False) -> Observations:
        observations = super().observations(by_trial=by_trial)
        return observations._replace(meaning="a trial") if self.method in POOLING else observations

    def _replicated(
        self, groups: Bool[np.ndarray, " groups"], generator: np.random.Generator
    ) -> Replicated:
        trials = self._trials
        rows = summaries.rows_to_check(trials, self._usable_rows_of(groups), generator)
        won, rt = summaries.simulated(trials, self._estimates, rows, generator)
        if self.model.cycle:
            rt = since_display(rt, self.model.cycle)
        replicated = summaries.replicated(trials, rows, won, rt, generator)
        # A fit of everyone's times together makes no prediction for any one person.
        return replicated._replace(people=self._groups) if self.method in POOLING else replicated

    # Its words and pictures.

    def _on_likelihood(self) -> list[str]:
        return [write_up.on_likelihood(self.model)]

    def _describe(self) -> tuple[list[str], list[str]]:
        model = self.model
        has_people = bool(model.subject) and len(self._people) > self._usable.sum()
        of_model = write_up.on_model(model, self.method, self._trials.cuts, has_people=has_people)
        estimation = write_up.on_estimation(self.method, self._notes, has_people=has_people)
        of_classes = write_up.on_classes(model, self._support["supported"])
        return [*self._on_likelihood(), *of_model], [
            estimation,
            *methods.on_scatter(self._estimates),
            *of_classes,
        ]

    def _captions(self) -> dict[str, str]:
        captions = _CAPTIONS if self.model.components > 1 else {"fit": _CAPTIONS["fit"]}
        return captions | kinds.across_conditions(self._trials, self._predicted_people)

    @property
    def _predicted_people(self) -> tuple[str, ...]:
        """A fit of everyone's times together makes no prediction for any one person."""
        return self.by if self.method in POOLING else self._trials.people.by

    def _plot(self, view: View) -> "Figure":
        from jaxbeh.mixture import plots
        from jaxbeh.responses.times.plots import plot

        usable = self._usable_rows
        rows = np.arange(len(usable))
        if view.group is not None:
            rows = rows[self._groups.codes[usable] == self._group_number(view.group)]
        if view.kind in kinds.OF_TIMES:
            shown = self._predictions if view.group is None else self._predicted(usable[rows])
            return plot(shown, self._predicted_people, view)
        if view.kind == "sums":
            in_order = self._order.trials[np.isin(self._order.trials, rows)]
            parts = [(name, in_order[places]) for name, places in view.parts(usable[in_order])]
            person = self._people.codes
            return plots.plot_sums([(x, self._classified.iloc[i], person[i]) for x, i in parts])
        if view.kind == "scores":
            parts = [(x, self._scores_on(rows[places])) for x, places in view.parts(usable[rows])]
            return plots.plot_scores(parts, self.model.cutoff)
        split_by = view.split.iloc[usable[rows]]
        panels = plots.Panels(self._fitted.subset(rows), self._boundaries, split_by)
        if view.kind == "ratio":
            return plots.plot_ratio(panels, self._classified.iloc[rows])
        return plots.plot_fit(panels, self._components, self._units[usable][rows])

    def _scores_on(self, rows: Int[np.ndarray, " some"]) -> pd.DataFrame:
        people = split(self._fitted.frame.iloc[rows], self._people.by)
        is_under = classification.is_under_cutoff(self._fitted)[rows]
        return scores.per_person(people, self._classified.iloc[rows], is_under)

    def _predicted(self, rows: Int[np.ndarray, " trials"]) -> Predictions:
        generator = self._generator(1, None)

        def simulate(some: Int[np.ndarray, " some"], repeats: int) -> Any:
            values = fitted_values(self._estimates, some, repeats, generator)
            repeated = np.tile(some, repeats)
            won, rt = simulation.draw(self._trials, repeated, values, generator, insist=False)
            return won, since_display(rt, self.model.cycle) if self.model.cycle else rt

        return Predictions.of(self._trials, rows, simulate, generator)

    @cached_property
    def _predictions(self) -> Predictions:
        return self._predicted(self._usable_rows)

    # What is worked out from what is saved.

    def _tree(self) -> "xr.DataTree":
        return FormulaFit._tree(self._with(support=self._support))

    @cached_property
    def _support(self) -> pd.DataFrame:
        stored = self._tables.get("support")
        return support.table(self._trials, self._groups) if stored is None else stored

    @cached_property
    def _trials(self) -> MixtureTrials:
        model = self.model.pooled() if self.method in POOLING else self.model
        return cast(MixtureTrials, observed_trials(model, self._tables, self.by))

    @cached_property
    def _estimates(self) -> list[Estimate]:
        estimates = super()._estimates
        if self.method != "em":
            return estimates
        return [Resampled(x.problem, x.group, x.converged, x.draws) for x in estimates]

    @cached_property
    def _fitted(self) -> MixtureTrials:
        """Those of the groups that were fitted. Every array of trials below has only these."""
        return self._trials.subset(self._usable_rows)

    @property
    def _units(self) -> Int[np.ndarray, " rows"]:
        """The place in `_components` of each row of the data, or -1 if it was not fitted."""
        return self._tables["scores"]["unit"].to_numpy()

    @cached_property
    def _components(self) -> Components:
        return Components.from_rows(self._tables["components"], self.model.components)  # pyright: ignore

    @cached_property
    def _classified(self) -> pd.DataFrame:
        each = self._components.take(self._units[self._usable_rows])
        return classification.classify(self._fitted, each)

    @cached_property
    def _person(self) -> tuple[str, ...]:
        return order.person_columns(self.model, self.by, self._fitted.frame)

    @cached_property
    def _people(self) -> Groups:
        return split(self._fitted.frame, names([*self.by, *self._person]))

    @cached_property
    def _order(self) -> order.Order:
        return order.order_of(self.model, self._fitted.frame, self.by, self._fitted.places)

    @cached_property
    def _pairs(self) -> scores.Pairs:
        return scores.Pairs(self._people, self._classified, self._order.previous)


def _judged(estimate: Estimate, units: tables.Units, method: str) -> Estimate:
    """With its notes. Fixed values, or a formula's effects, can put components out of order."""
    problem = cast(MixtureProblem, estimate.problem)
    is_in_order = bool((np.diff(units.components.means.mean(1)) >= 0).all())
    said = list(estimate.notes) if is_in_order else [*estimate.notes, notes.OUT_OF_ORDER]
    said += notes.on_components(problem, units.components.ordered(), np.bincount(units.unit))
    said += notes.on_intervals(problem, method, has_profiles=estimate.limits is not None)
    return replace(estimate, converged=estimate.converged and is_in_order, notes=said)
