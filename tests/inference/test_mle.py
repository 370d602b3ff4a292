"""The engine on a normal model, whose maximum and profiles have closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

from jaxbeh.core.compiled.objective import Objective
from jaxbeh.core.compiled.packing import pack
from jaxbeh.data.groups import split
from jaxbeh.inference.mle import maxima as mle
from jaxbeh.inference.mle.quantity import on_link_scale
from jaxbeh.inference.mle.searcher import Searcher

traces = []


def log_prob(theta, x):
    traces.append(None)
    return -theta[1] - ((x - jnp.exp(theta[0])) / jnp.exp(theta[1])) ** 2 / 2


def fit(samples, in_step=False):
    groups = split(
        pd.DataFrame({"g": np.repeat(range(len(samples)), list(map(len, samples)))}), ["g"]
    )
    packing = pack(groups)
    chunks = jnp.asarray(np.concatenate(samples)[packing.trials])
    starts = np.zeros((len(samples), 2, 2)) + np.array([[0], [1]])
    searcher = Searcher(
        Objective(log_prob, chunks, jnp.asarray(packing.real), ()), packing.spans, starts[:, 0]
    )
    searcher._on_cpu = not in_step
    wanted = np.ones((len(samples), 2), bool)
    return mle.estimate(searcher, starts, on_link_scale(np.eye(2)), wanted, lambda g, _: g < 0)


@pytest.mark.parametrize("in_step", [False, True])
def test_estimates_errors_and_limits_of_ragged_groups(double, in_step):
    generator = np.random.default_rng(0)
    samples = [generator.normal(5, 2, n) for n in (12, 300, 5000)]
    found = fit(samples, in_step)
    assert found.converged.all()
    for i, x in enumerate(samples):
        n, mean, sd = len(x), x.mean(), x.std()
        estimate, se, lower, upper, *_ = (values[i] for values in found.intervals)
        np.testing.assert_allclose(np.exp(estimate), [mean, sd], rtol=1e-5)
        np.testing.assert_allclose(se, [sd / mean / n**0.5, (2 * n) ** -0.5], rtol=1e-3)
        half = sd * np.sqrt(np.expm1(3.841459 / n))
        spread = [
            brentq(lambda d, n=n: n * (2 * d + np.expm1(-2 * d)) - 3.841459, 0, end)
            for end in (-2, 2)
        ]
        expected = np.array([np.log([mean - half, mean + half]), np.log(sd) + spread])
        np.testing.assert_allclose(
            (np.column_stack([lower, upper]) - expected) / se[:, None], 0, atol=0.01
        )


def test_a_maximum_at_a_bound_and_a_group_with_none(double):
    x = np.random.default_rng(0).normal(-0.2, 1, 100)
    found = fit([x, np.full(100, np.nan)])
    assert found.converged.tolist() == [True, False]
    assert found.intervals.bound[0].tolist() == [-1, 0]
    assert found.intervals.lower[0, 0] == -np.inf
    limit = brentq(lambda m: 100 * np.log(((x - m) ** 2).mean() / (x**2).mean()) - 3.841459, 0, 2)
    assert np.exp(found.intervals.upper[0, 0]) == pytest.approx(limit, rel=0.01)
    assert np.isnan(found.theta[1]).all()


def two_branches(theta, _):
    """`s` is at its bound of 0 until `m` passes 1. Its link hides the slope that then raises it."""
    m = theta[:1]
    s = jnp.exp(theta[1])
    return -(m**2 / 2 + s**2 * (1 - m) + s**4)


def test_a_limit_is_on_the_outer_of_two_branches(double):
    objective = Objective(two_branches, jnp.zeros((1, 1)), jnp.ones((1, 1), bool), ())
    starts = np.array([[[0.5, 0.0]]])
    searcher = Searcher(objective, np.array([[0, 1]]), starts[:, 0])
    found = mle.estimate(searcher, starts, on_link_scale(np.eye(1, 2)), np.ones((1, 1), bool))
    upper = brentq(lambda m: m**2 - (m - 1) ** 2 / 2 - 3.841459, 1, 5)
    assert found.intervals.lower.item() == pytest.approx(-1.959964, abs=0.002)
    assert found.intervals.upper.item() == pytest.approx(upper, abs=0.002)


@pytest.mark.slow
def test_similar_data_trace_the_likelihood_once(double):
    jax.clear_caches()
    traces.clear()
    for sizes in ([700, 720], [690, 710, 650]):
        fit([np.random.default_rng(n).normal(5, 1, n) for n in sizes])
    assert len(traces) == 1


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=12))
def test_packing_holds_each_trial_once_in_its_own_group(sizes):
    group = np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
    groups = split(pd.DataFrame({"g": group}), ["g"])
    packing = pack(groups)
    assert sorted(packing.trials[packing.real]) == list(range(len(group)))
    for i, (first, last) in enumerate(packing.spans):
        assert (groups.codes[packing.trials[first:last]] == i).all()
        assert packing.real[first:last].sum() == groups.sizes[i]
