"""Ratings, formulas and items. The data come from evidence drawn trial by trial."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jaxbeh as jb


def covers(fit, truth, width=3):
    found = fit.summary().set_index("parameter").loc[list(truth)]
    assert fit.converged, fit.notes
    assert ((found["estimate"] - pd.Series(truth)).abs() < width * found["se"]).all(), found


def design(people, trials):
    return pd.DataFrame(
        {"subject": np.arange(people).repeat(trials), "old": np.resize([0, 1], people * trials)}
    )


def evidence(data, d, sigma_s, generator):
    return generator.normal((data["old"] - 0.5) * d, np.where(data["old"], sigma_s, 1))


@pytest.fixture(scope="module")
def rated():
    """Five ratings, so c is midway between the second and third thresholds."""
    generator, data = np.random.default_rng(0), design(40, 300)
    d, c = generator.multivariate_normal([1.5, 0.2], [[0.25, -0.09], [-0.09, 0.09]], 40).T
    low, middle, high = np.array([[0.6], [0.4], [0.8]]) * generator.lognormal(0, 0.3, (3, 40))
    edges = c + np.array([-middle / 2 - low, -middle / 2, middle / 2, middle / 2 + high])
    x = evidence(data, d[data["subject"]], 1.3, generator)
    data["rating"] = 1 + (x > edges[:, data["subject"]]).sum(0)
    return data.value_counts().sort_index().rename("k").reset_index()


RATINGS = {"stimulus": "old", "rating": "rating", "count": "k"}
TRUTH = {"mu_d": 1.5, "mu_c": 0.2, "sigma_s": 1.3, "sigma_d": 0.5, "sigma_c": 0.3}
TRUTH |= {
    "correlation_d_c": -0.6,
    "width[2]": 0.6,
    "width[3]": 0.4,
    "width[4]": 0.8,
    "sigma_width": 0.3,
}


@pytest.mark.slow
def test_ratings_recover_everything_and_need_no_widening(rated, tmp_path):
    fit = jb.fit(jb.SDT(**RATINGS), rated)
    covers(fit, TRUTH)
    assert "sigma_s_if_correlated" not in fit.summary()["parameter"].tolist()
    assert any("signal varies more" in note for note in fit.notes)
    totals = [x.groupby(["old", "rating"])["k"].sum() for x in (fit.predict(repeats=10), rated)]
    np.testing.assert_allclose(totals[0] / 10, totals[1], atol=45)
    fit.report(tmp_path / "report.html")


@pytest.mark.slow
def test_the_ratings_maximum_matches_monte_carlo_integration(rated):
    some = rated[rated["subject"] < 12].assign(k=lambda x: (x["k"] + 4) // 8)
    fit = jb.fit(
        jb.SDT(**RATINGS, variance="equal", fixed={"sigma_width": 0.3}), some, method="mle"
    )
    at = fit.summary().set_index("parameter")["estimate"]
    z = stats.norm.ppf(stats.qmc.Sobol(5, seed=1).random(2**17)).T
    rho = at["correlation_d_c"]
    d = at["mu_d"] + at["sigma_d"] * z[0]
    c = at["mu_c"] + at["sigma_c"] * (rho * z[0] + np.sqrt(1 - rho**2) * z[1])
    low, middle, high = at[["width[2]", "width[3]", "width[4]"]].to_numpy()[:, None] * np.exp(
        0.3 * z[2:]
    )
    edges = c + np.array([-middle / 2 - low, -middle / 2, middle / 2, middle / 2 + high])
    p = np.vstack(
        [np.diff(stats.norm.cdf(edges - m), axis=0, prepend=0, append=1) for m in (-d / 2, d / 2)]
    )
    tally = some.pivot_table("k", "subject", ["old", "rating"], fill_value=0).to_numpy()
    exact = special.logsumexp(tally @ np.log(p), axis=1, b=2.0**-17).sum()
    assert fit.converged
    assert fit.overview()["log_likelihood"][0] == pytest.approx(exact, abs=0.05)


@pytest.mark.slow
def test_conditions_slopes_and_items_are_recovered():
    generator, data = np.random.default_rng(1), design(30, 160)
    person, item = data["subject"].to_numpy(), generator.integers(24, size=len(data))
    deep = np.resize([0, 0, 1, 1], len(data))
    own = generator.normal(size=(3, 30))[:, person] * [[0.4], [0.3], [0.3]]
    d = 1 + own[0] + (0.8 + own[1]) * deep + generator.normal(0, 0.5, 24)[item]
    said = evidence(data, d, 1, generator) > own[2] + 0.4 * (person % 2)
    data = data.assign(
        said=said,
        item=item,
        depth=pd.Categorical.from_codes(deep, ["X", "A"], ordered=True),
        age=np.where(person % 2, "young", "old"),
    )
    formulas = "d ~ depth + (depth | subject) + (1 | item)", "c ~ age"
    fit = jb.fit(jb.SDT(*formulas, stimulus="old", response="said", variance="equal"), data)
    truth = {"d_Intercept": 1, "d_depth[A]": 0.8, "mu_d": 1.4, "c_age[young]": 0.4, "sigma_d": 0.4}
    covers(
        fit,
        truth
        | {"sd(d | item)": 0.5, "sd(d_depth[A] | subject)": 0.3, "cor(d, d_depth[A] | subject)": 0},
    )
    contrast = fit.contrast("d", "depth")
    assert contrast["contrast"].tolist() == ["A - X"]
    assert contrast["estimate"][0] == pytest.approx(fit.summary()["estimate"][2])
    assert fit.subjects()["depth"].tolist()[:2] == ["X", "A"]
    assert np.corrcoef(fit.subjects()["d"], pd.Series(d).groupby([person, deep]).mean())[0, 1] > 0.8
    plain = jb.fit(jb.SDT(stimulus="old", response="said", variance="equal"), data)
    ranked = jb.compare({"plain": plain, "full": fit})
    assert ranked[["model", "n", "observation"]].iloc[0].tolist() == ["full", 4800, "trial"]
    assert ranked["difference"][1] > 3 * ranked["difference_se"][1]


def test_simulation_follows_each_parameter():
    model = jb.SDT(
        "d ~ depth", "sigma_s ~ depth", stimulus="old", rating="r", count="k", ratings=list("abcd")
    )
    cells = design(20_000, 4).assign(depth=np.resize([0, 0, 1, 1], 80_000), k=20)
    true = {"d": [1, 2], "c": 0.3, "sigma_s": [1, 2], "sigma_d": 0.8, "sigma_c": 0.5}
    true |= {"correlation_d_c": 0.6, "width": [0.5, 1], "sigma_width": 0}
    drawn = jb.simulate(model, true, cells)
    shares = drawn.pivot_table("k", ["depth", "old"], "r").cumsum(axis=1).to_numpy()[:, :3] / 20
    side, d, sd = np.array([[-1, 1, 1], [1, 1, 1], [-1, 2, 1], [1, 2, 2]]).T[..., None]
    spread = np.sqrt(sd**2 + 0.4**2 + 0.5**2 - 2 * side * 0.6 * 0.4 * 0.5)
    np.testing.assert_allclose(
        shares, stats.norm.cdf([-0.2, 0.3, 1.3], side * d / 2, spread), atol=0.006
    )
    with pytest.raises(jb.ModelError, match="Give a value for 'sigma_c'"):
        jb.simulate(model, {k: x for k, x in true.items() if k != "sigma_c"}, cells[:8])


@pytest.mark.slow
def test_a_group_slope_does_not_depend_on_its_predictor_s_origin_or_unit():
    model = jb.SDT("c ~ x + (x | subject)", variance="equal")
    cells = design(12, 3).assign(x=np.resize([0.1, 0.5, 0.9], 36), n_signal=50, n_noise=50)
    true = {"d": 1.5, "c": [0.4, 0, -0.4], "sigma_d": 0.4, "sigma_c": 0.3, "sd(c_x | subject)": 0.8}
    data = jb.simulate(model, true, cells)
    near, far = (
        jb.fit(model, x).summary().set_index("parameter")
        for x in (data, data.assign(x=data["x"] * 1e5 + 2e5))
    )
    for name, unit in ("sd(c_x | subject)", 1e5), ("c_x", 1e5), ("sigma_c", 1):
        assert far["estimate"][name] * unit == pytest.approx(
            near["estimate"][name], abs=0.15 * near["se"][name]
        )


@pytest.mark.slow
def test_a_group_that_lacks_the_reference_level_keeps_the_order_and_is_not_misread():
    model = jb.SDT("c ~ third", variance="equal")
    thirds = pd.Categorical.from_codes(np.resize([0, 1, 2], 48), ["low", "mid", "high"])
    cells = design(16, 3).assign(
        third=thirds, n_signal=50, n_noise=50, site=lambda x: x["subject"] > 7
    )
    data = jb.simulate(
        model, {"d": 1.5, "c": [0.5, 0, -0.5], "sigma_d": 0.4, "sigma_c": 0.3}, cells
    )
    fit = jb.fit(model, data[~(data["site"] & (data["third"] == "low"))], by="site", method="mle")
    found = fit.contrast("c", "third")
    assert found["contrast"].tolist() == ["mid - low", "high - low", "high - mid"] * 2
    assert found["estimate"].isna().tolist() == [False] * 3 + [True, True, False]
    assert fit.cells()["third"].cat.categories.tolist() == ["low", "mid", "high"]
    with pytest.raises(jb.ModelError, match="does not mean the same"):
        fit.contrast("c_third[high]", "site")
