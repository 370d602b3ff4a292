"""The measures that follow from `d`, `c` and `sigma_s`."""

import numpy as np
import scipy.special
from jaxtyping import Float

from jaxbeh.core.problem import Derived

Values = Float[np.ndarray, "..."]


def _d_a(d: Values, sigma_s: Values) -> Values:
    return d / np.sqrt(1 + sigma_s**2) * 2**0.5


def _auc(d: Values, sigma_s: Values) -> Values:
    return scipy.special.ndtr(d / np.sqrt(1 + sigma_s**2))


def _log_beta(d: Values, c: Values, sigma_s: Values) -> Values:
    return ((d / 2 + c) ** 2 - ((d / 2 - c) / sigma_s) ** 2) / 2 - np.log(sigma_s)


MEASURES = {
    "d_a": Derived(("d", "sigma_s"), _d_a),
    "auc": Derived(("d", "sigma_s"), _auc),
    "log_beta": Derived(("d", "c", "sigma_s"), _log_beta),
}


def derive(name: str, d: Values, c: Values | float, sigma_s: Values | float) -> Values:
    """One of the `MEASURES`, or of the three parameters themselves."""
    values = {"d": d, "c": c, "sigma_s": sigma_s}
    if name in values:
        return values[name]  # pyright: ignore[reportReturnType]
    return MEASURES[name].function(*(values[x] for x in MEASURES[name].parameters))
