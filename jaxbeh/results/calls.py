"""The call that made a fit, kept as plain values and written out as Python or a command."""

import math
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from jaxbeh import shell
from jaxbeh.data.reading import paths
from jaxbeh.system.home import without_home

_WIDTH = 88
_ARGUMENT = re.compile(r"(?P<flag>--[\w-]+=|)(?P<value>.+)", re.DOTALL)
_SHELLS: Mapping[shell.Shell, str] = {
    "sh": "a macOS or Linux terminal",
    "PowerShell": "PowerShell",
    "cmd": "Windows' Command Prompt",
}


def record(data: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """`options` are those of `jb.fit` that a `Fit` does not hold itself."""
    given = {name: _plain(value) for name, value in options.items() if value not in (None, {})}
    return {"data": [without_home(str(path)) for path in paths(data)], "options": given}


def as_command(arguments: Sequence[str]) -> str:
    """A line for sh. jaxbeh expands the `~` in it, so that it may be quoted."""
    hidden = [_ARGUMENT.sub(_hide_home, argument) for argument in arguments]
    return shell.join(["jaxbeh", *hidden], "sh")


def _hide_home(argument: re.Match[str]) -> str:
    return argument["flag"] + without_home(argument["value"])


def in_each_shell(command: str) -> dict[str, list[str]]:
    """Each way to spell a line from `as_command`, and where it works."""
    places: dict[str, list[str]] = {}
    for name, place in _SHELLS.items():
        places.setdefault(shell.join(shlex.split(command), name), []).append(place)
    return places


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_plain(key): _plain(x) for key, x in value.items()}
    if pd.api.types.is_list_like(value):
        return [_plain(x) for x in value]
    value = value.item() if hasattr(value, "item") else value
    return value if isinstance(value, str | int | float | None) else str(value)


def as_python(model: Any, call: Mapping[str, Any], options: Mapping[str, Any]) -> str:
    """A program that makes the fit again. `data` stands for a table, if one was passed."""
    plain, defaults = model.to_plain(), model.arguments(model.likelihood)
    arguments = [repr(text) for text in plain.pop("formulas", ()) if _is_needed(model, text)]
    arguments[:0] = ["likelihood"] * bool(plain.pop("likelihood", None))
    for name, value in plain.items():
        one = value[0] if isinstance(value, tuple | list) and len(value) == 1 else value
        if one != defaults[name].default and value not in ((), [], {}):
            arguments.append(f"{name}={_literal(value)}")
    files = call.get("data", ())
    data = _literal(files[0] if len(files) == 1 else files) if files else "data"
    stated = [f"{name}={_literal(value)}" for name, value in options.items()]
    lines = [
        "import jaxbeh as jb",
        *["import numpyro.distributions as dist"] * any("dist." in x for x in arguments),
        "",
        _call(f"model = jb.{type(model).__name__}", arguments),
        _call("fit = jb.fit", ["model", data, *stated]),
    ]
    return "\n".join(lines)


def _is_needed(model: Any, formula: str) -> bool:
    """A constant is the default, except where another formula would be implied."""
    if not formula.endswith("~ 1"):
        return True
    plain = model.to_plain()
    others = [text for text in plain["formulas"] if text != formula]
    return repr(model.from_plain(plain | {"formulas": others})) != repr(model)


def _literal(value: Any) -> str:
    if isinstance(value, Mapping) and "distribution" in value:
        kind, *arguments = value.items()
        return f"dist.{kind[1]}({', '.join(f'{n}={_literal(x)}' for n, x in arguments)})"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_literal(x)}" for key, x in value.items()) + "}"
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_literal, value))}]"
    endless = isinstance(value, float) and not math.isfinite(value)
    return f"float('{value}')" if endless else repr(value)


def _call(head: str, arguments: Sequence[str]) -> str:
    line = f"{head}({', '.join(arguments)})"
    return line if len(line) <= _WIDTH else f"{head}(\n    " + ",\n    ".join(arguments) + ",\n)"
