"""A fitted mixture."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.arguments import names
from jaxbeh.columns import apart, assigned, beside
from jaxbeh.core.compiled.hierarchy import row_log_prob
from jaxbeh.data.groups import Groups, split
from jaxbeh.design.values import with_repeats
from jaxbeh.errors import ModelError, suggest
from jaxbeh.mixture import preparation, scores, simulation, support
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.model import first_weight
from jaxbeh.mixture.quantities import Fitted
from jaxbeh.mixture.samples import Sample
from jaxbeh.mixture.study import Study
from jaxbeh.mixture.write_up import describe
from jaxbeh.numerics import precision
from jaxbeh.results import contrasts
from jaxbeh.results.criteria import Observations, evenly
from jaxbeh.results.fit import Fit
from jaxbeh.results.labelled import Labelled
from jaxbeh.results.studies import require_one_baseline
from jaxbeh.results.tables import stacked

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_CAPTIONS = {
    "fit": (
        "Response times, with each component and their sum. The solid vertical line is the fitted "
        "boundary with its 95% interval, and the dashed one the cutoff."
    ),
    "ratio": (
        "The log probability ratio against the time: above 0 favours a rapid response. It can turn "
        "back in a tail, but the classes (colours) do not."
    ),
    "sums": "Each person's running sums of the log ratio, in the order of their trials.",
    "scores": "Each person's share of rapid responses, by the model against by the cutoff.",
}
_ROWS = 512


class MixtureFit(Fit):
    """The result of fitting `jb.Mixture`."""

    @property
    def notes(self) -> tuple[str, ...]:
        """Plain sentences, the first of them on whether the times support a mixture."""
        _, bics = apart(self._support, self.by)
        verdicts = support.sentences(bics, self._groups, self.model.components)
        return *verdicts, *self._notes, *self._on_runs

    @cached_property
    def _on_runs(self) -> list[str]:
        """EM's intervals allow for runs, as do any that come from how people differ."""
        pooled = len(self._people) > len(self._members)
        if self.method == "em" or pooled or self.model.components == 1:
            return []
        found = self.previous_trial()
        return [
            "Rapid responses come in runs (see the previous trial). The model takes trials as "
            "independent, so the intervals of the weights are too narrow. Those of EM are not."
        ] * bool(((found["p_value"] < 0.01) & (found["estimate"] > 0)).any())

    @property
    def supported(self) -> bool:
        """Whether the mixture beats one skewed distribution, in every group. See `support`."""
        return bool(self._support["supported"].all())

    def support(self) -> pd.DataFrame:
        """Per group: the mixture's `bic`, those of its rivals, and `supported`."""
        return self._support.copy()

    def cells(self) -> pd.DataFrame:
        """Each weight, mean, SD and boundary by condition, for the median person."""
        return self._tables["cells"].copy()

    def boundary(self) -> pd.DataFrame:
        """The time up to which responses are rapid, with its 95% interval and the `cutoff`."""
        cells = self._boundaries
        return cells._replace(values=cells.values.assign(cutoff=self.model.cutoff)).table()

    @property
    def _boundaries(self) -> Labelled:
        cells = self._labelled_cells
        return cells.rows(cells.values["parameter"].str.startswith("boundary").to_numpy())

    def trials(self) -> pd.DataFrame:
        """The fitted rows, each classified at the estimate. Groups with no fit are left out.

        `responsibility[k]` and `p_contaminant` sum to 1. `log_ratio` is the log odds of the first
        component against the others. `p_rapid`, `rapid` and `component` never turn back with time.
        """
        data = self._data[[*self.by, *self._data.columns.drop(list(self.by))]]
        return beside(data, self._classified)

    def subjects(self) -> pd.DataFrame:
        """Each person's `rr_basic`, `rr_model`, sums and means of the log ratio, and odds ratio.

        Where people have their own weights and means, those follow with their limits.
        """
        return beside(self._people.keys, self._scores())

    def _scores(self) -> pd.DataFrame:
        under = preparation.times(self.model, self._data) < self.model.cutoff
        table = scores.per_person(self._people, self._classified, under)
        table = table.assign(previous_log_odds=self._pairs.log_odds)
        if self.model.components == 1:
            table[["rr_model", *scores.SUMS]] = np.nan
        varied = {i: x for i, x in self._fitted.items() if x.study.factors}
        own = {i: x.people() for i, x in varied.items() if x.study.subject == self._person}
        if not own:
            return table
        keys, _, values = stacked(self._groups, own, self._data)
        places = pd.MultiIndex.from_frame(keys[self._people.keys.columns])
        wanted = pd.MultiIndex.from_frame(self._people.keys)
        return beside(table, values.set_axis(places).reindex(wanted))

    def previous_trial(self) -> pd.DataFrame:
        """Whether a trial's class depends on the last one's: the log odds ratio, across people."""
        apart = [name for name in self.by if name not in self._person]
        columns = [*self._people.by, *self.model.trial[:-1]]
        strata = preparation.conditions(self.model, self._data, columns).codes
        return scores.previous_trial(
            self._people, self._pairs, strata, apart, self._generator(1, None)
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        methods = (self.summary, self.cells, self.boundary, self.support, self.subjects)
        methods += (self.previous_trial, self.overview, self.trials)
        return {method.__name__: method() for method in methods}

    def highlights(self) -> dict[str, pd.DataFrame]:
        plain = {"Parameters, with 95% intervals": self._tables["summary"]}
        shown = super().highlights() if self.model.predictors else plain
        if self.by and not self.model.predictors and len(self._keys) > 4:
            shown = dict(list(super().highlights().items())[1:])
        if self.model.components == 1:
            return shown
        columns = ["n", "rr_basic", "rr_model", "mean_abs_log_ratio"]
        return shown | {
            "Shares of rapid responses": beside(self._people.keys, self._scores()[columns]),
            "Log odds ratio with the previous trial's class": self.previous_trial(),
        }

    def _compared(self, quantity: str) -> contrasts.Compared:
        quantity, found, known = first_weight(quantity), {}, {}
        for i, draws in enumerate(self._draws):
            one = pd.DataFrame(index=range(1))
            own = {name: (one, x.reshape(1, -1)) for name, x in draws.population.items()}
            known |= (own := own | (self._fitted[i].cells() if i in self._fitted else {}))
            if quantity in own and (draws.statistics or self._tables["overview"]["converged"][i]):
                found[i] = own[quantity]
        if quantity not in known:
            raise ModelError(f"The fit has no {quantity!r}. {suggest(quantity, known)}")
        if not found:
            raise ModelError("No group converged, so there is nothing to compare.")
        if self._fitted:
            require_one_baseline([x.study for x in self._fitted.values()], quantity)
        return contrasts.from_draws(quantity, found, self._draws, self._tables["data"])

    def predict(self, repeats: int = 1, seed: int | None = None) -> pd.DataFrame:
        """The fitted design with simulated times, and the `true_component` of each: 0 for a stray.

        If sampled, each repeat uses one draw. With several, a column `repeat` counts from 0.
        """
        model, generator, tables = self.model, self._generator(repeats, seed), []
        design = self._data[list(names([*self.by, *model.groupings, *model.predictors]))]
        onset = self._data[model.rt].to_numpy() - preparation.times(model, self._data)
        for _ in range(repeats):
            times, component = np.empty(len(design)), np.empty(len(design), dtype=int)
            for i, rows in self._members.items():
                each = self._components.take(self._unit[rows])
                if self.method == "nuts":
                    fitted, study = self._fitted[i], self._fitted[i].study
                    each = study.components(*fitted.at(fitted.pick(generator, 1)[0]))
                    each = each.take(study.units.codes)
                drawn = simulation.draw(model, each, self._samples[i].strays, generator)
                times[rows], component[rows] = drawn
            table = assigned(design, {model.rt: onset + times})
            tables.append(beside(table, {"true_component": component}))
        return with_repeats(pd.concat(tables), repeats)

    def observations(self, *, by_trial: bool = False) -> Observations:
        model, total = self.model, self._tables["overview"]["log_likelihood"].sum(skipna=False)
        signatures = pd.util.hash_array(preparation.times(model, self._data).round(9))
        size = sum(x.study.coefficients.size for x in self._fitted.values())
        size = size or len(self._members) * (3 * model.components - len(model.fixed))
        weights = np.ones(len(signatures))
        return Observations("trial", "a trial", signatures, weights, size, self._pieces(), total)

    def _pieces(self) -> Iterator[tuple[Int[np.ndarray, " some"], Float[np.ndarray, "some draws"]]]:
        for i, fitted in self._fitted.items():
            sample, rows = self._samples[i], self._members[i]
            chosen = evenly(len(fitted.theta), len(rows))
            effects = fitted.laid_out(chosen, [len(f.levels) for f in fitted.study.factors])
            for some in np.array_split(np.arange(len(rows)), -(-len(rows) // _ROWS)):
                with precision.scope():
                    trials = fitted.study.hierarchy(sample, np.resize(some, (_ROWS, 1)))
                    values = np.asarray(row_log_prob(trials, fitted.theta[chosen], effects))
                yield rows[some], values.T[: len(some)] - sample.logged * sample.x[some, None]

    def _describe(self) -> tuple[list[str], list[str]]:
        pooled = bool(self.model.subject) and len(self._people) > len(self._groups)
        return describe(self.model, self.method, self._support["supported"], self._notes, pooled)

    _main_plot = "fit"

    def _captions(self) -> dict[str, str]:
        return _CAPTIONS if self.model.components > 1 else {"fit": _CAPTIONS["fit"]}

    def _plot(self, kind: str, group: Any) -> "Figure":
        from jaxbeh.mixture import plots

        rows = (
            np.arange(len(self._data))
            if group is None
            else self._members[self._group_number(group)]
        )
        if kind == "sums":
            order = self._order[0][np.isin(self._order[0], rows)]
            return plots.plot_sums(self._classified.iloc[order], self._people.codes[order])
        if kind == "scores":
            return plots.plot_scores(
                self._scores().iloc[np.unique(self._people.codes[rows])], self.model.cutoff
            )
        panels = plots.Panels(self.model, self._data.iloc[rows], self.by, self._boundaries)
        if kind == "ratio":
            return plots.plot_ratio(panels, self._classified.iloc[rows])
        return plots.plot_fit(panels, self._components, self._unit[rows])

    def _tree(self) -> "xr.DataTree":
        return Fit._tree(replace(self, _tables={**self._tables, "support": self._support}))

    @cached_property
    def _support(self) -> pd.DataFrame:
        stored = self._tables.get("support")
        return (
            support.table(self.model, self._tables["data"], self._groups)
            if stored is None
            else stored
        )

    @cached_property
    def _groups(self) -> Groups:
        return split(self._tables["data"], self.by)

    @cached_property
    def _used(self) -> Int[np.ndarray, " trials"]:
        """The rows of groups that were fitted. Every array of trials below has only these."""
        return np.flatnonzero(self._tables["scores"]["unit"] >= 0)

    @cached_property
    def _data(self) -> pd.DataFrame:
        return self._tables["data"].iloc[self._used]

    @cached_property
    def _unit(self) -> Int[np.ndarray, " trials"]:
        return self._tables["scores"]["unit"].to_numpy()[self._used]

    @cached_property
    def _members(self) -> dict[int, Int[np.ndarray, " size"]]:
        members = Groups(self._keys, self._groups.codes[self._used]).members()
        return {i: rows for i, rows in enumerate(members) if len(rows)}

    @cached_property
    def _samples(self) -> dict[int, Sample]:
        times = preparation.times(self.model, self._data)
        return {i: Sample(self.model, times[rows]) for i, rows in self._members.items()}

    @cached_property
    def _components(self) -> Components:
        return Components.from_rows(self._tables["components"], self.model.components)  # pyright: ignore

    @cached_property
    def _classified(self) -> pd.DataFrame:
        x, stray = np.empty((2, len(self._data)))
        for i, rows in self._members.items():
            x[rows], stray[rows] = (
                self._samples[i].x,
                self._samples[i].stray_log_prob(self._samples[i].x),
            )
        each = self._components.take(self._unit)
        *shares, p_stray = each.responsibilities(x, stray)[1]
        columns = (
            {"since_display": preparation.times(self.model, self._data)} if self.model.cycle else {}
        )
        columns |= {f"responsibility[{k}]": share for k, share in enumerate(shares, 1)}
        component = each.component(x)
        return pd.DataFrame(columns).assign(
            log_ratio=each.log_ratio(x),
            p_rapid=each.p_rapid(x),
            rapid=(component == 1) & (len(shares) > 1),
            component=component,
            p_contaminant=p_stray,
            is_contaminant=p_stray > 0.5,
        )

    @cached_property
    def _person(self) -> tuple[str, ...]:
        return preparation.people(self.model, self.by, self._data)

    @cached_property
    def _people(self) -> Groups:
        return split(self._data, names([*self.by, *self._person]))

    @cached_property
    def _order(self) -> tuple[Int[np.ndarray, " trials"], Int[np.ndarray, " trials"]]:
        places = self._tables["scores"]["place"].to_numpy()[self._used]
        return preparation.previous(self.model, self._data, self.by, places)

    @cached_property
    def _pairs(self) -> scores.Pairs:
        return scores.Pairs(self._people, self._classified, self._order[1])

    @cached_property
    def _fitted(self) -> dict[int, Fitted]:
        """Empty under EM, which has no formulas."""
        if self.method == "em":
            return {}
        found = {}
        for i, rows in self._members.items():
            least_sd = self._samples[i].least_sd * (self.method == "mle")
            frame, personal = self._data.iloc[rows], self.method == "nuts"
            found[i] = Fitted(
                Study(self.model, frame, personal=personal, least_sd=least_sd), self._draws[i]
            )
        return found
