"""The two errors a user can cause, and the phrases that their messages share."""

import difflib
import numbers
from collections.abc import Iterable
from typing import Any


class DataError(ValueError):
    """The data cannot be used as they are. The message says where, and what to do."""


class ModelError(ValueError):
    """The model cannot be built or estimated. The message says why, and what to do."""


def require_whole(name: str, value: Any, *, least: int) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ModelError(f"`{name}` must be a whole number of {least} or more, not {value!r}.")


def quote(value: Any) -> str:
    """Show one label or value as the user wrote it."""
    if not isinstance(value, str):
        return str(value)
    return repr(str(value) if len(value) <= 60 else value[:57] + "...")


def listing(values: Iterable[Any], *, most: int = 8, quoted: bool = True, last: str = "and") -> str:
    """`'a', 'b' and 'c'`, cut short after `most` values."""
    values = list(values)
    shown = [quote(value) if quoted else str(value) for value in values[:most]]
    if len(values) > most:
        shown.append(f"{len(values) - most:,} more")
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def count(number: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggest(wrong: Any, options: Iterable[Any]) -> str:
    """Sentences that offer the nearest of `options` and list them."""
    options = list(options)
    folded = {str(option).casefold(): option for option in options}
    nearest = difflib.get_close_matches(str(wrong).casefold(), folded, n=1, cutoff=0.6)
    guess = f"Did you mean {quote(folded[nearest[0]])}? " if nearest else ""
    return f"{guess}Available: {listing(options, most=30) or 'none'}."
