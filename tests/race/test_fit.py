import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy.integrate import simpson

import jaxbeh as jb
from benchmarks import problems, study
from jaxbeh.core.preparation import prepare
from jaxbeh.core.problem import Problem
from jaxbeh.core.request import Request
from jaxbeh.responses.choices.trials import ChoiceTrials
from tests.race import independent


def cell(fit, parameter):
    return fit.cells().query("parameter == @parameter")


@pytest.fixture(scope="module")
def whole(trials):
    return jb.fit(study.model(truncation=None), trials, by="subject")


def test_log_likelihood_is_the_textbook_mixture_without_the_prior(double, whole, trials):
    for subject, reported in enumerate(whole.overview()["log_likelihood"]):
        estimate = whole.cells().query(f"subject == {subject}")["estimate"].to_numpy()
        expected = independent.log_likelihood(trials.query(f"subject == {subject}"))(estimate)
        assert reported == pytest.approx(float(expected), abs=1e-4)


def test_limits_and_contrasts_are_where_an_independent_profile_falls_by_1_92(double, whole, trials):
    cells = whole.cells().query("subject == 0")
    drop = independent.drop_when_held(trials.query("subject == 0"), cells["estimate"].to_numpy())
    speed = whole.contrast("k", "E").query("subject == 0 and contrast == 'speed - accuracy'")
    weights = [*np.eye(8), np.eye(8)[5] - np.eye(8)[3]]
    for row, limits in zip(
        weights, pd.concat([cells, speed])[["lower", "upper"]].to_numpy(), strict=True
    ):
        for limit in limits:
            if limit == 0:
                assert drop(row, 1e-3) < 1.92
            else:
                assert drop(row, limit) == pytest.approx(1.92, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 3, 20])
def test_limits_hold_where_a_weak_parameter_gives_the_profile_two_branches(double, seed):
    model = jb.RDM(choices=[1, 2, 3], contaminant=0)
    data = jb.simulate(model, {"v": [3, 2, 1.2], "A": 0.5, "k": 0.5, "ndt": 0.2}, 400, seed=seed)
    free = jb.fit(model, data)
    cells = free.cells().iloc[:6]
    assert cells["lower"].iloc[3] == 0
    # Any fit with A fixed that is within 1.92 of the maximum must lie inside every interval.
    for A in (0, 0.3, 0.65):
        held = jb.fit(jb.RDM(choices=[1, 2, 3], contaminant=0, fixed={"A": A}), data)
        drop = free.overview()["log_likelihood"][0] - held.overview()["log_likelihood"][0]
        assert -1e-3 < drop < 1.9
        assert held.cells()["estimate"][:6].between(cells["lower"], cells["upper"]).all()


def test_three_choices_with_a_contaminant_sum_to_one(double):
    rt = np.geomspace(1e-7, 1e7, 3001)
    frame = pd.DataFrame({"choice": np.repeat([0, 1, 2], len(rt)), "rt": np.tile(rt, 3)})
    race = Problem(ChoiceTrials(jb.RDM(contaminant=0.2), frame, (), (0, 1, 2)))
    log_density, _ = problems.scores(race, np.log([3, 2, 1.2, 0.5, 0.5, 0.2]))
    total = simpson(np.exp(log_density).reshape(3, -1).sum(0) * rt, x=np.log(rt))
    assert total == pytest.approx(1, abs=1e-5)


@pytest.mark.slow
def test_a_choice_never_made_has_its_drift_at_the_bound():
    true = {"v": [4, 3, 3.5], "A": 0.6, "k": 1.0, "ndt": 0.2}
    data = jb.simulate(jb.RDM(choices=["a", "c", "d"]), true, 600)
    fit = jb.fit(jb.RDM(choices=["a", "b", "c", "d"]), data)
    assert fit.converged
    assert cell(fit, "v").query("accumulator == 'b'")["estimate"].item() < 1e-4
    assert any(note.startswith("v (accumulator=b) is at its lower bound") for note in fit.notes)
    row = fit.summary().set_index("parameter").loc["v_accumulator[b]"]
    assert (row["lower"], row["se"]) == (-np.inf, np.inf)


@pytest.mark.slow
def test_standard_errors_beside_a_bound_are_those_with_it_held():
    true = {"v": [3, 2, 1.2], "A": 0.5, "k": 0.5, "ndt": 0.2}
    data = jb.simulate(jb.RDM(choices=[1, 2, 3]), true, 400, seed=3)
    free, held = (jb.fit(jb.RDM(contaminant=0, fixed=f), data).summary() for f in ({}, {"A": 0}))
    assert free.query("parameter == 'A'")["se"].item() == np.inf
    np.testing.assert_allclose(free.query("parameter != 'A'")["se"], held["se"], rtol=0.03)


