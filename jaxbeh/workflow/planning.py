"""`jb.power`."""

import itertools
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jaxbeh.arguments import checked
from jaxbeh.columns import assigned
from jaxbeh.core.model import Model, require_model
from jaxbeh.data.groups import split
from jaxbeh.data.reading import Source
from jaxbeh.errors import DataError, ModelError, listing, require_whole, suggest
from jaxbeh.inference.methods import choose_method
from jaxbeh.results.planned import Power
from jaxbeh.workflow.recovering import as_table
from jaxbeh.workflow.repeating import Experiment
from jaxbeh.workflow.simulating import true_values

Effect = str | tuple[str, str]


@checked
def power(
    model: Model,
    parameters: Mapping[str, Any],
    design: Source | None = None,
    *,
    effect: Effect,
    trials: int | Sequence[int],
    people: int | Sequence[int] | None = None,
    null: float | None = None,
    accumulator: Any = None,
    repeats: int = 200,
    method: str | None = None,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Power:
    """How often an experiment finds an effect, for each number of people and of trials.

    Parameters
    ----------
    model, parameters, repeats, method, seed, checkpoint
        As in `jb.recover`.
    design
        One round of the conditions, which is repeated up to each number of `trials`. If it has the
        column of people, each of them is a kind of person, and the kinds take turns.
    effect
        A row of the summary, such as `"k_emphasis[speed]"` or `"sigma_s"`; a contrast, such as
        `("k", "emphasis")`; `"above_chance"` or `"improved"`, for learning; or `"supported"`, for
        a mixture.
    trials
        Each person's.
    people
        For a model in which people differ. By default, those of the design.
    null
        The value that a 95% interval must leave out: 1 for `sigma_s`, and otherwise 0.
    accumulator
        For a contrast of a parameter that differs by accumulator: one of them, such as `True` for
        the matching one, or `"average"`.
    """
    require_model(model, seed)
    parameters = true_values(parameters)
    if null is None:
        null = float(model.nulls.get(str(effect), 0))
    _require_testable(model, effect, null)
    _require_one_accumulator(model, effect, accumulator)
    person = model.people
    if people is not None and not person:
        raise ModelError(
            "This model is of one person, so it takes no `people`. Give it a `subject` or group "
            "effects; a learner's power is the share of learners in whom the effect shows."
        )
    template, parts = as_table(model, 1 if design is None else design), []
    if person and model.predictors and not set(person) <= set(template):
        raise DataError(
            f"The design needs the column {listing(person)}, to tell conditions within people from "
            "groups of them. Give all its rows one value if everyone is in every condition, or "
            "a value for each group."
        )
    for n, length in itertools.product(_sizes("people", people), _sizes("trials", trials)):
        whole = _scaled(model, template, person, n, length or 0)
        experiment = Experiment(model, parameters, whole, method, seed)
        extract = partial(_found, effect, accumulator, null)
        rows = experiment.repeat(repeats, extract, f"{effect} {accumulator} {null}", checkpoint)
        parts.append(rows.assign(people=len(split(whole, person)), trials=length))
    rows = pd.concat(parts, ignore_index=True)
    return Power(model, choose_method(model, method), seed, rows, effect, null, accumulator)


def _require_one_accumulator(model: Model, effect: Effect, accumulator: Any) -> None:
    """Before any work is done: power is that of one difference."""
    variables = []
    if not isinstance(effect, str):
        formulas = (x for x in model.formulas if x.parameter == effect[0])
        used = (name for formula in formulas for name in formula.variables)
        variables = [x for x in used if x in model.response.own_variables and x not in effect]
    if variables and accumulator is None:
        raise ModelError(
            f"{effect[0]} depends on {listing(variables, quoted=False)}, so each accumulator has "
            f"its own contrast {effect}. Name one with `accumulator`, such as True for the "
            "matching one, or give accumulator='average'."
        )
    if accumulator is not None and not variables:
        raise ModelError(
            "`accumulator` goes with a contrast of a parameter that differs by accumulator."
        )


def _require_testable(model: Model, effect: Effect, null: float) -> None:
    """No interval of a positive parameter holds 0, whatever the truth."""
    floor = 0.0 if str(effect).startswith("sd(") else -np.inf
    for parameter in model.parameters:
        if parameter.name == effect:
            floor = parameter.range.floor
    for prefix, link in model.other_rows.items():
        if str(effect).startswith(prefix):
            floor = link.floor
    if null <= floor:
        raise ModelError(
            f"{effect!r} is always above {null:g}, so every experiment would find it. Give another "
            "`null`, or name a difference."
        )


def _sizes(name: str, given: Any) -> list[Any]:
    sizes = [None] if given is None else np.ravel(given).tolist()
    for size in sizes if given is not None else ():
        require_whole(name, size, least=2)
    return sizes


def _scaled(
    model: Model, template: pd.DataFrame, person: Sequence[str], people: int | None, trials: int
) -> pd.DataFrame:
    kinds = split(template, [name for name in person if name in template]).members()
    if people is None and person and len(kinds) < 2:
        raise ModelError(f"Give `people`, or a design with several in {listing(person)}.")
    parts = []
    for i in range(people or len(kinds)):
        rows = kinds[i % len(kinds)]
        session = model.response.lengthened(template.iloc[rows], trials).reset_index(drop=True)
        if model.trial_columns:
            *days, number = model.trial_columns
            runs = model.dynamics.run if model.dynamics else ()
            session[number] = session.groupby(split(session, [*runs, *days]).codes).cumcount() + 1
        parts.append(assigned(session, dict.fromkeys(person[-1:], i + 1)))
    return pd.concat(parts, ignore_index=True)


def _found(effect: Effect, accumulator: Any, null: float, fit: Any, _: Any) -> pd.DataFrame:
    """For each repeat, the share of its tests that found the effect. A failed fit finds nothing."""
    if (rows := fit._findings(effect)) is not None:
        found = rows["found"]
    else:
        rows = _intervals(fit, effect, accumulator)
        found = (rows["lower"] > null) | (rows["upper"] < null)
    (by,) = fit.by
    table = fit.overview()[[by, "converged"]].set_axis(["repeat", "converged"], axis=1)
    shares = table["repeat"].map(found.astype(float).groupby(rows[by]).mean()).fillna(0)
    return table.assign(found=shares * table["converged"])


def _intervals(fit: Any, effect: Effect, accumulator: Any) -> pd.DataFrame:
    if isinstance(effect, str):
        summary = fit.summary()
        if effect not in set(summary["parameter"]):
            known = suggest(effect, summary["parameter"].unique())
            raise ModelError(f"The summary has no {effect!r}. {known}")
        return summary[summary["parameter"] == effect]
    if effect[1] not in fit.model.predictors:
        raise ModelError(f"No formula has {effect[1]!r}, so there is no contrast {effect}.")
    options = {} if accumulator is None else {"accumulator": accumulator}
    rows = fit.contrast(*effect, **options)
    (by,) = fit.by
    if by not in rows or rows[by].duplicated().any():
        raise ModelError(
            f"The contrast {effect} is not one difference per experiment. Name a predictor with "
            "two levels, or a row of the summary."
        )
    return rows
