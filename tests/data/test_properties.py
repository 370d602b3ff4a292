"""What the reader promises, over tables and folders made of the words that its rules look for."""

import ast
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxbeh as jb
from jaxbeh.cli.flags import Reading
from jaxbeh.core.preparation import prepare
from jaxbeh.core.request import Request
from jaxbeh.data.table import LEFT_OUT
from jaxbeh.data.wanted import Options

WORDS = [
    *("total", "Mean", "sum", "media", "average", "median", "M", "SD", "n", "min", "max", "count"),
    *("end of file", "instructions", "feedback", "break", "practice", "timeout", "missing"),
    *("rt", "choice", "subject", "order", "rt_raw", "file", "sheet", "# of", "a;b", "-", "?"),
]
NAMES = [
    *("order", "rt_raw", "rt_mean", "total", "mean", "n", "#", "# of items", "file", "sheet"),
    *("task", "sub", "trial", "index", "row", "data", "trials", "response", "subject_nr", "1"),
    *("contrast", "scale", "lower", "sum"),
]
STEMS = ["ChangeShape", "readme", "license", "summary", "trials", "cells", "mean", "exp", "s1"]
PLAIN_WORDS = [word for word in WORDS if not re.match("instr|feedback|break|end|prac", word)]


@st.composite
def tables(draw, words=WORDS, least=1):
    """Columns of words and of numbers, and times that differ, as real ones do."""
    generator = np.random.default_rng(draw(st.integers(0, 10**6)))
    size = draw(st.integers(least, 40))
    columns = {}
    for name in draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True)):
        labels = draw(st.lists(st.sampled_from(words), max_size=3, unique=True))
        values = generator.choice(labels or [0, 1, 2], size)
        columns[name] = np.sort(values) if draw(st.booleans()) else values
    columns["rt"] = (0.2 + generator.exponential(0.4, size)).round(4)
    return pd.DataFrame(columns)[draw(st.permutations(list(columns)))]


def left_out(notes):
    """The number of rows for each reason."""
    counts = {}
    for found in filter(None, map(LEFT_OUT.fullmatch, notes)):
        counts[found[3]] = counts.get(found[3], 0) + int(found[1])
    return counts


SAVERS = {
    "a.csv": lambda table, path: table.to_csv(path, index=False),
    "a.tsv": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "b.csv": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=","),
    "a.json": lambda table, path: table.to_json(path, orient="records"),
    "a.parquet": lambda table, path: table.to_parquet(path),
    "a.xlsx": lambda table, path: table.to_excel(path, index=False),
}


@settings(max_examples=200)
@given(table=tables(), form=st.sampled_from([None, *SAVERS]), name_all=st.booleans())
def test_a_clean_table_comes_back_whole(tmp_path_factory, table, form, name_all):
    source = tmp_path_factory.mktemp("clean") / form if form else table
    if form:
        SAVERS[form](table, source)
    read = jb.read(source, rt="rt", columns=list(table.drop(columns="rt")) if name_all else ())
    assert read[list(table)].to_numpy().tolist() == table.to_numpy().tolist()
    assert not left_out(read.attrs["notes"])


@st.composite
def untidy_files(draw):
    """The text, its trials, and the number of other rows for each true reason."""
    table = draw(tables(PLAIN_WORDS, least=20))
    generator = np.random.default_rng(draw(st.integers(0, 10**6)))
    table = table.assign(choice=np.resize(["left", "right"], len(table)))
    table.insert(0, "person", draw(st.sampled_from(["s1", "total", "mean"])))
    unanswered = np.arange(len(table)) % 7 == draw(st.integers(0, 9))
    table.loc[unanswered, ["choice", "rt"]] = np.nan
    gap = draw(st.sampled_from(["", "NA", "null", "n/a"]))
    header, *lines = table.to_csv(index=False, na_rep=gap, lineterminator="\n").splitlines()
    others = {
        "with nothing in them": ["," * (table.shape[1] - 1)] * draw(st.integers(0, 2)),
        "repeating the header": [header] * draw(st.integers(0, 2)),
    }
    for line in (line for extra in others.values() for line in extra):
        lines.insert(generator.integers(1, len(lines) + 1), line)
    if word := draw(st.sampled_from([None, "Total", "Mean", "Grand average"])):
        statistic = table["rt"].sum() if word == "Total" else table["rt"].mean()
        cells = {"person": word, "rt": f"{statistic:.4f}"}
        others["summing up the table"] = [",".join(cells.get(name, "") for name in table)]
        lines += others["summing up the table"]
    reasons = {reason: len(extra) for reason, extra in others.items() if extra}
    return "\n".join([header, *lines, ""]), table, reasons


