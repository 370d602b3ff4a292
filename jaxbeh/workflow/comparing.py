"""`jb.compare`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxbeh.errors import DataError, ModelError, count, listing, quote
from jaxbeh.inference.progress import progress
from jaxbeh.numerics.trees import put, take
from jaxbeh.results.criteria import Observations, Pointwise, pointwise
from jaxbeh.results.fit import Fit
from jaxbeh.results.formula_fit import FormulaFit
from jaxbeh.workflow.shared_cuts import under_shared_cuts

_WORST_K = 0.7


def compare(fits: Mapping[Any, Fit]) -> pd.DataFrame:
    """Rank fits of the same data, best first. Every criterion is a deviance: lower is better.

    Parameters
    ----------
    fits
        By name. All were sampled, or all were fitted by maximum likelihood or EM.

    Returns
    -------
    For sampled fits, `loo`, `waic` and `dic`, with `loo`'s `difference` from the best and that
    difference's standard error. For maximised ones, `aic` and `bic`. `observation` says what one
    observation is and `n` counts those that are scored.
    `attrs["notes"]` has sentences to read first.
    """
    if not isinstance(fits, Mapping) or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise ModelError("Give the fits by name, as in jb.compare({'equal': a, 'unequal': b}).")
    methods = {fit.method for fit in fits.values()}
    if not methods or not (methods == {"nuts"} or methods <= {"mle", "em"}):
        raise ModelError(
            f"Compare fits that are all by 'nuts' or all by 'mle' or 'em', "
            f"not {listing(sorted(methods))}."
            if fits
            else "There are no fits to compare."
        )
    seen = {name: fit.observations() for name, fit in fits.items()}
    if len({found.unit for found in seen.values()}) > 1:
        seen = {name: fit.observations(by_trial=True) for name, fit in fits.items()}
    _require_same_data(seen)
    for observations in seen.values():
        if observations.objection:
            raise ModelError(observations.objection)
    first = next(iter(seen.values()))
    notes = [f"One observation is {first.meaning}."]
    recut = under_shared_cuts({name: x for name, x in fits.items() if isinstance(x, FormulaFit)})
    if recut:
        fits = {**fits, **recut}
        seen |= {name: fit.observations() for name, fit in recut.items()}
        notes.append(
            f"The fits differed in their cuts or their truncation. All now "
            f"share the narrowest, which changes the log likelihood of {listing(recut)}."
        )
    table = _sampled(seen, notes) if methods == {"nuts"} else _maximised(seen)
    table.insert(0, "model", list(fits))
    table = table.assign(n=next(iter(seen.values())).scored, observation=first.unit)
    table["converged"] = [fit.converged for fit in fits.values()]
    if not table["converged"].all():
        failed = listing(table["model"][~table["converged"]])
        notes.append(f"{failed} did not converge, so this ranking cannot be trusted.")
    table = table.sort_values(table.columns[1], kind="stable", ignore_index=True)
    table.attrs["notes"] = notes
    return table


def _require_same_data(seen: Mapping[Any, Observations]) -> None:
    name, first = next(iter(seen.items()))
    for other, found in seen.items():
        if not np.isfinite(found.at_estimate):
            raise ModelError(f"Some group of {quote(other)} was not fitted. See its notes.")
        if not np.array_equal(np.sort(found.signatures), np.sort(first.signatures)):
            sizes = [int(x.weights.sum()) for x in (first, found)]
            how = (
                "the responses differ"
                if sizes[0] == sizes[1]
                else f"{sizes[0]:,} and {sizes[1]:,} observations"
            )
            raise DataError(
                f"{quote(name)} and {quote(other)} were fitted to different data ({how}), "
                "so their criteria cannot be compared. Fit both to the same rows and "
                "responses; the notes of each fit count the rows that it left out."
            )


def _maximised(seen: Mapping[Any, Observations]) -> pd.DataFrame:
    rows = [(x.at_estimate, x.parameters, x.scored) for x in seen.values()]
    log_likelihood, k, n = map(np.array, zip(*rows, strict=True))
    aic, bic = (penalty * k - 2 * log_likelihood for penalty in (2, np.log(n)))
    columns = {"aic": aic, "difference": aic - aic.min(), "bic": bic}
    return pd.DataFrame({**columns, "log_likelihood": log_likelihood, "parameters": k})


def _sampled(seen: Mapping[Any, Observations], notes: list[str]) -> pd.DataFrame:
    scores = {name: _scores(found) for name, found in seen.items()}
    first = next(iter(seen.values()))
    weights = first.weights[np.argsort(first.signatures, kind="stable")]
    best, rows = max(scores.values(), key=lambda x: weights @ x.loo), []
    for name, x in scores.items():
        gap, n = -2 * (x.loo - best.loo), weights.sum()
        doubtful = int(weights @ (x.pareto_k > _WORST_K))
        rows.append(
            {
                "loo": -2 * weights @ x.loo,
                "difference": abs(weights @ gap),
                "difference_se": np.sqrt(n / (n - 1) * weights @ (gap - weights @ gap / n) ** 2),
                "p_loo": weights @ (x.fitted - x.loo),
                "waic": -2 * weights @ x.waic,
                "dic": 2 * seen[name].at_estimate - 4 * weights @ x.mean,
                "high_pareto_k": doubtful,
            }
        )
        if doubtful:
            notes.append(
                f"In {quote(name)}, {count(doubtful, 'observation')} had a Pareto k over "
                f"{_WORST_K}: the fit leans on them, so its LOO and WAIC may be too low."
            )
    return pd.DataFrame(rows)


def _scores(found: Observations) -> Pointwise:
    """In the order of the signatures, which lines fits up with each other."""
    scores = Pointwise(*np.empty((len(Pointwise._fields), len(found.weights))))
    with progress("Scoring") as advance:
        for places, log_likelihood in found.pieces:
            put(scores, places, pointwise(log_likelihood))
            advance(len(places) / len(found.weights))
    return take(scores, np.argsort(found.signatures, kind="stable"))
