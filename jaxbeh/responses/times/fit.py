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
from jaxbeh.responses.times import simulation, summaries
from jaxbeh.responses.times.cuts import MARGIN, STRAGGLERS
from jaxbeh.responses.times.response import Time
from jaxbeh.responses.times.trials import TimedTrials
from jaxbeh.results import methods
from jaxbeh.results.check.summaries import Replicated
from jaxbeh.results.formula_fit import ESTIMATES, FormulaFit
from jaxbeh.results.notes import on_contaminants

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jaxbeh.responses.times.plots import Comparison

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
        captions = self._predictive_captions() if self.model.likelihood.sample else {}
        if len(self._timed.people) == 1:
            captions.pop("people", None)
        return captions | {"estimates": ESTIMATES}

    def _plot(self, kind: str, group: Any) -> "Figure":
        from jaxbeh.responses.times import checks, plots

        with_bands = {
            "cdf": checks.plot_distributions,
            "qp": checks.plot_quantile_probability,
            "caf": checks.plot_accuracy,
        }
        if kind in with_bands:
            shown = self._comparison if group is None else self._compare(self._rows_of(group))
            return with_bands[kind](plots.check(shown, by_person=False))
        if group is not None:
            raise ModelError(f"The plot {kind!r} shows every group, so it takes no `group`.")
        if kind == "people":
            return checks.plot_distributions(plots.check(self._comparison, by_person=True))
        if kind == "estimates":
            return self._plot_estimates()
        return (plots.plot_densities if kind == "fit" else plots.plot_quantiles)(self._comparison)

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

    def _compare(self, rows: Int[np.ndarray, " trials"]) -> "Comparison":
        from jaxbeh.responses.times import plots

        generator = self._generator(1, None)
        rows, repeats = plots.to_simulate(rows[self._timed.is_scored[rows]], generator)
        values = fitted_values(self._estimates, rows, repeats, generator)
        won, rt = simulation.draw(self._timed, np.tile(rows, repeats), values, generator)
        return plots.compare(self._timed, rows, won, rt)

    @cached_property
    def _comparison(self) -> "Comparison":
        return self._compare(self._usable_rows)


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
