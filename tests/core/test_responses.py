"""A user's likelihood with each kind of response."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from jax.scipy.stats import norm
from scipy import integrate, stats

import jaxbeh as jb
from benchmarks import problems

NAN = np.nan


def weibull(rt, shape, scale, ndt):
    t = jnp.where(rt > ndt, rt - ndt, 1) / scale
    return jnp.where(
        rt > ndt, jnp.log(shape / scale) + (shape - 1) * jnp.log(t) - t**shape, -jnp.inf
    )


WEIBULL = jb.Likelihood(
    weibull,
    response="time",
    parameters={
        "shape": dist.LogNormal(0.7, 0.5),
        "scale": dist.LogNormal(-1, 1),
        "ndt": dist.LogNormal(-1.6, 0.5),
    },
    sample=lambda key, shape, scale, ndt: ndt + dist.Weibull(scale, shape).sample(key),
)


def race(rt, choice, m, s):
    z = (jnp.log(rt)[..., None] - m) / s[..., None]
    is_winner = jnp.arange(m.shape[-1]) == choice[..., None]
    won = norm.logpdf(z) - jnp.log(s * rt)[..., None]
    return jnp.where(is_winner, won, norm.logcdf(-z)).sum(-1)


RACE = jb.Likelihood(
    race,
    response="choice_and_time",
    parameters={
        "m": jb.Parameter(prior=dist.Normal(-0.5, 1), per_option=True),
        "s": dist.LogNormal(-0.7, 0.5),
    },
)
BOUNDS = replace(RACE, parameters={"m": dist.Normal(), "s": dist.LogNormal()})


@pytest.mark.parametrize(("shape", "scale"), [(2.2, 0.4), (1.1, 3.0), (30.0, 0.5)])
@pytest.mark.slow
def test_a_density_alone_gets_censoring_truncation_and_a_contaminant(double, shape, scale):
    fixed = {"shape": shape, "scale": scale, "ndt": 0.2}
    options = {"deadline": 0.72, "truncation": (0.3, None), "rt_bounds": ("from", "to")}
    model = jb.Custom(WEIBULL, contaminant=0.1, fixed=fixed, **options)
    rows = [(0.5, NAN, NAN), (0.7, NAN, NAN), (NAN, 0.4, 0.69), (NAN, NAN, NAN)]
    problem = problems.bound(model, pd.DataFrame(rows, columns=["rt", "from", "to"]))
    usual = stats.weibull_min(shape, 0.2, scale)
    contaminant = stats.halfcauchy(scale=0.545)  # The median time.

    def mixed(function, x):
        return 0.9 * getattr(usual, function)(x) + 0.1 * getattr(contaminant, function)(x)

    between = mixed("sf", 0.4) - mixed("sf", 0.69)
    exact = np.array([*mixed("pdf", [0.5, 0.7]), between, mixed("sf", 0.72)]) / mixed("sf", 0.3)
    np.testing.assert_allclose(np.exp(problems.scores(problem)[0]), exact, rtol=1e-5)


@pytest.mark.slow
def test_a_race_s_density_alone_gets_go_and_no_go(double):
    fixed = {"m_Intercept": -0.8, "m_accumulator[stop]": 0.3, "s": 0.4}
    model = jb.Custom(RACE, nogo="stop", deadline=0.6, contaminant=0, fixed=fixed)
    problem = problems.bound(model, pd.DataFrame({"rt": [0.4, 0.5, NAN]}))
    go, stop = (stats.lognorm(0.4, scale=np.exp(m)) for m in (-0.8, -0.5))

    def density(t):
        return go.pdf(t) * stop.sf(t)

    exact = [density(0.4), density(0.5), 1 - integrate.quad(density, 0, 0.6)[0]]
    np.testing.assert_allclose(np.exp(problems.scores(problem)[0]), exact, rtol=1e-6)


@pytest.mark.slow
def test_it_is_fitted_plotted_saved_and_loaded(tmp_path):
    true = {"shape": 2.0, "scale": {"easy": 0.4, "hard": 0.6}, "ndt": 0.25, "contaminant": 0.02}
    model = jb.Custom(WEIBULL, "scale ~ load", rt="latency", deadline=1.1)
    data = jb.simulate(model, true, pd.DataFrame({"load": ["easy", "hard"] * 1000}))
    fit = jb.fit(model, data)
    cells = fit.cells()
    assert fit.converged and data["latency"].isna().mean() > 0.05
    assert np.all(
        np.abs(cells["estimate"] - [2, 0.4, 0.6, 0.25, 0.02]) < cells["upper"] - cells["lower"]
    )
    assert set(fit.captions()) == {"fit", "quantiles", "cdf", "delta", "estimates"}
    assert "deadline=1.1" in fit.code()
    fit.save(tmp_path / "fit.nc")
    jb.load(tmp_path / "fit.nc").report(tmp_path / "bare.html")
    loaded = jb.load(tmp_path / "fit.nc", likelihood=WEIBULL)
    pd.testing.assert_frame_equal(loaded.predict(), fit.predict())


@pytest.mark.parametrize(
    ("likelihood", "message"),
    [
        (replace(WEIBULL, log_prob=lambda **x: weibull(**x) + 0.1), "integrate to 1"),
        (replace(WEIBULL, log_survival=lambda rt, scale, **_: -rt / scale), "does not match"),
        (replace(WEIBULL, log_prob=lambda rt, **x: weibull(rt + rt[0] / 9, **x)), "around it"),
        (replace(RACE, log_prob=lambda **x: race(**x) + x["choice"]), "in another order"),
    ],
)
def test_functions_that_would_give_a_wrong_fit_are_refused(likelihood, message):
    data = pd.DataFrame({"rt": np.linspace(0.4, 0.9, 40), "choice": [0, 1] * 20})
    with pytest.raises(jb.ModelError, match=message):
        jb.fit(jb.Custom(likelihood, deadline=1), data)


def test_plain_numbers_can_score_a_trial_with_no_response():
    likelihood = jb.Likelihood(
        lambda y, mu, p: jnp.log(p) + norm.logpdf(jnp.log(y), mu),
        "y",
        {"mu": dist.Normal(0, 2), "p": dist.Beta(2, 2)},
        log_no_response=lambda mu, p: jnp.log1p(-p),
    )
    y = np.where(np.arange(50) % 5 == 0, NAN, np.arange(50) + 1.0)
    fit = jb.fit(jb.Custom(likelihood), pd.DataFrame({"y": y, "trial": range(50)}))
    np.testing.assert_allclose(fit.summary()["estimate"], [np.nanmean(np.log(y)), 0.8], atol=1e-5)
    assert fit.overview()["n"][0] == 50


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jb.Likelihood(race, parameters=RACE.parameters, response="race"), "cannot be"),
        (lambda: replace(RACE, outcomes=["rt", "key"]), "Leave `outcomes` out"),
        (lambda: jb.Likelihood(race, 3, RACE.parameters), "`outcomes` must be"),
        (lambda: replace(RACE, parameters={"m": jb.Parameter()}), "needs a NumPyro distribution"),
        (lambda: jb.Custom(WEIBULL, choice="key"), "no option 'choice'"),
        (lambda: jb.Custom(WEIBULL, columns={"rt": "latency"}), "rt='latency'"),
        (lambda: jb.Custom(RACE, choices=[0, 1], offered="has_{}"), "`absent`"),
        (lambda: jb.Custom(RACE, "s ~ accumulator"), "A trial has one s"),
        (lambda: jb.Custom(BOUNDS, stimulus="side"), "would change nothing"),
        (lambda: jb.RDM(dedline=1), "Did you mean 'deadline'"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(jb.ModelError, match=message):
        make()


def test_a_built_in_model_is_a_likelihood_like_any_other():
    options = {"correct": "correct", "deadline": 1.0}
    true = {"v": [1, 3], "A": 0.5, "k": 1, "ndt": 0.2}
    ours = jb.simulate(jb.RDM(**options), true, 50)
    pd.testing.assert_frame_equal(
        jb.simulate(jb.Custom(jb.RDM.likelihood, **options), true, 50), ours
    )


def test_a_timeout_that_is_scored_as_wrong_is_a_trial_with_no_response():
    likelihood = jb.Likelihood(
        lambda rt, correct, p: jnp.log(p) + 0 * rt,
        ["rt", "correct"],
        {"p": dist.Beta(2, 2)},
        log_no_response=lambda p: jnp.log1p(-p),
    )
    data = pd.DataFrame({"rt": [0.5, 0.6, 0.7, NAN] * 10, "correct": [1, 0, 1, 0] * 10})
    fit = jb.fit(jb.Custom(likelihood), data)
    assert fit.summary()["estimate"][0] == pytest.approx(0.75, abs=1e-5)
    assert "10 trials with no response" in fit.methods()
