import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
from scipy import stats

import jaxbeh as jb
from benchmarks.mixture_study import CHAPTER, SKEWED, chapter, table, with_strays
from jaxbeh.cli import main as cli

PLAIN = {"contaminant": 0, "truncation": None}


def rows(fit):
    return fit.summary().set_index("parameter")


def generator(seed=0):
    return np.random.default_rng(seed)


@pytest.fixture(scope="module")
def people():
    """Group b is 80 ms slower, with the same weights."""
    g, slower = generator(4), np.arange(24)[:, None] % 2
    weights = 1 / (1 + np.exp(-g.normal(0.2, 0.3, (12, 1)).repeat(2, 0)))
    data = table(chapter(g, (24, 100), weights, 0.08 * slower).round(3))
    return data.assign(group=np.where(data["subject"] % 2, "b", "a")).query("rt != 0")


@pytest.fixture(scope="module")
def pooled(people):
    return jb.fit(jb.Mixture(subject="subject"), people)


@pytest.mark.parametrize("row", range(3))
def test_the_reference_optima_are_reached(real, reference, row):
    true = pd.read_csv(reference / "mixture_fits.csv").iloc[row]
    logged = true["variable"] == "log(rt)"
    column, family = ("rt", "lognormal") if logged else (true["variable"], "normal")
    model = jb.Mixture(rt=column, family=family, **PLAIN)
    jacobian = np.log(pd.read_csv(real / true["file"])[column]).sum() * logged
    for seed in range(1 + 2 * logged):
        fit = jb.fit(model, real / true["file"], rt_unit="s", seed=seed)
        height = fit.overview()["log_likelihood"][0] + jacobian
        assert height == pytest.approx(true["log_likelihood"], abs=1e-6)
    found = rows(fit)["estimate"][["weight[1]", "mean[1]", "mean[2]", "sd[1]", "sd[2]"]]
    np.testing.assert_allclose(found, true.iloc[4:].astype(float), rtol=1e-5)


def test_the_chapter_s_parameters_come_back():
    fit = jb.fit(jb.Mixture(), jb.simulate(jb.Mixture(), CHAPTER, 100_000))
    found = rows(fit).loc[list(CHAPTER)]
    assert (np.abs(found["estimate"] - pd.Series(CHAPTER)) < 3 * found["se"]).all()
    assert found["se"].max() < 0.005 and fit.converged and "_support" not in vars(fit)
    assert fit.supported and fit.boundary()["cutoff"][0] == 0.5


@pytest.mark.slow
def test_the_methods_agree_and_intervals_resample_people(people, pooled):
    em, mle = rows(pooled), rows(jb.fit(pooled.model, people, method="mle"))
    np.testing.assert_allclose(mle["estimate"], em["estimate"], atol=1e-4)
    np.testing.assert_allclose(
        mle["se"].drop("contaminant"), em["se"].drop("contaminant"), rtol=0.3
    )
    # Copies of each person's trials add no information about the population.
    copied = rows(jb.fit(pooled.model, pd.concat([people] * 4)))
    assert copied["se"]["weight[1]"] == pytest.approx(em["se"]["weight[1]"], rel=0.1)
    assert em["upper"]["contaminant"] > 4 * em["lower"]["contaminant"]
    assert jb.fit(jb.Mixture(), people).summary().equals(pooled.summary())
    unnamed = people[["rt"]].sample(frac=1, random_state=0)
    trials, profile = (rows(jb.fit(jb.Mixture(), unnamed, method=x)) for x in ("em", "mle"))
    limits = np.s_[list(CHAPTER), ["lower", "upper"]]
    np.testing.assert_allclose(trials.loc[limits], profile.loc[limits], atol=0.008)


