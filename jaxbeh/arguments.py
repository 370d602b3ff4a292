"""The kind of thing that each public argument takes. A name means the same wherever it appears."""

import functools
import inspect
import numbers
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, ParamSpec, TypeVar

from jaxbeh.errors import ModelError, described

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _Rule(NamedTuple):
    accepts: Callable[[Any], bool]
    wanted: str


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_names(value: Any) -> bool:
    return isinstance(value, Iterable) and _is_no_array(value) and all(map(_is_text, value))


def _is_no_array(value: Any) -> bool:
    return getattr(value, "ndim", 0) == 0


def _is_effect(value: Any) -> bool:
    return _is_text(value) or (_is_names(value) and len(value) >= 2)


_COLUMN = _Rule(_is_text, "a column's name")
_COLUMNS = _Rule(_is_names, "a column's name, or a list of names")
_WORD = _Rule(_is_text, "one word, in quotes")
_PATH = _Rule(lambda x: isinstance(x, str | os.PathLike), "a path")
_ONE = _Rule(_is_no_array, "one value")
_YES_OR_NO = _Rule(lambda x: _is_no_array(x) and x in (True, False), "True or False")
_RULES = {
    **dict.fromkeys(("rt", "choice", "stimulus", "correct"), _COLUMN),
    **dict.fromkeys(("by", "subject", "trial", "run", "within", "learner", "rt_bounds"), _COLUMNS),
    **dict.fromkeys(("outcomes", "inputs", "between"), _COLUMNS),
    **dict.fromkeys(("method", "precision", "rt_unit", "kind", "quantity"), _WORD),
    **dict.fromkeys(("correlate", "variance", "family", "encoding"), _WORD),
    **dict.fromkeys(("path", "checkpoint"), _PATH),
    **dict.fromkeys(("contaminant", "chains", "warmup", "draws", "average", "accumulator"), _ONE),
    "effect": _Rule(_is_effect, "a row of the summary, or a pair such as ('k', 'emphasis')"),
    **dict.fromkeys(("pool", "compress"), _YES_OR_NO),
    "null": _Rule(lambda x: isinstance(x, numbers.Real), "a number"),
    "offered": _Rule(_is_no_array, "a list of columns' names, a dict of them or a pattern"),
    "where": _Rule(_is_no_array, "a dict such as {'block': 2} (for a mask, pass data[mask])"),
}


def checked(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Refuse an argument of the wrong kind, before a library fails on it in its own words."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        given = signature.bind(*args, **kwargs)
        for name, value in given.arguments.items():
            is_optional = signature.parameters[name].default is not inspect.Parameter.empty
            if name not in _RULES or (value is None and is_optional):
                continue
            if isinstance(value, Iterator):  # Checking would use it up.
                value = list(value)
                given.arguments[name] = value
            if not _RULES[name].accepts(value):
                raise ModelError(f"`{name}` must be {_RULES[name].wanted}, not {described(value)}.")
        return function(*given.args, **given.kwargs)

    return call


def names(columns: str | Iterable[str] | None) -> tuple[str, ...]:
    """One column name, several or none, as a tuple without repeats."""
    return (columns,) if isinstance(columns, str) else tuple(dict.fromkeys(columns or ()))


def fold_name(name: Any) -> str:
    """A column's name without its case, padding, choice of word separator or comment mark."""
    words = str(name).casefold().removeprefix("# ").replace("_", " ").replace("-", " ").split()
    return "_".join(words)


def words_of(name: Any) -> str:
    """A name's words in lower case, with spaces between them: `isError2` has `is error`."""
    return re.sub(r"[\W_\d]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))).casefold()
