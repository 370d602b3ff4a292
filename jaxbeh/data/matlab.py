"""MATLAB's files: vectors, a struct of them, an array of structs, a cell array or a matrix."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxbeh.data import cells
from jaxbeh.data.labels import text
from jaxbeh.data.table import Table
from jaxbeh.data.wanted import Wanted
from jaxbeh.errors import DataError, listing

_ADVICE = "Save it from MATLAB with writetable, or as a struct of vectors with save(..., '-v7')."
_LEAST_LETTERS = 20  # A shorter text may be a name that happens to be as long as the table.


def read_matlab(data: bytes, path: Path, wanted: Wanted) -> Table:
    from scipy.io import loadmat  # Here, since it is slow to import.

    try:
        variables = loadmat(io.BytesIO(data), simplify_cells=True)
    except Exception as error:  # The library raises many unrelated types.
        cause = "it has version 7.3" if isinstance(error, NotImplementedError) else error
        raise DataError(f"{path} cannot be opened as a MATLAB file: {cause}. {_ADVICE}") from error
    variables = {name: x for name, x in variables.items() if not name.startswith("__")}
    tables = dict(_tables("variables", variables, wanted))
    if not tables:
        raise cells.FileError(
            f"{path} holds no vectors of trials. A matrix needs `names`, one for each column, and "
            f"MATLAB's own tables cannot be read. {_ADVICE}",
            cells.NO_TABLE,
        )

    def read(name: str) -> Table:
        frame, unused = tables[name]
        table = cells.from_frame(frame, path, wanted)
        said = f"Skipped {listing(unused, most=50)}, which are not one value for each trial."
        return table.note(said) if unused else table

    return cells.choose(
        {name: list(x[0].columns) for name, x in tables.items()}, read, path, wanted
    )


def _tables(
    name: str, value: Any, wanted: Wanted
) -> Iterator[tuple[str, tuple[pd.DataFrame, list[str]]]]:
    """Each table within a variable, with the names of the fields that do not fit it."""
    names = wanted.options.names
    if isinstance(value, Mapping):
        if not names and (table := _of_vectors(value, wanted)):
            yield name, table
        for key, inner in value.items():
            yield from _tables(key if name == "variables" else f"{name}.{key}", inner, wanted)
    elif isinstance(value, list) and value and all(isinstance(x, Mapping) for x in value):
        within = [x for i, own in enumerate(value, 1) for x in _tables(f"{name}({i})", own, wanted)]
        frame = pd.DataFrame([{key: _cell(x) for key, x in own.items()} for own in value])
        is_per_person = any(
            wanted.found_in(x[0]) >= max(1, wanted.found_in(frame)) for _, x in within
        )
        yield from within if is_per_person else [(name, (frame, []))]
    elif isinstance(value, np.ndarray) and not value.dtype.names:
        grid = pd.DataFrame(value) if value.ndim in (1, 2) else pd.DataFrame()
        grid = grid.map(_cell).infer_objects() if value.dtype == object else grid
        if names and grid.shape[1] == len(names):
            yield name, (grid.set_axis(list(names), axis=1), [])
        elif not names and value.ndim == 2 and all(isinstance(x, str) for x in grid.iloc[0]):
            yield name, (grid.iloc[1:].set_axis(list(map(text, grid.iloc[0])), axis=1), [])


def _of_vectors(fields: Mapping[str, Any], wanted: Wanted) -> tuple[pd.DataFrame, list[str]] | None:
    """The vectors that are as long as the wanted ones. A single value belongs to every trial."""
    vectors = {
        name: [_cell(x) for x in value] if value.dtype == object else value
        for name, value in fields.items()
        if isinstance(value, np.ndarray)
        and value.ndim == 1
        and value.size
        and not value.dtype.names
    }
    named = {name: len(x) for name, x in vectors.items() if wanted.found_in([name])}
    if len(set(named.values())) > 1:
        lengths = listing((f"{name!r} has {size}" for name, size in named.items()), quoted=False)
        raise DataError(f"The vectors differ in length: {lengths}. Each needs one value a trial.")
    if not vectors:
        return None
    length = max(named.values() or map(len, vectors.values()))
    columns = {name: x for name, x in vectors.items() if len(x) == length}
    columns |= {name: x for name, x in fields.items() if np.isscalar(x)}
    # As after `key(i) = 'f'`, a text may have a letter for each trial.
    is_long = length >= _LEAST_LETTERS
    columns |= {
        name: list(x)
        for name, x in fields.items()
        if is_long and isinstance(x, str) and len(x) == length
    }
    return pd.DataFrame(columns), [name for name in fields if name not in columns]


def _cell(value: Any) -> Any:
    """MATLAB's `[]` is a gap."""
    return None if isinstance(value, np.ndarray) and value.size == 0 else value
