"""Questions about people, to a fit whose exact answers follow from each person's mean."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import jaxbeh as jb

pytestmark = pytest.mark.slow

PEOPLE = 150
TRIALS = 4  # With an SD of 2 within people and of 1 between them, the reliability is a half.


def experiment(means, seed):
    person = np.repeat(np.arange(PEOPLE), TRIALS)
    noise = np.random.default_rng(seed).normal(0, 2, len(person))
    return pd.DataFrame({"id": [f"p{i}" for i in person], "y": means[person] + noise})


@pytest.fixture(scope="module")
def truth():
    covariance = [[1, 0.7], [0.7, 1]]
    return np.random.default_rng(1).multivariate_normal([0, 0], covariance, PEOPLE).T


@pytest.fixture(scope="module")
def data(truth):
    return experiment(truth[0], 2).assign(age=truth[1].repeat(TRIALS))


@pytest.fixture(scope="module")
def model(normal):
    return jb.Custom(normal, "mu ~ (1 | id)", fixed={"sigma": 2})


@pytest.fixture(scope="module")
def together(model, data):
    return jb.fit(model, data, method="laplace")


@pytest.fixture(scope="module")
def means(data):
    return data.groupby("id")[["y", "age"]].mean()


@pytest.fixture(scope="module")
def reliability(means):
    return 1 - 2**2 / TRIALS / means["y"].var()


@pytest.mark.parametrize("is_apart", [False, True])
def test_the_correlation_is_spearman_s_corrected_one(
    normal, data, together, means, reliability, is_apart
):
    fit = together
    if is_apart:
        fit = jb.fit(jb.Custom(normal, fixed={"sigma": 2}, priors="flat"), data, by="id")
    corrected = means.corr().iloc[0, 1] / np.sqrt(reliability)
    (row,) = fit.correlate("mu", "age").itertuples()
    assert row.estimate == pytest.approx(corrected, abs=0.03)
    assert row.lower < 0.7 < row.upper and row.n == PEOPLE
    assert fit.reliability("mu")["estimate"][0] == pytest.approx(reliability, abs=0.03)


def test_people_are_known_by_their_column_s_name_where_sessions_outnumber_them(normal, data):
    sessions = data[: 6 * 7 * TRIALS].assign(id=np.tile(np.arange(6).repeat(TRIALS), 7))
    sessions["day"] = np.arange(7).repeat(6 * TRIALS)
    fit = jb.fit(jb.Custom(normal, fixed={"sigma": 2}, priors="flat"), sessions, by=["day", "id"])
    table = fit.reliability("mu")
    assert table["day"].tolist() == [*range(7)] and set(table["n"]) == {6}


def test_separate_fits_with_lopsided_errors_are_refused(normal, data):
    fit = jb.fit(jb.Custom(normal), data, by="id")
    with pytest.raises(jb.ModelError, match="Fit the people together"):
        fit.correlate("sigma", "age")


def test_a_covariate_is_paired_by_label_and_the_missing_are_counted(together, means, tmp_path):
    shuffled = means["age"].sample(frac=1, random_state=0)
    expected = together.correlate("mu", "age")
    shuffled.to_csv(tmp_path / "people.csv")
    for covariate in (shuffled, (tmp_path / "people.csv", "age")):
        pd.testing.assert_frame_equal(together.correlate("mu", covariate), expected)
    partial = together.correlate("mu", shuffled[3:].to_dict())
    assert partial["n"][0] == PEOPLE - 3 and "3 participants" in partial.attrs["notes"][0]


def test_two_fits_are_corrected_for_the_errors_of_both(model, truth, together, means, reliability):
    other = experiment(truth[1], 3)
    theirs = other.groupby("id")["y"].mean()
    corrected = means["y"].corr(theirs) / np.sqrt(reliability * (1 - 1 / theirs.var()))
    (row,) = together.correlate("mu", jb.fit(model, other, method="laplace")).itertuples()
    assert row.estimate == pytest.approx(corrected, abs=0.06)


def test_fits_that_share_some_trials_are_refused(model, data, together):
    other = jb.fit(model, data.iloc[1:-20], method="laplace")
    with pytest.raises(jb.ModelError, match="the same trials"):
        together.correlate("mu", other)


def test_a_known_person_is_shrunk_and_a_new_one_is_from_the_population(
    together, means, reliability
):
    best = means["y"].idxmax()
    grand = means["y"].mean()
    shrunk = grand + reliability * (means["y"][best] - grand)
    between = means["y"].var() * reliability
    exact = scipy.stats.norm([shrunk, grand], np.sqrt([4 + reliability, 4 + between]))
    rows = pd.DataFrame({"id": [best, "someone else"]})

    drawn = together.predict(rows, repeats=4000)
    by_person = drawn.groupby("id", sort=False, observed=True)["y"]
    assert by_person.mean().to_numpy() == pytest.approx(exact.mean(), abs=0.15)
    assert by_person.std().to_numpy() == pytest.approx(exact.std(), rel=0.04)
    assert "someone else" in drawn.attrs["notes"][-1]
    scored = together.log_likelihood(rows.assign(y=3.0))["log_likelihood"]
    assert scored.to_numpy() == pytest.approx(exact.logpdf(3.0), abs=0.06)
    own = together.draws("mu", within="id").groupby("id", observed=True)["value"].mean()
    assert own[best] == pytest.approx(shrunk, abs=0.1)


def test_a_simulation_from_a_fit_has_new_people(together, data, means):
    drawn = jb.simulate(together, data[["id"]], seed=1).groupby("id", observed=True)["y"].mean()
    assert abs(drawn.corr(means["y"])) < 0.25
    assert drawn.std() == pytest.approx(means["y"].std(), rel=0.2)
