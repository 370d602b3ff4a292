"""Answers and times drawn from a race that learns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.columns import assigned, beside
from jaxbeh.data.groups import split
from jaxbeh.data.reading import Source
from jaxbeh.data.table import Table
from jaxbeh.design import matrix
from jaxbeh.design.values import cell_values, numbered, read_design
from jaxbeh.errors import DataError
from jaxbeh.joint.model import LearningRace
from jaxbeh.learning.preparation import places
from jaxbeh.race import responses, simulation


def in_runs(model: LearningRace, table: Table, runs: Sequence[str]) -> Table:
    """With each run's rows together and in order, and their `places` in it from 1."""
    try:
        table, order, place = places(model.learning, table, runs)
    except DataError as error:
        raise DataError(str(error).replace("in `by`", "in `by` or `run`")) from None
    (start,) = (formula for formula in model.formulas if formula.parameter == "x0")
    for name in start.variables:
        if table.frame[name].groupby(split(table.frame, runs).codes).nunique().max() > 1:
            raise DataError(
                f"{name!r} changes within a run, which has one x0, so '{start}' cannot hold."
            )
    frame = table.frame.iloc[order]
    first = pd.Series(place).groupby(split(frame, runs).codes).transform("first").to_numpy()
    return replace(table, frame=frame, places=place - first + 1)


def answered(
    model: LearningRace,
    frame: pd.DataFrame,
    x: Float[np.ndarray, " trials"],
    values: Mapping[str, Float[np.ndarray, "trials 1"]],
    generator: np.random.Generator,
) -> pd.DataFrame:
    """`frame` with responses drawn at the states `x`."""
    race = responses.accumulators(model.race, frame, responses.ACCURACY)
    v = values["v"] * np.exp((values["share"] - [0, 1]) * x[:, None].clip(-12, 12))
    lost, rt = simulation.draw(race, np.arange(len(frame)), {**values, "v": v}, None, generator)
    return assigned(frame, {model.correct: 1 - lost, model.rt: rt})


def simulate(
    model: LearningRace, parameters: Mapping[str, Any], design: Source | int, seed: int
) -> pd.DataFrame:
    """See `jb.simulate`."""
    if isinstance(design, int | np.integer):
        design = numbered(design, model.trial)
    table = read_design(design, model.formulas, [*model.predictors, *model.trial], model.run)
    table, generator = in_runs(model, table, model.run), np.random.default_rng(seed)
    frame, run = table.frame, split(table.frame, model.run).codes
    parts = [(p, matrix.build(p.formula, frame, len(frame))) for p in model.parameters]
    usual = {"contaminant": 0.0, "x0": 0.0, "share": 0.5}
    unstated = {n: x for n, x in usual.items() if not any(k.startswith(n) for k in parameters)}
    per_cell = cell_values(parts, {**unstated, **model.fixed, **parameters}, model.fixed)
    values = {p.name: per_cell[p.name][m.index] for p, m in parts}
    steps = pd.Series(table.places).groupby(run).diff().fillna(1).to_numpy()
    moves = pd.Series(generator.normal(0, np.sqrt(values["q"][:, 0] * steps))).groupby(run).cumsum()
    x = (moves + pd.Series(values["x0"][:, 0]).groupby(run).transform("first")).to_numpy()
    return beside(answered(model, frame, x, values, generator), {"true_state": x})
