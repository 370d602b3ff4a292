import re
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import jaxbeh as jb
from jaxbeh.core.draws import Draws
from jaxbeh.numerics.trees import take
from jaxbeh.results.criteria import pointwise
from tests.sdt import oracle

TOP = ["mu_d", "mu_c", "sigma_s", "sigma_d", "sigma_c"]


def test_loo_matches_arviz_and_an_exact_answer():
    import arviz_stats

    generator = np.random.default_rng(0)
    y = np.append(generator.normal(size=11), 5.0)
    mean = generator.normal(y.mean(), 12**-0.5, (4, 1000))
    log_likelihood = -((y - mean[..., None]) ** 2 + np.log(2 * np.pi)) / 2
    ours = pointwise(log_likelihood.reshape(-1, 12).T)
    tree = xr.DataTree.from_dict(
        {"log_likelihood": xr.Dataset({"y": (("chain", "draw", "i"), log_likelihood)})}
    )
    theirs = arviz_stats.loo(tree, pointwise=True, reff=1.0)
    np.testing.assert_allclose(ours.loo, theirs.elpd_i, atol=2e-3)
    np.testing.assert_allclose(ours.pareto_k, theirs.pareto_k, atol=0.02)
    left_out = (y - (y.sum() - y) / 11) ** 2 / (12 / 11)
    np.testing.assert_allclose(ours.loo, -(left_out + np.log(2 * np.pi * 12 / 11)) / 2, atol=0.1)


@pytest.mark.slow
def test_sampled_fits_are_scored_by_people_integrated_out(counts, sampled):
    equal = jb.fit(jb.SDT(variance="equal"), counts[::-1])
    # The oracle is slow, so both score the same few draws.
    (whole,), some = sampled._draws, np.s_[:, ::10]
    effects = {name: x._replace(values=x.values[some]) for name, x in whole.effects.items()}
    few = Draws(take(whole.population, some), effects, take(whole.statistics, some))
    sampled = replace(sampled, _draws=(few,))
    table = jb.compare({"equal": equal, "unequal": sampled}).set_index("model")
    posterior = sampled.to_datatree()["posterior"]
    draws = np.column_stack([posterior[name].to_numpy().ravel() for name in TOP])
    exact = np.array([oracle.marginal(counts, *x, points=51) for x in draws])
    waic = -2 * (np.log(np.exp(exact).mean(0)) - exact.var(0)).sum()
    dic = 2 * oracle.marginal(counts, *draws.mean(0)).sum() - 4 * exact.sum(1).mean()
    np.testing.assert_allclose(
        table.loc["unequal", ["loo", "waic", "dic"]].to_numpy(float), [waic, waic, dic], atol=0.4
    )
    assert table["difference"].tolist() == pytest.approx([0, np.ptp(table["loo"])])
    assert table["difference_se"].max() < 8
    assert (table["n"] == 40).all()
    assert table.attrs["notes"][0].startswith("One observation is a person")


def test_maximised_fits_get_aic_and_bic(maximised, fit):
    (only_cuts,) = re.findall(r"\((\d+) trials\) serve only as cuts", " ".join(fit.notes))
    for one, size, n in (maximised, 5, 40), (fit, 32, 3120 - int(only_cuts)):
        table, height = jb.compare({"a": one}), one.overview()["log_likelihood"].sum()
        assert table["aic"][0] == pytest.approx(2 * size - 2 * height)
        assert table["bic"][0] == pytest.approx(np.log(n) * size - 2 * height)


def test_different_data_or_methods_are_refused(counts, sampled, maximised, fit):
    changed = counts.assign(hits=counts["hits"] - (counts.index == 3))
    with pytest.raises(jb.DataError, match="different data"):
        jb.compare({"a": sampled, "b": jb.fit(jb.SDT(), changed)})
    with pytest.raises(jb.DataError, match="different data"):
        jb.compare({"a": maximised, "b": fit})
    with pytest.raises(jb.ModelError, match="all by 'nuts' or 'laplace', or all by 'mle'"):
        jb.compare({"a": sampled, "b": maximised})
