"""One table, saved as each kind of program saves it, reads back the same."""

import csv
import gzip
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import rdata
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

import jaxbeh as jb
from jaxbeh.data import cells, files

SHARED = Path(__file__).parents[3] / "shared" / "files"
NAMES = ["subject id", "rt"]


def delimited(separator, gap, quoting=csv.QUOTE_MINIMAL, encoding="utf-8", cell=str):
    def write(rows, path):
        text = io.StringIO()
        lines = [[name, gap if ms is None else cell(ms)] for name, ms in rows]
        csv.writer(text, delimiter=separator, quoting=quoting).writerows([NAMES, *lines])
        path.write_bytes(text.getvalue().encode(encoding))

    return write


def r_table(rows, path):
    lines = [f'"{i}" "{name}" {ms or "NA"}' for i, (name, ms) in enumerate(rows, 1)]
    path.write_text("\n".join(['"subject id" "rt"', *lines]), encoding="utf-8")


def as_json(shape):
    def write(rows, path):
        records = [dict(zip(NAMES, row, strict=True)) for row in rows]
        path.write_text(shape(records), encoding="utf-8")

    return write


def workbook(rows, path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this study"])
    sheet = book.create_sheet("trials")
    for row in [["Study 1"], [], [None, " Subject_ID", "RT"], *([None, *row] for row in rows)]:
        sheet.append(row)
    book.save(path)


def eprime(rows, path):
    def frame(level, *lines):
        return [f"Level: {level}", "*** LogFrame Start ***", *lines, "*** LogFrame End ***"]

    lines = ["*** Header Start ***", "LevelName: Session", "Session: 1", "*** Header End ***"]
    for name, ms in rows:
        lines += [f"\t\t{x}" for x in frame(3, f"rt: {ms or 0}")] + frame(2, f"subject id: {name}")
    path.write_text("\r\n".join(lines + frame(1, "Session: 1")), encoding="utf-16", newline="")


def frame_of(rows):
    return pd.DataFrame(rows, columns=["subject_id", "rt"], dtype=object).astype({"rt": float})


def compressed(rows, path):
    frame_of(rows).to_csv(path, index=False)


def vectors(rows):
    return {name: column.to_numpy() for name, column in frame_of(rows).items()}


FORMS = {
    "tabs.csv": delimited("\t", ""),
    "jspsych.csv": delimited(",", "null", csv.QUOTE_ALL),
    "jspsych5.csv": delimited(",", "-1", csv.QUOTE_ALL),
    "opensesame.csv": delimited(",", "undefined", csv.QUOTE_ALL),
    "psychopy.csv": delimited(",", "[]", encoding="utf-8-sig", cell=lambda ms: f"[{ms / 1000}]"),
    "bids.tsv": delimited("\t", "n/a", cell=lambda ms: ms / 1000),
    "excel.csv": delimited(";", "#NULL!", encoding="cp1252", cell=lambda ms: f"{ms},0"),
    "eprime.xls": delimited("\t", "NULL", encoding="utf-16"),
    "r.txt": r_table,
    "array.json": as_json(lambda x: json.dumps(x, indent=1)),
    "lines.jsonl": as_json(lambda x: "\n".join(map(json.dumps, x))),
    "jatos.txt": as_json(lambda x: f"{json.dumps(x[:1])}\n{json.dumps(x[1:])}"),
    "wrapped.json": as_json(lambda x: json.dumps({"study": {"year": 1}, "responses": x})),
    "columns.json": as_json(lambda x: pd.DataFrame(x).to_json()),
    "split.json": as_json(lambda x: pd.DataFrame(x).to_json(orient="split")),
    "book.xlsx": workbook,
    "eprime.txt": eprime,
    "spss.sav": lambda rows, path: pyreadstat.write_sav(frame_of(rows), path),
    "a.parquet": lambda rows, path: frame_of(rows).to_parquet(path),
    "a.feather": lambda rows, path: frame_of(rows).to_feather(path),
    "a.dta": lambda rows, path: frame_of(rows).to_stata(path, write_index=False, version=118),
    **dict.fromkeys(["a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.csv.zip"], compressed),
    "vectors.mat": lambda rows, path: savemat(path, vectors(rows)),
    "struct.mat": lambda rows, path: savemat(path, {"study": {"data": vectors(rows), "n": 1}}),
    "structs.mat": lambda rows, path: savemat(path, {"t": frame_of(rows).to_records(index=False)}),
    "cells.mat": lambda rows, path: savemat(
        path, {"c": np.array([NAMES, *([name, ms or np.nan] for name, ms in rows)], dtype=object)}
    ),
    "r.rds": lambda rows, path: rdata.write_rds(
        path, frame_of(rows).astype({"subject_id": "string[python]"})
    ),
}
ROW = st.sampled_from(["007", "s10", "müller", "a, b; c", "None", "1.10"])
ROWS = st.builds(
    lambda first, rest: [first, *rest],
    st.tuples(st.just("s1"), st.integers(200, 1999)),
    st.lists(st.tuples(ROW, st.none() | st.integers(200, 1999)), min_size=1, max_size=12),
)


def assert_reads_as(source, rows):
    table = jb.read(source, rt="rt", columns="subject id")
    assert table["subject id"].tolist() == [name for name, _ in rows]
    np.testing.assert_allclose(table["rt"], [(ms or np.nan) / 1000 for _, ms in rows], rtol=1e-15)
    return table


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=10)
@given(rows=ROWS)
def test_each_form_reads_back(tmp_path_factory, form, rows):
    path = tmp_path_factory.mktemp("forms") / form
    FORMS[form](rows, path)
    assert_reads_as(path, rows)


