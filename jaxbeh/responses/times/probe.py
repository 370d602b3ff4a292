"""Trying out a user's likelihood of times for what the layout and the censoring take on trust."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxbeh import programs
from jaxbeh.core.likelihood import Likelihood
from jaxbeh.core.starts import natural_starts
from jaxbeh.errors import ModelError
from jaxbeh.responses import probing
from jaxbeh.responses.times.law import Law

if TYPE_CHECKING:
    from jaxbeh.responses.times.trials import TimedTrials

_ROWS = 7
_TOLERANCE = 1e-3  # Of a probability.


class _Probed(NamedTuple):
    log_prob: Float[Array, "2 rows"]
    reversed: Float[Array, "2 rows"]  # With the trials in the other order, and put back.
    turned: Float[Array, "2 rows"]  # With a race's options in another order.
    survival: Float[Array, "2 rows"] | None
    integral: Float[Array, "2 rows"] | None  # Of the density, over the same times.
    mass: Float[Array, " rows"] | None


def require_sound(trials: "TimedTrials") -> None:
    likelihood = trials.model.likelihood
    response = trials.response
    is_censored = bool(response.deadline or trials.is_truncated or response.rt_bounds)
    is_censored = is_censored or response.may_withhold
    arguments = _arguments(trials)
    decision = np.nanquantile(trials.rt - np.nanmin(trials.rt) / 2, [0.3, 0.7])
    rt = arguments.get("ndt", 0) + decision[:, None] * np.linspace(0.9, 1.1, _ROWS)
    probed = jax.device_get(_probe(likelihood, trials.design.options, is_censored, arguments, rt))

    if not probing.are_equal(probed.log_prob, probed.reversed):
        raise ModelError(probing.READS_OTHER_TRIALS)
    if not probing.are_equal(probed.log_prob, probed.turned):
        raise ModelError(
            "`log_prob` gives another value when the options are listed in another order. In a "
            "race they may differ only in their `per_option` parameters, so put any bias in a "
            "formula, such as 'k ~ accumulator'."
        )
    if not is_censored:
        return
    if likelihood.log_survival and np.abs(probed.survival - probed.integral).max() > _TOLERANCE:
        raise ModelError(
            f"`log_survival` does not match `log_prob`: by {rt[0, 0]:.3g} s it gives a "
            f"probability of {probed.survival[0, 0]:.4f} of no response, and the density has "
            f"{probed.integral[0, 0]:.4f} after that time."
        )
    if not likelihood.log_survival and not np.abs(probed.mass - 1).max() < _TOLERANCE:
        raise ModelError(
            f"Censoring and truncation need `log_prob` to integrate to 1 over the times after any "
            f"ndt, and it comes to {probed.mass[0]:.4f}. Normalise it, or give `log_survival`."
        )


def _arguments(trials: "TimedTrials") -> dict[str, Float[np.ndarray, "rows *options"]]:
    """About the first starting values, and different on every row and option."""
    starts = natural_starts(trials, [np.arange(len(trials.frame))])
    options = trials.design.options
    arguments = {name: np.resize(x, _ROWS) for name, x in trials.inputs.items()}
    for name, parameter in trials.model.likelihood.declared.items():
        shape = (_ROWS, options) if parameter.per_option else (_ROWS,)
        nudges = 0.05 * np.sin(np.arange(np.prod(shape))).reshape(shape)
        link = parameter.range
        arguments[name] = link.inverse(link.forward(starts[name][0, 0]) + nudges)
    return arguments


@partial(programs.jit, static_argnames=("options", "is_censored"))
def _probe(
    likelihood: Likelihood,
    options: int,
    is_censored: bool,
    arguments: dict[str, Array],
    rt: Float[Array, "2 rows"],
) -> _Probed:
    law = Law(likelihood, arguments, options)
    choices = law.choices(_ROWS)
    log_prob = law.log_prob(rt, choices[0])
    backwards = law._replace(arguments={name: x[::-1] for name, x in arguments.items()})
    in_reverse = backwards.log_prob(rt[::-1, ::-1], choices[0])[::-1, ::-1]
    turned = log_prob
    if likelihood.is_race:
        moved = {name: jnp.roll(x, 1, 1) if x.ndim > 1 else x for name, x in arguments.items()}
        turned = law._replace(arguments=moved).log_prob(rt, choices[1])
    if not is_censored:
        return _Probed(log_prob, in_reverse, turned, None, None, None)
    after = jnp.concatenate([rt, jnp.zeros((1, _ROWS))])
    never = jnp.full_like(after, jnp.inf)
    beyond = sum(jnp.exp(law.log_integral(after, never, choice)) for choice in choices)
    survival = jnp.exp(law.log_survival(rt)) if likelihood.log_survival else None
    return _Probed(log_prob, in_reverse, turned, survival, beyond[:2], beyond[2])  # pyright: ignore