@given(untidy_files())
def test_every_row_is_in_the_table_or_counted_for_its_true_reason(tmp_path_factory, untidy):
    text, table, reasons = untidy
    (path := tmp_path_factory.mktemp("untidy") / "a.csv").write_text(text)
    read = jb.read(path, rt="rt", columns="choice")
    np.testing.assert_array_equal(read["rt"], table["rt"])
    assert left_out(read.attrs["notes"]) == reasons


def as_fitted(source, model, **options):
    """All that a race's likelihood is given."""
    trials = prepare(model, Request(source, Options(**options))).trials
    predictors = trials.frame[list(model.predictors)].astype(str).to_numpy().tolist()
    return np.nan_to_num(trials.timing.lower, nan=-1).tolist(), trials.won.tolist(), predictors


@given(untidy=untidy_files(), deadline=st.sampled_from([None, 1.0]))
def test_a_file_and_its_dataframe_give_a_model_the_same_trials(tmp_path_factory, untidy, deadline):
    text, table, _ = untidy
    (path := tmp_path_factory.mktemp("untidy") / "a.csv").write_text(text)
    model = jb.RDM("k ~ person", deadline=deadline)
    expected = as_fitted(table, model)
    assert as_fitted(path, model) == expected
    assert as_fitted(pd.read_csv(path), model) == expected


def test_a_file_and_its_dataframe_give_the_same_fit(tmp_path, trials, fit):
    lines = trials.to_csv(index=False).splitlines()
    foot = ",".join({"rt": str(trials["rt"].mean())}.get(name, "") for name in trials)
    (tmp_path / "a.csv").write_text("\n".join([*lines[:500], lines[0], *lines[500:], foot]))
    for source in tmp_path / "a.csv", pd.read_csv(tmp_path / "a.csv"):
        again = jb.fit(fit.model, source, by="subject")
        np.testing.assert_allclose(again.summary()["estimate"], fit.summary()["estimate"], 1e-5)


# What a file holds, and the reason for which it may be skipped.
OTHER_FILES = {
    "": "with no rows",
    "trial,key,rt\n": "with no rows",
    "id,age\n1,20\n": "with other columns",
    "What is here\n\nrt\nis in milliseconds\n": "with other columns",
    "variable,meaning\nrt,response time\nkey,response\n": "with other columns",
    "\0\1\2": "with no table",
}
PATHS = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "", "old/", "results/", "a/b/"]),
    st.sampled_from(STEMS),
    st.sampled_from([".csv", ".txt", ".dat", ".003", ".iqdat", ".log", ""]),
)


@settings(max_examples=150)
@given(st.dictionaries(PATHS, st.none() | st.sampled_from(list(OTHER_FILES)), max_size=6))
def test_every_file_is_read_or_named_and_no_person_is_skipped(tmp_path_factory, contents):
    folder = tmp_path_factory.mktemp("tree")
    contents = {"first.csv": None, **contents}
    times = {name: 500 + i for i, name in enumerate(contents) if contents[name] is None}
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"trial,key,rt\n1,a,{times[name]}\n" if text is None else text)
    left_out_files = []
    while True:
        try:
            read = jb.read(
                folder, rt="rt", where=left_out_files and {"file": {"not": left_out_files}}
            )
            break
        except jb.DataError as error:  # A question, whose remedy must work.
            asked = suggested(error)["file"]["not"]
            assert set(asked) > set(left_out_files)
            left_out_files = asked
    skipped = [note.split(": ") for note in read.attrs["notes"] if note.startswith("Skipped")]
    for name, text in contents.items():
        reasons = [reason for reason, names in skipped if repr(name) in names]
        if text is None and times[name] / 1000 in read["rt"].tolist():
            assert not reasons
        else:
            (reason,) = reasons
            is_asked = "whose 'file' is" in reason and name.endswith(tuple(left_out_files))
            is_twin = "cannot be read, beside" in reason and text == "\0\1\2"
            assert is_asked or is_twin or reason.endswith(OTHER_FILES[text])
    assert read["rt"].is_unique


