"""The three ways to estimate one study. Each ends in draws, from which every table follows."""

from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.core.compiled.hierarchy import Hierarchy, draw_effects
from jaxbeh.core.draws import Draws, standard_error, varying
from jaxbeh.core.notes import WHERE
from jaxbeh.core.request import Sampling
from jaxbeh.data.groups import split
from jaxbeh.design.penalties import bind_penalties
from jaxbeh.design.sampled_priors import SampledPriors
from jaxbeh.errors import ModelError, count
from jaxbeh.inference.mle import marginal as marginal_mle
from jaxbeh.inference.mle import quadrature
from jaxbeh.inference.nuts import hierarchical as hierarchical_nuts
from jaxbeh.inference.nuts import sampler as nuts
from jaxbeh.inference.progress import Advance
from jaxbeh.numerics.trees import take
from jaxbeh.results.fitted import Watch
from jaxbeh.results.labelled import Labelled
from jaxbeh.results.profiles import ProfileTables
from jaxbeh.sdt import moments, quantities, scoring
from jaxbeh.sdt.quantities import WIDENED, Fitted
from jaxbeh.sdt.study import Study

_REPLICATES = 2000


class Outcome(NamedTuple):
    fitted: Fitted
    summary: pd.DataFrame
    cells: dict[str, Labelled]
    log_likelihood: float
    converged: bool
    notes: list[str]


def posterior(study: Study, generator: np.random.Generator) -> tuple[nuts.Posterior, Hierarchy]:
    bound = SampledPriors.bind(study.coefficients, *study.priors())
    target, mode, hierarchy = hierarchical_nuts.prepare(
        study.hierarchy, bound, study.first_guess(), "sigma_s"
    )

    def population(study: Study, theta: Float[np.ndarray, "draws theta"]) -> dict[str, np.ndarray]:
        return quantities.population(
            study, theta, quantities.possible_correlations(generator, len(theta))
        )

    return nuts.Posterior(target, [mode], Watch(study, population)), hierarchy


def sample(
    study: Study, options: Sampling, generator: np.random.Generator, advance: Advance
) -> Outcome:
    found, hierarchy = posterior(study, generator)
    run = nuts.sample(*found, options, generator, advance)
    fitted = Fitted(study, Draws(run.population, cast(Watch, found.watch).effects, run.statistics))
    summary = fitted.draws.summary(fitted.scales(), run.verdict.population)
    log_likelihood = scoring.log_likelihood(fitted, hierarchy)
    notes = run.notes(WHERE)
    return Outcome(
        fitted, summary, fitted.cells_table(), log_likelihood, run.verdict.converged, notes
    )


