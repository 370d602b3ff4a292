"""The checks that a model makes of its formulas, columns and numbers."""

import math
import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxbeh.arguments import fold_name
from jaxbeh.design.formula import Formula, parse
from jaxbeh.errors import ModelError, listing, mapping, suggest

FLAT = "flat"
OTHERS = "others"
CORRELATE = {
    "within": "correlated within each parameter",
    "all": "all correlated",
    "none": "uncorrelated",
}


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
    """In which `"flat"` becomes `{"others": "flat"}`."""
    if isinstance(given, str):
        return {OTHERS: one_of("priors", given, [FLAT])}
    return mapping("priors", given, "{'k': dist.LogNormal(0, 1)}")


def split_flat(given: Any) -> tuple[dict[str, Any], bool]:
    """The distributions among a model's `priors`, and whether all else is flat."""
    priors = stated_priors(given)
    is_flat = isinstance(priors.get(OTHERS), str)
    if is_flat:
        one_of(OTHERS, priors.pop(OTHERS), [FLAT])
    return priors, is_flat


def with_flat(priors: Mapping[str, Any]) -> Mapping[str, Any] | str:
    """The `priors` that are these, and otherwise flat."""
    return {**priors, OTHERS: FLAT} if priors else FLAT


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
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not above < float(value) < math.inf:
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
    are_distinct = len(set(map(str, labels))) == len(labels)
    if not are_distinct or not least <= len(labels) <= most:
        shown = given if len(labels) <= 20 else f"{len(labels):,}"
        raise ModelError(
            f"`{name}` must list from {least} to {most} different labels, not {shown!r}."
        )
    return labels


def one_of(name: str, value: Any, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise ModelError(f"`{name}` cannot be {value!r}. {suggest(value, known)}")
    return value


def probability(name: str, value: Any) -> float:
    if not 0 < number(name, value) < 1:
        raise ModelError(f"`{name}` must be a probability between 0 and 1, not {value!r}.")
    return float(value)
