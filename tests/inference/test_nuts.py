import _thread
import signal as process_signals
import threading
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.test_util import check_grads
from scipy import signal, stats

import jaxbeh as jb
from jaxbeh.catalogue import MODELS
from jaxbeh.core.compiled.bent import Bent
from jaxbeh.core.compiled.quadratic import Quadratic
from jaxbeh.core.request import Sampling
from jaxbeh.inference.nuts import chain
from jaxbeh.inference.nuts import sampler as nuts
from jaxbeh.inference.nuts.convergence import mixing
from jaxbeh.inference.nuts.mode import find_mode
from jaxbeh.inference.nuts.verdict import judge
from jaxbeh.inference.target import Target
from jaxbeh.numerics.gaussian import condition
from jaxbeh.workflow.examples import simulate_example

pytestmark = pytest.mark.usefixtures("double")


def known(slope):
    """A skewed, a bounded and two all but collinear quantities, and some local ones."""
    numpyro.sample("gamma", dist.Gamma(3, 100))
    numpyro.sample("beta", dist.Beta(2, 5))
    x = numpyro.sample("x", dist.Normal(5, 20))
    numpyro.deterministic("gap", numpyro.sample("y", dist.Normal(slope * x, 0.01)) - slope * x)
    numpyro.deterministic("z", numpyro.sample("local", dist.Normal(0, 3).expand([6]))[0])


def funnel(_):
    scale = numpyro.sample("scale", dist.LogNormal(0, 4))
    numpyro.sample("local", dist.Normal(0, scale).expand([6]))


def cliff(_):
    x = numpyro.sample("x", dist.Normal(0, 1))
    numpyro.factor("cliff", jnp.where(x > 1.5, -1e4, 0))
    numpyro.sample("local", dist.Normal(0, 1).expand([6]))


def wall(steepness):
    """Nearly flat to one side, and ever steeper to the other, as the drift of a rare error is."""
    x = numpyro.sample("x", dist.Normal(0, 1))
    numpyro.factor("wall", -jnp.exp(steepness * (x - 0.5)))
    numpyro.sample("local", dist.Normal(0, 1).expand([6]))


def run(program, options, slope=1.0, advance=lambda _: None):
    target = Target.of(program, np.float64(slope), local=["local"])
    mode = find_mode(target, target.flatten({"local": 1.0}))
    return nuts.sample(
        target, [mode], lambda x: (x, {}), options, np.random.default_rng(0), advance
    )


def test_known_distributions_are_sampled_from_one_compilation(made_programs):
    shares = []
    for slope in (1.0, -3.0):
        found = run(known, Sampling(draws=4000), slope, shares.append)
        exact = {"gamma": stats.gamma(3, scale=0.01), "beta": stats.beta(2, 5)}
        exact |= {"x": stats.norm(5, 20), "gap": stats.norm(0, 0.01), "z": stats.norm(0, 3)}
        assert found.verdict.converged
        for name, truth in exact.items():
            assert stats.kstest(found.population[name].ravel(), truth.cdf).statistic < 0.02
    assert made_programs.count("transitions") <= 1
    assert sum(shares) == pytest.approx(2)


def test_draws_do_not_depend_on_how_the_work_is_cut(monkeypatch):
    whole = run(known, Sampling(2, 50, 50)).population["x"]
    monkeypatch.setattr(nuts, "_SECONDS_PER_CALL", 0)
    monkeypatch.setattr(nuts, "cores", lambda **_: 1)
    np.testing.assert_array_equal(run(known, Sampling(2, 50, 50)).population["x"], whole)


@pytest.mark.slow
def test_a_funnel_is_reported():
    found = run(funnel, Sampling())
    assert not found.verdict.converged
    assert "did not converge for one" in found.notes(" for one")[0]


def test_divergences_are_retried_with_more_care_and_then_reported():
    """Whether a funnel diverges turns on rounding, but a step over a cliff always does."""
    found = run(cliff, Sampling())
    assert found.acceptance > 0.9
    assert "diverged" in found.notes(" for one")[0]


