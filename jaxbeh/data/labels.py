"""Labels: the user's own names for people, conditions and responses."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int, Shaped

from jaxbeh import shell
from jaxbeh.data.groups import first_rows
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError, listing, quote

SPACE_BAR = " "  # As jsPsych and others log that key.
_LEADING_ZEROS = re.compile(r"(?<![\d.,])0+(?=\d)")
LEAST_LEVEL = 10  # Rows. Fewer make no condition or person.
_CODED = "texts of a file"  # The name of the categories of a `coded` column.


def text(value: Any) -> str:
    """A value as a CSV file would hold it, without padding."""
    if value is None or value == SPACE_BAR:
        return value or ""
    is_whole = isinstance(value, float) and value.is_integer()
    return str(int(value) if is_whole else value).strip()


def levels(column: pd.Series) -> list[Any]:
    """The labels in use: in a categorical's own order, else sorted with `s2` before `s10`."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories().cat.categories.tolist()
    return sorted(pd.Series(column.unique()).dropna().tolist(), key=natural)


def natural(label: Any) -> tuple[Any, ...]:
    if isinstance(label, int | float):
        return 0, label
    parts = re.split(r"(\d+)", str(label).casefold())
    return 1, [int(part) if i % 2 else part for i, part in enumerate(parts)], str(label)


def as_factor(column: pd.Series) -> pd.Series:
    """The column as an ordered categorical of its `levels`."""
    codes, labels = pd.factorize(column)
    each = pd.Series(labels)
    factor = pd.Categorical(each.astype(pd.CategoricalDtype(levels(each), ordered=True)))
    return pd.Series(factor.take(codes, allow_fill=True), column.index, name=column.name)


def is_text(column: pd.Series) -> bool:
    return column.dtype == object or isinstance(column.dtype, pd.StringDtype) or is_coded(column)


def unpadded(cells: Sequence[str]) -> list[str]:
    return [cell if cell == SPACE_BAR else cell.strip() for cell in cells]


def coded(codes: Int[np.ndarray, " rows"], texts: Shaped[np.ndarray, " texts"]) -> pd.Series:
    """A long file's text, until it is typed. Unlike a user's categorical, it declares no levels."""
    categories = pd.Index(texts, dtype=object, name=_CODED)
    return pd.Series(pd.Categorical.from_codes(codes, categories, validate=False))


