import ast
import re

import pandas as pd
import pytest

import jaxbeh as jb
from jaxbeh.data.reading import read_table
from jaxbeh.data.screens import require_trials_only
from jaxbeh.data.wanted import Options

JSPSYCH = {"trial_type": "html-keyboard-response", "trial_index": 0, "time_elapsed": 0}


def kept(columns, **options):
    frame = pd.DataFrame({"rt": [0.5, 0.6, 0.7, 0.8, 0.9, 1.0], **columns})
    return require_trials_only(read_table(frame, Options(**options), rt="rt"))


@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        ({"phase": ["Instructions2", *["test", "feedback"] * 2, "test"]}, "--where phase=test"),
        ({"Procedure[Trial]": ["BreakProc", *["TrialProc"] * 5]}, "Trial]=TrialProc"),
        ({"Zone Type": ["content_audio", "response_keyboard"] * 3}, "Type=response_keyboard"),
        (JSPSYCH | {"task": [None, *["respond"] * 5]}, "--where task=respond"),
        (JSPSYCH | {"trial_type": ["html-x", "image-x"] * 3}, "does not say which"),
        ({"phase": ["welcome", *[None] * 5]}, "phase!=welcome"),
        ({"n": ["1", "2", "3", "4", "5", "Mean"]}, "n=5"),
    ],
)
def test_other_screens_stop_a_fit_until_the_rows_are_chosen(columns, flags):
    with pytest.raises(jb.DataError, match=flags):
        kept(columns)
    name = list(columns)[-1] if "task" in columns else next(iter(columns))
    assert len(kept(columns, where={name: pd.Series(columns[name]).unique()}).frame) == 6


@pytest.mark.parametrize(
    "columns",
    [
        {"trial_type": ["congruent", "incongruent"] * 3},
        {"block": ["feedback", "no feedback", "other"] * 2},
        {"trial_type": ["feedback"] * 6},
        {"feedback_type": ["feedback", "silence"] * 3},
        {"word": ["welcome", "table"] * 3},
        {"task": ["gender", "friend"] * 3},
        {"item_type": ["practiced", "new"] * 3},
        {"task": ["retrieval practice", "restudy"] * 3},
        {"condition": ["practice", "rest"] * 3},
        {"practice": [0, 1, 2] * 2},
        {"practice": ["massed", "spaced"] * 3},
    ],
)
def test_conditions_are_not_taken_for_screens(columns):
    assert len(kept(columns).frame) == 6


@pytest.mark.parametrize(
    "columns",
    [
        {"stage": ["practice", *["main"] * 5]},
        {"Running": ["PracList", *["List1"] * 3, *[None] * 2]},
        {"practice": ["yes", *["no"] * 5]},
        {"isPractice": [True, *[False] * 5]},
        {"practice_loop.thisRepN": [0, *[None] * 5]},
        {"condition": ["warm-up", *["a"] * 3, *["b"] * 2]},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_practice_is_asked_about_and_both_answers_work(columns, tmp_path):
    frame = pd.DataFrame({"rt": [0.5, 0.6, 0.7, 0.8, 0.9, 1.0], **columns})
    frame.to_csv(tmp_path / "trials.csv", index=False)
    for source in frame, tmp_path / "trials.csv":
        with pytest.raises(jb.DataError, match=r"1 row .* may be practice") as error:
            require_trials_only(read_table(source, rt="rt"))
        answers = map(ast.literal_eval, re.findall(r"where=(\{.*?\}) \(", str(error.value)))
        tables = [require_trials_only(read_table(source, Options(x), rt="rt")) for x in answers]
        assert [table.frame["rt"].min() for table in tables] == [0.6, 0.5]
        assert [len(table.frame) for table in tables] == [5, 6]


def test_leaving_out_other_screens_does_not_choose_practice():
    phases = {"phase": ["welcome", "practice", *["test"] * 4]}
    with pytest.raises(jb.DataError, match=r"leave them out, give where=\{'phase': \['test'\]"):
        kept(phases, where={"phase": {"not": "welcome"}})


def test_a_prompt_is_asked_about():
    texts = ["<p>Press any key to begin.</p>", *["<p>RED</p>"] * 5]
    with pytest.raises(jb.DataError, match="stimulus=<p>RED</p>"):
        kept(JSPSYCH | {"stimulus": texts})


def test_only_a_trial_that_is_left_out_parts_its_neighbours():
    frame = pd.DataFrame({"event": ["go", "fixation", "go", "catch", "go"]})
    assert read_table(frame, Options({"event": "go"}), sequences=()).places.tolist() == [0, 1, 3]


@pytest.mark.parametrize(
    "model",
    [jb.RDM(), jb.Mixture(), jb.Learning(0.5), jb.SDT(stimulus="correct", response="choice")],
    ids=lambda model: type(model).__name__,
)
def test_every_model_asks(model):
    row = {"rt": 0.5, "choice": [0, 1] * 3, "correct": 1, "subject": 1}
    with pytest.raises(jb.DataError, match="--where screen=trial"):
        jb.fit(model, pd.DataFrame(row | {"screen": ["welcome", *["trial"] * 5]}))
