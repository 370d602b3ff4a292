import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import logsumexp

from jaxbeh.race import interval, rdm_log_interval, rdm_log_prob, rdm_log_survival

pytestmark = pytest.mark.usefixtures("double")

# Compiling is most of the time here, so nearly every test uses this many races of three.
SIZE = 300
ORDINARY = {
    "lower": 0.4,
    "upper": 0.7,
    "choice": 0,
    "v": [3, 1, 2],
    "A": 0.5,
    "k": 0.8,
    "ndt": 0.2,
}


def batch(**changes):
    shapes = dict.fromkeys("vAk", (SIZE, 3))
    return [np.full(shapes.get(name, SIZE), x, float) for name, x in (ORDINARY | changes).items()]


def awkward(seed):
    """Races over the whole range, with narrow, wide and open intervals in the bulk and tails."""
    rng = np.random.default_rng(seed)

    def spread(low, high, shape=SIZE):
        return np.exp(rng.uniform(np.log(low), np.log(high), shape))

    def parameter(high, zeros):
        shape = (SIZE, 3)
        even = rng.uniform(0.01, high, shape)
        values = np.where(rng.random((SIZE, 1)) < 0.5, spread(0.01, high, shape), even)
        return values * (rng.random(shape) >= zeros)

    v, A, k = parameter(30, 0.15), parameter(5, 0.15), parameter(5, 0)
    ndt = rng.uniform(0, 0.5, SIZE)
    lower = ndt + spread(1e-3, 30)
    upper = np.where(rng.random(SIZE) < 0.3, np.inf, lower + spread(1e-4, 30))
    lower = np.where(rng.random(SIZE) < 0.3, -np.inf, lower)
    return [lower, upper, rng.integers(0, 3, SIZE).astype(float), v, A, k, ndt]


@jax.jit
def log_integrand(log_t, choice, v, A, k):
    return rdm_log_prob(jnp.exp(log_t), choice, v, A, k, 0) + log_t


def fine_rule(lower, upper, choice, v, A, k, ndt):
    """2,000 nodes over the part of the interval that a search on a grid finds mass in."""
    nodes, weights = np.polynomial.legendre.leggauss(10)
    grid = ((np.arange(200)[:, None] + (nodes + 1) / 2) / 200).reshape(-1, 1)
    padded = np.concatenate([[0], grid[:, 0], [1]])
    low, high = np.log(np.maximum(lower - ndt, 1e-30)), np.log(np.minimum(upper - ndt, 1e13))
    for _ in range(3):
        span = high - low
        heights = np.asarray(log_integrand(low + span * grid, choice, v, A, k))
        mass = heights > heights.max(0) - 36
        low, high = low + span * padded[[mass.argmax(0), -1 - mass[::-1].argmax(0)]]
    return logsumexp(heights, 0, np.tile(weights / 400, 200)[:, None]) + np.log(span)


@jax.jit
def derivatives(arguments, direction):
    """Each trial's gradient, and its Hessian times `direction`."""
    return jax.jvp(jax.grad(lambda a: rdm_log_interval(*a).sum()), (arguments,), (direction,))


def gradient(*arguments):
    slopes, curvatures = derivatives(list(arguments), [np.ones_like(x) for x in arguments])
    assert all(np.isfinite(x).all() for x in slopes + curvatures)
    return [np.asarray(slope) for slope in slopes]


def assert_close(got, true, tolerance):
    np.testing.assert_array_less(np.abs(got - true) / np.maximum(1, np.abs(true)), tolerance)


@pytest.mark.parametrize("seed", range(4))
def test_awkward_races_match_a_fine_rule(seed):
    arguments = awkward(seed)
    assert_close(rdm_log_interval(*arguments), fine_rule(*arguments), 1e-8)


@pytest.mark.parametrize(
    "changes",
    [
        {"upper": 0.4 + 1 / 60},
        {"lower": 0.2, "upper": 0.21},
        {"lower": 30, "upper": 30.0001},
        {"lower": 0, "v": [30, 25, 1], "A": 5, "k": 0.01},
        {"lower": 0, "v": [0.01, 30, 30], "k": 5},
        {"lower": 0, "k": 0},
    ],
)
def test_it_matches_adaptive_quadrature(changes):
    got = rdm_log_interval(*batch(**changes))[0]
    lower, upper, *race, ndt = (x[0] for x in batch(**changes))
    limits = np.log([max(lower - ndt, 1e-30), upper - ndt])
    points = np.linspace(max(limits[0], limits[1] - 10), limits[1], 12)[1:-1]
    ratio, _ = quad(
        lambda u: np.exp(float(log_integrand(u, *race)) - float(got)),
        *limits,
        points=points,
        epsabs=1e-11,
        epsrel=0,
    )
    assert_close(got, got + np.log(ratio), 1e-8)


def test_the_choices_share_the_fall_in_survival():
    lower, upper, _, *race = awkward(4)
    each = [rdm_log_interval(lower, upper, np.full(SIZE, float(i)), *race) for i in range(3)]
    before, after = (np.asarray(jax.jit(rdm_log_survival)(t, *race)) for t in (lower, upper))
    np.testing.assert_allclose(
        np.exp(logsumexp(each, 0) - before), -np.expm1(after - before), atol=1e-8
    )


