"""Maximum likelihood for every group at once, with profile intervals."""

import numpy as np

from jaxbeh.columns import beside
from jaxbeh.design.estimability import Estimability
from jaxbeh.inference.mle import maxima as mle
from jaxbeh.inference.mle.quantity import on_link_scale
from jaxbeh.results.estimates import Reported
from jaxbeh.trialwise.bound import Bound, Estimated, Mask


def maximise(bound: Bound) -> Estimated:
    groups = bound.groups
    usable, notes = bound.usable()
    reported = Reported(bound.coefficients, groups, bound.model.predictors)
    wanted = Estimability(bound.coefficients, groups).of(reported.rows) & usable[:, None]
    found = mle.estimate(
        bound.searcher, bound.starts, on_link_scale(reported.rows), wanted, bound.singular
    )
    drift = bound.runaway(found.theta) @ reported.rows.T * wanted * found.converged[:, None]
    found = found._replace(intervals=found.intervals.opened(drift < -1e-6, drift > 1e-6))
    log_likelihood, p_stray = bound.score(found.theta)
    overview = {
        "n": groups.sizes,
        "log_likelihood": np.bincount(groups.codes, log_likelihood),
        "converged": found.converged,
    }
    notes += _failures(bound, found, usable)
    notes += reported.notes(found.intervals, found.converged)
    tables = {
        "summary": reported.summary(found.intervals),
        "cells": reported.cells(found.intervals).table(),
        "overview": beside(groups.keys, overview),
        "peaks": bound.coefficients.tabulate(found.peaks),
    }
    return Estimated(tables, notes, p_stray)


def _failures(bound: Bound, found: mle.Estimates, usable: Mask) -> list[str]:
    failed = usable & ~found.converged
    unstarted = failed & np.isnan(found.theta).any(1)
    singular = failed & bound.singular(np.arange(len(usable)), found.theta)
    causes = [
        (
            unstarted,
            "no starting values made every trial possible. Check the data and any fixed values",
        ),
        (singular, bound.on_singular()),
        (failed & ~unstarted & ~singular, f"the search did not settle. {bound.unsettled}"),
    ]
    return [
        f"The fit did not converge{bound.groups.phrase(which)}: {cause}. Do not use these "
        "estimates."
        for which, cause in causes
        if which.any()
    ]
