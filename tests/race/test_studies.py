"""Races with group effects."""

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

import jaxbeh as jb
from benchmarks import study, textbook_rdm
from jaxbeh.core.structure import factors_of
from jaxbeh.responses.choices.trials import ChoiceTrials

LABELS = ["s10", "s2", "007", *(f"p{i}" for i in range(17))]
PRIORS = {"ndt": dist.LogNormal(-1.5, 0.5), "sd": dist.HalfNormal(0.3)}
FIXED = {"A": 0.5, "k": 1.0, "v_Intercept": 0.0, "v_match[True]": 1.3}


def rows(fit):
    return fit.summary().set_index("parameter")


@pytest.fixture(scope="module")
def people():
    """Twenty people who differ only in ndt, with no contaminant to soften a wrong start."""
    options = {"contaminant": 0, "truncation": None, "fixed": FIXED, "priors": PRIORS}
    model = jb.RDM("ndt ~ (1 | subject)", stimulus="S", **options)
    design = study.design(20, 12).assign(subject=np.repeat(LABELS, 12))
    return model, jb.simulate(model, {"ndt": 0.25, "sd": 0.2}, design)


@pytest.fixture(scope="module")
def exact(people):
    """The posterior on a grid, with each person integrated by a fine sum."""
    data, own = people[1], np.linspace(-2.6, -0.6, 1001)
    rt, right = data["rt"].to_numpy()[:, None], data["choice"].eq(data["S"]).to_numpy(int)[:, None]
    with jax.enable_x64(True):
        each = np.array(
            textbook_rdm.rdm_log_prob(rt, right, np.exp([0, 1.3]), 0.5, 1.0, np.exp(own))
        )
    each = np.where(np.isnan(each), -np.inf, each).reshape(20, 12, -1).sum(1)
    mean, sd = np.meshgrid(np.linspace(-1.7, -1.1, 61), np.linspace(0.05, 0.5, 61))
    prior = stats.norm.pdf(own, mean[..., None], sd[..., None])
    heights = np.log(prior @ np.exp(each - each.max(1, keepdims=True)).T).sum(-1)
    weights = special.softmax(heights + stats.norm.logpdf(mean, -1.5, 0.5) - sd**2 / 0.18)
    moments = [[(weights * x**n).sum() for n in (1, 2)] for x in (np.exp(mean), sd)]
    return np.array([(first, np.sqrt(second - first**2)) for first, second in moments]).T


@pytest.fixture(scope="module")
def sampled(people):
    return jb.fit(*people)


def test_nuts_and_laplace_give_the_posterior_that_quadrature_does(people, sampled, exact):
    approximate = jb.fit(*people, method="laplace")
    for fit, tolerance in (sampled, 0.08), (approximate, 0.15):
        assert fit.converged and list(rows(fit).index) == ["ndt", "sd(ndt | subject)"]
        assert rows(fit)["scale"].tolist() == ["natural", "log"]
        assert (np.abs(rows(fit)["estimate"] - exact[0]) < tolerance * exact[1]).all()
        np.testing.assert_allclose(rows(fit)["se"], exact[1], rtol=tolerance)
    own = [fit.subjects()[["estimate", "lower", "upper"]] for fit in (sampled, approximate)]
    np.testing.assert_allclose(*own, atol=0.015)


def test_results_keep_labels_and_survive_saving(people, sampled, tmp_path):
    sampled.save(tmp_path / "fit.nc")
    fit, fastest = (
        jb.load(tmp_path / "fit.nc"),
        people[1].groupby("subject", sort=False)["rt"].min(),
    )
    pd.testing.assert_frame_equal(fit.subjects(), sampled.subjects())
    assert fit.subjects()["subject"].tolist() == LABELS
    assert (fit.subjects()["upper"] < fastest.to_numpy()).all()
    assert fit.subjects()["estimate"].max() > fastest.min()
    medians = (x.groupby("subject")["rt"].median() for x in (people[1], fit.predict(50)))
    assert np.corrcoef(*medians)[0, 1] > 0.7
    assert fit.plot("cdf", group="007").axes and len(fit.plot("people").axes) == 20
    scored = jb.compare({"fit": fit}).iloc[0]
    assert scored["n"] == 240 and 10 < scored["p_loo"] < 25
    assert scored["dic"] == pytest.approx(scored["loo"], abs=8)


def test_prior_predictions_follow_the_priors(people):
    drawn = jb.prior_predictive(*people, repeats=200)
    values = drawn.attrs["parameters"]
    assert stats.kstest(np.log(values["ndt"]), stats.norm(-1.5, 0.5).cdf).pvalue > 0.01
    assert stats.kstest(values["sd(ndt | subject)"], stats.halfnorm(0, 0.3).cdf).pvalue > 0.01
    assert np.corrcoef(drawn.groupby("repeat")["rt"].median(), values["ndt"])[0, 1] > 0.95


