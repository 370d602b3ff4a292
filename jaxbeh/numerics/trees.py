"""Indexing and selection of several arrays at once, such as the fields of a NamedTuple."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp


def take(tree: Any, index: Any) -> Any:
    """Index every array of a tree along its first axis."""
    return jax.tree.map(lambda array: array[index], tree)


def put(tree: Any, index: Any, values: Any) -> None:
    """Assign to every array of a tree along its first axis."""
    jax.tree.map(lambda array, value: array.__setitem__(index, value), tree, values)


def where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """One of two trees that are alike, inside compiled code."""
    return jax.tree.map(partial(jnp.where, condition), chosen, otherwise)
