"""A fitted signal detection model."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy.special

from jaxbeh.arguments import names
from jaxbeh.columns import beside
from jaxbeh.data.groups import group_labels, split
from jaxbeh.errors import ModelError, suggest
from jaxbeh.results import contrasts
from jaxbeh.results.criteria import Observations
from jaxbeh.results.fit import Fit
from jaxbeh.results.labelled import Labelled
from jaxbeh.results.studies import require_one_baseline
from jaxbeh.results.tables import stacked
from jaxbeh.sdt import scoring, simulation
from jaxbeh.sdt.quantities import Fitted
from jaxbeh.sdt.study import Study, separate, share_programs
from jaxbeh.sdt.write_up import describe

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_CAPTIONS = {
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
_RATES = scipy.special.ndtr(np.linspace(-3.5, 3.5, 71))


class SDTFit(Fit):
    """The result of fitting `jb.SDT`."""

    def cells(self) -> pd.DataFrame:
        """`d`, `c`, `sigma_s`, `d_a`, `auc` and `log_beta` of the median person, by condition."""
        return self._tables["cells"].copy()

    def subjects(self) -> pd.DataFrame:
        """Each person's `d`, `c`, `d_a`, `auc` and `log_beta`, each with `_lower` and `_upper`.

        There is a row for each condition that the person was in.
        """
        return self._tables["subjects"].copy()

    def roc(self, false_alarm_rates: Sequence[float] | None = None) -> pd.DataFrame:
        """The median person's `hit_rate` at each `false_alarm_rate`, with `lower` and `upper`."""
        rates = _RATES if false_alarm_rates is None else np.ravel(false_alarm_rates)
        rates = pd.to_numeric(pd.Series(rates), errors="coerce").to_numpy(dtype=float)
        if not ((rates >= 0) & (rates <= 1)).all():
            raise ModelError("False-alarm rates must be numbers from 0 to 1.")
        parts = {}
        for i, fitted in self._fitted.items():
            cells, values = fitted.jointly(("d", "sigma_s"))
            z = scipy.special.ndtri(rates)[:, None]
            curves = (
                scipy.special.ndtr((d + z) / s) for d, s in zip(*values.values(), strict=True)
            )
            limits = np.vstack([fitted.draws.intervals(curve) for curve in curves])
            points = pd.DataFrame({"false_alarm_rate": np.tile(rates, len(cells))})
            points[["hit_rate", "lower", "upper"]] = limits
            conditions = cells.iloc[np.arange(len(cells)).repeat(len(rates))]
            parts[i] = Labelled.of(points, conditions=conditions)
        data = self._tables["data"]
        return stacked(split(data, self.by), parts, data).in_order(data).table()

    def tables(self) -> dict[str, pd.DataFrame]:
        methods = (self.summary, self.cells, self.subjects, self.roc, self.overview)
        return {method.__name__: method() for method in methods}

    def _compared(self, quantity: str) -> contrasts.Compared:
        quantity = {"mu_d": "d", "mu_c": "c"}.get(quantity, quantity)
        known = {i: [*x.quantities, *x.draws.population] for i, x in self._fitted.items()}
        found = {i: x.cells(quantity) for i, x in self._fitted.items() if quantity in known[i]}
        if not found:
            options = names(name for own in known.values() for name in own)
            raise ModelError(f"The fit has no {quantity!r}. {suggest(quantity, options)}")
        if not any(quantity in x.quantities for x in self._fitted.values()):
            require_one_baseline([self._fitted[i].study for i in found], quantity)
        return contrasts.from_draws(quantity, found, self._draws, self._tables["data"])

    def predict(self, repeats: int = 1, seed: int | None = None) -> pd.DataFrame:
        """The fitted design with simulated answers of the same people, in the form of the data.

        If sampled, each repeat uses one draw. With several, a column `repeat` counts from 0.
        """
        generator, tables = self._generator(repeats, seed), []
        for repeat in range(repeats):
            for fitted in self._fitted.values():
                draw = fitted.at(fitted.pick(generator, 1)[0])
                table = simulation.predict(fitted.study, *draw, self.by, generator)
                tables.append(beside(table, {"repeat": repeat}) if repeats > 1 else table)
        return pd.concat(tables, ignore_index=bool(self.model.count))

    def observations(self, *, by_trial: bool = False) -> Observations:
        total = self._tables["overview"]["log_likelihood"].sum(skipna=False)
        return scoring.observations(list(self._fitted.values()), total, by_trial=by_trial)

    def _describe(self) -> tuple[list[str], list[str]]:
        rows = set(self._tables["summary"]["parameter"])
        return describe(self.model, self.method, widened="sigma_s_if_correlated" in rows)

    _main_plot = "roc"

    def _captions(self) -> dict[str, str]:
        return _CAPTIONS

    def _plot(self, kind: str, group: Any) -> "Figure":
        from jaxbeh.sdt import plots

        labels = group_labels(self._keys) or [""]
        chosen = self._fitted if group is None else [self._group_number(group)]
        shown = {labels[i]: self._fitted[i] for i in chosen}
        if kind == "check":
            return plots.plot_check(shown, np.random.default_rng(self.seed))
        return {"roc": plots.plot_roc, "zroc": plots.plot_zroc, "people": plots.plot_people}[kind](
            shown
        )

    def to_datatree(self) -> "xr.DataTree":
        """The whole fit in ArviZ's layout.

        `d|subject` and the like are departures from the population. Where `d` or `c` has no
        predictors, a variable of that name holds each person's own value.
        """
        tree = super().to_datatree()
        node: Any = tree["posterior" if self.method == "nuts" else "replicates"]
        for name, formula in zip("dc", self.model.formulas, strict=False):
            if not any(part.variables for part in formula.parts):
                like = node[f"{name}|subject"]
                means = [x.cells(name)[1].T for x in self._fitted.values()]
                sizes = [len(x.study.people) for x in self._fitted.values()]
                mean = np.hstack(means).astype(like.dtype).repeat(sizes, 1).reshape(like.shape)
                node[name] = like.copy(data=like.to_numpy() + mean).drop_attrs()
        return tree

    @cached_property
    def _fitted(self) -> dict[int, Fitted]:
        data, answers, scales = (self._tables[name] for name in ("data", "answers", "scales"))
        parts = separate(data, answers, scales, split(data, self.by))
        studies = {
            i: Study(self.model, *parts[i]) for i, x in enumerate(self._draws) if x.population
        }
        share_programs(list(studies.values()))
        return {i: Fitted(study, self._draws[i]) for i, study in studies.items()}
