import jax
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import jaxbeh as jb


def log_prob(rt, choice, m, s, ndt):
    each = stats.lognorm(s, loc=ndt, scale=np.exp(m))
    is_winner = np.arange(np.shape(m)[-1]) == choice[:, None]
    return np.where(is_winner, each.logpdf(rt[:, None]), each.logsf(rt[:, None])).sum(1)


def test_the_density_is_scipy_s(double):
    m, s = np.array([-1, -0.2, 0.5]), np.array([0.3, 0.9, 0.05])
    rt, choice = np.repeat(0.2 + np.geomspace(1e-4, 60, 12), 3), np.tile([0, 1, 2], 12)
    ours = jb.race.lnr_log_prob(rt, choice, m, s, 0.2)
    np.testing.assert_allclose(ours, log_prob(rt, choice, m, s, 0.2), rtol=1e-11)
    value, slopes = jax.value_and_grad(jb.race.lnr_log_prob, (2, 3, 4))(0.2, 0, m, s, 0.2)
    assert value == -np.inf and np.isfinite(np.hstack(slopes)).all()


def test_the_censored_maximum_is_scipy_s():
    model = jb.LNR(stimulus="side", deadline=0.9, contaminant=0)
    design = pd.DataFrame({"side": [0, 1] * 300})
    data = jb.simulate(model, {"m": [-0.3, -0.9], "s": 0.6, "ndt": 0.25}, design)
    seen = data.dropna()
    correct = (seen["choice"] == seen["side"]).to_numpy(int)

    def loss(x):
        m, s, ndt = x[:2], x[2], x[3]
        late = stats.lognorm(s, loc=ndt, scale=np.exp(m)).logsf(0.9).sum()
        timed = log_prob(seen["rt"].to_numpy(), correct, m, s, ndt).sum()
        return -timed - (len(data) - len(seen)) * late

    options = {"xatol": 1e-7, "fatol": 1e-9}
    exact = optimize.minimize(loss, [-0.3, -0.9, 0.6, 0.25], method="Nelder-Mead", options=options)
    fit = jb.fit(model, data)
    assert len(seen) < 0.95 * len(data)
    np.testing.assert_allclose(fit.cells()["estimate"][:4], exact.x, atol=1e-4)
    np.testing.assert_allclose(exact.x, [-0.3, -0.9, 0.6, 0.25], atol=0.15)
    assert fit.overview()["log_likelihood"][0] == pytest.approx(-exact.fun, abs=1e-5)
