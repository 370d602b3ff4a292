import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import jaxbeh as jb
from benchmarks import learning_study
from jaxbeh.learning import Parameters

DATA = learning_study.scenario("a real rise", 1, 40, seed=4)
CORRECT, RT = DATA["correct"].to_numpy(float), DATA["rt"].to_numpy()
smooth, filtered = jax.jit(jb.learning.smooth), jax.jit(jb.learning.filter)


@given(
    st.floats(0.1, 1),
    st.floats(0.01, 3),
    st.floats(-2, 2),
    st.floats(-1, 1),
    st.sets(st.integers(0, 39), max_size=9),
)
def test_times_alone_equal_dense_gaussian_conditioning(rho, q, x0, beta, gaps):
    t, seen = np.arange(40), ~np.isin(np.arange(40), list(gaps))
    loads = np.tril(rho ** np.abs(t[:, None] - t))
    mean, prior = x0 * rho ** (t + 1), q * loads @ loads.T
    marginal = beta**2 * prior[seen][:, seen] + 0.1 * np.eye(seen.sum())
    gain = np.linalg.solve(marginal, beta * prior[seen]).T
    gap, posterior = (np.log(RT) - 0.2 - beta * mean)[seen], prior - beta * gain @ prior[seen]
    with jax.enable_x64(True):
        arguments = None, np.where(seen, RT, np.nan), 0.5, Parameters(rho, q, x0, 0.2, beta, 0.1)
        found, total = smooth(*arguments), float(filtered(*arguments).log_prob.sum())
    np.testing.assert_allclose(found.mean, mean + gain @ gap, atol=1e-10, rtol=0)
    np.testing.assert_allclose(found.variance, np.diag(posterior), atol=1e-10, rtol=0)
    np.testing.assert_allclose(found.lag_one[1:], np.diag(posterior, 1), atol=1e-10, rtol=0)
    assert total == pytest.approx(
        stats.multivariate_normal.logpdf(gap, cov=marginal) - np.log(RT[seen]).sum(), abs=1e-9
    )


@given(st.floats(-30, 30), st.floats(1e-3, 200), st.integers(1, 50), st.floats(0, 1))
@example(-5.0, 20.0, 1, 1.0)
def test_an_answer_moves_the_state_to_its_mode_even_where_newton_cycles(h, V, total, share):
    right = float(round(share * total))
    with jax.enable_x64(True):
        found = filtered(np.array([right]), None, 0.5, Parameters(1.0, V, h), total)
    root = optimize.brentq(lambda f: f - h - V * (right - total * special.expit(f)), -2e4, 2e4)
    assert float(found.mean[0]) == pytest.approx(root, abs=1e-8)


@pytest.mark.slow
def test_the_likelihood_is_differentiable_normalised_and_keeps_precision(double):
    def total(x):
        return jb.learning.log_likelihood(CORRECT, RT, 0.4, Parameters(*x))

    at = jnp.array([0.95, 0.2, -0.3, 0.1, -0.2, 0.08])
    total, slope = jax.jit(total), jax.jit(jax.grad(total))
    steps = 1e-6 * np.eye(6)
    np.testing.assert_allclose(
        slope(at), [(total(at + s) - total(at - s)) / 2e-6 for s in steps], rtol=1e-5
    )
    np.testing.assert_allclose(
        jax.hessian(total)(at),
        [(slope(at + s) - slope(at - s)) / 2e-6 for s in steps],
        rtol=1e-4,
        atol=1e-4,
    )
    every = np.indices([4] * 3, float).reshape(3, -1).T
    each = jax.vmap(lambda x: jb.learning.log_likelihood(x, None, 0.3, Parameters(q=0.05), 3))(
        every
    )
    assert np.exp(each).sum() == pytest.approx(1, abs=0.002)
    assert (
        jb.learning.log_likelihood(CORRECT.astype("f4"), None, 0.4, Parameters()).dtype == "float32"
    )


@pytest.mark.parametrize(("right", "rt", "r"), [(2.0, 1.0, 1.0), (1.0, 0.0, 1.0), (1.0, 1.0, 0.0)])
def test_the_impossible_is_minus_infinity_with_no_gradient(right, rt, r):
    function = jax.value_and_grad(
        lambda q: jb.learning.log_likelihood([right], [rt], 0.5, Parameters(q=q, r=r))
    )
    assert function(0.1) == (-np.inf, 0)


def plain_em(p, iterations):
    """The updates as the paper has them, on the smoother that is tested above."""
    y = np.log(RT)
    for _ in range(iterations):
        e, E, lag, _ = map(np.asarray, smooth(CORRECT, RT, 0.5, p))
        M, before = E + e**2, np.append(p.x0, e[:-1])
        L, M_before = lag + before * e, np.append(p.x0**2, M[:-1])
        rho = min(L.sum() / M_before.sum(), 1.0)
        beta = (40 * e @ y - e.sum() * y.sum()) / (40 * M.sum() - e.sum() ** 2)
        alpha = np.mean(y - beta * e)
        r = np.mean((y - alpha - beta * e) ** 2 + beta**2 * E)
        p = Parameters(
            *map(
                float,
                (rho, np.mean(M - 2 * rho * L + rho**2 * M_before), rho * e[0], alpha, beta, r),
            )
        )
    return p


@pytest.mark.slow
def test_em_ends_where_thousands_of_plain_updates_do(double):
    found = jb.learning.em(CORRECT, RT, 0.5)
    assert found.converged and found.steps < 60
    np.testing.assert_allclose(
        found.parameters, plain_em(Parameters(0.99, 0.1, 0.0, 0.0, -0.1, 0.1), 4000), atol=1e-4
    )
    held = jb.learning.em(CORRECT, RT, 0.5, Parameters(q=0.3, beta=-0.1), fixed=["x0", "q"])
    assert (held.parameters.x0, held.parameters.q, held.converged) == (0, 0.3, True)
