"""People are never run together unasked, and one person's trials are not asked about."""

import numpy as np
import pandas as pd
import pytest

import jaxbeh as jb
from jaxbeh.cli.main import main
from jaxbeh.core.preparation import prepare
from jaxbeh.core.request import Request
from jaxbeh.data.people import sign_of_people, unnamed_people

WHO = np.repeat([11, 12, 13], 40)
TRIAL = np.tile(np.arange(40), 3)
MODELS = {
    "race": jb.RDM(correct="correct"),
    "diffusion": jb.Wiener(correct="correct"),
    "times": jb.Times(),
    "mixture": jb.Mixture(),
    "learning": jb.Learning(0.5),
    "learning race": jb.LearningRace(),
    "observer": jb.SDT(stimulus="old", response="correct", subject=None),
}
RACE = MODELS["race"]


def study(**columns):
    generator = np.random.default_rng(0)
    outcomes = {"correct": generator.binomial(1, 0.8, 120), "rt": generator.uniform(0.3, 1, 120)}
    return pd.DataFrame({**columns, "old": np.resize([0, 1], 120), **outcomes})


def prepared(model, data, **options):
    return prepare(model, Request(data, **options))


@pytest.mark.parametrize("name", MODELS)
def test_every_model_follows_one_rule(name):
    model = MODELS[name]
    apart = prepared(model, study(subj_idx=WHO))
    assert apart.by == ("subj_idx",)
    assert any("'subj_idx' was fitted apart" in note for note in apart.notes)
    with pytest.raises(jb.DataError, match=r"'ID' may name several .* by='ID'.* pool=True"):
        prepared(model, study(ID=WHO))
    with pytest.raises(jb.DataError, match="'trial' start again where 'kto' changes"):
        prepared(model, study(kto=WHO, trial=TRIAL))
    pooled = prepared(model, study(subj_idx=WHO), pool=True)
    assert pooled.by == ()
    assert any(note.startswith("Pooled the trials") for note in pooled.notes)


