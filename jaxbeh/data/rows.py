"""Rows that are provably no trials: empty ones, repeated headers, and true totals."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxbeh.arguments import fold_name
from jaxbeh.data.labels import is_text
from jaxbeh.data.numbers import parse
from jaxbeh.data.table import Table
from jaxbeh.data.wanted import Wanted
from jaxbeh.errors import DataError

SUMMARY = re.compile(
    r"\b(mean|average|avg|median|(sub)?totals?|sum|mittelwert|summe|gesamt|moyenne|media|promedio"
    r"|gemiddelde|sd|stdev|std|sem|count|min|max)\b|^(m|n|se):?$",
    re.IGNORECASE,
)
LABELLED_WITHIN = 3  # Columns. A summary has its word at the left.
_OF_A_RESPONSE = re.compile(r"corr|acc|err|resp|conf|key|choice|rt$|time|latency")
_SUM = re.compile(r"total|sum|gesamt", re.IGNORECASE)
_MOST_SUMMARIES = 12  # Rows, one under another.
_LEAST_TRIALS = 3
_NOTHING = pd.Series(dtype=object, index=pd.Index([], dtype=int))

Positions = Int[np.ndarray, " found"]
Values = Callable[[int], Float[np.ndarray, " rows"]]  # The numbers of the column at a position.


def has_only_responses(header: Iterable[Any], wanted: Wanted) -> bool:
    """In such a table, a row of empty cells is a trial that was not answered."""
    of_responses = (wanted.is_outcome(x) or _OF_A_RESPONSE.search(fold_name(x)) for x in header)
    return bool(wanted.responses) and all(of_responses)


def without_empty_rows(table: Table) -> Table:
    if has_only_responses(table.frame, table.wanted):
        return table
    empty = np.arange(len(table.frame))
    for _, column in table.frame.items():
        empty = empty[_is_blank(column if len(empty) == len(column) else column.iloc[empty])]
        if not len(empty):
            return table
    return table.drop(_mask(table, empty), "with nothing in them")


def without_headers_and_totals(table: Table, what: Any) -> Table:
    words = [_words(column) for _, column in table.frame.iloc[:, :LABELLED_WITHIN].items()]
    header = set(map(_bare, table.frame))
    table = _without_headers(table, _having(table, words, lambda x: _bare(x) in header), what)
    ends = _having(table, words[:1], lambda word: word.casefold() == "end of file")
    bare_ends = [row for row in ends.index if _is_blank(table.frame.iloc[row, 1:]).all()]
    table = table.drop(_mask(table, bare_ends), "closing the table")
    totals = _totals(table, _having(table, words, SUMMARY.search))
    return table.drop(_mask(table, totals), "summing up the table")


def _mask(table: Table, positions: Any) -> Bool[np.ndarray, " rows"]:
    mask = np.zeros(len(table.frame), dtype=bool)
    mask[positions] = True
    return mask


def _is_blank(cells: pd.Series) -> Bool[np.ndarray, " cells"]:
    if pd.api.types.is_numeric_dtype(cells):
        return cells.isna().to_numpy()
    texts = cells if is_text(cells) else cells.astype(object)
    return cells.isna().to_numpy() | texts.isin(["", " "]).to_numpy()


def _words(column: pd.Series) -> list[str]:
    labels = [] if pd.api.types.is_numeric_dtype(column) else column.unique().tolist()
    return [x for x in labels if isinstance(x, str) and x and not x[-1].isdigit()]


def _having(table: Table, words: list[list[str]], test: Callable[[str], Any]) -> pd.Series:
    """Each word that passes the test, by its row's position. `words` are the first columns'."""
    found = _NOTHING
    for i, labels in enumerate(words):
        if passed := list(filter(test, labels)):
            column = table.frame.iloc[:, i].reset_index(drop=True)
            found = found.combine_first(column[column.isin(passed)].astype(object))
    return found if found.empty else found.sort_index()


def _bare(name: Any) -> str:
    return "" if pd.isna(name) is True else fold_name(str(name).lstrip("\ufeff").strip('"'))


def _without_headers(table: Table, candidates: pd.Series, what: Any) -> Table:
    """Files joined end to end repeat their header, which must then have the same order."""
    if candidates.empty:
        return table
    header = np.array([_bare(name) for name in table.frame])
    cells = table.frame.iloc[candidates.index].astype(object).map(_bare).to_numpy()
    is_name = np.isin(cells, [name for name in header if not name[:1].isdigit()])
    is_header = is_name.sum(axis=1) > len(header) / 2
    is_same = ((cells == header) | (cells == "")).all(axis=1)
    # Labels can be spelt like columns. But no trial has a name where the others have numbers.
    trials = table.frame[~_mask(table, candidates.index[is_header])][:100]
    is_numeric = np.array([np.isfinite(parse(column)[0]).any() for _, column in trials.items()])
    if is_numeric.any():
        is_header &= (is_name & is_numeric).any(axis=1)
    else:
        is_header &= is_same & (len(header) > 2)
    strangers = _mask(table, candidates.index[is_header & ~is_same])
    if strangers.any():
        raise DataError(
            f"{what} has another header in {table.rows(strangers)}, with other columns or another "
            "order. Save each part as a file of its own, in one folder."
        )
    return table.drop(_mask(table, candidates.index[is_header]), "repeating the header")


def _totals(table: Table, words: pd.Series) -> Positions:
    """Of the rows with a word such as Mean, those whose numbers really sum up the trials."""
    last = len(table.frame) - 1
    if last >= _LEAST_TRIALS and last not in words.index and _ends_without_label(table):
        words = pd.concat([words, pd.Series([""], [last], object)])
    worded = words.index.to_numpy()
    if words.empty:
        return worded
    values = cache(lambda i: parse(table.frame.iloc[:, i], table.wanted.options.decimal)[0])
    is_trial = ~_mask(table, worded)
    blocks = np.split(worded, np.flatnonzero(np.diff(worded) > 1) + 1)
    starts = [0, *(block[-1] + 1 for block in blocks[:-1])]

    def sums_up(block: Positions, *parts: Positions) -> bool:
        return len(block) <= _MOST_SUMMARIES and _sums_up(table, values, words, block, parts)

    if all(
        sums_up(block, np.arange(start, block[0]), np.flatnonzero(is_trial[: block[0]]))
        for start, block in zip(starts, blocks, strict=True)
    ):
        return worded
    # Some of the words are labels of trials, which may still have their totals beneath them.
    feet = [
        np.arange(first, last + 1) for first in blocks[-1][-_MOST_SUMMARIES:] if last in blocks[-1]
    ]
    return next((foot for foot in feet if sums_up(foot, np.arange(foot[0]))), worded[:0])


def _ends_without_label(table: Table) -> bool:
    """Whether the last row has only numbers, an outcome among them, and new gaps."""
    last = table.frame.iloc[-1]
    filled = ~_is_blank(last)
    filled_before = ~_is_blank(table.frame.iloc[-2])
    if (filled & ~filled_before).any() or (filled == filled_before).all():
        return False
    is_outcome = np.array([table.wanted.is_outcome(name) for name in table.frame])
    has_outcome = filled[is_outcome].any() or not is_outcome.any()
    return bool(has_outcome and np.isfinite(parse(last[filled])[0]).all())


def _sums_up(
    table: Table, values: Values, words: pd.Series, block: Positions, parts: Sequence[Positions]
) -> bool:
    """Whether each row of `block` holds statistics of one of the `parts`, and not by chance."""
    is_proven = False
    for row in block.tolist():
        filled = np.flatnonzero(~_is_blank(table.frame.iloc[row])).tolist()
        columns = [values(i) for i in filled if np.isfinite(values(i)[row])]
        fitting = [p for p in parts if all(_is_statistic(x.item(row), x[p]) for x in columns)]
        if not columns or not fitting:
            return False
        is_label = bool((words[words.index.isin(fitting[0])] == words[row]).any())
        proves = any(_proves(x.item(row), x[fitting[0]], words[row], is_label) for x in columns)
        if is_label and not proves:
            return False
        is_proven |= proves
    return is_proven


def _is_statistic(value: float, trials: Float[np.ndarray, " trials"]) -> bool:
    """To as many decimals as `value` has."""
    trials = trials[np.isfinite(trials)]
    if len(trials) < _LEAST_TRIALS:
        return False
    sd = trials.std(ddof=1)
    centres = [trials.sum(), trials.mean(), 100 * trials.mean(), np.median(trials)]
    spreads = [sd, trials.std(), sd / np.sqrt(len(trials)), trials.min(), trials.max(), len(trials)]
    return bool(np.isclose([*centres, *spreads], value, rtol=1e-9, atol=_rounding(value)).any())


def _proves(value: float, trials: Float[np.ndarray, " trials"], word: str, is_label: bool) -> bool:
    """Whether `value` is a sum or an average that no trial would have by chance.

    If trials have the row's `word` too, it must be the very statistic that the word names.
    """
    trials = trials[np.isfinite(trials)]
    if value in trials and len(np.unique(trials)) <= len(trials) / 2:
        return False
    if "median" in word.casefold():
        statistics = [np.median(trials)]
    elif is_label:
        statistics = [trials.sum() if _SUM.search(word) else trials.mean()]
    else:
        statistics = [trials.sum(), trials.mean()]
    slack = min(_rounding(value), abs(value) * (1e-5 if is_label else 0.01))
    is_close = np.isclose(statistics, value, rtol=1e-9, atol=slack).any()
    return bool(is_close and (len(trials) >= 10 or not is_label))


def _rounding(value: float) -> float:
    decimals = np.format_float_positional(value).partition(".")[2]
    return 0.5 * 10.0 ** -len(decimals)
