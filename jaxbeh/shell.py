"""Arguments as a line that a shell hands to the program unchanged."""

import os
import re
import shlex
import sys
from collections.abc import Iterable
from typing import Literal

Shell = Literal["sh", "cmd", "PowerShell"]

# PowerShell cuts a word such as -a.b in two.
_NEEDS_NO_QUOTES = re.compile(r"(?!-[^-].*[.:])[\w./=:+-]+")
_SPECIAL_IN_DOUBLE_QUOTES = {"sh": r'["$`!\\]', "PowerShell": r'["$`“”„]'}


def join(arguments: Iterable[str], shell: Shell | None = None) -> str:
    """For `shell`, by default the user's. Most lines come out the same for every shell."""
    shell = shell or _users_shell()
    return " ".join(_quoted(argument, shell) for argument in arguments)


def _users_shell() -> Shell:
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
