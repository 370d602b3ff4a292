"""From a user's source to the trials that a model can be fitted to."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pandas as pd

from jaxbeh.arguments import names
from jaxbeh.core.dynamics import Dynamics
from jaxbeh.core.model import Model
from jaxbeh.core.problem import Problem
from jaxbeh.core.request import Request
from jaxbeh.core.response import Stored
from jaxbeh.core.trials import Trials
from jaxbeh.data.groups import split
from jaxbeh.data.order import APART, in_runs
from jaxbeh.data.people import unnamed_people
from jaxbeh.data.screens import require_trials_only
from jaxbeh.data.table import Table
from jaxbeh.design.matrix import check_predictors
from jaxbeh.errors import DataError


class Prepared(NamedTuple):
    trials: Trials
    by: tuple[str, ...]
    stored: Stored
    notes: tuple[str, ...]  # On how the rows were read, and on every row that was left out.


def prepare(model: Model, request: Request) -> Prepared:
    model, table = model.as_fitted(request, partial(_read, request=request))
    response = model.response
    if model.dynamics:
        table, request = _in_runs(model, model.dynamics, table, request)
    by = request.by
    everyone = table.frame[list(names([*by, *model.people]))].dropna()
    table = response.usable(model, table)
    table = check_predictors(table, model.formulas)
    complete = *response.columns().complete, *by, *model.grouping_columns, *model.predictors
    table = table.drop_gaps(complete)
    if not model.dynamics:
        table = require_trials_only(table)
    table, of_response = response.settled(model, table, by)
    table = table.note_lost(everyone)
    stored = {"data": table.frame, **of_response}
    if model.dynamics:
        stored["scores"] = pd.DataFrame({"place": table.places})
    trials = observed_trials(model, stored, by)
    model.check_likelihood(trials)
    return Prepared(trials, by, stored, table.notes)


def observed_trials(model: Model, stored: Stored, by: Sequence[str]) -> Trials:
    """From what `prepare` stored."""
    trials = model.response.observed_trials(model, stored, by)
    if model.dynamics is None:
        return trials
    return model.dynamics.over(trials, by, stored["scores"]["place"].to_numpy())


def _read(model: Model, request: Request) -> Table:
    needed = model.response.columns()
    labels = [*needed.labels, *request.by, *model.grouping_columns]
    others = [*model.predictors, *needed.others]
    if needed.order:
        labels += needed.order[:-1]
        others += needed.order[-1:]
    if dynamics := model.dynamics:
        labels += [*dynamics.run, *dynamics.trial[:-1]]
        others += dynamics.trial[-1:]
    outcomes = model.response.outcomes
    try:
        return request.read(
            outcomes,
            rt=needed.rt,
            other_times=needed.other_times,
            columns=[name for name in names(others) if name not in (*labels, *needed.other_times)],
            label_columns=names(labels),
            optional=needed.optional,
            sequences=None if needed.order is None else model.subject,
            errors_may_be_timeouts=needed.errors_may_be_timeouts,
        )
    except DataError as error:
        if needed.advice and any(f"no column {name!r}" in str(error) for name in outcomes):
            raise DataError(f"{error} {needed.advice}") from None
        raise


def _in_runs(
    model: Model, dynamics: Dynamics, table: Table, request: Request
) -> tuple[Table, Request]:
    """With each trial's place fixed before any is left out, and with no run that spans people."""
    named = [*dynamics.run, *dynamics.trial]
    while name := unnamed_people(table.frame, [*request.by, *model.people], named):
        request = replace(request, by=(name, *request.by))
        table = _read(model, request).note(APART.format(name))
    runs = names([*request.by, *model.people, *dynamics.run])
    table = require_trials_only(table.drop_gaps([*runs, *dynamics.trial]))
    return in_runs(table, dynamics.trial, runs, dynamics.run_options), request


def one_problem(model: Model, request: Request) -> Problem:
    """For a verb that takes no `by`."""
    prepared = prepare(model, request)
    if prepared.by:
        name = prepared.by[0]
        raise DataError(f"The data have several values of {name!r}. Choose one with `where`.")
    trials = prepared.trials
    (problem,) = trials.model.problem_type().for_groups(trials, split(trials.frame, ()))
    problem.check()
    for reason, applies in problem.obstacles().items():
        if applies.any():
            raise DataError(f"Nothing can be fitted: {reason}.")
    return problem
