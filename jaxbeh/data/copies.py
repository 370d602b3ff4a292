"""Checks across files, so that nobody counts twice and no label splits in two."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from jaxtyping import UInt

from jaxbeh.data import numbers, selection
from jaxbeh.data.headers import fold_name
from jaxbeh.data.table import Table, stack
from jaxbeh.errors import DataError, listing

_SUMMARY = re.compile(r"summar|mean|average|aggregat|overview", re.IGNORECASE)
_BITS_OF_A_RUN = 32
_LEAST_RUNS = 10


def trials(table: Table) -> bytes:
    """A digest of the wanted columns, which is the same in whatever format they were saved."""
    frame = table.frame
    names = [name for name in frame if table.wanted.found_in([name])] or list(frame)
    hashes = _row_hashes(frame, sorted(set(map(fold_name, names))))
    return hashes.to_numpy().tobytes()


def _row_hashes(frame: pd.DataFrame, folded_names: list[str]) -> pd.Series:
    columns = {}
    for name, column in frame.items():
        if fold_name(name) in folded_names:
            codes, distinct = pd.factorize(column, use_na_sentinel=False)
            values, problems = numbers.parse(pd.Series(distinct))
            hashes = pd.util.hash_array(np.round(values, 6))
            is_word = (problems == "text").to_numpy()
            hashes[is_word] = [hash(str(word).casefold()) % 2**64 for word in distinct[is_word]]
            columns[fold_name(name)] = hashes[codes]
    return pd.util.hash_pandas_object(pd.DataFrame(dict(sorted(columns.items()))), index=False)  # pyright: ignore


def check(tables: Mapping[str, Table], named: Collection[str], column: str) -> list[str]:
    """Returns notes. Files that the user `named` one by one are taken to hold trials."""
    _require_one_encoding(tables)
    usual = np.median([len(table.frame) for table in tables.values()])
    for name in filter(_SUMMARY.search, tables):
        if len(tables[name].frame) < usual / 2 and name not in named:
            raise DataError(
                f"{name!r} is far shorter than the other files, and may sum them up. Leave it "
                f"out with {selection.phrase({column: {'not': [name]}})}; or, if it holds "
                "trials, name it beside its folder."
            )
    notes = []
    for one, others in _overlapping(tables).items():
        stems = sorted((name.rpartition(".")[0] for name in (one, *others)), key=len)
        is_named_as_copy = any(re.match(rf"{re.escape(stems[0])}[\W_]", x) for x in stems[1:])
        if is_named_as_copy or not all(tables[x].frame.equals(tables[one].frame) for x in others):
            extra = [one] if len(others) > 1 else others
            raise DataError(
                f"{one!r} has the same trials as {listing(others, most=3)}, wholly or in part, so "
                f"they would count twice. Leave one side out, as with "
                f"{selection.phrase({column: {'not': extra}})}."
            )
        notes.append(f"Read all of {listing([one, *others])}, which look like copies of one file.")
    return notes


def _overlapping(tables: Mapping[str, Table]) -> dict[str, list[str]]:
    """For a file, the smaller ones with which it shares more runs of trials than chance would."""
    names = sorted(tables, key=lambda name: (-len(tables[name].frame), len(name)))
    shared = set.intersection(*(set(map(fold_name, x.frame)) for x in tables.values()))
    if len(names) < 2 or not shared:
        return {}
    rt = next((x for x in shared if x == fold_name(tables[names[0]].wanted.rt)), None)
    whole = stack({name: tables[name] for name in names}, "")
    hashes = _row_hashes(whole.frame, sorted(shared)).to_numpy()
    files = pd.Index(names).get_indexer(pd.Index(whole.frame[""]))
    for times in (x for name, x in whole.frame.items() if fold_name(name) == rt):
        is_timed = numbers.parse(times)[0] > 0
        hashes, files = hashes[is_timed], files[is_timed]
    # The fewer the kinds of row, the longer a run must be to tell one file from another.
    length = min(len(hashes), int(np.ceil(_BITS_OF_A_RUN / np.log2(len(pd.unique(hashes)) + 2))))
    runs = pd.DataFrame({"run": _run_hashes(hashes, length), "file": files}).drop_duplicates()
    runs["first"] = runs.groupby("run")["file"].transform("min")
    sizes = runs["file"].value_counts()
    # Without times, people who saw the same stimuli and answered well have much in common.
    least_share = 0.1 if rt else 0.8
    found = defaultdict(list)
    pairs = runs.groupby(["first", "file"], as_index=False).size()
    for first, other, size in pairs.to_numpy():
        if first != other and size >= max(_LEAST_RUNS, least_share * sizes[other]):
            found[names[first]].append(names[other])
    return found


def _run_hashes(hashes: UInt[np.ndarray, " rows"], length: int) -> UInt[np.ndarray, " rows"]:
    """For each row, a hash of it and those just before it."""
    runs = np.zeros_like(hashes)
    for lag in range(length):
        runs = pd.util.hash_array(runs ^ np.roll(hashes, lag))
    return runs


def _require_one_encoding(tables: Mapping[str, Table]) -> None:
    """A wrong guess at one file's encoding would make new labels of the usual ones."""
    encodings = defaultdict(set)
    for table in tables.values() if any(x.encoding for x in tables.values()) else ():
        for column in (x for name, x in table.frame.items() if table.wanted.found_in([name])):
            for label in (x for x in map(str, column.unique()) if not x.isascii()):
                encodings[label].add(table.encoding or "Unicode")
    examples = {min(own): label for label, own in encodings.items() if len(own) == 1}
    if len(examples) > 1:
        shown = (f"{label!r} as {encoding}" for encoding, label in examples.items())
        raise DataError(
            f"The files seem to differ in their encoding, and give {listing(shown, quoted=False)}. "
            "Name the one that they share, as in encoding='cp1252', or save them all as UTF-8."
        )
