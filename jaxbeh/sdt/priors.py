"""The default priors of signal detection, and those of Lages (2024)."""

import math
from typing import Any

import numpyro.distributions as dist
from numpyro.distributions.transforms import PowerTransform

from jaxbeh.design.distributions import Stated, half_t
from jaxbeh.errors import ModelError, suggest


def named(name: str | None) -> dict[str, Stated]:
    """A set of priors, for the population's means and SDs."""
    if name == "lages":
        vague = Stated("Normal(0, variance 1000)", dist.Normal(0.0, math.sqrt(1000)))
        spread = Stated("1 / sqrt(Gamma(0.5, rate 0.5))", _power(dist.Gamma(0.5, 0.5), -0.5))
        variance = dist.TruncatedNormal(1.0, math.sqrt(2), low=0.0)
        ratio = Stated("sqrt(Normal(1, variance 2) above 0)", _power(variance, 0.5))
        return {
            "mu_d": vague,
            "mu_c": vague,
            "sigma_s": ratio,
            "sigma_d": spread,
            "sigma_c": spread,
        }
    if name is not None:
        raise ModelError(f"There are no priors called {name!r}. {suggest(name, ['lages'])}")
    return {
        "mu_d": Stated("Normal(0, 3)", dist.Normal(0.0, 3.0)),
        "mu_c": Stated("Normal(0, 2)", dist.Normal(0.0, 2.0)),
        "sigma_s": Stated("LogNormal(0, 0.35)", dist.LogNormal(0.0, 0.35)),
        "sigma_d": half_t(1.0),
        "sigma_c": half_t(0.5),
    }


def of_widths(count: int) -> Stated:
    """For each of so many ratings between the ends. Their medians sum to 2, or are 1."""
    centre = math.log(2 / max(count, 2))
    return Stated(f"LogNormal({centre:.2g}, 1)", dist.LogNormal(centre, 1.0))


def _power(base: Any, exponent: float) -> Any:
    return dist.TransformedDistribution(base, PowerTransform(exponent))
