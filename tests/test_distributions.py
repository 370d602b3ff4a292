"""One contract for every likelihood, through its distribution."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import SVI, Predictive, Trace_ELBO, autoguide, init_to_median

from jaxbeh import distributions as ours

# Each takes one parameter, which may have a batch shape.
CASES = {
    "race": lambda x: ours.RacingDiffusion(jnp.stack([3 * x, x], -1), 0.5, 1.0, 0.2),
    "lba": lambda x: ours.LBA(jnp.stack([3 * x, -x], -1), 0.5, 1.0, 0.2),
    "wiener": lambda x: ours.Wiener(x, 1.5, 0.4, 0.2, 0.5),
    "counts": lambda x: ours.SignalDetection(30, 20, x, 0.2, 1.3),
    "rating": lambda x: ours.Rating(True, x, jnp.array([-0.5, 0.2, 1.0]), 1.3),
    "mixture": lambda x: ours.NormalMixture(jnp.array([0.3, 0.7]), jnp.stack([x, 2 * x], -1), 0.4),
    "curve": lambda x: ours.LearningCurve(6, 0.25, 0.02, x0=x, beta=-0.3, r=0.1),
    "joint": lambda x: ours.LearningRace(6, 1.5, 0.5, 1.0, 0.2, 0.05, x0=x),
}


@pytest.mark.slow
@pytest.mark.parametrize("make", CASES.values(), ids=CASES)
def test_it_has_batch_shapes_and_its_density_is_that_of_its_draws(make):
    x, n = jnp.array([0.8, 1.2]), 20_000

    @jax.jit
    def ratios(here, there):
        values = here.sample(jax.random.key(0), (n,))
        assert values.shape == (n, 2, *here.event_shape)
        return here.support(values), here.log_prob(values), there.log_prob(values)

    inside, own, other = ratios(make(x), make(x + 0.1))
    assert inside.shape == own.shape == (n, 2) and inside.all()
    # Only a normalised density that its sampler follows has a mean likelihood ratio of 1.
    ratio = np.exp(np.float64(other) - own)
    assert (np.abs(ratio.mean(0) - 1) < 4 * ratio.std(0) / np.sqrt(n)).all()


@pytest.mark.slow
@pytest.mark.parametrize("make", CASES.values(), ids=CASES)
def test_its_gradient_is_its_slope_in_both_precisions_and_it_traces_once(make):
    traces = []

    @jax.jit
    def heights(x, values):
        traces.append(x.dtype)
        each = lambda x: make(x).log_prob(values)  # noqa: E731
        return jax.jvp(each, (x,), (jnp.ones_like(x),))

    values = np.asarray(
        jax.jit(lambda key: make(jnp.ones(())).sample(key, (50,)))(jax.random.key(1))
    )
    single = heights(np.float32(1), values)
    with jax.enable_x64(True):
        values = values.astype(float if values.dtype.kind == "f" else int)
        below, double, above = np.array(
            [heights(np.float64(1 + x), values) for x in (-1e-5, 0, 1e-5)]
        )
    assert traces == ["float32", "float64"] and single[0].dtype == "float32"
    np.testing.assert_allclose(double[1], (above[0] - below[0]) / 2e-5, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(single, double, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("make", CASES.values(), ids=CASES)
def test_value_gradient_and_hessian_export_in_single_precision(make):
    value = jax.eval_shape(lambda: make(jnp.ones(3)).sample(jax.random.key(0)))

    def derivatives(x, value):
        both = jax.value_and_grad(lambda x: make(x).log_prob(value).sum())
        return jax.jvp(both, (x,), (jnp.ones(3),))

    exported = jax.export.export(jax.jit(derivatives), platforms=["cuda", "tpu"])(
        jnp.ones(3), value
    )
    assert "f64" not in exported.mlir_module()
    assert "_callback" not in exported.mlir_module()


@pytest.mark.slow
def test_a_race_works_under_predictive_and_svi():
    def program(seen=None):
        x = numpyro.sample("x", dist.LogNormal())
        with numpyro.plate("trials", 1000):
            numpyro.sample("seen", CASES["race"](x), obs=seen)

    seen = Predictive(program, {"x": jnp.array([1.3])})(jax.random.key(0))["seen"][0]
    guide = autoguide.AutoNormal(program, init_loc_fn=init_to_median)
    svi = SVI(program, guide, numpyro.optim.Adam(0.02), Trace_ELBO())
    found = svi.run(jax.random.key(1), 300, seen, progress_bar=False)
    assert guide.median(found.params)["x"] == pytest.approx(1.3, abs=0.06)


def test_parameters_out_of_range_are_refused_when_validated():
    with pytest.raises(ValueError, match="invalid k"):
        ours.RacingDiffusion(jnp.ones(2), 0.5, -1.0, 0.2, validate_args=True)
