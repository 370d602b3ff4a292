"""The groups of a DataTree that ArviZ's `loo` and its predictive plots read."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Bool, Float, Int

from jaxbeh.core.trials import Values
from jaxbeh.errors import ModelError
from jaxbeh.results.criteria import at_every_draw
from jaxbeh.results.fit import Fit
from jaxbeh.results.formula_fit import FormulaFit
from jaxbeh.results.nodes import new_key

_MOST_PREDICTED = 2 * 10**7  # Trials in all.
_PREDICTED_AT_ONCE = 10**6
_RESERVED = ("chain", "draw", "row")


def with_groups(
    tree: xr.DataTree, fit: Fit, *, log_likelihood: bool, predictive: bool
) -> xr.DataTree:
    if not (log_likelihood or predictive):
        return tree
    if not isinstance(fit, FormulaFit):
        raise ModelError(
            f"A {type(fit.model).__name__} fit keeps its curves, and no draws from which to score "
            "or predict trials. Use its check() and predict()."
        )
    if fit.method != "nuts":
        raise ModelError(f"ArviZ needs the draws of method='nuts', and this is by {fit.method!r}.")
    shape = tree["posterior"].sizes["chain"], tree["posterior"].sizes["draw"]
    if log_likelihood:
        tree["log_likelihood"] = _log_likelihood(fit, shape)
    if predictive:
        tree["observed_data"], tree["posterior_predictive"] = _predictive(fit, shape)
    return tree


def _is_shown(fit: FormulaFit) -> Bool[np.ndarray, " rows"]:
    return fit._trials.is_scored & fit._usable[fit._groups.codes]


def _keys(fit: FormulaFit) -> dict[str, str]:
    """For each column that the model explains."""
    taken: set[str] = set(_RESERVED)
    return {name: new_key(name, taken) for name in fit.model.response.outcomes}


def _log_likelihood(fit: FormulaFit, shape: tuple[int, int]) -> xr.Dataset:
    observations = fit.observations()
    values = np.empty((np.prod(shape), len(observations.weights)), np.float32)
    with at_every_draw():
        for places, log_likelihood in observations.pieces:
            values[:, places] = log_likelihood.T
    coords = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
    if observations.are_rows:
        name = next(iter(_keys(fit).values()))
        dimension = "row"
        chosen = coords[dimension] = np.flatnonzero(_is_shown(fit))
    else:
        name = "responses"
        dimension = observations.unit
        chosen = np.repeat(np.arange(values.shape[1]), observations.weights.astype(int))
        coords[dimension] = np.arange(len(chosen))
    variable = (tuple(coords), values[:, chosen].reshape(*shape, -1))
    return xr.Dataset({name: variable}, coords)


def _predictive(fit: FormulaFit, shape: tuple[int, int]) -> tuple[xr.Dataset, xr.Dataset]:
    """Each prediction is from the posterior draw that has its `chain` and `draw`."""
    chains, length = shape
    rows = np.flatnonzero(_is_shown(fit))
    step = -(-chains * length * len(rows) // _MOST_PREDICTED)
    draws = np.arange(chains * length).reshape(shape)[:, ::step]
    observed = fit._tables["data"].iloc[rows]
    keys = {name: key for name, key in _keys(fit).items() if name in observed}
    labels = {name: _labels(observed[name]) for name in keys}
    predicted: dict[str, list[Float[np.ndarray, " trials"]]] = {name: [] for name in keys}
    generator = fit._generator(1, None)
    batches = min(-(-draws.size * len(rows) // _PREDICTED_AT_ONCE), draws.size)
    for some in np.array_split(draws.ravel(), batches):
        drawn = _drawn(fit, rows, some, generator)
        for name, parts in predicted.items():
            parts.append(_as_numbers(drawn[name], labels[name]).astype(np.float32))

    coords = {"chain": np.arange(chains), "draw": draws[0], "row": rows}
    of_data = {}
    of_draws = {}
    for name, key in keys.items():
        attrs = {"labels": [str(x) for x in labels[name]]} if labels[name] else {}
        of_data[key] = ("row", _as_numbers(observed[name], labels[name]), attrs)
        values = np.concatenate(predicted[name]).reshape(*draws.shape, -1)
        of_draws[key] = (tuple(coords), values, attrs)
    return xr.Dataset(of_data, {"row": rows}), xr.Dataset(of_draws, coords)


def _drawn(
    fit: FormulaFit,
    rows: Int[np.ndarray, " rows"],
    draws: Int[np.ndarray, " some"],
    generator: np.random.Generator,
) -> pd.DataFrame:
    values = _values(fit, rows, draws)
    drawn = fit._trials.draw(np.tile(rows, len(draws)), values, generator, insist=False)
    if len(drawn) != len(rows) * len(draws):
        raise ModelError(
            "Each row of these data counts one kind of answer, so predictions do not line up with "
            "the rows. Fit a row for each trial, or use predict()."
        )
    return drawn


def _values(
    fit: FormulaFit, rows: Int[np.ndarray, " rows"], draws: Int[np.ndarray, " some"]
) -> Values:
    values: dict[str, Float[np.ndarray, "some rows options"]] = {}
    for estimate in (x for x in fit._estimates if x.has_draws):
        is_wanted = np.isin(estimate.rows, rows)
        places = np.searchsorted(rows, estimate.rows[is_wanted])
        trials = estimate.problem.members[estimate.group][is_wanted]
        structure = estimate.problem.structure
        for name, part in structure.at_draws(list(map(estimate.at, draws)), trials).items():
            limits = structure.blocks[name].parameter.range
            whole = values.setdefault(name, np.empty((len(draws), len(rows), part.shape[2])))
            whole[:, places] = part.clip(limits.floor, limits.ceiling)
    return {name: x.reshape(-1, x.shape[2]) for name, x in values.items()}


def _labels(column: pd.Series) -> list[Any]:
    """None are needed for numbers."""
    if pd.api.types.is_numeric_dtype(column):
        return []
    return sorted(column.dropna().unique(), key=str)


def _as_numbers(column: pd.Series, labels: list[Any]) -> Float[np.ndarray, " trials"]:
    """A label becomes its place among the `labels`. One that the data lack has no place."""
    if not labels:
        return column.to_numpy(float, na_value=np.nan)
    codes = pd.Index(labels).get_indexer(pd.Index(column))
    return np.where(codes < 0, np.nan, codes)
