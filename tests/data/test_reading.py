import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbeh as jb
from jaxbeh.data.labels import levels
from jaxbeh.data.reading import read_table

SECONDS = "".join(f"0.5{i}\n" for i in range(12))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "trials.csv"

    def read(text, encoding="utf-8", reader=jb.read, **options):
        path.write_bytes(text.encode(encoding))
        return reader(path, **{"rt": "rt", **options})

    return read


@given(
    rows=st.lists(
        st.tuples(
            st.sampled_from(["007", "s10", "müller", "a, b; c", 'say "x"', "None"]),
            st.integers(200, 999),
        ),
        min_size=2,
        max_size=30,
    ),
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    unit=st.sampled_from(["ms", "s", "comma"]),
    header=st.sampled_from([["subject id", "rt"], [" Subject_ID", "RT "]]),
    title=st.sampled_from(["", "Study 1, day 2; pilot\n\n"]),
    padding=st.sampled_from([[], [""], ["", ""]]),
)
def test_any_usual_form_reads_like_a_clean_file(
    read, rows, separator, ending, encoding, unit, header, title, padding
):
    def time(ms):
        return ms if unit == "ms" else str(ms / 1000).replace(".", "," if unit == "comma" else ".")

    text = io.StringIO()
    text.write(title.replace("\n", ending))
    lines = [[name, time(ms), *padding] for name, ms in rows]
    writer = csv.writer(text, delimiter=separator, lineterminator=ending)
    writer.writerows([header, lines[0], [], header, *lines[1:], ["", ""]])
    table = read(text.getvalue(), encoding, columns="subject id")
    assert table["subject id"].tolist() == [name for name, _ in rows]
    assert table["rt"].tolist() == [ms / 1000 for _, ms in rows]
    assert sum("Left out" in note for note in table.attrs["notes"]) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,time\n1,0.5\n", "no column 'rt'.*Available: 'a' and 'time'"),
        ("a,rts\n1,0.5\n", "Did you mean 'rts'"),
        ("RT,Rt\n0.4,0.5\n", "2 columns could be 'rt'"),
        ("title\n\na,rt\n1,0.5\n2,fast\n", "'fast' in row 5"),
        ("a,rt\n1,0.5\n2,inf\n", "'inf' in row 3"),
        ("a;rt\n1;0.5\n2;1.238.674.652\n", "row 3. A spreadsheet probably"),
        ("a;rt\n1;512\n2;1.234\n3;876\n", "'1.234' in row 3.*thousands"),
        ("a,rt\n1,0,5\n", "more values than its header.*row 2"),
        ("a,rt\n1,0.5\n1,2,3,4,5,6,7,8,9\n", "does not fit its header at line 3"),
        ('a,rt\n"1,0.5\n2,0.6\n', "stray quote"),
        ("a,rt,t\nx,500,9\na,t,rt\nx,9,500\n", "another header in row 3"),
        ('n\tword\trt\n1\t"He\t500\n2\tsaid\t510\n3\tgo"\t520\n', "quotation mark in row 2"),
        ("n key rt\n1 a 500\n2 a 510\n3 520\n", "too few values in row 4"),
        ("rt\n" + "".join(f"{500 + i}\n" for i in range(30)) + SECONDS, "rows 32, 33.*one unit"),
        ("rt\n500000\n600000\n", "microseconds"),
        ("a,rt\n1,45\n2,60\n", "seconds or milliseconds"),
        ("a,rt\n1,\n", "no positive response time"),
        ("a,rt\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_bad_files_name_the_cause(read, text, message):
    with pytest.raises(jb.DataError, match=message):
        read(text)


@pytest.mark.parametrize(
    "extra",
    ["Mean RT,550", "Grand Total,1650", "M,550\nSD,50", "Mittelwert,550", ",550", "COND,RT"],
)
def test_rows_that_sum_up_or_repeat_the_header_are_counted_out(read, extra):
    table = read(f"cond,rt\na,500\nb,600\na,550\n{extra}\n")
    assert table["rt"].tolist() == [0.5, 0.6, 0.55]
    assert table.attrs["notes"][0].startswith("Left out")


def test_subtotals_go_if_each_sums_up_its_own_trials(read):
    parts = "a,500\na,600\na,710\na Average,603.3\nb,400\nb,420\nb,470\nb Average,430\n"
    assert len(read(f"id,rt\n{parts}Grand Average,516.67\n")) == 6


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["10", "0,5", "1,250"], {}, [10, 0.5, 1.25]),
        (["10", "2", "1.125"], {}, [10, 2, 1.125]),
        (["1,000.5", "1 000", "1.000,5"], {}, [1000.5, 1000, 1000.5]),
        (["10", "50", "1,000"], {}, None),
        (["10", "50", "1.000"], {}, None),
        (["0.5", "50", "1,000"], {}, None),
        (["0,5", "50", "1.125"], {}, None),
        (["1,250", "2,500"], {}, None),
        (["10", "1,000", "2,000,000"], {"decimal": "."}, [10, 1000, 2e6]),
        (["10", "1.000", "1,250"], {"decimal": ","}, [10, 1000, 1.25]),
    ],
)
def test_a_mark_is_read_only_if_it_has_one_meaning(read, cells, options, expected):
    text = "x;rt\n" + "".join(f"{cell};500\n" for cell in cells)
    if expected:
        assert read(text, columns="x", **options)["x"].tolist() == expected
    else:
        with pytest.raises(jb.DataError, match="decimal mark or a thousands separator"):
            read(text, columns="x")


