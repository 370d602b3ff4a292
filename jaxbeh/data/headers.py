"""Finding the columns that a user names, however the file spells them."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from jaxbeh.arguments import fold_name
from jaxbeh.columns import unused
from jaxbeh.errors import DataError, listing, suggest


def no_column(name: str, available: Iterable[Any]) -> str:
    """The message. Columns that contain the name come first, as `key_resp.rt` contains `rt`."""
    part = re.compile(rf"(^|[_.]){re.escape(fold_name(name))}($|[_.])")
    ranked = sorted(available, key=lambda other: not part.search(fold_name(other)))
    return f"There is no column {name!r}. {suggest(name, ranked)}"


def name_columns(frame: pd.DataFrame, wanted: Iterable[str]) -> pd.DataFrame:
    """Find each wanted column, and give it the caller's spelling."""
    names = list(frame.columns)
    spellings: dict[int, str] = {}
    for name in dict.fromkeys(wanted):
        exact = [i for i, other in enumerate(names) if other == name]
        places = exact or [i for i, x in enumerate(names) if fold_name(x) == fold_name(name)]
        if not places:
            raise DataError(no_column(name, names))
        if len(places) > 1:
            raise DataError(
                f"{len(places)} columns could be {name!r}: {listing(names[i] for i in places)}. "
                "Rename all but one of them."
            )
        if places[0] in spellings:
            raise DataError(
                f"{spellings[places[0]]!r} and {name!r} both name the column "
                f"{names[places[0]]!r}. Spell it one way."
            )
        spellings[places[0]] = name
    unique: dict[str, None] = {}
    for i, other in enumerate(names):
        unique[unused(spellings.get(i, str(other)), unique)] = None
    return frame.set_axis(list(unique), axis=1)
