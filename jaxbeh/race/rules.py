"""What a race's declaration must satisfy, before there are any data."""

from typing import Any

import pandas as pd

from jaxbeh.data.headers import fold_name
from jaxbeh.data.labels import positions
from jaxbeh.design import priors, structure
from jaxbeh.design.declaration import instead, require_distinct
from jaxbeh.design.shorthand import CORRELATE
from jaxbeh.errors import ModelError, suggest
from jaxbeh.race.variables import OWN, for_column

Race = Any  # A `model.Race`, which imports this file.


def check(model: Race) -> None:
    _check_columns(model)
    _check_variables(model)
    _check_values(model)
    _check_options(model)


def _check_columns(model: Race) -> None:
    if model.correct and (model.stimulus or model.choices or model.choice != "choice"):
        raise ModelError(
            "`correct` stands in place of `choice`, `stimulus` and `choices`. "
            "Give either `correct` alone, or those."
        )
    advice = (
        " `choice` is the response that was made and `stimulus` the one that was right. For a "
        "column of accuracy, use `correct` instead of both."
    )
    limits = [model.deadline] * isinstance(model.deadline, str)
    roles = [*model.roles.items(), *(("deadline", name) for name in limits)]
    require_distinct(roles, advice)
    require_distinct([*roles[:2], *(("rt_bounds", x) for x in model.rt_bounds or ())])


def _check_variables(model: Race) -> None:
    outcomes = {fold_name(model.rt), fold_name(model.response)}
    _, match = model.own_variables
    for formula in model.formulas:
        if formula.parameter == "contaminant" and formula.variables and not model.groupings:
            raise ModelError(f"'{formula}' needs a model with group effects. Use `by` instead.")
        for name in (*structure.predictors([formula]), *structure.groupings([formula], ())):
            advice = for_column(name.removesuffix("()"))
            if name in model.per_accumulator and model.family.two_bounds:
                raise ModelError(
                    f"A diffusion has one process and no accumulators, so '{formula}' cannot use "
                    f"{name}. Given a `stimulus`, its drift points to the right bound by itself."
                    + advice
                )
            if name in model.per_accumulator and formula.parameter in ("ndt", "contaminant"):
                raise ModelError(
                    f"A trial has one {formula.parameter}, so '{formula}' cannot use {name}."
                    + advice
                )
            if name == match and not (model.stimulus or model.correct):
                raise ModelError(
                    f"'{formula}' uses match, which needs `stimulus` (the column of correct "
                    f"responses) or `correct` (a column of accuracy).{advice}"
                )
            if name not in model.per_accumulator and fold_name(name) in outcomes:
                raise ModelError(
                    f"'{formula}' uses {name!r}, which is what the model explains. To tell "
                    "the responses apart, use `accumulator` or `match`."
                )


def _check_values(model: Race) -> None:
    parameters = {parameter.name: parameter for parameter in model.parameters}
    for name in (*model.fixed, *model.priors):
        spread = model.groupings and str(name).startswith(("sd", "cor(", "partial_cor("))
        if not spread and str(name).split("_")[0] not in parameters:
            advice = instead(name, parameters, model.other_names)
            raise ModelError(f"The model has no {name!r}. {advice}")
    for name, prior in model.priors.items():
        if prior is not priors.STRAYS:
            priors.to_plain(name, prior)
    for name, parameter in parameters.items():
        link, value = parameter.link, parameter.fixed
        positive = not model.declared[name].vanishes
        if value is not None and (
            not link.floor <= value < link.ceiling or (positive and not value)
        ):
            under = f" and under {link.ceiling:g}" if link.bounded else ""
            raise ModelError(
                f"{name} must be {'above' if positive else 'at least'} 0{under}, not {value:g}."
            )
    if model.fixed.get("A") == model.fixed.get("k") == 0:
        raise ModelError("With A and k both 0 there is no distance to race. Free one of them.")


def _check_options(model: Race) -> None:
    if model.correlate not in CORRELATE:
        raise ModelError(
            f"`correlate` cannot be {model.correlate!r}. {suggest(model.correlate, CORRELATE)}"
        )
    if model.family.two_bounds and (model.offered or len(model.choices or "ab") != 2):
        raise ModelError("A diffusion has two bounds, both always on offer. For more, use jb.LBA.")
    if model.correlate != "within" and not model.subject:
        raise ModelError("`correlate` goes with `subject`. In a formula, write (1 |p| subject).")
    if model.groupings and not model.people:
        raise ModelError("A group effect of the options needs one of people or trials too.")
    if model.rt_bounds is not None and len(model.rt_bounds) != 2:
        raise ModelError(f"`rt_bounds` names two columns, the lower first, not {model.rt_bounds}.")
    if model.nogo is not None and model.correct:
        raise ModelError("Go/no-go needs `stimulus` and `choice`, in place of `correct`.")
    if (
        model.nogo is not None
        and model.choices
        and positions(pd.Series([model.nogo]), model.choices)[0] < 0
    ):
        raise ModelError(f"`nogo` must be one of the choices. {suggest(model.nogo, model.choices)}")
    if (
        isinstance(model.deadline, float)
        and model.truncation
        and model.truncation[0] >= model.deadline
    ):
        raise ModelError("The truncation begins after the deadline, so it leaves no response.")
    for name in model.per_option:
        if name in OWN or name not in (*model.variables, *model.groupings):
            raise ModelError(
                f"`per_option` has {name!r}, which a formula must use for nothing else."
            )
