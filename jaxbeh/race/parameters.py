"""The parameters that several of these models share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxbeh.design.parameter import Parameter
from jaxbeh.errors import ModelError

NDT = Parameter("non-decision time (s)", sd=0.25, may_be_zero=True)
START_RANGE = Parameter("start-point range", per_option=True, may_be_zero=True)
THRESHOLD = Parameter(
    "threshold above the start range", per_option=True, absent=1e6, may_be_zero=True
)


def require_distance(values: Mapping[str, Any]) -> None:
    if "A" in values and "k" in values and np.any(values["A"] + values["k"] < 1e-300):
        raise ModelError("With A and k both 0 there is no distance to race. Free one of them.")


def drift_prior(mean: float, sd: float, usual: float) -> Any:
    """A normal distribution, with its mean and SD given in usual drifts."""
    import numpyro.distributions as dist  # Here, since it is slow to import.

    return dist.Normal(float(f"{mean * usual:.2g}"), float(f"{sd * usual:.2g}"))