@pytest.mark.slow
def test_slopes_in_the_limits_are_the_densities_there():
    arguments = lower, upper, choice, v, A, k, ndt = awkward(5)
    log_p = rdm_log_interval(*arguments)
    at_lower, at_upper = (
        np.exp(jax.jit(rdm_log_prob)(t, choice, v, A, k, ndt) - log_p) for t in (lower, upper)
    )
    slopes = gradient(*arguments)
    assert_close(slopes[0], -at_lower, 1e-5)
    assert_close(slopes[1], at_upper, 1e-5)
    assert_close(slopes[6], at_lower - at_upper, 1e-5)


@pytest.mark.parametrize("index", [3, 4, 5])
@pytest.mark.slow
def test_slopes_in_the_parameters_match_differences(index):
    arguments = awkward(6)
    direction = arguments[index] * np.random.default_rng(0).uniform(-1, 1, (SIZE, 3))

    def moved(step):
        changed = arguments[index] + step * direction
        return np.asarray(rdm_log_interval(*arguments[:index], changed, *arguments[index + 1 :]))

    difference = (8 * (moved(1e-3) - moved(-1e-3)) - (moved(2e-3) - moved(-2e-3))) / 12e-3
    assert_close((gradient(*arguments)[index] * direction).sum(1), difference, 1e-6)


def test_the_slope_in_k_is_continuous_at_zero():
    at_zero, nearby = (gradient(*batch(lower=0, k=k))[5] for k in (0, 1e-6))
    assert_close(at_zero, nearby, 1e-4)


@pytest.mark.parametrize(("lower", "upper"), [(0.4, 0.42), (0.3, 2), (-np.inf, np.inf)])
def test_the_hessian_matches_differences(lower, upper):
    arguments, rng = batch(lower=lower, upper=upper), np.random.default_rng(0)
    direction = [rng.uniform(-1, 1, x.shape) * (i != 2) for i, x in enumerate(arguments)]
    ahead, behind = (
        gradient(*(x + step * d for x, d in zip(arguments, direction, strict=True)))
        for step in (1e-6, -1e-6)
    )
    for got, high, low in zip(derivatives(arguments, direction)[1], ahead, behind, strict=True):
        assert_close(got, (high - low) / 2e-6, 1e-5)


@pytest.mark.parametrize(
    "changes",
    [
        {"upper": 0.4},
        {"upper": 0.3},
        {"lower": -np.inf, "upper": 0.2},
        {"lower": -np.inf, "upper": -np.inf},
        {"lower": np.inf, "upper": np.inf},
        {"ndt": np.inf, "upper": np.inf},
        {"ndt": -np.inf},
        {"choice": 3},
        {"choice": 0.5},
        {"v": [3, -1, 2]},
        {"v": [np.inf, 1, 2]},
        {"A": -0.1},
        {"A": 0, "k": 0},
    ],
)
def test_the_impossible_is_minus_infinity_with_zero_gradient(changes):
    assert np.isneginf(rdm_log_interval(*batch(**changes))).all()
    assert not any(np.any(slope) for slope in gradient(*batch(**changes)))


@pytest.mark.parametrize("index", range(7))
def test_nan_stays_in_its_own_trial(index):
    arguments = batch()
    arguments[index].flat[0] = np.nan
    values = np.asarray(rdm_log_interval(*arguments))
    assert np.isnan(values[0])
    np.testing.assert_array_equal(values[1:], rdm_log_interval(*batch())[1:])


def test_a_near_certainty_never_exceeds_one():
    v = np.linspace([20, 0, 0], [30, 0.1, 0.1], SIZE)
    values = np.asarray(rdm_log_interval(*batch(lower=0, upper=np.inf, v=v, A=0, k=5)))
    assert ((values <= 0) & (values > -1e-8)).all()


def test_single_precision_under_vmap_and_strict_promotion():
    arguments = [x.astype("float32") for x in awkward(7)]
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        values = jax.vmap(rdm_log_interval)(*arguments)
    assert values.dtype == "float32"
    assert_close(np.asarray(values), fine_rule(*(x.astype(float) for x in arguments)), 1e-4)


def test_it_broadcasts_traces_one_density_and_exports(monkeypatch):
    calls = []
    monkeypatch.setattr(interval, "rdm_log_prob", lambda *a: calls.append(a) or rdm_log_prob(*a))
    function = jax.jit(lambda lower, v: rdm_log_interval(lower, jnp.inf, True, v, 0.5, 1.0, 0.2))
    arguments = np.ones((4, 1), "float32"), np.ones((5, 2), "float32")
    exported = jax.export.export(function, platforms=["cuda", "tpu"])(*arguments)
    assert exported.out_avals[0].shape == (4, 5)
    assert len(calls) == 1
    with pytest.raises(ValueError, match="two or more accumulators"):
        rdm_log_interval(0.4, 0.5, 0, 2.0, 0.5, 0.5, 0.2)
