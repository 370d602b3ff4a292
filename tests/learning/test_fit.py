import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

import jaxbeh as jb
from benchmarks import learning_oracle, learning_study
from jaxbeh.cli import main as cli
from jaxbeh.learning import grid, integrated
from jaxbeh.learning.groups import FittedRuns, compare

BOTH = jb.Learning(0.5, rt="rt")


@pytest.fixture(scope="module")
def run():
    data = learning_study.scenario("a real rise", 1, 40, seed=4)
    data.loc[[5, 6], "correct"], data.loc[[6, 20], "rt"] = np.nan, np.nan
    return data


@pytest.fixture(scope="module")
def default(run):
    return jb.fit(BOTH, run)


def dense(right, total, chance, scale=1.0):
    """P(x > 0), by brute force on a fixed fine grid."""
    x = (np.arange(-16, 26, 0.05) + 0.025) * scale
    terms = np.array(
        [
            stats.binom.pmf(k, n, special.expit(special.logit(chance) + x))
            for k, n in zip(right, total, strict=True)
        ]
    )
    found, masses = [], []
    for sd in np.arange(0.025, 2.2, 0.05) * scale:
        kernel = np.exp(-(((x[:, None] - x) / sd) ** 2) / 2)
        kernel /= kernel[400].sum()
        ahead, behind = [stats.norm.pdf(x)], [np.ones(len(x))]
        for first, last in zip(terms, terms[::-1], strict=True):
            ahead.append(kernel @ ahead[-1] * first)
            behind.append(kernel @ (behind[-1] * last))
        both = np.array(ahead[1:]) * behind[-2::-1] * np.exp(-2 * sd**2)
        found.append(both[:, x > 0].sum(1))
        masses.append(both.sum(1))
    return np.sum(found, 0) / np.sum(masses, 0)


@pytest.mark.slow
def test_the_default_and_nuts_agree_with_an_independent_sampler(run, default):
    exact, x = learning_oracle.curves(run["correct"].to_numpy(), run["rt"].to_numpy(), 0.5, 6000)
    sampled = jb.fit(BOTH, run, method="nuts", draws=6000)
    earlier, later = np.triu_indices(8, 1)
    pairs = (x[:, 5 * later] > x[:, 5 * earlier]).mean(0)
    for fit in (default, sampled):
        assert fit.converged
        for name, values in exact.items():
            if not name.startswith("state"):
                np.testing.assert_allclose(fit.curves()[name], values, atol=0.02, err_msg=name)
        np.testing.assert_allclose(fit.pairwise(every=5)["probability"], pairs, atol=0.025)
    gap = (default.summary()["estimate"] - sampled.summary()["estimate"]) / sampled.summary()["se"]
    assert gap.abs().max() < 0.1


@pytest.mark.slow
def test_above_chance_is_exact_for_trials_and_blocks_under_every_method(run, default):
    exact = dense(run["correct"].fillna(0), run["correct"].notna() * 1, 0.5)
    for fit in (default, jb.fit(jb.Learning(0.5), run), jb.fit(BOTH, run, method="em")):
        np.testing.assert_allclose(fit.curves()["p_above_chance"], exact, atol=0.004)
    blocks = pd.DataFrame({"right": np.resize([9, 12, 10, 14, 11, 13, 17], 28), "of": 40})
    found = jb.fit(jb.Learning(0.3, "right", count="of"), blocks).curves()
    np.testing.assert_allclose(
        found["p_above_chance"], dense(blocks["right"], blocks["of"], 0.3, 0.15), atol=0.004
    )


@pytest.mark.slow
def test_the_real_references(real, reference):
    exact = pd.read_csv(reference / "learning_above_chance.csv")
    data = pd.read_csv(real / "collins2012_rlwm.csv").merge(exact)
    found = jb.fit(jb.Learning(1 / 3, trial="trial"), data, by=["subject", "block"]).curves()
    np.testing.assert_allclose(found["p_above_chance"], data["p_above_chance"], atol=0.005, rtol=0)
    monkey = pd.read_csv(real / "compass_macaque.csv").dropna()
    assert jb.fit(jb.Learning(0.25), monkey).learning_trials()["above_chance"][0] == 24


