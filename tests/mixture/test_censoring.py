"""Censored and truncated mixtures, against likelihoods written with SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import jaxbeh as jb
from benchmarks.mixture_study import CHAPTER, SKEWED, chapter, table

NAMES = ["weight[1]", "mean[1]", "mean[2]", "sd[1]", "sd[2]"]


def rows(fit):
    return fit.summary().set_index("parameter")


def by_component(function, rt, p, *, logged=False):
    """Each one's weight times its `pdf` or `cdf`."""
    means = np.asarray(p[1:3])
    law = stats.lognorm(p[3:5], scale=np.exp(means)) if logged else stats.norm(means, p[3:5])
    return getattr(law, function)(np.asarray(rt)[..., None]) * [p[0], 1 - p[0]]


def maximum(log_likelihood, start):
    options = {"xatol": 1e-7, "fatol": 1e-9, "maxfev": 10_000}
    with np.errstate(invalid="ignore", divide="ignore"):
        best = optimize.minimize(
            lambda p: np.nan_to_num(-log_likelihood(p), nan=1e12),
            start,
            method="Nelder-Mead",
            options=options,
        )
    return best.x, -best.fun


@pytest.fixture(scope="module")
def times():
    return chapter(np.random.default_rng(0), 2000)


@pytest.fixture(scope="module")
def censored(times):
    """A fifth of the trials time out, and those under 0 s, a hundredth, were trimmed."""
    model = jb.Mixture(deadline=0.75, truncation=(0, None), contaminant=0)
    return jb.fit(model, table(np.where(times < 0.75, times, np.nan)[times > 0]))


def test_the_maximum_is_scipy_s(times, censored):
    seen = times[(times > 0) & (times < 0.75)]
    late = (times >= 0.75).sum()

    def log_likelihood(p):
        beyond = 1 - by_component("cdf", [0, 0.75], p).sum(1)
        density = by_component("pdf", seen, p).sum(1)
        return np.log(density / beyond[0]).sum() + late * np.log(beyond[1] / beyond[0])

    best, height = maximum(log_likelihood, [CHAPTER[name] for name in NAMES])
    assert censored.method == "mle" and censored.converged
    assert censored.overview()["log_likelihood"][0] == pytest.approx(height, abs=1e-5)
    np.testing.assert_allclose(rows(censored)["estimate"][NAMES], best, atol=1e-4)


def test_timeouts_are_classified_and_predicted(times, censored):
    p = rows(censored)["estimate"][NAMES].to_numpy()
    trials = censored.trials()
    late = trials[trials["rt"].isna()]
    beyond = [p[0], 1 - p[0]] - by_component("cdf", 0.75, p)
    np.testing.assert_allclose(late["responsibility[1]"], beyond[0] / beyond.sum())
    np.testing.assert_allclose(late["log_ratio"], np.log(beyond[0] / beyond[1]))
    assert (late["component"] == 2).all() and late["p_rapid"].max() <= trials["p_rapid"].min()
    scores = censored.subjects().iloc[0]
    assert scores["rr_basic"] == pytest.approx((times[times > 0] < 0.5).mean())

    predicted = censored.predict(10)
    is_late = predicted["rt"].isna()
    assert predicted["rt"].min() > 0 and is_late.mean() == pytest.approx(
        len(late) / len(trials), abs=0.01
    )
    kept = [p[0], 1 - p[0]] - by_component("cdf", 0, p)
    share = (predicted["true_component"] == 1).mean()
    assert share == pytest.approx(kept[0] / kept.sum(), abs=0.012)

    (ax,) = censored.plot("fit").axes
    bars = ax.patches[0].get_data()
    grid, total = next(x for x in ax.lines if x.get_label() == "sum").get_data()
    answered = 1 - len(late) / len(trials)
    assert bars.values @ np.diff(bars.edges) == pytest.approx(answered, abs=1e-3)
    assert np.trapezoid(total, grid) == pytest.approx(answered, abs=0.006)


def test_options_that_do_not_suit_say_why(times):
    with pytest.raises(jb.ModelError, match="Use 'mle' or 'nuts'"):
        jb.fit(jb.Mixture(deadline=1), table(times), method="em")
    with pytest.raises(jb.ModelError, match="takes no `deadline`"):
        jb.Mixture(cycle=1, deadline=5)
    with pytest.raises(jb.ModelError, match="takes no `correlate`"):
        jb.Mixture(subject="id", correlate="all")


