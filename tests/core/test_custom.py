from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import optimize, stats

import jaxbeh as jb
from jaxbeh.inference.mle import maxima as mle
from jaxbeh.inference.nuts import sampler as nuts

Y = np.random.default_rng(0).normal(-1, 0.7, 60)
DATA = pd.DataFrame({"y": Y - 0.5 * (np.arange(60) % 2), "g": ["a", "b"] * 30})


def test_the_maximum_and_its_profile_are_those_of_least_squares(normal, tmp_path):
    fit = jb.fit(jb.Custom(normal, "mu ~ g"), DATA)
    means = DATA.groupby("g")["y"].transform("mean")
    squares, gap = ((DATA["y"] - means) ** 2).sum(), means[1] - means[0]
    half = np.sqrt(squares / 15 * np.expm1(stats.chi2.ppf(0.95, 1) / 60))
    exact = [gap, gap - half, gap + half]
    limits = ["estimate", "lower", "upper"]
    np.testing.assert_allclose(fit.summary()[limits].iloc[1], exact, atol=2e-3)
    assert fit.summary()["estimate"][2] == pytest.approx(np.sqrt(squares / 60), abs=1e-5)

    fit.save(tmp_path / "fit.nc")
    loaded = jb.load(tmp_path / "fit.nc", likelihood=normal)
    np.testing.assert_allclose(loaded.contrast("mu", "g")[limits].iloc[0], exact, atol=2e-3)
    assert loaded.predict(50)["y"].mean() == pytest.approx(DATA["y"].mean(), abs=0.05)
    loaded.report(tmp_path / "report.html")
    assert "jb.Custom(likelihood, 'mu ~ g')" in loaded.code()
    bare = jb.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bare.cells(), fit.cells())
    with pytest.raises(jb.ModelError, match="likelihood="):
        bare.contrast("mu", "g")


@pytest.mark.slow
def test_nuts_and_the_flat_density_give_the_conjugate_posterior(normal):
    model, variance = jb.Custom(normal, fixed={"sigma": 3.0}), 1 / (60 / 9 + 1 / 4)
    mean = variance * DATA["y"].sum() / 9
    row = jb.fit(model, DATA).summary().iloc[0]
    assert row["estimate"] == pytest.approx(DATA["y"].mean(), abs=1e-4)
    row = jb.fit(model, DATA, method="nuts").summary().iloc[0]
    assert [row["estimate"], row["se"]] == pytest.approx([mean, np.sqrt(variance)], abs=0.02)
    density, x = jb.bind(model, DATA), jnp.array([[-2.0], [0.0], [1.5]])
    assert density.start.shape == (1,) and density.log_density(density.start).dtype == "float32"
    assert jax.jit(density.log_density)(density.start).item() == pytest.approx(
        density.log_density([0]).item()
    )
    exact = stats.norm.logpdf(density.values(x)["mu"], mean, np.sqrt(variance))
    np.testing.assert_allclose(np.diff(jax.vmap(density.log_density)(x)), np.diff(exact), atol=1e-3)
    np.testing.assert_allclose(jax.vmap(jax.grad(density.log_density))(x), -x, atol=0.1)


def test_laplace_matches_the_linear_mixed_model(normal):
    model = jb.Custom(normal, "mu ~ (1 | id)")
    design = pd.DataFrame({"id": np.repeat(range(60), 10)})
    data = jb.simulate(model, {"mu": 1.0, "sigma": 0.5, "sd": 0.8}, design)
    y = data["y"].to_numpy().reshape(60, 10)

    def loss(x):
        return (
            -stats.multivariate_normal(np.full(10, x[0]), x[1] ** 2 * np.eye(10) + x[2] ** 2)
            .logpdf(y)
            .sum()
        )

    exact = optimize.minimize(loss, [1, 0.5, 0.8], method="Nelder-Mead").x
    fit = jb.fit(model, data, method="laplace")
    assert fit.converged and len(fit.subjects()) == 60
    assert set(fit.summary()["scale"]) == {"natural"}  # The mean has no link.
    assert (np.abs(fit.summary()["estimate"] - exact) < 0.35 * fit.summary()["se"]).all()