@pytest.mark.parametrize("method", ["grid", "em", "mle"])
def test_extreme_runs_and_constant_times(method):
    answers = {
        "step": [0] * 20 + [1] * 20,
        "right": [1] * 40,
        "wrong": [0] * 40,
        "none": [np.nan] * 40,
    }
    data = pd.DataFrame(answers).melt(var_name="who", value_name="correct").assign(rt=0.5)
    fit = jb.fit(BOTH, data, by="who", method=method)
    assert np.isfinite(fit.curves().filter(regex="^(accuracy|state|p_)")[:120].to_numpy()).all()
    step, right, wrong, none = fit.learning_trials()["above_chance"]
    assert step <= 24 and right <= 2 and wrong is pd.NA and none is pd.NA
    assert any("times say nothing" in note for note in fit.notes)
    assert "Nothing was fitted for who none" in " ".join(fit.notes)
    assert method == "mle" or fit.overview()["converged"].tolist() == [True, True, True, False]


@pytest.mark.slow
@pytest.mark.parametrize(
    "answers", [[1] * 100, [0] * 100, [0] * 30 + [1] * 70, [1] * 50 + [0] * 50]
)
def test_long_streaks_agree_with_a_wide_uniform_grid(answers):
    x = np.arange(-70, 70, 0.1) + 0.05
    starts = stats.norm.pdf(x, 0, np.array([[3], [1]]))  # Of the curves, and of `p_above_chance`.
    total = np.zeros((2, len(answers), len(x)))
    terms = special.expit(np.outer(2 * np.array(answers) - 1, x))
    for sd in np.arange(0.05, 3, 0.1):
        kernel = stats.norm.pdf(np.arange(-180, 181) / 10, 0, sd)
        kernel /= kernel.sum()
        for start, masses in zip(starts, total, strict=True):
            ahead, behind = [start], [np.ones(len(x))]
            for first, last in zip(terms, terms[::-1], strict=True):
                ahead.append(np.convolve(ahead[-1], kernel, "same") * first)
                behind.append(np.convolve(behind[-1] * last, kernel, "same"))
            masses += np.array(ahead[1:]) * behind[-2::-1] * np.exp(-2 * sd**2)
    below, below_if_sceptical = total.cumsum(2) / total.sum(2, keepdims=True)
    state = [np.interp([0.5, 0.025, 0.975], row, x + 0.05) for row in below]
    fit = jb.fit(jb.Learning(0.5), pd.DataFrame({"correct": answers}))
    bands = fit.curves()[["accuracy", "accuracy_lower", "accuracy_upper"]]
    assert fit.converged
    np.testing.assert_allclose(
        fit.curves()["p_above_chance"], 1 - below_if_sceptical[:, 699], atol=0.005
    )
    np.testing.assert_allclose(bands, special.expit(state), atol=0.015)


def test_the_fixed_grid_takes_over_where_the_other_is_in_doubt(run, monkeypatch):
    monkeypatch.setattr(integrated, "_LEAST_EFFECTIVE", 2)
    exact = dense(run["correct"].fillna(0), run["correct"].notna() * 1, 0.5)
    for fit in (jb.fit(jb.Learning(0.5), run), jb.fit(BOTH, run, method="em")):
        assert fit.converged
        np.testing.assert_allclose(fit.curves()["p_above_chance"], exact, atol=0.002)


def spoil_the_nodes(monkeypatch):
    """Every number from them is 0, the effective number of them included."""

    def posterior(joint, _):
        bands = np.zeros((3, len(joint.timed)))
        p = jb.learning.Parameters(*np.zeros(6))
        return grid.NodePosterior(p, np.ones(1), 0, bands[0], bands, bands, 0)

    monkeypatch.setattr(grid, "posterior", posterior)
    monkeypatch.setattr(grid, "above_zero", lambda joint, _: (0 * joint.timed[:, 0], 0))
    monkeypatch.setattr(grid, "pairwise", lambda joint, _, x: np.zeros((len(x), len(x))))


