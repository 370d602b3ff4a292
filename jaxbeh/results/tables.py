"""A fit's summary, cells and table of people, from its estimates."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.arguments import names
from jaxbeh.core.draws import effect_name
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.notes import WHERE
from jaxbeh.data.groups import Groups, split
from jaxbeh.design import variables
from jaxbeh.design.links import IDENTITY
from jaxbeh.results.labelled import Labelled, stack_cells
from jaxbeh.results.profiles import ProfileTables

_LIMITS = ["estimate", "lower", "upper"]
_MOST_VALUES = 12  # A numeric predictor with more is averaged over, in the table of people.
_AT_ONCE = 2**18


class GroupTables(NamedTuple):
    summary: pd.DataFrame
    cells: Labelled
    notes: Sequence[str] = ()


def of_maxima(
    estimates: Sequence[Estimate], groups: Groups
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """For all the groups of one problem at once, with notes on their intervals."""
    problem = estimates[0].problem
    limits = jax.tree.map(lambda *each: np.stack(each), *(x.limits for x in estimates))
    peaks = np.stack([x.peaks for x in estimates])  # pyright: ignore
    profiles = ProfileTables(problem.coefficients, groups, problem.model.predictors)
    tables = {
        "summary": profiles.summary(limits),
        "cells": profiles.cells(limits).table(),
        "peaks": problem.coefficients.tabulate(peaks),
    }
    return tables, profiles.notes(limits, np.array([x.converged for x in estimates]))


def of_draws(estimate: Estimate) -> GroupTables:
    """What only a prior sets is left empty. Profile limits stand in for the draws', if any."""
    problem = estimate.problem
    summary = estimate.draws.summary(scales(estimate), estimate.mixing, widened_rows(estimate))
    quantities = [*problem.structure.blocks, *problem.derived]
    cells = {name: with_limits(estimate, *estimate.cells(name)) for name in quantities}
    notes = []
    coefficients, values = problem.coefficients.free()
    is_known = problem.estimability.in_group(estimate.group, values.rows)
    if not is_known.all():
        unknown = summary["parameter"].isin(coefficients["parameter"][~is_known])
        summary.loc[unknown, ["se", *_LIMITS]] = np.nan
        notes.append(f"Some conditions have no trials{WHERE}, and are left empty.")
    if estimate.limits is not None:
        summary, more = _with_profile_limits(estimate, summary, cells)
        notes += more
    return GroupTables(summary, stack_cells(cells), notes)


def _with_profile_limits(
    estimate: Estimate, summary: pd.DataFrame, cells: Mapping[str, Labelled]
) -> tuple[pd.DataFrame, list[str]]:
    """The new summary, and notes on the intervals. The `cells` are changed in place."""
    problem = estimate.problem
    profiles = ProfileTables(problem.coefficients, split(problem.trials.frame, ()))
    limits = jax.tree.map(lambda x: x[None], estimate.limits)
    summary = summary.set_index("parameter")
    profiled = profiles.summary(limits).set_index("parameter")
    shown = profiled.index.intersection(summary.index)
    summary.loc[shown, ["se", *_LIMITS]] = profiled.loc[shown, ["se", *_LIMITS]]
    profiled_cells = profiles.cells(limits).values
    for name, block in problem.structure.blocks.items():
        rows = profiled_cells["parameter"] == block.parameter.name
        cells[name].values[_LIMITS] = profiled_cells.loc[rows, _LIMITS].to_numpy()
    return summary.reset_index(), profiles.notes(limits, np.array([estimate.converged]), WHERE)


def blanked(tables: GroupTables) -> GroupTables:
    """The same rows with no numbers, for a group that was not fitted."""
    summary = tables.summary.copy()
    summary[summary.select_dtypes("number").columns] = np.nan
    values = tables.cells.values.assign(**dict.fromkeys(_LIMITS, np.nan))
    return GroupTables(summary, tables.cells._replace(values=values))


def widened_rows(estimate: Estimate) -> list[str]:
    """Where people are compared: the summary's differences and slopes."""
    if not estimate.problem.compares_people:
        return []
    rows = []
    for name, block in estimate.problem.structure.blocks.items():
        if estimate.problem.is_as_written(name):
            continue
        is_of_first_term = np.array(block.matrix.terms) == block.matrix.terms[0]
        has_baseline = (block.matrix.values[:, is_of_first_term].sum(1) == 1).all()
        rows += [block.names[i] for i in block.free if not (has_baseline and is_of_first_term[i])]
    return rows


