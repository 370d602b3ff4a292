import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import optimize, special, stats

import jaxbeh as jb
from benchmarks import sdt_study
from jaxbeh.sdt.correlation import factor_on_sigma_s
from tests.sdt import oracle

TOP = ["mu_d", "mu_c", "sigma_s", "sigma_d", "sigma_c"]


def rows(fit):
    return fit.summary().set_index("parameter")


def test_the_maximum_and_its_limits_match_brute_force(counts, maximised):
    found = rows(maximised)
    estimate, top = found["estimate"][TOP].to_numpy(), maximised.overview()["log_likelihood"][0]

    def height(x):
        return oracle.marginal(counts, *x, points=81).sum()

    assert maximised.converged
    assert height(estimate) == pytest.approx(top, abs=1e-4)
    assert np.abs(optimize.approx_fprime(estimate, height, 1e-6) * found["se"][TOP]).max() < 0.01
    for limit in found.loc["sigma_s", ["lower", "upper"]]:
        start = np.delete(estimate, 2)
        best = optimize.minimize(lambda x, s=limit: -height(np.insert(x, 2, s)), start, tol=1e-3)
        assert top + best.fun == pytest.approx(1.92, abs=0.02)
    widened = found.loc["sigma_s_if_correlated"]
    assert (
        widened["lower"] < found["lower"]["sigma_s"] < found["upper"]["sigma_s"] < widened["upper"]
    )


def test_a_ridge_gets_no_limits_from_a_normal_approximation(counts, maximised, tmp_path):
    fit = jb.fit(jb.SDT(), counts.assign(hits=60), method="mle")
    cells = fit.cells().set_index("parameter")
    assert cells["upper"]["d"] == np.inf
    assert cells.loc[["d_a", "log_beta"], ["lower", "upper"]].isna().all(axis=None)
    assert fit.subjects()["d_lower"].isna().all()
    assert not any("signal varies" in note for note in fit.notes)
    fit.report(tmp_path / "report.html")
    assert maximised.cells()["lower"].notna().all()


@pytest.mark.slow
def test_an_sd_at_its_bound_still_leaves_people_uncertain():
    alike = sdt_study.simulate(40, 60, mu_d=1.5, sigma_d=0, sigma_s=1, seed=0)
    fit = jb.fit(jb.SDT(variance="equal"), alike, method="mle")
    found, people = rows(fit), fit.subjects()
    assert found["lower"]["sigma_d"] == 0
    assert (people["d_upper"] - people["d_lower"] > found["upper"]["sigma_d"]).all()


def test_people_s_values_match_brute_force(counts, sampled):
    posterior = sampled.to_datatree()["posterior"]
    draws = np.column_stack([posterior[name].to_numpy().ravel() for name in TOP])[::10]
    means = []
    for values in draws:
        d, c, mass = oracle.joint(counts[:5], *values, points=61)
        weights, s = special.softmax(mass, axis=(1, 2)), values[2]
        log_beta = stats.norm.logpdf(c, d / 2, s) - stats.norm.logpdf(c, -d / 2)
        quantities = (
            d,
            c,
            d / np.sqrt((1 + s**2) / 2),
            stats.norm.sf(0, d, np.hypot(1, s)),
            log_beta,
        )
        means.append([(weights * x).sum((1, 2)) for x in quantities])
    ours = sampled.subjects()[:5]
    names = ["d", "c", "d_a", "auc", "log_beta"]
    for name, exact in zip(names, np.mean(means, axis=0), strict=True):
        assert (
            np.abs(ours[name] - exact) < 0.03 * (ours[f"{name}_upper"] - ours[f"{name}_lower"])
        ).all()
    np.testing.assert_allclose(posterior["d"].mean(["chain", "draw"])[:5], ours["d"], rtol=1e-4)


def test_the_roc_encloses_the_auc(sampled):
    rates = np.linspace(0, 1, 2001)
    roc, cells = sampled.roc(rates), sampled.cells().set_index("parameter")
    assert np.trapezoid(roc["hit_rate"], rates) == pytest.approx(cells["estimate"]["auc"], abs=2e-4)
    assert (roc["lower"] <= roc["upper"]).all()


