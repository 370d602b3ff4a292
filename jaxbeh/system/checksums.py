"""A checksum at the end of a file, by which any later damage shows."""

import hashlib
import mmap

_MARK = b"\njaxbeh sha256 "
_SIZE = len(_MARK) + 2 * hashlib.sha256().digest_size


def of(content: bytes | memoryview) -> bytes:
    """What to write after `content`."""
    return _MARK + hashlib.sha256(content).hexdigest().encode()


def present(stored: bytes | mmap.mmap) -> bool:
    return stored[-_SIZE:].startswith(_MARK)


def matches(stored: bytes | mmap.mmap) -> bool:
    with memoryview(stored) as view:
        return of(view[:-_SIZE]) == stored[-_SIZE:]


def checked(stored: bytes) -> bytes | None:
    """The content without its checksum, or None if it is damaged."""
    return stored[:-_SIZE] if matches(stored) else None
