"""The lognormal race: each accumulator's log finishing time is N(m, s²), and the first wins."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxbeh.core.likelihood import Likelihood, TimeSummary
from jaxbeh.core.model import Model
from jaxbeh.design.parameter import Parameter
from jaxbeh.numerics.logarithm import log
from jaxbeh.numerics.normal import log_tails
from jaxbeh.race.accumulators import line_up, masked_accumulator
from jaxbeh.race.parameters import NDT

Values = Float[Array, "*batch"]


def _log_density(t: Values, m: Values, s: Values) -> Values:
    z = (log(t) - m) / s
    return -(z * z + math.log(2 * math.pi)) / 2 - log(s * t)


def _log_survival(t: Values, m: Values, s: Values) -> Values:
    _, above = log_tails((log(t) - m) / s)
    return above


LOGNORMAL = masked_accumulator(_log_density, _log_survival, out_of_range=lambda m, s: s <= 0)


def lnr_log_prob(
    rt: ArrayLike, choice: ArrayLike, m: ArrayLike, s: ArrayLike, ndt: ArrayLike
) -> Values:
    """Log density of a choice and its response time, in the lognormal race.

    `m` and `s` are the mean and SD of each accumulator's log finishing time, shape `(..., n)`. The
    other arguments are those of `rdm_log_prob`.
    """
    t, race = line_up(rt, ndt, (m, s), jnp.shape(choice))
    return LOGNORMAL.log_prob(t, jnp.asarray(choice), race)


def lnr_log_survival(rt: ArrayLike, m: ArrayLike, s: ArrayLike, ndt: ArrayLike) -> Values:
    """Log probability of no response by `rt`."""
    return LOGNORMAL.log_none_finished(*line_up(rt, ndt, (m, s)))


def lnr_sample(
    key: PRNGKeyArray, m: ArrayLike, s: ArrayLike, ndt: ArrayLike
) -> tuple[Int[Array, "*batch"], Values]:
    """Draw `(choice, rt)` from `lnr_log_prob`."""
    minus_ndt, (m, s) = line_up(0.0, ndt, (m, s))
    log_times = m + s * jax.random.normal(key, m.shape, m.dtype)
    return log_times.argmin(0), jnp.exp(log_times.min(0)) - minus_ndt


def _starts(times: TimeSummary) -> dict[str, Any]:
    s = np.minimum(times.spread / times.decision, 1.5)
    # The first of two finishes about half an SD before either is expected to.
    return {"m": np.log(times.decision) + s / 2, "s": s}


def _plausible(usual_time: Array, m: Array, s: Array, **_: Array) -> dict[str, Array]:
    return {"m": (m - jnp.log(usual_time)) / 3, "s": s / 1.5}


class LNR(Model):
    """The lognormal race of Heathcote and Love (2012). A lower `m` is a faster accumulator."""

    likelihood = Likelihood(
        lnr_log_prob,
        response="choice_and_time",
        parameters={
            "m": Parameter("mean log finishing time", "identity", per_option=True, absent=1e3),
            "s": Parameter("SD of the log finishing time", sd=0.25, per_option=True),
            "ndt": NDT,
        },
        sample=lnr_sample,
        log_survival=lnr_log_survival,
        starts=_starts,
        plausible=_plausible,
        name="Lognormal race",
        equation="rt = ndt + the least of the accumulators' times; log(time) ~ N(m, s²)",
        description=(
            "the lognormal race (Heathcote & Love, 2012), with an accumulator for each of {}. The "
            "logarithm of each one's finishing time in seconds is normal with mean m and SD s"
        ),
        references={
            "Heathcote & Love, 2012": (
                "Heathcote, A., & Love, J. (2012). Linear deterministic accumulator models of "
                "simple choice. Frontiers in Psychology, 3, 292."
            )
        },
    )
