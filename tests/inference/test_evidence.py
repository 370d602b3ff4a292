"""The integral and its parts, against values that are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbeh as jb
from benchmarks import exact_evidence as exact
from benchmarks import problems
from jaxbeh.inference.evidence.estimators import AtDraws, by_bridge, by_importance
from jaxbeh.inference.evidence.proposal import Proposal

LOG_MASS = 3.0


def log_ratios(x, proposal_sd):
    return LOG_MASS + stats.norm.logpdf(x) - stats.norm.logpdf(x, 0.5, proposal_sd)


def test_errors_are_as_large_as_the_estimators_say():
    generator = np.random.default_rng(0)
    by_method = {"importance": [], "bridge": []}
    for _ in range(200):
        proposed = log_ratios(generator.normal(0.5, 1.5, 400), 1.5)
        sticky = generator.normal(size=250).repeat(4)  # As a chain that mixes slowly.
        by_method["importance"].append(by_importance(proposed))
        draws = AtDraws(log_ratios(sticky, 1.5), np.ones(1000))
        by_method["bridge"].append(by_bridge(proposed, draws))
    for integrals in by_method.values():
        scores = [(x.log_value - LOG_MASS) / x.se for x in integrals]
        assert abs(np.mean(scores)) < 0.25
        assert np.std(scores) == pytest.approx(1, abs=0.15)
        assert all(x.is_reliable for x in integrals)


def test_a_proposal_that_misses_the_posterior_is_not_reliable():
    x = np.random.default_rng(0).normal(6, 1, 1000)
    assert not by_importance(stats.norm.logpdf(x) - stats.norm.logpdf(x, 6)).is_reliable


def test_a_skewed_proposal_has_the_density_of_its_draws():
    generator = np.random.default_rng(0)
    points = generator.gumbel(size=(2000, 3)) @ np.triu(np.ones((3, 3)))
    proposal = Proposal.like(points, np.ones(2000), dense=2).widened(1.2)
    drawn = proposal.draw(100_000, generator)
    normal = stats.multivariate_normal(points.mean(0), np.cov(points.T) / 2)
    ratios = np.exp(normal.logpdf(drawn) - proposal.log_density(drawn))
    assert ratios.mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    "model",
    [
        jb.RDM(correct="correct", links={"v": "identity"}, subject="id"),
        jb.LBA(correct="correct"),
        jb.Wiener(correct="correct", subject="id"),
        jb.LNR(correct="correct"),
        jb.Times(),
        jb.Mixture(subject="id"),
        jb.LearningRace(subject="id"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_priors_of_an_evidence_do_not_depend_on_the_outcomes(double, model):
    def priors(seed, slowness):
        generator = np.random.default_rng(seed)
        rt = slowness * generator.lognormal(-0.5, 0.2 * slowness, 60)
        data = pd.DataFrame({"rt": rt, "correct": generator.random(60) < 0.6 + 0.1 * slowness})
        if model.subject:
            data["id"] = np.repeat(["a", "b"], 30)
        problem = problems.bound(model, data).with_reference_priors()
        return {name: prior.text for name, prior in problem.default_priors(0).items()}

    assert priors(0, slowness=1) == priors(1, slowness=3)


@pytest.mark.slow
def test_three_means_are_in_order_in_a_sixth_of_their_prior(double):
    data = pd.DataFrame({"rt": np.random.default_rng(0).lognormal(-0.5, 0.3, 60)})
    problem = problems.bound(jb.Mixture(components=3, contaminant=0), data)
    log_mass = problem.with_reference_priors().priors(0).log_mass(np.random.default_rng(0))
    assert log_mass == pytest.approx(-np.log(6), abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "method"),
    [
        (exact.conjugate, "nuts"),
        (exact.people, "nuts"),
        (exact.people, "laplace"),
        (exact.people_alike, "laplace"),
        (exact.correlated_effects, "laplace"),
        (exact.detection, "laplace"),
    ],
)
def test_the_evidence_is_the_exact_one(case, method):
    model, data, log_evidence = case()
    (row,) = jb.fit(model, data, method=method).evidence().itertuples()
    assert row.reliable
    assert row.se < 0.02
    assert row.log_evidence == pytest.approx(log_evidence, abs=0.05)
