import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from jax.scipy.stats import norm
from scipy import optimize, stats

import jaxbeh as jb
from jaxbeh.core.preparation import one_problem
from jaxbeh.core.request import Request

LIMITS = ["estimate", "lower", "upper"]
BOTH = ("mu ~ g + w + log(x)", "sigma ~ w")
TIES = {"mu_g[c]": "mu_g[b]", "sigma_w": "mu_w"}
# Two measures of one trial, and a mean of 0.
PAIR = jb.Likelihood(
    lambda y, z, first, second: norm.logpdf(y, 0, first) + norm.logpdf(z, 0, second),
    ["y", "z"],
    {"first": dist.LogNormal(0, 1), "second": dist.LogNormal(0, 1)},
    lambda key, first, second: {"y": first, "z": second + jnp.zeros_like(first)},
)


def scipy_maximum(table):
    def loss(p):
        mu = p[0] + p[1] * (table["g"] != "a") + p[2] * table["w"] + p[3] * np.log(table["x"])
        return -stats.norm.logpdf(table["y"], mu, np.exp(p[4] + p[2] * table["w"])).sum()

    return optimize.minimize(loss, np.zeros(5))


def test_ties_within_and_across_parameters_give_scipy_s_maximum(normal, table, tmp_path):
    model = jb.Custom(normal, *BOTH, tied=TIES)
    fit = jb.fit(model, table, pool=True)
    best = scipy_maximum(table)
    rows = ["mu_Intercept", "mu_g[b]", "mu_w", "mu_log(x)", "sigma_Intercept"]
    assert fit.summary()["parameter"].tolist() == rows
    np.testing.assert_allclose(fit.summary()["estimate"], best.x, atol=1e-4)
    assert fit.overview()["log_likelihood"][0] == pytest.approx(-best.fun)
    assert fit.observations().parameters == 5
    assert "Tied: sigma_w = mu_w" in repr(model)
    assert "mu_g[c] = mu_g[b] and sigma_w = mu_w" in fit.methods()
    assert any(note.startswith("Tied") for note in fit.notes)

    fit.save(tmp_path / "fit.nc")
    loaded = jb.load(tmp_path / "fit.nc", likelihood=normal)
    assert loaded.model == model
    assert f"tied={TIES}" in loaded.code()
    sigma = loaded.cells().query("parameter == 'sigma'")
    np.testing.assert_allclose(sigma["estimate"], np.exp(best.x[4] + best.x[2] * sigma["w"]), 1e-4)
    assert "tied" not in jb.RDM().to_plain()