def scales(estimate: Estimate) -> dict[str, str]:
    """Those of the summary's rows. An SD has that of its effects, which add on the link scale."""
    problem = estimate.problem
    known = {name: block.scale for block in problem.coefficients for name in block.names}
    for factor in problem.structure.factors:
        for effect in factor.effects:
            link = problem.structure.blocks[effect.parameter].parameter.link
            known[effect.sd] = "natural" if link == IDENTITY else link.name
    shown = (name for name in estimate.draws.population if not name.startswith("partial_"))
    return {name: known.get(name, "natural") for name in shown}


def with_limits(
    estimate: Estimate, conditions: pd.DataFrame, values: Float[np.ndarray, "cells draws"]
) -> Labelled:
    limits = pd.DataFrame(estimate.draws.intervals(values), columns=_LIMITS)
    return Labelled.of(limits, conditions=conditions)


def stacked(groups: Groups, parts: Mapping[int, Labelled], predictors: pd.DataFrame) -> Labelled:
    """Each group's rows, after its labels."""
    numbers = np.repeat(list(parts), [len(part.values) for part in parts.values()])
    rows = Labelled.end_to_end(parts.values())
    return rows.within(groups.keys.iloc[numbers], list(predictors.columns))


def subjects(estimate: Estimate) -> Labelled:
    """Each parameter that varies by person, in each of their conditions."""
    structure = estimate.problem.structure
    person = list(structure.subject)
    parts = {}
    leaders = {name: x.parameter for x in structure.factors[0].effects for name in x.parameters}
    for name, leader in leaders.items():
        formula = structure.blocks[leader].parameter.formula
        units = people_in_conditions(estimate, variables.predictors([formula]))
        draws = personal_values(estimate, units, [name])
        limits = np.vstack([estimate.draws.intervals(some[name]) for some in draws])
        parts[name] = Labelled.of(
            pd.DataFrame(limits, columns=_LIMITS),
            keys=units.keys[person],
            conditions=units.keys.drop(columns=person),
        )
    rows = stack_cells(parts)
    return rows.rows(np.argsort(split(rows.keys, person).codes, kind="stable"))


def people_in_conditions(estimate: Estimate, predictors: Sequence[str]) -> Groups:
    """The design's rows by person, and by those predictors whose values are few enough to list."""
    structure = estimate.problem.structure
    rows = structure.design.by_row(names([*structure.subject, *predictors]))
    few = [
        name
        for name in predictors
        if not pd.api.types.is_numeric_dtype(rows[name]) or rows[name].nunique() <= _MOST_VALUES
    ]
    return split(rows, names([*structure.subject, *few]))


def personal_values(
    estimate: Estimate, units: Groups, parameters: Sequence[str], batches: Sequence[Any] = ()
) -> Iterator[dict[str, Float[np.ndarray, "units draws"]]]:
    """Parameters at each unit's mean design, for these `batches` of the units or for all.

    Other factors, such as items, are at their medians.
    """
    structure = estimate.problem.structure
    people = structure.factors[0]
    theta = estimate.theta
    trials = structure.trials

    def mean(values: Any) -> Float[np.ndarray, " units"]:
        return np.bincount(units.codes, trials * values) / np.bincount(units.codes, trials)

    blocks = {name: structure.blocks[name] for name in parameters}
    designs = {}
    for name, block in blocks.items():
        cells = structure.cells_of_rows(block)
        designs[name] = np.column_stack([mean(column[cells]) for column in block.matrix.values.T])
    effects = [effect for effect in people.effects if blocks.keys() & effect.parameters]
    loads = [mean(1 if effect.values is None else effect.values) for effect in effects]
    person = people.levels.codes[units.first]
    step = max(1, _AT_ONCE // len(theta))
    for some in batches or (slice(i, i + step) for i in range(0, len(units), step)):
        linear = {
            name: structure.coefficients.linear(block, designs[name][some]).at(theta).T
            for name, block in blocks.items()
        }
        for effect, load in zip(effects, loads, strict=True):
            draws = estimate.draws.effects[effect_name(people, effect)].values
            draws = draws.reshape(len(theta), -1)[:, person[some]].T
            for name in linear.keys() & effect.parameters:
                linear[name] += load[some, None] * draws
        yield {
            name: np.ascontiguousarray(blocks[name].parameter.natural(x), np.float32)
            for name, x in linear.items()
        }
