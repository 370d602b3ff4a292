"""What one trial leaves to the next."""

import abc
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Int

from jaxbeh.design.parameter import Parameter

if TYPE_CHECKING:
    from jaxbeh.core.model import Model
    from jaxbeh.core.trials import Trials


class Dynamics(abc.ABC):
    """It changes the parameters of any likelihood from trial to trial, and has some of its own.

    A run is never cut into chunks, and never spans people or `by` groups. A trial that is left out
    keeps its place in its run.
    """

    parameters: Mapping[str, Parameter]
    trial: tuple[str, ...]  # The columns that order a run's trials, if its rows do not.
    run: tuple[str, ...]  # Those that tell one person's runs apart.
    run_options = "`by` or `run`"  # Where a user can name such columns, for error messages.

    @abc.abstractmethod
    def check(self, model: "Model") -> None:
        """Refuse a declaration that it does not suit."""

    @abc.abstractmethod
    def printed(self) -> list[str]:
        """Lines for `print(model)`."""

    @abc.abstractmethod
    def over(
        self, trials: "Trials", by: Sequence[str], places: Int[np.ndarray, " trials"]
    ) -> "Trials":
        """The same trials, linked in runs. Each run's are together, at these `places` from 1."""
