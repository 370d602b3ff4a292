"""A fitted learning model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxbeh.arguments import checked, names
from jaxbeh.columns import apart, beside, make_room
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.notes import merged
from jaxbeh.core.preparation import Prepared
from jaxbeh.core.request import Request
from jaxbeh.core.trials import signatures_of
from jaxbeh.data.groups import Groups, group_labels, split
from jaxbeh.data.numbers import numbers as numbers_in
from jaxbeh.data.table import Table
from jaxbeh.design.declaration import probability
from jaxbeh.design.values import with_repeats
from jaxbeh.errors import ModelError, require_whole, suggest
from jaxbeh.inference.progress import progress
from jaxbeh.learning import (
    engines,
    groups,
    integrated,
    notes,
    smoothed,
    summaries,
    tables,
    write_up,
)
from jaxbeh.learning.bands import Observed, by_run
from jaxbeh.learning.estimate import LearnerEstimate
from jaxbeh.learning.events import (
    CURVES,
    EVENTS,
    first_staying,
    in_words,
    learning_trials,
    with_found,
)
from jaxbeh.learning.learners import Learner, Steps, learners_of
from jaxbeh.learning.likelihood import Parameters, Run
from jaxbeh.learning.model import Learning
from jaxbeh.learning.prediction import about_curves
from jaxbeh.learning.trials import LearningTrials
from jaxbeh.numerics import precision
from jaxbeh.numerics.trees import take
from jaxbeh.results.check.summaries import Replicated, Rows
from jaxbeh.results.criteria import Observations
from jaxbeh.results.fit import Fit
from jaxbeh.results.questions.contrasts import Columns
from jaxbeh.results.questions.grid import At
from jaxbeh.results.view import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jaxbeh.learning.plots import PlottedRun

_MOST_PAIRED_TRIALS = 2000
_MOST_PAIRS = 10_000_000
_PLOTTED_TRIALS = 50  # In the plot of pairs.
_CAPTIONS = {
    "groups": (
        "Each group's mean curve and their difference, with 95% intervals on each trial and the "
        "observed means as dots; and the share above chance by each trial, with those who never "
        "were censored."
    ),
    "overview": (
        "Every learner's curve, and each phase's group curve with its 95% band and the observed "
        "means as dots; and each learner's probability of being above chance (without answers: "
        "improved), sorted by learning trial, which the dots mark."
    ),
    "curves": (
        "Medians and 95% bands with the responses, for up to 6 learners. A long run has the means "
        "of neighbouring responses, and every other session is shaded. "
        "Vertical lines mark the trials from which each probability stays over the certainty."
    ),
    "pairwise": (
        "The probability that the first learner's state is higher on one trial than on an earlier "
        "one. Outlines mark 0.05 and 0.95."
    ),
}


class LearningFit(Fit):
    """The result of fitting `jb.Learning`."""

    @classmethod
    def of(cls, request: Request, prepared: Prepared, estimates: Sequence[Estimate]) -> Self:
        """From an estimate for each learner, of which at least one was fitted."""
        trials = cast(LearningTrials, prepared.trials)
        model = cast(Learning, trials.model)
        by_groups = estimates[0].problem.groups
        fitted: list[LearnerEstimate] = engines.with_curves(estimates)
        summary, on_intervals = tables.summary(fitted, by_groups)
        saved = {
            "summary": summary,
            "curves": tables.curves(fitted, trials.learners, trials.steps),
            "overview": tables.overview(fitted, trials.learners, by_groups),
            "data": trials.frame,
        }
        on_learners = [
            notes.on_learner(model, learner, estimate)
            for learner, estimate in zip(trials.learners, fitted, strict=True)
        ]
        said = [
            *prepared.notes,
            *merged(by_groups, on_learners),
            *on_intervals,
            *notes.on_method(model, request.method),
        ]
        has_draws = any(estimate.has_draws for estimate in fitted)
        draws = tuple(estimate.draws for estimate in fitted) if has_draws else ()
        return cls.made(request, model.declaration, said, saved, draws)

    def curves(self) -> pd.DataFrame:
        """A row per trial, gaps included.

        `accuracy`, `rt` and `state` are medians, each with `_lower` and `_upper` (95%). Then come
        `p_above_chance` and `p_improved`, the paper's modes under `"em"` and `"mle"`, and the data.
        """
        return self._tables["curves"].copy()

    def learning_trials(self, certainty: float | None = None) -> pd.DataFrame:
        """The trials from which each learner is `above_chance` and `improved`; missing if never.

        They are the user's trial labels, or else counted from 1.
        """
        level = self.model.certainty if certainty is None else probability("certainty", certainty)
        trials = learning_trials(self._tables["curves"], self._trial_labels, self._members, level)
        return beside(self._keys, trials)

    def _findings(self, effect: str) -> pd.DataFrame | None:
        return with_found(self.learning_trials(), effect) if effect in EVENTS else None

    def pairwise(self, group: Any = None, every: int = 1) -> pd.DataFrame:
        """The `probability` that the state is higher on a `later` trial than on an `earlier` one.

        `group` is one learner's label, and `every` thins the trials. It is computed on request.
        """
        require_whole("every", every, least=1)
        chosen = {i: np.arange(0, self._learners[i].length, every) for i in self._numbers(group)}
        sizes = np.array([len(steps) for steps in chosen.values()])
        pairs = (sizes**2).sum() // 2
        if pairs > _MOST_PAIRS or sizes.max() > _MOST_PAIRED_TRIALS:
            raise ModelError(
                f"That is {pairs:,} pairs. The limits are {_MOST_PAIRED_TRIALS:,} trials of one "
                "learner and 10 million pairs. Choose a `group`, or thin with `every`."
            )
        parts = []
        with progress("Comparing trials") as advance:
            for i, steps in chosen.items():
                earlier, later = np.triu_indices(len(steps), 1)
                labels = self._trial_labels.array.take(self._members[i][steps])
                rows = pd.DataFrame({"earlier": labels.take(earlier), "later": labels.take(later)})
                rows["probability"] = self._p_higher(i, steps)[earlier, later]
                parts.append(make_room(self._keys.iloc[[i]], rows).merge(rows, how="cross"))
                advance(1 / len(chosen))
        return pd.concat(parts, ignore_index=True)

    def highlights(self) -> dict[str, pd.DataFrame]:
        shown = {}
        summary = self._tables["summary"]
        if len(self._keys) == 1 and len(summary):
            shown["Parameters, with 95% intervals"] = summary
        trials = in_words(self.learning_trials())
        if not self.model.correct:
            trials = trials.drop(columns="above_chance")
        return shown | {"Learning trials": trials}

    def tables(self) -> dict[str, pd.DataFrame]:
        methods = (self.summary, self.learning_trials, self.curves, self.overview)
        shown = {method.__name__: method() for method in methods}
        if "groups" in self._tables:
            shown["groups"] = self._tables["groups"].copy()
        return shown

    def with_groups(self, between: str | None = None, **options: Any) -> Self:
        """A copy whose tables, plots and report have this `contrast`, by default of accuracy."""
        quantity = "accuracy" if self.model.correct else "rt"
        options = {"between": between, "quantity": quantity, **options}
        given = {name: value for name, value in options.items() if value is not None}
        return replace(
            self,
            _tables={**self._tables, "groups": self.contrast(**options)},
            _call={**self._call, "groups": given},
        )

    def code(self) -> str:
        if "groups" not in self._call:
            return super().code()
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._call["groups"].items())
        return f"{super().code()}\nfit = fit.with_groups({arguments})"

    @checked
    def contrast(
        self,
        quantity: str,
        between: Columns = None,
        within: Columns = None,
        *,
        average: bool = False,
        at: At | None = None,
        learner: str | Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """Each group's mean curve, and each pair's difference, with the learner as the unit.

        Parameters
        ----------
        quantity
            `"accuracy"`, `"rt"` (a geometric mean) or `"state"`, which are fitted to the group's
            responses; or the mean of `"p_above_chance"` or `"p_improved"`. A row of the
            summary is compared as in any `Fit`.
        between, within
            Columns that are constant within each `by` group: the one to compare, and any to keep
            apart. A phase is kept apart without being named, as is another `by` column whose
            values learners share. Without `between`, everyone is one group.
        average
            Average each learner's runs, and keep apart only what `within` names.
        learner
            The column or columns that name a learner who has several runs, if their names do not
            show it. Learners who are in both levels are compared with themselves.

        Returns
        -------
        A row for each `contrast` (a level, or a difference) and `trial` (counted from 1), with `n`
        learners, `estimate`, `lower` and `upper`; `above_chance`, the share who are so by that
        trial, with its limits; and the `observed` mean accuracy or time. Those who never are above
        chance count as censored at their last trial.
        """
        if quantity in set(self._tables["summary"]["parameter"]):
            return super().contrast(quantity, between, within, average=average, at=at)
        if at is not None or len(names(between)) > 1:
            raise ModelError(
                "Curves are compared `between` the levels of one column, with no `at`."
            )
        quantity = f"p_{quantity}" if quantity in EVENTS else quantity
        curves = self._tables["curves"]
        medians = (name for name in CURVES if not name.endswith(("_lower", "_upper")))
        known = [name for name in medians if curves[name].notna().any()]
        if quantity not in known:
            raise ModelError(f"The fit has no curve {quantity!r}. {suggest(quantity, known)}")
        traits = self._traits()
        asked = groups.comparison(traits, between, within, learner)
        values = by_run(curves[quantity].to_numpy(), self._members)
        runs = groups.FittedRuns(
            values, self._groups.sizes, self._events("above_chance"), np.arange(len(values))
        )
        is_usable = self._tables["overview"]["converged"].to_numpy()
        from_responses = False
        if quantity in ("accuracy", "rt") or (quantity == "state" and self.model.correct):
            observed = Observed.of(self._steps.values, self._members, quantity)
            runs = runs._replace(observed=observed)
            from_responses = self.model.group_curves == "responses"
            if from_responses:  # Then it does not matter how a learner's own fit went.
                is_usable = np.isfinite(observed.values).sum(1) > 0
        rows = groups.contrast(
            take(runs, is_usable),
            traits.loc[is_usable],
            self.by,
            quantity,
            asked,
            average=average,
            from_responses=from_responses,
        )
        if not self.model.correct:
            rows = rows._replace(values=rows.values.drop(columns=groups.SHARES))
        return rows.table()

    def _predict_fitted(self, repeats: int, generator: np.random.Generator) -> pd.DataFrame:
        """New answers and times for each trial, drawn about the fitted curves.

        Each trial's state is drawn apart, from two half-normals that match its median and band.
        """
        rows = np.tile(np.flatnonzero(self._tables["curves"]["state"].notna()), repeats)
        return with_repeats(self._predict(rows, generator), repeats)

    def _predict(
        self, rows: Int[np.ndarray, " steps"], generator: np.random.Generator
    ) -> pd.DataFrame:
        sd_of_log_rt = np.sqrt([self._parameters(i).r for i in range(len(self._keys))])
        steps = Steps(*(part.iloc[rows] for part in self._steps))
        return about_curves(self.model, steps, sd_of_log_rt[self._groups.codes[rows]], generator)

    def _replicated(
        self, groups: Bool[np.ndarray, " groups"], generator: np.random.Generator
    ) -> Replicated:
        curves = self._steps.values
        is_checked = groups[self._groups.codes] & curves["state"].notna().to_numpy()
        rows = Rows.chosen(np.flatnonzero(is_checked), generator)
        simulated = self._predict(rows.repeated, generator)
        return summaries.replicated(self.model, curves, self._groups, rows, simulated)

    def observations(self, *, by_trial: bool = False) -> Observations:
        if self._as_fitted.is_bayesian:
            raise ModelError(
                "Learning fits are compared by AIC and BIC, so fit them by 'em' or 'mle'."
            )
        steps = Run(*np.hstack([np.array(learner.run) for learner in self._learners]).round(9))
        is_seen = (steps.total > 0) | (steps.timed > 0)
        outcomes = ("correct", "total", "y", "timed")
        signatures = signatures_of({name: getattr(steps, name)[is_seen] for name in outcomes})
        weights = np.ones(len(signatures))
        parameters = int(self._tables["summary"]["estimate"].notna().sum())
        total = self._tables["overview"]["log_likelihood"].sum(skipna=False)
        return Observations("trial", "a trial", signatures, weights, parameters, (), total)

    def _describe(self) -> tuple[list[str], list[str]]:
        compares_groups = "groups" in self._tables
        return (
            write_up.on_model(self.model, self.method),
            write_up.on_estimation(self.model, self.method, compares_groups=compares_groups),
        )

    _main_plot = "curves"
    _plots_on_request = ("overview",)  # One learner has it too, though the report leaves it out.

    def _captions(self) -> dict[str, str]:
        captions = dict(_CAPTIONS)
        if len(self._keys) == 1:
            del captions["overview"]
        if "groups" not in self._tables:
            del captions["groups"]
        return captions

    def _plot(self, view: View) -> "Figure":
        from jaxbeh.learning import plots

        data = self._tables["data"]
        if view.kind == "groups":
            return plots.plot_groups(self._groups_within(view), list(data.columns))
        numbers = self._numbers(view.group)
        if view.kind == "overview":
            traits = self._traits().iloc[numbers]
            return plots.plot_overview(self.model, self._plotted(numbers), traits, self.by, view)
        if view.kind == "curves":
            return plots.plot_curves(self.model, self._plotted(numbers), data, view)
        view.refuse_split("one learner's states", "Choose the learner with `group`.")
        (run,) = self._plotted(numbers[:1])
        steps = np.unique(np.linspace(0, len(run.curves) - 1, _PLOTTED_TRIALS).round().astype(int))
        return plots.plot_pairwise(self.model, run, steps, self._p_higher(numbers[0], steps))

    def _groups_within(self, view: View) -> pd.DataFrame:
        """The stored contrast, made again within the parts of any split."""
        if not view.columns:
            return self._tables["groups"]
        view.without(self._traits()).refuse_split(
            "means of whole runs", "Name a column that is constant in each run."
        )
        options = dict(self._call["groups"])
        wanted = [name for name in view.columns if name != options.get("between")]
        options["within"] = names([*names(options.get("within")), *wanted])
        return self.contrast(**options)

    def _plotted(self, numbers: Sequence[int]) -> list["PlottedRun"]:
        from jaxbeh.learning.plots import PlottedRun

        labels = group_labels(self._keys) or [""]
        above_chance, improved = map(self._events, EVENTS)
        runs = []
        for i in numbers:
            trials, curves = (part.iloc[self._members[i]] for part in self._steps)
            rows = self._rows_of_steps[self._members[i]]
            runs.append(PlottedRun(labels[i], trials, curves, above_chance[i], improved[i], rows))
        return runs

    @cached_property
    def _rows_of_steps(self) -> Int[np.ndarray, " steps"]:
        """Each step's row of the data, or -1 for a trial number that was skipped."""
        data = self._tables["data"]
        labels, values = self._steps
        if not self.model.trial:
            is_row = ~beside(labels, values[["trial"]]).duplicated().to_numpy()
            in_order = np.concatenate(split(data, self.by).members())
            return np.where(is_row, in_order[np.cumsum(is_row) - 1], -1)
        known = data[list(labels)].copy()
        known[self.model.trial[-1]] = numbers_in(Table(data), self.model.trial[-1]).astype(int)
        return pd.MultiIndex.from_frame(known).get_indexer(pd.MultiIndex.from_frame(labels))

    def _numbers(self, group: Any) -> list[int]:
        """That of the learner with this label, or with none, those of all who were fitted."""
        if group is not None:
            return [self._group_number(group)]
        return np.flatnonzero(self._tables["overview"]["log_likelihood"].notna()).tolist()

    def _p_higher(self, i: int, steps: Int[np.ndarray, " some"]) -> Float[np.ndarray, "some some"]:
        """That one learner's state at each column's step is above that at each earlier row's."""
        if self.method == "nuts":
            x = self._draws[i].effects["state"].values[..., steps].reshape(-1, len(steps))
            return np.array([(x > earlier[:, None]).mean(0) for earlier in x.T])
        with precision.scope():
            if self.method == "grid":
                return integrated.pairwise(self._as_fitted, self._learners[i], steps)
            return smoothed.pairwise(self._learners[i], self._parameters(i), steps)

    def _parameters(self, i: int) -> Parameters:
        """One learner's estimates, and what was fixed."""
        summary = self._tables["summary"]
        size = len(summary) // len(self._keys)
        rows = summary.iloc[i * size : (i + 1) * size].dropna(subset="estimate")
        estimates = dict(zip(rows["parameter"], rows["estimate"], strict=True))
        return Parameters(**self._as_fitted.fixed, **estimates)

    def _events(self, event: str) -> Int[np.ndarray, " learners"]:
        """The step, from 0, at which each learner has it; or -1."""
        probabilities = self._tables["curves"][f"p_{event}"].to_numpy()
        level = self.model.certainty
        return np.array([first_staying(probabilities[rows], level) for rows in self._members])

    @cached_property
    def _as_fitted(self) -> Learning:
        return self.model.fitted_by(self.method)

    @cached_property
    def _steps(self) -> Steps:
        return Steps(*apart(self._tables["curves"], [*self.by, *self.model.trial]))

    @cached_property
    def _groups(self) -> Groups:
        """Of the steps, in the order of the overview."""
        return Groups(self._keys, self._group_numbers(self._steps.labels[list(self.by)]))

    @cached_property
    def _members(self) -> list[Int[np.ndarray, " steps"]]:
        return self._groups.members()

    @cached_property
    def _learners(self) -> list[Learner]:
        return learners_of(self._steps, self._members, r_is_fixed="r" in self.model.fixed)

    @cached_property
    def _trial_labels(self) -> pd.Series:
        """Each step's trial number, or text such as `2/17` where several columns give it."""
        labels, values = self._steps
        columns = labels[list(self.model.trial)] if self.model.trial else values[["trial"]]
        if columns.shape[1] > 1:
            return pd.Series(group_labels(columns), dtype="string")
        return columns.iloc[:, 0].astype("Int64")