def is_coded(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.name == _CODED


def uncoded(column: pd.Series) -> pd.Series:
    return column.astype(object) if is_coded(column) else column


def distinct(column: pd.Series) -> list[Any]:
    """Its labels, in order of first appearance."""
    labels = column.unique()
    return labels[~pd.isna(labels)].tolist()


def is_among(column: pd.Series, others: pd.Series) -> Bool[np.ndarray, " rows"]:
    """As `column.isin(others)`, which takes seconds over a million `others` that are text."""
    return column.isin(others.unique()).to_numpy()


def tidy(table: Table, name: str) -> Table:
    """Give one spelling to what is plainly one label. Categoricals are kept as they are."""
    column = table.frame[name]
    if not is_text(column):
        return table
    bare = {x: (text(x) or None) if isinstance(x, str) else x for x in distinct(column)}
    if any(old != new for old, new in bare.items()):
        table = table.assign(name, column.map(bare))
    elif len(set(map(folded, bare))) == len(bare):
        return table
    spellings = defaultdict(list)
    for label in table.frame[name].value_counts().index:
        spellings[folded(label)].append(label)
    renamed = {}
    for usual, *others in spellings.values():
        same = [other for other in others if is_same(table, name, usual, other)]
        if same:
            table = table.note(f"Read {listing(same)} in {name!r} as {quote(usual)}.")
            renamed |= dict.fromkeys(same, usual)
    if not renamed:
        return table
    return table.assign(name, table.frame[name].map(lambda label: renamed.get(label, label)))


def is_same(table: Table, name: str, usual: Any, other: Any) -> bool:
    """Whether two spellings with one `folded` form are one label. If that is open, this asks."""
    first, second = (unicodedata.normalize("NFC", text(label)) for label in (usual, other))
    if first == second or name in table.wanted.recode:
        return first == second
    usual_rows, other_rows = (table.frame[name].isin([x]).to_numpy() for x in (usual, other))
    if first.casefold() != second.casefold():
        # One file would not write one number in two ways, but two files may.
        if np.intersect1d(table.files()[usual_rows], table.files()[other_rows]).size:
            return False
    elif len(first) > 2:
        word = first.lower()
        is_capitalised = {first, second} <= {word, word.capitalize(), word.title()} - {word.upper()}
        is_slip = other_rows.sum() < min(LEAST_LEVEL, usual_rows.sum())
        if (is_capitalised and word[0].isascii()) or is_slip or word in ("true", "false"):
            return True
    if table.wanted.is_design:
        return False
    raise DataError(
        f"The column {name!r} has {first!r} and {second!r} ({table.rows(other_rows)}), which may "
        f"or may not be the same label. If they are, give {recoding(name, _merging(table, name))}. "
        f"If not, give {recoding(name, {second: second})}."
    )


def _merging(table: Table, name: str) -> dict[str, str]:
    """From each rarer spelling in the column to the commonest."""
    usual: dict[str, str] = {}
    spellings = map(text, table.frame[name].value_counts().index)
    merged = {label: usual.setdefault(folded(label), label) for label in spellings}
    return {old: new for old, new in merged.items() if old != new}


def recoding(name: str, changes: Mapping[str, str | None]) -> str:
    """The option, as Python and as flags."""
    flags = [x for old, new in changes.items() for x in ("--recode", f"{name}:{old}={new or ''}")]
    return f"recode={ {name: dict(changes)} } ({shell.for_user(flags)})"


def folded(label: Any) -> str:
    """A label without its padding, case or leading zeros."""
    return _LEADING_ZEROS.sub("", _key(label))


def folded_codes(column: pd.Series) -> Int[np.ndarray, " rows"]:
    """A number for each label, whatever its padding or case."""
    codes, labels = pd.factorize(column)
    keys = np.array([_key(label) for label in labels], dtype=object)
    return np.append(pd.factorize(keys)[0], -1)[codes]


def positions(column: pd.Series, options: Sequence[Any]) -> Int[np.ndarray, " rows"]:
    """Where each label stands in `options`, or -1. `1`, `1.0` and `"1"` are the same label."""
    exact = {str(option): i for i, option in enumerate(options)}
    loose = {_key(option): i for i, option in enumerate(options)}
    codes, labels = pd.factorize(column)
    found = [exact.get(str(label), loose.get(_key(label), -1)) for label in labels]
    return np.array([*found, -1])[codes]


def rows_among(frame: pd.DataFrame, keys: pd.DataFrame) -> Int[np.ndarray, " rows"]:
    """The first row of `keys` that has each row's labels in all of their columns, or -1."""
    code_of_key = np.zeros(len(keys), dtype=int)
    code_of_row = np.zeros(len(frame), dtype=int)
    for name in keys:
        own, labels = pd.factorize(keys[name])
        places = positions(frame[name], labels.tolist())
        code_of_key, pairs = pd.factorize(code_of_key * len(labels) + own)
        wanted = np.where((places < 0) | (code_of_row < 0), -1, code_of_row * len(labels) + places)
        code_of_row = pd.Index(pairs).get_indexer(pd.Index(wanted))
    return np.append(first_rows(code_of_key), -1)[code_of_row]


def _key(label: Any) -> str:
    label = unicodedata.normalize("NFC", str(label)).strip().casefold()
    return re.sub(r"^(-?\d+)\.0+$|^(-?\d+\.\d*[1-9])0+$", lambda match: match[1] or match[2], label)
