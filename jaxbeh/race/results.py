"""What every fitted race offers, with or without group effects."""

import abc
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.arguments import names
from jaxbeh.columns import beside
from jaxbeh.data.groups import Groups, group_label, group_labels
from jaxbeh.errors import ModelError, suggest
from jaxbeh.race import simulation
from jaxbeh.race.trials import Trials
from jaxbeh.race.write_up import describe
from jaxbeh.trialwise.fit import ESTIMATES, TrialFit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jaxbeh.race.plots import Comparison

_CAPTIONS = {
    "fit": (
        "Observed response times (shaded) and the fit's predictions (lines), by choice and "
        "condition, pooled over groups. Each choice's area is its share of the responses."
    ),
    "quantiles": (
        "Predicted against observed, for each group, condition and choice: the 10th, 50th and "
        "90th percentiles of the time (where there are at least 10 responses), and the share "
        "of responses. A good fit lies along the diagonal."
    ),
    "cdf": (
        "Defective distribution functions: the share of trials with each response by each time. "
        "Marks are observed, and a band holds 95% of the fit's predictions."
    ),
    "qp": (
        "Quantile-probability: five percentiles of each response's times, at its share of the "
        "trials. Marks are observed, and a box spans 95% of the predictions each way."
    ),
    "caf": "Conditional accuracy in each fifth of the times. The band holds 95% of predictions.",
    "people": "The first 24 people's defective distribution functions, over all conditions.",
    "estimates": ESTIMATES,
}


class RaceResults(TrialFit):
    @property
    @abc.abstractmethod
    def _trials(self) -> Trials: ...

    @property
    def _signatures(self) -> np.ndarray:
        return self._trials.signatures

    def trials(self) -> pd.DataFrame:
        """The rows that were fitted, with `p_contaminant` and `is_contaminant` (over one half).

        Times are in seconds. The index is the DataFrame's own, or the row number in the file.
        """
        data, p_stray = self._tables["data"], self._tables["scores"]["p_contaminant"].to_numpy()
        ordered = data[[*self.by, *data.columns.drop(list(self.by))]]
        return beside(ordered, {"p_contaminant": p_stray, "is_contaminant": p_stray > 0.5})

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {"trials": self.trials()}

    def predict(self, repeats: int = 1, seed: int | None = None) -> pd.DataFrame:
        """The fitted design with a simulated choice and time (in seconds) for each trial.

        It has the `by` columns and those that the model reads. With `repeats` above 1 the design is
        repeated, and a column `repeat` counts from 0. If sampled, each repeat uses one posterior
        draw. Both are empty where no response is seen. Groups with no maximum are left out.
        """
        rows, generator = self._usable_rows, self._generator(repeats, seed)
        return simulation.repeated(
            self._trials, self.by, rows, *self._draw(rows, repeats, generator)
        )

    def _draw(
        self, rows: Int[np.ndarray, " trials"], repeats: int, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        trials, values = self._trials, self._values(rows, repeats, generator)
        rows = np.tile(rows, repeats)
        return simulation.draw(
            trials.accumulators, rows, values, trials.stray_scale[rows], generator
        )

    def _describe(self) -> tuple[list[str], list[str]]:
        return describe(self.model, self.method, self._labels)

    _main_plot = "fit"

    def _captions(self) -> dict[str, str]:
        lacks = {"people": len(self._people) == 1, "caf": self.model.nogo is not None}
        kinds = {kind: text for kind, text in _CAPTIONS.items() if not lacks.get(kind)}
        return kinds if self._usable.any() else {}

    def _plot(self, kind: str, group: Any) -> "Figure":
        from jaxbeh.race import checks, plots

        banded = {
            "cdf": checks.plot_distributions,
            "qp": checks.plot_quantile_probability,
            "caf": checks.plot_accuracy,
        }
        if kind in banded:
            shown = self._comparison if group is None else self._compare(self._rows_of(group))
            return banded[kind](plots.check(shown, by_person=False))
        if group is not None:
            raise ModelError(f"The plot {kind!r} shows every group, so it takes no `group`.")
        if kind == "people":
            return checks.plot_distributions(plots.check(self._comparison, by_person=True))
        if kind == "estimates":
            return self._plot_estimates()
        return (plots.plot_densities if kind == "fit" else plots.plot_quantiles)(self._comparison)

    def _rows_of(self, group: Any) -> Int[np.ndarray, " trials"]:
        rows, known = self._usable_rows, []
        wanted = group_label(group)
        for groups in self._people, self._groups:
            labels = np.array(group_labels(groups.keys) or [""])[groups.codes[rows]]
            if wanted in labels:
                return rows[labels == wanted]
            known += filter(None, pd.unique(labels).tolist())
        raise ModelError(f"No fitted group is called {wanted!r}. {suggest(wanted, names(known))}")

    def _compare(self, rows: Int[np.ndarray, " trials"]) -> "Comparison":
        from jaxbeh.race import plots

        generator = self._generator(1, None)
        rows, repeats = plots.to_simulate(rows, generator)
        return plots.compare(
            self._trials, self._people, rows, *self._draw(rows, repeats, generator)
        )

    @cached_property
    def _comparison(self) -> "Comparison":
        return self._compare(self._usable_rows)

    @property
    def _labels(self) -> tuple[Any, ...]:
        return tuple(self._tables["accumulators"]["label"])

    @property
    def _people(self) -> Groups:
        return self._trials.paces
