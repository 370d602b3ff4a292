"""A mixture bound to the times of one `by` group."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from jaxtyping import Float, Int

from jaxbeh.core.compiled.objective import Objective
from jaxbeh.core.problem import Derived, Problem
from jaxbeh.core.starts import FirstGuess
from jaxbeh.core.trials import Layout, Starts, Trials
from jaxbeh.data.groups import Groups, split
from jaxbeh.errors import ModelError
from jaxbeh.mixture import maxima, quantities
from jaxbeh.mixture.chunks import exact, with_kept_power
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.maxima import Peaks
from jaxbeh.mixture.model import Mixture
from jaxbeh.mixture.parameters import as_splits, kind_of
from jaxbeh.mixture.samples import Sample
from jaxbeh.mixture.trials import MixtureTrials
from jaxbeh.responses.times.chunks import TimedChunk
from jaxbeh.responses.times.timing import TIMED

if TYPE_CHECKING:
    from jaxbeh.design.distributions import Stated
    from jaxbeh.design.sampled_priors import SampledPriors

_MOST_STARTS = 4
_REFERENCE_SPREADS = {False: 0.3, True: 0.5}  # In seconds, and in their logarithm.


class MixtureProblem(Problem):
    """Each group has one to itself, since its times set its starts, its priors and its least SD."""

    model: Mixture
    trials: MixtureTrials
    samples_from_laplace = False

    @classmethod
    def for_groups(cls, trials: Trials, groups: Groups) -> list[Problem]:
        return [cls(trials.subset(rows), rows=rows) for rows in groups.members()]

    def on(self, trials: Trials, groups: Groups, rows: Int[np.ndarray, " trials"]) -> Self:
        other = super().on(trials, groups, rows)
        other.sample = self.sample
        return other

    def pooled(self) -> "MixtureProblem":
        """See `Mixture.pooled`."""
        return MixtureProblem(self.trials.under(self.model.pooled()), self.groups, self.rows)

    def for_search(self, model: Mixture | None = None) -> "SearchedProblem":
        """For a maximum of this model, or of another one of the same times."""
        pooled = (model or self.model).pooled(self.sample.least_sd)
        return SearchedProblem(self.trials.under(pooled), self.groups, self.rows)

    @cached_property
    def sample(self) -> Sample:
        """The responses that were seen. It refuses too few."""
        return Sample(self.model, self.trials.answered_times, self.trials.with_pooled_cuts().cuts)

    @property
    def hides_times(self) -> bool:
        """Whether the `sample` is not the whole story."""
        is_stated = self.trials.response.stated_window and self.trials.cuts is None
        return bool(is_stated or (self.trials.kind != TIMED).any())

    @property
    def people(self) -> Groups:
        return split(self.trials.frame, self.model.subject)

    @property
    def personal(self) -> tuple[str, ...]:
        return super().personal if len(self.people) > 1 else ()

    @property
    def assumed_common(self) -> tuple[str, ...]:
        """The contaminant takes no formula here."""
        return tuple(name for name in super().assumed_common if name in self.model.names)

    def check(self) -> None:
        _ = self.sample
        if self.coefficients.size == 0 and "em" in self.model.methods:
            raise ModelError("Every parameter is fixed. Use method='em' to classify.")
        super().check()

    # What it reports.

    @cached_property
    def derived(self) -> Mapping[str, Derived]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return quantities.derived(self.model)

    def population(self, theta: Float[np.ndarray, "draws theta"]) -> dict[str, np.ndarray]:
        """Component by component, with each derived measure that has one value and can vary."""
        free = self.coefficients.reported(theta)
        blocks = self.structure.blocks
        values = {}
        for name in quantities.reported_names(self.model):
            block = blocks.get(name) or blocks.get(name.replace("weight", "split"))
            if block:
                values |= {block.names[i]: free[block.names[i]] for i in block.free}
            if name in self.derived:
                parameters, function, _ = self.derived[name]
                if all(blocks[x].is_constant for x in parameters):
                    constants = self.coefficients.constants(parameters).at(theta).T
                    links = (blocks[x].parameter.link for x in parameters)
                    draws = function(*(x.inverse(y) for x, y in zip(links, constants, strict=True)))
                    if np.ptp(draws) != 0:
                        values[name] = draws
        return values | self.structure.spreads(theta) | free

    def true_values(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Weights become splits, and the SD of a group effect is 0 unless it is given."""
        model = self.model
        weights = {name: x for name, x in model.held.items() if name.startswith("weight[")}
        values = weights | {model.row_name(name): x for name, x in given.items()}
        if self.structure.free_sds:
            values.setdefault("sd", 0.0)
        return as_splits(values, model.components)

    # Its log likelihood.

    def adapted(self, layout: Layout) -> Layout:
        """With a floor under each free SD, so that no component collapses on to equal times."""
        least = np.full((len(layout.rows), 1), self.sample.least_sd)
        sds = (x for x in self.model.names if kind_of(x) == "sd" and x not in self.model.fixed)
        chunks = replace(cast(TimedChunk, layout.chunks), inputs={f"least {x}": least for x in sds})
        if self.hides_times:
            return layout._replace(chunks=chunks)
        return layout._replace(chunks=exact(self.trials, layout.packing, chunks))

    # Its starting values.

    @cached_property
    def peaks(self) -> Peaks:
        """Those of the likelihood without the formulas and priors."""
        model = self.model
        (of_em,) = maxima.find_peaks(model, [self.sample])
        fixed = {name: x for name, x in model.fixed.items() if name in model.names}
        if not self.hides_times or len(fixed) == len(model.names):
            return of_em
        return self.for_search(model.plain(fixed=fixed)).climb_from(of_em)

    def starting_components(self) -> Components:
        return self.peaks.components.take([0])

    @cached_property
    def natural_starts(self) -> Starts:
        starts = self._clear_of_bounds(self.starting_components())
        return {name: values[None] for name, values in starts.items()}

    def _clear_of_bounds(self, components: Components) -> dict[str, Float[np.ndarray, " starts"]]:
        weights = components.weights + 1e-4
        sds = np.maximum(components.sds, 1.2 * self.sample.least_sd)
        share = components.share.clip(1e-6)
        clear = Components(weights / weights.sum(0), components.means, sds, share)
        values = clear.parameters(self.model)
        return {x.name: x.link.inside(values[x.name]) for x in self.model.parameters}

    def first_guess(self) -> FirstGuess:
        if not self.structure.factors:
            raise ModelError("Laplace needs several people. For one, use method='mle' or 'nuts'.")
        people = self.structure.factors[0]
        sds = {name: sd / 3 for name, sd in self.usual_sds.items()}
        theta = self.structure.start(self.usual_values(0), sds)
        return FirstGuess(theta[None], np.zeros((len(people.levels), len(people.effects))))

    def usual_sd(self, name: str) -> float:
        return self._spread / 2 if kind_of(name) == "mean" else super().usual_sd(name)

    # Its priors. NumPyro is slow to import, and a maximum needs none of this.

    @property
    def _spread(self) -> float:
        """The SD of the times, or of their logarithms, that the priors are to suit."""
        if self.has_reference_priors:
            return _REFERENCE_SPREADS[self.model.is_logged]
        return self.sample.spread

    @property
    def _references(self) -> dict[str, float]:
        from jaxbeh.core.priors import REFERENCE_MEDIAN

        mean = np.log(REFERENCE_MEDIAN) if self.model.is_logged else REFERENCE_MEDIAN
        by_kind = {"weight": 0.5, "mean": mean, "sd": self._spread / 2, "contaminant": 0.02}
        return {name: by_kind[kind_of(name)] for name in self.model.declared}

    def default_priors(self, group: int) -> dict[str, "Stated"]:
        from jaxbeh.design import stated
        from jaxbeh.mixture.priors import default_priors

        means = None if self.has_reference_priors else self.peaks.components.means[:, 0]
        priors = default_priors(self.model, means, self._spread)
        of_effects = stated.spread_priors(self.structure.factors, self.usual_sds)
        return {name: stated.stated(prior) for name, prior in priors.items()} | of_effects

    def priors(self, group: int) -> "SampledPriors":
        from jaxbeh.mixture.priors import OrderedPriors

        # No sampler meets the wall of reference priors, so it can be hard.
        spread = 0.0 if self.has_reference_priors else self.sample.spread
        return OrderedPriors.of(super().priors(group), self.structure, spread)


