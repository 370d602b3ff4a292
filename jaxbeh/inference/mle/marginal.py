"""Maximum likelihood with group effects: each person is integrated out by quadrature."""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from jaxbeh.core.compiled.hierarchy import Hierarchy, draw_effects, likeliest
from jaxbeh.core.compiled.objective import Objective
from jaxbeh.core.draws import Draws, varying
from jaxbeh.core.estimate import Estimate, Intervals
from jaxbeh.core.notes import WHERE
from jaxbeh.core.problem import Problem
from jaxbeh.design.penalties import Penalty, bind_penalties
from jaxbeh.design.reported import Reported
from jaxbeh.errors import ModelError
from jaxbeh.inference.engine import scored
from jaxbeh.inference.mle import maxima, quadrature
from jaxbeh.inference.mle.few_people import few_people
from jaxbeh.inference.mle.peaks import polish
from jaxbeh.inference.mle.quantity import on_link_scale
from jaxbeh.inference.mle.replicates import about_maximum
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.inference.progress import Advance
from jaxbeh.numerics.trees import take

_ROUNDS = 2
_MOST_CORRELATED = 3
_ONLY_GROUP = np.zeros(1, int)


class _Maximum(NamedTuple):
    peaks: Float[np.ndarray, "peaks theta"]
    converged: bool
    limits: Intervals
    whitener: Float[np.ndarray, "theta theta"]  # W Wᵀ is the covariance.
    hierarchy: Hierarchy  # Settled at the estimate.


def maximise(
    problem: Problem, group: int, generator: np.random.Generator, advance: Advance
) -> Estimate:
    """With profile limits for the coefficients and cells, and draws for everything else."""
    _require_integrable(problem)
    rows, elements = Reported(problem.coefficients).with_elements()
    maximum = _search(problem, rows)
    theta = maximum.peaks[0]
    limits = take(maximum.limits, elements)
    replicates = about_maximum(theta, maximum.whitener, limits, problem.spreads, generator)
    if not maximum.converged:
        replicates[1:] = np.nan
    allowance = few_people(problem.structure, maximum.whitener)
    replicates = allowance.draws(replicates)
    integral = quadrature.choose_rule(maximum.hierarchy, theta)
    estimate = Estimate(
        problem,
        group,
        maximum.converged,
        with_people(problem, maximum.hierarchy, replicates, generator),
        limits=allowance.limits(maximum.limits, rows),
        log_likelihood=integral.log_likelihood,
        notes=_notes(maximum, replicates, integral),
    )
    if problem.model.response.parameters:  # Only then is there a contaminant.
        estimate = replace(estimate, p_contaminant=scored(estimate).p_contaminant)
    advance(1)
    return estimate


def with_people(
    problem: Problem,
    hierarchy: Hierarchy,
    theta: Float[np.ndarray, "draws theta"],
    generator: np.random.Generator,
) -> Draws:
    """Each person is drawn from a normal approximation to their posterior, given each `theta`."""
    noise = generator.standard_normal((len(theta), *hierarchy.layers[0].shape), np.float32)
    noise[0] = 0
    effects = np.asarray(draw_effects(hierarchy, theta, noise))
    population = {name: x[None] for name, x in problem.population(theta).items()}
    return Draws(population, varying(problem.structure, [effects[None]]))


def _require_integrable(problem: Problem) -> None:
    people, *others = problem.structure.factors
    if others or any(len(effects) > _MOST_CORRELATED for effects in people.correlated):
        raise ModelError(
            "Maximum likelihood integrates over people alone, with at most three effects "
            "correlated with each other. Use method='nuts', or 'laplace' if there are no items, or "
            "write the terms by person with `||`, for effects that are not correlated."
        )


def _search(problem: Problem, rows: Float[np.ndarray, "quantities theta"]) -> _Maximum:
    """The nodes follow each person's posterior, so they are placed anew as the estimate moves."""
    penalties = bind_penalties(problem.model.priors, problem.coefficients)
    hierarchy = problem.hierarchy
    start = likeliest(hierarchy, problem.first_guess().candidates)
    theta = start
    for _ in range(_ROUNDS):
        hierarchy = hierarchy.settled(theta)
        searcher = _searcher(hierarchy, quadrature.coarsest_rule(hierarchy), penalties, start)
        theta = polish(searcher, _ONLY_GROUP, theta[None]).point.theta[0]
    hierarchy = hierarchy.settled(theta)
    rule = quadrature.choose_rule(hierarchy, theta).rule
    searcher = _searcher(hierarchy, rule, penalties, start)
    wanted = np.ones((1, len(rows)), dtype=bool)
    best = maxima.estimate(searcher, np.array([[theta, start]]), on_link_scale(rows), wanted)
    whitener = polish(searcher, _ONLY_GROUP, best.peaks[:, 1]).whitener[0]
    limits = take(best.intervals, 0)
    return _Maximum(best.peaks[0], bool(best.converged[0]), limits, whitener, hierarchy)


def _searcher(
    hierarchy: Hierarchy,
    rule: quadrature.Rule,
    penalties: tuple[Penalty, ...],
    centre: Float[np.ndarray, " theta"],
) -> Searcher:
    """Its one chunk is the whole hierarchy, and that chunk's trials are the people."""
    people = hierarchy.layers[0]
    chunks = jax.device_put(jax.tree.map(lambda x: np.asarray(x)[None], (hierarchy, rule)))
    real = jax.device_put(np.ones((1, people.levels), bool))
    objective = Objective(quadrature.marginal_log_prob, chunks, real, penalties)
    cost = len(people.level) * len(rule.nodes)
    return Searcher(objective, np.array([[0, 1]]), centre[None], cost=cost)


def _notes(
    maximum: _Maximum, replicates: Float[np.ndarray, "draws theta"], integral: quadrature.Choice
) -> list[str]:
    notes = []
    if not maximum.converged:
        notes.append(
            f"The fit did not converge{WHERE}: the search did not settle. Do not use these "
            "estimates. Try method='nuts', or fewer terms."
        )
    elif np.isnan(replicates).any():
        notes.append(
            f"The likelihood{WHERE} is far from quadratic, so only profile limits are given. For "
            "those of derived measures, averages, people and contrasts, use method='nuts'."
        )
    if integral.error > quadrature.TOLERANCE:
        notes.append(
            f"The log likelihood{WHERE} is integrated only to about ±{integral.error:.1g}."
        )
    return notes