def test_failing_groups_leave_the_others_as_they_were(whole, trials):
    """Under the cuts, a limit on the ridge to A = 0 can move by 0.05 SE with mere rounding."""
    person = trials.query("subject == 0")
    bad = [person[:3].assign(subject=10), person.assign(subject=11, rt=0.3)]
    gap = person.query("E != 'neutral'").assign(subject=12)
    mixed = jb.fit(whole.model, pd.concat([*bad, trials, gap]), by="subject")
    assert mixed.overview()["converged"].tolist() == [False, False, True, True, True, True, True]
    assert not mixed.converged
    others = mixed.cells().query("subject < 10")[["estimate", "lower", "upper"]]
    np.testing.assert_allclose(others, whole.cells()[others.columns], rtol=2e-3, atol=1e-3)
    missing = mixed.cells().query("subject == 12 and estimate != estimate")
    assert missing["E"].tolist() == ["neutral"]
    notes = " ".join(mixed.notes)
    assert "subject 10: there are fewer" in notes
    assert "subject 11: every response time is the same" in notes
    assert "k (E=neutral) cannot be estimated for subject 12" in notes
    assert set(mixed.predict()["subject"]) == {0, 1, 2, 3, 12}
    assert mixed.contrast("k", "E", average=True)["n"].tolist() == [4, 5, 4]


@pytest.mark.slow
def test_an_unbounded_likelihood_is_not_called_converged(trials):
    data = trials.query("subject == 0").assign(rt=lambda x: np.where(x.index < 12, 2e-4, x["rt"]))
    fit = jb.fit(jb.RDM(choice="R", stimulus="S", contaminant=0, truncation=None), data)
    assert not fit.converged
    assert "grows without limit" in " ".join(fit.notes)
    assert fit.summary()["lower"].isna().all()


def test_accuracy_alone_gives_the_same_fit(fit, trials):
    data = trials.assign(acc=np.where(trials["R"] == trials["S"], "Correct", "error"))
    same = jb.fit(jb.RDM("k ~ E", correct="acc"), data.drop(columns=["R", "S"]), by="subject")
    np.testing.assert_allclose(same.cells()["estimate"], fit.cells()["estimate"], atol=1e-3)
    assert set(same.predict()["acc"]) == {0, 1}


def test_a_change_of_time_scale_rescales_the_parameters(whole, trials):
    slow = jb.fit(whole.model, trials.assign(rt=trials["rt"] * 49), by="subject", rt_unit="s")
    cells = whole.cells()
    factor = cells["parameter"].map({"v": 1 / 7, "A": 7, "k": 7, "ndt": 49, "contaminant": 1})
    for column in ("estimate", "lower", "upper"):
        np.testing.assert_allclose(slow.cells()[column] / factor, cells[column], atol=5e-3)


def test_contrast_coding_changes_coefficients_but_not_cells(whole, trials):
    model = jb.RDM("v ~ 0 + match", "k ~ C(E, Sum)", choice="R", stimulus="S", truncation=None)
    coded = jb.fit(model, trials, by="subject")
    columns = ["estimate", "lower", "upper"]
    np.testing.assert_allclose(coded.cells()[columns], whole.cells()[columns], atol=5e-3)
    mean = np.log(cell(whole, "k")["estimate"]).groupby(whole.cells()["subject"]).mean()
    intercept = coded.summary().query("parameter == 'k_Intercept'")["estimate"]
    np.testing.assert_allclose(intercept, mean, atol=1e-3)


@pytest.mark.slow
def test_a_numeric_predictor_in_awkward_units_is_recovered():
    design = pd.DataFrame({"onset": 1e6 + np.linspace(0, 4e4, 3000), "S": ["a", "b"] * 1500})
    model = jb.RDM("k ~ onset", stimulus="S", contaminant=0)
    true = {"v": [1, 3], "A": 0.5, "ndt": 0.2, "k_Intercept": 10.2, "k_onset": -1e-5}
    fit = jb.fit(model, jb.simulate(model, true, design))
    slope = fit.summary().set_index("parameter").loc["k_onset"]
    assert slope["lower"] < -1e-5 < slope["upper"] < -5e-6
    k = cell(fit, "k")
    np.testing.assert_allclose(k["onset"], [1.004e6, 1.02e6, 1.036e6], rtol=1e-4)
    assert np.exp(10.2 - 1e-5 * k["onset"]).between(k["lower"], k["upper"]).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "parameter", "expected", "tolerance"),
    [
        ({"fixed": {"A": 0}}, "A", 0, 0),
        ({"fixed": {"ndt": 0.1}}, "ndt", 0.1, 0),
        ({"contaminant": 0.2}, "contaminant", 0.2, 0),
        ({"max_ndt": 0.1}, "ndt", 0.1, 1e-5),
        ({"priors": {"A": dist.LogNormal(np.log(2), 0.001)}}, "A", 2, 1e-3),
        ({"priors": {"contaminant": dist.Beta(1e6, 9e6)}}, "contaminant", 0.1, 1e-3),
    ],
)
def test_each_option_changes_the_fit_and_its_predictions(
    fit, trials, options, parameter, expected, tolerance
):
    changed = jb.fit(study.model(**options), trials.query("subject == 0"))
    assert changed.converged
    assert cell(changed, parameter)["estimate"].item() == pytest.approx(expected, abs=tolerance)
    assert changed.overview()["log_likelihood"][0] < fit.overview()["log_likelihood"][0] - 0.01
    assert not np.array_equal(changed.predict()["rt"], fit.predict()["rt"][:780])
    if "max_ndt" in options:
        assert any(note.startswith("ndt is at its upper bound of 0.1") for note in changed.notes)


