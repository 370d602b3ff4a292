"""Rows that a fit has not seen: which group each belongs to, and draws of its parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.arguments import fold_name, names
from jaxbeh.columns import assigned, beside
from jaxbeh.core import preparation, simulation
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.new_rows import NewRows, Uncertain
from jaxbeh.core.request import Request
from jaxbeh.data.groups import group_labels, split
from jaxbeh.data.labels import rows_among
from jaxbeh.data.reading import Source
from jaxbeh.data.table import Table
from jaxbeh.data.wanted import Options
from jaxbeh.design.values import numbered, read_design
from jaxbeh.errors import DataError, ModelError, count, listing, suggest
from jaxbeh.inference.mle.wandering import about_maxima
from jaxbeh.numerics import precision
from jaxbeh.results.questions.grid import crossed

if TYPE_CHECKING:
    from jaxbeh.results.formula_fit import FormulaFit

_SCORED_DRAWS = 1000
_SCORED_ABOUT_MAXIMUM = 256
_SCORES_OF_NEW = 2**22
_MOST_SCORED_DRAWS = 64_000
_NEW = "new"


def predicted(
    fit: "FormulaFit",
    design: Source | int,
    repeats: int,
    generator: np.random.Generator,
    *,
    are_all_new: bool = False,
) -> pd.DataFrame:
    model = fit._trials.model
    if isinstance(design, int | np.integer):
        design = numbered(design, model.trial_columns)
    source, notes = _with_people(fit, design)
    table = simulation.read_plan(model, source, fit.by)
    table = fit._trials.usable_like(table, is_observed=False)
    table, rows = _carried_over(fit, table, repeats, generator)
    drawn = rows.predicted(are_all_new=are_all_new)
    drawn.attrs["notes"] = [*notes, *table.notes, *(() if are_all_new else _on_new(fit, table))]
    return drawn


def _with_people(fit: "FormulaFit", design: Source) -> tuple[Source, list[str]]:
    """A design that names no `by` group is for each of them, and no person is one new person."""
    frame = read_design(design, (), (), ()).frame
    present = set(map(fold_name, frame.columns))
    notes = []
    if fit.by and present.isdisjoint(map(fold_name, fit.by)):
        design = frame = crossed(fit._keys[fit._usable], frame)
        notes.append(f"The design has no {listing(fit.by)}, so it is repeated for each.")
    people = fit._trials.model.people
    if people and present.isdisjoint(map(fold_name, people)):
        design = assigned(frame, {name: _NEW for name in people if name not in frame})
        notes.append(f"The design has no {listing(people)}, so all its rows are of one person.")
    return design, notes


def log_likelihoods(fit: "FormulaFit", data: Source, reading: Mapping[str, Any]) -> pd.DataFrame:
    known = [field.name for field in fields(Options)]
    for name in reading.keys() - set(known):
        raise ModelError(f"There is no option {name!r}. {suggest(name, known)}")
    options = Options(**reading)
    table = preparation.held_out(fit._trials.model, Request(data, options, fit.by))
    table = fit._trials.usable_like(table, is_observed=True)
    draws = _SCORED_DRAWS if fit._draws else _SCORED_ABOUT_MAXIMUM
    if _on_new(fit, table):  # Few draws of a new person's effects come near their data.
        draws = int(np.clip(_SCORES_OF_NEW // len(table.frame), draws, _MOST_SCORED_DRAWS))
    table, rows = _carried_over(fit, table, draws, fit._generator(1, None))
    scored = beside(table.frame, {"log_likelihood": rows.log_likelihoods()})
    scored.attrs["notes"] = [*table.notes, *_on_new(fit, table)]
    return scored


def _on_new(fit: "FormulaFit", table: Table) -> list[str]:
    notes = []
    fitted = next(estimate for estimate in fit._estimates if estimate.is_fitted)
    for factor in fitted.problem.structure.factors:
        columns = [name for name in names([*fit.by, *factor.levels.by]) if name in table.frame]
        keys = split(table.frame, columns).keys
        new = keys[rows_among(keys, fit._tables["data"][columns].drop_duplicates()) < 0]
        if len(new):
            notes.append(
                f"Took {count(len(new), 'label')} in {'/'.join(columns)} as new, and drew their "
                f"effects from the population: {listing(group_labels(new))}."
            )
    return notes


def _carried_over(
    fit: "FormulaFit", table: Table, draws: int, generator: np.random.Generator
) -> tuple[Table, NewRows]:
    """Without the rows of groups that have no fit."""
    group = rows_among(table.frame, fit._keys)
    if (group < 0).any():
        unknown = split(table.frame[group < 0], fit.by).keys
        raise DataError(
            f"There is no fit for {'/'.join(fit.by)} {listing(group_labels(unknown))} "
            f"({table.rows(group < 0)}). Each was fitted apart, so nothing is known of others. To "
            "predict new people, fit a population, with `subject`."
        )
    is_usable = fit._usable[group]
    table = table.drop(~is_usable, "of groups with no maximum")
    groups, codes = np.unique(group[is_usable], return_inverse=True)
    fitted = _with_draws([fit._estimates[i] for i in groups], draws, generator)
    return table, NewRows(table, codes, fitted, generator)


def _with_draws(
    estimates: Sequence[Estimate], count: int, generator: np.random.Generator
) -> list[Uncertain]:
    fitted = {}
    maximised: dict[object, list[Estimate]] = {}
    for estimate in estimates:
        if estimate.has_draws and np.isfinite(estimate.theta).all():
            chosen = _some_draws(estimate, count, generator)
            fitted[estimate] = Uncertain(estimate, estimate.theta[chosen], chosen)
        elif estimate.problem.structure.factors or not np.isfinite(estimate.point).all():
            raise ModelError(
                "This fit has no usable intervals, so it cannot say how uncertain a prediction "
                "is. See its notes, or fit it with method='nuts'."
            )
        else:
            maximised.setdefault(estimate.problem, []).append(estimate)
    for alike in maximised.values():
        problem = alike[0].problem
        groups = np.array([estimate.group for estimate in alike])
        maxima = np.array([estimate.point for estimate in alike])
        with precision.scope():
            stand_in = problem.compressed(1, np.isin(np.arange(len(problem.groups)), groups))
            theta = about_maxima(stand_in, groups, maxima, count, generator)
        fitted |= {x: Uncertain(x, draws, None) for x, draws in zip(alike, theta, strict=True)}
    return [fitted[estimate] for estimate in estimates]


def _some_draws(
    estimate: Estimate, count: int, generator: np.random.Generator
) -> Int[np.ndarray, " count"]:
    """None is used twice before all have been. The first of a maximum's is only its estimate."""
    places = np.arange(0 if estimate.is_sampled else 1, len(estimate.theta))
    return np.resize(generator.permutation(places), count)
