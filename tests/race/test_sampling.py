import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import jaxbeh as jb
from benchmarks import study, textbook_rdm

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def posterior(trials):
    return jb.fit(study.model(), trials, by="subject", where={"subject": [0, 1]}, method="nuts")


def test_the_posterior_lies_about_the_maximum(posterior, fit, tmp_path):
    ours, best = posterior.cells(), fit.cells()[:16]
    assert posterior.converged
    assert ours["estimate"].between(best["lower"], best["upper"]).all()
    gaps = [x.contrast("k", "E")[:6] for x in (posterior, fit)]
    assert gaps[0]["estimate"].between(gaps[1]["lower"], gaps[1]["upper"]).all()
    table = jb.compare({"a": posterior})
    assert 8 < table["p_loo"][0] < 18
    assert table["waic"][0] == pytest.approx(table["loo"][0], abs=1)
    posterior.save(tmp_path / "fit.nc")
    loaded = jb.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(3), posterior.predict(3))
    loaded.report(tmp_path / "report.html")


def test_the_posterior_matches_quadrature_under_a_bounded_prior(double):
    options = {"contaminant": 0, "fixed": {"A": 0.5, "k": 0.8, "v_Intercept": 0.0}, "correct": "ok"}
    options["truncation"] = None
    data = jb.simulate(jb.RDM(**options), {"v_match[True]": 1.0, "ndt": 0.3}, 30)
    priors = {"v_match[True]": dist.Normal(0.5, 0.3), "ndt": dist.Uniform(0.25, 0.32)}
    found = jb.fit(jb.RDM(**options, priors=priors), data, method="nuts", draws=3000).summary()
    slope, ndt = np.meshgrid(np.linspace(0, 2, 101), np.arange(0.2505, 0.32, 0.001))
    v = np.exp(np.stack([slope, 0 * slope], -1))
    mass = stats.norm.logpdf(slope, 0.5, 0.3)
    for ok, rt in data[["ok", "rt"]].to_numpy():
        arguments = np.full(ndt.shape, rt), np.full(ndt.shape, 1 - int(ok)), v, 0.5, 0.8, ndt
        mass += np.asarray(textbook_rdm.rdm_log_prob(*arguments))
    weights = np.exp(mass - mass.max())
    for x, (_, row) in zip((slope, ndt), found.iterrows(), strict=True):
        mean = np.average(x, weights=weights)
        assert row["estimate"] == pytest.approx(mean, abs=0.05 * row["se"])
        assert row["se"] == pytest.approx(
            np.average((x - mean) ** 2, weights=weights) ** 0.5, rel=0.05
        )


def test_a_race_refuses_options_of_another_method(trials):
    with pytest.raises(jb.ModelError, match="Use 'mle' or 'nuts'"):
        jb.fit(study.model(), trials, method="laplace")
    with pytest.raises(jb.ModelError, match="go with method='nuts'"):
        jb.fit(study.model(), trials, draws=100)
