"""What is checked of plain numbers: each outcome's percentiles, or the shares of its values."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.arguments import names
from jaxbeh.core.model import Model
from jaxbeh.data.groups import split
from jaxbeh.results.check.summaries import Percentiles, Replicated, Rows, Share

_MOST_VALUES = 12  # An outcome with more is described by its percentiles.


def replicated(
    model: Model, frame: pd.DataFrame, by: Sequence[str], rows: Rows, simulated: pd.DataFrame
) -> Replicated:
    summaries: list[Share | Percentiles] = []
    for i, role in enumerate(model.likelihood.outcomes):
        column = model.response.columns_by_argument[role]
        observed = frame[column].to_numpy(dtype=float)[rows.observed]
        values = np.concatenate([observed, simulated[column].to_numpy(dtype=float)])
        is_unanswered = np.isnan(values)
        # A sampler that never leaves a gap predicts only the trials that were answered.
        if i == 0 and model.likelihood.log_no_response and is_unanswered[len(observed) :].any():
            summaries.append(Share("unanswered trials", is_unanswered, np.ones(len(values))))
        summaries += _of_outcome(column, values, is_time=role == "rt")
    people = split(frame, names([*by, *model.people]))
    return Replicated.of(summaries, rows, people, frame[list(model.predictors)])


def _of_outcome(
    column: str, values: Float[np.ndarray, " each"], *, is_time: bool
) -> list[Share | Percentiles]:
    is_answered = ~np.isnan(values)
    distinct = np.unique(values[is_answered])
    if len(distinct) > _MOST_VALUES:
        return [Percentiles("responses" if is_time else f"values of {column}", values, is_time)]
    if len(distinct) == 2:  # The first follows from the second.
        distinct = distinct[1:]
    return [Share(f"trials with {column} {x:g}", values == x, is_answered) for x in distinct]