def test_scores_follow_their_definitions(pooled):
    trials, p = pooled.trials(), rows(pooled)["estimate"]
    first, second = (
        np.log(p[f"weight[{k}]"])
        + scipy.stats.norm.logpdf(trials["rt"], p[f"mean[{k}]"], p[f"sd[{k}]"])
        for k in (1, 2)
    )
    np.testing.assert_allclose(trials["log_ratio"], first - second, atol=1e-8)
    np.testing.assert_allclose(trials.filter(regex="responsibility|p_contaminant").sum(axis=1), 1)
    assert trials["rapid"].equals(trials["rt"] < p["boundary"])
    one = trials[trials["subject"] == 3]
    ratio = one["log_ratio"][~one["is_contaminant"]]
    expected = {
        "rr_basic": (one["rt"] < 0.5).mean(),
        "rr_model": one["rapid"].mean(),
        "sum_log_ratio": ratio.sum(),
        "mean_abs_log_ratio": ratio.abs().mean(),
        "sum_abs_slow": -ratio[~one["rapid"]].sum(),
    }
    assert pooled.subjects().loc[3, list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.slow
def test_formulas_tell_speed_from_weight(people, pooled, tmp_path):
    scores = pooled.subjects()["rr_model"]
    assert scores[::2].mean() - scores[1::2].mean() > 0.04
    fit = jb.fit(jb.Mixture("weight ~ group + (1 | subject)"), people)
    weight, mean = (fit.contrast(x, "group").iloc[0] for x in ("weight", "mean[2]"))
    assert fit.converged and weight["lower"] < 0 < weight["upper"]
    assert 0.03 < mean["lower"] < 0.08 < mean["upper"]
    fit.save(tmp_path / "fit.nc")
    loaded = jb.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.subjects(), fit.subjects())
    assert loaded.notes == fit.notes and "weight[1]_lower" in loaded.subjects()
    # Strays are Cauchy, so predicted times have no mean.
    means = [times.clip(upper=2).mean() for times in (loaded.predict(2)["rt"], people["rt"])]
    assert means[0] == pytest.approx(means[1], abs=0.015)
    dic = jb.compare({"fit": loaded}).iloc[0]
    assert 5 < dic["loo"] + 2 * fit.overview()["log_likelihood"][0] < 100


@pytest.mark.slow
def test_skew_is_not_a_mixture_and_the_rivals_are_at_their_maxima():
    g = generator(1)
    skewed = with_strays(g, np.vstack([draw(g, (2, 200)) for draw in SKEWED.values()]))
    mixed = table(chapter(g, (2, 500))).eval("subject = subject + 8")
    fit = jb.fit(jb.Mixture(), pd.concat([table(skewed), mixed]), by="subject")
    assert fit.support()["supported"].tolist() == [False] * 8 + [True] * 2
    assert not fit.supported and "only skew for subject 0, 1" in fit.notes[0]
    times = SKEWED["ex-Gaussian"](g, 200)
    found = jb.fit(jb.Mixture(**PLAIN), table(times)).support().iloc[0]
    for name, rival in (
        ("ex_gaussian", scipy.stats.exponnorm),
        ("shifted_lognormal", scipy.stats.lognorm),
    ):
        peer = 3 * np.log(200) - 2 * rival.logpdf(times, *rival.fit(times)).sum()
        assert found[f"bic_{name}"] == pytest.approx(peer, abs=1e-2)


def test_a_stray_and_screen_frames_leave_the_means_sound():
    times = chapter(generator(2), (12, 200))
    rough = np.hstack([np.round(np.round(times * 60) / 60, 4), np.full((12, 1), 3.0)])
    model = jb.Mixture(truncation=None)
    clean, fit = (jb.fit(model, table(x), by="subject") for x in (times, rough))
    means = [
        x.summary().query("parameter in ['mean[1]', 'mean[2]']")["estimate"] for x in (clean, fit)
    ]
    np.testing.assert_allclose(*means, atol=0.015)
    stray = fit.trials().query("rt == 3")
    assert stray["is_contaminant"].all() and not stray["rapid"].any()


