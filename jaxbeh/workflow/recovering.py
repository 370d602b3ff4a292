"""`jb.recover`."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxbeh.arguments import checked
from jaxbeh.columns import apart, make_room
from jaxbeh.core.model import Model, require_model
from jaxbeh.data.reading import Source, read
from jaxbeh.design.values import numbered, spread
from jaxbeh.errors import require_whole
from jaxbeh.inference.methods import choose_method
from jaxbeh.results.labelled import Labelled
from jaxbeh.results.planned import Recovery
from jaxbeh.workflow.repeating import Experiment
from jaxbeh.workflow.simulating import true_values

_VALUES = ["estimate", "lower", "upper"]


@checked
def recover(
    model: Model,
    parameters: Mapping[str, Any],
    design: Source | int,
    *,
    repeats: int = 200,
    method: str | None = None,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Recovery:
    """Simulate an experiment and refit it many times, to see how well its parameters come back.

    Parameters
    ----------
    model, design
        As in `jb.simulate`. The design is that of one fit: one person, or one whole study.
    parameters
        As in `jb.simulate`. A NumPyro distribution in place of any number is drawn anew for each
        repeat, which gives true against recovered values.
    repeats
        How many experiments.
    method
        As in `jb.fit`.
    seed
        The same seed gives the same result.
    checkpoint
        A folder that keeps each block of repeats as it ends. The same call then goes on from there.
    """
    require_model(model, seed)
    parameters = true_values(parameters)
    experiment = Experiment(model, parameters, as_table(model, design), method, seed)
    rows = experiment.repeat(repeats, _beside_truth, "recover", checkpoint)
    shown = {*rows["parameter"], *model.fixed, "sd", *model.synonyms, *model.tied}
    # A name such as `width` stands for all the rows that begin with it.
    shown |= {
        name.partition("[")[0] for name in (*model.declared, *model.other_rows) if "[" in name
    }
    unestimated = tuple(name for name in parameters if name not in shown)
    return Recovery(model, choose_method(model, method), seed, rows, unestimated)


def as_table(model: Model, design: Source | int) -> pd.DataFrame:
    if not isinstance(design, int | np.integer):
        return read(design)
    require_whole("design", design, least=1)
    return numbered(design, model.trial_columns)


def _beside_truth(fit: Any, truths: Mapping[int, Mapping[str, Any]]) -> pd.DataFrame:
    """A row for each value that was given, in the form in which it was given."""
    keys, values = apart(fit.summary(), fit.by)
    summary = Labelled.of(values, keys=keys)
    cells = fit._labelled_cells if "cells" in fit._tables else summary
    parts = []
    given = next(iter(truths.values()))
    for name in (x for x in given if x not in fit.model.fixed):
        own = [name, fit.model.synonyms.get(name), fit.model.tied.get(name)]
        shown = values["parameter"].isin(own)
        if name == "sd" and fit.model.groupings:
            sds = values["parameter"].str.startswith("sd(") & ~values["parameter"].isin(given)
            shown = sds if sds.any() else shown
        if shown.any():
            rows = summary.rows(shown.to_numpy())
        else:
            rows = cells.rows(cells.values["parameter"].isin(own).to_numpy())
        parts.append(_with_truth(name, rows, truths))
    _, conditions, values = Labelled.end_to_end(parts)
    conditions = make_room(conditions, [*values, "converged"])
    labels = values[["repeat", "parameter"]]
    table = pd.concat([labels, conditions, values[["true", *_VALUES]]], axis=1)
    # A repeat that could not be fitted at all has no rows, and must still count.
    kinds = table.drop(columns=["repeat", "true", *_VALUES]).drop_duplicates()
    repeats = fit.overview()[[*fit.by, "converged"]].set_axis(["repeat", "converged"], axis=1)
    every = repeats.merge(kinds, how="cross").merge(table, how="left")
    return every[[*table.columns, "converged"]]


def _with_truth(name: str, rows: Labelled, truths: Mapping[int, Mapping[str, Any]]) -> Labelled:
    """With the keys among the values, as `repeat`."""
    predictors = rows.conditions.dropna(axis=1, how="all")
    repeats = rows.keys.iloc[:, 0]
    true = np.empty(len(repeats))
    for repeat, places in repeats.groupby(repeats).indices.items():
        value: Any = truths[repeat][name]  # pyright: ignore[reportArgumentType]
        true[places] = spread(name, predictors.iloc[places], value)
    values = rows.values.assign(repeat=repeats, true=true)
    values = values[["repeat", "parameter", "true", *_VALUES]]
    return Labelled.of(values, conditions=predictors.astype(object))
