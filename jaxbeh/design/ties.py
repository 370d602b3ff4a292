"""Ties: coefficients, or constant parameters, that always equal others on the link scale."""

from collections.abc import Collection, Mapping
from typing import Any

from jaxbeh.errors import ModelError, mapping

Ties = Mapping[str, str]  # Each key equals its value, which may itself be a key.

_EXAMPLE = "{'k_E[neutral]': 'k_E[accuracy]'}"


def stated_ties(given: Any) -> dict[str, str]:
    """A user's `tied`, checked."""
    ties = mapping("tied", given, _EXAMPLE)
    for name, other in ties.items():
        if not isinstance(other, str):
            raise ModelError(
                f"`tied` takes a name for each name, as in {_EXAMPLE}, but {name!r} has {other!r}. "
                "For a number, use `fixed`."
            )
    for name in ties:
        chain(name, ties)
    return ties


def chain(name: str, ties: Ties) -> list[str]:
    """This name, what it is tied to, what that is tied to, and so on."""
    names = [name]
    while names[-1] in ties:
        names.append(ties[names[-1]])
        if names[-1] in names[:-1]:
            raise ModelError(
                f"The ties go round in a circle: {' = '.join(names)}. Take one out, so that one of "
                "these is estimated."
            )
    return names


def root(name: str, ties: Ties) -> str:
    """What is estimated in its place, or else itself."""
    return chain(name, ties)[-1]


def leaders(ties: Ties, parameters: Collection[str]) -> dict[str, str]:
    """For each whole parameter that is tied to another: the one whose group effects it shares."""
    between_parameters = {
        name: other for name, other in ties.items() if name in parameters and other in parameters
    }
    return {name: root(name, between_parameters) for name in between_parameters}


def each_described(ties: Ties) -> list[str]:
    return [f"{name} = {other}" for name, other in ties.items()]
