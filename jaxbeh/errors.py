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


def mapping(name: str, value: Any, example: str) -> dict[str, Any]:
    """An argument that gives values by name, as a dict or a Series does. None gives none."""
    if value is None or (type(value) in (list, tuple) and not value):
        return {}
    by_name = hasattr(value, "items") and getattr(value, "ndim", 1) == 1
    if not by_name or not all(isinstance(key, str) for key, _ in value.items()):
        raise ModelError(
            f"`{name}` must be a dict by name, such as {example}, not {described(value)}."
        )
    return dict(value.items())


def described(value: Any) -> str:
    """A wrong argument: itself if that is short, and otherwise its type."""
    shown = repr(value)
    return shown if len(shown) <= 60 and "\n" not in shown else f"a {type(value).__name__}"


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
