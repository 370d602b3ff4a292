"""What tells one program from another: all of a call but the numbers in its arrays."""

import inspect
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from jax.stages import Wrapped

from jaxbeh.numerics import devices, precision
from jaxbeh.programs.distributions import is_distribution, packed, unpacked

Tree: TypeAlias = jax.tree_util.PyTreeDef  # pyright: ignore[reportInvalidTypeForm]

_ARRAYS = (np.ndarray, np.generic, jax.Array)
_NUMBERS = (bool, int, float, complex)
_SETTINGS = tuple(
    name for name in sorted(jax.config.values) if not {"cache", "log"} & set(name.split("_"))
)


class Traced(NamedTuple):
    """An array's place among a call's leaves. A Python number has no shape."""

    shape: tuple[int, ...] | None
    dtype: Hashable
    is_weak: bool


class Signature(NamedTuple):
    """A function, its arguments without their numbers, and the settings that tracing can read."""

    function: Callable[..., Any]
    static: tuple[tuple[str, Hashable], ...]
    tree: Tree  # Down to any distributions,
    branches: Tree  # and from there on.
    leaves: tuple[Hashable, ...]  # Each is `Traced`, or else is static.
    settings: tuple[Hashable, ...]
    one_core: bool = False  # See `jit`.

    def compiler_options(self) -> dict[str, Any]:
        if jax.default_backend() != "cpu":
            return {}
        # Where a processor has the wider vectors, a race's gradient takes two thirds of the time.
        options: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
        if self.one_core:
            options["xla_disable_hlo_passes"] = "cpu-parallel-task-assigner"
        return options

    def jitted(self, suffix: str = "") -> Wrapped:
        """A new function of the arrays alone. JAX forgets what it made for it once it is gone."""

        def of_arrays(*arrays: Any) -> Any:
            remaining = iter(arrays)
            leaves = [next(remaining) if isinstance(x, Traced) else x for x in self.leaves]
            branches = map(unpacked, self.branches.unflatten(leaves))
            arguments = OrderedDict(self.tree.unflatten(branches), **dict(self.static))
            call = inspect.BoundArguments(inspect.signature(self.function), arguments)
            return self.function(*call.args, **call.kwargs)

        of_arrays.__name__ = self.function.__name__ + suffix
        # With `keep_unused`, one of JAX's caches would hold the program for good.
        return jax.jit(of_arrays)


def split(
    function: Callable[..., Any], call: inspect.BoundArguments, static_names: Sequence[str]
) -> tuple[Signature, list[Any]]:
    """A call's signature, and its arrays."""
    static = tuple((name, x) for name, x in call.arguments.items() if name in static_names)
    others = {name: x for name, x in call.arguments.items() if name not in static_names}
    tips, tree = jax.tree.flatten(others, is_leaf=is_distribution)
    leaves, branches = jax.tree.flatten([packed(tip) for tip in tips])
    places = tuple(map(_place, leaves))
    arrays = [x for x, place in zip(leaves, places, strict=True) if isinstance(place, Traced)]
    return Signature(function, static, tree, branches, places, _settings()), arrays


def _place(leaf: Any) -> Hashable:
    if isinstance(leaf, _ARRAYS):
        return Traced(leaf.shape, leaf.dtype, getattr(leaf, "weak_type", False))
    if isinstance(leaf, _NUMBERS):
        return Traced(None, type(leaf).__name__, True)
    return leaf


def _settings() -> tuple[Hashable, ...]:
    """As this thread has them."""
    values = jax.config.values
    return (precision.current(), devices.in_step(), *(values[name] for name in _SETTINGS))
