"""The columns of a long text file, without a Python string for each cell.

A column of few values is held as codes into its texts, so that a rule costs what its labels do.
One of many numbers is read as numbers, if no rule could find more in their spelling.
"""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jaxbeh.arguments import fold_name
from jaxbeh.data import cells, labels
from jaxbeh.data.numbers import GAPS
from jaxbeh.data.wanted import Wanted

LEAST_ROWS = 50_000
_SAMPLE = 10_000  # Rows.
# Shares of the sample's cells that differ. Numbers pay above the first, and codes below the second.
_MANY = 0.25
_NEARLY_ALL = 0.9
_LONGEST_NUMBER = 1e15  # A longer one may be an identifier.

Read = Callable[..., pd.DataFrame]  # Takes arguments of `pandas.read_csv`.


def grid(
    read: Read, body: bytes, separator: str, header: Sequence[str], wanted: Wanted
) -> pd.DataFrame:
    """The file's cells. With no `header` that is sure to fit them, none is read as a number.

    `read` also takes `zeros`, the columns that are to have 0 in the lines above the `body`.
    """
    sample = read(dtype=object, na_filter=False, nrows=_SAMPLE)
    variety = sample.nunique() / len(sample)
    as_text = {i: object if share > _NEARLY_ALL else "category" for i, share in enumerate(variety)}
    times = [i for i, name in enumerate(header) if _is_time(name, wanted)]
    unnamed = [i for i, name in enumerate(header) if not wanted.found_in([name])]
    tried = [
        i for i in sorted([*times, *unnamed]) if variety[i] > _MANY and _are_numbers(sample[i])
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        frame = read(
            zeros=tried,
            dtype={i: dtype for i, dtype in as_text.items() if i not in tried},
            na_values=dict.fromkeys(tried, GAPS),
            keep_default_na=False,
        )

    selectors = [i for i, name in enumerate(header) if _is_among(name, list(wanted.where))]
    plain = [i for i in tried if _are_plain(frame[i], [frame[j] for j in selectors])]
    # Times are numbers however they start, but elsewhere 007 is a label.
    whole = [i for i in plain if i not in times and (frame[i] == frame[i].round()).any()]
    if whole and _has_leading_zeros(body, separator):
        plain = [i for i in plain if i not in whole]
    if not _are_gaps_plain(frame, plain, tried, body):
        plain = [i for i in plain if not frame[i].hasnans]
    if again := [i for i in tried if i not in plain]:
        frame[again] = read(usecols=again, dtype={i: as_text[i] for i in again}, na_filter=False)
    return frame


def _is_among(name: str, others: Sequence[str]) -> bool:
    return fold_name(name) in map(fold_name, others)


def _is_time(name: str, wanted: Wanted) -> bool:
    """`where` and `recode` match a cell by its spelling."""
    is_matched = _is_among(name, [*wanted.where, *wanted.recode])
    return wanted.rt is not None and _is_among(name, [wanted.rt]) and not is_matched


def _are_numbers(sample: pd.Series) -> bool:
    """A guess, which only saves reading other columns twice."""
    return all(x in GAPS or ("," not in x and cells.is_number(x)) for x in sample.iloc[-100:])


def _are_plain(column: pd.Series, selectors: list[pd.Series]) -> bool:
    """Whether these are numbers whose point is surely decimal, whichever rows `where` keeps."""
    if column.dtype.kind not in "if":
        return False
    sizes = np.abs(column.to_numpy(dtype=float))
    if (sizes >= _LONGEST_NUMBER).any():
        return False
    if column.dtype.kind == "i":
        return True
    is_doubtful = _may_have_thousands(sizes)
    is_decimal = (sizes > 0.01) & (sizes != np.floor(sizes)) & ~is_doubtful
    kinds = pd.DataFrame({"doubtful": is_doubtful, "decimal": is_decimal, "all": sizes >= 0})
    counts = kinds.groupby(selectors, observed=True).sum() if selectors else kinds.sum()
    return bool(np.all((counts["doubtful"] == 0) | (counts["decimal"] > counts["all"] / 2)))


def _may_have_thousands(sizes: Float[np.ndarray, " rows"]) -> Bool[np.ndarray, " rows"]:
    """Which may have been written as 1.250 is."""
    return (sizes >= 1) & (sizes < 1000) & (np.abs(sizes.round(3) - sizes) < 1e-9)


def _has_leading_zeros(body: bytes, separator: str) -> bool:
    """Whether any cell, in any column, may start as 007 does."""
    characters = np.frombuffer(body, np.uint8)
    zeros = np.flatnonzero(characters[:-1] == ord("0"))
    before = characters[zeros - 1]
    after = characters[zeros + 1]
    is_after_space_or_quote = before <= ord('"')
    is_first = (zeros == 0) | is_after_space_or_quote | (before == ord(separator))
    return bool((is_first & (after >= ord("0")) & (after <= ord("9"))).any())


def _are_gaps_plain(frame: pd.DataFrame, plain: list[int], tried: list[int], body: bytes) -> bool:
    """Whether no gap needs its spelling. In a row that may be no trial, NA is not an empty cell."""
    rows = np.flatnonzero(frame[plain].isna().any(axis=1).to_numpy())
    is_at_foot = (rows >= len(frame) - 2).any()
    for i in frame.columns[1:].difference(tried):
        texts = frame[i].iloc[rows]
        rows = rows[texts.isin([x for x in texts.unique() if not x.strip()]).to_numpy()]
    if not len(rows) and not is_at_foot:
        return True
    return not any(word.encode() in body for word in GAPS if word)


def stripped(column: pd.Series) -> pd.Series:
    """A column that `grid` gave as a categorical, as `labels.coded` text without padding."""
    texts = np.array(labels.unpadded(column.cat.categories.tolist()), dtype=object)
    merged, distinct = pd.factorize(texts)
    codes = column.cat.codes.to_numpy()
    return labels.coded(codes if len(distinct) == len(texts) else merged[codes], distinct)
