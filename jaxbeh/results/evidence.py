"""A fit's evidence, and the priors under which it holds."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from jaxbeh.columns import beside
from jaxbeh.core.notes import WHERE, merged
from jaxbeh.core.priors import REFERENCE_MEDIAN
from jaxbeh.core.problem import Problem
from jaxbeh.design import stated
from jaxbeh.errors import ModelError, listing
from jaxbeh.inference.evidence.engine import Evidence, LeftOut, Task, integrate
from jaxbeh.inference.methods import POSTERIORS
from jaxbeh.results.fit import Fit
from jaxbeh.results.formula_fit import FormulaFit
from jaxbeh.results.notes import on_estimates

_FAR = 2.0  # From a prior's centre, in the logarithm.
_NOT_THE_FITS = (
    "A Bayes factor needs priors that do not depend on the data. So the evidence replaces any "
    "default that is centred on the data with one that suits a median time of "
    f"{REFERENCE_MEDIAN:g} s. The fit's estimates keep their own priors."
)


def evidences_of(
    fit: FormulaFit, *, is_recut: bool = False, leave_out: LeftOut = None
) -> list[Evidence]:
    """For each group that was fitted. A fit that `is_recut` had its draws under other cuts."""
    if fit.model.may_change:
        fit._require_same_likelihood()
    references = _references(fit)
    tasks = [
        task._replace(estimate=replace(task.estimate, problem=references[task.estimate.problem]))
        for task in tasks_of(fit, is_recut=is_recut)
    ]
    return integrate(tasks, fit.seed, leave_out)


def _references(fit: FormulaFit) -> dict[Problem, Problem]:
    problems = dict.fromkeys(x.problem for x in fit._estimates if x.has_draws)
    return {problem: problem.with_reference_priors() for problem in problems}


def evidence_table(fit: FormulaFit, evidences: Sequence[Evidence]) -> pd.DataFrame:
    """See `Fit.evidence`."""
    references = _references(fit)
    results = iter(evidences)
    rows = []
    notes = []
    for estimate in fit._estimates:
        if not estimate.has_draws:
            rows.append((np.nan, np.nan, False))
            notes.append([f"Nothing was fitted{WHERE}, so there is no evidence."])
            continue
        evidence = next(results)
        doubts = on_doubts(evidence, "evidence", converged=estimate.converged)
        rows.append((evidence.log_evidence, evidence.se, not doubts))
        notes.append([*_on_priors(estimate.problem, references[estimate.problem]), *doubts])
    columns = zip(("log_evidence", "se", "reliable"), zip(*rows, strict=True), strict=True)
    table = beside(fit._keys, {name: list(values) for name, values in columns})
    table.attrs["notes"] = merged(fit._groups, notes)
    return table


def with_evidence(fit: Fit) -> FormulaFit:
    """The fit, if it has one."""
    if not isinstance(fit, FormulaFit):
        raise ModelError(
            f"A {type(fit.model).__name__} fit has no evidence: its states are not among its "
            "parameters, and the priors of its times are flat. Fit it by 'em' or 'mle', and "
            "compare AIC and BIC."
        )
    if fit.method not in POSTERIORS:
        suitable = listing((x for x in fit.model.methods if x in POSTERIORS), last="or")
        raise ModelError(
            f"Evidence needs a posterior, which {fit.method!r} does not give. Fit by {suitable}."
        )
    return fit


def tasks_of(fit: FormulaFit, *, is_recut: bool) -> list[Task]:
    """One for each group that was fitted, under the fit's own priors."""
    is_exact = fit.method == "nuts" and not is_recut and _has_todays_priors(fit)
    return [Task(x, x.problem if is_exact else None) for x in fit._estimates if x.has_draws]


def _has_todays_priors(fit: FormulaFit) -> bool:
    """A saved fit may have been sampled under defaults that have changed since."""
    notes = on_estimates(fit._estimates, fit._groups, fit.method)
    return all(note in fit._notes for note in notes if note.startswith("Priors"))


def on_doubts(evidence: Evidence, what: str, *, converged: bool) -> list[str]:
    if not converged:
        return [f"The fit did not converge{WHERE}, so its {what} cannot be trusted."]
    if evidence.is_reliable:
        return []
    remedy = (
        "Fit with more `draws`, or with fewer terms."
        if evidence.is_bridged
        else "Fit by 'nuts', and state the same `truncation` for any times that are compared."
    )
    return [f"The {what}{WHERE} rests on too few effective draws to be trusted. {remedy}"]


def _on_priors(own: Problem, reference: Problem) -> list[str]:
    texts = [
        stated.sentence(x.coefficients, x.given_priors, x.default_priors(0), WHERE)
        for x in (own, reference)
    ]
    notes = [texts[1]]
    if texts[0] != texts[1]:
        notes.append(_NOT_THE_FITS)
        notes += _on_distance(own, reference)
    if leaving := [x.name for x in own.model.parameters if x.can_leave_range and x.fixed is None]:
        notes.append(
            f"Under its link, {listing(leaving, quoted=False)} can leave its range. Any prior mass "
            "that effects put out there predicts nothing, and lowers the evidence."
        )
    return notes


def _on_distance(own: Problem, reference: Problem) -> Sequence[str]:
    usual = own.usual_values(0)
    centres = reference.usual_values(0)
    far = [
        name
        for name, block in own.structure.blocks.items()
        if block.free and name not in own.given_priors and not block.parameter.range.bounded
        if _distance(usual[name], centres[name]) > _FAR
    ]
    if not far:
        return []
    return [
        f"These times put {listing(far, quoted=False)} far from the centre of such a prior, which "
        "counts against a model with more coefficients. State `priors` that suit the task."
    ]


def _distance(first: float, second: float) -> float:
    return abs(math.log(first / second) if min(first, second) > 0 else first - second)
