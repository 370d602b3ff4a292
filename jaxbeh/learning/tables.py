"""A learning fit's summary, curves and overview, from its estimates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import expit

from jaxbeh.columns import beside
from jaxbeh.data.groups import Groups
from jaxbeh.learning.estimate import Curves, LearnerEstimate, Summary
from jaxbeh.learning.events import CURVES
from jaxbeh.learning.learners import OBSERVED, Learner, Steps
from jaxbeh.results.tables import of_maxima

_MODES = ["accuracy_mode", "rt_mode"]


def summary(estimates: Sequence[LearnerEstimate], groups: Groups) -> tuple[pd.DataFrame, list[str]]:
    """With any notes on its intervals."""
    if estimates[0].limits is not None:
        tables, notes = of_maxima(estimates, groups)
        # What a learner's times cannot show has a note of its own, and there are no conditions.
        return tables["summary"], [note for note in notes if "no trials" not in note]
    free = estimates[0].problem.model.free
    is_sampled = any(estimate.is_sampled for estimate in estimates)
    columns = [*Summary._fields, "ess", "r_hat"] if is_sampled else list(Summary._fields)
    values = np.full((len(estimates), len(free), len(columns)), np.nan)
    for estimate, rows in zip(estimates, values, strict=True):
        for name, row in zip(free, rows, strict=True):
            row[:4] = estimate.parameters.get(name, np.nan)
            if estimate.mixing and name in estimate.mixing:
                row[4:] = estimate.mixing[name].bulk, estimate.mixing[name].r_hat
    labels = {"parameter": np.tile(np.array(free, dtype=object), len(groups)), "scale": "natural"}
    numbers = dict(zip(columns, values.reshape(-1, len(columns)).T, strict=True))
    keys = groups.keys.iloc[np.arange(len(groups)).repeat(len(free))]
    return beside(keys.reset_index(drop=True), pd.DataFrame(labels | numbers)), []


def overview(
    estimates: Sequence[LearnerEstimate], learners: Sequence[Learner], groups: Groups
) -> pd.DataFrame:
    columns = {
        "n": [int(np.maximum(learner.run.total, learner.run.timed).sum()) for learner in learners],
        "log_likelihood": [estimate.log_likelihood for estimate in estimates],
        "converged": [estimate.converged for estimate in estimates],
    }
    return beside(groups.keys, columns)


def curves(
    estimates: Sequence[LearnerEstimate], learners: Sequence[Learner], steps: Steps
) -> pd.DataFrame:
    """See `LearningFit.curves`."""
    each = [_columns(x.curves, learner) for x, learner in zip(estimates, learners, strict=True)]
    columns = CURVES if estimates[0].problem.model.is_bayesian else [*CURVES, *_MODES]
    fitted = dict(zip(columns, np.hstack(each), strict=False))
    observed = {name: column.to_numpy() for name, column in steps.values.items()}
    numbers = {name: observed.pop(name) for name in observed.keys() - set(OBSERVED)}
    return beside(steps.labels, pd.DataFrame(numbers | fitted | observed))


def _columns(curves: Curves | None, learner: Learner) -> Float[np.ndarray, "columns steps"]:
    """`CURVES`, and then `_MODES`."""
    if curves is None:
        return np.full((len(CURVES) + len(_MODES), learner.length), np.nan)
    blank = np.full((3, learner.length), np.nan)
    accuracy = expit(learner.run.offset + curves.state) if learner.has_answers else blank
    with np.errstate(over="ignore"):
        rt = blank if curves.log_rt is None else np.exp(curves.log_rt)
    lines = curves.p_above_chance, curves.p_improved, curves.accuracy_mode, curves.rt_mode
    return np.vstack([accuracy, rt, curves.state, *(blank[0] if x is None else x for x in lines)])
