"""NumPyro's distributions as trees whose leaves have one order in every process.

NumPyro orders a distribution's fields by a set. Another process's program could therefore take
a location for a scale.
"""

from typing import Any

import equinox as eqx
import jax


class _InOrder(eqx.Module):
    """A distribution's fields by name."""

    kind: Any = eqx.field(static=True)
    auxiliary: tuple[tuple[str, Any], ...] = eqx.field(static=True)
    fields: dict[str, Any]


def is_distribution(value: Any) -> bool:
    """Of an object or a class, without loading NumPyro."""
    return hasattr(value, "gather_pytree_data_fields")


def packed(value: Any) -> Any:
    """Anything but one of NumPyro's distributions, or of ours, is left as it is."""
    kind = type(value)
    if not (is_distribution(kind) and kind.__module__.startswith(("numpyro.", "jaxbeh."))):
        return value
    fields, auxiliary = value.tree_flatten()
    fields = jax.tree.map(packed, fields, is_leaf=is_distribution)
    return _InOrder(
        kind,
        tuple(sorted(zip(kind.gather_pytree_aux_fields(), auxiliary, strict=True))),
        dict(zip(kind.gather_pytree_data_fields(), fields, strict=True)),
    )


def unpacked(value: Any) -> Any:
    if not _is_packed(value):
        return value
    fields = jax.tree.map(unpacked, value.fields, is_leaf=_is_packed)
    auxiliary = dict(value.auxiliary)
    return value.kind.tree_unflatten(
        tuple(auxiliary[name] for name in value.kind.gather_pytree_aux_fields()),
        tuple(fields[name] for name in value.kind.gather_pytree_data_fields()),
    )


def _is_packed(value: Any) -> bool:
    return isinstance(value, _InOrder)