@pytest.mark.slow
def test_one_coefficient_can_be_fixed(trials):
    fit = jb.fit(study.model(fixed={"k_E[speed]": -0.5}), trials.query("subject == 0"))
    accuracy, _, speed = cell(fit, "k")[["estimate", "lower", "upper"]].to_numpy()
    np.testing.assert_allclose(speed / accuracy, np.exp(-0.5))
    assert "k_E[speed]" not in set(fit.summary()["parameter"])


def test_predictions_have_the_data_s_choices_and_times(fit, trials):
    predicted = fit.predict(repeats=20)
    assert list(predicted) == ["subject", "E", "S", "R", "rt", "repeat"]
    seen, expected = (
        x.assign(right=x["R"] == x["S"])
        .groupby(["subject", "E"])
        .agg({"right": "mean", "rt": "median"})
        for x in (trials, predicted)
    )
    np.testing.assert_allclose(seen, expected, atol=0.06)
    assert fit.predict().equals(fit.predict())
    assert not fit.predict().equals(fit.predict(seed=1))


@pytest.fixture
def with_noiseless(trials):
    generator = np.random.default_rng(0)
    person = trials.query("subject == 0")[:90]
    times = generator.uniform(0.3, 1.3, (90, 2)) / [3.0, 1.8]
    right = times.argmin(1) == 0
    other = person["S"].map({"left": "right", "right": "left"})
    person = person.assign(subject=9, rt=0.2 + times.min(1), R=person["S"].where(right, other))
    return pd.concat([trials, person])


def test_the_weak_prior_holds_a_group_with_no_noise(with_noiseless):
    mixed = jb.fit(study.model(truncation=None), with_noiseless, by="subject")
    assert any("prior holds the estimates for subject 9:" in note for note in mixed.notes)
    assert mixed.converged
    assert np.isfinite(mixed.cells().query("parameter in ('v', 'A', 'k')")["upper"]).all()
    assert (mixed.contrast("k", "E", average=True)["n"] == 5).all()


@pytest.mark.slow
def test_without_it_that_group_is_at_infinity_and_stays_out_of_contrasts(trials, with_noiseless):
    model = study.model(priors="flat", truncation=None)
    fit = jb.fit(model, trials, by="subject")
    mixed = jb.fit(model, with_noiseless, by="subject")
    assert any("subject 9 has no noise" in note for note in mixed.notes)
    cells = mixed.cells()
    assert cells["estimate"].between(cells["lower"], cells["upper"]).all()
    assert (cells.query("subject == 9 and parameter == 'v'")["upper"] == np.inf).all()
    averages = [x.contrast("k", "E", average=True)["estimate"] for x in (mixed, fit)]
    np.testing.assert_allclose(*averages, atol=1e-3)
    assert mixed.plot("estimates").axes[0].get_ylim()[1] < 10


def test_a_race_that_cannot_be_above_chance_is_refused_where_the_answers_are(trials):
    columns = {"choice": "R", "stimulus": "S"}
    scored = trials.assign(right=trials["R"] == trials["S"])
    for model in jb.RDM("v ~ E", **columns), jb.LBA("v ~ E", correct="right"):
        with pytest.raises(jb.ModelError, match="can only predict 50%"):
            jb.fit(model, scored, by="subject")
    at_chance = jb.RDM("v ~ E + match", **columns, fixed={"v_match[True]": 0})
    prepare(at_chance, Request(trials, by=("subject",)))


@pytest.mark.slow
def test_notes_name_a_lost_person_and_a_model_that_cannot_prefer_a_response(trials):
    data = trials.assign(rt=trials["rt"].mask(trials["subject"] > 0))
    notes = " ".join(jb.fit(jb.RDM("v ~ E", choice="R"), data, by="subject").notes)
    assert "No usable trial is left for subject 1, 2 and 3." in notes
    assert "predicts every response equally often" in notes
