"""Signal detection for a population: its group effects, its hierarchy and its summary's rows."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from jaxbeh.arguments import names
from jaxbeh.core.compiled.hierarchy import Hierarchy, row_log_prob
from jaxbeh.core.compiled.packing import round_up
from jaxbeh.core.compiled.quadratic import expand
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.problem import Derived
from jaxbeh.core.starts import FirstGuess
from jaxbeh.core.structure import with_people
from jaxbeh.core.trials import Trials
from jaxbeh.data.groups import Groups, group_labels, split
from jaxbeh.data.table import Table
from jaxbeh.design.effects import Effect, Factor
from jaxbeh.design.formula import Formula
from jaxbeh.design.links import IDENTITY
from jaxbeh.design.parameter import LinkedParameter
from jaxbeh.design.structure import for_every_sd, group_factors
from jaxbeh.errors import DataError, ModelError, listing
from jaxbeh.inference.mle import quadrature
from jaxbeh.numerics import precision
from jaxbeh.sdt import compiled, correlation
from jaxbeh.sdt.likelihood import threshold_weights
from jaxbeh.sdt.model import IF_CORRELATED, MEANS
from jaxbeh.sdt.problem import DetectionProblem
from jaxbeh.sdt.quantities import MEASURES
from jaxbeh.sdt.widths import guess_with_widths

_MANY_ROWS = 16
_MANY_PEOPLE = 256  # From here on, padding costs a lone fit more than a shared program saves.
_LEAST_SHARE_USED = 0.4  # Of a scale's ratings, for it to be quicker to score them all together.
_FIRST_SD = 0.3
_SPREADS = {
    "sd(d | subject)": "sigma_d",
    "sd(c | subject)": "sigma_c",
    "cor(d, c | subject)": "correlation_d_c",
    "cor(c, d | subject)": "correlation_d_c",
}


class PopulationProblem(DetectionProblem):
    samples_from_laplace = False

    @property
    def heeds_scatter(self) -> bool:
        """Its parameters hardly trade off, and its false positives on real people are nominal."""
        return False

    # The rows of its hierarchy and the levels of each layer, if it is padded beyond its `sizes`.
    padded_sizes: tuple[int, ...] | None = None

    @classmethod
    def for_groups(cls, trials: Trials, groups: Groups) -> list[Self]:  # pyright: ignore
        """Those of like size are padded to one, so that they share compiled programs."""
        problems = super().for_groups(trials, groups)
        alike: dict[tuple[int, ...], list[Self]] = {}
        for problem in problems:
            with contextlib.suppress(DataError, ModelError):  # `check` will raise it again.
                rows, *levels = problem.sizes
                scale = len(problem.trials.scale)
                bulk = max(rows, 256).bit_length() // 2
                kind = len(levels), scale, problem._answers_per_row, bulk
                alike.setdefault(kind, []).append(problem)
        for members in alike.values():
            first, *others = members
            # Where each rating has a row, the rows of one design vary between its simulations.
            if not others and len(first.people) >= _MANY_PEOPLE and first._answers_per_row > 1:
                continue
            largest = np.max([problem.sizes for problem in members], axis=0).tolist()
            for problem in members:
                problem.padded_sizes = tuple(round_up(size, least=4) for size in largest)
        return problems

    def without_spare_levels(self) -> Self:
        problem = type(self)(self.trials, rows=self.rows)
        if self.padded_sizes:
            problem.padded_sizes = self.padded_sizes[0], *self.sizes[1:]
        return problem

    # Its unknowns.

    def _row_name(self, parameter: LinkedParameter) -> str:
        return parameter.name if parameter.formula.variables else MEANS[parameter.name]

    @cached_property
    def _formulas(self) -> list[Formula]:
        """Each person keeps an intercept, since `sigma_d` and `sigma_c` are its SDs."""
        return with_people(self.model, self.trials.frame, self.personal, keeps_intercept=True)

    def _factors(self) -> Sequence[Factor]:
        model = self.model
        widths = self.trials.widths
        people = Factor("subject", self.people, _SPREADS)
        factors = group_factors(self._formulas, self.trials.frame, people)
        is_asked = self.trials.is_correlated or "correlation_d_c" in (*model.priors, *model.fixed)
        if (widths or is_asked) and {"d", "c"} <= set(people.names):
            people.correlate(["d", "c"])
        people.effects += [Effect(name, name, None, "sigma_width") for name in widths]
        return factors

    def true_values(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """An effect that no formula spells out is the same in everyone, unless its SD is given."""
        values = super().true_values(given)
        if "sd" in values:
            return values
        pairs = zip(self._formulas, self.model.formulas, strict=True)
        completed = {formula.parameter for formula, written in pairs if formula != written}
        for effect in self.structure.factors[0].effects:
            is_added = effect.parameter in completed and effect.sd not in _SPREADS.values()
            if is_added and effect.sd in self.structure.free_sds:
                values.setdefault(effect.sd, 0.0)
        return values

    @property
    def assumed_common(self) -> tuple[str, ...]:
        """Where only the differences between people show `sigma_s`, its interval rests on them."""
        _, c, _ = self.model.formulas
        return super().assumed_common if self.trials.widths or c.variables else ()

    @cached_property
    def people(self) -> Groups:
        return split(self.trials.frame, self.model.subject)

    @property
    def assumes_independence(self) -> bool:
        """Whether `sigma_s` is estimated from yes and no, with `d` and `c` uncorrelated."""
        people = self.structure.factors[0]
        are_correlated = any(
            {"d", "c"} <= {people.effects[i].parameter for i in members}
            for members in people.correlated
        )
        is_free = bool(self.structure.blocks["sigma_s"].free)
        return is_free and not self.trials.widths and not are_correlated

    @property
    def derived(self) -> Mapping[str, Derived]:  # pyright: ignore[reportIncompatibleVariableOverride]
        if not self.assumes_independence:
            return MEASURES
        in_cells = Derived(("sigma_s",), correlation.in_cells, (IF_CORRELATED, "sigma_s"))
        return {IF_CORRELATED: in_cells, **MEASURES}

    def population(self, theta: Float[np.ndarray, "draws theta"]) -> dict[str, np.ndarray]:
        """A parameter with predictors also has its average over their cells."""
        free = self.coefficients.reported(theta)
        rows = {}
        for name, mean in MEANS.items():
            block = self.structure.blocks[name]
            if block.free and not block.is_constant:
                rows[mean] = block.parameter.link.inverse(
                    correlation.average(self.structure, name, theta)
                )
            rows |= {block.names[i]: free[block.names[i]] for i in block.free}
        if self.assumes_independence:
            correlations = correlation.possible(len(theta), self.counts)
            factor = correlation.factor_on_sigma_s(self.structure, theta, correlations)
            rows[IF_CORRELATED] = rows["sigma_s"] * factor
        return rows | self.structure.spreads(theta) | free

    def check(self) -> None:
        if len(self.people) == 1:
            rows = Table(self.trials.frame).rows(self.people.codes == 0)
            raise DataError(
                f"The data have only one person, {group_labels(self.people.keys)[0]!r} in "
                f"{listing(self.model.subject)} ({rows}). A population needs at least two. To fit "
                "each observer alone, put that column in `by`, and use no group effects."
            )
        super().check()

    def first_guess(self) -> FirstGuess:
        blocks = self.structure.blocks
        values = {blocks[name].parameter.name: x for name, x in self.usual_values(0).items()}
        theta = self.structure.start(values, dict.fromkeys(blocks, _FIRST_SD))
        return FirstGuess(theta[None], np.zeros(self.hierarchy.layers[0].shape).T)

    @cached_property
    def given_priors(self) -> dict[str, Any]:
        """With predictors, the prior of a mean holds for its parameter in each condition."""
        rows = {MEANS[x.name]: self._row_name(x) for x in self.model.parameters}
        given = {rows.get(name, name): prior for name, prior in self.model.priors.items()}
        return for_every_sd(given, self.structure.free_sds)

    # Its log likelihood.

    @cached_property
    def _stimulus_in_cell(self) -> Int[np.ndarray, " answers"]:
        row, signal, _, _ = self.trials.answers
        return 2 * self.trials.cells.codes[row] + signal

    @cached_property
    def _answers_per_row(self) -> int:
        """A row counts the whole scale, unless most counts would be 0, as they are with items."""
        scale = len(self.trials.scale)
        kind = self._stimulus_in_cell
        used = len(np.unique(kind * scale + self.trials.answers.category))
        is_sparse = used < _LEAST_SHARE_USED * scale * len(np.unique(kind))
        return 1 if is_sparse else scale

    @cached_property
    def _merged(self) -> tuple[Int[np.ndarray, " rows"], Int[np.ndarray, " answers"]]:
        """Answers with the same parameters share a row: each row's first, and each answer's row."""
        kind = self._stimulus_in_cell
        if self._answers_per_row == 1:
            kind = kind * len(self.trials.scale) + self.trials.answers.category
        _, first, merged_row = np.unique(kind, return_index=True, return_inverse=True)
        return first, merged_row

    @property
    def sizes(self) -> tuple[int, ...]:
        return len(self._merged[0]), *(len(factor.levels) for factor in self.structure.factors)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        answers = self.trials.answers
        first, merged_row = self._merged
        size, *_ = self.padded_sizes or self.sizes
        counts = np.zeros((size, self._answers_per_row))
        np.add.at(counts, (merged_row, answers.category % self._answers_per_row), answers.trials)
        first_of_row = np.unique(answers.row, return_index=True)[1]
        log_orders = np.bincount(merged_row[first_of_row], self.trials.log_orders, size)
        order = np.arange(size)
        if size > _MANY_ROWS * len(self.people):
            # A sum by person waits on itself when that person's rows are neighbours.
            order = np.random.default_rng(0).permutation(order)
        chosen = np.resize(first, size)[order]
        hierarchy = self._lay_out(chosen, counts[order].T, log_orders[order])
        if hierarchy.approximate is not compiled.guess_probit or len(hierarchy.layers) == 1:
            return hierarchy
        return self._with_coarse_rows(hierarchy, chosen)

    def single_trials(self, answers: Int[np.ndarray, " rows"]) -> Hierarchy:
        """The hierarchy with a row for one trial of each of these answers."""
        counts = np.ones((1, len(answers)))
        if not self.trials.widths:
            counts = np.eye(2)[:, self.trials.answers.category[answers]]
        return self._lay_out(answers, counts, np.zeros(len(answers)))

    def _with_coarse_rows(
        self, hierarchy: Hierarchy, answers: Int[np.ndarray, " rows"]
    ) -> Hierarchy:
        """The probit guess is for people alone, so it needs no row for each item."""
        row, signal, _, _ = self.trials.answers
        cell = split(self.trials.frame, names([*self.model.subject, *self.model.predictors])).codes
        kind = 2 * cell[row[answers]] + signal[answers]
        _, first, place = np.unique(kind, return_index=True, return_inverse=True)
        coarse = self._lay_out(answers[first], np.zeros((2, len(first))), np.zeros(len(first)))
        coarse = replace(coarse, layers=coarse.layers[:1])
        return replace(hierarchy, data=hierarchy.data._replace(coarse=coarse, place=place))

    def _lay_out(
        self,
        answers: Int[np.ndarray, " rows"],
        counts: Float[np.ndarray, "answers_per_row rows"],
        log_orders: Float[np.ndarray, " rows"],
    ) -> Hierarchy:
        row, signal, category, _ = (x[answers] for x in self.trials.answers)
        _, *levels = self.padded_sizes or self.sizes
        layers = tuple(
            factor.lay_out(self.coefficients, row, size)
            for factor, size in zip(self.structure.factors, levels, strict=True)
        )
        people = layers[0]
        predictors = self.structure.lay_out(row)[: len(MEANS)]
        if widths := self.trials.widths:
            lowest = category if len(counts) == 1 else np.zeros_like(category)
            edges = lowest + np.arange(len(counts) + 1)[:, None]
            data = compiled.Ratings(
                predictors,
                signal.astype(float),
                np.ascontiguousarray(counts),
                (edges * people.levels + people.level).astype(np.int32),
                self.coefficients.constants(widths),
                threshold_weights(len(self.trials.scale)),
            )
            return Hierarchy(compiled.ratings_log_prob, guess_with_widths, data, layers)
        no, yes = np.ascontiguousarray(counts)
        data = compiled.YesNo(predictors, signal.astype(float), no, yes, log_orders)
        d, c, _ = self.model.parameters
        is_probit = d.link == c.link == IDENTITY and "sigma_s" not in people.parameters
        approximate = compiled.guess_probit if is_probit else expand
        return Hierarchy(compiled.yes_no_log_prob, approximate, data, layers)

    def own_log_likelihood(self, estimate: Estimate) -> float:
        """With people integrated out, or given every effect if there are items."""
        if len(self.structure.factors) > 1:
            return self.given_effects(estimate)
        hierarchy = self.hierarchy.settled(estimate.point)
        return quadrature.choose_rule(hierarchy, estimate.point).log_likelihood

    def given_effects(self, estimate: Estimate) -> float:
        """The log likelihood at the posterior means."""
        means = tuple(x.mean(0, keepdims=True) for x in estimate.laid_out(np.s_[:]))
        with precision.scope():
            return float(
                np.asarray(row_log_prob(self.hierarchy, estimate.point[None], means)).sum()
            )
