"""Small files that are easy to misread. Each has 120 trials."""

import ast
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxbeh as jb
from jaxbeh.cli.main import main
from jaxbeh.core.preparation import prepare
from jaxbeh.core.request import Request
from jaxbeh.data.wanted import Options

FILES = Path(__file__).parent / "files"


def race(source, model, **options):
    """The rows that a race is fitted to, and how many of them are censored."""
    trials = prepare(model, Request(source, Options(**options))).trials
    return trials.frame, (~trials.timing.answered).sum()


@pytest.mark.parametrize(
    ("name", "rt", "column", "labels"),
    [
        ("total_is_a_level.csv", "rt", "sleep", {"partial", "total"}),
        ("gbk.csv", "rt", "subject", 2),
        ("shift_jis.csv", "rt", "level", {"一致", "不一致"}),
        ("jspsych_space.json", "rt", "response", {" ", "f", "j"}),
        ("submissive.sav", "rt", "rating", {1, 2, 3, 4, 5, 6}),
        ("order_and_raw.csv", "rt_raw", "order", {1, 2}),
        ("fast_dm.dat", "time", "response", {0, 1}),
    ],
)
def test_every_row_and_label_is_read(name, rt, column, labels):
    table = jb.read(FILES / name, rt=rt, columns=column)
    assert table[rt].count() == table[column].count() == 120
    assert labels in (set(table[column]), table[column].nunique())


@pytest.mark.parametrize("word", ["total", "Total", "Sum"])
def test_true_totals_go_from_under_a_level_called_total(tmp_path, word):
    clean = pd.read_csv(FILES / "total_is_a_level.csv")
    foot = pd.DataFrame([{"sleep": word, **clean[["correct", "rt"]].sum()}])
    pd.concat([clean, foot]).to_csv(tmp_path / "a.csv", index=False)
    for source in tmp_path / "a.csv", pd.read_csv(tmp_path / "a.csv"):
        assert jb.read(source).to_numpy().tolist() == clean.to_numpy().tolist()


def test_thousands():
    path = FILES / "thousands_in_predictor.csv"
    model = jb.RDM("v ~ match + reward", correct="correct")
    for source in path, pd.read_csv(path):
        with pytest.raises(jb.DataError, match=r"'1,000' and '5,000'.*decimal='.'"):
            race(source, model)
        assert set(race(source, model, decimal=".")[0]["reward"]) == {10, 50, 1000, 5000}
    path = FILES / "thousands_one_fraction.csv"
    expected = pd.read_csv(path, thousands=",")["rt"] / 1000
    for source in path, pd.read_csv(path):
        np.testing.assert_array_equal(jb.read(source, rt="rt")["rt"], expected)


def test_the_space_bar_is_a_response_in_every_form(tmp_path):
    frame = pd.read_json(FILES / "jspsych_space.json")
    frame.to_csv(tmp_path / "a.csv", index=False)
    for source in FILES / "jspsych_space.json", frame, tmp_path / "a.csv":
        assert race(source, jb.RDM(choice="response"))[0]["response"].nunique() == 3


def test_a_space_for_an_empty_cell_is_no_label(tmp_path):
    (tmp_path / "a.csv").write_text("cue,key,rt\n" + "a,f,500\nb,j,600\n ,f,700\na, , \n" * 5)
    frame, _ = race(tmp_path / "a.csv", jb.RDM("k ~ cue", choice="key"))
    assert (set(frame["cue"]), set(frame["key"])) == ({"a", "b"}, {"f", "j"})


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("gorilla_timeouts.csv", {"rt": "Reaction Time", "correct": "Correct"}),
        ("opensesame_timeouts.csv", {"rt": "response_time", "correct": "correct"}),
        ("opensesame_timeouts.csv", {"rt": "response_time", "choice": "response"}),
        ("timeout_label.csv", {"choice": "response"}),
        ("inquisit.iqdat", {"rt": "latency", "choice": "response"}),
    ],
)
def test_timeouts_are_censored_from_a_file_and_from_pandas(name, columns):
    for source in FILES / name, pd.read_csv(FILES / name, sep=None, engine="python"):
        frame, censored = race(source, jb.RDM(deadline=1, **columns))
        assert (len(frame), censored) == (120, 22)