def test_no_number_comes_from_doubted_nodes(monkeypatch):
    right, x, sds = [0, 1, 0, 2, 1, 3, 3, 2], np.arange(-90, 90) / 10, np.arange(0.05, 2.5, 0.1)
    terms = stats.binom.pmf(np.c_[right], 3, special.expit(special.logit(0.25) + x))
    higher, start, exceeds = (1 + np.sign(x - x[:, None])) / 2, [], []
    for sd in sds:
        kernel = stats.norm.pdf(x - x[:, None], 0, sd)
        moves = kernel / kernel[90].sum() * terms[:, None]
        ahead, behind = [stats.norm.pdf(x, 0, 3) / 10], [np.ones(len(x))]
        for first, last in zip(moves, moves[::-1], strict=True):
            ahead, behind = [*ahead, ahead[-1] @ first], [last @ behind[0], *behind]
        start.append(ahead[0] * behind[0])
        for i in (0, 2):
            joint = np.diag(ahead[i])
            for move, later in zip(moves[i:], behind[i + 1 :], strict=True):
                joint = joint @ move
                exceeds.append((joint * higher).sum(0) @ later)
    likelihood, prior = np.sum(start, 1), np.exp(-2 * sds**2)
    prior /= prior @ likelihood
    exceeds, levels = prior @ np.reshape(exceeds, (len(sds), -1)), [0.5, 0.025, 0.975]
    sd = np.interp(levels, np.append(0, np.cumsum(prior * likelihood)), np.append(0, sds + 0.05))
    x0 = np.interp(levels, np.cumsum(prior @ start), x + 0.05)

    spoil_the_nodes(monkeypatch)
    fit = jb.fit(jb.Learning(0.25, count="of"), pd.DataFrame({"correct": right, "of": 3}))
    assert fit.converged
    np.testing.assert_allclose(fit.curves()["p_improved"], exceeds[:8], atol=0.005)
    pairs = fit.pairwise().query("earlier == 2")["probability"]
    np.testing.assert_allclose(pairs, exceeds[8:], atol=0.015)
    found = fit.summary()[["estimate", "lower", "upper"]].to_numpy()
    np.testing.assert_allclose([np.sqrt(found[0]), found[1]], [sd, x0], atol=0.01)
    expected = prior * likelihood @ np.log(likelihood)
    assert fit.overview()["log_likelihood"][0] == pytest.approx(expected, abs=0.005)


def test_blocks_too_sharp_for_the_fixed_grid_do_not_converge(monkeypatch):
    spoil_the_nodes(monkeypatch)
    blocks = pd.DataFrame({"correct": [600_000, 700_000], "of": 10**6})
    assert not jb.fit(jb.Learning(0.5, count="of"), blocks).converged


@pytest.mark.slow
def test_the_fixed_grid_does_not_leap_at_a_sudden_change(monkeypatch):
    """The earlier blocks give the state at the change far less than the rounding of a double."""
    model = jb.Learning(0.5, "right", count="of")
    blocks = pd.DataFrame({"right": [20] * 70 + [38] * 30, "of": 40})
    usual = jb.fit(model, blocks)
    spoil_the_nodes(monkeypatch)
    fit = jb.fit(model, blocks)
    for name in ("accuracy", "p_above_chance", "p_improved"):
        np.testing.assert_allclose(fit.curves()[name], usual.curves()[name], atol=0.005)
    pd.testing.assert_frame_equal(fit.overview(), usual.overview(), atol=0.02, rtol=0)