@pytest.mark.parametrize(
    "name",
    [
        *("Subject", "subjects", "subjID", "subject_nr", "Subject #", "participant*", "ppt"),
        *("Participant Private ID", "sub_id", "PID", "PROLIFIC_PID", "Versuchsperson", "VP"),
        *("participante", "被试", "observer", "rat", "MouseID", "monkey"),
    ],
)
def test_a_usual_name_is_taken_for_people(name):
    assert prepared(RACE, study(**{name: WHO})).by == (name,)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"sub": WHO}, "'sub' may name"),
        ({"S": WHO}, "'S' may name"),
        ({"name": np.resize(["ann", "bo", "cy"], 120), "trial": np.arange(120) // 3}, "'name'"),
        ({"id": np.random.default_rng(0).permutation(WHO)}, "'id' may name"),
        ({"trial": TRIAL}, "start again, and no column says why"),
        ({"block": np.tile(TRIAL[:40] // 20, 3), "trial": TRIAL % 20}, "start again"),
        ({"animal": np.resize(["cat", "dog"], 120)}, "as a stimulus does"),
        ({"subject": np.where(TRIAL == 0, WHO, np.nan)}, "empty in 98%"),
        ({"subject": np.arange(120)}, "a single trial of each"),
        ({"participant": 4, "subject": np.repeat(["maths", "art"], 60)}, "names one person"),
    ],
)
def test_a_weaker_sign_is_a_question(columns, message):
    with pytest.raises(jb.DataError, match=message):
        prepared(RACE, study(**columns))
    assert prepared(RACE, study(**columns), pool=True).by == ()


@pytest.mark.parametrize(
    "columns",
    [
        {"ID": np.arange(120)},
        {"id": np.resize([1, 2, 3], 120), "trial": np.arange(120)},
        {"S": np.resize(["left", "right"], 120)},
        {"p": np.repeat([0.2, 0.5, 0.8], 40)},
        {"animal": WHO > 11},
        {"Block": WHO, "Trial": TRIAL},
        {"blocks.thisN": WHO, "trials.thisN": TRIAL},
        {"trial": np.append(np.arange(20), np.arange(100))},
        {"trial": np.arange(120) // 3},
        {"participant": "p1", "trial": TRIAL, "animal": WHO, "name": WHO},
        {"subject_age": WHO, "mouse.x": WHO, "rate": WHO, "subtask": WHO},
    ],
)
def test_one_person_is_not_asked_about(columns):
    assert prepared(RACE, study(**columns)).by == ()


def test_a_condition_explains_a_counter_only_if_it_changes_with_it():
    model = jb.RDM("k ~ cue", correct="correct")
    assert prepared(model, study(cue=WHO, trial=TRIAL)).by == ()
    with pytest.raises(jb.DataError, match="start again"):
        prepared(model, study(cue=np.linspace(0, 1, 120), trial=TRIAL))


def test_people_who_are_named_are_left_as_they_are():
    data = study(rat=WHO, trial=TRIAL % 10, code=TRIAL // 20)
    for model in [
        jb.RDM(correct="correct", subject="rat"),
        jb.RDM("k ~ (1 | rat)", correct="correct"),
        jb.RDM("k ~ C(subject)", correct="correct"),
    ]:
        assert prepared(model, data.assign(subject=WHO)).by == ()
    assert prepared(RACE, data, by=("rat",)).by == ("rat",)


def test_what_compares_people_is_not_fitted_to_each():
    data = study(subject=WHO, age=np.where(WHO > 11, "old", "young"), item=TRIAL)
    for model, by, message in [
        (jb.RDM("k ~ age", correct="correct"), (), "only one value of 'age'.* subject='subject'"),
        (RACE, ("age",), "several to a value of 'age'.* add 'subject' to `by`"),
        (jb.RDM("k ~ (1 | old)", correct="correct"), (), "none of the model's group effects"),
    ]:
        with pytest.raises(jb.DataError, match=message):
            prepared(model, data, by=by)
    assert prepared(RACE, data, by=("old",)).by == ("subject", "old")
    assert prepared(MODELS["learning"], data, by=("age",)).by == ("subject", "age")
    for verb in jb.bind, jb.prior_predictive:
        with pytest.raises(jb.DataError, match=r"names 3 people. .*`where`.* pool=True"):
            verb(RACE, data)


def test_a_label_that_each_group_uses_again_is_asked_about():
    data = study(subject=TRIAL // 20, group=WHO)
    with pytest.raises(jb.DataError, match=r"several values of 'group'.* add 'group' to `by`"):
        prepared(RACE, data, by=("subject",))
    model = jb.RDM("k ~ group", correct="correct", subject="subject")
    with pytest.raises(jb.DataError, match=r"\['group', 'subject'\]"):
        prepared(model, data)
    prepared(model, data, pool=True)
    prepared(jb.RDM("k ~ group", correct="correct", subject=["group", "subject"]), data)


def test_detection_and_em_take_the_column_as_their_people():
    for model in jb.SDT(stimulus="old", response="correct"), jb.Mixture():
        taken = prepared(model, study(subjID=WHO), method="em")
        assert (taken.trials.model.subject, taken.by) == (("subjID",), ())


@pytest.mark.parametrize(
    ("pattern", "columns", "by"),
    [
        ("s{}.csv", {}, None),
        ("s{}.csv", {"subject_nr": 0}, None),
        ("s{}.csv", {"session": 1, "date": WHO}, None),
        ("s{}.csv", {"participant": "ann"}, ()),
        ("s{}.csv", {"session": WHO}, ()),
        ("ann_day{}.csv", {}, ()),
        ("sub-{}_task-dots_events.csv", {}, ("sub",)),
    ],
)
def test_a_file_may_be_a_person(tmp_path, pattern, columns, by):
    for who, trials in study(**columns).groupby(WHO):
        trials.to_csv(tmp_path / pattern.format(who), index=False)
    for source in tmp_path, jb.read(tmp_path):
        if by is None:
            with pytest.raises(jb.DataError, match=r"several files.* by='file'"):
                prepared(RACE, source)
        else:
            assert prepared(RACE, source).by == by


def test_the_column_of_people_is_found_for_other_uses():
    assert unnamed_people(study(ID=WHO), ()) == "ID"
    assert unnamed_people(study(ID=WHO), ["ID"]) is None


def test_real_people_are_found_and_none_of_them_alone_is_asked_about(real):
    for path in real.glob("*.csv"):
        data = pd.read_csv(path)
        are_trials = "counts" not in path.name
        sign = sign_of_people(data, (), are_trials=are_trials)
        if sign is None:
            assert not {"subject", "mouse"} & set(data)
            continue
        assert sign.is_sure
        one = data[data[sign.column] == data[sign.column][0]].drop(columns=sign.column)
        assert sign_of_people(one, (), are_trials=are_trials) is None


def test_pooling_gives_the_mean_of_all_and_is_recorded(normal):
    data = study(participant=WHO).rename(columns={"rt": "y"})
    apart = jb.fit(jb.Custom(normal), data).summary().query("parameter == 'mu'")
    np.testing.assert_allclose(apart["estimate"], data.groupby(WHO)["y"].mean(), atol=1e-5)
    fit = jb.fit(jb.Custom(normal), data, pool=True)
    assert fit.summary()["estimate"][0] == pytest.approx(data["y"].mean(), abs=1e-5)
    assert "pool=True" in fit.code()
    assert "Trials were pooled over the values of 'participant'." in fit.methods()


def test_the_command_asks_in_flags(tmp_path, capsys):
    study(ID=WHO).to_csv(tmp_path / "a.csv", index=False)
    assert main(["times", str(tmp_path / "a.csv"), "--out", str(tmp_path / "out")]) == 2
    said = capsys.readouterr().err
    assert all(flag in said for flag in ("--by ID", "--subject ID", "--pool"))
