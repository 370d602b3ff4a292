import itertools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxbeh import race
from jaxbeh.race.lba import lba_log_interval


def exact_lba(t, v, A, k, sv):
    """Brown and Heathcote's density and distribution function, over the truncated mass."""
    a, b, mass = (k / t - v) / sv, ((k + A) / t - v) / sv, mp.ncdf(v / sv)
    if A == 0:
        return k / t**2 * mp.npdf(a) / sv / mass, (mp.ncdf(a) - mp.ncdf(-v / sv)) / mass
    between = mp.ncdf(-a) - mp.ncdf(-b) if a > 0 else mp.ncdf(b) - mp.ncdf(a)
    density = (v * between + sv * (mp.npdf(a) - mp.npdf(b))) / A
    below = (b * mp.ncdf(b) + mp.npdf(b) - a * mp.ncdf(a) - mp.npdf(a)) / (b - a)
    return density / mass, (below - mp.ncdf(-v / sv)) / mass


def exact_wiener(t, choice, v, a, z, sv):
    v, w = (-v, 1 - z) if choice else (v, z)
    time = t / a**2
    if time < 1:
        images = ((w + 2 * k) * mp.exp(-((w + 2 * k) ** 2) / (2 * time)) for k in range(-20, 21))
        plain = mp.fsum(images) / mp.sqrt(2 * mp.pi * time**3)
    else:
        waves = (k * mp.exp(-((k * mp.pi) ** 2) * time / 2) * mp.sinpi(k * w) for k in range(1, 20))
        plain = mp.pi * mp.fsum(waves)
    spread = 1 + sv**2 * t
    tilt = ((sv * a * w) ** 2 - 2 * a * v * w - v**2 * t) / (2 * spread)
    return mp.log(plain / a**2 / mp.sqrt(spread)) + tilt


def lba_of_two(t, won, v, A, k, sv):
    return race.lba_log_prob(
        t, 1 - won, jnp.stack([v, 0 * v + 1]), A, k, 0.0, jnp.stack([sv, 0 * sv + 1])
    )


def exact_lba_of_two(t, won, v, A, k, sv):
    own, other = exact_lba(t, v, A, k, sv), exact_lba(t, mp.mpf(1), A, k, mp.mpf(1))
    return mp.log(own[0] * other[1] if won else own[1] * other[0])


def wiener(t, choice, v, a, z, sv):
    return race.wiener_log_prob(t, choice, v, a, z, 0.0, sv)


