"""Default priors: those that a likelihood states, or else wide ones about the starting values."""

import math
from typing import Any

import numpyro.distributions as dist

from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.parameter import Parameter


def default_prior(parameter: Parameter, link: Link, usual: float, *, of_population: bool) -> Any:
    """In natural units. `link` is the one that the model gives it, and `usual` its start."""
    if parameter.has_stated_prior:
        return parameter.prior
    declared_range = parameter.range
    if link.bounded and link != declared_range:
        return dist.Uniform(link.floor, link.ceiling)
    if link == IDENTITY and declared_range == Link() and parameter.may_be_zero:
        # Such a link is chosen so that 0 can be reached, which a lognormal all but rules out.
        return dist.HalfNormal(float(f"{5 * usual:.2g}"))
    if of_population and usual > 0 and declared_range.floor <= 0:
        # People's starts say little of the population's value, and a round one reads better.
        usual = math.exp(round(math.log(usual), 1))
    about = (of_population and parameter.population_prior) or parameter.prior
    if about:
        return about(usual)
    if declared_range == IDENTITY:
        return dist.Normal(float(f"{usual:.3g}"), 1.0)
    if declared_range == Link(1.0):
        return dist.Beta(3.0, 3.0)
    if declared_range.bounded:
        return dist.Uniform(declared_range.floor, declared_range.ceiling)
    return dist.LogNormal(math.log(abs(usual)), 1.0)
