"""The likelihood times the normalised priors, in coordinates that have no limits."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Array, Float, Int

from jaxbeh import programs
from jaxbeh.core.compiled.objective import Objective, log_likelihood_of
from jaxbeh.core.draws import Draws, varying
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.problem import Problem
from jaxbeh.inference.evidence.people import Integrals, Noise, People
from jaxbeh.inference.evidence.proposal import Points
from jaxbeh.inference.threads import in_threads
from jaxbeh.numerics import devices
from jaxbeh.numerics.batches import in_batches

_BATCH = 64  # Points in a call.
_JOB = 1024
_LEAST_COST = 256  # Of a point, in trials.
_COST_WITH_DYNAMICS = 16  # Of a trial, which is scored in each of many states.
_ADAPTING_POINTS = 128
_FEWEST_ADAPTING = 16
_ADAPTING_COST = 2**23  # Trials in each round.
_MOST_ADAPTING_ROUNDS = 8
_SETTLED = 0.15  # In SDs.


class Located(NamedTuple):
    """Points, and for posterior draws the noise that gives their people's effects."""

    points: Points
    noise: Noise | None = None


class Heights(NamedTuple):
    log_density: Float[np.ndarray, " n"]
    people: Integrals | None


class Integrand:
    """For a model with no group effects. A point is a position of `SampledPriors`.

    There, an SD or a correlation that the data leave open has an exponential tail. So it is taken
    as a logit, and the point has the probit, whose tail is normal.

    The `stand_in` is the estimate's problem, or that with its trials compressed.
    """

    def __init__(
        self, estimate: Estimate, stand_in: Problem, generator: np.random.Generator
    ) -> None:
        self.priors = estimate.problem.priors(estimate.group)
        self.dense = estimate.problem.coefficients.size
        self._estimate = replace(estimate, problem=stand_in)
        self._generator = generator
        self._spreads = list(estimate.problem.spreads)
        self._log_mass = self.priors.log_mass(generator)

    @property
    def cost(self) -> int:
        """Of one point, in trials of a model with no dynamics."""
        has_dynamics = self._estimate.problem.model.dynamics is not None
        return self._trials_scored * (_COST_WITH_DYNAMICS if has_dynamics else 1)

    @property
    def _trials_scored(self) -> int:
        length = self._estimate.problem.objective.weights.shape[1]
        return _LEAST_COST + length * int(np.ptp(self._span))

    @property
    def _span(self) -> Int[np.ndarray, " 2"]:
        return self._estimate.problem.layout.packing.spans[self._estimate.group]

    def points_of(self, draws: Int[np.ndarray, " n"]) -> Points:
        points = self.priors.positions(self._estimate.theta[draws])
        logits = points[:, self._spreads]
        below = scipy.special.ndtri_exp(scipy.special.log_expit(-np.abs(logits)))
        points[:, self._spreads] = np.copysign(below, logits)
        return points

    def _theta(
        self, points: Points
    ) -> tuple[Float[np.ndarray, "n theta"], Float[np.ndarray, " n"]]:
        """With the log of the Jacobian."""
        positions = points[:, : self.dense].copy()
        probits = points[:, self._spreads]
        log_below = scipy.special.log_ndtr(probits)
        log_above = scipy.special.log_ndtr(-probits)
        positions[:, self._spreads] = log_below - log_above
        log_slopes = -(probits**2 + np.log(2 * np.pi)) / 2 - log_below - log_above
        log_jacobian = log_slopes.sum(1) + self.priors.log_jacobian(positions)
        return self.priors.constrained(positions), log_jacobian

    def locate(self, draws: Int[np.ndarray, " n"]) -> Located:
        return Located(self.points_of(draws))

    def tune(self, points: Points) -> None:
        """Make ready for points like these."""

    def at(self, located: Located) -> Heights:
        with np.errstate(all="ignore"):  # A proposal's tails are long.
            theta, log_jacobian = self._theta(located.points)
            log_prior = self.priors.log_density(theta) + log_jacobian
            log_likelihood, people = self._log_likelihood(theta, located)
            total = log_likelihood + log_prior - self._log_mass
        return Heights(np.where(np.isfinite(total), total, -np.inf), people)

    def _log_likelihood(
        self, theta: Float[np.ndarray, "n theta"], located: Located
    ) -> tuple[Float[np.ndarray, " n"], Integrals | None]:
        score = partial(_log_likelihoods, self._estimate.problem.objective, self._span)
        jobs = np.split(theta, range(_JOB, len(theta), _JOB))
        return np.concatenate(in_threads(lambda x: in_batches(score, x, _BATCH), jobs)), None


class PeopleIntegrand(Integrand):
    """With the people integrated out. A point goes on with the noise of any other effects."""

    def __init__(
        self, estimate: Estimate, stand_in: Problem, generator: np.random.Generator
    ) -> None:
        super().__init__(estimate, stand_in, generator)
        self._people = People(self._estimate)

    @property
    def _trials_scored(self) -> int:
        return self._people.cost

    def points_of(self, draws: Int[np.ndarray, " n"]) -> Points:
        has_others = len(self._estimate.problem.structure.factors) > 1
        return self.locate(draws).points if has_others else super().points_of(draws)

    def locate(self, draws: Int[np.ndarray, " n"]) -> Located:
        of_people, of_others = self._people.noise_at(draws, self._generator)
        return Located(np.hstack([super().points_of(draws), of_others]), of_people)

    def tune(self, points: Points) -> None:
        count = int(np.clip(_ADAPTING_COST // self.cost, _FEWEST_ADAPTING, _ADAPTING_POINTS))

        def some() -> tuple[np.ndarray, np.ndarray, np.random.Generator]:
            chosen = self._generator.choice(points, count)
            theta, _ = self._theta(chosen)
            return theta, chosen[:, self.dense :], self._generator

        with np.errstate(all="ignore"):
            for _ in range(_MOST_ADAPTING_ROUNDS):
                if self._people.adapt(*some()) < _SETTLED:
                    break
            self._people.take_enough(self._people.integrate(*some())[0])

    def as_draws(self, points: Points) -> Draws:
        """With new effects at each, for a model whose only effects are people's."""
        problem = self._estimate.problem
        with np.errstate(all="ignore"):
            theta, _ = self._theta(points)
            effects = self._people.draw(theta, self._generator)
        population = {name: x[None] for name, x in problem.population(theta).items()}
        return Draws(population, varying(problem.structure, [effects[None]]))

    def _log_likelihood(
        self, theta: Float[np.ndarray, "n theta"], located: Located
    ) -> tuple[Float[np.ndarray, " n"], Integrals | None]:
        others = located.points[:, self.dense :]
        people, of_others = self._people.integrate(theta, others, self._generator, located.noise)
        return people.log_likelihood.sum(1) + of_others, people


@partial(programs.jit, one_core=True)
def _log_likelihoods(
    objective: Objective, span: Int[Any, " 2"], theta: Float[Any, "n theta"]
) -> Float[Array, " n"]:
    length = objective.weights.shape[1]
    return devices.mapped(partial(log_likelihood_of, objective, span), theta, trials=length)
