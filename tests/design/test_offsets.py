import numpy as np
import pandas as pd
import pytest

import jaxbeh as jb
from jaxbeh.core.preparation import one_problem
from jaxbeh.core.request import Request

LIMITS = ["estimate", "lower", "upper"]


def bound(model, data):
    return one_problem(model, Request(data, pool=True))


@pytest.mark.slow
def test_an_offset_gives_weighted_least_squares_of_what_it_leaves(normal, table, tmp_path):
    model = jb.Custom(normal, "mu ~ g + offset(log(x))", "sigma ~ 0 + offset(w / 5 - 0.7)")
    fit = jb.fit(model, table, pool=True)
    weights = np.exp(1.4 - 0.4 * table["w"])
    totals = weights.groupby(table["g"]).sum()
    means = (weights * (table["y"] - np.log(table["x"]))).groupby(table["g"]).sum() / totals
    summary = fit.summary()
    assert summary["parameter"].tolist() == ["mu_Intercept", "mu_g[b]", "mu_g[c]"]
    exact = means["a"] + np.array([0, -1.96, 1.96]) / np.sqrt(totals["a"])
    np.testing.assert_allclose(summary[LIMITS].iloc[0], exact, atol=1e-4)

    fit.save(tmp_path / "fit.nc")
    loaded = jb.load(tmp_path / "fit.nc", likelihood=normal)
    mu = loaded.cells().query("parameter == 'mu'")
    np.testing.assert_allclose(mu["estimate"], means[mu["g"]] + np.log(mu["x"].to_numpy()), 0, 1e-5)
    sigma = loaded.cells().query("parameter == 'sigma'")
    np.testing.assert_allclose(sigma["upper"], np.exp(sigma["w"] / 5 - 0.7))
    predicted = loaded.predict(20)
    assert np.polyfit(np.log(predicted["x"]), predicted["y"], 1)[0] == pytest.approx(1, abs=0.05)
    assert "'mu ~ g + offset(log(x))'" in loaded.code()


def test_starts_and_default_priors_hold_at_the_usual_offset(normal, table):
    """So a large offset moves only the intercept, and one that a slope can undo only that slope."""
    plain = bound(jb.Custom(normal, "mu ~ w"), table)
    shifted = bound(jb.Custom(normal, "mu ~ w + offset(100 + 3 * w)"), table)
    alone = bound(jb.Custom(normal, "mu ~ offset(10 * x)"), table)

    def mu(problem, theta):
        return problem.coefficients.per_trial(theta, np.arange(len(table)))["mu"]

    np.testing.assert_allclose(mu(shifted, shifted.starts[0]), mu(plain, plain.starts[0]), 0, 1e-9)
    start = mu(alone, alone.starts[0, :1])
    assert start.mean() == pytest.approx(alone.usual_values(0)["mu"])
    draws = mu(alone, alone.priors(0).draw(1000, np.random.default_rng(0))).mean((1, 2))
    assert (draws.mean(), draws.std()) == pytest.approx((0, 2), abs=0.2)


def test_subject_gives_an_offset_no_slope(normal, table):
    model = jb.Custom(normal, "mu ~ g + offset(log(x))", "sigma ~ offset(w)", subject="person")
    (people,) = bound(model, table).structure.factors
    assert people.names == ["mu_g[a]", "mu_g[b]", "mu_g[c]", "sigma"]


