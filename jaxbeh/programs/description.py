"""Static arguments as text that is equal in two processes only if they would trace alike.

Only what is known to be safe is described. Functions and classes are given by name, so the text
means something only beside the package's source and the libraries' versions.
"""

import dataclasses
import enum
import functools
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import jax
import numpy as np
from jax.tree_util import PyTreeDef

from jaxbeh.programs.distributions import is_distribution

_THIS_PACKAGE = __name__.rpartition(".")[0]  # It only passes programs on.
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice)
_LIBRARIES = ("builtins", "collections", "jax", "jaxlib", "numpy", "numpyro", "equinox")
_WRAPPERS = (type(jax.jit(abs)), jax.custom_jvp, jax.custom_vjp)


class NotOursError(Exception):
    """The value holds a user's code, or something else that a name does not pin down."""


def describe(value: Any) -> str:
    """The value, and the constants of each of jaxbeh's modules that its code can reach."""
    modules: set[str] = set()
    text = _text(value, modules)
    constants: dict[str, list[str]] = {}
    while unread := {x for x in modules - set(constants) if not x.startswith(_THIS_PACKAGE)}:
        for name in unread:
            constants[name] = list(_constants(vars(sys.modules[name]), name, modules))
    return repr((text, sorted(constants.items())))


def not_ours(value: Any) -> list[Any]:
    """The parts of the value that cannot be described, such as a user's functions."""
    foreign = []
    seen: dict[int, Any] = {}
    waiting = [value]
    while waiting:
        part = waiting.pop()
        if isinstance(part, (*_PLAIN, type, np.dtype)) or id(part) in seen:
            continue
        seen[id(part)] = part
        try:
            waiting += _parts(part, set())
        except NotOursError:
            foreign.append(part)
    return foreign


def _text(value: Any, modules: set[str]) -> str:
    """Adds to `modules` those of ours that it meets."""
    kind = type(value)
    if kind in _PLAIN:
        return repr(value)
    if isinstance(value, np.dtype) or _is_key_type(value):
        return str(value)
    if isinstance(value, type):
        return _class_name(value, modules)
    parts = ", ".join(_text(part, modules) for part in _parts(value, modules))
    return f"{'tree' if kind is PyTreeDef else _kind_name(value, modules)}({parts})"


def _is_key_type(value: Any) -> bool:
    return type(value).__name__ == "KeyTy" and _package(type(value).__module__) == "jax"


def _kind_name(value: Any, modules: set[str]) -> str:
    if type(value) in (FunctionType, CodeType, MappingProxyType, functools.partial, *_WRAPPERS):
        return type(value).__name__
    return _class_name(type(value), modules)


def _parts(value: Any, modules: set[str]) -> list[Any]:
    kind = type(value)
    if kind is PyTreeDef:
        node = value.node_data()
        if node and is_distribution(node[0]):  # Its leaves have another order in each process.
            raise NotOursError(node[0])
        return [node, *value.children()]
    if kind is FunctionType:
        return _function_parts(value, modules)
    if kind is CodeType:  # Its place in its file tells apart two lambdas on one line.
        return [value.co_qualname, value.co_firstlineno, value.co_linetable, value.co_code]
    if kind is functools.partial:
        return [value.func, value.args, value.keywords]
    if kind is _WRAPPERS[0]:
        return [value.__wrapped__]
    if isinstance(value, enum.Enum):
        return [value.name]
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, dict | MappingProxyType):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(_text(item, modules) for item in value)
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        return [value.tobytes()]
    if dataclasses.is_dataclass(value) and _package(kind.__module__) in ("jaxbeh", *_LIBRARIES):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    if _package(kind.__module__) == "equinox" and kind.__name__ == "_Missing":
        return []
    raise NotOursError(kind)


def _function_parts(function: FunctionType, modules: set[str]) -> list[Any]:
    module = _home_of(function)
    if _package(module) != "jaxbeh":
        raise NotOursError(function)
    modules.add(module)
    closed_over = [cell.cell_contents for cell in function.__closure__ or ()]
    return [module, function.__code__, function.__defaults__, function.__kwdefaults__, closed_over]


def _class_name(kind: type, modules: set[str]) -> str:
    package = _package(kind.__module__)
    is_named = getattr(sys.modules.get(kind.__module__), kind.__qualname__, None) is kind
    if kind not in _PLAIN and not (is_named and package in ("jaxbeh", *_LIBRARIES)):
        raise NotOursError(kind)
    if package == "jaxbeh":
        modules.add(kind.__module__)
    return f"{kind.__module__}.{kind.__qualname__}"


def _constants(namespace: Any, module: str, modules: set[str]) -> Iterator[str]:
    """The numbers and functions of a module or class, since a script may have replaced one."""
    for name, value in list(namespace.items()):
        if name.startswith("__") and name != "__call__":
            continue
        while isinstance(value, (*_WRAPPERS, functools.partial, staticmethod, classmethod)):
            value = getattr(value, "func" if type(value) is functools.partial else "__wrapped__")
        if _is_constant(value):
            yield f"{name}={value!r}"
        elif isinstance(value, ModuleType) and _package(value.__name__) == "jaxbeh":
            modules.add(value.__name__)
        elif isinstance(value, FunctionType):
            yield f"{name}={_function_name(value, modules)}"
        elif isinstance(value, type) and _package(value.__module__) == "jaxbeh":
            modules.add(value.__module__)
            if value.__module__ == module and namespace is vars(sys.modules[module]):
                yield from _constants(vars(value), module, modules)


def _function_name(function: FunctionType, modules: set[str]) -> str:
    while _package(_home_of(function)) != "jaxbeh" or hasattr(function, "__wrapped__"):
        if not _is_installed(_home_of(function)):
            raise NotOursError(function)
        wrapped = getattr(function, "__wrapped__", None)
        if not isinstance(wrapped, FunctionType):
            return function.__code__.co_qualname
        function = wrapped
    modules.add(_home_of(function))
    return function.__code__.co_qualname


def _is_installed(module: str) -> bool:
    """Whether it is one that jaxbeh itself takes functions from."""
    others = ("jaxbeh", "scipy", "pandas", "lazy_loader", "formulae")
    is_standard = _package(module) in sys.stdlib_module_names or module.startswith("namedtuple_")
    return is_standard or _package(module) in (*_LIBRARIES, *others)


def _is_constant(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_constant, value))
    return type(value) in _PLAIN or isinstance(value, np.number)


def _home_of(function: FunctionType) -> str:
    """Not its `__module__`, which `functools.wraps` copies to a user's wrapper."""
    return function.__globals__.get("__name__", "")


def _package(module: str) -> str:
    return module.partition(".")[0]
