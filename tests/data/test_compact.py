"""A long file's compact columns give what its cells give as text."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxbeh as jb
from jaxbeh.data import compact, labels
from jaxbeh.data.files import read_file
from jaxbeh.data.reading import read_table
from jaxbeh.data.wanted import Options, Wanted

ROWS = 60
ODD_CELLS = [
    *("", " ", "NA", "NAN", "null", "None", "-", "inf", "-inf", "007", "-0", "+1", "1.250", "1e3"),
    *('"1,250"', "1.", " 0.5 ", "12345678901234567", "true", "[0.5]", "['a']", "a ", "A", "Mean"),
    *('"', '"a\nb"', "9999", "-1", "0", "1,2", "１"),
]
ODD_LINES = [
    *("", ",,,,", ",,NA,,", ",,,,NA", "id,key,rt,clock,size", "Total,,,,", "end of file,,,,"),
    *("1,a", "1,a,0.5,1,1,,7", "# a comment", ",,0.5,NA,", ",,0.5,,"),
]
OPTIONS = [
    *(Options(), Options(), Options({"id": 1}), Options({"key": {"not": "a"}})),
    *(Options(recode={"key": {"a": None}}), Options(decimal=","), Options(decimal=".")),
]


def odd_file(seed):
    """The text of a table with a few odd cells and lines, and how to read it."""
    generator = np.random.default_rng(seed)
    times = generator.lognormal(-0.3, 0.5, ROWS) * generator.choice([1, 1000])
    decimals = generator.choice([0, 3, 5, 17]) if times.mean() > 100 else generator.choice([3, 17])
    columns = [
        np.arange(ROWS) // 20,
        generator.choice(["a", "b"], ROWS),
        [f"{time:.{decimals}f}" for time in times],
        generator.integers(10**6, size=ROWS),
        [f"{size:.{generator.choice([3, 6])}f}" for size in generator.uniform(0, 9, ROWS)],
    ]
    cells = np.array(columns, dtype=object).T
    for _ in range(generator.integers(3)):
        rows = generator.integers(ROWS, size=generator.choice([1, 1, 20]))
        cells[rows, generator.integers(5)] = str(generator.choice(ODD_CELLS))
    lines = [",".join(map(str, row)) for row in cells]
    for _ in range(generator.integers(2)):
        lines.insert(generator.choice([0, 30, ROWS]), str(generator.choice(ODD_LINES)))
    text = "\n".join(["id,key,rt,clock,size", *lines, ""])
    separator = generator.choice([",", ",", "\t", ", ", " "])
    return text.replace(",", separator), OPTIONS[generator.integers(len(OPTIONS))]


def outcome(path, options, **columns):
    try:
        table = read_table(path, options, **columns)
    except jb.DataError as error:
        return pd.DataFrame(), str(error)
    return table.frame, table.notes


def assert_same_both_ways(monkeypatch, path, options, **columns):
    monkeypatch.setattr(compact, "LEAST_ROWS", np.inf)
    expected, expected_words = outcome(path, options, **columns)
    monkeypatch.setattr(compact, "LEAST_ROWS", 0)
    monkeypatch.setattr(compact, "_SAMPLE", 25)
    frame, words = outcome(path, options, **columns)
    assert words == expected_words
    pd.testing.assert_frame_equal(frame, expected, check_exact=True)


@pytest.mark.parametrize("seeds", [range(15), pytest.param(range(15, 300), marks=pytest.mark.slow)])
def test_odd_cells_and_lines_are_read_as_in_a_short_file(tmp_path, monkeypatch, seeds):
    columns = {"rt": "rt", "outcomes": ["rt", "key"], "label_columns": ["id", "key"]}
    for seed in seeds:
        text, options = odd_file(seed)
        (path := tmp_path / f"{seed}.csv").write_text(text, encoding="utf-8")
        assert_same_both_ways(monkeypatch, path, options, **columns)


@pytest.mark.slow
def test_the_files_that_are_easy_to_misread(monkeypatch):
    for path in (Path(__file__).parent / "files").iterdir():
        assert_same_both_ways(monkeypatch, path, Options())


def test_where_may_leave_only_the_numbers_whose_point_is_in_doubt(tmp_path, monkeypatch):
    sure = [f"1,{0.3 + i / 997:.6f}" for i in range(100)]
    doubtful = [f"2,{time}" for time in ("1.250", "1.300", "650", "720", "810")]
    (path := tmp_path / "a.csv").write_text("\n".join(["id,rt", *sure, *doubtful]))
    assert_same_both_ways(monkeypatch, path, Options({"id": 2}), rt="rt")
    with pytest.raises(jb.DataError, match="thousands"):
        jb.read(path, rt="rt", where={"id": 2})


def test_a_long_file_has_no_string_for_each_cell(tmp_path):
    generator = np.random.default_rng(0)
    keys = generator.choice(["left", "right"], compact.LEAST_ROWS)
    table = pd.DataFrame({"key": keys, "rt": generator.lognormal(size=len(keys)).round(6)})
    table.to_csv(path := tmp_path / "a.csv", index=False)
    frame = read_file(path, Wanted(("key", "rt"), "rt"), is_alone=True).frame
    assert labels.is_coded(frame["key"])
    assert frame["rt"].dtype == float
    pd.testing.assert_frame_equal(jb.read(path, rt="rt", columns="key"), table)


@pytest.mark.slow
def test_labels_keep_their_spelling_far_into_a_file(tmp_path):
    """pandas reads a long file in pieces, and may type each for itself."""
    rows = 400_000
    table = pd.DataFrame({"id": np.repeat(["1", "2", "1.10", "1.1"], rows // 4)})
    table["stamp"] = np.append(np.arange(rows - 1).astype(str), "007")
    table["rt"] = np.random.default_rng(0).lognormal(size=rows).round(6)
    table.to_csv(path := tmp_path / "a.csv", index=False)
    pd.testing.assert_frame_equal(jb.read(path, rt="rt", columns="id"), table, check_dtype=False)
