"""The likelihood of one trial's answers and time, given the learner's state `x`."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxbeh.core.likelihood import Likelihood
from jaxbeh.design.parameter import Parameter
from jaxbeh.learning.likelihood import log_binomial

_OF_TIMES = {
    "alpha": Parameter("mean log time at chance", "identity"),
    "beta": Parameter("change in log time per unit of the state", "identity"),
    "r": Parameter("variance of log time", "log", may_be_zero=True),
}


def _log_prob(
    correct: Array,
    rt: Array,
    chance: Array,
    count: Array,
    x: Array,
    alpha: ArrayLike = 0.0,
    beta: ArrayLike = 0.0,
    r: ArrayLike = 1.0,
) -> Float[Array, "*trials"]:
    """A missing answer has a `count` of 0, and a missing time is NaN."""
    log_odds = jnp.log(chance / (1 - chance)) + x
    of_answers = log_binomial(count, correct) + correct * log_odds
    of_answers -= count * jnp.logaddexp(0, log_odds)
    is_timed = ~jnp.isnan(rt)
    log_rt = jnp.log(jnp.where(is_timed, rt, 1))
    residual = log_rt - alpha - beta * x
    of_time = -(jnp.log(2 * jnp.pi * r) + residual**2 / r) / 2 - log_rt
    return of_answers + jnp.where(is_timed, of_time, 0)


def starts_of_times(
    mean: Float[np.ndarray, "learners 1"], sd: Float[np.ndarray, "learners 1"]
) -> dict[str, Any]:
    """Three sets, from the mean and SD of each learner's log times."""
    return {"alpha": mean, "beta": sd * [-0.5, 0.3, -0.2], "r": sd**2}


OF_ANSWERS = Likelihood(
    _log_prob,
    outcomes=("correct", "rt"),
    inputs=("chance", "count"),
    parameters={"x": Parameter("state: the log odds of a right answer, over chance", "identity")},
    starts=starts_of_times,
    name="State-space learning model",
    aliases=dict.fromkeys(_OF_TIMES, "It describes times, so name `rt`."),
)
OF_ANSWERS_AND_TIMES = replace(OF_ANSWERS, parameters={**OF_ANSWERS.parameters, **_OF_TIMES})
