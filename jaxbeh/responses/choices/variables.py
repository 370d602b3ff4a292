"""`accumulator` and `match`: a race formula's own variables, and users' columns of those names.

The bare word is the variable. Where the data have such a column, `match()` is the variable and
the word in backticks is the column.
"""

import re
from collections.abc import Collection, Iterable

import pandas as pd

from jaxbeh.errors import DataError

OWN = ("accumulator", "match")
_WORD = re.compile(
    rf"""`(?P<quoted>[^`]*)`|'[^']*'|"[^"]*"|"""
    rf"(?<![\w.])(?P<word>{'|'.join(OWN)})(?![\w.])(?P<call>\s*\(\s*\))?"
)


def as_columns(texts: Iterable[str]) -> set[str]:
    """Those that these formulas have in backticks."""
    return {found["quoted"] for text in texts for found in _WORD.finditer(text)} & set(OWN)


def named(word: str, columns: Collection[str]) -> str:
    """What a model calls its variable, if it also reads these `columns`."""
    return f"{word}()" if word in columns else word


def resolved(text: str, columns: Collection[str]) -> str:
    """A formula with each variable under the name that `named` gives it."""

    def spelled(found: re.Match[str]) -> str:
        word = found["word"]
        if word is None:
            return found[0]
        return f"`{named(word, columns)}`" if word in columns else word

    return _WORD.sub(spelled, text)


def for_column(name: str) -> str:
    """Advice for someone who meant their own column."""
    return f" For a column of yours, write it in backticks: `{name}`." if name in OWN else ""


def require_unambiguous(
    texts: Iterable[str], frame: pd.DataFrame, outcomes: Collection[str | None]
) -> None:
    """Ask what a bare word means, if the data have such a column besides the `outcomes`."""
    for text in texts:
        for found in _WORD.finditer(text):
            name = None if found["call"] else found["word"]
            if name and name in frame and name not in outcomes:
                raise DataError(
                    f"The data have a column {name!r}, so in '{text}' that word could mean two "
                    f"things. Write {name}() for the model's own variable, or `{name}`, in "
                    "backticks, for your column. In a shell, put such a formula in single quotes."
                )
