import jax
import numpy as np
import pytest
from scipy import stats

import jaxbeh as jb

TRUE = {
    "exgaussian": {"mu": 0.4, "sigma": 0.05, "tau": 0.15},
    "lognormal": {"mu": -1.0, "sigma": 0.5, "ndt": 0.2},
    "wald": {"v": 3.0, "k": 1.1, "ndt": 0.2},
}
SCIPY = {
    "exgaussian": lambda mu, sigma, tau: stats.exponnorm(tau / sigma, mu, sigma),
    "lognormal": lambda mu, sigma, ndt: stats.lognorm(sigma, ndt, np.exp(mu)),
    "wald": lambda v, k, ndt: stats.invgauss(1 / (v * k), ndt, k * k),
}


@pytest.mark.parametrize("family", TRUE)
def test_the_density_the_survival_and_the_draws_are_scipy_s(double, family):
    model, exact = jb.Times(family=family), SCIPY[family](**TRUE[family])
    rt = 0.2 + np.geomspace(0.005, 8, 30)
    for ours, theirs in (
        (model.likelihood.log_prob, exact.logpdf),
        (
            model.likelihood.log_survival,
            exact.logsf,
        ),
    ):
        np.testing.assert_allclose(jax.jit(ours)(rt, **TRUE[family]), theirs(rt), 1e-9, 1e-12)
    assert stats.kstest(jb.simulate(model, TRUE[family], 20_000)["rt"], exact.cdf).pvalue > 0.01


def test_an_exgaussian_becomes_either_of_its_parts(double):
    rt = np.linspace(0.2, 0.7, 11)
    ours = jb.Times().likelihood.log_prob(rt, mu=0.1, sigma=1e-12, tau=0.2)
    np.testing.assert_allclose(ours, stats.expon.logpdf(rt, 0.1, 0.2), atol=1e-8)
    ours = jb.Times().likelihood.log_prob(rt, mu=0.4, sigma=0.05, tau=1e-12)
    np.testing.assert_allclose(ours, stats.norm.logpdf(rt, 0.4, 0.05), atol=1e-8)


@pytest.mark.parametrize(
    "family", ["exgaussian", *(pytest.param(x, marks=pytest.mark.slow) for x in list(TRUE)[1:])]
)
def test_the_censored_maximum_is_scipy_s(family):
    model = jb.Times(family=family, deadline=0.8, contaminant=0)
    data = jb.simulate(model, TRUE[family], 800, seed=1)
    late = data["rt"].isna()
    censored = stats.CensoredData.right_censored(data["rt"].fillna(0.8), late)
    start = SCIPY[family](**TRUE[family])
    shape, loc, scale = start.args
    exact = start.dist(*start.dist.fit(censored, shape, loc=loc, scale=scale))
    fit = jb.fit(model, data)
    ours = SCIPY[family](*fit.summary()["estimate"])
    assert late.mean() > 0.05
    np.testing.assert_allclose(ours.args, exact.args, rtol=2e-3)
    height = exact.logpdf(data["rt"].dropna()).sum() + late.sum() * exact.logsf(0.8)
    assert fit.overview()["log_likelihood"][0] == pytest.approx(height, abs=1e-4)


@pytest.mark.slow
def test_a_selection_on_accuracy_cannot_silently_remove_the_timeouts():
    data = jb.simulate(jb.Times(deadline=0.7), TRUE["exgaussian"], 3000)
    data["correct"] = data["rt"].notna() * (data.index % 5 > 0) * 1
    for selection in {"where": {"correct": 1}}, {"by": "correct"}:
        with pytest.raises(jb.DataError, match=r"truncation=\(None, 0.7\)"):
            jb.fit(jb.Times(deadline=0.7), data, **selection)
    rows = jb.fit(jb.Times(truncation=(None, 0.7)), data, where={"correct": 1}).summary()
    assert rows["lower"][2] < TRUE["exgaussian"]["tau"] < rows["upper"][2]
