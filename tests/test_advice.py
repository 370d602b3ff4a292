"""What a user is likely to write either works, or is refused with advice that does."""

import numpy as np
import pandas as pd
import pytest

import jaxbeh as jb
from benchmarks.normal_likelihood import NORMAL

SHAPES = {
    **{"mean[1]": 0.3, "mean[2]": 0.6, "mean[3]": 1.0},
    **{"sd[1]": 0.05, "sd[2]": 0.08, "sd[3]": 0.1},
}


@pytest.fixture(scope="module")
def times():
    weights = {"weight[1]": 0.2, "weight[2]": 0.3}
    return jb.simulate(jb.Mixture(components=3), SHAPES | weights, 900)


def estimates(fit):
    return fit.cells().set_index("parameter")["estimate"]


@pytest.mark.parametrize(
    ("components", "fixed", "weights"),
    [
        (2, {"weight[2]": 0.7}, [0.3, 0.7]),
        (3, {"weight[1]": 0.25, "weight[2]": 0.35}, [0.25, 0.35, 0.4]),
        (3, {"weight[2]": 0.35, "weight[3]": 0.4}, [0.25, 0.35, 0.4]),
        (3, {"weight[1]": 0.25, "weight[2]": 0.35, "weight[3]": 0.4}, [0.25, 0.35, 0.4]),
    ],
)
@pytest.mark.slow
def test_em_holds_weights_and_finds_the_maximum_given_them(times, components, fixed, weights):
    model = jb.Mixture(components=components, fixed=fixed, contaminant=0)
    by_em = jb.fit(model, times)
    cells = by_em.cells()
    held = cells[cells["parameter"].str.startswith("weight")]
    for column in "estimate", "lower", "upper":
        np.testing.assert_allclose(held[column], weights, atol=1e-12)
    assert not set(fixed) & set(by_em.summary()["parameter"])
    searched = jb.fit(model, times, method="mle")
    pd.testing.assert_series_equal(estimates(by_em), estimates(searched), atol=1e-4)
    assert jb.compare({"em": by_em, "mle": searched})["parameters"].eq(2 * components).all()
    shapes = {name: x for name, x in SHAPES.items() if name in model.names}
    shares = jb.simulate(model, shapes, 20_000)["true_component"].value_counts(normalize=True)
    np.testing.assert_allclose(shares.sort_index(), weights, atol=0.015)


@pytest.mark.slow
def test_weights_that_cannot_be_held_have_a_remedy(times):
    with pytest.raises(jb.ModelError, match=r"Give weight\[1\] too"):
        jb.Mixture(components=3, fixed={"weight[2]": 0.3})
    with pytest.raises(jb.ModelError, match="sum to 1"):
        jb.Mixture(fixed={"weight[1]": 0.3, "weight[2]": 0.3})
    model = jb.Mixture(components=3, fixed={"split[2]": 0.4}, contaminant=0)
    with pytest.raises(jb.ModelError, match="or use method='mle'"):
        jb.fit(model, times)
    found = estimates(jb.fit(model, times, method="mle"))
    assert found["weight[2]"] / (1 - found["weight[1]"]) == pytest.approx(0.4)


@pytest.fixture(scope="module")
def scores():
    design = pd.DataFrame({"cond": list("aabbcc") * 20, "x": [0, 1] * 60})
    return jb.simulate(jb.Custom(NORMAL, "mu ~ cond"), {"mu": [0, 1, 3], "sigma": 1}, design)


@pytest.mark.parametrize("term", ["C(cond, 'b')", "C(cond, ref='b')", "C(cond, reference='b')"])
@pytest.mark.parametrize("more", ["", " * x"])
def test_a_level_after_a_factor_is_its_reference(scores, term, more):
    fit = jb.fit(jb.Custom(NORMAL, f"mu ~ {term}{more}"), scores)
    found = fit.summary().set_index("parameter")["estimate"]
    means = (scores[scores["x"] == 0] if more else scores).groupby("cond")["y"].mean()
    assert found["mu_Intercept"] == pytest.approx(means["b"], abs=1e-5)
    assert found[f"mu_{term}[c]"] == pytest.approx(means["c"] - means["b"], abs=1e-5)


