"""A kept program is used only where compiling would give the same one."""

import functools
import inspect
import json
import os
import subprocess
import sys
import types
import zlib
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import jaxbeh as jb
from jaxbeh import programs
from jaxbeh.numerics import logarithm, normal, precision
from jaxbeh.programs import keys
from jaxbeh.programs.signature import Signature, split
from jaxbeh.race.likelihood import rdm_log_prob
from jaxbeh.responses.times.simulation import _sample

pytestmark = pytest.mark.usefixtures("folder", "forget")
X = np.array([1.0, 2.0, 4.0], np.float32)


@programs.jit
def apply(function, *arrays):
    return function(*arrays)


def shortcut(*arguments):
    """The key of one of jaxbeh's own programs, with these arguments."""
    function = _sample.__wrapped__
    call = inspect.signature(function).bind(arguments, None, None)
    return keys.of_signature(split(function, call, ())[0])


def test_jaxbeh_s_own_program_comes_back_without_tracing(forget, compilations, monkeypatch):
    tail = programs.jit(normal.tail.__wrapped__)
    first = tail(X)
    forget()
    compilations.clear()
    monkeypatch.setattr(Signature, "jitted", None)
    again = tail(X)
    assert type(again) is normal.Tail
    np.testing.assert_array_equal(again, first)
    assert not compilations


def test_a_user_s_function_is_found_by_what_it_computes(forget, compilations):
    def scaled_by(scale):
        return lambda x: x * scale

    for scale, compiled in (2.0, 1), (2.0, 1), (2.000001, 2), (X, 3), (X[::-1], 4), (X.copy(), 4):
        forget()
        np.testing.assert_array_equal(apply(scaled_by(scale), X), X * scale)
        assert sum("apply" in name for name in compilations) == compiled


def test_an_array_that_a_function_holds_is_part_of_its_key(forget):
    """Some versions of JAX pass it as an argument, and leave its numbers out of the text."""
    with jax.enable_x64(True):
        for last in 1.0, 2.0, 1.0:
            forget()
            table = np.append(np.arange(15.0), last)
            np.testing.assert_array_equal(apply(lambda x, table=table: x * table, 2.0), 2 * table)


SHIFT = 0.0


def test_a_change_to_what_a_function_reads_is_noticed(monkeypatch, made_programs):
    weights = np.ones(3, np.float32)
    options = SimpleNamespace(power=1)

    def shifted(x):
        return x + SHIFT

    def function(x):
        return weights * shifted(x) ** options.power

    def is_right():
        return np.array_equal(apply(function, X), function(X))

    assert is_right()
    assert is_right()
    monkeypatch.setitem(globals(), "SHIFT", 1.0)
    assert is_right()
    weights[1] = 3
    assert is_right()
    options.power = 2
    assert is_right()
    assert len(made_programs) == 4


@pytest.mark.slow
def test_a_fit_follows_a_variable_of_its_likelihood():
    likelihood = jb.Likelihood(
        lambda y, mu: -((y - shift - mu) ** 2) / 2, "y", {"mu": dist.Normal(0, 5)}
    )
    data = pd.DataFrame({"y": np.linspace(0, 6, 30)})
    for shift in 0, 2:
        cells = jb.fit(jb.Custom(likelihood), data).cells()
        assert cells["estimate"].item() == pytest.approx(3 - shift, abs=1e-3)
    fit = jb.fit(jb.Custom(likelihood, "mu ~ half"), data.assign(half=["a"] * 15 + ["b"] * 15))
    assert abs(fit.contrast("mu", "half")["estimate"].item()) == pytest.approx(90 / 29, abs=1e-3)
    shift = 1
    with pytest.raises(jb.ModelError, match="has changed since this fit"):
        fit.contrast("mu", "half")


def test_a_variable_is_followed_through_methods_slots_and_modules(monkeypatch):
    class Settings:
        __slots__ = ("own",)
        static = staticmethod(lambda: shift)
        of_class = classmethod(lambda _: shift)
        computed = property(lambda _: shift)

    settings = Settings()
    package = types.ModuleType("lab")
    package.config = types.ModuleType("lab.config")
    monkeypatch.setitem(sys.modules, "lab", package)

    def imported(x):
        import lab

        return x + lab.config.SHIFT

    functions = [
        lambda x: x + Settings.static(),
        lambda x: x + Settings.of_class(),
        lambda x: x + settings.computed,
        imported,
    ]
    for function in functions:
        for shift in 1, 2:
            package.config.SHIFT = shift
            np.testing.assert_array_equal(apply(function, X), X + shift)

    def from_slot(x):
        return x + settings.own

    for own in 1, 2:
        settings.own = own
        np.testing.assert_array_equal(apply(from_slot, X), X + own)


