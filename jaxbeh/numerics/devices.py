"""The devices and machines that share a fit. Every process runs the same program."""

import contextlib
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from jaxbeh.numerics import precision

_AXIS = "devices"
_alone = False  # Whether this process has a job of its own.


def mesh() -> Mesh | None:
    """None, if there is only one device."""
    devices = jax.local_devices() if _alone else jax.devices()
    return Mesh(np.array(devices), (_AXIS,)) if len(devices) > 1 else None


def describe() -> dict[str, Any]:
    """What a fit records of how it was computed."""
    shared = mesh()
    return {
        "device": jax.local_devices()[0].device_kind,
        "devices": shared.size if shared else 1,
        "precision": precision.current(),
        "batching": "in turn" if jax.default_backend() == "cpu" else "in step",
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
