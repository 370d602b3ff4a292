"""The method "laplace": the mode of the posterior with each person integrated out."""

from collections.abc import Sequence

import jax
import numpy as np

from jaxbeh.core.compiled.hierarchy import likeliest
from jaxbeh.core.draws import Draws, varying
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.notes import WHERE
from jaxbeh.core.problem import Problem
from jaxbeh.core.request import Request
from jaxbeh.errors import ModelError, count, listing
from jaxbeh.inference.compression import on_compressed_trials
from jaxbeh.inference.engine import group_by_group
from jaxbeh.inference.laplace import approximation, draws, profiles, scatter
from jaxbeh.inference.progress import Advance
from jaxbeh.numerics import precision

_REPLICATES = 2000


def estimate(problems: Sequence[Problem], request: Request) -> list[Estimate]:
    if precision.current() == "float32":
        raise ModelError("Laplace's differences need double precision. Use method='nuts'.")
    return group_by_group(on_compressed_trials(_approximate), problems, request.seed, "Fitting")


def marginal_mode(problem: Problem, advance: Advance) -> approximation.Laplace:
    """Any effects but the people's are held at 0."""
    candidates, effects = problem.first_guess()
    hierarchy = jax.device_put(problem.hierarchy)
    theta = likeliest(hierarchy, candidates)
    return approximation.maximise(hierarchy, problem.priors(0), theta, effects, advance)


def _approximate(
    problem: Problem, group: int, generator: np.random.Generator, advance: Advance
) -> Estimate:
    factors = problem.structure.factors
    if len(factors) > 1:
        raise ModelError(
            f"Laplace integrates out one kind of group, and this model has "
            f"{listing(factor.name for factor in factors)}. Use method='nuts'."
        )
    mode = marginal_mode(problem, advance)
    checked = approximation.check(mode, generator)
    skewed = profiles.of_skewed_values(mode) if mode.peaked else []
    theta, effects = draws.draw(mode, checked, skewed, _REPLICATES, generator)
    population = {name: x[None] for name, x in problem.population(theta).items()}
    axes = scatter.axes(mode, problem.traits, theta[None]) if problem.heeds_scatter else {}
    drawn = Draws(population, varying(problem.structure, [effects[None]]), scatter=axes)
    long_tailed = _long_tailed(problem, skewed)
    converged = mode.peaked and checked.passed and not long_tailed
    verdict = _on_long_tails(long_tailed) if long_tailed else _verdict(mode, checked)
    return Estimate(problem, group, converged, drawn, notes=[verdict])


def _long_tailed(problem: Problem, skewed: Sequence[profiles.Profile]) -> list[str]:
    is_long = np.zeros(problem.coefficients.size, dtype=bool)
    is_long[[profile.element for profile in skewed if profile.is_too_long]] = True
    return [block.parameter.name for block in problem.coefficients if is_long[block.span].any()]


def _on_long_tails(parameters: Sequence[str]) -> str:
    return (
        f"The fit did not converge{WHERE}: the posterior of {listing(parameters, quoted=False)} "
        "has a long tail that Laplace's approximation cannot follow, so the intervals may be "
        "wrong. The data hardly limit it on one side, as when a condition has almost no errors. "
        "Use method='nuts', fewer terms or a narrower prior."
    )


def _verdict(mode: approximation.Laplace, checked: approximation.ImportanceCheck) -> str:
    if not mode.peaked:
        return (
            f"The fit did not converge{WHERE}: the search found no clear mode. Use method='nuts'."
        )
    measured = (
        f"the largest error of an estimate is {checked.moved:.2f} posterior SDs, and "
        f"{count(checked.scarce, 'participant')} of {len(checked.effective):,} had too few "
        "effective draws"
    )
    if not checked.passed:
        return (
            f"The fit did not converge{WHERE}: Laplace's approximation is poor. By importance "
            f"sampling, {measured}. Use method='nuts'."
        )
    return (
        f"Laplace's approximation{WHERE} was checked and corrected by importance sampling. "
        f"Before that, {measured}."
    )
