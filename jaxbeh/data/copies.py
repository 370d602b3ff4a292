"""Checks across files, so that nobody counts twice and no label splits in two."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

import numpy as np
import pandas as pd
from jaxtyping import Int, UInt

from jaxbeh.arguments import fold_name
from jaxbeh.data import numbers
from jaxbeh.data.table import Table, stack
from jaxbeh.errors import DataError, listing

_SUMMARY = re.compile(r"summar|mean|average|aggregat|overview", re.IGNORECASE)
_BITS_OF_A_RUN = 32
_LEAST_RUNS = 10


def trials(table: Table) -> bytes:
    """A digest of the wanted columns, which is the same in whatever format they were saved."""
    frame = table.frame
    names = [name for name in frame if table.wanted.found_in([name])] or list(frame)
    hashes = _row_hashes(frame, set(map(fold_name, names)))
    return hashes.to_numpy().tobytes()


def _row_hashes(frame: pd.DataFrame, folded_names: Collection[str]) -> pd.Series:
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


def check(
    tables: Mapping[str, Table], named: Collection[str], leave_out: Callable[[list[str]], str]
) -> list[str]:
    """Returns notes. Files that the user `named` one by one are taken to hold trials."""
    _require_one_encoding(tables)
    usual = np.median([len(table.frame) for table in tables.values()])
    for name in filter(_SUMMARY.search, tables):
        if len(tables[name].frame) < usual / 2 and name not in named:
            raise DataError(
                f"{name!r} is far shorter than the other files, and may sum them up. If it holds "
                f"trials, name it beside its folder.{leave_out([name])}"
            )
    notes, doubled, extra = [], [], []
    for one, others in _overlapping(tables).items():
        stem = re.escape(one.rpartition(".")[0])
        is_named_as_copy = any(re.match(rf"{stem}[ _(-]", other) for other in others)
        if not is_named_as_copy and all(tables[x].frame.equals(tables[one].frame) for x in others):
            notes.append(f"Read all of {listing([one, *others])}, which look like copies.")
            continue
        doubled.append(f"{one!r} has trials of {listing(others, most=3)}")
        is_merged = len(others) > 1 and not is_named_as_copy
        extra += [one] if is_merged else others
    if doubled:
        raise DataError(
            f"Trials would count twice: {'; '.join(doubled[:3])}. Give only the files to "
            f"read.{leave_out(extra)}"
        )
    return notes


def _overlapping(tables: Mapping[str, Table]) -> dict[str, list[str]]:
    """For a file, the smaller ones with which it shares more runs of trials than chance would."""
    names = sorted(tables, key=lambda name: (-len(tables[name].frame), len(name)))
    shared = set.intersection(*(set(map(fold_name, x.frame)) for x in tables.values()))
    if len(names) < 2 or not shared:
        return {}
    whole = stack({name: tables[name] for name in names}, "").frame
    files = pd.Index(names).get_indexer(pd.Index(whole[""]))
    hashes = _row_hashes(whole, shared).to_numpy()
    rt = tables[names[0]].wanted.rt
    times = numbers.parse(whole[rt])[0] if rt in whole else np.zeros(len(whole))
    timed = times > 0
    # How many bits one time adds to the evidence that two runs are the same.
    bits = -np.log2((pd.Series(times[timed]).value_counts(normalize=True) ** 2).sum() or 1)
    if bits > 0.5:
        runs = _run_hashes(hashes[timed], int(np.ceil(_BITS_OF_A_RUN / bits)))
        return _sharing(names, runs, files[timed], least_share=0.1)
    # Without times, people who answer well are alike. Only a file that merges others stands out.
    lengths = {name: len(table.frame) for name, table in tables.items()}
    return {
        one: parts
        for one, parts in _sharing(names, hashes, files, least_share=1).items()
        if len(parts) > 1 and sum(lengths[part] for part in parts) <= lengths[one]
    }


def _sharing(
    names: list[str],
    runs: UInt[np.ndarray, " rows"],
    files: Int[np.ndarray, " rows"],
    least_share: float,
) -> dict[str, list[str]]:
    """For a file, the later ones of whose distinct `runs` it has at least this share."""
    distinct = pd.DataFrame({"run": runs, "file": files}).drop_duplicates()
    distinct["first"] = distinct.groupby("run")["file"].transform("min")
    sizes = distinct["file"].value_counts()
    found = defaultdict(list)
    for first, other, size in distinct.groupby(["first", "file"], as_index=False).size().to_numpy():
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
    if not any(table.encoding for table in tables.values()):
        return
    encodings = defaultdict(set)
    for table in tables.values():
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
