"""The names of a mixture's parameters, and the splits that stand for its weights."""

import numbers
from collections.abc import Mapping
from typing import Any

from jaxbeh.errors import ModelError


def split_name(k: int) -> str:
    """Component k's share of the trials that no faster component takes."""
    return f"split[{k}]" if k > 1 else "weight[1]"


def parameter_names(components: int) -> list[str]:
    """The splits, the means and the SDs."""
    counted = range(1, components + 1)
    splits = [split_name(k) for k in counted[:-1]]
    return [*splits, *(f"{name}[{k}]" for name in ("mean", "sd") for k in counted)]


def kind_of(name: str) -> str:
    """`weight`, `mean`, `sd` and so on, without the component's number."""
    return name.split("[")[0].replace("split", "weight")


def as_splits(values: Mapping[str, Any], components: int) -> dict[str, Any]:
    """`values`, with splits in place of any weight after the first.

    The weights must be those of the fastest components, or all but one.
    """
    names = [f"weight[{k}]" for k in range(1, components + 1)]
    if not any(name in values for name in names[1:] or names):
        return dict(values)
    weights: list[Any] = [values.get(name) for name in names]
    known = [x for x in weights if x is not None]
    if not all(isinstance(x, numbers.Real) for x in known):
        raise ModelError("Give a number for each weight but the last, or only `weight` and splits.")
    if len(known) == components - 1:
        weights = [round(1 - sum(known), 12) if x is None else x for x in weights]
    are_all_given = None not in weights
    if min(known) < 0 or sum(known) > 1 + 1e-6 or (are_all_given and abs(sum(weights) - 1) > 1e-6):
        raise ModelError(f"The weights must be at least 0 and sum to 1, but include {known}.")
    if not are_all_given and None in weights[: len(known)]:
        raise ModelError(
            "A weight can be given only with those of the faster components, or with all but "
            f"one. Give {names[weights.index(None)]} too."
        )
    splits = {name: value for name, value in values.items() if name not in names}
    left = 1.0
    for k, weight in enumerate(weights[:-1], 1):
        if weight is None:
            break
        if k > 1 and split_name(k) in values:
            raise ModelError(f"Give either the weights or {split_name(k)}, not both.")
        splits[split_name(k)] = weight / left if left > 0 else 0.0
        left -= weight
    return splits
