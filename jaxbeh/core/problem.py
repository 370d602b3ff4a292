"""A model bound to data. Engines see nothing else."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped, UInt64

from jaxbeh.core import weak_prior
from jaxbeh.core.compiled import scoring
from jaxbeh.core.compiled.confined import confined
from jaxbeh.core.compiled.hierarchy import Hierarchy, row_log_prob
from jaxbeh.core.compiled.objective import Objective, per_draw, per_group, per_trial
from jaxbeh.core.compiled.quadratic import expand
from jaxbeh.core.starts import FirstGuess, first_guess, natural_starts
from jaxbeh.core.structure import structure_of
from jaxbeh.core.trials import Chunk, Layout, Obstacles, Starts, Trials
from jaxbeh.data.groups import Groups, split
from jaxbeh.design.coefficients import Coefficients
from jaxbeh.design.estimability import Estimability
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.penalties import bind_penalties
from jaxbeh.design.structure import Structure, for_every_sd
from jaxbeh.errors import DataError, ModelError
from jaxbeh.numerics import devices, precision

if TYPE_CHECKING:
    from jaxbeh.core.estimate import Estimate
    from jaxbeh.core.program import Program
    from jaxbeh.design.distributions import Stated
    from jaxbeh.design.sampled_priors import SampledPriors

# Above this share of its usual value, a positive parameter is sampled on its natural scale. On
# real data that gave two to four times the effective draws per second of a logarithm.
_KNEE = 0.3
# Every other parameter trades off against the onset of the times, whose posterior often reaches
# down towards 0. A chain sticks where a logarithm bends that ridge.
_KNEE_OF_ONSET = 0.05
_IMPOSSIBLE = -1e30  # Stands for minus infinity where that would make NaN.
_WIDEST_SD = 1.0  # Of those that are usual between people, on a log or logit scale.

# Some of the problem's trials, and the two parts of their `Scores` at each draw.
Scored = tuple[Int[np.ndarray, " some"], Float[np.ndarray, "2 some draws"]]


class Derived(NamedTuple):
    """A measure that follows from some parameters, which `function` takes in this order."""

    parameters: tuple[str, ...]
    function: Callable[..., Float[np.ndarray, "..."]]
    rows: tuple[str, ...] = ()  # Of the summary, which it takes after the parameters.


class Problem:
    """Some of a fit's `by` groups, each with its own `theta`.

    Groups with no group effects share one problem, and so one design and one compiled program. With
    group effects each has a problem to itself. Use its JAX arrays inside `precision.scope`.
    """

    derived: Mapping[str, Derived] = {}
    # With group effects: whether NUTS begins at Laplace's mode. Otherwise it settles the guesses of
    # `hierarchy` and the mode of `theta` in turn, which is quicker where those guesses are good.
    samples_from_laplace = True
    has_reference_priors = False  # See `with_reference_priors`.

    def __init__(
        self,
        trials: Trials,
        groups: Groups | None = None,
        rows: Int[np.ndarray, " trials"] | None = None,
    ) -> None:
        self.model = trials.model
        self.trials = trials
        self.groups = groups or split(trials.frame, ())
        self.rows = np.arange(len(trials.frame)) if rows is None else rows  # Among the fit's.

    @classmethod
    def for_groups(cls, trials: Trials, groups: Groups) -> list[Self]:
        """Those of a whole fit, with its groups in order."""
        if not trials.model.groupings:
            return [cls(trials, groups)]
        return [cls(trials.subset(rows), rows=rows) for rows in groups.members()]

    def on(self, trials: Trials, groups: Groups, rows: Int[np.ndarray, " trials"]) -> Self:
        """For other trials, in which `theta` and each effect mean what they do here."""
        other = type(self)(trials, groups, rows)
        other.structure = self.structure.on(trials.design)
        return other

    # Its unknowns.

    @cached_property
    def structure(self) -> Structure:
        return structure_of(self.model, self.trials.design, self.personal)

    @property
    def personal(self) -> tuple[str, ...]:
        """The parameters to which `subject` gives effects in these trials."""
        return self.model.personal

    @property
    def assumed_common(self) -> tuple[str, ...]:
        """The parameters whose intervals hold only if everyone has one value, by default."""
        model = self.model
        if not (model.subject and self.structure.factors):
            return ()
        effects = self.structure.factors[0].effects
        varied = {name for effect in effects for name in effect.parameters}
        unstated = (x.parameter for x in model.formulas if not x.common_to)
        blocks = self.structure.blocks
        return tuple(x for x in unstated if x not in varied and blocks[x].is_estimated)

    @property
    def heeds_scatter(self) -> bool:
        """Whether `Draws.scatter` is measured: where the people of `subject` alone have effects."""
        return bool(self.model.subject) and len(self.structure.factors) == 1

    @cached_property
    def traits(self) -> pd.DataFrame:
        """With a `subject`: the predictors that have one value for each person, who has a row."""
        frame = self.trials.frame
        people = split(frame, self.model.subject)
        predictors = frame[list(self.model.predictors)]
        is_constant = predictors.groupby(people.codes).nunique().max() <= 1
        return predictors.loc[:, is_constant & (predictors.nunique() > 1)].iloc[people.first]

    @property
    def person_signatures(self) -> UInt64[np.ndarray, " people"]:
        """With group effects: equal for people with the same outcomes, under any model."""
        people = self.structure.factors[0].levels
        return summed_signatures(self.trials.signatures, self._whose(people), len(people))

    def _whose(self, people: Groups) -> Int[np.ndarray, " observations"]:
        """The person of each of the trials' `signatures`."""
        return people.codes[:: self.trials.design.options]

    @property
    def compares_people(self) -> bool:
        return self.heeds_scatter and len(self.traits.columns) > 0

    def is_as_written(self, quantity: str) -> bool:
        """Whether it is a parameter whose formula has its own terms by person."""
        return any(x.groups or x.common_to for x in self.model.formulas if x.parameter == quantity)

    @property
    def coefficients(self) -> Coefficients:
        return self.structure.coefficients

    @cached_property
    def estimability(self) -> Estimability:
        return Estimability(self.coefficients, self.groups)

    @cached_property
    def members(self) -> list[Int[np.ndarray, " some"]]:
        """Each group's trials."""
        return self.groups.members()

    def population(self, theta: Float[np.ndarray, "draws theta"]) -> dict[str, np.ndarray]:
        """The rows of the summary in order, with any partial correlations among them."""
        free = self.coefficients.reported(theta)
        blocks = self.structure.blocks.values()
        first = {block.names[i]: free[block.names[i]] for block in blocks for i in block.free}
        return first | self.structure.spreads(theta) | free

    @property
    def spreads(self) -> dict[int, Link]:
        """The free SDs, correlations and the like, which may reach a bound and leave the rest be.

        They are all that is not one of the model's parameters. Each link is under its place in
        `theta`.
        """
        others = list(self.coefficients)[len(self.model.declared) :]
        return {block.span.start: block.parameter.link for block in others if block.free}

    def true_values(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Those given to `jb.simulate`, under the names that `structure` has for them."""
        return dict(given)

    def check(self) -> None:
        """Raise an error if no group of this problem can be fitted."""
        if self.coefficients.size == 0:
            raise ModelError("Every parameter is fixed, so there is nothing to fit. Free one.")
        for factor in self.structure.factors:
            if len(factor.levels) < 2:
                raise DataError(
                    f"The data have only one {factor.name}, and a group effect needs at least two. "
                    "Take that effect out, or do not fit `by` it."
                )

    def obstacles(self) -> Obstacles:
        """Reasons not to fit single groups."""
        if self.structure.factors:
            return {}
        return self.trials.obstacles(self.groups, self.coefficients.size)

    # Its log likelihood.

    @cached_property
    def layout(self) -> Layout:
        return self.adapted(self.trials.lay_out(self.groups))

    def adapted(self, layout: Layout) -> Layout:
        """For a model that scores its response's chunks in a way of its own."""
        return layout

    def compressed(self, fineness: int | None, chosen: Bool[np.ndarray, " groups"]) -> Self:
        """A stand-in for searches and samplers, with fewer and weighted trials in these groups.

        It is the problem itself if that would save nothing, or if there is no `fineness`. A
        stand-in gives no `scores`.
        """
        if fineness is None or self.layout.compress is None or not chosen.any():
            return self
        layout = self.layout.compress(fineness, chosen)
        if layout is None:
            return self
        stand_in = copy.copy(self)
        stand_in.layout = self.adapted(layout)
        for of_layout in "objective", "penalised", "hierarchy":
            vars(stand_in).pop(of_layout, None)
        return stand_in

    @property
    def _weights(self) -> Shaped[np.ndarray, "chunks length"]:
        """How many trials each place of the layout adds to the log likelihood."""
        if self.layout.weights is not None:
            return self.layout.weights
        packing = self.layout.packing
        return packing.real & self.trials.is_scored[packing.trials]

    @property
    def _chunks(self) -> Chunk:
        return confined(self.layout.chunks, self.model.parameters)

    @cached_property
    def objective(self) -> Objective:
        """With no group effects: the log likelihood."""
        layout = self.layout
        chunks = scoring.DesignedChunk(self._chunks, self.structure.lay_out(layout.rows))
        chunks, weights = jax.device_put((chunks, self._weights))
        return Objective(scoring.chunk_log_prob, chunks, weights, ())

    @cached_property
    def penalised(self) -> Objective:
        """The same, plus the priors that a maximum is to heed."""
        stated = bind_penalties(self.model.priors, self.coefficients)
        weak = None
        if self.model.has_weak_prior:
            weak = weak_prior.lay_out(self.trials, self.structure, self.groups, self.layout.packing)
        return replace(self.objective, priors=stated, weak_prior=jax.device_put(weak))

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """With group effects: the log likelihood given them."""
        return self._hierarchy(scoring.row_sums, slice(None))

    def _hierarchy(self, log_prob: Callable[..., Any], chosen: slice) -> Hierarchy:
        layout = self.layout
        chunks, options, rows = layout.rows[chosen].shape
        end_to_end = layout.rows[chosen].swapaxes(0, 1).reshape(options, -1)
        data = scoring.Rows(
            jax.tree.map(lambda x: x[chosen], self._chunks),
            self._weights[chosen].reshape(chunks, -1, rows),
            self.structure.lay_out(end_to_end),
            devices.mesh(),
        )
        layers = tuple(
            factor.lay_out(self.coefficients, end_to_end, len(factor.levels))
            for factor in self.structure.factors
        )
        return Hierarchy(log_prob, expand, devices.resident(data), layers)

    def own_log_likelihood(self, estimate: "Estimate") -> float | None:
        """The one to report, if not the sum of the trials' `scores`. Then none is a contaminant."""
        return None

    def scores(
        self,
        group: int,
        theta: Float[np.ndarray, "draws theta"],
        effects: Sequence[Float[np.ndarray, "draws q levels"]],
    ) -> Iterator[Scored]:
        """A group's trials, chunk by chunk, so that memory does not grow with their number."""
        packing = self.layout.packing
        is_scored = self.trials.is_scored
        with precision.scope():
            theta, effects = jax.device_put((theta, tuple(effects)))
        for i in range(*packing.spans[group]):
            with precision.scope():
                if effects:
                    chunk = self._hierarchy(scoring.first_chunk_by_source, slice(i, i + 1))
                    scores = row_log_prob(chunk, theta, effects)
                else:
                    scores = per_draw(scoring.chunk_by_source, self.objective, np.int64(i), theta)
                scores = np.asarray(scores).transpose(1, 2, 0)
            trials = packing.trials[i][packing.real[i]]
            yield trials, _certain_unless(is_scored[trials], scores[:, packing.real[i]])

    def scores_at(self, theta: Float[np.ndarray, "groups theta"]) -> Float[np.ndarray, "2 trials"]:
        """With no group effects: the same for every trial, at its own group's `theta`."""
        scores = per_trial(scoring.chunk_by_source, self.objective, self.layout.packing, theta)
        return _certain_unless(self.trials.is_scored, scores)

    def log_likelihoods(
        self, theta: Float[np.ndarray, "groups theta"]
    ) -> Float[np.ndarray, " groups"]:
        """With no group effects: each group's, at its own `theta`."""
        return per_group(scoring.chunk_by_source, self.objective, self.layout.packing, theta)

    # Its starting values.

    @cached_property
    def natural_starts(self) -> Starts:
        """For each group, or with group effects for each person."""
        if not self.structure.factors:
            return natural_starts(self.trials, self.members)
        people = self.structure.factors[0].levels.members()
        options = self.trials.design.options
        return natural_starts(self.trials, [np.unique(rows // options) for rows in people])

    @cached_property
    def starts(self) -> Float[np.ndarray, "groups starts theta"]:
        """With no group effects. The first is the most ordinary."""
        return self.coefficients.theta(self.natural_starts)

    def first_guess(self) -> FirstGuess:
        """With group effects."""
        return first_guess(self.trials, self.structure, self.natural_starts, self.usual_sds)

    def usual_values(self, group: int) -> dict[str, float]:
        """The most ordinary starting value of each parameter."""
        chosen = slice(None) if self.structure.factors else group
        values = {name: float(np.median(x[chosen, 0])) for name, x in self.natural_starts.items()}
        if self.has_reference_priors:
            links = {name: block.parameter.link for name, block in self.structure.blocks.items()}
            values |= {name: float(links[name].inside(x)) for name, x in self._references.items()}
        return values

    @cached_property
    def usual_sds(self) -> dict[str, float]:
        """Between people or items, on each parameter's link scale."""
        sds = {name: self.usual_sd(name) for name in self.model.declared}
        for name, link in self.model.links.items():
            usual = self.usual_values(0)[name]
            usual_link = self.model.declared[name].range
            natural_sd = sds[name] * usual_link.slope(usual_link.forward(usual))
            sd = natural_sd / link.slope(link.forward(usual))
            if link != IDENTITY:  # Near a limit its slope vanishes.
                sd = min(sd, max(sds[name], _WIDEST_SD))
            sds[name] = float(f"{sd:.1g}")
        return sds

    def usual_sd(self, name: str) -> Any:
        """The same for one parameter, on the scale of the link that it is declared with."""
        likelihood = self.model.likelihood
        if name in likelihood.declared:
            return likelihood.usual_sd(name)
        return self.model.declared[name].sd

    # Its priors. NumPyro is slow to import, and a maximum needs none of this.

    def program(self, group: int) -> "Program | None":
        """What NUTS is to sample, if not the log likelihood under `priors`."""
        return None

    def with_reference_priors(self) -> Self:
        """The same, but that no default prior depends on the outcomes, as an evidence requires."""
        problem = copy.copy(self)
        problem.has_reference_priors = True
        vars(problem).pop("usual_sds", None)
        return problem

    @property
    def _references(self) -> dict[str, float]:
        """In place of those `usual_values` that the outcomes set."""
        from jaxbeh.core.priors import reference_values

        return reference_values(self.model.likelihood) if self.model.likelihood.starts else {}

    def default_priors(self, group: int) -> dict[str, "Stated"]:
        """For each parameter's natural value, and for the SDs and correlations of effects."""
        from jaxbeh.core.priors import default_prior
        from jaxbeh.design import stated

        factors = self.structure.factors
        usual = self.usual_values(group)
        defaults = {}
        for parameter in self.model.parameters:
            name = parameter.name
            declared = self.model.declared[name]
            prior = default_prior(
                declared, parameter.link, usual[name], of_population=bool(factors)
            )
            defaults[name] = stated.stated(prior)
        return defaults | (stated.spread_priors(factors, self.usual_sds) if factors else {})

    @cached_property
    def given_priors(self) -> dict[str, Any]:
        return for_every_sd(self.model.priors, self.structure.free_sds)

    def priors(self, group: int) -> "SampledPriors":
        from jaxbeh.design.sampled_priors import SampledPriors

        given = dict(self.given_priors)
        defaults = {name: x.distribution for name, x in self.default_priors(group).items()}
        for name, block in self.structure.blocks.items():
            if name in given and not block.is_constant:
                defaults[block.parameter.name] = given.pop(name)
        return SampledPriors.bind(self.coefficients, given, defaults, self._knees(group))

    def _knees(self, group: int) -> dict[str, float]:
        """See `SampledPriors.bind`."""
        if self.structure.factors:
            effects = (effect for factor in self.structure.factors for effect in factor.effects)
            return {x.sd: _KNEE * self.usual_sds[x.parameter] / x.unit for x in effects}
        if self.model.likelihood.starts is None:
            return {}
        usual = self.usual_values(group)
        return {
            name: usual[name] * (_KNEE_OF_ONSET if name == self.trials.onset else _KNEE)
            for name in self.model.likelihood.declared
        }


def summed_signatures(
    signatures: UInt64[np.ndarray, " n"], owners: Int[np.ndarray, " n"], count: int
) -> UInt64[np.ndarray, " count"]:
    """One for each owner, whatever the order of their own."""
    sums = np.zeros(count, np.uint64)
    np.add.at(sums, owners, signatures)
    return sums


def _certain_unless(
    is_scored: Bool[np.ndarray, " trials"], scores: Float[np.ndarray, "2 trials *draws"]
) -> Float[np.ndarray, "2 trials *draws"]:
    """A trial that is taken as given has a probability of 1, shared between its sources."""
    unscored = np.flatnonzero(~is_scored)
    given = scores[:, unscored].astype(float)
    given[0] = np.maximum(given[0], _IMPOSSIBLE)
    with np.errstate(invalid="ignore"):  # A group that was not fitted stays NaN.
        scores[:, unscored] = given - np.logaddexp(*given)
    return scores
