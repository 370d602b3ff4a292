"""A fitted race that learns."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxbeh.arguments import names
from jaxbeh.columns import beside
from jaxbeh.data.groups import group_label, group_labels
from jaxbeh.design.values import with_repeats
from jaxbeh.errors import ModelError, suggest
from jaxbeh.inference.progress import progress
from jaxbeh.inference.threads import in_threads
from jaxbeh.joint import simulation
from jaxbeh.joint.bound import BoundLearningRace
from jaxbeh.joint.write_up import describe
from jaxbeh.learning.events import CURVES, EVENTS, first_staying, in_words, learning_trials
from jaxbeh.learning.model import probability
from jaxbeh.numerics import precision
from jaxbeh.results.criteria import Observations
from jaxbeh.results.fit import Fit
from jaxbeh.results.intervals import standard_error
from jaxbeh.trialwise.fit import ESTIMATES
from jaxbeh.trialwise.separate_fit import SeparateFit

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_CAPTIONS = {
    "overview": (
        "Every run's curve, with their mean; and each run's probability of being above chance, "
        "sorted by learning trial, which the dots mark."
    ),
    "curves": (
        "Medians and 95% bands with the raw responses, for up to 6 runs. Vertical lines mark the "
        "trials from which each probability stays over the certainty."
    ),
    "estimates": ESTIMATES,
}
_MOST_SHOWN = 6


class LearningRaceFit(SeparateFit):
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
        labels = self._bound.frame[trial[0]] if len(trial) == 1 else self._curves["trial"]
        runs = self._bound.runs
        found = learning_trials(self._curves, labels.convert_dtypes(), runs.members(), level)
        return beside(runs.keys, found)

    @property
    def notes(self) -> tuple[str, ...]:
        """Plain sentences. Once there are curves, they include any run that has none."""
        known = self.__dict__.get("_curves", self._tables.get("curves"))
        if known is None:
            return self._notes
        lacking = self._usable & (np.bincount(self._groups.codes, known["state"].isna()) > 0)
        return *self._notes, *[
            f"There are no curves{self._groups.phrase(lacking)}: the posterior is too far from "
            "normal to integrate quickly. Use method='nuts'."
        ] * bool(lacking.any())

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {x.__name__: x() for x in (self.learning_trials, self.curves)}

    def highlights(self) -> dict[str, pd.DataFrame]:
        return super().highlights() | {"Learning trials": in_words(self.learning_trials())}

    def predict(self, repeats: int = 1, seed: int | None = None) -> pd.DataFrame:
        """New answers and times, with each trial's state drawn apart from its band."""
        generator = self._generator(repeats, seed)
        rows = np.flatnonzero(self._curves["state"].notna())
        every = np.tile(rows, repeats)
        band = self._curves[["state", "state_lower", "state_upper"]]
        state, lower, upper = band.to_numpy()[every].T
        x, values = (
            generator.normal(state, standard_error(lower, upper)),
            self._values(rows, repeats, generator),
        )
        table = simulation.answered(
            self.model, self._tables["data"].iloc[every], x, values, generator
        )
        return with_repeats(table, repeats)

    def observations(self, *, by_trial: bool = False) -> Observations:
        if self.method == "nuts":
            raise ModelError(
                "A run's trials depend on each other, so none can be left out alone. To compare "
                "races that learn, fit them with method='mle'."
            )
        return super().observations()

    _main_plot = "curves"

    def _captions(self) -> dict[str, str]:
        kinds = {k: x for k, x in _CAPTIONS.items() if k != "overview" or len(self._bound.runs) > 1}
        return kinds if self._usable.any() else {}

    def _plot(self, kind: str, group: Any) -> "Figure":
        from jaxbeh.learning import plots

        if kind == "estimates":
            return self._plot_estimates()
        runs, level = self._bound.runs, self.model.certainty
        wanted = group_label(group)
        shown, labels = [], group_labels(runs.keys) or [""]
        for label, rows in zip(labels, runs.members(), strict=True):
            own = self._curves[[*CURVES, "observed_correct", "observed_rt"]].iloc[rows]
            if kind == "overview":  # It counts trials by their rows.
                places = self._bound.places[rows]
                own = own.set_axis(places).reindex(range(1, places[-1] + 1))
                own = own.astype(float).interpolate(limit_area="inside").bfill()
            own = own.assign(n_correct=own["observed_correct"], n_answered=1, chance=0.5)
            if self._usable[self._groups.codes[rows[0]]] and (
                group is None or f"{label}/".startswith(f"{wanted}/")
            ):
                events = (first_staying(own[f"p_{name}"].to_numpy(), level) for name in EVENTS)
                shown.append(plots.Learner(label, self._bound.frame.iloc[rows], own, *events))
        if not shown:
            raise ModelError(f"No fitted run is called {wanted!r}. {suggest(wanted, labels)}")
        if kind == "overview":
            return plots.plot_overview(self.model.learning, shown)
        return plots.plot_curves(self.model.learning, shown[:_MOST_SHOWN])

    def _describe(self) -> tuple[list[str], list[str]]:
        return describe(self.model, self.method)

    def _tree(self) -> "xr.DataTree":
        return Fit._tree(replace(self, _tables={**self._tables, "curves": self._curves}))

    @property
    def _signatures(self) -> np.ndarray:
        return self._bound.trials.signatures

    @cached_property
    def _bound(self) -> BoundLearningRace:
        places = self._tables["scores"]["place"].to_numpy()
        return BoundLearningRace(self.model, self._tables["data"], self.by, places)

    @cached_property
    def _curves(self) -> pd.DataFrame:
        if "curves" in self._tables:
            return self._tables["curves"]
        from jaxbeh.joint import curves  # Here, since NumPyro is slow to import.

        bound, theta, usable = self._bound, self._theta, np.flatnonzero(self._usable).tolist()
        generators = self._generator(1, None).spawn(len(bound.groups))

        def one(i: int) -> pd.DataFrame:
            if self.method == "nuts":
                drawn, effective = generators[i].choice(theta[i], curves.DRAWS), np.inf
            else:
                drawn, effective = curves.posterior_draws(bound, i, theta[i, 0], generators[i])
            found = curves.curves(bound, i, drawn, generators[i])
            advance(1 / len(usable))
            return found if effective > curves.LEAST_EFFECTIVE else found * np.nan

        with precision.scope(), progress("Curves") as advance:
            # One goes first, or each thread would compile for itself.
            parts = [*map(one, usable[:1]), *in_threads(one, usable[1:])]
        blank = pd.DataFrame(columns=CURVES, dtype=float)
        found = (pd.concat(parts) if parts else blank).reindex(range(len(bound.frame)))
        if len(self.model.trial) != 1:
            found.insert(0, "trial", bound.places)
        found = found.assign(observed_correct=1 - bound.trials.won, observed_rt=bound.trials.rt)
        labels = bound.frame[list(names([*bound.runs.by, *self.model.trial]))]
        return beside(labels.reset_index(drop=True), found)
