"""The method "mle", with profile intervals.

With no group effects, every group of a problem is fitted at once. With them, see `marginal`.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbeh.core import ridges
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.notes import WHERE
from jaxbeh.core.problem import Problem
from jaxbeh.core.request import Request
from jaxbeh.design.reported import Reported
from jaxbeh.errors import listing
from jaxbeh.inference.engine import group_by_group, unfittable
from jaxbeh.inference.mle import marginal, maxima
from jaxbeh.inference.mle.compressed import searcher_of, solved
from jaxbeh.inference.mle.held import held_by_weak_prior
from jaxbeh.inference.mle.quantity import on_link_scale
from jaxbeh.numerics.trees import take

_MOST_STARTS = 8  # Of more candidates than this, only the likeliest few are searched from.
_LIKELIEST = 4
_ON_HELD = (
    f"The weak prior holds the estimates{WHERE}: the likelihood alone is higher at "
    "implausibly large values. So the prior, and not the data, sets their size and their far "
    "limits. More trials would help. priors='flat' gives the plain maximum."
)


def estimate(problems: Sequence[Problem], request: Request) -> list[Estimate]:
    if problems[0].model.groupings:
        return group_by_group(marginal.maximise, problems, request.seed, "Fitting")
    return [each for problem in problems for each in maximise(problem)]


def likeliest_starts(
    problem: Problem, groups: Int[np.ndarray, " some"]
) -> Float[np.ndarray, "some starts theta"]:
    starts = problem.starts[groups]
    _, candidates, size = starts.shape
    if candidates <= _MOST_STARTS:
        return starts
    searcher = searcher_of(problem, problem.objective)
    losses = searcher.run(groups.repeat(candidates), starts.reshape(-1, size)).point.loss
    best = np.argsort(losses.reshape(-1, candidates), kind="stable")[:, :_LIKELIEST]
    return np.take_along_axis(starts, best[:, :, None], axis=1)


def maximise(problem: Problem, *, with_limits: bool = True) -> list[Estimate]:
    """Without `limits`, one row is still profiled, since that can lead to a higher peak."""
    groups = np.arange(len(problem.groups))
    skipped = unfittable(problem)
    if len(skipped) == len(groups):
        return [skipped[group] for group in groups.tolist()]
    rows = Reported(problem.coefficients).rows
    wanted = problem.estimability.of(rows)
    wanted[list(skipped)] = False
    if not with_limits:
        wanted[:, 1:] = False
    is_at_pole = partial(ridges.is_at_pole, problem)

    def solve(
        stand_in: Problem, chosen: Bool[np.ndarray, " groups"]
    ) -> tuple[tuple[maxima.Maxima, Bool[np.ndarray, " groups"]], np.ndarray, np.ndarray]:
        starts = likeliest_starts(stand_in, groups)
        searcher = searcher_of(stand_in)
        of_chosen = wanted & chosen[:, None]
        best = maxima.estimate(searcher, starts, on_link_scale(rows), of_chosen, is_at_pole)
        return (best, held_by_weak_prior(searcher, best)), best.peaks, best.ends

    is_fitted = np.asarray(wanted.any(1))
    if with_limits:
        best, is_held = solved(problem, is_fitted, solve)
    else:  # Compression is checked at the limits.
        (best, is_held), _, _ = solve(problem, is_fitted)

    runaway = ridges.runaway(problem, best.theta) * best.converged[:, None]
    drift = runaway @ rows.T * wanted
    limits = best.intervals.opened(drift < -1e-6, drift > 1e-6)
    at_pole = is_at_pole(groups, best.theta)
    log_likelihoods, p_contaminant = _scores(problem, best.theta)

    estimates = []
    for group in groups.tolist():
        converged = bool(best.converged[group])
        notes = [_on_runaway(problem)] if runaway[group].any() else []
        if is_held[group]:
            notes.append(_ON_HELD)
        if not converged:
            notes.append(_on_failure(problem, best.theta[group], at_pole=at_pole[group]))
        estimates.append(
            Estimate(
                problem,
                group,
                converged,
                peaks=best.peaks[group],
                limits=take(limits, group) if with_limits else None,
                log_likelihood=log_likelihoods[group],
                p_contaminant=p_contaminant[problem.members[group]],
                notes=skipped[group].notes if group in skipped else notes,
            )
        )
    return estimates


def _scores(
    problem: Problem, theta: Float[np.ndarray, "groups theta"]
) -> tuple[Float[np.ndarray, " groups"], Float[np.ndarray, " trials"]]:
    """Each group's log likelihood, and each trial's probability of being a contaminant."""
    of_model, of_contaminant = problem.scores_at(theta)
    with np.errstate(invalid="ignore"):  # A group that was not fitted stays NaN.
        total = np.logaddexp(of_model, of_contaminant)
        p_contaminant = np.exp(of_contaminant - total)
    log_likelihoods = np.bincount(problem.groups.codes, total)
    return np.where(np.isnan(theta).any(1), np.nan, log_likelihoods), p_contaminant


def _on_runaway(problem: Problem) -> str:
    hints = problem.model.likelihood.hints
    return (
        f"The best fit{WHERE} has no noise within a trial, so "
        f"{listing(hints.scaled, quoted=False)} grow together without limit and only their ratios "
        f"mean anything. They take no part in contrasts. Fixing {hints.weakest} prevents it."
    )


def _on_failure(problem: Problem, theta: Float[np.ndarray, " theta"], *, at_pole: bool) -> str:
    model = problem.model
    hints = model.likelihood.hints
    if np.isnan(theta).any():
        cause = "no starting values made every trial possible. Check the data and any fixed values"
    elif at_pole:
        has_contaminant = model.fixed.get("contaminant") != 0
        remedy = f"Fix {hints.weakest} or ndt" if has_contaminant else "Use the default contaminant"
        cause = (
            f"the likelihood grows without limit as {hints.pole} goes to 0 and ndt closes on one "
            f"response. {remedy}, or leave out impossibly fast trials"
        )
    else:
        weakest = f"{hints.weakest} at 0" if hints.weakest else "a weak parameter"
        cause = f"the search did not settle. Try fewer terms, or fix {weakest}"
    return f"The fit did not converge{WHERE}: {cause}. Do not use these estimates."