def test_a_seed_repeats_and_another_differs(counts, sampled):
    pd.testing.assert_frame_equal(
        jb.fit(jb.SDT(), counts).summary(), sampled.summary(), check_exact=True
    )
    other = jb.fit(jb.SDT(), counts, seed=1).summary()
    gap = (other["estimate"] - sampled.summary()["estimate"]).abs() / other["se"]
    assert 0 < gap.max() < 0.15


def test_a_short_run_has_not_converged_and_says_what_to_do(counts):
    short = jb.fit(jb.SDT(), counts, chains=2, warmup=100, draws=30)
    assert not short.converged
    assert any("Run again with draws=" in note for note in short.notes)
    assert not any("Equal variances" in note or "signal varies" in note for note in short.notes)


def test_a_perfect_person_and_one_with_no_signal_trials(counts, sampled):
    odd = counts.copy()
    odd.loc[0, ["hits", "false_alarms"]] = 60, 0
    odd.loc[1, ["hits", "n_signal"]] = 0
    fit = jb.fit(jb.SDT(), odd)
    people = fit.subjects()
    assert fit.converged
    assert np.isfinite(people.to_numpy(dtype=float)).all()
    assert people["d"].idxmax() == 0
    only = jb.fit(
        jb.SDT(),
        counts.assign(
            hits=odd["hits"].where(odd.index == 1, counts["hits"]), n_signal=odd["n_signal"]
        ),
    )
    np.testing.assert_allclose(only.subjects()["d"][2:], sampled.subjects()["d"][2:], atol=0.08)


@pytest.mark.slow
def test_moments_recover_the_truth_and_the_correction_undoes_a_correlation():
    plain = rows(jb.fit(jb.SDT(), sdt_study.simulate(4000, 300, mu_d=1, mu_c=0), method="moments"))
    np.testing.assert_allclose(plain["estimate"][TOP], [1, 0, 1.5, 0.6, 0.4], atol=0.05)
    few = jb.fit(jb.SDT(), sdt_study.simulate(4000, 20, mu_d=1, mu_c=0), method="moments")
    assert rows(few)["estimate"]["sigma_s"] == pytest.approx(1.5, abs=0.1)
    data = sdt_study.simulate(4000, 300, mu_d=1, mu_c=0, rho=-0.5)
    biased = jb.fit(jb.SDT(), data, method="moments")
    (fitted,) = biased._estimates
    estimate = rows(biased)["estimate"]["sigma_s"]
    assert estimate < 1.1
    assert estimate * factor_on_sigma_s(
        fitted.problem.structure, fitted.theta[:1], -0.5
    ) == pytest.approx(1.5, abs=0.06)
    assert not any("signal varies" in note for note in biased.notes)


@pytest.mark.slow
def test_priors_and_fixed_values_take_effect(counts):
    model = jb.SDT(priors={"sigma_s": dist.Uniform(2, 2.1)}, fixed={"sigma_c": 0.5})
    fit = jb.fit(model, counts)
    assert 2 < rows(fit)["lower"]["sigma_s"] < rows(fit)["upper"]["sigma_s"] < 2.1
    assert "sigma_c" not in rows(fit).index
    assert fit.overview()["sigma_s_prior_share"][0] == pytest.approx(1, abs=0.2)
    with pytest.raises(jb.ModelError, match="Did you mean 'sigma_d'"):
        jb.fit(jb.SDT(priors={"sigma_dd": dist.HalfNormal(1)}), counts)
    with pytest.raises(jb.ModelError, match="cannot be -1"):
        jb.fit(jb.SDT(fixed={"sigma_d": -1}), counts)


def test_predictions_have_the_form_and_the_rates_of_the_data(counts, sampled):
    predicted = sampled.predict(repeats=50)
    assert list(predicted) == ["subject", *oracle.COUNTS, "repeat"]
    means = predicted.groupby("subject")[["hits", "false_alarms"]].mean()
    assert means.corrwith(counts).min() > 0.9
    np.testing.assert_allclose(means.mean(), counts[means.columns].mean(), atol=0.5)


@pytest.fixture(scope="module")
def grouped(counts):
    """Two groups that reuse ids, and a third with one person."""
    other = sdt_study.simulate(40, 60, mu_d=2.5, mu_c=0.1, seed=2)
    parts = [counts.assign(age="X/1"), other.assign(age="A"), counts[:1].assign(age="B")]
    return jb.fit(jb.SDT(), pd.concat(parts, ignore_index=True), by="age")


