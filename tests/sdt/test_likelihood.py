import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.infer import MCMC, NUTS, Predictive
from numpyro.infer.util import log_density
from scipy import stats

import jaxbeh as jb
from jaxbeh.numerics.normal import log_between, log_tails
from jaxbeh.sdt.priors import named
from tests.sdt.oracle import COUNTS

log_prob = jax.jit(jb.sdt.log_prob)


@given(
    st.floats(-60, 60), st.floats(-30, 30), st.floats(0.2, 5), st.integers(0, 9), st.integers(0, 7)
)
def test_counts_match_high_precision_far_into_the_tails(d, c, sigma_s, hits, false_alarms):
    def exact(d, c, sigma_s):
        pairs = (hits, 9, (d / 2 - c) / sigma_s), (false_alarms, 7, -d / 2 - c)
        return sum(
            mpmath.log(mpmath.binomial(n, y) * mpmath.ncdf(z) ** y * mpmath.ncdf(-z) ** (n - y))
            for y, n, z in pairs
        )

    with jax.enable_x64(True), mpmath.workdps(40):
        point = [mpmath.mpf(x) for x in (d, c, sigma_s)]
        found, slopes = jax.value_and_grad(log_prob, (4, 5, 6))(
            hits, 9, false_alarms, 7, d, c, sigma_s
        )
        wanted = [
            exact(*point),
            *(mpmath.diff(exact, point, order) for order in np.eye(3, dtype=int).tolist()),
        ]
        np.testing.assert_allclose(
            [found, *slopes], np.array(wanted, float), rtol=1e-11, atol=1e-11
        )


@pytest.mark.parametrize("z", [-40.0, -3.2, -1e-9, 0.0, 0.7, 3.05, 9.0])
def test_tails_and_their_curvature(z, double):
    with mpmath.workdps(50):
        for side, sign in enumerate([1, -1]):
            function = lambda x, side=side: log_tails(x)[side]  # noqa: E731
            found = [function(jnp.array(z)), jax.hessian(function)(z)]
            exact = [
                mpmath.diff(
                    lambda x, s=sign: (
                        mpmath.log1p(-mpmath.ncdf(-s * x))
                        if s * x > 0
                        else mpmath.log(mpmath.ncdf(s * x))
                    ),
                    z,
                    n,
                )
                for n in (0, 2)
            ]
            np.testing.assert_allclose(found, np.array(exact, float), rtol=1e-11)


@given(st.floats(-40, 40), st.floats(1e-4, 50))
def test_an_interval_s_probability_does_not_cancel(lower, width):
    with jax.enable_x64(True), mpmath.workdps(400):
        exact = float(mpmath.log(mpmath.ncdf(lower + width) - mpmath.ncdf(lower)))
        assert log_between(jnp.array(lower), jnp.array(lower + width)) == pytest.approx(
            exact, abs=1e-9
        )


@pytest.mark.parametrize(
    "ends", [(-45.0, -44.9), (-0.4, 1.3), (0.0, 0.2), (-2.0, 0.0), (9.0, 12.0)]
)
def test_an_interval_s_slopes_and_curvatures(ends):
    def exact(lower, upper):
        return mpmath.log(mpmath.ncdf(upper) - mpmath.ncdf(lower))

    def found(x):
        return log_between(*x)

    with jax.enable_x64(True), mpmath.workdps(60):
        at = jnp.array(ends)
        derivatives = [*jax.grad(found)(at), *jax.hessian(found)(at).ravel()]
        orders = (1, 0), (0, 1), (2, 0), (1, 1), (1, 1), (0, 2)
        expected = [float(mpmath.diff(exact, ends, order)) for order in orders]
    np.testing.assert_allclose(derivatives, expected, rtol=1e-8)