@pytest.mark.slow
def test_few_trials_need_no_start_and_a_population_value_is_a_median():
    options = {"choice": "R", "stimulus": "S", "subject": "subject", "truncation": None}
    model = jb.RDM("v ~ match", "k ~ E + age", **options)
    design = study.design(30, 40).assign(age=lambda x: np.where(x["subject"] < 15, "a", "b"))
    design["E"] = pd.Categorical(design["E"], ["speed", "accuracy", "neutral"], ordered=True)
    true = {"v": [1.0, 4.0], "A": 0.5, "ndt": 0.23, "sd": 0.1, "sd(v_match[False] | subject)": 1.0}
    true |= {"k_Intercept": -0.5, "k_E[accuracy]": 0.5, "k_E[neutral]": 0.4, "k_age[b]": 0.3}
    fit = jb.fit(model, jb.simulate(model, true, design), method="laplace")
    assert fit.converged and "are medians over 'subject', not means" in str(fit)
    slow, spread = fit.cells().iloc[0], rows(fit).loc["sd(v_match[False] | subject)"]
    assert (
        slow["lower"] < 1 < slow["upper"] < np.exp(0.5) + 0.2
        and spread["lower"] < 1 < spread["upper"]
    )
    older = fit.contrast("k", between="age", within="E")
    assert older["E"].tolist() == ["speed", "accuracy", "neutral"]
    gaps = np.exp([-0.5, 0, -0.1]) * np.expm1(0.3)
    assert ((older["lower"] < gaps) & (gaps < older["upper"]) & (older["lower"] > 0)).all()
    own = fit.subjects()
    assert own["match"].isna().equals(own["parameter"] != "v") and own["subject"].dtype == int
    assert own["E"].dropna().tolist()[:3] == ["speed", "accuracy", "neutral"]


@pytest.mark.slow
def test_laplace_owns_up_when_it_is_poor():
    """With a trial each and an SD of 3, a drift is known only to be small or not."""
    fixed = {"A": 0.5, "k": 1.0, "ndt": 0.2}
    model = jb.RDM(
        "v ~ 1 + (0 + accumulator || subject)", choices=[0, 1], fixed=fixed, contaminant=0
    )
    trials = jb.simulate(model, {"v": 0.5, "sd": 3.0}, study.design(600, 1))
    fit = jb.fit(model, trials, method="laplace", rt_unit="s")
    assert not fit.converged and "Use method='nuts'" in str(fit)


@pytest.mark.slow
def test_items_cross_with_people():
    model = jb.RDM(
        "k ~ (1 | item) + (1 | subject)",
        stimulus="S",
        contaminant=0,
        fixed={n: x for n, x in FIXED.items() if n != "k"} | {"ndt": 0.2},
    )
    design = study.design(16, 24).assign(item=lambda x: x.index % 24)
    true = {"k": 1.0, "sd(k | item)": 0.4, "sd(k | subject)": 0.15}
    # Effects with just these SDs, which a random 24 items can miss by far.
    item, person = (stats.zscore(stats.norm.ppf(np.arange(0.5, n) / n)) for n in (24, 16))
    shift = 0.4 * item[design["item"]] + 0.15 * person[pd.factorize(design["subject"])[0]]
    plain = jb.RDM("k ~ shift", stimulus="S", contaminant=0, fixed=model.fixed)
    trials = jb.simulate(plain, {"k_Intercept": 0, "k_shift": 1}, design.assign(shift=shift))
    with pytest.raises(jb.ModelError, match="Use method='nuts'"):
        jb.fit(model, trials, method="laplace")
    fit = jb.fit(model, trials)
    assert fit.converged and len(fit.subjects()) == 16 and "subject" in fit.subjects()
    assert ((rows(fit)["estimate"] - pd.Series(true)).abs() / rows(fit)["se"]).max(
        skipna=False
    ) < 2.5


@pytest.mark.parametrize(
    "formulas, options, effects, pairs",
    [
        (["k ~ (1 |p| s)", "ndt ~ (1 |p| s)", "A ~ (1 | s)"], {}, "A k ndt", 1),
        (["k ~ x + (x || s)"], {}, "k k_x", 0),
        (["k ~ E * g"], {"subject": "s"}, "v A k_E[a] k_E[b] ndt", 1),
        (["k ~ `x y`:g"], {"subject": "s", "correlate": "all"}, "v A k k_x y ndt", 10),
        (["k ~ C(E, Treatment('b'))"], {"subject": "s", "correlate": "none"}, None, 0),
    ],
)
def test_what_varies_and_what_correlates(formulas, options, effects, pairs):
    frame = pd.DataFrame({"s": np.repeat(range(4), 4), "E": ["a", "b"] * 8, "x": range(16)})
    frame = frame.assign(g=np.repeat(["p", "q"], 8), **{"x y": frame["x"]})
    model = jb.RDM("v ~ 1", *formulas, **options)
    (factor,) = factors_of(model, ChoiceTrials(model, frame, (), (0, 1)).design, model.personal)
    assert " ".join(factor.names) == effects if effects else len(factor.names) == 5
    assert len(list(factor.pairs())) == pairs
    assert repr(jb.RDM.from_plain(model.to_plain())) == repr(model)


@pytest.mark.slow
def test_forstmann_by_laplace_is_near_the_reference_posterior(real):
    fit = jb.fit(study.seven_effects(), real / "forstmann.csv", method="laplace")
    assert fit.converged and study.distance_from_reference(fit).max() < 1