def test_steps_that_are_far_too_long_for_a_wall_are_refined_and_stay_exact():
    target = Target.of(wall, np.float64(12), local=["local"])
    metric = chain.Metric(np.zeros(7), np.eye(1), np.ones(6))
    start = chain.probe(target, metric, np.zeros((1, 7)))
    key, step = np.ones(2, np.uint32), np.float64(0.6)
    states = [
        chain.ChainState(
            key, start.y[0], -start.lp[0], start.gradient[0], step, chain.tuning_from(1)
        )
    ]
    batches = []
    for _ in range(400):
        states, batch = chain.advance(target, metric, chain.Effort(), states, 128)
        batches.append(batch)
    draws = jax.tree.map(lambda *x: np.concatenate(x, axis=1)[0], *batches)
    assert not draws.diverging.any()
    assert (draws.n_steps >= 2**draws.tree_depth).mean() > 0.2
    grid = np.linspace(-6, 2, 8001)
    cumulative = np.cumsum(stats.norm.pdf(grid) * np.exp(-np.exp(12 * (grid - 0.5))))
    found = stats.kstest(draws.y[:, 0], lambda x: np.interp(x, grid, cumulative / cumulative[-1]))
    assert found.statistic < 0.012
    np.testing.assert_allclose(draws.y[:, 1:].var(), 1, atol=0.015)


def test_a_repeated_warm_up_starts_afresh(monkeypatch):
    verdicts = iter([{"divergences": 1}, {}])
    monkeypatch.setattr(nuts, "judge", lambda *x: judge(*x)._replace(**next(verdicts)))
    found = run(known, Sampling())
    assert found.verdict.converged
    assert found.statistics["acceptance_rate"].mean() == pytest.approx(0.96, abs=0.02)


@pytest.mark.slow
def test_the_step_meets_its_target_on_a_ridge_where_the_longest_is_often_accepted():
    model, _, _, data, _ = simulate_example(MODELS["LNR"])
    fits = [jb.fit(model, data, method="nuts", draws=1000, seed=seed) for seed in range(4)]
    rates = [fit.to_datatree()["sample_stats"]["acceptance_rate"] for fit in fits]
    assert np.mean(rates) == pytest.approx(0.7, abs=0.07)
    assert np.median([fit.summary()["ess"].min() for fit in fits]) > 300


def test_a_second_mode_is_not_missed():
    def two():
        halves = dist.Categorical(jnp.array([0.7, 0.3])), dist.Normal(jnp.array([-20.0, 20.0]))
        numpyro.sample("x", dist.MixtureSameFamily(*halves))

    target = Target.of(two)
    modes = [find_mode(target, np.array([x])) for x in (-15.0, -25.0, 12.0)]
    found = nuts.sample(
        target, modes, lambda x: (x, {}), Sampling(), np.random.default_rng(0), float
    )
    assert "chains disagree about x" in " ".join(found.notes(""))


def test_an_interrupt_stops_every_chain():
    # A job that a shell starts in the background ignores interrupts.
    process_signals.signal(process_signals.SIGINT, process_signals.default_int_handler)
    threads, shares = threading.active_count(), []

    def interrupt(share):
        shares.append(share)
        if len(shares) == 50:
            _thread.interrupt_main()

    with pytest.raises(KeyboardInterrupt):
        run(known, Sampling(draws=500_000), advance=interrupt)
    assert sum(shares) < 0.2
    assert threading.active_count() == threads


