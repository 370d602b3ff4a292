"""The columns of `jb.compare`, for fits that are known to have the same observations."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbeh.columns import apart
from jaxbeh.errors import count, listing, quote
from jaxbeh.inference.progress import progress
from jaxbeh.numerics.pareto import WORST_K
from jaxbeh.numerics.trees import put, take
from jaxbeh.results.criteria import Observations, Pointwise, effective_draws, pointwise
from jaxbeh.results.formula_fit import FormulaFit

if TYPE_CHECKING:
    from jaxbeh.inference.evidence.engine import Evidence


class Ranking(NamedTuple):
    """A row for each fit, in their own order. The first column is the one to sort by."""

    columns: pd.DataFrame
    notes: Sequence[str] = ()


def of_maxima(seen: Mapping[Any, Observations]) -> Ranking:
    rows = [(x.at_estimate, x.parameters, x.scored) for x in seen.values()]
    log_likelihood, k, n = map(np.array, zip(*rows, strict=True))
    aic, bic = (penalty * k - 2 * log_likelihood for penalty in (2, np.log(n)))
    columns = {"aic": aic, "difference": aic - aic.min(), "bic": bic}
    return Ranking(pd.DataFrame({**columns, "log_likelihood": log_likelihood, "parameters": k}))


def of_posteriors(
    fits: Mapping[Any, Any],
    seen: Mapping[Any, Observations] | None,
    recut: Collection[Any],
    *,
    evidence: bool,
) -> list[Ranking]:
    """By any `evidence`, and by leaving out any that are `seen`. The `recut` fits have new cuts."""
    evidences: dict[Any, list[Evidence]] = {}
    rankings = []
    if evidence:
        from jaxbeh.results.evidence import evidences_of  # Here, since NumPyro is slow to import.

        for name, fit in fits.items():
            leave_out = "trials" if seen and _needs_resampling(fit, seen[name]) else None
            evidences[name] = evidences_of(fit, is_recut=name in recut, leave_out=leave_out)
        rankings.append(_by_evidence(fits, evidences))
    if seen:
        scored = {
            name: _scores(fit, seen[name], evidences.get(name), is_recut=name in recut)
            for name, fit in fits.items()
        }
        rankings.append(_by_leaving_out(scored, next(iter(seen.values()))))
    return rankings


def _needs_resampling(fit: FormulaFit, observations: Observations) -> bool:
    return fit.method == "laplace" and observations.unit == "trial"


def _by_evidence(
    fits: Mapping[Any, FormulaFit], evidences: Mapping[Any, Sequence["Evidence"]]
) -> Ranking:
    """The evidences of a fit's `by` groups multiply."""
    from jaxbeh.results.evidence import evidence_table

    tables = {name: evidence_table(fit, evidences[name]) for name, fit in fits.items()}
    of_groups = [apart(table, fits[name].by)[1] for name, table in tables.items()]
    log_evidence = np.array([x["log_evidence"].sum(skipna=False) for x in of_groups])
    se = np.array([np.linalg.norm(x["se"]) for x in of_groups])
    best = np.nan_to_num(log_evidence, nan=-np.inf).argmax()
    is_best = np.arange(len(fits)) == best
    columns = {
        "log_bayes_factor": log_evidence - log_evidence[best],
        "log_bayes_factor_se": np.where(is_best, 0, np.hypot(se, se[best])),
        "log_evidence": log_evidence,
        "se": se,
        "reliable": [bool(x["reliable"].all()) for x in of_groups],
    }
    notes = _about_each({name: table.attrs["notes"] for name, table in tables.items()})
    return Ranking(pd.DataFrame(columns), notes)


def _by_leaving_out(scored: Mapping[Any, "_Scored"], first: Observations) -> Ranking:
    notes = _about_each({name: x.notes for name, x in scored.items()})
    weights = first.weights[np.argsort(first.signatures, kind="stable")]
    best = max((x.pointwise for x in scored.values()), key=lambda x: weights @ x.loo)
    n = weights.sum()
    rows = []
    for name, (x, at_estimate, _) in scored.items():
        gap = -2 * (x.loo - best.loo)
        doubtful = int(weights @ (x.pareto_k > WORST_K))
        rows.append(
            {
                "loo": -2 * weights @ x.loo,
                "difference": abs(weights @ gap),
                "difference_se": np.sqrt(n / (n - 1) * weights @ (gap - weights @ gap / n) ** 2),
                "p_loo": weights @ (x.fitted - x.loo),
                "waic": -2 * weights @ x.waic,
                "dic": 2 * at_estimate - 4 * weights @ x.mean,
                "high_pareto_k": doubtful,
            }
        )
        if doubtful:
            notes.append(
                f"In {quote(name)}, {count(doubtful, 'observation')} had a Pareto k over "
                f"{WORST_K}: the fit leans on them, so its LOO and WAIC may be too low."
            )
    return Ranking(pd.DataFrame(rows), notes)


def _about_each(notes: Mapping[Any, Sequence[str]]) -> list[str]:
    """A note is said once, after the names of its fits unless it holds for them all."""
    names: dict[str, list[Any]] = {}
    for name, of_fit in notes.items():
        for note in of_fit:
            names.setdefault(note, []).append(name)
    return [
        note if len(each) == len(notes) else f"{listing(each, most=len(each))}: {note}"
        for note, each in names.items()
    ]


class _Scored(NamedTuple):
    pointwise: Pointwise  # In the order of the signatures, which lines fits up with each other.
    at_estimate: float
    notes: Sequence[str] = ()


def _scores(
    fit: FormulaFit,
    observations: Observations,
    evidences: Sequence["Evidence"] | None,
    *,
    is_recut: bool,
) -> _Scored:
    """Laplace's own draws are too rough to leave anything out of."""
    order = np.argsort(observations.signatures, kind="stable")
    if fit.method == "nuts" and observations.pieces:
        return _Scored(take(_at_draws(fit, observations), order), observations.at_estimate)

    from jaxbeh.results import leaving_out

    if _needs_resampling(fit, observations):
        fit, notes = leaving_out.resampled(fit, evidences)
        scores = _at_draws(fit, fit.observations(by_trial=True))
        return _Scored(take(scores, order), observations.at_estimate, notes)
    scores, at_mean, notes = leaving_out.of_people(fit, is_recut=is_recut)
    return _Scored(take(scores, order), at_mean, notes)


def _at_draws(fit: FormulaFit, observations: Observations) -> Pointwise:
    size = len(observations.weights)
    scores = Pointwise(*np.empty((len(Pointwise._fields), size)))
    effective = effective_draws(fit._draws)
    total = len(next(x for x in fit._estimates if x.has_draws).theta)
    with progress("Scoring") as advance:
        for places, log_likelihood in observations.pieces:
            draws = log_likelihood.shape[1]
            # Thinning makes draws less dependent, but leaves them no better than independent.
            most = draws if draws < total or fit.method != "nuts" else np.inf
            put(scores, places, pointwise(log_likelihood, min(effective, most) / draws))
            advance(len(places) / size)
    return scores