@settings(max_examples=25)
@given(
    parts=st.lists(
        st.tuples(st.sampled_from(sorted(set(FORMS) - {"psychopy.csv", "bids.tsv"})), ROWS),
        min_size=1,
        max_size=4,
    )
)
def test_a_folder_of_mixed_forms_is_one_table(tmp_path_factory, parts):
    folder = tmp_path_factory.mktemp("folder")
    names = [f"p{8 + i}{form}" for i, (form, _) in enumerate(parts)]
    for name, (form, rows) in zip(names, parts, strict=True):
        FORMS[form](rows, folder / name)
    table = assert_reads_as(folder, [row for _, rows in parts for row in rows])
    assert table["file"].tolist() == np.repeat(names, [len(rows) for _, rows in parts]).tolist()


@settings(max_examples=10)
@given(rows=ROWS)
def test_polars_and_arrow_read_as_pandas_does(rows):
    columns = {"Subject ID": [name for name, _ in rows], "RT": [ms for _, ms in rows]}
    for table in pl.DataFrame(columns), pl.LazyFrame(columns), pa.table(columns):
        assert_reads_as(table, rows)


def test_factors_keep_their_order(tmp_path):
    order = ["speed", "accuracy"]
    frame = pd.DataFrame({"E": pd.Categorical(order[::-1], order)})
    rdata.write_rda(tmp_path / "a.RData", {"trials": frame, "other": pd.DataFrame({"x": [1.0]})})
    labels = {"E": {1: "speed", 2: "accuracy"}}
    pyreadstat.write_sav(
        pd.DataFrame({"E": [2, 1]}), tmp_path / "a.sav", variable_value_labels=labels
    )
    polars = pl.DataFrame({"E": order[::-1]}, schema={"E": pl.Enum(order)})
    for source in tmp_path / "a.RData", tmp_path / "a.sav", polars:
        column = jb.read(source, columns="E")["E"]
        assert (column.tolist(), list(column.cat.categories)) == (order[::-1], order)
    labels = {"rt": {9999: "No response"}}
    pyreadstat.write_sav(
        pd.DataFrame({"rt": [500, 9999]}), tmp_path / "b.sav", variable_value_labels=labels
    )
    assert jb.read(tmp_path / "b.sav", rt="rt")["rt"].count() == 1
    assert jb.read(tmp_path / "a.sav")["E_code"].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("text", "rt"),
    [
        ("subject_nr,response,response_time\n1,z,500\n1,None,2000\n", "response_time"),
        ("Timed Out,Reaction Time\n,500\n1,2000\n", "Reaction Time"),
    ],
)
def test_a_timeout_that_is_logged_as_the_limit_is_no_response(tmp_path, text, rt):
    (tmp_path / "a.csv").write_text(text)
    np.testing.assert_array_equal(jb.read(tmp_path / "a.csv", rt=rt)[rt], [0.5, np.nan])


