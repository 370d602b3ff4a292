"""The cache of compiled programs, made to mend itself.

JAX writes an entry in place, never replaces one, and with zstd does not check what it reads.
"""

import contextlib
import os
from typing import Any

import jax
import platformdirs
from jax._src import compilation_cache

from jaxbeh.system import checksums

_jax_file_cache = compilation_cache.get_file_cache


def enable() -> None:
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jaxbeh"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.get_file_cache = _checked_file_cache


class _Checked:
    """JAX's cache with a checksum on each entry, under keys that other programs do not use."""

    def __init__(self, cache: Any) -> None:
        self._cache = cache
        self._path = cache._path

    def get(self, key: str) -> bytes | None:
        with contextlib.suppress(FileNotFoundError):  # Another command may be mending it.
            stored = self._cache.get(f"{key}-jaxbeh")
            if stored is None:
                return None
            if program := checksums.checked(stored):
                return program
            (self._path / f"{key}-jaxbeh-cache").unlink()
        return None

    def put(self, key: str, value: bytes) -> None:
        self._cache.put(f"{key}-jaxbeh", value + checksums.of(value))


def _checked_file_cache(path: str) -> Any:
    opened = _jax_file_cache(path)
    return opened and (_Checked(opened[0]), opened[1])