TIMES = [1e-3, 0.03, 0.249, 0.251, 0.9, 7.0, 300.0, 1e5]
CASES = {
    "lba": (
        lba_of_two,
        exact_lba_of_two,
        [TIMES, [0, 1], [-4, 0, 2.5, 9], [0, 1e-7, 0.03, 2], [0.01, 1], [0.3, 1]],
    ),
    "wiener": (
        wiener,
        exact_wiener,
        [TIMES, [0, 1], [-7, 0, 2], [0.3, 1, 4], [1e-8, 0.3, 0.5, 1 - 1e-8], [0, 1.5]],
    ),
}
WITH_SLOPES = {
    name: jax.jit(jax.vmap(jax.value_and_grad(lambda x, f=f: f(*x))))
    for name, (f, *_) in CASES.items()
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_values_and_slopes_match_high_precision_far_into_the_tails(double, name):
    _, exact, axes = CASES[name]
    points = np.array(list(itertools.product(*axes)), dtype=float)
    values, slopes = map(np.asarray, WITH_SLOPES[name](points))
    assert np.isfinite(slopes).all()
    with mp.workdps(260):
        expected = np.array([float(exact(*map(mp.mpf, x))) for x in points])
        assert (np.abs(values - expected) / np.maximum(1, np.abs(expected))).max() < 1e-11
        for point, own in zip(points[::61], slopes[::61], strict=True):
            for i in 0, 2, 3, 4, 5:
                x, step = [mp.mpf(y) for y in point], mp.mpf(10) ** -40
                slope = (exact(*x[:i], x[i] + step, *x[i + 1 :]) - exact(*x)) / step
                assert own[i] == pytest.approx(float(slope), rel=1e-7, abs=1e-7)


def test_the_slope_of_an_lba_s_integral_holds_down_to_a_k_of_zero(double):
    """The two choices' probabilities sum to one minus the survival, whose slope is exact."""
    k = np.array([0, 1e-12, 1e-9, 1e-8, 3e-8, 1e-7, 1e-6, 1e-4, 0.3])[:, None] * [1, 2]
    v, A, sv = (np.broadcast_to(x, k.shape) for x in ([2.0, -1], [0.8, 0.5], [1, 0.7]))
    ndt = np.full(len(k), 0.2)
    choice = np.array([[0], [1]])
    lower = np.zeros((2, len(k)))

    def answered(k):
        return jnp.exp(lba_log_interval(lower, lower + 0.7, choice, v, A, k, ndt, sv)).sum()

    slopes = np.asarray(jax.jit(jax.grad(answered))(k))
    with mp.workdps(60):
        for row, slope in zip(k, slopes[:, 0], strict=True):
            _, other = exact_lba(*map(mp.mpf, (0.5, -1, 0.5, row[1], 0.7)))
            own = mp.diff(lambda x: exact_lba(0.5, 2, mp.mpf(0.8), x, 1)[1], mp.mpf(row[0]))
            assert slope == pytest.approx(float(-own * other), abs=1e-5)


def magnitude(low, high):
    return st.floats(low, high).map(lambda power: 10.0**power)


@pytest.mark.parametrize("name", CASES)
@given(
    st.tuples(
        magnitude(-4, 4),
        st.integers(0, 1),
        st.floats(-10, 10),
        magnitude(-2, 1),
        st.floats(0.01, 0.99),
        magnitude(-1, 0.5),
    )
)
def test_single_precision_is_close_with_finite_slopes(name, point):
    point = np.array([point], np.float32)
    single, slopes = WITH_SLOPES[name](point)
    with jax.enable_x64(True):
        double = float(WITH_SLOPES[name](point.astype(float))[0][0])
    assert single.dtype == "float32" and np.isfinite(slopes).all()
    assert float(single[0]) == pytest.approx(double, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("name", CASES)
def test_outside_the_support_is_minus_infinity_with_a_finite_gradient(name):
    usual = [0.5, 1, 1, 1, 0.5, 1]
    for i, value in (0, 0), (0, -1), (0, np.inf), (1, 2), (3, -1), (4, -0.1), (5, -1):
        height, slopes = WITH_SLOPES[name](np.array([[*usual[:i], value, *usual[i + 1 :]]], "f4"))
        assert height[0] == -np.inf and np.isfinite(slopes).all()


@pytest.mark.parametrize(
    ("sample", "log_prob", "parameters", "choices"),
    [
        (race.lba_sample, race.lba_log_prob, (np.array([2.0, -1, 0.5]), 0.8, 0.4, 0.2, 0.7), 3),
        (race.lba_sample, race.lba_log_prob, (np.array([-50.0, -3]), 0.02, 0.01, 0.2, 1.0), 2),
        (race.wiener_sample, race.wiener_log_prob, (1.0, 1.6, 0.35, 0.2, 1.2), 2),
    ],
    ids=["lba", "lba far below 0", "wiener"],
)
def test_draws_follow_a_density_that_sums_to_one(double, sample, log_prob, parameters, choices):
    choice, rt = map(
        np.asarray, jax.jit(lambda key: sample(key, *parameters, (8000,)))(jax.random.key(0))
    )
    t = np.geomspace(1e-4, 1e4, 8001)
    heights = np.exp(jax.jit(log_prob)(0.2 + t, np.arange(choices)[:, None], *parameters)) * t
    below = (np.cumsum(heights, 1) - heights / 2) * np.log(t[1] / t[0])
    assert below[:, -1].sum() == pytest.approx(1, abs=1e-6)
    # One uniform number, if both the choice and its time are right.
    starts = np.cumsum(below[:, -1]) - below[:, -1]
    u = starts[choice] + np.choose(choice, [np.interp(rt - 0.2, t, own) for own in below])
    assert stats.kstest(u, "uniform").pvalue > 0.01


def exact_wiener_survival(t, v, a, z, sv):
    """The sine series of the evidence's density, with the drift integrated out."""
    time, pull, variance = mp.mpf(t) / a**2, mp.mpf(v) * a, mp.mpf(sv * a) ** 2
    waves = range(1, int(6 / mp.sqrt(time)) + 2)
    sizes = [2 * mp.sinpi(k * mp.mpf(z)) * mp.exp(-((k * mp.pi) ** 2) * time / 2) for k in waves]

    def density(x):
        tilt = variance * (x - z) ** 2 + 2 * pull * (x - z) - pull**2 * time
        series = mp.fsum(size * mp.sinpi(k * x) for k, size in zip(waves, sizes, strict=True))
        return series * mp.exp(tilt / (2 + 2 * variance * time)) / mp.sqrt(1 + variance * time)

    scale = density(z)  # The quadrature's tolerance is absolute.
    return float(mp.log(scale * mp.quad(lambda x: density(x) / scale, [0, z, 1], maxdegree=4)))


@pytest.mark.slow
def test_the_slopes_of_the_diffusions_survival_match_differences(double):
    cases = itertools.product([0.02, 0.17, 0.19, 6], [-7, 0.5], [1.5], [0.05, 0.6], [0], [0.1, 2])
    points = np.transpose(list(cases))
    survival = jax.jit(lambda x: race.wiener_log_survival(*x))
    slopes = jax.jit(jax.grad(lambda x: survival(x).sum()))(points)
    for step, slope in zip(1e-6 * np.eye(6)[:, :, None], slopes, strict=True):
        difference = (survival(points + step) - survival(points - step)) / 2e-6
        np.testing.assert_allclose(slope, difference, rtol=1e-6, atol=1e-6)


@pytest.mark.slow
def test_the_diffusions_survival_matches_high_precision(double):
    times = [0.02, 0.17, 0.19, 6.0]  # The series changes at 0.18.
    points = list(itertools.product(times, [-7.0, 0.5], [1.5], [0.05, 0.6], [0.0, 2.0]))
    with mp.workdps(25):
        exact = [exact_wiener_survival(*point) for point in points]
    t, v, a, z, sv = np.transpose(points)
    np.testing.assert_allclose(race.wiener_log_survival(t, v, a, z, 0.0, sv), exact, atol=1e-9)
