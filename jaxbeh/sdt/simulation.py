"""Answers drawn from a signal detection model, for given parameters or from a fit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.special
from jaxtyping import Bool, Float, Int

from jaxbeh.arguments import names
from jaxbeh.columns import assigned, beside
from jaxbeh.data.groups import split
from jaxbeh.data.numbers import whole_numbers
from jaxbeh.data.reading import Source
from jaxbeh.design.structure import Effects
from jaxbeh.design.values import read_design
from jaxbeh.errors import ModelError
from jaxbeh.sdt import coding
from jaxbeh.sdt.model import MEANS, SDT
from jaxbeh.sdt.structure import Structure, threshold_weights
from jaxbeh.sdt.study import Study


def probabilities(
    structure: Structure,
    theta: Float[np.ndarray, " theta"],
    effects: Effects,
    row: Int[np.ndarray, " n"],
    signal: Bool[np.ndarray, " n"],
) -> Float[np.ndarray, "n categories"]:
    d, c, log_sigma = (x[row, None] for x in structure.per_row(theta, effects).values())
    own = effects[0][len(effects[0]) - len(structure.widths) :]
    widths = np.exp(structure.coefficients.constants(structure.widths).at(theta)[:, None] + own)
    offsets = (threshold_weights(len(structure.scale)) @ widths).T[structure.people.codes[row]]
    z = (c + offsets - (signal[:, None] - 0.5) * d) * np.exp(-log_sigma * signal[:, None])
    return np.diff(scipy.special.ndtr(z), prepend=0, append=1)


def _answered(
    structure: Structure,
    theta: Float[np.ndarray, " theta"],
    effects: Effects,
    signal: Bool[np.ndarray, " rows"] | None,
    generator: np.random.Generator,
) -> pd.DataFrame:
    """The structure's frame with new answers, in the model's form of data."""
    model, frame = structure.model, structure.frame.copy()
    rows = np.arange(len(frame))
    if signal is None:
        for yes, n, kind in ("hits", "n_signal", True), ("false_alarms", "n_noise", False):
            p = probabilities(structure, theta, effects, rows, np.full(len(rows), kind))[:, 1]
            frame[yes] = generator.binomial(frame[n].to_numpy(dtype=int), p)
        return frame
    trials = frame[model.count].to_numpy(dtype=int) if model.count else np.ones(len(rows), int)
    counts = generator.multinomial(trials, probabilities(structure, theta, effects, rows, signal))
    labels = pd.Series(structure.scale).array
    if not model.count:
        return assigned(frame, {model.answer: labels.take(counts.argmax(1))})
    category = np.tile(np.arange(len(labels)), len(rows))
    answers = {str(model.answer): labels.take(category), model.count: counts.ravel()}
    return assigned(frame.iloc[rows.repeat(len(labels))], answers)


def predict(
    study: Study,
    theta: Float[np.ndarray, " theta"],
    effects: Effects,
    by: Sequence[str],
    generator: np.random.Generator,
) -> pd.DataFrame:
    model, signal = study.model, np.zeros(len(study.frame), dtype=bool)
    signal[study.row] = study.signal
    design = names([*by, *model.groupings, *model.predictors])
    table = _answered(study, theta, effects, signal if model.stimulus else None, generator)
    table = table[[*design, *model.outcomes]]
    if not model.count:
        return table
    same = split(table, [*design, *model.outcomes[:2]])
    totals = np.bincount(same.codes, table[model.count]).astype(int)
    return assigned(same.keys, {model.count: totals})


def simulate(
    model: SDT, parameters: Mapping[str, Any], design: Source | int, seed: int
) -> pd.DataFrame:
    """See `jb.simulate`."""
    counted = names(model.count) if model.stimulus else ("n_signal", "n_noise")
    labelled = [*model.groupings, *names(model.stimulus)]
    if isinstance(design, int | np.integer):
        raise ModelError(f"The design must be a table with the columns {[*labelled, *counted]}.")
    table = read_design(design, model.formulas, [*model.predictors, *counted], labelled)
    for name in counted:
        table = table.assign(name, whole_numbers(table, name).astype(int))
    structure = Structure(
        model, table.frame, _scale(model), correlated="correlation_d_c" in parameters
    )
    theta, generator = _theta(structure, parameters), np.random.default_rng(seed)
    effects = structure.new_effects(theta, generator)
    d, c, _ = structure.per_row(theta, effects).values()
    signal = coding.is_signal(model, table) if model.stimulus else None
    answered = _answered(structure, theta, effects, signal, generator)
    each = len(answered) // len(table.frame)  # With counts, a row becomes one for each answer.
    return beside(answered, {"true_d": d.repeat(each), "true_c": c.repeat(each)})


def _scale(model: SDT) -> Sequence[Any]:
    if model.rating and not model.ratings:
        raise ModelError("To simulate ratings, list the scale, as in ratings=[1, 2, 3, 4, 5, 6].")
    if model.yes and len(model.yes) > 1:
        raise ModelError("To simulate answers, give `yes` one label or none.")
    return model.ratings or ([f"not {model.yes[0]}", model.yes[0]] if model.yes else [0, 1])


def _theta(structure: Structure, parameters: Mapping[str, Any]) -> Float[np.ndarray, " theta"]:
    own = {}
    for name, block in structure.blocks.items():
        own |= dict.fromkeys([name, MEANS[name]], block.parameter.name)
    given = {own.get(name, name): value for name, value in parameters.items()}
    if "width" in given and structure.widths:
        shared = np.ravel(given.pop("width"))
        if len(shared) not in (1, len(structure.widths)):
            raise ModelError(f"`width` needs one value, or {len(structure.widths)}.")
        given |= dict(zip(structure.widths, np.resize(shared, len(structure.widths)), strict=True))
    if np.any(np.asarray(given.get("sigma_s"), dtype=object) == 0):
        raise ModelError("sigma_s must be above 0.")
    return structure.stated(given)
