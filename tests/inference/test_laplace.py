import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import jaxbeh as jb


@pytest.mark.slow
def test_limits_on_a_curved_ridge_are_those_of_the_exact_posterior():
    """Many trials measure `a + b` and few `a`. People differ only on others, so a grid is exact."""

    def log_prob(y, kind, mu, a, b):
        mean = jnp.select([kind == 0, kind == 1], [mu, a + b], a)
        return -((y - mean) ** 2) / 2

    priors = {"mu": dist.Normal(0, 2), "a": dist.LogNormal(0, 1), "b": dist.LogNormal(1, 1)}
    model = jb.Custom(jb.Likelihood(log_prob, "y", priors, inputs="kind"), "mu ~ (1 | id)")
    data = pd.DataFrame({"id": np.repeat(range(12), 20), "kind": [0, 1] * 120})
    data.loc[[1, 21, 41, 61], "kind"] = 2
    noise = np.random.default_rng(0).normal(size=240)
    noise -= pd.Series(noise).groupby(data["kind"]).transform("mean")
    data["y"] = np.choose(data["kind"], [data["id"] / 6, 4.0, 1.0]) + noise
    fit = jb.fit(model, data, method="laplace")

    logs = np.linspace(-5, 2, 1401)
    a, b = np.meshgrid(np.exp(logs), np.exp(logs), indexing="ij")
    density = stats.norm.pdf(np.log(a)) * stats.norm.pdf(np.log(b), 1)
    density *= np.exp(-116 * (a + b - 4) ** 2 / 2 - 4 * (a - 1) ** 2 / 2)
    summary = fit.summary().set_index("parameter")
    assert fit.converged
    for name, margin in {"a": density.sum(1), "b": density.sum(0)}.items():
        exact = np.exp(np.interp([0.025, 0.5, 0.975], margin.cumsum() / margin.sum(), logs))
        ours = summary.loc[name, ["lower", "estimate", "upper"]].to_numpy(float)
        np.testing.assert_allclose(ours, exact, atol=0.05 * (exact[2] - exact[0]))
