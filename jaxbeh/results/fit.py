"""What every method returns."""

import abc
import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jaxbeh.arguments import checked
from jaxbeh.columns import apart
from jaxbeh.core.draws import Draws
from jaxbeh.core.request import Request
from jaxbeh.data.groups import Groups, group_label, group_labels, split
from jaxbeh.data.reading import Source
from jaxbeh.errors import ModelError, count, require_whole, suggest
from jaxbeh.results import calls, display, methods, plotting
from jaxbeh.results.check.summaries import Replicated
from jaxbeh.results.check.table import COLUMNS, compared
from jaxbeh.results.check.verdict import misfit_in_words
from jaxbeh.results.criteria import Observations
from jaxbeh.results.labelled import Labelled
from jaxbeh.results.nodes import to_nodes
from jaxbeh.results.questions import answers, contrasts
from jaxbeh.results.questions.contrasts import Columns
from jaxbeh.results.questions.grid import At
from jaxbeh.results.questions.measure import Measure
from jaxbeh.results.questions.of_summary import OfSummary
from jaxbeh.results.view import View

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_ONLY_SEEN = (
    "This model's fit describes the very trials that it saw, so it takes no new rows. Use "
    "predict() for those, or jb.simulate with values from the summary."
)


@cache
def versions() -> Mapping[str, str]:
    return {name: version(name) for name in ("jaxbeh", "jax", "numpyro")}


