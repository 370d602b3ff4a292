"""Trials drawn by the user's own sampler."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.columns import assigned
from jaxbeh.custom.bound import columns
from jaxbeh.custom.model import Custom
from jaxbeh.data.numbers import numbers
from jaxbeh.data.reading import Source
from jaxbeh.design import matrix
from jaxbeh.design.values import cell_values, read_design
from jaxbeh.errors import ModelError, listing
from jaxbeh.numerics import precision


def draw(
    model: Custom,
    frame: pd.DataFrame,
    values: Mapping[str, Float[np.ndarray, " trials"]],
    generator: np.random.Generator,
) -> pd.DataFrame:
    """`frame` with new outcomes."""
    likelihood = model.likelihood
    if likelihood.sample is None:
        raise ModelError(
            "To simulate or predict, the jb.Likelihood needs a `sample` function. A saved fit gets "
            "it back from jb.load(path, likelihood=...)."
        )
    inputs = {role: x for role, x in columns(model, frame).items() if role in likelihood.inputs}
    with precision.scope():
        given = jax.device_put({**inputs, **values})
        drawn = jax.device_get(
            likelihood.sample(jax.random.key(generator.integers(2**31)), **given)
        )
    shapes = jax.tree.map(np.shape, drawn)
    if shapes != dict.fromkeys(likelihood.outcomes, (len(frame),)):
        raise ModelError(
            f"`sample` must return a dict with {listing(likelihood.outcomes)}, each with one value "
            f"per trial, but for {len(frame)} trials it gave the shapes {shapes}."
        )
    return assigned(frame, {model.columns[role]: drawn[role] for role in likelihood.outcomes})


def simulate(
    model: Custom, parameters: Mapping[str, Any], design: Source | int, seed: int
) -> pd.DataFrame:
    """See `jb.simulate`."""
    inputs = [model.columns[role] for role in model.likelihood.inputs]
    table = read_design(design, model.formulas, [*model.predictors, *inputs], model.groupings)
    for name in set(inputs) - set(model.predictors):
        table = table.assign(name, numbers(table, name))
    outcomes = [model.columns[role] for role in model.likelihood.outcomes]
    frame, generator = (
        table.frame.drop(columns=outcomes, errors="ignore"),
        np.random.default_rng(seed),
    )
    if model.groupings:
        from jaxbeh.custom.study import Study

        study = Study(model, frame)
        theta = study.stated(parameters)
        return draw(
            model, frame, study.natural(theta, study.new_effects(theta, generator)), generator
        )
    parts = [(p, matrix.build(p.formula, frame, len(frame))) for p in model.parameters]
    per_cell = cell_values(parts, parameters, model.fixed)
    return draw(
        model, frame, {p.name: per_cell[p.name][m.index[:, 0]] for p, m in parts}, generator
    )