def test_inputs_bounds_and_words_for_accuracy():
    def log_prob(correct, chance, p):
        p = chance + (1 - chance) * (p - 1)
        return jnp.log(jnp.where(correct, p, 1 - p))

    guessing = jb.Likelihood(log_prob, "correct", {"p": dist.Uniform(1, 2)}, inputs="chance")
    data = pd.DataFrame({"ok": ["right", "Wrong", "right", "right", None] * 8, "chance": 0.5})
    fit = jb.fit(jb.Custom(guessing, columns={"correct": "ok"}), data)
    assert fit.summary()["estimate"][0] == pytest.approx(1.5, abs=1e-4)
    assert fit.overview()["n"][0] == 32


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: jb.Custom(x, "m ~ g"), "Did you mean 'mu'"),
        (lambda x: jb.Custom(x, "mu ~ y"), "named as both"),
        (lambda x: jb.Custom(x, fixed={"sigma": -1}), "cannot be -1"),
        (lambda x: jb.Custom(x.log_prob), "must be a jb.Likelihood"),
        (lambda x: jb.Likelihood(x.log_prob, "y", {"mu": 0.5}), "NumPyro"),
        (lambda x: jb.Likelihood(x.log_prob, "y", {"mu": dist.Normal(500, 100)}), "another unit"),
        (
            lambda x: jb.fit(
                jb.Custom(jb.Likelihood(lambda y, **_: y.sum(), "y", x.parameters)), DATA
            ),
            "one number for each trial",
        ),
    ],
)
def test_mistakes_are_named(normal, make, message):
    with pytest.raises(jb.ModelError, match=message):
        make(normal)


@pytest.mark.parametrize(
    ("method", "engine"),
    [("mle", (mle, "_estimate_batch")), ("nuts", (nuts, "_run_until_converged"))],
)
def test_a_killed_batch_of_groups_goes_on_where_it_was(
    normal, tmp_path, monkeypatch, method, engine
):
    monkeypatch.setattr(mle, "_MOST_PROFILES", 1)
    model, original, calls = jb.Custom(normal, fixed={"sigma": 3.0}), getattr(*engine), []
    fit = partial(jb.fit, model, method=method, by="g")
    whole = fit(DATA)

    def counted(*arguments):
        calls.append(None)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(*engine, counted)
    with pytest.raises(KeyboardInterrupt):
        fit(DATA, checkpoint=tmp_path)
    resumed = fit(DATA, checkpoint=tmp_path)
    pd.testing.assert_frame_equal(resumed.summary(), whole.summary())
    assert len(calls) == 3 and resumed.notes == whole.notes
    moved = fit(DATA.assign(y=DATA["y"] + 1), checkpoint=tmp_path).summary()["estimate"]
    assert (moved > whole.summary()["estimate"] + 0.8).all()


def autoregressive(y, rho):
    return jax.scipy.stats.norm.logpdf(y, rho * jnp.append(0, y[:-1]))


def test_a_likelihood_that_reads_earlier_trials_gets_whole_runs_or_is_refused():
    likelihood = jb.Likelihood(autoregressive, "y", {"rho": dist.Normal(0, 1)})
    fit = jb.fit(jb.Custom(likelihood), DATA, by="g")
    for estimate, (_, run) in zip(fit.summary()["estimate"], DATA.groupby("g"), strict=True):
        y = run["y"].to_numpy()
        assert estimate == pytest.approx(y[1:] @ y[:-1] / (y[:-1] @ y[:-1]), abs=1e-5)
    centred = jb.Likelihood(lambda y, rho: -((y - y.mean() - rho) ** 2), "y", likelihood.parameters)
    for model, data in [
        (jb.Custom(likelihood), pd.concat([DATA] * 40)),
        (jb.Custom(likelihood, subject="g"), DATA),
        (jb.Custom(centred), DATA),
    ]:
        with pytest.raises(jb.ModelError, match="when the trials around it change"):
            jb.fit(model, data)
