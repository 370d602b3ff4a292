"""What each cell means: a number, a label, or a gap."""

import re
from collections.abc import Collection
from itertools import compress

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.data import labels, numbers
from jaxbeh.data.labels import SPACE_BAR
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError, count, quote, suggest

_LIST_OF_ONE = re.compile(r"""\[\s*(?:u?'([^']*)'|"([^"]*)"|([-+.\d]*))\s*\]""")
# Read as a number, each of these would lose digits: 007, or an id too long for a float.
_IDENTIFIER = re.compile(r"^(0\d+|\d{16,})$", re.MULTILINE)
_PLAIN_NUMBER = re.compile(r"-?\d+(\.0|\.\d*[1-9])?")
_GAP_WORDS = ("NA", "null", "NULL", "nan", "undefined")  # Each could be a name or a condition.


def unlisted(column: pd.Series) -> pd.Series:
    """PsychoPy can save each response as a list: `['left']`, or `[]` for none."""
    if not labels.is_text(column):
        return column
    inside = {}
    for cell in labels.distinct(column):
        if match := _LIST_OF_ONE.fullmatch(str(cell)):
            inside[cell] = "".join(match.groups("")) or None
        elif cell not in numbers.GAPS and cell != "None" and not str(cell).startswith("["):
            return column
    if not inside:
        return column
    return labels.uncoded(column).map(lambda cell: inside.get(cell, cell)).astype(object)


def recoded(table: Table, name: str) -> Table:
    """Make the changes that `recode` asks for in one column."""
    column = table.frame[name]
    present = {label: labels.text(label) for label in column.dropna().unique().tolist()}
    changes = {}
    for old, new in table.wanted.recode[name].items():
        spelt = labels.text(old)
        found = [label for label, text in present.items() if text in (spelt, f"{spelt}.0")]
        if not found and _PLAIN_NUMBER.fullmatch(spelt):
            texts = pd.Series(list(present.values()))
            is_equal = numbers.parse(texts, table.wanted.options.decimal)[0] == float(spelt)
            found = list(compress(present, is_equal))
        if not found:
            available = suggest(old, present.values())
            raise DataError(f"`recode` finds no {quote(old)} in {name!r}. {available}")
        changes |= dict.fromkeys(found, new)
        if labels.text(new) != spelt:
            rows = count(int(column.isin(found).sum()), "row")
            meaning = "no value" if new is None else quote(new)
            table = table.note(f"Read {quote(old)} in {name!r} as {meaning}, as asked ({rows}).")
    changed = column.astype(object).map(lambda label: changes.get(label, label))
    if isinstance(column.dtype, pd.CategoricalDtype):
        order = pd.Series([changes.get(label, label) for label in column.cat.categories])
        changed = changed.astype(pd.CategoricalDtype(order.dropna().unique(), column.cat.ordered))
    return table.assign(name, changed.astype(object) if column.dtype == object else changed)


def without_blank_spaces(table: Table, names: Collection[str]) -> Table:
    """A lone space is the space bar where responses have it, and elsewhere an empty cell."""
    frame, wanted = table.frame, table.wanted
    spaces = {x: frame[x].isin([SPACE_BAR]).to_numpy() for x in names if labels.is_text(frame[x])}
    spaces = {name: rows for name, rows in spaces.items() if rows.any()}

    def is_pressed(name: str) -> bool:
        if wanted.rt:
            return bool((numbers.parse(frame[wanted.rt][spaces[name]])[0] > 0).any())
        return bool(spaces[name].mean() > 0.1)

    responses = [name for name in wanted.responses if name in spaces and is_pressed(name)]
    for name, rows in spaces.items():
        if wanted.responses:
            is_key = any(frame[name][~rows].isin(frame[x].unique()).all() for x in responses)
        else:
            is_key = is_pressed(name) and np.isnan(numbers.parse(frame[name])[0]).all()
        if not is_key:
            table = table.assign(name, frame[name].mask(rows))
    return table


