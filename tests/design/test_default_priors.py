"""Terms that are alike get like default priors."""

import itertools

import numpy as np
import pandas as pd
import pytest

import jaxbeh as jb
from benchmarks import problems


@pytest.fixture(scope="module")
def data():
    generator = np.random.default_rng(0)
    cells = list(itertools.product("abc", "abc", "ab", "ab", "ab"))
    frame = pd.DataFrame(cells * 5, columns=["f", "g", "p", "q", "r"])
    size = len(frame)
    numbers = np.column_stack([generator.normal(size=size), generator.lognormal(size=size)])
    numbers -= numbers.mean(0)
    frame[["x", "skewed"]] = np.linalg.qr(numbers)[0] * np.sqrt(
        size
    )  # Uncorrelated, with SDs of 1.
    frame["rare"] = np.where(np.arange(size) < 36, "yes", "no")
    frame["dose"] = np.resize([1.0, 2, 4], size)
    return frame.assign(rt=generator.uniform(0.3, 1, size), id=np.arange(size) % 4)


def prior_of_coefficients(formula, data, **options):
    """The mean and SD of each of mu's, whose prior in a condition has an SD of 1."""
    problem = problems.bound(
        jb.Times(formula, family="lognormal", **options), data.drop(columns="id")
    )
    table, linear = problem.coefficients.free()
    loadings = (linear.rows @ problem.priors(0).to_theta.rows)[table["block"] == "mu"]
    names = table["parameter"][table["block"] == "mu"]
    centre = problem.default_priors(0)["mu"].distribution.loc
    means = pd.Series(centre * loadings.sum(1), names)
    return means, pd.Series(np.linalg.norm(loadings, axis=1), names)


@pytest.mark.parametrize(
    ("formula", "sd"),
    [
        # With n coefficients, a slope's variance is 1 / n over that of its predictor.
        ("mu ~ x + skewed", np.sqrt(1 / 3)),
        ("mu ~ p + q + r", 1),
        ("mu ~ f + g", np.sqrt(6 / 5)),
        ("mu ~ f", np.sqrt(2)),
    ],
)
def test_like_slopes_have_one_prior_about_zero(data, formula, sd):
    means, sds = prior_of_coefficients(formula, data)
    np.testing.assert_allclose(means.drop("mu_Intercept"), 0, atol=1e-9)
    np.testing.assert_allclose(sds.drop("mu_Intercept"), sd)


def test_a_slope_has_the_same_priors_in_a_rare_level_as_in_a_common_one(data):
    _, sds = prior_of_coefficients("mu ~ rare + rare:dose", data)
    assert sds["mu_rare[yes]:dose"] == pytest.approx(sds["mu_rare[no]:dose"])
    problem = problems.bound(jb.Times("mu ~ 0 + rare + rare:dose", subject="id"), data)
    priors = problem.default_priors(0)
    assert priors["sd(mu_rare[yes]:dose | id)"].text == priors["sd(mu_rare[no]:dose | id)"].text


def test_they_stay_alike_beside_a_fixed_intercept(data):
    _, sds = prior_of_coefficients("mu ~ x + skewed", data, fixed={"mu_Intercept": -1})
    np.testing.assert_allclose(sds, np.sqrt(1 / 2))
