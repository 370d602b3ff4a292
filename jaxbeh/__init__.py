"""Models of choices and response times, in JAX. Each name loads on first use."""

from typing import Any

import lazy_loader

from jaxbeh import system as _system  # noqa: F401  It notes the time.
from jaxbeh.catalogue import MODELS as _MODELS

_from_stub, _, _in_stub = lazy_loader.attach_stub(__name__, __file__)
__all__ = sorted({*_in_stub, *_MODELS})  # pyright: ignore


def __getattr__(name: str) -> Any:
    return _MODELS[name].load() if name in _MODELS else _from_stub(name)


def __dir__() -> list[str]:
    return list(__all__)
