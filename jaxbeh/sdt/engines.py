"""The methods that are detection's own, and those to which it adds a step."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from jaxbeh.core.draws import Draws
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.notes import WHERE
from jaxbeh.core.problem import Problem
from jaxbeh.core.request import Request
from jaxbeh.errors import ModelError, count
from jaxbeh.inference.engine import Engine, group_by_group
from jaxbeh.inference.mle import engine as mle
from jaxbeh.inference.mle import maxima, quadrature
from jaxbeh.inference.mle.few_people import widening
from jaxbeh.inference.mle.marginal import with_people
from jaxbeh.inference.mle.peaks import polish
from jaxbeh.inference.mle.quantity import on_link_scale
from jaxbeh.inference.mle.replicates import REPLICATES, about_maximum
from jaxbeh.inference.progress import Advance
from jaxbeh.numerics.trees import take
from jaxbeh.sdt import moments
from jaxbeh.sdt.population import PopulationProblem


def _by_moments(problems: Sequence[Problem], request: Request) -> list[Estimate]:
    return group_by_group(_match_moments, problems, request.seed, "Fitting")  # pyright: ignore


def _match_moments(
    problem: PopulationProblem, group: int, generator: np.random.Generator, advance: Advance
) -> Estimate:
    model = problem.model
    has_terms = any(formula.variables or formula.groups for formula in model.formulas)
    is_stated = model.priors or model.links or model.fixed.keys() - {"sigma_s"}
    if problem.trials.widths or has_terms or is_stated:
        raise ModelError(
            "The moment estimator is for yes and no, with no formula, prior or link, and nothing "
            "fixed but sigma_s. Use method='nuts' or 'mle', or `by` for conditions."
        )
    counts = problem.trials.tally(problem.people)
    has_both = counts.sum(2).min(1) > 0
    values = moments.estimate(counts[has_both], model.fixed.get("sigma_s"), REPLICATES, generator)
    theta = problem.coefficients.from_reported(values)
    for block in problem.structure.blocks.values():
        means = theta[:, block.span]
        means[:] = means[0] + widening(int(has_both.sum())) * (means - means[0])
    hierarchy = problem.hierarchy.settled(theta[0])
    draws = with_people(problem, hierarchy, theta, generator)
    notes = []
    if not has_both.all():
        notes.append(
            f"The moments{WHERE} leave out {count(int((~has_both).sum()), 'participant')} with no "
            "signal trials or no noise trials."
        )
    log_likelihood = quadrature.choose_rule(hierarchy, theta[0]).log_likelihood
    advance(1)
    return Estimate(problem, group, True, draws, log_likelihood=log_likelihood, notes=notes)


def _by_laplace(problems: Sequence[Problem], request: Request) -> list[Estimate]:
    """Only the rows are padded, since it would count spare people as people."""
    from jaxbeh.inference.laplace import engine  # Here, since NumPyro is slow to import.

    populations = cast(Sequence[PopulationProblem], problems)
    return engine.estimate([problem.without_spare_levels() for problem in populations], request)


def _maximise_observers(problems: Sequence[Problem], request: Request) -> list[Estimate]:
    """With draws about each maximum, for the derived measures and the ROC."""
    (problem,) = problems
    estimates = mle.maximise(problem)
    fitted = [x for x in estimates if x.peaks is not None and not np.isnan(x.peaks[0]).any()]
    results = [Estimate(problem, x.group, notes=x.notes, error=x.error) for x in estimates]
    if not fitted:
        return results
    peaks: Any = np.stack([x.peaks for x in estimates])  # pyright: ignore
    elements = np.eye(problem.coefficients.size)
    wanted = problem.estimability.of(elements) & np.array([[x.converged] for x in estimates])
    searcher = mle.searcher_of(problem)
    limits = maxima.intervals_at(searcher, peaks, on_link_scale(elements), wanted).intervals
    groups = np.array([x.group for x in fitted])
    whiteners = polish(searcher, groups, peaks[groups, 1]).whitener
    generators = np.random.default_rng(request.seed).spawn(len(estimates))
    for estimate, whitener in zip(fitted, whiteners, strict=True):
        i = estimate.group
        theta = about_maximum(
            peaks[i, 0], whitener, take(limits, i), problem.spreads, generators[i]
        )
        population = {name: x[None] for name, x in problem.population(theta).items()}
        notes = list(estimate.notes)
        if estimate.converged and np.isnan(theta).any():
            notes.append(
                f"The likelihood{WHERE} is far from quadratic, so only profile limits are given. "
                "For those of the ROC, derived measures and contrasts, use method='nuts'."
            )
        results[i] = replace(estimate, draws=Draws(population), notes=notes)
    return results


def _needs_people(problems: Sequence[Problem], request: Request) -> list[Estimate]:
    raise ModelError(
        f"method={request.method!r} needs several people in each fit, and this is a single "
        "observer. Use 'nuts' or 'mle'."
    )


OF_POPULATION: dict[str, Engine] = {"moments": _by_moments, "laplace": _by_laplace}
OF_OBSERVERS: dict[str, Engine] = {
    "mle": _maximise_observers,
    "moments": _needs_people,
    "laplace": _needs_people,
}
