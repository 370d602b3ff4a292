"""Default priors: those that a likelihood states, or else wide ones about the starting values."""

import math
from typing import Any

import numpy as np
import numpyro.distributions as dist

from jaxbeh.core.likelihood import Likelihood, TimeSummary
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.parameter import Parameter

# The task that reference priors suit, in seconds.
REFERENCE_MEDIAN = 0.6
_REFERENCE_NDT = 0.2
_REFERENCE_SPREAD = 0.2
_REFERENCE_VARIETY = 0.25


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


def reference_values(likelihood: Likelihood) -> dict[str, float]:
    """Its `starts` for the times of a usual task, whatever the data. They are round, to print."""
    assert likelihood.starts is not None
    values = {"ndt": _REFERENCE_NDT} if "ndt" in likelihood.declared else {}
    decision = REFERENCE_MEDIAN - values.get("ndt", 0)
    times = TimeSummary(*np.reshape([decision, _REFERENCE_SPREAD, _REFERENCE_VARIETY], (3, 1, 1)))
    values |= {name: float(np.ravel(x)[0]) for name, x in likelihood.starts(times).items()}
    return {
        name: math.exp(round(math.log(values[name]), 1))
        if parameter.range == Link()
        else float(f"{values[name]:.2g}")
        for name, parameter in likelihood.declared.items()
    }
