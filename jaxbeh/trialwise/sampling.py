"""NUTS. Each `by` group is sampled in turn, through one compiled chain."""

import re
from functools import reduce

import numpy as np
import numpyro
from jaxtyping import Array, Int

from jaxbeh.columns import beside
from jaxbeh.core.compiled.objective import Objective, log_density
from jaxbeh.design import priors
from jaxbeh.design.estimability import Estimability
from jaxbeh.design.sampled_priors import SampledPriors
from jaxbeh.inference.nuts import sampler as nuts
from jaxbeh.inference.nuts.mode import find_mode
from jaxbeh.inference.nuts.options import Sampling
from jaxbeh.inference.progress import progress, share_of
from jaxbeh.inference.target import Target
from jaxbeh.results.draws import Draws
from jaxbeh.results.estimates import Reported
from jaxbeh.results.notes import WHERE, merged
from jaxbeh.trialwise.bound import Bound, Estimated

_SCORED_DRAWS = 50


def _program(problem: Objective, span: Int[Array, " 2"], sampled: SampledPriors) -> None:
    numpyro.factor("trials", log_density(problem, span, sampled.sample()))


def sample(bound: Bound, seed: int, sampling: Sampling) -> Estimated:
    groups, coefficients = bound.groups, bound.coefficients
    usable, notes = bound.usable()
    reported = Reported(coefficients, groups, bound.model.predictors)
    estimable = Estimability(coefficients, groups)
    generators, runs = np.random.default_rng(seed).spawn(len(groups)), {}
    with progress("Sampling") as advance:
        for i in np.flatnonzero(usable).tolist():
            told = share_of(advance, 1 / usable.sum())
            runs[i] = nuts.sample(*posterior(bound, i), sampling, generators[i], told)
    draws = tuple(
        Draws(runs[i].population, {}, runs[i].statistics) if usable[i] else Draws()
        for i in range(len(groups))
    )
    theta = np.full(
        (len(groups), next(iter(runs.values())).statistics["lp"].size, coefficients.size), np.nan
    )
    for i, run in runs.items():
        theta[i] = coefficients.from_reported(run.population)
    scored = theta[:, :: -(-theta.shape[1] // _SCORED_DRAWS)].swapaxes(0, 1)
    p_stray = reduce(np.add, (bound.score(one)[1] for one in scored)) / len(scored)
    summary, cells = reported.sampled(draws, theta, estimable)
    for column, field in ("ess", "bulk"), ("r_hat", "r_hat"):
        each = [
            [getattr(x, field) for x in run.verdict.population.values()] for run in runs.values()
        ]
        summary.values.loc[usable.repeat(coefficients.size), column] = np.ravel(each)
    overview = {
        "n": groups.sizes,
        "log_likelihood": np.bincount(groups.codes, bound.score(theta.mean(1))[0]),
        "converged": [i in runs and runs[i].verdict.converged for i in range(len(groups))],
    }
    notes += merged(groups, [runs[i].notes(WHERE) if i in runs else [] for i in range(len(groups))])
    lacking = usable & ~estimable.of(reported.rows).all(1)
    if lacking.any():
        notes.append(f"Some conditions have no trials{groups.phrase(lacking)}, and are left empty.")
    tables = {
        "summary": summary.table(),
        "cells": cells.table(),
        "overview": beside(groups.keys, overview),
    }
    return Estimated(tables, [*notes, _on_priors(bound)], p_stray, draws)


def posterior(bound: Bound, group: int) -> nuts.Posterior:
    own, sampled = target(bound, group)
    starts = (own.flatten(sampled.unconstrained(x)) for x in bound.starts[group])

    def watch(values: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        return bound.coefficients.reported(values["theta"]), {}

    return nuts.Posterior(own, [find_mode(own, x) for x in starts], watch)


def target(bound: Bound, group: int) -> tuple[Target, SampledPriors]:
    sampled = bound_priors(bound, group)
    return Target.of(_program, bound.unpenalised, bound.packing.spans[group], sampled), sampled


def bound_priors(bound: Bound, group: int) -> SampledPriors:
    defaults = bound.default_priors(group)
    return SampledPriors.bind(bound.coefficients, bound.model.priors, defaults, bound.knees(group))


def _on_priors(bound: Bound) -> str:
    given, ends = bound.model.priors, (0, len(bound.groups) // 2, len(bound.groups) - 1)
    stated = priors.each_described(given)
    defaults = [bound.default_priors(group) for group in ends]
    for name, block in bound.coefficients.blocks.items():
        if {block.names[i] for i in block.free} - {*given}:
            first, *others = {priors.describe(name, own[name]) for own in defaults}
            own = re.sub(r"\([^,]*", "(a centre from the group's times", first, count=1)
            stated.append(f"{name} ~ {own if others else first}")
    return f"Priors: {'; '.join(stated)}. A parameter's default holds in each of its conditions."
