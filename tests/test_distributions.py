"""One contract for every likelihood, through its distribution."""

import inspect
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import SVI, Predictive, Trace_ELBO, autoguide, init_to_median
from scipy import stats

import jaxbeh as jb
from jaxbeh import distributions as ours
from jaxbeh.catalogue import MODELS

weibull_race = runpy.run_path(str(Path(__file__).parents[1] / "examples/weibull_race.py"))[
    "weibull_race"
]


def from_example(entry, name):
    """`x` scales the parameter that the entry's example varies."""
    likelihood = entry.load().likelihood
    declared = likelihood.declared
    inputs = {name: entry.example.design[name][-1] for name in likelihood.inputs}
    varied = entry.example.varied

    def make(x):
        true = {key: jnp.asarray(value, x.dtype) for key, value in entry.example.true.items()}
        true[varied] *= x[..., None] if declared[varied].per_option else x
        return getattr(ours, name)(**true, **inputs)

    return make


# Each takes one parameter, which may have a batch shape.
WRITTEN_OUT = {
    "SignalDetection": lambda x: ours.SignalDetection(30, 20, x, 0.2, 1.3),
    "Rating": lambda x: ours.Rating(True, x, jnp.array([-0.5, 0.2, 1.0]), 1.3),
    "NormalMixture": lambda x: ours.NormalMixture(
        jnp.array([0.3, 0.7]), jnp.stack([x, 2 * x], -1), 0.4
    ),
    "LearningCurve": lambda x: ours.LearningCurve(6, 0.25, 0.02, x0=x, beta=-0.3, r=0.1),
    "LearningRace": lambda x: ours.LearningRace(6, 1.5, 0.5, 1.0, 0.2, 0.05, x0=x),
    "Times, lognormal": lambda x: ours.Times(-x, 0.5, 0.2, family="lognormal"),
    "Times, wald": lambda x: ours.Times(family="wald", v=3 * x, k=1.0, ndt=0.2),
    "LBA, a negative drift": lambda x: ours.LBA(jnp.stack([3 * x, -x], -1), 0.5, 1.0, 0.2),
    "A user's": lambda x: ours.of(weibull_race)(jnp.stack([x, 2 * x], -1), 2.5, 0.2),
}
CASES = {
    name: from_example(entry, name)
    for entry in MODELS.values()
    for name in entry.distribution_names
    if name not in WRITTEN_OUT
} | WRITTEN_OUT


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CASES if not name.isidentifier()])
def test_it_has_batch_shapes_and_its_density_is_that_of_its_draws(name):
    """The contract does this for each model's usual distribution."""
    assert_follows_its_draws(CASES[name])


def assert_follows_its_draws(make):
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
            numpyro.sample("seen", CASES["RacingDiffusion"](x), obs=seen)

    seen = Predictive(program, {"x": jnp.array([1.3])})(jax.random.key(0))["seen"][0]
    guide = autoguide.AutoNormal(program, init_loc_fn=init_to_median)
    svi = SVI(program, guide, numpyro.optim.Adam(0.02), Trace_ELBO())
    found = svi.run(jax.random.key(1), 300, seen, progress_bar=False)
    assert guide.median(found.params)["x"] == pytest.approx(1.3, abs=0.06)


def test_parameters_out_of_range_are_refused_when_validated():
    with pytest.raises(ValueError, match="invalid k"):
        ours.RacingDiffusion(jnp.ones(2), 0.5, -1.0, 0.2, validate_args=True)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RacingDiffusion", "v A k ndt"),
        ("LBA", "v A k ndt sv=1.0"),
        ("Wiener", "v a z ndt sv=0.0"),
    ],
)
def test_released_arguments_keep_their_order_and_defaults(name, arguments):
    kind = getattr(ours, name)
    listed = [x.replace(annotation=x.empty) for x in inspect.signature(kind).parameters.values()]
    assert " ".join(map(str, listed)) == f"{arguments} validate_args=None"
    assert pickle.loads(pickle.dumps(kind)) is kind


def test_a_user_s_parameter_may_have_a_method_s_name_and_inputs_follow():
    def log_prob(rt, shape, mean, load):
        return dist.Gamma(shape, shape / (mean + load)).log_prob(rt)

    priors = {"mean": dist.Uniform(0.1, 2), "shape": dist.LogNormal()}
    gamma = ours.of(jb.Likelihood(log_prob, response="time", parameters=priors, inputs=["load"]))
    rt, load = np.array([[0.4], [0.9]]), np.array([0.0, 0.1, 0.2])
    log_density = jax.jit(lambda x: x.log_prob(rt))(gamma(3.0, 0.5, load))
    expected = stats.gamma(3, scale=(0.5 + load) / 3).logpdf(rt)
    np.testing.assert_allclose(log_density, expected, atol=1e-5)
    with pytest.raises(ValueError, match="invalid mean"):
        gamma(3.0, 2.5, 0.0, validate_args=True)
    with pytest.raises(jb.ModelError, match="not 'numbers'"):
        ours.of(jb.Likelihood(log_prob, ["rt"], priors, inputs=["load"]))


def test_a_choice_that_is_no_option_is_impossible_whatever_the_likelihood_does_with_it():
    race = CASES["A user's"](jnp.ones(()))
    values = jnp.array([[1, 1], [2, 1], [-1, 1], [0.5, 1], [np.nan, 1]])
    slower, faster = (stats.weibull_min(2.5, 0.2, scale) for scale in (2, 1))
    expected = [slower.logpdf(1) + faster.logsf(1), -np.inf, -np.inf, -np.inf, np.nan]
    np.testing.assert_allclose(jax.jit(race.log_prob)(values), expected, rtol=1e-5)


@pytest.mark.slow
def test_they_load_no_pandas():
    code = (
        "import sys, jaxbeh.distributions as d; [getattr(d, name) for name in d.__all__];"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
