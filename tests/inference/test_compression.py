"""Fits on a few weighted times, beside those on all the trials."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxbeh as jb
from benchmarks import missing_trials, study
from benchmarks.problems import bound
from jaxbeh.core.problem import Problem
from jaxbeh.inference.laplace.engine import marginal_mode
from jaxbeh.numerics import precision
from jaxbeh.responses.times import compression


@pytest.fixture
def attempts(monkeypatch):
    """The fineness of each stand-in that is made, and its groups."""
    made = []
    compressed = Problem.compressed

    def recorded(problem, fineness, chosen):
        stand_in = compressed(problem, fineness, chosen)
        made.append((None if stand_in is problem else fineness, np.flatnonzero(chosen).tolist()))
        return stand_in

    monkeypatch.setattr(Problem, "compressed", recorded)
    return made


def largest_gap(table, exact, se):
    """In standard errors, of those estimates and limits that are not at a bound."""
    columns = ["estimate", "lower", "upper"]
    assert (np.isfinite(table[columns]) == np.isfinite(exact[columns])).all(axis=None)
    return (table[columns] - exact[columns]).abs().div(se, axis=0).max(axis=None)


def assert_same_fit(model, data, **options):
    fit, exact = (jb.fit(model, data, compress=x, **options) for x in (True, False))
    assert fit.converged
    assert largest_gap(fit.summary(), exact.summary(), exact.summary()["se"]) < 0.02
    heights = [x.overview()["log_likelihood"] for x in (fit, exact)]
    np.testing.assert_allclose(*heights, atol=2e-3)
    return fit, exact


@given(st.integers(1, 3000), st.sampled_from([1e-9, 1e-3, 1 / 60]), st.integers(0, 2))
def test_weighted_times_give_each_cell_its_count_and_its_smooth_sums(size, tick, fineness):
    generator = np.random.default_rng(size)
    cells = generator.choice(3, size, p=[0.9, 0.09, 0.01])
    times = np.round((0.2 + generator.lognormal(-1, 0.5, size)) / tick) * tick
    exact = compression.without_ties(np.arange(size), times, cells)
    kept = compression.compressed(exact, cells, np.ones(size, bool), fineness)
    assert len(set(kept.trials)) == len(kept.trials)
    assert kept.times.min() == times.min()
    for function in np.ones_like, stats.lognorm(0.5, 0.15, 0.4).logpdf:
        sums = np.bincount(cells[kept.trials], kept.weights * function(kept.times))
        np.testing.assert_allclose(sums, np.bincount(cells, function(times)), atol=1e-6)


@pytest.mark.slow
def test_a_race_and_its_contrast_are_those_of_all_the_trials(attempts):
    model, data = missing_trials.whole("race", 3, 1, 3000, seed=0)
    fit, exact = assert_same_fit(model, data, by="study")
    assert attempts[0] == (0, [0, 1, 2])
    contrast, of_exact = (x.contrast("k", "E") for x in (fit, exact))
    assert largest_gap(contrast, of_exact, (of_exact["upper"] - of_exact["lower"]) / 4) < 0.02
    shares = [x.trials()["p_contaminant"] for x in (fit, exact)]
    np.testing.assert_allclose(*shares, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("strays", "tick"), [(0.25, 1e-6), (0.02, 1 / 60)])
def test_many_strays_and_heavy_ties_change_nothing(attempts, strays, tick):
    data, _ = study.simulate(1, 6000, contaminant=strays)
    data["rt"] = np.ceil(data["rt"] / tick) * tick
    assert_same_fit(study.model(), data)
    assert attempts[0] == (0, [0])


@pytest.mark.slow
def test_the_cliff_of_an_lba_with_no_threshold_changes_nothing(attempts):
    model = jb.LBA(stimulus="S", fixed={"k": 0.01}, truncation=None)
    true = {"v": [1.0, 2.5], "A": 1.2, "sv": 1.0, "ndt": 0.25, "contaminant": 0.02}
    data = jb.simulate(model, true, pd.DataFrame({"S": ["left", "right"] * 2000}), seed=0)
    assert_same_fit(model, data)
    assert attempts[0] == (0, [0])


@pytest.mark.slow
def test_a_group_whose_rule_is_too_coarse_is_refined_alone(attempts, monkeypatch):
    monkeypatch.setattr(compression, "_NODES", 3)
    data, _ = study.simulate(2, 3000)
    has_few_times = data["subject"] == 0  # So its rule is exact.
    ticks = np.random.default_rng(0).binomial(10, 0.2, len(data))
    data["rt"] = data["rt"].mask(has_few_times, 0.3 + 0.05 * ticks)
    model = jb.Times(family="lognormal", truncation=None, fixed={"ndt": 0.2})
    assert_same_fit(model, data, by="subject")
    assert attempts[:2] == [(0, [0, 1]), (1, [1])]


@pytest.mark.slow
def test_vast_data_are_checked_in_few_passes_and_still_refined(attempts, monkeypatch):
    """The log of a lognormal time is normal, so the limits of its mean have a closed form."""
    monkeypatch.setattr(compression, "_NODES", 1)
    passes = []
    log_likelihoods = Problem.log_likelihoods

    def counted(problem, theta):
        passes.append(problem.layout.weights is None)
        return log_likelihoods(problem, theta)

    monkeypatch.setattr(Problem, "log_likelihoods", counted)
    logs = np.random.default_rng(0).normal(-0.5, 0.3, 120_000)
    model = jb.Times(family="lognormal", contaminant=0, fixed={"ndt": 0.0}, truncation=None)
    mu, sigma = jb.fit(model, pd.DataFrame({"rt": np.exp(logs)})).summary().itertuples()
    se = logs.std() / np.sqrt(len(logs))
    assert mu.upper == pytest.approx(logs.mean() + 1.96 * se, abs=0.02 * se)
    assert sigma.estimate == pytest.approx(logs.std(), abs=0.01 * se)
    assert len(attempts) > 2
    assert 0 < sum(passes) < len(passes) / 2


@pytest.mark.slow
def test_laplace_is_unchanged_and_falls_back_from_a_coarse_rule(attempts, monkeypatch):
    model, data = study.population(8, 900, correlate="none", contaminant=0.01)
    with precision.scope():
        whole = bound(model, data)
        stand_in = whole.compressed(0, np.ones(1, dtype=bool))
        exact, found = (marginal_mode(x, lambda _: None) for x in (whole, stand_in))
    gap = found.mode.population.position - exact.mode.population.position
    assert (np.abs(gap) < 0.02 * np.linalg.norm(exact.whitener, axis=1)).all()
    attempts.clear()
    jb.fit(model, data, method="laplace")
    assert attempts == [(0, [0])]
    monkeypatch.setattr(compression, "_NODES", 2)
    jb.fit(model, data, method="laplace")
    assert len(attempts) > 2


@pytest.mark.slow
def test_nuts_samples_the_posterior_of_all_the_trials(attempts):
    """With a flat prior on its mean and a known SD, a log time's mean is normal."""
    logs = np.random.default_rng(0).normal(-0.5, 0.3, 20_000)
    fixed = {"ndt": 0.0, "sigma": 0.3}
    model = jb.Times(family="lognormal", contaminant=0, fixed=fixed, truncation=None)
    fit = jb.fit(model, pd.DataFrame({"rt": np.exp(logs)}), method="nuts")
    assert attempts == [(0, [0])]
    estimate, se = fit.summary().loc[0, ["estimate", "se"]]
    assert se == pytest.approx(0.3 / np.sqrt(len(logs)), rel=0.06)
    assert estimate == pytest.approx(logs.mean(), abs=0.1 * se)
    exact = stats.lognorm(0.3, scale=np.exp(estimate)).logpdf(np.exp(logs)).sum()
    assert fit.overview()["log_likelihood"].item() == pytest.approx(exact, abs=1e-6)
