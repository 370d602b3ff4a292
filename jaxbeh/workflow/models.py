"""The models that are not yet declared as likelihoods, and where their code is."""

import importlib
from typing import Any, NamedTuple

from jaxbeh.core.model import Model
from jaxbeh.errors import ModelError, require_whole, suggest
from jaxbeh.inference import methods

AnyModel = Any


class Kind(NamedTuple):
    package: str
    methods: tuple[str, ...]
    fit: str

    def module(self, name: str) -> Any:
        return importlib.import_module(f"jaxbeh.{self.package}.{name}")


KINDS = {
    "SDT": Kind("sdt", ("nuts", "mle", "moments"), "SDTFit"),
    #
    #
    "Learning": Kind("learning", ("grid", "em", "mle", "nuts"), "LearningFit"),
    #
    #
}


def kind_of(model: Any, seed: int = 0) -> Kind | None:
    if not isinstance(model, Model) and type(model).__name__ not in KINDS:
        raise ModelError(
            f"The first argument must be a model, such as jb.RDM(), not {type(model)}."
        )
    require_whole("seed", seed, least=0)
    return None if isinstance(model, Model) else KINDS[type(model).__name__]


def choose_method(model: AnyModel, method: str | None) -> str:
    if isinstance(model, Model):
        return methods.choose_method(model, method)
    known = KINDS[type(model).__name__].methods
    usable = getattr(model, "methods", known)
    method = method or usable[0]
    if method not in known:
        raise ModelError(
            f"{type(model).__name__} has no method {method!r}. {suggest(method, known)}"
        )
    if method not in usable:
        raise ModelError(
            f"{method!r} does not suit this model's formulas, group effects or priors. "
            f"Use {' or '.join(map(repr, usable))}."
        )
    return method
