"""Fits of the same times under the same cuts, without which their likelihoods do not compare.

A model's cuts follow its conditions, so two models may differ in theirs. Given the trials that set
either's cuts, the others are exact draws from the narrower of their two windows.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.core.estimate import Estimate
from jaxbeh.core.request import Request
from jaxbeh.inference.engine import scored
from jaxbeh.inference.methods import POSTERIORS, engine_of
from jaxbeh.inference.mle.engine import maximise
from jaxbeh.numerics import precision
from jaxbeh.responses.times.cuts import Cuts, stored_cuts
from jaxbeh.responses.times.response import Time
from jaxbeh.results.formula_fit import FormulaFit


def under_shared_cuts(fits: Mapping[Any, FormulaFit]) -> dict[Any, FormulaFit]:
    """Those whose cuts change. The fits have the same trials, in any order."""
    if not any("cuts" in fit._tables or _stated_window(fit) for fit in fits.values()):
        return {}
    orders = dict(zip(fits, _lined_up(list(fits.values())), strict=True))
    own = {name: _cuts_of(fit).take(orders[name]) for name, fit in fits.items()}
    low = np.max([cuts.low for cuts in own.values()], axis=0)
    high = np.min([cuts.high for cuts in own.values()], axis=0)
    shared = Cuts(low, high)
    return {
        name: _scored_again(fit, shared.take(np.argsort(orders[name])))
        for name, fit in fits.items()
        if not np.array_equal(own[name], shared)
    }


def _cuts_of(fit: FormulaFit) -> Cuts:
    low, high = _stated_window(fit) or (-np.inf, np.inf)
    trials = len(fit._tables["data"])
    return stored_cuts(fit._tables) or Cuts(np.full(trials, low), np.full(trials, high))


def _stated_window(fit: FormulaFit) -> tuple[float, float] | None:
    response = fit.model.response
    return response.stated_window if isinstance(response, Time) else None


def _lined_up(fits: list[FormulaFit]) -> list[Int[np.ndarray, " trials"]]:
    """An order for each fit's trials that makes the same trial come at the same place."""
    signatures = [fit._trials.signatures for fit in fits]
    if all(np.array_equal(each, signatures[0]) for each in signatures):
        return [np.arange(len(each)) for each in signatures]
    # Trials with the same outcome are told apart by the columns that all the fits read alike.
    frames = [fit._tables["data"] for fit in fits]
    alike = sorted(set.intersection(*({(x, str(y[x].dtype)) for x in y} for y in frames)))
    columns = [name for name, _ in alike]
    rows = [pd.util.hash_pandas_object(x[columns], index=False).to_numpy() for x in frames]  # pyright: ignore
    return [np.lexsort(keys) for keys in zip(rows, signatures, strict=True)]


def _scored_again(fit: FormulaFit, cuts: Cuts) -> FormulaFit:
    """A maximum is found again. Draws are kept, and only scored under the new cuts."""
    fit = fit._with(cuts=cuts.table())
    overview = fit._tables["overview"].copy()
    with precision.scope():
        if fit.method in POSTERIORS:
            overview["log_likelihood"] = [scored(x).log_likelihood for x in fit._estimates]
        else:
            maxima = _maxima(fit)
            overview["log_likelihood"] = [estimate.log_likelihood for estimate in maxima]
            overview["converged"] &= np.array([estimate.converged for estimate in maxima])
    return fit._with(overview=overview)


def _maxima(fit: FormulaFit) -> list[Estimate]:
    problems = list(dict.fromkeys(estimate.problem for estimate in fit._estimates))
    if fit.model.own_engine(fit.method):
        request = Request(fit._tables["data"], by=fit.by, method=fit.method, seed=fit.seed)
        return engine_of(fit.model, fit.method)(problems, request)
    return [each for problem in problems for each in maximise(problem, with_limits=False)]
