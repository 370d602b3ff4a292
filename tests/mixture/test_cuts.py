"""Mixtures under the default cuts, against likelihoods written with SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbeh as jb
from benchmarks.mixture_study import CHAPTER, SKEWED, chapter, table
from tests.mixture.test_censoring import maximum

NAMES = list(CHAPTER)


def rows(fit):
    return fit.summary().set_index("parameter")


def window_and_scored(fit):
    (window,) = fit._tables["cuts"].drop_duplicates().to_numpy()
    rt = fit.trials()["rt"].to_numpy()
    return window, rt[(rt > window[0]) & (rt < window[1])]


@pytest.fixture(scope="module")
def trimmed():
    """A tenth of the slowest times are gone, and 3% of the fastest."""
    times = chapter(np.random.default_rng(0), 3000).round(2)
    return table(times[(times > 0.07) & (times < 0.82)])


@pytest.fixture(scope="module")
def fit(trimmed):
    return jb.fit(jb.Mixture(), trimmed)


def test_em_finds_the_truncated_maximum(trimmed, fit):
    window, scored = window_and_scored(fit)
    cauchy = stats.cauchy(trimmed["rt"].median(), trimmed["rt"].median())

    times, counts = np.unique(scored, return_counts=True)

    def of_components(function, rt, p):
        weight, mean_1, sd_1, mean_2, sd_2, share = p
        each = getattr(stats.norm, function)(rt[:, None], [mean_1, mean_2], [sd_1, sd_2])
        return (1 - share) * each @ [weight, 1 - weight]

    def kept(p):
        lost = (cauchy.sf(window[1]) - cauchy.sf(trimmed["rt"].max())) / cauchy.sf(0)
        return np.diff(of_components("cdf", window, p))[0] + p[-1] * (1 - lost)

    def log_likelihood(p):
        density = of_components("pdf", times, p) + p[-1] * cauchy.pdf(times) / cauchy.sf(0)
        return counts @ np.log(density / kept(p))

    def penalised(p):
        return log_likelihood(p) + np.log(kept(p)) + stats.beta.logpdf(p[-1], 2, 51)

    found = rows(fit)["estimate"][[*NAMES, "contaminant"]].to_numpy()
    best, _ = maximum(penalised, found * 1.02)
    np.testing.assert_allclose(found, best, atol=1e-4)
    assert fit.method == "em" and window[0] == pytest.approx(0.085)
    assert fit.overview()["log_likelihood"][0] == pytest.approx(log_likelihood(found), abs=1e-6)


def test_a_trim_leaves_the_weight_covered_and_every_trial_classified(trimmed, fit):
    weight = rows(fit).loc["weight[1]"]
    assert weight["lower"] < CHAPTER["weight[1]"] < weight["upper"] < 0.7
    trials = fit.trials()
    assert len(trials) == len(trimmed)
    assert trials["rapid"].equals(trials["rt"] < rows(fit)["estimate"]["boundary"])
    np.testing.assert_allclose(trials.filter(regex="responsibility|p_contaminant").sum(axis=1), 1)
    assert "at the fastest time" in fit.methods() and "Beta(2, 1)" in fit.methods()


@pytest.mark.slow
def test_the_methods_and_comparisons_share_the_cuts(trimmed, fit, tmp_path):
    searched = jb.fit(fit.model, trimmed, method="mle")
    np.testing.assert_allclose(rows(searched)["estimate"], rows(fit)["estimate"], atol=1e-4)
    fit.save(tmp_path / "fit.nc")
    whole = jb.fit(jb.Mixture(truncation=None), trimmed)
    assert rows(whole)["lower"]["weight[1]"] > CHAPTER["weight[1]"]
    ranked = jb.compare({"loaded": jb.load(tmp_path / "fit.nc"), "whole": whole})
    np.testing.assert_allclose(ranked["log_likelihood"], fit.overview()["log_likelihood"][0])


def test_people_who_differ_in_speed_share_one_cut():
    """Each person's own would take the weight to about 0.4."""
    generator = np.random.default_rng(0)
    shifts = stats.norm.ppf((np.arange(60)[:, None] + 0.5) / 60, 0, 0.08)
    data = table(chapter(generator, (60, 200), shift=shifts).round(2)).query("rt != 0")
    fit = jb.fit(jb.Mixture(subject="subject"), data)
    assert rows(fit)["estimate"]["weight[1]"] == pytest.approx(CHAPTER["weight[1]"], abs=0.05)


def test_a_lower_cut_that_would_need_negative_times_is_not_made():
    generator = np.random.default_rng(0)
    slow = generator.normal(0.5, 0.05, 2400) + generator.exponential(0.15, 2400)
    times = generator.permutation(np.append(generator.uniform(0.1, 0.35, 600), slow)).round(2)
    fit = jb.fit(jb.Mixture(), table(times))
    assert rows(fit)["estimate"]["weight[1]"] == pytest.approx(0.2, abs=0.04)
    assert "The slowest times" in str(fit) and "fastest time" not in fit.methods()


@pytest.mark.slow
def test_the_posterior_of_a_truncated_component_is_that_on_a_grid():
    times = np.random.default_rng(0).normal(0.6, 0.1, 110)
    fit = jb.fit(jb.Mixture(components=1, contaminant=0), table(times[times < 0.63]))
    window, scored = window_and_scored(fit)
    spread = np.ptp(np.quantile(scored, [0.25, 0.75], method="nearest")) / 1.349
    means = np.linspace(0.4, 1.1, 300)[:, None]
    sds = np.geomspace(0.02, 0.6, 100)
    law = stats.norm(means, sds)
    with np.errstate(divide="ignore"):
        log_kept = np.log(law.cdf(window[1]) - law.cdf(window[0]))
    height = law.logpdf(scored[:, None, None]).sum(0) - (len(scored) - 1) * log_kept
    height += stats.norm.logpdf(means, np.median(scored), 2 * spread)
    height += stats.norm.logpdf(np.log(sds), np.log(spread / 2))
    below = np.exp(height - height.max()).sum(1).cumsum()
    limits = np.interp([0.025, 0.975], below / below[-1], means[:, 0])
    found = rows(fit).loc["mean[1]", ["lower", "upper"]].astype(float)
    np.testing.assert_allclose(found, limits, atol=0.1 * np.ptp(limits))


@pytest.mark.slow
def test_the_rivals_are_truncated_alike():
    times = SKEWED["ex-Gaussian"](np.random.default_rng(0), 1500).round(3)
    fit = jb.fit(jb.Mixture(contaminant=0), pd.DataFrame({"rt": times[times < 0.75]}))
    window, scored = window_and_scored(fit)
    assert not fit.supported and "only skew" in fit.notes[0]
    rivals = {
        "ex_gaussian": (stats.exponnorm, [3, 0.4, 0.05]),
        "shifted_lognormal": (stats.lognorm, [0.4, 0.15, 0.35]),
    }
    for name, (rival, start) in rivals.items():

        def penalised(p, rival=rival):
            log_kept = np.log(np.diff(rival.cdf(window, *p))[0])
            return rival.logpdf(scored, *p).sum() - (len(scored) - 1) * log_kept

        peer = 3 * np.log(len(scored)) - 2 * maximum(penalised, start)[1]
        assert fit.support()[f"bic_{name}"][0] == pytest.approx(peer, abs=1e-2)