@settings(max_examples=25)
@given(st.floats(-0.8, 0.97), st.integers(200, 601), st.floats(0, 1), st.sampled_from([1, 9]))
def test_diagnostics_match_arviz(memory, draws, apart, digits):
    from arviz_stats.base import array_stats

    noise = np.random.default_rng(draws).standard_t(3, (4, draws))
    x = (signal.lfilter([1], [1, -memory], noise) + apart * np.arange(4)[:, None]).round(digits)
    theirs = (
        array_stats.rhat(x),
        array_stats.ess(x),
        array_stats.ess(x, method="tail", prob=(0.05, 0.95)),
    )
    np.testing.assert_allclose(np.ravel(mixing(x[..., None])), theirs, rtol=0.01)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda x: x + np.arange(4)[:, None], "chains disagree about a"),
        (lambda x: x * np.array([[1], [1], [1], [3]]), "chains disagree about a"),
        (lambda x: x[:, :50].repeat(20, 1), "too few independent draws of a"),
        (lambda x: 0 * x, "did not converge"),
    ],
)
def test_each_failure_is_seen_and_explained(spoil, words):
    x, none = np.random.default_rng(0).normal(size=(4, 1000)), np.zeros((4, 1000), int)
    assert judge({"a": x}, {}, none, none).converged
    assert "1 draw diverged" in judge({"a": x}, {}, x == x.max(), none).notes("")[0]
    assert words in " ".join(judge({"a": spoil(x)}, {}, none, none).notes(""))


@pytest.mark.parametrize("q", [1, 2, 4, 7])
def test_the_conditional_form_is_exact_for_a_normal_likelihood(q):
    generator = np.random.default_rng(q)
    scale, half = np.tril(generator.normal(size=(q, q))), generator.normal(size=(3, q, q))
    precision, shift = half @ half.mT, generator.normal(size=(q, 3))
    conditional = condition(jnp.asarray(scale), precision.T, shift, scale != 0)
    effects, log_weight = conditional.at(generator.normal(size=(q, 3)))
    height = (shift * effects).sum(0) - np.einsum("in,nij,jn->n", effects, precision, effects) / 2
    inner, pull = np.eye(q) + scale.T @ precision @ scale, (scale.T @ shift).T[..., None]
    evidence = ((pull.mT @ np.linalg.solve(inner, pull)).ravel() - np.linalg.slogdet(inner)[1]) / 2
    np.testing.assert_allclose(height + log_weight, evidence, atol=1e-9)


def test_the_slopes_of_a_large_conditional_form_match_differences():
    generator = np.random.default_rng(0)
    scale, half = np.tril(generator.normal(size=(6, 6))), generator.normal(size=(3, 6, 6))
    shift, noise = generator.normal(size=(2, 6, 3))

    def total(scale):
        effects, log_weight = condition(scale, (half @ half.mT).T, shift).at(noise)
        return (effects**3).sum() + log_weight.sum()

    check_grads(jax.jit(total), (jnp.asarray(scale),), order=1, eps=1e-6)


@pytest.mark.slow
def test_a_bent_guess_is_an_exact_change_of_variables(double):
    generator, scale = np.random.default_rng(0), np.array([[0.7, 0, 0], [0.2, 0.5, 0], [0, 0.1, 1]])
    root = generator.normal(size=(3, 3))
    plain = Quadratic((root @ root.T)[..., None], np.ones((3, 1)), np.ones((2, 3, 1)))
    layer = SimpleNamespace(scale=lambda theta: jnp.asarray(scale), nonzero=None)
    guess = Bent(plain, np.eye(3)[[2, 1]], np.eye(2)[..., None], np.array([[-0.5], [0.4]]))
    conditional, noise = guess.given(None, layer, jnp.array([0.3, -0.2])), jnp.array([1, -2, 0.5])
    effects, log_weight = conditional.at(noise[:, None])
    slopes = jax.jacobian(lambda x: conditional.at(x[:, None])[0][:, 0])(noise)
    prior = stats.multivariate_normal(cov=scale @ scale.T).logpdf(effects[:, 0])
    expected = prior + np.linalg.slogdet(slopes)[1] - stats.norm.logpdf(noise).sum()
    assert log_weight[0] == pytest.approx(expected, abs=1e-10)
    unbent = plain.given(None, layer, jnp.array([0.3, -0.2])).at(noise[:, None])[0]
    assert not np.isclose(effects, unbent).any()
