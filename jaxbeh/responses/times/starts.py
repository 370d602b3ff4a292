"""Starting values from each group's own response times, so that any time scale works."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.core.likelihood import TimeSummary
from jaxbeh.core.model import Model
from jaxbeh.core.trials import Starts
from jaxbeh.data.groups import Groups
from jaxbeh.errors import ModelError, listing

# A likelihood's rival peaks differ above all in ndt. Each row gives a quantile of the times, ndt as
# a share of it, and `TimeSummary.variety`. In 754 fits of races to real data, no other of 13
# starts beat these six.
_STARTS = np.array(
    [
        (0.01, 0.75, 0.25),
        (0.01, 0.98, 0.75),
        (0.10, 0.95, 0.5),
        (0.10, 0.90, 0.05),
        (0.01, 0.90, 0.7),
        (0.05, 0.20, 0.45),
    ]
)
_CONTAMINANT = 0.02
_IQR_IN_SDS = 1.35


def starting_values(model: Model, times: Sequence[Float[np.ndarray, " some"]]) -> Starts:
    """For each set of `times`, in which a trial with no response is NaN."""
    likelihood = model.likelihood
    starts = {"contaminant": np.full((len(times), 1), _CONTAMINANT)}
    if likelihood.starts is None:
        return starts
    times = [rt[~np.isnan(rt)] if np.isfinite(rt).any() else np.ones(1) for rt in times]
    quartiles = np.array([np.quantile(rt, [0.25, 0.5, 0.75]) for rt in times])
    lower, median, upper = quartiles.T[:, :, None]
    ndt = np.zeros((len(times), len(_STARTS)))
    if "ndt" in likelihood.parameters:
        ndt = starts["ndt"] = _ndt(model, times)
    decision = np.maximum(median - model.fixed.get("ndt", ndt), 0.1 * median) + 0 * ndt
    spread = np.maximum((upper - lower) / _IQR_IN_SDS, 0.05 * decision)
    variety = np.broadcast_to(_STARTS[:, 2], decision.shape)
    starts |= likelihood.starts(TimeSummary(decision, spread, variety))
    if missing := likelihood.parameters.keys() - starts.keys():
        raise ModelError(f"`starts` gives no value for {listing(sorted(missing))}.")
    return starts


def usual_decision_times(
    rt: Float[np.ndarray, " trials"], groups: Groups
) -> Float[np.ndarray, " groups"]:
    """Each group's median time, less the most ordinary start of `ndt`, whatever the model."""
    quantile, share, _ = _STARTS[0]
    times = pd.Series(rt).groupby(groups.codes)
    return (times.median() - share * times.quantile(quantile)).fillna(1.0).to_numpy()


def _ndt(
    model: Model, times: Sequence[Float[np.ndarray, " some"]]
) -> Float[np.ndarray, "groups starts"]:
    quantile, share, _ = _STARTS.T
    # With a contaminant the fastest responses may be contaminants, and ndt may lie above them.
    has_contaminant = model.fixed.get("contaminant") != 0
    edge = np.array([np.quantile(rt, quantile * has_contaminant) for rt in times])
    (ceiling,) = (x.link.ceiling for x in model.parameters if x.name == "ndt")
    return np.minimum(share * edge, 0.95 * ceiling)
