"""A mixture of normal or lognormal times, as a `Likelihood`."""

from collections.abc import Mapping
from functools import cache, partial

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxbeh.core.likelihood import Likelihood
from jaxbeh.design.parameter import Parameter
from jaxbeh.mixture import likelihood
from jaxbeh.mixture.likelihood import apportion, log_term
from jaxbeh.mixture.parameters import kind_of, parameter_names, split_name
from jaxbeh.numerics.logarithm import log
from jaxbeh.numerics.normal import log_tails

FAMILIES = ("normal", "lognormal")
_PARAMETERS = {
    "weight": Parameter("share of trials", "logit", sd=1.0, may_be_zero=True),
    "mean": Parameter("mean of a component", "identity"),
    "sd": Parameter("SD of a component", sd=0.3, personal=False),
}
_ALIASES = {"lambda": "weight[1]", "p": "weight[1]", "mu": "mean[1]", "sigma": "sd[1]"}


@cache  # Compiled programs are kept for each likelihood, so like models must share one.
def mixture_likelihood(components: int, family: str) -> Likelihood:
    """Its functions also take any `least sd[k]`, below which that SD does not go."""
    is_logged = family == "lognormal"
    return Likelihood(
        partial(_log_prob, components, is_logged),
        response="time",
        parameters={name: _PARAMETERS[kind_of(name)] for name in parameter_names(components)},
        sample=partial(_sample, components, is_logged),
        log_survival=partial(_log_survival, components, is_logged),
        starts=lambda _: {},  # `MixtureProblem` starts from EM's peaks.
        name=f"Mixture of {components} {family} components, fastest first",
        aliases=_ALIASES,
    )


def each_component(
    components: int, parameters: Mapping[str, Array]
) -> list[tuple[Array, Array, Array]]:
    """Each component's weight, mean and SD."""
    each = []
    left = jnp.ones_like(parameters["mean[1]"])
    for k in range(1, components + 1):
        split = parameters.get(split_name(k), 1.0)  # The last takes all that is left.
        sd = jnp.maximum(parameters[f"sd[{k}]"], parameters.get(f"least sd[{k}]", 0.0))
        each.append((left * split, parameters[f"mean[{k}]"], sd))
        left = left * (1 - split)
    return each


def _log_prob(components: int, is_logged: bool, rt: Array, **parameters: Array) -> Array:
    x = log(rt) if is_logged else rt
    log_prob = apportion(*(log_term(x, *one) for one in each_component(components, parameters)))[0]
    return log_prob - x if is_logged else log_prob


def _log_survival(components: int, is_logged: bool, rt: Array, **parameters: Array) -> Array:
    x = log(rt) if is_logged else rt
    each = each_component(components, parameters)
    return apportion(*(log(weight) + log_tails((mean - x) / sd)[0] for weight, mean, sd in each))[0]


def _sample(components: int, is_logged: bool, key: PRNGKeyArray, **parameters: Array) -> Array:
    by_kind = zip(*each_component(components, parameters), strict=True)
    weights, means, sds = (jnp.stack(values, axis=-1) for values in by_kind)
    x = likelihood.sample(key, weights, means, sds)
    return jnp.exp(x) if is_logged else x
