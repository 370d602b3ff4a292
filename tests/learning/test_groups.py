import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import jaxbeh as jb
from benchmarks import learning_groups
from jaxbeh.cli import main as cli
from jaxbeh.learning import mean_curve
from jaxbeh.learning.bands import Observed, OfResponses
from jaxbeh.learning.strata import kept_apart, learner_columns


@pytest.fixture(scope="module")
def reversal():
    """Eight mice over four days of each phase. The counters start again in the second."""
    columns = {
        "mouse": range(8),
        "phase": ["acquisition", "reversal"],
        "day": range(1, 5),
        "trial": range(1, 11),
    }
    data = pd.MultiIndex.from_product(columns.values(), names=columns).to_frame(index=False)
    start = np.where(data["phase"] == "reversal", -3, 0)
    true = expit(start + (10 * data["day"] + data["trial"] - 11) / 12)
    generator = np.random.default_rng(0)
    return data.assign(group=data["mouse"] % 2, correct=generator.binomial(1, true))


@pytest.fixture(scope="module")
def by_phase(reversal):
    return jb.fit(jb.Learning(0.5, trial=["day", "trial"]), reversal, by=["mouse", "phase"])


def test_the_smoother_agrees_with_dense_algebra(monkeypatch):
    monkeypatch.setattr(mean_curve, "_step_sd", lambda *_: 0.05)
    monkeypatch.setattr(mean_curve, "_variance_of_one", lambda _: 0.09)
    values = pd.DataFrame(np.random.default_rng(0).normal(np.arange(20) / 40, 0.3, (6, 20)))
    curve = mean_curve.of_log_times(mean_curve.Responses(values, values * 0 + 1))
    steps = np.diff(np.eye(20), axis=0) / (0.05 * (1 + 4 / np.arange(1, 20)))[:, None]
    smoother = np.linalg.inv(steps.T @ steps + np.eye(20) * 6 / 0.09) * 6 / 0.09
    smoothed = values.to_numpy() @ smoother.T
    np.testing.assert_allclose(curve.centre, smoothed.mean(0), atol=1e-9)
    np.testing.assert_allclose((curve.influences**2).sum(), smoothed.var(0, ddof=1) / 6)
    np.testing.assert_allclose(curve.noise_variance, (smoother**2).sum(1) * 0.09 / 6, rtol=1e-3)


@pytest.mark.parametrize(("scenario", "learners"), [("reversal", 60), ("times", 8)])
def test_bands_cover_the_true_curve_and_null_differences(scenario, learners):
    generator = np.random.default_rng(1)
    everyone = learning_groups.true_curves(scenario, 20_000, generator)
    truth = learning_groups.mean_curve(scenario, everyone)
    bands = np.array([learning_groups.study(scenario, learners, generator) for _ in range(20)])
    curve, real, between, within = np.moveaxis(bands, 1, 0)
    assert learning_groups.misses(curve, truth).stack().mean() < 0.1
    assert learning_groups.misses(between, 0).stack().mean() < 0.08
    assert learning_groups.misses(within, 0).stack().mean() < 0.08
    assert learning_groups.misses(real, 0).stack().mean() > 0.1


@pytest.mark.parametrize("trials", [1, 2, 30])
def test_a_group_that_is_always_right_has_a_band_with_some_width(trials):
    ones = np.ones((5, trials))
    curve = OfResponses.of(Observed(ones, ones, ones / 2), np.arange(5), "accuracy")
    estimate, lower, upper = curve.band().limits
    assert ((estimate > 0.9) & (lower < 0.99) & (upper <= 1)).all()


def test_each_phase_has_its_own_curve_unless_they_are_to_be_averaged(reversal, by_phase):
    for options in {}, {"learner": "mouse"}:
        table = by_phase.contrast("accuracy", "group", **options)
        rows = table.query("phase == 'reversal' and contrast == '1'")
        answers = reversal.query("phase == 'reversal' and group == 1")
        np.testing.assert_allclose(
            rows["observed"], answers.groupby(["day", "trial"])["correct"].mean()
        )
        assert (rows["n"] == 4).all() and rows["estimate"][:10].mean() < 0.2
    averaged = by_phase.contrast("accuracy", "group", average=True)
    assert "phase" not in averaged and averaged["n"].max() == 8
    everyone = by_phase.contrast("accuracy").query("phase == 'reversal'")
    levels = by_phase.contrast("accuracy", "phase").query("contrast == 'reversal'")
    np.testing.assert_allclose(everyone["lower"], levels["lower"])
    state = by_phase.contrast("state").query("phase == 'reversal'")
    np.testing.assert_allclose(expit(state["upper"]), everyone["upper"])


