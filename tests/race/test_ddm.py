"""The full diffusion, against converged rules and against quadrature of the Wiener density."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbeh as jb

NAMES = ["v", "a", "z", "ndt", "sv", "sz", "st"]
USUAL = (1.2, 1.4, 0.4, 0.25, 1.0, 0.5, 0.2)


@pytest.fixture(scope="module")
def table(reference):
    return pd.read_csv(reference / "full_diffusion.csv")


def rule(low, high, count):
    nodes, weights = np.polynomial.legendre.leggauss(count)
    half = (high - low) / 2
    return low + half * (nodes[:, None] + 1), half * weights[:, None]


def by_quadrature(rt, choice, v, a, z, ndt, sv, sz, st):
    places, shares = rule(-0.5, 0.5, 40)
    log_times, weights = rule(jnp.log(jnp.maximum(rt - ndt - st, 1e-6)), jnp.log(rt - ndt), 100)
    times = jnp.exp(log_times)[:, None]
    each = jb.race.wiener_log_prob(times, choice, v, a, z + sz * places, 0.0, sv)
    return jax.nn.logsumexp(each + jnp.log(times * weights[:, None] * shares / st), (0, 1))


def with_slopes(log_prob, table):
    def total(parameters):
        each = log_prob(table["rt"].to_numpy(), table["choice"].to_numpy(), *parameters)
        return each.sum(), each

    slopes, values = jax.jit(jax.grad(total, has_aux=True))(table[NAMES].to_numpy().T)
    return values, slopes


def test_the_density_and_its_slopes_are_those_of_quadrature(double, table):
    values, slopes = with_slopes(jb.race.ddm_log_prob, table)
    np.testing.assert_allclose(values, table["log_pdf"], rtol=0, atol=1e-6)
    np.testing.assert_allclose(slopes, with_slopes(by_quadrature, table)[1], rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_single_precision_is_close(table):
    values, slopes = with_slopes(jb.race.ddm_log_prob, table)
    assert values.dtype == "float32" and np.isfinite(slopes).all()
    np.testing.assert_allclose(values, table["log_pdf"], rtol=0, atol=1e-4)


@pytest.mark.slow
def test_it_becomes_the_wiener_density_as_the_ranges_vanish(double, table):
    def plain(rt, choice, v, a, z, ndt, sv, sz, st):
        return jb.race.wiener_log_prob(rt, choice, v, a, z, ndt, sv)

    sizes = np.repeat([0, 1e-300, 1e-14, 1e-11], len(table) // 4)
    narrow = table.assign(sz=sizes**0.5, st=sizes)
    values, slopes = with_slopes(jb.race.ddm_log_prob, narrow)
    expected, expected_slopes = with_slopes(plain, narrow)
    np.testing.assert_allclose(values, expected, rtol=0, atol=1e-7)
    np.testing.assert_allclose(slopes[:5], expected_slopes[:5], rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(slopes[6], expected_slopes[3] / 2, rtol=1e-5, atol=1e-5)


@pytest.mark.slow
def test_second_derivatives_are_the_differences_of_slopes(double, table):
    rows = pd.concat([table[:40], table[:20].assign(sv=0.0, sz=0.0, st=0.0)])
    point = rows[NAMES].to_numpy().T
    outcomes = rows["rt"].to_numpy(), rows["choice"].to_numpy()
    slopes = jax.grad(lambda x: jb.race.ddm_log_prob(*outcomes, *x).sum())
    along = jax.jit(lambda x, direction: jax.jvp(slopes, (x,), (direction,)))
    for direction in np.eye(7)[:, :, None].repeat(len(rows), axis=2):
        _, curvature = along(point, direction)
        above, below = (along(point + x * direction, direction)[0] for x in (1e-6, -1e-6))
        assert np.isfinite(curvature).all()
        expected = (above - below) / 2e-6
        np.testing.assert_allclose(curvature[:, :40], expected[:, :40], rtol=1e-3, atol=1e-3)


@pytest.mark.slow
def test_outside_its_support_it_is_impossible_with_a_finite_gradient(double):
    usual = dict(zip(NAMES, USUAL, strict=True), rt=0.6, choice=1)
    changes = [{"rt": 0.25}, {"rt": 0.1}, {"rt": np.inf}, {"choice": 2}, {"a": 0}, {"z": 1}]
    changes += [{"sz": 0.81}, {"sz": -0.1}, {"st": -0.1}, {"sv": -1}]
    possible = [{"sz": 0.8}, {"sz": 0.8, "choice": 0, "rt": 0.3}, {"rt": 0.25 + 1e-9}, {"rt": 1e3}]
    values, slopes = with_slopes(
        jb.race.ddm_log_prob, pd.DataFrame([usual | x for x in (*changes, *possible)])
    )
    assert (values[: len(changes)] == -np.inf).all() and np.isfinite(values[len(changes) :]).all()
    assert np.isfinite(slopes).all()


@pytest.mark.slow
def test_the_survival_and_the_draws_follow_the_density(double):
    edges = np.array([0.25, 0.3, 0.35, 0.4, 0.45, 0.55, 0.7, 1, 1.5, 2.5, 30])
    times, weights = rule(edges[:-1], edges[1:], 80)
    choices = np.array([0, 1])[:, None, None]
    masses = (np.exp(jax.jit(jb.race.ddm_log_prob)(times, choices, *USUAL)) * weights).sum(1)
    survival = np.exp(jax.jit(jb.race.ddm_log_survival)(edges, *USUAL))
    assert survival[0] == 1
    np.testing.assert_allclose(-np.diff(survival), masses.sum(0), rtol=1e-6)

    choice, rt = jb.race.ddm_sample(jax.random.key(0), *USUAL, (200_000,))
    counts = np.array([np.histogram(rt[choice == x], edges)[0] for x in (0, 1)])
    assert stats.chisquare(counts.ravel(), len(rt) * masses.ravel() / masses.sum()).pvalue > 0.001


@pytest.mark.slow
def test_decision_times_far_narrower_than_st_give_its_uniform_density(double):
    v, a = np.array([[3, 30, 0], [0.07, 2, 0.02]])
    rt = np.array([[0.5], [0.7]])
    choices = np.array([0, 1])[:, None, None]
    densities = np.exp(jax.jit(jb.race.ddm_log_prob)(rt, choices, v, a, 0.5, 0.25, 0, 0.2, 0.5))
    np.testing.assert_allclose(densities.sum(0), 1 / 0.5, rtol=1e-4)
