"""What every model shares, and the checks that it makes of its formulas, columns and numbers."""

import inspect
import math
import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import equinox as eqx
import numpy as np

from jaxbeh.data.headers import fold_name
from jaxbeh.design import priors, structure
from jaxbeh.design.formula import Formula, parse
from jaxbeh.errors import ModelError, listing, mapping, suggest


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
    def variables(self) -> tuple[str, ...]:
        """What the formulas read, apart from what only names a group."""
        return structure.predictors(self.formulas)

    @property
    def predictors(self) -> tuple[str, ...]:
        """The `variables` that are columns."""
        return self.variables

    @property
    def groupings(self) -> tuple[str, ...]:
        """What names people, items and so on."""
        return structure.groupings(self.formulas, self.subject)

    @property
    def people(self) -> tuple[str, ...]:
        """`subject`, or else the groups that are named like people, or that have most terms."""
        return self.subject or structure.people(self.formulas)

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
        default = {"contaminant": priors.STRAYS} if self.contaminant == "estimate" else {}
        return MappingProxyType(default | dict(self._priors))


def on_columns(roles: Iterable[tuple[str, Any]]) -> str:
    return "Columns: " + ", ".join(f"{role}={name!r}" for role, name in roles)


def declared(
    texts: Sequence[str], known: Collection[str], aliases: Mapping[str, str], fixed: Collection[str]
) -> dict[str, Formula]:
    """Each formula under its parameter. See `instead` for the `aliases`."""
    formulas: dict[str, Formula] = {}
    for formula in map(parse, texts):
        name = formula.parameter
        if name not in known:
            raise ModelError(f"{name!r} cannot have a formula. {instead(name, known, aliases)}")
        if name in formulas:
            raise ModelError(f"{name} has two formulas. Join their terms with +.")
        if name in fixed and formula.variables:
            raise ModelError(f"{name} is fixed, so it cannot also follow '{formula}'.")
        formulas[name] = formula
    return formulas


def instead(name: str, known: Collection[str], aliases: Mapping[str, str]) -> str:
    """Advice on a parameter that a model lacks.

    `aliases` take other tools' names to one that is `known`, or else to the advice itself.
    """
    meant = aliases.get(name, name)
    if name in aliases and meant not in known:
        return f"{meant} Available: {listing(known, most=30)}."
    return suggest(meant, known)


def stated_priors(given: Any) -> dict[str, Any]:
    return mapping("priors", given, "{'k': dist.LogNormal(0, 1)}")


def stated_values(given: Any) -> dict[str, float]:
    values = mapping("fixed", given, "{'A': 0}")
    return {name: number(name, value) for name, value in values.items()}


def require_distinct(roles: Sequence[tuple[str, Any]], advice: str = "") -> None:
    """Each role's column has a name, and no column has two roles."""
    seen: dict[str, str] = {}
    for role, name in roles:
        if not isinstance(name, str):
            raise ModelError(f"`{role}` must be a column's name, not {name!r}.")
        other = seen.setdefault(fold_name(name), role)
        if other != role:
            raise ModelError(
                f"The column {name!r} is named as both `{other}` and `{role}`.{advice}"
            )


def number(name: str, value: Any, *, above: float = -math.inf) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not above < float(value) < math.inf
    ):
        limit = "" if above == -math.inf else f" above {above:g}"
        raise ModelError(f"{name} must be a finite number{limit}, not {value!r}.")
    return float(value)


def split_fixed(
    contaminant: Any, fixed: Mapping[str, Any] | None
) -> tuple[float | str, dict[str, float]]:
    """The contaminant's share, wherever it was given, and the other fixed values."""
    held = stated_values(fixed)
    if "contaminant" in held and contaminant not in ("estimate", held["contaminant"]):
        raise ModelError("The contaminant's share is given twice. Use `contaminant` alone.")
    share = held.pop("contaminant", contaminant)
    if share != "estimate":
        share = number("contaminant, unless it is 'estimate',", share)
    return share, held


def label_list(name: str, given: Any, *, least: int, most: int) -> tuple[Any, ...]:
    """One label or several, as plain Python values."""
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    labels = tuple(label.item() if isinstance(label, np.generic) else label for label in listed)
    if not (least <= len(set(map(str, labels))) == len(labels) <= most):
        shown = given if len(labels) <= 20 else f"{len(labels):,}"
        raise ModelError(
            f"`{name}` must list from {least} to {most} different labels, not {shown!r}."
        )
    return labels
