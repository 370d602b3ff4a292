"""Columns that may mean something else: errors given as accuracy, and times of either unit."""

import ast
import re

import numpy as np
import pandas as pd
import pytest

import jaxbeh as jb
from jaxbeh.core.preparation import prepare
from jaxbeh.core.request import Request
from jaxbeh.data.accuracy import scores
from jaxbeh.data.wanted import Options

IS_ERROR = np.arange(60) % 10 == 0
TIMES = np.linspace(0.3, 1, 60)
MODELS = {
    "race": lambda name: jb.RDM(correct=name),
    "diffusion": lambda name: jb.Wiener(correct=name),
    "learning": lambda name: jb.Learning(0.5, correct=name),
    "learning race": lambda name: jb.LearningRace(correct=name),
}


def accuracy(kind, name, values, **options):
    data = pd.DataFrame({name: values, "rt": TIMES})
    trials = prepare(MODELS[kind](name), Request(data, Options(**options))).trials
    return scores(trials.frame[name]).mean()


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Error", 1 * IS_ERROR),
        ("isErr", IS_ERROR),
        ("incorrect", np.where(IS_ERROR, "yes", "no")),
        ("outcome", 1.0 * IS_ERROR),
    ],
)
def test_a_column_of_errors_is_asked_about_and_both_answers_work(kind, name, values):
    with pytest.raises(jb.DataError, match="If it marks the errors") as raised:
        accuracy(kind, name, values)
    remedies = map(ast.literal_eval, re.findall(r"recode=(\{.*?\}\})", str(raised.value)))
    assert [accuracy(kind, name, values, recode=x) for x in remedies] == [0.9, 0.1]


@pytest.mark.parametrize("kind", MODELS)
def test_words_and_a_name_for_accuracy_are_believed(kind):
    assert accuracy(kind, "Error", np.where(IS_ERROR, "error", "correct")) == 0.9
    assert accuracy(kind, "key_resp.corr", 1 * IS_ERROR) == 0.1  # As after a reversal.
    assert accuracy(kind, "outcome", 1 - IS_ERROR) == 0.9


def test_counts_of_errors_are_asked_about():
    blocks = pd.DataFrame({"errors": [9, 6, 3, 1], "n": 20})
    with pytest.raises(jb.DataError, match="'n' minus 'errors'"):
        jb.fit(jb.Learning(0.5, correct="errors", count="n"), blocks)


def test_a_column_named_for_errors_is_simulated_in_words():
    drawn = jb.simulate(jb.Learning(0.5, correct="Error"), {"q": 1e-6, "x0": 20}, 10)
    assert set(drawn["Error"]) == {"correct"}


@pytest.mark.parametrize(
    ("name", "median", "spread", "is_asked"),
    [
        ("rt", 150, 0.2, True),
        ("rt", 300, 1.0, True),
        ("rt", 300, 0.5, True),
        ("run_time", 300, 0.2, True),
        ("RT (s)", 1200, 0.2, True),
        ("rt_ms", 150, 0.2, False),
        ("rt", 250, 0.3, False),
        ("rts", 3000, 1.0, False),
    ],
)
def test_times_that_may_be_minutes_long_are_asked_about(name, median, spread, is_asked):
    times = median * np.exp(spread * np.linspace(-2, 2, 41))
    data = pd.DataFrame({name: times})
    if is_asked:
        with pytest.raises(jb.DataError, match="could be seconds or milliseconds"):
            jb.read(data, rt=name)
        np.testing.assert_array_equal(jb.read(data, rt=name, rt_unit="s")[name], times)
    else:
        np.testing.assert_array_equal(jb.read(data, rt=name)[name], times / 1000)


def test_fractions_in_a_few_trials_of_each_person_are_asked_about():
    times = np.random.default_rng(0).uniform(250, 350, 120).round(2)
    few_each = pd.DataFrame({"rat": np.arange(20).repeat(6), "rt": times})
    with pytest.raises(jb.DataError, match="could be seconds or milliseconds"):
        jb.read(few_each, rt="rt")
    for ordinary in few_each.round(), few_each.assign(rat=1), few_each.assign(time_elapsed=0):
        assert jb.read(ordinary, rt="rt")["rt"].max() < 1
