"""`jb.compare`: which fits can be compared, and on what observations."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import UInt64

from jaxbeh.errors import DataError, ModelError, listing, quote
from jaxbeh.inference.methods import POSTERIORS
from jaxbeh.results.criteria import PERSON, Observations
from jaxbeh.results.fit import Fit
from jaxbeh.results.formula_fit import FormulaFit
from jaxbeh.workflow import rankings
from jaxbeh.workflow.shared_cuts import under_shared_cuts

_Unit = Literal["trials", "people"] | None


def compare(
    fits: Mapping[Any, Fit],
    *,
    evidence: bool = False,
    leave_out: Literal["trials", "people"] | None = None,
) -> pd.DataFrame:
    """Rank fits of the same data, best first.

    Parameters
    ----------
    fits
        By name. All are by `"nuts"` or `"laplace"`, or all by maximum likelihood or EM.
    evidence
        Rank them by Bayes factor. See `Fit.evidence`.
    leave_out
        What LOO predicts: new `"trials"` of the same people, or new `"people"`, which needs group
        effects. By default it is trials, but people for signal detection and a race that learns.

    Returns
    -------
    For posteriors, `loo`, `waic` and `dic`, with `loo`'s `difference` from the best and that
    difference's standard error. For maxima, `aic` and `bic`. These are deviances: lower is better.
    `observation` says what one observation is and `n` counts those that are scored.
    With `evidence`, `log_bayes_factor` is 0 for the best fit and negative for the others.
    `attrs["notes"]` has sentences to read first, and any priors.
    """
    are_posteriors = _require_comparable(fits, evidence=evidence, leave_out=leave_out)
    has_criteria = True
    if are_posteriors and any(fit.model.dynamics for fit in fits.values()):
        leave_out = _for_runs(fits, evidence=evidence, leave_out=leave_out)
        has_criteria = leave_out is not None
    observe = partial(_observations, leave_out=leave_out) if has_criteria else _outcomes
    seen = observe(fits)
    _require_same_data(seen)
    for observations in seen.values():
        if observations.objection and not are_posteriors:
            raise ModelError(observations.objection)
    first = next(iter(seen.values()))
    notes = [f"One observation is {first.meaning}."] if has_criteria else []
    recut = under_shared_cuts({name: x for name, x in fits.items() if isinstance(x, FormulaFit)})
    if recut:
        fits = {**fits, **recut}
        seen |= observe(recut)
        notes.append(
            "The fits differed in their cuts or their truncation. All now "
            f"share the narrowest, which changes the log likelihood of {listing(recut)}."
        )
    if are_posteriors:
        to_leave_out = seen if has_criteria else None
        parts = rankings.of_posteriors(fits, to_leave_out, recut, evidence=evidence)
    else:
        parts = [rankings.of_maxima(seen)]
    notes += [note for part in parts for note in part.notes]
    table = pd.concat([pd.DataFrame({"model": list(fits)}), *(x.columns for x in parts)], axis=1)
    table = table.assign(n=next(iter(seen.values())).scored, observation=first.unit)
    table["converged"] = [fit.converged for fit in fits.values()]
    if not table["converged"].all():
        failed = listing(table["model"][~table["converged"]])
        notes.append(f"{failed} did not converge, so this ranking cannot be trusted.")
    table = table.sort_values(
        table.columns[1], ascending=not evidence, kind="stable", ignore_index=True
    )
    table.attrs["notes"] = notes
    return table


def _require_comparable(fits: Any, *, evidence: bool, leave_out: _Unit) -> bool:
    """Returns whether they are posteriors, and not maxima."""
    if not isinstance(fits, Mapping) or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise ModelError("Give the fits by name, as in jb.compare({'equal': a, 'unequal': b}).")
    if not fits:
        raise ModelError("There are no fits to compare.")
    if not isinstance(evidence, bool | np.bool_):
        raise ModelError(f"`evidence` is True or False, not {evidence!r}.")
    if leave_out not in (None, "trials", "people"):
        raise ModelError(f"`leave_out` is 'trials' or 'people', not {leave_out!r}.")
    if evidence:
        from jaxbeh.results.evidence import with_evidence  # Here, since NumPyro is slow to import.

        for fit in fits.values():
            with_evidence(fit)
    methods = {fit.method for fit in fits.values()}
    are_posteriors = methods <= set(POSTERIORS)
    if not (are_posteriors or methods <= {"mle", "em"}):
        raise ModelError(
            "Compare fits that are all by 'nuts' or 'laplace', or all by 'mle' or 'em', "
            f"not {listing(sorted(methods))}."
        )
    if leave_out and not are_posteriors:
        raise ModelError("AIC and BIC leave nothing out. For LOO, fit by 'nuts' or 'laplace'.")
    return are_posteriors


def _for_runs(fits: Mapping[Any, Fit], *, evidence: bool, leave_out: _Unit) -> _Unit:
    """What can be left out where trials depend on each other. It may be nothing."""
    have_people = all(fit.model.groupings for fit in fits.values())
    if leave_out == "people" or (leave_out is None and have_people):
        return "people"
    if evidence and leave_out is None:
        return None
    others = "leave_out='people'" if have_people else "method='mle'"
    if all(isinstance(fit, FormulaFit) for fit in fits.values()):
        others += " or evidence=True"
    raise ModelError(
        "A run's trials depend on each other, so none can be left out alone. Compare such models "
        f"with {others}."
    )


def _observations(fits: Mapping[Any, Fit], leave_out: _Unit) -> dict[Any, Observations]:
    if leave_out == "people":
        return {name: _people(name, fit) for name, fit in fits.items()}
    seen = {name: fit.observations(by_trial=bool(leave_out)) for name, fit in fits.items()}
    if len({observations.unit for observations in seen.values()}) > 1:
        return {name: fit.observations(by_trial=True) for name, fit in fits.items()}
    return seen


def _people(name: Any, fit: Fit) -> Observations:
    """They have no `pieces`, unless the model integrates its people out in a way of its own."""
    if not (isinstance(fit, FormulaFit) and fit.model.groupings):
        raise ModelError(
            f"{quote(name)} has no group effects, so it cannot predict new people. Give it a "
            "`subject`, or leave out trials."
        )
    if not fit.model.dynamics and (observations := fit.observations()).unit == "person":
        return observations
    signatures = np.concatenate([x.problem.person_signatures for x in fit._estimates])
    return _without_pieces(fit, "person", PERSON, signatures)


def _outcomes(fits: Mapping[Any, Any]) -> dict[Any, Observations]:
    """Only to tell whether the fits have the same."""
    return {
        name: _without_pieces(fit, "trial", "a trial", fit._trials.signatures)._replace(
            unscored=int((~fit._trials.is_scored).sum())
        )
        for name, fit in fits.items()
    }


def _without_pieces(
    fit: Fit, unit: str, meaning: str, signatures: UInt64[np.ndarray, " n"]
) -> Observations:
    total = fit._tables["overview"]["log_likelihood"].sum(skipna=False)
    return Observations(unit, meaning, signatures, np.ones(len(signatures)), 0, (), total)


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
