"""A fitted model of plain numbers."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
from jaxtyping import Bool

from jaxbeh.errors import ModelError, count, listing
from jaxbeh.responses.numbers import summaries
from jaxbeh.responses.numbers.trials import NumberTrials
from jaxbeh.results.check.summaries import Replicated, Rows
from jaxbeh.results.formula_fit import ESTIMATES, FormulaFit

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

    def _captions(self) -> dict[str, str]:
        if not self._usable.any():
            return {}
        return {"estimates": ESTIMATES} | (
            {"check": _CHECK} if self.model.likelihood.sample else {}
        )

    def _plot(self, kind: str, group: Any) -> "Figure":
        from jaxbeh.responses.numbers.plots import plot_check

        if group is not None:
            raise ModelError(f"The plot {kind!r} shows every group, so it takes no `group`.")
        if kind == "estimates":
            return self._plot_estimates()
        generator = self._generator(1, None)
        rows = np.sort(generator.permutation(self._usable_rows)[:_MOST_PLOTTED])
        predicted = self._predict(rows, _REPEATS, generator)
        return plot_check(self.model, self._tables["data"].iloc[rows], predicted)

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
