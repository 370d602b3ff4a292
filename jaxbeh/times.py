"""Skewed distributions for the times of a task with one response."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxbeh.core.likelihood import Likelihood
from jaxbeh.core.model import Model
from jaxbeh.design.declaration import one_of
from jaxbeh.design.parameter import Parameter
from jaxbeh.numerics.logarithm import log, log_add_exp
from jaxbeh.numerics.normal import log_tails, tail
from jaxbeh.race.lnr import LOGNORMAL
from jaxbeh.race.parameters import NDT
from jaxbeh.race.rdm_model import rdm_plausible
from jaxbeh.race.wald import wald_log_prob, wald_log_survival


def _exgaussian(rt: Array, mu: Array, sigma: Array, tau: Array) -> Array:
    z = (rt - mu) / sigma
    ratio = sigma / tau
    x = ratio - z
    late = ratio * (ratio / 2 - z) + log_tails(-x)[0]
    # Early, or as tau vanishes, those two terms cancel. The Mills ratio holds what is left.
    early = log(tail(jnp.maximum(x, 0)).M) - (z * z + math.log(2 * math.pi)) / 2
    return jnp.where(x > 0, early, late) - log(tau)


def _exgaussian_survival(rt: Array, mu: Array, sigma: Array, tau: Array) -> Array:
    return log_add_exp(log_tails((mu - rt) / sigma)[0], log(tau) + _exgaussian(rt, mu, sigma, tau))


def _exgaussian_sample(key: PRNGKeyArray, mu: Array, sigma: Array, tau: Array) -> Array:
    first, second = jax.random.split(key)
    normal = mu + sigma * jax.random.normal(first, mu.shape)
    return normal + tau * jax.random.exponential(second, mu.shape)


_MOST = {"mu": 6, "sigma": 2, "tau": 3}  # What is plausible of an ex-Gaussian, in usual times.
_EXGAUSSIAN = Likelihood(
    _exgaussian,
    response="time",
    parameters={
        "mu": Parameter("mean of the normal part (s)", sd=0.25),
        "sigma": Parameter("SD of the normal part (s)"),
        "tau": Parameter("mean of the exponential part (s)"),
    },
    sample=_exgaussian_sample,
    log_survival=_exgaussian_survival,
    starts=lambda t: {"mu": t.decision, "sigma": t.spread * t.variety, "tau": t.spread},
    plausible=lambda usual_time, **x: {name: x[name] / (_MOST[name] * usual_time) for name in x},
    name="Ex-Gaussian times",
    description="an ex-Gaussian distribution: N(mu, sigma²) plus an exponential with mean tau",
)
_LOGNORMAL = Likelihood(
    lambda rt, mu, sigma, ndt: LOGNORMAL.log_density(rt - ndt, mu, sigma),
    response="time",
    parameters={
        "mu": Parameter("mean of log(rt - ndt)", "identity"),
        "sigma": Parameter("SD of log(rt - ndt)", sd=0.25),
        "ndt": NDT,
    },
    sample=lambda key, mu, sigma, ndt: ndt + jnp.exp(mu + sigma * jax.random.normal(key, mu.shape)),
    log_survival=lambda rt, mu, sigma, ndt: LOGNORMAL.log_survival(rt - ndt, mu, sigma),
    starts=lambda t: {"mu": np.log(t.decision), "sigma": (t.spread / t.decision).clip(max=1.5)},
    plausible=lambda usual_time, mu, sigma, ndt: {
        "mu": (mu - jnp.log(usual_time)) / 2,
        "sigma": sigma / 1.5,
    },
    name="Shifted lognormal times",
    description="a decision time whose logarithm in seconds is N(mu, sigma²)",
)
_WALD = Likelihood(
    lambda rt, v, k, ndt: wald_log_prob(rt - ndt, v, 0.0, k),
    response="time",
    parameters={"v": Parameter("drift rate (1/s)"), "k": Parameter("threshold"), "ndt": NDT},
    sample=lambda key, v, k, ndt: ndt + k * k * jax.random.wald(key, 1 / (v * k)),
    log_survival=lambda rt, v, k, ndt: wald_log_survival(rt - ndt, v, 0.0, k),
    starts=lambda t: {"v": t.decision**0.5 / t.spread, "k": t.decision**1.5 / t.spread},
    plausible=lambda usual_time, v, k, ndt: rdm_plausible(usual_time, v, 0 * k, k),
    name="Shifted Wald times",
    description="a Wald decision time: that which a diffusion with drift v takes to reach k",
)
_FAMILIES = {"exgaussian": _EXGAUSSIAN, "lognormal": _LOGNORMAL, "wald": _WALD}


class Times(Model):
    """Times of one response. `family` is `"exgaussian"`, `"lognormal"` or `"wald"`."""

    likelihood = _EXGAUSSIAN

    def __init__(self, *formulas: str, family: str = "exgaussian", **options: Any) -> None:
        self.family = family
        self.likelihood = _FAMILIES[one_of("family", family, _FAMILIES)]
        super().__init__(*formulas, **options)
