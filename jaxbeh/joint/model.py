"""The declaration of a race that learns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Array

from jaxbeh.arguments import checked, names
from jaxbeh.core.likelihood import Hints, Likelihood
from jaxbeh.core.model import Model
from jaxbeh.core.trials import Starts
from jaxbeh.design.declaration import probability
from jaxbeh.design.parameter import Parameter
from jaxbeh.dynamics.hidden_state import HiddenState
from jaxbeh.joint.likelihood import drift
from jaxbeh.race.parameters import require_distance
from jaxbeh.race.rdm_model import RDM, rdm_plausible
from jaxbeh.responses.choices.accuracy import AccuracyAndTime

# The rival peaks have slow or fast learning that acts mostly on one response or on the other.
_STARTS = {
    "q": [0.02, 0.3, 0.01, 0.01, 0.02],
    "x0": [0.3, 0.3, 1.0, 1.0, 0.3],
    "share": [0.5, 0.1, 0.1, 0.9, 0.5],
}
_RACE_STARTS = [0, 0, 0, 0, 1]  # The plain race's start that goes with each.
_DRIFT_AT_CHANCE = 0.7  # Of the plain race's, which is a winner's.


def _prior(kind: str, *arguments: float) -> Any:
    def make(_: float) -> Any:
        import numpyro.distributions as dist  # Here, since it is slow to import.

        return getattr(dist, kind)(*arguments)

    return make


_OF_LEARNING = {
    # Past 1 the filter's errors make peaks of their own, which a search would climb. The prior is
    # a half-normal one, with an SD of 0.25, on the root.
    "q": Parameter(
        "variance of a step of the state",
        "logit",
        prior=_prior("Gamma", 0.5, 8.0),
        sd=1.0,
        may_be_zero=True,
    ),
    "x0": Parameter(
        "state before the first trial",
        "identity",
        prior=_prior("Normal", 0.0, 1.0),
        sd=0.5,
        default=0.0,
    ),
    "share": Parameter(
        "part of learning that speeds the right response",
        "logit",
        prior=_prior("Beta", 2.0, 2.0),
        sd=0.5,
        default=0.5,
    ),
}


def _drive(parameters: Mapping[str, Any], x: Any, is_error: Any) -> dict[str, Any]:
    return {"v": drift(x, parameters["v"], parameters["share"], is_error)}


def _starts(of_race: Starts) -> Starts:
    starts = {name: x if x.shape[1] == 1 else x[:, _RACE_STARTS] for name, x in of_race.items()}
    starts["v"] = _DRIFT_AT_CHANCE * starts["v"]
    return starts | {name: np.array([values]) for name, values in _STARTS.items()}


def _plausible(x0: Array, **of_race: Array) -> dict[str, Array]:
    """With no errors, `x0` would grow without limit."""
    return rdm_plausible(**of_race) | {"x0": x0 / 4}


class LearningRace(Model):
    """A racing diffusion between two responses, whose drifts follow a hidden learning state.

    The state `x` is a random walk, and is the log of the ratio of the right response's drift to
    the wrong one's. So 0 is chance, and one process explains both the answers and their times.

    Parameters
    ----------
    *formulas
        Such as `"k ~ difficulty"`, for `v`, `A`, `k`, `ndt`, `q`, `x0` and `share`.
    trial
        The column that numbers the trials, or several such as `["day", "trial"]`. By default a
        run's rows are consecutive trials.
    run
        The columns that tell one person's problems apart. Each starts again from `x0`.
    certainty
        The probability that a learning trial must keep to.
    **options
        `correct`, the column of accuracy, and those of every model of response times.
    """

    likelihood = replace(
        RDM.likelihood,
        parameters={
            **RDM.likelihood.parameters,
            "v": Parameter("drift rate at chance (1/s)", per_option=True),
        },
        plausible=_plausible,
        name="Racing diffusion model with learning",
        equation=(
            "The right response drifts at v exp(share x), and the wrong at v exp((share - 1) x)"
        ),
        hints=Hints(weakest="A", pole="k", straight=("v", "A", "k", "ndt")),
    )

    @checked
    def __init__(
        self,
        *formulas: str,
        trial: str | Sequence[str] | None = None,
        run: str | Sequence[str] | None = None,
        certainty: float = 0.975,
        **options: Any,
    ) -> None:
        self.trial = names(trial)
        self.run = names(run)
        self.certainty = probability("certainty", certainty)
        self.dynamics = HiddenState(_drive, _OF_LEARNING, _starts, self.trial, self.run)
        super().__init__(*formulas, **options)

    @classmethod
    def response_type(cls, likelihood: Likelihood) -> type[AccuracyAndTime]:
        return AccuracyAndTime

    def fit_type(self) -> type[Any]:
        from jaxbeh.joint.fit import LearningRaceFit

        return LearningRaceFit

    def check_values(self, values: Mapping[str, Any]) -> None:
        require_distance(values)
