"""`jit`, for the functions that Python calls, and the programs that a process holds for them.

`jax.jit` holds thousands of programs for each function. Each takes hundreds of memory maps, and
Linux kills a process that has 65,530.
"""

import functools
import inspect
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
from jax._src.util import register_cache
from jax.core import Tracer

from jaxbeh.programs import executables
from jaxbeh.programs.description import not_ours
from jaxbeh.programs.signature import Signature, split
from jaxbeh.programs.variables import snapshot

MOST_HELD = 48

_Result = TypeVar("_Result")


class _Program:
    """A signature's code. One thread makes it when first needed, and again once it is stale."""

    def __init__(self, signature: Signature) -> None:
        self._signature = signature
        self._users_code = not_ours(tuple(signature))
        self._variables = snapshot(self._users_code)
        self._lock = threading.Lock()
        self._executable: Callable[..., Any] | None = None
        self._jitted: Callable[..., Any] | None = None

    def __call__(self, arrays: Sequence[Any]) -> Any:
        with self._lock:
            code = self._code_for(arrays)
        return code(*arrays)

    def _code_for(self, arrays: Sequence[Any]) -> Callable[..., Any]:
        variables = snapshot(self._users_code)
        if variables != self._variables:
            self._variables = variables
            self._executable = None
            self._jitted = None
        if _needs_jax_dispatch(arrays):
            self._jitted = self._jitted or self._signature.jitted()
            return self._jitted
        if self._executable is None:
            self._executable = executables.load_or_compile(self._signature, arrays)
            self._variables = snapshot(self._users_code)  # Being traced may have changed some.
        return self._executable


class _Held:
    """The programs that were used last."""

    def __init__(self) -> None:
        self._programs: OrderedDict[Signature, _Program] = OrderedDict()
        self._lock = threading.Lock()

    def program(self, signature: Signature) -> _Program:
        with self._lock:
            program = self._programs.pop(signature, None) or _Program(signature)
            self._programs[signature] = program
            if len(self._programs) > MOST_HELD:
                self._programs.popitem(last=False)
        return program

    def cache_clear(self) -> None:
        with self._lock:
            self._programs.clear()


_held = _Held()
register_cache(_held, "jaxbeh's programs")  # So that `jax.clear_caches` clears it too.


def jit(
    function: Callable[..., _Result], static_argnames: Sequence[str] = (), *, one_core: bool = False
) -> Callable[..., _Result]:
    """As `jax.jit`. An argument or leaf that is neither an array nor a number is always static.

    `one_core` suits a loop of small steps. Sharing each step between cores can double its cost.
    """
    parameters = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> _Result:
        signature, arrays = split(function, parameters.bind(*args, **kwargs), static_argnames)
        return _held.program(signature._replace(one_core=one_core))(arrays)

    return call


def with_first(function: Callable[..., _Result], first: Any) -> Callable[..., _Result]:
    """A compiled `function` with its first argument given, for many small calls on one core.

    Finding a call's program can take longer than running it, so that is done once. The other
    arguments are separate arrays, and they keep their shapes and types from call to call.
    """
    found: tuple[_Program, list[Any], list[int]] | None = None

    def call(*others: Any) -> _Result:
        nonlocal found
        if found is None:
            arguments = inspect.signature(function).bind(first, *others)
            signature, arrays = split(function, arguments, ())
            identities = [id(array) for array in arrays]
            program = _held.program(signature._replace(one_core=True))
            found = program, arrays, [identities.index(id(x)) for x in others]
        program, first_arrays, places = found
        arrays = list(first_arrays)
        for place, array in zip(places, others, strict=True):
            arrays[place] = array
        return program(arrays)

    return call


def _needs_jax_dispatch(arrays: Sequence[Any]) -> bool:
    """An executable cannot be transformed, debugged, or moved to another device."""
    settings = ("jax_disable_jit", "jax_debug_nans", "jax_debug_infs", "jax_default_device")
    return (
        jax.device_count() > 1
        or any(getattr(jax.config, name) for name in settings)
        or any(isinstance(array, Tracer) for array in arrays)
    )