def test_the_plots_show_each_phase_s_data(reversal, by_phase):
    means = reversal.groupby("phase")["correct"].mean()
    overview = by_phase.plot("overview").axes[0]
    dots = [line.get_ydata().mean() for line in overview.lines if line.get_marker() == "o"]
    np.testing.assert_allclose(dots, means)
    groups = by_phase.with_groups("phase").plot("groups").axes[0]
    dots = [line.get_ydata().mean() for line in groups.lines if line.get_marker() == "o"]
    np.testing.assert_allclose(dots, means)


@pytest.mark.parametrize(
    ("by", "between", "learner", "apart"),
    [
        (["rat", "part"], "lesion", ["rat"], ["part"]),
        (["rat", "session"], "drug", ["rat"], []),  # Or no rat would be compared with itself.
        (["rat", "part", "session"], "drug", ["rat"], ["part"]),
        (["rat", "log"], "lesion", ["rat"], []),  # No two rats share one.
        (["tail", "part"], "lesion", None, None),
    ],
)
def test_which_columns_are_kept_apart(by, between, learner, apart):
    rat, session = np.divmod(np.arange(16), 4)
    runs = pd.DataFrame({"rat": rat, "tail": rat, "session": session, "part": session // 2})
    runs = runs.assign(lesion=rat // 2, drug=(rat + session) % 2, log=np.arange(16))
    runs = runs[[*by, between]].drop_duplicates(by)
    assert learner_columns(runs, by, [between]) == learner
    if learner:
        assert kept_apart(runs, by, learner, [between], []) == apart


def test_a_phase_that_by_does_not_name_is_kept_apart_too():
    rat, session = np.divmod(np.arange(16), 4)
    runs = pd.DataFrame({"rat": rat, "session": session, "Phase": session // 2})
    runs["drug"] = (rat + session) % 2
    assert kept_apart(runs, ["rat", "session"], ["rat"], ["drug"], []) == ["Phase"]


@pytest.mark.parametrize(
    ("name", "trial"), [("phase", None), ("rule", None), ("phase", ["day", "trial"])]
)
def test_phases_that_the_counter_shows_are_not_run_together(reversal, name, trial):
    data = reversal.rename(columns={"phase": name})
    with pytest.raises(jb.DataError, match=rf"add '{name}' to `by`.*\['{name}', 'day', 'trial'\]"):
        jb.fit(jb.Learning(0.5, trial=trial), data, by="mouse")


def test_one_run_may_go_on_over_days_or_over_phases_that_are_named(reversal):
    one = reversal.query("mouse == 0")
    assert len(jb.fit(jb.Learning(0.5), one.query("phase == 'reversal'")).curves()) == 40
    model = jb.Learning(0.5, trial=["phase", "day", "trial"])
    assert len(jb.fit(model, one.query("day < 3")).curves()) == 40


def test_the_command_keeps_phases_apart(reversal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jaxbeh.learning.fit.LearningFit._captions", lambda _: {})
    reversal.query("mouse < 4").to_csv("mice.csv", index=False)
    flags = ["learning", "mice.csv", "--chance", "0.5", "--by", "mouse,phase", "--between", "group"]
    assert cli.main(flags) == 0
    assert set(pd.read_csv("results/groups.csv")["phase"]) == {"acquisition", "reversal"}
    assert cli.main([*flags, "--average"]) == 0
    assert "phase" not in pd.read_csv("results/groups.csv")


def test_a_learner_who_starts_far_from_chance_is_covered_from_the_start():
    true = np.tile(0.97 - 0.45 * expit((np.arange(50) - 25) / 5), 30)
    data = pd.DataFrame({"rat": np.arange(30).repeat(50)})
    data["correct"] = np.random.default_rng(0).binomial(1, true)
    curves = jb.fit(jb.Learning(0.5), data, by="rat").curves()
    covers = (curves["accuracy_lower"] <= true) & (true <= curves["accuracy_upper"])
    assert covers[curves["trial"] <= 5].mean() > 0.85


@pytest.mark.slow
def test_the_first_day_of_a_real_reversal(real):
    data = pd.read_csv(real / "ang2021_mice_reversal.csv")
    fit = jb.fit(jb.Learning(0.5, trial=["day", "trial"]), data, by=["mouse", "phase"])
    fitted = fit.contrast("accuracy").query("phase == 'reversal' and trial <= 10")["estimate"]
    observed = data.query("phase == 'reversal' and day == 1").groupby("mouse")["correct"].mean()
    assert abs(fitted.mean() - observed.mean()) < observed.sem()
