"""What a model of choices must satisfy, before there are any data."""

from typing import TYPE_CHECKING

import pandas as pd

from jaxbeh.core.model import Model
from jaxbeh.data.labels import positions
from jaxbeh.design import variables
from jaxbeh.errors import ModelError, suggest
from jaxbeh.responses.choices.variables import OWN, for_column

if TYPE_CHECKING:
    from jaxbeh.responses.choices.response import ChoiceAndTime


def check_columns(response: "ChoiceAndTime") -> None:
    if response.correct and (response.stimulus or response.choices or response.choice != "choice"):
        raise ModelError(
            "`correct` stands in place of `choice`, `stimulus` and `choices`. "
            "Give either `correct` alone, or those."
        )


def check_variables(response: "ChoiceAndTime", model: Model) -> None:
    for formula in model.formulas:
        used = *variables.predictors([formula]), *variables.groupings([formula], ())
        for name in (x for x in used if x in response.own_variables):
            advice = for_column(name.removesuffix("()"))
            if not model.likelihood.is_race:
                raise ModelError(
                    f"This model has one process and no accumulators, so '{formula}' cannot use "
                    f"{name}. Given a `stimulus`, a drift points to the right bound by itself."
                    + advice
                )
            if not model.declared[formula.parameter].per_option:
                raise ModelError(
                    f"A trial has one {formula.parameter}, so '{formula}' cannot use {name}."
                    + advice
                )
            if name == response.match and not (response.stimulus or response.correct):
                raise ModelError(
                    f"'{formula}' uses match, which needs `stimulus` (the column of correct "
                    f"responses) or `correct` (a column of accuracy).{advice}"
                )


def check_options(response: "ChoiceAndTime", model: Model) -> None:
    declared = model.likelihood.declared
    if not model.likelihood.is_race and (response.offered or len(response.choices or "ab") != 2):
        raise ModelError("This model has two bounds, both always on offer. For more, use jb.LBA.")
    if model.likelihood.is_race and any(x.directed for x in declared.values()):
        raise ModelError("A race has no bounds to point to, so no parameter can be `directed`.")
    is_stimulus_used = response.stimulus in model.variables or model.likelihood.is_race
    if response.stimulus and not (is_stimulus_used or any(x.directed for x in declared.values())):
        raise ModelError(
            "`stimulus` would change nothing. Mark the parameter that points to the correct bound "
            f"with jb.Parameter(directed=True), or put {response.stimulus!r} in a formula."
        )
    if "ndt" in declared and declared["ndt"].per_option:
        raise ModelError("ndt is the time before any response can come, so a trial has only one.")
    if response.offered and all(x.absent is None for x in declared.values()):
        raise ModelError("`offered` needs a parameter with a value for an `absent` option.")
    if model.groupings and not model.people:
        raise ModelError("A group effect of the options needs one of people or trials too.")
    if response.nogo is not None:
        _check_nogo(response)
    for name in response.per_option:
        if name in OWN or name not in (*model.variables, *model.groupings):
            raise ModelError(
                f"`per_option` has {name!r}, which a formula must use for nothing else."
            )


def _check_nogo(response: "ChoiceAndTime") -> None:
    if response.correct:
        raise ModelError("Go/no-go needs `stimulus` and `choice`, in place of `correct`.")
    if response.choices and positions(pd.Series([response.nogo]), response.choices)[0] < 0:
        raise ModelError(
            f"`nogo` must be one of the choices. {suggest(response.nogo, response.choices)}"
        )