def test_thousands_that_pandas_took_for_decimals_are_asked_about():
    with pytest.raises(jb.DataError, match="point separates thousands"):
        jb.read(pd.DataFrame({"rt": [512, 1.234, 876.5, 640]}), rt="rt")


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize("header", ["correct rt", "correct,rt", "Study 1\ncorrect\trt", ""])
def test_files_of_numpy_savetxt(tmp_path, delimiter, header):
    rows = [[1, 0.5], [0, 0.625], [1, 0.75]]
    np.savetxt(
        tmp_path / "a.txt", rows, delimiter=delimiter, header=header, footer=header and "end"
    )
    names = None if header else ["correct", "rt"]
    for rt in "rt", None:
        table = jb.read(tmp_path / "a.txt", rt=rt, names=names)
        assert table[["correct", "rt"]].to_numpy().tolist() == rows


def test_the_encoding_is_stated_and_can_be_given(read):
    text = "level,rt\nà gauche,500\nprécision,600\n"
    assert "give the `encoding`" in read(text, "mac_roman").attrs["notes"][0]
    path_only = read(text, "mac_roman", reader=lambda path, rt: path)
    assert jb.read(path_only, encoding="mac_roman")["level"].tolist() == ["à gauche", "précision"]
    for wrong in "utf-8", "klingon":
        with pytest.raises(jb.DataError, match=f"encoding='{wrong}'"):
            jb.read(path_only, encoding=wrong)


def test_case_may_be_the_condition(read):
    text = "word,rt\n" + "RED,500\nred,600\n" * 10
    for options in {"columns": "word"}, {"where": {"word": "RED"}}:
        with pytest.raises(jb.DataError, match="may or may not be the same"):
            read(text, **options)
    apart = {"word": {"red": "red"}}
    assert read(text, columns="word", recode=apart)["word"].nunique() == 2
    assert read(text, where={"word": "RED"}, recode=apart)["rt"].tolist() == [0.5] * 10
    assert read(text, columns="word", recode={"word": {"red": "RED"}})["word"].nunique() == 1


def test_a_word_for_a_gap_may_be_a_person(read):
    text = "id,rt\n" + "NA,500\nJS,600\n" * 10
    with pytest.raises(jb.DataError, match="--recode id:NA=NA"):
        read(text, columns="id")
    assert set(read(text, columns="id", recode={"id": {"NA": "NA"}})["id"]) == {"NA", "JS"}
    assert read(text, columns="id", recode={"id": {"NA": None}})["id"].count() == 10
    assert read("id,rt\nNA,500\n" + "JS,600\n" * 10, columns="id")["id"].count() == 10


def test_where_can_leave_values_out(read):
    text = "id,rt\n01,500\n02,600\n,700\n03,800\n"
    assert read(text, where={"id": {"not": [2, None]}})["rt"].tolist() == [0.5, 0.8]
    with pytest.raises(jb.DataError, match="No row has 4"):
        read(text, where={"id": {"not": 4}})


def test_words_like_those_of_a_summary_can_be_labels(read):
    assert len(read("sex,rt\nF,500\nF,600\nM,550\n")) == 3
    assert len(read("task,rt\n" + "sum,500\nproduct,600\n" * 5 + "sum,550\n")) == 11
    assert len(read("word,rt\ncat,500\ndog,600\ncow,640\nmean,610\n")) == 4
    assert len(read('text,rt\n"one\ntwo, three",500\nfour,600\n')) == 2
    assert read("id,rt\n1.1,500\n1.10,600\n", columns="id")["id"].tolist() == ["1.1", "1.10"]