@pytest.mark.parametrize("precise", [False, True])
def test_probabilities_sum_to_one_in_the_caller_s_precision(precise):
    with jax.enable_x64(precise):
        counts = log_prob(jnp.arange(6)[:, None], 5, jnp.arange(4), 3, 1.2, -0.3, 1.4)
        ratings = jb.sdt.rating_log_prob(
            jnp.arange(4)[:, None], jnp.array([0, 1]), 1.2, [-0.5, 0.1, 2.0], 1.4
        )
        assert counts.dtype == ratings.dtype == ("float64" if precise else "float32")
        np.testing.assert_allclose([jnp.exp(counts).sum(), *jnp.exp(ratings).sum(0)], 1, rtol=1e-5)
        assert np.exp(ratings[3, 1]) == pytest.approx(stats.norm.sf(2, 0.6, 1.4), rel=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda d: log_prob(6, 5, 1, 5, d, 0, 1),
        lambda d: log_prob(1, 5, -1, 5, d, 0, 1),
        lambda d: log_prob(1.5, 5, 1, 5, d, 0, 1),
        lambda d: log_prob(1, 5, 1, 5, d, 0, 0),
        lambda d: jb.sdt.rating_log_prob(3, 1, d, [0, 1]),
        lambda d: jb.sdt.rating_log_prob(1, 1, d, [1, 0]),
        lambda d: jb.sdt.rating_log_prob(1, 0, d, [0, 1], -1),
    ],
)
def test_outside_the_support_is_minus_infinity_with_no_gradient(function):
    assert jax.value_and_grad(function)(1.0) == (-np.inf, 0)


@pytest.mark.slow
@pytest.mark.parametrize("priors", [None, "lages"])
def test_the_program_is_the_centred_model_under_a_change_of_variables(priors, counts, double):
    data = counts[COUNTS].to_numpy()[:3].T
    top = {"mu_d": 1.0, "mu_c": 0.2, "sigma_s": 1.3, "sigma_d": 0.5, "sigma_c": 0.3}
    noise = jnp.array([[0.3, -1.0, 2.0], [0.1, 0.5, -0.7]])

    def run(noise):
        total, sites = log_density(jb.sdt.huvsd, data, {"priors": priors}, top | {"noise": noise})
        return total, jnp.stack([sites["d"]["value"], sites["c"]["value"]])

    total, (d, c) = run(noise)
    jacobian = jax.jacobian(lambda x: run(x)[1])(noise).reshape(6, 6)
    sds = np.array([0.5, 0.3])
    if priors:
        prior = stats.norm.logpdf([1, 0.2], 0, 1000**0.5).sum()
        prior += (stats.gamma.logpdf(sds**-2, 0.5, scale=2) + np.log(2 / sds**3)).sum()
        prior += stats.norm.logpdf(1.69, 1, 2**0.5) - stats.norm.logsf(0, 1, 2**0.5) + np.log(2.6)
    else:
        prior = stats.norm.logpdf([1, 0.2], 0, [3, 2]).sum() + stats.lognorm.logpdf(1.3, 0.35)
        prior += (stats.t.logpdf(sds, 3, 0, [1, 0.5]) + np.log(2)).sum()
    people = stats.norm.logpdf(d, 1, 0.5) + stats.norm.logpdf(c, 0.2, 0.3)
    people += stats.binom.logpmf(data[0], data[1], stats.norm.cdf((d / 2 - c) / 1.3))
    people += stats.binom.logpmf(data[2], data[3], stats.norm.cdf(-d / 2 - c))
    assert total == pytest.approx(prior + people.sum() + np.linalg.slogdet(jacobian)[1], abs=1e-9)


@pytest.mark.slow
def test_the_program_nests_under_numpyro_s_own_sampler(counts, sampled):
    def outer():
        d, _ = jb.sdt.huvsd(*counts[COUNTS].to_numpy().T)
        numpyro.deterministic("best", d.max())

    mcmc = MCMC(NUTS(outer), num_warmup=300, num_samples=1500, progress_bar=False)
    mcmc.run(jax.random.key(0))
    draws, ours = mcmc.get_samples(), sampled.summary().set_index("parameter")
    for name in named(None):
        assert abs(draws[name].mean() - ours["estimate"][name]) < 0.2 * ours["se"][name]
    np.testing.assert_allclose(draws["d"].mean(0), sampled.subjects()["d"], atol=0.06)


@pytest.mark.slow
def test_the_program_draws_from_its_prior():
    predictive = Predictive(jb.sdt.huvsd, num_samples=4000)
    options = {
        "variance": "equal",
        "priors": {"mu_d": dist.Normal(4, 0.01), "mu_c": dist.Normal(0, 0.01)},
    }
    drawn = predictive(jax.random.key(0), None, np.full(3, 20), None, 10, **options)
    assert (drawn["sigma_s"] == 1).all()
    assert stats.kstest(drawn["sigma_d"], lambda x: 2 * stats.t.cdf(x, 3) - 1).pvalue > 0.01
    expected = 20 * stats.norm.cdf(drawn["d"] / 2 - drawn["c"])
    assert drawn["hits"].mean() == pytest.approx(expected.mean(), abs=0.05)
