import jax
import pytest

from jaxbeh.programs import calling


@pytest.fixture
def setting():
    """Sets one of JAX's options until the test ends."""
    before = {}

    def update(name, value):
        before.setdefault(name, jax.config.values[name])
        jax.config.update(name, value)

    yield update
    for name, value in before.items():
        jax.config.update(name, value)


@pytest.fixture
def folder(tmp_path, setting):
    """An empty cache."""
    setting("jax_enable_compilation_cache", True)
    setting("jax_compilation_cache_dir", str(tmp_path / "cache"))
    return tmp_path / "cache" / "jaxbeh-programs"


@pytest.fixture
def forget(monkeypatch):
    """Leaves no program in memory, as in a new process."""

    def start_afresh():
        monkeypatch.setattr(calling, "_held", calling._Held())

    start_afresh()
    return start_afresh


@pytest.fixture
def compilations():
    names = []

    def record(event, _, fun_name="", **__):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(record)
    yield names
    jax.monitoring.unregister_event_duration_listener(record)
