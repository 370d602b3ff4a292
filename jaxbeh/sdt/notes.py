"""What a signal detection fit does and does not show, in plain sentences."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from jaxbeh import programs
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.notes import WHERE
from jaxbeh.sdt import correlation
from jaxbeh.sdt.model import IF_CORRELATED
from jaxbeh.sdt.observers import ObserverProblem
from jaxbeh.sdt.problem import DetectionProblem, problem_of

WIDENED = "With few people, the limits of population effects are widened, as a t test's are."
_INTERVALS = {
    "mle": (
        "Limits of coefficients, d, c and sigma_s are profile limits. The others, and those of "
        "people and contrasts, rest on a normal approximation."
    ),
    "moments": "Limits come from resampling the people; those of each person are approximate.",
}
_OF_OBSERVERS = (
    "Limits of coefficients, d, c and sigma_s are profile limits, as are those of d_a and auc if "
    "sigma_s is fixed. The others, and those of contrasts, rest on a normal approximation."
)


def on_findings(
    estimate: Estimate, summary: pd.DataFrame, cells: pd.DataFrame, share: float, *, alone: bool
) -> list[str]:
    """From one group's tables and its `prior_share`. Only a fit that is `alone` gives figures."""
    notes = []
    if not estimate.converged:
        return notes
    if (cells.loc[cells["parameter"] == "d", "upper"] < 0).all():
        notes.append(f"Answers{WHERE} are below chance. Check which labels mean signal and yes.")
    problem = problem_of(estimate)
    if isinstance(problem, ObserverProblem) and not problem.shows_sigma_s[estimate.group]:
        return [
            *notes,
            f"The answers{WHERE} cannot show sigma_s, so only its prior sets it. d and c depend "
            "on that prior too.",
        ]
    if (summary["parameter"] == "sigma_s").any():
        notes += _on_variances(problem, summary.set_index("parameter"), alone=alone)
    return notes + _on_prior_share(share, alone=alone)


def _on_variances(problem: DetectionProblem, summary: pd.DataFrame, *, alone: bool) -> list[str]:
    name = IF_CORRELATED if IF_CORRELATED in problem.derived else "sigma_s"
    lower, upper = summary.loc[name, ["lower", "upper"]].to_numpy(dtype=float)
    basis = f"the interval of {name}"
    if not problem.structure.blocks["sigma_s"].is_constant:
        basis = f"averaged over conditions, {basis}"
    if alone:
        basis += f" ({lower:.2f} to {upper:.2f})"
    if lower > 1 or upper < 1:
        side = "more" if lower > 1 else "less"
        return [f"The signal varies {side} than the noise{WHERE}: {basis} excludes 1."]
    if lower <= 1:
        return [f"Equal variances cannot be ruled out{WHERE}: {basis} includes 1."]
    return []


def _on_prior_share(share: float, *, alone: bool) -> list[str]:
    if not (share > 0.5 or (alone and share > 0)):
        return []
    figure = f"{share:.2f} of" if alone else "over half"
    verdict = "owes much to its prior" if share > 0.5 else "is mostly from the data"
    return [
        f"The posterior variance of log sigma_s is {figure} its prior's{WHERE}: sigma_s {verdict}."
    ]


def prior_share(estimate: Estimate) -> float:
    """The variance of log `sigma_s` in the posterior over that in the prior, if it has both."""
    if not estimate.has_draws:
        return np.nan
    problem = estimate.problem
    block = problem.structure.blocks["sigma_s"]
    given = problem.given_priors
    is_piecemeal = not block.is_constant and (set(block.names) & set(given) or block.held.any())
    if not block.free or is_piecemeal:
        return np.nan
    prior = given.get("sigma_s", problem.default_priors(estimate.group)["sigma_s"].distribution)
    _, draws = estimate.cells("sigma_s")
    return float(np.nanmean(np.log(draws).var(1)) / float(_log_variance(prior)))


@programs.jit
def _log_variance(distribution: Any) -> Float[Array, ""]:
    x = jnp.linspace(-12, 12, 12001)
    inside = distribution.support(jnp.exp(x))
    weights = jax.nn.softmax(jnp.where(inside, distribution.log_prob(jnp.exp(x)) + x, -jnp.inf))
    return weights @ (x - weights @ x) ** 2


def on_model(estimate: Estimate, method: str, *, alone: bool) -> list[str]:
    problem = problem_of(estimate)
    notes = []
    sigma_s = problem.structure.blocks["sigma_s"]
    if IF_CORRELATED in problem.derived:
        notes.append(
            "Yes and no show sigma_s only if d and c are uncorrelated across people, which ratings "
            f"often show to be false. {IF_CORRELATED} allows a correlation of "
            f"N(0, {correlation.PRIOR_SD}²); base any claim about the variances on it. The other "
            "estimates and the ROC assume none."
        )
    if sigma_s.free and not (alone and sigma_s.is_constant):
        notes.append("Where sigma_s differs, compare sensitivity by d_a or auc, not by d.")
    if isinstance(problem, ObserverProblem):
        notes += _on_observer(problem, estimate.group, method)
    elif problem.model.prior_set == "lages" and sigma_s.free:
        notes.append(
            "The paper's priors push sigma_s above 1 when people differ little. Use them to "
            "reproduce the paper, and the default priors to test for unequal variances."
        )
    elif method in _INTERVALS:
        notes += [_INTERVALS[method], WIDENED]
    return notes


def _on_observer(problem: ObserverProblem, group: int, method: str) -> list[str]:
    notes = []
    has_ratings = bool(problem.trials.widths)
    is_free = bool(problem.structure.blocks["sigma_s"].free)
    if is_free and not has_ratings and problem.shows_sigma_s[group]:
        notes.append(
            "Yes and no show sigma_s here only if d stays the same across the conditions that "
            "change c. If it may not, give variance='equal'."
        )
    if problem.has_perfect_rate[group]:
        fact = f"A hit or false-alarm rate is 0 or 1{WHERE}"
        if has_ratings:
            fact = f"The ratings of signal and of noise do not overlap{WHERE}"
        if method == "mle" and problem.model.is_flat:
            notes.append(
                f"{fact}, and no correction was made. Where that makes d or c infinite, report its "
                "finite limit; such a fit has no ROC and takes no part in contrasts, which may "
                "bias them. Without priors='flat', the estimates are finite."
            )
        else:
            notes.append(
                f"{fact}. That gives d only one limit, so unless other conditions give the other, "
                "the prior sets it and much of the estimate."
            )
    if method == "mle":
        notes.append(_OF_OBSERVERS)
    elif (problem.counts[group].sum(0) == 0).any():
        notes.append(f"Some rating was never used{WHERE}, so the prior sets how rare it is.")
    return notes
