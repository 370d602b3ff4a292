"""What is checked of a learning curve: the errors and the times in each stretch of the run."""

import numpy as np
import pandas as pd

from jaxbeh.core.model import Model
from jaxbeh.data.groups import Groups
from jaxbeh.results.check.summaries import Percentiles, Replicated, Rows, Share
from jaxbeh.results.conditions import with_stretches


def replicated(
    model: Model, curves: pd.DataFrame, learners: Groups, rows: Rows, simulated: pd.DataFrame
) -> Replicated:
    """A step that had no answer or no time has none in the `simulated` trials either."""
    observed = curves.iloc[rows.observed]
    summaries: list[Share | Percentiles] = []
    if model.correct:
        answered = curves["n_answered"].to_numpy()[rows.each]
        correct = np.concatenate([observed["n_correct"], simulated[model.correct]])
        summaries.append(Share("errors", (answered - correct).clip(0), answered))
    if model.rt:
        is_timed = curves["observed_rt"].notna() & curves["rt"].notna()
        rt = np.concatenate([observed["observed_rt"], simulated[model.rt]])
        rt[~is_timed.to_numpy()[rows.each]] = np.nan
        summaries.append(Percentiles("responses", rt))
    places = curves.groupby(learners.codes).cumcount().to_numpy() + 1
    return Replicated.of(summaries, rows, learners, with_stretches(curves[[]], places))
