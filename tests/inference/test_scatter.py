"""Comparisons of people are no surer than the people's own scatter allows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbeh as jb
from jaxbeh.core.draws import Draws

HELD = {"fixed": {"ndt": 0.0, "sigma": 0.2}, "contaminant": 0, "truncation": None}


@pytest.fixture(scope="module")
def patients():
    """A small group that differs far more within itself than a large one does."""
    generator = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(120), "group": np.repeat(["control", "patient"], [90, 30])})
    people["mu"] = generator.normal(-0.5, np.where(people["group"] == "patient", 0.3, 0.08))
    trials = people.loc[people.index.repeat(20)].reset_index(drop=True)
    return trials.assign(rt=np.exp(generator.normal(trials.pop("mu"), 0.2)))


def half_widths(trials):
    """Of the pooled t interval, and of Welch's."""
    means = np.log(trials["rt"]).groupby([trials["group"], trials["id"]]).mean()
    tests = (stats.ttest_ind(means["patient"], means["control"], equal_var=x) for x in (1, 0))
    return [np.ptp(test.confidence_interval()) / 2 for test in tests]


def half_width(row):
    return (row["upper"] - row["lower"]).item() / 2


@pytest.mark.slow
@pytest.mark.parametrize("method", ["laplace", "nuts"])
def test_a_difference_between_groups_has_welchs_interval(patients, method, tmp_path):
    pooled, welch = half_widths(patients)
    assert welch > 1.4 * pooled
    model = jb.Times("mu ~ group", family="lognormal", subject="id", **HELD)
    fit = jb.fit(model, patients, method=method)
    contrast = fit.contrast("mu", "group")
    assert half_width(contrast) == pytest.approx(welch, rel=0.08)
    coefficient = fit.summary().query("parameter == 'mu_group[patient]'")
    assert half_width(coefficient) == pytest.approx(half_width(contrast))
    assert "sandwich" in fit.methods()
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(jb.load(tmp_path / "fit.nc").contrast("mu", "group"), contrast)


@pytest.mark.slow
def test_written_terms_get_the_models_own_interval(patients):
    pooled, _ = half_widths(patients)
    model = jb.Times("mu ~ group + (1 | id)", family="lognormal", subject="id", **HELD)
    fit = jb.fit(model, patients, method="laplace")
    assert half_width(fit.contrast("mu", "group")) == pytest.approx(pooled, rel=0.08)


@pytest.mark.slow
def test_a_group_of_five_has_a_t_of_its_own_and_its_mean_is_not_a_difference(patients):
    few = patients[patients["id"].between(65, 94)]
    _, welch = half_widths(few)
    formulas = "mu ~ 0 + group", "sigma ~ (0 | id)"
    model = jb.Times(*formulas, family="lognormal", subject="id", **HELD | {"fixed": {"ndt": 0.0}})
    fit = jb.fit(model, few, method="laplace")
    assert half_width(fit.contrast("mu", "group")) == pytest.approx(welch, rel=0.12)
    limits = [x[["lower", "upper"]].iloc[:2].to_numpy() for x in (fit.summary(), fit.cells())]
    np.testing.assert_allclose(*limits)


def test_widening_follows_the_axes_and_never_narrows():
    wide, narrow, other = np.random.default_rng(0).normal(size=(3, 1, 40_000))
    draws = Draws(scatter={"axis 0": 2 * wide, "axis 1": 0.5 * narrow})
    values = np.vstack([3 * wide, narrow, other, wide + narrow, wide + other, 0 * wide])
    expected = np.sqrt([4, 1, 1, (4 + 0.25) / 2, (4 + 1) / 2, 1])
    np.testing.assert_allclose(draws.widening(values), expected, rtol=0.02)
