"""New trials: at values that a user states, from the priors, or from an estimate."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.arguments import names
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.model import Model
from jaxbeh.core.problem import Problem
from jaxbeh.core.ranges import GIVE
from jaxbeh.core.trials import Trials, Values
from jaxbeh.data.order import in_runs
from jaxbeh.data.reading import Source
from jaxbeh.data.table import Table
from jaxbeh.design.structure import Structure
from jaxbeh.design.values import cell_values, numbered, read_design, with_repeats
from jaxbeh.errors import ModelError

_JUST_INSIDE = 1e-9


def simulate(
    model: Model, given: Mapping[str, Any], design: Source | int, seed: int
) -> pd.DataFrame:
    """See `jb.simulate`."""
    return simulator(model, given, design)(seed)


def simulator(
    model: Model, given: Mapping[str, Any], design: Source | int
) -> Callable[[int], pd.DataFrame]:
    """`simulate` as a function of the seed, so that many experiments read their design once."""
    trials = _planned_trials(model, given, design)
    problem = model.problem_type()(trials)
    given = _with_defaults(model, given)

    def draw(seed: int) -> pd.DataFrame:
        generator = np.random.default_rng(seed)
        values = _stated_values(problem, given, generator)
        _require_in_range(model, values)
        return trials.draw(np.arange(len(trials.frame)), in_range(model, values), generator)

    return draw


def _planned_trials(model: Model, given: Mapping[str, Any], design: Source | int) -> Trials:
    table = read_plan(model, design)
    trials = model.response.planned_trials(model, table, given)
    return model.dynamics.over(trials, (), np.asarray(table.places)) if model.dynamics else trials


def read_plan(model: Model, design: Source | int, by: Sequence[str] = ()) -> Table:
    """Rows with no outcomes yet. With dynamics, they are put in runs."""
    response = model.response
    needed = response.columns()
    complete = [name for name in needed.complete if name not in response.outcomes]
    labels = names([*by, *model.grouping_columns, *(x for x in complete if x in needed.labels)])
    numbers = names([*model.predictors, *(x for x in complete if x not in labels)])
    others = [x for x in (*needed.others, *needed.other_times) if x not in response.outcomes]
    dynamics = model.dynamics
    if dynamics is None:
        return read_design(design, model.formulas, numbers, labels, others)
    if isinstance(design, int | np.integer):
        design = numbered(design, dynamics.trial)
    numbers += dynamics.trial
    table = read_design(design, model.formulas, numbers, names([*labels, *dynamics.run]), others)
    runs = names([*by, *model.people, *dynamics.run])
    return in_runs(table, dynamics.trial, runs, dynamics.run_options)


def _with_defaults(model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
    stated = [*given, *model.fixed, *model.tied]
    defaults = {}
    for name, parameter in model.declared.items():
        is_stated = any(other == name or other.startswith(f"{name}_") for other in stated)
        if parameter.default is not None and not is_stated:
            defaults[name] = parameter.default
    return defaults | dict(given)


def _stated_values(
    problem: Problem, given: Mapping[str, Any], generator: np.random.Generator
) -> Values:
    structure = problem.structure
    given = problem.true_values(given)
    if structure.factors:
        theta = structure.stated(given)
        return _from_population(structure, theta[None], generator)
    # A design to simulate need not be one from which every coefficient could be estimated.
    per_cell = cell_values(structure.parts, given, structure.fixed, structure.tied)
    return {each.name: per_cell[each.name][matrix.index] for each, matrix in structure.parts}


def _from_population(
    structure: Structure, theta: Float[np.ndarray, "repeats theta"], generator: np.random.Generator
) -> Values:
    """On every trial, repeat after repeat, with new people and items in each."""
    draws = [(one, structure.new_effects(one, generator)) for one in theta]
    values = structure.at_draws(draws, np.arange(structure.design.trials))
    return {name: x.reshape(-1, x.shape[2]) for name, x in values.items()}


def _require_in_range(model: Model, values: Values) -> None:
    for name, parameter in model.declared.items():
        limits = parameter.range
        lowest = values[name].min()
        # Coefficients that were estimated against a limit may add up to a little beyond it.
        is_at_floor = parameter.may_be_zero and lowest >= limits.floor - GIVE
        if lowest <= limits.floor and not is_at_floor:
            raise ModelError(f"{name} must be above {limits.floor:g}, but reaches {lowest:.3g}.")
        if values[name].max() > limits.ceiling:
            raise ModelError(f"{name} must be under {limits.ceiling:g}.")
    model.check_values(values)


def prior_predictive(problem: Problem, repeats: int, seed: int) -> pd.DataFrame:
    """See `jb.prior_predictive`."""
    generator = np.random.default_rng(seed)
    theta = problem.priors(0).draw(repeats, generator)
    values = _from_population(problem.structure, theta, generator)
    rows = np.tile(problem.rows, repeats)
    table = problem.trials.draw(rows, in_range(problem.model, values), generator, insist=False)
    table = with_repeats(table, repeats)
    table.attrs["parameters"] = {name: x.tolist() for name, x in problem.population(theta).items()}
    return table


def fitted_values(
    estimates: Sequence[Estimate],
    rows: Int[np.ndarray, " trials"],
    repeats: int,
    generator: np.random.Generator,
) -> Values:
    """The parameters of these rows of a fit, repeat after repeat.

    Each repeat is at one posterior draw of each group, or else at its estimate.
    """
    values: dict[str, Float[np.ndarray, "repeats rows options"]] = {}
    place_of_row = np.full(sum(len(estimate.rows) for estimate in estimates), -1)
    place_of_row[rows] = np.arange(len(rows))
    for estimate in estimates:
        is_wanted = place_of_row[estimate.rows] >= 0
        if not is_wanted.any():
            continue
        places = place_of_row[estimate.rows[is_wanted]]
        trials = estimate.problem.members[estimate.group][is_wanted]
        chosen = [0]
        if estimate.is_sampled:
            chosen = generator.integers(len(estimate.theta), size=repeats).tolist()
        draws = [estimate.at(draw) for draw in chosen]
        for name, part in estimate.problem.structure.at_draws(draws, trials).items():
            shape = repeats, len(rows), part.shape[2]
            values.setdefault(name, np.empty(shape))[:, places] = part
    flat = {name: x.reshape(-1, x.shape[2]) for name, x in values.items()}
    return in_range(estimates[0].problem.model, flat)


def in_range(model: Model, values: Values) -> Values:
    """A link that the user chose may let a draw leave its parameter's range."""
    values = dict(values)
    for name in model.links:
        limits = model.declared[name].range
        values[name] = values[name].clip(limits.floor + _JUST_INSIDE, limits.ceiling - _JUST_INSIDE)
    return values
