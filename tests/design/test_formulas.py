import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbeh as jb
from jaxbeh.data.table import Table
from jaxbeh.design.formula import parse
from jaxbeh.design.matrix import build, check_predictors
from jaxbeh.design.shorthand import by_person

FRAME = pd.DataFrame(
    itertools.product("pqr", [False, True], ["u", "v"], [0.5, 2.0, 7.0]), columns=[*"abc", "x"]
)
TERMS = ["a", "b", "c", "x", "a:b", "b:c", "a:x", "b:x", "a:b:c", "a:b:x"]


def matrix(terms, frame=FRAME):
    return build(parse(f"k ~ {terms}"), frame, len(frame))


@given(
    terms=st.lists(st.sampled_from(TERMS), min_size=1, max_size=4, unique=True),
    start=st.sampled_from("01"),
)
def test_a_design_spans_exactly_its_terms(terms, start):
    columns = [np.ones((len(FRAME), 1))] * int(start)
    for term in terms:
        factors = [name for name in term.split(":") if name != "x"]
        cell = FRAME.groupby(factors).ngroup() if factors else np.zeros(len(FRAME))
        slope = FRAME[["x"]].to_numpy() if "x" in term else 1
        columns.append(pd.get_dummies(cell).to_numpy(float) * slope)
    expected, built = np.hstack(columns), matrix(" + ".join([start, *terms]))
    got, rank = built.values[built.index[:, 0]], np.linalg.matrix_rank
    assert rank(expected) == rank(np.hstack([expected, got])) == rank(got) == got.shape[1]


def test_transforms_see_every_trial_not_each_distinct_value():
    built = matrix("center(x)", pd.DataFrame({"x": [1, 1, 1, 5]}))
    assert built.values[:, 1].tolist() == [-1, 3]


def test_a_reference_level_and_a_quoted_name():
    assert matrix("C(a, Treatment('q')):b + b").values.shape == (6, 6)
    assert matrix("C(a, Treatment('q'))").values[1].tolist() == [1, 0, 0]
    assert matrix("`set size`", FRAME.rename(columns={"x": "set size"})).columns[1] == "set size"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("k", "not a formula"),
        ("k ~ ", "not a formula"),
        ("k ~ a +", "Cannot read"),
        ("k ~ set size", "backticks"),
        ("k ~ `a", "Cannot read"),
        ("k ~ a[p]", "Cannot read"),
        ("k ~ 0", "no terms"),
        ("k ~ 1 | subject", "brackets of its own"),
        ("k ~ a * (1 | subject)", "brackets of its own"),
        ("k ~ (print(a) | subject)", "cannot call"),
        ("k ~ (1 | log(a))", "group effect"),
        ("k ~ print(a)", "cannot call 'print'"),
        ("k ~ log.__call__(x)", "cannot call"),
        ("k ~ a:offset(x)", "a term of its own"),
        ("k ~ a * offset(x)", "a term of its own"),
        ("k ~ log(offset(x))", "a term of its own"),
        ("k ~ a - offset(x)", "a term of its own"),
        ("k ~ offset(x) + offset(x)", "added once"),
        ("k ~ (offset(x) | subject)", "inside a group effect"),
        ("k ~ offset(2)", "one column"),
        ("k ~ offset()", "one column"),
        ("k ~ x + offset(x, 2)", "one column"),
        ("k ~ " + "*".join("abcdefghijklm"), "limit"),
    ],
)
def test_a_formula_names_only_columns_and_known_functions(text, message):
    with pytest.raises(jb.ModelError, match=message):
        parse(text)


def test_a_slope_by_person_is_on_the_term_as_it_was_written():
    frame = FRAME.rename(columns={"x": "set size"})
    formula = parse("k ~ I((`set size` + 1) * 2)")
    (varied,) = by_person([formula], ["k"], frame, ("a",), "within")
    assert build(varied.groups[0].effects, frame, len(frame)).values[:, 1].tolist() == [3, 6, 16]


def test_a_typo_cannot_turn_a_number_into_a_factor():
    table = Table(pd.DataFrame({"x": ["0.1", "0.2", "0.4", "O.8"]}))
    with pytest.raises(jb.DataError, match=r"'O.8' in row 3.*C\(x\)"):
        check_predictors(table, [parse("k ~ x")])
    assert check_predictors(table, [parse("k ~ C(x)")]) is table


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("d ~ (1|item)", "d ~ 1 + (1 | item)"),
        ("d ~ (0 + a || s) + a*b - 1", "d ~ a*b - 1 + (0 + a || s)"),
        ("d ~ a + (x | list/`the word`)", "d ~ a + (x | list) + (x | list:`the word`)"),
        ("d ~ `a|b` + (C(x, Treatment('+|')) | s:t)", "d ~ `a|b` + (C(x, Treatment('+|')) | s:t)"),
    ],
)
def test_group_terms_are_read_as_lme4_spells_them(text, written):
    assert str(parse(text)) == written
    assert parse(written) == parse(text)
