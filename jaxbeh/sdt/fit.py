"""A fitted signal detection model."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd
import scipy.special
from jaxtyping import Bool

from jaxbeh.arguments import names
from jaxbeh.columns import apart, beside
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.notes import merged
from jaxbeh.core.preparation import Prepared
from jaxbeh.core.simulation import fitted_values
from jaxbeh.data.groups import Groups, group_labels, split
from jaxbeh.errors import ModelError
from jaxbeh.results.check.summaries import Replicated, Rows
from jaxbeh.results.criteria import Observations
from jaxbeh.results.formula_fit import ESTIMATES, FormulaFit
from jaxbeh.results.psychometric import MARKS_AND_BANDS, usual_number
from jaxbeh.results.tables import GroupTables, stacked
from jaxbeh.results.view import View
from jaxbeh.sdt import notes, scoring, summaries, tables
from jaxbeh.sdt.model import IF_CORRELATED
from jaxbeh.sdt.observers import ObserverProblem
from jaxbeh.sdt.problem import problem_of
from jaxbeh.sdt.trials import AnswerTrials
from jaxbeh.sdt.write_up import describe

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_OF_POPULATION = {
    "roc": (
        "The ROC of the median person with its 95% band, and people's observed rates. A mark's "
        "area grows with the number of people who share it."
    ),
    "zroc": (
        "The ROC in z units, where its slope is 1 / sigma_s. Each line joins a person's observed "
        "rates (open, with half a count added) to the model's shrunken estimate (filled)."
    ),
    "people": "Each person's criterion against their sensitivity, with 95% intervals.",
    "check": (
        "Predictive check: people's observed rates in order (lines), against the 95% range in "
        "studies of new people simulated from the fit (bands). Lines should stay mostly inside."
    ),
}
_OF_OBSERVERS = {
    "roc": "The ROC with its 95% band, and the observed rates.",
    "zroc": (
        "The ROC in z units, where its slope is 1 / sigma_s, and the observed rates with half a "
        "count added."
    ),
    "estimates": ESTIMATES,
}
_RATES = scipy.special.ndtr(np.linspace(-3.5, 3.5, 71))


class SDTFit(FormulaFit):
    """The result of fitting `jb.SDT`.

    Its `cells` have `d`, `c`, `sigma_s`, `d_a`, `auc` and `log_beta`, of the median person or of
    each single observer.
    """

    _main_plot = "roc"
    _plots_on_request = ("psychometric",)

    @classmethod
    def _group_tables(cls, estimate: Estimate) -> GroupTables:
        return tables.of_group(estimate)

    @classmethod
    def _overview(cls, estimates: Sequence[Estimate]) -> dict[str, Any]:
        trials = [int(problem_of(x).counts[x.group].sum()) for x in estimates]
        return super()._overview(estimates) | {"n": trials}

    def _completed(self, prepared: Prepared, estimates: Sequence[Estimate]) -> Self:
        has_priors = self.method in ("nuts", "laplace")
        shares = [notes.prior_share(x) if has_priors else np.nan for x in estimates]
        made = {}
        if np.isfinite(shares).any():
            keys, overview = apart(self._tables["overview"], self.by)
            made["overview"] = beside(keys, overview.assign(sigma_s_prior_share=shares))
        if self.model.subject:
            people = {i: tables.subjects(x) for i, x in enumerate(estimates) if x.has_draws}
            made["subjects"] = stacked(self._groups, people, self._predictors).table()
        return self._with(self._on_groups(estimates, shares), **made)

    def _on_groups(self, estimates: Sequence[Estimate], shares: Sequence[float]) -> list[str]:
        keys, summary = apart(self._tables["summary"], self.by)
        cells = self._labelled_cells
        summary_rows = Groups(self._keys, self._group_numbers(keys)).members()
        cell_rows = Groups(self._keys, self._group_numbers(cells.keys)).members()
        alone = len(estimates) == 1
        said: list[list[str]] = [[] for _ in estimates]
        for i, estimate in enumerate(estimates):
            if estimate.has_draws:
                of_group = summary.iloc[summary_rows[i]], cells.values.iloc[cell_rows[i]]
                said[i] += notes.on_findings(estimate, *of_group, shares[i], alone=alone)
                said[i] += notes.on_model(estimate, self.method, alone=alone)
        return merged(self._groups, said)

    def subjects(self) -> pd.DataFrame:
        """Each person's `d`, `c`, `d_a`, `auc` and `log_beta`, each with `_lower` and `_upper`.

        There is a row for each of a person's conditions. Single observers are in `cells`.
        """
        return self._tables["subjects"].copy() if self.model.subject else super().subjects()

    def roc(self, false_alarm_rates: Sequence[float] | None = None) -> pd.DataFrame:
        """The median person's `hit_rate` at each `false_alarm_rate`, with `lower` and `upper`."""
        rates = _RATES if false_alarm_rates is None else np.ravel(false_alarm_rates)
        rates = pd.to_numeric(pd.Series(rates), errors="coerce").to_numpy(dtype=float)
        if not ((rates >= 0) & (rates <= 1)).all():
            raise ModelError("False-alarm rates must be numbers from 0 to 1.")
        curves = {i: tables.roc(x, rates) for i, x in self._require_finite().items()}
        data = self._tables["data"]
        return stacked(self._groups, curves, data).in_order(data).table()

    def tables(self) -> dict[str, pd.DataFrame]:
        shown = super().tables()
        overview = shown.pop("overview")
        return shown | ({"roc": self.roc()} if self._finite else {}) | {"overview": overview}

    @cached_property
    def _finite(self) -> dict[int, Estimate]:
        """The groups that were fitted, less any observer with no finite maximum."""
        fitted = {i: x for i, x in enumerate(self._estimates) if x.has_draws}
        if self.model.subject or self.method != "mle":
            return fitted
        keys, _, cells = self._labelled_cells
        infinite = set(self._group_numbers(keys)[tables.is_infinite(cells)])
        return {i: x for i, x in fitted.items() if x.converged and i not in infinite}

    def _require_finite(self) -> dict[int, Estimate]:
        if not self._finite:
            raise ModelError("No observer has a finite maximum. Use method='nuts'.")
        return self._finite

    @property
    def _comparable(self) -> Sequence[Estimate]:
        finite = self._require_finite()
        return [finite.get(i, Estimate(x.problem, x.group)) for i, x in enumerate(self._estimates)]

    def _predict_fitted(self, repeats: int, generator: np.random.Generator) -> pd.DataFrame:
        table = super()._predict_fitted(repeats, generator)
        return table.reset_index(drop=True) if self.model.count else table

    def _replicated(
        self, groups: Bool[np.ndarray, " groups"], generator: np.random.Generator
    ) -> Replicated:
        rows = Rows.chosen(self._usable_rows_of(groups), generator)
        values = fitted_values(self._estimates, rows.simulated, rows.repeats, generator)
        return summaries.replicated(cast(AnswerTrials, self._trials), rows, values, generator)

    def observations(self, *, by_trial: bool = False) -> Observations:
        total = self._tables["overview"]["log_likelihood"].sum(skipna=False)
        fitted = [estimate for estimate in self._estimates if estimate.has_draws]
        problem = fitted[0].problem
        if isinstance(problem, ObserverProblem):
            return scoring.of_observers(fitted, problem, total)
        return scoring.of_populations(fitted, total, by_trial=by_trial)

    def _describe(self) -> tuple[list[str], list[str]]:
        rows = set(self._tables["summary"]["parameter"])
        said, estimation = describe(self.model, self.method, if_correlated=IF_CORRELATED in rows)
        if notes.WIDENED in self._notes:
            estimation.append("Intervals were widened for the number of people, as in a t test.")
        return said, estimation

    def _on_likelihood(self) -> list[str]:
        return self._describe()[0][:1]

    def _captions(self) -> dict[str, str]:
        if not self._finite:
            return {}
        captions = dict(_OF_POPULATION if self.model.subject else _OF_OBSERVERS)
        if number := usual_number(self._predictors):
            captions["psychometric"] = (
                f"The rates of hits and false alarms against {number}. {MARKS_AND_BANDS}"
            )
        return captions

    def _plot(self, view: View) -> "Figure":
        from jaxbeh.sdt import plots, psychometric

        group = view.group
        chosen = list(self._finite) if group is None else [self._group_number(group)]
        if chosen[0] not in self._finite:
            raise ModelError(f"{group!r} has no finite maximum to plot. Use method='nuts'.")
        generator = np.random.default_rng(self.seed)
        if view.kind == "psychometric":
            rows = np.flatnonzero(np.isin(self._groups.codes, chosen))
            trials = cast(AnswerTrials, self._trials)
            return psychometric.plot_rates(trials, self._estimates, rows, view, generator)
        if view.kind == "people":
            data = self._tables["data"]
            person = split(data, names([*self.by, *self.model.subject])).codes
            traits = [x for x in view.columns if view.split[x].groupby(person).nunique().max() == 1]
            view.require_estimates_for([*traits, *self.model.predictors])
        labels = group_labels(self._keys) or [""]
        return plots.plot({labels[i]: self._finite[i] for i in chosen}, view, generator)

    def to_datatree(
        self, *, log_likelihood: bool = False, predictive: bool = False
    ) -> "xr.DataTree":
        """The whole fit in ArviZ's layout. The arguments are those of `Fit.to_datatree`.

        `d|subject` and the like are departures from the population, on the link scale. Where `d`
        or `c` has no predictors, a variable of that name holds each person's own value.
        """
        tree = super().to_datatree(log_likelihood=log_likelihood, predictive=predictive)
        if not self.model.subject:
            return tree
        node: Any = tree["posterior" if self.method == "nuts" else "replicates"]
        fitted = list(self._finite.values())
        sizes = [len(x.problem.structure.factors[0].levels) for x in fitted]
        for parameter in self.model.parameters[:2]:
            formula = parameter.formula
            if formula.common_to or any(part.variables for part in formula.parts):
                continue
            effects = node[f"{parameter.name}|subject"]
            means = parameter.link.forward(
                np.hstack([x.cells(parameter.name)[1].T for x in fitted])
            )
            linear = effects.to_numpy() + means.repeat(sizes, 1).reshape(effects.shape)
            natural = parameter.link.inverse(linear).astype(effects.dtype)
            node[parameter.name] = effects.copy(data=natural).drop_attrs()
        return tree
