"""The engine of each method. It loads only when used, since NumPyro is slow to import."""

import importlib

from jaxbeh.core.model import Model
from jaxbeh.errors import ModelError, suggest
from jaxbeh.inference.engine import Engine

SHARED = ("mle", "nuts", "laplace")
POSTERIORS = ("nuts", "laplace")  # The methods that draw from one.
_MAXIMA = ("mle", "em", "moments")  # The methods that need no prior.


def choose_method(model: Model, method: str | None) -> str:
    suitable = [x for x in model.methods if not model.tied or model.heeds_ties(x)]
    if not suitable:
        raise ModelError(f"No method can fit this {type(model).__name__} with `tied`.")
    if method is None:
        maxima = [x for x in suitable if x in _MAXIMA]
        method = maxima[0] if model.is_flat and maxima else suitable[0]
    if method in suitable:
        if method not in _MAXIMA:
            model.require_priors(f"The method {method!r}")
        return method
    if method not in SHARED and not model.own_engine(method):
        raise ModelError(
            f"{type(model).__name__} has no method {method!r}. {suggest(method, model.methods)}"
        )
    raise ModelError(
        f"{method!r} does not suit this model's formulas, group effects, priors or ties. "
        f"Use {' or '.join(map(repr, suitable))}."
    )


def engine_of(model: Model, method: str) -> Engine:
    own = model.own_engine(method)
    return own or importlib.import_module(f"jaxbeh.inference.{method}.engine").estimate