@pytest.mark.slow
def test_bounds_and_a_truncation_with_a_contaminant(times):
    times = times[(times > 0.1) & (times < 0.9)]
    is_bounded = np.arange(len(times)) % 2 == 0
    lower = np.floor(times * 10) / 10
    data = pd.DataFrame({"rt": times, "lower": lower, "upper": lower + 0.1})
    data = data.mask(np.column_stack([is_bounded, ~is_bounded, ~is_bounded]))
    model = jb.Mixture(rt_bounds=["lower", "upper"], truncation=(0.1, 0.9), contaminant=0.05)
    fit = jb.fit(model, data)
    typical = np.where(is_bounded, lower + 0.05, times)
    cauchy = stats.cauchy(np.median(typical), max(np.median(typical), stats.iqr(typical)))

    def mixed(function, rt, p):
        contaminant = getattr(cauchy, function)(rt) / cauchy.sf(0)
        return 0.95 * by_component(function, rt, p).sum(-1) + 0.05 * contaminant

    def log_likelihood(p):
        between = mixed("cdf", lower + 0.1, p) - mixed("cdf", lower, p)
        each = np.where(is_bounded, between, mixed("pdf", times, p))
        return np.log(each / (mixed("cdf", 0.9, p) - mixed("cdf", 0.1, p))).sum()

    best, height = maximum(log_likelihood, [CHAPTER[name] for name in NAMES])
    assert fit.overview()["log_likelihood"][0] == pytest.approx(height, abs=1e-5)
    np.testing.assert_allclose(rows(fit)["estimate"][NAMES], best, atol=1e-4)
    between = (by_component("cdf", lower + 0.1, best) - by_component("cdf", lower, best))[:, 0]
    share = 0.95 * between / (mixed("cdf", lower + 0.1, best) - mixed("cdf", lower, best))
    responsibility = fit.trials()["responsibility[1]"]
    np.testing.assert_allclose(responsibility[is_bounded], share[is_bounded], atol=1e-3)


@pytest.mark.slow
def test_the_rivals_are_censored_alike(censored):
    assert censored.supported
    times = SKEWED["ex-Gaussian"](np.random.default_rng(0), 1500)
    times = times[times > 0.35]
    seen = times[times < 0.7]
    fit = jb.fit(jb.Mixture(deadline=0.7, truncation=(0.35, None), contaminant=0), table(times))
    bics = fit.support().iloc[0]
    assert not fit.supported
    height = fit.overview()["log_likelihood"][0]
    assert bics["bic"] == pytest.approx(5 * np.log(len(times)) - 2 * height, abs=1e-2)
    rivals = {
        "ex_gaussian": (stats.exponnorm, [3, 0.4, 0.05]),
        "shifted_lognormal": (stats.lognorm, [0.6, 0.28, 0.23]),
    }
    for name, (rival, start) in rivals.items():

        def log_likelihood(p, rival=rival):
            late = (len(times) - len(seen)) * rival.logsf(0.7, *p)
            return rival.logpdf(seen, *p).sum() + late - len(times) * rival.logsf(0.35, *p)

        peer = 3 * np.log(len(times)) - 2 * maximum(log_likelihood, start)[1]
        assert bics[f"bic_{name}"] == pytest.approx(peer, abs=1e-2)


@pytest.mark.slow
def test_chess_timeouts(real):
    times = pd.read_csv(real / "amsterdam_chess.csv")["rt"].to_numpy()
    model = jb.Mixture(family="lognormal", deadline=30, cutoff=8, contaminant=0)
    fit = jb.fit(model, pd.DataFrame({"rt": times}), rt_unit="s")
    seen, counts = np.unique(times[times < 30], return_counts=True)

    def log_likelihood(p):
        late = (times >= 30).sum() * np.log1p(-by_component("cdf", 30, p, logged=True).sum())
        return counts @ np.log(by_component("pdf", seen, p, logged=True).sum(1)) + late

    best, height = maximum(log_likelihood, [0.5, 1.8, 3.0, 0.6, 0.4])
    assert fit.overview()["log_likelihood"][0] == pytest.approx(height, abs=1e-4)
    np.testing.assert_allclose(rows(fit)["estimate"][NAMES], best, atol=1e-4)
    assert "792 trials are censored" in str(fit)


@pytest.mark.slow
def test_laplace_and_nuts_recover_people_through_a_deadline():
    generator = np.random.default_rng(0)
    weights = stats.logistic.cdf(generator.normal(0.2, 0.5, (20, 1)))
    data = table(chapter(generator, (20, 200), weights, generator.normal(0, 0.02, (20, 1))))
    model = jb.Mixture(subject="subject", deadline=0.85)
    nuts, laplace = (jb.fit(model, data, method=method) for method in ("nuts", "laplace"))
    assert nuts.converged and laplace.converged
    sampled, approximated = (rows(fit).loc[NAMES] for fit in (nuts, laplace))
    assert ((sampled["estimate"] - pd.Series(CHAPTER)[NAMES]).abs() < 3 * sampled["se"]).all()
    assert ((sampled["estimate"] - approximated["estimate"]).abs() < 0.3 * sampled["se"]).all()
    np.testing.assert_allclose(approximated["se"], sampled["se"], rtol=0.2)
    assert np.corrcoef(laplace.subjects()["weight[1]"], weights[:, 0])[0, 1] > 0.8


@pytest.mark.slow
def test_a_link_leaves_the_maximum_and_the_priors_keep_the_order(times):
    data = table(times).assign(half=np.arange(len(times)) % 2)
    models = (jb.Mixture("mean ~ half", links=links) for links in (None, {"mean": "log"}))
    plain, linked = (jb.fit(model, data, method="mle") for model in models)
    np.testing.assert_allclose(linked.cells()["estimate"], plain.cells()["estimate"], atol=1e-4)
    assert rows(linked)["scale"]["mean[1]_half"] == "log"
    drawn = jb.prior_predictive(jb.Mixture(), data[:200], repeats=200).attrs["parameters"]
    assert (np.subtract(drawn["mean[2]"], drawn["mean[1]"]) > -0.05).all()
