"""`jb.load`."""

import os
from typing import Any

from jaxbeh.arguments import checked
from jaxbeh.custom.likelihood import Likelihood
from jaxbeh.errors import DataError, ModelError
from jaxbeh.results import draws, storage
from jaxbeh.workflow.models import KINDS


@checked
def load(path: str | os.PathLike[str], *, likelihood: Likelihood | None = None) -> Any:
    """Open a `Fit` that `save` wrote. It has everything that the original had.

    A file holds no code. So the fit of a `jb.Custom` opens with its tables and draws, and needs its
    `likelihood` again for anything that evaluates it or simulates from it.
    """
    if likelihood:  # Then a `ModelError` is about the likelihood, and not a sign of damage.
        return _load(path, likelihood)
    with storage.refusing_damage(path):
        return _load(path)


def _load(path: str | os.PathLike[str], *likelihood: Likelihood) -> Any:
    header, tables, arrays = storage.read(path)
    known = {model.__name__: model for model in KINDS}
    if header["model"] not in known:
        raise DataError(f"{path} holds a {header['model']} fit. Upgrade jaxbeh to open it.")
    if likelihood and "likelihood" not in header["arguments"]:
        raise ModelError(f"{path} holds a {header['model']} fit, which takes no `likelihood`.")
    model = known[header["model"]].from_plain(header["arguments"], *likelihood)
    kind = KINDS[type(model)]
    fit = getattr(kind.module("fit"), kind.fits[-1 if model.groupings else 0])
    return fit(
        model,
        header["method"],
        tuple(header["by"]),
        header["seed"],
        tuple(header["notes"]),
        header["versions"],
        tables,
        draws.from_nodes(arrays),
        header.get("call", {}),
    )
