"""A yes or no with its confidence, and ratings that mean something else."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbeh as jb
from jaxbeh.core.preparation import prepare
from jaxbeh.core.request import Request

RATED = {"stimulus": "old", "rating": "rating"}
CONFIDENT = {"stimulus": "old", "response": "said", "confidence": "sure"}


def experiment(trials=2000, c=0.0, seed=0):
    """One scale of six, which is also written as an answer and three levels of confidence."""
    generator = np.random.default_rng(seed)
    old = np.resize([0, 1], trials)
    evidence = generator.normal(old - 0.5, np.where(old, 1.2, 1)) - c
    rating = np.digitize(evidence, [-1, -0.5, 0, 0.5, 1]) + 1
    said = np.where(rating > 3, "old", "new")
    sure = np.where(rating > 3, rating - 3, 4 - rating)
    return pd.DataFrame({"old": old, "rating": rating, "said": said, "sure": sure})


def stored(data, **options):
    return prepare(jb.SDT(**options), Request(data)).stored


@pytest.mark.slow
def test_an_answer_and_its_confidence_are_the_rating_that_they_make(tmp_path):
    data = experiment()
    fit = jb.fit(jb.SDT(**CONFIDENT), data, method="mle")
    rated = jb.fit(jb.SDT(**RATED), data, method="mle")
    np.testing.assert_allclose(fit.summary()["estimate"], rated.summary()["estimate"])
    assert fit.summary()["parameter"].tolist()[3:5] == ["width[no 2]", "width[no 1]"]
    fit.save(tmp_path / "fit.nc")
    again = jb.load(tmp_path / "fit.nc")
    assert "confidence='sure'" in again.code()
    columns = ["old", "said", "sure"]
    predicted = again.predict(repeats=10).value_counts(columns).sort_index() / 10
    np.testing.assert_allclose(predicted, data.value_counts(columns).sort_index(), atol=30)


def test_simulated_confidence_follows_the_thresholds():
    model = jb.SDT(**CONFIDENT, subject=None, yes="y", ratings=["low", "high"], count="n")
    true = {"d": 1, "c": 0.2, "width[no low]": 0.3, "width[yes low]": 0.8}
    drawn = jb.simulate(model, true, pd.DataFrame({"old": [1], "n": 10**6}))
    assert drawn["said"].tolist() == ["not y", "not y", "y", "y"]
    assert drawn["sure"].tolist() == ["high", "low", "low", "high"]
    below = stats.norm.cdf([-0.1, 0.2, 1, np.inf], 0.5)
    np.testing.assert_allclose(drawn["n"].cumsum() / 10**6, below, atol=0.002)


@pytest.mark.parametrize(
    ("c", "beside", "message"),
    [
        (0, [], "hardly tell signal from noise"),
        (0, ["said"], "response='said' and confidence='sure'"),
        (-0.8, ["said"], "response='said' and confidence='sure'"),
        (-0.8, ["correct"], "the answers that 'correct' scores"),
    ],
)
def test_confidence_given_as_a_rating_is_asked_about(c, beside, message):
    data = experiment(6000, c).assign(correct=lambda x: (x["said"] == "old") == x["old"])
    stored(data.assign(hit=data["correct"]), **RATED)
    with pytest.raises(jb.DataError, match=message):
        stored(data[["old", "sure", *beside]], stimulus="old", rating="sure")
    stored(data, stimulus="old", rating="sure", ratings=[1, 2, 3])


def test_confidence_that_follows_only_one_answer_is_asked_about():
    data = experiment()
    with pytest.raises(jb.DataError, match="after only one answer"):
        stored(data.assign(sure=data["sure"].where(data["said"] == "old")), **CONFIDENT)


def test_real_ratings_pass_and_their_confidence_alone_does_not(real):
    every = pd.read_csv(real / "roc6_rating_counts.csv")
    for _, data in every.groupby("experiment"):
        stored(data.assign(rating=data["rating"] - 1), **RATED, count="count")
        unsigned = data.assign(rating=(data["rating"] - 3.5).abs() + 0.5)
        unsigned = unsigned.groupby(["subject", "old", "rating"], as_index=False)["count"].sum()
        with pytest.raises(jb.DataError, match="confidence='rating'"):
            stored(unsigned, **RATED, count="count")


def test_a_scale_the_wrong_way_round_or_in_the_wrong_role_is_asked_about():
    data = experiment()
    with pytest.raises(jb.DataError, match="lower for signals"):
        stored(data.assign(rating=7 - data["rating"]), **RATED)
    backwards = data.assign(sure=4 - data["sure"])
    with pytest.raises(jb.DataError, match="less often right"):
        stored(backwards, **CONFIDENT)
    told = stored(backwards, **CONFIDENT, ratings=[3, 2, 1])
    assert (told["answers"]["category"] == data["rating"] - 1).all()
    with pytest.raises(jb.DataError, match="give rating='rating'"):
        stored(data, **CONFIDENT | {"confidence": "rating"})


@pytest.mark.parametrize("code", [0, -1, 7, 9, 99])
def test_a_code_for_no_answer_is_not_taken_for_a_rating(code):
    data = experiment()
    data.loc[:79, "rating"] = code
    with pytest.raises(jb.DataError, match=f"has {code} in rows 0, 1.* code for no answer"):
        stored(data, **RATED)


def test_a_code_is_found_in_few_trials_and_in_confidence_and_a_true_zero_is_kept():
    for seed in range(5):
        data = experiment(200, seed=seed)
        assert len(stored(data.assign(rating=data["rating"] - 1), **RATED)["scales"]) == 6
        data.loc[:7, "rating"] = 0
        with pytest.raises(jb.DataError, match="code for no answer"):
            stored(data, **RATED)
    data = experiment()
    assert len(stored(data.assign(sure=data["sure"] - 1), **CONFIDENT)["scales"]) == 6
    data.loc[:79, "sure"] = 0
    with pytest.raises(jb.DataError, match="code for no answer"):
        stored(data, **CONFIDENT)
