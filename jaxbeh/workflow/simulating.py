"""`jb.simulate` and `jb.prior_predictive`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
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
    model: Model | Fit,
    parameters: Mapping[str, Any] | Fit | Source | int | None = None,
    design: Source | int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Draw the responses for each row of a design.

    `jb.simulate(fit, design)` draws a new experiment from a fit, with new people and items. Each
    seed has another draw of the parameters, as far as the fit leaves them uncertain.

    Parameters
    ----------
    model
        Any model. Its fixed values are used as they are.
    parameters
        For each other parameter, in natural units: one number; a dict from level to value, such
        as `{"speed": 0.5, "accuracy": 1.0}`, with tuples as keys for several predictors; or a
        list, in the order of `cells()`. Or give a parameter's coefficients under their names in
        `summary()`, on the link scale. An estimated `contaminant` is 0 unless it is given,
        and so are a correlation and `x0`; `rho` is 1. Or give a fit of this model.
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
    if isinstance(model, Fit):
        if parameters is not None and design is not None:
            raise ModelError("A fit has its own parameters, so write jb.simulate(fit, design).")
        given: Any = parameters if design is None else design
        return simulate(model.model, model, given, seed)
    require_model(model, seed)
    if design is None:
        raise ModelError("Give a `design`: a table of conditions, or a number of trials.")
    if not isinstance(parameters, Fit):
        return simulation.simulate(model, true_values(parameters), design, seed)
    if parameters.model != model:
        raise ModelError("That is a fit of another model. Write jb.simulate(fit, design).")
    return parameters._predict_new(design, 1, np.random.default_rng(seed), is_anew=True)


def true_values(parameters: Any) -> dict[str, Any]:
    """The `parameters` of a simulation, checked."""
    if isinstance(parameters, Fit):
        raise ModelError(
            "`parameters` must be a dict of values, not a fit. Copy the values from "
            "fit.summary(), or draw experiments with jb.simulate(fit, design)."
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