@dataclass(frozen=True, eq=False, repr=False)
class Fit(abc.ABC):
    """A fitted model. Its tables begin with the `by` columns and keep the user's labels.

    Attributes
    ----------
    model
        The model that was fitted.
    method, by, seed
        As `jb.fit` used them.
    versions
        The versions of jaxbeh, JAX and NumPyro that made the fit.
    """

    model: Any
    method: str
    by: tuple[str, ...]
    seed: int
    _notes: tuple[str, ...]
    versions: Mapping[str, str]
    _tables: Mapping[str, pd.DataFrame]
    _draws: tuple[Draws, ...] = ()  # For each group, where the method makes any.
    _call: Mapping[str, Any] = field(default_factory=dict)  # See docs/stored-format.md.
    _main_plot: ClassVar[str]
    _plots_on_request: ClassVar[tuple[str, ...]] = ()  # Kinds that `captions` may leave out.

    @classmethod
    def made(
        cls,
        request: Request,
        model: Any,
        notes: Iterable[str],
        tables: Mapping[str, pd.DataFrame],
        draws: tuple[Draws, ...],
    ) -> Self:
        asked = request.method, request.by, request.seed
        return cls(model, *asked, tuple(notes), versions(), tables, draws)

    @property
    def notes(self) -> tuple[str, ...]:
        """Plain sentences on units, rows left out, estimates at a bound and what failed."""
        return self._notes

    @property
    def converged(self) -> bool:
        """Whether each group passed the sampler's checks or reached a maximum, even at a bound."""
        return bool(self._tables["overview"]["converged"].all())

    @property
    def computed(self) -> dict[str, Any]:
        """The kind of `device`, the number of `devices`, the `precision` and the `batching`."""
        return dict(self._call.get("computed", {}))

    def summary(self) -> pd.DataFrame:
        """Each free coefficient: `parameter`, `scale`, `estimate`, `se`, `lower`, `upper` (95%).

        When sampled, `estimate` and `se` are the posterior mean and SD, and `ess` (bulk) and
        `r_hat` follow.
        """
        return self._tables["summary"].copy()

    def overview(self) -> pd.DataFrame:
        """One row per group: `n` trials, the `log_likelihood` at the estimate, and `converged`."""
        return self._tables["overview"].copy()

    @checked
    def contrast(
        self,
        quantity: str,
        between: Columns = None,
        within: Columns = None,
        *,
        average: bool = False,
        at: At | None = None,
    ) -> pd.DataFrame:
        """Differences, slopes and interactions in natural units, with 95% intervals and tests.

        Parameters
        ----------
        quantity
            A parameter such as `"k"`, a row of the summary, or arithmetic such as `"A + k"` and
            `"v[True] - v[False]"`. With group effects it is the median person's.
        between
            A factor gives the difference of each pair of levels, and a number with over two values
            its slope. A list gives the interaction. A column that is constant within each `by`
            group compares the groups. With none, the quantity itself is set against 0.
        within
            Columns whose levels are kept apart; that of the people gives each person's contrast.
            Other predictors are averaged over, with equal weights, but not a race's accumulators.
        average
            Give the mean of the `by` groups' contrasts, with a paired t interval.
        at
            Values of predictors to use in place of the data's, such as `{"coherence": [0, 0.5]}`.

        Returns
        -------
        `parameter`, `contrast` (such as `"speed - accuracy"`), `estimate`, `lower` and `upper`,
        after the columns that tell the rows apart. Then a posterior's `p_positive`, or a maximum's
        two-sided `p_value`. Groups with no maximum take no part.
        """
        return contrasts.contrast(self, quantity, between, within, average=average, at=at)

    @checked
    def draws(
        self, quantity: str | None = None, at: At | None = None, *, within: Columns = None
    ) -> pd.DataFrame:
        """A tidy table: `parameter`, any conditions, `chain`, `draw` and `value`.

        Parameters
        ----------
        quantity, at
            As in `contrast`. By default, every row of the summary, under its name there.
        within
            The column of people or items, for each one's own draws in place of the population's.
        """
        return answers.draws(self, quantity, at, within)

    @checked
    def correlate(self, quantity: str, covariate: Any) -> pd.DataFrame:
        """The population's correlation between people's true values and a covariate.

        It allows for the error of each person's estimate. A quantity that has conditions is
        averaged over them.

        Parameters
        ----------
        covariate
            A column of the data; a dict or Series by person; a file and its column, as a pair;
            another quantity of this fit; or a pair such as `(other_fit, "d")`. A fit alone stands
            for the same quantity in it.

        Returns
        -------
        `parameter`, `covariate`, `n` people, `estimate`, `lower`, `upper` and `p_positive`.
        `attrs["notes"]` names anyone who was left out.
        """
        from jaxbeh.results.questions.individual import correlate

        return correlate(self, quantity, covariate)

    @checked
    def reliability(self, quantity: str) -> pd.DataFrame:
        """The share of the variance between people that their trials determine, from 0 to 1.

        The columns are `parameter`, `n` people, `estimate`, `lower` and `upper`.
        """
        from jaxbeh.results.questions.individual import reliability

        return reliability(self, quantity)

    def with_answer(self, title: str, table: pd.DataFrame) -> Self:
        """A copy whose report shows a table, such as a `contrast`. It is saved with the fit."""
        if not (isinstance(title, str) and isinstance(table, pd.DataFrame)):
            raise ModelError("Give a title and then a table, such as fit.contrast('k', 'E').")
        notes = {**self._call.get("answers", {}), title: list(table.attrs.get("notes", ()))}
        name = f"answer_{list(notes).index(title) + 1}"
        changed = self._with_call(answers=notes)
        object.__setattr__(changed, "_tables", {**self._tables, name: table.copy()})
        return changed

    def _answers(self) -> list[tuple[str, Sequence[str], pd.DataFrame]]:
        """For the report: each one's title, notes and table."""
        kept = enumerate(self._call.get("answers", {}).items(), 1)
        return [(title, notes, self._tables[f"answer_{i}"]) for i, (title, notes) in kept]

    def _measure(self, quantity: str) -> Measure:
        """With no formulas, only a row of the summary."""
        return self._row_of_summary(quantity)

    def _row_of_summary(self, name: str) -> Measure:
        keys, summary = apart(self._tables["summary"], self.by)
        groups = Groups(self._keys, self._group_numbers(keys))
        return OfSummary(name, summary, groups, self._tables["data"], self._reported_draws)

    @property
    def _reported_draws(self) -> Sequence[Draws]:
        """Those that the summary describes."""
        return self._draws

    def _findings(self, effect: str) -> pd.DataFrame | None:
        """For `jb.power`, if the model has a test of this name: rows with `by` and `found`."""
        return None

    @abc.abstractmethod
    def _predict_fitted(self, repeats: int, generator: np.random.Generator) -> pd.DataFrame:
        """See `predict`."""

    def _predict_new(
        self, design: Source | int, repeats: int, generator: np.random.Generator, *, is_anew: bool
    ) -> pd.DataFrame:
        """If `is_anew`, every person and item is a new one."""
        raise ModelError(_ONLY_SEEN)

    def predict(
        self, data: Source | int | None = None, seed: int | None = None, *, repeats: int = 1
    ) -> pd.DataFrame:
        """Trials simulated from the fit. Times are in seconds, and empty where there is none.

        Parameters
        ----------
        data
            New rows, with the predictors and any stimuli. A person or item that the fit does not
            know is drawn from the population. Each repeat has its own draw of the parameters. By
            default the fitted rows are simulated, within their cuts, and only NUTS varies the
            parameters. A number here is taken as `repeats`.
        seed
            By default, that of the fit.
        repeats
            Above 1 the rows are repeated, and a column `repeat` counts from 0.
        """
        if isinstance(data, int | np.integer):
            return self.predict(seed=seed, repeats=int(data))
        generator = self._generator(repeats, seed)
        if data is None:
            return self._predict_fitted(repeats, generator)
        return self._predict_new(data, repeats, generator, is_anew=False)

    def log_likelihood(self, data: Source, **reading: Any) -> pd.DataFrame:
        """Held-out rows, each with the log of its likelihood averaged over the fit's uncertainty.

        A person or item that the fit does not know is drawn from the population. `reading` is any
        option of `jb.read`. `attrs["notes"]` counts the rows that were left out.
        """
        raise ModelError(_ONLY_SEEN)

    def check(self) -> pd.DataFrame:
        """Summaries of the data against the fit's predictions, and whether each is a `misfit`.

        It is worked out when first asked for, from trials simulated with the fit's seed. Groups
        that did not converge are left out, unless none did.

        Returns
        -------
        The columns of the people and the conditions, which are empty in a row that pools them; then
        `summary`, `observed`, `predicted`, `lower`, `upper` and `misfit`. A misfit lies outside
        `lower` and `upper`: it is too large for chance, allowing for the number of rows, and large
        enough to matter. Times are in seconds.
        """
        return self._check._replace(values=self._check.values[COLUMNS]).table()

    @cached_property
    def _check(self) -> Labelled:
        converged = self._tables["overview"]["converged"].to_numpy()
        groups = converged if converged.any() else ~converged
        return compared(self._replicated(groups, self._generator(1, None)))

    @abc.abstractmethod
    def _replicated(
        self, groups: Bool[np.ndarray, " groups"], generator: np.random.Generator
    ) -> Replicated:
        """The summaries that `check` compares, for those of these groups that can predict."""

    @cached_property
    def _why_unchecked(self) -> str:
        """A sentence for the verdict, unless there is a check to report."""
        if not self._tables["overview"]["converged"].any():
            return "Its predictions were not checked."
        try:
            _ = self._check
        except Exception as error:  # A user's sampler may raise anything, and a fit must print.
            return f"Its predictions could not be checked. {error}"
        return ""

    @property
    def _misfits(self) -> bool:
        return not self._why_unchecked and bool(self._check.values["misfit"].any())

    @abc.abstractmethod
    def observations(self, *, by_trial: bool = False) -> Observations:
        """What `jb.compare` scores: trials, or people unless it asks `by_trial`."""

    def evidence(self) -> pd.DataFrame:
        """The log of the marginal likelihood, from which Bayes factors follow.

        It is by bridge sampling for `"nuts"`, and by importance sampling for `"laplace"`. Your own
        priors are kept. A default one that is centred on the data gives way to one that is not.
        To set models against each other use `jb.compare`, which also gives them the same cuts.

        Returns
        -------
        A row per `by` group: `log_evidence`, its Monte Carlo error `se`, and whether the two are
        `reliable`. `attrs["notes"]` states the priors.
        """
        from jaxbeh.results import evidence  # Here, since NumPyro is slow to import.

        fit = evidence.with_evidence(self)
        return evidence.evidence_table(fit, evidence.evidences_of(fit))

    @checked
    def plot(
        self,
        kind: str | None = None,
        group: Any = None,
        *,
        split: str | Sequence[str] | None = None,
        along: str | None = None,
    ) -> "Figure":
        """A matplotlib figure of one of the kinds in `captions`, by default the model's main one.

        Parameters
        ----------
        group
            The label of one `by` group, person or learner, for the kinds that can show one.
        split
            Any column of the data, or several, whose values are shown apart. No formula need use
            it. A number with over 12 values is cut into thirds.
        along
            The column whose values are compared within a panel: the conditions of `"delta"` and
            `"qp"`, or the number on the x axis of `"psychometric"` and `"chronometric"`. By
            default it is a predictor.
        """
        return plotting.figure(self, kind, group, split, along)

    @abc.abstractmethod
    def _plot(self, view: View) -> "Figure":
        """One of `_captions`. Plotting is slow to import, so each model does so here."""

    def captions(self) -> dict[str, str]:
        """Each kind of plot, and what it shows."""
        return plotting.captions(self)

    @abc.abstractmethod
    def _captions(self) -> dict[str, str]: ...

    @abc.abstractmethod
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table of results, under the name of its method. `check` is apart: it simulates."""

    def highlights(self) -> dict[str, pd.DataFrame]:
        """The tables to read first, under their titles."""
        return display.estimates(self._tables["summary"], self._labelled_cells)

    @checked
    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the rows used, checks, estimates, plots and methods as one HTML file."""
        from jaxbeh.results.report import write_report  # Here, since Jinja is slow to import.

        source = {"files": self._call.get("data"), "command": self._call.get("command")}
        write_report(path, self, self._paragraph(), self._checks(), **source)

    def methods(self) -> str:
        """A paragraph for a paper's methods section, and after it the works that it cites."""
        paragraph = self._paragraph()
        return "\n\n".join([paragraph, *methods.references(paragraph, self.model)])

    def code(self) -> str:
        """Python that makes this fit again. In it, `data` stands for a table that was passed."""
        options = {"method": self.method, **({"by": self.by} if self.by else {})}
        options |= {**self._call.get("options", {}), "seed": self.seed}
        return calls.as_python(self.model, self._call, options)

    @abc.abstractmethod
    def _describe(self) -> tuple[list[str], list[str]]:
        """Sentences for `methods`: on the model, and on how it was estimated."""

    def _paragraph(self) -> str:
        (model, estimation), checks = self._describe(), self._checks()
        converged = self._tables["overview"]["converged"]
        sentences = [
            *model,
            *methods.on_rows(self._extent(), len(converged), self.by, self._notes),
            estimation[0],
            *methods.on_priors(self._notes),
            *(methods.on_sampler(checks, self._notes) if "Highest R-hat" in checks else ()),
            *estimation[1:],
            *methods.on_outcome(converged, self.versions, self.seed),
        ]
        return " ".join(sentences)

    def _checks(self) -> dict[str, str]:
        converged = self._tables["overview"]["converged"]
        _, summary = apart(self._tables["summary"], self.by)
        share = f"{converged.sum():,} of {count(len(converged), 'fit')}"
        checks = {"Converged": share if self.by else "yes" if self.converged else "NO"}
        if "r_hat" not in summary or summary["r_hat"].isna().all():
            return checks
        divergent = sum(int(x.statistics["diverging"].sum()) for x in self._draws if x.statistics)
        found = f"{summary['r_hat'].max():.3f}", f"{summary['ess'].min():,.0f}", f"{divergent:,}"
        return checks | dict(zip(methods.GOALS, found, strict=True))

    def _repr_html_(self) -> str:
        from jaxbeh.results.report import for_notebook

        return for_notebook(self)

    @checked
    def to_datatree(
        self, *, log_likelihood: bool = False, predictive: bool = False
    ) -> "xr.DataTree":
        """The whole fit as a tree: a node per table, and any draws in ArviZ's layout.

        Parameters
        ----------
        log_likelihood
            Add that of each observation at each draw, which ArviZ's `loo` and `compare` need.
        predictive
            Add `posterior_predictive` and `observed_data`, which its predictive plots need.
        """
        from jaxbeh.results.arviz_groups import with_groups

        return with_groups(self._tree(), self, log_likelihood=log_likelihood, predictive=predictive)

    def _tree(self) -> "xr.DataTree":
        from jaxbeh.results import storage

        header = {
            "model": type(self.model).__name__,
            "arguments": self.model.to_plain(),
            "method": self.method,
            "by": self.by,
            "seed": self.seed,
            "notes": self._notes,
            "versions": dict(self.versions),
            "call": dict(self._call),
        }
        labels = group_labels(self._keys) if self.by else None
        return storage.to_tree(header, self._tables, to_nodes(self._draws, labels))

    @checked
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole fit as netCDF, for `jb.load`. A failed write leaves `path` as it was."""
        from jaxbeh.results import storage

        storage.write(self._tree(), path)

    def headline(self) -> str:
        """What was fitted to how much, whether it converged, and any misfit that `check` finds."""
        overview = self._tables["overview"]
        groups = f", in {count(len(overview), 'group')} by {'/'.join(self.by)}" if self.by else ""
        name = type(self.model).__name__
        return f"{name} fitted by {self.method} to {self._extent()}{groups}. {self._verdict}"

    @cached_property
    def _verdict(self) -> str:
        failed = (~self._tables["overview"]["converged"]).sum()
        convergence = "It converged"
        if failed:
            convergence = "It did NOT converge" + (f" for {failed} of them" if self.by else "")
        if self._why_unchecked:
            return f"{convergence}. {self._why_unchecked}"
        if not self._misfits:
            others = " in the others" if failed else ""
            return f"{convergence}. A check of its predictions found no misfit{others}."
        link = ". Of the others, it" if failed else ", but"
        return f"{convergence}{link} {misfit_in_words(self._check)}"

    def _with_call(self, **more: Any) -> Self:
        """Unlike `replace`, this keeps what has been worked out on request."""
        changed = copy.copy(self)
        object.__setattr__(changed, "_call", {**self._call, **more})
        return changed

    def _extent(self) -> str:
        _, overview = apart(self._tables["overview"], self.by)
        trials = count(int(overview["n"].sum()), "trial")
        if "people" not in overview:
            return trials
        return f"{trials} of {count(int(overview['people'].sum()), 'participant')}"

    @property
    def _keys(self) -> pd.DataFrame:
        return apart(self._tables["overview"], self.by)[0]

    @property
    def _labelled_cells(self) -> Labelled:
        return Labelled.from_cells(self._tables["cells"], self.by, self.model.variables)

    def _of_converged(self) -> Labelled:
        """The cells, or else the summary, of the groups that converged."""
        if "cells" in self._tables:
            rows = self._labelled_cells
        else:
            keys, values = apart(self._tables["summary"], self.by)
            rows = Labelled.of(values, keys=keys)
        converged = self._tables["overview"]["converged"].to_numpy()
        return rows.rows(converged[self._group_numbers(rows.keys)])

    def _group_numbers(self, keys: pd.DataFrame) -> np.ndarray:
        """The group of each row of `by` columns."""
        if not self.by:
            return np.zeros(len(keys), dtype=int)
        return pd.MultiIndex.from_frame(self._keys).get_indexer(pd.MultiIndex.from_frame(keys))

    def _traits(self) -> pd.DataFrame:
        """A row per group, with every column of the data that is constant within each."""
        data = self._tables["data"]
        per_group = data.groupby(split(data, self.by).codes)
        constant = (per_group.nunique(dropna=False) == 1).all()
        return per_group.first().loc[:, constant].reset_index(drop=True)

    def _generator(self, repeats: int, seed: int | None) -> np.random.Generator:
        """For `predict`, once its arguments are checked."""
        seed = self.seed if seed is None else seed
        require_whole("repeats", repeats, least=1)
        require_whole("seed", seed, least=0)
        # Not the stream of `jb.simulate` at that seed, whose noise may be in the data.
        return np.random.default_rng([seed, 1])

    def _group_number(self, group: Any) -> int:
        labels = group_labels(self._keys)
        heights = self._tables["overview"]["log_likelihood"].to_numpy()
        fitted = {label: i for i, label in enumerate(labels) if not pd.isna(heights[i])}
        wanted = group_label(group)
        if wanted not in fitted:
            raise ModelError(f"No fitted group is called {wanted!r}. {suggest(wanted, fitted)}")
        return fitted[wanted]

    def __repr__(self) -> str:
        return "\n".join([self.headline(), *(f"- {note}" for note in self.notes)])
