"""Arguments as a line that a shell hands to the program unchanged."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Literal

Shell = Literal["sh", "cmd", "PowerShell"]

# PowerShell cuts a word such as -a.b in two.
_NEEDS_NO_QUOTES = re.compile(r"(?!-[^-].*[.:])[\w./=:+-]+")
_SPECIAL_IN_DOUBLE_QUOTES = {"sh": r'["$`!\\]', "PowerShell": r'["$`“”„]'}
_FLAGS = {"links": "--link", "columns": "--column"}  # Each is given once for each entry.


def flags(formulas: Iterable[str] = (), **options: Any) -> list[str]:
    """The arguments of a command that stand for those of a model, or for `true` values."""
    arguments = [part for formula in formulas for part in ("-f", formula)]
    for name, value in options.items():
        flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
        if isinstance(value, Mapping):
            for key, entry in value.items():
                arguments += [flag, f"{key}={_with_commas(entry)}"]
        elif value is not None:
            arguments += [flag, _with_commas(value)]
    return arguments


def _with_commas(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join("" if part is None else str(part) for part in value)
    return str(value)


def join(arguments: Iterable[str], shell: Shell) -> str:
    """A line for a named `shell`, spelt to suit the others too where it can be."""
    return " ".join(_quoted(argument, shell) for argument in arguments)


def for_user(arguments: Iterable[str]) -> str:
    """A line for the shell that the user is in."""
    shell = users_shell()
    return shlex.join(arguments) if shell == "sh" else join(arguments, shell)


def users_shell() -> Shell:
    """Git Bash sets MSYSTEM, and cmd sets PROMPT."""
    if sys.platform != "win32" or "MSYSTEM" in os.environ:
        return "sh"
    return "cmd" if "PROMPT" in os.environ else "PowerShell"


def _quoted(text: str, shell: Shell) -> str:
    if _NEEDS_NO_QUOTES.fullmatch(text):
        return text
    if shell == "cmd":
        # cmd expands %NAME% even between quotes, and can escape % only outside them.
        return "^%".join(map(_for_windows_program, text.split("%")))
    if not re.search(_SPECIAL_IN_DOUBLE_QUOTES[shell], text):
        return f'"{text}"'
    if shell == "sh":
        return shlex.quote(text)
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", text) + "'"


def _for_windows_program(text: str) -> str:
    """A Windows program splits its own command line, where a backslash can escape a quote."""
    text = re.sub(r'(\\+)(?="|\Z)', r"\1\1", text)
    return '"' + text.replace('"', '""') + '"'
