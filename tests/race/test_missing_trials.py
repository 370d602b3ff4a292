"""The default fit of times that were trimmed or timed out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import jaxbeh as jb
from benchmarks import missing_trials
from jaxbeh.core.preparation import prepare
from jaxbeh.core.request import Request
from jaxbeh.data.spikes import spikes
from jaxbeh.responses.times.cuts import Margin, cut_sets, observed_cuts

PLAIN = {"family": "lognormal", "contaminant": 0, "fixed": {"ndt": 0.0}, "priors": "flat"}


@pytest.fixture(scope="module")
def trimmed():
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"load": np.resize(["low", "high"], 400)})
    table["rt"] = np.exp(generator.normal(np.where(table["load"] == "low", -0.7, -0.4), 0.3))
    return table[table["rt"] < table.groupby("load")["rt"].transform("quantile", 0.85)]


def truncated_maximum(table, means, highest=np.inf):
    """By SciPy, with a window for each load, and either one mean or one for each."""
    times = table.groupby("load")["rt"]
    low = times.transform("min")
    high = times.transform(lambda x: x.nlargest(3).min()) - 0.05  # Of 170, two may be stragglers.
    high = high.clip(upper=highest)
    is_scored = (table["rt"] > low) & (table["rt"] < high)

    def loss(x):
        mu = np.where(table["load"] == "low", x[1], x[means])
        law = stats.lognorm(np.exp(x[0]), scale=np.exp(mu))
        return -(law.logpdf(table["rt"]) - np.log(law.cdf(high) - law.cdf(low)))[is_scored].sum()

    best = optimize.minimize(loss, [-1.0, *[-0.5] * means])
    return best.x, -best.fun


def test_the_maximum_is_that_of_the_trials_between_the_cuts(trimmed):
    fit = jb.fit(jb.Times("mu ~ load", **PLAIN), trimmed)
    (log_sigma, low, high), log_likelihood = truncated_maximum(trimmed, means=2)
    cells = fit.cells().set_index(["parameter", "load"])["estimate"]
    assert cells["mu"][["low", "high"]].tolist() == pytest.approx([low, high], abs=1e-3)
    assert cells["sigma"].item() == pytest.approx(np.exp(log_sigma), abs=1e-3)
    assert fit.overview()["log_likelihood"].item() == pytest.approx(log_likelihood, abs=0.01)
    assert len(fit.trials()) == len(trimmed)
    predicted = fit.predict(20).groupby("load")["rt"].max()
    assert (predicted < trimmed.groupby("load")["rt"].max()).all()


@pytest.mark.slow
def test_fits_are_compared_under_the_same_cuts(trimmed, tmp_path):
    shuffled = trimmed.sample(frac=1, random_state=0, ignore_index=True)
    jb.fit(jb.Times(**PLAIN), shuffled).save(tmp_path / "fit.nc")
    fits = {"one": jb.load(tmp_path / "fit.nc")}
    fits["two"] = jb.fit(jb.Times("mu ~ load", **PLAIN), trimmed)
    table = jb.compare(fits).set_index("model")
    of_everyone = trimmed["rt"].nlargest(5).min() - 0.05
    expected = [truncated_maximum(trimmed, means, of_everyone)[1] for means in (1, 2)]
    assert table["log_likelihood"][["one", "two"]].tolist() == pytest.approx(expected, abs=0.01)
    times = trimmed.groupby("load")["rt"]
    assert (table["n"] < len(trimmed) - 4 * len(times)).all()


def test_a_stated_fast_cut_leaves_the_slow_one_to_the_data(trimmed):
    default = jb.fit(jb.Times("mu ~ load", **PLAIN), trimmed)
    fit = jb.fit(jb.Times("mu ~ load", truncation=(0.1, None), **PLAIN), trimmed)
    pd.testing.assert_frame_equal(fit.summary(), default.summary())
    whole = jb.Times(truncation=(0.1, np.inf))
    assert not type(whole).from_plain(whole.to_plain()).response.has_observed_cuts


@pytest.mark.slow
def test_fits_are_compared_under_the_narrowest_stated_truncation(trimmed):
    limit = trimmed["rt"].max()
    options = {"whole": None, "stated": (0, limit)}
    fits = {x: jb.fit(jb.Times(truncation=y, **PLAIN), trimmed) for x, y in options.items()}
    assert jb.compare(fits)["difference"].max() < 1e-4


def test_timeouts_just_before_a_stated_deadline_are_asked_about():
    generator = np.random.default_rng(0)
    rt = generator.lognormal(-0.5, 0.3, 500)
    logged = np.where(rt < 0.9, rt, 0.9 + generator.uniform(-0.017, 0.017, 500))
    with pytest.raises(jb.DataError, match=r"deadline=0\.865"):
        prepare(jb.Times(deadline=0.9), Request(pd.DataFrame({"rt": logged})))
    for times, deadline in (logged, 0.865), (rt, 0.9), (rt, 0.55):
        prepare(jb.Times(deadline=deadline), Request(pd.DataFrame({"rt": times})))


@pytest.mark.slow
@pytest.mark.parametrize(
    "scenario", ["trimmed-10", "labelled-5", "999-10", "sd-condition", "sd-correct", "straggler"]
)
def test_a_race_finds_its_drifts_with_no_option(scenario):
    model, whole = missing_trials.whole("race", 1, 1, 20_000, seed=1)
    cells = jb.fit(model, missing_trials.SCENARIOS[scenario](whole)).cells()
    drifts = cells[cells["parameter"] == "v"]
    margins = (drifts["upper"] - drifts["lower"]).to_numpy() * 0.75  # Three standard errors.
    assert (np.abs(drifts["estimate"] - [1.0, 2.5]) < margins).all()
    assert (margins < 0.45).all()


def test_a_wild_time_that_sets_a_cut_is_still_called_a_contaminant(fit):
    slowest = fit.trials().nlargest(3, "rt")
    assert slowest["is_contaminant"].all()


@given(
    st.integers(1, 4),
    st.integers(3, 200),
    st.sampled_from([1e-6, 1e-3, 1 / 60, 0.1]),
    st.integers(0, 99),
)
def test_no_extreme_time_is_scored_and_no_cut_lies_on_a_tick(people, trials, tick, seed):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame({"id": np.arange(people).repeat(trials)})
    frame["load"] = generator.choice(3, len(frame), p=[0.6, 0.35, 0.05])
    rt = np.ceil(generator.lognormal(-0.5, 0.5, len(frame)) / tick) * tick
    sets = cut_sets(frame, rt, (), ["id"], ["load"]).codes
    cuts = observed_cuts(rt, sets, Margin())
    assert np.bincount(sets).min() >= min(10, len(frame))
    is_cut = np.isfinite(cuts.high)
    times = pd.Series(rt).groupby(sets)
    is_extreme = (rt == times.transform("min")) | (rt == times.transform("max"))
    assert not (cuts.keep(rt) & is_cut & is_extreme).any()
    assert (np.minimum(abs(rt - cuts.low), abs(rt - cuts.high)) > 0.4 * tick).all()


@pytest.mark.parametrize("tick", [0.001, 1, 10, 1000 / 60, 16.65, 100])
def test_a_code_stands_out_from_any_clock_and_nothing_else_does(tick):
    generator = np.random.default_rng(0)
    for size in (200, 5000):
        samples = np.round(np.ceil(generator.lognormal(6.6, 0.6, (30, size)) / tick) * tick, 3)
        assert not any(spikes(times) for times in samples)
        limited = np.where(samples[0] > np.quantile(samples[0], 0.9), 9999, samples[0])
        assert spikes(limited) == ([9999] if len(np.unique(limited)) >= 20 else [])


@pytest.mark.parametrize("tick", [50, 100])
@pytest.mark.parametrize("share", [0.05, 0.5])
def test_the_ticks_of_some_peoples_coarse_clock_are_no_codes(tick, share):
    generator = np.random.default_rng(0)
    for times in generator.lognormal(6.4, 0.3, (20, 4000)).round():
        coarse = int(share * len(times))
        times[:coarse] = np.ceil(times[:coarse] / tick) * tick
        assert not spikes(times)
        assert 9999 in spikes(np.minimum(times, 1000) + 8999 * (times > 1000))


def test_a_code_is_no_response_unless_the_user_vouches_for_it():
    rt = np.random.default_rng(0).lognormal(6.4, 0.3, 200).round()
    table = pd.DataFrame({"rt": np.where(rt > 900, 9999, rt)})
    read = jb.read(table, rt="rt")
    assert read["rt"].isna().tolist() == (rt > 900).tolist()
    assert jb.read(table, rt="rt", recode={"rt": {9999: 9999}})["rt"].max() == 9.999


def test_with_group_effects_each_study_has_one_fast_cut():
    """A cut at a person's own fastest time would tell of their effect on `ndt`."""
    generator = np.random.default_rng(0)
    data = pd.DataFrame({"subject": np.arange(160) // 40, "study": np.arange(160) // 80})
    data["rt"] = 0.1 * data["subject"] + generator.lognormal(-0.7, 0.3, 160)
    trials = prepare(jb.Times(subject="subject"), Request(data, by=("study",))).trials
    low, high = trials.window
    np.testing.assert_allclose(low, data.groupby("study")["rt"].transform("min"), atol=1e-4)
    assert len(np.unique(high)) == 4