def maximise(study: Study, generator: np.random.Generator) -> Outcome:
    if len(study.factors) > 1 or any(len(group) > 2 for group in study.factors[0].correlated):
        raise ModelError(
            "Maximum likelihood integrates over people alone, with at most two effects correlated "
            "with each other. Use method='nuts', or `||` for effects that are not correlated."
        )
    reported = ProfileTables(study.coefficients, split(study.frame, ()))
    penalties = bind_penalties(study.model.priors, study.coefficients)
    rows, elements = reported.with_elements()
    best = marginal_mle.maximise(study.hierarchy, study.first_guess(), penalties, rows)
    spreads = {b.span.start: b.parameter.link for b in list(study.coefficients)[3:] if b.free}
    limits = take(best.found.intervals, (0, elements))
    theta = marginal_mle.replicates(best, limits, spreads, _REPLICATES, generator)
    fitted = _replicated(study, best.hierarchy, theta, generator)
    summary, cells = (
        fitted.draws.summary(fitted.scales()).set_index("parameter"),
        fitted.cells_table(),
    )
    # Profile limits replace those of the normal draws, wherever there are any.
    profiled = reported.summary(best.found.intervals).set_index("parameter")
    summary.loc[profiled.index] = profiled
    limits, ends = reported.cells(best.found.intervals).values, ["lower", "upper"]
    for name, block in study.blocks.items():
        rows = limits["parameter"] == block.parameter.name
        cells[name].values[ends] = limits.loc[rows, ends].to_numpy()
    if study.assumes_independence:
        wider = np.log(
            quantities.correction(study, fitted.theta[:1], -1.96 * quantities.CORRELATION_SD)
        )
        summary.loc[[WIDENED], ends] = _widened(summary.loc[["sigma_s"]], wider)
        summary.loc[WIDENED, "se"] = standard_error(*summary.loc[WIDENED, ends].to_numpy(float))
        cells[WIDENED].values[ends] = _widened(cells["sigma_s"].values, wider)
    converged, notes = (
        bool(best.found.converged[0]),
        reported.notes(best.found.intervals, best.found.converged, WHERE),
    )
    if not converged:
        for table in (summary, *(x.values for x in cells.values())):
            table[ends] = np.nan
        notes.append(
            f"The fit did not converge{WHERE}: the search did not settle. Do not use these "
            "estimates. Try method='nuts', or fewer terms."
        )
    elif np.isnan(theta).any():
        notes.append(
            f"The likelihood{WHERE} is far from quadratic, so only profile limits are given. For "
            "those of d_a, auc, log_beta, averages, people and contrasts, use method='nuts'."
        )
    if best.choice.error > quadrature.TOLERANCE:
        notes.append(
            f"The log likelihood{WHERE} is integrated only to about ±{best.choice.error:.1g}."
        )
    log_likelihood = best.choice.log_likelihood + study.log_orders.sum()
    return Outcome(fitted, summary.reset_index(), cells, log_likelihood, converged, notes)


def _widened(table: pd.DataFrame, wider: Float[np.ndarray, " 1"]) -> Float[np.ndarray, "rows 2"]:
    """Limits with an independent error added, on the log scale."""
    estimate = table[["estimate"]].to_numpy()
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        half = np.hypot(np.log(table[["lower", "upper"]].to_numpy() / estimate), wider)
        return estimate * np.exp(half * [-1, 1])


def match_moments(study: Study, generator: np.random.Generator) -> Outcome:
    model = study.model
    plain = not any(formula.variables or formula.groups for formula in model.formulas)
    if study.widths or not plain or model.priors or model.fixed.keys() - {"sigma_s"}:
        raise ModelError(
            "The moment estimator is for yes and no, with no formula, no prior and nothing fixed "
            "but sigma_s. Use `by` for conditions, or another method."
        )
    counts = study.tally()
    whole = counts.sum(2).min(1) > 0
    values = moments.estimate(counts[whole], model.fixed.get("sigma_s"), _REPLICATES, generator)
    theta = study.coefficients.from_reported(values)
    hierarchy = study.hierarchy.settled(theta[0])
    fitted = _replicated(study, hierarchy, theta, generator)
    notes = [
        f"The moments{WHERE} leave out {count(int((~whole).sum()), 'participant')} with no signal "
        "trials or no noise trials."
    ] * (not whole.all())
    summary, log_likelihood = (
        fitted.draws.summary(fitted.scales()),
        scoring.log_likelihood(fitted, hierarchy),
    )
    return Outcome(fitted, summary, fitted.cells_table(), log_likelihood, True, notes)


def _replicated(
    study: Study,
    hierarchy: Hierarchy,
    theta: Float[np.ndarray, "draws theta"],
    generator: np.random.Generator,
) -> Fitted:
    """With each person drawn from a normal approximation to their posterior, given each `theta`."""
    noise = generator.standard_normal((len(theta), *hierarchy.layers[0].shape), np.float32)
    rho = quantities.possible_correlations(generator, len(theta))
    noise[0] = rho[0] = 0
    population = {name: x[None] for name, x in quantities.population(study, theta, rho).items()}
    people = np.asarray(draw_effects(hierarchy, theta, noise))
    return Fitted(study, Draws(population, varying(study, [people[None]])))
