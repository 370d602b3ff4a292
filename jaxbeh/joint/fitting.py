"""From a source to a fitted race that learns."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.arguments import names
from jaxbeh.data.accuracy import checked_scores
from jaxbeh.data.people import unnamed_people
from jaxbeh.data.screens import require_trials_only
from jaxbeh.data.table import Table
from jaxbeh.data.times import require_one_unit
from jaxbeh.design.matrix import check_predictors
from jaxbeh.errors import DataError
from jaxbeh.joint.bound import BoundLearningRace
from jaxbeh.joint.fit import LearningRaceFit
from jaxbeh.joint.model import LearningRace
from jaxbeh.joint.simulation import in_runs
from jaxbeh.learning.preparation import APART
from jaxbeh.results.notes import on_fixed, on_penalty
from jaxbeh.results.request import Request
from jaxbeh.trialwise import engines

if TYPE_CHECKING:
    from jaxbeh.inference.nuts.sampler import Posterior


def fit(model: LearningRace, request: Request) -> LearningRaceFit:
    table, places, request = _prepare(model, request)
    found = engines.estimate(BoundLearningRace(model, table.frame, request.by, places), request)
    notes = [*table.notes, *found.notes, *on_fixed(model.fixed, ("contaminant", 0))]
    notes += on_penalty(model.priors) if request.method == "mle" else []
    tables = found.tables | {"data": table.frame, "scores": pd.DataFrame({"place": places})}
    return request.result(LearningRaceFit, model, notes, tables, found.draws)


def posterior(model: LearningRace, request: Request) -> "Posterior":
    table, places, request = _prepare(model, request)
    for name in request.by:
        raise DataError(f"The data have several values of {name!r}. Choose one with `where`.")
    return engines.posterior(BoundLearningRace(model, table.frame, (), places))


def _prepare(
    model: LearningRace, request: Request
) -> tuple[Table, Int[np.ndarray, " trials"], Request]:
    """A trial that is left out for a gap still moves the state."""
    by = request.by
    runs = names([*by, *model.run])
    table = request.read(
        [model.correct, model.rt],
        rt=model.rt,
        columns=[model.correct, *model.predictors, *model.trial[-1:]],
        label_columns=[*runs, *model.trial[:-1]],
    )
    if name := unnamed_people(table.frame, by, [*model.run, *model.trial]):
        table, places, request = _prepare(model, replace(request, by=(name, *by)))
        return table.note(APART.format(name)), places, request
    table = require_trials_only(table.drop_gaps([*runs, *model.trial]))
    everyone, table = (
        table.frame[list(by)],
        in_runs(model, check_predictors(table, model.formulas), runs),
    )
    table = table.drop(~(table.frame[model.rt] > 0).to_numpy(), f"with no time in {model.rt!r}")
    table = table.drop_gaps([model.correct, *model.predictors])
    checked_scores(table, model.correct, "Recode those rows, or leave them out with `where`.")
    require_one_unit(table, model.rt, by)
    return table.note_lost(everyone), np.asarray(table.places), request