def suggested(error):
    """The `where` in a message, which its flags must repeat."""
    python, flags = re.search(r"where=(\{.*\}) \((--where .*?)\)(\.|;)( |$)", str(error)).groups()[
        :2
    ]
    where = ast.literal_eval(python)
    assert Reading(where=shlex.split(flags)[1::2]).reading()["where"] == where
    return where


def generic(kind, number, draw):
    column = draw(st.shared(st.sampled_from(["phase", "trial_type", "Screen Name"]), key="column"))
    label = {"answered": draw(st.sampled_from(["test", "total", "practice"])), "late": "timeout"}
    return {column: label.get(kind, kind)}


def gorilla(kind, number, draw):
    zones = {"answered": "response_keyboard", "late": "timelimit_screen", "fixation": "fixation"}
    zone = zones.get(kind, draw(st.sampled_from(["continue_button", "timelimit_screen"])))
    screen = "Screen 2" if kind in ("answered", "late") else kind
    timed_out = 1 if zone == "timelimit_screen" else None
    return {"Zone Type": zone, "Screen Name": screen, "Timed Out": timed_out}


def labjs(kind, number, draw):
    ending = {"answered": "response", "instructions": "response", "cue": "completion"}
    sender = "Target" if kind in ("answered", "late") else kind
    return {"sender": sender, "ended_on": ending.get(kind, "timeout")}


def jspsych(kind, number, draw):
    is_trial = kind in ("answered", "late")
    texts = {"instructions": "<p>Press any key to begin.</p>", "fixation": "<p>+</p>"}
    return {
        "trial_type": "html-keyboard-response",
        "trial_index": number,
        "time_elapsed": number,
        "stimulus": f"word {number % 3}" if is_trial else texts.get(kind, kind),
        "task": "response" if is_trial else None,
        "response_type": "key" if kind == "answered" else None,
    }


@pytest.mark.parametrize(
    ("program", "rt"),
    [(generic, "rt"), (gorilla, "Reaction Time"), (labjs, "duration"), (jspsych, "rt")],
)
@settings(max_examples=30)
@given(data=st.data(), deadline=st.sampled_from([None, 1.0]))
def test_a_suggested_where_keeps_exactly_the_trials(tmp_path_factory, program, rt, data, deadline):
    screens = data.draw(st.lists(st.sampled_from(["fixation", "feedback", "cue"]), unique=True))
    kinds = ["instructions"]
    for trial in range(24):
        kinds += [*screens, "late" if trial % 5 == 2 else "answered"]
    rows = []
    for number, kind in enumerate(kinds):
        times = {"answered": 400 + 3 * number, "instructions": 900}
        limit = 1000 if program in (gorilla, labjs) else None
        row = {"number": number, rt: times.get(kind, limit), **program(kind, number, data.draw)}
        rows.append(row | {"choice": "fj"[number % 7 % 2] if kind in times else None})
    pd.DataFrame(rows).to_csv(path := tmp_path_factory.mktemp("screens") / "a.csv", index=False)
    model = jb.RDM(rt=rt, deadline=deadline)
    try:
        table = prepare(model, Request(path)).trials
    except jb.DataError as error:
        if "where={" not in str(error):  # A cue is a word that no rule knows.
            assert program is generic
            assert "cue" in screens
            return
        where = suggested(error)
        trials = [i for i, kind in enumerate(kinds) if kind in ("answered", "late")]
        assert jb.read(path, where=where)["number"].tolist() == trials
        table = prepare(model, Request(path, Options(where))).trials
    fitted = ("answered", "late") if deadline else ("answered",)
    assert table.frame["number"].tolist() == [i for i, kind in enumerate(kinds) if kind in fitted]