@pytest.mark.parametrize(
    ("formula", "given"),
    [
        ("mu ~ offset(x)", {"mu_Intercept": 2}),
        ("mu ~ offset(x)", {"mu": [2.5, 3, 4, 6]}),
        ("mu ~ 0 + offset(x / 2) + offset(2 + x / 2)", {}),
        ("mu ~ offset(x) + (1 | person)", {"mu_Intercept": 2, "sd": 0}),
        ("mu ~ offset(x) + (1 | person)", {"mu": [2.5, 3, 4, 6], "sd": 0}),
    ],
)
def test_a_simulation_adds_the_offset(normal, table, formula, given):
    made = jb.simulate(
        jb.Custom(normal, formula), {"sigma": 1e-9, **given}, table.drop(columns="y")
    )
    np.testing.assert_allclose(made["y"], 2 + table["x"], atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("mu ~ offset(g)", {}, "not a factor"),
        ("mu ~ offset(C(x))", {}, "not a factor"),
        ("mu ~ offset(poly(x, 2))", {}, "several columns"),
        ("mu ~ offset(sqrt(w))", {}, "not a finite number where w is -1"),
        ("mu ~ offset(x)", {"fixed": {"mu_offset(x)": 2}}, r"no 'mu_offset\(x\)' to fix"),
        ("mu ~ w + offset(x)", {"tied": {"mu_w": "mu_offset(x)"}}, r"no 'mu_offset\(x\)' to tie"),
    ],
)
def test_what_cannot_be_an_offset(normal, table, formula, options, message):
    with pytest.raises(jb.ModelError, match=message):
        jb.fit(jb.Custom(normal, formula, **options), table, pool=True)


def test_values_that_ignore_an_offset_are_refused(normal, table):
    with pytest.raises(jb.ModelError, match="cannot produce"):
        jb.simulate(jb.Custom(normal, "mu ~ offset(x)"), {"mu": 1, "sigma": 1}, table[["x"]])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "subject"), [("nuts", None), ("laplace", "person"), ("nuts", "person")]
)
def test_a_posterior_is_that_of_the_data_less_the_offset(normal, people, method, subject):
    data = people.assign(x=np.tile([-2.0, -2, -2, 2, 2, 2], 60))
    shifted = data.assign(y=data["y"] + data["x"])
    # With the usual draws, a limit's Monte Carlo error is nearly half of what is allowed.
    options = {"method": method, "pool": True} | ({"draws": 5000} if method == "nuts" else {})
    plain = jb.fit(jb.Custom(normal, "mu ~ g", subject=subject), data, **options)
    fit = jb.fit(jb.Custom(normal, "mu ~ g + offset(x)", subject=subject), shifted, **options)
    assert fit.converged
    np.testing.assert_allclose(fit.summary()[LIMITS][:4], plain.summary()[LIMITS][:4], atol=0.04)
    np.testing.assert_allclose(fit.contrast("mu", "x")[LIMITS].abs(), [[4, 4, 4]], atol=1e-6)
    if subject:
        both = fit.subjects().query("parameter == 'mu'").merge(plain.subjects(), on=["person", "g"])
        np.testing.assert_allclose(both["estimate_x"] - both["x"], both["estimate_y"], atol=0.03)


@pytest.mark.slow
def test_a_race_recovers_drifts_in_proportion_to_each_option_s_value():
    values = np.random.default_rng(0).choice([1.0, 2.0, 3.0], (400, 2))
    design = pd.DataFrame(values, columns=["value_a", "value_b"])
    options = {"choices": ["a", "b"], "per_option": {"value": "value_{}"}, "fixed": {"A": 0}}
    true = {"v_Intercept": 0.2, "k": 1.0, "ndt": 0.3}
    model = jb.RDM("v ~ offset(log(value))", contaminant=0, **options)
    held = options | {"fixed": {"A": 0, "v_log(value)": 1}}
    same = jb.RDM("v ~ log(value)", contaminant=0, **held)
    trials = jb.simulate(model, true, design)
    pd.testing.assert_frame_equal(trials, jb.simulate(same, true, design))
    fit = jb.fit(model, trials)
    np.testing.assert_allclose(fit.cells()[LIMITS], jb.fit(same, trials).cells()[LIMITS], 1e-3)
    difference = fit.contrast("v", "C(value)")["estimate"].abs().max()
    assert difference == pytest.approx(2 * np.exp(fit.summary()["estimate"][0]), rel=1e-4)
    rows = jb.recover(model, true, design, repeats=20).repeats()
    means = rows.groupby("parameter")["estimate"].mean()
    assert means.to_dict() == pytest.approx(true, abs=0.03)
