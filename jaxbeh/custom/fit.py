"""A fitted custom model."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxbeh.custom import simulation
from jaxbeh.custom.bound import BoundCustom, columns
from jaxbeh.design.values import with_repeats
from jaxbeh.errors import ModelError, listing
from jaxbeh.results import methods
from jaxbeh.trialwise.fit import ESTIMATES, TrialFit
from jaxbeh.trialwise.grouped_fit import GroupedFit
from jaxbeh.trialwise.separate_fit import SeparateFit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jaxbeh.custom.study import Study

_CHECK = (
    "The distribution function of each outcome, by condition. The line is observed, and the band "
    "holds 95% of the fit's predictions."
)
_REPEATS, _MOST_PLOTTED = 100, 20_000


class _Results(TrialFit):
    def predict(self, repeats: int = 1, seed: int | None = None) -> pd.DataFrame:
        """The fitted rows with new outcomes. With several `repeats`, `repeat` counts from 0."""
        generator = self._generator(repeats, seed)
        return with_repeats(self._predict(self._usable_rows, repeats, generator), repeats)

    def _predict(
        self, rows: np.ndarray, repeats: int, generator: np.random.Generator
    ) -> pd.DataFrame:
        values = {name: x[:, 0] for name, x in self._values(rows, repeats, generator).items()}
        design = self._tables["data"].iloc[np.tile(rows, repeats)]
        return simulation.draw(self.model, design, values, generator)

    _main_plot = "estimates"

    def _captions(self) -> dict[str, str]:
        kinds = {"estimates": ESTIMATES} | (
            {"check": _CHECK} if self.model.likelihood.sample else {}
        )
        return kinds if self._usable.any() else {}

    def _plot(self, kind: str, group: Any) -> "Figure":
        from jaxbeh.custom.plots import plot_check

        if group is not None:
            raise ModelError(f"The plot {kind!r} shows every group, so it takes no `group`.")
        if kind == "estimates":
            return self._plot_estimates()
        rows, generator = self._usable_rows, self._generator(1, None)
        rows = np.sort(generator.permutation(rows)[:_MOST_PLOTTED])
        predicted = self._predict(rows, _REPEATS, generator)
        return plot_check(self.model, self._tables["data"].iloc[rows], predicted)

    @property
    def _signatures(self) -> np.ndarray:
        seen = pd.DataFrame(columns(self.model, self._tables["data"]))
        outcomes = seen[sorted(self.model.likelihood.outcomes)].round(9)
        return pd.util.hash_pandas_object(outcomes, index=False).to_numpy()  # pyright: ignore

    def _describe(self) -> tuple[list[str], list[str]]:
        model, outcomes = self.model, self.model.likelihood.outcomes
        said = [
            f"We modelled {listing(outcomes, quoted=False)} with our own likelihood "
            f"({model.likelihood.name}) [give its equation].",
            *methods.on_formulas(
                model.formulas, "on the log or logit scale where there are bounds"
            ),
            *methods.on_people(
                model.subject,
                [p.name for p in model.parameters if p.fixed is None],
                model.correlate,
            ),
            *methods.on_fixed(model.fixed),
        ]
        return said, [methods.ESTIMATION[self.method]]


class CustomFit(_Results, SeparateFit):
    """The result of fitting `jb.Custom`."""

    @cached_property
    def _bound(self) -> BoundCustom:
        return BoundCustom(self.model, self._tables["data"], self.by)


class CustomStudyFit(_Results, GroupedFit):
    """The result of fitting a `jb.Custom` with group effects."""

    def _study(self, frame: pd.DataFrame) -> "Study":
        from jaxbeh.custom.study import Study

        return Study(self.model, frame)
