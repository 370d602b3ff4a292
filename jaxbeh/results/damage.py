"""Finding damage in a saved fit before the HDF5 library sees it, since that can hang on it."""

import mmap
import os
import re
import struct
from typing import BinaryIO

import h5py

from jaxbeh.system import checksums

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_PLACE_OF_LENGTH = {0: 40, 1: 44, 2: 28, 3: 28}  # By the version of HDF5's superblock.
_HEAP = re.compile(b"GCOL\x01")
_HEAP_START = struct.Struct("<8xQ")  # Its size.
_OBJECT_START = struct.Struct("<H6xQ")  # Its number and size.


def require_intact(file: BinaryIO) -> None:
    """Raises an error that says what is wrong. Only a checksum can vouch for the numbers."""
    if file.read(len(_SIGNATURE)) != _SIGNATURE:
        raise ValueError("it does not begin as netCDF-4 does")
    file.seek(0, os.SEEK_SET)
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as stored:
        if checksums.present(stored):
            if not checksums.matches(stored):
                raise ValueError("it does not match its checksum")
        # Other programs write no checksum, and so end where they say that they do.
        elif len(stored) != _stated_length(stored):
            raise ValueError("its end is missing or overwritten")
        elif not all(_heap_adds_up(stored, heap.start()) for heap in _HEAP.finditer(stored)):
            raise ValueError("part of its text is overwritten")
    # If h5netcdf were first to find these unreadable, it would print a traceback of its own.
    with h5py.File(file) as root:
        dict(root.attrs)


def _stated_length(stored: mmap.mmap) -> int | None:
    place = _PLACE_OF_LENGTH.get(stored[len(_SIGNATURE)])
    return place and int.from_bytes(stored[place : place + 8], "little")


def _heap_adds_up(stored: mmap.mmap, start: int) -> bool:
    """HDF5 keeps text in "global heaps", and loops for ever over one whose sizes are wrong."""
    (heap_size,) = _HEAP_START.unpack_from(stored, start)
    end = start + heap_size
    if end > len(stored):
        return False
    place = start + _HEAP_START.size
    while place + _OBJECT_START.size <= end:
        number, size = _OBJECT_START.unpack_from(stored, place)
        if number == 0:  # The free space, which comes last.
            return place + size == end
        padding = -size % 8
        place += _OBJECT_START.size + size + padding
    return place <= end