class SearchedProblem(MixtureProblem):
    """One whose maximum is sought, from several of its peaks."""

    @cached_property
    def penalised(self) -> Objective:
        objective = super().penalised
        if self.trials.cuts is None:
            return objective
        return replace(objective, chunks=with_kept_power(objective.chunks, self.sample.kept_power))

    def starting_components(self) -> Components:
        """Peaks that are no better than a spurious one would only mislead the profiles."""
        components = self.peaks.components
        is_sound: Any = (components.weights * len(self.sample.x) >= maxima.LEAST_TRIALS).all(0)
        is_sound &= (components.sds > maxima.AT_FLOOR * self.sample.least_sd).all(0)
        is_sound[0] = True
        return components.take(np.flatnonzero(is_sound)[:_MOST_STARTS])

    def climb_from(self, of_em: Peaks) -> Peaks:
        """With no formulas: the peaks of the censored or truncated likelihood, which EM ignores."""
        model = self.model
        answered = self.trials.timing.answered.mean()
        wide = maxima.starts(model, self.sample, unanswered=1 - answered)
        starts = Components.end_to_end([of_em.components.take([0]), wide])
        reached = maxima.search(self, self.coefficients.theta(self._clear_of_bounds(starts)))
        values = self.coefficients.per_trial(reached.theta, np.zeros(1, dtype=int))
        components = Components.from_parameters(model, {n: x.ravel() for n, x in values.items()})
        if not maxima.held(model).any():
            components = components.ordered()
        peaks = Peaks(
            components, reached.converged, reached.log_likelihood - self.sample.log_jacobian
        )
        return maxima.ranked(model, self.sample, peaks)