def test_opensesame_s_timeouts_are_no_errors_without_a_deadline():
    path = FILES / "opensesame_timeouts.csv"
    for source in path, pd.read_csv(path):
        assert len(race(source, jb.RDM(rt="response_time", correct="correct"))[0]) == 98


def test_the_where_for_labjs_keeps_the_targets():
    model = jb.Mixture(rt="duration")
    with pytest.raises(jb.DataError) as raised:
        prepare(model, Request(FILES / "labjs.csv"))
    where = ast.literal_eval(re.search(r"where=(\{.*?\}) \(", str(raised.value))[1])
    trials = prepare(model, Request(FILES / "labjs.csv", Options(where))).trials
    assert trials.frame["sender"].tolist() == ["Target"] * 120


def test_the_sign_gives_the_response():
    signed = pd.read_csv(FILES / "signed_times.csv")
    for model in jb.RDM(choice="response"), jb.RDM(correct="response", deadline=3):
        frame, censored = race(FILES / "signed_times.csv", model)
        assert (frame["rt"].tolist(), censored) == (signed["rt"].abs().tolist(), 0)
    with pytest.raises(jb.DataError, match="negative_rt='signed'"):
        jb.fit(jb.Mixture(), signed)
    frame, _ = race(signed[["rt"]], jb.RDM(correct="positive"), negative_rt="signed")
    assert frame["positive"].tolist() == signed["response"].tolist()


def test_errors_signed_beside_keys_are_asked_about():
    signed = pd.read_csv(FILES / "signed_times.csv").assign(key=["f", "j"] * 60)
    with pytest.raises(jb.DataError, match="negative_rt='signed'"):
        race(signed, jb.RDM(choice="key"))
    assert len(race(signed, jb.RDM(choice="key"), negative_rt="early")[0]) == 98


@pytest.mark.parametrize("scale", [1, 1000, 1e6])
@pytest.mark.parametrize(
    "answer", [{"choice": "response"}, {"choice": "key"}, {"correct": "right"}]
)
def test_unanswered_trials_with_differing_negative_times_are_censored(scale, answer):
    data = pd.read_csv(FILES / "timeout_label.csv")
    late = data["response"] == "timeout"
    data["rt"] = data["rt"].astype(float).mask(late, -scale * np.linspace(0.5, 0.9, 120))
    data["key"] = data["response"].mask(late)
    data["right"] = data["response"] == "left"
    model = jb.RDM(deadline=1, **answer)
    could_be_early = scale == 1 and "correct" in answer
    if could_be_early:
        with pytest.raises(jb.DataError, match="negative_rt='missing'"):
            race(data, model)
    frame, censored = race(data, model, negative_rt="missing" if could_be_early else None)
    assert (len(frame), censored) == (120, 22)


def test_a_timeout_with_nothing_else_in_its_row_is_a_trial(tmp_path):
    (tmp_path / "a.csv").write_text("choice,rt\n" + "a,0.5\nb,0.6\n,\n\n" * 5)
    for source in tmp_path / "a.csv", pd.read_csv(tmp_path / "a.csv"):
        frame, censored = race(source, jb.RDM(deadline=1))
        assert (len(frame), censored) == (15, 5)


