import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.integrate import cumulative_simpson

from benchmarks import kernel, textbook_rdm
from jaxbeh.race import rdm_log_prob, rdm_log_survival, rdm_sample, wald_log_prob

pytestmark = pytest.mark.usefixtures("double")


@pytest.mark.parametrize("n", [2, 3, 5])
def test_value_and_gradient_match_the_textbook(n):
    arguments = kernel.trials(200, n)
    ours, textbook = (
        jax.jit(jax.value_and_grad(lambda *a, f=f: f(*a).sum(), (0, 2, 3, 4, 5)))(*arguments)
        for f in (rdm_log_prob, textbook_rdm.rdm_log_prob)
    )
    for got, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(textbook), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-8, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("v", "A", "k"),
    [([3, 2, 1.2], 0.5, 0.5), ([2, 0], 0.0, 0.8), ([4, 1, 1, 2], [0.1, 1, 0.5, 0], [1, 0.3, 1, 1])],
)
def test_density_survival_and_sampler_agree(v, A, k):
    rt = 0.2 + np.geomspace(1e-4, 30, 4001)
    density = np.exp(rdm_log_prob(rt, np.arange(len(v))[:, None], v, A, k, 0.2))
    cumulative = cumulative_simpson(density, x=rt, initial=0)
    np.testing.assert_allclose(cumulative[:, -1].sum(), 1, atol=1e-8)
    survival = np.exp(rdm_log_survival(rt, v, A, k, 0.2))
    np.testing.assert_allclose(1 - cumulative.sum(0), survival, atol=1e-8)
    choice, drawn = map(np.asarray, rdm_sample(jax.random.key(1), v, A, k, 0.2, (100_000,)))
    # Stacking the choices' distribution functions makes one uniform variable of both outcomes.
    below = np.append(0, cumulative[:, -1].cumsum())[choice]
    within = np.choose(choice, [np.interp(drawn, rt, own) for own in cumulative])
    assert stats.kstest(below + within, "uniform").pvalue > 0.01


def test_a_response_before_ndt_is_impossible_not_floored():
    def log_prob(ndt):
        return rdm_log_prob(np.array([0.05, 0.4, 0.5]), 0, [2.0, 1.0], 0.5, 0.5, ndt)

    assert log_prob(0.2)[0] == -np.inf
    assert np.isfinite(log_prob(0.2)[1:]).all()
    assert np.isfinite(jax.jacrev(log_prob)(0.2)).all()
    assert rdm_log_survival(0.05, [2.0, 1.0], 0.5, 0.5, 0.2) == 0


def test_density_and_sampler_are_continuous_at_no_start_range():
    t = np.linspace(0.05, 3, 50)
    inverse_gaussian = stats.invgauss(1 / (2 * 0.8), scale=0.8**2).logpdf(t)
    _, base = rdm_sample(jax.random.key(0), [2, 1], 0, 0.8, 0.2, (200,))
    for A in (0, 1e-9, 1e-4):
        np.testing.assert_allclose(
            wald_log_prob(t, 2, A, 0.8), inverse_gaussian, atol=10 * A + 1e-13
        )
        _, rt = rdm_sample(jax.random.key(0), [2, 1], A, 0.8, 0.2, (200,))
        np.testing.assert_allclose(rt, base, atol=10 * A)


def test_a_choice_that_names_no_accumulator_is_impossible():
    values = rdm_log_prob(0.5, np.array([-1, 2, 0.5, 1.0]), [2, 1], 0.5, 0.5, 0.2)
    np.testing.assert_array_equal(np.isneginf(values), [True, True, True, False])
    assert rdm_log_prob(0.5, True, [2, 1], 0.5, 0.5, 0.2) == values[3]
    assert np.isnan(rdm_log_prob(0.5, np.nan, [2, 1], 0.5, 0.5, 0.2))
    with pytest.raises(ValueError, match="two or more accumulators"):
        rdm_log_prob(0.5, 0, 2.0, 0.5, 0.5, 0.2)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_broadcasting_keeps_precision_under_strict_promotion(dtype):
    rt, v = jnp.full((4, 1), 0.6, dtype), jnp.linspace(1, 3, 15, dtype=dtype).reshape(5, 3)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        values = rdm_log_prob(rt, 1, v, 0.5, jnp.ones(3, dtype), 0.2)
        mapped = jax.vmap(lambda v: rdm_log_prob(rt[0, 0], 1, v, 0.5, 1.0, 0.2))(v)
        choice, drawn = rdm_sample(jax.random.key(0), v, 0.5, 1.0, 0.2, (4, 5))
    assert values.shape == drawn.shape == choice.shape == (4, 5)
    assert values.dtype == drawn.dtype == dtype
    np.testing.assert_allclose(values[0], mapped, rtol=1e-5)


def test_the_hessian_exports_for_accelerators():
    hessian = jax.jit(jax.hessian(lambda v: rdm_log_prob(0.6, 1, v, 0.5, 0.8, 0.2)))
    exported = jax.export.export(hessian, platforms=["cuda", "tpu"])(jnp.ones(2, "float32"))
    assert exported.out_avals[0].shape == (2, 2)
