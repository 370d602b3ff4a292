"""Numbers, as people and spreadsheets write them."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.data.table import Table
from jaxbeh.errors import DataError, listing

MOST_COUNT = 10**9
_SAMPLE = 10_000  # Rows.

# "None" and "." can be real labels, so they stand for a gap only among numbers.
GAPS = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "#NULL!", "undefined"}
)
_NUMERIC_GAPS = frozenset({gap.casefold() for gap in GAPS} | {"none", ".", "-", "--", "?", "[]"})
_IN_A_LIST = re.compile(r"""\[\s*["']?([^,"'\]]*?)["']?\s*\]""")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?")
_SPACED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([\s'’]\d{3})+([.,]\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# A line in which the mark can only be a decimal one.
_DECIMAL = {
    mark: re.compile(rf"^(?!{_EITHER_MARK.pattern}$).*[{mark}][^.,\n]*$", re.MULTILINE)
    for mark in ".,"
}
_MANGLED = re.compile(r"[-+]?\d{1,3}([.,]\d{3}){2,}")
_REMEDIES = {
    "text": "Correct those cells, empty them with `recode`, or leave the rows out with `where`.",
    "mangled": (
        "A spreadsheet probably took the decimal point for a thousands separator. Go back to the "
        "file as the experiment saved it; or, if they are that large, give the `decimal` mark."
    ),
    "several": (
        "Each is a list of several responses. Keep the one that you mean, such as the first, or "
        "leave the rows out with `where`."
    ),
    "mark": (
        "The mark could be a decimal mark or a thousands separator. Say which mark is the decimal "
        "one, with decimal='.' or decimal=','."
    ),
}


def parse(
    column: pd.Series, decimal: str | None = None
) -> tuple[Float[np.ndarray, " rows"], pd.Series]:
    """The numbers in a column, NaN elsewhere, and each row's problem: a key of `_REMEDIES`."""
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(dtype=float, na_value=np.nan)
        values = np.where(np.isnan(values), np.nan, values)  # R's NA warns in arithmetic.
        is_infinite = np.isinf(values)
        if not is_infinite.any():
            return values, pd.Series(np.nan, range(len(values)))
        return values, pd.Series(is_infinite).map({True: "text"})
    codes, distinct = factorized(column)
    texts = np.array([str(value).strip() for value in distinct], dtype=object)
    values = pd.Series(pd.to_numeric(texts, errors="coerce")).to_numpy(dtype=float, copy=True)
    unusual = ~np.isfinite(values) | (decimal == ",")
    values[unusual] = [_number(text, decimal) for text in texts[unusual]]
    problems = np.full(len(texts) + 1, None)
    unread = np.flatnonzero(np.isnan(values))
    problems[unread] = [_problem(text) for text in texts[unread]]
    if decimal is None:
        read = np.flatnonzero(~np.isnan(values))
        problems[read[_in_doubt(texts[read].tolist(), values[read])]] = "mark"
    return np.append(values, np.nan)[codes], pd.Series(problems[codes], dtype=object)


def factorized(column: pd.Series) -> tuple[Int[np.ndarray, " rows"], list[Any]]:
    """As `pandas.factorize`, except that a long column of values that seldom repeat stays whole.

    Hashing millions of different texts costs more than reading each of them.
    """
    if len(column) > _SAMPLE and column[:_SAMPLE].nunique() > 0.9 * _SAMPLE:
        return np.arange(len(column)), column.tolist()
    codes, distinct = pd.factorize(column)
    return codes, distinct.tolist()


def _number(text: str, decimal: str | None) -> float:
    if "\uff00" < max(text, default="") < "\uff5f":  # As an East Asian keyboard types digits.
        text = unicodedata.normalize("NFKC", text)
    text = text.replace("\N{MINUS SIGN}", "-")
    if listed := _IN_A_LIST.fullmatch(text):
        text = listed[1]
    if _SPACED_THOUSANDS.fullmatch(text):
        text = re.sub(r"[\s'’]", "", text)
    grouped = _THOUSANDS.fullmatch(text)
    if grouped and (grouped[3] or decimal not in (None, grouped[1])):
        text = text.replace(grouped[1], "")
    text = text.replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) else np.nan


def _in_doubt(texts: list[str], values: Float[np.ndarray, " texts"]) -> list[int]:
    """The places of numbers such as 1,250 and 1.250, whose mark the others do not explain."""
    joined = "\n".join(texts)
    has_decimal = {mark: mark in joined and bool(x.search(joined)) for mark, x in _DECIMAL.items()}

    def places(mark: str) -> list[int]:
        if has_decimal[mark] or mark not in joined:
            return []
        return [i for i, text in enumerate(texts) if mark in text and _EITHER_MARK.fullmatch(text)]

    # A point is decimal, unless it stands beside decimal commas, or whole numbers of another form.
    points = places(".")
    others = np.delete(values, points)
    is_padded = len(others) > 0 and any(texts[i].endswith("0") for i in points)
    are_hundreds = ((others >= 100) & (others <= 999)).sum() > max(1, len(others) / 2)
    return places(",") + (points if has_decimal[","] or is_padded or are_hundreds else [])


def _problem(text: str) -> str | None:
    if text.casefold() in _NUMERIC_GAPS:
        return None
    if text.startswith("[") and "," in text:
        return "several"
    return "mangled" if _MANGLED.fullmatch(text) else "text"


def numbers(table: Table, column: str) -> Float[np.ndarray, " rows"]:
    """A column that must hold numbers, with NaN for its gaps."""
    values, problems = parse(table.frame[column], table.wanted.options.decimal)
    if problems.isna().all():
        return values
    for problem, remedy in _REMEDIES.items():
        bad = (problems == problem).to_numpy()
        if bad.any():
            raise DataError(
                f"The column {column!r} should hold numbers, but has "
                f"{listing(table.frame[column][bad].unique(), most=3)} in {table.rows(bad)}. "
                + remedy
            )
    return values


def require_plain_marks(table: Table, column: str) -> None:
    """Ask about a column that is all numbers, if the marks in some have two readings."""
    cells = table.frame[column]
    if pd.api.types.is_string_dtype(cells.dtype) and table.wanted.options.decimal is None:
        if (parse(cells.iloc[:1])[1] == "text").any():
            return
        problems = parse(pd.Series(cells.unique()))[1].dropna()
        if set(problems) == {"mark"}:
            numbers(table, column)


def whole_numbers(table: Table, name: str) -> Float[np.ndarray, " rows"]:
    """A column that must hold counts, with NaN for its gaps."""
    values = numbers(table, name)
    bad = (values < 0) | (values % 1 > 0) | (values > MOST_COUNT)
    if bad.any():
        are_rates = (np.abs(values[bad] - 0.5) < 0.5).all()
        raise DataError(
            f"The column {name!r} must hold whole numbers from 0 to {MOST_COUNT:,}, but has "
            f"{listing((f'{x:g}' for x in np.unique(values[bad])), most=3, quoted=False)} in "
            f"{table.rows(bad)}."
            + (" They look like rates: multiply each by its number of trials." if are_rates else "")
        )
    return values