def test_a_file_with_no_header_takes_names(capsys):
    path = FILES / "no_header.txt"
    for rt in None, "rt":
        with pytest.raises(jb.DataError, match=r"no header.*4 columns.*`names`"):
            jb.read(path, rt=rt)
    table = jb.read(path, rt="rt", names=["block", "kind", "correct", "rt"])
    assert (len(table), table["rt"][0]) == (120, 0.562)
    for names in ["block", "kind", "rt"], ["a", "b", "c", "d", "rt"]:
        with pytest.raises(jb.DataError, match="`names`"):
            jb.read(path, rt="rt", names=names)
    flags = ["--names", "block,kind,correct,rt", "--where", "kind!=con", "--recode", "kind:inc=x"]
    assert main(["check", str(path), *flags]) == 0
    assert f"Kept {(table['kind'] == 'inc').sum()} rows" in capsys.readouterr().out


def test_a_folder_of_inquisit_files(tmp_path):
    shutil.copy(FILES / "inquisit.iqdat", tmp_path)
    assert len(jb.read(tmp_path, rt="latency")) == 120


@pytest.mark.parametrize("late", [0, 3])
@pytest.mark.parametrize("program", ["psychopy", "jspsych", "eprime"])
def test_other_screens_with_no_time_are_not_taken_for_timeouts(program, late):
    trials = pd.DataFrame({"rt": np.linspace(0.4, 0.9, 12), "correct": [1, 1, 0] * 4})
    trials.loc[: late - 1] = [np.nan, 0]
    trials, screens = {
        "psychopy": (trials.assign(**{"loop.thisN": range(12)}), {"cross.started": range(12)}),
        "jspsych": (trials.assign(stimulus=list("abcdefghijkl")), {"stimulus": ["Correct!"] * 12}),
        "eprime": (trials.assign(Procedure="TestProc"), {"Procedure": ["StudyProc"] * 12}),
    }[program]
    data = pd.concat([trials, pd.DataFrame(screens)], ignore_index=True).assign(subject=1)
    if program == "jspsych":
        data = data.assign(trial_type="html", trial_index=range(24), time_elapsed=range(24))
    model = jb.RDM(correct="correct", deadline=1)
    with pytest.raises(jb.DataError, match="12 rows") as raised:
        race(data, model)
    suggested = re.search(r"where=(\{.*\}) \(", str(raised.value))
    where = ast.literal_eval(suggested[1]) if suggested else {"Procedure": "TestProc"}
    frame, censored = race(data, model, where=where)
    assert (len(frame), censored) == (12, late)


def test_a_timeout_may_lack_whatever_follows_from_an_answer():
    derived = dict.fromkeys(["points", "correct", "x", "y", "mt", "feedback"], 1.0)
    data = pd.read_csv(FILES / "timeout_label.csv").assign(**derived, outcome_type="hit", subject=1)
    late = data.index[data["response"] == "timeout"]
    data.loc[late, ["response", "rt", *derived]] = np.nan
    data.loc[late, "outcome_type"] = "invalid"
    data.loc[late[0], "correct"] = 0
    assert race(data, jb.RDM(choice="response", deadline=1))[1] == 22


def test_a_where_on_one_column_does_not_vouch_for_the_others():
    data = pd.read_csv(FILES / "labjs.csv").assign(block="main")
    with pytest.raises(jb.DataError, match="--where block=main --where sender=Target"):
        jb.fit(jb.Mixture(rt="duration"), data, where={"block": "main"})


def test_no_where_is_suggested_for_what_is_answered_like_a_condition():
    data = pd.read_csv(FILES / "total_is_a_level.csv").assign(task=["instructed", "free"] * 60)
    with pytest.raises(jb.DataError, match="does not say which"):
        race(data, jb.RDM(correct="correct"))


def test_levels_that_are_one_number_stay_apart_in_a_factor(tmp_path):
    rows = "1.1,a,0.5\n1.10,b,0.6\n1.2,a,0.7\n" * 5
    (tmp_path / "a.csv").write_text(f"list,choice,rt\n{rows}")
    assert race(tmp_path / "a.csv", jb.RDM("k ~ C(list)"))[0]["list"].nunique() == 3
    assert set(race(tmp_path / "a.csv", jb.RDM("k ~ list"))[0]["list"]) == {1.1, 1.2}