def test_lists_of_one_response_are_unwrapped_and_longer_ones_refused():
    frame = pd.DataFrame({"key": [["left"], [], ["right"]], "rt": [[0.5], [], [0.6]]})
    table = jb.read(frame, rt="rt", columns="key").dropna()
    assert table.to_numpy().tolist() == [["left", 0.5], ["right", 0.6]]
    with pytest.raises(jb.DataError, match=r"row 0\. Each is a list of several"):
        jb.read(pd.DataFrame({"rt": [[0.5, 0.9], [0.6]]}), rt="rt")


def test_a_value_is_erased_only_if_its_label_says_that_it_is_missing(tmp_path):
    frame = pd.DataFrame({"rt": [500, 620, 9999, 9998], "speed": [1, 4, 7, 3]})
    words = {
        "rt": {9998: "Missing", 9999: "keine Antwort"},
        "speed": {1: "too slow", 7: "dismissive"},
    }
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=words)
    frame.to_stata(tmp_path / "a.dta", value_labels=words)
    for path in tmp_path / "a.sav", tmp_path / "a.dta":
        with pytest.raises(jb.DataError, match=r"keine Antwort.*--recode rt:9999="):
            jb.read(path, rt="rt")
        table = jb.read(path, rt="rt", columns="speed", recode={"rt": {"9999": None}})
        np.testing.assert_array_equal(table["rt"], [0.5, 0.62, np.nan, np.nan])
        assert table["speed"].tolist() == [1, 4, 7, 3]


def test_an_r_workspace_may_hold_functions_models_and_matrices():
    table = jb.read(Path(__file__).parent / "files" / "workspace.RData", rt="rt")
    np.testing.assert_array_equal(table["rt"], [0.51, 0.62, np.nan, 0.48, 0.7])
    assert list(table) == ["cond", "x", "rt", "p.1", "p.2", "z"]


def test_a_matlab_matrix_takes_names_and_a_single_value_belongs_to_every_trial(tmp_path):
    savemat(path := tmp_path / "a.mat", {"data": [[1, 500], [0, 600], [1, 700]]})
    with pytest.raises(jb.DataError, match="A matrix needs `names`"):
        jb.read(path, rt="rt")
    assert jb.read(path, rt="rt", names=["correct", "rt"])["rt"].tolist() == [0.5, 0.6, 0.7]
    savemat(path, {"s": {"id": "s1", "rt": [500, 600, 700], "screen": [800, 600]}})
    table = jb.read(path, rt="rt")
    assert table["id"].tolist() == ["s1"] * 3
    assert "Skipped 'screen'" in table.attrs["notes"][0]
    with pytest.raises(jb.DataError, match="differ in length"):
        jb.read(path, rt="rt", columns="screen")
    savemat(path, {"rt": np.arange(500, 530), "key": "fj" * 15})
    assert jb.read(path, rt="rt")["key"].tolist() == ["f", "j"] * 15


def test_a_compressed_file_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_BYTES", 10_000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"rt\n" + b"500\n" * 10_000, mtime=0))
    with pytest.raises(jb.DataError, match=r"unpacked.*the limit is"):
        jb.read(tmp_path / "a.csv.gz", rt="rt")


