"""What each method makes of one group."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.special
from jaxtyping import Int

from jaxbeh.core.draws import Draws
from jaxbeh.mixture.classes import Components
from jaxbeh.results.labelled import Labelled

REPLICATES = 1000


class Outcome(NamedTuple):
    draws: Draws
    summary: pd.DataFrame
    cells: Labelled
    components: Components  # At the estimate, for each set of trials that share their parameters.
    unit: Int[np.ndarray, " trials"]  # Each trial's set.
    converged: bool
    notes: list[str]


def widening(trials: Int[np.ndarray, " people"], coefficients: int = 1) -> float:
    """Few people understate their own spread, and are unsure of it: this makes a z into a t.

    Someone with few `trials` counts for less.
    """
    people = max(trials.sum() ** 2 / (trials**2.0).sum(), 2)
    freedom = max(people - coefficients, 1)
    return float(np.sqrt(people / freedom) * scipy.special.stdtrit(freedom, 0.975) / 1.96)


def reported(components: Components, *, logged: bool) -> dict[str, np.ndarray]:
    """The parameters, and what follows from them in seconds."""
    medians = {f"median[{k}]": np.exp(x.clip(max=700)) for k, x in enumerate(components.means, 1)}
    return components.rows() | (medians if logged else {}) | components.boundaries(logged=logged)


def scale(name: str, usual: str, *, logged: bool) -> str:
    """That of a row of the summary. A lognormal's means and SDs are those of the log time."""
    of_time = name.startswith(("mean[", "sd[", "sd(mean["))
    return "log" if logged and of_time else usual
