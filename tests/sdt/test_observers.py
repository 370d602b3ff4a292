"""Single observers, against the closed form and against SciPy."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import optimize, special, stats

import jaxbeh as jb
from jaxbeh.core.preparation import prepare
from jaxbeh.core.request import Request

RATED = {"stimulus": "old", "rating": "rating", "count": "k"}
ONE = pd.DataFrame({"hits": [40], "n_signal": 50, "false_alarms": 15, "n_noise": 60})
NOISE = [52, 32, 35, 37, 26, 12]
SIGNAL = [9, 11, 20, 33, 48, 79]
RATINGS = pd.DataFrame(
    {"old": np.repeat([0, 1], 6), "rating": np.tile(np.arange(1, 7), 2), "k": NOISE + SIGNAL}
)


def rows(table):
    return table.set_index("parameter")


def binomial(counts, d, c, sigma_s=1.0):
    hits, n_signal, false_alarms, n_noise = counts
    of_hits = stats.binom.logpmf(hits, n_signal, special.ndtr((d / 2 - c) / sigma_s))
    return of_hits + stats.binom.logpmf(false_alarms, n_noise, special.ndtr(-d / 2 - c))


def test_each_observer_s_maximum_is_the_closed_form_even_where_that_is_infinite(tmp_path):
    hits = np.array([40, 31, 50, 50, 0])
    false_alarms = np.array([15, 2, 10, 0, 3])
    data = pd.DataFrame({"subject": list("abcde"), "hits": hits, "false_alarms": false_alarms})
    data = data.assign(n_signal=[50, 50, 50, 50, 0], n_noise=60)
    fit = jb.fit(jb.SDT(priors="flat"), data, by="subject", method="mle")
    cells = fit.cells().pivot(index="subject", columns="parameter")
    z_hit, z_false = special.ndtri([hits[:4] / 50, false_alarms[:4] / 60])
    with np.errstate(invalid="ignore"):
        d, c = z_hit - z_false, -(z_hit + z_false) / 2
    np.testing.assert_allclose(cells["estimate"][["d", "c"]][:4].T, [d, c], atol=1e-5)
    np.testing.assert_allclose(cells["estimate"]["auc"][:4], special.ndtr(d / 2**0.5), atol=1e-5)
    for i, height in enumerate(fit.overview()["log_likelihood"][:4]):
        counts = hits[i], 50, false_alarms[i], 60
        lower = cells["lower"]["d"].iloc[i]
        best = optimize.minimize_scalar(lambda c, x=counts, d=lower: -binomial(x, d, c), (-1, 0))
        assert height + best.fun == pytest.approx(1.92, abs=0.01)
    notes = " ".join(fit.notes)
    assert "so it is held at 1" in notes
    assert "rate is 0 or 1 for subject c and d" in notes
    assert "Nothing was fitted for subject e" in notes
    assert fit.contrast("d", "subject").dropna()["contrast"].tolist() == ["b - a"]
    fit.save(tmp_path / "fit.nc")
    assert jb.load(tmp_path / "fit.nc").roc([0.2])["subject"].tolist() == ["a", "b"]


@pytest.mark.slow
def test_the_weak_prior_keeps_perfect_rates_finite_and_leaves_the_others(tmp_path):
    hits = np.array([40, 49, 50, 50])
    false_alarms = np.array([15, 1, 10, 0])
    data = pd.DataFrame({"subject": list("abcd"), "hits": hits, "false_alarms": false_alarms})
    fit = jb.fit(jb.SDT(), data.assign(n_signal=50, n_noise=60), by="subject", method="mle")

    def z(count, trials):
        def loss(x):
            excess = max(abs(x) / special.ndtri(1 - 1 / trials) - 1, 0)
            return 1.5 * np.hypot(1, excess) - stats.binom.logpmf(count, trials, special.ndtr(x))

        return optimize.minimize_scalar(loss, bounds=(-6, 6)).x

    d = fit.cells().query("parameter == 'd'")
    expected = [z(x, 50) - z(y, 60) for x, y in zip(hits, false_alarms, strict=True)]
    np.testing.assert_allclose(d["estimate"], expected, atol=1e-3)
    plain = special.ndtri(hits[:2] / 50) - special.ndtri(false_alarms[:2] / 60)
    np.testing.assert_allclose(d["estimate"][:2], plain, atol=1e-4)
    assert np.isfinite(d["upper"]).all()
    assert fit.contrast("d", "subject")["estimate"].notna().all()
    fit.report(tmp_path / "report.html")


@pytest.mark.slow
@pytest.mark.parametrize("hits", [40, 50])
def test_the_posterior_matches_a_grid(hits, tmp_path):
    fit = jb.fit(jb.SDT(), ONE.assign(hits=hits))
    d, c = np.meshgrid(np.linspace(-1, 14, 600), np.linspace(-7, 2, 600))
    log_prior = stats.norm.logpdf(d, 0, 3) + stats.norm.logpdf(c, 0, 2)
    weights = special.softmax(binomial((hits, 50, 15, 60), d, c) + log_prior)
    summary = rows(fit.summary())
    for name, values in ("d", d), ("c", c):
        mean = (weights * values).sum()
        sd = np.sqrt((weights * (values - mean) ** 2).sum())
        assert summary["estimate"][name] == pytest.approx(mean, abs=0.1 * sd)
        assert summary["se"][name] == pytest.approx(sd, rel=0.1)
    assert any("rate is 0 or 1" in note for note in fit.notes) == (hits == 50)
    fit.report(tmp_path / "report.html")


@pytest.mark.slow
def test_ratings_match_scipy_s_maximum(tmp_path):
    def loss(x):
        d, log_sd, *thresholds = x
        below = stats.norm.cdf(thresholds, [[-d / 2], [d / 2]], [[1], [np.exp(log_sd)]])
        shares = np.diff(below, prepend=0, append=1).clip(1e-300)
        return -(np.array([NOISE, SIGNAL]) * np.log(shares)).sum()

    best = optimize.minimize(loss, [1, 0, -1, -0.5, 0, 0.5, 1])
    d, log_sd, *thresholds = best.x
    model = jb.SDT(**RATED, subject=None)
    fit = jb.fit(model, RATINGS, method="mle")
    expected = [d, thresholds[2], np.exp(log_sd), *np.diff(thresholds)]
    np.testing.assert_allclose(fit.summary()["estimate"], expected, atol=1e-4)
    assert fit.overview()["log_likelihood"][0] == pytest.approx(-best.fun, abs=1e-6)
    sampled = jb.fit(model, RATINGS)
    assert (np.abs(sampled.summary()["estimate"] - expected) < 0.3 * fit.summary()["se"]).all()
    areas = [rows(x.cells()).loc["auc"].to_numpy(float) for x in (fit, sampled)]
    np.testing.assert_allclose(*areas, atol=0.006)
    predicted = sampled.predict(repeats=200).groupby(["old", "rating"])["k"].mean()
    np.testing.assert_allclose(predicted, RATINGS["k"], atol=5)
    assert jb.compare({"only": sampled})["p_loo"][0] == pytest.approx(7, abs=1)
    fit.report(tmp_path / "report.html")


@pytest.mark.slow
def test_conditions_that_change_only_c_show_sigma_s():
    data = pd.DataFrame({"bias": ["lax", "strict"], "hits": [170, 110], "false_alarms": [90, 16]})
    data = data.assign(n_signal=200, n_noise=200)
    z_hit, z_false = special.ndtri(data[["hits", "false_alarms"]].T.to_numpy() / 200)
    fit = jb.fit(jb.SDT("c ~ bias"), data, method="mle")
    slope = np.diff(z_hit) / np.diff(z_false)
    assert rows(fit.summary())["estimate"]["sigma_s"] == pytest.approx(1 / slope[0], abs=1e-4)
    both = jb.fit(jb.SDT("c ~ bias", "d ~ bias"), data, method="mle")
    assert both.model.variance == "equal"
    assert both.contrast("d", "bias")["estimate"][0] == pytest.approx(np.diff(z_hit - z_false)[0])
    with pytest.raises(jb.DataError, match="cannot show sigma_s"):
        jb.fit(jb.SDT("c ~ bias", "d ~ day"), data.assign(day=["x", "y"]), method="mle")
    only_prior = jb.fit(jb.SDT(priors={"sigma_s": dist.LogNormal(0.2, 0.1)}), ONE)
    assert any("only its prior sets it" in note for note in only_prior.notes)


@pytest.mark.slow
def test_an_observer_s_ratings_are_simulated_and_recovered():
    model = jb.SDT(**RATED, subject=None, ratings=[1, 2, 3, 4])
    true = {"d": 1.5, "c": 0.2, "sigma_s": 1.3, "width": 0.6}
    design = pd.DataFrame({"old": [0, 1], "k": 2000})
    recovered = rows(jb.recover(model, true, design, repeats=20, method="mle").summary())
    assert (recovered["bias"].abs() < 0.04).all()


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (jb.SDT(), pd.concat([ONE, ONE]).assign(id=[1, 2]), "'id' may name"),
        (jb.SDT(), pd.concat([ONE, ONE]).assign(kto=[1, 2]), "differ in 'kto'"),
        (jb.SDT(subject="id"), ONE, "no column 'id'"),
        (jb.SDT("d ~ (1 | subject)"), ONE, "no column 'subject'"),
    ],
)
def test_what_may_be_several_people_is_asked_about(model, data, message):
    with pytest.raises(jb.DataError, match=message):
        jb.fit(model, data)


def test_a_folder_of_files_is_not_taken_for_one_observer(tmp_path):
    trials = pd.DataFrame({"old": [0, 0, 1, 1], "said": [0, 1, 1, 1]})
    for i in range(2):
        trials[i:].to_csv(tmp_path / f"{i}.csv", index=False)
    options = {"stimulus": "old", "response": "said"}
    with pytest.raises(jb.DataError, match="several files"):
        jb.fit(jb.SDT(**options), tmp_path)
    assert len(prepare(jb.SDT(**options), Request(tmp_path, pool=True)).trials.frame) == 7


@pytest.mark.slow
def test_observers_are_ranked_beside_a_population_only_by_their_draws(counts, maximised):
    alone = jb.fit(jb.SDT(), counts, by="subject", method="mle")
    with pytest.raises(jb.ModelError, match="integrates its people out"):
        jb.compare({"alone": alone, "together": maximised})
    few = counts[:8]
    fits = {"alone": jb.fit(jb.SDT(), few, by="subject"), "together": jb.fit(jb.SDT(), few)}
    table = jb.compare(fits).set_index("model")
    assert table["n"].tolist() == [960, 960]
    assert table["p_loo"]["alone"] == pytest.approx(16, abs=2)
    np.testing.assert_allclose(table["dic"], table["loo"], atol=3)


def test_what_one_observer_cannot_give_is_refused():
    with pytest.raises(jb.ModelError, match="needs several people"):
        jb.fit(jb.SDT(), ONE, method="moments")
    with pytest.raises(jb.ModelError, match="cannot show 'sigma_s ~ day'"):
        jb.fit(jb.SDT("sigma_s ~ day"), pd.concat([ONE, ONE]).assign(day=["x", "y"]))
    with pytest.raises(jb.ModelError, match="takes no group effects"):
        jb.SDT("d ~ (1 | item)", subject=None)
    with pytest.raises(jb.ModelError, match="only coefficients of one parameter"):
        jb.SDT(tied={"c": "d"})


@pytest.mark.slow
@pytest.mark.parametrize("people", [1, 12])
def test_tied_conditions_are_fitted_as_one(people):
    generator = np.random.default_rng(0)
    data = pd.DataFrame({"subject": np.arange(people).repeat(3), "cue": list("abc") * people})
    skill = generator.uniform(0.6, 0.9, people).repeat(3)
    data["hits"] = generator.binomial(80, skill)
    data["false_alarms"] = generator.binomial(80, generator.uniform(0.1, 0.4, people).repeat(3))
    data = data.assign(n_signal=80, n_noise=80, late=data["cue"] > "a")
    effects = " + (1 | subject)" if people > 1 else ""
    tied = jb.SDT(f"d ~ cue{effects}", tied={"d_cue[c]": "d_cue[b]"}, variance="equal")
    as_one = jb.SDT(f"d ~ late{effects}", variance="equal")
    fits = [jb.fit(x, data, method="mle", pool=x is as_one) for x in (tied, as_one)]
    ours, merged = (x.summary().query("parameter != 'mu_d'")[["estimate", "lower"]] for x in fits)
    np.testing.assert_allclose(ours, merged, atol=1e-3)
