"""The variables that a user's functions read, so that a change to one is noticed.

Tracing copies their values into the program. A function whose global has since changed, as in a
loop or a notebook, would otherwise go on with the old value.
"""

import contextlib
import functools
import sys
import zlib
from collections.abc import Iterator
from types import (
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

_PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic)


def snapshot(values: list[Any]) -> list[tuple[Any, ...]]:
    """Two are equal if nothing that these values lead to has been reassigned or changed."""
    states = []
    seen: dict[int, Any] = {}
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        if isinstance(value, _PLAIN):
            states.append((repr(value),))
        elif isinstance(value, np.ndarray):
            states.append((value.shape, str(value.dtype), zlib.crc32(value.tobytes())))
        else:
            # The value keeps its id from being reused, and is compared only if the ids are equal.
            states.append((id(value), value))
            if id(value) not in seen:
                seen[id(value)] = value
                waiting += _contents(value)
    return states


def _contents(value: Any) -> list[Any]:
    if isinstance(value, tuple | list | set | frozenset):
        return list(value)
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, FunctionType):
        return list(_read_by(value))
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, type):
        return [*value.__bases__, *vars(value).values()] if _is_users(value.__module__) else []
    attributes = getattr(value, "__dict__", {})
    if isinstance(value, SimpleNamespace) or _is_users(type(value).__module__):
        slots = (x for kind in type(value).__mro__ for x in vars(kind).values() if _is_slot(x))
        in_slots = [getattr(value, slot.__name__, None) for slot in slots]
        return [type(value), *attributes.values(), *in_slots]
    return [attributes.get("__wrapped__")]


def _read_by(function: FunctionType) -> Iterator[Any]:
    """A library's function may be a wrapper of the user's."""
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # It has no value yet.
            yield cell.cell_contents
    if not _is_users(function.__globals__.get("__name__", "")):
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    names = _names(function.__code__)
    waiting = [*map(function.__globals__.get, names), *map(_users_module, names)]
    modules = set()
    while waiting:
        value = waiting.pop()
        yield value
        if isinstance(value, ModuleType) and _is_users(value.__name__) and value not in modules:
            modules.add(value)
            waiting += map(vars(value).get, names)


def _users_module(name: str) -> ModuleType | None:
    """A function may import one by this name."""
    return sys.modules.get(name) if name in sys.modules and _is_users(name) else None


def _is_slot(attribute: Any) -> bool:
    return isinstance(attribute, MemberDescriptorType)


def _names(code: CodeType) -> list[str]:
    """Of its globals and attributes, and those of the functions within it."""
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for names in inner for name in names)]


def _is_users(module: str) -> bool:
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    is_installed = "site-packages" in file or "dist-packages" in file
    is_library = is_installed or package in sys.stdlib_module_names or package == "jaxbeh"
    return package == "__main__" or not is_library
