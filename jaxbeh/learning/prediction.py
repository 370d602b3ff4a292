"""New answers and times, drawn about fitted curves."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.columns import assigned, beside
from jaxbeh.core.draws import Z
from jaxbeh.core.model import Model
from jaxbeh.learning.learners import Steps
from jaxbeh.learning.trials import with_outcomes


def about_curves(
    model: Model,
    steps: Steps,
    sd_of_log_rt: Float[np.ndarray, " steps"],
    generator: np.random.Generator,
) -> pd.DataFrame:
    """See `LearningFit.predict`. The values of the `steps` include their curves."""
    curves = steps.values.reset_index(drop=True)
    z = generator.normal(size=(3, len(curves)))
    x = _in_band(curves[["state", "state_lower", "state_upper"]].to_numpy(), z[0])
    log_rt = _in_band(np.log(curves[["rt", "rt_lower", "rt_upper"]].to_numpy()), z[1])
    log_rt += sd_of_log_rt * z[2]

    planned = {name: curves[name].to_numpy() for name in ("n_answered", "chance")}
    inputs: dict[str, Any] = {}
    if model.count:
        inputs[model.count] = planned["n_answered"].astype(int)
    if isinstance(model.chance, str):
        inputs[model.chance] = planned["chance"]
    frame = assigned(steps.labels.reset_index(drop=True), inputs)
    frame = with_outcomes(model, frame, planned, x, log_rt, generator)
    if not model.trial:
        frame = beside(frame, curves[["trial"]])
        frame.insert(steps.labels.shape[1], "trial", frame.pop("trial"))
    return frame


def _in_band(
    band: Float[np.ndarray, "steps 3"], z: Float[np.ndarray, " steps"]
) -> Float[np.ndarray, " steps"]:
    """At standard normal scores `z`, in two half-normals that match a median and its limits."""
    median, lower, upper = band.T
    return median + z / Z * np.where(z > 0, upper - median, median - lower)
