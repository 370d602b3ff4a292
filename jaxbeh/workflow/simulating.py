"""`jb.simulate` and `jb.prior_predictive`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from jaxbeh.arguments import checked
from jaxbeh.core import simulation
from jaxbeh.core.model import Model, require_model
from jaxbeh.core.preparation import one_problem
from jaxbeh.core.request import Request
from jaxbeh.data.reading import Source
from jaxbeh.data.wanted import Options
from jaxbeh.errors import ModelError, mapping, require_whole
from jaxbeh.numerics import precision
from jaxbeh.results.fit import Fit


def simulate(
    model: Model,
    parameters: Mapping[str, Any],
    design: Source | int,
    seed: int = 0,
) -> pd.DataFrame:
    """Draw the responses for each row of a design.

    Parameters
    ----------
    model
        Any model. Its fixed values are used as they are.
    parameters
        For each other parameter, in natural units: one number; a dict from level to value, such
        as `{"speed": 0.5, "accuracy": 1.0}`, with tuples as keys for several predictors; or a
        list, in the order of `cells()`. Or give a parameter's coefficients under their names in
        `summary()`, on the link scale. An estimated `contaminant` is 0 unless it is given,
        and so are a correlation and `x0`; `rho` is 1.
    design
        A DataFrame or file with the stimulus and predictor columns, or just a number of trials.
        Signal detection needs any `subject`, and `n_signal` and `n_noise` in place of a stimulus.
    seed
        The same seed gives the same trials.

    Returns
    -------
    The design with the model's response and time columns. Times are in seconds. Signal detection
    adds `true_d` and `true_c`, learning `true_state`, and a mixture `true_component`.
    """
    require_model(model, seed)
    return simulation.simulate(model, true_values(parameters), design, seed)


def true_values(parameters: Any) -> dict[str, Any]:
    """The `parameters` of a simulation, checked."""
    if isinstance(parameters, Fit):
        raise ModelError(
            "`parameters` must be a dict of values, not a fit. To simulate from a fit, use "
            "fit.predict(repeats=5). For a new design, copy the values from fit.summary()."
        )
    return mapping("parameters", parameters, "{'k': 1.0, 'ndt': 0.3}")


@checked
def prior_predictive(
    model: Model,
    data: Source,
    *,
    repeats: int = 100,
    pool: bool = False,
    where: Mapping[str, Any] | None = None,
    rt_unit: str | None = None,
    seed: int = 0,
    **reading: Any,
) -> pd.DataFrame:
    """Simulate the data's design from a model's priors, with new people in each `repeat`.

    The data's times only set the scale of the default priors, as they do in `jb.fit`.
    `attrs["parameters"]` lists each row of the summary's value in each repeat. `pool` is as in
    `jb.fit`, and `reading` is any other option of `jb.read`.
    """
    require_model(model, seed)
    model.require_priors("jb.prior_predictive")
    require_whole("repeats", repeats, least=1)
    request = Request(data, Options(where, rt_unit, **reading), pool=pool)
    with precision.scope():
        problem = one_problem(model, request)
        return simulation.prior_predictive(problem, repeats, seed)
