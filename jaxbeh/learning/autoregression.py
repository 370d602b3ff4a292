"""How a learner's state moves from one trial to the next."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
from jaxtyping import Float, Int

from jaxbeh.core.dynamics import Dynamics
from jaxbeh.core.model import Model
from jaxbeh.design.declaration import require_distinct
from jaxbeh.design.parameter import Parameter
from jaxbeh.errors import ModelError

if TYPE_CHECKING:
    from jaxbeh.core.trials import Trials
    from jaxbeh.learning.trials import LearningTrials

STARTS = {"rho": [0.99, 0.99, 0.9], "q": [0.1, 0.03, 0.3], "x0": [0.0, 0.5, -0.5]}


class Autoregression(Dynamics):
    """`x = rho x_before + N(0, q)`, from `x0`. Each `by` group is one run."""

    parameters: Mapping[str, Parameter] = {
        "rho": Parameter("share of the state that a trial keeps", may_be_zero=True, default=1.0),
        "q": Parameter("variance of a step of the state", may_be_zero=True),
        "x0": Parameter("state before the first trial", "identity", default=0.0),
    }
    run = ()
    run_options = "`by`"

    def __init__(self, trial: tuple[str, ...]) -> None:
        self.trial = trial

    def check(self, model: Model) -> None:
        require_distinct([*model.response.roles.items(), *(("trial", name) for name in self.trial)])

    def printed(self) -> list[str]:
        return ["x = rho x_before + N(0, q), from x0"]

    def over(
        self, trials: "Trials", by: Sequence[str], places: Int[np.ndarray, " trials"]
    ) -> "LearningTrials":
        for name in set(by) & set(self.trial):
            raise ModelError(f"Cannot fit by {name!r}, which orders each learner's trials.")
        return cast("LearningTrials", trials).in_runs(places)


def draw_states(
    rho: float, q: float, x0: float, steps: int, generator: np.random.Generator
) -> Float[np.ndarray, " steps"]:
    """One run's, from the first trial on."""
    states = [x0]
    for noise in generator.normal(0, np.sqrt(q), steps):
        states.append(rho * states[-1] + noise)
    return np.array(states[1:])