@pytest.mark.parametrize("contaminant", ["estimate", 0])
@pytest.mark.parametrize("centre, sd", [(7, 1), (0.7, 0.1)])
def test_copies_of_one_time_leave_no_zero_sd(contaminant, centre, sd):
    times = np.append(generator().normal(centre, sd, 100), [centre / 7] * 10)
    fit = jb.fit(jb.Mixture(contaminant=contaminant, truncation=None), table(times))
    assert np.isfinite(rows(fit)[["estimate", "lower", "upper"]]).all(axis=None)
    assert rows(fit)["estimate"][["sd[1]", "sd[2]"]].min() > 0.02 * sd
    assert np.isfinite(fit.trials()[["log_ratio", "p_rapid"]]).all(axis=None)


def test_three_narrow_components_far_apart_keep_their_sds():
    true = {"weight[1]": 0.2, "weight[2]": 0.5, "mean[1]": 0.2, "mean[2]": 1.5, "mean[3]": 4.0}
    true |= {"sd[1]": 0.02, "sd[2]": 0.05, "sd[3]": 0.3}
    model = jb.Mixture(components=3)
    fit = jb.fit(model, jb.simulate(model, true, 240))
    found = rows(fit).loc[list(true)]
    assert (np.abs(found["estimate"] - pd.Series(true)) < 3 * found["se"]).all()
    assert fit.trials()["component"].equals(fit.trials()["true_component"])


def test_a_fixed_mean_is_held_and_the_rest_is_a_maximum():
    times = chapter(generator(), 200)
    fit = jb.fit(jb.Mixture(fixed={"mean[1]": 0.3, "weight": 0.5}, **PLAIN), table(times))

    def loss(p):
        return -np.log(scipy.stats.norm.pdf(times[:, None], [0.3, p[0]], p[1:]).mean(1)).sum()

    best = scipy.optimize.minimize(loss, [0.7, 0.15, 0.12], method="Nelder-Mead")
    assert fit.overview()["log_likelihood"][0] == pytest.approx(-best.fun, abs=1e-4)


@pytest.mark.slow
def test_tied_sds_are_the_maximum_with_one_sd():
    times = chapter(generator(), 300)
    fit = jb.fit(jb.Mixture(tied={"sd[2]": "sd[1]"}, **PLAIN), table(times))

    def loss(p):
        return -np.log(stats.norm.pdf(times[:, None], p[1:3], p[3]) @ [p[0], 1 - p[0]]).sum()

    best = scipy.optimize.minimize(loss, [0.5, 0.3, 0.7, 0.14], method="Nelder-Mead")
    assert fit.overview()["log_likelihood"][0] == pytest.approx(-best.fun, abs=1e-3)
    sds = fit.cells().set_index("parameter")["estimate"][["sd[1]", "sd[2]"]]
    np.testing.assert_allclose(sds, best.x[3], atol=1e-3)
    assert "sd[2] = sd[1]" in fit.methods()


def test_interrupted_search_fits_the_time_since_the_display():
    times = chapter(generator(), 200).clip(0.01, 0.99).round(3)
    displays = generator().integers(4, size=200)
    fit = jb.fit(jb.Mixture(cycle=1, contaminant=0), table(1000 * (times + displays)))
    plain = jb.fit(jb.Mixture(**PLAIN), table(times[displays > 0]))
    pd.testing.assert_frame_equal(fit.summary(), plain.summary())
    assert f"Left out {(displays == 0).sum()} rows with a response to the first" in str(fit)
    assert jb.simulate(fit.model, CHAPTER, 200)["rt"].median() > 1.5