def test_units_and_missing_responses(read):
    table = read("a,rt\n1,45\n2,0\n3,-1\n4,None\n5,\n6,60\n", rt_unit="s")
    np.testing.assert_array_equal(table["rt"], [45, np.nan, np.nan, np.nan, np.nan, 60])
    assert "as milliseconds" in read('a,rt\n1,"1,450.5"\n2,500\n').attrs["notes"][0]
    lapses = pd.DataFrame({"rt": pd.to_timedelta([500, 250], unit="ms")})
    assert jb.read(lapses, rt="rt")["rt"].tolist() == [0.5, 0.25]


def test_where_selects_before_times_are_read(read):
    text = "phase,block,rt\nintro,,press space\nTest,1,500\ntest,2.0,600\ntest,3,700\n"
    assert read(text, where={"phase": "test", "block": [1, 2]})["rt"].tolist() == [0.5, 0.6]
    with pytest.raises(jb.DataError, match="No row has 'tset'"):
        read(text, where={"phase": "tset"})


def test_labels_are_merged_only_where_that_is_plain(read):
    table = read("key,rt\nleft,0.5\nLeft ,0.5\nleft,0.5\n", columns="key")
    assert set(table["key"]) == {"left"}
    assert "Read 'Left' in 'key' as 'left'." in table.attrs["notes"]
    assert read("id,rt\né,0.5\ne\u0301,0.5\n", columns="id")["id"].nunique() == 1
    with pytest.raises(jb.DataError, match="may or may not be the same"):
        read("key,rt\na,0.5\nA,0.5\n", columns="key")
    ids = read("id,rt\n1.1,0.5\n1.10,0.5\n", reader=read_table, label_columns=["id"])
    assert ids.frame["id"].tolist() == ["1.1", "1.10"]
    assert levels(pd.Series(["s10", "s2", "S1"])) == ["S1", "s2", "s10"]


def test_a_dataframe_is_left_unchanged():
    frame = pd.DataFrame({"RT": [500, 600], "key": ["left ", "left"]})
    before = frame.copy()
    assert jb.read(frame, rt="rt", columns="key")["rt"].tolist() == [0.5, 0.6]
    pd.testing.assert_frame_equal(frame, before)
    assert not frame.attrs


def test_rare_characters_in_utf_8_are_not_taken_for_another_encoding(read):
    assert set(read("E,rt\n" + "肠扳傅哀肠扳傅哀,0.5\n" * 40, columns="E")["E"]) == {
        "肠扳傅哀肠扳傅哀"
    }


@pytest.mark.parametrize("label", ["#", "####", "#FF0000"])
@pytest.mark.parametrize("separator", " ,")
def test_a_trial_with_no_header_may_start_like_a_comment(read, label, separator):
    text = f"{label}{separator}500\nx{separator}600\n" * 3
    assert read(text, names=["mask", "rt"])["mask"].tolist() == [label, "x"] * 3


def test_r_s_unquoted_row_names_and_a_short_first_row(read):
    assert read("key\trt\n1\ta\t\n3\tb\t600\n4\ta\t\n")["key"].tolist() == ["a", "b", "a"]
    assert len(read("1,a\n2,b,600\n3,a,500\n", names=["n", "key", "rt"])) == 3


def test_a_code_is_found_however_it_is_written(read):
    assert read("a;rt\n1;500,5\n2;9999,0\n", recode={"rt": {9999: None}})["rt"].count() == 1


def test_a_column_may_be_in_a_dataframe_s_index():
    frame = pd.DataFrame({"id": ["a", "b"], "rt": [0.5, 0.6]}).set_index("id")
    assert jb.read(frame, rt="rt", columns="id")["id"].tolist() == ["a", "b"]


def test_a_long_column_of_distinct_times_keeps_its_gaps(read):
    times = pd.Series(0.3 + np.arange(12_000) / 10_000).round(4).mask(lambda x: x.index % 50 == 0)
    table = read(pd.DataFrame({"id": 1, "rt": times}).to_csv(index=False, na_rep=" NA "))
    np.testing.assert_array_equal(table["rt"], times)
    texts = pd.DataFrame({"rt": times.map(str, na_action="ignore")})
    np.testing.assert_array_equal(jb.read(texts, rt="rt")["rt"], times)
