"""The name of a program on disk: a digest of everything that the program depends on."""

import functools
import hashlib
import os
import platform
import sys
from importlib import metadata
from pathlib import Path

import jax

from jaxbeh.programs.description import NotOursError, describe
from jaxbeh.programs.listing import Listing
from jaxbeh.programs.signature import Signature, Traced
from jaxbeh.system import IMPORTED_AT

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = ("jax", "jaxlib", "numpy", "scipy", "equinox", "numpyro")
_COMPILER_FLAGS = ("XLA_FLAGS", "LIBTPU_INIT_ARGS")
_PROCESSOR_FIELDS = ("model name", "flags", "Features", "CPU part", "cpu\t", "isa")


def of_signature(signature: Signature) -> str | None:
    """None, unless all the code that tracing would run is known to be jaxbeh's or a library's."""
    try:
        source = _source()
        described = describe(tuple(signature))
    except (NotOursError, OSError, RecursionError):
        return None
    if source is None or not is_code_as_imported() or _is_under_numpyro_handlers():
        return None
    return _key(signature, source, described)


def of_listing(signature: Signature, listing: Listing) -> str:
    arguments = [leaf for leaf in signature.leaves if isinstance(leaf, Traced)]
    return _key(signature, listing.digest(), repr((arguments, signature.settings)))


def is_code_as_imported() -> bool:
    """After an edit or an upgrade, the files no longer say what a running process does."""
    try:
        statuses = map(Path.stat, _files())
        return all(max(status.st_mtime, status.st_ctime) < IMPORTED_AT for status in statuses)
    except OSError:
        return False


def _is_under_numpyro_handlers() -> bool:
    """They would change what a NumPyro program traces to."""
    return bool(getattr(sys.modules.get("numpyro.primitives"), "_PYRO_STACK", None))


def _key(signature: Signature, *parts: str) -> str:
    flags = [os.environ.get(name) for name in _COMPILER_FLAGS]
    whole = repr((_platform(), flags, signature.compiler_options(), parts))
    return f"{signature.function.__name__.strip('_')}-{hashlib.sha256(whole.encode()).hexdigest()}"


@functools.cache
def _files() -> list[Path]:
    return sorted(_PACKAGE.rglob("*.py"))


@functools.cache
def _source() -> str | None:
    """A digest of the whole package. None if it was installed without its source."""
    digest = hashlib.sha256()
    for path in _files():
        digest.update(path.relative_to(_PACKAGE).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest() if _files() else None


@functools.cache
def _platform() -> str:
    device = jax.devices()[0]
    accelerator = (device.platform, device.device_kind, device.client.platform_version)
    versions = [_version(name) for name in _LIBRARIES]
    return repr((sys.version, sys.flags.optimize, versions, accelerator, _processor()))


def _version(library: str) -> str | None:
    """That of the code in memory, if there is any."""
    try:
        return getattr(sys.modules.get(library), "__version__", None) or metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def _processor() -> list[str]:
    """A cluster's machines share a home folder, and may not share their instructions."""
    try:
        first, _, _ = Path("/proc/cpuinfo").read_text().partition("\n\n")
    except OSError:
        first = ""
    fields = [line for line in first.splitlines() if line.startswith(_PROCESSOR_FIELDS)]
    return [platform.machine(), str(os.cpu_count()), *(fields or [platform.node()])]