@pytest.mark.parametrize(
    "tied",
    [
        {"mu_g[c]": "mu_g[b]", "mu_g[b]": "sigma_w", "sigma_w": "mu_w"},
        {"mu_w": "sigma_w", "sigma_Intercept": "mu_Intercept"},
    ],
)
def test_ties_hold_at_the_starts_and_under_the_priors(normal, table, tied):
    problem = one_problem(jb.Custom(normal, *BOTH, tied=tied), Request(table, pool=True))
    theta = np.vstack([problem.starts[0], problem.priors(0).draw(5, np.random.default_rng(0))])
    values = problem.coefficients.per_trial(theta, np.arange(len(table)))
    columns = {"Intercept": 1, "g[b]": table.g == "b", "g[c]": table.g == "c", "w": table.w}
    design = pd.DataFrame(columns | {"log(x)": np.log(table.x)}).astype(float)
    slopes = {}
    for name, linear in ("mu", values["mu"]), ("sigma", np.log(values["sigma"])):
        solved = np.linalg.lstsq(design, linear[..., 0].T)[0]
        slopes |= {f"{name}_{column}": x for column, x in zip(design, solved, strict=True)}
    for name, other in tied.items():
        np.testing.assert_allclose(slopes[name], slopes[other], atol=1e-9)
    assert problem.coefficients.size == 7 - len(tied)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: jb.RDM(tied={"A": "k", "k": "ndt", "ndt": "k"}), "circle: A = k = ndt = k"),
        (lambda: jb.RDM(tied={"A": "A"}), "circle"),
        (lambda: jb.RDM(tied=["A", "k"]), "must be a dict"),
        (lambda: jb.RDM(tied={"A": 0.5}), "use `fixed`"),
        (lambda: jb.RDM(tied={"A": "K"}), "no 'K'. Did you mean 'k'"),
        (lambda: jb.RDM(tied={"A": "k"}, fixed={"A": 1}), "A is fixed"),
        (lambda: jb.RDM(tied={"A": "k"}, fixed={"k": 1}), "k is fixed"),
        (lambda: jb.LBA(tied={"sv": "k"}), "sv is fixed at 1"),
        (lambda: jb.RDM(tied={"A": "k"}, priors={"A": dist.Gamma(2, 2)}), "prior on k"),
        (lambda: jb.RDM(tied={"ndt": "k"}, max_ndt=0.4), r"logit\(ndt / 0.4\) with log\(k\)"),
        (lambda: jb.Wiener(tied={"v": "ndt_x", "a": "ndt_x"}), "same link"),
        (lambda: jb.RDM("k ~ x", tied={"A": "k"}), "Tie its coefficients"),
        (lambda: jb.RDM(tied={"A": "v"}), "Tie its coefficients"),
        (lambda: jb.RDM("A ~ (1 | s)", tied={"A": "k"}), "Give those effects to k"),
        (lambda: jb.RDM("k ~ (accumulator | s)", tied={"ndt": "k"}), "A trial has one ndt"),
    ],
)
def test_a_tie_that_cannot_hold_is_refused_when_declared(declare, message):
    with pytest.raises(jb.ModelError, match=message):
        declare()


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (["mu ~ g"], {"tied": {"mu_g[b]": "mu_g[a]"}}, r"no 'mu_g\[a\]' to tie"),
        (["mu ~ 0 + w + I(-w)"], {"tied": {"mu_I(-w)": "mu_w"}}, "cannot be estimated with"),
        (
            ["mu ~ 0 + w + I(2 * w)", "sigma ~ 0 + w + I(2 * w)"],
            {"tied": {"mu_w": "sigma_w", "sigma_I(2 * w)": "mu_I(2 * w)"}},
            "Take a tie or a term out",
        ),
        (["mu ~ g"], {"tied": {"mu_g[b]": "mu_g[c]"}, "subject": "person"}, "undo its tie"),
        (["mu ~ g"], {"tied": {"sigma": "mu_Intercept"}, "subject": "person"}, "undo its tie"),
    ],
)
def test_a_tie_that_does_not_suit_the_data_is_refused(normal, table, formulas, options, message):
    with pytest.raises(jb.ModelError, match=message):
        jb.fit(jb.Custom(normal, *formulas, **options), table, pool=True)


def test_subject_allows_a_tie_between_groups_of_people(normal, table):
    data = table.assign(g=np.array(["a", "b", "c"])[table["person"] % 3])
    model = jb.Custom(normal, "mu ~ g", tied={"mu_g[c]": "mu_g[b]"}, subject="person")
    assert one_problem(model, Request(data)).structure.blocks["mu"].free == [0, 1]


@pytest.mark.parametrize("groups", [{}, {"sd": 0}])
@pytest.mark.parametrize(
    "given",
    [
        {"first_Intercept": 0, "first_w": np.log(2), "second_Intercept": np.log(3)},
        {"first": [0.5, 1, 4], "second_Intercept": np.log(3)},
        {"first_Intercept": 0, "second": [1.5, 3, 12]},
        {"first": [0.5, 1, 4], "second": [1.5, 3, 12]},
    ],
)
def test_a_simulation_takes_a_tied_value_from_either_side(table, given, groups):
    first = "first ~ w + (1 | person)" if groups else "first ~ w"
    model = jb.Custom(PAIR, first, "second ~ w", tied={"second_w": "first_w"})
    made = jb.simulate(model, given | groups, table[["w", "person"]])
    np.testing.assert_allclose(made[["y", "z"]], np.outer(2 ** table["w"], [1, 3]), 1e-6)


def test_a_simulation_refuses_values_that_break_a_tie(table):
    design = table[["g"]]
    with pytest.raises(jb.ModelError, match="make them differ"):
        jb.simulate(jb.Custom(PAIR, tied={"second": "first"}), {"first": 1, "second": 2}, design)
    model = jb.Custom(PAIR, "first ~ g", tied={"first_g[c]": "first_g[b]"})
    with pytest.raises(jb.ModelError, match="some are tied"):
        jb.simulate(model, {"first": [1, 2, 3], "second": 1}, design)


