"""The devices and machines that share a fit. Every process runs the same program."""

import contextlib
import pickle
from collections.abc import Callable, Iterator
from typing import Any, Literal

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from jaxbeh.numerics import precision

Batching = Literal["in turn", "in step"]

TRIALS_IN_STEP = 2**21  # The most that are scored at once, which bounds the working memory.
_AXIS = "devices"
_alone = False  # Whether this process has a job of its own.
_batching: Batching | None = None  # In place of the one that suits the device.


def in_step() -> bool:
    """Whether a batch is one vmapped program, as suits an accelerator. A CPU takes it in turn."""
    if _batching is None:
        return jax.default_backend() != "cpu"
    return _batching == "in step"


@contextlib.contextmanager
def batching(way: Batching) -> Iterator[None]:
    """Within this, every thread batches in this way. A CPU can then run an accelerator's path."""
    global _batching
    before = _batching
    _batching = way
    try:
        yield
    finally:
        _batching = before


def mapped(function: Callable[[Any], Any], items: Any, *, trials: int = 1) -> Any:
    """In compiled code, `function` of each item along the first axis. Each scores `trials`."""
    if not in_step():
        return jax.lax.map(function, items)
    at_once = max(1, TRIALS_IN_STEP // trials)
    if len(jax.tree.leaves(items)[0]) <= at_once:
        return jax.vmap(function)(items)
    return jax.lax.map(function, items, batch_size=at_once)


def resident(tree: Any) -> Any:
    """Data that many calls will read. An accelerator would otherwise be sent them for each."""
    if not in_step():
        return tree
    return jax.tree.map(lambda x: jax.device_put(x) if isinstance(x, np.ndarray) else x, tree)


def mesh() -> Mesh | None:
    """None, if there is only one device."""
    devices = jax.local_devices() if _alone else jax.devices()
    return Mesh(np.array(devices), (_AXIS,)) if len(devices) > 1 else None


def is_sharded(tree: Any) -> bool:
    """Whether any part of it names a `mesh`, over which its work is then split."""

    def has_mesh(part: Any) -> bool:
        return isinstance(getattr(part, "mesh", None), Mesh)

    return any(map(has_mesh, jax.tree.leaves(tree, is_leaf=has_mesh)))


def describe() -> dict[str, Any]:
    """What a fit records of how it was computed."""
    shared = mesh()
    return {
        "device": jax.local_devices()[0].device_kind,
        "devices": shared.size if shared else 1,
        "precision": precision.current(),
        "batching": "in step" if in_step() else "in turn",
    }


def sharded(function: Callable[[Any, Any], Any], over: Mesh | None) -> Callable[[Any, Any], Any]:
    """`function(common, items)`, with the items' first axis split over the devices.

    That axis must be a multiple of their number. Every device gets the whole result.
    """
    if over is None:
        return function

    def gathered(common: Any, items: Any) -> Any:
        return jax.lax.all_gather(function(common, items), _AXIS, tiled=True)

    whole = PartitionSpec()
    split = PartitionSpec(_AXIS)
    return jax.shard_map(
        gathered, mesh=over, in_specs=(whole, split), out_specs=whole, check_vma=False
    )


@contextlib.contextmanager
def each_process_alone() -> Iterator[None]:
    """Within this, a process shares its work only among its own devices."""
    global _alone
    before = _alone
    _alone = True
    try:
        yield
    finally:
        _alone = before


def from_every_process(value: Any) -> list[Any]:
    """Each process's `value`, in every process."""
    if jax.process_count() == 1:
        return [value]
    from jax.experimental.multihost_utils import process_allgather

    packed = np.frombuffer(pickle.dumps(value), np.uint8)
    longest = int(process_allgather(np.array(len(packed))).max())
    gathered = process_allgather(np.pad(packed, (0, longest - len(packed))))
    return [pickle.loads(row.tobytes()) for row in np.asarray(gathered)]
