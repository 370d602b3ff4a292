"""What every method finds for one learner."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxbeh.core.draws import Draws

LEVELS = (0.5, 0.025, 0.975)


class Outcome(NamedTuple):
    """Bands are at each of `LEVELS`."""

    estimates: Mapping[str, tuple[float, ...]]  # The estimate, se, limits, and any ess and r_hat.
    state: Float[np.ndarray, "3 trials"]
    y: Float[np.ndarray, "3 trials"] | None  # Of the log time.
    p_improved: Float[np.ndarray, " trials"]
    log_likelihood: float
    converged: bool
    notes: tuple[str, ...] = ()
    modes: Mapping[str, Float[np.ndarray, " trials"]] | None = None
    draws: Draws = Draws()
    p_above_chance: Any = None  # A method may leave it to be found apart.
