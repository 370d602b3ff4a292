"""A NumPyro program that a problem hands to NUTS, in place of the one that its priors make."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxbeh.core.draws import Draws

if TYPE_CHECKING:
    from jaxbeh.core.estimate import Estimate


class Program(NamedTuple):
    """For a posterior with other unknowns than `theta` and effects, such as hidden states."""

    function: Callable[..., None]
    arguments: tuple[Any, ...]
    local: Sequence[str]  # The sites that are many, and each close to a standard normal.
    starts: Sequence[Mapping[str, Any]]  # Sites' unconstrained values, from which to find modes.
    # From the draws of its sites to those of the quantities that are reported and checked.
    named: Callable[[Mapping[str, np.ndarray]], Draws]
    # Completes an estimate that has those draws, with at least its log likelihood.
    scored: Callable[["Estimate"], "Estimate"]
