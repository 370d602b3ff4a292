"""`accumulator` and `match`: a race formula's own variables, and users' columns of those names.

The bare word is the variable. Where the data have such a column, `match()` is the variable and
the word in backticks is the column.
"""

import re
from collections.abc import Collection, Iterable

OWN = ("accumulator", "match")
_WORD = re.compile(
    rf"""`(?P<quoted>[^`]*)`|'[^']*'|"[^"]*"|"""
    rf"(?<![\w.])(?P<word>{'|'.join(OWN)})(?![\w.])(?P<call>\s*\(\s*\))?"
)


def as_columns(texts: Iterable[str]) -> set[str]:
    """Those that these formulas have in backticks."""
    return {found["quoted"] for text in texts for found in _WORD.finditer(text)} & set(OWN)


def bare(text: str) -> list[str]:
    """Those that could be either."""
    return [found["word"] for found in _WORD.finditer(text) if found["word"] and not found["call"]]


def is_marked(text: str) -> bool:
    """Whether this formula says which it means."""
    return bool(as_columns([text])) or any(found["call"] for found in _WORD.finditer(text))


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
