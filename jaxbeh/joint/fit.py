"""A fitted race that learns."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jaxbeh.arguments import names
from jaxbeh.columns import beside
from jaxbeh.data.groups import group_label, group_labels
from jaxbeh.design.declaration import probability
from jaxbeh.design.values import with_repeats
from jaxbeh.dynamics.hidden_state import HiddenStateTrials
from jaxbeh.errors import ModelError, suggest
from jaxbeh.inference.progress import progress
from jaxbeh.inference.threads import in_threads
from jaxbeh.joint.states import fitted_values_and_states
from jaxbeh.learning.events import (
    CURVES,
    EVENTS,
    first_staying,
    in_words,
    learning_trials,
    with_found,
)
from jaxbeh.learning.model import Learning
from jaxbeh.numerics import precision
from jaxbeh.responses.times import kinds, simulation, summaries
from jaxbeh.responses.times.fit import on_observation
from jaxbeh.responses.times.predictions import Predictions
from jaxbeh.responses.times.trials import TimedTrials
from jaxbeh.results.check.summaries import Replicated
from jaxbeh.results.conditions import with_stretches
from jaxbeh.results.fit import Fit
from jaxbeh.results.formula_fit import ESTIMATES, FormulaFit
from jaxbeh.results.view import View

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from jaxbeh.learning.plots import PlottedRun

_CAPTIONS = {
    "overview": (
        "Every run's curve, and each phase's group curve with its 95% band and the observed means "
        "as dots; and each run's probability of being above chance, sorted by learning trial, "
        "which the dots mark."
    ),
    "curves": (
        "Medians and 95% bands with the responses, for up to 6 runs. A long run has the means of "
        "neighbouring responses, and every other session is shaded. Vertical lines mark the "
        "trials from which each probability stays over the certainty."
    ),
    "estimates": ESTIMATES,
}
_WORDS = (
    "Answers and response times were modelled jointly, as a racing diffusion (Tillman et al., "
    "2020) between the correct and the wrong response whose drifts follow a hidden learning "
    "state (cf. Prerau et al., 2009). The state x is a Gaussian random walk from x0, with "
    "variance q < 1 per trial, and the drifts are v exp(share x) and v exp((share - 1) x). "
    "Each accumulator starts at a point uniform on (0, A), has a noise SD of 1 per square root "
    "of a second, and responds on reaching A + k; the response time adds a non-decision time, "
    "ndt. The state was integrated out by a Gaussian filter with numerical quadrature."
)


class LearningRaceFit(FormulaFit):
    """The result of fitting `jb.LearningRace`."""

    def curves(self) -> pd.DataFrame:
        """A row per fitted trial, worked out when first asked for.

        `accuracy`, `rt` (a geometric mean) and `state` are posterior medians, each with `_lower`
        and `_upper` (95%). Then come `p_above_chance`, `p_improved` and the data. Under `"mle"`
        too, the parameters are integrated out, with the priors of `"nuts"`.
        """
        return self._curves.copy()

    def learning_trials(self, certainty: float | None = None) -> pd.DataFrame:
        """The trials from which each run is `above_chance` and `improved`; missing if never."""
        level = self.model.certainty if certainty is None else probability("certainty", certainty)
        trial = self.model.trial
        labels = self._linked.frame[trial[0]] if len(trial) == 1 else self._curves["trial"]
        runs = self._linked.runs
        found = learning_trials(self._curves, labels.convert_dtypes(), runs.members(), level)
        return beside(runs.keys, found)

    def _findings(self, effect: str) -> pd.DataFrame | None:
        return with_found(self.learning_trials(), effect) if effect in EVENTS else None

    @property
    def notes(self) -> tuple[str, ...]:
        """Plain sentences. Once there are curves, they include any run that has none."""
        known = self.__dict__.get("_curves", self._tables.get("curves"))
        if known is None:
            return self._notes
        lacking = self._usable & (np.bincount(self._groups.codes, known["state"].isna()) > 0)
        if not lacking.any():
            return self._notes
        return *self._notes, (
            f"There are no curves{self._groups.phrase(lacking)}: the posterior is too far from "
            "normal to integrate quickly. Use method='nuts'."
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {x.__name__: x() for x in (self.learning_trials, self.curves)}

    def highlights(self) -> dict[str, pd.DataFrame]:
        return super().highlights() | {"Learning trials": in_words(self.learning_trials())}

    def _predict_fitted(self, repeats: int, generator: np.random.Generator) -> pd.DataFrame:
        """Each trial's state is drawn apart, given its run's data."""
        rows = self._usable_rows
        values, x = fitted_values_and_states(self._estimates, rows, repeats, generator)
        drawn = self._linked.draw_at(x, np.tile(rows, repeats), values, generator)
        return with_repeats(drawn, repeats)

    def _replicated(
        self, groups: Bool[np.ndarray, " groups"], generator: np.random.Generator
    ) -> Replicated:
        trials = cast(TimedTrials, self._linked.unlinked)
        rows = summaries.rows_to_check(trials, self._usable_rows_of(groups), generator)
        values, x = fitted_values_and_states(
            self._estimates, rows.simulated, rows.repeats, generator
        )
        values = self._linked.moved(values, x)
        won, rt = simulation.draw(trials, rows.repeated, values, generator, insist=False)
        whole = summaries.replicated(trials, rows, won, rt, generator)
        return whole._replace(predictors=with_stretches(whole.predictors, self._linked.places))

    _main_plot = "curves"
    _plots_on_request = (*kinds.OF_CHOICES, "qp")

    def _captions(self) -> dict[str, str]:
        if not self._usable.any():
            return {}
        captions = dict(_CAPTIONS)
        if len(self._linked.runs) == 1:
            del captions["overview"]
        timed = cast(TimedTrials, self._linked.unlinked)
        return captions | kinds.across_conditions(timed, timed.people.by)

    def _plot(self, view: View) -> "Figure":
        from jaxbeh.learning import plots
        from jaxbeh.responses.times.plots import plot

        kind, group = view.kind, view.group
        runs = self._linked.runs
        labels = group_labels(runs.keys) or [""]
        wanted = group_label(group)
        shown = {}
        for i, (label, rows) in enumerate(zip(labels, runs.members(), strict=True)):
            is_wanted = group is None or f"{label}/".startswith(f"{wanted}/")
            if is_wanted and self._usable[self._groups.codes[rows[0]]]:
                shown[i] = label, rows
        if not shown:
            raise ModelError(f"No fitted run is called {wanted!r}. {suggest(wanted, labels)}")
        if kind in self._plots_on_request:
            rows = np.sort(np.concatenate([rows for _, rows in shown.values()]))
            predictions = self._predictions if group is None else self._predicted(rows)
            return plot(predictions, predictions.trials.people.by, view)
        model = self.model
        as_curve = Learning(0.5, model.correct, model.rt, model.trial, model.certainty)
        plotted = [self._learner(*run, with_gaps=kind == "overview") for run in shown.values()]
        if kind == "curves":
            return plots.plot_curves(as_curve, plotted, self._linked.frame, view)
        return plots.plot_overview(as_curve, plotted, runs.keys.iloc[list(shown)], runs.by, view)

    def _predicted(self, rows: Int[np.ndarray, " trials"]) -> Predictions:
        generator = self._generator(1, None)
        timed = cast(TimedTrials, self._linked.unlinked)

        def simulate(some: Int[np.ndarray, " some"], repeats: int) -> Any:
            values, x = fitted_values_and_states(self._estimates, some, repeats, generator)
            values = self._linked.moved(values, x)
            return simulation.draw(timed, np.tile(some, repeats), values, generator, insist=False)

        return Predictions.of(timed, rows, simulate, generator)

    @cached_property
    def _predictions(self) -> Predictions:
        return self._predicted(self._usable_rows)

    def _learner(self, label: str, rows: np.ndarray, *, with_gaps: bool) -> "PlottedRun":
        """`with_gaps` gives it a row for each place, as a plot that counts trials by rows needs."""
        from jaxbeh.learning.plots import PlottedRun

        curves = self._curves[[*CURVES, "observed_correct", "observed_rt"]].iloc[rows]
        of_steps = rows
        if with_gaps:
            places = self._linked.places[rows]
            curves = curves.set_axis(places).reindex(range(1, places[-1] + 1))
            curves = curves.astype(float)
            of_steps = np.full(len(curves), -1)
            of_steps[places - 1] = rows
            curves[CURVES] = curves[CURVES].interpolate(limit_area="inside").bfill()
        correct = curves["observed_correct"]
        curves = curves.assign(
            n_correct=correct.fillna(0), n_answered=1 * correct.notna(), chance=0.5
        )
        level = self.model.certainty
        above_chance, improved = (first_staying(curves[f"p_{x}"].to_numpy(), level) for x in EVENTS)
        trials = self._linked.frame.iloc[rows]
        return PlottedRun(label, trials, curves, above_chance, improved, of_steps)

    def _on_likelihood(self) -> list[str]:
        return [_WORDS]

    def _on_observation(self) -> list[str]:
        how = "with a random answer and a half-Cauchy time scaled by the median response time"
        return on_observation(self.model, how, has_cuts="cuts" in self._tables)

    def _describe(self) -> tuple[list[str], list[str]]:
        on_model, on_estimation = super()._describe()
        how = (
            ", integrated over the parameters by importance sampling under jaxbeh's default priors"
        )
        on_curves = (
            "Learning curves are posterior medians with 95% intervals"
            f"{how if self.method == 'mle' else ''}. A run was above chance from the first trial "
            f"at which the probability that x exceeded 0 stayed at {self.model.certainty:g} or "
            "more."
        )
        return on_model, [*on_estimation, on_curves]

    def _tree(self) -> "xr.DataTree":
        return Fit._tree(self._with(curves=self._curves))

    @property
    def _linked(self) -> HiddenStateTrials:
        return cast(HiddenStateTrials, self._trials)

    @cached_property
    def _curves(self) -> pd.DataFrame:
        if "curves" in self._tables:
            return self._tables["curves"]
        trials = self._linked
        timed = cast(TimedTrials, trials.unlinked)
        curves = self._estimated_curves().reindex(range(len(trials.frame)))
        if len(self.model.trial) != 1:
            curves.insert(0, "trial", trials.places)
        correct = pd.Series(1 - timed.won).where(timed.won >= 0)
        curves = curves.assign(observed_correct=correct, observed_rt=timed.rt)
        labels = trials.frame[list(names([*trials.runs.by, *self.model.trial]))]
        return beside(labels.reset_index(drop=True), curves)

    def _estimated_curves(self) -> pd.DataFrame:
        from jaxbeh.joint import curves  # Here, since NumPyro is slow to import.

        usable = np.flatnonzero(self._usable).tolist()
        if not usable:
            return pd.DataFrame(columns=CURVES, dtype=float)
        generators = self._generator(1, None).spawn(len(self._groups))
        problems = {self._estimates[i].problem for i in usable}
        stand_ins = {x: x.compressed(0, np.ones(len(x.groups), dtype=bool)) for x in problems}

        def of_group(i: int) -> pd.DataFrame:
            estimate = self._estimates[i]
            table = curves.of_estimate(estimate, stand_ins[estimate.problem], generators[i])
            advance(1 / len(usable))
            return table

        with precision.scope(), progress("Curves") as advance:
            # One goes first, or each thread would compile for itself.
            return pd.concat([of_group(usable[0]), *in_threads(of_group, usable[1:])])
