"""`fit.check()` and the verdict."""

from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.stats

import jaxbeh as jb
from jaxbeh.results.check import chance


@pytest.fixture(scope="module")
def fitted(normal):
    def fit(y, by=None, **columns):
        return jb.fit(jb.Custom(normal), pd.DataFrame({"y": y, **columns}), by=by)

    return fit


def two_modes(generator, size):
    return generator.normal(generator.choice([-1, 1], size), 0.35)


@pytest.mark.parametrize("tail", [1e-2, 1e-4, 1e-6])
def test_the_limits_are_those_of_fisher_s_exact_test(tail):
    count, total, other_total = np.array(
        [(0, 250, 250), (1, 10, 1000), (9, 10, 40), (30, 4000, 40), (200, 400, 40_000), (5, 5, 90)]
    ).T
    exact = scipy.stats.betabinom(other_total, count + 1, (total - count).clip(1e-9))
    limit = chance.most(count, total, other_total, tail)
    assert (exact.sf(limit) < 2 * tail).all()
    assert (exact.sf(limit - 1) > tail / 2).all()


def test_the_table_has_the_data_s_percentiles_and_the_fitted_normal_s(fitted):
    y = np.random.default_rng(0).normal(3, 2, 400)
    fit = fitted(y)
    check = fit.check()
    shares = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
    assert list(check) == ["summary", "observed", "predicted", "lower", "upper", "misfit"]
    assert check["observed"].to_numpy() == pytest.approx(np.quantile(y, shares))
    expected = scipy.stats.norm.ppf(shares, y.mean(), y.std())
    assert check["predicted"].to_numpy() == pytest.approx(expected, abs=0.06)
    assert "It converged. A check of its predictions found no misfit." in repr(fit)
    pd.testing.assert_frame_equal(fitted(y).check(), check, check_exact=True)


def test_a_misfit_is_named_wherever_the_verdict_is(fitted, tmp_path):
    y = two_modes(np.random.default_rng(0), 200)
    fit = fitted(np.append(y, -y))
    assert "_check" not in vars(fit)
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for shown in fit.headline(), repr(fit), fit._repr_html_(), page:
        assert "It converged, but does not fit: the " in shown
        assert "the lowest values of y are lower than it predicts, by up to 0.3" in shown
    assert fit.converged and "Where it does not fit" in page
    assert fit.check()["misfit"].tolist() == [False, True, False, True, False]


def test_one_person_s_misfit_is_named_and_a_shared_one_is_found_by_pooling(fitted):
    generator = np.random.default_rng(1)
    person = np.arange(20).repeat(400)
    y = np.where(person == 7, two_modes(generator, len(person)), generator.normal(size=len(person)))
    fit = fitted(y, by="person", person=person)
    assert "does not fit person 7 (1 of 20): " in fit.headline()
    assert set(fit.check().query("misfit")["person"]) == {7}

    person = np.arange(20).repeat(20)
    fit = fitted(two_modes(generator, len(person)), by="person", person=person)
    misfits = fit.check().query("misfit")
    assert len(misfits) and misfits["person"].isna().all()
    assert "but does not fit: " in fit.headline()


@pytest.mark.slow
def test_a_slight_difference_is_no_misfit_however_many_trials_show_it(fitted):
    y = np.random.default_rng(0).standard_t(12, 400_000)
    assert scipy.stats.kstest(y, scipy.stats.norm(y.mean(), y.std()).cdf).pvalue < 1e-20
    assert not fitted(y).check()["misfit"].any()


def test_a_fit_that_cannot_be_checked_says_why(normal):
    data = pd.DataFrame({"y": np.random.default_rng(0).normal(size=400)})
    fit = jb.fit(jb.Custom(replace(normal, sample=None)), data)
    assert "It converged. Its predictions could not be checked." in repr(fit)
    with pytest.raises(jb.ModelError, match="`sample`"):
        fit.check()


@pytest.mark.slow
def test_an_outcome_with_few_values_is_checked_by_their_shares():
    coins = jb.Likelihood(
        lambda heads, p: dist.Binomial(4, p).log_prob(heads),
        "heads",
        {"p": dist.Beta(1, 1)},
        lambda key, p: {"heads": jax.random.binomial(key, 4, p)},
    )
    heads = np.tile([0, 0, 1, 2, 3, 4, 4, 4], 50)
    fit = jb.fit(jb.Custom(coins), pd.DataFrame({"heads": heads}))
    check = fit.check()
    expected = scipy.stats.binom.pmf(range(5), 4, heads.mean() / 4)
    assert check["observed"].tolist() == pytest.approx(np.bincount(heads) / 400)
    assert check["predicted"].tolist() == pytest.approx(expected, abs=0.01)
    assert "trials with heads 4 are more common than it predicts, 38% against 10%" in fit.headline()


def test_hits_and_false_alarms_are_the_data_s(maximised, counts):
    everyone = maximised.check().query("subject.isna()")
    totals = counts.select_dtypes("number").sum()
    rates = [totals["hits"] / totals["n_signal"], totals["false_alarms"] / totals["n_noise"]]
    assert everyone["observed"].tolist() == pytest.approx(rates)
    assert everyone["predicted"].tolist() == pytest.approx(rates, abs=0.01)


@pytest.mark.slow
def test_times_that_are_known_only_roughly_are_no_misfit():
    model = jb.Times(rt_bounds=("from", "to"), deadline=0.8)
    true = {"mu": 0.4, "sigma": 0.05, "tau": 0.15}
    rt = jb.simulate(jb.Times(deadline=0.8), true, 3000)["rt"]
    start = np.floor(rt / 0.1) * 0.1
    fit = jb.fit(model, pd.DataFrame({"rt": np.nan, "from": start, "to": start + 0.1}))
    check = fit.check().set_index("summary")
    assert not check["misfit"].any()
    assert check["observed"]["share of unanswered trials"] == pytest.approx(rt.isna().mean())
    assert check["observed"]["30th percentile of responses"] == pytest.approx(
        rt.quantile(0.3), abs=0.01
    )


@pytest.mark.slow
def test_the_plain_diffusion_does_not_fit_roitman_s_monkeys(real):
    model = jb.Wiener("v ~ C(coh)", correct="correct")
    path = real.parent / "upstream" / "roitman_rts.csv"
    fit = jb.fit(model, path, by="monkey")
    assert "It converged, but does not fit: " in fit.headline()
    pooled = fit.check().query("monkey.isna()")
    slowest = pooled.query("coh == 0 and summary == '90th percentile of errors'").iloc[0]
    data = pd.read_csv(path)[fit._trials.is_scored].query("coh == 0 and correct == 0")
    assert slowest["observed"] == pytest.approx(data["rt"].quantile(0.9), abs=0.02)
    assert slowest["misfit"] and slowest["predicted"] > slowest["observed"] + 0.1
