"""A mixture's summary and cells, and its parameters at the estimate and for each person."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.arguments import names
from jaxbeh.core.draws import standard_error
from jaxbeh.core.estimate import Estimate
from jaxbeh.data.groups import Groups, split
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.model import Mixture
from jaxbeh.mixture.quantities import reported_names, scale
from jaxbeh.mixture.resampling import Resampled
from jaxbeh.results import tables
from jaxbeh.results.labelled import Labelled
from jaxbeh.results.tables import GroupTables

_LIMITS = ["lower", "upper"]


class Units(NamedTuple):
    """Sets of trials that share their parameters."""

    components: Components  # At the estimate, with a last axis of units.
    unit: Int[np.ndarray, " trials"]


def _model(estimate: Estimate) -> Mixture:
    return cast(Mixture, estimate.problem.model)


def units_of(estimate: Estimate) -> Units:
    if isinstance(estimate, Resampled):
        return Units(estimate.components.take([0]), np.zeros(len(estimate.rows), dtype=int))
    problem = estimate.problem
    model = _model(estimate)
    units = split(problem.trials.frame, names([*model.predictors, *model.groupings]))
    values = problem.structure.at_draws([estimate.at()], units.first)
    natural = {name: x.ravel() for name, x in values.items()}
    return Units(Components.from_parameters(model, natural), units.codes)


def of_group(estimate: Estimate) -> GroupTables:
    """Component by component. A maximum that was not reached has no limits."""
    summary, cells, notes = _of_theta(estimate)
    model = _model(estimate)
    rows = zip(summary["parameter"], summary["scale"], strict=True)
    summary = summary.assign(scale=[scale(model, name, usual) for name, usual in rows])
    if not (estimate.converged or estimate.is_sampled or estimate.problem.model.groupings):
        summary[["se", *_LIMITS]] = np.nan
        cells.values[_LIMITS] = np.nan
    return GroupTables(summary, cells, notes)


def of_resamples(estimates: Sequence[Estimate], groups: Groups) -> dict[str, pd.DataFrame]:
    """Every group's summary and cells at once. EM has no formulas, so its draws are its cells."""
    fitted = {i: x for i, x in enumerate(estimates) if x.has_draws}
    first = next(iter(fitted.values()))
    model = _model(first)
    rows = list(first.draws.population)
    intervals = []
    for estimate in fitted.values():
        draws = estimate.draws
        limits = draws.intervals(np.array([draws.population[name].ravel() for name in rows]))
        if not estimate.converged:
            limits[:, 1:] = np.nan
        intervals.append(limits)
    centre, lower, upper = np.concatenate(intervals).T
    every = pd.DataFrame(
        {
            "parameter": rows * len(fitted),
            "scale": [scale(model, name, "natural") for name in rows] * len(fitted),
            "estimate": centre,
            "se": standard_error(lower, upper),
            "lower": lower,
            "upper": upper,
        }
    )
    keys = groups.keys.iloc[np.repeat(list(fitted), len(rows))]
    is_free = ~every["parameter"].isin([*model.fixed, *model.held]).to_numpy()
    return {
        "summary": Labelled.of(every, keys=keys).rows(is_free).table(),
        "cells": Labelled.of(every.drop(columns=["scale", "se"]), keys=keys).table(),
    }


def _of_theta(estimate: Estimate) -> GroupTables:
    """With weights in place of splits, unless those have formulas."""
    model = _model(estimate)
    summary, cells, notes = tables.of_draws(estimate)
    if estimate.limits is not None and model.components == 2:
        _complement_first_weight(summary, cells.values)
    is_split = summary["parameter"].str.fullmatch(r"split\[\d+\]")
    shown = [np.flatnonzero(cells.values["parameter"] == name) for name in reported_names(model)]
    return GroupTables(summary[~is_split], cells.rows(np.concatenate(shown)), notes)


def _complement_first_weight(*parts: pd.DataFrame) -> None:
    """The profile of one weight of two is the other's too. The tables are changed in place."""
    for table in parts:
        first = table[table["parameter"] == "weight[1]"]
        is_second = table["parameter"] == "weight[2]"
        if len(first) == is_second.sum():
            table.loc[is_second, _LIMITS] = 1 - first[["upper", "lower"]].to_numpy()
            if "se" in table:
                table.loc[is_second, "se"] = first["se"].to_numpy()


def of_people(estimate: Estimate) -> Labelled:
    """Each person's own weights, means and SDs, where they vary, at their mean design."""
    structure = estimate.problem.structure
    people = tables.people_in_conditions(estimate, ())
    varied = {effect.parameter for effect in structure.factors[0].effects}
    parts = []
    for values in tables.personal_values(estimate, people, list(structure.blocks)):
        rows = Components.from_parameters(_model(estimate), values).rows()
        shown = [name for name in rows if {name, name.replace("weight", "split")} & varied]
        columns = [name + end for name in shown for end in ("", "_lower", "_upper")]
        limits = np.hstack([estimate.draws.intervals(rows[name]) for name in shown])
        parts.append(pd.DataFrame(limits, columns=columns))
    return Labelled.of(pd.concat(parts), keys=people.keys)
