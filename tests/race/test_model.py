import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import jaxbeh as jb
from benchmarks import study


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        ([], {"choice": "R", "stimulus": "r"}, "both `choice` and `stimulus`"),
        ([], {"correct": "acc", "stimulus": "S"}, "in place of"),
        (["v ~ match"], {}, "needs `stimulus`"),
        (["ndt ~ accumulator"], {}, "one ndt"),
        (["k ~ choice"], {}, "what the model explains"),
        (["B ~ E"], {}, "Did you mean 'k'"),
        (["k ~ E", "k ~ x"], {}, "two formulas"),
        (["k ~ E"], {"fixed": {"k": 1}}, "k is fixed"),
        ([], {"fixed": {"nd": 0.2}}, "Did you mean 'ndt'"),
        ([], {"fixed": {"A": -1}}, "at least 0"),
        ([], {"fixed": {"A": 0, "k": 0}}, "no distance"),
        ([], {"fixed": {"ndt": 0.3}, "max_ndt": 0.2}, "under 0.2"),
        ([], {"contaminant": 1}, "under 1"),
        ([], {"contaminant": True}, "finite number"),
        ([], {"choices": ["a", "a"]}, "different labels"),
        ([], {"priors": {"A": 0.5}}, "NumPyro"),
    ],
)
def test_a_bad_model_says_why(formulas, options, message):
    with pytest.raises(jb.ModelError, match=message):
        jb.RDM(*formulas, **options)


def test_a_model_is_immutable_and_prints_its_equations():
    model = study.model(max_ndt=0.4, fixed={"A": 0}, priors={"k_Intercept": dist.Normal(0, 2)})
    for line in ("log(k) ~ E", "logit(ndt / 0.4) ~ 1", "A = 0", "Normal(0, 2)", "Beta(2, 51)"):
        assert line in repr(model)
    with pytest.raises(AttributeError):
        model.rt = "other"
    with pytest.raises(TypeError):
        model.fixed["A"] = 1


def edited(trials, column, value):
    return trials.assign(**{column: trials[column].astype(object).mask(trials.index == 7, value)})


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (study.model(), lambda x: x.drop(columns="S"), "no column 'S'"),
        (study.model(), lambda x: edited(x, "R", "lefft"), r"'lefft' in 1 row \(row 7\)"),
        (jb.RDM(choice="R"), lambda x: edited(x, "R", "lefft"), "'lefft' .* is rare"),
        (study.model(), lambda x: edited(x, "S", "rihgt"), r"'rihgt' \(row 7\)"),
        (study.model(), lambda x: edited(x, "rt", "slow"), "'slow' in row 7"),
        (study.model(), lambda x: x.assign(S=x["S"].str[0]), "in the same labels"),
        (study.model(choices=["left", "rihgt"]), lambda x: x, "lacks 'right'"),
        (study.model(fixed={"ndt": 250}), lambda x: x, "faster than the fixed ndt"),
        (study.model(), lambda x: x.assign(match=1), "could mean two things"),
        (jb.RDM(choice="R"), lambda x: x.assign(R="left"), "needs two options"),
        (jb.RDM(correct="ok"), lambda x: x.assign(ok=x["subject"]), "should hold 1 or 0.* 2 and 3"),
        (
            study.model(),
            lambda x: x.assign(rt=x["rt"] * (1 + 999 * (x["subject"] == 2))),
            "one unit",
        ),
        (study.model(contaminant=0, fixed={"ndt": 0.5}), lambda x: x, "fixed ndt of 0.5"),
    ],
)
def test_bad_data_says_where(trials, model, change, message):
    with pytest.raises(jb.DataError, match=message):
        jb.fit(model, change(trials), by="subject")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("k ~ E + copy", {}, "effects of 'E' and 'copy'"),
        ("v ~ match * accumulator * S", {}, "cannot separate"),
        ("k ~ E + age", {}, "for any subject: within each, 'age' never varies"),
        ("k ~ same", {}, "'same' .* is 'x' on every trial"),
        ("k ~ log(subject)", {}, "not a finite number where subject is 0"),
        ("k ~ C(row)", {}, "row has 3,120 levels"),
        ("k ~ E", {"fixed": {"k_E[sped]": 0}}, r"Did you mean 'k_E\[speed\]'"),
        ("k ~ E", {"max_ndt": 400}, "looks like milliseconds"),
        ("k ~ C(E, Treatment('sped'))", {}, "E has 'accuracy', 'neutral' and 'speed'"),
        ("k ~ E", {"priors": {"k": dist.Normal()}}, "no free 'k'"),
        ("k ~ E", {"priors": {"A": dist.Uniform(0.2, 1)}}, "rules out"),
    ],
)
def test_a_design_that_cannot_be_estimated_names_its_terms(trials, formula, options, message):
    data = trials.assign(copy=trials["E"].str.upper(), same="x", row=trials.index)
    with pytest.raises(jb.ModelError, match=message):
        jb.fit(jb.RDM(formula, choice="R", stimulus="S", **options), data, by="subject")


@pytest.mark.slow
def test_every_row_left_out_is_counted(trials):
    data = trials.copy()
    data.loc[[0, 1], "rt"], data.loc[2, "rt"], data.loc[3, "rt"] = np.nan, 0, -0.2
    data.loc[4, "E"], data.loc[5, "R"] = None, "space"
    fit = jb.fit(study.model(choices=["right", "left"]), data, where={"subject": 0})
    counts = [int(note.split()[2].replace(",", "")) for note in fit.notes if "Left out" in note]
    assert counts == [2340, 3, 1, 1, 1]
    assert fit.trials().index.tolist() == list(range(6, 780))


@pytest.mark.slow
def test_labels_and_level_order_survive_in_every_table(trials, tmp_path):
    order, people = ["X", "A", "B"], ["s10", "s2", "007", "7"]
    data = trials.assign(
        E=pd.Categorical(trials["E"]).rename_categories(order),
        subject=np.array(people)[trials["subject"]],
    )
    jb.fit(study.model(), data, by="subject").save(tmp_path / "fit.nc")
    fit = jb.load(tmp_path / "fit.nc")
    for table in (*fit.tables().values(), fit.predict(), fit.contrast("k", "E")):
        assert table.iloc[:, 0].unique().tolist() == people
    for table in (fit.cells(), fit.trials(), fit.predict()):
        assert table["E"].cat.categories.tolist() == order
    assert fit.summary()["parameter"][4:6].tolist() == ["k_E[A]", "k_E[B]"]
    assert fit.contrast("k", "E")["contrast"][:3].tolist() == ["A - X", "B - X", "B - A"]
