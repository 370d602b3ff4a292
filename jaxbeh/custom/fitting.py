"""From a source to the fit of a custom model, by any method."""

from functools import partial

import numpy as np
import pandas as pd

from jaxbeh.arguments import names
from jaxbeh.custom.bound import BoundCustom
from jaxbeh.custom.fit import CustomFit, CustomStudyFit
from jaxbeh.custom.independence import require_whole_runs
from jaxbeh.custom.model import Custom
from jaxbeh.custom.study import Study
from jaxbeh.data import accuracy
from jaxbeh.data.groups import split
from jaxbeh.data.numbers import numbers
from jaxbeh.data.screens import require_trials_only
from jaxbeh.data.table import Table
from jaxbeh.data.times import require_one_unit
from jaxbeh.design.matrix import check_predictors
from jaxbeh.inference.nuts.sampler import Posterior
from jaxbeh.results.notes import on_fixed, on_penalty
from jaxbeh.results.request import Request
from jaxbeh.trialwise import engines
from jaxbeh.trialwise.hierarchical import fit_studies


def fit(model: Custom, request: Request) -> CustomFit | CustomStudyFit:
    table = _prepare(model, request)
    if model.groupings:
        found = fit_studies(model, table.frame, partial(_study, model), request)
    else:
        found = engines.estimate(BoundCustom(model, table.frame, request.by), request)
    notes = [*table.notes, *found.notes, *on_fixed(model.fixed)]
    notes += on_penalty(model.priors) if request.method == "mle" else []
    tables, kind = (
        found.tables | {"data": table.frame},
        CustomStudyFit if model.groupings else CustomFit,
    )
    return request.result(kind, model, notes, tables, found.draws)


def posterior(model: Custom, request: Request) -> Posterior:
    frame = _prepare(model, request).frame
    return engines.posterior(
        _study(model, frame) if model.groupings else BoundCustom(model, frame, ())
    )


def _study(model: Custom, frame: pd.DataFrame) -> Study:
    study = Study(model, frame)
    study.require_several()
    return study


def _prepare(model: Custom, request: Request) -> Table:
    rt, labelled = model.columns.get("rt"), names([*request.by, *model.groupings])
    others = [name for name in model.columns.values() if name != rt]
    table = request.read(
        [model.columns[x] for x in model.likelihood.outcomes],
        rt=rt,
        columns=[*others, *model.predictors],
        label_columns=labelled,
    )
    everyone = table.frame[list(names([*request.by, *model.people]))].dropna()
    table = check_predictors(table, model.formulas)
    for name in others:
        scores = accuracy.scores(table.frame[name])
        as_words = (np.isnan(scores) == table.frame[name].isna()).all()
        table = table.assign(name, scores if as_words else numbers(table, name))
    table = table.drop_gaps([*model.columns.values(), *labelled, *model.predictors])
    if rt:
        table = table.drop((table.frame[rt] < 0).to_numpy(), f"with a negative {rt!r}")
        require_one_unit(table, rt, list(everyone.columns))
    table = require_trials_only(table)
    require_whole_runs(model, table.frame, split(table.frame, request.by))
    return table.note_lost(everyone)
