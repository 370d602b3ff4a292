"""A fitted learning model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.arguments import checked
from jaxbeh.columns import apart, beside, make_room
from jaxbeh.data.groups import Groups, group_labels, split
from jaxbeh.design.declaration import probability
from jaxbeh.design.values import with_repeats
from jaxbeh.errors import ModelError, require_whole, suggest
from jaxbeh.inference.progress import progress
from jaxbeh.learning import estimated, groups, integrated, simulation
from jaxbeh.learning.events import CURVES, first_staying, in_words, learning_trials
from jaxbeh.learning.learners import Steps, separate
from jaxbeh.learning.likelihood import Parameters
from jaxbeh.learning.preparation import Trials
from jaxbeh.learning.write_up import describe
from jaxbeh.numerics import precision
from jaxbeh.results.criteria import Observations
from jaxbeh.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PAIRED, _PLOTTED_PAIRS, _PLOTTED_LEARNERS = 2000, 50, 6
_CAPTIONS = {
    "groups": (
        "Each group's mean curve and their difference, with 95% intervals over learners on each "
        "trial; and the share above chance by each trial, with those who never were censored."
    ),
    "overview": (
        "Every learner's curve, with their mean; and each learner's probability of being above "
        "chance (without answers: improved), sorted by learning trial, which the dots mark."
    ),
    "curves": (
        f"Medians and 95% bands with the raw responses, for up to {_PLOTTED_LEARNERS} learners. "
        "Vertical lines mark the trials from which each probability stays over the certainty."
    ),
    "pairwise": (
        "The probability that the first learner's state is higher on one trial than on an earlier "
        "one. Outlines mark 0.05 and 0.95."
    ),
}


class LearningFit(Fit):
    """The result of fitting `jb.Learning`."""

    def curves(self) -> pd.DataFrame:
        """A row per trial, gaps included.

        `accuracy`, `rt` and `state` are medians, each with `_lower` and `_upper` (95%). Then come
        `p_above_chance` and `p_improved`, the paper's modes under `"em"` and `"mle"`, and the data.
        """
        return self._tables["curves"].copy()

    def learning_trials(self, certainty: float | None = None) -> pd.DataFrame:
        """The trials from which each learner is `above_chance` and `improved`; missing if never.

        They are the user's trial labels, or else counted from 1.
        """
        level = self.model.certainty if certainty is None else probability("certainty", certainty)
        found = learning_trials(self._tables["curves"], self._labels, self._members, level)
        return beside(self._keys, found)

    def pairwise(self, group: Any = None, every: int = 1) -> pd.DataFrame:
        """The `probability` that the state is higher on a `later` trial than on an `earlier` one.

        `group` is one learner's label, and `every` thins the trials. It is computed on request.
        """
        require_whole("every", every, least=1)
        numbers = self._fitted if group is None else [self._group_number(group)]
        sizes = np.array([-(-self._learners[i].length // every) for i in numbers])
        if (sizes**2).sum() > 5 * MOST_PAIRED**2 or sizes.max() > MOST_PAIRED:
            raise ModelError(
                f"That is {(sizes**2).sum() // 2:,} pairs. The limits are {MOST_PAIRED:,} trials "
                "of one learner and 10 million pairs. Choose a `group`, or thin with `every`."
            )
        tables = []
        with progress("Comparing trials") as advance:
            for i in numbers:
                chosen = np.arange(0, self._learners[i].length, every)
                earlier, later = np.triu_indices(len(chosen), 1)
                labels = self._labels.array.take(self._members[i][chosen])
                columns = {"earlier": labels.take(earlier), "later": labels.take(later)}
                own = pd.DataFrame(columns).assign(
                    probability=self._pairs(i, chosen)[earlier, later]
                )
                tables.append(make_room(self._keys.iloc[[i]], own).merge(own, how="cross"))
                advance(1 / len(numbers))
        return pd.concat(tables, ignore_index=True)

    def highlights(self) -> dict[str, pd.DataFrame]:
        summary, found = self._tables["summary"], in_words(self.learning_trials())
        found = found if self.model.correct else found.drop(columns="above_chance")
        alone = len(self._keys) == 1 and len(summary)
        shown = {"Parameters, with 95% intervals": summary} if alone else {}
        return shown | {"Learning trials": found}

    def tables(self) -> dict[str, pd.DataFrame]:
        methods = (self.summary, self.learning_trials, self.curves, self.overview)
        groups = {"groups": self._tables["groups"].copy()} if "groups" in self._tables else {}
        return {method.__name__: method() for method in methods} | groups

    def with_groups(self, between: str, **options: Any) -> Self:
        """A copy whose tables, plots and report have this `contrast`, by default of accuracy."""
        options = {"quantity": "accuracy" if self.model.correct else "rt"} | options
        tables = {**self._tables, "groups": self.contrast(between=between, **options)}
        given = {name: x for name, x in {"between": between, **options}.items() if x is not None}
        return replace(self, _tables=tables, _call={**self._call, "groups": given})

    def code(self) -> str:
        given = ", ".join(f"{name}={x!r}" for name, x in self._call.get("groups", {}).items())
        return super().code() + f"\nfit = fit.with_groups({given})" * bool(given)

    @checked
    def contrast(
        self,
        quantity: str,
        between: str,
        within: str | Sequence[str] | None = None,
        *,
        average: bool = False,
        learner: str | Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """Each group's mean curve, and each pair's difference, with t intervals over learners.

        Parameters
        ----------
        quantity
            `"accuracy"`, `"rt"`, `"state"`, `"p_above_chance"` or `"p_improved"`.
        between, within
            Columns that are constant within each `by` group: the one to compare, and any to keep
            apart.
        average
            Makes no difference, since the curves are always averaged.
        learner
            The column or columns that name a learner who has several runs. Those are averaged
            first, and learners who are in both levels are compared with themselves.

        Returns
        -------
        A row for each `contrast` (a level, or a difference) and `trial` (counted from 1), with `n`
        learners, `estimate`, `lower` and `upper`; and `above_chance`, the share who are so by that
        trial, with its limits. Those who never are count as censored at their last trial.
        """
        quantity = {"above_chance": "p_above_chance", "improved": "p_improved"}.get(
            quantity, quantity
        )
        known = [
            x
            for x in CURVES
            if not x.endswith(("_lower", "_upper")) and self._tables["curves"][x].notna().any()
        ]
        if quantity not in known:
            raise ModelError(f"The fit has no curve {quantity!r}. {suggest(quantity, known)}")
        values = np.full((len(self._keys), max(map(len, self._members))), np.nan)
        column = self._tables["curves"][quantity].to_numpy()
        for row, members in zip(values, self._members, strict=True):
            row[: len(members)] = column[members]
        events = self._events("p_above_chance", self.model.certainty)
        runs = groups.Runs(values, self._groups.sizes, events, np.arange(len(values)))
        converged = self._tables["overview"]["converged"].to_numpy()
        rows = groups.contrast(
            runs, self._traits(), converged, self.by, quantity, between, within, learner
        )
        if not self.model.correct:
            rows = rows._replace(values=rows.values.drop(columns=groups.SHARES))
        return rows.table()

    def predict(self, repeats: int = 1, seed: int | None = None) -> pd.DataFrame:
        """New answers and times for each trial, drawn about the fitted curves.

        Each trial's state is drawn apart, from two half-normals that match its median and band.
        """
        curves, generator = self._tables["curves"], self._generator(repeats, seed)
        rows = np.tile(np.flatnonzero(curves["state"].notna()), repeats)
        noise = np.sqrt([self._parameters(i).r for i in range(len(self._keys))])
        steps = Trials(*(part.iloc[rows] for part in self._steps))
        table = simulation.about_curves(
            self.model, steps, noise[self._groups.codes[rows]], generator
        )
        return with_repeats(table, repeats)

    def observations(self, *, by_trial: bool = False) -> Observations:
        if self.method not in ("em", "mle"):
            raise ModelError(
                "Learning fits are compared by AIC and BIC, so fit them by 'em' or 'mle'."
            )
        runs = pd.DataFrame(np.vstack([np.column_stack(x.run) for x in self._learners]).round(9))
        seen = runs[(runs[1] > 0) | (runs[4] > 0)].drop(columns=2)
        signatures = pd.util.hash_pandas_object(seen, index=False).to_numpy()  # pyright: ignore
        size = int(self._tables["summary"]["estimate"].notna().sum())
        total = self._tables["overview"]["log_likelihood"].sum(skipna=False)
        return Observations("trial", "a trial", signatures, np.ones(len(seen)), size, (), total)

    def _describe(self) -> tuple[list[str], list[str]]:
        return describe(self.model, self.method, compared="groups" in self._tables)

    _main_plot = "curves"

    def _captions(self) -> dict[str, str]:
        absent = {"overview": len(self._keys) == 1, "groups": "groups" not in self._tables}
        return {kind: text for kind, text in _CAPTIONS.items() if not absent.get(kind)}

    @checked
    def plot(self, kind: str | None = None, group: Any = None) -> "Figure":
        """As `Fit.plot`. One learner has an `"overview"` too, though the report leaves it out."""
        return self._plot(kind, group) if kind == "overview" else super().plot(kind, group)

    def _plot(self, kind: str, group: Any) -> "Figure":
        from jaxbeh.learning import plots

        if kind == "groups":
            return plots.plot_groups(self._tables["groups"], list(self._tables["data"].columns))
        numbers, labels = (
            self._fitted if group is None else [self._group_number(group)],
            group_labels(self._keys) or [""],
        )
        events = [
            self._events(f"p_{name}", self.model.certainty) for name in ("above_chance", "improved")
        ]
        shown = [
            plots.Learner(
                labels[i],
                self._steps.labels.iloc[self._members[i]],
                self._steps.values.iloc[self._members[i]],
                events[0][i],
                events[1][i],
            )
            for i in (numbers if kind == "overview" else numbers[:_PLOTTED_LEARNERS])
        ]
        if kind == "pairwise":
            chosen = np.unique(
                np.linspace(0, len(shown[0].curves) - 1, _PLOTTED_PAIRS).round().astype(int)
            )
            return plots.plot_pairwise(
                self.model, shown[0], chosen, self._pairs(numbers[0], chosen)
            )
        return (plots.plot_curves if kind == "curves" else plots.plot_overview)(self.model, shown)

    def _pairs(self, i: int, chosen: Int[np.ndarray, " some"]) -> Float[np.ndarray, "some some"]:
        if self.method == "nuts":
            x = self._draws[i].effects["state"].values[..., chosen].reshape(-1, len(chosen))
            return np.array([(x > earlier[:, None]).mean(0) for earlier in x.T])
        with precision.scope():
            if self.method == "grid":
                return integrated.pairwise(self.model, self._learners[i], chosen)
            return estimated.pairwise(self._learners[i], self._parameters(i), chosen)

    def _parameters(self, i: int) -> Parameters:
        """The estimates, and what was held."""
        summary = self._tables["summary"]
        size = len(summary) // len(self._keys)
        own = summary.iloc[i * size : (i + 1) * size].dropna(subset="estimate")
        return Parameters(
            **estimated.held(self.model) | dict(zip(own["parameter"], own["estimate"], strict=True))
        )

    def _events(self, name: str, level: float) -> Int[np.ndarray, " learners"]:
        values = self._tables["curves"][name].to_numpy()
        return np.array([first_staying(values[members], level) for members in self._members])

    @cached_property
    def _steps(self) -> Trials:
        return Trials(*apart(self._tables["curves"], [*self.by, *self.model.trial]))

    @cached_property
    def _groups(self) -> Groups:
        return split(self._steps.labels, self.by)

    @cached_property
    def _members(self) -> list[Int[np.ndarray, " trials"]]:
        return self._groups.members()

    @cached_property
    def _learners(self) -> list[Steps]:
        return separate(self._steps, self.by, noise_known="r" in self.model.fixed)

    @property
    def _fitted(self) -> list[int]:
        return np.flatnonzero(self._tables["overview"]["log_likelihood"].notna()).tolist()

    @cached_property
    def _labels(self) -> pd.Series:
        """Each step's trial number, or text such as `2/17` where several columns give it."""
        labels, values = self._steps
        columns = labels[list(self.model.trial)] if self.model.trial else values[["trial"]]
        return (
            pd.Series(group_labels(columns), dtype="string")
            if columns.shape[1] > 1
            else columns.iloc[:, 0].astype("Int64")
        )