@pytest.mark.slow
def test_a_long_plateau_with_flat_times_converges():
    generator = np.random.default_rng(0)
    columns = {"correct": generator.random(600) < 0.99, "rt": generator.lognormal(0, 0.25, 600)}
    assert jb.fit(BOTH, pd.DataFrame(columns).assign(rat=np.arange(600) // 100), by="rat").converged


def test_a_wild_time_is_missing_and_counted(run, default):
    wild, gap = (
        jb.fit(BOTH, run.assign(rt=run["rt"].mask(run.index == 9, x))) for x in (600, None)
    )
    pd.testing.assert_frame_equal(wild.curves(), gap.curves())
    said = [any(x.startswith("Took 1 time far") for x in fit.notes) for fit in (wild, default)]
    assert said == [True, False]


def test_people_who_were_not_named_are_not_run_together(run, default):
    fit = jb.fit(BOTH, pd.concat([run.assign(Subject=name) for name in "ab"]))
    assert fit.by == ("Subject",)
    np.testing.assert_allclose(fit.curves()["state"], np.tile(default.curves()["state"], 2))


@pytest.mark.slow
def test_every_parameter_fixed_smooths_with_them(run, double):
    fixed = {"rho": 0.98, "q": 0.05, "x0": -0.2, "alpha": -0.1, "beta": -0.2, "r": 0.07}
    exact = jb.learning.smooth(
        run["correct"].to_numpy(), run["rt"].to_numpy(), 0.5, jb.learning.Parameters(**fixed)
    )
    for method, tolerance in ("em", 1e-12), ("mle", 1e-12), ("grid", 0.03):
        fit = jb.fit(jb.Learning(0.5, rt="rt", fixed=fixed), run, method=method)
        assert fit.converged and fit.summary().empty
        np.testing.assert_allclose(fit.curves()["state"], exact.mean, atol=tolerance)
        pairs = fit.pairwise()
        lag = exact.variance[1:] + exact.variance[:-1] - 2 * exact.lag_one[1:]
        np.testing.assert_allclose(
            pairs.query("later == earlier + 1")["probability"],
            stats.norm.cdf(np.diff(exact.mean) / np.sqrt(lag)),
            atol=max(tolerance / 3, 1e-9),
        )
    curves = jb.fit(jb.Learning(0.5, rt="rt", fixed=fixed), run, method="em").curves()
    p = np.linspace(1e-4, 1 - 1e-4, 9999)[:, None]
    density = stats.norm.pdf(special.logit(p), exact.mean, np.sqrt(exact.variance)) / (p * (1 - p))
    np.testing.assert_allclose(curves["accuracy_mode"], p[density.argmax(0), 0], atol=2e-4)


def test_maxima_beat_em_and_are_compared(run):
    fits = {"em": jb.fit(BOTH, run, method="em"), "mle": jb.fit(BOTH, run, method="mle")}
    fits["walk"] = jb.fit(jb.Learning(0.5, rt="rt", fixed={"rho": 1, "x0": 0}), run, method="em")
    table = jb.compare(fits).set_index("model")
    assert table["log_likelihood"].idxmax() == "mle"
    assert table.loc[["em", "mle", "walk"], ["parameters", "n"]].to_numpy().tolist() == [
        [6, 39],
        [6, 39],
        [4, 39],
    ]
    with pytest.raises(jb.DataError, match="different data"):
        jb.compare({"both": fits["em"], "answers": jb.fit(jb.Learning(0.5), run, method="em")})


@pytest.mark.slow
def test_times_alone_rise_as_responses_speed_up_and_priors_act(run):
    for method in ("grid", "em"):
        fit = jb.fit(jb.Learning(0.5, None, "rt"), run, method=method)
        curves = fit.curves()
        assert fit.converged and curves["p_above_chance"].isna().all()
        assert curves["state"].corr(curves["rt"]) < -0.9 and curves["p_improved"].iloc[-1] > 0.9
    tight = jb.fit(jb.Learning(0.5, priors={"q": dist.LogNormal(np.log(0.01), 0.1)}), run)
    assert tight.summary()["estimate"][0] == pytest.approx(0.01, rel=0.05)


def test_a_learner_s_result_depends_on_nothing_else(run, default):
    others = learning_study.scenario("nothing changes", 2, 30).assign(
        learner=lambda x: x["learner"] + 1
    )
    together = jb.fit(BOTH, pd.concat([others, run]), by="learner", seed=5).curves()
    own = together[together["learner"] == 0].drop(columns="learner").reset_index(drop=True)
    pd.testing.assert_frame_equal(own, default.curves(), check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["grid", "em"])
def test_a_run_may_use_a_longer_one_s_program(run, method):
    model = jb.Learning(0.5)
    both = pd.concat([run[:20].assign(learner=1), run])
    together = jb.fit(model, both, by="learner", method=method)
    alone = jb.fit(model, run[:20], method=method)
    assert [learner.program_length for learner in together._learners] == [50, 50]
    assert alone._learners[0].program_length == 25
    own = together.curves().query("learner == 1").drop(columns="learner").reset_index(drop=True)
    pd.testing.assert_frame_equal(own, alone.curves(), atol=1e-5, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("fixed", [{}, {"rho": 0.999}])
def test_a_long_run_s_narrow_states_are_compared_as_if_held_one_by_one(fixed, monkeypatch):
    x = np.linspace(0.6, 1, 3000)
    data = pd.DataFrame({"correct": np.random.default_rng(1).random(3000) < special.expit(x)})
    fit = jb.fit(jb.Learning(0.5, fixed={"q": 1e-4, **fixed}), data)
    steps = np.array([0, 1, 30, 400, 1500, 1510, 2999])
    with monkeypatch.context() as patch:
        patch.delattr(grid, "pairwise")
        quick = fit._p_higher(0, steps)
    monkeypatch.setattr(grid, "_NARROW", 0)
    pairs = np.triu_indices(len(steps), 1)
    np.testing.assert_allclose(quick[pairs], fit._p_higher(0, steps)[pairs], atol=0.005)


def test_interleaved_runs_keep_their_own_curves_and_traits():
    runs = [(1, "b", 1), (2, "a", 0), (1, "c", 0), (2, "b", 1)]
    data = pd.DataFrame(runs * 30, columns=["rat", "maze", "correct"])
    fit = jb.fit(jb.Learning(0.5), data.assign(easy=data["correct"]), by=["rat", "maze"])
    assert ((fit.curves()["accuracy"] > 0.5) == (fit.curves()["n_correct"] == 1)).all()
    table = fit.contrast("accuracy", "easy", learner="rat")
    assert table.query("contrast == '1 - 0'")["estimate"].min() > 0.5
    assert table["upper"].max() <= 1


def test_gaps_keep_their_places_and_rows_are_sorted(run, default):
    numbered = run.assign(t=run.index + 101).drop(index=6).sample(frac=1, random_state=0)
    fit = jb.fit(jb.Learning(0.5, rt="rt", trial="t"), numbered)
    pd.testing.assert_frame_equal(
        fit.curves().drop(columns="t"), default.curves().drop(columns="trial")
    )
    assert (
        fit.learning_trials()["above_chance"][0]
        == default.learning_trials()["above_chance"][0] + 100
    )
    assert (
        "Kept the places of 1 missing answer, 1 missing time and 1 skipped trial number."
        in fit.notes
    )
    days = run.assign(day=["day9"] * 20 + ["day10"] * 20, t=run.index % 20)[::-1]
    over_days = jb.fit(jb.Learning(0.5, rt="rt", trial=["day", "t"]), days)
    np.testing.assert_array_equal(over_days.curves()["state"], default.curves()["state"])
    assert over_days.learning_trials()["above_chance"][0].startswith("day10/")
    with pytest.raises(jb.DataError, match=r"repeats in rows .* `by`.*trial=\['day', 't'\]"):
        jb.fit(jb.Learning(0.5, trial="t"), days)
    assert any("'rt' was not used" in note for note in jb.fit(jb.Learning(0.5), run).notes)
    assert (
        default.learning_trials(0.7)["above_chance"][0]
        < default.learning_trials()["above_chance"][0]
    )


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, {"correct": 2}, "`count`"),
        ({"trial": "t"}, {"t": np.arange(40) * 10**6}, "The limits are"),
        ({"trial": "t"}, {"t": np.arange(40) / 2}, "not a whole number"),
        ({"chance": "p"}, {"p": 50}, "between 0 and 1"),
        ({"count": "of"}, {"of": 0}, "exceeds"),
    ],
)
def test_bad_input_is_named(run, options, change, message):
    with pytest.raises(jb.DataError, match=message):
        jb.fit(jb.Learning(**{"chance": 0.5} | options), run.assign(**change))