@pytest.mark.slow
def test_the_previous_trial_is_truly_adjacent_and_within_people():
    g = generator()
    sticky = (g.random((20, 100)) < 0.3).cumsum(1) % 2
    data = table(g.normal(0.3 + 0.4 * sticky, 0.04)).assign(trial=np.tile(range(100), 20))
    model = jb.Mixture(subject="subject", contaminant=0)

    def test(model, data, **options):
        return jb.fit(model, data, **options).previous_trial().iloc[0]

    found = test(model, data)
    assert found["pairs"] == 20 * 99 and found["lower"] < 2 * np.log(7 / 3) < found["upper"]
    assert test(model, data.sort_values("trial", kind="stable"))["pairs"] == 20 * 99
    assert test(model, data.assign(rt=data["rt"].mask(data["trial"] == 5)))["pairs"] == 20 * 97
    assert test(model, data, where={"trial": [0, 1, 2, *range(4, 100, 2)]})["pairs"] <= 40
    numbered = jb.Mixture(subject="subject", trial="trial", contaminant=0)
    assert (
        test(numbered, data.query("trial != 5").sample(frac=1, random_state=0))["pairs"] == 20 * 97
    )
    # Independent trials of people who differ, in series short enough to bias the plain ratio.
    fit = jb.fit(model, table(chapter(g, (3000, 15), g.beta(2, 2, (3000, 1))).round(2)))
    apart, plain = fit.previous_trial().iloc[0], fit.subjects()["previous_log_odds"].mean()
    assert abs(apart["estimate"]) < 3 * apart["se"] < abs(plain)


@pytest.mark.parametrize(
    "options, times, message",
    [
        ({}, [0.3, 0.5, 0.7], "too few trials: 3"),
        ({}, [0.5] * 50, "all equal"),
        ({}, [0.3, 0.5] * 50, "only 2 different"),
        ({"cutoff": 500}, [0.3, 0.5], "milliseconds"),
        ({"cycle": 2}, [0.3, 0.5], "first display"),
        ({"family": "gamma"}, [], "'normal' or 'lognormal'"),
        ({"fixed": {"mean1": 0.3}}, [], "Did you mean 'mean.1.'"),
        ({"fixed": {"sd[1]": 0}}, [], "cannot be 0"),
    ],
)
def test_bad_input_says_why(options, times, message):
    with pytest.raises((jb.DataError, jb.ModelError), match=message):
        jb.fit(jb.Mixture(**options), table(times))


def test_a_group_with_too_few_trials_spoils_no_other():
    fit = jb.fit(jb.Mixture(), table(chapter(generator(), (2, 200)))[197:], by="subject")
    assert fit.overview()["converged"].tolist() == [False, True]
    assert "Nothing was fitted for subject 0" in str(fit) and len(fit.trials()) == 200
    assert fit.subjects()["subject"].tolist() == [1]


