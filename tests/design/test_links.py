import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import jaxbeh as jb

LIMITS = ["estimate", "lower", "upper"]
LINEAR = {"correct": "correct", "links": {"v": "identity"}, "fixed": {"A": 0}, "truncation": None}
COHERENCES = pd.DataFrame({"coh": [0, 0.1, 0.2, 0.5] * 250})


def wald_race(data, error, correct, k, ndt):
    """The log likelihood of a race from 0, with these drifts on each trial."""
    won = np.where(data["correct"] == 1, correct, error)
    lost = np.where(data["correct"] == 1, error, correct)
    t = data["rt"].to_numpy() - ndt
    root = np.sqrt(t)
    density = np.log(k / t**1.5) + stats.norm.logpdf((k - won * t) / root)
    crossed = np.exp(2 * lost * k + stats.norm.logcdf(-(k + lost * t) / root))
    return (density + np.log(stats.norm.cdf((k - lost * t) / root) - crossed)).sum()


def maximum(log_likelihood, start, bounds):
    options = {"ftol": 1e-14}
    return optimize.minimize(lambda p: -log_likelihood(*p), start, bounds=bounds, options=options)


@pytest.fixture(scope="module")
def monkey(real):
    path = real.parent / "upstream" / "roitman_rts.csv"
    if not path.exists():
        pytest.skip("Roitman and Shadlen's data are not beside this checkout")
    return pd.read_csv(path).query("monkey == 1 and rt > 0.25")


def test_a_model_prints_and_keeps_its_links():
    links = {"v": "identity", "ndt": (0.1, 0.4), "k": (0.5, math.inf)}
    model = jb.RDM(links=links)
    assert "\n  v ~ " in repr(model)
    assert "logit((ndt - 0.1) / 0.3) ~ 1" in repr(model)
    assert "log(k - 0.5) ~ 1" in repr(model)
    assert jb.RDM.from_plain(model.to_plain()).links == model.links


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"links": {"v": "probit"}}, "A link is"),
        ({"links": {"ndt": (0.4, 0.1)}}, "A link is"),
        ({"links": {"V": "log"}}, "Did you mean 'v'"),
        ({"links": {"k": (-2, -1)}}, "none of the values"),
        ({"links": {"ndt": "log"}, "max_ndt": 0.4}, "other options"),
        ({"links": {"k": "identity"}, "fixed": {"k": -1}}, "at least 0"),
        ({"links": {"ndt": (0.1, 0.4)}, "fixed": {"ndt": 0.5}}, "under 0.4"),
    ],
)
def test_a_link_that_cannot_be_is_refused(options, message):
    with pytest.raises(jb.ModelError, match=message):
        jb.RDM(**options)


def test_a_simulation_refuses_a_negative_drift():
    true = {"v_Intercept": 1, "v_coh": -3, "k": 1, "ndt": 0.3}
    with pytest.raises(jb.ModelError, match=r"v must be above 0, but reaches -0\.5"):
        jb.simulate(jb.RDM("v ~ coh", **LINEAR), true, COHERENCES)


@pytest.mark.slow
def test_limits_change_a_maximum_only_if_they_bind(normal, table, tmp_path):
    y = table["y"]
    links = {"mu": "log", "sigma": (0.1, math.inf)}
    jb.fit(jb.Custom(normal, links=links), table, pool=True).save(tmp_path / "fit.nc")
    fit = jb.load(tmp_path / "fit.nc", likelihood=normal)
    half = y.std(ddof=0) * np.sqrt(np.expm1(stats.chi2.ppf(0.95, 1) / len(y)))
    np.testing.assert_allclose(
        fit.cells()[LIMITS].iloc[0], y.mean() + np.array([0, -1, 1]) * half, 1e-3
    )
    assert fit.predict(20)["y"].std() == pytest.approx(y.std(), rel=0.03)
    assert "float('inf')" in fit.code()
    capped = jb.fit(jb.Custom(normal, links={"mu": (-1, 0.5)}), table, pool=True)
    exact = [0.5, np.sqrt(((y - 0.5) ** 2).mean())]
    np.testing.assert_allclose(capped.summary()["estimate"], exact, atol=1e-4)
    assert "mu is at its upper bound of 0.5: report the lower limit." in capped.notes
    assert "We kept mu between -1 and 0.5." in capped.methods()


@pytest.mark.slow
def test_an_sd_is_linear_in_a_predictor(normal, table):
    data = table.assign(y=np.random.default_rng(0).normal(0, 0.3 * table["x"]))
    model = jb.Custom(normal, "sigma ~ 0 + x", links={"sigma": "identity"}, fixed={"mu": 0})
    exact = np.sqrt(((data["y"] / data["x"]) ** 2).mean())
    fit = jb.fit(model, data, pool=True)
    assert fit.summary()["estimate"][0] == pytest.approx(exact, rel=1e-5)