@pytest.fixture(scope="module")
def animals():
    data = learning_study.scenario("a real rise", 8, 50, seed=1).assign(lesion="sham")
    flat = learning_study.scenario("nothing changes", 6, 50, seed=2).assign(lesion="$lesion")
    return pd.concat(
        [data, flat[30:].assign(learner=lambda x: x["learner"] + 8)[10:]], ignore_index=True
    )


def test_fitted_curves_are_averaged_with_the_learner_as_the_unit(animals):
    animals = animals[(animals["learner"] != 8)]
    model = jb.Learning(0.5, group_curves="fitted")
    fit = jb.fit(model, animals, by="learner")
    table = fit.contrast("accuracy", "lesion").query("trial == 45").set_index("contrast")
    at = fit.curves().query("trial == 45")["accuracy"].to_numpy()
    exact = stats.ttest_ind(at[:8], at[8:], equal_var=False).confidence_interval()
    np.testing.assert_allclose(
        table.loc["sham - $lesion", ["lower", "upper"]].to_numpy(float), exact
    )
    got = (fit.learning_trials()["above_chance"].fillna(99) <= 45).to_numpy(bool)
    assert table["above_chance"].tolist() == pytest.approx(
        [got[8:].mean(), got[:8].mean(), got[:8].mean() - got[8:].mean()]
    )
    halves = animals.assign(pair=animals["learner"] % 4, half=animals["learner"] // 4).query(
        "half < 2"
    )
    paired = jb.fit(model, halves, by=["pair", "half"]).contrast("accuracy", "half", learner="pair")
    row = paired.query("contrast == '1 - 0' and trial == 45")[["lower", "upper"]].to_numpy()[0]
    np.testing.assert_allclose(row, stats.ttest_rel(at[4:8], at[:4]).confidence_interval())


