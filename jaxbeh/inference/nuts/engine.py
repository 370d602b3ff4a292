"""The method "nuts". Groups are sampled in turn, and those of one problem share a program."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import numpyro
from jaxtyping import Array, Int

from jaxbeh.core import ridges
from jaxbeh.core.compiled.objective import Objective, log_density
from jaxbeh.core.draws import Draws, Varying, varying
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.notes import WHERE
from jaxbeh.core.problem import Problem
from jaxbeh.core.request import Request, Sampling
from jaxbeh.design.sampled_priors import SampledPriors
from jaxbeh.inference.compression import on_compressed_trials
from jaxbeh.inference.engine import group_by_group
from jaxbeh.inference.laplace import scatter
from jaxbeh.inference.laplace.approximation import Laplace
from jaxbeh.inference.laplace.engine import marginal_mode
from jaxbeh.inference.mle.engine import likeliest_starts
from jaxbeh.inference.nuts import hierarchical, sampler
from jaxbeh.inference.nuts.mode import find_mode
from jaxbeh.inference.progress import Advance, share_of
from jaxbeh.inference.target import Target

_SHARE_OF_SEARCH = 0.1  # Of the progress bar.


def estimate(problems: Sequence[Problem], request: Request) -> list[Estimate]:
    sample = partial(_sample, request.sampling)

    def of_group(
        problem: Problem, group: int, generator: np.random.Generator, advance: Advance
    ) -> Estimate:
        if program := problem.program(group):
            return program.scored(sample(problem, group, generator, advance))
        return on_compressed_trials(sample)(problem, group, generator, advance)

    return group_by_group(of_group, problems, request.seed, "Sampling")


class Naming:
    """Turns a sampler's sites into named quantities, and keeps the latest `effects`."""

    def __init__(self, named: Callable[[Mapping[str, np.ndarray]], Draws]) -> None:
        self._named = named
        self.effects: Mapping[str, Varying] = {}

    def __call__(self, sites: Mapping[str, np.ndarray]) -> tuple[dict[str, Any], dict[str, Any]]:
        draws = self._named(sites)
        self.effects = draws.effects
        return dict(draws.population), {name: x.values for name, x in self.effects.items()}


def _named(problem: Problem, sites: Mapping[str, np.ndarray]) -> Draws:
    structure = problem.structure
    *shape, size = sites["theta"].shape
    population = problem.population(sites["theta"].reshape(-1, size))
    layers = [sites[f"effects {i}"] for i in range(len(structure.factors))]
    population = {name: x.reshape(shape) for name, x in population.items()}
    return Draws(population, varying(structure, layers))


def _laplace(problem: Problem, group: int, advance: Advance) -> Laplace | None:
    """If the sampler starts from it, or people's scatter is measured at it."""
    is_needed = problem.samples_from_laplace or problem.heeds_scatter
    if is_needed and problem.structure.factors and not problem.program(group):
        return marginal_mode(problem, advance)
    return None


def posterior(problem: Problem, group: int) -> sampler.Posterior:
    return _posterior(problem, group, _laplace(problem, group, lambda _: None))


def _posterior(problem: Problem, group: int, laplace: Laplace | None) -> sampler.Posterior:
    if program := problem.program(group):
        target = Target.of(program.function, *program.arguments, local=program.local)
        modes = [find_mode(target, target.flatten(start)) for start in program.starts]
        return sampler.Posterior(target, modes, Naming(program.named))
    naming = Naming(partial(_named, problem))
    if laplace and problem.samples_from_laplace:
        target, mode = hierarchical.from_laplace(laplace, ridges.straight(problem))
        return sampler.Posterior(target, [mode], naming)
    if problem.structure.factors:
        start = problem.first_guess().candidates[0]
        stretch = problem.model.likelihood.hints.stretch or ""
        target, mode, _ = hierarchical.prepare(problem.hierarchy, problem.priors(0), start, stretch)
        return sampler.Posterior(target, [mode], naming)
    target, priors = target_without_effects(problem, group)
    (starts,) = likeliest_starts(problem, np.array([group]))
    modes = [find_mode(target, target.flatten(priors.unconstrained(x))) for x in starts]
    return sampler.Posterior(target, modes, naming)


def target_without_effects(problem: Problem, group: int) -> tuple[Target, SampledPriors]:
    priors = problem.priors(group)
    span = problem.layout.packing.spans[group]
    return Target.of(_program, problem.objective, span, priors), priors


def _program(objective: Objective, span: Int[Array, " 2"], priors: SampledPriors) -> None:
    numpyro.factor("trials", log_density(objective, span, priors.sample()))


def _sample(
    sampling: Sampling,
    problem: Problem,
    group: int,
    generator: np.random.Generator,
    advance: Advance,
) -> Estimate:
    laplace = _laplace(problem, group, share_of(advance, _SHARE_OF_SEARCH))
    target, modes, naming = _posterior(problem, group, laplace)
    rest = share_of(advance, 1 - _SHARE_OF_SEARCH)
    run = sampler.sample(target, modes, naming, sampling, generator, rest)
    axes = {}
    if laplace and problem.heeds_scatter:
        theta = problem.coefficients.from_reported(run.population)
        by_chain = theta.reshape(*run.statistics["lp"].shape, -1)
        axes = scatter.axes(laplace, problem.traits, by_chain)
    return Estimate(
        problem,
        group,
        run.verdict.converged,
        Draws(run.population, naming.effects, run.statistics, axes),  # pyright: ignore
        mixing=run.verdict.population,
        notes=run.notes(WHERE),
    )