@pytest.mark.slow
def test_an_error_drift_stops_at_0_where_scipy_s_does(monkey, tmp_path):
    share = monkey["coh"].to_numpy() / 0.512

    def log_likelihood(error_at_0, error_at_most, at_0, at_most, k, ndt):
        error = error_at_0 + (error_at_most - error_at_0) * share
        return wald_race(monkey, error, at_0 + (at_most - at_0) * share, k, ndt)

    bounds = [(0, 20)] * 4 + [(0.1, 6), (0, 0.24)]
    best = maximum(log_likelihood, [2, 1, 2, 5, 2, 0.1], bounds)
    model = jb.RDM("v ~ match * coh", contaminant=0, **LINEAR)
    fit = jb.fit(model, monkey)
    assert fit.converged
    assert fit.overview()["log_likelihood"][0] == pytest.approx(-best.fun, abs=1e-3)
    ends = fit.cells().query("parameter == 'v' and coh in (0, 0.512)")
    np.testing.assert_allclose(ends["estimate"], best.x[:4], atol=1e-3)
    assert (ends["estimate"].iloc[1], ends["lower"].iloc[1]) == (0, 0)
    assert any("is held at that limit" in note for note in fit.notes)
    bounds[1] = (ends["upper"].iloc[1],) * 2
    at_limit = maximum(log_likelihood, best.x, bounds)
    assert at_limit.fun - best.fun == pytest.approx(1.92, abs=0.02)

    fit.save(tmp_path / "fit.nc")
    loaded = jb.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.contrast("v", "match"), fit.contrast("v", "match"))
    estimates = dict(zip(fit.summary()["parameter"], fit.summary()["estimate"], strict=True))
    for made in loaded.predict(2), jb.simulate(model, estimates, monkey[["coh"]]):
        assert made["rt"].median() == pytest.approx(monkey["rt"].median(), abs=0.02)


@pytest.mark.slow
def test_a_drift_is_proportional_to_coherence(monkey):
    coh = monkey["coh"].to_numpy()
    best = maximum(
        lambda error, correct, k, ndt: wald_race(monkey, error * coh, correct * coh, k, ndt),
        [1, 10, 1, 0.2],
        [(0, 50), (0, 50), (0.1, 6), (0, monkey["rt"].min() - 1e-4)],
    )
    fit = jb.fit(jb.RDM("v ~ 0 + coh:match", contaminant=0, **LINEAR), monkey)
    assert fit.converged
    np.testing.assert_allclose(fit.summary()["estimate"], best.x, atol=2e-3)
    assert fit.summary()["lower"].min() >= 0
    assert not fit.cells().query("coh == 0")[LIMITS].any(axis=None)


@pytest.mark.slow
def test_a_contaminant_cannot_take_the_trials_of_a_negative_drift():
    """The line through the other conditions is negative in the last, which has only four trials."""
    design = pd.DataFrame({"coh": [0, 0.1, 0.2] * 400 + [1.0] * 4})
    true = {"v": [4, 3, 2, 2], "k": 1, "ndt": 0.3}
    trials = jb.simulate(jb.RDM("v ~ C(coh)", **LINEAR), true, design)
    fit = jb.fit(jb.RDM("v ~ coh", **LINEAR), trials)
    intercept, slope = fit.summary()["estimate"][:2]
    assert fit.converged
    assert intercept + slope == pytest.approx(0, abs=1e-3)
    held = LINEAR | {"fixed": {"A": 0, "v_Intercept": 4, "v_coh": -10}}
    impossible = jb.fit(jb.RDM("v ~ coh", **held), trials)
    assert not impossible.converged
    assert any("takes v below 0" in note for note in impossible.notes)


@pytest.mark.slow
def test_a_diffusion_s_maximum_is_the_same_under_other_links(monkey):
    options = {"correct": "correct", "fixed": {"sv": 0}}
    data = monkey.query("coh > 0")
    usual = jb.fit(jb.Wiener("v ~ C(coh)", **options), data)
    links = {"v": "log", "a": "identity", "ndt": (0.1, 0.5)}
    fit = jb.fit(jb.Wiener("v ~ C(coh)", links=links, **options), data)
    assert fit.converged
    np.testing.assert_allclose(fit.cells()[LIMITS], usual.cells()[LIMITS], rtol=5e-3)


@pytest.mark.slow
def test_a_posterior_stays_in_range(monkey):
    model = jb.RDM("v ~ match * coh", **LINEAR)
    fit = jb.fit(model, monkey, method="nuts")
    assert fit.converged
    drifts = fit.cells().query("parameter == 'v'")
    assert drifts["lower"].min() > 0
    best = jb.fit(model, monkey).cells().query("parameter == 'v'")
    is_inside = best["estimate"] > 0.01
    np.testing.assert_allclose(drifts["estimate"][is_inside], best["estimate"][is_inside], atol=0.1)
    # One maximum is at 0, where no mean can be. From there the log likelihood falls by 1.92 at the
    # upper limit, along something between a parabola and a line, and each of those implies a mean.
    (mean,) = drifts["estimate"][~is_inside]
    (limit,) = best["upper"][~is_inside]
    assert stats.halfnorm(scale=limit / 1.96).mean() < mean < limit / 1.92


@pytest.mark.slow
@pytest.mark.parametrize("method", ["laplace", "nuts"])
def test_people_s_drifts_are_proportional_too(method):
    design = pd.DataFrame({"person": range(10)}).merge(COHERENCES[:240], how="cross")
    links = {"v": "identity", "ndt": (0.1, 0.5)}
    options = LINEAR | {"links": links, "contaminant": 0, "subject": "person", "correlate": "none"}
    model = jb.RDM("v ~ 0 + coh:match", **options)
    true = {"v_coh:match[False]": 4, "v_coh:match[True]": 12, "k": 1, "ndt": 0.3}
    trials = jb.simulate(model, true | {"sd": 0.2, "sd(v_coh:match[True] | person)": 2}, design)
    fit = jb.fit(model, trials, method=method)
    assert fit.converged
    summary = fit.summary().set_index("parameter").loc[list(true)]
    assert (abs(summary["estimate"] - list(true.values())) < 3 * summary["se"]).all()
    assert not fit.subjects().query("coh == 0")[LIMITS].any(axis=None)
    assert fit.predict()["rt"].median() == pytest.approx(trials["rt"].median(), abs=0.03)
