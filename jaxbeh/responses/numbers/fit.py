"""A fitted model of plain numbers."""

from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbeh.errors import ModelError, count, listing
from jaxbeh.responses.numbers import summaries
from jaxbeh.responses.numbers.trials import NumberTrials
from jaxbeh.results.check.summaries import Replicated, Rows
from jaxbeh.results.formula_fit import ESTIMATES, FormulaFit
from jaxbeh.results.psychometric import MARKS_AND_BANDS, usual_number
from jaxbeh.results.view import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CHECK = (
    "The distribution function of each outcome, by condition. The line is observed, and the band "
    "holds 95% of the fit's predictions."
)
_REPEATS = 100
_MOST_PLOTTED = 20_000


class NumbersFit(FormulaFit):
    _main_plot = "estimates"
    _plots_on_request = ("psychometric",)

    def _captions(self) -> dict[str, str]:
        if not self._usable.any():
            return {}
        captions = {"estimates": ESTIMATES}
        if not self.model.likelihood.sample:
            return captions
        captions["check"] = _CHECK
        if number := usual_number(self._predictors):
            captions["psychometric"] = f"Each outcome's mean against {number}. {MARKS_AND_BANDS}"
        return captions

    def _plot(self, view: View) -> "Figure":
        from jaxbeh.responses.numbers import plots

        view.refuse_group()
        rows, outcomes = self._plotted
        plot = plots.plot_check if view.kind == "check" else plots.plot_means
        sheet = plot(self.model, self._tables["data"], rows, outcomes, view)
        if len(rows) < len(self._usable_rows):
            sheet.say(f"A random {len(rows):,} of {len(self._usable_rows):,} trials.")
        return sheet.figure()

    @cached_property
    def _plotted(
        self,
    ) -> tuple[Int[np.ndarray, " trials"], dict[str, Float[np.ndarray, "rows trials"]]]:
        """Rows of the data, and each outcome on them: as observed, and then as simulated."""
        generator = self._generator(1, None)
        rows = np.sort(generator.permutation(self._usable_rows)[:_MOST_PLOTTED])
        tables = self._tables["data"].iloc[rows], self._predict(rows, _REPEATS, generator)
        outcomes = {}
        for role in self.model.likelihood.outcomes:
            column = self.model.response.columns_by_argument[role]
            values = np.concatenate([table[column].to_numpy(dtype=float) for table in tables])
            outcomes[f"{column} (s)" if role == "rt" else column] = values.reshape(-1, len(rows))
        return rows, outcomes

    def _replicated(
        self, groups: Bool[np.ndarray, " groups"], generator: np.random.Generator
    ) -> Replicated:
        trials = cast(NumberTrials, self._trials)
        rows = Rows.chosen(self._usable_rows_of(groups), generator)
        simulated = self._predict(rows.simulated, rows.repeats, generator)
        if not trials.are_independent:
            raise ModelError("Its likelihood reads earlier trials, so no trial can be drawn alone.")
        return summaries.replicated(self.model, trials.frame, self.by, rows, simulated)

    def _on_likelihood(self) -> list[str]:
        likelihood = self.model.likelihood
        outcomes = listing(likelihood.outcomes, quoted=False)
        return [f"We modelled {outcomes} with {likelihood.words}."]

    def _on_observation(self) -> list[str]:
        unanswered = int(self._tables["data"][self.model.response.outcomes[0]].isna().sum())
        if not unanswered:
            return []
        return [f"The likelihood also scored {count(unanswered, 'trial')} with no response."]
