"""What every fitted model of response times offers."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jaxbeh.arguments import names
from jaxbeh.columns import beside
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.model import Model
from jaxbeh.core.preparation import Prepared
from jaxbeh.core.simulation import fitted_values
from jaxbeh.data.groups import group_label, group_labels
from jaxbeh.errors import ModelError, suggest
from jaxbeh.responses.times import kinds, simulation, summaries
from jaxbeh.responses.times.cuts import MARGIN, STRAGGLERS
from jaxbeh.responses.times.predictions import Predictions
from jaxbeh.responses.times.response import Time
from jaxbeh.responses.times.trials import TimedTrials
from jaxbeh.results import methods
from jaxbeh.results.check.summaries import Replicated
from jaxbeh.results.formula_fit import ESTIMATES, FormulaFit
from jaxbeh.results.notes import on_contaminants
from jaxbeh.results.view import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CAPTIONS = {
    "fit": (
        "Observed response times (shaded) and the fit's predictions (lines), by condition, pooled "
        "over groups."
    ),
    "quantiles": (
        "Predicted against observed, for each group and condition: the 10th, 50th and 90th "
        "percentiles of the time, where there are at least 10 responses. A good fit lies along the "
        "diagonal."
    ),
    "cdf": (
        "The share of trials with a response by each time. Marks are observed, and a band holds "
        "95% of the fit's predictions."
    ),
    "people": "The first 24 people's distribution functions, over all conditions.",
}


class TimeFit(FormulaFit):
    _main_plot = "fit"
    _plots_on_request = kinds.OF_TIMES
    _contaminant_words = "with a half-Cauchy time scaled by the median response time"

    @property
    def _timed(self) -> TimedTrials:
        return cast(TimedTrials, self._trials)

    def _completed(self, prepared: Prepared, estimates: Sequence[Estimate]) -> Self:
        p_contaminant = np.full(len(prepared.trials.frame), np.nan)
        for estimate in estimates:
            if estimate.p_contaminant is not None:
                p_contaminant[estimate.rows] = estimate.p_contaminant
        notes = self._on_options()
        if self.model.contaminant != 0:
            notes += on_contaminants(p_contaminant, self._groups, "model")
        return self._with(notes, scores=pd.DataFrame({"p_contaminant": p_contaminant}))

    def _on_options(self) -> list[str]:
        return []

    def trials(self) -> pd.DataFrame:
        """The rows that were fitted, with `p_contaminant` and `is_contaminant` (over one half).

        Times are in seconds. The index is the DataFrame's own, or the row number in the file.
        """
        data = self._tables["data"]
        p_contaminant = self._tables["scores"]["p_contaminant"].to_numpy()
        ordered = data[[*self.by, *data.columns.drop(list(self.by))]]
        scores = {"p_contaminant": p_contaminant, "is_contaminant": p_contaminant > 0.5}
        return beside(ordered, scores)

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {"trials": self.trials()}

    def _replicated(
        self, groups: Bool[np.ndarray, " groups"], generator: np.random.Generator
    ) -> Replicated:
        trials = self._timed
        rows = summaries.rows_to_check(trials, self._usable_rows_of(groups), generator)
        won, rt = summaries.simulated(trials, self._estimates, rows, generator)
        return summaries.replicated(trials, rows, won, rt, generator)

    def _on_likelihood(self) -> list[str]:
        return [
            f"Response times were modelled with {self.model.likelihood.words}.",
            *self._on_ndt(),
        ]

    def _on_ndt(self) -> list[str]:
        if "ndt" not in self.model.declared:
            return []
        return ["The response time adds a non-decision time, ndt."]

    def _on_observation(self) -> list[str]:
        has_cuts = "cuts" in self._tables
        return on_observation(self.model, self._contaminant_words, has_cuts=has_cuts)

    def _predictive_captions(self) -> dict[str, str]:
        return dict(_CAPTIONS)

    def _captions(self) -> dict[str, str]:
        if not self._usable.any():
            return {}
        if not self.model.likelihood.sample:
            return {"estimates": ESTIMATES}
        captions = self._predictive_captions()
        captions |= kinds.across_conditions(self._timed, self._timed.people.by)
        if len(self._timed.people) == 1:
            captions.pop("people", None)
        return captions | {"estimates": ESTIMATES}

    def _plot(self, view: View) -> "Figure":
        from jaxbeh.responses.times import plots

        if not self.model.likelihood.sample:
            raise ModelError(f"The plot {view.kind!r} needs the likelihood to have a `sample`.")
        is_of_all = view.group is None
        predictions = self._predictions if is_of_all else self._predicted(self._rows_of(view.group))
        return plots.plot(predictions, self._timed.people.by, view)

    def _rows_of(self, group: Any) -> Int[np.ndarray, " trials"]:
        rows = self._usable_rows
        wanted = group_label(group)
        known = []
        for groups in self._timed.people, self._groups:
            labels = np.array(group_labels(groups.keys) or [""])[groups.codes[rows]]
            if wanted in labels:
                return rows[labels == wanted]
            known += filter(None, pd.unique(labels).tolist())
        raise ModelError(f"No fitted group is called {wanted!r}. {suggest(wanted, names(known))}")

    def _predicted(self, rows: Int[np.ndarray, " trials"]) -> Predictions:
        generator = self._generator(1, None)

        def simulate(some: Int[np.ndarray, " some"], repeats: int) -> Any:
            values = fitted_values(self._estimates, some, repeats, generator)
            return simulation.draw(self._timed, np.tile(some, repeats), values, generator)

        return Predictions.of(self._timed, rows, simulate, generator)

    @cached_property
    def _predictions(self) -> Predictions:
        return self._predicted(self._usable_rows)


def on_observation(model: Model, contaminant_words: str, *, has_cuts: bool) -> list[str]:
    """Sentences for the methods paragraph."""
    response = cast(Time, model.response)
    said = []
    if response.max_ndt:
        said.append(f"The non-decision time was bounded at {response.max_ndt} s.")
    if response.deadline is not None:
        when = "their deadline" if response.deadline_columns else f"{response.deadline:g} s"
        said.append(f"Trials with no response by {when} were treated as censored.")
    if response.rt_bounds:
        said.append("Times known only between two bounds were treated as interval-censored.")
    if has_cuts:
        whose = "each person's fastest time and"
        if model.groupings:
            whose = "the study's fastest time and on each person's"
        said.append(
            "Since trials may have been trimmed or timed out, the likelihood was conditioned on "
            f"{whose} slowest {STRAGGLERS:.0%} of times, in each condition with enough trials. "
            f"Those trials, the next slowest and any within {1000 * MARGIN:g} ms of it were "
            "not scored, and the distribution of the others was truncated to between them."
        )
    if response.stated_window:
        low, high = response.stated_window
        span = f"from {low:g} to {high:g} s" if high < math.inf else f"over {low:g} s"
        said.append(f"The likelihood was truncated to times {span}.")
    return said + methods.on_contaminants(response.contaminant, contaminant_words)