def test_like_sheets_must_be_chosen_and_merged_labels_fill_their_rows(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    for sheet, ms in (book.active, 500), (book.create_sheet("clean"), 600):
        for row in ["id", "rt"], ["a", ms], [None, ms]:
            sheet.append(row)
        sheet.merge_cells("A2:A3")
    book.save(path)
    with pytest.raises(jb.DataError, match="sheets 'Sheet' and 'clean'"):
        jb.read(path, rt="rt")
    table = jb.read(path, rt="rt", where={"sheet": "clean"})
    assert table[["id", "rt"]].to_numpy().tolist() == [["a", 0.6], ["a", 0.6]]
    assert len(jb.read(path, rt="rt", columns="sheet")) == 4


def test_an_e_prime_block_s_response_counts_once(tmp_path):
    eprime([("a", 500), ("b", 600)], tmp_path / "log.txt")
    text = (tmp_path / "log.txt").read_text(encoding="utf-16")
    inner = text[text.index("\t\tLevel: 3") : text.index("Level: 2")]
    text = text.replace(inner, inner * 3).replace("subject id: a", "Ask.RT: 900")
    (tmp_path / "log.txt").write_text(text)
    assert jb.read(tmp_path / "log.txt", rt="Ask.RT")["Ask.RT"].count() == 1
    assert jb.read(tmp_path / "log.txt", rt="rt")["rt"].tolist() == [0.5, 0.5, 0.5, 0.6]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", b'[{"rt": 500}, {"rt": 6', "cut short"),
        ("a.xlsx", b"PK\x03\x04 and no more", "cannot be opened as a workbook"),
        ("a.sav", b"$FL2 and no more", "cannot be opened as an SPSS file"),
        ("a.rds", b"rt\n500\n", "cannot be opened as R data"),
        ("a.parquet", b"PAR1 and no more", "cannot be opened as Parquet"),
        ("a.dta", b"rt\n500\n", "cannot be opened as a Stata file"),
        ("a.mat", b"MATLAB 7.3".ljust(124) + b"\x00\x02IM", "version 7.3.*-v7"),
        ("a.csv.gz", gzip.compress(b"rt\n500\n", mtime=0)[:-9], "Cannot read"),
        ("a.edat3", b"\xd0\xcf\x11\xe0", "E-DataAid"),
        ("a.csv", bytes(range(256)), "not a text table"),
        ("a.csv", b"n,rt_raw,,rt,order\n2,0.5,0.6,0.55,1\n", "PsychoPy's summary"),
    ],
)
def test_what_cannot_be_read_says_why(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(jb.DataError, match=message):
        jb.read(tmp_path / name, rt="rt")


def test_limits_are_refused_before_the_work(tmp_path):
    with (tmp_path / "long.csv").open("wb") as file:
        file.truncate(files.MOST_BYTES + 1)
    header = ",".join(["rt", *(f"c{i}" for i in range(9999))])
    (tmp_path / "hollow.csv").write_text(header + "\n1" * 60_000)
    (tmp_path / "tall.csv").write_text("rt" + "\n" * (cells.LIMITS["rows"] + 2))
    with zipfile.ZipFile(tmp_path / "far.xlsx", "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", '<dimension ref="A1:XFD1048576"/>')
    for name in "long.csv", "hollow.csv", "tall.csv", "far.xlsx":
        with pytest.raises(jb.DataError, match="the limit is"):
            jb.read(tmp_path / name, rt="rt")


@pytest.mark.skipif(not SHARED.exists(), reason="the labs' files are not beside this checkout")
def test_labs_own_files_give_their_counts_and_medians():
    for row in pd.read_csv(SHARED / "expected.csv").itertuples():
        where = dict([row.where.split("=")]) if isinstance(row.where, str) else None
        if row.file == "psychopy_wide.xlsx":
            with pytest.raises(jb.DataError, match="CSV file with a row per trial"):
                jb.read(SHARED / row.file, rt=row.rt)
            continue
        times = jb.read(SHARED / row.file, rt=row.rt, where=where)[row.rt]
        found = row.file, times.count(), times.median()
        assert found == (row.file, row.n_rt, pytest.approx(row.median_rt_seconds, abs=1e-6))
        if where:
            with pytest.raises(jb.DataError, match=f"--where '?{row.where}"):
                jb.fit(jb.Mixture(rt=row.rt), SHARED / row.file)
