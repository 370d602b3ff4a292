"""The base of the models that are not yet declared as likelihoods."""

import inspect
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import equinox as eqx

from jaxbeh.design import priors, variables
from jaxbeh.design.formula import Formula


class Model(eqx.Module):
    """A declaration. It keeps each argument of its `__init__` under the same name."""

    formulas: tuple[Formula, ...]
    subject: tuple[str, ...]
    _priors: tuple[tuple[str, Any], ...]
    _fixed: tuple[tuple[str, float], ...]

    @property
    def fixed(self) -> Mapping[str, float]:
        return MappingProxyType(dict(self._fixed))

    @property
    def priors(self) -> Mapping[str, Any]:
        return MappingProxyType(dict(self._priors))

    @property
    def dynamics(self) -> None:
        return None

    @property
    def variables(self) -> tuple[str, ...]:
        """What the formulas read, apart from what only names a group."""
        return variables.predictors(self.formulas)

    @property
    def predictors(self) -> tuple[str, ...]:
        """The `variables` that are columns."""
        return self.variables

    @property
    def groupings(self) -> tuple[str, ...]:
        """What names people, items and so on."""
        return variables.groupings(self.formulas, self.subject)

    @property
    def people(self) -> tuple[str, ...]:
        """`subject`, or else the groups that are named like people, or that have most terms."""
        return self.subject or variables.people(self.formulas)

    def to_plain(self) -> dict[str, Any]:
        """The arguments that rebuild this model, as JSON can hold them."""
        _, *arguments = inspect.signature(type(self).__init__).parameters
        converted = {
            "formulas": [str(formula) for formula in self.formulas],
            "priors": {name: priors.to_plain(name, prior) for name, prior in self._priors},
            "fixed": dict(self._fixed),
        }
        return {x: converted[x] if x in converted else getattr(self, x) for x in arguments}

    @classmethod
    def from_plain(cls: Any, plain: Mapping[str, Any]) -> Any:
        options = dict(plain)
        if isinstance(plain["priors"], Mapping):
            options["priors"] = {name: priors.from_plain(p) for name, p in plain["priors"].items()}
        return cls(*options.pop("formulas", ()), **options)

    def _printed(self, title: str, *lines: str, after: Sequence[str] = ()) -> str:
        """The `lines`, then what is fixed and the priors."""
        held = [f"Fixed: {name} = {value:g}" for name, value in self.fixed.items()]
        given = [f"Prior: {name} ~ {priors.describe(name, x)}" for name, x in self.priors.items()]
        return "\n  ".join([title, *lines, *held, *given, *after])


class Contaminated(Model):
    """A model with stray trials, whose share is fixed or has a default prior."""

    contaminant: float | str

    @property
    def fixed(self) -> Mapping[str, float]:
        share = {} if isinstance(self.contaminant, str) else {"contaminant": self.contaminant}
        return MappingProxyType(dict(self._fixed) | share)

    @property
    def priors(self) -> Mapping[str, Any]:
        default = {"contaminant": priors.CONTAMINANT} if self.contaminant == "estimate" else {}
        return MappingProxyType(default | dict(self._priors))
