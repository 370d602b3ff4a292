import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.mixture_study import chapter, split_at_cutoff
from jaxbeh import mixture
from jaxbeh.mixture.classes import Components

CHAPTER = np.array([[0.551, 0.449], [0.324, 0.73], [0.155, 0.119]])
log_prob = jax.jit(mixture.log_prob)


def exact(x, weights, means, sds):
    terms = scipy.stats.norm.logpdf(np.asarray(x)[..., None], means, sds)
    return scipy.special.logsumexp(terms, axis=-1, b=weights)


def parameters(components):
    def each(low, high):
        return st.lists(st.floats(low, high), min_size=components, max_size=components)

    return st.tuples(each(0.01, 1), each(0.1, 2), each(0.01, 1)).map(
        lambda p: (
            np.array(p[0]) / sum(p[0]),
            np.sort(p[1]) + np.arange(components) / 1e3,
            np.array(p[2]),
        )
    )


@given(parameters(3), st.floats(-1e3, 1e3))
def test_the_density_is_right_far_into_the_tails(p, x):
    with jax.enable_x64(True):
        assert float(log_prob(x, *p)) == pytest.approx(exact(x, *p), rel=1e-12, abs=1e-12)


def test_edges_have_finite_gradients_and_single_precision_stays():
    x = np.array([0.5, 0.5, 0.5, np.inf], "f4")
    weights = np.array([[0, 1], [-0.1, 1.1], [0.5, 0.5], [0.5, 0.5]], "f4")
    sds = np.array([[1, 1], [1, 1], [0, 1], [1, 1]], "f4")
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(log_prob, (0, 1, 2, 3))))(
        x, weights, sds * 0, sds
    )
    np.testing.assert_allclose(values, [scipy.stats.norm.logpdf(0.5), *[-np.inf] * 3], rtol=1e-6)
    assert values.dtype == "float32" and all(np.isfinite(slope).all() for slope in slopes)


def test_second_derivatives_and_the_sampler(double):
    def plain(p):
        return jnp.log((p[0] * jax.scipy.stats.norm.pdf(0.55, p[1], p[2])).sum())

    ours = jax.jit(jax.hessian(lambda p: log_prob(0.55, *p)))(CHAPTER)
    np.testing.assert_allclose(ours, jax.jit(jax.hessian(plain))(CHAPTER), rtol=1e-10)
    draws = np.asarray(
        jax.jit(lambda key: mixture.sample(key, *CHAPTER, (20_000,)))(jax.random.key(0))
    )
    shares = scipy.stats.norm.cdf(draws[:, None], *CHAPTER[1:]) @ CHAPTER[0]
    assert scipy.stats.kstest(shares, "uniform").pvalue > 0.01


def test_em_finds_each_row_s_maximum_and_skips_gaps(double):
    times = chapter(np.random.default_rng(0), (3, 5000))
    start = [x[:, ::-1] for x in split_at_cutoff(times)]
    times[1, 100:] = np.nan
    found = jax.device_get(mixture.em(times, *start))
    assert found.converged.all() and (np.diff(found.means) > 0).all()
    for i, x in enumerate(times):
        ours = np.array([found.weights[i, 0], *found.means[i], *found.sds[i]])

        def loss(p, x=x):
            return -exact(x[~np.isnan(x)], [p[0], 1 - p[0]], p[1:3], p[3:]).sum()

        assert -loss(ours) == pytest.approx(found.log_likelihood[i], abs=1e-8)
        assert loss(ours) - scipy.optimize.minimize(loss, ours, method="Nelder-Mead").fun < 1e-7


@pytest.mark.slow
def test_em_has_the_derivative_of_its_maximum_and_runs_in_single_precision():
    times = chapter(np.random.default_rng(1), 200)
    single = mixture.em(times + 100, CHAPTER[0], CHAPTER[1] + 100, CHAPTER[2])
    with jax.enable_x64(True):
        mean = jax.jit(
            jax.value_and_grad(lambda x: mixture.em(x, *CHAPTER, tolerance=1e-20).means[0])
        )
        (value, slope), (moved, _) = mean(times), mean(times + 1e-6 * np.eye(200)[3])
        assert float(slope[3]) == pytest.approx(float(moved - value) / 1e-6, rel=1e-3)
    assert single.converged and single.means.dtype == "float32"
    assert float(single.means[0]) - 100 == pytest.approx(float(value), abs=1e-3)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_it_lowers_for_accelerators(platform):
    for function in (
        jax.grad(lambda *p: mixture.log_prob(*p).sum()),
        lambda *p: mixture.em(*p).means,
    ):
        assert jax.export.export(jax.jit(function), platforms=[platform])(jnp.ones(8), *CHAPTER)


def test_the_chapter_s_log_ratios_and_boundary():
    own = Components(*CHAPTER, np.zeros(()))
    ratios = own.log_ratio(np.array([0.2, 0.5, 0.8]))
    np.testing.assert_allclose(ratios, [9.538495, 1.163554, -4.602001], atol=1e-6)
    assert own.boundaries(logged=False)["boundary"] == pytest.approx(0.551, abs=5e-4)
    assert own.log_ratio(np.array(2.5)) > 0 and own.component(np.array(2.5)) == 2


@given(st.integers(2, 4).flatmap(parameters))
def test_classes_never_turn_back(p):
    own, x = Components(*p, np.zeros(())), np.linspace(-5, 30, 3001)
    component, p_rapid = own.component(x), own.p_rapid(x)
    assert (np.diff(component) >= 0).all() and (np.diff(p_rapid) <= 1e-12).all()
    assert (component[x < own.means[0]] == 1).all() and (component[x > own.means[1]] > 1).all()
    edges = np.array(list(own.boundaries(logged=False).values()))
    clear = np.abs(x[:, None] - edges).min(1) > 1e-8
    assert (component == 1 + np.searchsorted(edges, x))[clear].all()
    between = (x > own.means[0]) & (x < own.means[1])
    np.testing.assert_allclose(
        p_rapid[between], scipy.special.expit(own.log_ratio(x[between])), atol=1e-9
    )
