import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import jax
import pytest
from hypothesis import settings

import jaxbeh as jb
from benchmarks import normal_likelihood, sdt_study, study
from jaxbeh.inference import progress
from jaxbeh.programs import executables

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """The tests, their workers and their commands keep compiled programs in a folder apart."""
    progress.QUIET_SECONDS = 3600  # What a test prints must not depend on the machine's speed.
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = tempfile.mkdtemp(prefix="jaxbeh-tests-")
    config.add_cleanup(partial(shutil.rmtree, folder, ignore_errors=True))
    settings = {
        "jax_enable_compilation_cache": True,
        "jax_compilation_cache_dir": folder,
        "jax_persistent_cache_min_compile_time_secs": 1e9,
    }
    for name, value in settings.items():
        os.environ[name.upper()] = str(value)
        jax.config.update(name, value)


@pytest.fixture
def made_programs(monkeypatch):
    """The name of each program that is loaded or compiled during the test."""
    names = []
    load_or_compile = executables.load_or_compile

    def recorded(signature, arrays):
        names.append(signature.function.__name__)
        return load_or_compile(signature, arrays)

    monkeypatch.setattr(executables, "load_or_compile", recorded)
    return names


@pytest.fixture
def double():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def reference():
    return Path(__file__).parent / "reference"


@pytest.fixture(scope="session")
def real():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.exists():
        pytest.skip("the real experiments are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def trials():
    """Four simulated people. Tests must not change this table."""
    data, _ = study.simulate(4, 780, contaminant=0.01, seed=3)
    return data.assign(age=data["subject"].map(["young", "young", "old", "old"].__getitem__))


@pytest.fixture(scope="session")
def fit(trials):
    return jb.fit(study.model(), trials, by="subject")


@pytest.fixture(scope="session")
def counts():
    """Forty simulated people. Tests must not change this table."""
    return sdt_study.simulate(40, 60, mu_d=1.5, mu_c=0.1, seed=1)


@pytest.fixture(scope="session")
def sampled(counts):
    return jb.fit(jb.SDT(), counts)


@pytest.fixture(scope="session")
def maximised(counts):
    return jb.fit(jb.SDT(), counts, method="mle")


@pytest.fixture(scope="session")
def normal():
    """A likelihood of which everything is known in closed form."""
    return normal_likelihood.NORMAL
