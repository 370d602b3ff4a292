"""The precision in which a fit's compiled programs run. What NumPy does is always in double."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import jax
import numpy as np

PRECISIONS = ("float64", "float32")
_chosen: ContextVar[str | None] = ContextVar("precision", default=None)


def current() -> str:
    """Unless one is chosen: double, but for a TPU, which has none."""
    return _chosen.get() or ("float32" if jax.default_backend() == "tpu" else "float64")


@contextlib.contextmanager
def scope(precision: str | None = None) -> Iterator[None]:
    """Run JAX in this precision. A new thread starts outside it, so give that the `current` one."""
    token = _chosen.set(precision or current())
    # An accelerator would otherwise multiply single-precision matrices with half the digits.
    products = jax.default_matmul_precision(pick(None, "highest"))
    try:
        with jax.enable_x64(current() == "float64"), products:
            yield
    finally:
        _chosen.reset(token)


def pick(double: Any, single: Any) -> Any:
    """A step or a tolerance that suits the precision."""
    return double if current() == "float64" else single


def fetch(tree: Any) -> Any:
    """As NumPy arrays, with every float in double precision."""
    arrays = jax.tree.map(np.asarray, tree)
    return jax.tree.map(lambda x: x.astype(float) if x.dtype == np.float32 else x, arrays)