@pytest.mark.parametrize(
    ("written", "advice", "mended"),
    [
        ("C(cond, levels=['b', 'a', 'c'])", r"write C\(condition, 'level'\)", "C(cond, 'b')"),
        ("x^2", r"I\(x \*\* 2\)", "I(x ** 2)"),
        ("factor(x)", "Did you mean 'C'", "C(x)"),
    ],
)
def test_formulas_from_other_languages_are_translated(scores, written, advice, mended):
    with pytest.raises(jb.ModelError, match=advice):
        jb.Custom(NORMAL, f"mu ~ {written}")
    assert jb.fit(jb.Custom(NORMAL, f"mu ~ {mended}"), scores).converged


@pytest.mark.parametrize(
    ("kind", "theirs", "ours"),
    [
        *[(jb.Wiener, name, "ndt") for name in ("t0", "t", "ter")],
        *[(jb.Wiener, "b", "a"), (jb.Wiener, "w", "z"), (jb.Wiener, "eta", "sv")],
        *[(jb.LBA, "B", "k"), (jb.LBA, "sd_v", "sv"), (jb.RDM, "sz", "A")],
    ],
)
def test_other_tools_names_lead_to_ours(kind, theirs, ours):
    with pytest.raises(jb.ModelError, match=f"Did you mean '{ours}'"):
        kind(f"{theirs} ~ cond")
    with pytest.raises(jb.ModelError, match=f"Did you mean '{ours}'"):
        kind(fixed={theirs: 0.3})
    assert kind(f"{ours} ~ cond").predictors == ("cond",)
    assert kind(fixed={ours: 0.3}).fixed[ours] == 0.3


@pytest.mark.parametrize(
    ("kind", "name"), [(jb.Wiener, "sz"), (jb.Wiener, "st"), (jb.LBA, "st0"), (jb.RDM, "sv")]
)
def test_a_parameter_that_a_model_lacks_is_not_taken_for_another(kind, name):
    for arguments, options in ([f"{name} ~ 1"], {}), ([], {"fixed": {name: 0.1}}):
        with pytest.raises(jb.ModelError, match=r"between trials in this model\. Leave it") as said:
            kind(*arguments, **options)
        assert "Did you mean" not in str(said.value)


def test_a_fit_in_place_of_parameters_leads_to_simulate(scores):
    fit = jb.fit(jb.Custom(NORMAL, "mu ~ cond"), scores)
    with pytest.raises(jb.ModelError, match=r"fit\.summary\(\).*jb\.simulate\(fit, design\)"):
        jb.recover(fit.model, fit, 5)
    assert len(jb.simulate(fit, scores[["cond"]])) == len(scores)
    values = fit.summary().set_index("parameter")["estimate"]
    design = pd.DataFrame({"cond": list("abc") * 5000})
    means = jb.simulate(fit.model, values, design).groupby("cond")["y"].mean()
    np.testing.assert_allclose(means, scores.groupby("cond")["y"].mean(), atol=0.05)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("by", lambda model, data: jb.fit(model, data, by=data["cond"])),
        ("where", lambda model, data: jb.fit(model, data, where=data["x"] > 0)),
        ("checkpoint", lambda model, data: jb.fit(model, data, checkpoint=True)),
        ("subject", lambda model, data: jb.SDT(subject=1)),
        ("stimulus", lambda model, data: jb.RDM(stimulus=data["cond"])),
        ("fixed", lambda model, data: jb.Mixture(fixed=[0.3])),
        ("priors", lambda model, data: jb.RDM(priors=3)),
        ("parameters", lambda model, data: jb.simulate(model, [0, 1], 5)),
        ("design", lambda model, data: jb.recover(model, {"mu": 0, "sigma": 1}, 0)),
        ("effect", lambda model, data: jb.power(model, {}, effect=0.5, trials=20)),
        ("path", lambda model, data: jb.load(model)),
        ("between", lambda model, data: jb.fit(model, data).contrast("mu", data["cond"])),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(scores, name, call):
    with pytest.raises(jb.ModelError, match=f"`{name}` must be"):
        call(jb.Custom(NORMAL, "mu ~ cond"), scores)
