"""LOO from an evidence's weighted sample: of people, and of the trials of a Laplace fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from jaxbeh.core.draws import Draws
from jaxbeh.core.notes import merged
from jaxbeh.errors import ModelError
from jaxbeh.inference.evidence.engine import Evidence, LeftOut, integrate
from jaxbeh.results.criteria import Pointwise, weighted_pointwise
from jaxbeh.results.evidence import on_doubts, tasks_of
from jaxbeh.results.formula_fit import FormulaFit


def of_people(fit: FormulaFit, *, is_recut: bool) -> tuple[Pointwise, float, list[str]]:
    """Each person's scores, everyone's log likelihood at the posterior mean, and any notes."""
    evidences = _under_own_priors(fit, "people", is_recut=is_recut)
    notes = _checked(fit, evidences)
    scores = Pointwise(*np.hstack([np.array(_scores(evidence)) for evidence in evidences]))
    return scores, sum(x.at_mean for x in evidences), notes


def resampled(
    fit: FormulaFit, evidences: Sequence[Evidence] | None
) -> tuple[FormulaFit, list[str]]:
    """A Laplace fit with draws of its exact posterior, only to be scored; and any notes.

    Its own draws leave a curved ridge. That spares the intervals, but ruins a likelihood.
    """
    evidences = evidences or _under_own_priors(fit, "trials", is_recut=False)
    notes = _checked(fit, evidences)
    return replace(fit, _draws=tuple(x.draws or Draws() for x in evidences)), notes


def _under_own_priors(fit: FormulaFit, leave_out: LeftOut, *, is_recut: bool) -> list[Evidence]:
    return integrate(tasks_of(fit, is_recut=is_recut), fit.seed, leave_out)


def _checked(fit: FormulaFit, evidences: Sequence[Evidence]) -> list[str]:
    """Notes on those that are doubtful."""
    if not all(np.isfinite(x.log_evidence) for x in evidences):
        raise ModelError("No draw near a fit's estimate makes its data possible. Fit by 'nuts'.")
    return merged(fit._groups, [on_doubts(x, "LOO", converged=True) for x in evidences])


def _scores(evidence: Evidence) -> Pointwise:
    """A person's likelihood is only estimated. That cancels in LOO, but not in the others."""
    assert evidence.people is not None
    is_possible = np.isfinite(evidence.log_weights)
    log_weights = evidence.log_weights[is_possible]
    log_likelihood, variances = (x[is_possible] for x in evidence.people)
    scores = weighted_pointwise(log_likelihood.T, log_weights)
    weights = np.exp(log_weights - np.logaddexp.reduce(log_weights))
    # The sample favours high estimates. If they are lognormal, that adds half their variance.
    noise: Float[np.ndarray, " people"] = weights @ variances
    return scores._replace(fitted=scores.fitted - noise, mean=scores.mean - noise / 2)
