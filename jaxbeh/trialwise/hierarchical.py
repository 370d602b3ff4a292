"""Laplace and NUTS with group effects. Each `by` group is a study of its own."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import pandas as pd

from jaxbeh.core.compiled.hierarchy import slopes
from jaxbeh.data.groups import split
from jaxbeh.design import stated
from jaxbeh.errors import ModelError, count, listing
from jaxbeh.inference.laplace import approximation as laplace
from jaxbeh.inference.nuts import hierarchical as hierarchical_nuts
from jaxbeh.inference.nuts import sampler as nuts
from jaxbeh.inference.nuts.options import Sampling
from jaxbeh.inference.progress import Advance, progress, share_of
from jaxbeh.results.draws import Draws
from jaxbeh.results.fitted import Watch, varying
from jaxbeh.results.notes import WHERE, on_centring
from jaxbeh.results.request import Request
from jaxbeh.results.studies import (
    NO_BASELINE,
    Findings,
    each,
    joined,
    share_a_baseline,
)
from jaxbeh.trialwise.bound import Estimated
from jaxbeh.trialwise.study import Fitted, Study, population

_REPLICATES, _SCORED_DRAWS = 2000, 20


def fit_studies(
    model: Any, frame: pd.DataFrame, bind: Callable[[pd.DataFrame], Study], request: Request
) -> Estimated:
    failures = {}
    groups = split(frame, request.by)
    members, generators = groups.members(), np.random.default_rng(request.seed).spawn(len(groups))
    studies = each(lambda i: bind(frame.iloc[members[i]]), range(len(groups)), failures)

    def estimate(i: int) -> Findings:
        told = share_of(advance, 1 / len(studies))
        return _estimate(studies[i], request.method, request.sampling, generators[i], told)

    with progress("Sampling" if request.method == "nuts" else "Fitting") as advance:
        outcomes = each(estimate, studies, failures)
    p_stray = np.where(np.isin(groups.codes, list(outcomes)), 0, np.nan)
    for i, found in outcomes.items() if getattr(model, "contaminant", 0) != 0 else ():
        p_stray[members[i]] = _p_stray(Fitted(studies[i], found.draws), len(members[i]))
    people = [len(split(frame.iloc[rows], model.people)) for rows in members]
    tables, notes, draws = joined(
        groups, outcomes, failures, frame[list(model.predictors)], n=groups.sizes, people=people
    )
    notes += [
        f"The cells are medians over {listing(model.groupings)}, not means. An SD is that of an "
        "effect on the link scale, where 0.1 on a log scale is about 10%.",
        *[NO_BASELINE] * (not share_a_baseline([studies[i] for i in outcomes])),
    ]
    return Estimated(tables, notes, p_stray, draws)


def _p_stray(fitted: Fitted, trials: int) -> np.ndarray:
    found = np.zeros(trials)
    for some, (own, stray) in fitted.scores(np.s_[:: -(-len(fitted.theta) // _SCORED_DRAWS)]):
        found[some] = np.exp(stray - np.logaddexp(own, stray)).mean(1)
    return found


def posterior(study: Study, found: laplace.Laplace | None = None) -> nuts.Posterior:
    found = found or _maximise(study, lambda _: None)
    target, mode = hierarchical_nuts.from_laplace(found, study.straight)
    return nuts.Posterior(target, [mode], Watch(study, population))


def _maximise(study: Study, advance: Advance) -> laplace.Laplace:
    return laplace.maximise(study.hierarchy(), study.priors, *study.first_guess(), advance)


def _estimate(
    study: Study, method: str, sampling: Sampling, generator: np.random.Generator, advance: Advance
) -> Findings:
    if study.coefficients.size == 0:
        raise ModelError("Every parameter is fixed, so there is nothing to fit. Free one.")
    if method == "laplace" and len(study.factors) > 1:
        raise ModelError(
            f"Laplace integrates out one kind of group, and this model has "
            f"{listing(factor.name for factor in study.factors)}. Use method='nuts'."
        )
    told = share_of(advance, 1 if method == "laplace" else 0.1)
    found = _maximise(study, told)
    if method == "laplace":
        fitted, summary, converged, notes = _approximate(study, found, generator)
    else:
        fitted, summary, converged, notes = _sample(
            study, found, sampling, generator, share_of(advance, 0.9)
        )
    sizes = [len(factor.levels) for factor in study.factors]
    effects = fitted.laid_out(np.s_[: None if method == "nuts" else 1], sizes)
    effects = tuple(x.mean(0) for x in effects)
    heights = slopes(found.marginal.hierarchy, fitted.estimate, effects, np.ones(sizes[0]))[0]
    notes += on_centring(study.factors)
    notes.append(stated.sentence(study.coefficients, study.given, study.defaults, WHERE))
    height = float(np.sum(np.asarray(heights)))
    return Findings(summary, fitted.cells(), fitted.draws, height, converged, notes)


def _sample(
    study: Study,
    found: laplace.Laplace,
    sampling: Sampling,
    generator: np.random.Generator,
    advance: Advance,
) -> tuple[Fitted, pd.DataFrame, bool, list[str]]:
    target, modes, watch = posterior(study, found)
    run = nuts.sample(target, modes, watch, sampling, generator, advance)
    fitted = Fitted(study, Draws(run.population, cast(Watch, watch).effects, run.statistics))
    summary = fitted.draws.summary(fitted.scales(), run.verdict.population)
    return fitted, summary, run.verdict.converged, run.notes(WHERE)


def _approximate(
    study: Study, found: laplace.Laplace, generator: np.random.Generator
) -> tuple[Fitted, pd.DataFrame, bool, list[str]]:
    checked = laplace.check(found, generator)
    theta, effects = laplace.draw(found, checked, _REPLICATES, generator)
    values = {name: x[None] for name, x in population(study, theta).items()}
    fitted = Fitted(study, Draws(values, varying(study, [effects[None]])))
    measured = (
        f"the largest error of an estimate is {checked.moved:.2f} posterior SDs, and "
        f"{count(checked.scarce, 'participant')} of {len(checked.effective):,} had too few "
        "effective draws"
    )
    if not found.peaked:
        note = (
            f"The fit did not converge{WHERE}: the search found no clear mode. Use method='nuts'."
        )
    elif not checked.passed:
        note = (
            f"The fit did not converge{WHERE}: Laplace's approximation is poor. By importance "
            f"sampling, {measured}. Use method='nuts'."
        )
    else:
        note = (
            f"Laplace's approximation{WHERE} was checked and corrected by importance sampling. "
            f"Before that, {measured}."
        )
    return fitted, fitted.draws.summary(fitted.scales()), found.peaked and checked.passed, [note]
