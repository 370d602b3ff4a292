"""From a user's source to the trials that a model can be fitted to."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from jaxbeh.arguments import names
from jaxbeh.core.dynamics import Dynamics
from jaxbeh.core.model import Model
from jaxbeh.core.people import settled_people
from jaxbeh.core.problem import Problem
from jaxbeh.core.request import Request
from jaxbeh.core.response import Stored
from jaxbeh.core.trials import Trials
from jaxbeh.data.accuracy import require_accuracy
from jaxbeh.data.groups import split
from jaxbeh.data.order import in_runs
from jaxbeh.data.phases import require_one_phase
from jaxbeh.data.screens import require_trials_only
from jaxbeh.data.table import Table
from jaxbeh.design.matrix import check_predictors
from jaxbeh.errors import DataError


class Prepared(NamedTuple):
    trials: Trials
    by: tuple[str, ...]
    stored: Stored
    notes: tuple[str, ...]  # On how the rows were read, and on every row that was left out.


def prepare(model: Model, request: Request, *, takes_by: bool = True) -> Prepared:
    model, request, table = settled_people(model, request, _read, takes_by=takes_by)
    model, table = model.as_fitted(request, table)
    response = model.response
    by = request.by
    if (accuracy := response.columns().accuracy) and not request.is_simulated:
        require_accuracy(table, accuracy)
    if model.dynamics:
        table = _in_runs(model, model.dynamics, table, request)
    everyone = table.frame[list(names([*by, *model.people]))].dropna()
    table, of_response = response.settled(model, _usable(model, table, request), by)
    table = table.note_lost(everyone)
    stored = {"data": table.frame, **of_response}
    if model.dynamics:
        stored["scores"] = pd.DataFrame({"place": table.places})
    trials = observed_trials(model, stored, by)
    model.check_likelihood(trials)
    return Prepared(trials, by, stored, table.notes)


def held_out(model: Model, request: Request) -> Table:
    """Rows to score by a fit. It has settled what the labels mean, and who the people are."""
    table = _read(model, request)
    if model.dynamics:
        table = _in_runs(model, model.dynamics, table, request)
    return _usable(model, table, request)


def _usable(model: Model, table: Table, request: Request) -> Table:
    table = check_predictors(model.response.usable(model, table), model.formulas)
    complete = model.response.columns().complete
    table = table.drop_gaps([*complete, *request.by, *model.grouping_columns, *model.predictors])
    return table if model.dynamics or request.is_simulated else require_trials_only(table)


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


def _in_runs(model: Model, dynamics: Dynamics, table: Table, request: Request) -> Table:
    """With each trial's place fixed before any is left out."""
    runs = names([*request.by, *model.people, *dynamics.run])
    table = table.drop_gaps([*runs, *dynamics.trial])
    if not request.is_simulated:
        table = require_trials_only(table)
    used = [*model.predictors, *model.grouping_columns, *model.response.roles.values()]
    require_one_phase(table.frame, dynamics.trial, runs, used, dynamics.run_options)
    return in_runs(table, dynamics.trial, runs, dynamics.run_options)


def one_problem(model: Model, request: Request) -> Problem:
    """For a verb that takes no `by`."""
    trials = prepare(model, request, takes_by=False).trials
    (problem,) = trials.model.problem_type().for_groups(trials, split(trials.frame, ()))
    problem.check()
    for reason, applies in problem.obstacles().items():
        if applies.any():
            raise DataError(f"Nothing can be fitted: {reason}.")
    return problem