def test_functions_that_differ_only_in_the_argument_they_read_are_kept_apart():
    np.testing.assert_array_equal(apply(lambda a, b: -a, X, 2 * X), -X)
    np.testing.assert_array_equal(apply(lambda a, b: -b, X, 2 * X), -2 * X)


def test_a_callback_is_never_kept(folder):
    for shift in 1, 2:
        function = functools.partial(jax.pure_callback, functools.partial(np.add, X * shift), X)
        np.testing.assert_array_equal(apply(function, X), X * (1 + shift))
    assert not list(folder.glob("*.program"))


def test_no_data_reach_the_disk(folder):
    data = np.random.default_rng(0).normal(size=40).astype(np.float32)
    apply(lambda x: x[0] * data, X)
    assert not list(folder.glob("*.program"))
    apply(jnp.sin, data)
    (entry,) = folder.glob("*.program")
    content = zlib.decompressobj().decompress(entry.read_bytes()[len(entry.stem) :])
    assert data[:2].tobytes() not in content


def test_only_jaxbeh_s_own_code_has_a_shortcut():
    class Mine(dist.Normal):
        pass

    @functools.wraps(rdm_log_prob)
    def disguised(**arguments):
        return 2 * rdm_log_prob(**arguments)

    assert shortcut(rdm_log_prob, dist.Normal(0.0, 1.0))
    for model in jb.RDM, jb.LBA, jb.Wiener, jb.LNR:
        assert shortcut(model.likelihood)
    wrapped = [disguised, jax.jit(disguised), functools.partial(rdm_log_prob, v=disguised)]
    for foreign in *wrapped, jax.vmap(rdm_log_prob), Mine(0.0, 1.0), object():
        assert shortcut(foreign) is None


def test_a_shortcut_covers_arguments_settings_and_code(monkeypatch):
    def usual():
        return shortcut(rdm_log_prob, X)

    found = [usual(), shortcut(rdm_log_prob, X[:2]), shortcut(rdm_log_prob, X.astype(int))]
    found += [shortcut(functools.partial(rdm_log_prob, v=v), X) for v in (1, 1.0, 2)]
    found += [shortcut(prior) for prior in (dist.Normal(0.0, 1.0), dist.Cauchy(0.0, 1.0))]
    for scope in (
        precision.scope("float32"),
        jax.enable_x64(True),
        jax.threefry_partitionable(False),
    ):
        with scope:
            found.append(usual())
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true")
    found.append(usual())
    monkeypatch.setattr("jaxbeh.race.wald.PATCHED", 1, raising=False)
    found.append(usual())
    monkeypatch.setattr(keys, "_source", lambda: "another release")
    found.append(usual())
    monkeypatch.setattr(keys, "_platform", lambda: "another machine")
    found.append(usual())
    assert None not in found
    assert len(set(found)) == len(found)


def test_code_that_was_replaced_or_edited_has_no_shortcut(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(logarithm, "log", lambda x: x)
        assert shortcut(rdm_log_prob) is None
    with numpyro.handlers.scale(scale=2.0):
        assert shortcut(rdm_log_prob) is None
    monkeypatch.setattr(keys, "IMPORTED_AT", 0.0)
    assert shortcut(rdm_log_prob) is None


FITS = """
import json, jax, numpyro.distributions as dist, jaxbeh as jb
from jaxbeh import programs
from jaxbeh.programs.signature import Signature
from jaxbeh.workflow.examples import simulate_example
from jaxbeh.catalogue import MODELS

settings = dict(jax.config.values)
traced = []
jitted = Signature.jitted
Signature.jitted = lambda self, *args: traced.append(self.function.__name__) or jitted(self, *args)
priors = {"mu": dist.Normal(-1.0, 0.02)}
example = simulate_example(MODELS["Times"], people=1, trials=100, priors=priors, truncation=None)
fit = jb.fit(example.model, example.data)
shortcuts_missed = list(traced)
root = programs.jit(jax.numpy.linalg.cholesky)(jax.numpy.array([[4.0, 2.0], [2.0, 10.0]]))
assert root.tolist() == [[2, 0], [1, 3]]
assert all(jax.config.values[name] == value for name, value in settings.items())
print(json.dumps([shortcuts_missed, fit.summary()[["estimate", "upper"]].to_numpy().tolist()]))
"""


@pytest.mark.slow
def test_a_new_process_fits_alike_without_tracing(tmp_path):
    """NumPyro orders a prior's fields by a set, and so differently under these two seeds."""

    def run(seed):
        cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "shared"), "PYTHONHASHSEED": seed}
        command = [sys.executable, "-c", FITS]
        return json.loads(subprocess.check_output(command, env=os.environ | cache))

    traced, estimates = run("1")
    assert "minimise_batch" in traced
    assert run("6") == [[], estimates]
