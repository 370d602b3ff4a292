"""Answers and times drawn from the learning model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import expit, logit

from jaxbeh.arguments import names
from jaxbeh.columns import assigned, beside
from jaxbeh.data import numbers
from jaxbeh.data.order import places
from jaxbeh.data.reading import Source, read_table
from jaxbeh.design.declaration import number
from jaxbeh.design.values import numbered
from jaxbeh.errors import ModelError, listing, suggest
from jaxbeh.learning.model import Learning
from jaxbeh.learning.preparation import Trials, chances


def simulate(
    model: Learning, parameters: Mapping[str, Any], design: Source | int, seed: int
) -> pd.DataFrame:
    """See `jb.simulate`. The design is one learner's."""
    for name, value in parameters.items():
        if name not in model.parameters:
            raise ModelError(f"The model has no {name!r}. {suggest(name, model.parameters)}")
        if model.fixed.get(name, value) != value:
            raise ModelError(f"The model fixes {name!r} at {model.fixed[name]:g}, not {value}.")
    p = {
        name: number(name, x)
        for name, x in {"rho": 1, "x0": 0, **model.fixed, **parameters}.items()
    }
    missing = [name for name in model.parameters if name not in p]
    if missing or min(p["q"], p.get("r", 0)) < 0:
        raise ModelError(
            f"Give a value for {listing(missing)}." if missing else "q and r cannot be negative."
        )
    if isinstance(design, int | np.integer):
        design = numbered(design, model.trial)
    columns = [*model.trial, *names(model.count), *[model.chance] * isinstance(model.chance, str)]
    table = read_table(design, columns=list(map(str, columns)), is_design=True)
    _, order, place = places(table, model.trial, ())
    generator, path = np.random.default_rng(seed), [p["x0"]]
    for step in generator.normal(0, np.sqrt(p["q"]), place[-1] + 1):
        path.append(p["rho"] * path[-1] + step)
    x = np.array(path)[place + 1][np.argsort(order)]
    total = numbers.whole_numbers(table, model.count) if model.count else np.ones(len(x))
    y = p["alpha"] + p["beta"] * x + generator.normal(0, np.sqrt(p["r"]), len(x)) if model.rt else x
    frame = answered(model, table.frame, x, y, chances(model, table), total, generator)
    return beside(frame, {"true_state": x})


def about_curves(
    model: Learning,
    steps: Trials,
    noise: Float[np.ndarray, " trials"],
    generator: np.random.Generator,
) -> pd.DataFrame:
    """See `LearningFit.predict`. `noise` is the SD of each log time."""
    curves = steps.values.reset_index(drop=True)
    z, chance = generator.normal(size=(3, len(curves))), curves["chance"].to_numpy()

    def drawn(name: str, link: Any, z: np.ndarray) -> Float[np.ndarray, " trials"]:
        median, lower, upper = link(curves[[name, f"{name}_lower", f"{name}_upper"]].to_numpy().T)
        return median + z / 1.96 * np.where(z > 0, upper - median, median - lower)

    x, y = drawn("state", np.asarray, z[0]), drawn("rt", np.log, z[1]) + noise * z[2]
    total = curves["n_answered"].to_numpy() if model.count else np.ones(len(curves))
    extra = {model.count: total.astype(int), model.chance: chance}
    frame = steps.labels.reset_index(drop=True)
    frame = assigned(frame, {name: x for name, x in extra.items() if isinstance(name, str)})
    frame = answered(model, frame, x, y, chance, total, generator)
    if not model.trial:
        frame = beside(frame, curves[["trial"]])
        frame.insert(steps.labels.shape[1], "trial", frame.pop("trial"))
    return frame


def answered(
    model: Learning,
    frame: pd.DataFrame,
    x: Float[np.ndarray, " trials"],
    y: Float[np.ndarray, " trials"],
    chance: Float[np.ndarray, " trials"],
    total: Float[np.ndarray, " trials"],
    generator: np.random.Generator,
) -> pd.DataFrame:
    """`frame` with answers drawn at the states `x`, and with the log times `y`."""
    right = generator.binomial(np.nan_to_num(total).astype(int), expit(logit(chance) + x))
    found = {model.correct: right, model.rt: np.exp(y)}
    return assigned(frame, {name: values for name, values in found.items() if name})
