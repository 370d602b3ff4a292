"""The folder of programs, and the programs in memory."""

import gc
import os
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np
import pytest

from jaxbeh import programs
from jaxbeh.programs import calling
from jaxbeh.programs.store import Store
from jaxbeh.system import scratch

pytestmark = pytest.mark.usefixtures("folder", "forget")
X = np.array([1.0, 2.0], np.float32)


@programs.jit
def apply(function, x):
    return function(x)


def doubles():
    return apply(lambda x: 2 * x, X).tolist() == [2, 4]


def test_a_damaged_entry_is_compiled_again_and_replaced(folder, compilations):
    assert doubles()
    (entry,) = folder.glob("*.program")
    whole = entry.read_bytes()
    for damaged in b"", whole[:100], whole[:100] + bytes(50) + whole[150:]:
        entry.write_bytes(damaged)
        compilations.clear()
        assert doubles()
        assert doubles()
        assert len(compilations) == 1


def test_an_entry_under_another_s_name_is_not_used(folder):
    store = Store.chosen()
    store.write("one", b"code")
    (folder / "one.program").rename(folder / "two.program")
    assert store.read("two") is None


@pytest.mark.parametrize(
    ("name", "value"),
    [("jax_enable_compilation_cache", False), ("jax_compilation_cache_max_size", 0)],
)
def test_jax_s_settings_turn_it_off(name, value, folder, setting):
    setting(name, value)
    assert Store.chosen() is None
    assert not folder.exists()


def test_by_default_it_is_in_the_user_s_cache_folder(tmp_path, setting, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)
    setting("jax_compilation_cache_dir", None)
    assert Store.chosen().folder == tmp_path / "jaxbeh" / "programs"


def test_a_full_disk_or_an_impossible_folder_is_harmless(folder, tmp_path, setting, monkeypatch):
    def fill(path, content):
        path.write_bytes(content[:10])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(scratch, "create", fill)
    assert doubles()
    assert not list(folder.iterdir())
    (tmp_path / "file").touch()
    setting("jax_compilation_cache_dir", str(tmp_path / "file" / "cache"))
    assert Store.chosen() is None


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_a_folder_that_others_can_reach_is_not_used(folder):
    store = Store.chosen()
    folder.rmdir()
    store.write("key", b"code")
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o770)
    assert Store.chosen() is None


def test_entries_that_were_used_least_lately_make_room(folder, setting):
    setting("jax_compilation_cache_max_size", 3500)
    store = Store.chosen()
    content = np.random.default_rng(0).bytes(1000)
    for second, key in enumerate("abc"):
        store.write(key, content)
        os.utime(folder / f"{key}.program", (second, second))
    assert store.read("a") == content
    store.write("d", content)
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "c", "d"]


def test_writers_that_share_a_full_folder_read_whole_entries_or_none(folder):
    store = Store.chosen()._replace(most_bytes=50_000)
    contents = [np.random.default_rng(seed).bytes(20_000) for seed in range(4)]

    def write_and_read(turn):
        store.write(str(turn % 4), contents[turn % 4])
        return all(store.read(str(key)) in (None, contents[key]) for key in range(4))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, range(24)))
    assert sum(path.stat().st_size for path in folder.glob("*.program")) <= store.most_bytes


def test_old_programs_and_their_functions_are_released(monkeypatch):
    monkeypatch.setattr(calling, "MOST_HELD", 2)
    client = jax.devices()[0].client
    before = len(client.live_executables())
    references = []
    for scale in range(5):
        function = partial(jax.lax.mul, np.float32(scale))
        references.append(weakref.ref(function))
        apply(function, X)
    gc.collect()
    assert [reference() is not None for reference in references] == [False] * 3 + [True] * 2
    assert len(client.live_executables()) <= before + 2


def test_it_can_be_transformed_like_jax_s_own():
    gradient = jax.grad(lambda x: apply(lambda y: y @ y, x))(X)
    assert gradient.tolist() == [2, 4]