def test_groups_are_fitted_apart_and_compared_by_their_draws(grouped, sampled):
    assert grouped.overview()["converged"].tolist() == [True, True, False]
    assert any(note.startswith("Nothing was fitted for age B.") for note in grouped.notes)
    first = grouped.summary().query("age == 'X/1'")
    np.testing.assert_allclose(first["estimate"], sampled.summary()["estimate"], atol=0.03)
    posterior = grouped.to_datatree()["posterior"]
    d_a = posterior["mu_d"] * np.sqrt(2 / (1 + posterior["sigma_s"] ** 2))
    gap = (d_a.sel(group="X/1") - d_a.sel(group="A")).to_numpy()
    found = grouped.contrast("d_a", "age").set_index("contrast").loc["X/1 - A"]
    np.testing.assert_allclose(
        found[["estimate", "lower", "upper"]].to_numpy(float),
        [gap.mean(), *np.quantile(gap, [0.025, 0.975])],
    )


@pytest.mark.parametrize("name", ["sampled", "maximised", "grouped"])
def test_a_fit_saves_and_loads_whole(name, request, tmp_path):
    fit = request.getfixturevalue(name)
    fit.save(tmp_path / "fit.nc")
    loaded = jb.load(tmp_path / "fit.nc")
    assert (loaded.notes, repr(loaded.model)) == (fit.notes, repr(fit.model))
    for key, table in fit.tables().items():
        pd.testing.assert_frame_equal(loaded.tables()[key], table, check_exact=True)
    pd.testing.assert_frame_equal(loaded.predict(), fit.predict())
    assert loaded.to_datatree().equals(fit.to_datatree())
    loaded.report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8").count("<figure>") == (
        4 if name == "maximised" else 6
    )


def test_arviz_opens_the_tree_and_agrees(sampled):
    import arviz_stats

    theirs = arviz_stats.summary(sampled.to_datatree(), var_names=TOP, round_to="none")
    np.testing.assert_allclose(
        theirs[["mean", "sd", "ess_bulk", "r_hat"]],
        rows(sampled).loc[TOP, ["estimate", "se", "ess", "r_hat"]],
        rtol=1e-3,
    )
    assert not sampled.to_datatree()["sample_stats"]["diverging"].any()


@pytest.mark.slow
def test_laplace_agrees_with_the_sampler(counts, sampled):
    fit = jb.fit(jb.SDT(), counts[:37], method="laplace")
    assert any("of 37 had" in note for note in fit.notes)
    fit = jb.fit(jb.SDT(), counts, method="laplace")
    columns = ["estimate", "lower", "upper"]
    gaps = (rows(fit)[columns] - rows(sampled)[columns]).div(rows(sampled)["se"], axis=0)
    assert fit.converged
    assert (gaps.abs() < [0.4, 0.7, 0.7]).all(axis=None), gaps


@pytest.mark.slow
def test_a_log_link_makes_d_lognormal_between_people(counts):
    fit = jb.fit(jb.SDT(variance="equal", links={"d": "log"}), counts, method="mle")
    mu_d, mu_c, sigma_d, sigma_c = fit.summary()["estimate"]
    z = np.linspace(-6, 6, 121)
    d = mu_d * np.exp(sigma_d * z)[:, None]
    c = mu_c + sigma_c * z
    hits, n_signal, false_alarms, n_noise = counts[oracle.COUNTS].to_numpy().T[..., None, None]
    mass = stats.binom.pmf(hits, n_signal, special.ndtr(d / 2 - c))
    mass *= stats.binom.pmf(false_alarms, n_noise, special.ndtr(-d / 2 - c))
    weights = stats.norm.pdf(z) * (z[1] - z[0])
    exact = np.log(mass @ weights @ weights).sum()
    assert fit.overview()["log_likelihood"][0] == pytest.approx(exact, abs=0.01)


def test_prior_predictions_follow_the_priors(counts):
    priors = {"mu_d": dist.Normal(2, 0.01), "mu_c": dist.Normal(0.5, 0.01)}
    model = jb.SDT(priors=priors, fixed={"sigma_s": 2, "sigma_d": 0, "sigma_c": 0})
    rates = jb.prior_predictive(model, counts)[["hits", "false_alarms"]].mean() / 60
    np.testing.assert_allclose(rates, special.ndtr([0.25, -1.5]), atol=0.005)
