from functools import partial

import jax
import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxbeh.race import wald_log_prob, wald_log_survival

FUNCTIONS = {"pdf": wald_log_prob, "sf": wald_log_survival}
WITH_SLOPES = {
    name: jax.jit(jax.vmap(jax.value_and_grad(function, (0, 1, 2, 3))))
    for name, function in FUNCTIONS.items()
}


def error(got, true):
    return np.abs(np.asarray(got) - true) / np.maximum(1, np.abs(true))


def exact(name, t, v, A, k):
    """The textbook formulas, at a precision that outlasts their cancellation."""
    r = mp.sqrt(t)
    x1, x2 = (k - v * t) / r, (k + A - v * t) / r
    d_cdf = mp.ncdf(-x1) - mp.ncdf(-x2) if x1 > 0 else mp.ncdf(x2) - mp.ncdf(x1)
    d_pdf = mp.npdf(x2) - mp.npdf(x1)
    if name == "pdf":
        return mp.log((v * d_cdf - d_pdf / r) / A)
    near, far = (mp.exp(2 * v * d) * mp.ncdf(-(v * t + d) / r) for d in (k, k + A))
    return mp.log((r * (x2 * d_cdf + d_pdf) + A * mp.ncdf(x1) - (far - near + d_cdf) / (2 * v)) / A)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(
    ("dtype", "ordinary", "values", "slopes"),
    [("float64", 1e-13, 1e-10, 1e-8), ("float32", 1e-4, 1e-4, 1e-3)],
)
def test_reference_table(double, reference, name, dtype, ordinary, values, slopes):
    table = pd.read_csv(reference / "racing_accumulator.csv")
    arguments = [table[column].to_numpy(dtype) for column in "tvAk"]
    with_gradient, gradient = WITH_SLOPES[name](*arguments)
    for value in (FUNCTIONS[name](*arguments), with_gradient):
        assert value.dtype == dtype
        errors = error(value, table[f"log_{name}"].to_numpy())
        assert errors.max() < values
        assert errors[table["region"] == "ordinary"].max() < ordinary
    for column, x, slope in zip("tvAk", arguments, gradient, strict=True):
        assert error(slope * x, table[f"dlog_{name}_d{column}"].to_numpy() * x).max() < slopes


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_across_every_switch_of_form(double, name):
    low, high = np.log([[1e-4, 1e-5, 1e-6, 1e-2], [1e3, 50, 10, 10]])
    points = np.exp(np.random.default_rng(0).uniform(low, high, (600, 4)))
    with mp.workdps(80):
        true = np.array([exact(name, *map(mp.mpf, point)) for point in points], float)
    assert error(FUNCTIONS[name](*points.T), true).max() < 1e-10


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_first_and_second_derivatives_hold_down_to_zero(double, name):
    points = [
        (0.4, 2.0, 0.6, 0.8),
        (0.25, 2.0, 0.5, 0.5),  # x is exactly 0 at one end.
        (0.02, 1.0, 0.4, 1.5),
        (9.0, 4.0, 1.0, 0.5),
        (0.4, 2.0, 0.0, 0.8),
        (0.4, 0.0, 0.6, 0.8),
        (0.4, 0.0, 0.0, 0.8),
        (0.4, 0.01, 0.6, 0.8),
        (0.4, 2.0, 0.6, 0.0),
    ]
    function = FUNCTIONS[name]
    derivatives = jax.jit(lambda x: [d(lambda x: function(*x))(x) for d in (jax.grad, jax.hessian)])
    with mp.workdps(120):
        for point in points:
            at = [mp.mpf(x) + mp.mpf("1e-20") for x in point]

            def slope(orders, at=at):
                return float(mp.diff(partial(exact, name), at, orders, h=mp.mpf("1e-25")))

            unit = np.eye(4, dtype=int)
            gradient, hessian = derivatives(np.array(point))
            assert error(gradient, [slope(i.tolist()) for i in unit]).max() < 1e-9
            true = [[slope((i + j).tolist()) for j in unit] for i in unit]
            assert error(hessian, true).max() < 1e-7


def magnitudes(low, high):
    return st.floats(low, high).map(lambda power: 10.0**power)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@given(
    t=magnitudes(-7, 7),
    v=st.just(0.0) | magnitudes(-12, 3),
    A=st.just(0.0) | magnitudes(-12, 3),
    k=magnitudes(-9, 3),
)
def test_everything_is_finite_on_the_support(dtype, t, v, A, k):
    with jax.enable_x64(True):
        for function in WITH_SLOPES.values():
            value, slopes = function(*np.array([[t], [v], [A], [k]], dtype))
            assert np.isfinite([value, *slopes]).all()


@pytest.mark.parametrize(
    ("point", "density", "survival"),
    [
        ((0, 1, 1, 1), -np.inf, 0),
        ((-1, 1, 1, 1), -np.inf, 0),
        ((np.inf, 1, 1, 1), -np.inf, -np.inf),
        ((1, -1, 1, 1), -np.inf, -np.inf),
        ((1, 1, -1, 2), -np.inf, -np.inf),
        ((1, 1, 2, -1), -np.inf, -np.inf),
        ((1, 1, 0, 0), -np.inf, -np.inf),
    ],
)
def test_outside_the_support(double, point, density, survival):
    for function, expected in zip(WITH_SLOPES.values(), (density, survival), strict=True):
        value, slopes = function(*np.array(point, float)[:, None])
        assert value == expected
        assert not np.any(slopes)


def test_nan_is_not_hidden():
    for function in FUNCTIONS.values():
        assert np.isnan(function(*np.where(np.eye(4), np.nan, 1.0))).all()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_nothing_jumps_where_an_end_of_the_range_is_within_rounding_of_the_mean(double, name):
    t, v = np.random.default_rng(0).uniform([0.3, 2], [1, 4], (2000, 2)).round(2).T
    A = np.full(2000, 0.5)
    points = np.column_stack([t, v, A, v * t - A * (np.arange(2000) % 2)])

    def function(x):
        return FUNCTIONS[name](*x)

    everything = jax.jit(
        jax.vmap(lambda x: (function(x), jax.grad(function)(x), jax.hessian(function)(x)))
    )
    for at, beside in zip(
        everything(points), everything(points + np.eye(4)[3] * 1e-10), strict=True
    ):
        assert error(at, np.asarray(beside)).max() < 1e-7
