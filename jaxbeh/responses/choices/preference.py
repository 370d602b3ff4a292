"""A race whose accumulators are all alike cannot describe answers that are mostly right."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jaxbeh.core.model import Model
from jaxbeh.data.accuracy import scores
from jaxbeh.data.labels import positions
from jaxbeh.data.table import Table
from jaxbeh.errors import ModelError

if TYPE_CHECKING:
    from jaxbeh.responses.choices.response import ChoiceAndTime

_CLEARLY_ABOVE = 0.1  # Accuracy less chance, which must also be so many standard errors.
_STANDARD_ERRORS = 4


def has_like_accumulators(model: Model) -> bool:
    """Whether it is a race in which no formula tells the accumulators apart."""
    own_variables = model.response.own_variables
    is_race = bool(model.likelihood.is_race and own_variables)
    return is_race and {*model.variables, *model.groupings}.isdisjoint(own_variables)


def require_possible_accuracy(
    response: "ChoiceAndTime", model: Model, table: Table, options: Sequence[object]
) -> None:
    """With options on offer or a withheld response, chance is not known."""
    if not has_like_accumulators(model) or response.offered or response.may_withhold:
        return
    answered = table.frame.dropna(subset=response.answer)
    if response.correct:
        is_right = scores(answered[response.correct]) == 1
    elif response.stimulus:
        chosen = positions(answered[response.choice], options)
        is_right = chosen == positions(answered[response.stimulus], options)
    else:
        return
    chance = 1 / len(options)
    standard_error = np.sqrt(chance * (1 - chance) / max(len(is_right), 1))
    accuracy = is_right.sum() / max(len(is_right), 1)
    if accuracy - chance > max(_CLEARLY_ABOVE, _STANDARD_ERRORS * standard_error):
        (usual,) = response.usual_formulas()
        parameter, _, match = usual.partition(" ~ ")
        raise ModelError(
            f"{accuracy:.0%} of the answers are right, but no formula uses `{match}`, so the model "
            f"can only predict {chance:.0%}. Write '{usual}', or '{usual} * condition' for an "
            f"effect of a condition. For a model at chance, add {match} to the formula of "
            f"{parameter}, with fixed={{'{parameter}_{match}[True]': 0}}."
        )
