"""A population's ratings in compiled code, against SciPy and the change of variables."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbeh as jb
from jaxbeh.core.preparation import prepare
from jaxbeh.core.request import Request
from jaxbeh.data.groups import split

PEOPLE = 4


def problem_of(formula):
    generator = np.random.default_rng(0)
    data = pd.DataFrame({"subject": np.arange(160) % PEOPLE, "old": np.arange(160) // 80})
    data["x"] = generator.normal(size=160)
    data["rating"] = np.digitize(generator.normal(2 * data["old"] - 1), [-0.6, 0, 0.2])
    model = jb.SDT(formula, stimulus="old", rating="rating")
    trials = prepare(model, Request(data)).trials
    (problem,) = model.problem_type().for_groups(trials, split(trials.frame, []))
    return problem, data


@pytest.mark.parametrize(("formula", "per_row"), [("d ~ 1", 4), ("d ~ x + (1 | subject)", 1)])
def test_whole_scales_and_single_ratings_score_as_scipy_does(formula, per_row):
    problem, data = problem_of(formula)
    hierarchy = problem.hierarchy
    theta = problem.first_guess().candidates[0]
    effects = np.random.default_rng(1).normal(0, 0.3, (4, PEOPLE))
    with jax.enable_x64(True):
        total = float(jax.jit(hierarchy.log_prob)(hierarchy, theta, (effects,)).sum())
    assert len(hierarchy.data.counts) == per_row

    values = problem.population(theta[None])
    names = "mu_d", "mu_c", "sigma_s", "width[1]", "width[2]"
    d, c, sigma_s, *widths = (values[name][0] for name in names)
    of_trials = effects[:, data["subject"]]
    low, high = np.array(widths)[:, None] * np.exp(of_trials[2:])
    far = np.full(len(data), np.inf)
    edges = c + of_trials[1] + np.array([-far, -low, 0 * low, high, far])
    mean = (data["old"] - 0.5) * (d + of_trials[0])
    shares = np.diff(stats.norm.cdf(edges, mean, np.where(data["old"], sigma_s, 1)), axis=0)
    assert total == pytest.approx(np.log(shares[data["rating"], data.index]).sum(), abs=1e-9)


def test_the_guess_is_an_exact_change_of_variables():
    problem, _ = problem_of("d ~ 1")
    generator = np.random.default_rng(1)
    start = problem.first_guess().candidates[0]
    theta = start + generator.normal(0, 0.5, len(start))
    noise = generator.normal(0, 3, (4, PEOPLE))
    with jax.enable_x64(True):
        hierarchy = problem.hierarchy.settled(start)
        at = jax.jit(lambda x: hierarchy.conditionals(theta)[0].at(x))
        effects, log_weight = map(np.asarray, at(noise))
        jacobian = np.einsum("injn->nij", jax.jacrev(lambda x: at(x)[0])(noise))
    (sd,), (root,) = problem.structure.factors[0].covariance(problem.coefficients, theta[None])
    prior = stats.multivariate_normal(cov=root @ root.T * np.outer(sd, sd)).logpdf(effects.T)
    exact = prior + np.linalg.slogdet(jacobian)[1] - stats.norm.logpdf(noise).sum(0)
    np.testing.assert_allclose(log_weight, exact, atol=1e-9)