def test_the_command_does_it_all(people, pooled, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    people.assign(rt=(people["rt"] * 1000).round()).to_csv("trials.csv", sep=";", index=False)
    assert cli.main(["mixture", "trials.csv", "--subject", "subject"]) == 0
    assert "support a mixture" in capsys.readouterr().out
    written = pd.read_csv("results/subjects.csv")["rr_model"]
    np.testing.assert_allclose(written, pooled.subjects()["rr_model"], atol=0.011)
    assert (tmp_path / "results" / "report.html").read_text(encoding="utf-8").count("<img") == 4


@pytest.mark.parametrize("slowest", ["trimmed", "timeouts"])
def test_a_deadline_is_not_a_component(slowest):
    times = SKEWED["ex-Gaussian"](generator(), 2000).round(3)
    times = times[times < 0.75] if slowest == "trimmed" else times.clip(max=0.75)
    assert not jb.fit(jb.Mixture(), table(times)).supported


def test_timeouts_are_contaminants():
    times = chapter(generator(), 194)
    late = np.append(times, 3 + np.arange(6) / 1000)
    model = jb.Mixture(truncation=None)
    clean, fit = (jb.fit(model, table(x)) for x in (times, late))
    np.testing.assert_allclose(
        *(rows(x)["estimate"][list(CHAPTER)] for x in (clean, fit)), atol=0.01
    )
    assert fit.trials()["is_contaminant"][-6:].all() and "pile up at 3.00" in str(fit)
    cut = jb.fit(jb.Mixture(), table(late))
    assert cut.trials()["is_contaminant"][-6:].all() and "serve only as cuts" in str(cut)


def test_rare_fast_guesses_ask_for_another_component():
    g = generator()
    fit = jb.fit(
        jb.Mixture(), table(np.append(SKEWED["ex-Gaussian"](g, 970), g.normal(0.15, 0.03, 30)))
    )
    assert "try components=3" in str(fit)


def test_blocks_that_differ_are_no_effect_of_the_previous_trial():
    data = table(chapter(generator(), (20, 200), np.repeat([0.3, 0.7], 100)))
    data = data.assign(block=data.index // 100 % 2, trial=data.index % 100)
    found = jb.fit(jb.Mixture(subject="subject", trial=["block", "trial"]), data).previous_trial()
    assert abs(found["estimate"][0]) < 3 * found["se"][0] < 0.3


@pytest.mark.slow
def test_shuffles_share_no_noise_with_a_simulation_of_the_same_seed():
    model = jb.Mixture(subject="subject", contaminant=0)
    trials = jb.simulate(model, CHAPTER, pd.DataFrame({"subject": np.arange(200_000) // 200}))
    found = jb.fit(model, trials.round(3).replace({"rt": {0: 0.001}})).previous_trial()
    assert abs(found["estimate"][0]) < 3 * found["se"][0]


def test_a_few_trials_get_the_posterior_s_interval():
    """With the classes plain to see, the weight's posterior is a beta distribution."""
    generator = np.random.default_rng(0)
    times = np.append(generator.normal(0.2, 0.01, 5), generator.normal(0.8, 0.05, 35))
    fit = jb.fit(jb.Mixture(**PLAIN), pd.DataFrame({"rt": generator.permutation(times)}))
    limits = fit.summary().set_index("parameter").loc["weight[1]", ["lower", "upper"]]
    np.testing.assert_allclose(limits.astype(float), stats.beta(7, 37).interval(0.95), atol=0.02)


def test_runs_widen_the_interval_as_their_length_says():
    generator = np.random.default_rng(0)
    rapid = (generator.random(400) < 0.5).repeat(4)
    times = generator.normal(np.where(rapid, 0.2, 0.8), 0.05)
    each = (jb.fit(jb.Mixture(), pd.DataFrame({"rt": x})) for x in (times, np.sort(times)))
    in_runs, unordered = (fit.summary()["se"][0] for fit in each)
    assert unordered == pytest.approx(0.5 / 40, rel=0.1)
    assert in_runs == pytest.approx(0.5 / 20, rel=0.2)


@pytest.mark.slow
def test_runs_widen_a_censored_maximum_s_interval_too():
    generator = np.random.default_rng(0)
    rapid = (generator.random(400) < 0.5).repeat(4)
    times = generator.normal(np.where(rapid, 0.2, 0.8), 0.05)
    times[times > 0.88] = np.nan
    orders = times, generator.permutation(times)
    in_runs, shuffled = (jb.fit(jb.Mixture(deadline=0.88), pd.DataFrame({"rt": x})) for x in orders)
    assert shuffled.summary()["se"][0] == pytest.approx(0.5 / 40, rel=0.1)
    assert in_runs.summary()["se"][0] == pytest.approx(0.5 / 20, rel=0.2)
    assert "stretches of trials" in in_runs.methods()
    assert "The intervals are profile limits." not in in_runs.notes


@pytest.mark.slow
def test_planning_knows_the_mixture_s_names():
    model = jb.Mixture(trial="trial", contaminant=0)
    true = {"weight": 0.5, "mean[1]": 0.3, "mean[2]": 0.8, "sd[1]": 0.05, "sd[2]": 0.05}
    repeats = jb.recover(model, true, 200, repeats=2).repeats()
    assert repeats.query("parameter == 'weight[1]'")["true"].tolist() == [0.5, 0.5]
    with pytest.raises(jb.ModelError, match="fastest first"):
        jb.recover(model, true | {"mean[1]": 0.9}, 200, repeats=2)
    for effect in "weight[1]", "weight[2]", "sd[1]":
        with pytest.raises(jb.ModelError, match="always above 0"):
            jb.power(model, true, effect=effect, trials=200)
    power = jb.power(model, true, effect="supported", trials=200, repeats=2)
    assert power.summary()["power"].tolist() == [1]