def require_plain_gaps(table: Table, name: str) -> None:
    """Ask about a word such as NA that fills as many complete rows as a person or condition."""
    frame, wanted = table.frame, table.wanted
    is_untyped = frame[name].dtype == object or labels.is_coded(frame[name])
    if name in wanted.recode or wanted.is_outcome(name) or not is_untyped:
        return
    if not frame[name].isin(_GAP_WORDS).any():
        return
    sizes = labels.uncoded(frame[name]).value_counts()
    others = sizes[~sizes.index.isin(numbers.GAPS)]
    for word in sizes.index.intersection(list(_GAP_WORDS)):
        rows = (frame[name] == word).to_numpy(copy=True)
        for other in set(wanted.columns) - {name}:
            rows &= ~(frame[other].isna() | frame[other].isin(numbers.GAPS)).to_numpy()
        is_among_words = np.isnan(numbers.parse(others.index.to_series())[0]).any()
        if is_among_words and rows.sum() >= max(labels.LEAST_LEVEL, others.median() / 2):
            raise DataError(
                f"The column {name!r} has {word!r} in {count(int(rows.sum()), 'row')} "
                f"({table.rows(rows)}) that are otherwise whole. If it is a label, give "
                f"{labels.recoding(name, {word: word})}. If it means no value, give "
                f"{labels.recoding(name, {word: None})}."
            )


def typed(table: Table, name: str, *, is_label: bool) -> pd.Series:
    """A column of a file as numbers or booleans, if it is that and loses nothing."""
    column = table.frame[name]
    if column.dtype.kind == "f" or (column.dtype.kind == "i" and column.hasnans):
        return _whole_if_so(column.to_numpy(dtype=float, na_value=np.nan), is_label)
    if column.dtype.kind == "i":
        return column.astype(int)
    if isinstance(column.dtype, pd.StringDtype):
        return column.astype(object).where(column.notna()).infer_objects()
    if column.dtype not in (object, "boolean") and not labels.is_coded(column):
        return column
    codes, distinct = pd.factorize(column)
    texts = [x if type(x) is str else labels.text(x) for x in distinct.tolist()]
    if (codes < 0).any():
        texts.append("")
    gaps = numbers.GAPS.difference(table.wanted.recode.get(name, {}).values()) | {""}
    texts = pd.Series(texts, dtype=object)
    texts = texts.mask(texts.isin(gaps))
    converted = _typed(texts, is_label, table.wanted.options.decimal)
    # In a factor, 1.1 and 1.10 may be two levels. A formula that wants numbers still gets them.
    may_be_factor = table.wanted.outcomes and name in table.wanted.columns and not table.origins
    if converted.dtype == float and (may_be_factor or name in table.wanted.recode):
        fractions = converted[converted % 1 > 0]
        converted = converted if fractions.is_unique else texts.infer_objects()
    return pd.Series(converted.array.take(codes), dtype=converted.dtype, copy=False)


def _typed(texts: pd.Series, is_label: bool, decimal: str | None) -> pd.Series:
    filled = texts.dropna().tolist()
    if filled and all(text.casefold() in ("true", "false") for text in filled):
        return texts.map({text: text.casefold() == "true" for text in filled})
    if (numbers.parse(texts[:100])[1] == "text").any() or _IDENTIFIER.search("\n".join(filled)):
        return texts.infer_objects()
    values, problems = numbers.parse(texts, decimal)
    # "none" among numbers is a level, such as no reward beside rewards of 1 and 5.
    is_numeric = problems.isna().all() and np.isfinite(values).sum() == len(filled)
    if not is_numeric or (is_label and not all(map(_PLAIN_NUMBER.fullmatch, filled))):
        return texts.infer_objects()
    return _whole_if_so(values, is_label)


def _whole_if_so(values: Float[np.ndarray, " rows"], is_label: bool) -> pd.Series:
    gaps = np.isnan(values)
    values = np.where(gaps, np.nan, values)  # R's NA warns in arithmetic.
    if not ((np.abs(values) < 2**53) & (np.floor(values) == values) | gaps).all():
        return pd.Series(values)
    if gaps.any():
        return pd.Series(values).astype("Int64" if is_label else float)
    return pd.Series(values.astype(int))
