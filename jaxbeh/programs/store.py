"""The folder of compiled programs: private, bounded, and safe for processes to share.

An entry is one file, which appears whole or not at all. No failure here is an error.
"""

import contextlib
import os
import stat
import zlib
from pathlib import Path
from typing import NamedTuple, Self

import jax
import platformdirs

from jaxbeh.system import checksums, home, scratch

MOST_BYTES = 500_000_000
_SUFFIX = ".program"
_PRIVATE = 0o700


class Store(NamedTuple):
    folder: Path
    most_bytes: int

    @classmethod
    def chosen(cls) -> Self | None:
        """As JAX's own settings for its cache say. None if it is off, or has no safe place."""
        settings = jax.config.values
        parent = settings["jax_compilation_cache_dir"]
        most_bytes = settings["jax_compilation_cache_max_size"]
        is_off = not settings["jax_enable_compilation_cache"] or most_bytes == 0 or parent == ""
        if is_off or "://" in str(parent):
            return None
        try:
            if parent is None:
                folder = platformdirs.user_cache_path("jaxbeh") / "programs"
            else:
                folder = home.expanded(parent).absolute() / "jaxbeh-programs"
            if not folder.is_absolute():  # The user has no home.
                return None
            folder.mkdir(_PRIVATE, parents=True, exist_ok=True)
            status = folder.stat()
        except (OSError, RuntimeError):
            return None
        if not _is_private(status):
            return None
        return cls(folder, most_bytes if most_bytes > 0 else MOST_BYTES)

    def read(self, key: str) -> bytes | None:
        """None if the entry is absent or damaged."""
        path = self._path(key)
        try:
            with path.open("rb") as file:
                if not _is_owned(os.fstat(file.fileno())):
                    return None
                content = checksums.checked(file.read())
        except OSError:
            return None
        if content is None or not content.startswith(key.encode()):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # Those used least lately go first.
        return zlib.decompress(content[len(key) :])

    def write(self, key: str, program: bytes) -> None:
        content = key.encode() + zlib.compress(program, level=1)
        content += checksums.of(content)
        if len(content) > self.most_bytes:
            return
        with contextlib.suppress(OSError):
            self.folder.mkdir(_PRIVATE, parents=True, exist_ok=True)  # It may have been deleted.
            scratch.write(self._path(key), content)
        with contextlib.suppress(OSError):
            self._trim()

    def _trim(self) -> None:
        """Other processes may be trimming too."""
        entries = []
        for path in self.folder.glob(f"*{_SUFFIX}"):
            with contextlib.suppress(OSError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        total = 0
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > self.most_bytes:
                with contextlib.suppress(OSError):
                    path.unlink()

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}{_SUFFIX}"


def _is_private(status: os.stat_result) -> bool:
    """An entry is code that will be run, so nobody else may be able to put one there."""
    if os.name == "nt":  # Its modes say nothing, and `mkdir` has set the folder's access list.
        return True
    return _is_owned(status) and not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def _is_owned(status: os.stat_result) -> bool:
    return os.name == "nt" or status.st_uid == os.geteuid()
