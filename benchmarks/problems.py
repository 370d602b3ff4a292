"""A model bound to data as `jb.fit` binds it, to test and time the likelihood that engines see."""

import numpy as np

from jaxbeh.core.preparation import prepare
from jaxbeh.core.request import Request
from jaxbeh.data.groups import split
from jaxbeh.data.wanted import Options


def bound(model, data, by=(), **options):
    trials = prepare(model, Request(data, Options(**options), tuple(by))).trials
    (problem,) = model.problem_type().for_groups(trials, split(trials.frame, by))
    return problem


def scores(problem, theta=()):
    """Each trial's log likelihood, and its probability of being a contaminant."""
    by_source = np.empty((2, len(problem.rows)))
    for trials, values in problem.scores(0, np.array([theta], dtype=float), ()):
        by_source[:, trials] = values[..., 0]
    total = np.logaddexp(*by_source)
    return total, np.exp(by_source[1] - total)
