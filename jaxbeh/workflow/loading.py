"""`jb.load`."""

import os
from typing import Any

from jaxbeh.arguments import checked
from jaxbeh.catalogue import MODELS
from jaxbeh.core.custom import Custom
from jaxbeh.core.likelihood import Likelihood
from jaxbeh.errors import DataError, ModelError
from jaxbeh.results import nodes as draws
from jaxbeh.results import storage
from jaxbeh.workflow.migration import migrated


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
    header = migrated(header, tables)
    name = header["model"]
    if name not in (*MODELS, "Custom"):
        raise DataError(f"{path} holds a {name} fit. Upgrade jaxbeh to open it.")
    if likelihood and "likelihood" not in header["arguments"]:
        raise ModelError(f"{path} holds a {name} fit, which takes no `likelihood`.")
    model_type = MODELS[name].load() if name in MODELS else Custom
    model = model_type.from_plain(header["arguments"], *likelihood)
    return model.fit_type()(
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
