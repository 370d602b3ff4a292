"""A signature's executable: from the disk if an earlier process compiled it, and else compiled.

An executable is kept under the whole listing of its lowered program, which takes tracing to learn.
For a program of jaxbeh's own code, a shortcut leads there from the signature, with no tracing.
"""

import contextlib
import math
import pickle
import uuid
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.config import persistent_cache_min_compile_time_secs
from jax.experimental import serialize_executable
from jax.stages import Compiled, Lowered

from jaxbeh.programs import keys
from jaxbeh.programs.listing import Listing
from jaxbeh.programs.signature import Signature, Tree
from jaxbeh.programs.store import Store


def load_or_compile(signature: Signature, arrays: Sequence[Any]) -> Compiled:
    arrays = [_without_layout(array) for array in arrays]
    store = Store.chosen()
    if store is None:
        return signature.jitted().lower(*arrays).compile(signature.compiler_options())
    shortcut = keys.of_signature(signature)
    if shortcut and (executable := _follow(store, shortcut)):
        return executable

    # An executable that came from JAX's own cache loses its code if it is saved again. That cache
    # can have none of this name.
    unique_name = f"_{uuid.uuid4().hex}"
    lowered: Lowered = signature.jitted(unique_name).lower(*arrays)
    listing = Listing.of(lowered, without=unique_name)
    is_ours = shortcut is not None
    if listing is None or (not is_ours and listing.may_hold_data()):
        return _compile(signature, lowered)

    key = keys.of_listing(signature, listing)
    executable = _load(store, key, lowered.out_tree)
    if executable is None:
        executable = _compile(signature, lowered)
        _save(store, key, executable, calls_lapack=listing.calls_lapack())
    if shortcut and keys.is_code_as_imported():
        _save_shortcut(store, shortcut, key, lowered.out_tree)
    return executable


def _without_layout(array: Any) -> Any:
    """A loaded executable's results have a layout in their types, which breaks a loop's carry."""
    if not isinstance(array, jax.Array):
        return array
    is_weak = getattr(array, "weak_type", False)  # A random key has no such attribute.
    return jax.ShapeDtypeStruct(array.shape, array.dtype, weak_type=is_weak)


def _compile(signature: Signature, lowered: Lowered) -> Compiled:
    """Without adding to any cache of JAX's that the user has set up."""
    with persistent_cache_min_compile_time_secs(math.inf):
        return lowered.compile(signature.compiler_options())


def _save(store: Store, key: str, executable: Compiled, *, calls_lapack: bool) -> None:
    with contextlib.suppress(Exception):  # Not every device can, and JAX has no one error for it.
        code, in_tree, _ = serialize_executable.serialize(executable)
        store.write(key, pickle.dumps((code, in_tree, calls_lapack)))


def _load(store: Store, key: str, out_tree: Tree) -> Compiled | None:
    content = store.read(key)
    if content is None:
        return None
    with contextlib.suppress(Exception):  # Whatever is wrong with it, compiling mends it.
        code, in_tree, calls_lapack = pickle.loads(content)
        if calls_lapack:
            _link_lapack()
        return serialize_executable.deserialize_and_load(code, in_tree, out_tree)
    return None


def _save_shortcut(store: Store, shortcut: str, key: str, out_tree: Tree) -> None:
    """Not if the result has a static part that a copy would not equal, such as a function."""
    with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
        content = pickle.dumps((key, out_tree))
        if pickle.loads(content) == (key, out_tree):
            store.write(shortcut, content)


def _follow(store: Store, shortcut: str) -> Compiled | None:
    content = store.read(shortcut)
    return None if content is None else _load(store, *pickle.loads(content))


def _link_lapack() -> None:
    """JAX looks up LAPACK's routines when it first lowers a call of one. Before, a call crashes."""
    jax.jit(jnp.linalg.cholesky).lower(np.eye(2, dtype=np.float32))
