"""The weak prior that keeps a maximum finite, and `priors="flat"`."""

from dataclasses import replace

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar

import jaxbeh as jb
from benchmarks import problems
from jaxbeh.inference.methods import choose_method
from jaxbeh.workflow.migration import migrated


def log_weak_prior(problem, group, values):
    first_chunk = problem.layout.packing.spans[group, 0]
    prior = jax.tree.map(lambda x: np.asarray(x)[first_chunk], problem.penalised.weak_prior)
    theta = problem.coefficients.theta({name: np.array(x) for name, x in values.items()})
    return float(prior.log_prob(theta))


@pytest.mark.parametrize("links", [{}, {"A": "identity", "v": (0, 100)}])
def test_it_is_the_documented_formula_on_any_time_scale_and_link(double, links):
    rt = np.linspace(0.3, 1, 40)
    data = pd.DataFrame(
        {"rt": [*rt, *25 * rt], "correct": [0, 1] * 40, "id": np.repeat([0, 1], 40)}
    )
    problem = problems.bound(jb.RDM(correct="correct", links=links), data, ["id"], rt_unit="s")
    noise = np.sqrt(np.median(rt) - 0.75 * np.quantile(rt, 0.01))
    for group, scale in enumerate([1, 5]):
        values = {"v": 2 / scale, "k": scale, "ndt": 0.1, "contaminant": 0.02}
        assert log_weak_prior(problem, group, values | {"A": 1e-9}) == 0
        assert log_weak_prior(problem, group, values | {"A": 1.4 * noise * scale}) == 0
        beyond = log_weak_prior(problem, group, values | {"A": 4.5 * noise * scale})
        assert beyond == pytest.approx(-1.5 * (np.sqrt(5) - 1))


def test_a_group_s_prior_holds_only_where_it_has_trials(double):
    x = np.concatenate([np.linspace(0, 1, 100), np.linspace(0, 50, 100)])
    rt = np.resize(np.linspace(0.3, 1, 100), 200)
    data = pd.DataFrame({"rt": rt, "correct": [0, 1] * 100, "x": x, "id": np.repeat([0, 1], 100)})
    problem = problems.bound(jb.RDM("k ~ x", correct="correct"), data, ["id"])
    prior = problem.penalised.weak_prior
    (k,) = (predictor for predictor in prior.predictors if predictor.name == "k")
    # The second element of k's share of theta is its value at the largest x.
    reach = np.asarray(k.design)[problem.layout.packing.spans[:, 0], 1, 0].max(1)
    np.testing.assert_allclose(reach, [1 / 50, 1])


def test_a_likelihood_of_one_s_own_may_declare_one(tmp_path):
    likelihood = jb.Likelihood(
        lambda y, odds: y * odds - jax.nn.softplus(odds),
        outcomes=["y"],
        parameters={"odds": dist.Normal(0, 2)},
        plausible=lambda odds: {"odds": odds / 3},
    )
    data = pd.DataFrame({"y": [1] * 20 + [1, 1, 1, 0] * 5, "id": np.repeat(["all", "some"], 20)})
    fit = jb.fit(jb.Custom(likelihood), data, by="id")
    best = minimize_scalar(
        lambda x: 20 * np.logaddexp(0, -x) + 1.5 * np.hypot(1, x / 3 - 1), bounds=(3, 20)
    ).x
    np.testing.assert_allclose(fit.summary()["estimate"], [best, np.log(3)], atol=1e-3)
    assert fit.overview()["log_likelihood"][0] == pytest.approx(-20 * np.logaddexp(0, -best), 1e-2)
    assert "The weak prior holds the estimates for id all:" in " ".join(fit.notes)
    assert "penalised by a weak prior" in fit._paragraph()
    fit.save(tmp_path / "fit.nc")
    assert jb.load(tmp_path / "fit.nc").model == fit.model
    with pytest.raises(jb.ModelError, match="`plausible` must take 'odds'"):
        jb.Custom(replace(likelihood, plausible=lambda x: {}))


def test_flat_is_saved_alone_or_among_other_priors():
    mixed = jb.RDM(priors={"k": dist.LogNormal(0, 1), "others": "flat"})
    for model in jb.RDM(priors="flat"), mixed, jb.SDT(priors="flat"), jb.Mixture(priors="flat"):
        again = model.from_plain(model.to_plain())
        assert again.is_flat
        assert not again.has_weak_prior
    assert list(mixed.priors) == ["contaminant", "k"]
    assert jb.RDM(priors={"k": dist.LogNormal(0, 1)}).has_weak_prior
    released = jb.RDM(priors={"k": dist.LogNormal(0, 1)}, truncation=None).to_plain()
    header = {"format": 1, "model": "RDM", "method": "mle", "arguments": released}
    assert (
        migrated(header, {"data": pd.DataFrame()})["arguments"]["priors"]
        == mixed.to_plain()["priors"]
    )
    with pytest.raises(jb.ModelError, match="cannot be 'flatt'"):
        jb.RDM(priors="flatt")


def test_flat_leads_to_a_maximum_and_is_refused_where_a_prior_is_needed():
    assert choose_method(jb.SDT(priors="flat"), None) == "mle"
    assert choose_method(jb.Learning(0.5, priors="flat"), None) == "em"
    assert choose_method(jb.Mixture(priors="flat"), "em") == "em"
    flat = jb.RDM(priors="flat")
    for call in (
        lambda: jb.fit(flat, "unread.csv", method="nuts"),
        lambda: jb.fit(jb.RDM(subject="id", priors="flat"), "unread.csv"),
        lambda: jb.fit(jb.Learning(0.5, priors="flat"), "unread.csv", method="grid"),
        lambda: jb.bind(flat, "unread.csv"),
        lambda: jb.prior_predictive(flat, "unread.csv"),
    ):
        with pytest.raises(jb.ModelError, match="needs a proper prior"):
            call()