def test_a_short_run_is_censored_not_counted_as_failing():
    length, event = np.array([10, 10, 4, 10, 7]), np.array([2, 8, -1, -1, 5])
    values = np.where(np.arange(10) < length[:, None], np.arange(5.0)[:, None], np.nan)
    found = compare(FittedRuns(values, length, event, np.arange(5)), pd.Series(["a"] * 5), "state")
    times = stats.CensoredData.right_censored(np.where(event < 0, length, event + 1), event < 0)
    np.testing.assert_allclose(
        found["above_chance"], stats.ecdf(times).cdf.evaluate(np.arange(1, 11))
    )


def test_the_command_writes_a_fit_that_loads_whole(animals, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    some = animals[animals["learner"].isin([0, 1, 9, 10])]
    some.assign(rt=some["rt"] * 1000).to_csv("rats.csv", sep=";", decimal=",", index=False)
    flags = "learning rats.csv --chance 1/2 --rt rt --by learner --between lesion"
    assert cli.main(flags.split()) == 0
    assert "not shown" in capsys.readouterr().out
    loaded, direct = (
        jb.load("results/fit.nc"),
        jb.fit(BOTH, some, by="learner").with_groups("lesion"),
    )
    for name, table in direct.tables().items():
        pd.testing.assert_frame_equal(loaded.tables()[name], table, atol=1e-6)
    assert (tmp_path / "results" / "report.html").read_text("utf-8").count("<figure>") == 4
    predicted = loaded.predict(200)
    assert predicted["correct"].mean() == pytest.approx(some["correct"].mean(), abs=0.03)
    assert np.log(predicted["rt"]).std() == pytest.approx(np.log(some["rt"]).std(), rel=0.15)


def test_simulation_follows_the_model():
    true = {"rho": 0.9, "q": 0.2, "alpha": 1.0, "beta": -0.5, "r": 0.04}
    drawn = jb.simulate(jb.Learning(0.25, rt="rt"), true, 40_000)
    x = drawn["true_state"]
    assert (x.var(), x.autocorr()) == pytest.approx((0.2 / 0.19, 0.9), rel=0.06)
    assert drawn["correct"].mean() == pytest.approx(special.expit(x - np.log(3)).mean(), abs=0.007)
    assert (np.log(drawn["rt"]) - 1 + x / 2).std() == pytest.approx(0.2, rel=0.02)


def test_prior_predictive_answers_follow_the_default_priors(run):
    drawn = jb.prior_predictive(jb.Learning(0.25), run[:10], repeats=1500)
    q, x0 = (np.array(drawn.attrs["parameters"][name]) for name in ("q", "x0"))
    assert stats.kstest(np.sqrt(q), stats.halfnorm(scale=0.5).cdf).pvalue > 0.001
    assert stats.kstest(x0, stats.norm(scale=3).cdf).pvalue > 0.001
    # After ten steps the state is normal, given q.
    z = stats.norm.ppf(np.linspace(0.005, 0.995, 100))[:, None]
    expected = special.expit(special.logit(0.25) + x0 + z * np.sqrt(10 * q)).mean(0)
    last = drawn["correct"].to_numpy()[9::10]
    for half in expected < 0.25, expected >= 0.25:
        assert last[half].mean() == pytest.approx(expected[half].mean(), abs=0.045)
    with pytest.raises(jb.ModelError, match="flat"):
        jb.prior_predictive(BOTH, run)


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (["q ~ group"], {"chance": 0.5}),
        ([0.5, "x0 ~ (1 | rat)"], {}),
        ([0.5], {"subject": "rat"}),
        ([0.5], {"links": {"q": "identity"}}),
    ],
)
def test_what_other_models_take_is_refused_with_what_to_do(arguments, options):
    with pytest.raises(jb.ModelError, match=r"by=.*contrast.*LearningRace"):
        jb.Learning(*arguments, **options)