def test_tied_parameters_are_equal_within_each_simulated_person(table):
    model = jb.Custom(PAIR, tied={"first": "second"}, subject="person")
    made = jb.simulate(model, {"second": 1, "sd": 0.5}, table[["person"]])
    assert made["y"].nunique() == 12
    np.testing.assert_allclose(made["y"], made["z"])


@pytest.mark.slow
def test_a_group_that_lacks_a_level_gets_it_through_a_tie(normal, table):
    """The later half has one `w`, so only its means say how `sigma` would change."""
    data = table.assign(half=table["person"] // 6)
    data = data.assign(u=data["w"].where(data["half"] == 0, 0))
    model = jb.Custom(normal, "mu ~ w + log(x)", "sigma ~ u", tied={"sigma_u": "mu_w"})
    fit = jb.fit(model, data, by="half", pool=True)
    later = data[data["half"] == 1]
    design = np.column_stack([np.ones(len(later)), later["w"], np.log(later["x"])])
    slopes, (squares,), *_ = np.linalg.lstsq(design, later["y"])
    sigma = fit.cells().query("half == 1 and parameter == 'sigma'")
    expected = np.sqrt(squares / len(later)) * np.exp(slopes[1] * sigma["u"])
    np.testing.assert_allclose(sigma["estimate"], expected, 1e-4)
    assert fit.observations().parameters == 8


@pytest.mark.slow
def test_a_sampled_fit_with_ties_agrees_with_the_maximum(normal, table):
    fit = jb.fit(jb.Custom(normal, *BOTH, tied=TIES), table, method="nuts", pool=True)
    assert fit.converged
    np.testing.assert_allclose(fit.summary()["estimate"], scipy_maximum(table).x, atol=0.015)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["laplace", "nuts"])
def test_tied_parameters_are_one_parameter_in_every_person(table, method):
    generator = np.random.default_rng(0)
    sds = np.exp(generator.normal(0, 0.5, 12))[table["person"]]
    data = table[["person"]].assign(y=generator.normal(0, sds), z=generator.normal(0, sds))
    single = jb.Likelihood(
        lambda y, z, second: PAIR.log_prob(y, z, second, second),
        ["y", "z"],
        {"second": dist.LogNormal(0, 1)},
    )
    expected = jb.fit(jb.Custom(single, subject="person"), data, method=method)
    fit = jb.fit(jb.Custom(PAIR, tied={"first": "second"}, subject="person"), data, method=method)
    assert fit.converged
    assert fit.summary()["parameter"].tolist() == ["second", "sd(second | person)"]
    np.testing.assert_allclose(fit.summary()[LIMITS], expected.summary()[LIMITS], rtol=0.06)
    each = fit.subjects().pivot(index="person", columns="parameter", values="estimate")
    np.testing.assert_array_equal(each["first"], each["second"])
    np.testing.assert_allclose(each["first"], expected.subjects()["estimate"], rtol=0.02)
    assert "first = second (in every person)" in fit.methods()


@pytest.mark.slow
def test_a_race_with_tied_parameters_is_recovered_and_compared():
    design = pd.DataFrame({"E": ["accuracy", "neutral", "speed"] * 400})
    tied = {"k_E[neutral]": "k_E[accuracy]", "A": "k_E[speed]"}
    model = jb.RDM("k ~ 0 + E", correct="correct", contaminant=0, tied=tied)
    true = {"v": [1.0, 3.0], "k": [1.0, 1.0, 0.6], "ndt": 0.3}
    trials = jb.simulate(model, true, design)
    fit = jb.fit(model, trials)
    cells = fit.cells().set_index("parameter")[LIMITS]
    np.testing.assert_allclose(cells.loc["A"], cells.loc["k"].iloc[2])
    differences = fit.contrast("k", "E")[LIMITS]
    assert differences.notna().all(axis=None)
    assert differences.abs().max(axis=1).min() == pytest.approx(0, abs=1e-9)
    free = jb.fit(jb.RDM("k ~ 0 + E", correct="correct", contaminant=0), trials)
    compared = jb.compare({"tied": fit, "free": free}).set_index("model")
    assert compared["parameters"].to_dict() == {"tied": 5, "free": 7}
    assert 0 < compared["log_likelihood"]["free"] - compared["log_likelihood"]["tied"] < 4
    rows = jb.recover(model, true, design, repeats=50).repeats()
    assert (rows["estimate"] / rows["true"]).mean() == pytest.approx(1, abs=0.03)