def test_what_a_method_holds_stays_out_of_the_fit_s_model(default):
    assert default.model == BOTH and not default.model.fixed
    assert default.summary()["parameter"].tolist() == ["q", "x0", "alpha", "beta", "r"]


def test_one_trial_s_likelihood_is_a_binomial_times_a_lognormal(double):
    correct, count, rt = np.array([[2.0, 0, 1], [5, 0, 1], [0.7, 1.3, np.nan]])
    found = BOTH.likelihood.log_prob(
        correct=correct, rt=rt, chance=0.25, count=count, x=0.8, alpha=0.1, beta=-0.3, r=0.04
    )
    of_times = stats.lognorm.logpdf(rt, 0.2, scale=np.exp(0.1 - 0.3 * 0.8))
    of_answers = stats.binom.logpmf(correct, count, special.expit(0.8 - np.log(3)))
    np.testing.assert_allclose(found, of_answers + np.nan_to_num(of_times))


def test_each_of_many_labels_keeps_its_own_learning_trial():
    """Each sort of these rows changes the order in which their labels first appear."""
    labels = np.random.default_rng(515).permutation(list(np.ndindex(3, 3, 4)))[:14]
    runs = pd.DataFrame(labels, columns=["rat", "maze", "day"]).assign(correct=[0, 1] * 7)
    by = ["rat", "maze", "day"]
    fit = jb.fit(jb.Learning(0.5), pd.concat([runs] * 26, ignore_index=True), by=by)
    trials = fit.learning_trials().merge(runs)
    assert (trials["above_chance"].notna() == (trials["correct"] == 1)).all()


@pytest.mark.slow
def test_nuts_goes_on_from_a_checkpoint_and_bind_has_its_states(run, tmp_path):
    options = {"method": "nuts", "warmup": 100, "draws": 100, "checkpoint": tmp_path}
    first = jb.fit(BOTH, run, **options)
    (saved,) = tmp_path.iterdir()
    written = saved.stat().st_mtime_ns
    pd.testing.assert_frame_equal(jb.fit(BOTH, run, **options).curves(), first.curves())
    assert [path.stat().st_mtime_ns for path in tmp_path.iterdir()] == [written]
    density = jb.bind(BOTH, run)
    at_mode = density.values(density.start)
    curves = first.curves()
    assert pd.Series(at_mode["state"]).between(curves["state_lower"], curves["state_upper"]).all()
